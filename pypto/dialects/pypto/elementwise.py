"""Ops that compute each cell from the same cell of their operands.

Tensor operands have one shape, and any but one of them may be a scalar instead. Each op rounds to its
result type. Integer arithmetic wraps. Special values follow NumPy.
"""

from __future__ import annotations

from abc import ABC
from collections.abc import Callable
from enum import auto
from typing import ClassVar

from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType, UnitAttr, i1
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import Attribute, SpacedOpaqueSyntaxAttribute, SSAValue
from xdsl.irdl import irdl_attr_definition, irdl_op_definition, opt_prop_def, prop_def, traits_def, var_operand_def
from xdsl.traits import Pure
from xdsl.utils.str_enum import StrEnum

from pypto.dialects.elements import is_float, scalar_type, size_of
from pypto.dialects.pypto.base import (
    SameAs,
    TensorOp,
    element_type,
    is_tensor,
    require,
    shape_of,
    verify_shape,
    verify_shaped,
)

_TYPES = " attr-dict `:` type($inputs) `->` type($result)"
_DOMAINS: dict[str, Callable[[Attribute], bool]] = {
    "floats": is_float,
    "numbers": lambda element: element != i1,
    "integers": lambda element: element != i1 and not is_float(element),
    "integers or booleans": lambda element: not is_float(element),
    "anything": lambda element: True,
}


class Rounding(StrEnum):
    NONE = auto()
    """Toward zero from float to integer, otherwise to nearest-even."""
    RINT = auto()
    ROUND = auto()
    FLOOR = auto()
    CEIL = auto()
    TRUNC = auto()
    ODD = auto()


class Predicate(StrEnum):
    EQ = auto()
    NE = auto()
    LT = auto()
    LE = auto()
    GT = auto()
    GE = auto()


@irdl_attr_definition
class RoundingAttr(EnumAttribute[Rounding], SpacedOpaqueSyntaxAttribute):
    name = "pypto.rounding"


@irdl_attr_definition
class PredicateAttr(EnumAttribute[Predicate], SpacedOpaqueSyntaxAttribute):
    name = "pypto.predicate"


class ElementwiseOp(TensorOp, ABC):
    ARITY: ClassVar[int] = 1
    TAKES: ClassVar[str] = "floats"

    inputs = var_operand_def()

    traits = traits_def(Pure())
    assembly_format = "$inputs" + _TYPES

    def __init__(self, *inputs: SSAValue, element: Attribute | None = None, **properties: Attribute | None):
        tensors = [value for value in inputs if is_tensor(value)]
        extents = zip(*map(shape_of, tensors), strict=True)
        shape = [next((e for e in candidates if e != DYNAMIC_INDEX), DYNAMIC_INDEX) for candidates in extents]
        result_type = TensorType(element or element_type(tensors[0]), shape)
        super().__init__(operands=[inputs], result_types=[result_type], properties=properties)

    @classmethod
    def accepts(cls, element: Attribute) -> bool:
        return _DOMAINS[cls.TAKES](element)

    @property
    def data(self) -> tuple[SSAValue, ...]:
        """The operands that share `operand_element`."""
        return tuple(self.operands)

    @property
    def operand_element(self) -> Attribute:
        return element_type(next((value for value in self.data if is_tensor(value)), self.result))

    def dynamic_extent(self, axis: int) -> SameAs:
        return SameAs(next(filter(is_tensor, self.operands)), axis)

    def verify_(self) -> None:
        require(len(self.operands) == self.ARITY, "expected {} operands, but found {}", self.ARITY, len(self.operands))
        require(any(map(is_tensor, self.operands)), "at least one operand must be a tensor")
        verify_shaped(self.result)
        element = self.operand_element
        require(self.accepts(element), "{} takes {}, not {}", self.name, self.TAKES, element)
        for value in filter(is_tensor, self.operands):
            verify_shape(value, shape_of(self.result))
        for value in self.data:
            fits = element_type(value) == element if is_tensor(value) else value.type == scalar_type(element)
            require(fits, "expected operands of {}, but found {}", element, value.type)
        self.verify_result(element, element_type(self.result))

    def verify_result(self, operand: Attribute, result: Attribute) -> None:
        require(result == operand, "the result must hold {}", operand)


class BinaryOp(ElementwiseOp, ABC):
    ARITY: ClassVar[int] = 2


class TestOp(ElementwiseOp, ABC):
    """An op that gives booleans."""

    def __init__(self, *inputs: SSAValue, **properties: Attribute):
        super().__init__(*inputs, element=i1, **properties)

    def verify_result(self, operand: Attribute, result: Attribute) -> None:
        require(result == i1, "the result must hold i1")


@irdl_op_definition
class CompareOp(TestOp):
    name = "pypto.compare"
    ARITY: ClassVar[int] = 2
    TAKES: ClassVar[str] = "anything"

    predicate = prop_def(PredicateAttr)

    assembly_format = "$predicate $inputs" + _TYPES

    def __init__(self, predicate: Predicate, lhs: SSAValue, rhs: SSAValue):
        super().__init__(lhs, rhs, predicate=PredicateAttr(predicate))


@irdl_op_definition
class WhereOp(ElementwiseOp):
    """The second operand where the first, a boolean tensor, is true, and the third elsewhere."""

    name = "pypto.where"
    ARITY: ClassVar[int] = 3
    TAKES: ClassVar[str] = "anything"

    def __init__(self, condition: SSAValue, chosen: SSAValue, other: SSAValue, element: Attribute | None = None):
        tensor = next(filter(is_tensor, (chosen, other)), None)
        element = element_type(tensor) if tensor else element or chosen.type
        super().__init__(condition, chosen, other, element=element)

    @property
    def data(self) -> tuple[SSAValue, ...]:
        return tuple(self.operands[1:])

    def verify_(self) -> None:
        super().verify_()
        condition = self.operands[0]
        require(is_tensor(condition) and element_type(condition) == i1, "the condition must be a tensor of i1")


@irdl_op_definition
class CastOp(ElementwiseOp):
    """Converts values. Out-of-range integers wrap unless `saturate`; f32 to f32 rounds to whole numbers."""

    name = "pypto.cast"
    TAKES: ClassVar[str] = "anything"

    rounding = prop_def(RoundingAttr)
    saturate = opt_prop_def(UnitAttr)

    assembly_format = "$inputs `rounding` $rounding (`saturate` $saturate^)?" + _TYPES

    def __init__(
        self, source: SSAValue, element: Attribute, rounding: Rounding = Rounding.NONE, saturate: bool = False
    ):
        flag = UnitAttr() if saturate else None
        super().__init__(source, element=element, rounding=RoundingAttr(rounding), saturate=flag)

    def verify_result(self, operand: Attribute, result: Attribute) -> None:
        """Any element type converts to any other."""


@irdl_op_definition
class BitcastOp(ElementwiseOp):
    """The same bits as another type of the same width."""

    name = "pypto.bitcast"
    TAKES: ClassVar[str] = "anything"

    def __init__(self, source: SSAValue, element: Attribute):
        super().__init__(source, element=element)

    def verify_result(self, operand: Attribute, result: Attribute) -> None:
        require(size_of(operand) == size_of(result), "{} and {} differ in width", operand, result)
