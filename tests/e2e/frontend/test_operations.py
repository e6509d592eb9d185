"""Operators, and the functions that the frontend composes from other operations."""

import ml_dtypes
import numpy as np
import pytest
from jit_support import BF16, F16, F32, I8, I32, check, count, ints, kernel_of, observe, randn

import pypto

X, Y = randn(5, 12), randn(5, 12, seed=1)
N, M = count(5, 12, dtype=np.int32) * 7 - 200, (count(5, 12, dtype=np.int32) % 5 + 1) * ints(1, -1).repeat(6)
CUBE = randn(3, 4, 8)


def test_arithmetic_operators():
    def results(a, b):
        return a + b, 1.5 - a, 2 * a / b, 3.0 / a, -a, +a, abs(a) ** 0.5, 2.0**a, a % 0.7, a // b, np.float32(2) * a

    check(results, [X, Y], results(X, Y))


def test_integer_operators():
    def results(a, b):
        return a + 1, a * b, a % b, 100 % b, a // b, a & b, a | 5, a ^ b, ~a, a << 2, a >> 1, b**2

    check(results, [N, M], results(N, M))
    check(lambda a, b: (a / b, a / 2, b**2.0, pypto.exp2(b)), [N, M], (N / M, N / 2, M**2.0, 2.0**M))


def test_comparisons_give_bool():
    def results(a, b, n):
        return a < b, a <= 0, a > 0.5, 0 >= a, a == a, a != b, n >= 0.0, n < 3.5, n > -(2**40)  # noqa: SIM300

    check(results, [X, Y, N], results(X, Y, N))


def test_augmented_assignment_makes_a_new_tensor():
    def results(x):
        original = x
        x += 1.0
        x *= 2.0
        return original, x

    check(results, [X], (X, (X + 1) * 2))


def test_broadcasting_from_a_lower_rank():
    column, row = randn(4, 1), randn(8)
    check(lambda a, b, c: (a * b + c, b - c), [CUBE, column, row], (CUBE * column + row, column - row))


def test_keywords_of_every_release():
    def results(x, y):
        return (
            pypto.add(a=x, other=y, alpha=2),
            pypto.sub(input=x, other=1.0, alpha=3),
            pypto.div(x, y, pypto.PrecisionType.HIGH_PRECISION),
            pypto.exp(x=x, precision_type=pypto.PrecisionType.INTRINSIC),
            pypto.pow(base=x, other=2),
            pypto.maximum(0.0, x),
            x.minimum(pypto.Element(F32, 0.5)).sum(1, True),
        )

    expected = X + 2 * Y, X - 3, X / Y, np.exp(X), X**2, np.maximum(X, 0), np.minimum(X, 0.5).sum(1, keepdims=True)
    check(results, [X, Y], expected)


def test_attributes():
    def attributes(x):
        local = pypto.tensor([2, 3], name="local")
        local.set_cache_policy(pypto.CachePolicy.NONE_CACHEABLE, True)
        assert {x: 1, local: 2}[local] == 2 and x.id != local.id and x != None  # noqa: E711
        return x.shape, x.dtype, x.dim, x.name, x.format, local.dtype, local.get_cache_policy(1)

    assert observe(attributes, N) == ([5, 12], I32, 2, "inputs[0]", pypto.TileOpFormat.TILEOP_ND, F32, True)


def test_cast_modes_and_saturation():
    x = np.array([-300.5, -2.5, -0.5, 0.5, 1.5, 2.7, 130.0, 1 + 2**-11 + 2**-20], np.float32)
    mode = pypto.CastMode

    def casts(x):
        return (
            *(pypto.cast(x, I32, how) for how in list(mode)[:6]),
            pypto.cast(x, F32, mode.CAST_FLOOR),
            pypto.cast(x, BF16),
            pypto.cast(x[7:] - 2**-11, F16, mode=mode.CAST_ODD),
            pypto.cast(pypto.cast(x, I32), I8),
            pypto.cast(pypto.cast(x, F16), I8, satmode=pypto.SaturationMode.ON),
        )

    away = np.copysign(np.floor(abs(x) + 0.5), x)
    whole = [v.astype(np.int32) for v in (np.trunc(x), np.rint(x), away, np.floor(x), np.ceil(x), np.trunc(x))]
    narrow = whole[0].astype(np.int8), whole[0].clip(-128, 127).astype(np.int8)
    check(casts, [x], (*whole, np.floor(x), x.astype(ml_dtypes.bfloat16), np.float16([1 + 2**-10]), *narrow), 0)


