"""Runs the `pypto` dialect on whole NumPy arrays: the oracle that lowered programs are compared with."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.interpreter import PythonValues

from pypto.dialects.annotations import HOST
from pypto.errors import CompileError
from pypto.interpreter.base import PreparedInterpreter
from pypto.interpreter.control_flow import ControlFlowFunctions
from pypto.interpreter.host import BufferFunctions, run_host
from pypto.interpreter.poison import Origins
from pypto.interpreter.scalars import ArithFunctions
from pypto.interpreter.tensor.elementwise import ElementwiseFunctions
from pypto.interpreter.tensor.indexed import IndexedFunctions
from pypto.interpreter.tensor.layout import LayoutFunctions
from pypto.interpreter.tensor.reduction import ReductionFunctions

__all__ = ["evaluate"]


def evaluate(module: ModuleOp, arguments: Sequence[Any]) -> PythonValues:
    """Run the host function of a module that is not yet tiled. It writes to `arguments` in place."""
    host = next((op for op in module.ops if isinstance(op, func.FuncOp) and HOST in op.attributes), None)
    if host is None:
        raise CompileError(f"the module has no function marked {HOST}")
    origins = Origins()
    interpreter = PreparedInterpreter(
        module,
        ArithFunctions(),
        ControlFlowFunctions(),
        BufferFunctions(origins),
        ElementwiseFunctions(),
        IndexedFunctions(origins),
        LayoutFunctions(),
        ReductionFunctions(),
    )
    return run_host(interpreter, host, arguments, origins)
