"""The dialect's keywords, and the attributes that carry them."""

from __future__ import annotations

from enum import StrEnum
from typing import Any, ClassVar, Generic, TypeVar, cast

from xdsl.ir import Data, SpacedOpaqueSyntaxAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

EVENT_IDS = 8
"""Flags that the hardware has for each ordered pair of pipes."""


class Pipe(StrEnum):
    S = "PIPE_S"
    V = "PIPE_V"
    M = "PIPE_M"
    MTE1 = "PIPE_MTE1"
    MTE2 = "PIPE_MTE2"
    MTE3 = "PIPE_MTE3"
    FIX = "PIPE_FIX"
    ALL = "PIPE_ALL"


class PipeRole(StrEnum):
    """A pipe, named by the work that it does."""

    TLOAD = "TLOAD"
    TSTORE_VEC = "TSTORE_VEC"
    TSTORE_ACC = "TSTORE_ACC"
    TMOV_M2L = "TMOV_M2L"
    TMOV_M2B = "TMOV_M2B"
    TMATMUL = "TMATMUL"
    TVEC = "TVEC"

    @property
    def pipe(self) -> Pipe:
        return _PIPE_OF_ROLE[self]


_PIPE_OF_ROLE = {
    PipeRole.TLOAD: Pipe.MTE2,
    PipeRole.TSTORE_VEC: Pipe.MTE3,
    PipeRole.TSTORE_ACC: Pipe.FIX,
    PipeRole.TMOV_M2L: Pipe.MTE1,
    PipeRole.TMOV_M2B: Pipe.MTE1,
    PipeRole.TMATMUL: Pipe.M,
    PipeRole.TVEC: Pipe.V,
}


class Space(StrEnum):
    GM = "gm"
    VEC = "vec"
    MAT = "mat"
    LEFT = "left"
    RIGHT = "right"
    ACC = "acc"
    BIAS = "bias"
    SCALING = "scaling"


class Layout(StrEnum):
    """How a view lies in GM: row-major, column-major, or in boxes."""

    ND = "nd"
    DN = "dn"
    NZ = "nz"


class KernelKind(StrEnum):
    CUBE = "cube"
    VECTOR = "vector"


class CmpMode(StrEnum):
    EQ = "eq"
    NE = "ne"
    LT = "lt"
    LE = "le"
    GT = "gt"
    GE = "ge"


class RoundMode(StrEnum):
    NONE = "NONE"
    RINT = "RINT"
    ROUND = "ROUND"
    FLOOR = "FLOOR"
    CEIL = "CEIL"
    TRUNC = "TRUNC"
    ODD = "ODD"
    CAST_RINT = "CAST_RINT"


class SaturationMode(StrEnum):
    ON = "ON"
    OFF = "OFF"


class AtomicType(StrEnum):
    NONE = "atomic_none"
    ADD = "atomic_add"


class ReluMode(StrEnum):
    NONE = "no_relu"
    RELU = "normal_relu"


class Phase(StrEnum):
    """How a product or a store uses the unit flag. A final one hands the accumulator to the other pipe."""

    UNSPECIFIED = "unspecified"
    PARTIAL = "partial"
    FINAL = "final"