def test_round_clip_and_ceil_div():
    def results(x, y, n, m):
        rounded = pypto.round(x * 3.0), pypto.round(x, decimals=2), pypto.round(x * 100.0, -1), pypto.round(n * 5, -1)
        clipped = pypto.clip(x, -0.5, 0.5), pypto.clip(x, max=y), pypto.clamp(n, min=-3), pypto.clip(x)
        return *rounded, *clipped, pypto.ceil_div(n, m), pypto.floor(n)

    rounded = np.rint(X * 3), X.round(2), (X * 100).round(-1), (N * 5).round(-1)
    check(results, [X, Y, N, M], (*rounded, X.clip(-0.5, 0.5), X.clip(None, Y), N.clip(-3), X, -(-N // M), N))


def test_where_and_logic():
    def results(x, n):
        mask = pypto.greater(x, 0.0)
        chosen = pypto.where(mask, 1.0, 0), n.where(mask[0:1], -1), pypto.where(mask, pypto.Element(I32, 4), 5)
        return *chosen, pypto.logical_not(n % 2), pypto.logical_and(mask, n), pypto.logical_or(mask, n % 2)

    mask = X > 0
    chosen = mask * 1.0, np.where(mask[:1], N, -1), np.where(mask, 4, 5).astype(np.int32)
    check(results, [X, N], (*chosen, N % 2 == 0, mask & (N != 0), mask | (N % 2 == 1)))


def test_activations():
    slopes, gamma = randn(4), randn(8)

    def results(x, slopes, gamma):
        norms = pypto.rms_norm(x), pypto.rms_norm(x, gamma, epsilon=0.1)
        return pypto.lrelu(x, 0.2), pypto.prelu(x, slopes), pypto.expand_exp_dif(x, gamma), *norms

    square = (CUBE**2).mean(-1, keepdims=True)
    norms = CUBE / np.sqrt(square + 1e-6), CUBE / np.sqrt(square + 0.1) * gamma
    leaky = np.where(CUBE > 0, CUBE, CUBE * 0.2), np.where(CUBE > 0, CUBE, CUBE * slopes[:, None])
    check(results, [CUBE, slopes, gamma], (*leaky, np.exp(CUBE - gamma), *norms))


def test_reductions_over_several_axes():
    def results(x):
        spread = pypto.var(x), pypto.var(x, [0, 2], 0, True), x.var(dim=1, correction=0.5)
        return pypto.sum(x, [0, 2]), pypto.amax(x), pypto.mean(x, -1, True), pypto.prod(x, 0), x[0, 0].sum(0), *spread

    spread = CUBE.var(ddof=1)[None], CUBE.var((0, 2), keepdims=True), CUBE.var(1, ddof=0.5)
    sums = CUBE.sum((0, 2)), CUBE.max()[None], CUBE.mean(-1, keepdims=True), CUBE.prod(0), CUBE[0, 0].sum()[None]
    check(results, [CUBE], (*sums, *spread))


def test_a_half_precision_mean_is_rounded_once():
    x = np.full((64, 64), 1000, np.float16)
    check(pypto.mean, [x], np.float16([1000]), 0)


def test_positions_and_running_totals():
    def results(x, n):
        return pypto.argmax(x), pypto.argmin(x, 0, True), pypto.cumsum(n, 1), pypto.cumprod(x, 0)

    positions = X.argmax(-1).astype(np.int32), X.argmin(0)[None].astype(np.int32)
    check(results, [X, N], (*positions, N.cumsum(1), X.cumprod(0)))


def test_sorting_breaks_ties_by_the_lower_index():
    x = np.rint(X * 2)

    def results(x):
        best = pypto.topk(x, 3, algo=pypto.TopKAlgo.RADIX_SELECT)
        assert isinstance(best, list)
        return *best, pypto.topk(x, 2, 0, False)[0], pypto.argsort(x), pypto.argsort(x, descending=True)

    up, down = (np.argsort(v, kind="stable").astype(np.int32) for v in (x, -x))
    check(results, [x], (-np.sort(-x)[:, :3], down[:, :3], np.sort(x, 0)[:2], up, down))


def test_creation():
    def results(n):
        filled = pypto.zeros(2, 3), pypto.ones([4], I32), pypto.full([2], n[0], F32), pypto.tensor([3], I8).fill_(7)
        spaced = pypto.arange(4), pypto.arange(9, 0, -4), pypto.arange(1, 2.0, 0.25), pypto.arange(n[0], n[0] + 3)
        return *filled, pypto.full([1], pypto.Element(F16, 0.5), F16), *spaced, pypto.one_hot(n, 4)

    filled = np.zeros((2, 3)), ints(1, 1, 1, 1), np.full(2, 3.0), np.int8([7, 7, 7]), np.float16([0.5])
    spaced = ints(0, 1, 2, 3), ints(9, 5, 1), np.arange(1, 2, 0.25), ints(3, 4, 5)
    check(results, [ints(3, 0)], (*filled, *spaced, np.eye(4, dtype=np.int64)[[3, 0]]))


def test_random_numbers_have_the_right_distribution():
    def results():
        return pypto.uniform([64, 64], 1), pypto.uniform([64, 64], [2], [0, 1]), pypto.normal([4096], 1)

    flat, other, bell = kernel_of(results, 3)()
    assert flat.min() >= 0 and flat.max() < 1
    assert abs(np.sort(flat, None) - np.linspace(0, 1, 4096)).max() < 0.03
    assert abs(np.corrcoef(flat.ravel(), other.ravel())[0, 1]) < 0.05
    assert abs(bell.mean()) < 0.05 and abs(bell.std() - 1) < 0.05 and abs((abs(bell) < 1).mean() - 0.683) < 0.03


def test_layout():
    def results(x):
        moved = pypto.permute(x, [2, 0, 1]), x.transpose(0, -1), pypto.unsqueeze(x, -1)
        return *moved, pypto.expand_clone(x[0:1, :, 0:1], [2, 4, 3]), pypto.concat([x, x[:, 1:3], x], dim=-2)

    moved = CUBE.transpose(2, 0, 1), CUBE.swapaxes(0, 2), CUBE[..., None]
    grown = np.broadcast_to(CUBE[:1, :, :1], (2, 4, 3)), np.concatenate([CUBE, CUBE[:, 1:3], CUBE], 1)
    check(results, [CUBE], (*moved, *grown))


def test_triangles():
    def results(x, n):
        return pypto.tril(x), pypto.triu(x, n[0]), pypto.clone(x).tril_(-1), pypto.clone(x).triu_()

    check(results, [CUBE, ints(2)], (np.tril(CUBE), np.triu(CUBE, 2), np.tril(CUBE, -1), np.triu(CUBE)))


def test_padding():
    def results(x, n):
        part = pypto.view(x, [5, 12], [0, 0], valid_shape=[n[0], 7])
        return pypto.pad(x, [0, 4, 0, 1], value=2.0), pypto.pad(x, (1, 0)), pypto.fillpad(part, "constant", -1.0)

    filled = np.pad(X[:2, :7], [(0, 3), (0, 5)], constant_values=-1)
    check(results, [X, ints(2)], (np.pad(X, [(0, 1), (0, 4)], constant_values=2), np.pad(X, [(0, 0), (1, 0)]), filled))


def test_packing_and_interleaving():
    def results(x, y):
        halves = pypto.interleave(x, y)
        picked = (pypto.gathermask(x, mode) for mode in (2, 5, 7))
        packed = pypto.pack(x), pypto.unpack(pypto.pack(x), F32)
        return *packed, *halves, *pypto.deinterleave(*halves), *pypto.deinterleave(x), *picked

    stream = np.stack([X, Y], -1).reshape(5, 24)
    strands = stream[:, :12], stream[:, 12:], X, Y, X[:, ::2], X[:, 1::2]
    check(results, [X, Y], (X.view(np.uint8).ravel(), X.ravel(), *strands, X[:, 1::2], X[:, 2::4], X))


def test_scatter_copies_and_scatter_in_place():
    index = ints([0, 3, 3], [11, 1, 2])

    def results(x, index, y):
        copies = pypto.scatter(x, 1, index, y, reduce="add"), pypto.scatter(x, 1, index, 2.0, reduce="multiply")
        assert pypto.scatter_(x, -1, index, 9.0) is x
        return *copies, x

    added, scaled, replaced, at = X.copy(), X.copy(), X.copy(), (np.arange(2)[:, None], index)
    np.add.at(added, at, Y[:2, :3])
    np.multiply.at(scaled, at, 2)
    replaced[at] = 9
    check(results, [X, index, Y], (added, scaled, replaced))


def test_scatter_update_in_rows_and_in_blocks():
    index, rows = ints([7, 0], [2, 11]), randn(4, 8)

    def results(cache, index, rows):
        flat, partly = pypto.reshape(cache, [12, 8]), pypto.reshape(cache, [12, 8])
        pypto.scatter_update(partly, -2, pypto.view(index, [2, 2], valid_shape=[2, 1]), rows)
        pypto.scatter_update(cache, -2, index, pypto.reshape(rows, [2, 2, 1, 8]))
        return pypto.scatter_update(flat, -2, index, rows), cache, partly

    flat, partly = CUBE.reshape(12, 8).copy(), CUBE.reshape(12, 8).copy()
    flat[index.ravel()], partly[index[:, 0]] = rows, rows[::2]
    check(results, [CUBE.reshape(3, 4, 1, 8), index, rows], (flat, flat.reshape(3, 4, 1, 8), partly))


def test_indexed_updates():
    first, second, rows = ints(2, 0, 2), ints(1, 3, 1), randn(3, 8)

    def results(x, first, second, rows):
        put, added, summed = pypto.clone(x), pypto.clone(x), pypto.clone(x)
        assert pypto.index_put_(put, (first[0:2], second[0:2]), rows[0:2]) is None
        pypto.index_put_(added, (first, second), rows, accumulate=True)
        pypto.index_add(summed, 0, first, x, alpha=2)
        copy = pypto.index_add_ub(x, 0, first, x, alpha=2)
        selected = pypto.index_select(x, 1, pypto.reshape(second, [1, 3]))
        return put, added, summed, copy, selected, pypto.axpy_(x, rows[0], 0.5)

    put, added, summed = CUBE.copy(), CUBE.copy(), CUBE.copy()
    put[first[:2], second[:2]] = rows[:2]
    np.add.at(added, (first, second), rows)
    np.add.at(summed, first, 2 * CUBE)
    check(results, [CUBE, first, second, rows], (put, added, summed, summed, CUBE[:, second[None]], CUBE + rows[0] / 2))


def test_each_index_of_index_put_is_checked_against_its_own_axis():
    def put(x, index):
        pypto.index_put_(x, (index * 0, index), pypto.zeros(1))
        return x

    with pytest.raises(pypto.OutOfBoundsError, match="axis 1"):
        kernel_of(put, 1)(X.copy(), ints(12))


def test_quantisation():
    scale, zero = abs(randn(5)) * 90, np.float32([0, 1, -2, 3, 4])

    def results(x, scale, zero):
        narrow = pypto.quantize(x, scale, I8, -1, zero)
        return narrow, pypto.dequantize(narrow, 1.0 / scale, F32, -1, -zero), pypto.quantize(x, x[0], I8, -2)

    narrow = np.rint(X * scale[:, None] + zero[:, None]).clip(-128, 127).astype(np.int8)
    check(
        results, [X, scale, zero], (narrow, (narrow - zero[:, None]) / scale[:, None], np.rint(X * X[0]).astype("i1"))
    )


def test_matmul_operator_and_batches():
    a, b, small = randn(2, 1, 5, 12, dtype=np.float16), randn(1, 3, 12, 7, dtype=np.float16), N.astype(np.int8)
    wide = a.astype(np.float32) @ b.astype(np.float32), small.astype(np.int32) @ small.astype(np.int32).T
    check(lambda a, b, n: (a @ b, n @ n.transpose(0, 1)), [a, b, small], (wide[0].astype(np.float16), wide[1]), 2e-3)


def test_matmul_extensions_apply_in_order():
    a, b, bias = N.astype(np.int8), M.astype(np.int8), ints([5, -900, 0, 70, 1])
    columns = np.float32([[0.5, 0.25, 2, 1, 0.125]])
    extended = {"relu_type": pypto.ReLuType.RELU, "scale": 0.1}

    def results(a, b, bias, columns):
        return (
            pypto.matmul(a, b, I32, b_trans=True, extend_params={"bias_tensor": bias, "scale": 0.0}),
            pypto.matmul(a, b, F16, b_trans=True, extend_params={"bias_tensor": bias, **extended}),
            pypto.matmul(a, b, I8, b_trans=True, extend_params={"scale_tensor": columns}),
        )

    total, cut = a.astype(np.int32) @ b.astype(np.int32).T, np.float32(1638 / 16384)
    scaled = (np.maximum(total + bias, 0) * cut).astype(np.float16), np.rint(total * columns).clip(-128, 127)
    check(
        results,
        [a, b, bias, columns.view(np.uint32).astype(np.uint64)],
        (total + bias, scaled[0], np.int8(scaled[1])),
        0,
    )


def test_tf32_inputs_need_a5(monkeypatch):
    x = np.float32([[1 + 2**-11, 1 + 3 * 2**-11]])

    def results(x, identity):
        return [
            pypto.matmul(x, identity, F32, extend_params={"trans_mode": mode}) for mode in list(pypto.TransMode)[1:]
        ]

    with pytest.raises(pypto.CompileError, match="a5"):
        observe(results, x, np.eye(2, dtype=np.float32))
    monkeypatch.setenv("PYPTO_TARGET", "a5")
    expected = np.float32([[1, 1 + 2**-9]]), np.float32([[1 + 2**-10, 1 + 2**-9]])
    check(results, [x, np.eye(2, dtype=np.float32)], expected, 0)


def test_conv():
    x, weight, bias = randn(2, 4, 7, 6), randn(6, 2, 3, 2), randn(6)

    def results(x, weight, bias):
        pypto.set_conv_tile_shapes(None, None)
        return pypto.conv(x, weight, F32, [2, 1], [1, 0, 0, 2], [1, 2], groups=2, extend_params={"bias_tensor": bias})

    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 0), (0, 2)]), (3, 3), (2, 3))
    patches = windows[:, :, ::2, :, :, ::2].reshape(2, 2, 2, 3, 6, 3, 2)
    expected = np.einsum("ngchwij,gocij->ngohw", patches, weight.reshape(2, 3, 2, 3, 2)).reshape(2, 6, 3, 6)
    check(results, [x, weight, bias], expected + bias[:, None, None], 1e-4)


