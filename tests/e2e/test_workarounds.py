"""The eight workarounds that users try for wrong numbers. Without each, the code is right or is diagnosed."""

import numpy as np
import pytest
from jit_support import ANY, F32, ROWS, blank, close, randn

import pypto

X = randn(12, 16)


def test_the_older_decorator_gives_the_same_result():
    def kernel(x, out):
        out[:] = pypto.exp(x) * 2.0

    pypto.jit(kernel)(pypto.from_torch(X), pypto.from_torch(out := blank(12, 16)))
    close(out, np.exp(X) * 2)


def test_a_view_may_be_reshaped_in_place():
    @pypto.frontend.jit
    def kernel(x: ANY, out: ANY):
        out[:] = pypto.reshape(pypto.view(x, [4, 8], [5, 3]), [2, 16], inplace=True) * 2.0

    kernel(X, out := blank(2, 16))
    close(out, X[5:9, 3:11].reshape(2, 16) * 2)


def test_unrolling_with_a_remainder_changes_nothing():
    @pypto.frontend.jit
    def kernel(x: ANY, out: ANY):
        running = pypto.zeros([1, 16])
        for i in pypto.loop(range(11), unroll_list=[8, 4, 2]):
            running[:] = running + x[i : i + 1, :]
            out[i : i + 1, :] = running
        for i, rows in pypto.loop_unroll(11, unroll_list=[4, 2]):
            out[i : i + rows, :] = out[i : i + rows, :] * 2.0

    kernel(X, out := blank(11, 16))
    close(out, X[:11].cumsum(0) * 2)


def test_nested_loops_need_no_submission():
    @pypto.frontend.jit
    def kernel(x: ANY, out: ANY):
        scratch = pypto.tensor([4, 16], F32)
        for i in pypto.loop(range(3)):
            for j in pypto.loop(range(4)):
                scratch[j : j + 1, :] = x[i * 4 + j : i * 4 + j + 1, :] * 2.0
            out[i : i + 1, :] = pypto.sum(scratch, 0, True)

    kernel(X, out := blank(3, 16))
    close(out, 2 * X.reshape(3, 4, 16).sum(1))


@pytest.mark.parametrize("shape", [(37, 1), (37, 19)])
def test_a_last_axis_of_one_and_a_ragged_shape_are_right(shape):
    @pypto.frontend.jit
    def kernel(x: ANY, out: ANY):
        pypto.set_vec_tile_shapes(8, 8)
        out[:] = x - pypto.amax(x, 0, True) + pypto.sum(x, 1, True)

    x = -np.abs(randn(*shape)) - 1
    kernel(x, out := blank(*shape))
    close(out, x - x.max(0) + x.sum(1, keepdims=True))


def test_adding_zero_changes_no_bit():
    @pypto.frontend.jit
    def kernel(x: ANY, out: ANY, guard):
        before = x * 1.0
        x[:] = x * 3.0
        result = (before + 1000.0) - 1000.0 + x
        out[:] = result + 0.0 if guard else result

    x = X.astype(np.float16)
    for guard in (False, True):
        kernel(x.copy(), out := blank(12, 16, dtype=np.float16), guard)
        np.testing.assert_array_equal(out, (x + 1000) - 1000 + x * 3)


def test_a_tensor_that_is_not_zeroed_is_diagnosed_at_the_line_that_reads_it():
    @pypto.frontend.jit
    def kernel(x: ANY, out: ANY):
        total = pypto.Tensor([1, 16], F32)
        for i in pypto.loop(12):
            total[:] = total + x[i : i + 1, :]
        out[:] = total

    with pytest.raises(pypto.UninitializedError, match="'total'") as raised:
        kernel(X, blank(1, 16))
    assert raised.value.location.source_line() == "total[:] = total + x[i : i + 1, :]"


def test_a_last_block_needs_no_valid_shape():
    @pypto.frontend.jit
    def kernel(x: ROWS, out: ROWS):
        for row in pypto.loop(0, x.shape[0], 8):
            block = pypto.view(x, [8, 16], [row, 0])
            pypto.assemble(block - pypto.amax(block, 0, True), [row, 0], out)

    x = -np.abs(X) - 1
    kernel(x, out := blank(12, 16))
    close(out, np.vstack([x[:8] - x[:8].max(0), x[8:] - x[8:].max(0)]))
