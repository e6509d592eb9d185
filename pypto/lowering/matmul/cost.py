"""What a plan will take, in closed form. It follows the cycle model, from the same costs of instructions."""

from __future__ import annotations

import math
import statistics
from functools import cache, lru_cache
from typing import NamedTuple

from pypto.dialects import pto
from pypto.lowering.matmul.order import together
from pypto.lowering.matmul.plan import SUM_BYTES, Plan, l1_bytes
from pypto.lowering.matmul.problem import Matrix, Problem, Sizes, count
from pypto.target import Target

_OPS_PER_STEP = 40
"""That the scalar unit issues: instructions, flags and arithmetic."""
_ALIGNED_STRIDE = 1 << 20
"""Stands for a stride that is known only at run time."""
_BURST_CYCLES = 16384
"""Stores that are this close together slow each other."""
_LIKELY_SHARERS = 4
"""How many cores are taken to read one factor at a time, when the cores share a user's loop."""
_IDLE_PIPE_WEIGHT = 0.01
_SHARED_PIPE_WEIGHT = 0.2
"""How much the pipes count that are not the busiest: next to nothing, unless other matmuls need them too."""


class _Load(NamedTuple):
    hit: float = 0
    miss: float = 0
    size: int = 0

    def mean(self, missing: float) -> float:
        return self.hit + missing * (self.miss - self.hit)


class _Fetching(NamedTuple):
    """How a factor comes from memory to L2."""

    share: float
    """Of a core's loads, those that wait for it."""
    cycles_per_byte: float
    """Of the link to memory, for one core while the others fetch too."""

    def outcomes(self, load: _Load) -> list[tuple[float, float, float]]:
        """For a hit and for a miss: how often it happens, its time on the pipe, and its time on the link."""
        both = (1 - self.share, load.hit, 0.0), (self.share, load.miss, load.size * self.cycles_per_byte)
        return [outcome for outcome in both if outcome[0]]

    def first(self, load: _Load) -> float:
        return max(load.miss, load.size * self.cycles_per_byte) if self.share else load.hit


class _Misses(NamedTuple):
    lhs: _Fetching
    rhs: _Fetching
    cycles: float
    """For all that crosses between L2 and memory."""


class _Tile(NamedTuple):
    """The times within one output tile that do not depend on its loads."""

    panels: float
    work: float
    """To take a panel through L0 and the cube."""
    step: float
    store: float
    wait: float
    """Of the next sum, for its accumulator."""
    latency: float
    has_two_slots: bool

    def cycles(self, load: float) -> float:
        """From one tile to the next, given a panel's loads. They run two panels ahead, which hides some of the wait."""
        panels, work, step, store, wait, latency, has_two_slots = self
        if not has_two_slots:
            return max((load + latency + work) * panels + max(0, wait - load), store)
        pace = max(load, work, (load + latency + work - step) / 2)
        stalled = wait + work * min(panels, 2) + (latency + pace * (panels - 2) if panels > 2 else 0)
        return max(pace * panels + min(load, work) * _ends_in_first_slot(panels), stalled, store)


def _ends_in_first_slot(trips: float) -> bool:
    """Then the next run of the loop has to wait for that slot."""
    return trips > 1 and math.ceil(trips) % 2 == 1


