"""Sums of matmuls share an accumulator where that cannot change the result."""

import numpy as np
import pytest
from jit_support import blank, close, randn

import pypto

A, B, C, D = randn(2, 150, 300), randn(2, 300, 70, seed=1), randn(2, 150, 9, seed=2), randn(2, 9, 70, seed=3)
X, Y = randn(40, 40), randn(40, 40, seed=1)


@pytest.mark.parametrize("options", [{}, {"chain_products": False}, {"sum_products": False}], ids=str)
def test_terms_of_different_depths(options):
    def low_rank_update(a, b, c, d, out):
        out[:] = c @ d + a @ b

    out = blank(2, 150, 70)
    pypto.compile(low_rank_update, A, B, C, D, out, options=options)(A, B, C, D, out)
    close(out, A @ B + C @ D, 1e-4)


def test_any_term_may_be_empty():
    @pypto.jit
    def partial_sums(x, y, depths, out):
        for i in pypto.loop(depths.shape[0]):
            first, second = [pypto.view(x, valid_shape=[40, depths[i, term]]) for term in range(2)]
            out[i] = pypto.abs(first @ y + second @ x)

    depths, out = np.int32([[0, 7], [40, 0], [0, 0]]), blank(3, 40, 40)
    partial_sums(X, Y, depths, out)
    close(out, np.abs([X[:, :m] @ Y[:m] + X[:, :n] @ X[:n] for m, n in depths]), 1e-4)


def test_a_sum_may_overwrite_its_factor():
    @pypto.jit
    def commute(x, y):
        x[:] = x @ y + y @ x

    x = X.copy()
    commute(x, Y)
    close(x, X @ Y + Y @ X, 1e-4)


def test_what_happens_between_two_stores_stays_between_them():
    @pypto.jit
    def interleaved(x, y, seen, out):
        out[:] = x @ y
        y[:] = y * 2
        pypto.atomic_add(y @ x, [0, 0], out)
        seen[:] = out + 1
        pypto.atomic_add(out @ x, [0, 0], out)

    seen, out = blank(40, 40), blank(40, 40)
    interleaved(X, Y.copy(), seen, out)
    both = X @ Y + 2 * Y @ X
    close(seen, both + 1, 1e-4)
    close(out, both + both @ X, 1e-3)
