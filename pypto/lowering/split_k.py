"""`pypto-split-k`: makes a long product with few tiles into a loop over slices of K that the cores can share.

Each slice stores its sums in 32 bits. The vector cores add them in a fixed order, so results do not vary between runs.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, f32, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern

from pypto.dialects import pypto
from pypto.dialects.annotations import INDEPENDENT, add_remark, target_of
from pypto.dialects.elements import MX_BLOCK, is_float
from pypto.dialects.pypto import MatmulSchedule
from pypto.lowering.analysis.dependence import is_independent
from pypto.lowering.analysis.functions import host_functions
from pypto.lowering.analysis.index_analysis import IndexAnalysis, trip_count
from pypto.lowering.analysis.index_expr import Expr, ceil_divide, clamp, divide, minimum, product, remainder
from pypto.lowering.analysis.nesting import loops_around
from pypto.lowering.matmul import tile_position
from pypto.lowering.matmul.choice import Chooser, slice_depth
from pypto.lowering.matmul.freedoms import Freedoms, SchedulingPass
from pypto.lowering.matmul.parts import remade
from pypto.lowering.matmul.problem import Problem, count
from pypto.lowering.rewriting.builder import IRBuilder
from pypto.target import Target


@dataclass
class SplitK(RewritePattern):
    indices: IndexAnalysis
    target: Target
    freedoms: Freedoms
    unasked: bool
    _independent: dict[scf.ForOp, bool] = field(default_factory=dict)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.MatmulOp, rewriter: PatternRewriter, /) -> None:
        if op.schedule.split_k == 1 or isinstance(op.parent_op(), pypto.StageOp):
            return
        chooser = Chooser(op, self.indices, self.target, self.target.cube_cores, self.freedoms)
        if (schedule := self._schedule(op, chooser)) is None:
            return
        builder = IRBuilder(rewriter, self.indices, op)
        if chooser.remark:
            add_remark(op, chooser.remark)
        partial = _sum_slices(builder, op, chooser.problem, schedule)
        sums = builder.value(pypto.ReduceOp(pypto.Combiner.SUM, builder.view(partial), 0))
        rewriter.replace(op, [], [_finish(builder, op, builder.reshape(sums, builder.extents(op.result)))])

    def _schedule(self, op: pypto.MatmulOp, chooser: Chooser) -> MatmulSchedule | None:
        if op.schedule.split_k:
            return chooser.choices(op.schedule.split_k)[0].schedule
        # The flag is a hint about speed. In a loop, the trips are the likelier way to fill the cores.
        loops = loops_around(op)
        is_declined = pypto.CUBE_TILE in op.attributes and pypto.SPLIT_K not in op.attributes
        if (
            not self.unasked
            or is_declined
            or (loops and (not chooser.slice_counts() or any(map(self._fills_the_cores, loops))))
        ):
            return None
        return chooser.best_split(must_split=pypto.SPLIT_K in op.attributes and not loops)

    def _fills_the_cores(self, loop: scf.ForOp) -> bool:
        if loop not in self._independent:
            makes_one_trip = trip_count(loop, self.indices).surely_at_most(1)
            self._independent[loop] = not makes_one_trip and is_independent(loop, self.indices)
        return self._independent[loop]


def _sum_slices(builder: IRBuilder, op: pypto.MatmulOp, problem: Problem, schedule: MatmulSchedule) -> SSAValue:
    """A buffer with a result for each slice, and the loop that fills it. A trip is one core's task in one slice."""
    assert schedule.block and schedule.resident and schedule.swizzle and schedule.split_k
    (*batch, m, n), k, slices = builder.extents(op.result), builder.extents(op.lhs)[-1], schedule.split_k
    if k.constant is None:
        depth = ceil_divide(k, slices * problem.unit) * problem.unit
    else:
        depth = Expr.of(slice_depth(problem, problem.sizes.k, slices))
        slices = count(problem.sizes.k, depth.constant or 1)
    high, wide = (size * tiles for size, tiles in zip(schedule.block, schedule.resident, strict=False))
    down, across = ceil_divide(m, high), ceil_divide(n, wide)
    partial = builder.alloc([slices, *batch, m, n], op.accumulator, "slices")
    with builder.loop(0, product([slices, *batch, down, across]), marks=[INDEPENDENT]) as task:
        row, column = tile_position(remainder(task, down * across), down, across, schedule.swizzle)
        position: list[Expr] = []
        rest = divide(task, down * across)
        for extent in reversed(batch):
            position.insert(0, remainder(rest, extent))
            rest = divide(rest, extent)
        top, left, start = row * high, column * wide, minimum(rest * depth, k)
        rows, columns, length = clamp(m - top, 0, high), clamp(n - left, 0, wide), clamp(k - start, 0, depth)
        spans = [(start, length), (divide(start, MX_BLOCK), ceil_divide(length, MX_BLOCK))]
        ones, factors = [1] * len(batch), []
        for (lhs, rhs), (first, size) in zip([(op.lhs, op.rhs), *[op.scales] * bool(op.scales)], spans, strict=False):
            factors.append(builder.slice(lhs, [*position, top, first], [*ones, rows, size]))
            factors.append(builder.slice(rhs, [*position, first, left], [*ones, size, columns]))
        sums = remade(builder, op, factors, pypto.Epilogue(), op.accumulator)
        assert isinstance(sums.owner, pypto.MatmulOp)
        sums.owner.schedule = replace(schedule, split_k=1, unit_flag=op.schedule.unit_flag)
        builder.assemble(builder.reshape(sums, [1, *ones, rows, columns]), partial, [rest, *position, top, left])
    return partial


def _finish(builder: IRBuilder, op: pypto.MatmulOp, value: SSAValue) -> SSAValue:
    """The epilogue and the rounding of `op`, for the vector cores."""
    bias, channel_scales, scale, relu = op.epilogue
    extents, element = builder.extents(value), pypto.element_type(op.result)

    def to(tensor: SSAValue, element: Attribute) -> SSAValue:
        return tensor if pypto.element_type(tensor) == element else builder.value(pypto.CastOp(tensor, element))

    if bias is not None:
        value = builder.value(pypto.AddOp(value, to(builder.broadcast(bias, extents), op.accumulator)))
    if channel_scales is not None:
        factor = builder.value(pypto.BitcastOp(to(channel_scales, i32), f32))
        value = builder.value(pypto.MulOp(to(value, f32), builder.broadcast(factor, extents)))
    if scale is not None:
        value = builder.value(pypto.MulOp(to(value, f32), builder.scalar(scale, f32)))
    if relu:
        value = builder.value(pypto.ReluOp(value))
    if op.epilogue.is_scaled and not is_float(element):
        return builder.value(pypto.CastOp(value, element, pypto.Rounding.RINT, saturate=True))
    return to(value, element)


@dataclass(frozen=True)
class SplitKPass(SchedulingPass):
    name = "pypto-split-k"

    split_k: bool = True
    """Without it, K is split only where a schedule gives the number of slices."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op):
            pattern = SplitK(IndexAnalysis(), target_of(op), self.freedoms, self.split_k)
            PatternRewriteWalker(pattern, apply_recursively=False).rewrite_region(function.body)
