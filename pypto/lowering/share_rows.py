"""`pypto-share-rows`: divides the vector work of a mixed launch between the two vector cores of each group.

Nothing can order one vector core against the other, so each must keep to its own half of every buffer that either
writes. Stages that such buffers join are therefore all cut in two, or all left to one core.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import INDEPENDENT
from pypto.lowering.analysis.accesses import Access, access_of, accesses_within
from pypto.lowering.analysis.functions import host_functions, is_mixed, runs_on_cube, stages_in
from pypto.lowering.analysis.index_analysis import IndexAnalysis, varies_in
from pypto.lowering.analysis.index_expr import ONE, ZERO, Expr, ceil_divide, clamp, equal
from pypto.lowering.analysis.iteration_space import IterationSpace
from pypto.lowering.analysis.nesting import ancestors
from pypto.lowering.analysis.window import write_window
from pypto.lowering.mixed.workspace import give_fixed_shapes
from pypto.lowering.rewriting.builder import IRBuilder
from pypto.lowering.rewriting.cleanup import tidy
from pypto.lowering.rewriting.parts import Box, Parts
from pypto.lowering.scheduling.flow import origins
from pypto.lowering.tiling.graph import StageGraph


class _Cut(NamedTuple):
    """One core's share of a write."""

    box: Box
    shape: tuple[Expr, ...]
    """Of the value that the stage computes for it."""
    length: Expr
    """On the axis that is cut."""


@dataclass
class _Half:
    """One core's share of a stage."""

    writes: dict[pypto.AssembleOp, Box]
    parts: Parts

    @staticmethod
    def of(stage: pypto.StageOp, core: Expr, indices: IndexAnalysis) -> _Half | None:
        """Cut along the first axis that every write has and that nothing reduces or stacks."""
        ops = list(stage.body.block.ops)
        writes = [op for op in reversed(ops) if isinstance(op, pypto.AssembleOp)]
        if any(isinstance(op, pypto.PutOp | pypto.TopKOp) for op in ops):
            return None
        space, cuts, shapes = IterationSpace(indices), [], []
        for write in writes:
            _, value, folded = write_window(write, indices)
            shapes.append(indices.extents(value))
            if (placement := space.place_write(shapes[-1])) is None:
                return None
            by_axis: dict[int | None, _Cut] = {}
            for box in _halves(indices.extents(write.source), core):
                for inner in Parts(folded[::-1], [(write.source, box)], indices).wanted.get(value, ()):
                    for dim in inner.axes_that_follow(core):
                        by_axis[placement[dim].axis] = _Cut(box, inner.extents, inner.extents[dim])
            cuts.append(by_axis)
        graph = StageGraph(stage, indices)
        for axis in range(len(space.extents)):
            if axis == graph.inner or axis in graph.stacked or not all(axis in cut for cut in cuts):
                continue
            # Where a half is square, the shapes of its writes may no longer tell which axis is reduced.
            is_clear = _inner_dims([cut[axis].shape for cut in cuts], indices) == _inner_dims(shapes, indices)
            if is_clear and len({cut[axis].length for cut in cuts}) == 1:
                boxes = {write: cut[axis].box for write, cut in zip(writes, cuts, strict=True)}
                return _Half(boxes, Parts(ops, [(write.source, box) for write, box in boxes.items()], indices))
        return None

    def accesses(self, stage: pypto.StageOp, indices: IndexAnalysis) -> Iterator[Access]:
        """Those of a view that is sliced only after a reshape or a concat are not narrowed."""
        whole = {source.owner for value in self.parts.inputs() for source in origins(value, _tensor_operands)}
        for op in stage.body.block.ops:
            if (access := access_of(op, indices)) is None:
                continue
            boxes: Sequence[Box] = []
            if isinstance(op, pypto.AssembleOp):
                boxes = [self.writes[op]]
            elif isinstance(op, pypto.ViewOp) and op not in whole:
                boxes = list(self.parts.steps.get(op, ()))
            for box in boxes or [Box.whole(access.extents)]:
                offsets, extents = box.moved(access.offsets)
                yield replace(access, offsets=offsets, extents=extents)

    def apply(self, stage: pypto.StageOp, rewriter: PatternRewriter, indices: IndexAnalysis) -> None:
        builder = IRBuilder(rewriter, indices)
        with builder.at(InsertPoint.at_end(stage.body.block)):
            self.parts.build(builder)
            for write, box in reversed(self.writes.items()):
                builder.stand_for(write)
                part, offsets = self.parts.part(write.source, box, builder), indices.exprs(write.offsets)
                builder.assemble(part, write.buffer, box.moved(offsets).offsets, accumulate=bool(write.accumulate))
                rewriter.erase(write)


def _tensor_operands(value: SSAValue) -> list[SSAValue]:
    return list(filter(pypto.is_tensor, value.owner.operands)) if isinstance(value.owner, Operation) else []