class Costs:
    """Cycles for one problem, on `cores` cube cores."""

    def __init__(self, problem: Problem, target: Target, cores: int):
        self.problem, self.target, self.cores = problem, target, cores
        # Among other matmuls it gets half of L1, and a little for a small factor beside two slots of a large one.
        self.l1_room = target.mat_bytes * 17 // 32 if problem.neighbours > 1 else target.mat_bytes
        self._product = cache(self._product_cycles)
        self._load = cache(self._load_cycles)
        self._misses = cache(self._find_misses)

    def cycles(self, plan: Plan) -> float:
        return self._overall([self._cycles(plan, sizes) for sizes in self.problem.cases])

    def _overall(self, cases: list[float]) -> float:
        """For guessed sizes, the geometric mean of the times that a user would see."""
        launch = self.target.launch_us * self.target.clock_mhz
        return cases[0] if len(cases) == 1 else statistics.geometric_mean([launch + c for c in cases]) - launch

    def roofline(self, cached: bool = False) -> float:
        """What no plan can beat."""
        batch, m, n, k = sizes = self.problem.cases[0]
        factors = zip(self.sizes_in_bytes(sizes), (self.problem.lhs, self.problem.rhs), strict=False)
        fetched = sum(size for size, matrix in factors if not (cached or matrix.is_cached))
        return max(batch * self._product(m, n, k)[1] / self.cores, fetched / (self.target.gm_rate or math.inf))

    def roughly(self, m: int, n: int, may_keep: bool) -> float:
        """Quick and hopeful, to rank shapes of tile."""
        problem, cases = self.problem, []
        for batch, rows, columns, k in problem.cases:
            high, wide, depth = min(m, rows), min(n, columns), min(k, pto.LINE_BYTES // problem.lhs.element_bytes)
            down, across = count(rows, m), count(columns, n)
            tiles = count(batch * down * across, self.cores)
            lhs = self._load(problem.lhs, high, depth, rows, k).mean(1 / across) * k / depth
            rhs = self._load(problem.rhs, depth, wide, k, columns).mean(1 / down) * k / depth
            room = self.l1_room // (k * problem.lhs.element_bytes) if may_keep else 0
            loading = (lhs / min(tiles, across) if m < room else lhs) + rhs
            loading = min(loading, lhs + rhs / min(tiles, down) if n < room else math.inf)
            store, work = self._store(high, wide, columns), max(self._product(high, wide, depth)) * k / depth
            wait = 0 if 2 * m * n * SUM_BYTES <= self.target.acc_bytes else store / 2
            cases.append(tiles * max(loading, work + wait, store) + store * (not problem.neighbours))
        return self._overall(cases)

    def _cycles(self, plan: Plan, sizes: Sizes) -> float:
        problem, k = self.problem, sizes.k
        m, n = min(plan.m, sizes.m), min(plan.n, sizes.n)
        rows, columns = min(plan.rows, count(sizes.m, m)), min(plan.columns, count(sizes.n, n))
        groups = sizes.batch * count(sizes.m, m * rows) * count(sizes.n, n * columns)
        rounds = count(groups, self.cores)
        tiles = rounds * rows * columns
        panel = k if plan.keeps_lhs and plan.keeps_rhs else min(plan.panel, k)
        tile = self._tile(plan, sizes, panel, min(groups, self.cores), tiles)
        lhs_turns, rhs_turns = (count(k, panel) if plan.rotate_k and not kept else 1 for kept in plan.keeps)
        misses = self._misses(sizes, m * rows, n * columns, plan.swizzle, lhs_turns, rhs_turns)

        # A factor is either a strip that is loaded before its tiles start, or streams in panels while they run.
        lhs_strip = self._load(problem.lhs, m, k, sizes.m, k) if plan.keeps_lhs else _Load()
        rhs_strip = self._load(problem.rhs, k, n * columns, k, sizes.n) if plan.keeps_rhs else _Load()
        lhs = _Load() if plan.keeps_lhs else self._load(problem.lhs, m, panel, sizes.m, k)
        rhs = _Load() if plan.keeps_rhs else self._load(problem.rhs, panel, n, k, sizes.n)
        strips = rounds * (rows * lhs_strip.mean(misses.lhs.share) + rhs_strip.mean(misses.rhs.share))
        first_strips = misses.lhs.first(lhs_strip) + misses.rhs.first(rhs_strip)
        loading = strips + tiles * tile.panels * (lhs.mean(misses.lhs.share) + rhs.mean(misses.rhs.share))
        each = sum(
            lhs_share * rhs_share * tile.cycles(max(lhs_load + rhs_load, lhs_link + rhs_link))
            for lhs_share, lhs_load, lhs_link in misses.lhs.outcomes(lhs)
            for rhs_share, rhs_load, rhs_link in misses.rhs.outcomes(rhs)
        )
        all_pipes = loading + tiles * (tile.work * tile.panels + tile.store) + misses.cycles
        kept, streamed = l1_bytes(problem, plan)
        has_two_strips = 2 * (kept + streamed) <= self.l1_room
        if problem.neighbours:
            shared = _SHARED_PIPE_WEIGHT * all_pipes + tiles * tile.wait * (problem.neighbours > 1)
            return max(tiles * each + strips * (not has_two_strips), loading) + shared

        # A strip holds up the panels behind it for less time than the two before it keep the cube busy.
        ahead = (tile.work * min(tile.panels, 2) + tile.wait) * (rounds - 1) if streamed else strips
        waiting = max(first_strips, strips - ahead * has_two_strips)
        steady = max(tiles * each + waiting, loading, misses.cycles + first_strips)
        filling = 2 * tile.latency + tile.step + min(lhs.miss + rhs.miss, tile.work)
        draining = tile.store - tile.step * plan.unit_flag - min(tile.wait, each - tile.work * tile.panels)
        return steady + max(filling + draining, 0) + _IDLE_PIPE_WEIGHT * all_pipes

    def _tile(self, plan: Plan, sizes: Sizes, panel: int, busy_cores: int, tiles: int) -> _Tile:
        problem, target = self.problem, self.target
        m, n, step = min(plan.m, sizes.m), min(plan.n, sizes.n), min(plan.step, sizes.k)
        extract, multiply = self._product(m, n, step)
        room = min(target.left_bytes // plan.m, target.right_bytes // plan.n) // problem.lhs.element_bytes
        each = (
            max(extract, multiply, _OPS_PER_STEP * target.issue_cycles) if room >= 2 * plan.step else extract + multiply
        )
        work = each * panel / step + min(extract, multiply) * _ends_in_first_slot(panel / step)
        summing = work * sizes.k / panel

        store = self._store(m, n, sizes.n)
        if target.l2_write_rate:
            apart = min(max(store, summing, _BURST_CYCLES / tiles), _BURST_CYCLES)
            store *= 1 + busy_cores * m * n * problem.out.element_bytes / apart / target.l2_write_rate
        wait = max(0, store - 2 * multiply) if plan.unit_flag else store + target.gm_latency_cycles
        if 2 * plan.m * plan.n * SUM_BYTES <= target.acc_bytes:
            # Among other matmuls, a sum cannot count on getting the other half of L0C.
            wait = (wait if problem.neighbours > 1 else max(0, wait - summing)) / 2
        kept, streamed = l1_bytes(problem, plan)
        has_two_slots = kept + 2 * streamed <= self.l1_room
        return _Tile(sizes.k / panel, work, multiply, store, wait, target.gm_latency_cycles, has_two_slots)

    def _find_misses(
        self, sizes: Sizes, high: int, wide: int, swizzle: tuple[int, int], lhs_turns: int, rhs_turns: int
    ) -> _Misses:
        """Cores that want a panel at the same time all wait for it. With K rotated, they take turns at fetching."""
        problem, target = self.problem, self.target
        down, across = count(sizes.m, high), count(sizes.n, wide)
        rows, columns = together(down, across, swizzle, self.cores)
        lhs, rhs, out = self.sizes_in_bytes(sizes)
        # A band's own factor stays in L2. The other is read again by the next band, if it has not been evicted.
        lost, bands = 0.0, count(across if swizzle[1] else down, swizzle[0])
        banded, swept = (rhs, lhs) if swizzle[1] else (lhs, rhs)
        if (excess := lhs + rhs + out - target.l2_bytes) > 0:
            for _ in range(3):
                filled = ((banded + out) / bands + lost * swept) / sizes.batch
                lost = (1 - math.exp(-filled / target.l2_bytes)) * min(1, excess / target.l2_bytes)
        fetches = (1 + lost * (bands - 1), 1) if swizzle[1] else (1, 1 + lost * (bands - 1))

        def fetching(matrix: Matrix, size: int, times: float, at_once: int, turns: int, users: int) -> _Fetching:
            users *= sizes.batch if matrix.is_shared else 1
            waiting = max(1, at_once / turns)
            fetchers = min(self.cores, sizes.batch * down * across) / waiting
            share = min(1, (times - matrix.is_cached) * waiting / users)
            # What could stay in L1 for a whole loop must not move with its trips.
            if problem.is_in_shared_loop and size > target.mat_bytes // 2:
                share /= min(turns, _LIKELY_SHARERS)
            return _Fetching(share, fetchers / (target.gm_rate or math.inf))

        crossing = (fetches[0] - problem.lhs.is_cached) * lhs + (fetches[1] - problem.rhs.is_cached) * rhs
        return _Misses(
            fetching(problem.lhs, lhs, fetches[0], columns, lhs_turns, across),
            fetching(problem.rhs, rhs, fetches[1], rows, rhs_turns, down),
            (crossing + out * (not problem.neighbours)) / (target.gm_rate or math.inf),
        )

    def sizes_in_bytes(self, sizes: Sizes) -> list[int]:
        """Of each factor and of the result."""
        (batch, m, n, k), problem = sizes, self.problem
        parts = ((problem.lhs, m * k), (problem.rhs, k * n), (problem.out, m * n))
        return [cells * matrix.element_bytes * (1 if matrix.is_shared else batch) for matrix, cells in parts]

    def _product_cycles(self, m: int, n: int, k: int) -> tuple[float, float]:
        """To bring one step's factors to L0, and to multiply them."""
        size, target = self.problem.lhs.element_bytes, self.target
        left = pto.PATHS[pto.Space.MAT, pto.Space.LEFT].cost.cycles(pto.Work(m, k, size), target)
        right = pto.PATHS[pto.Space.MAT, pto.Space.RIGHT].cost.cycles(pto.Work(k, n, size), target)
        return left.work + right.work, pto.TMatmulOp.COST.cycles(pto.Work(m, n, size, k), target).work

    def _load_cycles(self, matrix: Matrix, rows: int, columns: int, all_rows: int, all_columns: int) -> _Load:
        bursts, address = _bursts(
            matrix, *((rows, columns, all_columns) if matrix.by_rows else (columns, rows, all_rows))
        )
        hit = bursts.hit_cycles(self.target.gm_to_mat_rate, address)
        return _Load(hit, max(hit, bursts.miss_cycles(self.target, address)), rows * columns * matrix.element_bytes)

    def _store(self, rows: int, columns: int, all_columns: int) -> float:
        bursts, address = _bursts(self.problem.out, rows, columns, all_columns)
        return bursts.hit_cycles(self.target.acc_to_gm_rate, address)


@lru_cache(maxsize=4096)
def _bursts(matrix: Matrix, lines: int, length: int, whole_length: int) -> tuple[pto.Bursts, int]:
    """Part of a matrix, and the address of the next part along its lines, which is as misaligned as any."""
    bursts = pto.Bursts.of((lines, length), (matrix.stride or _ALIGNED_STRIDE, 1), matrix.element_bytes)
    return bursts, length * matrix.element_bytes * (length < whole_length)
