"""Matrix products."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from pypto.dialects import pto
from pypto.dialects.elements import MX_BLOCK
from pypto.interpreter.buffer import Array
from pypto.interpreter.conversion import is_integer, widen
from pypto.interpreter.poison import PoisonIds
from pypto.interpreter.semantics.effect import Effect, corner, require_not_empty, semantics
from pypto.interpreter.tiles import Tile

_EXACT_DEPTH = 2**24 // 128**2
"""Up to this depth, f32 holds every partial sum of a product of i8 exactly."""


def _multiply(a: Array, b: Array) -> Array:
    if not is_integer(a.dtype):
        return widen(a) @ widen(b)
    exact = np.float32 if a.shape[1] <= _EXACT_DEPTH else np.float64
    return (a.astype(exact) @ b.astype(exact)).astype(np.int32)


def _scaled(factor: Array, scale: Array, axis: int) -> Array:
    return widen(factor) * widen(scale).take(np.arange(factor.shape[axis]) // MX_BLOCK, axis)


@semantics(pto.Product)
def _product(op: pto.Product, *operands: Tile) -> Effect:
    tiles = dict(zip((field for field, _ in op.get_irdl_definition().operands), operands, strict=True))
    require_not_empty(tiles["lhs"], tiles["rhs"])
    (m, k), n, dst = tiles["lhs"].shape, tiles["rhs"].shape[1], tiles.pop("dst")
    blocks = -(-k // MX_BLOCK)
    used = {"lhs": (m, k), "rhs": (k, n), "lhs_scale": (m, blocks), "rhs_scale": (blocks, n), "bias": (1, n)}
    inputs = [tile.part(0, 0, (m, n)) if role == "acc" else corner(tile, *used[role]) for role, tile in tiles.items()]

    def compute(*values: Array) -> Array:
        given = dict(zip(tiles, values, strict=True))
        a, b = given["lhs"], given["rhs"]
        if "lhs_scale" in given:
            a, b = _scaled(a, given["lhs_scale"], 1), _scaled(b, given["rhs_scale"], 0)
        product = _multiply(a, b)
        if (addend := given.get("acc", given.get("bias"))) is not None:
            product += addend
        return product

    def spread(values: Sequence[Any], poison: Sequence[PoisonIds]) -> PoisonIds:
        summed = ({"lhs": 1, "rhs": 0}.get(role[:3], ()) for role in tiles)
        return reduce(np.maximum, (ids.max(axis, keepdims=True) for ids, axis in zip(poison, summed, strict=True)))

    return Effect(inputs, [dst.part(0, 0, (m, n))], compute, spread)