def _inner_dims(shapes: Sequence[Sequence[Expr]], indices: IndexAnalysis) -> list[list[bool]]:
    """For the writes of a stage, which of their dimensions lie on the axis that some of them lack."""
    space = IterationSpace(indices)
    placements = [space.place_write(shape) or () for shape in shapes]
    return [[axis is not None and axis == space.inner for axis, _ in placement] for placement in placements]


def _halves(extents: Sequence[Expr], core: Expr) -> Iterator[Box]:
    """A bounded axis is cut in the same place whatever its extent, so that stages with ragged shapes agree."""
    for axis, extent in enumerate(extents):
        if (bound := extent.upper_bound()) > 1:
            half = ceil_divide(int(bound) if math.isfinite(bound) else extent, 2)
            yield Box.whole(extents).along(axis, core * half, clamp(extent - core * half, 0, half))


def _keep_apart(accesses: list[Access], core: Expr, device: pypto.DeviceOp) -> bool:
    """Whether each cell of a buffer is always touched by the same core: they must take turns along one axis."""
    first = accesses[0]
    is_workspace = device.is_ancestor(first.root.owner)
    rules = set()
    for access in accesses:
        axes = Box(access.offsets, access.extents).axes_that_follow(core)
        if len(axes) != 1 or not access.shares_axes_with(first):
            return False
        (variable,), offset = core.variables(), access.offsets[axes[0]]
        start = offset.substitute({variable: ZERO})
        half = offset.substitute({variable: ONE}) - start
        shift = Expr({m: n for m, n in start.terms.items() if Expr({m: n}).exact_quotient(half * 2) is None})
        # Each trip of a loop has the same bytes for its workspace, but those of an independent one share no others.
        loops = (op for op in ancestors(access.op) if isinstance(op, scf.ForOp) and device.is_ancestor(op))
        repeating = [loop for loop in loops if is_workspace or INDEPENDENT not in loop.attributes]
        layout = [shift, half, *first.shape[1:]]
        if any(varies_in(loop, expr) for loop in repeating for expr in layout):
            return False
        rules.add((axes[0], shift, half))
    return len(rules) == 1


def _joined_groups(stages: list[pypto.StageOp], indices: IndexAnalysis) -> Iterator[list[pypto.StageOp]]:
    """The stages that are linked by buffers which one of them writes."""
    accesses = {stage: list(accesses_within(stage, indices)) for stage in stages}
    written = {access.root for found in accesses.values() for access in found if access.writes}
    roots = {stage: {access.root for access in found} & written for stage, found in accesses.items()}
    while stages:
        group, joined = [stages[0]], set(roots[stages[0]])
        for _ in group:
            for stage in stages:
                if stage not in group and not joined.isdisjoint(roots[stage]):
                    group.append(stage)
                    joined |= roots[stage]
        stages = [stage for stage in stages if stage not in group]
        yield group


@dataclass
class ShareRows(RewritePattern):
    share: bool

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.DeviceOp, rewriter: PatternRewriter, /) -> None:
        if not is_mixed(op) or any(isinstance(nested, pto.GetSubBlockIdxOp) for nested in op.walk()):
            return
        give_fixed_shapes(op, rewriter)
        indices = IndexAnalysis()
        builder = IRBuilder(rewriter, indices, op)
        with builder.at(InsertPoint.at_start(op.body.block)):
            core = indices.expr(builder.value(pto.GetSubBlockIdxOp()))
        turn = 0
        for group in _joined_groups([stage for stage in stages_in(op) if not runs_on_cube(stage)], indices):
            if self.share and (halves := _halves_of(group, core, op, indices)):
                for stage, half in halves.items():
                    half.apply(stage, rewriter, indices)
                continue
            for stage in group:
                _run_only_if(equal(core, turn), stage, indices)
            turn = 1 - turn if self.share else 0


def _halves_of(
    group: list[pypto.StageOp], core: Expr, device: pypto.DeviceOp, indices: IndexAnalysis
) -> dict[pypto.StageOp, _Half]:
    halves = {stage: half for stage in group if (half := _Half.of(stage, core, indices))}
    if len(halves) < len(group):
        return {}
    by_buffer: dict[SSAValue, list[Access]] = defaultdict(list)
    for stage, half in halves.items():
        for access in half.accesses(stage, indices):
            by_buffer[access.root].append(access)
    written = (found for found in by_buffer.values() if any(access.writes for access in found))
    return halves if all(_keep_apart(found, core, device) for found in written) else {}


def _run_only_if(condition: Expr, stage: Operation, indices: IndexAnalysis) -> None:
    builder = IRBuilder.before(stage, indices)
    with builder.when(condition):
        builder.move(stage)


@dataclass(frozen=True)
class ShareRowsPass(ModulePass):
    name = "pypto-share-rows"

    both_vector_cores: bool = True
    """Without it, the first vector core of each group does all the vector work."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op):
            walker = PatternRewriteWalker(ShareRows(self.both_vector_cores), apply_recursively=False)
            if walker.rewrite_region(function.body):
                tidy(function)
