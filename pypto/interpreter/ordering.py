"""What flags and barriers guarantee about the order of instructions, as vector clocks.

Every instruction takes the next tick of one counter. Each pipe has a clock with one lane per pipe: whatever that
pipe was given up to that tick is certain to be complete before this pipe starts anything new. A core's own pipes
are its first lanes; those of the other cores in its group follow.
"""

from __future__ import annotations

import itertools
import sys

from xdsl.ir import Operation

from pypto.dialects import pto
from pypto.dialects.annotations import location_of
from pypto.errors import HazardError

PIPES = (pto.Pipe.S, pto.Pipe.V, pto.Pipe.M, pto.Pipe.MTE1, pto.Pipe.MTE2, pto.Pipe.MTE3, pto.Pipe.FIX)
SCALAR, VECTOR = 0, 1
ISSUE = len(PIPES)
"""The lane of the scalar pipe's reads and waits. It issues every instruction, so these precede all that follow."""
LANES = ISSUE + 1
_OWN_LANES = range(ISSUE)
_ALWAYS = sys.maxsize

Clock = list[int]
Flag = tuple[int, int, int]
"""The source pipe, the destination pipe and the event id."""

tick = itertools.count(1).__next__


def describe(op: Operation) -> str:
    location = location_of(op)
    return f"{op.name} at {location}" if location else op.name


def describe_flag(flag: Flag) -> str:
    return f"[<{PIPES[flag[0]].value}>, <{PIPES[flag[1]].value}>, <EVENT_ID{flag[2]}>]"


def missing_sync(earlier: int, later: int) -> str:
    """What would order an instruction in one lane before an instruction in another."""
    source, destination = PIPES[earlier % LANES].value, PIPES[later % LANES].value
    if earlier == later:
        return f"missing between them: pto.barrier <{source}>"
    if earlier // LANES != later // LANES:
        return (
            f"missing between them: pto.sync.set <{source}> on one core and pto.sync.wait <{destination}> on the other"
        )
    return f"missing between them: pto.set_flag and pto.wait_flag [<{source}>, <{destination}>, <an event id>]"


def describe_race(what: str, earlier: tuple[Operation, str], later: tuple[Operation, str], remedy: str) -> HazardError:
    """Each access is an op and what it does, as in "on PIPE_V reads tile 'x'"."""
    location = location_of(earlier[0])
    quoted = location.source_line() if location else ""
    first, then = (f"{describe(op)} {action}" for op, action in (earlier, later))
    lines = [f"race on {what}", f"first: {first}", quoted and f"    {quoted}", f"then:  {then}", remedy]
    return HazardError("\n".join(filter(None, lines)), location_of(later[0]))


