"""Strided windows of GM: what is left of a view once its slices, transposes and reshapes fold into it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from xdsl.ir import Operation, SSAValue

from pypto.dialects import pypto
from pypto.lowering.analysis.accesses import base_of
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import ONE, ZERO, Expr, product, total

LayoutOp = pypto.SliceOp | pypto.TransposeOp | pypto.BroadcastOp | pypto.ReshapeOp
"""The ops that move cells without computing."""


@dataclass(frozen=True)
class Window:
    """Cell `p` is element `offset + p . strides` of `buffer`."""

    buffer: SSAValue
    offset: Expr
    extents: tuple[Expr, ...]
    strides: tuple[Expr, ...]

    @staticmethod
    def dense(buffer: SSAValue, extents: Sequence[Expr]) -> Window:
        return Window(buffer, ZERO, tuple(extents), _row_major(extents, ONE))

    def is_contiguous_along(self, axis: int) -> bool:
        return self.strides[axis] == 1 or self.extents[axis].surely_at_most(1)

    def offset_of(self, position: Sequence[Expr]) -> Expr:
        """The flat offset of a cell. Axes that `position` leaves out at the end are at 0."""
        return self.offset + total(start * stride for start, stride in zip(position, self.strides, strict=False))

    def sliced(self, offsets: Sequence[Expr], extents: Sequence[Expr]) -> Window:
        return replace(self, offset=self.offset_of(offsets), extents=tuple(extents))

    def transposed(self, permutation: Sequence[int]) -> Window:
        extents, strides = (tuple(values[axis] for axis in permutation) for values in (self.extents, self.strides))
        return replace(self, extents=extents, strides=strides)

    def broadcast(self, axes: Sequence[int], extents: Sequence[Expr]) -> Window:
        strides = tuple(ZERO if axis in axes else stride for axis, stride in enumerate(self.strides))
        return replace(self, extents=tuple(extents), strides=strides)

    def reshaped(self, extents: Sequence[Expr]) -> Window | None:
        """The same cells under another shape, or None if strides cannot express it."""
        strides: list[Expr] = []
        for old, new in matching_axes(self.extents, extents):
            moving = [axis for axis in old if not self.extents[axis].surely_at_most(1)]
            if any(self.strides[a] != self.strides[b] * self.extents[b] for a, b in pairwise(moving)):
                return None
            strides += _row_major([extents[axis] for axis in new], self.strides[moving[-1]] if moving else ONE)
        return replace(self, extents=tuple(extents), strides=tuple(strides))


def box_window(op: pypto.ViewOp | pypto.AssembleOp, indices: IndexAnalysis) -> Window:
    extents = indices.extents(op.result if isinstance(op, pypto.ViewOp) else op.source)
    return Window.dense(base_of(op.buffer), indices.extents(op.buffer)).sliced(indices.exprs(op.offsets), extents)


def layout_source(value: SSAValue) -> tuple[SSAValue, list[LayoutOp]]:
    """The value that `value` only rearranges, and the ops that do so, first to last."""
    chain: list[LayoutOp] = []
    while isinstance(op := value.owner, LayoutOp):
        chain.append(op)
        value = op.source
    return value, chain[::-1]


def read_window(value: SSAValue, indices: IndexAnalysis) -> Window | None:
    """The window that holds `value`, taking a computed source to be stored densely in a buffer of its own."""
    source, chain = layout_source(value)
    view = source.owner
    window = (
        box_window(view, indices) if isinstance(view, pypto.ViewOp) else Window.dense(source, indices.extents(source))
    )
    for op in chain:
        if (moved := _fold(window, op, indices)) is None:
            return None
        window = moved
    return window


def write_window(op: pypto.AssembleOp, indices: IndexAnalysis) -> tuple[Window, SSAValue, list[Operation]]:
    """Fold the transposes and reshapes that feed `op` into its window.

    Gives the window, the value that fills it, and the folded ops.
    """
    window, value = box_window(op, indices), op.source
    folded: list[Operation] = []
    while isinstance(layout := value.owner, pypto.TransposeOp | pypto.ReshapeOp):
        if isinstance(layout, pypto.TransposeOp):
            order = layout.permutation.get_values()
            window = window.transposed([order.index(axis) for axis in range(len(order))])
        elif (reshaped := window.reshaped(indices.extents(layout.source))) is not None:
            window = reshaped
        else:
            break
        folded.append(layout)
        value = layout.source
    return window, value, folded


def _fold(window: Window, op: LayoutOp, indices: IndexAnalysis) -> Window | None:
    extents = indices.extents(op.result)
    if isinstance(op, pypto.SliceOp):
        return window.sliced(indices.exprs(op.offsets), extents)
    if isinstance(op, pypto.TransposeOp):
        return window.transposed(op.permutation.get_values())
    if isinstance(op, pypto.BroadcastOp):
        return window.broadcast(op.axes.get_values(), extents)
    return window.reshaped(extents)


def _row_major(extents: Sequence[Expr], step: Expr) -> tuple[Expr, ...]:
    return tuple(product(extents[axis + 1 :]) * step for axis in range(len(extents)))


def matching_axes(old: Sequence[Expr], new: Sequence[Expr]) -> list[tuple[range, range]]:
    """Cut two shapes of one size into the shortest runs of axes that match in size."""
    sizes = {product(new[j:]): j for j in range(1, len(new))}
    cuts = [(0, 0)]
    for i in range(1, len(old)):
        if (j := sizes.get(product(old[i:]), 0)) > cuts[-1][1]:
            cuts.append((i, j))
    cuts.append((len(old), len(new)))
    return [(range(a[0], b[0]), range(a[1], b[1])) for a, b in pairwise(cuts)]
