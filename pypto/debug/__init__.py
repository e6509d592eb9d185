"""Finds out why a kernel's numbers are wrong."""

from pypto.debug.bisection import bisect
from pypto.debug.comparison import Comparison, assert_close, compare
from pypto.debug.findings import Finding

__all__ = ["Comparison", "Finding", "assert_close", "bisect", "compare"]
