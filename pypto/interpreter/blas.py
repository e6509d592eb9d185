"""Tiles are too small to share out: threads in BLAS only wait for one another, at length on a busy machine."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

from threadpoolctl import LibController, ThreadpoolController


@cache
def _libraries() -> list[LibController]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


class _Limit:
    """The count of threads belongs to the process, so the last run to end restores what the first one found."""

    def __init__(self) -> None:
        self._found: list[int] = []
        self.forget_runs()

    def forget_runs(self) -> None:
        self._lock = threading.Lock()
        self._runs: set[object] = set()
        self._restore()

    @contextmanager
    def held(self) -> Iterator[None]:
        run = object()
        try:
            with self._lock:
                self._runs.add(run)
                self._found = self._found or [library.num_threads for library in _libraries()]
                for library in _libraries():
                    library.set_num_threads(1)
            yield
        finally:
            with self._lock:
                self._runs.discard(run)
                if not self._runs:
                    self._restore()

    def _restore(self) -> None:
        for position, count in enumerate(self._found):
            _libraries()[position].set_num_threads(count)
        self._found = []


_limit = _Limit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.forget_runs)


def one_blas_thread(is_needed: bool) -> AbstractContextManager[None]:
    return _limit.held() if is_needed else nullcontext()
