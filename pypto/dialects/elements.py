"""The element types that both dialects share, and their NumPy counterparts."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import Any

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
FP8 = (f8e4m3, f8e5m2)
MX_BLOCK = 32
"""Elements of a block-scaled product's depth that share one `f8e8m0` scale."""

_NATIVE: dict[Attribute, np.dtype[Any]] = {
    element: np.dtype(name)
    for element, name in (
        (f16, "float16"),
        (f32, "float32"),
        (f64, "float64"),
        (i1, "bool"),
        (i8, "int8"),
        (i16, "int16"),
        (i32, "int32"),
        (i64, "int64"),
        (ui8, "uint8"),
        (ui16, "uint16"),
        (ui32, "uint32"),
        (ui64, "uint64"),
    )
}
EXTENDED: dict[str, Attribute] = {
    "bfloat16": bf16,
    "float8_e4m3fn": f8e4m3,
    "float8_e5m2": f8e5m2,
    "float8_e8m0fnu": f8e8m0,
}
"""The types that NumPy lacks, by their names in torch and ml_dtypes. That is slow to import, so it waits for a use."""

_ELEMENTS = {dtype: element for element, dtype in _NATIVE.items()}
_SIZES = {element: dtype.itemsize for element, dtype in _NATIVE.items()} | {bf16: 2, f8e4m3: 1, f8e5m2: 1, f8e8m0: 1}


def is_element(type: Attribute) -> bool:
    return type in _SIZES


def is_float(element: Attribute) -> bool:
    return is_element(element) and not isinstance(element, IntegerType)


def is_unsigned(element: Attribute) -> bool:
    return isinstance(element, IntegerType) and element.signedness.data == Signedness.UNSIGNED


@cache
def numpy_dtype(element: Attribute) -> np.dtype[Any]:
    for name, extended in EXTENDED.items():
        if element == extended:
            return np.dtype(getattr(import_module("ml_dtypes"), name))
    return _NATIVE[element]


def float_info(dtype: np.dtype[Any]) -> Any:
    """`numpy.finfo`, for the extended types too."""
    return np.finfo(dtype) if dtype in _ELEMENTS else import_module("ml_dtypes").finfo(dtype)


def element_of(dtype: np.dtype[Any]) -> Attribute | None:
    return _ELEMENTS[dtype] if dtype in _ELEMENTS else EXTENDED.get(dtype.name)


def size_of(element: Attribute) -> int:
    """Bytes that one element takes in memory. A boolean takes one."""
    return _SIZES[element]


def stored_as(element: Attribute) -> Attribute:
    """The element type of the pointers and tiles that hold `element`."""
    return ui8 if element == i1 else element


def scalar_type(element: Attribute) -> Attribute:
    """The type of one element in a register. `arith` has no unsigned types, so those become signless."""
    return IntegerType(element.bitwidth) if isinstance(element, IntegerType) else element
