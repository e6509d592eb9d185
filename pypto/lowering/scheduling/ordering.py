"""Which dependences the sync of a core leaves unordered on some path.

A set of events is the bits of an integer. The low bits stand for each event's latest run. Above them comes one
layer for each depth of loop, which stands for its runs in earlier trips of that loop. What a pipe knows to be
complete only grows, so the worst path takes a back edge once or not at all, and two walks reach the fixed point.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pypto.lowering.scheduling.steps import (
    PIPES,
    SCALAR,
    Barrier,
    Flag,
    Nest,
    Set,
    Signal,
    Step,
    Wait,
    Work,
    all_steps,
    enclosing,
)


class Knowledge:
    """What is certain at one point of the program."""

    __slots__ = ("done", "flags", "issued")

    def __init__(self, issued: int = 0, done: list[int] | None = None, flags: dict[Flag, int] | None = None):
        self.issued = issued
        """The events that may have run."""
        self.done = done or [0] * len(PIPES)
        """For each pipe, those of them that are complete before it starts anything new."""
        self.flags = flags or {}
        """For each flag that is set, those that are complete when it fires."""

    def copy(self) -> Knowledge:
        return Knowledge(self.issued, self.done.copy(), self.flags.copy())

    def acquire(self, pipe: int, events: int) -> None:
        if pipe == SCALAR:
            # The scalar pipe issues the work of all the others.
            self.done = [done | events for done in self.done]
        else:
            self.done[pipe] |= events

    def meet(self, other: Knowledge) -> None:
        """Keep what holds after either path. An event that a path did not run is as good as complete on it."""
        only_mine, only_theirs = self.issued & ~other.issued, other.issued & ~self.issued
        self.issued |= only_theirs
        self.done = [(a | only_theirs) & (b | only_mine) for a, b in zip(self.done, other.done, strict=True)]
        self.flags = {
            flag: (self.flags.get(flag, 0) | only_theirs) & (other.flags.get(flag, 0) | only_mine)
            for flag in self.flags | other.flags
        }


class Race(NamedTuple):
    step: Step
    sources: int
    """The events that `step` depends on and may overtake."""


def pipe_of(step: Step) -> int:
    assert isinstance(step, Work | Signal)
    return step.pipe


class Dependences:
    """Events, in program order, and for each step those of them that it has to follow."""

    def __init__(self, events: Sequence[Step]):
        self.events = events
        self.numbers = {event: number for number, event in enumerate(events)}
        self.sources: dict[Step, int] = {}
        self.on_chip: dict[Step, int] = {}
        """For each instruction, the events before or after it that it conflicts with on chip."""
        self._inside: dict[Nest, int] = {}
        self.on_pipe = [0] * len(PIPES)
        depth = 0
        for number, event in enumerate(events):
            self.on_pipe[pipe_of(event)] |= 1 << number
            for nest in enclosing(event):
                self._inside[nest] = self._inside.get(nest, 0) | 1 << number
                depth = max(depth, nest.depth)
        self._depth = depth
        self.on_pipe = [sum(events << self._shift(layer) for layer in range(depth + 1)) for events in self.on_pipe]

    def _shift(self, layer: int) -> int:
        return layer * len(self.events)

    def earlier_trips(self, loop: Nest, events: int) -> int:
        """Those of `events` that are in `loop`, as run by its earlier trips."""
        return (events & self._inside.get(loop, 0)) << self._shift(loop.depth)

    def every_run(self, step: Step, events: int) -> int:
        """`events` in every layer from which they can reach `step`."""
        return events | sum(self.earlier_trips(nest, events) for nest in enclosing(step) if nest.repeats)

    def flattened(self, events: int) -> int:
        """`events`, whichever trip ran them."""
        found = 0
        for layer in range(self._depth + 1):
            found |= events >> self._shift(layer)
        return found & (1 << len(self.events)) - 1

    def latest(self, events: int) -> Step:
        return self.events[(events.bit_length() - 1) % len(self.events)]

    def around_refill(self, reader: Step, filler: Step) -> tuple[Step, Step] | None:
        """If `filler` overwrites bytes on chip that `reader` read: what had filled them, and who reads them last next.

        The first is on the pipe of `filler`, and the second on that of `reader`.
        """
        if reader not in self.on_chip or not (conflicts := self.on_chip[filler]) >> self.numbers[reader] & 1:
            return None
        fillers, readers = conflicts & self.on_pipe[pipe_of(filler)], conflicts & self.on_pipe[pipe_of(reader)]
        earlier = fillers & self.on_chip[reader] & (1 << self.numbers[reader]) - 1
        readers &= -1 << self.numbers[filler]
        # Negating a set keeps its first event, and turns over those after it.
        refills = fillers & -(readers & -readers)
        readers &= (refills & -refills) - 1
        return (self.latest(earlier), self.latest(readers)) if earlier and readers else None

    def count(self, steps: Iterable[Step], pipe: int) -> int:
        """The events on `pipe` among `steps`, or inside them."""
        events = (
            self._inside.get(s, 0) if isinstance(s, Nest) else 1 << self.numbers[s]
            for s in steps
            if isinstance(s, Nest) or s in self.numbers
        )
        return (sum(events) & self.on_pipe[pipe]).bit_count()

    def is_tight(self, origin: Step, source: Step, step: Step, consumer: Step) -> bool:
        """Whether a flag from `origin` to `step`, which hold the other two, is as good as one between those."""
        after, before = -2 << self.numbers.get(source, 0), (1 << self.numbers.get(consumer, 0)) - 1
        return not any(
            isinstance(holder, Nest) and self._inside.get(holder, 0) & self.on_pipe[pipe_of(inner)] & others
            for holder, inner, others in ((origin, source, after), (step, consumer, before))
        )

    def release(self, pipe: int, issued: int, done: Sequence[int]) -> int:
        """The events that are complete when a flag set on `pipe` fires."""
        return done[pipe] | issued & self.on_pipe[pipe]

    def races(self, steps: Sequence[Step]) -> Iterator[Race]:
        """Every race between two of `steps`, or steps inside them."""
        exits: dict[Nest, Knowledge] = {}
        yield from self.walk(steps, Knowledge(), exits)
        if exits:
            yield from self.walk(steps, Knowledge(), carried=exits)

    def carried_races(self, loop: Nest) -> Iterator[Race]:
        """The races across the back edge of `loop`, which has none within one trip."""
        exits: dict[Nest, Knowledge] = {}
        for _ in self.walk([loop], Knowledge(), exits):
            pass
        return self.walk([loop], Knowledge(), carried={loop: exits[loop]})

    def walk(
        self,
        steps: Iterable[Step],
        known: Knowledge,
        exits: dict[Nest, Knowledge] | None = None,
        carried: Mapping[Nest, Knowledge] | None = None,
    ) -> Iterator[Race]:
        """Advance `known` over `steps`.

        `exits` receives what holds at the end of each loop's body; given back as `carried`, it takes the back edges.
        """
        numbers, sources = self.numbers, self.sources
        for step in steps:
            if not step.active:
                continue
            if needs := sources.get(step, 0) & known.issued:
                met = needs & known.done[pipe_of(step)]
                if met != needs:
                    yield Race(step, needs ^ met)
            if isinstance(step, Work):
                pass
            elif isinstance(step, Set):
                known.flags[step.flag] = self.release(step.pipe, known.issued, known.done)
            elif isinstance(step, Wait):
                known.acquire(step.pipe, known.flags.pop(step.flag, 0))
            elif isinstance(step, Barrier):
                if step.pipe is None:
                    known.acquire(SCALAR, known.issued)
                else:
                    known.done[step.pipe] |= known.issued & self.on_pipe[step.pipe]
            elif isinstance(step, Nest):
                yield from self._walk_nest(step, known, exits, carried)
            if (number := numbers.get(step)) is not None:
                known.issued |= 1 << number

    def _walk_nest(
        self,
        nest: Nest,
        known: Knowledge,
        exits: dict[Nest, Knowledge] | None,
        carried: Mapping[Nest, Knowledge] | None,
    ) -> Iterator[Race]:
        entry = known
        if carried and (last := carried.get(nest)):
            entry = known.copy()
            entry.issued |= self.earlier_trips(nest, last.issued)
            entry.done = [a | self.earlier_trips(nest, b) for a, b in zip(entry.done, last.done, strict=True)]
            for flag, events in last.flags.items():
                entry.flags[flag] = entry.flags.get(flag, 0) | self.earlier_trips(nest, events)
        paths = [entry.copy() for _ in nest.arms]
        for arm, path in zip(nest.arms, paths, strict=True):
            for loop in arm.first_trip_of:
                path.issued &= ~self.earlier_trips(loop, -1)
            yield from self.walk(arm.steps, path, exits, carried)
        end = paths.pop()
        for path in paths:
            end.meet(path)
        if exits is not None and nest.repeats:
            exits[nest] = end.copy()
        if nest.surely_repeats:
            self._learn_from_second_trip(nest, end, known.issued)
        if nest.optional:
            end.meet(known)
        known.issued, known.done, known.flags = end.issued, end.done, end.flags

    def _learn_from_second_trip(self, loop: Nest, end: Knowledge, earlier: int) -> None:
        """Its flags carry word of the `earlier` events, which came before the loop, to further pipes."""
        again = end.copy()
        for _ in self.walk([step for step in loop.arms[0].steps if isinstance(step, Signal)], again):
            pass
        end.done = [done | more & earlier for done, more in zip(end.done, again.done, strict=True)]
        end.flags = {flag: events | again.flags.get(flag, 0) & earlier for flag, events in end.flags.items()}


def reuse_dependences(steps: Sequence[Step], by_event: bool) -> Dependences:
    """A flag cannot count, so each planned set has to follow the waits for its id, or for any id of its route."""

    def key(flag: Flag) -> object:
        return (flag.route, flag.event) if by_event and flag.event is not None else flag if by_event else flag.route

    planned = [step for step in all_steps(steps) if isinstance(step, Set | Wait) and step.op is None]
    waits = [step for step in planned if isinstance(step, Wait) and pipe_of(step) != SCALAR]
    dependences = Dependences(waits)
    groups: dict[object, int] = {}
    for number, wait in enumerate(waits):
        groups[key(wait.flag)] = groups.get(key(wait.flag), 0) | 1 << number
    for step in planned:
        if isinstance(step, Set):
            dependences.sources[step] = dependences.every_run(step, groups.get(key(step.flag), 0))
    return dependences
