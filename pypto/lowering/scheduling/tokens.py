"""Flags that are borrowed around each use of a slot: how they are made, shared and kept within the supply of ids."""

from __future__ import annotations

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from pypto.lowering.scheduling.ordering import Dependences, pipe_of
from pypto.lowering.scheduling.steps import (
    Arm,
    Flag,
    Loan,
    Nest,
    Route,
    Set,
    Step,
    Wait,
    child_of,
    enclosing,
    innermost_loop,
    insert_after,
    insert_before,
    planned_flags,
)

_OVERDRAFT = 8
"""A route may get this many times the tokens that it has ids for. Those whose uses lie far apart then merge."""

Reason = tuple[Step, Step] | None


class _Use(NamedTuple):
    """The steps of one arm from the filling of some bytes to the last reading of them."""

    first: Step
    last: Step
    filler: Step


class Tokens:
    """The tokens of one core. `supply` has the free ids of each route."""

    def __init__(self, body: Arm, dependences: Dependences, supply: dict[Route, int]):
        self._body, self._dependences, self._supply = body, dependences, supply
        self._by_route: dict[Route, list[Flag]] = defaultdict(list)
        for flag in planned_flags(body.steps):
            self._by_route[flag.route] += [flag] * bool(flag.loans)
        self._nests = [step for step in body.steps if isinstance(step, Nest) and step.holds_loop]

    def lend(self, route: Route, first: Step, last: Step, consumer: Step, loop: Nest) -> None:
        """Make `first`, which holds `consumer`, wait for the previous run of `last`, which follows it in its arm."""
        uses = [_Use(first, last, consumer)]
        self._insert(self._draft(route, uses, (loop, loop)), uses)

    def link(self, source: Step, consumer: Step, loop: Nest | None, reason: Reason, may_take_id: bool) -> bool:
        """Order the refilling of a slot after its last reading, by a token that both uses borrow. False if none can.

        Unlike a flag between the nests that hold the two, that holds up nothing else in them. With `loop`, the
        reading is in an earlier trip of that.
        """
        if (uses := self._uses(source, consumer, loop)) is None:
            return False
        route = pipe_of(source), pipe_of(consumer)
        token = self._draft(route, uses, reason)
        start, end = _extent(token)
        if any(start < nest.first and nest.last < end and not _is_borrowed_in(token, nest) for nest in self._nests):
            # The token would take up an id in the loops between the two.
            return False
        rivals = [other for other in self._by_route[route] if _meet(_extent(other), (start, end))]
        related = [other for other in rivals if other.ends is None and _merges_freely(token, other)]
        if not related and not (may_take_id and len(rivals) < _OVERDRAFT * self._limit(route)):
            return False
        self._insert(token, uses)
        for number, other in enumerate(related):
            if not number or _merges_freely(token, other):
                self._merge(token, other)
        return True

    def reaches_inside(self, source: Step, consumer: Step, loop: Nest | None, holders: tuple[Step, Step]) -> bool:
        """Whether `link` would put its signals inside the nests among `holders`, which hold the two."""
        anchors = [step for use in self._uses(source, consumer, loop) or () for step in (use.first, use.last)]
        return bool(anchors) and not any(isinstance(step, Nest) and step in holders for step in anchors)

    def are_too_many(self) -> bool:
        return any(
            token.ends is None and sum(_meet(_extent(token), _extent(other)) for other in tokens) > self._limit(route)
            for route, tokens in self._by_route.items()
            if len(tokens) > self._limit(route)
            for token in tokens
        )

    def ration(self) -> None:
        """Merge tokens until each route has ids to spare for its other flags."""
        plain = Counter(flag.route for flag in planned_flags(self._body.steps) if not flag.loans)
        kept: dict[Route, list[Flag]] = defaultdict(list)
        for token in sorted(itertools.chain(*self._by_route.values()), key=lambda flag: _extent(flag)[0]):
            group = kept[token.route] = [other for other in kept[token.route] if _meet(_extent(other), _extent(token))]
            group.append(token)
            if len(group) <= max(self._limit(token.route), self._supply[token.route] - max(plain[token.route], 1)):
                continue
            # Other sync may have been pruned on the strength of where a token is primed, so those stay as they are.
            fresh = [other for other in group if other.ends is None]
            pairs = [(cost, a, b) for a, b in itertools.combinations(fresh, 2) if (cost := _cost(a, b)) is not None]
            if pairs:
                _, first, token = min(pairs, key=lambda pair: pair[0])
                self._merge(first, token, join_neighbours=True)
            elif fresh:
                self._dissolve(token := fresh[-1])
            group.remove(token)

    def prime(self) -> None:
        """Set each token before the outermost steps that borrow it, and take it back after them.

        Either end makes one pipe wait for all that the other was given, so they go as far out as the ids allow.
        """
        steps = self._body.steps
        for route, tokens in self._by_route.items():
            for token in (token for token in tokens if token.ends is None):
                first, last = token.loans[0], token.loans[-1]
                spare = 2 * len(tokens) <= self._supply[route]
                set_, wait = Set(token), Wait(token)
                if first.wait.arm is self._body:
                    set_, first.wait.active = token.loans.pop(0).set, False
                else:
                    insert_before(steps[0] if spare else child_of(None, first.wait), set_)
                if last.wait.arm is self._body and token.loans:
                    wait, last.set.active = token.loans.pop().wait, False
                else:
                    insert_after(steps[-1] if spare else child_of(None, last.set), wait)
                token.ends = set_, wait

    def _limit(self, route: Route) -> int:
        return self._supply[route] - (2 if self._supply[route] > 4 else 1)

    def _uses(self, source: Step, consumer: Step, loop: Nest | None) -> list[_Use] | None:
        """The use that `source` ends and the one that `consumer` begins, in program order, if a token can join them."""
        if (ends := self._dependences.around_refill(source, consumer)) is None:
            return None
        old, new = _use(ends[0], source), _use(consumer, ends[1])
        if old is None or new is None:
            return None
        if loop is None:
            return [old, new] if old.last.last < new.first.first else None
        if not all(loop in enclosing(use.first) for use in (old, new)):
            return None
        if new.last.last < old.first.first:
            return [new, old]
        same = new.first.arm is old.first.arm and new.first is old.first
        return [new._replace(last=max(new.last, old.last, key=lambda step: step.last))] if same else None

    def _draft(self, route: Route, uses: Iterable[_Use], reason: Reason) -> Flag:
        """A token whose signals know their places, but are not yet in them."""
        token, dependences = Flag(route), self._dependences
        for first, last, filler in uses:
            wait, set_ = Wait(token), Set(token)
            wait.reason, wait.arm, set_.arm = reason, first.arm, first.arm
            wait.first, set_.first = first.first - 0.25, last.last + 0.25
            bit = 1 << dependences.numbers[filler] if filler in dependences.on_chip else 0
            token.loans.append(Loan(wait, set_, bit, dependences.on_chip.get(filler, 0)))
        return token

    def _insert(self, token: Flag, uses: Iterable[_Use]) -> None:
        for use, loan in zip(uses, token.loans, strict=True):
            insert_before(use.first, loan.wait)
            insert_after(use.last, loan.set)
        self._by_route[token.route].append(token)

    def _merge(self, kept: Flag, other: Flag, join_neighbours: bool = False) -> None:
        groups = _grouped(kept, other, join_neighbours)
        assert groups is not None
        kept.loans = [group[0] if len(group) == 1 else _joined(*group) for group in groups]
        for signal in kept.signals():
            signal.flag = kept
        self._by_route[other.route].remove(other)

    def _dissolve(self, token: Flag) -> None:
        for signal in token.signals():
            signal.active = False
        for loan in token.loans:
            handshake(token.route, loan.wait, loan.wait.reason)
        self._by_route[token.route].remove(token)


