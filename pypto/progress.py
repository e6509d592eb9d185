"""Shows on a terminal how far a long run has come.

A run only counts. One thread looks at the counts now and then, and ends when nothing is running.
"""

from __future__ import annotations

import os
import shutil
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TextIO

QUIET_SECONDS = 2.0
"""A shorter run shows nothing."""
REFRESH_SECONDS = 0.25
_ERASE_LINE = "\r\x1b[K"


def _terminal() -> TextIO | None:
    try:
        return sys.stderr if sys.stderr.isatty() and os.environ.get("TERM") != "dumb" else None
    except (AttributeError, ValueError):
        return None


class Progress:
    """A context around one run."""

    __slots__ = ("_activity", "_blocks", "_done", "_launches", "_shown", "_started", "_stream")

    def __init__(self, activity: str):
        self._activity = activity

    def __enter__(self) -> Progress:
        self._launches, self._stream = 0, _terminal()
        if self._stream is not None:
            self._started, self._shown = time.monotonic(), False
            _watcher.add(self)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._stream is not None:
            _watcher.remove(self)
            if self._shown:
                self._write("")

    def begin_launch(self, blocks: int, done: Callable[[], int]) -> None:
        self._blocks, self._done = blocks, done
        self._launches += 1

    def show(self) -> None:
        if (seconds := time.monotonic() - self._started) >= QUIET_SECONDS:
            where = f"launch {self._launches}, {self._done()} of {self._blocks} blocks, " if self._launches else ""
            line = f"{self._activity}: {where}{seconds:.0f} s"
            self._shown = True
            self._write("".join(filter(str.isprintable, line))[: shutil.get_terminal_size().columns - 1])

    def _write(self, line: str) -> None:
        assert self._stream is not None
        with suppress(OSError, ValueError):
            self._stream.write(_ERASE_LINE + line)
            self._stream.flush()


class _Watcher:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._runs: list[Progress] = []
        self._is_watching = False

    def add(self, run: Progress) -> None:
        with self._lock:
            self._runs.append(run)
            if not self._is_watching:
                self._is_watching = True
                threading.Thread(target=self._watch, name="pypto progress", daemon=True).start()

    def remove(self, run: Progress) -> None:
        with self._lock:
            self._runs.remove(run)

    def _watch(self) -> None:
        while True:
            time.sleep(REFRESH_SECONDS)
            with self._lock:
                if not self._runs:
                    self._is_watching = False
                    return
                self._runs[0].show()


_watcher = _Watcher()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_watcher.reset)
