"""The base of every instruction, which is all that the passes, the simulator and the emitters ask."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import Any, ClassVar, Self

from xdsl.dialects.builtin import BoolAttr, IntegerAttr, i32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import BaseAttr, IRDLOperation, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import EffectInstance, MemoryEffect, MemoryEffectKind
from xdsl.utils.exceptions import VerifyException

from pypto.dialects.pto.attributes import KernelKind, KeywordAttr, Phase, Pipe, Space
from pypto.dialects.pto.context import arch_of, verify_a5, verify_core
from pypto.dialects.pto.cost import Cost, Cycles, PerRepeat, Work
from pypto.dialects.pto.dtypes import MOVABLE, Dtypes, names, of_same_kinds
from pypto.dialects.pto.syntax import parse_typed_operands, print_typed_operands, with_attributes
from pypto.dialects.pto.types import PtrType, TileBufType, ViewType, element_type
from pypto.target import Target

ValidShapes = Callable[[SSAValue], tuple[int, int]]
"""Gives a tile's valid rows and columns at run time."""
CppNames = Callable[[SSAValue], str]
"""Gives the C++ expression for a value."""

_MEMORY_TYPES = (TileBufType, ViewType, PtrType)


class InstructionEffects(MemoryEffect):
    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        assert isinstance(op, Instruction)
        reads = {EffectInstance(MemoryEffectKind.READ, value) for value in op.reads()}
        return reads | {EffectInstance(MemoryEffectKind.WRITE, value) for value in (*op.writes(), *op.scratch())}


