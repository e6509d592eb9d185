"""Writes LLVM IR as text, which is several times as quick as llvmlite's builder, and needs no import of it."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

_FLOAT_BITS = {"half": 16, "float": 32, "double": 64}
ENTRY = "entry_point"
"""The name of every function. Each is compiled and linked by itself."""


def _type(scalar: str, lanes: int) -> str:
    return f"<{lanes} x {scalar}>" if lanes else scalar


def _literal(scalar: str, number: float) -> str:
    if scalar == "float":
        (number,) = struct.unpack("f", struct.pack("f", number))
    if scalar in _FLOAT_BITS:
        return "0x" + struct.pack(">d", number).hex()
    half = 1 << int(scalar[1:]) - 1
    return str((int(number) + half) % (2 * half) - half)


class Value:
    """A scalar, or with `lanes` a vector. Python numbers in arithmetic take the other operand's type."""

    __slots__ = ("function", "lanes", "scalar", "text", "type")

    def __init__(self, function: Function, scalar: str, lanes: int, text: str):
        self.function, self.scalar, self.lanes, self.text = function, scalar, lanes, text
        self.type = _type(scalar, lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    @property
    def is_float(self) -> bool:
        return self.scalar in _FLOAT_BITS

    @property
    def bits(self) -> int:
        return _FLOAT_BITS.get(self.scalar) or int(self.scalar[1:])

    def like(self, other: Operand) -> Value:
        return other if isinstance(other, Value) else self.function.constant(self.scalar, other, self.lanes)

    def _derive(self, text: str, scalar: str | None = None, lanes: int | None = None) -> Value:
        return self.function.define(scalar or self.scalar, self.lanes if lanes is None else lanes, text)

    def binary(self, opcode: str, other: Operand) -> Value:
        return self._derive(f"{opcode} {self}, {self.like(other).text}")

    def __add__(self, other: Operand) -> Value:
        if self.scalar == "ptr":
            offset = other if isinstance(other, Value) else f"i64 {other}"
            return self._derive(f"getelementptr i8, {self}, {offset}") if other != 0 else self
        return self.binary("fadd" if self.is_float else "add", other)

    def __sub__(self, other: Operand) -> Value:
        return self.binary("fsub" if self.is_float else "sub", other)

    def __mul__(self, other: Operand) -> Value:
        return self.binary("fmul" if self.is_float else "mul", other)

    def __truediv__(self, other: Operand) -> Value:
        return self.binary("fdiv", other)

    def __neg__(self) -> Value:
        return self._derive(f"fneg {self}") if self.is_float else self.like(0) - self

    def __and__(self, other: Operand) -> Value:
        return self.binary("and", other)

    def __or__(self, other: Operand) -> Value:
        return self.binary("or", other)

    def __xor__(self, other: Operand) -> Value:
        return self.binary("xor", other)

    def __lshift__(self, other: Operand) -> Value:
        return self.binary("shl", other)

    def __rshift__(self, other: Operand) -> Value:
        """Fills with zeros."""
        return self.binary("lshr", other)

    def compare(self, predicate: str, other: Operand) -> Value:
        return self._derive(f"{'fcmp' if self.is_float else 'icmp'} {predicate} {self}, {self.like(other).text}", "i1")

    def is_nan(self) -> Value:
        return self.compare("uno", 0)

    def choose(self, then: Operand, otherwise: Operand) -> Value:
        model = then if isinstance(then, Value) else otherwise
        assert isinstance(model, Value)
        return model._derive(f"select {self}, {model.like(then)}, {model.like(otherwise)}")

    def cast(self, opcode: str, scalar: str) -> Value:
        return self._derive(f"{opcode} {self} to {_type(scalar, self.lanes)}", scalar)

    def view(self, scalar: str, lanes: int | None = None) -> Value:
        """The same bits."""
        type = _type(scalar, self.lanes if lanes is None else lanes)
        return self if type == self.type else self._derive(f"bitcast {self} to {type}", scalar, lanes)

    def resize(self, bits: int, is_signed: bool) -> Value:
        if bits == self.bits:
            return self
        return self.cast("trunc" if bits < self.bits else "sext" if is_signed else "zext", f"i{bits}")

    def intrinsic(self, name: str, *others: Operand) -> Value:
        """One of LLVM's whose operands and result all have this type."""
        return self.function.call(f"llvm.{name}.{self.mangled}", self.scalar, self.lanes, self, *map(self.like, others))

    @property
    def mangled(self) -> str:
        return f"v{self.lanes}" * bool(self.lanes) + f"{'f' if self.is_float else 'i'}{self.bits}"

    def shuffle(self, indices: Iterable[int], other: Value | None = None) -> Value:
        order = self.function.vector("i32", indices)
        return self._derive(f"shufflevector {self}, {other or f'{self.type} poison'}, {order}", lanes=order.lanes)

    def splat(self, lanes: int) -> Value:
        type = _type(self.scalar, lanes)
        first = self._derive(f"insertelement {type} poison, {self}, i32 0", lanes=lanes)
        return first._derive(f"shufflevector {first}, {type} poison, <{lanes} x i32> zeroinitializer")

    def lane(self, index: int) -> Value:
        return self._derive(f"extractelement {self}, i32 {index}", lanes=0)

    def halves(self) -> tuple[Value, Value]:
        return self.shuffle(range(self.lanes // 2)), self.shuffle(range(self.lanes // 2, self.lanes))

    def join(self, other: Value) -> Value:
        return self.shuffle(range(2 * self.lanes), other)

    # Of a pointer. Nothing is taken to be aligned.

    def load(self, scalar: str, lanes: int = 0, mask: Value | None = None) -> Value:
        if mask is None:
            return self._derive(f"load {_type(scalar, lanes)}, {self}, align 1", scalar, lanes)
        zeros, one = self.function.constant(scalar, 0, lanes), self.function.constant("i32", 1)
        return self.function.call(f"llvm.masked.load.{zeros.mangled}.p0", scalar, lanes, self, one, mask, zeros)

    def prefetch(self) -> None:
        """Any address will do."""
        reads, to_every_cache, data = (self.function.constant("i32", number) for number in (0, 3, 1))
        self.function.call("llvm.prefetch.p0", "void", 0, self, reads, to_every_cache, data)

    def stream(self, value: Value) -> None:
        """Store past the caches, at a multiple of 16 bytes."""
        self.function.emit(f"store {value}, {self}, align 16, !nontemporal !{{i32 1}}")

    def store(self, value: Value, mask: Value | None = None) -> None:
        if mask is None:
            self.function.emit(f"store {value}, {self}, align 1")
        else:
            one = self.function.constant("i32", 1)
            self.function.call(f"llvm.masked.store.{value.mangled}.p0", "void", 0, value, self, one, mask)


Operand = Value | int | float


class Loop:
    """`values` are the carried values: at the start of a trip until the body sets them, and the last ones after."""

    def __init__(self, index: Value, values: list[Value]):
        self.index, self.values = index, values


class Function:
    def __init__(self, result: str, *parameters: str):
        self.parameters = [Value(self, type, 0, f"%p{number}") for number, type in enumerate(parameters)]
        self._lines = [f"define {result} @{ENTRY}({', '.join(map(str, self.parameters))}) #0 {{", "start:"]
        self._declarations: dict[str, str] = {}
        self._names = 0
        self._block = "start"

    def text(self) -> str:
        attributes = 'attributes #0 = { nounwind "min-legal-vector-width"="512" "no-jump-tables"="true" }'
        return "\n".join([*self._lines, "}", *self._declarations.values(), attributes])

    def constant(self, scalar: str, number: float, lanes: int = 0) -> Value:
        text = _literal(scalar, number)
        return Value(self, scalar, lanes, f"splat ({scalar} {text})" if lanes else text)

    def vector(self, scalar: str, numbers: Iterable[int]) -> Value:
        items = [f"{scalar} {number}" for number in numbers]
        return Value(self, scalar, len(items), f"<{', '.join(items)}>")

    def emit(self, text: str) -> None:
        self._lines.append(text)

    def define(self, scalar: str, lanes: int, text: str) -> Value:
        name = "%" + self.new_label()
        self._lines.append(f"{name} = {text}")
        return Value(self, scalar, lanes, name)

    def call(self, name: str, scalar: str, lanes: int, *arguments: Value) -> Value:
        type = _type(scalar, lanes)
        self._declarations[name] = f"declare {type} @{name}({', '.join(argument.type for argument in arguments)})"
        text = f"call {type} @{name}({', '.join(map(str, arguments))})"
        if scalar != "void":
            return self.define(scalar, lanes, text)
        self.emit(text)
        return Value(self, scalar, 0, "")

    def new_label(self) -> str:
        self._names += 1
        return f"v{self._names}"

    def begin(self, label: str) -> None:
        self._lines.append(f"{label}:")
        self._block = label

    def jump(self, label: str) -> None:
        self._lines.append(f"br label %{label}")

    def branch(self, condition: Value, then: str, otherwise: str) -> None:
        self._lines.append(f"br {condition}, label %{then}, label %{otherwise}")

    @contextmanager
    def when(self, condition: Value, carried: list[Value] | None = None) -> Iterator[None]:
        """The body may replace the items of `carried`, which afterwards hold the values of the path taken."""
        then, end, origin, before = self.new_label(), self.new_label(), self._block, list(carried or ())
        self.branch(condition, then, end)
        self.begin(then)
        yield
        last = self._block
        self.jump(end)
        self.begin(end)
        if carried:
            carried[:] = [
                self.define(old.scalar, old.lanes, f"phi {old.type} [{old.text}, %{origin}], [{new.text}, %{last}]")
                for old, new in zip(before, carried, strict=True)
            ]

    @contextmanager
    def loop(
        self, start: Value | int, stop: Value | int, step: int = 1, carried: Sequence[Value] = ()
    ) -> Iterator[Loop]:
        """It makes at least one trip."""
        head, end, origin = self.new_label(), self.new_label(), self._block
        first = [self.constant("i64", 0).like(start), *carried]
        self.jump(head)
        self.begin(head)
        phis = len(self._lines)
        index, *values = (self.define(value.scalar, value.lanes, "") for value in first)
        yield (loop := Loop(index, values))
        following = [index + step, *loop.values]
        self.branch(following[0].compare("slt", stop), head, end)
        for line, (old, new) in enumerate(zip(first, following, strict=True), phis):
            self._lines[line] += f"phi {old.type} [{old.text}, %{origin}], [{new.text}, %{self._block}]"
        self.begin(end)
