"""Finds the plans that cost least, among those that fit and keep to what is already decided."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from pypto.dialects import pto
from pypto.dialects.pypto import MatmulSchedule
from pypto.lowering.analysis.index_expr import round_up
from pypto.lowering.matmul.cost import Costs
from pypto.lowering.matmul.freedoms import Freedoms
from pypto.lowering.matmul.plan import SUM_BYTES, Plan, can_keep_factors, overflow
from pypto.lowering.matmul.problem import Problem, count
from pypto.target import Target

_LONGEST_SIDE = 1024
_ROUND_SIDE = 128
_STEPS_PER_PANEL = (4, 2, 1, 8, 6, 16)
_TILE_SHAPES_TRIED = 12
"""The most shapes whose depths are worked out, the most promising first."""
_DEPTHS_GUESSED = 3
_PLANS_IMPROVED = 4
_HOPELESS = 1.05
"""A shape is not tried if its rough cost is this many times the best so far."""
_BAND_WIDTHS = (2, 3, 4, 6, 8, 12, 16)
_CLEAR_GAIN = 0.002
"""How much a less usual plan has to save for each thing that is unusual about it."""


class Ranked(NamedTuple):
    cycles: float
    plan: Plan


@lru_cache(maxsize=1024)
def ranked_plans(
    problem: Problem, target: Target, cores: int, decided: MatmulSchedule, freedoms: Freedoms
) -> tuple[Ranked, ...]:
    """A few plans that differ in their tiles or groups, the best first. It is empty if nothing fits."""
    return _Search(Costs(problem, target, cores), decided, freedoms).run()


class _Search:
    def __init__(self, costs: Costs, decided: MatmulSchedule, freedoms: Freedoms):
        self._costs, self._decided, self._freedoms = costs, decided, freedoms
        self._problem, self._target = costs.problem, costs.target
        self._may_keep = freedoms.resident and can_keep_factors(costs.problem)
        self._most_shapes = _TILE_SHAPES_TRIED if freedoms.tile_search else 1
        # Only the plain store is known to take a phase.
        self._unit_flags = self._choices(decided.unit_flag, freedoms.unit_flag and not costs.problem.has_channel_scales)

    def run(self) -> tuple[Ranked, ...]:
        """Costs shapes and groups at likely depths, and then improves the best few, one choice at a time."""
        found: list[Ranked] = []
        tried = 0
        for rough, m, n in self._tile_shapes():
            if found and (tried == self._most_shapes or rough > min(found).cycles * _HOPELESS):
                break
            plans = (self._first_guess(Plan(m, n, 0, 0, *group)) for group in self._groups(m, n))
            found += (new := [plan for plan in plans if plan is not None])
            tried += bool(new)
        found.sort(key=_score)
        improved = [self._improved(ranked.plan) for ranked in found[:_PLANS_IMPROVED]]
        return tuple(sorted(dict.fromkeys(improved + found[_PLANS_IMPROVED:]), key=_score))

    def _best(self, plans: Iterable[Plan]) -> Ranked:
        return min((Ranked(self._costs.cycles(plan), plan) for plan in plans), key=_score)

    def _first_guess(self, plan: Plan) -> Ranked | None:
        unit_flag = self._unit_flags[-1]
        plan = plan._replace(unit_flag=unit_flag, swizzle=self._swizzles(plan)[0])
        likely = list(itertools.islice(self._depths(plan), _DEPTHS_GUESSED))
        return self._best(likely) if likely else None

    def _improved(self, plan: Plan) -> Ranked:
        plan = self._best(self._depths(plan)).plan
        plan = self._best(plan._replace(swizzle=swizzle) for swizzle in self._swizzles(plan)).plan
        rotations = self._choices(self._decided.rotate_k, self._may_rotate(plan))
        return self._best(
            plan._replace(unit_flag=flag, rotate_k=rotate) for flag in self._unit_flags for rotate in rotations
        )

    def _depths(self, plan: Plan) -> Iterator[Plan]:
        """The plan with each step and panel that fit, the likeliest first."""
        seen = set()
        for step in self._steps(plan.m, plan.n):
            for panel in self._panels(step):
                deep = plan._replace(panel=panel, step=step).within(self._problem)
                if deep not in seen and overflow(self._problem, deep, self._target) is None:
                    seen.add(deep)
                    yield deep._replace(rotate_k=self._choices(self._decided.rotate_k, self._may_rotate(deep))[-1])

    @staticmethod
    def _choices(decided: bool | None, is_free: bool) -> tuple[bool, ...]:
        return (decided,) if decided is not None else (False, True) if is_free else (False,)

    def _may_rotate(self, plan: Plan) -> bool:
        has_panels = plan.panel < self._problem.sizes.k and not (plan.keeps_lhs and plan.keeps_rhs)
        return self._freedoms.rotate_k and has_panels and (self._costs.cores > 1 or self._problem.is_in_shared_loop)

    def _swizzles(self, plan: Plan) -> list[tuple[int, int]]:
        """The first is the one whose tiles at any one time read the fewest distinct bytes."""
        (_, m, n, _), cores = self._problem.sizes, self._costs.cores
        high, wide = plan.m * plan.rows, plan.n * plan.columns
        down, across = count(m, high), count(n, wide)
        order_matters = min(down, across, cores) > 1 and down * across > cores
        if self._decided.swizzle or not (self._freedoms.swizzle and order_matters):
            return [self._decided.swizzle or (1, 0)]
        widths = sorted({*_BAND_WIDTHS, cores}, key=lambda width: width * high + count(cores, width) * wide)
        return list(
            dict.fromkeys((min(width, tiles), axis) for axis, tiles in enumerate((down, across)) for width in widths)
        )

    def _tile_shapes(self) -> list[tuple[float, int, int]]:
        """Each with a rough cost, the least first."""
        if block := self._decided.block:
            return [(0, *block[:2])]
        heights, widths, cells = self._sides("m"), self._sides("n"), self._target.acc_bytes // SUM_BYTES
        shapes = [(m, n) for m in heights for n in widths if m * n <= cells]
        if not self._freedoms.tile_search:
            usual = [(m, n) for m, n in shapes if _is_usual(m, heights) and _is_usual(n, widths)]
            return [(0, m, n) for m, n in sorted(usual, key=lambda shape: (1 / shape[0] + 1 / shape[1], shape))]
        return sorted((self._costs.roughly(m, n, self._may_keep), m, n) for m, n in shapes)

    def _sides(self, axis: str) -> list[int]:
        """Round sizes, and those that cut the axis most evenly."""
        unit, extent = self._problem.unit, getattr(self._problem.sizes, axis)
        sides = range(unit, min(round_up(extent, unit), _LONGEST_SIDE) + 1, unit)
        if axis in self._problem.unbounded:
            return [side for side in sides if side.bit_count() == 1]
        even = {round_up(count(extent, count(extent, side)), unit) for side in sides}
        return [side for side in sides if side.bit_count() == 1 or side % _ROUND_SIDE == 0 or side in even]

    def _steps(self, m: int, n: int) -> list[int]:
        """The deepest that leave two slots in L0, and shallower ones for when L1 or K is short."""
        if self._decided.step:
            return [self._decided.step]
        problem, target, unit = self._problem, self._target, self._problem.unit
        room = min(target.left_bytes // m, target.right_bytes // n) // (2 * problem.lhs.element_bytes)
        if problem.has_block_scales:
            room = min(room, target.scaling_bytes * unit // (4 * (m + n)))
        deepest = max(unit, min(room, pto.MAX_EXTENT) // unit * unit)
        if block := self._decided.block:
            return [next(step for step in range(deepest, 0, -unit) if block[2] % step == 0)]
        power = 1 << deepest.bit_length() - 1
        even = round_up(count(problem.sizes.k, count(problem.sizes.k, deepest)), unit)
        steps = [power, even, max(unit, power // 2)]
        return steps + [unit] * (2 * (m + n) * steps[-1] * problem.lhs.element_bytes > self._costs.l1_room)

    def _panels(self, step: int) -> list[int]:
        if block := self._decided.block:
            return [block[2]]
        return [
            step * steps
            for steps in _STEPS_PER_PANEL
            if step * steps <= pto.MAX_EXTENT and (self._freedoms.l1_panels or steps == 1)
        ]

    def _groups(self, m: int, n: int) -> list[tuple[int, int]]:
        if self._decided.resident:
            return [self._decided.resident]
        batch, rows, columns, k = self._problem.sizes
        down, across = count(rows, m), count(columns, n)
        lines = self._costs.l1_room // (k * self._problem.lhs.element_bytes) if self._may_keep else 0
        groups = [(1, 1)]
        if m < lines:
            groups.append((1, self._run_length(across, batch * down)))
        if n < lines:
            groups.append((self._run_length(down, batch * across), 1))
        if m + n * across <= lines:
            groups.append((self._run_length(down, batch), across))
        return groups

    def _run_length(self, tiles: int, lines: int) -> int:
        """How many of a line's `tiles` a core should take together, if starting a run costs half a tile."""
        cores = self._costs.cores
        lengths = {count(tiles, runs) for runs in range(1, min(tiles, cores) + 1)}
        return min(lengths, key=lambda length: count(lines * count(tiles, length), cores) * (length + 0.5))


def _is_usual(side: int, sides: list[int]) -> bool:
    return side.bit_count() == 1 or side == sides[-1]


def _score(ranked: Ranked) -> float:
    """Among plans that cost about the same, the plainest is the safest bet and the quickest to compile."""
    plan = ranked.plan
    oddities = sum([plan.unit_flag, plan.rotate_k, *plan.keeps, *(size.bit_count() > 1 for size in plan[:4])])
    return ranked.cycles * (1 + _CLEAR_GAIN * oddities)
