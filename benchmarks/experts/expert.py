"""A hand-scheduled program, with what it takes to run it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from pypto import CompiledKernel, Target
from pypto.driver import compile_module
from pypto.interpreter import Profile

from .writer import Value

DTYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "i8": np.int8, "i32": np.int32}

_SYNC_WITHIN_A_CORE = re.compile(r"^ *pto\.(set_flag|wait_flag|barrier)\b.*\n", re.MULTILINE)


def size_of(element: str) -> int:
    return np.dtype(DTYPES[element]).itemsize


class Array(NamedTuple):
    """A parameter of a program."""

    name: str
    shape: tuple[int, ...]
    element: str

    @property
    def pointer(self) -> Value:
        return Value(f"%{self.name}", f"!pto.ptr<{self.element}>")


@dataclass(frozen=True)
class Expert:
    text: str
    parameters: Sequence[Array]
    block_dim: int

    def compile(self, target: Target | str | None = None, automatic_sync: bool = False) -> CompiledKernel:
        """As written; or with its flags and barriers removed, for the compiler to place. Semaphores stay."""
        text = _SYNC_WITHIN_A_CORE.sub("", self.text) if automatic_sync else self.text
        return compile_module(text, target=target, auto_sync=automatic_sync)

    def zeros(self) -> list[Any]:
        """An array for each parameter."""
        return [np.zeros(array.shape, DTYPES[array.element]) for array in self.parameters]

    def profile(self, target: Target | str | None = None, automatic_sync: bool = False) -> Profile:
        return self.compile(target, automatic_sync).profile(*self.zeros(), block_dim=self.block_dim)
