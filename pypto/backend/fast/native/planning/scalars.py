"""Plans arithmetic on numbers. It folds constants, shares equal results, and knows the range of each."""

from __future__ import annotations

import operator
from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any

from pypto.backend.fast.native.ir import Value
from pypto.backend.fast.native.planning.steps import LEAST, MOST, Atom, Compute, Slot, bounds

Range = tuple[int, int]
_ANY: Range = LEAST, MOST


def _flag(predicate: str) -> Callable[[Value, Value], Value]:
    return lambda a, b: a.compare(predicate, b).resize(64, False)


_BUILDERS: dict[str, Callable[..., Value]] = {
    "min": lambda a, b: a.compare("slt", b).choose(a, b),
    "max": lambda a, b: a.compare("sgt", b).choose(a, b),
    "select": lambda condition, a, b: condition.compare("ne", 0).choose(a, b),
    **{predicate: _flag(predicate) for predicate in ("eq", "ne", "slt", "sle", "ult", "ule")},
}


class Scalars:
    def __init__(self) -> None:
        self.count = 0
        """Of the slots so far."""
        self.steps: list[Any] = []
        self._known: ChainMap[tuple[Any, ...], Slot] = ChainMap()

    def slot(self, low: int = LEAST, high: int = MOST) -> Slot:
        self.count += 1
        return Slot(self.count - 1, low, high)

    @contextmanager
    def nested(self, steps: list[Any]) -> Iterator[None]:
        """Plan into `steps`, which do not always run."""
        outer = self.steps, self._known
        self.steps, self._known = steps, self._known.new_child()
        yield
        self.steps, self._known = outer

    def forget(self) -> None:
        """Before steps are added among those so far, where their results may not be there yet."""
        self._known = ChainMap()

    def compute(self, build: Callable[..., Value], *operands: Atom, range: Range = _ANY) -> Slot:
        slot = self.slot(*range)
        self.steps.append(Compute(slot, build, operands))
        return slot

    def apply(self, opcode: str, *operands: Atom, range: Range = _ANY) -> Atom:
        """One of LLVM's binary operations or of `_BUILDERS`. Its result lies in `range`, unless it wraps around."""
        if not LEAST <= range[0] <= range[1] <= MOST:
            range = _ANY
        if range[0] == range[1]:
            return range[0]
        key = opcode, *operands
        if (slot := self._known.get(key)) is None:
            slot = self.compute(_BUILDERS.get(opcode) or (lambda a, b: a.binary(opcode, b)), *operands, range=range)
            if not any(isinstance(operand, Slot) and operand.is_mutable for operand in operands):
                self._known[key] = slot
        return slot

    def known_within(self, atom: Atom, most: int) -> Atom:
        """The value as it is now, after a guard that it lies from 0 to `most`."""
        low, high = (min(max(end, 0), most) for end in bounds(atom))
        if (low, high) == bounds(atom) and not (isinstance(atom, Slot) and atom.is_mutable):
            return atom
        if low == high:
            return low
        assert isinstance(atom, Slot)
        known = self._known.get(("within", atom))
        if known is None or known.high > most:
            known = self.compute(lambda value: value, atom, range=(low, high))
            if not atom.is_mutable:
                self._known["within", atom] = known
        return known

    def _monotonic(self, opcode: str, function: Callable[[int, int], int], a: Atom, b: Atom) -> Atom:
        corners = [function(x, y) for x in bounds(a) for y in bounds(b)]
        return self.apply(opcode, a, b, range=(min(corners), max(corners)))

    def add(self, a: Atom, b: Atom) -> Atom:
        return b if a == 0 else a if b == 0 else self._monotonic("add", operator.add, a, b)

    def sub(self, a: Atom, b: Atom) -> Atom:
        return a if b == 0 else self._monotonic("sub", operator.sub, a, b)

    def mul(self, a: Atom, b: Atom) -> Atom:
        return b if a == 1 else a if b == 1 else self._monotonic("mul", operator.mul, a, b)

    def min(self, a: Atom, b: Atom) -> Atom:
        return a if _is_at_most(a, b) else b if _is_at_most(b, a) else self._monotonic("min", min, a, b)

    def max(self, a: Atom, b: Atom) -> Atom:
        return b if _is_at_most(a, b) else a if _is_at_most(b, a) else self._monotonic("max", max, a, b)

    def quotient(self, a: Atom, positive: Atom) -> Atom:
        """Toward zero."""
        if positive == 1:
            return a
        return self._monotonic("sdiv", lambda x, y: abs(x) // max(y, 1) * (1 if x > 0 else -1), a, positive)

    def remainder(self, a: Atom, positive: Atom) -> Atom:
        (low, high), most = bounds(a), bounds(positive)[1] - 1
        if isinstance(a, int) and isinstance(positive, int) and a >= 0:
            return a % positive
        return self.apply("srem", a, positive, range=(max(min(low, 0), -most), min(max(high, 0), most)))

    def select(self, condition: Atom, a: Atom, b: Atom) -> Atom:
        if isinstance(condition, int):
            return a if condition else b
        ends = *bounds(a), *bounds(b)
        return self.apply("select", condition, a, b, range=(min(ends), max(ends)))

    def wrapped(self, atom: Atom, bits: int, is_signed: bool) -> Atom:
        low = -(1 << bits - 1) if is_signed else 0
        if bits == 64 or low <= bounds(atom)[0] <= bounds(atom)[1] < low + (1 << bits):
            return atom
        if isinstance(atom, int):
            return (atom - low) % (1 << bits) + low
        range = low, low + (1 << bits) - 1
        return self.compute(lambda a: a.resize(bits, False).resize(64, is_signed), atom, range=range)

    # Conditions are 0 or 1.

    def equal(self, a: Atom, b: Atom) -> Atom:
        a, b = (self._known.get(("within", atom), atom) for atom in (a, b))
        if a == b or bounds(a)[1] < bounds(b)[0] or bounds(b)[1] < bounds(a)[0]:
            return int(a == b)
        return self.apply("eq", a, b, range=(0, 1))

    def at_most(self, a: Atom, b: Atom) -> Atom:
        if _is_at_most(a, b) or bounds(a)[0] > bounds(b)[1]:
            return int(_is_at_most(a, b))
        return self.apply("sle", a, b, range=(0, 1))

    def within(self, a: Atom, most: Atom) -> Atom:
        """Whether `0 <= a <= most`."""
        a = self._known.get(("within", a), a)
        if isinstance(a, Slot) and a.low < 0 <= bounds(most)[0]:
            return self.apply("ule", a, most, range=(0, 1))
        return self.all(self.at_most(0, a), self.at_most(a, most))

    def all(self, *conditions: Atom) -> Atom:
        open_ones = [condition for condition in dict.fromkeys(conditions) if condition != 1]
        if 0 in open_ones or not open_ones:
            return int(not open_ones)
        return reduce(lambda a, b: self.apply("and", a, b, range=(0, 1)), open_ones)

    def either(self, a: Atom, b: Atom) -> Atom:
        return self.max(a, b)


def _is_at_most(a: Atom, b: Atom) -> bool:
    return a == b or bounds(a)[1] <= bounds(b)[0]
