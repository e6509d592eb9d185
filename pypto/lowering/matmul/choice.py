"""The schedule of a matmul op: what its user decided, completed by the search."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

from pypto.dialects import pypto
from pypto.dialects.annotations import add_remark
from pypto.dialects.pypto import MatmulSchedule
from pypto.lowering.index_analysis import IndexAnalysis
from pypto.lowering.matmul.cost import Costs
from pypto.lowering.matmul.order import best_swizzle
from pypto.lowering.matmul.plan import SUM_BYTES, Plan
from pypto.lowering.matmul.problem import Matrix, Problem, Sizes, count, problem_of
from pypto.lowering.matmul.search import Freedoms, ranked_plans
from pypto.lowering.matmul.wishes import decided_by_user, why_nothing_fits
from pypto.lowering.tiling.tiles import round_up
from pypto.target import Target

_ALL = Freedoms()
_SLICE_COUNTS = (2, 3, 4, 6, 8, 12, 16)
_SLICE_BYTES = 512
"""Slices of K start at multiples of this, where loads are fastest."""
_SUMMING_LATENCY = 1000


class Choice(NamedTuple):
    cycles: float
    schedule: MatmulSchedule


def choose_schedule(
    op: pypto.MatmulOp, indices: IndexAnalysis, target: Target, cores: int, freedoms: Freedoms = _ALL
) -> MatmulSchedule:
    """A schedule with every field set, for one launch on `cores` cube cores. It remarks on a request not granted."""
    chooser = Chooser(op, indices, target, cores, freedoms)
    if chooser.remark:
        add_remark(op, chooser.remark)
    return chooser.choices()[0].schedule


def matmul_cycles(op: pypto.MatmulOp, indices: IndexAnalysis, target: Target, cores: int) -> float:
    """About what `op` takes with that schedule."""
    return Chooser(op, indices, target, cores).choices()[0].cycles


def candidate_schedules(
    op: pypto.MatmulOp, indices: IndexAnalysis, target: Target, cores: int, count: int = 8
) -> list[MatmulSchedule]:
    """Up to `count` schedules that are worth measuring, the most promising first. Some may split K."""
    chooser = Chooser(op, indices, target, cores)
    if slices := op.schedule.split_k:
        found = chooser.choices(slices)
    else:
        found = chooser.choices() + [chooser.choices(slices)[0] for slices in chooser.slice_counts()]
    return [choice.schedule for choice in sorted(found, key=lambda choice: choice.cycles)[:count]]


def slice_depth(problem: Problem, k: int, slices: int) -> int:
    """How much of K each slice takes, but the last."""
    aligned = round_up(count(k, slices), _SLICE_BYTES // problem.lhs.element_bytes)
    return aligned if count(k, aligned) == slices else round_up(count(k, slices), problem.unit)


class Chooser:
    def __init__(
        self, op: pypto.MatmulOp, indices: IndexAnalysis, target: Target, cores: int, freedoms: Freedoms = _ALL
    ):
        self._op, self._target, self._cores, self._freedoms = op, target, cores, freedoms
        self.problem = problem_of(op, indices, cores)
        self._decided, self.remark = decided_by_user(op, self.problem, target)

    def choices(self, slices: int = 1) -> list[Choice]:
        """With K in so many slices; the best first."""
        problem, decided = self.problem, replace(self._decided, swizzle=None, split_k=None)
        summing = 0.0
        if slices > 1:
            problem, summing = _sliced(problem, slices), self._summing_cycles(slices)
            decided = decided.over(MatmulSchedule(resident=(1, 1)))
        ranked = ranked_plans(problem, self._target, self._cores, decided, self._freedoms)
        if not ranked:
            raise why_nothing_fits(self._op, decided, problem, self._target)
        return [Choice(cycles + summing, self._schedule(problem, plan, slices)) for cycles, plan in ranked]

    def slice_counts(self) -> list[int]:
        """Those that give each slice some depth, and may fill the cores."""
        most = min(self._cores, self.problem.sizes.k * self.problem.lhs.element_bytes // _SLICE_BYTES)
        return sorted({slices for slices in (*_SLICE_COUNTS, self._cores) if 1 < slices <= most})

    def best_split(self, must_split: bool) -> MatmulSchedule | None:
        """None if K is better left whole."""
        problem, counts = self.problem, self.slice_counts()
        if must_split and not counts and problem.sizes.k > problem.unit:
            counts = [2]
        best, schedule = math.inf if must_split or not counts else self.choices()[0].cycles, None
        least = Costs(problem, self._target, self._cores).roofline()
        for slices in counts:
            if least + self._summing_cycles(slices) < best and (choice := self.choices(slices)[0]).cycles < best:
                best, schedule = choice
        return schedule

    def _summing_cycles(self, slices: int) -> float:
        """For the launch that adds up the slices."""
        target, (batch, m, n, _) = self._target, self.problem.sizes
        size = (slices + 1) * batch * m * n * SUM_BYTES
        rate = min(target.vector_cores * target.gm_to_vec_rate, target.gm_rate or math.inf)
        return target.launch_us * target.clock_mhz + _SUMMING_LATENCY + size / rate

    def _schedule(self, problem: Problem, plan: Plan, slices: int) -> MatmulSchedule:
        swizzle = best_swizzle(problem, plan, self._target, self._cores) if self._freedoms.swizzle else (1, 0)
        return MatmulSchedule(
            block=plan[:3],
            step=plan.step,
            swizzle=self._decided.swizzle or swizzle,
            split_k=slices,
            resident=(plan.rows, plan.columns),
            unit_flag=plan.unit_flag,
        )


def _sliced(problem: Problem, slices: int) -> Problem:
    """The slices of K as a batch of products, which store their plain sums."""
    cases = tuple(Sizes(batch * slices, m, n, slice_depth(problem, k, slices)) for batch, m, n, k in problem.cases)
    lhs, rhs = (matrix._replace(is_shared=False) for matrix in (problem.lhs, problem.rhs))
    out = Matrix(SUM_BYTES, stride=None if "n" in problem.unbounded else problem.sizes.n)
    return Problem(cases, problem.unbounded, lhs, rhs, out, problem.has_block_scales)
