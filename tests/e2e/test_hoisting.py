"""What every trip of a loop would load alike is loaded once, and only where that is safe."""

import numpy as np
import pytest

import pypto

F32 = pypto.DT_FP32
ONE_CORE = pypto.Target(vector_cores=1, cube_cores=1)


def integers(*shape, dtype=np.float16):
    return np.random.default_rng(shape).integers(-2, 3, shape).astype(dtype)


def bytes_saved(kernel, inputs, expected, target=ONE_CORE):
    """Checks the values with and without hoisting."""
    moved = []
    for hoist_loads in (False, True):
        arguments = [*inputs, out := np.zeros(expected.shape, np.float32)]
        compiled = pypto.compile(kernel, *arguments, target=target, options={"hoist_loads": hoist_loads})
        compiled(*arguments)
        np.testing.assert_array_equal(out, expected)
        moved.append(compiled.profile(*arguments).gm_bytes)
    return moved[0] - moved[1]


@pypto.jit
def scaled_rows(x, weights, out):
    for i in pypto.loop(0, x.shape[0], 8):
        out[i : i + 8] = x[i : i + 8] * (pypto.cast(weights, F32) + 1.0)


def test_weights_and_what_follows_from_them():
    x, weights = integers(40, 256, dtype=np.float32), integers(1, 256)
    assert bytes_saved(scaled_rows, [x, weights], x * (weights + 1)) == 4 * weights.nbytes
    before_the_loop = pypto.compile(scaled_rows, x, weights, x, target=ONE_CORE).ir("pto").split("scf.for")[0]
    assert "pto.tcvt" in before_the_loop and "pto.tadds" in before_the_loop


@pypto.jit
def products(x, w, out):
    for i in pypto.loop(0, x.shape[0], 32):
        pypto.set_cube_tile_shapes([32, 32], [32, 64], [64, 64])
        out[i : i + 32] = pypto.matmul(x[i : i + 32], w, F32)


@pytest.mark.parametrize("k, n", [(64, 64), (200, 64), (64, 150), (130, 100)], ids=["whole", "k", "n", "both"])
def test_a_factor_stays_in_l1_even_if_it_is_taken_in_parts(k, n):
    x, w = integers(160, k), integers(k, n)
    assert bytes_saved(products, [x, w], x.astype(np.float32) @ w) >= 4 * w.nbytes


def test_a_factor_whose_panels_are_one_step_each():
    @pypto.jit
    def kernel(x, w, out):
        for i in pypto.loop(0, x.shape[0], 32):
            pypto.set_cube_tile_shapes([32, 32], [32, 32], [64, 64])
            out[i : i + 32] = pypto.matmul(x[i : i + 32], w, F32)

    x, w = integers(160, 96), integers(96, 64)
    assert bytes_saved(kernel, [x, w], x.astype(np.float32) @ w) == 4 * w.nbytes


def test_two_products_share_one_copy_of_a_factor():
    @pypto.jit
    def kernel(x, w, out):
        for i in pypto.loop(0, 128, 32):
            out[i : i + 32] = pypto.matmul(x[i : i + 32], w, F32)
            out[i + 128 : i + 160] = pypto.matmul(x[i + 128 : i + 160], w, F32)

    x, w = integers(256, 64), integers(64, 64)
    assert bytes_saved(kernel, [x, w], x.astype(np.float32) @ w) == 7 * w.nbytes


def test_a_factor_that_would_crowd_out_the_others_is_loaded_again():
    x, w = integers(160, 256), integers(256, 64)
    assert bytes_saved(products, [x, w], x.astype(np.float32) @ w, ONE_CORE.replace(mat_bytes=32 * 1024)) == 0


@pypto.jit
def queries_stay(q, k, out):
    for j in pypto.loop(0, k.shape[0], 64):
        out[:, j : j + 64] = pypto.maximum(pypto.matmul(q, k[j : j + 64], F32, b_trans=True), q[:, :1] * 0.0)


def test_through_the_sections_of_a_mixed_loop():
    q, k = integers(32, 64, dtype=np.float32), integers(320, 64, dtype=np.float32)
    assert bytes_saved(queries_stay, [q, k], np.maximum(q @ k.T, 0)) >= 4 * q.nbytes


@pypto.jit
def overwritten(x, state, out):
    for i in pypto.loop(x.shape[0]):
        out[i : i + 1] = x[i : i + 1] + state
        state[:] = x[i : i + 1] * 0.0 + 1.0


def test_what_the_loop_writes_is_loaded_again():
    x = integers(5, 64, dtype=np.float32)
    assert bytes_saved(overwritten, [x, np.ones((1, 64), np.float32)], x + 1) == 0
    state, out = np.zeros((1, 64), np.float32), np.zeros_like(x)
    overwritten(x, state, out)
    np.testing.assert_array_equal(out, x + (np.arange(5) > 0)[:, None])


@pypto.jit
def looked_up(x, table, choices, out):
    row, trips, first = choices[0], choices[1], choices[2]
    for i in pypto.loop(trips):
        if i >= first:
            out[i] = pypto.matmul(x[i], table[row], F32)


@pytest.mark.parametrize(
    "row, trips, first",
    [(2, 6, 1), (1000, 0, 0), (-1000, 0, 0), (1000, 6, 6)],
    ids=["used", "no trip", "below", "skipped"],
)
def test_a_load_that_the_loop_never_reaches_cannot_fault(row, trips, first):
    x, table = integers(6, 16, 16, dtype=np.float32), integers(3, 16, 16, dtype=np.float32)
    expected = np.zeros_like(x)
    expected[first:trips] = x[first:trips] @ table[row % 3]
    saved = bytes_saved(looked_up, [x, table, np.int32([row, trips, first])], expected)
    assert saved == max(trips - first - 1, 0) * table[0].nbytes
