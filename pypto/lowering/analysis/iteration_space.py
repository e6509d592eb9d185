"""The axes that a vector stage iterates over, and where each of its values lies on them.

Placements flow from a stage's writes up to its reads. Fusion uses that flow to decide what can join a stage,
and tiling repeats it to learn what each op means.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from pypto.dialects import pypto
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import ZERO, Expr
from pypto.lowering.analysis.window import Window


class Coordinate(NamedTuple):
    """One axis of a value is read at `offset` plus the position on a stage's `axis`, if it moves with one."""

    axis: int | None
    offset: Expr = ZERO


Placement = tuple[Coordinate, ...]
FIXED = Coordinate(None)
LANES = (2, 4)
"""The extents of the axes that a stage can unroll."""


class Strided(NamedTuple):
    """An integer that is `offset` plus a stride times the position on each axis in `strides`."""

    offset: Expr
    strides: dict[int, Expr]

    @staticmethod
    def of(window: Window, placement: Placement) -> Strided:
        """The flat offset in GM of the cell at each position of the stage."""
        pairs = zip(placement, window.strides, strict=True)
        strides = {axis: stride for (axis, _), stride in pairs if axis is not None and stride != 0}
        return Strided(window.offset_of([offset for _, offset in placement]), strides)


@dataclass
class IterationSpace:
    """Every write moves with every axis but perhaps `inner`, the one axis that may be reduced."""

    indices: IndexAnalysis
    extents: list[Expr] = field(default_factory=list)
    inner: int | None = None
    stacked: frozenset[int] = frozenset()
    """The axes along which a concat joins single slices. They are unrolled, so none of them can be the inner one."""
    _writes: int = 0

    def place_write(self, shape: Sequence[Expr]) -> Placement | None:
        """Lay a written value on the axes, in order, adding or leaving out at most the inner one."""
        moving = [dim for dim, extent in enumerate(shape) if extent != 1]
        wanted = [shape[dim] for dim in moving]
        axes = list(range(len(self.extents)))
        if not self._writes:
            self.extents, axes = wanted, list(range(len(wanted)))
        elif len(wanted) == len(axes) - 1:
            omitted = [a for a in self._unused_axes(()) if self.inner in (None, a) and _drop(self.extents, a) == wanted]
            if not omitted:
                return None
            self.inner = omitted[-1]
            axes.remove(self.inner)
        elif len(wanted) == len(axes) + 1 and self.inner is None:
            added = [dim for dim in range(len(wanted)) if _drop(wanted, dim) == self.extents]
            if not added:
                return None
            axes.insert(added[-1], self._add_inner(wanted[added[-1]]))
        elif wanted != self.extents:
            return None
        self._writes += 1
        placed = dict(zip(moving, axes, strict=True))
        return tuple(Coordinate(placed.get(dim)) for dim in range(len(shape)))

    def admits(self, op: Operation, placement: Placement) -> bool:
        """Whether `op` can be computed tile by tile when its result is wanted at `placement`."""
        if isinstance(op, pypto.ReduceOp):
            extent = self.indices.extents(op.source)[op.axis.value.data]
            # A reduction that did not move with some other axis would be repeated along it.
            unused = self._unused_axes(placement)
            if extent == 1 or not unused:
                return extent == 1 or self.inner is None
            return len(unused) == 1 and self.inner in (None, unused[0]) and self.extents[unused[0]] == extent
        if isinstance(op, pypto.ReshapeOp):
            return only_moves_unit_axes(op, self.indices)
        if isinstance(op, pypto.ConcatOp):
            axis, offset = placement[op.axis.value.data]
            return axis not in (None, self.inner) and offset == 0 and self.extents[axis or 0] == len(op.inputs)
        return not isinstance(op, pypto.MatmulOp | pypto.TopKOp)

    def place_operands(self, op: Operation, placement: Placement) -> list[tuple[SSAValue, Placement]]:
        """Where an admitted op wants each of its tensor operands."""
        if isinstance(op, pypto.SliceOp):
            starts = zip(placement, self.indices.exprs(op.offsets), strict=True)
            placement = tuple(Coordinate(axis, offset + start) for (axis, offset), start in starts)
        elif isinstance(op, pypto.TransposeOp):
            order = op.permutation.get_values()
            placement = tuple(placement[order.index(dim)] for dim in range(len(order)))
        elif isinstance(op, pypto.BroadcastOp):
            placement = tuple(FIXED if dim in op.axes.get_values() else at for dim, at in enumerate(placement))
        elif isinstance(op, pypto.ReshapeOp):
            moving = (at for at, extent in zip(placement, self.indices.extents(op.result), strict=True) if extent != 1)
            placement = tuple(FIXED if extent == 1 else next(moving) for extent in self.indices.extents(op.source))
        elif isinstance(op, pypto.ReduceOp):
            placement = self._place_reduced(op, placement)
        elif isinstance(op, pypto.ConcatOp):
            self.stacked |= {placement[op.axis.value.data].axis or 0}
        return [(value, self._pin_unit_axes(value, placement)) for value in op.operands if pypto.is_tensor(value)]

    def _place_reduced(self, op: pypto.ReduceOp, placement: Placement) -> Placement:
        dim = op.axis.value.data
        if (extent := self.indices.extents(op.source)[dim]) == 1:
            return placement
        unused = self._unused_axes(placement)
        self.inner = unused[0] if unused else self._add_inner(extent)
        return (*placement[:dim], Coordinate(self.inner), *placement[dim + 1 :])

    def _pin_unit_axes(self, value: SSAValue, placement: Placement) -> Placement:
        shape = self.indices.extents(value)
        return tuple(FIXED if extent == 1 else at for at, extent in zip(placement, shape, strict=True))

    def _unused_axes(self, placement: Placement) -> list[int]:
        used = {axis for axis, _ in placement} | self.stacked
        return [axis for axis in range(len(self.extents)) if axis not in used]

    def _add_inner(self, extent: Expr) -> int:
        self.extents = [*self.extents, extent]
        self.inner = len(self.extents) - 1
        return self.inner


def only_moves_unit_axes(op: pypto.ReshapeOp, indices: IndexAnalysis) -> bool:
    old, new = ([extent for extent in indices.extents(value) if extent != 1] for value in (op.source, op.result))
    return old == new


def joins_single_slices(op: pypto.ConcatOp) -> bool:
    """Whether a stage can do a concat on chip."""
    return len(op.inputs) in LANES and all(pypto.shape_of(part)[op.axis.value.data] == 1 for part in op.inputs)


def _drop(extents: list[Expr], index: int) -> list[Expr]:
    return extents[:index] + extents[index + 1 :]
