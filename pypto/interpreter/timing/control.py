"""Turns the control flow and the index arithmetic of a function into a Python generator of its steps.

Only the values that decide time are computed. A view is held as its address, shape and strides, and a buffer as its
address and shape, each number in a variable of its own; so windows cost a line of arithmetic, and no objects.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, singledispatchmethod
from typing import Any, NamedTuple

from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, MemRefType, UnrealizedConversionCastOp, i1, i64
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.traits import IsTerminator

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import location_of
from pypto.dialects.elements import size_of
from pypto.errors import CompileError
from pypto.interpreter.base import Runner, is_arithmetic
from pypto.interpreter.control_flow import loop_range, while_tests
from pypto.interpreter.declarations import checked_index
from pypto.interpreter.slicing import READS, Flow
from pypto.interpreter.timing.source import Code, Source, Term

_DEEPEST_LOOPS = 16
"""Python takes twenty in one function."""
_INLINE = {
    "arith.addi": "{0} + {1}",
    "arith.subi": "{0} - {1}",
    "arith.muli": "{0} * {1}",
    "arith.minsi": "{0} if {0} < {1} else {1}",
    "arith.maxsi": "{0} if {0} > {1} else {1}",
}
"""On indices, which are taken not to overflow."""
_INLINE_BY_POSITIVE = {
    "arith.floordivsi": "{0} // {1}",
    "arith.ceildivsi": "-(-{0} // {1})",
    "arith.divsi": "{0} // {1} if {0} >= 0 else -(-{0} // {1})",
    "arith.remsi": "{0} % {1} if {0} >= 0 else -(-{0} % {1})",
}
_SIGNED_COMPARISONS = "==", "!=", "<", "<=", ">", ">="


class Analysis(NamedTuple):
    flow: Flow
    timed: set[SSAValue]
    runner_of: Callable[[Operation], Runner]
    """The simulator's function for an op of arithmetic."""


def _terms_in(type: Attribute) -> int:
    if isinstance(type, pto.ViewType):
        return 1 + 2 * len(type.shape)
    return 1 + len(type.get_shape()) if isinstance(type, MemRefType) else 1


def _inline(op: Operation, operands: Sequence[Term]) -> str | None:
    if isinstance(op, arith.SelectOp):
        return "{1} if {0} else {2}"
    if isinstance(op, arith.AndIOp | arith.OrIOp) and op.result.type == i1:
        return "{0} & {1}" if isinstance(op, arith.AndIOp) else "{0} | {1}"
    if not operands or not isinstance(op.operands[0].type, IndexType):
        return None
    if isinstance(op, arith.CmpiOp) and op.predicate.value.data < len(_SIGNED_COMPARISONS):
        return f"{{0}} {_SIGNED_COMPARISONS[op.predicate.value.data]} {{1}}"
    by_positive = isinstance(operands[-1], int) and operands[-1] > 0
    return _INLINE.get(op.name) or (_INLINE_BY_POSITIVE.get(op.name) if by_positive else None)


def _refuse(message: str) -> None:
    raise CompileError(message)


