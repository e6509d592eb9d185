"""`pypto-chain-tiles`: turns a large matmul and the vector work around it into a loop over tiles of their result.

The later passes then spread that loop over the cores and pipeline it, like any that the user wrote.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern
from xdsl.rewriter import InsertPoint

from pypto.dialects import pypto
from pypto.dialects.annotations import INDEPENDENT, target_of
from pypto.lowering.analysis.accesses import AccessOrder, access_of
from pypto.lowering.analysis.dependence import is_independent
from pypto.lowering.analysis.estimates import Estimates
from pypto.lowering.analysis.functions import host_functions
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import ZERO, Expr, clamp, divide, product, remainder
from pypto.lowering.analysis.nesting import ancestors
from pypto.lowering.analysis.window import layout_source
from pypto.lowering.matmul import tile_position
from pypto.lowering.matmul.choice import choose_plan
from pypto.lowering.matmul.freedoms import Freedoms, SchedulingPass
from pypto.lowering.mixed.chains import Chain, Grid, group_of, nearest_producers
from pypto.lowering.rewriting.builder import IRBuilder
from pypto.lowering.rewriting.cleanup import tidy
from pypto.lowering.rewriting.parts import FREE, Box, Parts
from pypto.target import Target

_LEAST_CYCLES_IN_A_LOOP = 20_000
"""A smaller matmul in a user's loop is already a tile, and overlaps with the loop's other trips."""


@dataclass
class ChainTiles(RewritePattern):
    """Matches the ops that need a value to be in GM: a write, and a matmul."""

    function: Operation
    target: Target
    freedoms: Freedoms

    def __post_init__(self) -> None:
        self._indices = IndexAnalysis()
        self._order = AccessOrder(self.function, self._indices)
        self._spare_cores: dict[Operation, int] = {}

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, pypto.AssembleOp):
            self._chain(op.source, op, rewriter)
        elif isinstance(op, pypto.MatmulOp) and op.result.first_use:
            self._chain_inputs([op.lhs, op.rhs], rewriter)

    def _chain_inputs(self, values: Sequence[SSAValue], rewriter: PatternRewriter) -> None:
        for value in dict.fromkeys(layout_source(value)[0] for value in values):
            if value.first_use and isinstance(value.owner, pypto.ElementwiseOp):
                self._chain(value, None, rewriter)

    def _chain(self, value: SSAValue, write: pypto.AssembleOp | None, rewriter: PatternRewriter) -> None:
        last = write or value.owner
        assert isinstance(last, Operation)
        producers = nearest_producers(value, last)
        matmul = next((op for op in producers if isinstance(op, pypto.MatmulOp)), None)
        if matmul is None or all(isinstance(op, (*FREE, pypto.MatmulOp)) for op in producers):
            return
        if (cores := self._cores_for(matmul)) < 2:
            return

        def may_read(read: pypto.ViewOp | pypto.TakeOp, boxes: Sequence[Box], made: Box) -> bool:
            """Nothing may overwrite it on the way but the very tile that reads it."""
            access = access_of(read, self._indices)
            assert access is not None
            return all(
                other.op is write
                and isinstance(read, pypto.ViewOp)
                and other.shares_axes_with(access)
                and {box.moved(access.offsets) for box in boxes} == {made.moved(other.offsets)}
                for other in self._order.conflicts(access, last)
            )

        ops = sorted(producers, key=self._order.position)
        chain = Chain(value, ops, write, may_read, self._indices, self.target, cores, self.freedoms)
        if (grid := chain.best_grid(matmul)) is not None:
            self._build_loop(chain, grid, chain.choice(matmul).plan.swizzle, rewriter)

    def _cores_for(self, matmul: pypto.MatmulOp) -> int:
        """What the independent loops around it leave."""
        estimates, around = Estimates(self._indices, self.target), list(ancestors(matmul))
        loops = [op for op in around if isinstance(op, scf.ForOp)]
        if any(isinstance(op, pypto.StageOp) for op in around):
            return 0
        if loops and estimates.op_cycles(matmul) < _LEAST_CYCLES_IN_A_LOOP:
            return 0
        for loop in loops:
            if loop not in self._spare_cores:
                self._spare_cores[loop] = int(estimates.trips(loop)) if is_independent(loop, self._indices) else 1
        return self.target.cube_cores // max(1, math.prod(self._spare_cores[loop] for loop in loops))

    def _build_loop(self, chain: Chain, grid: Grid, swizzle: tuple[int, int], rewriter: PatternRewriter) -> None:
        value, write = chain.value, chain.user
        last = write or chain.ops[-1]
        builder = IRBuilder(rewriter, self._indices, last)
        with builder.at(InsertPoint.after(last)):
            if isinstance(write, pypto.AssembleOp):
                buffer, corner, accumulate = write.buffer, self._indices.exprs(write.offsets), bool(write.accumulate)
            else:
                buffer = builder.alloc(grid.extents, pypto.element_type(value))
                corner, accumulate = Box.whole(grid.extents).offsets, False
            with builder.loop(0, product(grid.counts), marks=[INDEPENDENT]) as task:
                box = grid.box(_position(task, grid.counts, swizzle))
                parts = Parts(list(reversed(chain.parts(grid).steps)), [(value, box)], self._indices)
                for op, boxes in parts.steps.items():
                    if isinstance(op, pypto.MatmulOp):
                        self._settle_schedule(op, next(iter(boxes)), chain)
                parts.build(builder)
                builder.stand_for(last)
                tile = parts.part(value, box, builder)
                loop = builder.assemble(tile, buffer, box.moved(corner).offsets, accumulate=accumulate).parent_op()
            if write is None:
                value.replace_all_uses_with(builder.view(buffer))
        assert loop is not None
        self._spare_cores[loop] = self.target.cube_cores
        for old in (*filter(None, [write]), *parts.steps):
            if not any(result.first_use for result in old.results):
                rewriter.erase(old)
        self._order = AccessOrder(self.function, self._indices)
        self._chain_inputs([value for value in parts.inputs() if not isinstance(value.owner, FREE)], rewriter)

    def _settle_schedule(self, op: pypto.MatmulOp, part: Box, chain: Chain) -> None:
        """Only the whole product shows what a request meant, and what the cores share in L2."""
        is_own_tile = all(
            e.upper_bound() == size for e, size in zip(part.extents[-2:], group_of(chain.choice(op).plan), strict=True)
        )
        if pypto.CUBE_TILE in op.attributes or is_own_tile:
            plan = choose_plan(op, self._indices, self.target, chain.cores, self.freedoms)
            op.schedule = replace(plan.schedule(), swizzle=None)
            op.attributes.pop(pypto.CUBE_TILE, None)


def _position(task: Expr, counts: Sequence[Expr], swizzle: tuple[int, int]) -> list[Expr]:
    """The last two axes that are cut are taken in the matmul's order."""
    position = [ZERO] * len(counts)
    cut = [axis for axis, count in enumerate(counts) if count != 1]
    if len(cut) >= 2:
        *cut, down, across = cut
        area = counts[down] * counts[across]
        within = remainder(task, area) if cut else task
        position[down], position[across] = tile_position(within, counts[down], counts[across], swizzle)
        task = divide(task, area)
    for axis in reversed(cut):
        position[axis] = clamp(task, 0, counts[axis] - 1) if axis == cut[0] else remainder(task, counts[axis])
        task = divide(task, counts[axis])
    return position


@dataclass(frozen=True)
class ChainTilesPass(SchedulingPass):
    name = "pypto-chain-tiles"

    chain_tiles: bool = True
    """Without it, a matmul is complete before the vector work on its result starts."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op) if self.chain_tiles else ():
            if any(isinstance(nested, pypto.MatmulOp) for nested in function.walk()):
                pattern = ChainTiles(function, target_of(op), self.freedoms)
                walker = PatternRewriteWalker(pattern, walk_reverse=True, apply_recursively=False)
                if walker.rewrite_region(function.body):
                    tidy(function)
