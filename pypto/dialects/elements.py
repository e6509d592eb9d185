"""The element types that both dialects share, and their NumPy counterparts."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np
from xdsl.dialects.builtin import (
    Float8E4M3FNType,
    Float8E5M2Type,
    Float8E8M0FNUType,
    IntegerType,
    Signedness,
    bf16,
    f16,
    f32,
    f64,
    i1,
    i8,
    i16,
    i32,
    i64,
)
from xdsl.ir import Attribute

ui8, ui16, ui32, ui64 = (IntegerType(width, Signedness.UNSIGNED) for width in (8, 16, 32, 64))
f8e4m3, f8e5m2, f8e8m0 = Float8E4M3FNType(), Float8E5M2Type(), Float8E8M0FNUType()

_NUMPY_DTYPES: dict[Attribute, np.dtype[Any]] = {
    element: np.dtype(scalar)
    for element, scalar in (
        (f8e4m3, ml_dtypes.float8_e4m3fn),
        (f8e5m2, ml_dtypes.float8_e5m2),
        (f8e8m0, ml_dtypes.float8_e8m0fnu),
        (f16, np.float16),
        (bf16, ml_dtypes.bfloat16),
        (f32, np.float32),
        (f64, np.float64),
        (i1, np.bool_),
        (i8, np.int8),
        (i16, np.int16),
        (i32, np.int32),
        (i64, np.int64),
        (ui8, np.uint8),
        (ui16, np.uint16),
        (ui32, np.uint32),
        (ui64, np.uint64),
    )
}
_ELEMENTS = {dtype: element for element, dtype in _NUMPY_DTYPES.items()}


def is_element(type: Attribute) -> bool:
    return type in _NUMPY_DTYPES


def is_float(element: Attribute) -> bool:
    return is_element(element) and not isinstance(element, IntegerType)


def is_unsigned(element: Attribute) -> bool:
    return isinstance(element, IntegerType) and element.signedness.data == Signedness.UNSIGNED


def numpy_dtype(element: Attribute) -> np.dtype[Any]:
    return _NUMPY_DTYPES[element]


def element_of(dtype: np.dtype[Any]) -> Attribute | None:
    return _ELEMENTS.get(dtype)


def size_of(element: Attribute) -> int:
    """Bytes that one element takes in memory. A boolean takes one."""
    return _NUMPY_DTYPES[element].itemsize


def stored_as(element: Attribute) -> Attribute:
    """The element type of the pointers and tiles that hold `element`."""
    return ui8 if element == i1 else element
