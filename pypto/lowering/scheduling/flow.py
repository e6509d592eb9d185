"""How values and control move through `scf`: what a merged value may be, and how often a loop runs."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import DenseArrayBase, i32
from xdsl.ir import Block, BlockArgument, Operation, OpResult, Region, SSAValue

from pypto.dialects import pto
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import Application, Atom, Expr, Kind, Variable, at_least, equal, product, total

LOOPS = (scf.ForOp, scf.WhileOp)

SLOTS = "pypto.slots"
"""On a loop: each trip does this many trips of the loop that was unrolled into it."""
COPY = "pypto.copy"
"""On an op in the body of an unrolled `pypto.independent` loop: which of the original trips it belongs to."""
ANSWERS = "pypto.answers"
"""On a `pto.sync.wait`: the semaphores whose latest set by this core the other core awaits before it signals."""


def answering(wait: pto.SyncWaitOp, *semaphores: int) -> pto.SyncWaitOp:
    """Mark `wait` with `ANSWERS`, so that the round trip stands in for flags."""
    wait.attributes[ANSWERS] = DenseArrayBase.from_list(i32, semaphores)
    return wait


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


def surely_runs(loop: scf.ForOp, indices: IndexAnalysis, trips: int = 1) -> bool:
    start, stop, step = indices.exprs((loop.lb, loop.ub, loop.step))
    return stop.surely_at_least(start + step * (trips - 1) + 1)


def most_trips(loop: Operation, indices: IndexAnalysis) -> int | None:
    """None if no bound is known."""
    if not isinstance(loop, scf.ForOp):
        return None
    start, stop, step = indices.exprs((loop.lb, loop.ub, loop.step))
    most = (stop - start).upper_bound() / max(step.lower_bound(), 1)
    return max(math.ceil(most), 0) if math.isfinite(most) else None


def may_repeat(op: Operation, indices: IndexAnalysis) -> bool:
    """Whether `op` is a loop that may make a second trip."""
    if not isinstance(op, scf.ForOp):
        return isinstance(op, scf.WhileOp)
    start, stop, step = indices.exprs((op.lb, op.ub, op.step))
    return not stop.surely_at_most(start + step)


def only_in_first_trip(branch: scf.IfOp, loop: scf.ForOp, indices: IndexAnalysis) -> bool:
    """Whether the condition of `branch` is false from the second trip of `loop` on."""
    if not isinstance(test := branch.cond.owner, arith.CmpiOp):
        return False
    # Conditions further from the index are seldom of this kind, and slow to analyse.
    terms = test.lhs.owner.operands if isinstance(test.lhs.owner, arith.AddiOp) else test.operands
    if loop.body.block.args[0] not in terms:
        return False
    return LaterTrip(loop, indices, after=indices.expr(loop.lb))(indices.expr(branch.cond)) == 0


def rare_region(op: Operation | None, indices: IndexAnalysis) -> Region | None:
    """The arm of a branch that runs for just one value of an index, as in the first or the last trip of a loop."""
    if not isinstance(op, scf.IfOp):
        return None
    condition = indices.expr(op.cond)
    then, otherwise = op.regions
    for test, region, other in ((condition, then, otherwise), (1 - condition, otherwise, then)):
        if isinstance(atom := test.atom, Application) and atom.kind in (Kind.ZERO, Kind.NON_NEGATIVE):
            if atom.kind == Kind.ZERO or atom.operands[0].surely_at_most(0):
                return region
            return other if atom.operands[0].surely_at_least(-1) else None
    return None


class LaterTrip:
    """Restates expressions as some later trip of a loop computes them, in new variables for all that it defines.

    That trip follows the one with the index `after`: by default, the one that the old variables belong to.
    """

    def __init__(self, loop: Operation, indices: IndexAnalysis, after: Expr | None = None):
        self._loop, self._indices, self._after = loop, indices, after
        self._atoms: dict[Atom, Expr] = {}

    def __call__(self, expr: Expr) -> Expr:
        for atom in expr.atoms():
            if atom not in self._atoms:
                self._atoms[atom] = self._restate(atom)
        if all(self._atoms[atom].atom is atom for atom in expr.atoms()):
            return expr
        return total(product(self._atoms[atom] for atom in term) * factor for term, factor in expr.terms.items())

    def _restate(self, atom: Atom) -> Expr:
        loop, indices = self._loop, self._indices
        if isinstance(atom, Application):
            operands = tuple(map(self, atom.operands))
            if operands == atom.operands:
                return Expr.of(atom)
            if atom.kind in (Kind.NON_NEGATIVE, Kind.ZERO):
                return (at_least if atom.kind == Kind.NON_NEGATIVE else equal)(operands[0])
            # The old bounds still hold, and simplifying again would take far longer than any proof.
            return Expr.of(Application(atom.kind, operands, atom.low, atom.high))
        assert isinstance(atom, Variable)
        if not (isinstance(atom.source, SSAValue) and loop.is_ancestor(atom.source.owner)):
            return Expr.of(atom)
        lower, upper = (None if bound is None else self(bound) for bound in (atom.lower, atom.upper))
        if isinstance(loop, scf.ForOp) and atom.source is loop.body.block.args[0]:
            lower = (Expr.of(atom) if self._after is None else self._after) + indices.expr(loop.step)
        return Expr.of(indices.variable(None, lower, upper))


def _yielded(region: Region) -> Sequence[SSAValue]:
    terminator = region.block.last_op
    assert terminator is not None
    return terminator.operands
