"""The vector tiler's ways with short axes, concats, columns and long rows: their values and their traffic."""

import numpy as np
import pytest

import pypto

F32, F16 = pypto.DT_FP32, pypto.DT_FP16
SMALL = pypto.Target(vector_cores=2, cube_cores=2, vec_bytes=16 * 1024)


def randn(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def run(kernel, inputs, expected, tolerance=1e-5, target=SMALL, **options):
    """Checks the values, and gives the profile."""
    out = np.full(expected.shape, 77, expected.dtype)
    compiled = pypto.compile(kernel, *inputs, out, target=target, options=options)
    compiled(*inputs, out)
    np.testing.assert_allclose(out, expected, rtol=tolerance, atol=tolerance)
    return compiled.profile(*inputs, out)


def each_byte_once(profile, *arrays):
    return (profile.launches, profile.gm_bytes) == (1, sum(array.nbytes for array in arrays))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8, np.int64])
@pytest.mark.parametrize("lanes", [2, 3, 4])
def test_lanes_are_taken_apart_and_put_together(lanes, dtype):
    def apart(x, out):
        out[:] = pypto.transpose(x, 1, 2)

    def together(x, out):
        out[:] = pypto.reshape(pypto.concat([pypto.unsqueeze(x[:, lane], -1) for lane in range(lanes)], -1), [37, -1])

    x = (randn(37, 45, lanes) * 30).astype(dtype)
    planes = x.transpose(0, 2, 1).copy()
    profiles = run(apart, [x], planes), run(together, [planes], x.reshape(37, -1))
    assert lanes == 3 or all(each_byte_once(profile, x, x) for profile in profiles)


@pytest.mark.parametrize("rows", [0, 1, 300])
def test_pairs_of_a_dynamic_tensor_are_swapped_in_place(rows):
    def swap(x: pypto.Tensor([pypto.DYNAMIC, 21, 2], F32)):
        x[:] = pypto.concat([x[:, :, 1:] * 2.0, x[:, :, :1]], -1)

    x = randn(rows, 21, 2)
    expected = x[..., ::-1] * np.float32([2, 1])
    pypto.compile(swap, x, target=SMALL)(x)
    np.testing.assert_array_equal(x, expected)


def test_one_lane_is_read_with_its_neighbours_unless_they_are_being_written():
    def odd(x, out):
        out[:] = pypto.deinterleave(x)[1]

    def each_lane(x):
        for lane in pypto.loop(2, parallel=True):
            x[:, lane:] = x[:, lane : lane + 1] + 1.0

    x = randn(50, 202)
    assert "P1010" in pypto.compile(odd, x, x[:, 1::2].copy()).ir()
    run(odd, [x], x[:, 1::2])
    pairs = x.reshape(-1, 2).copy()
    pypto.compile(each_lane, pairs)(pairs)
    np.testing.assert_array_equal(pairs, x.reshape(-1, 2) + 1)


def test_a_stack_meets_reductions_on_either_side():
    def kernel(x, out):
        both = pypto.concat([pypto.amax(x, -1, True), pypto.sum(x, -1, True)], -1)
        out[:] = both - pypto.amax(both, -1, True) + pypto.sum(both, 0, True)

    for x in (randn(40, 2), randn(2, 70)):
        both = np.stack([x.max(-1), x.sum(-1)], -1)
        run(kernel, [x], both - both.max(-1, keepdims=True) + both.sum(0))


@pytest.mark.parametrize("deinterleaves", [False, True])
def test_rotating_halves_reads_its_input_once(deinterleaves):
    def kernel(x, cos, sin, out):
        wide = pypto.cast(x, F32)
        if deinterleaves:
            wide = pypto.reshape(pypto.transpose(pypto.reshape(wide, [70, 24, 2]), 1, 2), [70, 48])
        out[:] = pypto.cast(wide * cos + pypto.concat([wide[:, 24:] * -1.0, wide[:, :24]], -1) * sin, F16)

    inputs = randn(70, 48, dtype=np.float16), randn(70, 48), randn(70, 48)[::-1].copy()
    x, cos, sin = inputs
    x = np.hstack([x[:, ::2], x[:, 1::2]]) if deinterleaves else x
    expected = (x * cos + np.hstack([-x[:, 24:], x[:, :24]]) * sin).astype(np.float16)
    profile = run(kernel, inputs, expected, 0)
    assert each_byte_once(profile, *inputs, expected)
    assert run(kernel, inputs, expected, 0, split_concats=False).cycles > profile.cycles


def test_arithmetic_on_uneven_pieces():
    def kernel(a, b, gain, out):
        out[:] = pypto.exp(pypto.concat([a, b * 2.0, a], 0)) * gain

    a, b, gain = randn(5, 33), randn(60, 33), randn(70, 1)
    run(kernel, [a, b, gain], np.exp(np.vstack([a, b * 2, a])) * gain)


