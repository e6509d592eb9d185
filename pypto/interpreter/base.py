"""xDSL's interpreter with a lean loop: each op is looked at once, and from then on only run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, TypeVar

from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp, ShapedType, UnrealizedConversionCastOp
from xdsl.interpreter import _IMPL_OP_TYPE_KEY, Interpreter, InterpreterFunctions, OpImplResult, PythonValues
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import IsTerminator

from pypto.dialects.annotations import location_of
from pypto.dialects.elements import is_element
from pypto.errors import CompileError, PyptoError, UninitializedError
from pypto.interpreter.poison import Poison

Runner = Callable[..., Any]
"""Runs one op on its operands' values. It returns a single result bare, and several as a sequence."""
BlockRunner = Callable[..., PythonValues]
"""Runs a block on its arguments, and returns the operands of its terminator."""

_Frame = list[Any]
_Step = Callable[[_Frame], None]
_Prepare = TypeVar("_Prepare", bound=Callable[..., Runner])


def is_arithmetic(op: Operation) -> bool:
    """`arith`, and the cast by which an integer changes its sign."""
    return op.dialect_name() == "arith" or isinstance(op, UnrealizedConversionCastOp)


def prepares(op_type: type[Operation]) -> Callable[[_Prepare], Any]:
    """Like xDSL's `impl`, for a method `(self, interpreter, op)` that is called once per op and returns its runner.

    `op_type` may be the base class of a family of ops.
    """

    def decorate(prepare: _Prepare) -> Any:
        def implementation(functions: Any, interpreter: Interpreter, op: Operation, args: PythonValues) -> OpImplResult:
            results = prepare(functions, interpreter, op)(*args)
            return OpImplResult((results,) if len(op.results) == 1 else tuple(results or ()), None)

        vars(implementation).update({_IMPL_OP_TYPE_KEY: op_type, "prepare": prepare})
        return implementation

    return decorate


