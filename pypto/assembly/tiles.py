"""Tiles as their author declares them: any shape of rank 1 to 3, a dtype, and one of the chip's buffers."""

from __future__ import annotations

import difflib
import math
import reprlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import TypeGuard

import numpy as np
from xdsl.ir import Attribute

from pypto.dialects import pto
from pypto.dialects.elements import EXTENDED, element_of, size_of
from pypto.errors import CompileError, SourceLocation

MAX_RANK = 3
MAX_BYTES = 2**62
"""Sizes and offsets below this can be added without leaving `index`."""

SPACES = {"ub": pto.Space.VEC, "l1": pto.Space.MAT, "l0a": pto.Space.LEFT, "l0b": pto.Space.RIGHT, "l0c": pto.Space.ACC}
SHORT_DTYPES = {
    "float32": "f32",
    "float16": "f16",
    "bfloat16": "bf16",
    **{f"int{width}": f"i{width}" for width in (8, 16, 32, 64)},
    **{f"uint{width}": f"u{width}" for width in (8, 16, 32, 64)},
    "float8_e4m3fn": "f8e4m3",
    "float8_e5m2": "f8e5m2",
}
"""The name of each dtype in Python, and in the assembly."""

_DTYPE_ALIASES = {
    **{short: name for name, short in SHORT_DTYPES.items()},
    **{f"ui{width}": f"uint{width}" for width in (8, 16, 32, 64)},
    **{"fp32": "float32", "float": "float32", "fp16": "float16", "half": "float16"},
}
_BUFFER_ALIASES = {space.value: name for name, space in SPACES.items()}


@dataclass(frozen=True, eq=False)
class Tile:
    """A block of on-chip memory, whose elements are in row-major order. `Program.new_tile` makes one."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    buffer_type: str
    location: SourceLocation

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def itemsize(self) -> int:
        return size_of(self.element)

    @property
    def size_bytes(self) -> int:
        return self.size * self.itemsize

    @cached_property
    def element(self) -> Attribute:
        element = EXTENDED.get(self.dtype) or element_of(np.dtype(self.dtype))
        assert element is not None
        return element

    @property
    def space(self) -> pto.Space:
        return SPACES[self.buffer_type]

    def __repr__(self) -> str:
        return f"Tile({self.name!r}, shape={self.shape}, dtype={self.dtype!r}, buffer_type={self.buffer_type!r})"

    def __str__(self) -> str:
        return f"tile '{self.name}' ({'x'.join(map(str, self.shape))} {self.dtype})"


def as_matrix(shape: Sequence[int]) -> tuple[int, int]:
    """The rows and columns of a shape whose leading axes are folded together."""
    return math.prod(shape[:-1]), shape[-1]


def is_integer(value: object) -> TypeGuard[int]:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_name(value: object) -> TypeGuard[str]:
    """Whether it is text that a file can hold."""
    return isinstance(value, str) and value != "" and value.encode(errors="ignore").decode() == value


def show(value: object) -> str:
    """A user's value, short enough for a message."""
    return "a huge number" if is_integer(value) and int(value).bit_length() > 256 else reprlib.repr(value)


def suggest(word: object, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(known), n=1) if isinstance(word, str) else []
    return f"; did you mean {close[0]}?" if close else ""


def parse_shape(shape: object, location: SourceLocation) -> tuple[int, ...]:
    extents = (shape,) if is_integer(shape) else shape
    if not isinstance(extents, tuple | list) or not all(is_integer(extent) and extent > 0 for extent in extents):
        raise CompileError(f"a tile's shape holds positive integers, such as (16, 16), not {show(shape)}", location)
    if not 1 <= len(extents) <= MAX_RANK:
        raise CompileError(f"a tile has 1 to {MAX_RANK} axes, but {show(shape)} has {len(extents)}", location)
    if math.prod(map(int, extents)) >= MAX_BYTES:
        raise CompileError("this shape has more elements than any memory holds", location)
    return tuple(map(int, extents))


def parse_dtype(dtype: object, location: SourceLocation) -> str:
    return _choose("dtype", dtype, list(SHORT_DTYPES), _DTYPE_ALIASES, location)


def parse_buffer(buffer: object, location: SourceLocation) -> str:
    return _choose("buffer", buffer, list(SPACES), _BUFFER_ALIASES, location)


def _choose(what: str, given: object, names: list[str], aliases: dict[str, str], location: SourceLocation) -> str:
    name = aliases.get(given.lower(), given.lower()) if isinstance(given, str) else None
    if name is None or name not in names:
        raise CompileError(f"a tile's {what} is one of {', '.join(names)}, not {show(given)}", location)
    return name
