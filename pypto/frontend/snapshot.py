"""Tells at a glance that a kernel's fingerprint has not changed: each name that it read has the same object."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from functools import partial
from operator import call, is_
from types import CellType, FunctionType, ModuleType
from typing import Any

from pypto.frontend.fingerprint import Fingerprint, imports_of, names_in
from pypto.frontend.settings import SETTINGS

_ENVIRONMENT = getattr(os.environ, "_data", os.environ)
"""The plain dict behind it compares a hundred times as fast."""


class Snapshot(Fingerprint):
    """It follows functions, modules, dicts, lists and what cannot change. Anything else needs the whole walk."""

    def __init__(self, *roots: object):
        self._reads: list[partial[Any]] = []
        self._lists: list[list[Any]] = []
        self._dicts: list[dict[Any, Any]] = []
        self._is_complete = True
        super().__init__(*roots)
        for namespace in self._namespaces:
            self._watch(namespace, sorted(self._attributes))
        self._reads.append(partial(SETTINGS.get))
        self._reads += (partial(items.__len__) for items in self._lists)
        self._keys = list(map(list, self._dicts))
        self._values, self._environment = list(map(call, self._reads)), dict(_ENVIRONMENT)

    @staticmethod
    def of(*roots: object) -> Snapshot | None:
        snapshot = Snapshot(*roots)
        return snapshot if snapshot._is_complete else None

    def still_holds(self) -> bool:
        try:
            return (
                all(map(is_, map(call, self._reads), self._values))
                and self._keys == list(map(list, self._dicts))
                and self._environment == _ENVIRONMENT
            )
        except (IndexError, ValueError):
            return False

    def _watch(self, namespace: Mapping[Any, Any], names: Any) -> None:
        self._reads += (partial(namespace.get, name, self) for name in names)

    def _visit(self, value: Any) -> None:
        self._is_complete &= not isinstance(value, bytearray)
        super()._visit(value)

    def _split(self, value: Any) -> tuple[object, list[Any]]:
        token, parts = super()._split(value)
        kind = type(value)
        if kind is FunctionType and parts:
            self._reads += (partial(getattr, value, name) for name in ("__code__", "__defaults__", "__kwdefaults__"))
            self._watch(value.__globals__, names_in(value.__code__).globals)
            self._watch(sys.modules, imports_of(value))
        elif kind is CellType and parts:
            self._reads.append(partial(getattr, value, "cell_contents"))
        elif kind is dict:
            self._watch(value, value)
            self._dicts.append(value)
        elif kind is list:
            self._reads += (partial(value.__getitem__, position) for position in range(len(value)))
            self._lists.append(value)
        elif kind not in (tuple, frozenset, slice, ModuleType) and token is not value:
            self._is_complete &= not parts and kind is not CellType and getattr(token, "value", None) is value
        return token, parts
