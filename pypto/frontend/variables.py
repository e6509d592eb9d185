"""The Python variables that a run-time loop or branch can change: local names, and the items of local containers."""

from __future__ import annotations

import itertools
import sys
from collections import deque
from collections.abc import Callable, Collection, Iterator, MutableMapping
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from types import BuiltinMethodType, CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NoReturn

from pypto.errors import CompileError
from pypto.frontend.diagnostics import is_user_file, is_user_module
from pypto.frontend.scalar import SymbolicScalar
from pypto.frontend.tensor import Tensor
from pypto.frontend.trace import Scope, current

_NESTING = 3
"""How deep a change is noticed in objects that are a library's, or from outside the kernel."""

_OUTER_ITEMS = 32
"""How many items are watched in a container from outside the kernel, which may be large."""

UNBOUND: Any = object()


@dataclass(frozen=True)
class Unknown:
    """What a variable holds when its value depends on the path taken and cannot be merged. Any use is an error."""

    reason: str

    def _refuse(self, *args: object) -> NoReturn:
        raise CompileError(self.reason)

    __bool__ = __index__ = __float__ = __iter__ = __getitem__ = __call__ = __neg__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _refuse
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __pow__ = __rpow__ = __abs__ = __len__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = __repr__ = _refuse


@dataclass(frozen=True)
class Slot:
    """A place that holds a value: a closure cell, or a key of a container, or an attribute."""

    identity: int
    key: Any
    owner: Any = field(compare=False)
    label: str = field(compare=False)


class Variables:
    """The rewritten source names its variables in a lambda, whose closure makes them readable and writable."""

    def __init__(
        self,
        mention: Callable[[], object],
        external: Collection[int],
        unknown: dict[Slot, Unknown],
        overwritten: Collection[str] = (),
    ):
        self._unknown, self._overwritten, self._external = unknown, overwritten, external
        cells = zip(mention.__code__.co_freevars, mention.__closure__ or (), strict=True)
        names = [Slot(id(cell), None, cell, name) for name, cell in cells]
        self._names = [slot for slot in names if slot.identity not in external]
        self._containers: dict[int, tuple[Any, str]] = {}
        self._outer_values: dict[Slot, Any] = {}
        namespace = mention.__globals__
        names += (Slot(id(namespace), name, namespace, name) for name in mention.__code__.co_names if name in namespace)
        for slot in names:
            self._watch(slot, self._get(slot), slot.identity in external or slot.owner is namespace, _NESTING)

    def _watch(self, slot: Slot, value: Any, is_outer: bool, depth: int) -> None:
        if is_outer and (isinstance(value, int | float) or _is_of_this_trace(value)):
            self._outer_values[slot] = value
        if isinstance(value, _OPAQUE) or not depth:
            return
        is_outer = is_outer or id(value) in self._external
        if is_outer or not (isinstance(value, _CONTAINERS) or is_user_module(sys.modules.get(type(value).__module__))):
            depth -= 1
        if isinstance(value, FunctionType):
            self._watch_closure(value, slot.label, is_outer, depth)
        elif isinstance(value, _CONTAINERS):
            self._watch_items(value, id(value), slot.label, is_outer, depth)
        elif isinstance(value, MethodType | BuiltinMethodType):
            self._watch_items((value.__self__,), id(value), slot.label, is_outer, depth)
        elif isinstance(value, partial):
            self._watch_items(
                (value.func, *value.args, *value.keywords.values()), id(value), slot.label, is_outer, depth
            )
        else:
            self._watch_items(_Attributes(value), id(value), f"{slot.label}.", is_outer, depth)

    def _watch_items(self, container: Any, identity: int, label: str, is_outer: bool, depth: int) -> None:
        if identity in self._containers:
            return
        if not (is_outer or isinstance(container, tuple)):
            self._containers[identity] = container, label
        for key, item in itertools.islice(_items(container), _OUTER_ITEMS if is_outer else None):
            if is_outer or not isinstance(item, _OPAQUE):
                self._watch(Slot(identity, key, container, _item_label(label, key)), item, is_outer, depth)

    def _watch_closure(self, function: FunctionType, label: str, is_outer: bool, depth: int) -> None:
        """A call can rebind the variables of whichever function made `function`."""
        if not is_user_file(function.__code__.co_filename):
            return
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            slot = Slot(id(cell), None, cell, f"{label}.{name}")
            if slot not in self._names and not name.startswith("__"):
                if not (is_outer_cell := is_outer or slot.identity in self._external):
                    self._names.append(slot)
                self._watch(slot, self._get(slot), is_outer_cell, depth)

    def _get(self, slot: Slot) -> Any:
        try:
            return slot.owner.cell_contents if isinstance(slot.owner, CellType) else slot.owner[slot.key]
        except (ValueError, LookupError):
            return self._unknown.get(slot, UNBOUND)

    def read(self) -> dict[Slot, Any]:
        values = {slot: self._get(slot) for slot in self._names}
        for identity, (container, label) in self._containers.items():
            for key, item in _items(container):
                values[Slot(identity, key, container, _item_label(label, key))] = item
        return values

    def changed_outside_kernel(self) -> list[str]:
        """Values in objects that outlive the trace cannot be carried, since that would leave symbols in them."""
        return [slot.label for slot, value in self._outer_values.items() if self._get(slot) is not value]

    def write(self, slot: Slot, value: Any) -> None:
        owner, key = slot.owner, slot.key
        if isinstance(owner, CellType):
            self._unknown.pop(slot, None)
            if isinstance(value, Unknown):
                # An empty cell makes Python itself notice every read, `is None` included.
                self._unknown[slot] = value
            if value is UNBOUND or isinstance(value, Unknown):
                del owner.cell_contents
            else:
                owner.cell_contents = value
        elif isinstance(owner, list | deque):
            if value is UNBOUND:
                while len(owner) > key:
                    owner.pop()
            elif key < len(owner):
                owner[key] = value
            else:
                owner.append(value)
        elif value is UNBOUND:
            owner.pop(key, None)
        else:
            owner[key] = value

    def may_survive(self, slot: Slot) -> bool:
        """Whether the value that `slot` has when an iteration starts can matter."""
        return not (isinstance(slot.owner, CellType) and slot.label in self._overwritten)

    def lengths(self, kind: Any = list | deque | set) -> dict[str, int]:
        return {label: len(items) for items, label in self._containers.values() if isinstance(items, kind)}

    def require_lengths(self, lengths: dict[str, int], scope: Scope) -> None:
        for label, length in self.lengths().items():
            if lengths.get(label, length) != length:
                raise CompileError(
                    f"the length of {label!r} depends on {scope}, but a Python container cannot change at "
                    "run time\nAssemble the parts into a tensor, or unroll the loop with `range`.",
                    scope.location,
                )


