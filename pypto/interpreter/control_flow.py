"""The `func` and `scf` dialects."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from xdsl.dialects import func, scf
from xdsl.interpreter import Interpreter, InterpreterFunctions, PythonValues, impl_callable, register_impls
from xdsl.ir import Operation

from pypto.dialects.annotations import location_of
from pypto.errors import ArgumentValueError, CompileError, UninitializedError
from pypto.interpreter.base import PreparedInterpreter, Runner, prepares
from pypto.interpreter.poison import Poison
from pypto.limits import WHILE_TRIPS


def _unwrapping(op: Operation, run: Runner) -> Runner:
    """Adapt `run`, which returns a tuple, to an op whose single result is returned bare."""
    return (lambda *args: run(*args)[0]) if len(op.results) == 1 else run


def loop_range(start: int, stop: int, step: int) -> range:
    if step <= 0:
        raise ArgumentValueError(f"a loop's step must be positive, but it is {step}")
    return range(start, stop, step)


def while_tests(op: scf.WhileOp) -> Iterator[int]:
    """An item for each time that the loop may test its condition, and then a refusal."""
    yield from range(WHILE_TRIPS.most + 1)
    raise WHILE_TRIPS.error("this loop", location_of(op))


@register_impls
class ControlFlowFunctions(InterpreterFunctions):
    @impl_callable(func.FuncOp)
    def call_func(self, interpreter: Interpreter, op: func.FuncOp, args: PythonValues) -> PythonValues:
        assert isinstance(interpreter, PreparedInterpreter)
        if op.is_declaration:
            raise CompileError(f"@{op.sym_name.data} is only declared, so it cannot be run", location_of(op))
        return interpreter.run_function(op.body, args)

    @prepares(func.CallOp)
    def prepare_call(self, interpreter: PreparedInterpreter, op: func.CallOp) -> Runner:
        callee = interpreter.get_op_for_symbol(op.callee)

        def run(*args: Any) -> PythonValues:
            try:
                return interpreter.call_op(callee, args)
            except RecursionError:
                raise CompileError(f"calls of {op.callee} nest too deeply") from None

        return _unwrapping(op, run)

    @prepares(scf.ForOp)
    def prepare_for(self, interpreter: PreparedInterpreter, op: scf.ForOp) -> Runner:
        body = interpreter.region_runner(op.body)

        def run(start: int, stop: int, step: int, *carried: Any) -> PythonValues:
            for index in loop_range(start, stop, step):
                carried = body(index, *carried)
            return carried

        return _unwrapping(op, run)

    @prepares(scf.IfOp)
    def prepare_if(self, interpreter: PreparedInterpreter, op: scf.IfOp) -> Runner:
        then, otherwise = map(interpreter.region_runner, op.regions)
        return _unwrapping(op, lambda condition: then() if condition else otherwise())

    @prepares(scf.WhileOp)
    def prepare_while(self, interpreter: PreparedInterpreter, op: scf.WhileOp) -> Runner:
        before, after = map(interpreter.region_runner, op.regions)

        def run(*carried: Any) -> PythonValues:
            for _ in while_tests(op):
                condition, *passed = before(*carried)
                if isinstance(condition, Poison):
                    raise UninitializedError(f"a value that nothing wrote decides a loop\n{condition.origin}")
                if not condition:
                    break
                carried = after(*passed)
            return tuple(passed)

        return _unwrapping(op, run)

    @prepares(scf.IndexSwitchOp)
    def prepare_index_switch(self, interpreter: PreparedInterpreter, op: scf.IndexSwitchOp) -> Runner:
        default = interpreter.region_runner(op.default_region)
        cases = dict(zip(op.cases.get_values(), map(interpreter.region_runner, op.case_regions), strict=True))
        return _unwrapping(op, lambda index: cases.get(index, default)())

    @prepares(scf.ExecuteRegionOp)
    def prepare_execute_region(self, interpreter: PreparedInterpreter, op: scf.ExecuteRegionOp) -> Runner:
        return _unwrapping(op, interpreter.region_runner(op.region))
