"""Computes a box of a tensor from just the boxes of its operands that it needs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType
from xdsl.ir import Operation, SSAValue

from pypto.dialects import pypto
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import ONE, ZERO, Expr, Variable, product, total
from pypto.lowering.analysis.window import LayoutOp, matching_axes
from pypto.lowering.rewriting.builder import IRBuilder

FREE = (LayoutOp, pypto.ViewOp, pypto.FullOp, pypto.IotaOp)
"""These compute nothing, so whatever needs one can have its own."""


class Box(NamedTuple):
    offsets: tuple[Expr, ...]
    extents: tuple[Expr, ...]

    @staticmethod
    def whole(extents: Sequence[Expr]) -> Box:
        return Box((ZERO,) * len(extents), tuple(extents))

    def along(self, axis: int, offset: Expr, extent: Expr) -> Box:
        """The same box but on one axis."""
        offsets, extents = list(self.offsets), list(self.extents)
        offsets[axis], extents[axis] = offset, extent
        return Box(tuple(offsets), tuple(extents))

    def moved(self, offsets: Sequence[Expr]) -> Box:
        return Box(tuple(own + other for own, other in zip(self.offsets, offsets, strict=True)), self.extents)

    def position(self) -> set[Variable]:
        """The unknowns that decide where it lies."""
        return {variable for offset in self.offsets for variable in offset.variables()}

    def axes_that_follow(self, index: Expr) -> list[int]:
        return [axis for axis, offset in enumerate(self.offsets) if offset.variables() & index.variables()]


def operand_boxes(op: Operation, box: Box, indices: IndexAnalysis) -> list[Box] | None:
    """What `box` of the result needs of each tensor operand. None if the op cannot be computed in parts."""
    shapes = [indices.extents(value) for value in op.operands if pypto.is_tensor(value)]
    if isinstance(op, pypto.ElementwiseOp | pypto.CheckedOp | pypto.TakeOp | pypto.ViewOp | pypto.FullOp):
        return [box] * len(shapes)
    if isinstance(op, pypto.SliceOp):
        return [box.moved(indices.exprs(op.offsets))]
    if isinstance(op, pypto.TransposeOp):
        order = op.permutation.get_values()
        return [Box(*(tuple(values[order.index(axis)] for axis in range(len(order))) for values in box))]
    if isinstance(op, pypto.BroadcastOp | pypto.ReduceOp):
        for axis in op.axes.get_values() if isinstance(op, pypto.BroadcastOp) else [op.axis.value.data]:
            box = box.along(axis, ZERO, shapes[0][axis])
        return [box]
    if isinstance(op, pypto.MatmulOp):
        summed = [-1, -2, *[-1, -2][: len(op.scales)], -2, -2]
        return [box.along(axis, ZERO, shape[axis]) for axis, shape in zip(summed, shapes, strict=False)]
    if isinstance(op, pypto.ReshapeOp):
        source = _before_reshape(box, shapes[0], indices.extents(op.result))
        return None if source is None else [source]
    return None


def _before_reshape(box: Box, old: Sequence[Expr], new: Sequence[Expr]) -> Box | None:
    """Of the axes that merge or split together, the box must take one stretch of cells."""
    if ZERO in old:
        # Runs of axes with no cells all match in size, which says nothing of where the box lies.
        return None
    source = Box.whole(old)
    for old_axes, new_axes in matching_axes(old, new):
        cut = [axis for axis in new_axes if (box.offsets[axis], box.extents[axis]) != (ZERO, new[axis])]
        if not cut:
            continue
        first = next((axis for axis in old_axes if old[axis] != ONE), old_axes[0])
        if any(box.extents[axis] != ONE for axis in range(new_axes.start, cut[-1])):
            return None
        start = total(box.offsets[axis] * product(new[axis + 1 : new_axes.stop]) for axis in cut)
        per_index = product(old[first + 1 : old_axes.stop])
        offset, extent = (
            cells.exact_quotient(per_index) for cells in (start, product(box.extents[a] for a in new_axes))
        )
        if offset is None or extent is None:
            return None
        source = source.along(first, offset, extent)
    return source


class Parts:
    """The boxes that some `goals` need of each of `ops`, which are in program order."""

    def __init__(
        self,
        ops: Sequence[Operation],
        goals: Iterable[tuple[SSAValue, Box]],
        indices: IndexAnalysis,
        is_kept_whole: Callable[[pypto.TensorOp, Sequence[Box], Parts], bool] = lambda op, boxes, parts: False,
    ):
        self._indices = indices
        self.wanted: dict[SSAValue, dict[Box, None]] = defaultdict(dict)
        self.steps: dict[pypto.TensorOp, dict[Box, list[Box]]] = {}
        """The ops that are computed in parts, from last to first, with the operands' boxes for each part."""
        self._built: dict[tuple[SSAValue, Box], SSAValue] = {}
        for value, box in goals:
            self.wanted[value][box] = None
        for op in reversed(ops):
            if isinstance(op, pypto.TensorOp) and (boxes := list(self.wanted.get(op.result, ()))):
                needs = {box: found for box in boxes if (found := operand_boxes(op, box, indices)) is not None}
                if len(needs) == len(boxes) and not is_kept_whole(op, boxes, self):
                    self._note(op, needs)

    def _note(self, op: pypto.TensorOp, needs: dict[Box, list[Box]]) -> None:
        self.steps[op] = needs
        for boxes in needs.values():
            for operand, box in zip(filter(pypto.is_tensor, op.operands), boxes, strict=True):
                self.wanted[operand][box] = None

    def inputs(self) -> list[SSAValue]:
        """The values that the parts are sliced from."""
        return [value for value in self.wanted if value.owner not in self.steps]

    def build(self, builder: IRBuilder) -> None:
        for op in reversed(self.steps):
            builder.stand_for(op)
            for box, needs in self.steps[op].items():
                tensors = filter(pypto.is_tensor, op.operands)
                operands = [self.part(*pair, builder) for pair in zip(tensors, needs, strict=True)]
                self._built[op.result, box] = self._part_of(op, box, operands, builder)

    def part(self, value: SSAValue, box: Box, builder: IRBuilder) -> SSAValue:
        if (value, box) not in self._built:
            self._built[value, box] = builder.slice(value, *box)
        return self._built[value, box]

    def _part_of(self, op: pypto.TensorOp, box: Box, tensors: list[SSAValue], builder: IRBuilder) -> SSAValue:
        if isinstance(op, pypto.ViewOp):
            return builder.view(op.buffer, *box.moved(self._indices.exprs(op.offsets)))
        if isinstance(op, pypto.FullOp):
            return builder.value(pypto.FullOp(op.value, builder.sizes(box.extents), pypto.element_type(op.result)))
        if isinstance(op, pypto.SliceOp):
            return tensors[0]
        if isinstance(op, pypto.BroadcastOp):
            return builder.broadcast(tensors[0], box.extents)
        if isinstance(op, pypto.ReshapeOp):
            return builder.reshape(tensors[0], box.extents)
        if isinstance(op, pypto.ReduceOp) and box.extents[axis := op.axis.value.data] != ONE:
            # An empty box may be empty along the reduced axis too.
            whole = self._part_of(op, box.along(axis, ZERO, ONE), tensors, builder)
            return builder.slice(whole, [ZERO] * len(box.extents), box.extents)
        remaining = iter(tensors)
        shape = [DYNAMIC_INDEX if extent.constant is None else extent.constant for extent in box.extents]
        part = op.create(
            operands=[next(remaining) if pypto.is_tensor(value) else value for value in op.operands],
            result_types=[TensorType(pypto.element_type(op.result), shape)],
            properties=op.properties,
            attributes=op.attributes,
        )
        return builder.value(part)