@pytest.mark.parametrize("rows", [2, 3, 7, 30, 129, 1500])
def test_columns_of_any_height_are_folded(rows):
    def kernel(x, out):
        out[:] = pypto.sum(x, 0) + pypto.amin(x, 0)

    x = (randn(rows, 45) * 100).astype(np.int32)
    expected = x.sum(0, dtype=np.int32) + x.min(0)
    folded, plain = (run(kernel, [x], expected, 0, fold_columns=folds).cycles for folds in (True, False))
    assert rows < 30 or folded < plain


@pytest.mark.parametrize("axis", [0, 1])
def test_a_long_softmax_is_read_twice_and_keeps_its_infinities(axis):
    def kernel(x, out):
        out[:] = pypto.softmax(x, axis)

    x = randn(5, 5003) * 20
    x[0, :4000], x[1, 1000:], x[2], x[3, -1] = -np.inf, -np.inf, -np.inf, np.inf
    x = np.ascontiguousarray(x if axis else x.T)
    with np.errstate(invalid="ignore"):
        weights = np.exp(x - x.max(axis, keepdims=True))
    expected = weights / weights.sum(axis, keepdims=True)
    assert run(kernel, [x], expected).gm_bytes == 3 * x.nbytes
    assert run(kernel, [x], expected, early_sums=False).gm_bytes == 4 * x.nbytes


@pytest.mark.parametrize("axis", [0, 1])
def test_a_long_variance_is_read_once_and_does_not_cancel(axis):
    def kernel(x, out):
        out[:] = pypto.var(x, axis)

    x = randn(5, 9001)
    x[0] += 1e3
    x[1, :300] += 1e3
    x[2], x[3, 0], x[4, 7] = 0.1, 1e6, np.nan
    x = np.ascontiguousarray(x if axis else x.T)
    expected = x.var(axis, np.float64, ddof=1).astype(np.float32)
    assert each_byte_once(run(kernel, [x], expected), x, expected)
    assert run(kernel, [x], expected, early_sums=False).gm_bytes > 2 * x.nbytes


def test_the_mean_beside_a_long_variance_keeps_its_infinities():
    def kernel(x, out):
        out[:] = pypto.mean(x, 1) + pypto.cast(pypto.var(x, 1) > 9.0, F32)

    x = randn(4, 9001)
    x[0, 0], x[1, -1], x[2, :2] = np.inf, -np.inf, (np.inf, -np.inf)
    run(kernel, [x], np.float32([np.inf, -np.inf, np.nan, x[3].mean()]))


def test_the_sum_of_exponentials_of_nothing_is_zero():
    def kernel(x: pypto.Tensor([3, pypto.DYNAMIC], F32), out: pypto.Tensor()):
        out[:] = pypto.sum(pypto.exp(x - pypto.amax(x, 1, True)), 1)

    run(kernel, [randn(3, 0)], np.zeros(3, np.float32))


def test_doubles_are_moved_and_filled():
    def kernel(x, out):
        out[:] = pypto.concat([pypto.transpose(x, 0, 1), pypto.full([6, 2], 0.1, pypto.DT_DOUBLE)], 1)

    x = randn(5, 6, dtype=np.float64)
    run(kernel, [x], np.hstack([x.T, np.full((6, 2), 0.1)]), 0)


def test_short_rows_are_faster_as_columns():
    def kernel(x, out):
        out[:] = x - pypto.sum(x, 1, True)

    x = randn(3001, 7)
    expected = x - x.sum(1, keepdims=True)
    assert run(kernel, [x], expected).cycles < run(kernel, [x], expected, shape_search=False).cycles


def test_a_norm_of_few_long_lines_uses_every_core():
    def kernel(x, out):
        out[:] = pypto.softmax(x, 0)

    x = randn(40_001, 16)
    x[:30_000, 0], x[:, 1] = -np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        weights = np.exp(x - x.max(0), dtype=np.float64)
    profile = run(kernel, [x], (weights / weights.sum(0)).astype(np.float32), 1e-7, target="a2a3")
    alone = pypto.compile(kernel, x, x.copy(), target=pypto.Target(vector_cores=1)).profile(x, x.copy())
    assert profile.cycles * 5 < alone.cycles and profile.gm_bytes < 3.1 * x.nbytes


@pytest.mark.parametrize("divisor", [4.0, -0.125, 2.0**-127, 2.0**127, 3.0])
def test_a_quotient_by_a_constant_is_rounded_once(divisor):
    def kernel(x, out):
        out[:] = x / divisor

    x = np.float32([1e-45, 3e-39, -0.0, 1.7, 3e38, np.inf])
    with np.errstate(over="ignore"):
        run(kernel, [x], x / np.float32(divisor), 0)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_scatter_after_a_long_reduction_keeps_its_order(axis):
    def kernel(x, index, out):
        pypto.scatter_(out, axis, index, x * pypto.amax(x, axis, True))

    x, index = randn(1, 6000), np.arange(6000, dtype=np.int32)[None] % 4
    arrays = [array.copy() if axis else array.T.copy() for array in (x, index, x[:, -4:] * x.max())]
    run(kernel, arrays[:2], arrays[2])
