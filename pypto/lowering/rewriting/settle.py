"""Removes the scalars that a loop carries only to reach a fixed value in its first trip.

A tensor that a loop updates keeps its valid shape in such scalars: it starts whole, and is narrowed to a ragged
tile once. A loop that carries them could neither be spread over the cores nor pipelined.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.builder import Builder
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from pypto.dialects import pypto
from pypto.lowering.analysis.index_analysis import IndexAnalysis, trip_count, varies_in
from pypto.lowering.analysis.index_expr import Expr, Variable, at_least, minimum
from pypto.lowering.rewriting.builder import IRBuilder
from pypto.lowering.rewriting.cleanup import may_fail_outside

_ALWAYS_DEFINED = (arith.ConstantOp, arith.AddiOp, arith.SubiOp, arith.MinSIOp, arith.MaxSIOp, arith.SelectOp)


class ChooseScalarsOutside(RewritePattern):
    """Indices that a branch only chooses between become arithmetic, which the analyses can follow."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: scf.IfOp, rewriter: PatternRewriter, /) -> None:
        if not op.results or any(result.type != pypto.INDEX for result in op.results):
            return
        indices, ends = IndexAnalysis(), [end for region in op.regions if (end := region.block.last_op)]
        arms = [indices.exprs(end.operands) for end in ends]
        if not any(_needs_its_branch(value, op) for end in ends for value in end.operands):
            builder = IRBuilder(rewriter, indices, op)
            chosen = [
                builder.value(arith.SelectOp(op.cond, *builder.index_list(pair))) for pair in zip(*arms, strict=True)
            ]
            for end in ends:
                end.operands = []
            branch = scf.IfOp(op.cond, [], op.detach_region(op.true_region), op.detach_region(0))
            branch.location = op.location
            rewriter.replace(op, branch, chosen)


def _needs_its_branch(value: SSAValue, branch: scf.IfOp) -> bool:
    """Whether it comes from a read or from a division, which the branch may be there to guard."""
    source = value.owner
    if not branch.is_ancestor(source):
        return False
    if not isinstance(source, _ALWAYS_DEFINED) or value.type not in (pypto.INDEX, i1):
        return True
    return any(_needs_its_branch(operand, branch) for operand in source.operands)


class SettleCarriedScalars(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: scf.ForOp, rewriter: PatternRewriter, /) -> None:
        body, indices = op.body.block, IndexAnalysis()
        if not op.iter_args or any(value.type != pypto.INDEX for value in op.iter_args):
            return
        assert body.last_op is not None
        carried, updates = body.args[1:], indices.exprs(body.last_op.operands)
        first = indices.exprs(op.iter_args)
        index, start, stop, step = indices.exprs((body.args[0], op.lb, op.ub, op.step))
        is_used = any(result.first_use for result in op.results)
        if is_used and may_fail_outside(op, body.last_op.operands):
            return
        # What the last trip yields matters only to the loop's results.
        last = stop - 1 - (0 if is_used else step)
        trips = (
            Expr.of(indices.variable(None, *ends)) for ends in ((start, minimum(start, last)), (start + step, last))
        )
        later = _given(updates, body.args, (next(trips), *first), indices)
        if any(v.source is None for value in later for v in value.variables()) or any(varies_in(op, x) for x in later):
            return
        if _given(updates, body.args, (next(trips), *later), indices) != later:
            return
        inside = IRBuilder(Builder(InsertPoint.at_start(body)), indices, op)
        _Settled(first, later, at_least(index, start + 1), inside).replace(carried)
        after = IRBuilder(Builder(InsertPoint.after(op)), indices, op)
        _Settled(first, later, at_least(trip_count(op, indices), 1), after).replace(op.results)
        terminator = scf.YieldOp()
        terminator.location = op.location
        rewriter.replace(body.last_op, terminator)
        for argument in carried:
            rewriter.erase_block_argument(argument)
        loop = scf.ForOp(op.lb, op.ub, op.step, [], op.detach_region(op.body))
        loop.attributes, loop.location = op.attributes, op.location
        rewriter.replace(op, loop, [None] * len(op.results))


def _given(
    exprs: Sequence[Expr], unknowns: Sequence[SSAValue], values: Sequence[Expr], indices: IndexAnalysis
) -> tuple[Expr, ...]:
    atoms = (expr.atom for expr in indices.exprs(unknowns))
    known = {atom: value for atom, value in zip(atoms, values, strict=True) if isinstance(atom, Variable)}
    return tuple(expr.substitute(known) for expr in exprs)


@dataclass
class _Settled:
    """Scalars that are `first` until `has_settled`, and then `later`."""

    first: Sequence[Expr]
    later: Sequence[Expr]
    has_settled: Expr
    builder: IRBuilder

    def replace(self, values: Sequence[SSAValue]) -> None:
        """Most of what is computed from them is the same either way, and then need not mention the choice."""
        indices = self.builder.indices
        dependents = _arithmetic_from(values)
        exprs = indices.exprs(op.results[0] for op in dependents)
        before, after = (_given(exprs, values, known, indices) for known in (self.first, self.later))
        for op, expr, one, other in zip(dependents, exprs, before, after, strict=True):
            if one == other != expr:
                op.results[0].replace_all_uses_with(IRBuilder.before(op, indices).index(one))
        for value, one, other in zip(values, self.first, self.later, strict=True):
            value.replace_all_uses_with(self.builder.index(one + self.has_settled * (other - one)))


def _arithmetic_from(values: Sequence[SSAValue]) -> list[Operation]:
    found: dict[Operation, None] = {}
    pending = list(values)
    while pending:
        for op in (use.operation for use in pending.pop().uses):
            if op.dialect_name() == "arith" and op.results[0].type == pypto.INDEX and op not in found:
                found[op] = None
                pending.append(op.results[0])
    return list(found)
