"""When each tile would be in use if memory were no limit: what says which tiles should not share bytes.

A few trips of each loop are played on in-order pipes. Every instruction starts as soon as its data is there, and is
then put off for as long as that delays nothing, so a load ends just as its tile is needed.
"""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.ir import SSAValue

from pypto.dialects import pto
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.scheduling.flow import most_trips
from pypto.lowering.scheduling.lifetimes import Buffer, Lifetimes, Span, tiles_among
from pypto.target import Target

_GM_SLOWDOWN = 1.25
"""Some transfers miss L2, or share its bandwidth."""
_UNKNOWN_TRIPS = 16
_RECENT = 24
"""How many of the tiles that were last in use in a memory a new one is compared with."""
_NEAR_MISS = 0.05
"""What a cycle counts as that would only be lost if transfers took longer than forecast."""
_SMALL_SHARE = 64
"""A tile is small when the largest is this many times its size, as with one value for each row."""

Pair = tuple[Buffer, Buffer]
_Step = Span | pto.Instruction
"""A span stands for a fresh start of the buffers whose home it is."""


class _Task(NamedTuple):
    pipe: object
    work: float
    latency: float
    reads: list[Buffer]
    writes: list[Buffer]


@dataclass(eq=False, slots=True)
class _Run:
    """One run of an instruction."""

    task: _Task
    sources: list[_Run]
    start: float
    needed: float = math.inf
    """When the first run that depends on it starts."""

    @property
    def end(self) -> float:
        return self.start + self.task.work + self.task.latency


@dataclass(eq=False, slots=True)
class _Tenancy:
    """A buffer from one run of its home, with the last run of each pipe on it."""

    buffer: Buffer
    first: _Run
    writer: _Run
    last: dict[object, _Run] = field(default_factory=dict)

    @property
    def end(self) -> float:
        return max(run.end for run in self.last.values())


