"""Tiles whose address is chosen after they are declared. `pto-normalize` turns them all into `pto.alloc_tile`."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import IndexType, IntAttr, i64
from xdsl.ir import Attribute, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import IRDLOperation, irdl_attr_definition, irdl_op_definition, operand_def, result_def, traits_def
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.traits import MemoryAllocEffect, Pure
from xdsl.utils.exceptions import VerifyException

from pypto.dialects.pto import checks
from pypto.dialects.pto.attributes import EVENT_IDS
from pypto.dialects.pto.tiles import Allocation, verify_address
from pypto.dialects.pto.types import TileBufType

_MAX_SLOTS = 2 * EVENT_IDS


@irdl_attr_definition
class MultiTileBufType(ParametrizedAttribute, TypeAttribute):
    """`count` tiles of one type, one after another."""

    name = "pto.multi_tile_buf"

    tile: TileBufType
    count: IntAttr

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            tile = parser.parse_type()
            parser.parse_punctuation(",")
            parser.parse_keyword("count")
            parser.parse_punctuation("=")
            return tile, IntAttr(parser.parse_integer(allow_boolean=False))

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{self.tile}, count={self.count.data}>")

    def verify(self) -> None:
        if not 1 <= self.count.data <= _MAX_SLOTS:
            raise VerifyException(f"count is 1 to {_MAX_SLOTS}, not {self.count.data}")


@irdl_op_definition
class AllocMultiTileOp(Allocation):
    """Declares the slots of a multiple buffer."""

    name = "pto.alloc_multi_tile"

    result = result_def(MultiTileBufType)

    def verify_(self) -> None:
        self.verify_tile(self.result.type.tile)


@irdl_op_definition
class MultiTileGetOp(IRDLOperation):
    """One slot of a multiple buffer."""

    name = "pto.multi_tile_get"

    source = operand_def(MultiTileBufType)
    slot = operand_def(IndexType)
    result = result_def(TileBufType)

    traits = traits_def(Pure())
    assembly_format = "$source `[` $slot `]` attr-dict `:` type($source) `->` type($result)"

    def verify_(self) -> None:
        slots = self.source.type
        assert isinstance(slots, MultiTileBufType)
        if self.result.type != slots.tile:
            raise VerifyException(f"the result must have the slots' type, {slots.tile}")
        if not 0 <= (slot := checks.constant_of(self.slot) or 0) < slots.count.data:
            raise VerifyException(f"there are {slots.count.data} slots, so none is number {slot}")


@irdl_op_definition
class DeclareTileOp(IRDLOperation):
    """A tile with no memory, until `pto.tassign` gives it an address."""

    name = "pto.declare_tile"

    result = result_def(TileBufType)

    traits = traits_def(MemoryAllocEffect())
    assembly_format = "attr-dict `->` type($result)"

    def verify_(self) -> None:
        self.result.type.verify_storage()


@irdl_op_definition
class TAssignOp(IRDLOperation):
    """Moves a tile to `addr` from here on, without its contents. The result is that same tile."""

    name = "pto.tassign"

    tile = operand_def(TileBufType)
    addr = operand_def(i64)
    result = result_def(TileBufType)

    assembly_format = "$tile `,` $addr attr-dict `:` type($tile) `->` type($result)"

    def verify_(self) -> None:
        if self.result.type != self.tile.type:
            raise VerifyException("the result must have the tile's type")
        verify_address(self.addr)
