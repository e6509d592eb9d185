"""The tile shapes that the user asked for, which ops carry as attributes."""

from __future__ import annotations

from xdsl.dialects.builtin import DenseArrayBase, IntegerType
from xdsl.ir import Operation
from xdsl.utils.hints import isa

from pypto.dialects.annotations import location_of
from pypto.errors import CompileError

VEC_TILE = "pypto.vec_tile"
"""On an op: an `array<i64>` with a size for each leading axis."""
CUBE_TILE = "pypto.cube_tile"
"""On a matmul: `array<i64: m0, m1, k0, k1, n0, n1>`, each axis at L0 and then at L1.

A seventh size is K at L1 for the right factor, if that differs.
"""


def requested_vec_tile(op: Operation) -> list[int]:
    """Empty if there is no request."""
    return _sizes(op, VEC_TILE)


def requested_cube_tile(op: Operation) -> list[int]:
    """Empty if there is no request."""
    if (sizes := _sizes(op, CUBE_TILE)) and len(sizes) not in (6, 7):
        raise CompileError(f"{CUBE_TILE} needs six or seven sizes, not {len(sizes)}", location_of(op))
    return sizes


def _sizes(op: Operation, name: str) -> list[int]:
    if (request := op.attributes.get(name)) is None:
        return []
    sizes = list(request.get_values()) if isa(request, DenseArrayBase[IntegerType]) else []
    if not sizes or min(sizes) < 1:
        raise CompileError(f"{name} must be an array of positive sizes, not {request}", location_of(op))
    return sizes
