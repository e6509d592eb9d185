"""Matrix products over groups whose sizes are data, and the mixture of experts that is made of them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import pypto
from pypto import DT_FP32, DT_INT8, DT_INT32, DataType, MatmulSchedule, Tensor
from pypto.driver.arguments import Array
from pypto.errors import ArgumentValueError
from pypto.ops.contract import FLOATS, INDICES, Operand, Plan, one_of, operator, require
from pypto.ops.epilogue import Activation, Epilogue, activated, dequantized, finished, output_width

_BLOCK = (128, 256)


@operator
def grouped_matmul(
    a: Operand,
    b: Operand,
    group_ends: Operand,
    *,
    scale: Operand | None = None,
    token_scale: Operand | None = None,
    bias: Operand | None = None,
    activation: Activation | None = None,
    epilogue: Epilogue | None = None,
    b_trans: bool = False,
    out_dtype: DataType | None = None,
    schedule: MatmulSchedule | None = None,
) -> Plan:
    """The rows of each group g of `a` times `b[g]`, in one launch. Groups may be empty.

    `a` is `[M, K]`, `b` is `[G, K, N]` or with `b_trans` `[G, N, K]`, and `group_ends` holds the G running totals of
    rows. INT8 factors need `scale`, and may have `token_scale` of `[M]`. `scale` and `bias` are `[G, N]`. The rest is
    as in `matmul` and `quant_matmul`.
    """
    m, k = a.expect(["M", "K"], (*FLOATS, DT_INT8))
    groups = b.expect(["G", "N", k] if b_trans else ["G", k, "N"], a.dtype)[0]
    n = b.shape[1 if b_trans else 2]
    group_ends.expect([groups], INDICES)
    require(groups, "'b' must have at least one group")
    if a.dtype == DT_INT8:
        require(scale, "INT8 factors need 'scale', of the shape [G, N]")
    else:
        require(not (scale or token_scale), f"'scale' and 'token_scale' are for INT8 factors, not {a.dtype}")
    for per_channel in filter(None, (scale, bias)):
        per_channel.expect([groups, n], FLOATS)
    if token_scale:
        token_scale.expect([m], FLOATS)

    def grouped_matmul(
        out: Tensor,
        a: Tensor,
        b: Tensor,
        group_ends: Tensor,
        scale: Tensor | None = None,
        token_scale: Tensor | None = None,
        bias: Tensor | None = None,
    ) -> None:
        # An epilogue may look at whole rows or columns, so it cannot be given one tile at a time.
        result = out if epilogue is None else Tensor(out.shape, DT_FP32)
        _multiply_groups(result, a, b, group_ends, b_trans, schedule, activation, scale, token_scale, bias)
        if epilogue is not None:
            out[:] = finished(result, epilogue, out.dtype)

    dtype = one_of("out_dtype", out_dtype or (scale or a).dtype, FLOATS)
    return Plan(grouped_matmul, Operand((m, output_width(n, activation)), dtype), _check_ends(m))


@operator
def grouped_matmul_k(
    a: Operand,
    b: Operand,
    group_ends: Operand,
    *,
    out_dtype: DataType | None = None,
    schedule: MatmulSchedule | None = None,
) -> Plan:
    """`a[rows of g].T @ b[rows of g]` for each group g along K, as in the gradient of the experts' weights.

    `a` is `[K, M]`, `b` is `[K, N]` and the output is `[G, M, N]`. An empty group gives zeros.
    """
    k, m = a.expect(["K", "M"], FLOATS)
    n = b.expect([k, "N"], a.dtype)[1]
    (groups,) = group_ends.expect(["G"], INDICES)
    require(groups, "'group_ends' must have at least one group")
    height, width = _block(schedule)
    down, across = -(-m // height), -(-n // width)

    def grouped_matmul_k(out: Tensor, a: Tensor, b: Tensor, group_ends: Tensor) -> None:
        for task in pypto.loop(groups * down * across, parallel=True):
            group, row, column = task // (down * across), task // across % down * height, task % across * width
            start = _start_of(group, group_ends)
            depth = group_ends[group] - start
            left = pypto.view(a, [k, height], [start, row], [depth, height])
            right = pypto.view(b, [k, width], [start, column], [depth, width])
            product = pypto.matmul(left, right, DT_FP32, a_trans=True, schedule=schedule)
            pypto.assemble(pypto.unsqueeze(pypto.cast(product, out.dtype), 0), [group, row, column], out)

    dtype = one_of("out_dtype", out_dtype or a.dtype, FLOATS)
    return Plan(grouped_matmul_k, Operand((groups, m, n), dtype), _check_ends(k))


@operator
def moe(
    x: Operand,
    w_up: Operand,
    w_down: Operand,
    experts: Operand,
    weights: Operand,
    *,
    activation: Activation = "swiglu",
    schedule: MatmulSchedule | None = None,
) -> Plan:
    """A routed mixture of experts: the sum over a token's experts e of `weight * activation(x @ w_up[e]) @ w_down[e]`.

    `x` is `[T, H]`, `w_up` is `[E, H, I]`, or `[E, H, 2I]` for "swiglu", and `w_down` is `[E, I, H]`. `experts` and
    `weights` are `[T, k]`. The hidden values and each expert's result are rounded to the dtype of `x`.
    """
    tokens, hidden = x.expect(["T", "H"], FLOATS)
    count, _, columns = w_up.expect(["E", hidden, "I"], x.dtype)
    inner = output_width(columns, activation)
    w_down.expect([count, inner, hidden], x.dtype)
    chosen = experts.expect([tokens, "k"], INDICES)[1]
    weights.expect(experts.shape, FLOATS)
    require(count and chosen, "there must be at least one expert, and one choice for each token")
    routes = tokens * chosen

    def moe(out: Tensor, x: Tensor, w_up: Tensor, w_down: Tensor, experts: Tensor, weights: Tensor) -> None:
        expert_of = pypto.cast(pypto.reshape(experts, [routes]), DT_FP32)
        each_expert = pypto.unsqueeze(pypto.cast(pypto.arange(count), DT_FP32), -1)
        ends = pypto.sum(expert_of <= each_expert, -1)
        by_expert = pypto.argsort(expert_of)
        places = Tensor([routes], DT_INT32)
        pypto.assemble(pypto.argsort(by_expert), [0], places)
        rows = pypto.index_select(x, 0, pypto.floor_div(by_expert, chosen))
        middle, results = Tensor([routes, inner], x.dtype), Tensor([routes, hidden], x.dtype)
        _multiply_groups(middle, rows, w_up, ends, False, schedule, activation)
        _multiply_groups(results, middle, w_down, ends, False, schedule)
        for token in pypto.loop(tokens):
            total = pypto.zeros([hidden], DT_FP32)
            for slot in pypto.loop(chosen):
                result = pypto.cast(results[places[token * chosen + slot]], DT_FP32)
                total = total + result * pypto.cast(weights[token, slot], DT_FP32)
            out[token] = pypto.cast(total, out.dtype)

    def check(experts: Array) -> None:
        for position in np.argwhere((experts < 0) | (experts >= count))[:1].tolist():
            raise ArgumentValueError(f"experts{position} is {experts[*position]}, but there are {count} experts")

    return Plan(moe, x, check)


def _multiply_groups(
    out: Tensor,
    a: Tensor,
    b: Tensor,
    ends: Tensor,
    b_trans: bool,
    schedule: MatmulSchedule | None,
    activation: Activation | None = None,
    scale: Tensor | None = None,
    token_scale: Tensor | None = None,
    bias: Tensor | None = None,
) -> None:
    k, groups, n = a.shape[1], b.shape[0], out.shape[1]
    height, width = _block(schedule)
    across = -(-n // width)

    def product(group: Any, row: Any, rows: Any, column: Any, start: int) -> Tensor:
        columns, at = min(width, n - column), start + column

        def channels(table: Tensor) -> Tensor:
            return pypto.view(table, [1, width], [group, at], [1, columns])

        left = pypto.view(a, [height, k], [row, 0], [rows, k])
        if b_trans:
            right = pypto.view(b[group], [width, k], [at, 0], [columns, k])
        else:
            right = pypto.view(b[group], [k, width], [0, at], [k, columns])
        x = pypto.matmul(left, right, DT_FP32 if scale is None else DT_INT32, b_trans=b_trans, schedule=schedule)
        if scale is not None:
            tokens = None if token_scale is None else pypto.view(token_scale, [height], [row], [rows])
            x = dequantized(x, channels(scale), tokens)
        return x if bias is None else x + pypto.cast(channels(bias), DT_FP32)

    for group in pypto.loop(groups, parallel=True):
        first, end = _start_of(group, ends), ends[group]
        for tile in pypto.loop((end - first + height - 1) // height * across, parallel=True):
            row, column = first + tile // across * height, tile % across * width
            x = activated(partial(product, group, row, min(height, end - row), column), n, activation)
            pypto.assemble(pypto.cast(x, out.dtype), [row, column], out)


def _block(schedule: MatmulSchedule | None) -> tuple[int, int]:
    return schedule.block[:2] if schedule and schedule.block else _BLOCK


def _start_of(group: Any, ends: Tensor) -> Any:
    return ends[max(group - 1, 0)] * min(group, 1)


def _check_ends(total: int) -> Callable[[Array], None]:
    def check(group_ends: Array) -> None:
        for group in np.flatnonzero(np.diff(group_ends.astype(np.int64), prepend=0) < 0)[:1]:
            raise ArgumentValueError(
                f"'group_ends' holds running totals, but falls to {group_ends[group]} at group {group}"
            )
        require(
            group_ends[-1] == total,
            f"'group_ends' must end at the {total} rows of 'a', not at {group_ends[-1]}; from sizes, use np.cumsum",
        )

    return check
