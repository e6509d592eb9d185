"""Sums up all that a trace can depend on, so that a compiled kernel is reused only when it would come out the same."""

from __future__ import annotations

import dis
import functools
import hashlib
import os
import re
import sys
import threading
from collections import defaultdict, deque
from collections.abc import Hashable, Mapping, MutableSequence, Set, ValuesView
from contextvars import ContextVar
from enum import Enum
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import numpy as np

from pypto.driver import arguments
from pypto.errors import PyptoError
from pypto.frontend.diagnostics import is_user_file, is_user_module
from pypto.frontend.dtypes import Element
from pypto.frontend.scalar import SymbolicScalar
from pypto.frontend.tensor import Tensor

_PLAIN = frozenset((int, bool, str, bytes, type(None), type(...), range))
_BY_TEXT = frozenset((float, complex, bytearray))
_OPTION_GETTER = re.compile(r"get_\w+_(options|config)")
_MISSING = object()


class _Names(NamedTuple):
    globals: tuple[str, ...]
    imports: tuple[str, ...]
    attributes: frozenset[str]


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> _Names:
    inner = [names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    instructions = list(dis.get_instructions(code))
    loaded = {i.argval for i in instructions if i.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    imported = {i.argval for i in instructions if i.opname == "IMPORT_NAME"}
    strings = [constant for constant in code.co_consts if isinstance(constant, str)]
    return _Names(
        tuple(sorted(loaded.union(*(names.globals for names in inner)))),
        tuple(sorted(imported.union(*(names.imports for names in inner)))),
        frozenset(code.co_names).union(strings, *(names.attributes for names in inner)),
    )


def imports_of(function: FunctionType) -> list[str]:
    """The modules that its `import` statements may mean, were they relative to any of the packages around it."""
    if not (imports := names_in(function.__code__).imports):
        return []
    package = (function.__globals__.get("__package__") or "").split(".")
    return [".".join(filter(None, [*package[:depth], name])) for name in imports for depth in range(len(package) + 1)]


class _Identity:
    """Compares by identity, and keeps its object alive so that the id is not reused."""

    def __init__(self, value: object):
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


class Fingerprint:
    """A walk over values, through the closures and globals of user functions and the attributes of user objects."""

    def __init__(self, *roots: object):
        self.seen: dict[int, tuple[int, object]] = {}
        """The objects that were reached, by id."""
        self._tokens: list[object] = []
        self._pending = deque(roots)
        self._namespaces: list[Mapping[str, Any]] = []
        self._attributes: set[str] = set()
        visited: set[tuple[int, str]] = set()
        while self._pending:
            while self._pending:
                self._visit(self._pending.popleft())
            # A module or a library's object is too large to walk, so only the attributes that are named somewhere are.
            for namespace in self._namespaces:
                for name in sorted(self._attributes & namespace.keys()):
                    if (id(namespace), name) not in visited:
                        visited.add((id(namespace), name))
                        self._pending += (name, namespace[name])
        if not self._attributes.isdisjoint(("environ", "getenv")):
            self._tokens += sorted(os.environ.items())
        self.reads_options = any(_OPTION_GETTER.fullmatch(name) for name in self._attributes)
        self.key: Hashable = tuple(self._tokens)

    def _visit(self, value: Any) -> None:
        kind = type(value)
        if kind in _PLAIN:
            self._tokens += (kind, value)
            if kind is str:
                self._attributes.add(value)  # It may be meant for `getattr`.
        elif kind in _BY_TEXT or isinstance(value, np.generic):
            self._tokens += (kind, repr(value))
        elif isinstance(value, Enum) and not _is_users(kind):
            self._tokens += (kind, value)
        elif kind is not tuple and id(value) in self.seen:
            self._tokens.append(self.seen[id(value)][0])
        else:
            if kind is not tuple:
                self.seen[id(value)] = len(self._tokens), value
            token, parts = self._split(value)
            self._tokens += (token, len(parts))
            self._pending += parts

    def _split(self, value: Any) -> tuple[object, list[Any]]:
        """What identifies `value` apart from its parts, and those parts."""
        kind = type(value)
        if isinstance(value, FunctionType):
            return self._split_function(value)
        if isinstance(value, CellType):
            try:
                return kind, [value.cell_contents]
            except ValueError:
                return kind, []
        if isinstance(value, ModuleType):
            if is_user_module(value):
                self._namespaces.append(vars(value))
            return value, []
        if isinstance(value, type):
            if not _is_users(value):
                return value, []
            members = [(name, member) for name, member in vars(value).items() if _is_behaviour(name, member)]
            return value.__qualname__, [*members, *value.__bases__]
        if isinstance(value, SymbolicScalar):
            return value.expr, []
        if isinstance(value, Tensor):
            return kind, [value.declared_shape, value.declared_dtype]
        if isinstance(value, np.ndarray) and value.dtype.hasobject:
            return kind, [value.tolist()]
        if arguments.is_array(value):
            return _digest(value), []
        if value is os.environ or value is os.getenv:
            self._attributes.add("environ")
            return _Identity(value), []
        if isinstance(value, Mapping):
            factory = value.default_factory if isinstance(value, defaultdict) else None
            return "mapping", [kind, *value.items(), getattr(value, "__dict__", None), factory]
        if isinstance(value, tuple | MutableSequence | Set | ValuesView):
            return "items", [kind, *value, getattr(value, "__dict__", None)]
        if isinstance(value, BuiltinMethodType):
            return value.__qualname__, [value.__self__]
        for wrapper, fields in _WRAPPERS.items():
            if isinstance(value, wrapper):
                return kind, [getattr(value, field) for field in fields]
        return self._split_object(value)

    def _split_object(self, value: Any) -> tuple[object, list[Any]]:
        kind, own = type(value), getattr(value, "__dict__", None)
        if _is_users(kind) or kind.__name__.endswith("Namespace"):
            wrapped = value.__wrapped__ if hasattr(kind, "__wrapped__") else None
            return _native_state(value), [kind, own, wrapped, *_slots_of(value)]
        if hasattr(kind, "__wrapped__") or "__wrapped__" in (own or ()):
            return kind, [value.__wrapped__]
        if isinstance(value, ContextVar | threading.local):
            return _Identity(value), [value.get(_MISSING) if isinstance(value, ContextVar) else own]
        if own is not None:
            self._namespaces.append(own)
        return _Identity(value), []

    def _split_function(self, function: FunctionType) -> tuple[object, list[Any]]:
        code, namespace = function.__code__, function.__globals__
        if not is_user_file(code.co_filename):
            if not hasattr(function, "__wrapped__"):
                return function, []
            return code, list(function.__closure__ or ())
        names = names_in(code)
        self._attributes |= names.attributes
        parts = [*(function.__closure__ or ()), function.__defaults__, function.__kwdefaults__, vars(function)]
        parts += (namespace.get(name, _MISSING) for name in names.globals)
        if "globals" in names.globals:
            self._namespaces.append(namespace)
        return (code, code.co_filename), [*parts, *map(sys.modules.get, imports_of(function))]


_WRAPPERS: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget",),
    slice: ("start", "stop", "step"),
    Element: ("dtype", "value"),
}


def _is_users(kind: type) -> bool:
    return is_user_module(sys.modules.get(kind.__module__))


def _native_state(value: Any) -> object:
    """What an object has in a base class that is not written in Python."""
    for base in (int, float, str):
        if isinstance(value, base):
            return base.__repr__(value)
    makers = (vars(base).get("__new__") for base in type(value).__mro__[:-1] if base is not SimpleNamespace)
    return _Identity(value) if any(isinstance(maker, BuiltinMethodType) for maker in makers) else None


def _slots_of(value: object) -> list[object]:
    members = (member for base in type(value).__mro__ if "__slots__" in vars(base) for member in vars(base).values())
    return [getattr(value, member.__name__, _MISSING) for member in members if isinstance(member, MemberDescriptorType)]


def _is_behaviour(name: str, member: object) -> bool:
    """Whether a class attribute is the user's, and not Python's bookkeeping."""
    if name.startswith("__"):
        return isinstance(member, FunctionType) and not member.__code__.co_filename.startswith("<string")
    return not name.startswith("_abc_") and not type(member).__name__.endswith(("descriptor", "getter"))


def _digest(value: Any) -> Hashable:
    try:
        array = np.asarray(value) if isinstance(value, np.ndarray) else arguments.inspect(value, "").array
    except PyptoError:
        return _Identity(value)
    return array.shape, array.dtype, hashlib.sha1(np.ascontiguousarray(array).view(np.uint8).data).digest()
