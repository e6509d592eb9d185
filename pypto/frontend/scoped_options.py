"""`pypto.options`."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any

from pypto.frontend.capture import callee
from pypto.frontend.settings import SETTINGS, Settings, apply_options


class options:
    """Options and tile shapes for the extent of a `with` block, or of each call of a decorated function."""

    def __init__(self, name: str = "", **groups: Any):
        self._groups = groups
        self._saved: dict[int, list[Settings]] = {}
        """For each thread, as several may be inside one of these."""

    def __enter__(self) -> options:
        saved = SETTINGS.get()
        try:
            apply_options(self._groups)
        except BaseException:
            SETTINGS.set(saved)
            raise
        self._saved.setdefault(threading.get_ident(), []).append(saved)
        return self

    def __exit__(self, *exception: object) -> None:
        SETTINGS.set(self._saved[threading.get_ident()].pop())

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def with_options(*args: Any, **kwargs: Any) -> Any:
            with options(**self._groups):
                return callee(function)(*args, **kwargs)

        return with_options
