"""The part of GM that an instruction touches, and proofs that two such parts are disjoint."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from xdsl.ir import SSAValue

from pypto.dialects import pto
from pypto.dialects.annotations import HANDED_OVER, PRIVATE
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import ONE, ZERO, Expr, total
from pypto.lowering.scheduling.flow import merged_values, origins


class Axis(NamedTuple):
    offset: Expr
    size: Expr
    stride: Expr
    extent: Expr
    """Of the view that the window is cut from."""


@dataclass(eq=False)
class Window:
    """Counted in elements, from the pointer that it is derived from."""

    base: Expr
    axes: tuple[Axis, ...]

    @cached_property
    def start(self) -> Expr:
        return self.base + total(axis.offset * axis.stride for axis in self.axes)

    @cached_property
    def end(self) -> Expr:
        return self.start + _reach(self.axes) + 1

    @cached_property
    def stops(self) -> list[Expr]:
        return [axis.offset + axis.size for axis in self.axes]

    @cached_property
    def view(self) -> tuple[Expr, ...] | None:
        """What identifies the view that it is cut from, provided that no two cells of that are one element."""
        shape = (value for axis in self.axes for value in (axis.stride, axis.extent))
        return (self.base, *shape) if self.axes and _cells_differ(self.axes) else None

    def restated(self, restate: Callable[[Expr], Expr]) -> Window:
        return Window(restate(self.base), tuple(Axis(*map(restate, axis)) for axis in self.axes))


class Region(NamedTuple):
    pointers: Sequence[SSAValue]
    """The arguments that it may be part of."""
    window: Window | None
    """None when it may be any part of them."""
    private: bool
    handed_over: bool

    def bounds(self) -> tuple[float, float]:
        """The first and last element that it can ever hold."""
        if self.window is None:
            return -math.inf, math.inf
        first = self.window.start.lower_bound()
        return first, max(first, self.window.end.upper_bound() - 1)


def region_of(op: pto.Instruction, value: SSAValue, indices: IndexAnalysis) -> Region:
    """What `op` touches through its operand `value`, a view or a pointer."""
    marks: set[str] = set()

    def inputs(derived: SSAValue) -> Sequence[SSAValue]:
        if isinstance(owner := derived.owner, pto.PartitionViewOp | pto.MakeTensorViewOp | pto.AddPtrOp):
            marks.update(owner.attributes)
            return owner.operands[:1]
        return merged_values(derived)

    pointers = origins(value, inputs)
    window = None if isinstance(op, pto.IndexedTransfer) else _window_of(value, indices)
    if window is not None and isinstance(value.type, pto.PtrType):
        scalar = isinstance(op, pto.LoadScalarOp | pto.StoreScalarOp)
        window = Window(window.base + indices.expr(op.operands[1]), ()) if scalar else None
    return Region(pointers, window, PRIVATE in marks, HANDED_OVER in marks)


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


def disjoint(a: Window, b: Window) -> bool:
    """Whether two windows of one pointer surely share no element."""
    if a.start == b.start:
        return False
    if a.view is not None and a.view == b.view:
        return any(
            axis.offset.surely_at_least(stop)
            for first, second in ((a, b), (b, a))
            for stop, own, axis in zip(first.stops, first.axes, second.axes, strict=True)
            if axis.offset != own.offset
        )
    gap = b.start - a.start
    periods = {axis.stride for axis in (*a.axes, *b.axes) if axis.size != 1} - {ZERO, ONE}
    if any(_interleave(a, b, gap, period) or _interleave(b, a, -gap, period) for period in periods):
        return True
    # A proof that fails takes long, so the simpler one, without the sizes, goes first.
    return any(
        ahead.surely_at_least(1) and second.start.surely_at_least(first.end)
        for ahead, first, second in ((gap, a, b), (-gap, b, a))
    )


def _reach(axes: Sequence[Axis]) -> Expr:
    """From the first element to the last."""
    return total((axis.size - 1) * axis.stride for axis in axes)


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
