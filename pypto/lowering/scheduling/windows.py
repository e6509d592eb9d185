"""The part of GM that an instruction touches, and proofs that two such parts are disjoint."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from pypto.dialects import annotations, pto
from pypto.lowering.index_analysis import IndexAnalysis
from pypto.lowering.index_expr import ONE, ZERO, Expr, Variable, total
from pypto.lowering.scheduling.flow import merged_values, origins


class Axis(NamedTuple):
    offset: Expr
    size: Expr
    stride: Expr
    extent: Expr
    """Of the view that the window is cut from."""


class Window(NamedTuple):
    """Counted in elements, from the pointer that it is derived from."""

    base: Expr
    axes: tuple[Axis, ...]

    def start(self) -> Expr:
        return self.base + total(axis.offset * axis.stride for axis in self.axes)

    def bounds(self) -> tuple[float, float]:
        """The first and last element that it can ever hold."""
        start = self.start()
        first = start.lower_bound()
        return first, max(first, (start + _reach(self.axes)).upper_bound())

    def map(self, change: Callable[[Expr], Expr]) -> Window:
        return Window(change(self.base), tuple(Axis(*map(change, axis)) for axis in self.axes))


class Region(NamedTuple):
    pointers: Sequence[SSAValue]
    """The arguments that it may be part of."""
    window: Window | None
    """None when it may be any part of them."""
    private: bool

    def bounds(self) -> tuple[float, float]:
        return (-math.inf, math.inf) if self.window is None else self.window.bounds()


def region_of(op: pto.Instruction, value: SSAValue, indices: IndexAnalysis) -> Region:
    """What `op` touches through its operand `value`, a view or a pointer."""
    marks = []

    def inputs(derived: SSAValue) -> Sequence[SSAValue]:
        if isinstance(owner := derived.owner, pto.PartitionViewOp | pto.MakeTensorViewOp | pto.AddPtrOp):
            marks.append(annotations.PRIVATE in owner.attributes)
            return owner.operands[:1]
        return merged_values(derived)

    pointers = origins(value, inputs)
    window = None if isinstance(op, pto.IndexedTransfer) else _window_of(value, indices)
    if window is not None and isinstance(value.type, pto.PtrType):
        scalar = isinstance(op, pto.LoadScalarOp | pto.StoreScalarOp)
        window = Window(window.base + indices.expr(op.operands[1]), ()) if scalar else None
    return Region(pointers, window, any(marks))


def _window_of(value: SSAValue, indices: IndexAnalysis) -> Window | None:
    op = value.owner
    if not isinstance(op, pto.PartitionViewOp | pto.MakeTensorViewOp | pto.AddPtrOp):
        return None if merged_values(value) else Window(ZERO, ())
    if (source := _window_of(op.operands[0], indices)) is None:
        return None
    if isinstance(op, pto.AddPtrOp):
        return Window(source.base + indices.expr(op.offset), ())
    if isinstance(op, pto.MakeTensorViewOp):
        axes = zip(indices.exprs(op.shape), indices.exprs(op.strides), strict=True)
        window = Window(source.base, tuple(Axis(ZERO, size, stride, size) for size, stride in axes))
        return None if any(axis.stride.surely_at_most(-1) for axis in window.axes) else window
    cuts = zip(source.axes, indices.exprs(op.offsets), indices.exprs(op.sizes), strict=True)
    return Window(
        source.base, tuple(axis._replace(offset=axis.offset + start, size=size) for axis, start, size in cuts)
    )


def in_later_trip(window: Window, loop: Operation, indices: IndexAnalysis) -> Window:
    """`window` as some later trip of `loop` computes it, in new variables for all that the loop defines."""
    renamed: dict[Variable, Expr] = {}

    def rename(expr: Expr) -> Expr:
        for variable in expr.variables():
            source = variable.source
            if variable in renamed or not (isinstance(source, SSAValue) and loop.is_ancestor(source.owner)):
                continue
            lower, upper = (None if bound is None else rename(bound) for bound in (variable.lower, variable.upper))
            if isinstance(loop, scf.ForOp) and source is loop.body.block.args[0]:
                lower = Expr.of(variable) + indices.expr(loop.step)
            renamed[variable] = Expr.of(indices.variable(None, lower, upper))
        return expr.substitute(renamed)

    return window.map(rename)


def disjoint(a: Window, b: Window) -> bool:
    """Whether two windows of one pointer surely share no element."""
    if a.base == b.base and [axis[2:] for axis in a.axes] == [axis[2:] for axis in b.axes] and _cells_differ(a.axes):
        for first, second in zip(a.axes, b.axes, strict=True):
            if _ends_before(first, second) or _ends_before(second, first):
                return True
    gap = b.start() - a.start()
    if gap.surely_at_least(_reach(a.axes) + 1) or (-gap).surely_at_least(_reach(b.axes) + 1):
        return True
    periods = {axis.stride for axis in (*a.axes, *b.axes)} - {ZERO, ONE}
    return any(_interleave(a, b, gap, period) or _interleave(b, a, -gap, period) for period in periods)


def _reach(axes: Sequence[Axis]) -> Expr:
    """From the first element to the last."""
    return total((axis.size - 1) * axis.stride for axis in axes)


def _ends_before(first: Axis, second: Axis) -> bool:
    return second.offset.surely_at_least(first.offset + first.size)


def _cells_differ(axes: Sequence[Axis]) -> bool:
    """Whether no two cells of a view are one element."""
    remaining, taken = [axis for axis in axes if axis.extent != 1], ONE
    while remaining:
        axis = min(remaining, key=lambda axis: (axis.stride != taken, axis.stride.constant or math.inf))
        if not axis.stride.surely_at_least(taken):
            return False
        remaining.remove(axis)
        taken = axis.stride * axis.extent
    return True


def _interleave(a: Window, b: Window, gap: Expr, period: Expr) -> bool:
    """Whether, within each `period` elements, those of `b` all come after those of `a`."""
    if period.constant is not None:
        gap = Expr({term: n if term and n % period.constant else n % period.constant for term, n in gap.terms.items()})
    else:
        gap = Expr({term: n for term, n in gap.terms.items() if Expr({term: n}).exact_quotient(period) is None})
    first, second = (_reach([x for x in w.axes if x.stride.exact_quotient(period) is None]) + 1 for w in (a, b))
    return gap.surely_at_least(first) and (gap + second).surely_at_most(period)