def handshake(route: Route, before: Step, reason: Reason) -> None:
    """Make the destination pipe wait for all that the source pipe was given ahead of `before`."""
    flag = Flag(route)
    flag.ends = Set(flag), Wait(flag)
    flag.ends[1].reason = reason
    for signal in flag.ends:
        insert_before(before, signal)


def _use(filler: Step, reader: Step) -> _Use | None:
    """None if they are in different arms of a branch."""
    around = set(enclosing(reader))
    owner = next((nest for nest in enclosing(filler) if nest in around), None)
    first, last = child_of(owner, filler), child_of(owner, reader)
    return _Use(first, last, filler) if first.arm is last.arm else None


def _extent(token: Flag) -> tuple[float, float]:
    """From where it is primed to where it is taken back."""
    first, last = child_of(None, token.loans[0].wait), child_of(None, token.loans[-1].set)
    return first.first, max(last.first, last.last)


def _meet(a: tuple[float, float], b: tuple[float, float]) -> bool:
    return a[0] <= b[1] and b[0] <= a[1]


def _is_borrowed_in(token: Flag, nest: Nest) -> bool:
    return any(nest.first < loan.wait.first < nest.last for loan in token.loans)


def _grouped(a: Flag, b: Flag, join_neighbours: bool = False) -> list[list[Loan]] | None:
    """The loans of one token that does for both: two that overlap become one. None if an order would be lost."""
    groups: list[list[Loan]] = []
    end = -math.inf
    for loan in sorted((*a.loans, *b.loans), key=lambda loan: loan.wait.first):
        group = groups[-1] if groups else []
        pairs = len(group) == 1 and group[0].wait.arm is loan.wait.arm and group[0].wait.flag is not loan.wait.flag
        if loan.wait.first < end and not pairs:
            return None
        if loan.wait.first < end or (pairs and join_neighbours and _is_alone(loan) and _is_alone(group[0])):
            group.append(loan)
        else:
            groups.append([loan])
        end = max(end, loan.set.first)
    return groups


