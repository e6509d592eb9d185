"""Reshapes the buffers that a launch allocates, so that every trip of a loop finds its cells in the same places."""

from __future__ import annotations

import math
from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.pattern_rewriter import PatternRewriter

from pypto.dialects import pypto
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.iteration_space import only_moves_unit_axes


def give_fixed_shapes(device: pypto.DeviceOp, rewriter: PatternRewriter) -> None:
    """Widen each run-time extent to its bound. Analyses made before this are out of date."""
    indices = IndexAnalysis()
    for alloc in [op for op in device.walk() if isinstance(op, pypto.AllocOp) and op.sizes]:
        bounds = [extent.upper_bound() for extent in indices.extents(alloc.result)]
        if all(map(math.isfinite, bounds)) and _may_widen(alloc, indices):
            rewriter.replace(alloc, resized(alloc, [max(1, int(bound)) for bound in bounds]))


def resized(alloc: pypto.AllocOp, shape: Sequence[int]) -> pypto.AllocOp:
    new = pypto.AllocOp(shape, pypto.element_type(alloc.result))
    new.attributes, new.location = dict(alloc.attributes), alloc.location
    return new


def is_used_in_boxes(alloc: pypto.AllocOp) -> bool:
    return all(isinstance(use.operation, pypto.ViewOp | pypto.AssembleOp) for use in alloc.result.uses)


def _may_widen(alloc: pypto.AllocOp, indices: IndexAnalysis) -> bool:
    """A reshape that is folded into an access relies on the rows lying end to end."""
    stages = {block for use in alloc.result.uses if (block := use.operation.parent)}
    reshapes = (op for block in stages for op in block.ops if isinstance(op, pypto.ReshapeOp))
    keeps_rows = DYNAMIC_INDEX not in pypto.shape_of(alloc.result)[1:]
    return is_used_in_boxes(alloc) and (keeps_rows or all(only_moves_unit_axes(op, indices) for op in reshapes))
