"""Corners in which a kernel still means what the same Python would."""

import numpy as np
import pytest
from jit_support import ANY, F16, F32, ROWS, blank, close, ints, observe, padded, randn

import pypto

X, W = randn(5, 8), randn(8, dtype=np.float16)


@pytest.mark.parametrize("annotation", [ANY, ROWS])
@pytest.mark.parametrize("rows", [0, 1, 5])
def test_the_first_iteration_may_change_a_shape_and_a_dtype(annotation, rows):
    @pypto.jit
    def kernel(x: annotation, w: ANY, out: ANY):
        for i in pypto.loop(x.shape[0]):
            w = pypto.cast(w, F32).reshape([1, 8]) + x[i]
            if pypto.is_loop_begin(i):
                w = w * 2.0
            if i == 3:
                break
            out[i:, :] = w

    out = blank(5, 8)
    kernel(X[:rows], W, out)
    close(out, padded((2 * W.astype(np.float32) + X[0] + X.cumsum(0))[: min(rows, 3)], 5, 8))


def test_a_shape_that_changes_in_every_iteration_is_refused():
    def grow(x):
        for _ in pypto.loop(4):
            x = pypto.concat([x, x])

    with pytest.raises(pypto.CompileError, match="one shape and dtype on every path"):
        observe(grow, X)


def test_an_accumulator_may_start_in_another_dtype():
    @pypto.jit
    def kernel(x: ANY) -> ANY:
        total = pypto.zeros([1], F16)
        for i in pypto.loop(5):
            for j in pypto.loop(2):
                total = pypto.cast(total, F32) + x[i, j * 4 : j * 4 + 4]
        return total

    close(kernel(X), X.reshape(10, 4).sum(0))


def test_masks_and_shifts_of_symbolic_scalars():
    def bits(n):
        return [n & 1, 7 & n, n >> 2, n << 3, (n > 0) & True, (n > 0) | False]

    @pypto.jit
    def kernel(values: ANY, out: ANY):
        for i in pypto.loop(values.shape[0]):
            for column, value in enumerate(bits(values[i])):
                out[i, column] = value

    values, out = ints(-9, -4, -1, 0, 2, 6, 13), blank(7, 6, dtype=np.int32)
    kernel(values, out)
    close(out, [bits(int(value)) for value in values])


@pytest.mark.parametrize("mistake,message", [(lambda n: n[0] & 6, "low bits"), (lambda n: n[0] | 4, "logical or")])
def test_other_bit_operations_are_refused(mistake, message):
    with pytest.raises(pypto.CompileError, match=message):
        observe(mistake, ints(1))
