"""Kernels that take each path through the lowering: their values, their traffic, their text and their sync."""

import numpy as np
import pytest
from lowering_cases import Catalogue, softmax_of
from sync_deletion import needless_sync

import pypto
from pypto.driver.parsing import new_context, parse_module
from pypto.lowering.pipeline import PyptoPipelinePass

F32, F16, I32 = pypto.DT_FP32, pypto.DT_FP16, pypto.DT_INT32
SMALL = pypto.Target(vector_cores=2, cube_cores=2, vec_bytes=16 * 1024, launch_us=8.0)
"""Few cores and little memory, so that every loop repeats on small data."""


def randn(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


case = CASES = Catalogue(tolerance=1e-4)


@case(lambda x, y: 2 * x + y, randn(6001), randn(6001)[::-1].copy())
def elementwise(x, y, out):
    out[:] = 2.0 * x + y


@case(lambda x: softmax_of(x, -1), randn(45, 130))
def softmax_of_rows(x, out):
    out[:] = pypto.softmax(x, -1)


@case(lambda x: softmax_of(x, 0), randn(20, 333))
def softmax_of_columns(x, out):
    out[:] = pypto.softmax(x, 0)


@case(lambda x: softmax_of(x, -1), randn(9, 5003))
def softmax_of_rows_that_outgrow_the_chip(x, out):
    out[:] = pypto.softmax(x, -1)


@case(
    lambda x, g: (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * g,
    randn(4, 11, 96),
    randn(96),
)
def layer_norm(x, gain, out):
    centred = x - pypto.mean(x, -1, keepdim=True)
    out[:] = centred / pypto.sqrt(pypto.mean(centred * centred, -1, keepdim=True) + 1e-5) * gain


@case(lambda x: (softmax_of(2 * x.reshape(30, 4, 24), -1) + 1).reshape(30, 96) * 3, randn(30, 96))
def softmax_of_each_head(x, out):
    heads = pypto.softmax(pypto.reshape(x * 2.0, [30, 4, 24]), -1) + 1.0
    out[:] = pypto.reshape(heads, [30, 96]) * 3.0


@case(lambda x: x.sum(1), randn(9, 150, 40))
def sum_over_a_middle_axis(x, out):
    out[:] = pypto.sum(x, 1)


@case(lambda x: x.transpose(2, 1, 0) + 1, randn(50, 3, 70))
def transposition(x, out):
    out[:] = pypto.transpose(x, 0, 2) + 1.0


@case(lambda x: np.where(x > 0, x, 1 - x), randn(70, 70))
def selection(x, out):
    out[:] = pypto.where(x > 0.0, x, 1.0 - x)


@case(
    lambda x, i: np.take_along_axis(x, i, 1), randn(90, 20), np.arange(90 * 40, dtype=np.int32).reshape(90, 40) * 7 % 20
)
def gathering(x, index, out):
    out[:] = pypto.gather(x, 1, index)


@case(lambda a, b: a @ b.T, randn(70, 300, dtype=np.float16), randn(90, 300, dtype=np.float16))
def matmul_with_tails(a, b, out):
    pypto.set_cube_tile_shapes([32, 32], [16, 64], [32, 32])
    out[:] = pypto.matmul(a, b, F32, b_trans=True)


@case(lambda x, w: np.maximum(x @ w, 1), randn(150, 24), randn(24, 24))
def a_loop_on_both_kinds_of_core(x, w, out):
    for row in pypto.loop(0, 150, 16):
        out[row:, :] = pypto.maximum(pypto.matmul(pypto.view(x, [16, 24], [row, 0]), w, F32), 1.0)


@case(lambda x: np.cumsum(x, 0), randn(9, 40))
def a_recurrence_through_gm(x, out):
    out[0:1, :] = x[0:1, :]
    for i in pypto.loop(1, 9):
        out[i : i + 1, :] = out[i - 1 : i, :] + x[i : i + 1, :]


@case(lambda x: x.reshape(10, 5, 32).sum(1), randn(50, 32))
def state_carried_in_independent_iterations(x, out):
    for group in pypto.loop(10):
        total = pypto.zeros([1, 32], F32)
        for i in pypto.loop(5):
            total[:] = total + pypto.view(x, [1, 32], [group * 5 + i, 0])
        out[group:, :] = total


def compiled(name, target=SMALL):
    return pypto.compile(CASES[name].kernel, *CASES[name].arguments(), target=target)


def profile_of(name, target=SMALL):
    return compiled(name, target).profile(*CASES[name].arguments())


@pytest.mark.parametrize("target", [SMALL, "a2a3", "a5", "ascend910"], ids=["small", "a2a3", "a5", "ascend910"])
@pytest.mark.parametrize("name", CASES)
def test_values(name, target):
    CASES[name].check(compiled(name, target))


@pytest.mark.parametrize("name", CASES)
def test_the_text_after_every_pass_carries_on(name):
    text = compiled(name).ir("pypto")
    for step in PyptoPipelinePass().passes(parse_module(text)):
        module = parse_module(text)
        step.apply(new_context(), module)
        text = str(module)
    CASES[name].check(pypto.compile(text))


@pytest.mark.parametrize("name", CASES)
def test_every_op_keeps_its_source_line(name):
    lines = compiled(name).ir("pto", locations=True).splitlines()
    assert not [
        line for line in lines if "loc(unknown)" in line and (" = " in line.split("(")[0] or "pto." in line.split()[0])
    ]


@pytest.mark.parametrize("name", CASES)
def test_each_flag_and_barrier_is_needed(name):
    assert needless_sync(compiled(name), CASES[name].arguments()) == []


@pytest.mark.parametrize(
    "name",
    ["elementwise", "softmax_of_rows", "softmax_of_columns", "softmax_of_each_head", "transposition", "selection"],
)
def test_each_byte_moves_once(name):
    assert profile_of(name).gm_bytes == sum(argument.nbytes for argument in CASES[name].arguments())


def test_a_norm_reads_its_gain_once_on_each_core():
    x, gain, out = CASES["layer_norm"].arguments()
    assert profile_of("layer_norm").gm_bytes == x.nbytes + out.nbytes + SMALL.vector_cores * gain.nbytes


def test_loop_state_stays_on_chip_and_the_iterations_are_spread():
    name = "state_carried_in_independent_iterations"
    profile = profile_of(name, "a2a3")
    assert (profile.launches, profile.cores) == (1, 10)
    assert profile.gm_bytes == sum(argument.nbytes for argument in CASES[name].arguments())


def test_attention_keeps_its_running_state_on_chip():
    @pypto.jit
    def kernel(q, k, v, out):
        pypto.set_vec_tile_shapes(64, 128)
        for row in pypto.loop(0, 512, 64):
            peak, mass, mixed = pypto.full([64, 1], -1e30, F32), pypto.zeros([64, 1]), pypto.zeros([64, 64])
            for key in pypto.loop(0, 384, 128):
                scores = pypto.matmul(q[row : row + 64], k[key : key + 128], F32, b_trans=True) * 0.125
                new_peak = pypto.maximum(peak, pypto.amax(scores, -1, True))
                weights, decay = pypto.exp(scores - new_peak), pypto.exp(peak - new_peak)
                mass = mass * decay + pypto.sum(weights, -1, True)
                mixed = mixed * decay + pypto.matmul(weights, v[key : key + 128], F32)
                peak = new_peak
            out[row:, :] = mixed / mass

    q, k, v, out = randn(512, 64), randn(384, 64), randn(384, 64)[::-1].copy(), np.empty((512, 64), np.float32)
    kernel(q, k, v, out)
    np.testing.assert_allclose(out, softmax_of(q @ k.T / 8, -1) @ v, atol=1e-5)
    lowered = pypto.compile(kernel, q, k, v, out).ir("pto").splitlines()
    for name in ("peak", "mass", "mixed"):
        (declaration,) = (line for line in lowered if f'pypto.name = "{name}"' in line)
        assert "pto.alloc_tile" in declaration


def test_a_mixed_loop_is_one_launch():
    assert profile_of("a_loop_on_both_kinds_of_core").launches == 1


@pytest.mark.parametrize("shape,axis", [((2_000_003,), 0), ((60_001, 32), 0)])
def test_one_long_reduction_uses_every_core(shape, axis):
    @pypto.jit
    def kernel(x, out):
        out[:] = pypto.amax(x * x, axis, keepdim=True)

    x = randn(*shape)
    expected = (x * x).max(axis, keepdims=True)
    out = np.empty_like(expected)
    assert pypto.compile(kernel, x, out).profile(x, out).cores == 48
    kernel(x, out)
    np.testing.assert_array_equal(out, expected)


def test_a_flattened_nest_is_spread():
    @pypto.jit
    def kernel(x, out):
        for i in pypto.loop(6 * 16):
            out[i // 16, i % 16, :] = x[i // 16, i % 16, :] * 2.0

    x, out = randn(6, 16, 64), np.empty((6, 16, 64), np.float32)
    assert pypto.compile(kernel, x, out).profile(x, out).cores == 48
    kernel(x, out)
    np.testing.assert_array_equal(out, 2 * x)


def test_a_parallel_loop_that_refills_one_scratch_buffer_keeps_its_order():
    @pypto.jit
    def kernel(x, out):
        scratch = pypto.tensor([4, 64], F32)
        for i in pypto.loop(16, parallel=True):
            for j in pypto.loop(4):
                scratch[j : j + 1, :] = x[i, j : j + 1, :] * 2.0
            out[i : i + 1, :] = pypto.sum(scratch, 0, keepdim=True)

    x, out = randn(16, 4, 64), np.empty((16, 64), np.float32)
    kernel(x, out)
    np.testing.assert_allclose(out, 2 * x.sum(1), atol=1e-5)


@pytest.mark.parametrize("length", [0, 1, 40])
def test_an_empty_sum_is_zero_on_either_core(length):
    @pypto.jit
    def kernel(x, lengths, sums, products):
        part = pypto.view(x, [8, 40], [0, 0], valid_shape=[8, lengths[0]])
        sums[:] = pypto.sum(part, 1, keepdim=True)
        products[:] = pypto.matmul(part, part, F32, b_trans=True)

    x, sums, products = randn(8, 40), randn(8, 1), randn(8, 8)
    kernel(x, np.array([length], np.int32), sums, products)
    np.testing.assert_allclose(sums, x[:, :length].sum(1, keepdims=True), atol=1e-5)
    np.testing.assert_allclose(products, x[:, :length] @ x[:, :length].T, atol=1e-4)


def test_a_tile_request_that_cannot_fit_is_shrunk_with_a_remark():
    @pypto.jit
    def kernel(a, out):
        pypto.set_cube_tile_shapes([256, 256], [256, 256], [256, 256])
        pypto.set_vec_tile_shapes(256, 256)
        out[:] = pypto.matmul(a, a, F32) + 1.0

    a, out = randn(256, 256), np.empty((256, 256), np.float32)
    kernel(a, out)
    np.testing.assert_allclose(out, a @ a + 1, atol=1e-3)
    cube, vector = pypto.compile(kernel, a, out, options={"chain_tiles": False}).remarks
    assert cube in pypto.compile(kernel, a, out).remarks
    assert "test_lowering.py" in cube and "m=256" in cube and "256x256 does not fit" in vector


def test_a_request_for_long_rows_does_not_starve_short_ones():
    @pypto.jit
    def kernel(x, out):
        pypto.set_vec_tile_shapes(1, 16384)
        out[:] = pypto.softmax(x, -1)

    x, out = randn(20_000, 3), np.empty((20_000, 3), np.float32)
    (remark,) = pypto.compile(kernel, x, out).remarks
    assert "short rows" in remark and int(remark.split("using ")[1].split("x")[0]) > 100
    kernel(x, out)
    np.testing.assert_allclose(out, softmax_of(x, -1), rtol=1e-5)


def test_a_value_that_both_arms_of_a_branch_need_is_not_left_to_one():
    @pypto.jit
    def kernel(x, n, out):
        top = pypto.amax(x, -1, True)
        if n[0] == 0:
            out[:] = x - top
            out[:, :1] = pypto.amax(out, 0, True)[:, :1] + top
        else:
            out[:] = top + x * pypto.sum(x, -1, True)

    x, out = randn(8, 40), randn(8, 40)
    kernel(x, np.ones(1, np.int32), out)
    np.testing.assert_allclose(out, x.max(1, keepdims=True) + x * x.sum(1, keepdims=True), rtol=1e-5, atol=1e-5)


def test_trips_that_reshape_a_buffer_differently_may_meet():
    @pypto.jit
    def kernel(x):
        for i in pypto.loop(1, 5):
            width = (5 - i) * 64
            rows = pypto.reshape(x, [768 // width, width], inplace=True)
            rows[i : i + 1, :64] = rows[i : i + 1, :64] * 2.0 + 1.0

    x, expected = np.zeros((2, 768), np.float32)
    expected[256:320] = expected[384:448] = 3
    kernel(x)
    np.testing.assert_array_equal(x, expected)


def nest_that_divides(n, x, out):
    parts, total = n[0], n[1]
    for i in pypto.loop(parts, parallel=True):
        for j in pypto.loop(total // parts):
            out[i * 8 + j] = pypto.exp(x[i * 8 + j])


def carried_quotient(n, x, out):
    parts, total = n[0], n[1]
    row = total - 1
    for i in pypto.loop(parts):
        out[i] = x[row]
        row = total // parts
    out[63] = x[row]


def guarded_extent(n, x, out):
    parts, total = n[0], n[1]
    for i in pypto.loop(0, 64, 16):
        if parts > 0:
            rows = pypto.view(x, [16, 64], [i, 0], valid_shape=[total // parts, 64])
            out[i:] = pypto.abs(pypto.abs(rows) @ x)


@pytest.mark.parametrize("kernel", [nest_that_divides, carried_quotient, guarded_extent])
@pytest.mark.parametrize("parts", [0, 2])
def test_a_division_stays_behind_the_loop_or_branch_that_guards_it(kernel, parts):
    arguments = np.int32([parts, 8]), np.arange(4096, dtype="f").reshape(64, 64) % 3, np.zeros((64, 64), "f")
    assert pypto.debug.verify_passes(pypto.compile(kernel, *arguments), *arguments)


def guarded_reshape(x: pypto.Tensor([pypto.DYNAMIC], I32), out: pypto.Tensor()):
    if x.shape[0] % 4 == 0:
        out[:] = out + pypto.reshape(x, [x.shape[0] // 4, 4], inplace=True)[0, 1]


def guarded_retyping(x: pypto.Tensor([pypto.DYNAMIC], I32), out: pypto.Tensor()):
    for _ in pypto.loop(1 - x.shape[0] % 2):
        out[:] = out + pypto.cast(pypto.view(x, pypto.DT_INT64)[:1], I32)


@pytest.mark.parametrize("kernel", [guarded_reshape, guarded_retyping])
def test_an_alias_stays_behind_the_loop_or_branch_that_guards_it(kernel):
    compiled = pypto.compile(kernel, np.ones(8, np.int32), out := np.zeros(1, np.int32))
    for length in (5, 8):
        compiled(np.full(length, length, np.int32), out)
    assert out == 8
