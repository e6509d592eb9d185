"""Kernels as machine code: `planning` turns a function into calls of `routines`, and `glue` joins them."""

from pypto.backend.fast.native.machine import host_machine
from pypto.backend.fast.native.planning.planner import Setting
from pypto.backend.fast.native.worker import NativeKernel

__all__ = ["NativeKernel", "Setting", "host_machine"]
