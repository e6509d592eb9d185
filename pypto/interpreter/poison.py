"""Poison: what stands for data that nothing wrote, and remembers where it came from.

Memory has a shadow of the same size, in which each byte is 0 or the id of an origin. The poison of an array is an
array of ids, one for each element, or None where there is none. Ids combine by their maximum.
"""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Operation

from pypto.dialects.annotations import location_of
from pypto.errors import SourceLocation, UninitializedError

PoisonIds = NDArray[np.uint8]

UNWRITTEN = 1
"""In a shadow: nothing has written this byte. Whoever reads it knows the tensor or tile to blame."""
SCRATCH = 2
"""In a shadow: an instruction used this byte as scratch, or a queue has taken it back."""
_ANONYMOUS = 3


class Poison:
    """A scalar that nothing wrote. Any use raises `TypeError`, so code that meets none pays nothing."""

    __slots__ = ("origin",)

    def __init__(self, origin: str):
        self.origin = origin
        """A sentence for the error message: which tensor or tile, and where it was declared."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a poisoned scalar has no value")

    __bool__ = __eq__ = __ne__ = __array__ = _refuse


class Origins:
    """Numbers the sentences that say where poison came from. Only poison that is read takes a number."""

    def __init__(self) -> None:
        self._ids: dict[str, int] = {}
        self.readers: dict[int, SourceLocation | None] = {}
        """The line that first read each poison."""

    def blame(self, source: str, reader: Operation | None) -> int:
        """The id for poison that `reader` finds where it began."""
        location = location_of(reader)
        id = self.id_of(f"it comes from {source}" + (f", read at {location}" if location else ""))
        self.readers.setdefault(id, location)
        return id

    def id_of(self, sentence: str) -> int:
        if sentence not in self._ids and len(self._ids) < 255 - _ANONYMOUS:
            self._ids[sentence] = _ANONYMOUS + 1 + len(self._ids)
        return self._ids.get(sentence, _ANONYMOUS)

    def ids_of_scalar(self, value: Any) -> PoisonIds | None:
        return np.array(self.id_of(value.origin), np.uint8) if type(value) is Poison else None

    def describe(self, id: int) -> str:
        sentences = (sentence for sentence, known in self._ids.items() if known == id)
        return next(sentences, "it comes from one of very many tensors and tiles that are read before they are written")

    def clear(self) -> None:
        self._ids.clear()
        self.readers.clear()


def combine(a: PoisonIds | None, b: PoisonIds | None) -> PoisonIds | None:
    return b if a is None else a if b is None else np.maximum(a, b)


def refuse_as_address(ids: PoisonIds | None, origins: Origins) -> None:
    if ids is not None and ids.any():
        raise UninitializedError(f"a value that nothing wrote is used as an index\n{origins.describe(int(ids.max()))}")


def shadow_dtype(itemsize: int) -> str:
    """The dtype under which one element of a shadow covers one element of its memory."""
    return f"u{itemsize}"


def ids_from_shadow(shadow: NDArray[Any]) -> PoisonIds | None:
    """An element is poison if any of its bytes is."""
    if not np.count_nonzero(shadow):
        return None
    ids = shadow.astype(np.uint8)
    for byte in range(1, shadow.itemsize):
        ids = np.maximum(ids, (shadow >> 8 * byte).astype(np.uint8))
    return np.asarray(ids)


def shadow_from_ids(ids: PoisonIds | int, itemsize: int) -> NDArray[Any]:
    return np.asarray(ids, shadow_dtype(itemsize)) * int.from_bytes(b"\1" * itemsize)
