"""Replays the steps of a launch's cores, which take turns so that they meet at GM in the order of time."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Generator, Hashable, Iterator, Mapping, Sequence
from heapq import heappop, heappush, heappushpop
from itertools import chain
from typing import Any

from pypto.dialects import pto
from pypto.dialects.annotations import location_of
from pypto.errors import HazardError
from pypto.interpreter.ordering import PIPES, SCALAR, describe
from pypto.interpreter.timing.memory import Memory
from pypto.interpreter.timing.steps import (
    AWAIT,
    BARRIER,
    DRAIN,
    LOAD,
    MEET,
    OPEN,
    SET,
    SIGNAL,
    STORE,
    TAKE_TURN,
    WAIT,
    WORK,
    Step,
)
from pypto.target import Target

_BOX_CYCLES = 16.0
"""By the unit flag, an instruction ends about this long after the one that it follows through the accumulator."""

Record = Callable[[Step, float, float, float, Step | None], None]
"""Takes an instruction, its start and its end, how long its pipe was idle before, and the wait that held it."""


class Channel(deque[float]):
    """When each signal that one core has sent to another arrives."""

    waiter: Core | None = None


class Core:
    """A physical core, which runs its blocks in turn. The written functions see it as `unit`."""

    __slots__ = ("block", "blocked_at", "blocks", "busy", "end", "kind", "member", "number", "read", "record", "seat")

    def __init__(self, number: int, kind: pto.KernelKind | None, group_size: int, blocks: int):
        self.number, self.kind, self.blocks = number, kind, blocks
        self.block, self.member = divmod(number, group_size)
        self.seat = self.member, group_size
        self.busy = [0.0] * len(PIPES)
        self.end = 0.0
        self.blocked_at: Step | None = None
        self.read: Callable[[], Any] | None = None
        """Gives the next value from data that decides this block's time."""
        self.record: Record | None = None


