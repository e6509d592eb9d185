"""Flags that loops borrow: how they are made, shared and kept within the supply of event ids."""

from __future__ import annotations

import itertools
import math

from pypto.lowering.scheduling.steps import (
    Arm,
    Flag,
    Nest,
    Route,
    Set,
    Step,
    Wait,
    child_of,
    innermost_loop,
    insert_after,
    insert_before,
    planned_flags,
)


def lend(route: Route, first: Step, last: Step, loop: Nest) -> None:
    """Make `first` wait for the previous run of `last`, which follows it in its arm."""
    token = Flag(route)
    token.loans[first.arm] = wait, set_ = Wait(token), Set(token)
    wait.reason = loop, loop
    insert_before(first, wait)
    insert_after(last, set_)


def prime(body: Arm) -> None:
    """Set each token before the outermost steps that borrow it, and take it back after them.

    Around an inner loop, this would make each run of it wait for the whole of the last.
    """
    for token in planned_flags(body.steps):
        if token.ends is None:
            borrowers = sorted((child_of(None, wait) for wait, _ in token.loans.values()), key=lambda step: step.first)
            token.ends = Set(token), Wait(token)
            insert_before(borrowers[0], token.ends[0])
            insert_after(borrowers[-1], token.ends[1])


def handshake(route: Route, before: Step, reason: tuple[Step, Step] | None) -> None:
    """Make the destination pipe wait for all that the source pipe was given ahead of `before`."""
    flag = Flag(route)
    flag.ends = Set(flag), Wait(flag)
    flag.ends[1].reason = reason
    for signal in flag.ends:
        insert_before(before, signal)


def link(route: Route, source: Step, consumer: Step) -> bool:
    """Order two steps of different loops by having those loops borrow one token, if each borrows one already.

    Unlike a flag between the loops, that lets the second start while the first is finishing.
    """
    first, last = child_of(None, source), child_of(None, consumer)
    if any(isinstance(step, Nest) and first.last < step.first < last.first for step in first.arm.steps):
        # The token would take up an id in the loops between the two.
        return False
    giver, taker = _borrowed_at(source, route), _borrowed_at(consumer, route)
    if giver is None or taker is None or giver is taker or _cost(giver, taker) != (False, 0):
        return False
    _merge(giver, taker)
    return True


def ration(nest: Nest, supply: dict[Route, int]) -> None:
    """Merge the tokens of `nest` until each route has ids to spare for its other flags."""
    kept: dict[Route, list[Flag]] = {}
    for token in [flag for flag in planned_flags([nest]) if flag.loans]:
        group = kept.setdefault(token.route, [])
        group.append(token)
        if len(group) <= supply[token.route] - (2 if supply[token.route] > 4 else 1):
            continue
        pairs = [(cost, a, b) for a, b in itertools.combinations(group, 2) if (cost := _cost(a, b)) is not None]
        if pairs:
            _, first, token = min(pairs, key=lambda pair: pair[0])
            _merge(first, token)
        else:
            _dissolve(token)
        group.remove(token)


def _borrowed_at(step: Step, route: Route) -> Flag | None:
    """The token whose loan most closely surrounds `step`."""
    inner: Step | None = step
    while inner is not None:
        arm = inner.arm
        around = [
            (loan[1].first - loan[0].first, wait.flag)
            for wait in arm.steps
            if isinstance(wait, Wait) and wait.flag.route == route and (loan := wait.flag.loans.get(arm))
            if loan[0].first < step.first < loan[1].first
        ]
        if around:
            return min(around, key=lambda found: found[0])[1]
        inner = arm.owner
    return None


def _spans(*tokens: Flag) -> dict[Arm, tuple[float, float]]:
    """For each arm, from the first wait to the last set of `tokens` in it."""
    spans: dict[Arm, tuple[float, float]] = {}
    for token in tokens:
        for arm, (wait, set_) in token.loans.items():
            start, end = spans.get(arm, (math.inf, 0))
            spans[arm] = min(start, wait.first), max(end, set_.first)
    return spans


def _cost(a: Flag, b: Flag) -> tuple[bool, float] | None:
    """Whether merging takes overlap from a loop and how long the joined loans are; None if loans would nest."""
    spans = _spans(a, b)
    if any(earlier[1] > later[0] for earlier, later in itertools.pairwise(sorted(spans.values()))):
        return None
    if not _loops(a) & _loops(b):
        return False, 0
    return True, sum(spans[arm][1] - spans[arm][0] for arm in a.loans if arm in b.loans) or math.inf


def _loops(token: Flag) -> set[Nest | None]:
    return {innermost_loop(wait) for wait, _ in token.loans.values()}


def _merge(kept: Flag, other: Flag) -> None:
    for signal in other.signals():
        signal.flag = kept
    for arm, loan in other.loans.items():
        if (own := kept.loans.get(arm)) is not None:
            wait, late = sorted((own[0], loan[0]), key=arm.steps.index)
            early, set_ = sorted((own[1], loan[1]), key=arm.steps.index)
            late.active = early.active = False
            loan = wait, set_
        kept.loans[arm] = loan
    for token in (kept, other):
        for signal in token.ends or ():
            signal.active = False
    # It is primed afresh, around all that now borrows it.
    kept.ends = None


def _dissolve(token: Flag) -> None:
    for signal in token.signals():
        signal.active = False
    for wait, _ in token.loans.values():
        handshake(token.route, wait, wait.reason)
