"""Element types as kernels name them, and scalars that carry one."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from xdsl.dialects import builtin
from xdsl.ir import Attribute

from pypto.dialects import elements
from pypto.errors import CompileError


class DataType(Enum):
    DT_INT4 = 0
    DT_INT8 = auto()
    DT_INT16 = auto()
    DT_INT32 = auto()
    DT_INT64 = auto()
    DT_FP16 = 6
    DT_FP32 = auto()
    DT_BF16 = auto()
    DT_HF4 = auto()
    DT_HF8 = auto()
    DT_UINT8 = auto()
    DT_UINT16 = auto()
    DT_UINT32 = auto()
    DT_UINT64 = auto()
    DT_BOOL = auto()
    DT_DOUBLE = auto()
    DT_FP8E4M3 = auto()
    DT_FP8E5M2 = auto()
    DT_FP8E8M0 = auto()
    DT_FP4_E2M1X2 = auto()
    DT_FP4_E1M2X2 = auto()
    DT_FP4_E2M1 = auto()
    DT_FP4_E1M2 = auto()
    DT_BOTTOM = auto()
    DT_FP8 = DT_FP8E4M3

    def __repr__(self) -> str:
        return self.name

    __str__ = __repr__

    def __bool__(self) -> bool:
        return True


DT_BOOL, DT_BOTTOM = DataType.DT_BOOL, DataType.DT_BOTTOM
DT_FP16, DT_BF16, DT_FP32, DT_DOUBLE = DataType.DT_FP16, DataType.DT_BF16, DataType.DT_FP32, DataType.DT_DOUBLE
DT_INT8, DT_INT16, DT_INT32, DT_INT64 = DataType.DT_INT8, DataType.DT_INT16, DataType.DT_INT32, DataType.DT_INT64
DT_UINT8, DT_UINT16 = DataType.DT_UINT8, DataType.DT_UINT16
DT_UINT32, DT_UINT64 = DataType.DT_UINT32, DataType.DT_UINT64
DT_INT4, DT_HF4, DT_HF8, DT_FP8 = DataType.DT_INT4, DataType.DT_HF4, DataType.DT_HF8, DataType.DT_FP8
DT_FP8E4M3, DT_FP8E5M2, DT_FP8E8M0 = DataType.DT_FP8E4M3, DataType.DT_FP8E5M2, DataType.DT_FP8E8M0
DT_FP4_E2M1, DT_FP4_E2M1X2 = DataType.DT_FP4_E2M1, DataType.DT_FP4_E2M1X2
DT_FP4_E1M2, DT_FP4_E1M2X2 = DataType.DT_FP4_E1M2, DataType.DT_FP4_E1M2X2

ELEMENTS: dict[DataType, Attribute] = {
    DT_FP16: builtin.f16,
    DT_BF16: builtin.bf16,
    DT_FP32: builtin.f32,
    DT_DOUBLE: builtin.f64,
    DT_BOOL: builtin.i1,
    DT_INT8: builtin.i8,
    DT_INT16: builtin.i16,
    DT_INT32: builtin.i32,
    DT_INT64: builtin.i64,
    DT_UINT8: elements.ui8,
    DT_UINT16: elements.ui16,
    DT_UINT32: elements.ui32,
    DT_UINT64: elements.ui64,
    DT_FP8E4M3: elements.f8e4m3,
    DT_FP8E5M2: elements.f8e5m2,
    DT_FP8E8M0: elements.f8e8m0,
}
"""The dtypes that kernels can use."""
DTYPES = {element: dtype for dtype, element in ELEMENTS.items()}
FLOATS = frozenset(dtype for dtype, element in ELEMENTS.items() if elements.is_float(element))
A5_ONLY = frozenset({DT_FP8E4M3, DT_FP8E5M2, DT_FP8E8M0})
INTEGERS = frozenset(ELEMENTS) - FLOATS - {DT_BOOL}


def element_for(dtype: object) -> Attribute:
    if not isinstance(dtype, DataType):
        raise CompileError(f"expected a dtype such as pypto.DT_FP32, not {dtype!r}")
    if dtype not in ELEMENTS:
        raise CompileError(f"{dtype} is not supported; use one of {', '.join(map(str, ELEMENTS))}")
    return ELEMENTS[dtype]


def bytes_of(dtype: DataType) -> int:
    """The bytes that one element takes."""
    if isinstance(dtype, DataType) and dtype not in ELEMENTS and dtype != DT_BOTTOM:
        return 1
    return elements.size_of(element_for(dtype))


@dataclass(frozen=True)
class Element:
    """A scalar with a dtype."""

    dtype: DataType
    value: Any
