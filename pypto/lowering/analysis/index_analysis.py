"""Reads index values and tensor extents in the IR as `Expr`s."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import DYNAMIC_INDEX, IntegerAttr, i1, i64
from xdsl.ir import Block, Operation, SSAValue

from pypto.dialects import pto, pypto
from pypto.lowering.analysis.index_expr import (
    ONE,
    ZERO,
    Application,
    Expr,
    Kind,
    Variable,
    at_least,
    ceil_divide,
    divide,
    equal,
    maximum,
    minimum,
    remainder,
)
from pypto.lowering.analysis.nesting import enclosing_device

_ARITHMETIC: dict[type[Operation], Callable[[Expr, Expr], Expr]] = {
    arith.AddiOp: operator.add,
    arith.SubiOp: operator.sub,
    arith.MuliOp: operator.mul,
    arith.DivSIOp: divide,
    arith.RemSIOp: remainder,
    arith.MinSIOp: minimum,
    arith.MaxSIOp: maximum,
}
_LOGIC: dict[type[Operation], Callable[[Expr, Expr], Expr]] = {arith.AndIOp: operator.mul, arith.OrIOp: maximum}
_COMPARISONS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "eq": equal,
    "ne": lambda a, b: 1 - equal(a, b),
    "slt": lambda a, b: at_least(b, a + 1),
    "sle": lambda a, b: at_least(b, a),
    "sgt": lambda a, b: at_least(a, b + 1),
    "sge": at_least,
}
_WIDE = (pypto.INDEX, i64)
"""The types whose arithmetic is taken not to wrap."""
_BOUNDS = {"pto.get_block_idx": (ZERO, None), "pto.get_subblock_idx": (ZERO, ONE), "pto.get_block_num": (ONE, None)}


class Dimension(NamedTuple):
    """The source of a variable that stands for a `?` of a buffer argument."""

    buffer: SSAValue
    axis: int

    @property
    def name_hint(self) -> str:
        return f"{self.buffer.name_hint or 'tensor'}.shape[{self.axis}]"


def varies_in(op: Operation, expr: Expr) -> bool:
    """Whether `expr` mentions a value that is defined inside `op`."""
    return any(isinstance(v.source, SSAValue) and op.is_ancestor(v.source.owner) for v in expr.variables())


class IndexAnalysis:
    """Expressions from two analyses do not mix, so a pass keeps one."""

    def __init__(self) -> None:
        self._expressions: dict[SSAValue | Dimension, Expr] = {}
        self._extents: dict[tuple[SSAValue, int], Expr] = {}
        self._serial = 0

    def expr(self, value: SSAValue) -> Expr:
        """`value` in terms of loop indices, buffer extents and values that are opaque here."""
        pending = [value]
        while pending:
            if (current := pending[-1]) in self._expressions:
                pending.pop()
            elif missing := [operand for operand in _inputs(current) if operand not in self._expressions]:
                pending += missing
            else:
                self._expressions[current] = self._derive(current)
        return self._expressions[value]

    def exprs(self, values: Iterable[SSAValue]) -> tuple[Expr, ...]:
        return tuple(map(self.expr, values))

    def record(self, value: SSAValue, expr: Expr) -> None:
        """Spare deriving a value that was built from `expr`."""
        self._expressions.setdefault(value, expr)

    def variable(self, source: object, lower: Expr | None = None, upper: Expr | None = None) -> Variable:
        self._serial += 1
        return Variable(source, self._serial, lower, upper)

    def extents(self, value: SSAValue) -> tuple[Expr, ...]:
        """The run-time shape of a tensor or buffer."""
        shape = enumerate(pypto.shape_of(value))
        return tuple(self._dynamic(value, axis) if size == DYNAMIC_INDEX else Expr.of(size) for axis, size in shape)

    def _dynamic(self, value: SSAValue, axis: int) -> Expr:
        # Every value on the way has the same extent. Noting them all keeps a long chain from being walked again.
        path = []
        while (extent := self._extents.get((value, axis))) is None:
            path.append((value, axis))
            op = value.owner
            if (size := pypto.shape_of(value)[axis]) != DYNAMIC_INDEX:
                extent = Expr.of(size)
            elif isinstance(op, pypto.AllocOp | pypto.AliasOp):
                extent = self.expr(pypto.dynamic_size(value, op.sizes, axis))
            elif not isinstance(op, pypto.TensorOp | pypto.TopKOp):
                extent = Expr.of(self.variable(Dimension(value, axis), ZERO))
            elif isinstance(source := op.dynamic_extent(axis), SSAValue):
                extent = self.expr(source)
            else:
                value, axis = source
                continue
            break
        self._extents.update(dict.fromkeys(path, extent))
        return extent

    def _derive(self, value: SSAValue) -> Expr:
        op, inputs = value.owner, [self._expressions[operand] for operand in _inputs(value)]
        if isinstance(op, arith.ConstantOp) and isinstance(op.value, IntegerAttr):
            return Expr.of(op.value.value.data & 1 if value.type == i1 else op.value.value.data)
        if isinstance(op, pypto.DimOp):
            return self.extents(op.buffer)[op.axis.value.data]
        if not inputs:
            if value.type == i1:
                return Expr.of(self.variable(value, ZERO, ONE))
            return Expr.of(self.variable(value, *(() if isinstance(op, Block) else _BOUNDS.get(op.name, ()))))
        if isinstance(op, pto.GetBlockIdxOp):
            return Expr.of(self.variable(value, ZERO, inputs[0] - 1))
        if isinstance(op, Block):
            return Expr.of(self.variable(value, inputs[0], last_index(*inputs)))
        if isinstance(op, arith.CmpiOp):
            return _COMPARISONS[_predicate(op)](*inputs)
        if isinstance(op, arith.SelectOp):
            return inputs[0] * inputs[1] + (1 - inputs[0]) * inputs[2]
        if isinstance(op, arith.IndexCastOp):
            return inputs[0]
        return (_LOGIC if value.type == i1 else _ARITHMETIC)[type(op)](*inputs)


def _predicate(op: arith.CmpiOp) -> str:
    return arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]


def _inputs(value: SSAValue) -> Sequence[SSAValue]:
    """The values that `value` is an understood function of, or for a loop's index is bounded by."""
    op = value.owner
    if isinstance(op, Block):
        loop = op.parent_op()
        return (loop.lb, loop.ub, loop.step) if isinstance(loop, scf.ForOp) and value is op.args[0] else ()
    if isinstance(op, pto.GetBlockIdxOp):
        return () if (device := enclosing_device(op)) is None else (device.blocks,)
    if isinstance(op, arith.CmpiOp):
        return op.operands if op.lhs.type in _WIDE and _predicate(op) in _COMPARISONS else ()
    if value.type == i1:
        return op.operands if type(op) in _LOGIC else ()
    if isinstance(op, arith.IndexCastOp):
        return op.operands if value.type in _WIDE and op.input.type in _WIDE else ()
    return op.operands if value.type in _WIDE and (type(op) in _ARITHMETIC or isinstance(op, arith.SelectOp)) else ()


def trip_count(loop: scf.ForOp, indices: IndexAnalysis) -> Expr:
    start, stop, step = indices.exprs((loop.lb, loop.ub, loop.step))
    return ceil_divide(maximum(stop - start, 0), step)


def last_index(start: Expr, stop: Expr, step: Expr) -> Expr:
    """An upper bound on a loop's index, tight when the step is known to divide or the trips are known."""
    span = stop - start
    if isinstance(count := stop.atom, Application) and count.kind == Kind.DIV and start.surely_at_least(0):
        # Inside the loop this quotient is positive, which tells the prover that it rounds down.
        stop = Expr.of(Application(count.kind, count.operands, max(1, count.low), count.high))
    if span.constant is not None and step.constant is not None and step.constant > 0:
        return start + max(span.constant - 1, 0) // step.constant * step.constant
    return stop - step if step.constant and span.exact_quotient(step) is not None else stop - 1
