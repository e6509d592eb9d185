"""The work that goes to an executor: text, numbers and few arrays in, and a few numbers out."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pypto._version import __version__
from pypto.driver import CompiledKernel
from pypto.driver.arguments import Array
from pypto.driver.parsing import parse_module
from pypto.errors import PyptoError
from pypto.tuning.knobs import Knob, apply
from pypto.tuning.table import Trial


class Blank(NamedTuple):
    """Stands for an array whose values the profile does not read."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    memory: int
    """The same for arguments that are one array."""


class Work(NamedTuple):
    """A kernel and its arguments."""

    text: str
    arguments: Sequence[Blank | Array | int | float]
    block_dim: int
    auto_sync: bool
    version: str


def portable(arguments: Sequence[Any], read: Collection[int]) -> list[Blank | Array | int | float]:
    """The arguments, with a blank for each array that is not the memory of one at the positions `read`."""

    def memory_of(value: Any) -> Hashable:
        return isinstance(value, np.ndarray) and (value.ctypes.data, value.shape, value.strides, value.dtype)

    memories = [memory_of(value) for value in arguments]
    kept = {memories[position] for position in read}

    def stand_in(value: Array, memory: Hashable) -> Blank | Array:
        first = memories.index(memory)
        return arguments[first] if memory in kept else Blank(value.shape, value.dtype.newbyteorder("="), first)

    return [stand_in(value, memory) if memory else value for value, memory in zip(arguments, memories, strict=True)]


def evaluate(work: Work, knobs: Sequence[Knob], changes: Mapping[str, Any]) -> Trial:
    """Compile and profile one candidate. Whatever goes wrong with it is its result."""
    if work.version != __version__:
        raise PyptoError(
            f"a worker has pypto-xdsl {__version__}, but the search runs on {work.version}; install one version"
        )
    try:
        module = parse_module(work.text)
        apply(module, knobs, changes)
        profile = CompiledKernel(module, work.auto_sync).profile(*_filled(work.arguments), block_dim=work.block_dim)
    except Exception as error:
        return Trial.failed(changes, error)
    return Trial.of(changes, profile)


def _filled(arguments: Sequence[Any]) -> list[Any]:
    # Zeros take no memory until they are touched.
    arrays = {blank: np.zeros(blank.shape, blank.dtype) for blank in arguments if isinstance(blank, Blank)}
    return [arrays[value] if isinstance(value, Blank) else value for value in arguments]
