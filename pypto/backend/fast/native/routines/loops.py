"""One pass over rows and columns that does the work of several vector instructions in registers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from pypto.backend.fast.native.ir import Value
from pypto.backend.fast.native.routines.arithmetic import Fold, compare, function_for
from pypto.backend.fast.native.routines.numbers import Element, convert
from pypto.backend.fast.native.routines.routine import LANES, Routine, RoutineWriter
from pypto.dialects.pto import BLOCK_BYTES

_LOOKAHEAD, _ROWS_AHEAD = 2048, 4
_BEYOND_THE_CACHES = 8 << 20
"""An output of this many bytes is not worth fetching before it is overwritten, nor keeping after."""


class Access(Enum):
    """How a row of an operand lies in memory."""

    CELLS = auto()
    BOXES = auto()
    """In runs of `LANES` elements, a given number of bytes apart."""
    BITS = auto()
    SINGLE = auto()
    """One element stands for all of it."""
    BLOCK = auto()
    """32 bytes repeat along it."""


class Memory(NamedTuple):
    """Its arguments are a base, an offset, the bytes between rows, and those between runs or of the array in GM."""

    access: Access
    is_global: bool


class Node(NamedTuple):
    """One step of a loop, on the values of earlier ones."""

    action: str
    element: Element
    inputs: tuple[int, ...] = ()
    detail: Any = None
    memory: Memory | None = None


@dataclass(frozen=True)
class FusedLoop(Routine):
    """Its arguments are the rows and columns, and then those of each node in turn. Loads come before any store."""

    nodes: tuple[Node, ...]
    is_ragged: bool
    """Whether a row may end within a vector."""

    def write(self, f: RoutineWriter) -> None:
        _LoopWriter(f, self).write()


class _LoopWriter:
    def __init__(self, f: RoutineWriter, loop: FusedLoop):
        self.f, self.nodes, self.is_ragged = f, loop.nodes, loop.is_ragged
        self.rows, self.cols = f.numbers(2)
        f.require(self.rows.compare("sgt", 0) & self.cols.compare("sgt", 0))
        self.arguments = [self._take_arguments(node) for node in self.nodes]
        self._lookahead: dict[int, Value] = {}
        self._streams: dict[int, Value] = {}
        for n, node in enumerate(self.nodes):
            if node.memory is not None and node.memory.is_global:
                self._plan_traffic(n, node)
        self.folds = {n: Fold(node.detail, node.element) for n, node in enumerate(self.nodes) if "fold" in node.action}

    def _take_arguments(self, node: Node) -> list[Value]:
        if node.memory is not None:
            return [
                self.f.pointer(),
                *self.f.numbers(1 + (node.memory.access is Access.BOXES or node.memory.is_global)),
            ]
        if node.action != "scalar":
            return []
        number, element = self.f.number(), node.element
        if element.is_float:
            return [element.encode(number.view("double").cast("fptrunc", "float")).splat(LANES)]
        return [number.resize(element.bits, True).splat(LANES)]

    def _plan_traffic(self, n: int, node: Node) -> None:
        """A core takes GM a tile at a time, in pieces too short for the processor to see what comes next."""
        _, stride, size = self.arguments[n]
        length = self.cols * (node.element.bits // 8)
        is_long = length.compare("sge", _LOOKAHEAD) | length.compare("eq", stride)
        self._lookahead[n] = is_long.choose(_LOOKAHEAD, stride * _ROWS_AHEAD)
        if node.action == "store" and not self.f.machine.is_arm:
            self._streams[n] = is_long & size.compare("sge", _BEYOND_THE_CACHES)

    def write(self) -> None:
        self._write_loops()
        for streams in self._streams.values():
            with self.f.when(streams):
                self.f.call("llvm.x86.sse.sfence", "void", 0)

    def _write_loops(self) -> None:
        f = self.f
        identities = [f.constant(fold.scalar, fold.identity, LANES) for fold in self.folds.values()]
        if any(node.action == "fold columns" for node in self.nodes):
            for col, mask in self._vectors([]):
                with f.loop(0, self.rows, carried=identities) as rows:
                    rows.values = self._step(rows.index, self._row_starts(rows.index), col, mask, rows.values)
                for (n, fold), total in zip(self.folds.items(), rows.values, strict=True):
                    self._store(n, self.arguments[n][0], col, fold.leave(total), mask)
            return
        with f.loop(0, self.rows) as rows:
            starts, totals = self._row_starts(rows.index), identities
            for col, mask in self._vectors(totals):
                totals[:] = self._step(rows.index, starts, col, mask, totals)
            for (n, fold), total in zip(self.folds.items(), totals, strict=True):
                starts[n].store(fold.leave(fold.across(total)))

    def _vectors(self, carried: list[Value]) -> Iterator[tuple[Value, Value | None]]:
        """The first column and the mask for each copy of the body, which updates `carried`."""
        f, cols = self.f, self.cols
        if not self.is_ragged or f.machine.has_masks:
            with f.loop(0, cols, LANES, carried) as loop:
                carried[:] = loop.values
                yield loop.index, f.first_lanes(cols - loop.index, LANES) if self.is_ragged else None
                loop.values = carried
            return
        whole = cols & -LANES
        with f.when(whole.compare("sgt", 0), carried), f.loop(0, whole, LANES, carried) as loop:
            carried[:] = loop.values
            yield loop.index, None
            loop.values = carried
        with f.when(whole.compare("slt", cols), carried):
            yield whole, f.first_lanes(cols - whole, LANES)

    def _row_starts(self, row: Value) -> dict[int, Value]:
        """Where the row starts in each operand, or for one that does not vary along it, its value."""
        starts = {}
        for n, node in enumerate(self.nodes):
            if node.memory is not None:
                start, scalar = self.arguments[n][0] + row * self.arguments[n][1], f"i{node.element.bits}"
                if node.action == "load" and node.memory.access is Access.SINGLE:
                    start = start.load(scalar).splat(LANES)
                elif node.memory.access is Access.BLOCK:
                    period = 8 * BLOCK_BYTES // node.element.bits
                    start = start.load(scalar, period).shuffle(lane % period for lane in range(LANES))
                starts[n] = start
        return starts

    def _step(
        self, row: Value, starts: dict[int, Value], col: Value, mask: Value | None, totals: list[Value]
    ) -> list[Value]:
        values: dict[int, Value] = {}
        running = dict(zip(self.folds, totals, strict=True))
        for n, node in enumerate(self.nodes):
            inputs = [values[number] for number in node.inputs]
            if node.action == "load":
                values[n] = self._load(n, starts[n], col, mask)
            elif node.action == "store":
                self._store(n, starts[n], col, inputs[0], mask)
            elif fold := self.folds.get(n):
                total = fold.combine(running[n], fold.enter(inputs[0]))
                running[n] = total if mask is None else mask.choose(total, running[n])
            elif node.action == "scalar":
                values[n] = self.arguments[n][0]
            else:
                values[n] = self._compute(node, inputs, row, col)
        return list(running.values())

    def _compute(self, node: Node, inputs: list[Value], row: Value, col: Value) -> Value:
        element = node.element
        match node.action:
            case "row":
                return row.resize(element.bits, True).splat(LANES)
            case "column":
                steps = self.f.vector("i32", range(LANES)).resize(element.bits, True)
                return col.resize(element.bits, True).splat(LANES) + steps
            case "convert":
                source, mode, saturates = node.detail
                return convert(inputs[0], source, element, mode, saturates)
            case "compare":
                return compare(element.decode(inputs[0]), element.decode(inputs[1]), node.detail, element)
            case "select":
                return inputs[0].choose(inputs[1], inputs[2])
        function = function_for(node.action, element, self.f.machine)
        assert function is not None
        return element.encode(function(*map(element.decode, inputs)))

    def _address(self, n: int, start: Value, col: Value) -> Value:
        node = self.nodes[n]
        assert node.memory is not None
        if node.memory.access is Access.BOXES:
            return start + col.binary("udiv", LANES) * self.arguments[n][2]
        return start + (col >> 3 if node.memory.access is Access.BITS else col * (node.element.bits // 8))

    def _load(self, n: int, start: Value, col: Value, mask: Value | None) -> Value:
        _, element, _, _, memory = self.nodes[n]
        assert memory is not None
        if start.lanes:
            return start
        address = self._address(n, start, col)
        if memory.access is Access.BITS:
            return address.load(f"i{LANES}").view("i1", LANES)
        # On chip the lanes beyond a row may be read. Some values there are slow to compute on, though.
        if memory.is_global:
            (address + self._lookahead[n]).prefetch()
        is_masked = memory.is_global or self.f.machine.has_masks
        return address.load(f"i{element.bits}", LANES, mask if is_masked else None)

    def _store(self, n: int, start: Value, col: Value, value: Value, mask: Value | None) -> None:
        memory, address = self.nodes[n].memory, self._address(n, start, col)
        assert memory is not None
        if memory.access is Access.BITS:
            value = (value if mask is None else value & mask).view("i8", LANES // 8)
            mask = mask and mask.shuffle(range(0, LANES, 8))
        if not memory.is_global:
            self.f.store_on_chip(address, value, mask)
            return
        if (streams := self._streams.get(n)) is None:
            address.store(value, mask)
            return
        streams &= (address.cast("ptrtoint", "i64") & 15).compare("eq", 0)
        if mask is not None:
            streams &= (self.cols - col).compare("sge", LANES)
        with self.f.when(streams):
            address.stream(value)
        with self.f.when(streams ^ 1):
            (address + self._lookahead[n]).prefetch()
            address.store(value, mask)
