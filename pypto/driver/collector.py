"""Keeps Python's cycle collector out of the way of large programs."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """A long program is many objects that all stay alive, which Python's collector would scan again and again."""
    was_enabled = gc.isenabled()
    try:
        # Only whoever will turn it on again turns it off: another thread's pause may end at any moment.
        if was_enabled:
            gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()
