"""Turns the arguments of a call into the dense arrays that a program runs on, and finds those that share memory."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from pypto.driver.arguments import Array, inspect, is_array, to_torch
from pypto.driver.signature import Parameter
from pypto.errors import ArgumentTypeError, ArgumentValueError

_OVERLAP_SEARCH_STEPS: Any = 1_000_000
"""NumPy takes any bound, although its stubs list only two."""


class Alias(NamedTuple):
    """The argument at `position` is the very memory of the one at `original`, and one of them is written."""

    position: int
    original: int
    same_shape: bool


@dataclass
class _Memory:
    """The arguments that are exactly the same bytes."""

    arrays: dict[int, Array]
    name: str
    is_written: bool = False

    @property
    def array(self) -> Array:
        return next(iter(self.arrays.values()))


class Binding:
    """The values for one run. Arrays are used in place, unless their layout calls for a copy.

    With `keep_unchanged` they are for a profile, which writes nothing.
    """

    def __init__(self, function: str, parameters: Sequence[Parameter], arguments: Sequence[Any], keep_unchanged: bool):
        if len(arguments) != len(parameters):
            names = ", ".join(parameter.name for parameter in parameters)
            raise ArgumentTypeError(f"{function} takes {len(parameters)} arguments ({names}), but got {len(arguments)}")
        self.values = list(arguments)
        self.aliases: list[Alias] = []
        self.is_in_place = True
        """Whether every array is used as it is."""
        self._gives_torch = False
        self._copies: list[tuple[Array, Array]] = []
        memories = self._group_by_memory(parameters, keep_unchanged)
        _check_disjoint(memories)
        for memory in memories:
            self._stage(memory, keep_unchanged)

    def _group_by_memory(self, parameters: Sequence[Parameter], keep_unchanged: bool) -> list[_Memory]:
        memories: dict[Hashable, _Memory] = {}
        for position, (parameter, value) in enumerate(zip(parameters, self.values, strict=True)):
            if not parameter.is_array:
                if is_array(value) and value.ndim == 0:
                    self.values[position] = value.item()
                continue
            array, _, is_torch = inspect(value, parameter.name)
            self._gives_torch |= is_torch
            if parameter.is_written and not keep_unchanged:
                _check_writable(array, parameter.name)
            memory = memories.setdefault(_identity(array) if array.size else position, _Memory({}, parameter.name))
            memory.arrays[position] = array
            memory.is_written |= parameter.is_written
        return list(memories.values())

    def _stage(self, memory: _Memory, keep_unchanged: bool) -> None:
        (original, array), *others = memory.arrays.items()
        dense = array
        if not _is_dense(array) or (memory.is_written and not (keep_unchanged or array.flags.writeable)):
            self.is_in_place = False
            dense = np.array(array, array.dtype.newbyteorder("="), order="C")
            if memory.is_written and not keep_unchanged:
                self._copies += [(dense, own) for own in memory.arrays.values() if own.flags.writeable][:1]
        self.values[original] = dense
        for position, other in others:
            same = other.shape == array.shape and other.dtype == array.dtype
            self.values[position] = dense if same else _retyped(dense, other)
            if memory.is_written:
                self.aliases.append(Alias(position, original, same))

    def finish(self, results: Sequence[Any]) -> Any:
        """Write back what was copied, and give no result, one, or a tuple, as the kind of array that came in."""
        for dense, own in self._copies:
            own[...] = _retyped(dense, own)
        return returned(results, self._gives_torch)


def returned(results: Sequence[Any], as_torch: bool) -> Any:
    if not results:
        return None
    if as_torch:
        results = [to_torch(result) if isinstance(result, np.ndarray) else result for result in results]
    return results[0] if len(results) == 1 else tuple(results)


def _is_dense(array: Array) -> bool:
    return array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative


def _retyped(dense: Array, like: Array) -> Array:
    return dense.reshape(-1).view(like.dtype.newbyteorder("=")).reshape(like.shape)


def _identity(array: Array) -> Hashable:
    """Equal for two arrays whose elements, in row-major order, are the same bytes."""
    address = array.__array_interface__["data"][0]
    if array.flags.c_contiguous and array.dtype.isnative:
        return address, array.nbytes
    return address, array.shape, array.strides, array.dtype


def _check_writable(array: Array, name: str) -> None:
    if array.size == 0:
        return
    if not array.flags.writeable:
        raise ArgumentValueError(f"argument '{name}' is read-only, but the kernel writes to it")
    reach = array.itemsize
    for stride, extent in sorted((abs(s), n) for s, n in zip(array.strides, array.shape, strict=True) if n > 1):
        if stride < reach:
            raise ArgumentValueError(
                f"the kernel writes to argument '{name}', whose elements share memory; pass a copy"
            )
        reach += stride * (extent - 1)


def _check_disjoint(memories: Sequence[_Memory]) -> None:
    for first, second in combinations(memories, 2):
        if (first.is_written or second.is_written) and _overlap(first.array, second.array):
            written = first if first.is_written else second
            raise ArgumentValueError(
                f"arguments '{first.name}' and '{second.name}' overlap in memory without being the same array, "
                f"and the kernel writes to '{written.name}'; pass a copy of one"
            )


def _overlap(first: Array, second: Array) -> bool:
    try:
        return bool(np.shares_memory(first, second, max_work=_OVERLAP_SEARCH_STEPS))
    except np.exceptions.TooHardError:
        return True
