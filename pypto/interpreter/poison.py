"""Poison: what stands for data that nothing wrote, and remembers where it came from."""

from __future__ import annotations

from typing import Any, NoReturn


class Poison:
    """A scalar that nothing wrote. Any use raises `TypeError`, so code that meets none pays nothing."""

    __slots__ = ("origin",)

    def __init__(self, origin: str):
        self.origin = origin
        """A sentence for the error message: which tensor or tile, and where it was declared."""

    def _refuse(self, *_: Any) -> NoReturn:
        raise TypeError("a poisoned scalar has no value")

    __bool__ = __eq__ = __ne__ = __array__ = _refuse
