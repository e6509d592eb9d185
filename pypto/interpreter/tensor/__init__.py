"""Runs the `pypto` dialect on whole NumPy arrays: the oracle that lowered programs are compared with."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.interpreter import PythonValues
from xdsl.ir import Operation

from pypto.interpreter.arguments import run_host
from pypto.interpreter.base import PreparedInterpreter, Runner
from pypto.interpreter.control_flow import ControlFlowFunctions
from pypto.interpreter.host import BufferFunctions
from pypto.interpreter.poison import Origins
from pypto.interpreter.scalars import ArithFunctions
from pypto.interpreter.simulator import entries_of
from pypto.interpreter.tensor.elementwise import ElementwiseFunctions, Finish, rounded
from pypto.interpreter.tensor.indexed import IndexedFunctions
from pypto.interpreter.tensor.layout import LayoutFunctions
from pypto.interpreter.tensor.reduction import ReductionFunctions
from pypto.interpreter.tensor.structure import StructureFunctions

__all__ = ["Evaluator", "evaluate"]


class Evaluator(PreparedInterpreter):
    """Runs the host function of a module that is not yet tiled. Subclasses watch or change ops through `adapt`."""

    def __init__(self, module: ModuleOp, finish: Finish = rounded):
        """`finish` makes a result, which was computed at full width, a value of its type."""
        self.host, self.origins = entries_of(module)[0], Origins()
        super().__init__(
            module,
            ArithFunctions(),
            ControlFlowFunctions(),
            BufferFunctions(self.origins),
            ElementwiseFunctions(finish),
            IndexedFunctions(self.origins),
            LayoutFunctions(),
            StructureFunctions(),
            ReductionFunctions(finish),
        )

    def run(self, arguments: Sequence[Any]) -> PythonValues:
        """Writes to `arguments` in place."""
        return run_host(self, self.host, arguments, self.origins)

    def adapt(self, op: Operation, run: Runner) -> Runner:
        return run

    def prepare_op(self, op: Operation) -> Runner:
        return self.adapt(op, super().prepare_op(op))


def evaluate(module: ModuleOp, arguments: Sequence[Any]) -> PythonValues:
    return Evaluator(module).run(arguments)
