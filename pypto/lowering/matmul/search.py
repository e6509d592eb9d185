"""Finds the plans that cost least, among those that fit and keep to what is already decided."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from pypto.dialects.pypto import MatmulSchedule
from pypto.lowering.matmul.cost import Costs
from pypto.lowering.matmul.plan import SUM_BYTES, Plan, can_keep_factors, overflow
from pypto.lowering.matmul.problem import Problem, count
from pypto.lowering.tiling.tiles import MAX_ROWS, round_up
from pypto.target import Target

_LONGEST_SIDE = 1024
_STEPS_PER_PANEL = (4, 2, 8, 6, 1, 16)
_TILE_SHAPES_TRIED = 16
"""The most shapes whose depths are worked out, the most promising first."""
_CLEAR_GAIN = 0.002
"""How much a less usual plan has to save for each thing that is unusual about it."""


class Freedoms(NamedTuple):
    """What the compiler may do of its own accord."""

    tile_search: bool = True
    l1_panels: bool = True
    swizzle: bool = True
    resident: bool = True
    unit_flag: bool = True


class Ranked(NamedTuple):
    cycles: float
    plan: Plan


@lru_cache(maxsize=1024)
def ranked_plans(
    problem: Problem, target: Target, cores: int, decided: MatmulSchedule, freedoms: Freedoms
) -> tuple[Ranked, ...]:
    """The best plan for each of a few shapes of tile, the best first. It is empty if nothing fits."""
    return _Search(Costs(problem, target, cores), decided, freedoms).run()


class _Search:
    def __init__(self, costs: Costs, decided: MatmulSchedule, freedoms: Freedoms):
        self._costs, self._decided, self._freedoms = costs, decided, freedoms
        self._problem, self._target = costs.problem, costs.target
        self._may_keep = freedoms.resident and can_keep_factors(costs.problem)

    def run(self) -> tuple[Ranked, ...]:
        found: list[Ranked] = []
        best = math.inf
        for least, m, n in self._tile_shapes():
            if found and (least >= best or len(found) >= _TILE_SHAPES_TRIED or not self._freedoms.tile_search):
                break
            options = [Ranked(self._costs.cycles(plan), plan) for plan in self._plans(m, n)]
            if options:
                found.append(min(options, key=_score))
                best = min(best, found[-1].cycles)
        return tuple(sorted(found, key=_score))

    def _tile_shapes(self) -> list[tuple[float, int, int]]:
        """Each with the least that it may cost."""
        if block := self._decided.block:
            return [(0, *block[:2])]
        heights, widths, cells = self._sides("m"), self._sides("n"), self._target.acc_bytes // SUM_BYTES
        shapes = [(m, n) for m in heights for n in widths if m * n <= cells]
        if not self._freedoms.tile_search:
            usual = [(m, n) for m, n in shapes if _is_usual(m, heights) and _is_usual(n, widths)]
            return [(0, m, n) for m, n in sorted(usual, key=lambda shape: (1 / shape[0] + 1 / shape[1], shape))]
        return sorted((self._costs.at_best(m, n, self._may_keep), m, n) for m, n in shapes)

    def _sides(self, axis: str) -> list[int]:
        """Powers of two, and the sizes that cut the axis most evenly."""
        unit, extent = self._problem.unit, getattr(self._problem.sizes, axis)
        sides = range(unit, min(round_up(extent, unit), _LONGEST_SIDE) + 1, unit)
        if axis in self._problem.unbounded:
            return [side for side in sides if side.bit_count() == 1]
        return [s for s in sides if s.bit_count() == 1 or s == round_up(count(extent, count(extent, s)), unit)]

    def _plans(self, m: int, n: int) -> Iterator[Plan]:
        flag = self._decided.unit_flag
        flags = (flag,) if flag is not None else (False, True) if self._freedoms.unit_flag else (False,)
        shapes = (
            Plan(m, n, panel, step, *group).within(self._problem)
            for group in self._groups(m, n)
            for step in self._steps(m, n)
            for panel in self._panels(step)
        )
        fitting = [plan for plan in dict.fromkeys(shapes) if overflow(self._problem, plan, self._target) is None]
        return (plan._replace(unit_flag=flag) for plan, flag in itertools.product(fitting, flags))

    def _steps(self, m: int, n: int) -> list[int]:
        """The deepest that leave two slots in L0, and shallower ones for when L1 or K is short."""
        if self._decided.step:
            return [self._decided.step]
        problem, target, unit = self._problem, self._target, self._problem.unit
        room = min(target.left_bytes // m, target.right_bytes // n) // (2 * problem.lhs.element_bytes)
        if problem.has_block_scales:
            room = min(room, target.scaling_bytes * unit // (4 * (m + n)))
        deepest = max(unit, min(room, MAX_ROWS) // unit * unit)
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
            if step * steps <= MAX_ROWS and (self._freedoms.l1_panels or steps == 1)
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
    oddities = plan.unit_flag + plan.keeps_lhs + plan.keeps_rhs + sum(size.bit_count() > 1 for size in plan[:4])
    return ranked.cycles * (1 + _CLEAR_GAIN * oddities)
