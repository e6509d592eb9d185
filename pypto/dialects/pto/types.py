"""Pointers and views into GM, and the tiles of on-chip memory."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum, StrEnum
from typing import Any, NamedTuple, cast

from xdsl.dialects.builtin import DYNAMIC_INDEX, i1
from xdsl.ir import Attribute, Data, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from pypto.dialects.elements import f8e8m0, is_element, size_of
from pypto.dialects.pto.attributes import Space, SpaceAttr, parse_keyword

BLOCK_BYTES = 32
"""The unit in which on-chip memory is addressed: rows and addresses are multiples of it."""
ALIGNMENT = {space: 512 if space in (Space.LEFT, Space.RIGHT, Space.ACC) else BLOCK_BYTES for space in Space}
"""What an allocator aligns a tile's address to, for the vendor's planner and headers alike."""
MAX_VIEW_RANK = 5

Extent = int | None
"""A size; None when it is known only at run time and written `?`."""
Valid = tuple[Extent, Extent]


class Order(StrEnum):
    ROW_MAJOR = "row_major"
    COL_MAJOR = "col_major"
    NONE_BOX = "none_box"


class Pad(IntEnum):
    NONE = 0
    ZERO = 1
    MAX = 2
    MIN = 3


def shape_text(shape: Sequence[Extent]) -> str:
    return "x".join("?" if extent is None else str(extent) for extent in shape)


def _parse_extent(parser: AttrParser) -> Extent:
    if parser.parse_optional_punctuation("?"):
        return None
    extent = parser.parse_integer(allow_boolean=False)
    return None if extent == -1 else extent


def _parse_shape(parser: AttrParser) -> tuple[tuple[Extent, ...], Attribute]:
    extents, element = parser.parse_ranked_shape()
    return tuple(None if extent == DYNAMIC_INDEX else extent for extent in extents), element


def _verify_element(element: Attribute) -> None:
    if not is_element(element):
        raise VerifyException(f"the element type {element} is not supported")


@irdl_attr_definition
class PtrType(ParametrizedAttribute, TypeAttribute):
    """A pointer into GM."""

    name = "pto.ptr"

    element_type: Attribute

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            element = parser.parse_type()
            if parser.parse_optional_punctuation(",") and not parser.parse_optional_keyword("gm"):
                start = parser.pos
                if parser.parse_optional_attribute() != SpaceAttr(Space.GM):
                    parser.raise_error("a pointer points into gm", start)
        return [element]

    def verify(self) -> None:
        _verify_element(self.element_type)


class ViewType(Data[tuple[Attribute, tuple[Extent, ...]]], TypeAttribute):
    """A strided box of GM."""

    def __init__(self, element_type: Attribute | tuple[Attribute, tuple[Extent, ...]], shape: Sequence[Extent] = ()):
        super().__init__(element_type if isinstance(element_type, tuple) else (element_type, tuple(shape)))

    @property
    def element_type(self) -> Attribute:
        return self.data[0]

    @property
    def shape(self) -> tuple[Extent, ...]:
        return self.data[1]

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[Attribute, tuple[Extent, ...]]:
        with parser.in_angle_brackets():
            shape, element = _parse_shape(parser)
        return element, shape

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{shape_text(self.shape)}x")
        printer.print_attribute(self.element_type)
        printer.print_string(">")

    def verify(self) -> None:
        _verify_element(self.element_type)
        if not 1 <= len(self.shape) <= MAX_VIEW_RANK:
            raise VerifyException(f"a view has 1 to {MAX_VIEW_RANK} axes, not {len(self.shape)}")


@irdl_attr_definition(init=False)
class TensorViewType(ViewType):
    """A pointer with a shape and strides."""

    name = "pto.tensor_view"


@irdl_attr_definition(init=False)
class PartitionTensorViewType(ViewType):
    """A window of a view: what one load or store moves."""

    name = "pto.partition_tensor_view"


class TileSpec(NamedTuple):
    space: Space
    element_type: Attribute
    rows: int
    cols: int
    valid: Valid
    blayout: Order = Order.ROW_MAJOR
    slayout: Order = Order.NONE_BOX
    fractal: int = 512
    pad: Pad = Pad.NONE
    compact: int = 0


@irdl_attr_definition
class TileBufType(Data[TileSpec], TypeAttribute):
    """A mutable 2-D buffer on chip. Instructions work on its valid region, the top-left rectangle."""

    name = "pto.tile_buf"

    @staticmethod
    def vec(element: Attribute, rows: int, cols: int, valid: Valid | None = None, pad: Pad = Pad.NONE) -> TileBufType:
        return _tile(Space.VEC, element, rows, cols, valid, pad=pad)

    @staticmethod
    def column(element: Attribute, rows: int, valid: Valid | None = None) -> TileBufType:
        """A vec tile with one value for each row."""
        return _tile(Space.VEC, element, rows, 1, valid, Order.COL_MAJOR)

    @staticmethod
    def mat(
        element: Attribute, rows: int, cols: int, valid: Valid | None = None, transposed: bool = False
    ) -> TileBufType:
        """NZ, which row-major GM loads into; or if `transposed` ZN, for column-major GM."""
        orders = (Order.ROW_MAJOR, Order.COL_MAJOR) if transposed else (Order.COL_MAJOR, Order.ROW_MAJOR)
        return _tile(Space.MAT, element, rows, cols, valid, *orders)

    @staticmethod
    def left(element: Attribute, rows: int, cols: int, valid: Valid | None = None, arch: str = "a2a3") -> TileBufType:
        blayout = Order.COL_MAJOR if arch == "a5" else Order.ROW_MAJOR
        return _tile(Space.LEFT, element, rows, cols, valid, blayout, Order.ROW_MAJOR)

    @staticmethod
    def right(element: Attribute, rows: int, cols: int, valid: Valid | None = None) -> TileBufType:
        return _tile(Space.RIGHT, element, rows, cols, valid, Order.ROW_MAJOR, Order.COL_MAJOR)

    @staticmethod
    def acc(element: Attribute, rows: int, cols: int, valid: Valid | None = None) -> TileBufType:
        return _tile(Space.ACC, element, rows, cols, valid, Order.COL_MAJOR, Order.ROW_MAJOR, 1024)

    @staticmethod
    def bias(element: Attribute, cols: int, valid: Valid | None = None) -> TileBufType:
        return _tile(Space.BIAS, element, 1, cols, valid)

    @staticmethod
    def scales(space: Space, rows: int, cols: int, by_rows: bool) -> TileBufType:
        """The scales of a block-scaled product, rounded up to whole boxes."""
        order, (down, across) = (Order.ROW_MAJOR, (16, 2)) if by_rows else (Order.COL_MAJOR, (2, 16))
        return _tile(space, f8e8m0, rows + -rows % down, cols + -cols % across, (rows, cols), order, order, 32)

    def replace(self, **changes: Any) -> TileBufType:
        """This type with some fields of its `TileSpec` changed."""
        return TileBufType(self.data._replace(**changes))

    @property
    def space(self) -> Space:
        return self.data.space

    @property
    def element_type(self) -> Attribute:
        return self.data.element_type

    @property
    def rows(self) -> int:
        return self.data.rows

    @property
    def cols(self) -> int:
        return self.data.cols

    @property
    def valid(self) -> Valid:
        return self.data.valid

    @property
    def blayout(self) -> Order:
        return self.data.blayout

    @property
    def slayout(self) -> Order:
        return self.data.slayout

    @property
    def fractal(self) -> int:
        return self.data.fractal

    @property
    def pad(self) -> Pad:
        return self.data.pad

    @property
    def shape(self) -> tuple[int, int]:
        return self.data.rows, self.data.cols

    @property
    def element_bytes(self) -> int:
        return size_of(self.data.element_type)

    @property
    def size_bytes(self) -> int:
        return self.data.rows * self.data.cols * self.element_bytes

    @property
    def is_row_major(self) -> bool:
        """Whether it is unboxed, with each row contiguous."""
        return self.data.blayout is Order.ROW_MAJOR and self.data.slayout is Order.NONE_BOX

    @property
    def is_column_major(self) -> bool:
        return self.data.blayout is Order.COL_MAJOR and self.data.slayout is Order.NONE_BOX

    @property
    def box(self) -> tuple[int, int] | None:
        """The rows and columns of one box; None when the tile is unboxed."""
        if self.slayout is Order.NONE_BOX:
            return None
        across = {1024: 16, 32: 2}.get(self.fractal) or BLOCK_BYTES // self.element_bytes
        return (16, across) if self.slayout is Order.ROW_MAJOR else (across, 16)

    def describe(self) -> str:
        """A few words for messages, such as `vec 16x64xf32`."""
        return f"{self.space} {self.rows}x{self.cols}x{self.element_type}"

    def verify(self) -> None:
        spec = self.data
        _verify_element(spec.element_type)
        if spec.element_type == i1:
            raise VerifyException("a tile holds booleans as ui8, not i1")
        if spec.space is Space.GM:
            raise VerifyException("a tile lies on chip, not in gm")
        if spec.rows < 1 or spec.cols < 1:
            raise VerifyException(f"a tile has at least one row and column, not {spec.rows}x{spec.cols}")
        if any(
            valid is not None and not 0 <= valid <= size for valid, size in zip(spec.valid, self.shape, strict=True)
        ):
            raise VerifyException(f"the valid region {shape_text(spec.valid)} does not fit in {self.describe()}")
        if spec.blayout is Order.NONE_BOX:
            raise VerifyException("blayout is row_major or col_major")
        if spec.fractal not in (32, 512, 1024):
            raise VerifyException(f"fractal is 32, 512 or 1024, not {spec.fractal}")

    def verify_storage(self) -> None:
        """Check that the hardware can hold a tile of this shape and layout."""
        if (box := self.box) is None:
            line, extent = ("row", self.cols) if self.blayout is Order.ROW_MAJOR else ("column", self.rows)
            if (size := extent * self.element_bytes) % BLOCK_BYTES:
                step = BLOCK_BYTES // self.element_bytes
                raise VerifyException(
                    f"a {line} of {self.describe()} takes {size} bytes, which is not a multiple of {BLOCK_BYTES}; "
                    f"make it {extent + -extent % step} long, with {extent} valid"
                )
        elif self.fractal != 32 and ((self.rows % box[0] and self.rows != 1) or self.cols % box[1]):
            # One row of a box is enough for a matrix-vector product.
            raise VerifyException(f"{self.describe()} is not made of whole {shape_text(box)} boxes")
        if (inside := _BOX_ORDER.get(self.space)) and self.slayout is not inside and self.fractal != 32:
            raise VerifyException(f"a tile in {self.space} has slayout={inside}, not {self.slayout}")

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> TileSpec:
        start = parser.pos
        fields: dict[str, Any] = {}
        with parser.in_angle_brackets():
            if parser.parse_optional_keyword("loc"):
                parser.parse_punctuation("=")
                fields["loc"] = parse_keyword(parser, Space)
            else:
                fields["loc"] = parse_keyword(parser, Space)
                parser.parse_punctuation(",")
                shape, fields["dtype"] = _parse_shape(parser)
                if len(shape) != 2 or None in shape:
                    parser.raise_error(f"a tile has two static extents, not {shape_text(shape)}", start)
                fields["rows"], fields["cols"] = shape
            while parser.parse_optional_punctuation(","):
                _parse_tile_field(parser, fields)
        if missing := [key for key in ("dtype", "rows", "cols") if key not in fields]:
            parser.raise_error(f"this tile type lacks {' and '.join(missing)}", start)
        rows, cols = fields.pop("rows"), fields.pop("cols")
        valid = fields.pop("v_row", rows), fields.pop("v_col", cols)
        return TileSpec(fields.pop("loc"), fields.pop("dtype"), rows, cols, valid, **fields)

    def print_parameter(self, printer: Printer) -> None:
        spec = self.data
        printer.print_string(f"<loc={spec.space}, dtype=")
        printer.print_attribute(spec.element_type)
        v_row, v_col = shape_text(spec.valid).split("x")
        printer.print_string(
            f", rows={spec.rows}, cols={spec.cols}, v_row={v_row}, v_col={v_col}, blayout={spec.blayout}, "
            f"slayout={spec.slayout}, fractal={spec.fractal}, pad={spec.pad:d}"
            + (f", compact={spec.compact}>" if spec.compact else ">")
        )


_BOX_ORDER = {Space.LEFT: Order.ROW_MAJOR, Space.RIGHT: Order.COL_MAJOR, Space.ACC: Order.ROW_MAJOR}


def _tile(
    space: Space, element: Attribute, rows: int, cols: int, valid: Valid | None, *layout: Any, **more: Any
) -> TileBufType:
    return TileBufType(
        TileSpec(space, element, rows, cols, (valid[0], valid[1]) if valid else (rows, cols), *layout, **more)
    )


def _parse_tile_field(parser: AttrParser, fields: dict[str, Any]) -> None:
    start = parser.pos
    key = parser.parse_identifier()
    if key in fields:
        parser.raise_error(f"this tile type gives {key} twice", start)
    parser.parse_punctuation("=")
    match key:
        case "dtype":
            fields[key] = parser.parse_type()
        case "rows" | "cols" | "fractal":
            fields[key] = parser.parse_integer(allow_boolean=False)
        case "v_row" | "v_col":
            fields[key] = _parse_extent(parser)
        case "valid":
            extents = [parser.parse_shape_dimension()]
            parser.parse_shape_delimiter()
            extents.append(parser.parse_shape_dimension())
            fields["v_row"], fields["v_col"] = (None if extent == DYNAMIC_INDEX else extent for extent in extents)
        case "blayout" | "slayout":
            fields[key] = parse_keyword(parser, Order)
        case "pad" | "compact":
            number, last = parser.parse_integer(allow_boolean=False), 3 if key == "pad" else 2
            if not 0 <= number <= last:
                parser.raise_error(f"{key} is 0 to {last}, not {number}", start)
            fields[key] = Pad(number) if key == "pad" else number
        case _:
            parser.raise_error(f"a tile type has no field {key}", start)


def tile_type(value: SSAValue) -> TileBufType:
    """The type of a value that is known to be a tile."""
    return cast(TileBufType, value.type)


def element_type(value: SSAValue) -> Attribute:
    """The element type of a tile, a view or a pointer."""
    return cast(TileBufType | ViewType | PtrType, value.type).element_type
