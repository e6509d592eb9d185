"""The way in: runs a lowered module on arrays."""

from __future__ import annotations

import io
import threading
from collections.abc import Container, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.interpreter import PythonValues
from xdsl.ir import Operation

from pypto.dialects import pto
from pypto.dialects.annotations import HOST, location_of, target_of
from pypto.errors import ArgumentTypeError, ArgumentValueError, CompileError
from pypto.interpreter.base import PreparedInterpreter
from pypto.interpreter.buffer import Buffer, Pointer
from pypto.interpreter.core import Chip
from pypto.interpreter.cross_core import CrossCoreFunctions
from pypto.interpreter.debugging import DebugFunctions
from pypto.interpreter.declarations import DeclarationFunctions
from pypto.interpreter.host import BufferFunctions, bind_arguments, collect_results, run_host
from pypto.interpreter.instructions import InstructionFunctions
from pypto.interpreter.launch import Kernel, LaunchFunctions
from pypto.interpreter.queues import QueueFunctions
from pypto.interpreter.scalars import ArithFunctions
from pypto.interpreter.single_elements import SingleElementFunctions
from pypto.interpreter.synchronization import SyncFunctions
from pypto.interpreter.timing import Profile, Tally
from pypto.interpreter.transfers import TransferFunctions
from pypto.interpreter.windows import ViewFunctions
from pypto.progress import Progress

_DEVICE_FUNCTIONS = (
    DeclarationFunctions,
    InstructionFunctions,
    SingleElementFunctions,
    TransferFunctions,
    SyncFunctions,
    CrossCoreFunctions,
    QueueFunctions,
    DebugFunctions,
)


_thread_pools = cache(ThreadpoolController)


def one_blas_thread(is_needed: bool) -> AbstractContextManager[Any]:
    """Tiles are too small to share out: threads in BLAS only wait for one another, at length on a busy machine."""
    return _thread_pools().limit(limits=1, user_api="blas") if is_needed else nullcontext()


def check_block_dim(block_dim: Any) -> None:
    if isinstance(block_dim, bool) or not isinstance(block_dim, int | np.integer):
        raise ArgumentTypeError(f"block_dim must be an integer, not {type(block_dim).__name__}")
    if block_dim < 1:
        raise ArgumentValueError(f"block_dim must be at least 1, not {block_dim}")


def entries_of(module: ModuleOp) -> list[func.FuncOp]:
    """The host function; or else the device function to launch, or a cube and a vector function to launch together."""
    functions = [op for op in module.walk() if isinstance(op, func.FuncOp) and not op.is_declaration]
    called = {op.callee.string_value() for op in module.walk() if isinstance(op, func.CallOp)}
    entries = (
        [function for function in functions if HOST in function.attributes]
        or [function for function in functions if pto.ENTRY in function.attributes]
        or [function for function in functions if function.sym_name.data not in called]
    )
    is_pair = len(entries) == 2 and {pto.kernel_kind_of(function) for function in entries} == set(pto.KernelKind)
    if len(entries) == 1 or (is_pair and entries[0].function_type == entries[1].function_type):
        return entries
    if not entries:
        raise CompileError("there is no function to run", location_of(module))
    names = ", ".join(f"@{function.sym_name.data}" for function in entries)
    raise CompileError(
        f"it is unclear which of {names} to run; mark exactly one with {pto.ENTRY}", location_of(entries[1])
    )


def entry_of(module: ModuleOp) -> func.FuncOp:
    """The function whose parameters a run takes arguments for."""
    return entries_of(module)[0]


class Simulator:
    """Runs one module any number of times. The module must not change meanwhile, as work on it is kept."""

    def __init__(self, module: ModuleOp, computed: Container[Operation] | None = None):
        """With `computed`, it only checks: other ops give no values, and nothing is printed."""
        entries = entries_of(module)
        self._function = entries[0]
        self._kernel = None if HOST in self._function.attributes else Kernel(entries)
        self._chip = chip = Chip(target_of(module), self._kernel is None, computed)
        chip.progress = Progress(f"{'simulating' if computed is None else 'checking'} {self._function.sym_name.data}")
        self._launches = LaunchFunctions(chip)
        chip.interpreter = PreparedInterpreter(
            module,
            ArithFunctions(),
            ViewFunctions(),
            BufferFunctions(chip.origins, chip.computes),
            self._launches,
            *(group(chip) for group in _DEVICE_FUNCTIONS),
        )
        if computed is not None:
            chip.interpreter.file = io.StringIO()
        self._lock = threading.Lock()
        self._multiplies = any(isinstance(op, pto.Product) for op in module.walk())

    def run(self, arguments: Sequence[Any], *, block_dim: int = 1) -> tuple[PythonValues, Profile]:
        """Run on contiguous arrays, which are used in place, and Python numbers. `block_dim` is for a bare kernel."""
        check_block_dim(block_dim)
        chip = self._chip
        with self._lock, chip.progress, one_blas_thread(self._multiplies):
            self._launches.tally = Tally(chip.target)
            chip.peak_bytes.update((space.value, 0) for space in pto.Space if space is not pto.Space.GM)
            if self._kernel is None:
                results = run_host(chip.interpreter, self._function, arguments, chip.origins)
            else:
                results = self._run_bare(self._kernel, arguments, int(block_dim))
            return results, self._launches.tally.profile(dict(chip.peak_bytes))

    def _run_bare(self, kernel: Kernel, arguments: Sequence[Any], blocks: int) -> PythonValues:
        origins = self._chip.origins
        origins.clear()
        values = bind_arguments(self._function, arguments, origins)
        with np.errstate(all="ignore"):
            self._launches.launch(
                kernel, blocks, [Pointer(v.allocation, 0) if isinstance(v, Buffer) else v for v in values]
            )
        return collect_results(self._function, values, (), origins)


def simulate(module: ModuleOp, arguments: Sequence[Any], *, block_dim: int = 1) -> tuple[PythonValues, Profile]:
    """Run a module once; see `Simulator.run`."""
    return Simulator(module).run(arguments, block_dim=block_dim)
