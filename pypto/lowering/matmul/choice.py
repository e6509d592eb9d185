"""The schedule of a matmul op: what its user decided, completed by the search."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import add_remark
from pypto.dialects.pypto import MatmulSchedule
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import round_up
from pypto.lowering.matmul.cost import Costs
from pypto.lowering.matmul.freedoms import Freedoms
from pypto.lowering.matmul.plan import SUM_BYTES, Plan
from pypto.lowering.matmul.problem import Matrix, Problem, Sizes, count, problem_of
from pypto.lowering.matmul.search import Ranked, ranked_plans
from pypto.lowering.matmul.wishes import check_residency, decided_by_user, why_nothing_fits
from pypto.target import Target

_ALL = Freedoms()
_SLICE_COUNTS = (2, 3, 4, 6, 8, 12, 16)
_MOST_ROUNDS = 4
"""With more tiles for each core than this, cutting K evens out too little to be tried."""
_CLEARLY_LESS = 0.95


class Choice(NamedTuple):
    cycles: float
    plan: Plan
    slices: int

    @property
    def schedule(self) -> MatmulSchedule:
        return self.plan.schedule(self.slices)


def choose_plan(
    op: pypto.MatmulOp, indices: IndexAnalysis, target: Target, cores: int, freedoms: Freedoms = _ALL
) -> Plan:
    """The best with K whole, on `cores` cube cores. It remarks on a request that is not granted."""
    chooser = Chooser(op, indices, target, cores, freedoms)
    if chooser.remark:
        add_remark(op, chooser.remark)
    return chooser.choices()[0].plan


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
    aligned = round_up(count(k, slices), pto.LINE_BYTES // problem.lhs.element_bytes)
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
        problem, decided, summing = self.problem, self._decided, 0.0
        if slices > 1:
            problem, summing = _sliced(problem, slices), self._summing_cycles(slices)
            decided = decided.over(MatmulSchedule(resident=(1, 1)))
        return [Choice(cycles + summing, plan, slices) for cycles, plan in self._ranked(problem, decided)]

    def slice_counts(self) -> list[int]:
        """A few that may fill the cores, and start each slice where loads are fastest."""
        (batch, m, n, k), cores = self.problem.sizes, self._cores
        tiles = batch * count(m * n * SUM_BYTES, self._target.acc_bytes)
        line = pto.LINE_BYTES // self.problem.lhs.element_bytes
        most = min(cores, k // line, _MOST_ROUNDS * cores // tiles)
        depths = (round_up(count(k, slices), line) for slices in (*_SLICE_COUNTS, cores) if 1 < slices <= most)
        counts = sorted({count(k, depth) for depth in depths})
        # Smaller tiles can fill the cores with fewer slices, so the list is thinned evenly.
        return counts if len(counts) <= 4 else counts[::-2]

    def best_split(self, must_split: bool) -> MatmulSchedule | None:
        """None if K is better left whole."""
        problem, counts = self.problem, self.slice_counts()
        if must_split and not counts and problem.sizes.k > problem.unit:
            counts = [2]
        if not counts:
            return None
        best, schedule = math.inf if must_split else self.choices()[0].cycles * _CLEARLY_LESS, None
        least = Costs(problem, self._target, self._cores).roofline()
        for slices in counts:
            if least + self._summing_cycles(slices) < best and (choice := self.choices(slices)[0]).cycles < best:
                best, schedule = choice.cycles, choice.schedule
        # The factors of slices are not copied, so the two compete.
        copies_win = (
            schedule and not must_split and any(copies := problem.copies()) and self.best_copies(copies)[0] < best
        )
        return None if copies_win else schedule

    def best_copies(
        self, layouts: Sequence[Sequence[Matrix]], is_free: Sequence[bool] = (False, False)
    ) -> tuple[float, Sequence[Matrix | None]]:
        """The cycles, and for each factor the one of its `layouts` in which a copy repays its making."""
        problem, costs = self.problem, Costs(self.problem, self._target, self._cores)
        prices = [
            0 if free else self._vector_stage_cycles(size, size * (not matrix.is_cached), size)
            for matrix, size, free in zip(
                (problem.lhs, problem.rhs), costs.sizes_in_bytes(problem.sizes), is_free, strict=False
            )
        ]
        best = math.inf
        chosen: Sequence[Matrix | None] = (None, None)
        for lhs, rhs in itertools.product([None, *layouts[0]], [None, *layouts[1]]):
            price = bool(lhs) * prices[0] + bool(rhs) * prices[1]
            if price + costs.roofline(cached=True) < best:
                copied = problem._replace(lhs=lhs or problem.lhs, rhs=rhs or problem.rhs)
                if (cycles := self._ranked(copied, self._decided)[0].cycles + price) < best:
                    best, chosen = cycles * (1 if lhs or rhs else _CLEARLY_LESS), (lhs, rhs)
        return best, chosen

    def _ranked(self, problem: Problem, decided: MatmulSchedule) -> Sequence[Ranked]:
        check_residency(self._op, problem)
        decided = replace(decided, split_k=None)
        if ranked := ranked_plans(problem, self._target, self._cores, decided, self._freedoms):
            return ranked
        raise why_nothing_fits(self._op, decided, problem, self._target)

    def _summing_cycles(self, slices: int) -> float:
        cells = math.prod(self.problem.sizes[:3])
        return self._vector_stage_cycles(slices * cells * SUM_BYTES, 0, cells * self.problem.out.element_bytes)

    def _vector_stage_cycles(self, read: int, fetched: int, written: int) -> float:
        """For a stage beside the matmul that does little more than move bytes."""
        target = self._target
        # Where each cube core has its two vector cores, the stages share a launch.
        joins = target.vector_cores == 2 * target.cube_cores
        start = 3 * target.cross_core_cycles if joins else target.launch_us * target.clock_mhz
        loading, storing = read / target.gm_to_vec_rate, written / target.vec_to_gm_rate
        crossing = (fetched + written) / (target.gm_rate or math.inf)
        return start + 6 * target.gm_latency_cycles + max((loading + storing) / target.vector_cores, crossing)


def _sliced(problem: Problem, slices: int) -> Problem:
    """The slices of K as a batch of products, which store their plain sums."""
    cases = tuple(Sizes(batch * slices, m, n, slice_depth(problem, k, slices)) for batch, m, n, k in problem.cases)
    lhs, rhs = (matrix._replace(is_shared=False) for matrix in (problem.lhs, problem.rhs))
    out = Matrix(SUM_BYTES, stride=None if "n" in problem.unbounded else problem.sizes.n)
    return Problem(cases, problem.unbounded, lhs, rhs, out, problem.has_block_scales)
