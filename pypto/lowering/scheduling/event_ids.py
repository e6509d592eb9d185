"""Gives planned flags their event ids."""

from __future__ import annotations

import heapq
import itertools
from collections import defaultdict

from pypto.dialects import pto
from pypto.lowering.scheduling.ordering import reuse_dependences
from pypto.lowering.scheduling.steps import (
    PIPES,
    Arm,
    Barrier,
    Core,
    Flag,
    Route,
    Set,
    Wait,
    insert_after,
    insert_before,
    planned_flags,
    renumber,
)

_HELD_BACK = {(pto.Pipe.V, pto.Pipe.S), (pto.Pipe.S, pto.Pipe.V), (pto.Pipe.MTE2, pto.Pipe.V)}
"""The routes whose last id the instruction library keeps for itself."""


def free_ids(core: Core, count: int) -> dict[Route, list[int]]:
    """For each route, the ids that neither the library nor the program's own flags use."""
    return {
        (source, destination): [
            event
            for event in range(count - ((PIPES[source], PIPES[destination]) in _HELD_BACK))
            if ((source, destination), event) not in core.given_flags
        ]
        for source, destination in itertools.permutations(range(len(PIPES)), 2)
    }


def fit(body: Arm, ids: dict[Route, list[int]]) -> bool:
    """Merge or shorten flags until no route has more set at once than it has ids. True if any changed."""
    changed = False
    for route, flags in _by_route(body).items():
        order = itertools.count()
        queue = [(_ends(flag)[0].first, next(order), flag) for flag in flags]
        heapq.heapify(queue)
        pending: list[Flag] = []
        while queue:
            start, _, flag = heapq.heappop(queue)
            pending = [other for other in pending if _ends(other)[1].first >= start]
            if len(pending) < len(ids[route]):
                pending.append(flag)
                continue
            changed = True
            plain = [other for other in pending if not other.loans]
            beside = [other for other in plain if not flag.loans and _ends(other)[0].arm is _ends(flag)[0].arm]
            if beside:
                # Halving them all leaves ids for the next trip, and keeps the groups even.
                pending.append(flag)
                beside.append(flag)
                for earlier, later in zip(beside[::2], beside[1::2], strict=False):
                    _merge(earlier, later)
                    pending.remove(later)
            elif long := [other for other in plain if _ends(other)[1].first - 0.25 > start]:
                pending[pending.index(long[0])] = flag
                heapq.heappush(queue, (_shorten(long[0]), next(order), long[0]))
            elif not flag.loans and _ends(flag)[1].first - 0.25 > start:
                heapq.heappush(queue, (_shorten(flag), next(order), flag))
            else:
                _replace_by_barriers(flag)
    renumber(body)
    return changed


def assign(body: Arm, ids: dict[Route, list[int]]) -> bool:
    """Give ids to flags that `fit`. True if no set can then overtake the wait before it."""
    reuse = reuse_dependences(body.steps, by_event=False)
    overtaken: dict[Flag, int] = defaultdict(int)
    for step, waits in reuse.races(body.steps):
        assert isinstance(step, Set)
        overtaken[step.flag] |= reuse.flattened(waits)
    safe = True
    for route, flags in _by_route(body).items():
        # For each id: when its last flag is consumed, its waits, and the waits that its sets may overtake.
        uses = dict.fromkeys(ids[route], (0.0, 0, 0))
        for flag in flags:
            set_, wait = _ends(flag)
            own = sum(1 << reuse.numbers[signal] for signal in flag.signals() if signal in reuse.numbers)
            free = [event for event, (end, _, _) in uses.items() if end < set_.first]
            calm = [event for event in free if not (uses[event][1] & overtaken[flag] or uses[event][2] & own)]
            # A flag keeps its id if it can, as acknowledgements may have been planned for that.
            if flag.event not in (calm or free):
                flag.event = calm[0] if calm else min(free, key=lambda event: uses[event][0])
            assert flag.event is not None
            safe &= bool(calm) and not overtaken[flag] & own
            _, waits, passed = uses[flag.event]
            uses[flag.event] = wait.first, waits | own, passed | overtaken[flag]
    return safe


def _by_route(body: Arm) -> dict[Route, list[Flag]]:
    """The planned flags, in the order in which they are first set."""
    groups: dict[Route, list[Flag]] = defaultdict(list)
    for flag in planned_flags(body.steps):
        groups[flag.route].append(flag)
    return groups


def _ends(flag: Flag) -> tuple[Set, Wait]:
    assert flag.ends is not None
    return flag.ends


def _merge(kept: Flag, later: Flag) -> None:
    """Let one flag do for two that are set at once: it takes the later set and the earlier wait."""
    wait, needless = sorted((_ends(kept)[1], _ends(later)[1]), key=lambda wait: wait.first)
    _ends(kept)[0].active = needless.active = False
    kept.ends = _ends(later)[0], wait
    for signal in kept.ends:
        signal.flag = kept


def _shorten(flag: Flag) -> float:
    """Move the set of `flag` down to its wait, and give its new position."""
    set_, wait = _ends(flag)
    set_.active = False
    flag.ends = Set(flag), wait
    insert_before(wait, flag.ends[0])
    return flag.ends[0].first


def _replace_by_barriers(flag: Flag) -> None:
    for signal in flag.signals():
        signal.active = False
        if isinstance(signal, Wait):
            insert_after(signal, barrier := Barrier(None))
            barrier.reason = signal.reason