class PreparedInterpreter(Interpreter):
    """Runs functions written with `prepares` or with xDSL's `impl`, and reports errors at the op that failed.

    The values of a call live in one flat list, its frame. Arrays are dropped from it after their last use.
    """

    def __init__(self, module: ModuleOp, *functions: InterpreterFunctions):
        super().__init__(module, index_bitwidth=64)
        for group in functions:
            self.register_implementations(group)
        self.frame: _Frame = []
        self._slots: dict[SSAValue, int] = {}
        self._functions: dict[Region, tuple[_Frame, BlockRunner]] = {}
        self._block_runners: dict[Block, BlockRunner] = {}

    def run_function(self, body: Region, args: Sequence[Any]) -> PythonValues:
        if body not in self._functions:
            self._functions[body] = self._lay_out_frame(body), self.region_runner(body)
        blank, run = self._functions[body]
        caller, self.frame = self.frame, blank.copy()
        try:
            return run(*args)
        finally:
            self.frame = caller

    def run_ssacfg_region(self, region: Region, args: PythonValues, name: str = "unknown") -> PythonValues:
        return self.region_runner(region)(*args)

    def region_runner(self, region: Region) -> BlockRunner:
        block = region.first_block
        if block is None:
            return lambda *args: ()
        if block not in self._block_runners:
            if block.next_block is not None:
                raise CompileError("branches between blocks cannot be run; use scf", location_of(region.parent))
            self._block_runners[block] = self._prepare_block(block)
        return self._block_runners[block]

    def _lay_out_frame(self, body: Region) -> _Frame:
        """Give each value a slot. Constants are filled in here, once."""
        frame: _Frame = [None]

        def add(values: Sequence[SSAValue]) -> None:
            for value in values:
                self._slots[value] = len(frame)
                frame.append(None)

        for block in body.blocks:
            add(block.args)
        for op in body.walk():
            add(op.results)
            if isinstance(op, arith.ConstantOp):
                frame[-1] = self.prepare_op(op)()
            for region in op.regions:
                for block in region.blocks:
                    add(block.args)
        return frame

    def prepare_op(self, op: Operation) -> Runner:
        registered = self._impls._impl_dict
        family = next((base for base in type(op).__mro__ if base in registered), None)
        if family is None:
            raise CompileError(f"{op.name} cannot be run here", location_of(op))
        functions, implementation = registered[family]
        if prepare := getattr(implementation, "prepare", None):
            try:
                return prepare(functions, self, op)
            except PyptoError as error:
                error.location = error.location or location_of(op)
                raise
        if len(op.results) == 1:
            return lambda *args: implementation(functions, self, op, args).values[0]
        return lambda *args: implementation(functions, self, op, args).values

    def _prepare_block(self, block: Block) -> BlockRunner:
        slots = self._slots
        ops = [op for op in block.ops if not isinstance(op, arith.ConstantOp)]
        yielded = _getter([slots[v] for v in ops.pop().operands] if ops and ops[-1].has_trait(IsTerminator) else [])
        dying = last_uses_of_arrays(block)
        op_of: dict[_Step, Operation] = {}
        for op in ops:
            op_of[_step(self.prepare_op(op), [slots[v] for v in op.operands], [slots[v] for v in op.results])] = op
            for value in dying.get(op, ()):
                op_of[_step(lambda: None, [], [slots[value]])] = op
        steps = tuple(op_of)
        first = slots[block.args[0]] if block.args else 0
        arguments = slice(first, first + len(block.args))

        def run(*args: Any) -> PythonValues:
            frame = self.frame
            frame[arguments] = args
            remaining = iter(steps)
            while True:
                try:
                    for step in remaining:
                        step(frame)
                    return yielded(frame)
                except PyptoError as error:
                    error.location = error.location or location_of(op_of[step])
                    raise
                except TypeError:
                    if not self._spread_poison(op_of[step], frame):
                        raise

        return run

    def _spread_poison(self, op: Operation, frame: _Frame) -> bool:
        """Whether `op` tripped over a poisoned scalar. Arithmetic passes it on; elsewhere it is an error."""
        values = (frame[self._slots[operand]] for operand in op.operands)
        poison = next((value for value in values if isinstance(value, Poison)), None)
        if poison is None:
            return False
        if not is_arithmetic(op):
            role = "decides a branch or a loop" if op.regions else "is used as an address or an extent"
            raise UninitializedError(f"a value that nothing wrote {role}\n{poison.origin}", location_of(op)) from None
        for result in op.results:
            frame[self._slots[result]] = poison
        return True


def _getter(slots: Sequence[int]) -> Callable[[_Frame], PythonValues]:
    if len(slots) > 1:
        return itemgetter(*slots)
    if slots:
        (slot,) = slots
        return lambda frame: (frame[slot],)
    return lambda frame: ()


def _step(run: Runner, operands: Sequence[int], results: Sequence[int]) -> _Step:
    """Feed `run` from a frame and store what it returns. Slot 0 takes what nobody needs."""
    out = results[0] if results else 0
    a, b = (*operands, 0, 0)[:2]
    fetch = _getter(operands)

    def nullary(frame: _Frame) -> None:
        frame[out] = run()

    def unary(frame: _Frame) -> None:
        frame[out] = run(frame[a])

    def binary(frame: _Frame) -> None:
        frame[out] = run(frame[a], frame[b])

    def variadic(frame: _Frame) -> None:
        frame[out] = run(*fetch(frame))

    def many_results(frame: _Frame) -> None:
        frame[out : out + len(results)] = run(*fetch(frame))

    return many_results if len(results) > 1 else (nullary, unary, binary, variadic)[min(len(operands), 3)]


def last_uses_of_arrays(block: Block) -> dict[Operation, list[SSAValue]]:
    """For each op of `block`, the arrays (and pointers into them) made in the block that are dead after it."""
    last_user: dict[SSAValue, Operation] = {}
    for op in block.ops:
        if last_user:
            last_user.update((v, op) for inner in op.walk() for v in inner.operands if v in last_user)
        takes_array = any(isinstance(operand.type, ShapedType) for operand in op.operands)
        for result in op.results:
            if isinstance(result.type, ShapedType) or (takes_array and not is_element(result.type)):
                last_user[result] = op
    dying: dict[Operation, list[SSAValue]] = {}
    for value, op in last_user.items():
        dying.setdefault(op, []).append(value)
    return dying
