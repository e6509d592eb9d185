"""Queues of tiles between a cube core and its two vector cores."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects import func
from xdsl.dialects.builtin import BoolAttr, IndexType, IntegerAttr, StringAttr, SymbolRefAttr, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryWriteEffect, SymbolTable
from xdsl.utils.exceptions import VerifyException

from pypto.dialects.pto import checks, syntax
from pypto.dialects.pto.attributes import KernelKind, Pipe, Space, SpaceAttr
from pypto.dialects.pto.context import verify_core
from pypto.dialects.pto.cost import Cost, Fixed
from pypto.dialects.pto.instruction import FromSource, Instruction
from pypto.dialects.pto.tiles import verify_valid_extents
from pypto.dialects.pto.transfer import PATHS
from pypto.dialects.pto.types import BLOCK_BYTES, PtrType, TileBufType, tile_type

CUBE_TO_VECTOR, VECTOR_TO_CUBE = 1, 2
"""The bits of `dir_mask`."""
_ZERO = IntegerAttr(0, i32)


@irdl_op_definition
class ReserveBufferOp(IRDLOperation):
    """Sets `size` bytes aside for the tiles that this core pops, at `base` or, with `auto`, wherever they fit."""

    name = "pto.reserve_buffer"

    buffer_name = prop_def(StringAttr, prop_name="name")
    size = prop_def(IntegerAttr)
    space = prop_def(SpaceAttr, prop_name="location")
    auto = opt_prop_def(BoolAttr, BoolAttr.from_bool(False))
    base = opt_prop_def(IntegerAttr)
    result = result_def(i32)

    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "attr-dict `->` type($result)"

    def verify_(self) -> None:
        if self.space.data not in (Space.VEC, Space.MAT):
            raise VerifyException(f"tiles are popped into vec or mat, not {self.space.data}")
        if self.size.value.data <= 0:
            raise VerifyException(f"the size must be positive, not {self.size.value.data}")
        if self.base is None and not self.auto.value.data:
            raise VerifyException("this needs a base, or auto = true")
        if self.base is not None and ((base := self.base.value.data) < 0 or base % BLOCK_BYTES):
            raise VerifyException(f"the base {base} must be a multiple of {BLOCK_BYTES}, from 0 up")


@irdl_op_definition
class ImportReservedBufferOp(IRDLOperation):
    """The address of the buffer that `peer_func` reserves under this name."""

    name = "pto.import_reserved_buffer"

    buffer_name = prop_def(StringAttr, prop_name="name")
    peer = prop_def(SymbolRefAttr, prop_name="peer_func")
    result = result_def(i32)

    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "attr-dict `->` type($result)"

    def reservation(self) -> ReserveBufferOp:
        if not isinstance(peer := SymbolTable.lookup_symbol(self, self.peer), func.FuncOp):
            raise VerifyException(f"there is no function {self.peer}")
        for op in peer.walk():
            if isinstance(op, ReserveBufferOp) and op.properties.get("name") == self.buffer_name:
                return op
        raise VerifyException(f"{self.peer} reserves no buffer named {self.buffer_name}")

    def verify_(self) -> None:
        self.reservation()


class InitializePipe(IRDLOperation):
    """Opens this core's end of the queue `id`, in the directions of `dir_mask`."""

    gm_slot_buffer = opt_operand_def(PtrType)
    c2v_consumer_buf = opt_operand_def(i32)
    v2c_consumer_buf = opt_operand_def(i32)
    dir_mask = prop_def(IntegerAttr)
    slot_size = prop_def(IntegerAttr)
    slot_num = opt_prop_def(IntegerAttr)
    id = opt_prop_def(IntegerAttr, _ZERO)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @property
    def slots(self) -> int:
        """In each direction."""
        return self.slot_num.value.data if self.slot_num is not None else 4 if self.dir_mask.value.data == 3 else 8

    def verify_(self) -> None:
        verify_core(self, KernelKind.CUBE if isinstance(self, AicInitializePipeOp) else KernelKind.VECTOR)
        if self.dir_mask.value.data not in (1, 2, 3):
            raise VerifyException("dir_mask is 1 (cube to vector), 2 (vector to cube) or 3 (both)")
        if self.slot_size.value.data <= 0 or self.slots <= 0:
            raise VerifyException("a queue has at least one slot, of at least one byte")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes = parser.parse_optional_attr_dict()
        operands: dict[str, SSAValue | None] = {name: None for name, _ in cls.get_irdl_definition().operands}

        def parse_operand() -> None:
            start, name = parser.pos, parser.parse_identifier()
            if name not in operands:
                parser.raise_error(f"expected one of {', '.join(operands)}, not {name}", start)
            parser.parse_punctuation("=")
            operands[name] = parser.resolve_operand(
                parser.parse_unresolved_operand(), syntax.parse_type_after(parser, ":")
            )

        parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_operand)
        return syntax.with_attributes(cls.build(operands=list(operands.values())), attributes)

    def print(self, printer: Printer) -> None:
        def print_operand(name: str) -> None:
            printer.print_string(f"{name} = ")
            printer.print_operand(getattr(self, name))
            syntax.print_types(printer, getattr(self, name).type)

        syntax.print_attributes(printer, self)
        printer.print_string(" ")
        with printer.in_parens():
            names = (name for name, _ in self.get_irdl_definition().operands if getattr(self, name) is not None)
            printer.print_list(names, print_operand)


@irdl_op_definition
class AicInitializePipeOp(InitializePipe):
    name = "pto.aic_initialize_pipe"


