"""How values and control move through `scf`: what a merged value may be, and how often a loop runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from xdsl.dialects import arith, scf
from xdsl.ir import Block, BlockArgument, Operation, OpResult, Region, SSAValue

from pypto.dialects import pto
from pypto.lowering.index_analysis import IndexAnalysis
from pypto.lowering.index_expr import Expr, Variable

LOOPS = (scf.ForOp, scf.WhileOp)

SLOTS = "pypto.slots"
"""On a loop: each trip does this many trips of the loop that was unrolled into it."""
COPY = "pypto.copy"
"""On an op in the body of an unrolled `pypto.independent` loop: which of the original trips it belongs to."""


def ops_in(region: Region) -> Iterator[Operation]:
    return (op for block in region.blocks for op in block.ops)


def ancestors(op: Operation) -> Iterator[Operation]:
    """The ops around `op`, innermost first."""
    while (parent := op.parent_op()) is not None:
        yield (op := parent)


def merged_values(value: SSAValue) -> Sequence[SSAValue]:
    """The values that control flow chooses `value` from; none if an op computes it."""
    assert isinstance(value, OpResult | BlockArgument)
    op = value.owner.parent_op() if isinstance(value.owner, Block) else value.owner
    if isinstance(op, scf.ForOp):
        index = value.index - isinstance(value, BlockArgument)
        return () if index < 0 else (op.iter_args[index], _yielded(op.body)[index])
    if isinstance(op, scf.WhileOp):
        if value.owner is op.before_region.block:
            return op.arguments[value.index], _yielded(op.after_region)[value.index]
        return (_yielded(op.before_region)[value.index + 1],)
    if isinstance(op, scf.IfOp | scf.IndexSwitchOp):
        return [_yielded(region)[value.index] for region in op.regions]
    return (op.lhs, op.rhs) if isinstance(op, arith.SelectOp) else ()


def origins(value: SSAValue, inputs: Callable[[SSAValue], Sequence[SSAValue]] = merged_values) -> list[SSAValue]:
    """The values without `inputs` that `value` leads back to."""
    seen, found, pending = {value}, [], [value]
    while pending:
        if not (earlier := inputs(current := pending.pop())):
            found.append(current)
        for source in earlier:
            if source not in seen:
                seen.add(source)
                pending.append(source)
    return found


def tile_inputs(tile: SSAValue) -> Sequence[SSAValue]:
    """The tiles whose bytes `tile` may name."""
    return (tile.owner.source,) if isinstance(tile.owner, pto.TileAlias) else merged_values(tile)


def surely_runs(loop: scf.ForOp, indices: IndexAnalysis) -> bool:
    return indices.expr(loop.ub).surely_at_least(indices.expr(loop.lb) + 1)


def may_repeat(op: Operation, indices: IndexAnalysis) -> bool:
    """Whether `op` is a loop that may make a second trip."""
    if not isinstance(op, scf.ForOp):
        return isinstance(op, scf.WhileOp)
    start, stop, step = indices.exprs((op.lb, op.ub, op.step))
    return not stop.surely_at_most(start + step)


def only_in_first_trip(branch: scf.IfOp, loop: scf.ForOp, indices: IndexAnalysis) -> bool:
    """Whether the condition of `branch` is false from the second trip of `loop` on."""
    index = indices.expr(loop.body.block.args[0]).atom
    if not isinstance(index, Variable):
        return False
    later = indices.variable(None, indices.expr(loop.lb) + indices.expr(loop.step), index.upper)
    return indices.expr(branch.cond).substitute({index: Expr.of(later)}) == 0


def _yielded(region: Region) -> Sequence[SSAValue]:
    terminator = region.block.last_op
    assert terminator is not None
    return terminator.operands