def _is_alone(loan: Loan) -> bool:
    return sum(other.wait.arm is loan.wait.arm for other in loan.wait.flag.loans) == 1


def _joined(a: Loan, b: Loan) -> Loan:
    position = a.wait.arm.steps.index
    (wait, late), (early, set_) = sorted((a.wait, b.wait), key=position), sorted((a.set, b.set), key=position)
    late.active = early.active = False
    return Loan(wait, set_, a.fillers | b.fillers, a.conflicts | b.conflicts)


def _loops(token: Flag) -> set[Nest | None]:
    return {innermost_loop(loan.wait) for loan in token.loans}


def _merges_freely(a: Flag, b: Flag) -> bool:
    """Whether the two guard the same bytes, so that no loop loses overlap if one token does for both."""
    if not any(own.conflicts & loan.fillers for own in a.loans for loan in b.loans):
        return False
    by_loop: dict[Nest | None, list[Loan]] = defaultdict(list)
    for loan in a.loans:
        by_loop[innermost_loop(loan.wait)].append(loan)
    together = ((own, loan) for loan in b.loans for own in by_loop.get(innermost_loop(loan.wait), ()))
    return all(own.conflicts & loan.fillers for own, loan in together) and _grouped(a, b) is not None


def _cost(a: Flag, b: Flag) -> tuple[bool, bool, float] | None:
    """Whether the two meet in a loop, whether merging puts uses there in a queue, and how much it holds them up."""
    if (groups := _grouped(a, b, join_neighbours=True)) is None:
        return None
    shared = _loops(a) & _loops(b)
    affected = [group for group in groups if innermost_loop(group[0].wait) in shared]
    if shared and all(len(group) == 2 for group in affected):
        return True, False, max(max(loan.set.first for loan in group) - group[0].wait.first for group in affected)
    # A use now waits for the other token's last one, which is harmless if that was long before.
    loans = [group[0] for group in groups]
    start, end = _extent(a)
    gaps = (
        (later.wait.first - earlier.set.first) % (end - start + 1)
        for earlier, later in itertools.pairwise([*loans, loans[0]])
        if earlier.wait.flag is not later.wait.flag
    )
    return bool(shared), bool(shared), -min(gaps, default=0)
