"""Programs that `tensor_fuzz` once found to fail, made as small as they would go."""

import numpy as np
import pytest
from jit_support import F32, I32, blank, check, check_writes, count, ints

import pypto


def test_a_bias_of_run_time_width_is_folded_into_a_product():
    def body(a, b, bias, n):
        narrow = pypto.view(b, [32, 16], [0, 0], valid_shape=[32, n[0]])
        return pypto.sum(pypto.matmul(a, narrow, I32, extend_params={"bias_tensor": bias}), 1)

    a, b, bias = count(16, 32, dtype=np.int8), count(32, 16, dtype=np.int8), count(1, 16, dtype=np.int32)
    check(body, [a, b, bias, ints(5)], (a.astype(np.int32) @ b + bias)[:, :5].sum(1, dtype=np.int32))


def test_a_reduction_of_which_nothing_is_needed_is_shared_between_vector_cores():
    @pypto.jit
    def kernel(a, x, out):
        for i in pypto.loop(4):
            out[i * 16 :, :] = pypto.matmul(a, a, F32) * 2.0
            row, nothing = x[0:1, :], pypto.view(x, [1, 16], [16, 0])
            x[i:, :] = nothing + (row - pypto.sum(row, 0, True))

    a, out = count(16, 16) % 3, blank(64, 16)
    module = kernel.trace(a, a.copy(), out, target=pypto.Target(cube_cores=1, vector_cores=2))
    assert pypto.debug.verify_passes(pypto.compile(module), a, a.copy(), out)


@pytest.mark.parametrize("offsets", [[2, 0, 0], [0, 16, 0]], ids=["batch", "rows"])
def test_a_product_with_no_cells_feeds_vector_work(offsets):
    def body(a, b, out):
        pypto.assemble(pypto.abs(pypto.matmul(pypto.view(a, [2, 16, 16], offsets), b, F32)), [0, 0, 0], out)

    check_writes(body, [count(2, 16, 16), count(2, 16, 16)], blank(2, 16, 16))


@pytest.mark.parametrize("valid", [[0, 16, 16], [2, 0, 16]], ids=["batch", "rows"])
def test_a_product_with_no_cells_has_a_bias_and_a_shared_factor(valid):
    @pypto.jit
    def kernel(a, b, bias, out):
        nothing = pypto.view(a, [2, 16, 16], [0, 0, 0], valid_shape=valid)
        pypto.assemble(pypto.matmul(nothing, b, F32, extend_params={"bias_tensor": bias}), [0, 0, 0], out)

    assert pypto.debug.verify_passes(kernel, count(2, 16, 16), count(1, 16, 16), count(1, 16), blank(2, 16, 16))


def test_a_short_op_on_long_integers_is_shared_between_vector_cores():
    def body(a, x):
        total = pypto.full([16, 16], 0, F32)
        for _ in pypto.loop(3):
            total = pypto.abs(pypto.matmul(a, a, F32) - total)
            x[:] = pypto.clip(x, 2, 5)
        return total, x

    a, x = count(16, 16) % 3, count(7, 1, dtype=np.int64)
    check(body, [a, x], (a @ a, x.clip(2, 5)))


def test_cores_whose_trips_ignore_their_index_have_workspace_of_their_own():
    def body(a, b, out):
        for i in pypto.loop(3):
            nothing = pypto.matmul(pypto.abs(a), pypto.view(b, [2, 256, 16], [0, 0, 16]), F32)
            pypto.assemble(pypto.abs(nothing) + i, [0, 0, 0], out)

    check_writes(body, [count(2, 16, 256, dtype=np.float16), count(2, 256, 16, dtype=np.float16)], blank(2, 16, 16))


@pytest.mark.parametrize("batch", [(8,), (2, 4)])
def test_a_batch_of_products_over_no_depth_is_cut_into_tiles(batch):
    ones, corner = [1] * len(batch), [0] * len(batch)

    @pypto.jit
    def kernel(a, b, out):
        lhs, rhs = pypto.view(a, [*batch, 32, 1], [*corner, 0, 1]), pypto.view(b, [*ones, 1, 2], [*corner, 1, 0])
        out[:] = pypto.clip(pypto.matmul(lhs, rhs, F32), 3, 9)

    arguments = count(*batch, 32, 1), count(*ones, 1, 2), blank(*batch, 32, 2)
    compiled = pypto.compile(kernel.trace(*arguments, target=pypto.Target(cube_cores=2, vector_cores=4)))
    assert pypto.debug.verify_passes(compiled, *arguments)
    compiled.run(*arguments)
    assert (arguments[-1] == 3).all()


def test_a_sort_needs_the_room_that_was_set_aside_for_its_keys():
    @pypto.jit
    def kernel(x, out):
        out[:] = pypto.argsort(x, 0, False)

    x, out = np.random.default_rng(0).permutation(300).astype(np.float32), np.zeros(300, np.int32)
    pypto.compile(kernel.trace(x, out, target=pypto.Target(vec_bytes=24 * 1024, launch_us=0.0))).run(x, out)
    np.testing.assert_array_equal(out, x.argsort())
