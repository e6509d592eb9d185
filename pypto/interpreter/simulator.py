"""The way in: runs a lowered module on arrays, or estimates its cycles."""

from __future__ import annotations

from collections.abc import Container, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.interpreter import PythonValues
from xdsl.ir import Operation, SSAValue

from pypto.dialects import pto
from pypto.dialects.annotations import HOST, location_of
from pypto.errors import ArgumentTypeError, ArgumentValueError, CompileError
from pypto.interpreter.machine import Machine
from pypto.interpreter.timing import CycleModel, Profile


def check_block_dim(block_dim: Any) -> None:
    if isinstance(block_dim, bool) or not isinstance(block_dim, int | np.integer):
        raise ArgumentTypeError(f"block_dim must be an integer, not {type(block_dim).__name__}")
    if block_dim < 1:
        raise ArgumentValueError(f"block_dim must be at least 1, not {block_dim}")


def entries_of(module: ModuleOp) -> list[func.FuncOp]:
    """The host function; or else the device function to launch, or a cube and a vector function to launch together."""
    functions = [op for op in module.walk() if isinstance(op, func.FuncOp) and not op.is_declaration]
    called = {op.callee.string_value() for op in module.walk() if isinstance(op, func.CallOp)}
    functions = [function for function in functions if HOST in function.attributes] or functions
    entries = [function for function in functions if pto.ENTRY in function.attributes] or [
        function for function in functions if function.sym_name.data not in called
    ]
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
    """Runs one module any number of times. The module must not change meanwhile, as work on it is kept.

    Arguments are contiguous arrays and Python numbers. `block_dim` is for a bare kernel.
    """

    def __init__(self, module: ModuleOp, computed: Container[Operation | SSAValue] | None = None):
        """With `computed`, a run only checks: other ops give no values, and nothing is printed."""
        self._module, self._entries, self._computed = module, entries_of(module), computed

    @cached_property
    def _machine(self) -> Machine:
        return Machine(self._module, self._entries, self._computed)

    @cached_property
    def _model(self) -> CycleModel:
        return CycleModel(self._module, self._entries)

    def run(self, arguments: Sequence[Any], *, block_dim: int = 1) -> PythonValues:
        """The results, with every check on. Arrays are used in place."""
        check_block_dim(block_dim)
        return self._machine.run(arguments, int(block_dim))

    def profile(self, arguments: Sequence[Any], *, block_dim: int = 1) -> Profile:
        """The cycle model's estimate. It changes no array, and does not look for faults."""
        check_block_dim(block_dim)
        return self._model.profile(arguments, int(block_dim))

    def run_and_profile(self, arguments: Sequence[Any], *, block_dim: int = 1) -> tuple[PythonValues, Profile]:
        before = self._model.preserved(arguments)
        return self.run(arguments, block_dim=block_dim), self.profile(before, block_dim=block_dim)


def simulate(module: ModuleOp, arguments: Sequence[Any], *, block_dim: int = 1) -> tuple[PythonValues, Profile]:
    """Run and profile a module once; see `Simulator`."""
    return Simulator(module).run_and_profile(arguments, block_dim=block_dim)
