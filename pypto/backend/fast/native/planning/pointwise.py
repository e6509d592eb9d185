"""Instructions as formulas for each cell, which can be fused into loops."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xdsl.dialects.builtin import f64, i64

from pypto.backend.fast.native.machine import Machine
from pypto.backend.fast.native.planning.places import GM, NotNative, Place, Places, Region
from pypto.backend.fast.native.planning.steps import (
    Address,
    Atom,
    Invocation,
    Occurrence,
    TileValue,
    bounds,
    from_word,
    to_word,
)
from pypto.backend.fast.native.routines.arithmetic import function_for
from pypto.backend.fast.native.routines.loops import Access
from pypto.backend.fast.native.routines.numbers import F32, I32, Element, converts
from pypto.dialects import pto
from pypto.dialects.elements import is_float, is_unsigned, numpy_dtype
from pypto.interpreter.buffer import as_element
from pypto.interpreter.instructions import scratch_operands
from pypto.interpreter.semantics.arithmetic import function_name
from pypto.interpreter.semantics.effect import mnemonic
from pypto.interpreter.semantics.fill import pad_value


@dataclass(eq=False)
class Term:
    """As a `loops.Node`. The detail of a load is its place, and that of a scalar its atom."""

    action: str
    element: Element
    inputs: Sequence[Term] = ()
    detail: Any = None


@dataclass(eq=False)
class Pointwise:
    """A step that gives `place` the value of `term`, or if that is a fold, its total."""

    occurrence: Occurrence
    extents: tuple[Atom, Atom]
    term: Term
    place: Place
    loads: Sequence[Term]
    condition: Atom
    checks: Sequence[Invocation]
    cells: int
    """At most."""
    live_after: frozenset[Region] = field(default_factory=frozenset)


def _element(tile: TileValue) -> Element:
    return Element.of(tile.layout.dtype)


class Formula:
    """Of one instruction."""

    def __init__(self, occurrence: Occurrence, places: Places, machine: Machine):
        assert isinstance(occurrence.op, pto.Instruction)
        self.occurrence, self.op, self.p, self.s, self.machine = occurrence, occurrence.op, places, places.s, machine
        pairs, scratch_at = zip(self.op.operands, occurrence.operands, strict=True), scratch_operands(self.op)
        self.operands = [pair for position, pair in enumerate(pairs) if position not in scratch_at]
        self.loads: list[Term] = []

    def step(self) -> Pointwise:
        op, values = self.op, [value for _, value in self.operands]
        dst = values[-1]
        if isinstance(op, pto.Move):
            return self._move(op, values)
        if isinstance(op, pto.Reduction):
            return self._reduction(op, *values)
        if isinstance(op, pto.Comparison):
            sources = [self._source(position, values[0]) for position in (0, 1)]
            term = self._typed("compare", _element(values[0]), sources, op.cmp_mode.data.value)
            return self._finish(values[0], term, self._mask(dst, values[0]))
        if isinstance(op, pto.Padding):
            dst = dst._replace(rows=dst.layout.rows.size, cols=dst.layout.cols.size)
            return self._finish(dst, self._padded(op, values[0], dst), self.p.cells(dst))
        if not isinstance(dst, TileValue):
            raise NotNative
        if isinstance(op, pto.TCiOp):
            dst = self.p.corner(dst, 1, dst.cols)
        return self._finish(dst, self._cell(values, dst), self.p.cells(dst))

    def _finish(self, domain: TileValue, term: Term, place: Place) -> Pointwise:
        extents, sizes = (domain.rows, domain.cols), (domain.layout.rows.size, domain.layout.cols.size)
        rows, cols = (min(bounds(extent)[1], size) for extent, size in zip(extents, sizes, strict=True))
        condition = self.s.all(*self.p.conditions)
        return Pointwise(self.occurrence, extents, term, place, self.loads, condition, self.p.checks, rows * cols)

    def _cell(self, values: list[Any], dst: TileValue) -> Term:
        op, element, count = self.op, _element(dst), len(values)
        match op:
            case pto.Elementwise() | pto.PartialBinary():
                sources = [self._source(position, dst) for position in range(count - (not op.READS_DST))]
                return self._apply("tpart" if isinstance(op, pto.PartialBinary) else "t", element, sources)
            case pto.RowBroadcast():
                return self._apply("trowexpand", element, [self._source(0, dst), self._row_operand(op, values[1], dst)])
            case pto.ColumnBroadcast():
                return self._apply("tcolexpand", element, [self._source(0, dst), self._per_column(values[1], dst)])
            case pto.TRowExpandOp():
                return self._per_row(values[0], dst)
            case pto.TColExpandOp():
                return self._per_column(values[0], dst)
            case pto.TCvtOp():
                mode, saturates = op.rmode.data.value.removeprefix("CAST_"), op.sat_mode.data is pto.SaturationMode.ON
                return self._convert(self._source(0, dst), element, mode, saturates)
            case pto.TExpandSOp():
                return self._source(0, dst)
            case pto.Selection():
                mask = self._load(self._mask(values[0], dst), element)
                return Term("select", element, [mask, self._source(1, dst), self._source(2, dst)])
            case pto.TCiOp() if not element.is_float:
                direction = "sub" if op.descending.value.data else "add"
                return self._typed(direction, element, [self._source(0, dst), Term("column", element)])
            case pto.TTriOp():
                above = Term("sub", I32, [Term("column", I32), Term("row", I32)])
                diagonal = Term("scalar", I32, detail=self.s.max(self.s.min(values[0], 2**30), -(2**30)))
                inside = Term("compare", I32, [above, diagonal], "ge" if op.upper.value.data else "le")
                return Term("select", element, [inside, self._constant(1, dst), self._constant(0, dst)])
            case pto.TQuantOp():
                scale, *offset = (self._per_row(tile, dst) for tile in values[1:-1])
                scaled = Term("mul", F32, [self._source(0, dst), scale])
                return self._convert(Term("add", F32, [scaled, *offset]) if offset else scaled, element, "RINT", True)
            case pto.TDequantOp():
                scale, shift = (self._per_row(tile, dst) for tile in values[1:-1])
                centred = Term("sub", F32, [self._convert(self._source(0, dst), F32, "RINT", False), shift])
                return Term("mul", F32, [centred, scale])
        raise NotNative

    def _load(self, place: Place, element: Element) -> Term:
        self.loads.append(Term("load", element, detail=place))
        return self.loads[-1]

    def _source(self, position: int, domain: TileValue) -> Term:
        """A tile with the domain's valid region, or a scalar as an element of it."""
        operand, value = self.operands[position]
        if isinstance(value, TileValue):
            self.p.require_valid(value, domain.rows, domain.cols)
            return self._load(self.p.cells(value._replace(rows=domain.rows, cols=domain.cols)), _element(value))
        if isinstance(value, int):
            return self._constant(from_word(value, operand.type), domain)
        element = _element(domain)
        if element.is_float and not is_float(operand.type):
            to_float = "uitofp" if is_unsigned(operand.type) else "sitofp"
            value = self.s.compute(lambda number: number.cast(to_float, "double").view("i64"), value)
        elif operand.type == f64 and element != F32:
            raise NotNative
        return self._typed("scalar", element, (), value)

    def _constant(self, number: float, like: TileValue) -> Term:
        element = _element(like)
        with np.errstate(all="ignore"):
            rounded = as_element(number, like.layout.dtype)
        word = to_word(float(rounded), f64) if element.is_float else to_word(int(rounded), i64)
        return self._typed("scalar", element, (), word)

    def _per_row(self, tile: TileValue, domain: TileValue) -> Term:
        return self._load(self.p.cells(self.p.corner(tile, domain.rows, 1), Access.SINGLE), _element(tile))

    def _per_column(self, tile: TileValue, domain: TileValue) -> Term:
        return self._load(self.p.cells(self.p.corner(tile, 1, domain.cols), repeats_row=True), _element(tile))

    def _row_operand(self, op: pto.RowBroadcast, tile: TileValue, domain: TileValue) -> Term:
        if tile.cols == 1 or not pto.tile_type(op.rhs).is_row_major:
            return self._per_row(tile, domain)
        period = pto.BLOCK_BYTES // tile.layout.dtype.itemsize
        if tile.layout.dtype.itemsize == 1:
            raise NotNative
        return self._load(self.p.cells(self.p.corner(tile, domain.rows, period), Access.BLOCK), _element(tile))

    def _mask(self, tile: TileValue, domain: TileValue) -> Place:
        per_element = 8 * tile.layout.dtype.itemsize
        cols = self.s.quotient(self.s.add(domain.cols, per_element - 1), per_element)
        return self.p.cells(self.p.corner(tile, domain.rows, cols), Access.BITS)

    def _typed(self, action: str, element: Element, inputs: Sequence[Term], detail: Any = None) -> Term:
        if not element.kind:
            raise NotNative
        return Term(action, element, inputs, detail)

    def _apply(self, prefix: str, element: Element, inputs: Sequence[Term]) -> Term:
        if function_for(name := function_name(self.op, prefix), element, self.machine) is None:
            raise NotNative
        return Term(name, element, inputs)

    def _convert(self, term: Term, element: Element, mode: str, saturates: bool) -> Term:
        if not converts(term.element, element, mode):
            raise NotNative
        return Term("convert", element, [term], (term.element, mode, saturates))

    def _reduction(self, op: pto.Reduction, src: TileValue, dst: TileValue) -> Pointwise:
        if op.GIVES_INDEX:
            raise NotNative
        s, by_rows = self.s, isinstance(op, pto.RowReduction)
        kept, folded, extent = (dst.rows, dst.cols, src.rows) if by_rows else (dst.cols, dst.rows, src.cols)
        self.p.require(s.equal(kept, extent), s.at_most(1, folded))
        action, name = "fold rows" if by_rows else "fold columns", mnemonic(op)[len("trow") :]
        term = self._typed(action, _element(src), [self._source(0, src)], name)
        if by_rows:
            return self._finish(src, term, self.p.cells(dst._replace(rows=extent, cols=1), Access.SINGLE))
        return self._finish(src, term, self.p.cells(dst._replace(rows=1, cols=extent)))

    def _padded(self, op: pto.Padding, src: TileValue, dst: TileValue) -> Term:
        if src.layout[2:] != dst.layout[2:]:
            raise NotNative
        padding = self._constant(pad_value(pto.tile_type(op.dst).pad, dst.layout.dtype), dst)
        term = self._load(self.p.cells(src._replace(rows=dst.rows, cols=dst.cols)), _element(src))
        for action, extent in (("row", src.rows), ("column", src.cols)):
            inside = Term("compare", I32, [Term(action, I32), Term("scalar", I32, detail=extent)], "lt")
            term = Term("select", padding.element, [inside, term, padding])
        return term

    def _move(self, op: pto.Move, values: list[Any]) -> Pointwise:
        if isinstance(op, pto.TLoadOp) and op.route[1] is pto.Space.VEC:
            window, dst = values
            return self._finish(
                dst, self._load(self._window(window, dst, _element(dst)), _element(dst)), self.p.cells(dst)
            )
        if not isinstance(op, pto.Store | pto.OnChipMove):
            raise NotNative
        target = Element.of(numpy_dtype(pto.element_type(op.operands[-1])))
        if isinstance(op, pto.Store):
            src, *scales, window = values
            place = self._window(window, src, target)
        elif op.route[0] is pto.Space.MAT and op.route[1] is not pto.Space.BIAS:
            raise NotNative
        else:
            src, scales, dst = moved_parts(op, values, self.p)
            place = self.p.cells(dst)
        term = self._drained(op, self._load(self.p.cells(src), _element(src)), src, scales, target)
        if isinstance(op, pto.Store) and op.atomic.data is pto.AtomicType.ADD:
            term = self._typed("add", target, [self._load(place, target), term])
        return self._finish(src, term, place)

    def _drained(
        self, op: pto.Store | pto.OnChipMove, term: Term, src: TileValue, scales: Sequence[Any], target: Element
    ) -> Term:
        if op.route[0] is not pto.Space.ACC and term.element.bits == target.bits:
            return term
        for scale in scales:
            term = Term("mul", F32, [self._convert(term, F32, "NONE", False), self._factor(scale, src)])
        if op.relu.data is pto.ReluMode.RELU:
            term = Term("relu", term.element, [term])
        return term if term.element == target else self._convert(term, target, "RINT", True)

    def _factor(self, scale: Any, src: TileValue) -> Term:
        """An integer carries an f32 in its low 32 bits."""
        if not isinstance(scale, TileValue):
            return Term("scalar", I32, detail=scale)
        row = self._per_column(scale, src)
        return self._convert(row, F32 if row.element.is_float else I32, "NONE", False)

    def _window(self, window: Address, tile: TileValue, element: Element) -> Place:
        s, size = self.s, element.bits // 8
        leading, (cols, step) = self.p.axes_of(window, size)
        if len(leading) > 1 or not tile.layout.is_row_contiguous:
            raise NotNative
        ((rows, stride),) = leading
        self.p.require_valid(tile, rows, cols)
        self.p.require(s.either(s.equal(step, size), s.equal(cols, 1)))
        start = self.p.checked_start(window, size, [(rows, stride), (cols, size)])
        low, high = bounds(window.argument)
        return Place(Access.CELLS, element.bits, (*start, stride, window.size), Region(GM, low, high + 1))


def moved_parts(op: pto.OnChipMove, values: Sequence[Any], p: Places) -> tuple[TileValue, list[Any], TileValue]:
    """What is read, any scale, and what is written."""
    src, *scales, dst = values
    row, col = 0, 0
    if not isinstance(op, pto.WholeMove):
        *scales, row, col = scales
    if isinstance(op, pto.Insertion):
        return src, scales, p.part(dst, row, col, src.rows, src.cols)
    if op.route == (pto.Space.VEC, pto.Space.VEC) and isinstance(op, pto.WholeMove):
        return p.corner(src, dst.rows, dst.cols), scales, dst
    return p.part(src, row, col, dst.rows, dst.cols), scales, dst