class Instruction(IRDLOperation):
    """Work that one pipe does on tiles: `pto.name ins(%a, %b : Ta, Tb) outs(%dst : Td)`.

    A subclass lists its operands in that order, with any scratch tile named `tmp`, and overrides what differs from a
    plain vector instruction.
    """

    PIPE: ClassVar[Pipe] = Pipe.V
    DTYPES: ClassVar[Dtypes] = MOVABLE
    MORE_ON_A5: ClassVar[bool] = False
    """A5 takes more types than are published, so the verifier passes any of the same kinds. We emit only `DTYPES`."""
    COST: ClassVar[Cost] = PerRepeat(1, 24)
    READS_DST: ClassVar[bool] = False
    """The result depends on what dst held."""
    PARTIAL: ClassVar[bool] = False
    """Part of dst's valid region may keep what it held."""
    IN_PLACE: ClassVar[tuple[str, ...]] = ()
    """The sources that dst may lie exactly over."""
    STREAMED: ClassVar[tuple[str, ...]] = ()
    """Further sources that it is done with by the time that it writes over them, if dst starts where they do.

    Other compilers place dst there; our allocator does not. No other operands may overlap where one is written.
    """
    ATTRIBUTES_IN_INS: ClassVar[bool] = False

    traits = traits_def(InstructionEffects())

    def __init__(self, *operands: SSAValue | Operation | None, **attributes: Attribute | StrEnum | int | None):
        """Takes the ins and then the outs, where None omits an optional one, and attributes by their field names."""
        properties = dict(self._property(field, value) for field, value in attributes.items() if value is not None)
        values = [SSAValue.get(operand) for operand in operands if operand is not None]
        Operation.__init__(self, operands=values, properties=properties)

    @classmethod
    def _property(cls, field: str, value: Attribute | StrEnum | int) -> tuple[str, Attribute]:
        definition = cls.get_irdl_definition()
        name = definition.accessor_names[field][0]
        if isinstance(value, StrEnum):
            constraint = definition.properties[name].constr
            assert isinstance(constraint, BaseAttr) and issubclass(constraint.attr, KeywordAttr)
            return name, constraint.attr(value)
        if isinstance(value, int):
            return name, BoolAttr.from_bool(value) if isinstance(value, bool) else IntegerAttr(value, i32)
        return name, value

    # What it touches

    def out_count(self) -> int:
        return 1

    @property
    def ins(self) -> Sequence[SSAValue]:
        return self._operands[: len(self._operands) - self.out_count()]

    @property
    def outs(self) -> Sequence[SSAValue]:
        return self._operands[len(self._operands) - self.out_count() :]

    def reads(self) -> tuple[SSAValue, ...]:
        """The tiles, windows and pointers whose contents it uses."""
        sources = list(self._operands if self.READS_DST else self.ins)
        for scratch in self.scratch():
            sources.remove(scratch)
        return tuple(value for value in sources if isinstance(value.type, _MEMORY_TYPES))

    def writes(self) -> tuple[SSAValue, ...]:
        """The tiles, windows and pointers that receive its results."""
        return tuple(value for value in self.outs if isinstance(value.type, _MEMORY_TYPES))

    def scratch(self) -> tuple[SSAValue, ...]:
        """The tiles that it leaves holding garbage."""
        tmp = getattr(self, "tmp", None)
        return () if tmp is None else (tmp,)

    def in_place_sources(self, arch: str) -> tuple[SSAValue, ...]:
        """The source tiles that dst may lie exactly over."""
        sources = (getattr(self, field) for field in self.IN_PLACE)
        return tuple(source for source in sources if isinstance(source.type, TileBufType))

    def streamed_sources(self) -> tuple[SSAValue, ...]:
        return tuple(getattr(self, field) for field in self.STREAMED)

    @classmethod
    def scratch_type(cls, source: TileBufType) -> TileBufType:
        """A type for `tmp` that is always enough, given that of the first source of data."""
        return TileBufType.vec(source.element_type, source.rows, source.cols)

    # Where it runs, on what, and for how long

    def pipe(self, arch: str) -> Pipe:
        return self.PIPE

    @property
    def unit_flag(self) -> Phase | None:
        """Its phase, if it takes turns on an accumulator by the unit flag."""
        phase = getattr(self, "phase", None)
        if phase is None or phase.data is Phase.UNSPECIFIED:
            return None
        tiles = (operand.type for operand in self._operands if isinstance(operand.type, TileBufType))
        return phase.data if any(tile.space is Space.ACC for tile in tiles) else None

    def core(self) -> KernelKind | None:
        """The kind of core that has the memory of its first tile; None when any core can run it."""
        for operand in self._operands:
            if isinstance(tile := operand.type, TileBufType):
                return KernelKind.VECTOR if tile.space is Space.VEC else KernelKind.CUBE
        return None

    @classmethod
    def dtypes(cls, arch: str) -> frozenset[Attribute]:
        """The element types that it takes in `subject`."""
        return cls.DTYPES.on(arch)

    @classmethod
    def accepted_dtypes(cls, arch: str) -> frozenset[Attribute]:
        return of_same_kinds(cls.dtypes(arch)) if arch == "a5" and cls.MORE_ON_A5 else cls.dtypes(arch)

    def subject(self) -> SSAValue:
        """The operand whose element type and valid region say what work is done: by default, dst."""
        return self._operands[-1]

    def cost(self, arch: str) -> Cost:
        return self.COST

    def work(self, valid: ValidShapes) -> Work:
        subject = self.subject()
        if not isinstance(subject.type, TileBufType):
            return Work(1, 1, 1)
        return Work(*valid(subject), subject.type.element_bytes)

    def cycles(self, target: Target, valid: ValidShapes) -> Cycles:
        return self.cost(target.arch).cycles(self.work(valid), target)

    # C++

    @classmethod
    def cpp_name(cls) -> str:
        return cls.name.removeprefix("pto.").replace(".", "_").upper()

    def cpp(self, name_of: CppNames) -> str:
        """The call to the PTO-ISA library."""
        return self.cpp_call(name_of, *self.outs, *self.ins)

    def cpp_call(self, name_of: CppNames, *arguments: SSAValue | str | None, template: Sequence[Any] = ()) -> str:
        """A call of `cpp_name`. In `template`, a value stands for its type."""
        parameters = [f"decltype({name_of(item)})" if isinstance(item, SSAValue) else str(item) for item in template]
        spelled = [item if isinstance(item, str) else name_of(item) for item in arguments if item is not None]
        return self.cpp_name() + (f"<{', '.join(parameters)}>" if parameters else "") + f"({', '.join(spelled)})"

    # Verification

    def verify_(self) -> None:
        self.verify_operands()
        dtype = element_type(self.subject())
        if dtype not in self.DTYPES.a2a3 and dtype not in (taken := self.accepted_dtypes(arch := arch_of(self))):
            if not taken:
                verify_a5(self)
            hint = "; a5 takes it" if dtype in self.DTYPES.a5 else ""
            raise VerifyException(f"on {arch} this takes {names(taken)}, not {dtype}{hint}")
        if (core := self.core()) is not None:
            verify_core(self, core)

    def verify_operands(self) -> None:
        """Check spaces, layouts, shapes, and that element types agree."""

    # Syntax

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        attributes: dict[str, Attribute] = {}
        parser.parse_keyword("ins")
        ins = parse_typed_operands(parser, attributes)
        attributes |= parser.parse_optional_attr_dict()
        outs = parse_typed_operands(parser, attributes) if parser.parse_optional_keyword("outs") else []
        op = with_attributes(cls.create(operands=[*ins, *outs]), attributes | parser.parse_optional_attr_dict())
        if len(outs) != op.out_count():
            parser.raise_error(f"{cls.name} has {op.out_count()} outs here, not {len(outs)}", start)
        return op

    def print(self, printer: Printer) -> None:
        printer.print_string(" ins")
        print_typed_operands(printer, self.ins, self.properties if self.ATTRIBUTES_IN_INS else None)
        self.print_outs(printer, self.ATTRIBUTES_IN_INS)

    def print_outs(self, printer: Printer, printed_properties: bool) -> None:
        if self.out_count():
            printer.print_string(" outs")
            print_typed_operands(printer, self.outs)
        printer.print_op_attributes(self.attributes if printed_properties else self.properties | self.attributes)


class FromSource(Instruction):
    """An instruction whose work and element type are those of its first operand."""

    def subject(self) -> SSAValue:
        return self._operands[0]