@pytest.mark.parametrize("top,left", [(0, 1), (3, 0)])
def test_transposed_conv(top, left):
    x, weight = randn(2, 4, 5, 4), randn(4, 3, 3, 2)

    def results(x, weight):
        return pypto.conv(
            x, weight, F32, [2, 3], [top, left], [1, 2], groups=2, transposed=True, output_paddings=[1, 0]
        )

    whole = np.zeros((2, 2, 3, 12, 12))
    for i, j in np.ndindex(3, 2):
        stamp = np.einsum("ngchw,gco->ngohw", x.reshape(2, 2, 2, 5, 4), weight[..., i, j].reshape(2, 2, 3))
        whole[..., i : i + 9 : 2, 2 * j : 2 * j + 10 : 3] += stamp
    check(results, [x, weight], whole.reshape(2, 6, 12, 12)[..., top : 12 - top, left : 12 - left], 1e-4)


def test_paged_gathers():
    cache, tokens, table = randn(12, 8), ints([5, 0, 11, 99]), ints([2, 0, 1])

    def results(cache, tokens, table):
        live = pypto.view(tokens, [1, 4], [0, 0], valid_shape=[1, 3])
        narrow = pypto.experimental.gather_in_l1(cache, live, table, 4, 6, is_b_matrix=True, is_trans=True)
        assert (narrow.shape, narrow.valid_shape) == ([4, 6], [3, 6])
        return pypto.experimental.gather_in_ub(cache, tokens[:, 0:3], table, 4, -2), narrow[0:3]

    check(results, [cache, tokens, table], (cache[[1, 8, 7]], cache[[1, 8, 7], :6]))


def test_transposed_batchmatmul():
    b = randn(4, 8, 5)
    check(
        lambda a, b: pypto.experimental.transposed_batchmatmul(a, b, F32), [CUBE, b], np.einsum("mbk,bkn->mbn", CUBE, b)
    )


def test_online_softmax_over_two_blocks():
    def mean_weight(x, y):
        blocks = []
        for scores in (x, y):
            weights, peak, mass = pypto.experimental.online_softmax(scores, 0.5)
            blocks += [peak, mass, pypto.sum(pypto.cast(weights, F32) * scores, 0, True)]
        _, mass, mixed = pypto.experimental.online_softmax_update(*blocks)
        return mixed / mass

    scores = np.vstack([X, Y])
    weights = np.exp(scores / 2) / np.exp(scores / 2).sum(0)
    check(mean_weight, [X, Y], (weights * scores).sum(0, keepdims=True), 1e-2)