@irdl_op_definition
class AivInitializePipeOp(InitializePipe):
    name = "pto.aiv_initialize_pipe"


class QueueOp(IRDLOperation):
    """An operation on the queue `id`.

    `split` says what each vector core takes: 0 the whole tile, 1 half of the rows, 2 half of the columns; 3 and 4 are
    1 and 2 for odd extents.
    """

    split = opt_prop_def(IntegerAttr, _ZERO)
    id = opt_prop_def(IntegerAttr, _ZERO)

    # The queue changes, even where no tile does.
    traits = traits_def(MemoryWriteEffect())

    @property
    def direction(self) -> int:
        return CUBE_TO_VECTOR if self.name.endswith(("to_aiv", "from_aic")) else VECTOR_TO_CUBE

    def verify_queue(self) -> None:
        verify_core(self, KernelKind.CUBE if self.name.endswith("aiv") else KernelKind.VECTOR)
        if not 0 <= self.split.value.data <= 4:
            raise VerifyException(f"split is 0 to 4, not {self.split.value.data}")


class Push(FromSource, QueueOp):
    src = operand_def(TileBufType)

    def out_count(self) -> int:
        return 0

    def pipe(self, arch: str) -> Pipe:
        return PATHS[tile_type(self.src).space, Space.GM].pipe

    def cost(self, arch: str) -> Cost:
        space = tile_type(self.src).space
        consumer = Space.VEC if space is Space.ACC else Space.MAT
        return PATHS[space, consumer if arch == "a5" else Space.GM].cost

    def verify_operands(self) -> None:
        checks.in_space(Space.ACC if self.direction == CUBE_TO_VECTOR else Space.VEC, src=self.src)
        self.verify_queue()

    @classmethod
    def cpp_name(cls) -> str:
        return "TPUSH"

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes: dict[str, Attribute] = {}
        op = cls.create(operands=syntax.parse_typed_operands(parser, attributes))
        return syntax.with_attributes(op, attributes | parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        syntax.print_typed_operands(printer, self.ins)
        syntax.print_attributes(printer, self)


@irdl_op_definition
class TPushToAivOp(Push):
    """Queues an accumulator for the vector cores, waiting while the queue is full."""

    name = "pto.tpush_to_aiv"


@irdl_op_definition
class TPushToAicOp(Push):
    """Queues a vec tile for the cube core, waiting while the queue is full."""

    name = "pto.tpush_to_aic"


class Pop(Instruction, QueueOp):
    """Its result lies in the reserved buffer, until it is freed. `valid` gives the extents of a type with `?`."""

    valid = var_operand_def(IndexType)
    result = result_def(TileBufType)

    COST: ClassVar = Fixed(1)

    def __init__(self, type: Attribute, valid: Sequence[SSAValue] = (), split: int = 0):
        IRDLOperation.__init__(
            self, operands=[valid], result_types=[type], properties={"split": IntegerAttr(split, i32)}
        )

    def out_count(self) -> int:
        return 0

    def subject(self) -> SSAValue:
        return self.result

    def writes(self) -> tuple[SSAValue, ...]:
        return (self.result,)

    def core(self) -> KernelKind:
        return KernelKind.VECTOR if self.direction == CUBE_TO_VECTOR else KernelKind.CUBE

    def pipe(self, arch: str) -> Pipe:
        # On A5 the producer has put the tile in place, and the pipe that reads it only has to wait.
        return Pipe.MTE2 if arch != "a5" else Pipe.V if self.direction == CUBE_TO_VECTOR else Pipe.MTE1

    def cost(self, arch: str) -> Cost:
        return self.COST if arch == "a5" else PATHS[Space.GM, self.result.type.space].cost

    def verify_operands(self) -> None:
        checks.in_space(Space.VEC if self.direction == CUBE_TO_VECTOR else Space.MAT, result=self.result)
        self.result.type.verify_storage()
        self.verify_queue()
        if len(self.valid) not in (0, 2):
            raise VerifyException(f"a valid region has 2 extents, not {len(self.valid)}")
        if self.valid:
            verify_valid_extents(self.result.type, *self.valid)

    @classmethod
    def cpp_name(cls) -> str:
        return "TPOP"

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        valid = parser.parse_optional_comma_separated_list(
            parser.Delimiter.PAREN, lambda: syntax.parse_as_defined(parser)
        )
        attributes = parser.parse_optional_attr_dict()
        return syntax.with_attributes(cls(syntax.parse_type_after(parser, "->"), valid or ()), attributes)

    def print(self, printer: Printer) -> None:
        if self.valid:
            with printer.in_parens():
                printer.print_list(self.valid, printer.print_operand)
        syntax.print_attributes(printer, self)
        printer.print_string(f" -> {self.result.type}")


@irdl_op_definition
class TPopFromAicOp(Pop):
    """Takes the cube core's next tile, waiting while there is none."""

    name = "pto.tpop_from_aic"


@irdl_op_definition
class TPopFromAivOp(Pop):
    """Takes the vector cores' next tile, waiting while there is none."""

    name = "pto.tpop_from_aiv"


class Free(QueueOp):
    """Returns the slot of the oldest popped tile."""

    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "attr-dict"

    def verify_(self) -> None:
        self.verify_queue()


@irdl_op_definition
class TFreeFromAicOp(Free):
    name = "pto.tfree_from_aic"


@irdl_op_definition
class TFreeFromAivOp(Free):
    name = "pto.tfree_from_aiv"
