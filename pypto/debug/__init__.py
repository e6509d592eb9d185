"""Finds out why a kernel's numbers are wrong."""

from pypto.debug.comparison import Comparison, assert_close, compare

__all__ = ["Comparison", "assert_close", "compare"]