class Replay:
    def __init__(self, target: Target, memory: Memory, cores: Sequence[Core], start: float):
        self._memory, self._cores = memory, cores
        self._signal_cycles = target.cross_core_cycles
        self._ready = [(start, core.number) for core in cores]
        self._channels: defaultdict[int, defaultdict[Hashable, Channel]] = defaultdict(lambda: defaultdict(Channel))
        self._meetings: dict[pto.KernelKind | None, list[tuple[Core, float]]] = {}
        for core in cores:
            core.end = start

    def run(self, blocks_of: Callable[[Core], Iterator[Iterator[Sequence[Any]]]]) -> None:
        """`blocks_of` gives a core's steps for each of its blocks."""
        threads = [self._thread(core, blocks_of(core)) for core in self._cores]
        ready = self._ready
        while ready:
            _, number = heappop(ready)
            while (time := next(threads[number], None)) is not None:
                _, number = heappushpop(ready, (time, number))
        if waits := [core.blocked_at.op for core in self._cores if core.blocked_at]:
            lines = ["deadlock: this wait never ends, as every core that has not returned is waiting"]
            raise HazardError("\n".join(lines + list(map(describe, dict.fromkeys(waits)))), location_of(waits[0]))

    def _thread(self, core: Core, blocks: Iterator[Iterator[Sequence[Any]]]) -> Iterator[float | None]:
        """Yields the time of a transfer, to let earlier ones go first; or None, to wait until it is made ready."""
        for batches in blocks:
            yield from self._block(core, chain.from_iterable(batches))

    def _block(self, core: Core, stream: Iterator[Any]) -> Iterator[float | None]:
        # This loop sees every instruction of a run, so it keeps to local variables and makes few calls.
        ready, load, store, record, busy = self._ready, self._memory.load, self._memory.store, core.record, core.busy
        free = [core.end] * len(PIPES)
        """When a pipe can start its next instruction."""
        done = free.copy()
        """When all that a pipe has started is complete."""
        held_by: list[Step | None] = [None] * len(PIPES)
        flags: dict[int, float] = {}
        turns: dict[int, tuple[float, float]] = {}
        channels, issuing, steps = self._channels[core.block], 0.0, stream
        while True:
            for step in steps:
                kind, pipe = step.kind, step.pipe
                step.count += 1
                issuing += step.issue
                free[SCALAR] = start = free[SCALAR] + step.issue
                if kind == WAIT:
                    if (time := flags.pop(step.key, None)) is None:
                        if step.key < 0:  # A token is free at first.
                            continue
                        step.count -= 1
                        steps = chain(_held_back(step, stream, flags), stream)
                        break
                    if time > free[pipe]:
                        free[pipe], held_by[pipe] = time, step
                    continue
                if free[pipe] > start:
                    start = free[pipe]
                if kind == SET:
                    flags[step.key] = start if start > done[pipe] else done[pipe]
                    continue
                if kind == WORK:
                    end = start + step.work
                elif kind == BARRIER:
                    if done[pipe] > start:
                        free[pipe], held_by[pipe] = done[pipe], step
                    continue
                elif kind <= TAKE_TURN:
                    earliest_end = 0.0
                    if step.key is not None and (before := turns.get(step.key)):
                        start, earliest_end = max(start, before[0]), before[1] + _BOX_CYCLES
                    if kind == TAKE_TURN:
                        end = start + step.work
                    else:
                        if ready and start > ready[0][0]:
                            yield start
                        end = (load if kind == LOAD else store)(step.access, next(steps), start)
                    if step.key is not None:
                        end = max(end, earliest_end)
                        turns[step.key] = start, end
                        # A product that the flag holds back is not at work meanwhile.
                        start = end - step.work if kind == TAKE_TURN else start
                elif kind <= OPEN:
                    self._signal(core, step, max(start, done[pipe]) + self._signal_cycles if kind == SIGNAL else 0.0)
                    continue
                else:
                    time = 0.0 if kind == AWAIT else max(done + free)
                    for key in step.key[core.seat] if kind == AWAIT else ():
                        if not (channel := channels[key]):
                            channel.waiter, core.blocked_at = core, step
                            yield None
                        time = max(time, channel.popleft())
                    if kind == MEET:
                        time = yield from self._meet(core, step, time)
                    if time > free[pipe]:
                        free[pipe], held_by[pipe] = time, step
                    continue
                free[pipe], last = end, done[pipe]
                end += step.latency
                if end > last:
                    done[pipe] = end
                    busy[pipe] += (spent := end - (start if start > last else last))
                    step.cycles += spent
                if record:
                    cause = (held_by[pipe] or held_by[SCALAR]) if start > last else None
                    record(step, max(start, last), max(end, last), max(start - last, 0.0), cause)
                    held_by[pipe] = None
            else:
                busy[SCALAR] += issuing
                core.end = max(done + free)
                return

    def _signal(self, core: Core, step: Step, arrival: float) -> None:
        channels = self._channels[core.block]
        for key in step.key[core.seat]:
            (channel := channels[key]).append(arrival)
            if channel.waiter is not None:
                self._wake(channel.waiter, 0.0)
                channel.waiter = None

    def _meet(self, core: Core, step: Step, drained: float) -> Generator[None, None, float]:
        if step.key and core.kind not in (step.key, None):
            return 0.0
        arrived = self._meetings.setdefault(step.key, [])
        arrived.append((core, drained))
        if len(arrived) < sum(not step.key or other.kind in (step.key, None) for other in self._cores):
            core.blocked_at = step
            yield None
        else:
            del self._meetings[step.key]
            for other, time in arrived[:-1]:
                self._wake(other, time)
        return max(time for _, time in arrived) + self._signal_cycles

    def _wake(self, core: Core, time: float) -> None:
        core.blocked_at = None
        heappush(self._ready, (time, core.number))


def _held_back(wait: Step, stream: Iterator[Any], flags: Mapping[int, float]) -> Iterator[Any]:
    """The steps from a wait whose set is yet to be issued: those of its pipe follow that set, and others go ahead."""
    queues: dict[int, deque[tuple[Any, ...]]] = {wait.pipe: deque([(wait,)])}

    def can_run(step: Step) -> bool:
        return step.kind != WAIT or step.key in flags or step.key < 0

    for step in stream:
        if SCALAR in queues or step.kind in (DRAIN, MEET):
            break
        queues.setdefault(step.pipe, deque()).append((step, next(stream)) if step.kind in (LOAD, STORE) else (step,))
        while (pipe := next((pipe for pipe, queue in queues.items() if can_run(queue[0][0])), None)) is not None:
            yield from queues[pipe].popleft()
            if not queues[pipe]:
                del queues[pipe]
        if not queues:
            return
    stuck = next(iter(queues.values()))[0][0]
    raise HazardError("this wait never ends: no pto.set_flag can reach it", location_of(stuck.op))
