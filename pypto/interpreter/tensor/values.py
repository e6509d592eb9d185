"""Tensor values, and the promises about their extents that the compiler must keep."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Attribute, SSAValue

from pypto.dialects import pypto
from pypto.dialects.elements import numpy_dtype
from pypto.errors import CompileError
from pypto.interpreter.conversion import Array


class Tensor(NamedTuple):
    values: Array
    poison: Array | None = None
    """Each cell's origin id, 0 where it was written; `None` when all were."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def origins(self) -> Array:
        return np.zeros(self.shape, np.uint8) if self.poison is None else self.poison

    def moved(self, rearrange: Callable[[Array], Array]) -> Tensor:
        return Tensor(rearrange(self.values), None if self.poison is None else rearrange(self.poison))


def poison_of(*tensors: Tensor) -> Array | None:
    """The poison of a result in which each cell depends on the same cell of every operand."""
    present = [tensor.poison for tensor in tensors if tensor.poison is not None]
    return reduce(np.maximum, present) if present else None


def scalar_array(number: float, element: Attribute) -> Array:
    """A scalar operand with no axes. A signless integer supplies the bits of an unsigned element."""
    return np.array(number).astype(numpy_dtype(element))


def promise(condition: bool, message: str, *details: object) -> None:
    if not condition:
        raise CompileError("malformed program: " + message.format(*details))


def same_shape(actual: Sequence[int], expected: Sequence[int]) -> None:
    promise(tuple(actual) == tuple(expected), "expected the extents {}, but found {}", list(expected), list(actual))


def run_time_shape(result: SSAValue, sizes: Sequence[int]) -> tuple[int, ...]:
    dynamic = iter(sizes)
    shape = tuple(next(dynamic) if extent == DYNAMIC_INDEX else extent for extent in pypto.shape_of(result))
    promise(min(shape) >= 0, "the extents {} are negative", list(shape))
    return shape


def box(offsets: Sequence[int], sizes: Sequence[int], whole: Sequence[int]) -> tuple[slice, ...] | None:
    """The slices that select a box, or `None` if it is empty and so may lie anywhere."""
    if 0 in sizes:
        return None
    inside = all(0 <= start <= limit - size for start, size, limit in zip(offsets, sizes, whole, strict=True))
    promise(inside, "the box {} at {} lies outside the extents {}", list(sizes), list(offsets), list(whole))
    return tuple(slice(start, start + size) for start, size in zip(offsets, sizes, strict=True))
