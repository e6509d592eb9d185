"""Reductions along rows and columns."""

from __future__ import annotations

import numpy as np

from pypto.dialects import pto
from pypto.interpreter.buffer import Array
from pypto.interpreter.conversion import widen
from pypto.interpreter.semantics.effect import (
    Effect,
    mismatch,
    mnemonic,
    moving_like,
    require_not_empty,
    semantics,
)
from pypto.interpreter.tiles import Tile

_UFUNCS: dict[str, np.ufunc] = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


@semantics(pto.Reduction)
def _reduce(op: pto.Reduction, src: Tile, dst: Tile) -> Effect:
    require_not_empty(src)
    axis, name = int(isinstance(op, pto.RowReduction)), mnemonic(op)[len("trow") :]
    shape = (src.shape[0], 1) if axis else (1, src.shape[1])
    if dst.shape[1 - axis] != shape[1 - axis] or 0 in dst.shape:
        given, needed, found = map(pto.shape_text, (src.shape, shape, dst.shape))
        raise mismatch(f"a valid region of {given} reduces to {needed}, but dst's is {found}", dst, shape)

    def fold(a: Array) -> Array:
        values = widen(a)
        result = _UFUNCS[name].reduce(values, axis, keepdims=True)
        if name in ("max", "min") and values.dtype.kind == "f" and not result.all():
            # -0 counts as less than 0. NumPy would give whichever came last in its own order.
            negative = (np.logical_and if name == "max" else np.logical_or).reduce(
                np.signbit(values), axis, keepdims=True
            )
            np.copysign(result, np.where(negative, -1, 1), out=result, where=result == 0)
        return result

    def find(a: Array) -> Array:
        return getattr(widen(a), name)(axis, keepdims=True)

    spread = moving_like(lambda ids: ids.max(axis, keepdims=True))
    return Effect([src], [dst.part(0, 0, shape)], find if op.GIVES_INDEX else fold, spread)
