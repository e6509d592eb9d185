"""Declaring tiles, and naming their bytes in other ways."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import ArrayAttr, IndexType, IntegerAttr, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryAllocEffect, MemoryWriteEffect, Pure
from xdsl.utils.exceptions import VerifyException

from pypto.dialects.pto import checks, syntax
from pypto.dialects.pto.types import BLOCK_BYTES, Extent, TileBufType, shape_text, tile_type


def verify_address(addr: SSAValue | None) -> None:
    if (address := checks.constant_of(addr)) is not None and (address < 0 or address % BLOCK_BYTES):
        raise VerifyException(f"the address {address} must be a multiple of {BLOCK_BYTES}, from 0 up")


def verify_valid_extents(tile: TileBufType, rows: SSAValue | None, cols: SSAValue | None) -> None:
    extents = checks.constant_of(rows), checks.constant_of(cols)
    if any(not 0 <= (extent or 0) <= size for extent, size in zip(extents, tile.shape, strict=True)):
        raise VerifyException(f"the valid region {shape_text(extents)} does not fit in {tile.describe()}")


class Allocation(IRDLOperation):
    addr = opt_operand_def(i64)
    valid_row = opt_operand_def(IndexType)
    valid_col = opt_operand_def(IndexType)

    traits = traits_def(MemoryAllocEffect())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def __init__(
        self,
        type: Attribute,
        addr: SSAValue | None = None,
        valid_row: SSAValue | None = None,
        valid_col: SSAValue | None = None,
    ):
        super().__init__(operands=[addr, valid_row, valid_col], result_types=[type])

    def verify_tile(self, tile: TileBufType) -> None:
        extents = self.valid_row, self.valid_col
        tile.verify_storage()
        verify_address(self.addr)
        for axis, static, operand in zip(("row", "col"), tile.valid, extents, strict=True):
            if (static is None) != (operand is not None):
                raise VerifyException(f"valid_{axis} is given exactly when the type has v_{axis}=?")
        verify_valid_extents(tile, *extents)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        clauses = syntax.parse_clauses(parser, "addr", "valid_row", "valid_col")
        attributes = parser.parse_optional_attr_dict()
        return syntax.with_attributes(cls(syntax.parse_type_after(parser, ":"), *clauses), attributes)

    def print(self, printer: Printer) -> None:
        syntax.print_clauses(printer, addr=self.addr, valid_row=self.valid_row, valid_col=self.valid_col)
        syntax.print_attributes(printer, self)
        syntax.print_types(printer, self.results[0].type)


@irdl_op_definition
class AllocTileOp(Allocation):
    """Declares a tile, at `addr` bytes into its space if given. It neither clears nor copies them."""

    name = "pto.alloc_tile"

    result = result_def(TileBufType)

    def verify_(self) -> None:
        self.verify_tile(self.result.type)


@irdl_op_definition
class SetValidShapeOp(IRDLOperation):
    """Changes a tile's valid region from here on. Its bytes stay as they are."""

    name = "pto.set_validshape"

    tile = operand_def(TileBufType)
    valid_row = operand_def(IndexType)
    valid_col = operand_def(IndexType)

    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$tile `,` $valid_row `,` $valid_col attr-dict `:` type($tile)"

    def __init__(self, tile: SSAValue, valid_row: SSAValue, valid_col: SSAValue):
        super().__init__(operands=[tile, valid_row, valid_col])

    def verify_(self) -> None:
        if (tile := tile_type(self.tile)).valid != (None, None):
            raise VerifyException(f"the tile must have v_row=? and v_col=?, not {shape_text(tile.valid)}")
        verify_valid_extents(tile, self.valid_row, self.valid_col)


class TileAlias(IRDLOperation):
    """Another name for some or all of the bytes of `source`."""

    source = operand_def(TileBufType)
    result = result_def(TileBufType)

    traits = traits_def(Pure())


class Reinterpretation(TileAlias):
    """The same bytes as another type. Where that has `?`, it inherits the source's valid region."""

    assembly_format = "$source attr-dict `:` type($source) `->` type($result)"

    def __init__(self, source: SSAValue, type: TileBufType):
        super().__init__(operands=[source], result_types=[type])

    def verify_(self) -> None:
        source, result = tile_type(self.source), self.result.type
        result.verify_storage()
        if source.space is not result.space:
            raise VerifyException(f"an alias of a tile in {source.space} cannot be in {result.space}")
        if result.size_bytes > source.size_bytes:
            raise VerifyException(
                f"{result.describe()} takes {result.size_bytes} bytes, "
                f"but {source.describe()} has only {source.size_bytes}"
            )


