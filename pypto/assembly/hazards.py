"""Checks the sync of a listing by the rules that its author sees, and adds what is missing.

Ops on one pipe run in order. An event fires when every op before its set has finished, and its wait holds every op
after it; a barrier is both at once. So at each point, all ops up to some position are known to have finished.
Addresses and staging are the compiler's affair, and `pto-insert-sync` orders them.
"""

from __future__ import annotations

import itertools
import warnings
from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

from pypto.assembly.memory import access_of
from pypto.assembly.model import Listing, Op, Statement, transfer_bytes
from pypto.assembly.opcodes import Family
from pypto.assembly.spelling import spell_address
from pypto.assembly.tiles import Tile
from pypto.dialects import pto
from pypto.errors import HazardError, PyptoWarning

Memory = Tile | str | None
"""A tile, a named buffer, or the raw addresses."""


def pipe_of(op: Op) -> pto.Pipe:
    family = op.opcode.family
    if family is Family.LOAD:
        return pto.Pipe.MTE2
    if family not in (Family.STORE, Family.COPY):
        return pto.Pipe.M if family is Family.MATMUL else pto.Pipe.V
    # A copy that has no path of its own starts with a store.
    source, target = op["src"].space, op["dst"].space if family is Family.COPY else pto.Space.GM
    path = pto.PATHS.get((source, target)) or pto.PATHS.get((source, pto.Space.GM))
    return pto.Pipe.MTE3 if path is None else path.pipe


class _Touch(NamedTuple):
    position: int
    op: Op
    memory: Memory
    start: int
    end: int
    writes: bool

    def describe(self) -> str:
        verb = "writes" if self.writes else "reads"
        return f"{self.op.type} at {self.op.location} on {pipe_of(self.op).value} {verb} them"


def _touches(position: int, op: Op) -> Iterator[_Touch]:
    moved = transfer_bytes(op) if "size" in op.opcode.parameters else None
    for name, tile in op.tiles.items():
        yield _Touch(position, op, tile, 0, moved or tile.size_bytes, name == "dst")
    if access := access_of(op):
        yield _Touch(position, op, access.name, access.start, access.end, access.writes)


class _LastTouches:
    """The last touch of each byte of one memory, as runs of bytes."""

    def __init__(self) -> None:
        self._starts = [0]
        self._touches: list[_Touch | None] = [None]

    def within(self, start: int, end: int) -> Iterator[_Touch]:
        return filter(None, self._touches[bisect_right(self._starts, start) - 1 : bisect_left(self._starts, end)])

    def add(self, touch: _Touch) -> None:
        first, last = bisect_left(self._starts, touch.start), bisect_right(self._starts, touch.end)
        self._starts[first:last] = touch.start, touch.end
        self._touches[first:last] = touch, self._touches[last - 1]


class _Race(NamedTuple):
    earlier: _Touch
    later: _Touch

    def error(self) -> HazardError:
        earlier, later = self
        start, end, memory = max(earlier.start, later.start), min(earlier.end, later.end), later.memory
        if memory is None:
            what = f"the addresses {spell_address(start)}:{spell_address(end)}"
        else:
            what = f"bytes {start}:{end} of {memory if isinstance(memory, Tile) else repr(memory)}"
        quoted = earlier.op.location.source_line()
        lines = [
            f"race on {what}",
            f"first: {earlier.describe()}",
            quoted and f"    {quoted}",
            f"then:  {later.describe()}",
            "missing between them: a barrier, or a set_event and then its wait_event",
        ]
        return HazardError("\n".join(filter(None, lines)), later.op.location)


class SyncReview:
    """What the sync of a listing leaves unordered or unmatched."""

    def __init__(self, listing: Listing):
        self._listing = listing
        self._races: list[_Race] = []
        """Each is a race even if those before it are mended."""
        self._endless_waits: dict[int, Op] = {}
        self._pending: dict[int, deque[tuple[int, Op]]] = defaultdict(deque)
        self._history: dict[Memory, dict[tuple[pto.Pipe, bool], _LastTouches]] = defaultdict(dict)
        self._finished = -1
        for position, statement in enumerate(listing.statements):
            if isinstance(statement, Op):
                (self._synchronize if statement.opcode.family is Family.SYNC else self._run)(position, statement)
        self._idle_sets = dict(itertools.chain.from_iterable(self._pending.values()))

    def _synchronize(self, position: int, op: Op) -> None:
        if op.type == "SET_EVENT":
            self._pending[op["event_id"]].append((position, op))
        elif op.type != "WAIT_EVENT":
            self._finished = position
        elif sets := self._pending[op["event_id"]]:
            self._finished = max(self._finished, sets.popleft()[0])
        else:
            self._endless_waits[position] = op

    def _run(self, position: int, op: Op) -> None:
        pipe, touches = pipe_of(op), list(_touches(position, op))
        races = [
            _Race(earlier, touch)
            for touch in touches
            for (other_pipe, writes), history in self._history[touch.memory].items()
            if other_pipe is not pipe and (writes or touch.writes)
            for earlier in history.within(touch.start, touch.end)
            if earlier.position > self._finished
        ]
        if races:
            self._races.append(race := max(races, key=lambda race: race.earlier.position))
            self._finished = race.earlier.position
        for touch in touches:
            self._history[touch.memory].setdefault((pipe, touch.writes), _LastTouches()).add(touch)

    def first_hazard(self) -> HazardError | None:
        wait = next(iter(self._endless_waits.items()), None)
        if self._races and (wait is None or self._races[0].later.position < wait[0]):
            return self._races[0].error()
        return None if wait is None else HazardError(_never_ends(wait[1]), wait[1].location)

    def warn_of_idle_sets(self) -> None:
        for op in self._idle_sets.values():
            _warn(op, f"nothing waits for event {op['event_id']} after this sets it")

    def repaired(self) -> Listing:
        """The listing with an event for each race, and without unmatched sets and waits. Such a wait gets a warning."""
        for op in self._endless_waits.values():
            _warn(op, f"{_never_ends(op)}; it is left out, and the sync that the data needs is added")
        unused_ids = (number for number in itertools.count() if number not in self._pending)
        in_flight: deque[tuple[int, int]] = deque()
        sets, waits = {}, {}
        for earlier, later in self._races:
            reusable = in_flight and in_flight[0][0] <= earlier.position
            event = {"event_id": in_flight.popleft()[1] if reusable else next(unused_ids)}
            in_flight.append((later.position, event["event_id"]))
            sets[earlier.position] = Op("SET_EVENT", event, earlier.op.location)
            waits[later.position] = Op("WAIT_EVENT", event, later.op.location)
        statements: list[Statement | None] = []
        for position, statement in enumerate(self._listing.statements):
            if position not in self._endless_waits and position not in self._idle_sets:
                statements += waits.get(position), statement, sets.get(position)
        return self._listing.with_statements([statement for statement in statements if statement is not None])


def _never_ends(wait: Op) -> str:
    return f"this wait never ends: no set_event of event {wait['event_id']} is pending before it"


def _warn(op: Op, message: str) -> None:
    warnings.warn_explicit(message, PyptoWarning, op.location.file, op.location.line)
