"""`pypto-join-launches`: runs a matmul's launch and its neighbours as one, with a barrier of all cores between them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp, i64
from xdsl.ir import Block, Region
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import target_of
from pypto.lowering.analysis.accesses import buffers_behind, root_of
from pypto.lowering.analysis.functions import has_sections, host_functions, needs_cube
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import ONE, Expr, at_least, ceil_divide, maximum
from pypto.lowering.rewriting.builder import IRBuilder
from pypto.lowering.rewriting.cleanup import is_scalar_work, tidy
from pypto.lowering.scheduling.lifetimes import HELD

_MOST_PARTS = 8
_MOST_OPS = 1500
"""Scheduling a function takes more than linear time."""


class _Part:
    """What joining needs to know of a launch."""

    def __init__(self, device: pypto.DeviceOp):
        ops = list(device.walk())
        instructions = [op for op in ops if isinstance(op, pto.Instruction)]
        self.device, self.size = device, len(ops)
        self.has_barrier = any(isinstance(op, pto.SyncAllOp) for op in ops)
        self.holds_tiles = any(HELD in op.attributes for op in ops)
        self.touched = set(buffers_behind(value for op in instructions for value in op.operands))
        self.written = set(buffers_behind(value for op in instructions for value in op.writes()))
        self.read_as_scalars = set(buffers_behind(op.operands[0] for op in ops if isinstance(op, pto.LoadScalarOp)))


def _runs(block: Block) -> Iterator[list[pypto.DeviceOp]]:
    """Launches with nothing between them but what the host can do earlier."""
    run: list[_Part] = []
    for op in block.ops:
        if not (is_scalar_work(op) or isinstance(op, pypto.AllocOp)):
            parts = [_Part(op)] if isinstance(op, pypto.DeviceOp) else []
            if not parts or not _may_be_one([*run, *parts]):
                yield [part.device for part in run]
                run = []
            run += parts
    yield [part.device for part in run]


def _may_be_one(run: Sequence[_Part]) -> bool:
    written = {root_of(buffer) for part in run for buffer in part.written}
    names = {buffer for part in run for buffer in part.touched if root_of(buffer) in written}
    return (
        len(run) <= _MOST_PARTS
        and sum(part.size for part in run) <= _MOST_OPS
        and not any(part.has_barrier for part in run)
        # A tile that may be read before it is written has to find poison there.
        and not any(part.holds_tiles for part in run[1:])
        # The scalar unit's cache does not see what a launch writes, and its pointers must not overlap.
        and written.isdisjoint(root_of(buffer) for part in run for buffer in part.read_as_scalars)
        and len(names) == len(written)
    )


@dataclass
class JoinRun(RewritePattern):
    runs: dict[pypto.DeviceOp, list[pypto.DeviceOp]]
    """By the last launch of each."""
    indices: IndexAnalysis

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.DeviceOp, rewriter: PatternRewriter, /) -> None:
        if (run := self.runs.get(op)) is None:
            return
        builder, is_mixed = IRBuilder(rewriter, self.indices, run[0]), {*map(_side, run)} != {pto.SectionCubeOp}
        groups = maximum(*(ceil_divide(self.indices.expr(part.blocks), _cores_per_group(part)) for part in run))
        with builder.inside(builder.emit(pypto.DeviceOp(builder.index(groups))).body.block):
            for part in run:
                builder.stand_for(part)
                if part is not run[0]:
                    builder.emit(pto.SyncAllOp.among(pto.SyncCores.BOTH if is_mixed else pto.SyncCores.CUBE))
                side = _side(part) if is_mixed else None
                with builder.inside(builder.emit(side(Region(Block()))).body.block) if side else nullcontext():
                    self._move_in(part, groups, builder)
        for part in run:
            rewriter.erase(part)

    def _move_in(self, part: pypto.DeviceOp, groups: Expr, builder: IRBuilder) -> None:
        """A vector launch's cores are numbered through the groups."""
        queries = [op for op in part.walk() if isinstance(op, pto.GetBlockIdxOp)]
        core, blocks = self.indices.expr(builder.value(pto.GetBlockIdxOp())), self.indices.expr(part.blocks)
        if _cores_per_group(part) == 2:
            core = core * 2 + self.indices.expr(builder.value(pto.GetSubBlockIdxOp()))
        for query in queries:
            query.result.replace_all_uses_with(builder.value(arith.IndexCastOp(builder.index(core), i64)))
        with builder.when(ONE if blocks == groups * _cores_per_group(part) else at_least(blocks - 1, core)):
            for op in list(part.body.block.ops):
                builder.move(op)


def _side(device: pypto.DeviceOp) -> type[pto.Section] | None:
    """None if it has sections of its own."""
    return None if has_sections(device) else pto.SectionCubeOp if needs_cube(device) else pto.SectionVectorOp


def _cores_per_group(device: pypto.DeviceOp) -> int:
    return 2 if _side(device) is pto.SectionVectorOp else 1


@dataclass(frozen=True)
class JoinLaunchesPass(ModulePass):
    name = "pypto-join-launches"

    join_launches: bool = True
    """Without it, work that needs all of an earlier stage's result is a launch of its own."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        if not self.join_launches or target.vector_cores != 2 * target.cube_cores:
            return
        for function in host_functions(op):
            if not any(isinstance(nested, pto.Product) for nested in function.walk()):
                continue
            blocks = {nested.parent: None for nested in function.walk() if isinstance(nested, pypto.DeviceOp)}
            found = (run for block in filter(None, blocks) for run in _runs(block))
            if runs := {run[-1]: run for run in found if len(run) > 1 and any(map(needs_cube, run))}:
                pattern = JoinRun(runs, IndexAnalysis())
                PatternRewriteWalker(pattern, apply_recursively=False).rewrite_region(function.body)
                tidy(function)