@irdl_op_definition
class TReshapeOp(Reinterpretation):
    name = "pto.treshape"


@irdl_op_definition
class BitcastOp(Reinterpretation):
    name = "pto.bitcast"


class SubTile(TileAlias):
    """The `sizes` rectangle of `source` at (row, col), which keeps the source's strides."""

    source = operand_def(TileBufType)
    row = operand_def(IndexType)
    col = operand_def(IndexType)
    valid = var_operand_def(IndexType)
    static_sizes = prop_def(ArrayAttr[IntegerAttr], prop_name="sizes")

    def __init__(
        self,
        source: SSAValue,
        row: SSAValue,
        col: SSAValue,
        sizes: Sequence[int],
        valid: Sequence[SSAValue] = (),
        type: Attribute | None = None,
    ):
        super().__init__(
            operands=[source, row, col, valid],
            result_types=[type or _part_of(tile_type(source), (row, col), sizes, bool(valid))],
            properties={"sizes": ArrayAttr(IntegerAttr(size, i64) for size in sizes)},
        )

    @property
    def sizes(self) -> tuple[int, int]:
        return self.result.type.shape

    def verify_(self) -> None:
        source, result = tile_type(self.source), self.result.type
        if (sizes := tuple(size.value.data for size in self.static_sizes)) != result.shape:
            raise VerifyException(f"the sizes are {shape_text(sizes)}, but the result is {result.describe()}")
        if source.space is not result.space or source.element_type != result.element_type:
            raise VerifyException(f"a part of {source.describe()} cannot be {result.describe()}")
        checks.fits_inside(self.row, self.col, result.shape, self.source)
        if len(self.valid) not in (0, 2):
            raise VerifyException(f"a valid region has 2 extents, not {len(self.valid)}")
        if self.valid:
            verify_valid_extents(result, *self.valid)
        start = checks.constant_of(self.row) or 0, checks.constant_of(self.col) or 0
        if (box := source.box) and any(offset % extent for offset, extent in zip(start, box, strict=True)):
            raise VerifyException(f"{list(start)} is not the corner of a {shape_text(box)} box")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        operand = parser.parse_unresolved_operand()
        offsets = syntax.parse_indices(parser)
        parser.parse_keyword("sizes")
        sizes = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
        valid = syntax.parse_indices(parser) if parser.parse_optional_keyword("valid") else []
        attributes = parser.parse_optional_attr_dict()
        source = parser.resolve_operand(operand, syntax.parse_type_after(parser, ":"))
        result = parser.parse_type() if parser.parse_optional_punctuation("->") else None
        if not isinstance(source.type, TileBufType) or len(offsets) != 2 or len(sizes) != 2:
            parser.raise_error(f"{cls.name} takes a tile, two offsets and two sizes", start)
        return syntax.with_attributes(cls(source, offsets[0], offsets[1], sizes, valid, result), attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.source)
        syntax.print_indices(printer, (self.row, self.col))
        printer.print_string(f" sizes {list(self.sizes)}")
        if self.valid:
            printer.print_string(" valid ")
            syntax.print_indices(printer, self.valid)
        syntax.print_attributes(printer, self, "sizes")
        syntax.print_types(printer, self.source.type, None if self.implies_result() else self.result.type)

    def implies_result(self) -> bool:
        """Whether the text can leave out the result's type."""
        return False


def _part_of(whole: TileBufType, offsets: Sequence[SSAValue], sizes: Sequence[int], dynamic: bool) -> TileBufType:
    """The part's valid region is where it meets that of the whole."""

    def extent(valid: Extent, full: int, offset: Extent, size: int) -> Extent:
        if dynamic or valid is None:
            return None
        if valid == full:
            return size
        return None if offset is None else max(min(valid - offset, size), 0)

    valid = tuple(map(extent, whole.valid, whole.shape, map(checks.constant_of, offsets), sizes))
    return whole.replace(rows=sizes[0], cols=sizes[1], valid=valid)


@irdl_op_definition
class SubsetOp(SubTile):
    name = "pto.subset"

    def implies_result(self) -> bool:
        implied = _part_of(tile_type(self.source), (self.row, self.col), self.sizes, bool(self.valid))
        return self.result.type == implied


@irdl_op_definition
class SubviewOp(SubTile):
    """The later name of `pto.subset`."""

    name = "pto.subview"
