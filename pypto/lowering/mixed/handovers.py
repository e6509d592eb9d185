"""The fewest signals that order the cube core's work against the vector cores'.

A signal says that all of its sender's earlier transfers are complete. So one that is sent later and awaited sooner
makes another needless, and those that remain arrive in the order of their waits: one semaphore can count them all.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import product
from typing import NamedTuple

from xdsl.ir import Block

from pypto.lowering.mixed.steps import Schedule, Step

_COUNTER_LIMIT = 15
"""How many signals a semaphore can hold."""
_REACHES = (None, 12, 4, 1)
"""How many steps one side may run ahead. Each is tried in turn; the last has the cores take turns."""


class Handover(NamedTuple):
    """From the end of one step to the start of another. Positions go on counting in a loop's later trips."""

    from_cube: bool
    source: int
    sink: int


class Event(NamedTuple):
    """A signal or a wait, just before or just after a step."""

    step: Step
    follows: bool
    is_wait: bool
    on_cube: bool
    serial: int


class Handovers:
    """The events of a launch, by the block that they stand in."""

    def __init__(self, body: Block, schedules: Mapping[Block, Schedule], overlap: bool):
        self._schedules = schedules
        for reach in _REACHES if overlap else _REACHES[-1:]:
            self._found = {block: _fewest(schedule, reach) for block, schedule in schedules.items()}
            self.events = {block: self._place(block) for block in schedules}
            self.unanswered: set[Event] = set()
            """The waits after which their core may still have a signal that the other side has not taken."""
            self._overflows = False
            self._run(body, {_Counters()})
            if not self._overflows:
                break

    def _place(self, block: Block) -> list[Event | Step]:
        """A loop starts with the signals that the trips before its first would have sent, and takes the last ones."""
        steps, placed = self._schedules[block].steps, list[Event | Step]()
        for position, step in enumerate(steps):
            awaited = [h.from_cube for h in self._found[block] if h.sink % len(steps) == position]
            sent = [h.from_cube for h in self._found[block] if h.source == position]
            primed = [
                handover.from_cube
                for body in _mixed_blocks(step, self._schedules)
                for handover in self._found[body]
                for _ in range(handover.sink // len(self._schedules[body].steps))
            ]
            for follows, runs in ((False, (awaited, primed)), (True, (primed, sent))):
                for is_wait, senders in zip((True, False), runs, strict=True):
                    for from_cube in senders:
                        placed.append(Event(step, follows, is_wait, from_cube != is_wait, len(placed)))
                placed += [] if follows else [step]
        return placed

    def _run(self, block: Block, states: set[_Counters]) -> set[_Counters]:
        """All that the counters can be after a block, whichever way its branches and loops go."""
        for event in self.events[block]:
            if isinstance(event, Step):
                states = self._run_step(event, states)
            elif event.is_wait:
                states = {state.after_wait(event.on_cube) for state in states}
                if any(state.unconfirmed(event.on_cube) for state in states):
                    self.unanswered.add(event)
            else:
                within = {state for state in states if state.unconfirmed(event.on_cube) < _COUNTER_LIMIT}
                self._overflows |= within != states
                states = {state.after_signal(event.on_cube) for state in within}
        return states

    def _run_step(self, step: Step, states: set[_Counters]) -> set[_Counters]:
        reached = set(states)
        for block in _mixed_blocks(step, self._schedules):
            new = states
            while new and not self._overflows:
                new = self._run(block, new) - reached
                reached |= new
                if self._schedules[block].periods is None:
                    break
        return reached


def _mixed_blocks(step: Step, schedules: Mapping[Block, Schedule]) -> list[Block]:
    return [block for region in step.op.regions for block in region.blocks if block in schedules]


class _Counters(NamedTuple):
    """Each pair is for the vector side and then the cube side."""

    in_flight: tuple[tuple[int, ...], ...] = ((), ())
    """For each signal that a side has sent, how many of that side's own waits it is the first news of."""
    untold: tuple[int, ...] = (0, 0)
    """The waits since a side's last signal."""

    def unconfirmed(self, side: bool) -> int:
        """The signals that, for all their sender knows, are still in the semaphore."""
        return len(self.in_flight[side]) + self.untold[not side] + sum(self.in_flight[not side])

    def after_signal(self, side: bool) -> _Counters:
        in_flight, untold = list(self.in_flight), list(self.untold)
        in_flight[side], untold[side] = (*in_flight[side], untold[side]), 0
        return _Counters(tuple(in_flight), tuple(untold))

    def after_wait(self, side: bool) -> _Counters:
        in_flight, untold = list(self.in_flight), list(self.untold)
        in_flight[not side], untold[side] = in_flight[not side][1:], untold[side] + 1
        return _Counters(tuple(in_flight), tuple(untold))


def _fewest(schedule: Schedule, reach: int | None) -> list[Handover]:
    steps, count = schedule.steps, len(schedule.steps)
    sinks: dict[tuple[bool, int], int] = {}
    for from_cube, source, sink in (*_dependences(schedule), *_pacing(schedule, reach)):
        # A mixed step has signals of its own, so the semaphores must be empty when it starts.
        sink = next((at for at in range(source + 1, sink) if steps[at % count].is_mixed), sink)
        sinks[from_cube, source] = min(sink, sinks.get((from_cube, source), sink))
    found = [Handover(*key, sink) for key, sink in sorted(sinks.items())]

    def makes_needless(inner: Handover, outer: Handover) -> bool:
        shift = count * (inner.source < outer.source)
        follows = not shift or schedule.periods is not None
        return inner != outer and inner.from_cube == outer.from_cube and follows and inner.sink + shift <= outer.sink

    return [handover for handover in found if not any(makes_needless(other, handover) for other in found)]


def _dependences(schedule: Schedule) -> Iterator[Handover]:
    steps, periods = schedule.steps, schedule.periods or {}
    for (source, first), (sink, second) in product(enumerate(steps), repeat=2):
        for from_cube, traffic in first.sides.items():
            if (other := second.sides.get(not from_cube)) is None:
                continue
            for buffer in traffic.conflicts(other):
                if (trips := 0 if source < sink else periods.get(buffer)) is not None:
                    yield Handover(from_cube, source, sink + (trips + second.lag - first.lag) * len(steps))


def _pacing(schedule: Schedule, reach: int | None) -> Iterator[Handover]:
    steps, count = schedule.steps, len(schedule.steps)
    for source, step in enumerate(steps) if reach else ():
        start = source + (reach or 0)
        later = range(start, count if schedule.periods is None else start + count)
        for from_cube in step.sides:
            if (sink := next((at for at in later if (not from_cube) in steps[at % count].sides), None)) is not None:
                yield Handover(from_cube, source, sink)
