"""Lets a call like an earlier one go straight to the fast engine, as binding its arguments takes longer than a small
kernel does.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pypto.driver.arguments import plain_array
from pypto.driver.binding import returned

if TYPE_CHECKING:
    from pypto.backend.fast import FastEngine

NO_SHORTCUT = object()
_PLAIN = int, float, bool, str, type(None)
_MOST_KEPT = 1024


class Route(NamedTuple):
    engine: FastEngine
    positions: Sequence[int]
    """For each of the program's parameters, which argument of the call it takes."""
    written: Sequence[int]
    """The parameters that the program may write."""


def _described(arguments: Sequence[Any], block_dim: int) -> tuple[Hashable, list[Any], bool]:
    """All that binding depends on but addresses, or None if that cannot be told; the values; and if any is torch's."""
    key: list[object] = [type(block_dim), block_dim]
    values, has_torch = [], False
    for value in arguments:
        if (kind := type(value)) in _PLAIN:
            key += kind, repr(value)
        else:
            if kind is not np.ndarray:
                has_torch = True
                if (value := plain_array(value)) is None:
                    return None, [], False
            key += value.shape, value.dtype, value.flags.num
        values.append(value)
    return tuple(key) if type(block_dim) is int else None, values, has_torch


class Shortcuts:
    def __init__(self) -> None:
        self._routes: dict[Hashable, Route] = {}

    def take(self, arguments: Sequence[Any], block_dim: int = 1) -> Any:
        """What the call gives, or `NO_SHORTCUT`."""
        if self._routes:
            key, values, has_torch = _described(arguments, block_dim)
            if (route := self._routes.get(key)) is not None:
                results = route.engine.run_again([values[n] for n in route.positions], block_dim, route.written)
                if results is not None:
                    return returned(results, has_torch)
        return NO_SHORTCUT

    def adopt(self, arguments: Sequence[Any], arrays: Sequence[Any], program: Shortcuts) -> None:
        """After a call of a function whose `arguments` included the `arrays` that its program was called with."""
        if program._routes and (route := program._routes.get(_described(arrays, 1)[0])) is not None:
            identities = [id(argument) for argument in arguments]
            positions = [identities.index(id(array)) for array in arrays if identities.count(id(array)) == 1]
            if len(positions) == len(arrays):
                self.add(arguments, 1, route._replace(positions=positions))

    def add(self, arguments: Sequence[Any], block_dim: int, route: Route) -> None:
        """After a call that succeeded on its arguments as they are."""
        key, values, _ = _described(arguments, block_dim)
        if key is not None and all(value.ndim for value in values if isinstance(value, np.ndarray)):
            if len(self._routes) >= _MOST_KEPT:
                self._routes.clear()
            self._routes[key] = route