class MaskPattern(StrEnum):
    P0101 = "P0101"
    P1010 = "P1010"
    P0001 = "P0001"
    P0010 = "P0010"
    P0100 = "P0100"
    P1000 = "P1000"
    P1111 = "P1111"

    @property
    def columns(self) -> slice:
        """The columns that it keeps."""
        return slice(self[::-1].index("1"), None, 4 // self.count("1"))


class OutOfBounds(StrEnum):
    """What an indexed GM access does with an index outside its window."""

    UNDEFINED = "undefined"
    CLAMP = "clamp"
    WRAP = "wrap"
    ZERO = "zero"
    SKIP = "skip"


class ScatterAtomic(StrEnum):
    NONE = "none"
    ADD = "add"
    MAX = "max"
    MIN = "min"


class QuantType(StrEnum):
    INT8_SYM = "INT8_SYM"
    INT8_ASYM = "INT8_ASYM"


class SyncAllMode(StrEnum):
    HARD = "hard"
    SOFT = "soft"


class SyncCores(StrEnum):
    VECTOR = "aiv_only"
    CUBE = "aic_only"
    BOTH = "mix"


class Precision(StrEnum):
    """Which of the library's algorithms to use. The simulator gives the correctly rounded value for both."""

    DEFAULT = "default"
    HIGH = "high_precision"


Keyword = TypeVar("Keyword", bound=StrEnum)


def parse_keyword(parser: AttrParser, keywords: type[Keyword]) -> Keyword:
    start = parser.pos
    word = parser.parse_optional_identifier()
    try:
        return keywords(word or "")
    except ValueError:
        parser.raise_error(f"expected one of {', '.join(keywords)}" + (f", not {word}" if word else ""), start)


class KeywordAttr(Data[Keyword], Generic[Keyword]):
    """One member of `KEYWORDS`, written `#pto.name<word>` or `#pto<name word>`."""

    KEYWORDS: ClassVar[Any]

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Keyword:
        if parser.parse_optional_punctuation("<") is None:
            return cast(Keyword, parse_keyword(parser, cls.KEYWORDS))
        keyword = parse_keyword(parser, cls.KEYWORDS)
        parser.parse_punctuation(">")
        return cast(Keyword, keyword)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(self.data if isinstance(self, SpacedOpaqueSyntaxAttribute) else f"<{self.data}>")


@irdl_attr_definition
class EventAttr(Data[int]):
    name = "pto.event"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> int:
        with parser.in_angle_brackets():
            start = parser.pos
            word = parser.parse_identifier()
            if word not in (names := [f"EVENT_ID{number}" for number in range(EVENT_IDS)]):
                parser.raise_error(f"a pair of pipes has the events {names[0]} to {names[-1]}, not {word}", start)
            return names.index(word)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<EVENT_ID{self.data}>")

    def verify(self) -> None:
        if not 0 <= self.data < EVENT_IDS:
            raise VerifyException(f"a pair of pipes has the event ids 0 to {EVENT_IDS - 1}, not {self.data}")


@irdl_attr_definition
class PipeAttr(KeywordAttr[Pipe]):
    name = "pto.pipe"
    KEYWORDS = Pipe


@irdl_attr_definition
class PipeRoleAttr(KeywordAttr[PipeRole]):
    name = "pto.pipe_event_type"
    KEYWORDS = PipeRole


@irdl_attr_definition
class SyncOpTypeAttr(KeywordAttr[PipeRole]):
    """The older name of `#pto.pipe_event_type`."""

    name = "pto.sync_op_type"
    KEYWORDS = PipeRole


@irdl_attr_definition
class SpaceAttr(KeywordAttr[Space]):
    name = "pto.address_space"
    KEYWORDS = Space


@irdl_attr_definition
class LayoutAttr(KeywordAttr[Layout]):
    name = "pto.layout"
    KEYWORDS = Layout


@irdl_attr_definition
class KernelKindAttr(KeywordAttr[KernelKind]):
    name = "pto.kernel_kind"
    KEYWORDS = KernelKind


@irdl_attr_definition
class MaskPatternAttr(KeywordAttr[MaskPattern]):
    name = "pto.mask_pattern"
    KEYWORDS = MaskPattern


@irdl_attr_definition
class CmpModeAttr(KeywordAttr[CmpMode], SpacedOpaqueSyntaxAttribute):
    name = "pto.cmp"
    KEYWORDS = CmpMode


@irdl_attr_definition
class RoundModeAttr(KeywordAttr[RoundMode], SpacedOpaqueSyntaxAttribute):
    name = "pto.round_mode"
    KEYWORDS = RoundMode


@irdl_attr_definition
class SaturationModeAttr(KeywordAttr[SaturationMode], SpacedOpaqueSyntaxAttribute):
    name = "pto.saturation_mode"
    KEYWORDS = SaturationMode


@irdl_attr_definition
class AtomicTypeAttr(KeywordAttr[AtomicType], SpacedOpaqueSyntaxAttribute):
    name = "pto.atomic_type"
    KEYWORDS = AtomicType


@irdl_attr_definition
class ReluModeAttr(KeywordAttr[ReluMode], SpacedOpaqueSyntaxAttribute):
    name = "pto.relu_pre_mode"
    KEYWORDS = ReluMode


@irdl_attr_definition
class StorePhaseAttr(KeywordAttr[Phase], SpacedOpaqueSyntaxAttribute):
    name = "pto.st_phase"
    KEYWORDS = Phase


@irdl_attr_definition
class AccPhaseAttr(KeywordAttr[Phase], SpacedOpaqueSyntaxAttribute):
    name = "pto.acc_phase"
    KEYWORDS = Phase


@irdl_attr_definition
class GatherOobAttr(KeywordAttr[OutOfBounds], SpacedOpaqueSyntaxAttribute):
    name = "pto.gather_oob"
    KEYWORDS = OutOfBounds


@irdl_attr_definition
class ScatterOobAttr(KeywordAttr[OutOfBounds], SpacedOpaqueSyntaxAttribute):
    name = "pto.scatter_oob"
    KEYWORDS = OutOfBounds


@irdl_attr_definition
class ScatterAtomicAttr(KeywordAttr[ScatterAtomic], SpacedOpaqueSyntaxAttribute):
    name = "pto.scatter_atomic_op"
    KEYWORDS = ScatterAtomic


@irdl_attr_definition
class QuantTypeAttr(KeywordAttr[QuantType], SpacedOpaqueSyntaxAttribute):
    name = "pto.quant_type"
    KEYWORDS = QuantType


@irdl_attr_definition
class SyncAllModeAttr(KeywordAttr[SyncAllMode]):
    name = "pto.sync_all_mode"
    KEYWORDS = SyncAllMode


@irdl_attr_definition
class SyncCoresAttr(KeywordAttr[SyncCores]):
    name = "pto.sync_core_type"
    KEYWORDS = SyncCores


class PrecisionAttr(KeywordAttr[Precision], SpacedOpaqueSyntaxAttribute):
    """The value of `precisionType`. Each function has an attribute of its own, such as `#pto<exp_precision ...>`."""

    KEYWORDS = Precision


PRECISION_ATTRS = [
    irdl_attr_definition(
        type(f"{function.title()}PrecisionAttr", (PrecisionAttr,), {"name": f"pto.{function}_precision"})
    )
    for function in ("div", "exp", "fmod", "log", "recip", "rem", "rsqrt", "sqrt")
]