class Forecast:
    def __init__(self, lifetimes: Lifetimes, target: Target, indices: IndexAnalysis):
        self._lifetimes, self._target = lifetimes, target
        self._task = cache(self._describe)
        self._trips = cache(lambda loop: most_trips(loop, indices) or _UNKNOWN_TRIPS)
        self._homes: dict[Span, list[Buffer]] = defaultdict(list)
        for buffer in lifetimes.buffers:
            self._homes[buffer.home].append(buffer)

    def stalls(self) -> dict[pto.Space, dict[Pair, float]]:
        """For pairs of buffers, roughly how many cycles would be lost in all if they shared bytes."""
        stalls: dict[pto.Space, dict[Pair, float]] = defaultdict(dict)
        self._add_stalls(stalls, self._two_trips(self._lifetimes.whole, rarely=False), 1)
        if any(map(_is_rare, self._homes)):
            self._add_stalls(stalls, self._two_trips(self._lifetimes.whole, rarely=True), 1 / _UNKNOWN_TRIPS)
        return stalls

    def _add_stalls(self, stalls: dict[pto.Space, dict[Pair, float]], steps: Iterator[_Step], share: float) -> None:
        by_space: dict[pto.Space, list[_Tenancy]] = defaultdict(list)
        for tenancy in self._play(steps):
            by_space[tenancy.buffer.type.space].append(tenancy)
        runs = cache(self._runs_together)
        for space, tenancies in by_space.items():
            margin = 2 * max(tenancy.first.end - tenancy.first.start for tenancy in tenancies)
            small = max(tenancy.buffer.size for tenancy in tenancies) // _SMALL_SHARE
            recent: deque[tuple[Buffer, list[tuple[object, float]]]] = deque(maxlen=_RECENT)
            for tenancy in tenancies:
                buffer, pipe, start = tenancy.buffer, tenancy.first.task.pipe, tenancy.first.start
                for other, ends in recent:
                    overlap = max((end for used_by, end in ends if used_by != pipe), default=-math.inf) - start
                    cost = max(overlap, 0) + _NEAR_MISS * min(overlap + margin, margin)
                    if cost <= 0 and max(buffer.size, other.size) <= small and other not in buffer.partners:
                        # Reusing a few bytes saves nothing, and may cost a barrier.
                        cost = _NEAR_MISS
                    if cost > 0 and other is not buffer:
                        pair = (other, buffer) if other.declared < buffer.declared else (buffer, other)
                        cost *= share * runs(buffer.home, other.home)
                        stalls[space][pair] = max(cost, stalls[space].get(pair, 0))
                recent.append((buffer, [(used_by, run.end) for used_by, run in tenancy.last.items()]))

    def slots_wanted(self, loop: Span, most: int) -> dict[pto.Space, float]:
        """For each memory, through how many trips of `loop` one of the tiles that it hands over stays in use."""
        trips = [step for _ in range(most + 2) for step in self._short_trips(loop)]
        tenancies: dict[Buffer, list[_Tenancy]] = defaultdict(list)
        for tenancy in self._play(iter(trips)):
            if tenancy.buffer.gains_from is loop:
                tenancies[tenancy.buffer].append(tenancy)
        wanted: dict[pto.Space, float] = defaultdict(float)
        for buffer, (first, *_, steady, last) in tenancies.items():
            period = max(last.end - first.end, 1) / (most + 1)
            wanted[buffer.type.space] = max(wanted[buffer.type.space], (steady.end - steady.first.start) / period)
        return wanted

    # What runs

    def _two_trips(self, span: Span, rarely: bool, again: bool = False) -> Iterator[_Step]:
        """A second trip only has to show what follows the first, so its own loops make one."""
        for repeated in (False, True)[: 1 + (span.loop is not None and not again)]:
            yield span
            for item in self._taken(span, rarely):
                yield from self._two_trips(item, rarely, again or repeated) if isinstance(item, Span) else (item,)

    def _short_trips(self, span: Span) -> Iterator[_Step]:
        """One trip of `span`, with up to four of each loop in it."""
        yield span
        for item in self._taken(span):
            for _ in range(min(self._trips(item.loop), 4) if isinstance(item, Span) and item.loop else 1):
                yield from self._short_trips(item) if isinstance(item, Span) else (item,)

    def _taken(self, span: Span, rarely: bool = False) -> list[_Step]:
        """Different trips may take different arms of a branch, so those with tiles of their own are played in turn."""
        if not isinstance(span.op, scf.IfOp | scf.IndexSwitchOp):
            return span.contents
        arms = [arm for arm in span.contents if isinstance(arm, Span) and arm.contents and (rarely or not arm.is_rare)]
        return [*(arm for arm in arms if arm.declares)] or [*arms[:1]]

    def _runs_together(self, a: Span, b: Span) -> float:
        span: Span | None = a
        runs = 1.0
        while span is not None:
            runs *= self._trips(span.loop) if span.loop and span.contains(b) else 1
            span = span.parent
        return runs

    # When

    def _describe(self, op: pto.Instruction) -> _Task:
        def buffers(values: tuple[SSAValue, ...]) -> list[Buffer]:
            return [buffer for tile in tiles_among(values) for buffer in self._lifetimes.buffers_of(tile)]

        work, latency = op.cycles(self._target, _largest_extents)
        if any(isinstance(operand.type, pto.ViewType) for operand in op.operands):
            work, latency = work * _GM_SLOWDOWN, latency + self._target.gm_latency_cycles
        pipe = op.core(), op.pipe(self._target.arch)
        return _Task(pipe, work, latency, buffers(op.reads()), buffers(op.writes() + op.scratch()))

    def _play(self, steps: Iterator[_Step]) -> list[_Tenancy]:
        runs: list[_Run] = []
        tenancies: list[_Tenancy] = []
        current: dict[Buffer, _Tenancy] = {}
        free: dict[object, float] = defaultdict(float)
        for step in steps:
            if isinstance(step, Span):
                for buffer in self._homes.get(step, ()):
                    current.pop(buffer, None)
                continue
            task = self._task(step)
            sources = [current[buffer].writer for buffer in task.reads if buffer in current]
            sources += (run for buffer in task.writes if buffer in current for run in current[buffer].last.values())
            runs.append(run := _Run(task, sources, max([free[task.pipe], *(source.end for source in sources)])))
            free[task.pipe] = run.start + task.work
            for buffer in (*task.reads, *task.writes):
                if buffer not in current:
                    tenancies.append(current.setdefault(buffer, _Tenancy(buffer, run, run)))
                current[buffer].last[task.pipe] = run
            for buffer in task.writes:
                current[buffer].writer = run
        following: dict[object, float] = {}
        for run in reversed(runs):
            pipe, work, latency, _, _ = run.task
            if run.needed < math.inf:
                run.start = min(run.needed - latency, following.get(pipe, math.inf)) - work
            following[pipe] = run.start
            for source in run.sources:
                source.needed = min(source.needed, run.start)
        return tenancies


def _is_rare(span: Span | None) -> bool:
    return span is not None and (span.is_rare or _is_rare(span.parent))


def _largest_extents(tile: SSAValue) -> tuple[int, int]:
    type = pto.tile_type(tile)
    return type.valid[0] or type.rows, type.valid[1] or type.cols
