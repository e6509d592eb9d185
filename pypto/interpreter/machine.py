"""An interpreter with every function for `pto`, and the chip that they share."""

from __future__ import annotations

import io
import threading
from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.interpreter import PythonValues
from xdsl.ir import Operation, SSAValue

from pypto.dialects import pto
from pypto.dialects.annotations import HOST, target_of
from pypto.interpreter.arguments import bind_arguments, collect_results, run_host
from pypto.interpreter.base import PreparedInterpreter
from pypto.interpreter.blas import one_blas_thread
from pypto.interpreter.buffer import Buffer, Pointer
from pypto.interpreter.chip import Chip
from pypto.interpreter.cross_core import CrossCoreFunctions
from pypto.interpreter.debugging import DebugFunctions
from pypto.interpreter.declarations import DeclarationFunctions
from pypto.interpreter.host import BufferFunctions
from pypto.interpreter.instructions import InstructionFunctions
from pypto.interpreter.launch import Kernel, LaunchFunctions
from pypto.interpreter.queues import QueueFunctions
from pypto.interpreter.scalars import ArithFunctions
from pypto.interpreter.single_elements import SingleElementFunctions
from pypto.interpreter.synchronization import SyncFunctions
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


class Machine:
    """Computes values, with every check on."""

    def __init__(
        self,
        module: ModuleOp,
        entries: Sequence[func.FuncOp],
        computed: Container[Operation | SSAValue] | None = None,
        new_interpreter: Callable[..., PreparedInterpreter] = PreparedInterpreter,
    ):
        self._function = entries[0]
        self._kernel = None if HOST in self._function.attributes else Kernel(entries)
        self.chip = chip = Chip(target_of(module), self._kernel is None, computed)
        chip.progress = Progress(f"{'simulating' if computed is None else 'checking'} {self._function.sym_name.data}")
        self._launches = LaunchFunctions(chip)
        chip.interpreter = new_interpreter(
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

    def run(self, arguments: Sequence[Any], blocks: int) -> PythonValues:
        with self._lock, self.chip.progress, one_blas_thread(self._multiplies):
            if self._kernel is None:
                return run_host(self.chip.interpreter, self._function, arguments, self.chip.origins)
            return self._run_bare(self._kernel, arguments, blocks)

    def _run_bare(self, kernel: Kernel, arguments: Sequence[Any], blocks: int) -> PythonValues:
        origins = self.chip.origins
        origins.clear()
        values = bind_arguments(self._function, arguments, origins)
        with np.errstate(all="ignore"):
            self._launches.launch(
                kernel, blocks, [Pointer(v.allocation, 0) if isinstance(v, Buffer) else v for v in values]
            )
        return collect_results(self._function, values, (), origins)
