"""`pypto-split-cores`: gives each kind of core in a mixed launch its own copy of the control flow.

The cores of a group take turns. Before each run of cube stages the vector side signals that its transfers are
complete, and it goes on when the cube side signals that its stores are.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint, Rewriter

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import target_of
from pypto.lowering.builder import IRBuilder
from pypto.lowering.cleanup import tidy
from pypto.lowering.functions import host_functions
from pypto.lowering.index_analysis import IndexAnalysis
from pypto.lowering.index_expr import equal
from pypto.lowering.scheduling.flow import answering

_LOADED, _STORED, _MULTIPLIED = range(3)
"""The semaphores."""

_Section = pto.SectionCubeOp | pto.SectionVectorOp


@dataclass
class SplitByCore(RewritePattern):
    indices: IndexAnalysis
    arch: str

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.DeviceOp, rewriter: PatternRewriter, /) -> None:
        ops = list(op.walk())
        if not any(isinstance(n, _Section) for n in ops) or any(isinstance(n, pto.SyncSetOp) for n in ops):
            return
        builder = IRBuilder(rewriter, self.indices, op)
        device = builder.emit(pypto.DeviceOp(op.blocks))
        with builder.inside(device.body.block):
            with builder.inside(builder.emit(pto.SectionCubeOp(Region(Block()))).body.block):
                _copy_side(op, builder, pto.SectionCubeOp)
            with builder.inside(builder.emit(pto.SectionVectorOp(Region(Block()))).body.block):
                is_first = equal(self.indices.expr(builder.value(pto.GetSubBlockIdxOp())))
                working, idle = builder.branch(is_first)
                with builder.inside(working):
                    _copy_side(op, builder, pto.SectionVectorOp)
                # On A2/A3 a wait on the cube side needs a signal from both vector cores.
                if self.arch == "a2a3":
                    with builder.inside(idle):
                        _copy_side(op, builder, None)
        rewriter.erase(op)


def _copy_side(device: pypto.DeviceOp, builder: IRBuilder, kept: type[Operation] | None) -> None:
    """Emit the launch's code with only the `kept` sections, and one side's part of the handshakes."""
    copy = builder.clone(device)
    for block in [block for op in copy.walk() for region in op.regions for block in region.blocks]:
        nested = (op for op in block.ops if op.regions)
        turns = [list(run) for kind, run in groupby(nested, type) if kind is pto.SectionCubeOp]
        for first, last in ((turn[0], turn[-1]) for turn in turns):
            before, after = _handshake(on_cube=kept is pto.SectionCubeOp)
            for op in (*before, after):
                op.location = first.location
            Rewriter.insert_op(before, InsertPoint.before(first))
            Rewriter.insert_op(after, InsertPoint.after(last))
    for section in [op for op in copy.walk() if isinstance(op, _Section)]:
        if type(section) is kept:
            Rewriter.inline_block(section.body.block, InsertPoint.before(section))
        Rewriter.erase_op(section)
    for op in list(copy.walk()):
        unused_tile = isinstance(op, pto.AllocTileOp) and op.result.first_use is None
        if unused_tile or (isinstance(op, pypto.CheckRangeOp) and kept is None):
            Rewriter.erase_op(op)
    Rewriter.inline_block(copy.body.block, InsertPoint.before(copy))
    Rewriter.erase_op(copy)


def _handshake(*, on_cube: bool) -> tuple[list[Operation], Operation]:
    """One side's ops before and after a turn of the cube core."""
    if on_cube:
        waits = [answering(pto.SyncWaitOp(pto.Pipe.S, semaphore), _MULTIPLIED) for semaphore in (_LOADED, _STORED)]
        return [*waits], pto.SyncSetOp(pto.Pipe.FIX, _MULTIPLIED)
    wait = answering(pto.SyncWaitOp(pto.Pipe.S, _MULTIPLIED), _LOADED, _STORED)
    return [pto.SyncSetOp(pto.Pipe.MTE2, _LOADED), pto.SyncSetOp(pto.Pipe.MTE3, _STORED)], wait


@dataclass(frozen=True)
class SplitCoresPass(ModulePass):
    name = "pypto-split-cores"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op):
            pattern = SplitByCore(IndexAnalysis(), target_of(op).arch)
            if PatternRewriteWalker(pattern, apply_recursively=False).rewrite_region(function.body):
                tidy(function)
