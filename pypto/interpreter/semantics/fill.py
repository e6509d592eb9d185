"""Constants, sequences, triangles and padding."""

from __future__ import annotations

from typing import Any

import numpy as np

from pypto.dialects import pto
from pypto.dialects.elements import float_info
from pypto.interpreter.buffer import Array
from pypto.interpreter.conversion import is_integer
from pypto.interpreter.semantics.effect import Effect, Scalar, corner, moving_like, semantics
from pypto.interpreter.tiles import Tile


@semantics(pto.TExpandSOp)
def _fill(op: pto.Instruction, scalar: Scalar, dst: Tile) -> Effect:
    return Effect([scalar._replace(dtype=dst.dtype)], [dst], lambda value: value)


@semantics(pto.TCiOp)
def _count(op: pto.TCiOp, start: Scalar, dst: Tile) -> Effect:
    steps = (np.arange(dst.shape[1]) * (-1 if op.descending.value.data else 1)).astype(dst.dtype)
    return Effect([start._replace(dtype=dst.dtype)], [corner(dst, 1, dst.shape[1])], lambda first: first + steps)


@semantics(pto.TTriOp)
def _triangle(op: pto.TTriOp, diagonal: Scalar, dst: Tile) -> Effect:
    above = np.arange(dst.shape[1]) - np.arange(dst.shape[0])[:, None]
    return Effect([diagonal], [dst], above.__ge__ if op.upper.value.data else above.__le__)


def pad_value(pad: pto.Pad, dtype: np.dtype[Any]) -> float:
    if pad is pto.Pad.ZERO:
        return 0
    if is_integer(dtype):
        return np.iinfo(dtype).max if pad is pto.Pad.MAX else np.iinfo(dtype).min
    extreme = np.inf if np.isinf(dtype.type(np.inf)) else float(float_info(dtype).max)
    return extreme if pad is pto.Pad.MAX else -extreme


@semantics(pto.Padding)
def _pad(op: pto.Padding, src: Tile, dst: Tile) -> Effect:
    value = pad_value(pto.tile_type(op.dst).pad, dst.dtype)

    def padded(a: Array, fill: float = 0) -> Array:
        result = np.full(dst.static_shape, fill, a.dtype)
        result[: a.shape[0], : a.shape[1]] = a
        return result

    return Effect([src], [dst.whole], lambda a: padded(a, value), moving_like(padded))
