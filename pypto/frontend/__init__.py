"""Turns Python kernels into the `pypto` dialect."""

from pypto.frontend.kernel import Kernel, jit
from pypto.frontend.kernel import helper as function
from pypto.frontend.scalar import dynamic

__all__ = ["Kernel", "dynamic", "function", "jit"]
