"""`pypto-hoist-loads`: loads before a loop what is the same in all its trips, and computes there what follows from it.

The loop may make no trip, or never reach the load. So a hoisted load is guarded: it runs only if its window is not
empty and lies within its buffer.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import target_of
from pypto.lowering.analysis.functions import host_functions
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import ONE, Expr, at_least, product
from pypto.lowering.analysis.nesting import ancestors
from pypto.lowering.hoisting.invariants import Hoist, Invariants
from pypto.lowering.hoisting.room import Room
from pypto.lowering.rewriting.builder import IRBuilder
from pypto.lowering.rewriting.cleanup import tidy
from pypto.lowering.scheduling.flow import origins, tile_inputs
from pypto.lowering.scheduling.lifetimes import tiles_among
from pypto.lowering.scheduling.windows import region_of
from pypto.target import Target


@dataclass
class HoistLoads(RewritePattern):
    indices: IndexAnalysis
    target: Target

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.DeviceOp, rewriter: PatternRewriter, /) -> None:
        invariants, room = Invariants(op, self.indices, self.target.arch), None
        # Loads have the first claim on the room.
        for instruction in sorted(invariants.instructions, key=lambda op: not isinstance(op, pto.TLoadOp)):
            for hoist in invariants.hoists(instruction):
                room = room or Room(op, self.indices, self.target)
                if twin := invariants.twin_of(hoist):
                    room.free(tile := instruction.writes()[0])
                    rewriter.erase(instruction)
                    rewriter.replace(cast(Operation, tile.owner), [], twin.writes())
                    break
                if room.grant(hoist):
                    invariants.hoisted[instruction] = hoist
                    break
        guards: dict[Operation, list[Expr]] = {}
        for hoist in invariants.hoisted.values():
            inherited = [condition for source in invariants.sources(hoist.op) for condition in guards[source]]
            guards[hoist.op] = _Mover(hoist, self.indices, rewriter).move(inherited)


class _Mover:
    def __init__(self, hoist: Hoist, indices: IndexAnalysis, rewriter: PatternRewriter):
        self._hoist, self._indices, self._rewriter = hoist, indices, rewriter
        self._builder = IRBuilder(rewriter, indices, hoist.op)

    def move(self, inherited: Sequence[Expr]) -> list[Expr]:
        """Gives the conditions on which the instruction now runs, starting with those of its sources."""
        op, loop, builder = self._hoist.op, self._hoist.loop, self._builder
        with builder.at(InsertPoint.before(loop)):
            if isinstance(op, pto.TLoadOp) and self._hoist.widened:
                self._widen(op)
            for operand in op.operands:
                self._bring_out(operand)
            start, stop = self._indices.exprs((loop.lb, loop.ub))
            conditions = [*inherited, at_least(stop, start + 1), *self._conditions()]
            conditions = [condition for condition in dict.fromkeys(conditions) if condition != ONE]
            with self._on_its_core(), builder.when(product(conditions)):
                if isinstance(op, pto.TLoadOp) and loop.is_ancestor(window := op.src.owner):
                    assert isinstance(window, Operation)
                    op.operands[0] = builder.clone(window).results[0]
                op.detach()
                builder.emit(op)
        return conditions

    def _bring_out(self, value: SSAValue) -> None:
        """Move what defines `value` before the loop. A window may be empty, so it waits for the guard."""
        if isinstance(op := value.owner, Operation) and self._hoist.loop.is_ancestor(op):
            for operand in op.operands:
                self._bring_out(operand)
            if not isinstance(op, pto.PartitionViewOp):
                op.detach()
                self._rewriter.insert(op, InsertPoint.before(self._hoist.loop))

    def _conditions(self) -> Iterator[Expr]:
        op = self._hoist.op
        for root in (root for tile in tiles_among(op.operands) for root in origins(tile, tile_inputs)):
            if isinstance(root.owner, pto.AllocTileOp):
                yield from (at_least(extent, 1) for extent in self._indices.exprs(root.owner.operands))
        if isinstance(op, pto.TLoadOp):
            region = region_of(op, op.src, self._indices)
            pointer = region.pointers[0].owner
            assert region.window is not None and isinstance(pointer, pypto.PointerOp)
            yield at_least(region.window.start)
            yield at_least(product(self._indices.extents(pointer.buffer)), region.window.end)

    @contextmanager
    def _on_its_core(self) -> Iterator[None]:
        section = next((op for op in ancestors(self._hoist.op) if isinstance(op, pto.Section)), None)
        if section is None or not self._hoist.loop.is_ancestor(section):
            yield
            return
        with self._builder.inside(self._builder.emit(type(section)(Region(Block()))).body.block):
            yield

    def _widen(self, load: pto.TLoadOp) -> None:
        """Give the load the whole of its widened axes, and have its extracts start where their panel did."""
        window, builder = load.src.owner, self._builder
        assert isinstance(window, pto.PartitionViewOp) and isinstance(window.source.owner, pto.MakeTensorViewOp)
        offsets, sizes = list(window.offsets), list(window.sizes)
        for axis in self._hoist.widened:
            for extract in [use.operation for use in load.dst.uses if use.operation is not load]:
                corner = self._indices.expr(extract.operands[1 + axis]) + self._indices.expr(offsets[axis])
                extract.operands[1 + axis] = IRBuilder.before(extract, self._indices).index(corner)
            offsets[axis], sizes[axis] = builder.index(0), window.source.owner.shape[axis]
        valid = [extent.constant for extent in self._indices.exprs(sizes)]
        extents = (size if known is None else None for size, known in zip(sizes, valid, strict=True))
        inside = IRBuilder.before(load, self._indices)
        whole = inside.value(pto.AllocTileOp(self._hoist.type.replace(valid=tuple(valid)), None, *extents))
        panel = load.dst
        panel.replace_all_uses_with(whole)
        self._rewriter.erase(cast(Operation, panel.owner))
        load.operands[0] = inside.value(pto.PartitionViewOp(window.source, offsets, sizes))


@dataclass(frozen=True)
class HoistLoadsPass(ModulePass):
    name = "pypto-hoist-loads"

    hoist_loads: bool = True
    """Without it, a loop loads everything anew in each trip."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op) if self.hoist_loads else ():
            pattern = HoistLoads(IndexAnalysis(), target_of(op))
            if PatternRewriteWalker(pattern, apply_recursively=False).rewrite_region(function.body):
                tidy(function)
