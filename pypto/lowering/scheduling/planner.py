"""Plans the sync that orders a core's dependences, shortest first, so that longer ones mostly come for free."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto

from pypto.lowering.scheduling.branches import flag_within_branch
from pypto.lowering.scheduling.ordering import Dependences, Knowledge, Race, pipe_of
from pypto.lowering.scheduling.steps import (
    Arm,
    Barrier,
    Flag,
    Nest,
    Route,
    Set,
    Step,
    Sync,
    Wait,
    all_steps,
    child_of,
    enclosing,
    insert_after,
    insert_before,
    renumber,
)
from pypto.lowering.scheduling.tokens import Tokens, handshake

_CARRIED_TRIES = 96
"""Each cure of a race across a back edge walks the loop again. Past this many, cures go to the top of the body."""
_PRUNING_WALKS, _PRUNING_STEPS = 4, 250_000
"""Pruning stops when it has walked the program this many times and this many steps more."""


class Cure(Enum):
    FLAG = auto()
    """For the dependences between two pipes."""
    PIPE_BARRIER = auto()
    """For those within one pipe."""
    FULL_BARRIER = auto()
    """For any."""


def plan(
    body: Arm, dependences: Dependences, cure: Cure, supply: dict[Route, int], settled: Sequence[Dependences] = ()
) -> None:
    """Add sync until no dependence that `cure` is for can race, and keep the `settled` ones in order.

    `supply` has the free ids of each route.
    """
    renumber(body)
    tokens = Tokens(body, dependences, supply)
    _Planner(dependences, cure, tokens).plan(body)
    if cure is Cure.FLAG and tokens.are_too_many():
        prune(body, [dependences, *settled], cure)
        tokens = Tokens(body, dependences, supply)
        tokens.ration()
    tokens.prime()
    renumber(body)


def _first_race(races: Iterator[Race], dependences: Dependences, cure: Cure) -> tuple[Step, Step] | None:
    """The first step that needs `cure`, after the latest step that it races with."""
    for step, sources in races:
        if cure is not Cure.FULL_BARRIER:
            own = dependences.on_pipe[pipe_of(step)]
            sources &= ~own if cure is Cure.FLAG else own
        if sources:
            return dependences.latest(sources), step
    return None


class _Planner:
    def __init__(self, dependences: Dependences, cure: Cure, tokens: Tokens):
        self._dependences, self._cure, self._tokens = dependences, cure, tokens

    def plan(self, arm: Arm) -> None:
        for nest in [step for step in arm.steps if isinstance(step, Nest)]:
            for inner in nest.arms:
                self.plan(inner)
            if nest.repeats:
                self._plan_back_edge(nest)
        self._plan_forward(arm)

    def _first(self, races: Iterator[Race]) -> tuple[Step, Step] | None:
        return _first_race(races, self._dependences, self._cure)

    def _barrier(self, consumer: Step, reason: tuple[Step, Step]) -> Barrier:
        barrier = Barrier(pipe_of(consumer) if self._cure is Cure.PIPE_BARRIER else None)
        barrier.reason = reason
        return barrier

    def _cure_within(self, origin: Step, source: Step, step: Step, consumer: Step, loop: Nest | None) -> Step | None:
        """Try sync that holds up less than a flag from `origin` to `step` would. Gives the earlier one that changed."""
        if source not in self._dependences.on_chip:
            return None
        reason, are_beside = (loop or origin, loop or step), origin.arm is step.arm and origin is not step
        tight = are_beside and self._dependences.is_tight(origin, source, step, consumer)

        def link() -> Step | None:
            return origin if self._tokens.link(source, consumer, loop, reason, may_take_id=not tight) else None

        def branch() -> Step | None:
            return flag_within_branch(self._dependences, origin, source, step, consumer, reason) if are_beside else None

        if self._tokens.reaches_inside(source, consumer, loop, (origin, step)):
            return link() or branch()
        return branch() or link()

    def _plan_forward(self, arm: Arm) -> None:
        """Order each step of `arm` after the earlier ones."""
        known, position = Knowledge(), 0
        entries: dict[Step, Knowledge] = {}
        exits: dict[Step, tuple[int, list[int]]] = {}
        before: dict[Step, list[Sync]] = {}
        while position < len(arm.steps):
            step = arm.steps[position]
            entries[step] = known
            outcome = self._order(step, known.copy(), exits)
            if isinstance(outcome, Step):
                known, position = entries[outcome], arm.steps.index(outcome)
                continue
            known, before[step] = outcome
            exits[step], position = (known.issued, known.done), position + 1
        after: dict[Step, list[Sync]] = defaultdict(list)
        for wait in (sync for step in arm.steps for sync in before.get(step, ()) if isinstance(sync, Wait)):
            assert wait.reason and wait.flag.ends
            after[wait.reason[0]].append(wait.flag.ends[0])
        steps, arm.steps = arm.steps, []
        for step in steps:
            for sync in before.get(step, ()):
                sync.first = sync.last = step.first - 0.25
                arm.add(sync)
            arm.add(step)
            for sync in after.get(step, ()):
                sync.first = sync.last = step.last + 0.25
                arm.add(sync)

    def _order(
        self, step: Step, known: Knowledge, exits: Mapping[Step, tuple[int, list[int]]]
    ) -> tuple[Knowledge, list[Sync]] | Step:
        """What holds after `step`, and the sync to put before it; or else an earlier step whose sync has changed."""
        dependences = self._dependences
        barriers: list[Sync] = []
        waits: dict[Route, Sync] = {}
        while race := self._first(dependences.walk([step], trial := known.copy())):
            source, consumer = race
            origin = child_of(step.arm.owner, source)
            if self._cure is not Cure.FLAG:
                barrier = self._barrier(consumer, (origin, step))
                if (inner := _behind_guards(step, consumer)) is not step:
                    insert_before(inner, barrier)
                else:
                    barriers.append(barrier)
                    self._first(dependences.walk([barrier], known))
                continue
            if isinstance(origin, Nest) or isinstance(step, Nest):
                if (changed := self._cure_within(origin, source, step, consumer, None)) is origin:
                    return origin
                if changed:
                    continue
            flag = Flag((pipe_of(source), pipe_of(consumer)))
            flag.ends = _, waits[flag.route] = Set(flag), Wait(flag)
            waits[flag.route].reason = origin, step
            known.acquire(flag.route[1], dependences.release(flag.route[0], *exits[origin]))
        return trial, [*barriers, *waits.values()]

    def _plan_back_edge(self, loop: Nest) -> None:
        tries = 0
        while race := self._first(self._dependences.carried_races(loop)):
            source, consumer = race
            route, tries = (pipe_of(source), pipe_of(consumer)), tries + 1
            origin, step = _where_paths_part(loop, source, consumer)
            if tries > _CARRIED_TRIES:
                origin = step = child_of(loop, consumer).arm.steps[0]
            if self._cure is not Cure.FLAG:
                insert_before(_behind_guards(step, consumer), self._barrier(consumer, (loop, loop)))
            elif tries <= _CARRIED_TRIES and self._cure_within(origin, source, step, consumer, loop):
                continue
            elif origin.arm is step.arm and step.first < origin.first:
                self._tokens.lend(route, step, origin, consumer, loop)
            elif origin.arm is not step.arm or origin is step:
                handshake(route, step, (loop, loop))
            else:
                flag = Flag(route)
                flag.ends = set_, wait = Set(flag), Wait(flag)
                wait.reason = loop, loop
                insert_after(origin, set_)
                insert_before(step, wait)


def _behind_guards(step: Step, consumer: Step) -> Step:
    """The step that holds `consumer` inside any one-armed branches that `step` opens with: a barrier can wait there."""
    while isinstance(step, Nest) and not step.repeats and len(step.arms) == 1 and step in enclosing(consumer):
        step = child_of(step, consumer)
    return step


def _where_paths_part(loop: Nest, source: Step, consumer: Step) -> tuple[Step, Step]:
    """The steps that hold the two, as deep inside `loop` as they are together.

    Sync in an inner loop would hold up each of its trips, so this stops there, unless only the first gets to it.
    """
    shared = set(enclosing(source)) & set(enclosing(consumer))
    once = {inner for nest in shared for inner in child_of(nest, consumer).arm.first_trip_of}
    while True:
        origin, step = child_of(loop, source), child_of(loop, consumer)
        if origin is not step or not isinstance(step, Nest) or (step.repeats and step not in once):
            return origin, step
        loop = step


def prune(body: Arm, checks: Sequence[Dependences], cure: Cure) -> None:
    """Drop the planned flags, or barriers, that sync planned after them has made needless."""
    renumber(body)
    steps = list(all_steps(body.steps))
    positions = {step: index for s in steps if s.arm.steps[0] is s for index, step in enumerate(s.arm.steps)}
    effort = _PRUNING_WALKS * len(steps) + _PRUNING_STEPS

    def races(stretch: Sequence[Step]) -> bool:
        nonlocal effort
        effort -= len(checks) * int(stretch[-1].last - stretch[0].first + 1)
        return any(_first_race(check.races(stretch), check, cure) for check in checks)

    for sync in steps:
        if effort < 0:
            break
        if not isinstance(sync, Sync) or sync.op is not None or not _serves_as(sync, cure):
            continue
        group = _removable_with(sync)
        for member in group:
            member.active = False
        needed = not group
        if group and sync.reason and all(step in positions for step in sync.reason):
            first, last = sync.reason
            needed = races(first.arm.steps[positions[first] : positions[last] + 1])
        needed = needed or races(body.steps)
        for member in group:
            member.active = needed
        if not needed and isinstance(sync, Wait):
            sync.flag.loans = [loan for loan in sync.flag.loans if loan.wait.active]
    renumber(body)


def _removable_with(sync: Sync) -> Sequence[Sync]:
    if not isinstance(sync, Wait):
        return [sync]
    for loan in sync.flag.loans:
        if loan.wait is sync:
            return loan.wait, loan.set
    return () if sync.flag.loans else sync.flag.ends or ()


def _serves_as(sync: Sync, cure: Cure) -> bool:
    """A wait stands for its flag, and an all-pipe barrier may have taken the place of one."""
    if isinstance(sync, Barrier):
        return (sync.pipe is not None) == (cure is Cure.PIPE_BARRIER)
    return isinstance(sync, Wait) and cure is Cure.FLAG
