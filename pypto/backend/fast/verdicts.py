"""The checks of the fast engine: the simulator makes them, without values, once for each signature."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from pypto.interpreter.arguments import bind_arguments, first_positions
from pypto.interpreter.checking import Checker
from pypto.interpreter.poison import Origins
from pypto.interpreter.simulator import check_block_dim, entry_of

_MOST_KEPT = 1024


class Verdicts:
    """Remembers the calls that were found sound. A fault is found anew each time, so that its error is fresh."""

    def __init__(self, module: ModuleOp, checks: bool):
        self._module, self._checks = module, checks
        self._sound: set[Hashable] = set()
        self.deciding: set[int] = set()
        """The arguments whose contents the checks depend on."""

    @cached_property
    def _checker(self) -> Checker:
        return Checker(self._module)

    def require_sound(self, arguments: Sequence[Any], block_dim: int) -> None:
        """Raise what the simulator would. Without `checks`, only the arguments are examined."""
        if self._key(arguments, block_dim) in self._sound:
            return
        if self._checks:
            self.deciding |= self._checker.check(arguments, block_dim)
        else:
            check_block_dim(block_dim)
            bind_arguments(entry_of(self._module), arguments, Origins())
        if len(self._sound) >= _MOST_KEPT:
            self._sound.clear()
        self._sound.add(self._key(arguments, block_dim))

    def _key(self, arguments: Sequence[Any], block_dim: int) -> Hashable:
        key: list[object] = [
            (argument.shape, argument.dtype, argument.flags.num, first)
            if isinstance(argument, np.ndarray)
            else (type(argument), repr(argument))
            for argument, first in zip(arguments, first_positions(arguments), strict=True)
        ]
        key.append((type(block_dim), repr(block_dim)))
        for position, array in enumerate(arguments if self.deciding else ()):
            if position in self.deciding and isinstance(array, np.ndarray) and array.flags.c_contiguous:
                key.append(hashlib.sha256(array.reshape(-1).view(np.uint8).data).digest())
        return tuple(key)
