"""Plans the ops that name memory: pointers, views and tiles. No tile reaches a routine unless it lies in its memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import func
from xdsl.ir import OpResult, SSAValue

from pypto.backend.fast.native.planning.places import step_of
from pypto.backend.fast.native.planning.scalars import Scalars
from pypto.backend.fast.native.planning.steps import (
    MOST,
    Address,
    Assign,
    Atom,
    Call,
    Occurrence,
    Planned,
    PythonObject,
    Slot,
    TileValue,
    bounds,
)
from pypto.backend.fast.source import Unsupported
from pypto.dialects import pto
from pypto.interpreter.declarations import reinterpreted_layout
from pypto.interpreter.layouts import Layout
from pypto.target import Target


def atoms_of(values: Sequence[Planned]) -> list[Any]:
    atoms: list[Atom] = []
    for value in values:
        if isinstance(value, Address):
            atoms += (*value[:4], *value.shape, *value.strides)
        elif isinstance(value, TileValue):
            atoms += value[:3]
        elif isinstance(value, PythonObject):
            raise Unsupported("an array passes through control flow")
        else:
            atoms.append(value)
    return atoms


class Declarations:
    def __init__(self, scalars: Scalars, target: Target):
        self._s, self._target = scalars, target

    def guard(self, occurrence: Occurrence, *conditions: Atom) -> None:
        """Unless they hold, Python runs the op, which raises its error."""
        if (condition := self._s.all(*conditions)) != 1:
            self._s.steps.append(Call([occurrence._replace(results=None)], condition, touches_memory=False))

    def plan(self, occurrence: Occurrence) -> Sequence[Planned] | None:
        s, op, values = self._s, occurrence.op, occurrence.operands
        match op:
            case pto.AddPtrOp():
                return [values[0]._replace(offset=s.add(values[0].offset, values[1]))]
            case pto.MakeTensorViewOp():
                rank = len(op.shape)
                return [values[0]._replace(shape=tuple(values[1 : 1 + rank]), strides=tuple(values[1 + rank :]))]
            case pto.PartitionViewOp():
                view, offset = values[0], values[0].offset
                for start, stride in zip(values[1:], view.strides, strict=False):
                    offset = s.add(offset, s.mul(start, stride))
                return [view._replace(offset=offset, shape=tuple(values[1 + len(op.sizes) :]))]
            case pto.GetTensorViewDimOp() if values[1] in range(len(values[0].shape)):
                return [values[0].shape[values[1]]]
            case pto.AllocTileOp() if op.addr is not None:
                return [self._allocated(occurrence, op)]
            case pto.SetValidShapeOp():
                valid = self._valid(occurrence, pto.tile_type(op.tile), *values[1:])
                slots = [pair for pair in zip(values[0][1:3], valid, strict=True) if pair[0] != pair[1]]
                if not all(isinstance(slot, Slot) and slot.is_mutable for slot, _ in slots):
                    raise Unsupported("a valid region is set under another name")
                s.steps.append(Assign([slot for slot, _ in slots], [value for _, value in slots]))
                return ()
            case pto.Reinterpretation():
                source = values[0]
                valid = self._valid(occurrence, op.result.type, *self._inherited(op, source))
                return [TileValue(source.address, *valid, reinterpreted_layout(op, source.layout), source.declaration)]
            case pto.SubTile():
                return [self._cut(occurrence, op)]
        return None

    def _valid(self, occurrence: Occurrence, type: pto.TileBufType, rows: Atom, cols: Atom) -> tuple[Atom, Atom]:
        rows, cols = (
            given if static is None else static for given, static in zip((rows, cols), type.valid, strict=True)
        )
        self.guard(occurrence, self._s.within(rows, type.rows), self._s.within(cols, type.cols))
        return self._s.known_within(rows, type.rows), self._s.known_within(cols, type.cols)

    def _allocated(self, occurrence: Occurrence, op: pto.AllocTileOp) -> TileValue:
        s, type, (address, *extents) = self._s, op.result.type, occurrence.operands
        last = self._target.capacity(type.space.value) - type.size_bytes
        if last < 0:
            raise Unsupported("a tile is larger than its memory")
        self.guard(occurrence, s.within(address, last), s.equal(s.remainder(address, pto.BLOCK_BYTES), 0))
        valid = self._valid(occurrence, type, (extents or [0])[0], (extents or [0])[-1])
        return TileValue(s.known_within(address, last), *valid, Layout.of(type), op.result)

    def _inherited(self, op: pto.Reinterpretation, source: TileValue) -> tuple[Atom, Atom]:
        """As `interpreter.declarations.inherited`."""
        s, old, new, (rows, cols) = self._s, pto.tile_type(op.source), op.result.type, source[1:3]
        if new.shape == old.shape:
            return rows, cols
        kept: tuple[Atom, Atom] = new.shape
        if 1 in old.shape and 1 in new.shape and old.element_bytes == new.element_bytes:
            kept = (1, s.mul(rows, cols)) if new.rows == 1 else (s.mul(rows, cols), 1)
        elif old.rows == new.rows and old.is_row_major and new.is_row_major:
            kept = rows, s.quotient(s.mul(cols, old.element_bytes), new.element_bytes)
        if old.size_bytes == new.size_bytes:
            return kept
        is_whole = s.all(s.equal(rows, old.rows), s.equal(cols, old.cols))
        return s.select(is_whole, new.rows, kept[0]), s.select(is_whole, new.cols, kept[1])

    def _cut(self, occurrence: Occurrence, op: pto.SubTile) -> TileValue:
        s, (source, row, col, *valid) = self._s, occurrence.operands
        address, axes, extents = source.address, [], []
        for axis, start, size, whole in zip(source.layout[2:], (row, col), op.sizes, source[1:3], strict=True):
            if size > axis.size or (step_of(axis) is None and not isinstance(start, int)):
                raise Unsupported("a part of a tile starts at an unknown place in a box")
            self.guard(occurrence, s.within(start, axis.size - size))
            start = s.known_within(start, axis.size - size)
            address = s.add(address, axis.offset(start) if isinstance(start, int) else s.mul(start, step_of(axis) or 0))
            axes.append(axis.cut(start if isinstance(start, int) else 0, size))
            extents.append(s.min(s.max(s.sub(whole, start), 0), size))
        layout = Layout(source.layout.space, source.layout.dtype, *axes)
        return TileValue(
            address, *self._valid(occurrence, op.result.type, *(valid or extents)), layout, source.declaration
        )

    def ready_for_uses(self, result: OpResult, value: Any) -> Any:
        """A tile whose valid region may be set gets slots of its own for that."""
        if not isinstance(value, TileValue) or not any(
            isinstance(use.operation, pto.SetValidShapeOp | func.CallOp) for use in result.uses
        ):
            return value
        if not isinstance(result.op, pto.Allocation | pto.TileAlias | pto.Pop):
            return value
        type = pto.tile_type(result)
        extents: list[Atom] = []
        for static, size, extent in zip(type.valid, type.shape, value[1:3], strict=True):
            if static is None:
                self._s.steps.append(Assign([slot := self._s.slot(0, size)], [extent]))
                slot.is_mutable, extent = True, slot
            extents.append(extent)
        return value._replace(rows=extents[0], cols=extents[1])

    def fresh(self, value: SSAValue) -> Planned:
        """New slots for a value."""
        s, type = self._s, value.type
        if isinstance(type, pto.TileBufType):
            address = s.slot(0, max(self._target.capacity(type.space.value) - type.size_bytes, 0))
            rows, cols = (s.slot(0, size) if v is None else v for v, size in zip(type.valid, type.shape, strict=True))
            declaration = value if isinstance(value, OpResult) else value.owner.parent_op().results[0]  # type: ignore[union-attr]
            return TileValue(address, rows, cols, Layout.of(type), declaration)
        if isinstance(type, pto.PtrType | pto.ViewType):
            rank = len(type.shape) if isinstance(type, pto.ViewType) else 0
            shape, strides = (tuple(s.slot() for _ in range(rank)) for _ in range(2))
            return Address(s.slot(0, MOST - 1), s.slot(), s.slot(0, MOST), s.slot(), shape, strides)
        return PythonObject() if isinstance(type, pto.ArrayType) else s.slot()

    def carrier(self, value: SSAValue) -> Planned:
        """Slots that values of this type pass through."""
        carrier = self.fresh(value)
        if isinstance(carrier, TileValue):
            rows, cols = (self._s.slot(*bounds(extent)) for extent in carrier[1:3])
            return carrier._replace(rows=rows, cols=cols)
        return carrier

    def passed(self, values: Sequence[Planned], carriers: Sequence[Planned]) -> list[Atom]:
        for value, carrier in zip(values, carriers, strict=True):
            if isinstance(value, TileValue) and (value.is_mutable or value.layout != carrier.layout):  # type: ignore[union-attr]
                raise Unsupported("a tile that passes through control flow is a part of another, or changes its region")
        return atoms_of(values)
