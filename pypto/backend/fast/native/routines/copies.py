"""Copies between any two layouts: by rows or by columns, plain or in boxes; and by indices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pypto.backend.fast.native.ir import Value
from pypto.backend.fast.native.routines.numbers import Element
from pypto.backend.fast.native.routines.routine import LANES, Routine, RoutineWriter
from pypto.dialects.pto import BLOCK_BYTES

_LINES_AT_ONCE = 8
"""Rows of a matrix often share a set of the cache, which holds this many."""


class Lines:
    """An operand as lines, which are its rows or its columns. They come in bands of 16, and in runs of 32 bytes."""

    def __init__(self, f: RoutineWriter):
        self.start = f.pointer()
        self.band_stride, self.stride, self.run_stride = f.numbers(3)

    def line(self, index: Value) -> Value:
        return self.start + (index.binary("udiv", LANES) * self.band_stride + (index & LANES - 1) * self.stride)

    def byte(self, line: Value, offset: Value) -> Value:
        return line + (offset.binary("udiv", BLOCK_BYTES) * self.run_stride + (offset & BLOCK_BYTES - 1))

    def steps(self, count: int) -> list[Value]:
        """The offsets of the first lines from one that starts a band, or lies `count` lines into it."""
        return [self.band_stride * (n // LANES) + self.stride * (n % LANES) for n in range(count)]


@dataclass(frozen=True)
class Copy(Routine):
    """Its arguments: the lines, the bytes of one, both operands, and a number of repeats with each operand's step."""

    is_in_boxes: bool
    """Both operands are, so that the runs of neighbouring lines follow one another."""

    def write(self, f: RoutineWriter) -> None:
        count, length = f.numbers(2)
        source, target = Lines(f), Lines(f)
        repeats, source_step, target_step = f.numbers(3)
        f.require(count.compare("sgt", 0) & length.compare("sgt", 0) & repeats.compare("sgt", 0))
        whole, together = length & -BLOCK_BYTES, count & -_LINES_AT_ONCE

        def copy_runs(first: Value, lines: int) -> None:
            starts = [source.line(first), target.line(first)]
            with f.when(whole.compare("sgt", 0)), f.loop(0, whole, BLOCK_BYTES, starts) as runs:
                here, there = runs.values
                if self.is_in_boxes:
                    there.store(here.load("i64", lines * BLOCK_BYTES // 8))
                for line in range(0 if self.is_in_boxes else lines):
                    (there + target.stride * line).store((here + source.stride * line).load("i64", BLOCK_BYTES // 8))
                runs.values = [here + source.run_stride, there + target.run_stride]

        with f.loop(0, repeats, carried=[source.start, target.start]) as planes:
            source.start, target.start = planes.values
            with f.each(0, together, _LINES_AT_ONCE) as first:
                copy_runs(first, _LINES_AT_ONCE)
            with f.each(together, count) as first:
                copy_runs(first, 1)
            with f.when(whole.compare("slt", length)), f.loop(0, count) as lines:
                here, there = (side.byte(side.line(lines.index), whole) for side in (source, target))
                if f.machine.has_masks:
                    mask = f.first_lanes(length - whole, BLOCK_BYTES)
                    there.store(here.load("i8", BLOCK_BYTES, mask), mask)
                else:
                    with f.loop(0, length - whole) as rest:
                        (there + rest.index).store((here + rest.index).load("i8"))
            planes.values = [source.start + source_step, target.start + target_step]


def dealt(vectors: Sequence[Value]) -> list[Value]:
    """The elements of some vectors, taken in order and dealt to as many new ones in turn."""
    lanes, vectors = vectors[0].lanes, list(vectors)
    for _ in range(len(vectors).bit_length() - 1):
        pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
        vectors = [a.shuffle(range(first, 2 * lanes, 2), b) for first in (0, 1) for a, b in pairs]
    return vectors


@dataclass(frozen=True)
class TransposingCopy(Routine):
    """Its arguments: the lines of the source, the elements of one, and both operands."""

    itemsize: int

    def write(self, f: RoutineWriter) -> None:
        count, length = f.numbers(2)
        source, target = Lines(f), Lines(f)
        f.require(count.compare("sgt", 0) & length.compare("sgt", 0))
        size, scalar, side = self.itemsize, f"i{8 * self.itemsize}", BLOCK_BYTES // self.itemsize
        whole_count, whole_length = count & -side, length & -side
        with f.each(0, whole_count, side) as line, f.each(0, whole_length, side) as element:
            here, there = source.byte(source.line(line), element * size), target.byte(target.line(element), line * size)
            square = dealt([(here + step).load(scalar, side) for step in source.steps(side)])
            for step, vector in zip(target.steps(side), square, strict=True):
                (there + step).store(vector)
        with f.loop(0, count) as lines:
            line = lines.index
            here, there = source.line(line), target.byte(target.start, line * size)
            target.start = there
            with f.each(line.compare("slt", whole_count).choose(whole_length, 0), length) as element:
                target.line(element).store(source.byte(here, element * size).load(scalar))


@dataclass(frozen=True)
class Gather(Routine):
    """Its arguments: rows and columns; a table, its bytes, and a number to add to each index; the indices and the
    result, each with the bytes between its rows. It declines if any index is outside the table.
    """

    itemsize: int
    index: Element

    def write(self, f: RoutineWriter) -> None:
        rows, cols = f.numbers(2)
        table, count, first = f.pointer(), f.number().binary("udiv", self.itemsize), f.number()
        indices, index_stride, result, stride = f.pointer(), f.number(), f.pointer(), f.number()
        # The result may lie over the indices, so all of them are looked at first.
        for is_checking in (True, False):
            with f.each(0, rows) as row, f.each(0, cols) as col:
                raw = (indices + (row * index_stride + col * (self.index.bits // 8))).load(f"i{self.index.bits}")
                index = raw.resize(64, self.index.is_signed) + first
                if is_checking:
                    f.require(index.compare("ult", count))
                else:
                    value = (table + index * self.itemsize).load(f"i{8 * self.itemsize}")
                    (result + (row * stride + col * self.itemsize)).store(value)
