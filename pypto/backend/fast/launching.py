"""Shares the blocks of a launch among workers, and the workers among threads."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache, partial
from time import perf_counter
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from xdsl.ir import Operation

from pypto.backend.fast.cores import Blocks, Worker
from pypto.backend.fast.memory import Floorplan
from pypto.dialects import pto
from pypto.errors import HazardError
from pypto.interpreter.launch import Kernel, check_block_count, reachable_ops
from pypto.progress import Progress

MOST_THREADS = 256
_MOST_WAITING = 1024
"""More blocks than any chip runs at once, which is what a barrier needs."""
_SECONDS_ALONE = 100e-6
"""Waking a thread costs more than a small launch does, so the others join only after this long."""
_POLL_SECONDS = 0.05
"""On some systems only a wait with a limit notices Ctrl-C."""
_Item = TypeVar("_Item")


class Code(Protocol):
    """A kernel in a form that can be run."""

    is_native: bool
    left_to_python: list[Operation]

    def new_worker(self) -> Worker: ...


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MOST_THREADS, "pypto core")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def _order_of_blocks_shows(op: object) -> bool:
    if isinstance(op, pto.Store):
        return op.atomic.data is not pto.AtomicType.NONE
    if isinstance(op, pto.MScatterOp):
        return op.atomic.data is not pto.ScatterAtomic.NONE
    return isinstance(op, pto.PrintOp | pto.TPrintOp)


def _deadlock() -> HazardError:
    return HazardError("deadlock: every core that has not returned is waiting; run with the checks on to see for what")


class _Work(NamedTuple):
    worker: Worker
    steps: Iterator[bool]


class Launcher:
    """Launches one kernel, any number of times. A block that waits at a barrier keeps its worker meanwhile."""

    def __init__(self, kernel: Kernel, code_for: Callable[[Sequence[Any]], Code], plan: Floorplan, threads: int):
        self._code_for, self._plan = code_for, plan
        # Atomic sums round by their order, so the blocks that make them run one after another.
        self._threads = 1 if any(map(_order_of_blocks_shows, reachable_ops(kernel.functions))) else threads
        self._blocks = Blocks()
        self._idle: defaultdict[Code, list[Worker]] = defaultdict(list)
        self._is_cancelled = False

    def launch(self, count: int, arguments: Sequence[Any], progress: Progress) -> None:
        check_block_count(count)
        code, blocks = self._code_for(arguments), self._blocks
        blocks.start(count)
        progress.begin_launch(count, blocks.done)
        threads, idle = min(self._threads, count) if code.is_native else 1, self._idle[code]

        def new_work() -> _Work | None:
            if blocks.left() <= 0:
                return None
            worker = _popped(idle) or code.new_worker()
            for core in worker.group.cores:
                core.arena = self._plan.take_arena()
            return _Work(worker, worker.run(blocks, arguments))

        waiting = self._share(new_work, idle, threads)
        while waiting:
            self._open_barrier([work.worker for work in waiting])
            waiting = self._share(partial(_popped, waiting[::-1]), idle, threads)

    def _share(self, next_work: Callable[[], _Work | None], idle: list[Worker], threads: int) -> list[_Work]:
        """Run all the work there is, and give that which has to wait."""
        waiting: list[_Work] = []
        helpers: list[Future[None]] = []
        self._is_cancelled, late = False, perf_counter() + _SECONDS_ALONE
        try:
            for _ in self._pauses(next_work, idle, waiting):
                if len(helpers) < threads - 1 and perf_counter() > late:
                    helpers.extend(_pool().submit(self._help, next_work, idle, waiting) for _ in range(threads - 1))
            while helpers and wait(helpers, _POLL_SECONDS).not_done:
                pass
            for helper in helpers:
                helper.result()
        except BaseException:
            self._cancel(helpers)
            raise
        return waiting

    def _pauses(
        self, next_work: Callable[[], _Work | None], idle: list[Worker], waiting: list[_Work]
    ) -> Iterator[None]:
        """A worker that fails or is cancelled is dropped, with whatever it was in the middle of."""
        while not self._is_cancelled and (work := next_work()) is not None:
            for has_to_wait in work.steps:
                yield
                if has_to_wait or self._is_cancelled:
                    waiting.append(work)
                    break
            else:
                for core in reversed(work.worker.group.cores):
                    self._plan.give_back(core.arena)
                idle.append(work.worker)
            if len(waiting) > _MOST_WAITING:
                raise _deadlock()

    def _help(self, next_work: Callable[[], _Work | None], idle: list[Worker], waiting: list[_Work]) -> None:
        try:
            with np.errstate(all="ignore"):
                for _ in self._pauses(next_work, idle, waiting):
                    pass
        except BaseException:
            self._is_cancelled = True
            raise

    def _cancel(self, helpers: Sequence[Future[None]]) -> None:
        """No thread may outlive the arrays that it works on, however often Ctrl-C is pressed."""
        self._is_cancelled = True
        while not all(helper.done() for helper in helpers):
            with suppress(KeyboardInterrupt):
                wait(helpers)

    def _open_barrier(self, workers: Sequence[Worker]) -> None:
        cores = [core for worker in workers for core in worker.group.cores]
        for barrier in {core.barrier for core in cores if core.barrier} if len(workers) == self._blocks.count else ():
            expected = [core for core in cores if not barrier[0] or core.kind in (barrier[0], None)]
            if all(core.barrier == barrier for core in expected):
                for core in expected:
                    core.barrier = None
                return
        raise _deadlock()


def _popped(items: list[_Item]) -> _Item | None:
    """Threads may do this at once."""
    try:
        return items.pop()
    except IndexError:
        return None
