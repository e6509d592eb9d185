"""Shares the blocks of a launch among workers, and the workers among threads."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from typing import Any, Protocol

import numpy as np
from xdsl.ir import Operation

from pypto.backend.fast.cores import Blocks, Worker
from pypto.backend.fast.memory import Floorplan
from pypto.dialects import pto
from pypto.errors import HazardError
from pypto.interpreter.launch import Kernel, check_block_count, reachable_ops
from pypto.progress import Progress

MOST_THREADS = 256
_POLL_SECONDS = 0.05
"""On some systems only a wait with a limit notices Ctrl-C."""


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


class Launcher:
    """Launches one kernel, any number of times."""

    def __init__(self, kernel: Kernel, code_for: Callable[[Sequence[Any]], Code], plan: Floorplan, threads: int):
        ops = list(reachable_ops(kernel.functions))
        self._code_for, self._plan = code_for, plan
        # Atomic sums round by their order, so the blocks that make them run one after another.
        self._threads = 1 if any(map(_order_of_blocks_shows, ops)) else threads
        self._has_barrier = any(isinstance(op, pto.SyncAllOp) for op in ops)
        self._blocks = Blocks()
        self._idle: dict[Code, list[Worker]] = {}
        self._is_cancelled = False

    def launch(self, count: int, arguments: Sequence[Any], progress: Progress) -> None:
        check_block_count(count)
        if count == 0:
            return
        code, blocks = self._code_for(arguments), self._blocks
        blocks.start(count)
        progress.begin_launch(count, blocks.done)
        threads = self._threads if code.is_native else 1
        self._is_cancelled = False
        if self._has_barrier:
            self._run_between_barriers(code, arguments, threads)
            return
        # Waking a thread costs more than a small launch does, so the others join at this one's first pause.
        helpers: list[Future[Any]] = []
        try:
            for is_stuck in self._work(code, arguments):
                if is_stuck:
                    raise _deadlock()
                if not helpers:
                    helpers += (
                        _pool().submit(self._help, code, arguments) for _ in range(min(threads - 1, blocks.left()))
                    )
                elif self._is_cancelled:
                    break
            if helpers:
                _finish(helpers)
        finally:
            if helpers:
                self._cancel(helpers)

    def _work(self, code: Code, arguments: Sequence[Any]) -> Iterator[bool]:
        idle = self._idle.setdefault(code, [])
        try:
            worker = idle.pop()
        except IndexError:
            worker = code.new_worker()
        return self._in_arenas(worker, arguments, idle)

    def _in_arenas(self, worker: Worker, arguments: Sequence[Any], idle: list[Worker]) -> Iterator[bool]:
        """A worker that fails is dropped, with whatever it was in the middle of."""
        for core in worker.group.cores:
            core.arena = self._plan.take_arena()
        yield from worker.run(self._blocks, arguments)
        for core in reversed(worker.group.cores):
            self._plan.give_back(core.arena)
        idle.append(worker)

    def _help(self, code: Code, arguments: Sequence[Any]) -> None:
        if self._until_stuck(self._work(code, arguments)):
            self._is_cancelled = True
            raise _deadlock()

    def _until_stuck(self, work: Iterator[bool]) -> bool:
        try:
            with np.errstate(all="ignore"):
                return next((is_stuck for is_stuck in work if is_stuck or self._is_cancelled), False)
        except BaseException:
            self._is_cancelled = True
            raise

    def _cancel(self, helpers: Sequence[Future[Any]]) -> None:
        """No thread may outlive the arrays that it works on, however often Ctrl-C is pressed."""
        self._is_cancelled = True
        interruption = None
        while not all(helper.done() for helper in helpers):
            try:
                wait(helpers)
            except KeyboardInterrupt as error:
                interruption = error
        if interruption:
            raise interruption

    def _run_between_barriers(self, code: Code, arguments: Sequence[Any], threads: int) -> None:
        """Every block that waits at a barrier keeps a worker of its own."""
        waiting: dict[Iterator[bool], Worker] = {}
        idle = self._idle.setdefault(code, [])
        while self._blocks.left() > 0:
            if len(waiting) > MOST_THREADS:
                raise _deadlock()
            worker = idle.pop() if idle else code.new_worker()
            if self._until_stuck(work := self._in_arenas(worker, arguments, idle)):
                waiting[work] = worker
        while waiting:
            self._open_barrier(list(waiting.values()))
            works = list(waiting)
            shares = [works[first::threads] for first in range(min(threads, len(works)))]
            helpers = [_pool().submit(self._still_stuck, share) for share in shares[1:]]
            try:
                stuck = {*self._still_stuck(shares[0]), *(work for share in _finish(helpers) for work in share)}
            finally:
                self._cancel(helpers)
            self._is_cancelled = False
            waiting = {work: worker for work, worker in waiting.items() if work in stuck}

    def _still_stuck(self, works: Sequence[Iterator[bool]]) -> list[Iterator[bool]]:
        return [work for work in works if not self._is_cancelled and self._until_stuck(work)]

    def _open_barrier(self, workers: Sequence[Worker]) -> None:
        cores = [core for worker in workers for core in worker.group.cores]
        for barrier in {core.barrier for core in cores if core.barrier} if len(workers) == self._blocks.count else ():
            expected = [core for core in cores if not barrier[0] or core.kind in (barrier[0], None)]
            if all(core.barrier == barrier for core in expected):
                for core in expected:
                    core.barrier = None
                return
        raise _deadlock()


def _finish(helpers: Sequence[Future[Any]]) -> list[Any]:
    while wait(helpers, _POLL_SECONDS).not_done:
        pass
    return [helper.result() for helper in helpers]