class Ordering:
    """The clocks and flags of one core."""

    __slots__ = ("_early_waits", "_last_waits", "_overdrawn", "_pending", "clocks")

    def __init__(self, group_size: int, vector_is_ordered: bool):
        """The cores of a group must start together: all that came before is taken to be complete."""
        start = [tick()] * (LANES * group_size)
        start[ISSUE] = _ALWAYS
        self.clocks = [start.copy() for _ in PIPES]
        self.clocks[SCALAR][SCALAR] = _ALWAYS
        if vector_is_ordered:
            self.clocks[VECTOR][VECTOR] = _ALWAYS
        self._pending: dict[Flag, tuple[Clock, Operation]] = {}
        self._last_waits: dict[Flag, tuple[int, Operation]] = {}
        self._early_waits: dict[Flag, tuple[int, Operation]] = {}
        """Those whose set is yet to be issued."""
        self._overdrawn: dict[Flag, Operation] = {}
        """The first early wait for each flag. If a later one never ends, the missing set may be this one's."""

    def release(self, pipe: int) -> Clock:
        """What is certain once everything given to `pipe` so far is complete."""
        clock = self.clocks[pipe].copy()
        clock[pipe] = clock[ISSUE] = tick()
        return clock

    def acquire(self, pipe: int, released: Clock) -> None:
        clock = self.clocks[pipe]
        if pipe == SCALAR:
            # Every pipe knows all that the scalar pipe has waited for, so only what is news to that can be to them.
            for lane, time in enumerate(released):
                if time > clock[lane] or lane == SCALAR:
                    for other in self.clocks:
                        if time > other[lane]:
                            other[lane] = time
            return
        for lane in _OWN_LANES if released[LANES:] == clock[LANES:] else range(len(clock)):
            if released[lane] > clock[lane]:
                clock[lane] = released[lane]

    def barrier(self, pipe: int) -> None:
        clock = self.clocks[pipe]
        if clock[pipe] != _ALWAYS:
            clock[pipe] = tick()

    def drain(self) -> None:
        """A barrier over all pipes."""
        self._require_no_early_wait()
        everything = [tick()] * LANES + [max(lane) for lane in list(zip(*self.clocks, strict=True))[LANES:]]
        self.acquire(SCALAR, everything)

    def has_heard(self, distance: int, time: int) -> bool:
        """Whether any pipe has waited for anything that another member of the group did after `time`."""
        first = distance * LANES % len(self.clocks[SCALAR])
        return any(clock[first + ISSUE] >= time for clock in self.clocks)

    def set_flag(self, flag: Flag, op: Operation) -> None:
        if flag in self._pending:
            raise HazardError(
                f"the flag {describe_flag(flag)} is set a second time before any wait\n"
                f"first: {describe(self._pending[flag][1])}"
            )
        if flag in self._early_waits:
            self._end_early_wait(flag, op)
        else:
            self._pending[flag] = self.release(flag[0]), op

    def _end_early_wait(self, flag: Flag, op: Operation) -> None:
        (source, destination, _), (time, wait) = flag, self._early_waits[flag]
        released = self.release(source)
        if released[destination] > time:
            raise self._never_ends(flag, wait, f"the next, {describe(op)}, cannot run until it has")
        self._last_waits[flag] = self._early_waits.pop(flag)
        # All that has followed the wait follows the set too.
        for clock in (*self.clocks, *(clock for clock, _ in self._pending.values())):
            if clock is self.clocks[destination] or clock[destination] > time:
                clock[:] = map(max, clock, released)

    def overtaken_wait(self, flag: Flag) -> Operation | None:
        """The last wait for `flag`, if a set that is issued now could fire before it."""
        source, destination, _ = flag
        wait = self._last_waits.get(flag)
        if wait and wait[0] > self.clocks[source][destination] and destination not in (SCALAR, source):
            return wait[1]
        return None

    def wait_flag(self, flag: Flag, op: Operation, may_be_early: bool = False) -> None:
        """A wait holds only its own pipe, so its set may be issued later, unless that pipe issues or runs the set."""
        if (pending := self._pending.pop(flag, None)) is not None:
            self.acquire(flag[1], pending[0])
            self._last_waits[flag] = tick(), op
        elif flag[1] in (SCALAR, flag[0]):
            self._require_no_early_wait()
            raise self._never_ends(flag, op)
        elif not may_be_early:
            raise self._awaits_later_set(flag, op, "in a module with a host function the set must be issued first")
        elif flag in self._early_waits:
            self.require_sets_before(op)
        else:
            # The set will follow at least what its pipe has been given by now.
            self.acquire(flag[1], self.release(flag[0]))
            self._early_waits[flag] = tick(), op
            self._overdrawn.setdefault(flag, op)

    def require_sets_before(self, op: Operation) -> None:
        """Before a signal, whose clock a later set could not amend, or a second early wait for one flag."""
        for flag, (_, wait) in self._early_waits.items():
            raise self._awaits_later_set(flag, wait, f"the simulator needs the set before {describe(op)}")

    def _require_no_early_wait(self) -> None:
        """Where nothing more is issued until every wait has ended."""
        for flag, (_, op) in self._early_waits.items():
            raise self._never_ends(flag, op)

    def _awaits_later_set(self, flag: Flag, wait: Operation, limit: str) -> HazardError:
        """`limit` says why the run does not go on to look for that set."""
        return self._never_ends(
            flag, wait, f"the chip allows that order, but {limit}", ", unless its set is issued later"
        )

    def _never_ends(self, flag: Flag, wait: Operation, reason: str = "", proviso: str = "") -> HazardError:
        lines = [f"this wait never ends{proviso}: no pto.set_flag{describe_flag(flag)} is pending before it", reason]
        if (first := self._overdrawn.get(flag, wait)) is not wait:
            lines.append(f"nor was one before {describe(first)}, which took a later one")
        return HazardError("\n".join(filter(None, lines)), location_of(wait))

    def finish(self) -> None:
        self._require_no_early_wait()
        for flag, (_, op) in self._pending.items():
            raise HazardError(
                f"the flag {describe_flag(flag)} is still set when the kernel returns\n"
                "the next kernel would find it set; add the pto.wait_flag that consumes it",
                location_of(op),
            )


def seen_from(clock: Clock, sender: int, receiver: int) -> Clock:
    """A clock of one member of a group, with its lanes in the order of another member."""
    split = (receiver - sender) * LANES % len(clock)
    return clock[split:] + clock[:split]
