"""Writes `pto` text from Python, one line for each call. It schedules nothing: addresses and flags are the caller's."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

_LAYOUTS = {
    "vec": "vec, {}",
    "column": "vec, {}, blayout=col_major",
    "mat": "mat, {}, blayout=col_major, slayout=row_major",
    "transposed mat": "mat, {}, blayout=row_major, slayout=col_major",
    "left": "left, {}, blayout=row_major, slayout=row_major",
    "right": "right, {}, blayout=row_major, slayout=col_major",
    "acc": "acc, {}, blayout=col_major, slayout=row_major, fractal=1024",
}


@dataclass(frozen=True)
class Value:
    name: str
    type: str


def _arithmetic(op: str) -> tuple[Callable[[Index, Number], Number], ...]:
    """An operator of `Index`, and its reflection."""
    return (lambda a, b: a.writer.binary(op, a, b)), (lambda a, b: a.writer.binary(op, b, a))


@dataclass(frozen=True)
class Index(Value):
    """A number that is known only at run time. Arithmetic on it writes `arith` ops."""

    writer: Writer

    __add__ = __radd__ = _arithmetic("addi")[0]
    __mul__ = __rmul__ = _arithmetic("muli")[0]
    __sub__, __rsub__ = _arithmetic("subi")
    __floordiv__, __rfloordiv__ = _arithmetic("divsi")
    __mod__, __rmod__ = _arithmetic("remsi")


Number = int | Index


@dataclass(frozen=True)
class Flag:
    source: str
    destination: str
    event: int = 0

    def __str__(self) -> str:
        return f"[<PIPE_{self.source}>, <PIPE_{self.destination}>, <EVENT_ID{self.event}>]"


class Slot(NamedTuple):
    """A buffer that one pipe fills and another empties."""

    address: int
    filled: Flag
    free: Flag

    @staticmethod
    def ring(producer: str, consumer: str, address: int, size: int, count: int, first_event: int = 0) -> list[Slot]:
        events = enumerate(range(first_event, first_event + count))
        return [
            Slot(address + number * size, Flag(producer, consumer, event), Flag(consumer, producer, event))
            for number, event in events
        ]


class Writer:
    """The body of one device function."""

    def __init__(self) -> None:
        self._preamble: list[str] = []
        self._lines: list[str] = []
        self._scopes: list[dict[str, str]] = [{}]
        """For each open block, the name of each value that it has computed."""
        self._numbers = itertools.count()

    def function(self, name: str, pointers: Sequence[Value], kind: str) -> str:
        parameters = ", ".join(f"{pointer.name}: {pointer.type}" for pointer in pointers)
        head = f"func.func @{name}({parameters}) attributes {{pto.kernel_kind = #pto.kernel_kind<{kind}>}} {{"
        return "\n".join([head, *self._preamble, *self._lines, "  return", "}", ""])

    def line(self, text: str) -> None:
        self._lines.append("  " * len(self._scopes) + text)

    def _define(self, text: str, hint: str, constant: bool = False) -> str:
        """The name of what `text` computes. A constant goes to the top of the function."""
        if known := next((scope[text] for scope in self._scopes if text in scope), None):
            return known
        name = self._scopes[0 if constant else -1][text] = f"%{hint}_{next(self._numbers)}"
        if constant:
            self._preamble.append(f"  {name} = {text}")
        else:
            self.line(f"{name} = {text}")
        return name

    # Scalars

    def constant(self, number: float, type: str = "index") -> Value:
        literal = f"{number:.9e}" if isinstance(number, float) else number
        return Value(self._define(f"arith.constant {literal} : {type}", "c", constant=True), type)

    def _value(self, operand: int | Value) -> Value:
        return operand if isinstance(operand, Value) else self.constant(operand)

    def _names(self, *operands: int | Value) -> str:
        return ", ".join(self._value(operand).name for operand in operands)

    def _index(self, text: str, hint: str = "i") -> Index:
        return Index(self._define(text, hint), "index", self)

    def binary(self, op: str, a: Number, b: Number) -> Number:
        if b == {"addi": 0, "subi": 0, "muli": 1, "divsi": 1}.get(op):
            return a
        return 0 if (op, b) == ("remsi", 1) else self._index(f"arith.{op} {self._names(a, b)} : index")

    def min(self, a: Number, b: Number) -> Number:
        return min(a, b) if isinstance(a, int) and isinstance(b, int) else self.binary("minsi", a, b)

    def compare(self, a: Number, predicate: str, b: Number) -> Value:
        return Value(self._define(f"arith.cmpi {predicate}, {self._names(a, b)} : index", "test"), "i1")

    def select(self, condition: Value, a: Number, b: Number) -> Index:
        return self._index(f"arith.select {self._names(condition, a, b)} : index")

    def core(self, query: str = "get_block_idx") -> Index:
        return self._index(f"arith.index_cast {self._define(f'pto.{query}', 'core')} : i64 to index", "core")

    # Control flow

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.line(head + " {")
        self._scopes.append({})
        yield
        self._scopes.pop()
        self.line("}")

    @contextmanager
    def loop(self, hint: str, start: Number, stop: Number, step: int = 1) -> Iterator[Index]:
        index = Index(f"%{hint}_{next(self._numbers)}", "index", self)
        with self.block(f"scf.for {index.name} = {self._names(start)} to {self._names(stop)} step {self._names(step)}"):
            yield index

    def if_less(self, a: Number, b: Number) -> Iterator[None]:
        """The body of a `for` over this runs if `a < b`. It is left out if that is known to be false."""
        if isinstance(a, int) and isinstance(b, int):
            yield from [None] * (a < b)
            return
        with self.block(f"scf.if {self.compare(a, 'slt', b).name}"):
            yield

    def unrolled(self, hint: str, start: int, stop: Number, copies: int) -> Iterator[Number]:
        """Like `range`, as a loop whose body the caller writes `copies` times, so that each copy has its own slots."""
        if isinstance(stop, int):
            rolled = (stop - start) // copies * copies if stop - start >= 2 * copies else 0
            if rolled:
                with self.loop(hint, start, start + rolled, copies) as index:
                    yield from (index + copy for copy in range(copies))
            yield from range(start + rolled, stop)
            return
        with self.loop(hint, start, stop, copies) as index:
            yield index
            for copy in range(1, copies):
                for _ in self.if_less(index + copy, stop):
                    yield index + copy

    # Memory

    def view(self, pointer: Value, shape: Sequence[int], strides: Sequence[int], layout: str = "nd") -> Value:
        type = f"!pto.tensor_view<{'?x' * len(shape)}{_element(pointer)}>"
        text = (
            f"pto.make_tensor_view {pointer.name}, shape = [{self._names(*shape)}], "
            f"strides = [{self._names(*strides)}] {{layout = #pto.layout<{layout}>}} : {type}"
        )
        return Value(self._define(text, pointer.name[1:], constant=True), type)

    def window(self, view: Value, offsets: Sequence[Number], sizes: Sequence[Number]) -> Value:
        type = f"!pto.partition_tensor_view<{_shape(sizes)}x{_element(view)}>"
        text = (
            f"pto.partition_view {view.name}, offsets = [{self._names(*offsets)}], "
            f"sizes = [{self._names(*sizes)}] : {view.type} -> {type}"
        )
        return Value(self._define(text, "window"), type)

    def tile(
        self, role: str, address: Number, element: str, shape: tuple[int, int], valid: Sequence[Number] | None = None
    ) -> Value:
        valid = valid or shape
        type = f"!pto.tile_buf<{_LAYOUTS[role].format(f'{_shape(shape)}x{element}, valid={_shape(valid)}')}>"
        clauses = "".join(
            f" valid_{axis} = {extent.name}"
            for axis, extent in zip(("row", "col"), valid, strict=True)
            if isinstance(extent, Index)
        )
        if isinstance(address, Index):
            start = self._define(f"arith.index_cast {address.name} : index to i64", "at")
        else:
            start = self.constant(address, "i64").name
        text, constant = f"pto.alloc_tile addr = {start}{clauses} : {type}", isinstance(address, int) and not clauses
        return Value(self._define(text, role.split()[-1], constant), type)

    # Instructions and sync

    def op(self, name: str, dst: Value, *sources: int | Value, attributes: str = "") -> None:
        types = ", ".join(self._value(source).type for source in sources)
        ins, outs = f"ins({self._names(*sources)} : {types})", f"outs({dst.name} : {dst.type})"
        self.line(f"pto.{name} {ins} {outs}" + (f" {{{attributes}}}" if attributes else ""))

    def set(self, *flags: Flag) -> None:
        for flag in flags:
            self.line(f"pto.set_flag{flag}")

    def wait(self, *flags: Flag) -> None:
        for flag in flags:
            self.line(f"pto.wait_flag{flag}")

    def barrier(self, pipe: str) -> None:
        self.line(f"pto.barrier <PIPE_{pipe}>")

    def signal(self, pipe: str, semaphore: int) -> None:
        self.line(f"pto.sync.set <PIPE_{pipe}>, {semaphore}")

    def await_signal(self, pipe: str, semaphore: int) -> None:
        self.line(f"pto.sync.wait <PIPE_{pipe}>, {semaphore}")


def _shape(extents: Sequence[Number]) -> str:
    return "x".join("?" if isinstance(extent, Index) else str(extent) for extent in extents)


def _element(value: Value) -> str:
    """Of a pointer or a view."""
    return value.type.removesuffix(">").replace("<", "x").split("x")[-1]
