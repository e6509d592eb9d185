"""Spellings and slips that scripts written for the vendor's compiler hold."""

import numpy as np
import pytest
from jit_support import ANY, F16, F32, blank, check, check_writes, close, ints, padded, randn

import pypto

X = randn(5, 8)


@pytest.fixture
def lenient(monkeypatch):
    monkeypatch.setenv("PYPTO_LENIENT", "1")


def doubling(annotation, **options):
    @pypto.jit(**options)
    def kernel(x: annotation, out: ANY):
        out[:] = x * 2.0

    return kernel


@pytest.mark.parametrize(
    "shape,dtype", [([pypto.DYNAMIC], F32), ([pypto.DYNAMIC, 4], F32), ([5, 8, 1], F32), ([...], F16)]
)
def test_an_argument_that_contradicts_its_annotation_is_taken_as_it_is(lenient, shape, dtype):
    out = blank(5, 8)
    with pytest.warns(pypto.PyptoWarning, match="argument 'x' must"):
        doubling(pypto.Tensor(shape, dtype))(X, out)
    close(out, X * 2)


def test_the_debug_mode_still_checks_arguments(lenient):
    with pytest.raises(TypeError, match="argument 'x' must be DT_FP16"):
        doubling(pypto.Tensor([], F16), debug_options={"runtime_debug_mode": 3})(X, blank(5, 8))


def test_a_value_of_another_shape_writes_the_common_box_only_when_lenient(lenient, monkeypatch):
    kernel, out = doubling(ANY), blank(3, 12)
    with pytest.warns(pypto.PyptoWarning, match="only the box that both have"):
        kernel(X, out)
    close(out, padded(X[:3] * 2, 3, 12))
    monkeypatch.setenv("PYPTO_LENIENT", "0")
    with pytest.raises(pypto.CompileError, match="the shapes differ"):
        kernel(X, out)


def test_other_spellings_of_keywords():
    def copy(x, out):
        pypto.assemble(input=pypto.view(x, [2, 8], offset=[0, 0]), offset=[0, 0], output=out)
        pypto.assemble(pypto.view(x, [4, 8], [2, 0], [3, 8]), [2, 0], out=out)

    check_writes(copy, [X], X)
    check(lambda x: x.sum(axis=1, keepdims=True) + pypto.full(shape=[1], fill_value=1.0), [X], X.sum(1)[:, None] + 1)
    check(lambda x: pypto.matmul(x, x, dtype=F32, b_trans=True), [X], X @ X.T)


def test_a_row_is_written_to_a_slice_of_one_row():
    def reverse(x, out):
        for i in pypto.loop(5):
            out[i : i + 1, :] = x[4 - i]

    check_writes(reverse, [X], np.flip(X, 0))


@pytest.mark.parametrize("index_shape,rows_shape", [([1, 4], [4, 1, 1, 8]), ([4, 1], [4, 8])])
def test_scatter_update_takes_its_rows_in_any_shape(index_shape, rows_shape):
    def update(x, slots, cache):
        # Both windows overhang, so only three rows are valid.
        pypto.scatter_update(cache, -2, slots[0:4].reshape(index_shape), x[2:6].reshape(rows_shape))

    expected = blank(6, 8)
    expected[[4, 0, 3]] = X[2:]
    check_writes(update, [X, ints(4, 0, 3)], expected.reshape(2, 3, 1, 8))
