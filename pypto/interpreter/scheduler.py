"""Takes turns between cores. A core runs until it ends or must wait for another; then it is picked up later."""

from __future__ import annotations

import contextvars
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from greenlet import getcurrent, greenlet
from xdsl.ir import Operation

from pypto.dialects.annotations import location_of
from pypto.errors import HazardError
from pypto.interpreter.ordering import describe


class _Waiter(NamedTuple):
    thread: greenlet
    can_continue: Callable[[], object]
    op: Operation
    reason: str


class Scheduler:
    """The order is deterministic: the longest waiter that can continue goes first, and otherwise the next new core."""

    def __init__(self) -> None:
        self._waiters: list[_Waiter] = []

    def run(self, cores: Iterable[Callable[[], None]]) -> None:
        unstarted = deque(cores)

        def work() -> None:
            unstarted.popleft()()
            while unstarted and not self._waiters:
                unstarted.popleft()()

        try:
            while unstarted or self._waiters:
                if ready := next((waiter for waiter in self._waiters if waiter.can_continue()), None):
                    self._waiters.remove(ready)
                    ready.thread.switch()
                elif unstarted:
                    thread = greenlet(work)
                    thread.gr_context = contextvars.copy_context()  # NumPy keeps its error state there.
                    thread.switch()
                else:
                    raise self._deadlock()
        finally:
            while self._waiters:
                self._waiters.pop().thread.throw()

    def suspend(self, can_continue: Callable[[], object], op: Operation, reason: str) -> None:
        """Let other cores run until `can_continue`. `reason` says who waits for what, in case that is never."""
        thread = getcurrent()
        self._waiters.append(_Waiter(thread, can_continue, op, reason))
        assert thread.parent is not None
        thread.parent.switch()

    def _deadlock(self) -> HazardError:
        reasons: dict[Operation, list[str]] = {}
        for waiter in self._waiters:
            reasons.setdefault(waiter.op, []).append(waiter.reason)
        lines = ["deadlock: this wait never ends, as every core that has not returned is waiting"]
        for op, (first, *others) in reasons.items():
            lines.append(f"{describe(op)}: {first}" + (f" (and {len(others)} more likewise)" if others else ""))
        return HazardError("\n".join(lines), location_of(self._waiters[0].op))
