"""The Python variables that a run-time loop or branch can change: local names, and the items of local containers."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from enum import Enum
from types import CellType, FunctionType, ModuleType
from typing import Any, NoReturn

from pypto.errors import CompileError
from pypto.frontend.scalar import SymbolicScalar
from pypto.frontend.tensor import Tensor
from pypto.frontend.trace import Scope

_NESTING = 3
"""How many containers deep a change is noticed."""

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
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = __repr__ = _refuse


@dataclass(frozen=True)
class Slot:
    """A place that holds a value: a closure cell, or a key of a list or dict."""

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
        self._outer_numbers: dict[Slot, Any] = {}
        namespace = mention.__globals__
        names += (Slot(id(namespace), name, namespace, name) for name in mention.__code__.co_names if name in namespace)
        for slot in names:
            self._watch(slot, self._get(slot), slot.identity in external or slot.owner is namespace, _NESTING)

    def _watch(self, slot: Slot, value: Any, is_outer: bool, depth: int) -> None:
        if is_outer and isinstance(value, int | float):
            self._outer_numbers[slot] = value
        if isinstance(value, _OPAQUE) or not depth:
            return
        label, is_outer = slot.label, is_outer or id(value) in self._external
        if not isinstance(value, list | tuple | dict | set):
            value, label = getattr(value, "__dict__", None), label + "."
        if not isinstance(value, list | tuple | dict | set) or id(value) in self._containers:
            return
        if not (is_outer or isinstance(value, tuple)):
            self._containers[id(value)] = value, label
        for key, item in itertools.islice(_items(value), _OUTER_ITEMS if is_outer else None):
            if is_outer or not isinstance(item, _OPAQUE):
                self._watch(Slot(id(value), key, value, _item_label(label, key)), item, is_outer, depth - 1)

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
        """Numbers in objects that outlive the trace cannot be carried, since that would leave symbols in them."""
        return [slot.label for slot, number in self._outer_numbers.items() if self._get(slot) is not number]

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
        elif isinstance(owner, list):
            owner[key : None if value is UNBOUND else key + 1] = [] if value is UNBOUND else [value]
        elif value is UNBOUND:
            owner.pop(key, None)
        else:
            owner[key] = value

    def may_survive(self, slot: Slot) -> bool:
        """Whether the value that `slot` has when an iteration starts can matter."""
        return not (isinstance(slot.owner, CellType) and slot.label in self._overwritten)

    def lengths(self, kind: Any = list | set) -> dict[str, int]:
        return {label: len(items) for items, label in self._containers.values() if isinstance(items, kind)}

    def require_lengths(self, lengths: dict[str, int], scope: Scope) -> None:
        for label, length in self.lengths().items():
            if lengths.get(label, length) != length:
                raise CompileError(
                    f"the length of {label!r} depends on {scope}, but a Python container cannot change at "
                    "run time\nAssemble the parts into a tensor, or unroll the loop with `range`.",
                    scope.location,
                )


_OPAQUE = (Tensor, SymbolicScalar, int, float, str, type(None), Enum, Unknown, type, ModuleType, FunctionType)


def _items(container: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(container, set):
        return iter(())
    return iter(container.items()) if isinstance(container, dict) else enumerate(container)


def _item_label(label: str, key: object) -> str:
    return f"{label}{key}" if label.endswith(".") else f"{label}[{key!r}]"
