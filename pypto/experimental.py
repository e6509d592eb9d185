"""Fused functions that attention models import."""

from __future__ import annotations

from pypto.errors import CompileError
from pypto.frontend.diagnostics import unknown_name
from pypto.frontend.dtypes import DT_BF16, DT_INT32, DataType
from pypto.frontend.ops.casts import to
from pypto.frontend.ops.elementwise import exp, floor_div, maximum, remainder
from pypto.frontend.ops.indexed import gather, index_select
from pypto.frontend.ops.layout import narrow, transpose
from pypto.frontend.ops.matmul import matmul
from pypto.frontend.ops.operands import axis_of
from pypto.frontend.ops.reduction import amax, sum
from pypto.frontend.ops.reshape import without_axes
from pypto.frontend.scalar import to_expr
from pypto.frontend.settings import get_operation_options, set_operation_options
from pypto.frontend.tensor import Tensor, operand, operation

__all__ = [
    "gather_in_l1",
    "gather_in_ub",
    "get_operation_options",
    "online_softmax",
    "online_softmax_update",
    "set_operation_options",
    "transposed_batchmatmul",
]


@operation
def gather_in_ub(param: Tensor, indices: Tensor, block_table: Tensor, block_size: int, axis: int = -2) -> Tensor:
    """The rows of a paged cache that `indices`, shaped `[1, k]`, numbers by way of `block_table`."""
    cache, tokens, table = operand(param), operand(indices, "indices"), operand(block_table, "block_table")
    if (cache.rank, tokens.rank, table.rank) != (2, 2, 2) or tokens.shape[0] != 1 or axis_of(axis, 2):
        raise CompileError(
            f"a paged gather takes a 2-D cache, indices of [1, k], a 2-D block table and axis -2, "
            f"not {cache}, {tokens}, {table} and {axis}"
        )
    positions = to(indices, DT_INT32)
    blocks = to(gather(block_table, 1, floor_div(positions, block_size)), DT_INT32)
    return index_select(param, 0, without_axes(blocks * block_size + remainder(positions, block_size), [0]))


@operation
def gather_in_l1(
    src: Tensor,
    indices: Tensor,
    block_table: Tensor,
    block_size: int,
    size: int,
    is_b_matrix: bool = False,
    is_trans: bool = False,
) -> Tensor:
    """The first `size` columns of what `gather_in_ub` gives, whatever the flags."""
    return gather_in_ub(narrow(src, -1, 0, to_expr(size, "size")), indices, block_table, block_size)


@operation
def transposed_batchmatmul(a: Tensor, b: Tensor, out_dtype: DataType) -> Tensor:
    """`[M, B, K]` by `[B, K, N]`, giving `[M, B, N]`."""
    left, right = operand(a), operand(b)
    if (left.rank, right.rank) != (3, 3):
        raise CompileError(f"transposed_batchmatmul takes [M, B, K] and [B, K, N], not {left} and {right}")
    return transpose(matmul(transpose(a, 0, 1), b, out_dtype), 0, 1)


@operation
def online_softmax(scores: Tensor, scale: float) -> tuple[Tensor, Tensor, Tensor]:
    """For a `[keys, queries]` block of scores: its BF16 weights, and each column's maximum and sum."""
    scaled = scores * scale
    peak = amax(scaled, 0, keepdim=True)
    weights = exp(scaled - peak)
    return to(weights, DT_BF16), peak, sum(weights, 0, keepdim=True)


@operation
def online_softmax_update(
    previous_max: Tensor,
    previous_sum: Tensor,
    previous_output: Tensor,
    current_max: Tensor,
    current_sum: Tensor,
    current_output: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """The maximum, sum and unnormalised output of two blocks taken together."""
    peak = maximum(previous_max, current_max)
    old, new = exp(previous_max - peak), exp(current_max - peak)
    return peak, previous_sum * old + current_sum * new, previous_output * old + current_output * new


def __getattr__(name: str) -> object:
    raise unknown_name(__name__, name, __all__)