class ControlWriter:
    """A written function takes `unit`, which is the core or the host that runs it, and the terms of its parameters."""

    def __init__(self, analysis: Analysis):
        self.source = Source()
        self.flow, self.timed, self._runner_of = analysis
        self.terms: dict[SSAValue, Sequence[Term]] = {}
        self.scalar_ops = 0
        """Of arithmetic, since the last step."""
        self._functions: dict[func.FuncOp, Code] = {}
        self._unwritten: list[func.FuncOp] = []
        self._loops = 0

    def write(self, functions: Sequence[func.FuncOp]) -> list[Callable[..., Iterator[Any]]]:
        names = [self._name_of(function) for function in functions]
        while self._unwritten:
            function = self.source.op = self._unwritten.pop()
            parameters = self.declare(function.args)
            with self._generator(self._functions[function], [Code("unit"), *parameters]):
                self.source.line("return {}", self.source.listed(self.body(function.body)))
        defined = self.source.run()
        return [defined[name] for name in names]

    def _name_of(self, function: func.FuncOp) -> Code:
        if function not in self._functions:
            self._functions[function] = self.source.fresh()
            self._unwritten.append(function)
        return self._functions[function]

    @contextmanager
    def _generator(self, name: Code, parameters: Sequence[Code]) -> Iterator[None]:
        with self.source.suite(f"def {name}({', '.join(parameters)})"):
            yield
            self.source.line("yield")

    # Values

    def declare(self, values: Iterable[SSAValue]) -> list[Code]:
        """Give the values variables."""
        values = list(values)
        self.terms.update((value, [self.source.fresh() for _ in range(_terms_in(value.type))]) for value in values)
        return self.flat(values)

    def flat(self, values: Iterable[SSAValue]) -> list[Term]:
        """The terms of the values, in one list. What decides nothing is None."""
        return [term for value in values for term in self.terms.get(value) or [None] * _terms_in(value.type)]

    def body(self, region: Region) -> list[Term]:
        """Write a region, and give the terms that it yields."""
        owner, yielded = self.source.op, []
        for op in region.block.ops if region.blocks else ():
            self.source.op = op
            if op.has_trait(IsTerminator):
                yielded = self.flat(op.operands)
            elif is_arithmetic(op):
                self._arithmetic(op)
            else:
                self.write_op(op)
        self.source.op = owner
        self.flush()
        return yielded

    def flush(self) -> None:
        """Hand over the steps so far, as control flow follows."""

    def _arithmetic(self, op: Operation) -> None:
        source, operands = self.source, self.flat(op.operands)
        is_cast = isinstance(op, arith.IndexCastOp | UnrealizedConversionCastOp)
        self.scalar_ops += not is_cast and not isinstance(op, arith.ConstantOp)
        if self.timed.isdisjoint(op.results):
            return
        result = op.results[0]
        if isinstance(op, arith.IndexCastOp) and i64 in (op.input.type, result.type):
            self.terms[result] = operands
        elif isinstance(op, arith.SelectOp) and _terms_in(result.type) > 1:
            sides = zip(self.terms[op.lhs], self.terms[op.rhs], strict=True)
            self.terms[result] = [source.let("{1} if {0} else {2}", operands[0], *pair) for pair in sides]
        elif len(op.results) == 1:
            self.terms[result] = [source.compute(self._runner_of(op), operands, _inline(op, operands))]
        else:
            source.line(
                "{} = {}", source.listed(self.declare(op.results)), source.compute(self._runner_of(op), operands)
            )

    @singledispatchmethod
    def write_op(self, op: Operation) -> None:
        if self.timed.isdisjoint(op.results):
            return
        if isinstance(op, READS):
            self.terms[op.result] = [self.source.let("unit.read()")]
        else:
            self.terms[op.results[0]] = self.describe(op, *(self.terms.get(operand) for operand in op.operands))

    # Control flow

    @write_op.register
    def _for(self, op: scf.ForOp) -> None:
        source, (start, stop, step) = self.source, self.flat(op.operands[:3])
        index, *carried = self.declare(op.body.block.args)
        self.terms.update(zip(op.results, (self.terms[arg] for arg in op.body.block.args[1:]), strict=True))
        with self._loop(op):
            source.assign(carried, self.flat(op.iter_args))
            with source.suite("for {} in {}", index, source.compute(loop_range, [start, stop, step])):
                self.scalar_ops += 1
                source.assign(carried, self.body(op.body))

    @write_op.register
    def _while(self, op: scf.WhileOp) -> None:
        source, carried, passed = self.source, self.declare(op.before_region.block.args), self.declare(op.results)
        self.terms.update(zip(op.after_region.block.args, (self.terms[value] for value in op.results), strict=True))
        with self._loop(op):
            source.assign(carried, self.flat(op.operands))
            with source.suite("for _ in {}({})", while_tests, op):
                condition, *terms = self.body(op.before_region)
                source.assign(passed, terms)
                source.line("if not {}: break", condition)
                source.assign(carried, self.body(op.after_region))

    @contextmanager
    def _loop(self, op: Operation) -> Iterator[None]:
        self.flush()
        self._loops += 1
        if self._loops % _DEEPEST_LOOPS:
            yield
        else:
            name, results = self.source.fresh(), self.source.listed(self.flat(op.results))
            with self._generator(name, ()):
                yield
                self.source.line("return {}", results)
            self.source.line("{} = yield from {}()", results, name)
        self._loops -= 1

    @write_op.register
    def _if(self, op: scf.IfOp) -> None:
        self.branch(op, [(self.terms[op.cond][0], op.true_region)], op.false_region)

    @write_op.register
    def _switch(self, op: scf.IndexSwitchOp) -> None:
        conditions = (Code(f"{self.source.text(self.terms[op.arg][0])} == {case}") for case in op.cases.get_values())
        self.branch(op, list(zip(conditions, op.case_regions, strict=True)), op.default_region)

    @write_op.register
    def _execute(self, op: scf.ExecuteRegionOp) -> None:
        self.branch(op, [(True, op.region)], None)

    def branch(self, op: Operation, cases: Sequence[tuple[Term, Region]], otherwise: Region | None) -> None:
        self.flush()
        results = self.declare(op.results)
        for number, (condition, region) in enumerate([*cases, (True, otherwise)]):
            if region is not None and region.blocks:
                with self.source.suite("elif {}" if number else "if {}", condition):
                    self.source.assign(results, self.body(region))

    @write_op.register
    def _call(self, op: func.CallOp) -> None:
        source, callee = self.source, self.flow.functions[op.callee.string_value()]
        self.flush()
        results, kind = self.declare(op.results), callee.attributes.get(pto.KERNEL_KIND)
        source.assign(results, [None] * len(results))
        # A call of a function for the other kind of core does nothing.
        with source.suite(*(("if unit.kind is {}", kind.data) if isinstance(kind, pto.KernelKindAttr) else ("if 1",))):
            if callee.is_declaration:
                source.line("{}()", partial(_refuse, f"{op.callee} is only declared, so it cannot be run"))
            else:
                arguments = source.listed([Code("unit"), *self.flat(op.operands)])
                source.line("{} = yield from {}{}", source.listed(results), self._name_of(callee), arguments)

    @write_op.register
    def _launch(self, op: pypto.LaunchOp) -> None:
        (blocks, *arguments), callee = self.flat(op.operands), self.flow.functions[op.callee.string_value()]
        if callee.is_declaration:
            self.source.line("{}()", partial(_refuse, f"{op.callee} is only declared, so it cannot be launched"))
        self.source.line("unit.launch({}, {}, {})", (callee,), blocks, self.source.listed(arguments))

    @write_op.register
    def _array_set(self, op: pto.ArraySet) -> None:
        if op.array in self.timed and self.timed.issuperset(op.operands):
            array, *indices, value = self.flat(op.operands)
            self.source.line("{}[{}({})] = {}", array, partial(checked_index, op), self.source.listed(indices), value)

    # Buffers, pointers, views and arrays

    @singledispatchmethod
    def describe(self, op: Operation, *operands: Sequence[Term]) -> Sequence[Term]:
        """The terms of an op's only result, from those of each operand."""
        raise CompileError(f"{op.name} cannot be run here", location_of(op))

    @describe.register(pypto.AllocOp)
    @describe.register(pypto.AliasOp)
    def _buffer(self, op: pypto.AllocOp | pypto.AliasOp, *operands: Sequence[Term]) -> Sequence[Term]:
        type, given = op.result.type, (terms[0] for terms in operands)
        assert isinstance(type, MemRefType)
        address = next(given) if isinstance(op, pypto.AliasOp) else None
        shape = [next(given) if size == DYNAMIC_INDEX else size for size in type.get_shape()]
        if isinstance(op, pypto.AllocOp):
            factors = self.source.listed([size_of(type.element_type), *shape])
            address = self.source.let("unit.workspace({}, {}({}))", op, math.prod, factors)
        return [address, *shape]

    @describe.register(pypto.DimOp)
    def _dim(self, op: pypto.DimOp, buffer: Sequence[Term]) -> Sequence[Term]:
        return [buffer[1 + op.axis.value.data]]

    @describe.register(pypto.PointerOp)
    def _pointer(self, op: pypto.PointerOp, buffer: Sequence[Term]) -> Sequence[Term]:
        return buffer[:1]

    @describe.register(pto.AddPtrOp)
    def _add_pointer(self, op: pto.AddPtrOp, pointer: Sequence[Term], offset: Sequence[Term]) -> Sequence[Term]:
        return [self._advanced(op, pointer[0], offset, [1])]

    @describe.register(pto.MakeTensorViewOp)
    def _view(self, op: pto.MakeTensorViewOp, *operands: Sequence[Term]) -> Sequence[Term]:
        return self.flat(op.operands)

    @describe.register(pto.PartitionViewOp)
    def _window(self, op: pto.PartitionViewOp, view: Sequence[Term], *numbers: Sequence[Term]) -> Sequence[Term]:
        strides = view[len(view) - len(op.sizes) :]
        return [self._advanced(op, view[0], self.flat(op.offsets), strides), *self.flat(op.sizes), *strides]

    def _advanced(self, op: Operation, address: Term, offsets: Sequence[Term], strides: Sequence[Term]) -> Term:
        size = size_of(pto.element_type(op.results[0]))
        pairs = [(offset, stride) for offset, stride in zip(offsets, strides, strict=True) if offset != 0]
        factors = (term for offset, stride in pairs for term in (size, stride, offset))
        return self.source.let("{}" + " + {} * {} * {}" * len(pairs), address, *factors) if pairs else address

    @describe.register(pto.GetTensorViewDimOp)
    def _view_dim(self, op: pto.GetTensorViewDimOp, view: Sequence[Term], axis: Sequence[Term]) -> Sequence[Term]:
        rank = len(view) // 2
        return [self.source.let("{}[{} % {}]", self.source.listed(view[1 : 1 + rank]), axis[0], rank)]

    @describe.register(pto.DeclareArray)
    def _array(self, op: pto.DeclareArray) -> Sequence[Term]:
        return [self.source.let("dict()")]

    @describe.register(pto.ArrayGet)
    def _array_get(self, op: pto.ArrayGet, array: Sequence[Term], *indices: Sequence[Term]) -> Sequence[Term]:
        return [self.source.let("{}.get({}, 0)", array[0], self.source.listed(self.flat(op.operands[1:])))]