_OPAQUE = (Tensor, SymbolicScalar, int, float, str, type(None), Enum, Unknown, type, ModuleType)
_CONTAINERS = (list, tuple, deque, dict, set)


def _is_of_this_trace(value: Any) -> bool:
    """An earlier attempt, or another kernel, may have left its own in an object that outlives it."""
    if isinstance(value, Tensor):
        return value.storage is not None and value.storage.trace is current()
    return isinstance(value, SymbolicScalar) and all(variable in current().homes for variable in value.expr.variables())


class _Attributes(MutableMapping[str, Any]):
    """Those of an object, whether it keeps them in a dict or in `__slots__`."""

    def __init__(self, owner: object):
        self._owner, self._dict = owner, getattr(owner, "__dict__", {})
        classes = (vars(base) for base in type(owner).__mro__ if "__slots__" in vars(base))
        self._slots = {name: m for own in classes for name, m in own.items() if isinstance(m, MemberDescriptorType)}

    def __getitem__(self, name: str) -> Any:
        try:
            return self._slots[name].__get__(self._owner) if name in self._slots else self._dict[name]
        except AttributeError:
            raise KeyError(name) from None

    def __setitem__(self, name: str, value: Any) -> None:
        if name in self._slots:
            self._slots[name].__set__(self._owner, value)
        else:
            self._dict[name] = value

    def __delitem__(self, name: str) -> None:
        if name in self._slots:
            self._slots[name].__delete__(self._owner)
        else:
            del self._dict[name]

    def __iter__(self) -> Iterator[str]:
        return itertools.chain(self._dict, filter(self.__contains__, self._slots))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _items(container: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(container, set):
        return iter(())
    return iter(container.items()) if isinstance(container, MutableMapping) else enumerate(container)


def _item_label(label: str, key: object) -> str:
    return f"{label}{key}" if label.endswith(".") else f"{label}[{key!r}]"
