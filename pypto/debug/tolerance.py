"""Tells an error that needs explaining from the rounding noise that every kernel has."""

from __future__ import annotations

import numpy as np
from xdsl.dialects.builtin import bf16, f32
from xdsl.ir import Attribute

from pypto.debug.comparison import threshold
from pypto.dialects.elements import element_of, float_info, is_float, numpy_dtype, size_of
from pypto.driver.arguments import Array

_SHORTEST_ROW = 16


def element_in(array: Array) -> Attribute:
    element = element_of(array.dtype)
    assert element is not None
    return element


def noise_of(*elements: Attribute) -> float:
    """The relative error that is ordinary in work on these types: twice the coarsest one's threshold."""
    return 2 * max(threshold(bf16 if size_of(e) == 1 else e) for e in (f32, *filter(is_float, elements)))


def magnitude(values: Array) -> Array:
    """Each value's size plus that of its neighbours, since a small result of large terms has their errors."""
    size = np.where(np.isfinite(values), np.abs(values), 0).astype(np.float64)
    if not size.any():
        return size
    if size.shape[-1] < _SHORTEST_ROW:
        return size + np.median(size[size > 0])
    largest = size.max()
    return size + largest * np.sqrt(np.square(size / largest).mean(-1, keepdims=True))


def error_of(actual: Array, reference: Array) -> Array:
    """0 where both are the same infinity or both NaN, and infinite where only one is finite."""
    same = (actual == reference) | ((actual != actual) & (reference != reference))
    with np.errstate(all="ignore"):
        gap = np.abs(actual.astype(np.float64) - reference.astype(np.float64))
    # Doubles cannot tell large 64-bit integers apart.
    least = 1 if actual.dtype.kind in "iub" and reference.dtype.kind in "iub" else 0
    return np.where(same, 0, np.maximum(np.where(np.isnan(gap), np.inf, gap), least))


def allowance(reference: Array, element: Attribute, noise: float) -> Array:
    """The error that rounding noise explains in each cell. An integer has none."""
    if not is_float(element):
        return np.zeros(reference.shape)
    return noise * magnitude(reference) + 2 * float(float_info(numpy_dtype(element)).smallest_subnormal)
