"""Finds out why a kernel's numbers are wrong."""

from pypto.debug.comparison import Comparison, assert_close, compare
from pypto.debug.findings import Finding
from pypto.debug.kernels import bisect, verify_passes
from pypto.debug.passes import PassReport

__all__ = ["Comparison", "Finding", "PassReport", "assert_close", "bisect", "compare", "verify_passes"]
