"""C++ for views and tiles.

Both travel as plain numbers: a view as its base, extents and strides, and a tile as its address and valid extents.
The library's `GlobalTensor` and `Tile` objects are made from those, so loops and branches never have to copy one.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, Operation, SSAValue

from pypto.backend.cpp.function import FunctionEmitter, Parts
from pypto.backend.cpp.scalars import Unsupported, type_name
from pypto.dialects import pto
from pypto.dialects.annotations import NAME

_ORDERS = {pto.Order.ROW_MAJOR: "RowMajor", pto.Order.COL_MAJOR: "ColMajor", pto.Order.NONE_BOX: "NoneBox"}
_PADS = ("Null", "Zero", "Max", "Min")
_COMPACT_MODES = ("Null", "Normal", "RowPlusOne")


def _product(first: str, second: str) -> str:
    if first.isdigit() and second.isdigit():
        return str(int(first) * int(second))
    return (
        "0" if "0" in (first, second) else second if first == "1" else first if second == "1" else f"{first} * {second}"
    )


def _offset(base: str, indices: Sequence[str], strides: Sequence[str]) -> str:
    terms = [term for term in (base, *map(_product, indices, strides)) if term != "0"]
    return str(sum(map(int, terms))) if all(term.isdigit() for term in terms) else " + ".join(terms)


def _is_resized(tile: SSAValue) -> bool:
    return any(isinstance(use.operation, pto.SetValidShapeOp) for use in tile.uses)


def _layout(window: SSAValue, tile: pto.TileBufType) -> pto.Layout:
    """The library picks its copy by this, and a vec tile must lie as GM does."""
    declared = pto.declared_layout(window)
    if declared is pto.Layout.NZ or (declared and tile.space is pto.Space.MAT):
        return declared
    return pto.Layout.DN if tile.is_column_major or tile.slayout is pto.Order.COL_MAJOR else pto.Layout.ND


class MemoryEmitter(FunctionEmitter):
    def __init__(self, function: func.FuncOp, function_names: Collection[str], arch: str):
        super().__init__(function, function_names)
        self.arch = arch
        self.aliases: dict[str, str] = {}
        """The name that a `using` gives to each of the library's long types."""
        self._storage: dict[SSAValue, pto.TileBufType] = {}
        self._objects: dict[SSAValue, str] = {}

    def alias(self, prefix: str, type: str) -> str:
        if type not in self.aliases:
            self.aliases[type] = f"{prefix}{len(self.aliases)}_t"
        return self.aliases[type]

    def part_types(self, type: Attribute) -> Sequence[str]:
        if isinstance(type, pto.ViewType):
            return [f"__gm__ {type_name(type.element_type)}*", *["int64_t"] * (2 * len(type.shape))]
        return ["int64_t"] * 3 if isinstance(type, pto.TileBufType) else super().part_types(type)

    def carried(self, value: SSAValue) -> Parts:
        if self._storage.get(value, value.type) != value.type:
            raise Unsupported("a strided part of a tile that passes through a loop, a branch or a call")
        return super().carried(value)

    def bind(self, value: SSAValue, parts: Parts) -> None:
        if isinstance(value.type, pto.TileBufType) and _is_resized(value):
            parts = [parts[0], self.let("int64_t", "rows", parts[1]), self.let("int64_t", "cols", parts[2])]
        super().bind(value, parts)
        is_operand = any(isinstance(use.operation, pto.Instruction) for use in value.uses)
        if (
            isinstance(value.type, pto.TileBufType)
            and is_operand
            and not _is_resized(value)
            and value not in self._objects
        ):
            self._objects[value] = self._make_tile(value)

    def emit_op(self, op: Operation) -> None:
        match op:
            case pto.AddPtrOp():
                self.define(op.result, f"{self.name_of(op.ptr)} + {self.name_of(op.offset)}")
            case pto.MakeTensorViewOp():
                self.bind(op.result, [self.name_of(operand) for operand in op.operands])
            case pto.PartitionViewOp():
                self._emit_partition(op)
            case pto.GetTensorViewDimOp():
                extents, axis = self._view(op.view)[1], self.name_of(op.axis)
                choices = "".join(f"{axis} == {n} ? {extent} : " for n, extent in enumerate(extents[:-1]))
                self.define(op.result, extents[int(axis)] if axis.isdigit() else choices + extents[-1])
            case pto.AllocTileOp():
                if op.addr is None:
                    raise Unsupported("a tile without an address; run pto-allocate first")
                given = [None if value is None else self.name_of(value) for value in (op.valid_row, op.valid_col)]
                self.bind(op.result, [self.name_of(op.addr), *self._valid(op.result.type, given)])
            case pto.SetValidShapeOp():
                _, rows, cols = self.parts(op.tile)
                self.line(f"{rows} = {self.name_of(op.valid_row)}, {cols} = {self.name_of(op.valid_col)};")
            case pto.Reinterpretation():
                self._emit_reinterpretation(op)
            case pto.SubTile():
                self._emit_part(op)
            case _:
                super().emit_op(op)

    # Views

    def _view(self, view: SSAValue) -> tuple[str, Parts, Parts]:
        base, *numbers = self.parts(view)
        return base, numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]

    def _emit_partition(self, op: pto.PartitionViewOp) -> None:
        base, _, strides = self._view(op.source)
        start = _offset(base, [self.name_of(offset) for offset in op.offsets], strides)
        if start != base:
            start = self.let(self.part_types(op.result.type)[0], f"{op.result.name_hint or 'window'}_start", start)
        rank = len(op.result.type.shape)
        self.bind(op.result, [start, *map(self.name_of, op.sizes[-rank:]), *strides[-rank:]])

    def make_window(self, window: SSAValue, tile: pto.TileBufType) -> str:
        """Declare the `GlobalTensor` for one transfer with `tile`. It always has five axes."""
        base, extents, strides = self._view(window)
        assert isinstance(window.type, pto.ViewType)
        extents = [e if static is None else str(static) for e, static in zip(extents, window.type.shape, strict=True)]
        layout, padding = _layout(window, tile), pto.MAX_VIEW_RANK - len(extents)
        slowest = -1 if layout is pto.Layout.DN and len(extents) == 2 else 0
        whole = _product(extents[slowest], strides[slowest])
        types, objects = [], []
        for template, numbers in (("Shape", ["1"] * padding + extents), ("Stride", [whole] * padding + list(strides))):
            static = [number if number.isdigit() and int(number) < 1 << 31 else "-1" for number in numbers]
            types.append(self.alias(template, f"{template}<{', '.join(static)}>"))
            objects.append(f"{types[-1]}({', '.join(n for n, s in zip(numbers, static, strict=True) if s == '-1')})")
        element = type_name(window.type.element_type)
        tensor = self.alias("Window", f"GlobalTensor<{element}, {', '.join(types)}, Layout::{layout.name}>")
        self.line(f"{tensor} {(name := self.fresh(window.name_hint or 'window'))}({base}, {', '.join(objects)});")
        return name

    # Tiles

    @staticmethod
    def _valid(type: pto.TileBufType, dynamic: Sequence[str | None]) -> list[str]:
        """Each valid extent: the type's, else the given one, else all of that axis."""
        axes = zip(type.valid, dynamic, type.shape, strict=True)
        return [(given or str(size)) if static is None else str(static) for static, given, size in axes]

    def _snapshot(self, tile: SSAValue) -> Parts:
        """The tile's parts as they are now, whatever its valid shape is set to later."""
        address, *valid = self.parts(tile)
        return [address, *(self.let("int64_t", "valid", extent) if _is_resized(tile) else extent for extent in valid)]

    def _emit_reinterpretation(self, op: pto.Reinterpretation) -> None:
        """The valid region is that of `interpreter.declarations.inherited`."""
        source, result = pto.tile_type(op.source), op.result.type
        address, rows, cols = self._snapshot(op.source)
        inherited: Sequence[str | None] = (None, None)
        if source.shape == result.shape:
            inherited = rows, cols
            self._storage[op.result] = self._with_pitch_of(op.source, result)
        elif None in result.valid and (rows, cols) != tuple(map(str, source.shape)):
            is_whole = f"{rows} == {source.rows} && {cols} == {source.cols}"
            if 1 in source.shape and 1 in result.shape and source.element_bytes == result.element_bytes:
                length = _product(rows, cols)
                partial = ("1", length) if result.rows == 1 else (length, "1")
            elif source.rows == result.rows and source.is_row_major and result.is_row_major:
                partial = rows, f"{cols} * {source.element_bytes} / {result.element_bytes}"
            else:
                partial = str(result.rows), str(result.cols)
            inherited = [
                self.let("int64_t", "valid", f"{is_whole} ? {size} : {extent}") if static is None else None
                for static, size, extent in zip(result.valid, result.shape, partial, strict=True)
            ]
        self.bind(op.result, [address, *self._valid(result, inherited)])

    def _with_pitch_of(self, parent: SSAValue, part: pto.TileBufType) -> pto.TileBufType:
        """A `Tile` has no strides, so a part is declared as wide as its parent, with only the part valid."""
        whole = self._storage.get(parent, pto.tile_type(parent))
        if whole.blayout is pto.Order.ROW_MAJOR:
            return part.replace(cols=whole.cols)
        return part.replace(rows=whole.rows)

    def _emit_part(self, op: pto.SubTile) -> None:
        part = self._storage[op.result] = self._with_pitch_of(op.source, op.result.type)
        address, *whole = self._snapshot(op.source)
        box_rows, box_cols = part.box or (1, 1)
        steps = (part.cols, box_rows) if part.blayout is pto.Order.ROW_MAJOR else (box_cols, part.rows)
        corner = [self.name_of(op.row), self.name_of(op.col)]
        start = _offset(address, corner, [str(step * part.element_bytes) for step in steps])
        valid: list[str | None] = [self.name_of(extent) for extent in op.valid]
        for axis in () if valid else (0, 1):
            left, size = f"{whole[axis]} - {corner[axis]}", op.sizes[axis]
            clipped = f"{left} < 0 ? 0 : {left} < {size} ? {left} : {size}"
            valid.append(self.let("int64_t", "valid", clipped) if part.valid[axis] is None else None)
        start = start if start.isdigit() else self.let("int64_t", "address", start)
        self.bind(op.result, [start, *self._valid(op.result.type, valid)])

    def tile_object(self, tile: SSAValue) -> str:
        """A `Tile` for the next instruction. One whose valid shape changes is made anew each time."""
        return self._objects.get(tile) or self._make_tile(tile)

    def _make_tile(self, tile: SSAValue) -> str:
        address, *valid = self.parts(tile)
        name = self._declare_tile(tile, valid)
        self.line(f"TASSIGN({name}, {address});")
        return name

    def receive_tile(self, tile: SSAValue, valid: Sequence[str | None]) -> str:
        """A `Tile` that the library will place."""
        return self._declare_tile(tile, self._valid(pto.tile_type(tile), valid))

    def adopt_tile(self, tile: SSAValue, name: str, valid: Sequence[str | None]) -> None:
        if not _is_resized(tile):
            self._objects[tile] = name
        self.bind(tile, [f"int64_t({name}.data())", *self._valid(pto.tile_type(tile), valid)])

    def _declare_tile(self, tile: SSAValue, valid: Parts) -> str:
        type = self._storage.get(tile, pto.tile_type(tile))
        dynamic = ", ".join(extent for extent, static in zip(valid, type.valid, strict=True) if static is None)
        given = tile.owner.attributes.get(NAME) if isinstance(tile.owner, Operation) else None
        name = self.fresh(given.data if isinstance(given, StringAttr) else tile.name_hint or "tile")
        self.line(f"{self.alias('Tile', self._tile_type(type))} {name}{f'({dynamic})' if dynamic else ''};")
        return name

    def _tile_type(self, tile: pto.TileBufType) -> str:
        blayout = tile.blayout
        if tile.space is pto.Space.LEFT:
            # Files carry either order, and the assembler overwrites it with the target's.
            blayout = pto.TileBufType.left(tile.element_type, 1, 1, arch=self.arch).blayout
        v_row, v_col = (-1 if extent is None else extent for extent in tile.valid)
        return (
            f"Tile<TileType::{tile.space.title()}, {type_name(tile.element_type)}, {tile.rows}, {tile.cols}, "
            f"BLayout::{_ORDERS[blayout]}, {v_row}, {v_col}, SLayout::{_ORDERS[tile.slayout]}, {tile.fractal}, "
            f"PadValue::{_PADS[tile.pad]}, CompactMode::{_COMPACT_MODES[tile.data.compact]}>"
        )
