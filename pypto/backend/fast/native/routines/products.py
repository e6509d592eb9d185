"""Matrix products, from the cube's own layouts: the factors are widened once, and multiplied in blocks of registers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from pypto.backend.fast.native.ir import Value
from pypto.backend.fast.native.machine import Machine
from pypto.backend.fast.native.routines.copies import Lines, dealt
from pypto.backend.fast.native.routines.numbers import Element
from pypto.backend.fast.native.routines.routine import LANES, Routine, RoutineWriter
from pypto.dialects.pto import BLOCK_BYTES

_WORD = 4
"""The bytes of a widened element: an f32, or four i8 that one instruction sums."""
_VECTOR = _WORD * LANES
_DOT_PRODUCTS = {
    "avx512vnni": ("llvm.x86.avx512.vpdpbusd.512", 16),
    "avxvnni": ("llvm.x86.avx512.vpdpbusd.256", 8),
    "dotprod": ("llvm.aarch64.neon.sdot.v4i32.v16i8", 4),
}
_SIGN_BITS = 0x80808080
_EXACT_DEPTH = 2**24 // 128**2


def _dot_product(element: Element, machine: Machine) -> tuple[str, int] | None:
    found = (instruction for feature, instruction in _DOT_PRODUCTS.items() if feature in machine.features)
    return None if element.is_float else next(found, None)


def _block_of(machine: Machine) -> tuple[int, int]:
    """The rows and the boxes across whose sums stay in registers."""
    return (8, 2) if machine.has_masks else (6, 1)


def scratch_bytes(machine: Machine, rows: int, depth: int) -> tuple[int, int]:
    """At most what the widened factors take."""
    return rows * (depth * _WORD + _VECTOR), (depth + 1) * _block_of(machine)[1] * _VECTOR


@dataclass(frozen=True)
class Product(Routine):
    """Its arguments: m, k and n; the factors, as lines along k; the result, and an addend, each with the bytes between
    its rows and between its boxes; whether there is an addend; and room for each widened factor.
    """

    element: Element
    takes_rows: bool = False
    """The lines of the right factor run along n instead, one after another."""

    FIRST_FACTOR: ClassVar = 3

    def write(self, f: RoutineWriter) -> None:
        _ProductWriter(f, self.element, self.takes_rows).write()


class _ProductWriter:
    def __init__(self, f: RoutineWriter, element: Element, takes_rows: bool):
        self.f, self.element = f, element
        self._pack = self._pack_rows if takes_rows else self._pack_columns
        self.m, self.k, self.n = f.numbers(3)
        self.lhs, self.rhs = Lines(f), Lines(f)
        self.result, self.addend = ((f.pointer(), *f.numbers(2)) for _ in range(2))
        self.adds = f.number().compare("ne", 0)
        self.rows, self.panel = f.pointer(), f.pointer()
        self.dot = _dot_product(element, f.machine)
        self.is_biased = self.dot is not None and not f.machine.is_arm
        """x86 multiplies unsigned bytes by signed ones, so 128 is added to the left, and its share taken off again."""
        self.scalar = "i32" if self.dot else "float"
        self.height, self.width = _block_of(f.machine)
        self.per_run = 8 * BLOCK_BYTES // element.bits
        self.words_per_run = BLOCK_BYTES // _WORD if self.dot else self.per_run
        self.runs = (self.k + (self.per_run - 1)).binary("udiv", self.per_run)
        self.pitch = self.runs * (self.words_per_run * _WORD) + _VECTOR

    def write(self) -> None:
        f = self.f
        f.require(self.m.compare("sgt", 0) & self.k.compare("sgt", 0) & self.n.compare("sgt", 0))
        if not self.element.is_float and not self.dot:
            f.require(self.k.compare("sle", _EXACT_DEPTH))
        self._widen_rows()
        last_box = (self.n - 1).binary("udiv", LANES)
        with f.loop(0, last_box + 1, self.width) as panels:
            # Past an edge the last row or box is simply done again.
            with f.loop(0, self.width) as across:
                self._pack((panels.index + across.index).intrinsic("smin", last_box), across.index)
            boxes = [(panels.index + box).intrinsic("smin", last_box) for box in range(self.width)]
            with f.loop(0, self.m, self.height) as blocks:
                rows = [(blocks.index + row).intrinsic("smin", self.m - 1) for row in range(self.height)]
                self._put(rows, boxes)

    def _widened(self, raw: Value) -> Value:
        return self.element.decode(raw) if self.element.is_float else raw.resize(32, True).cast("sitofp", "float")

    def _widen_rows(self) -> None:
        f = self.f
        with f.loop(0, self.m) as rows:
            source, target = self.lhs.line(rows.index), self.rows + rows.index * self.pitch
            with f.loop(0, self.runs) as runs:
                run = (source + runs.index * self.lhs.run_stride).load(f"i{self.element.bits}", self.per_run)
                words = self._widened(run) if not self.dot else run ^ 0x80 if self.is_biased else run
                (target + runs.index * (self.words_per_run * _WORD)).store(words)

    def _pack_columns(self, box: Value, position: Value) -> None:
        """Lay 16 columns of the right factor into the panel: first what sums start from, then a vector for each k."""
        f, bits, step = self.f, self.element.bits, self.width * _VECTOR
        source, target = self.rhs.start + box * self.rhs.band_stride, self.panel + position * _VECTOR
        with f.loop(0, self.runs, carried=[f.constant("i32", 0, LANES)]) as runs:
            here, there = source + runs.index * self.rhs.run_stride, target + runs.index * (self.words_per_run * step)
            words = dealt([(here + offset).load("i32", LANES) for offset in range(0, LANES * BLOCK_BYTES, _VECTOR)])
            if self.dot:
                words = self._without_excess(words, self.k - runs.index * self.per_run)
                for word in words if self.is_biased else ():
                    runs.values = [self._accumulate(runs.values[0], word.like(_SIGN_BITS), word)]
            else:
                words = [self._widened((w >> shift).resize(bits, False)) for w in words for shift in range(0, 32, bits)]
            for number, word in enumerate(words, 1):
                (there + number * step).store(word)
        target.store(-runs.values[0])

    def _pack_rows(self, box: Value, position: Value) -> None:
        f, size, together = self.f, self.element.bits // 8, _WORD if self.dot else 1
        source, target = self.rhs.byte(self.rhs.start, box * (LANES * size)), self.panel + position * _VECTOR
        with f.loop(0, self.k, together, carried=[f.constant("i32", 0, LANES), target]) as rows:
            (excess, there), here = rows.values, source + rows.index * BLOCK_BYTES
            if self.dot:
                order = (row * BLOCK_BYTES + col for col in range(LANES) for row in range(together))
                kept = (f.constant("i64", 1) << (self.k - rows.index).intrinsic("smin", together) * 8) - 1
                word = here.load("i8", together * BLOCK_BYTES).shuffle(order).view("i32", LANES)
                word &= kept.resize(32, False).splat(LANES)
                excess = self._accumulate(excess, word.like(_SIGN_BITS), word) if self.is_biased else excess
            else:
                word = self._widened(here.load(f"i{self.element.bits}", LANES))
            rows.values = [excess, there + self.width * _VECTOR]
            rows.values[1].store(word)
        target.store(-rows.values[0])

    def _without_excess(self, words: list[Value], depth: Value) -> list[Value]:
        """The bytes beyond k as zeros."""
        f = self.f
        with f.when(depth.compare("slt", BLOCK_BYTES), words):
            kept = f.first_lanes(depth, BLOCK_BYTES).resize(8, True).view("i32", len(words))
            words[:] = [word & kept.shuffle([number] * LANES) for number, word in enumerate(words)]
        return words

    def _accumulate(self, total: Value, a: Value, b: Value) -> Value:
        if self.dot is None:
            return a.intrinsic("fma", b, total)
        name, lanes = self.dot
        if total.lanes > lanes:
            return Value.join(*map(self._accumulate, total.halves(), a.halves(), b.halves()))
        factors = (a, b) if self.is_biased else (a.view("i8", 4 * lanes), b.view("i8", 4 * lanes))
        return self.f.call(name, "i32", lanes, total, *factors)

    def _multiply(self, rows: list[Value]) -> list[Value]:
        f, step = self.f, self.width * _VECTOR
        starts = [self.rows + row * self.pitch for row in rows]
        initial = [(self.panel + box * _VECTOR).load(self.scalar, LANES) for box in range(self.width)]
        with f.loop(0, (self.k + 3) >> 2 if self.dot else self.k, carried=initial * self.height) as depth:
            vectors = self.panel + (depth.index + 1) * step
            right = [(vectors + box * _VECTOR).load(self.scalar, LANES) for box in range(self.width)]
            totals, depth.values = iter(depth.values), []
            for start in starts:
                left = (start + depth.index * _WORD).load(self.scalar).splat(LANES)
                depth.values += [self._accumulate(next(totals), left, vector) for vector in right]
        return depth.values if self.element.is_float or self.dot else [t.cast("fptosi", "i32") for t in depth.values]

    def _put(self, rows: list[Value], boxes: list[Value]) -> None:
        def addresses(start: Value, row_stride: Value, box_stride: Value) -> list[Value]:
            lines, offsets = [start + row * row_stride for row in rows], [box * box_stride for box in boxes]
            return [line + offset for line in lines for offset in offsets]

        f = self.f
        totals = self._multiply(rows)
        with f.when(self.adds, totals):
            totals[:] = [t + at.load(t.scalar, LANES) for t, at in zip(totals, addresses(*self.addend), strict=True)]
        masks = [f.first_lanes(self.n - box * LANES, LANES) for box in boxes]
        for total, address, mask in zip(totals, addresses(*self.result), masks * self.height, strict=True):
            f.store_on_chip(address, total, mask)
