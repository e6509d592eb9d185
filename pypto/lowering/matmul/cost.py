"""What a schedule will take, in closed form. It follows the cycle model, from the same costs of instructions."""

from __future__ import annotations

import math
from functools import lru_cache

from pypto.dialects import pto
from pypto.lowering.matmul.plan import SUM_BYTES, Plan, l1_bytes
from pypto.lowering.matmul.problem import Matrix, Problem, Sizes, count
from pypto.target import Target

_LATENCY_IN_A_LOOP = 0.1
"""The share of filling and draining the pipes that counts when other matmuls overlap with this one."""


class Costs:
    """Cycles for one problem, on `cores` cube cores."""

    def __init__(self, problem: Problem, target: Target, cores: int):
        self.problem, self.target, self.cores = problem, target, cores
        self.l1_room = target.mat_bytes // max(1, problem.neighbours)
        self._product = lru_cache(maxsize=None)(self._product_cycles)
        self._transfer = lru_cache(maxsize=None)(self._transfer_cycles)

    def cycles(self, plan: Plan) -> float:
        """For guessed sizes, the geometric mean."""
        cases = self.problem.cases
        return float(math.prod(self._cycles(plan, sizes) for sizes in cases) ** (1 / len(cases)))

    def roofline(self) -> float:
        """What no schedule can beat."""
        batch, m, n, k = sizes = self.problem.cases[0]
        return max(batch * self._product(m, n, k)[1] / self.cores, self._least_traffic(sizes))

    def at_best(self, m: int, n: int, may_keep: bool) -> float:
        """Quick, and about the least that any plan with such tiles can take."""
        problem, total = self.problem, 1.0
        for batch, rows, columns, k in problem.cases:
            high, wide, depth = min(m, rows), min(n, columns), min(k, 256)
            loads = self._transfer(problem.lhs, high, depth), self._transfer(problem.rhs, depth, wide)
            tiles = count(batch * count(rows, m) * count(columns, n), self.cores)
            loading = sum(loads)
            if may_keep and k * min(m, n) * problem.lhs.element_bytes < self.l1_room:
                loading = max(loading / tiles, min(loads) / 2)
            store = self._transfer(problem.out, high, wide, True)
            total *= tiles * max(max(loading, *self._product(high, wide, depth)) * k / depth, store)
        return float(total ** (1 / len(problem.cases)))

    def _cycles(self, plan: Plan, sizes: Sizes) -> float:
        problem, target, k = self.problem, self.target, sizes.k
        m, n = min(plan.m, sizes.m), min(plan.n, sizes.n)
        down, across = count(sizes.m, m), count(sizes.n, n)
        rows, columns = min(plan.rows, down), min(plan.columns, across)
        panel = k if plan.keeps_lhs and plan.keeps_rhs else min(plan.panel, k)
        step, panels = min(plan.step, k), count(k, panel)
        rounds = count(sizes.batch * count(down, rows) * count(across, columns), self.cores)
        tiles = rounds * rows * columns

        # One panel: its loads, and then its steps through L0.
        load = 0.0 if plan.keeps_lhs else self._transfer(problem.lhs, m, panel)
        load += 0.0 if plan.keeps_rhs else self._transfer(problem.rhs, panel, n)
        extract, multiply = self._product(m, n, step)
        room = min(target.left_bytes // plan.m, target.right_bytes // plan.n) // (plan.step * problem.lhs.element_bytes)
        steps = count(panel, step)
        work = (max(extract, multiply) if room > 1 else extract + multiply) * panel / step
        if room > 1 and steps > 1 and steps % 2:
            work += min(extract, multiply)

        # One tile. Loads run two panels ahead, so they hide only part of a wait for the accumulator.
        kept, streamed = l1_bytes(problem, plan)
        overlaps = kept + 2 * streamed <= self.l1_room
        store = self._transfer(problem.out, m, n, True)
        has_two_sums = 2 * plan.m * plan.n * SUM_BYTES <= target.acc_bytes
        hidden = min(store, multiply) if plan.unit_flag else 0
        wait = 0 if has_two_sums else max(0, store - 2 * hidden)
        pace, length = max(load, work) if overlaps else load + work, k / panel
        tile = max(
            pace * length, work * length + wait, wait + 2 * work + (length - 2) * load if panels > 1 else 0, store
        )
        if panels > 1 and panels % 2 and overlaps:
            tile += min(load, work)

        # What stays in L1 is loaded while the cube waits, unless there is room for two.
        lhs_strip = self._transfer(problem.lhs, m, k) if plan.keeps_lhs else 0.0
        rhs_strip = self._transfer(problem.rhs, k, n * columns) if plan.keeps_rhs else 0.0
        strips = rounds * (rhs_strip + rows * lhs_strip)
        if 2 * (kept + streamed) <= self.l1_room:
            steady = max(tiles * tile + lhs_strip + rhs_strip, tiles * load * length + strips)
        else:
            steady = tiles * tile + strips
        ends = (min(load, work) if overlaps else 0) + min(extract, multiply) + store - hidden - wait
        ends *= _LATENCY_IN_A_LOOP if problem.neighbours else 1
        return max(steady + ends, self._least_traffic(sizes))

    def _least_traffic(self, sizes: Sizes) -> float:
        """Cycles for each byte to cross the chip's link to GM once."""
        (batch, m, n, k), problem = sizes, self.problem
        parts = ((problem.lhs, m * k), (problem.rhs, k * n), (problem.out, m * n))
        size = sum(cells * matrix.element_bytes * (1 if matrix.is_shared else batch) for matrix, cells in parts)
        return size / self.target.gm_rate if self.target.gm_rate else 0

    def _product_cycles(self, m: int, n: int, k: int) -> tuple[float, float]:
        """To bring one step's factors to L0, and to multiply them."""
        size, target = self.problem.lhs.element_bytes, self.target
        left = pto.PATHS[pto.Space.MAT, pto.Space.LEFT].cost.cycles(pto.Work(m, k, size), target)
        right = pto.PATHS[pto.Space.MAT, pto.Space.RIGHT].cost.cycles(pto.Work(k, n, size), target)
        return left.work + right.work, pto.TMatmulOp.COST.cycles(pto.Work(m, n, size, k), target).work

    def _transfer_cycles(self, matrix: Matrix, rows: int, columns: int, is_store: bool = False) -> float:
        route = (pto.Space.ACC, pto.Space.GM) if is_store else (pto.Space.GM, pto.Space.MAT)
        return pto.PATHS[route].cost.cycles(pto.Work(rows, columns, matrix.element_bytes), self.target).work
