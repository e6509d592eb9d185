"""Reductions, scans and sorts."""

import numpy as np
import pytest
from tensor_ops import DTYPES, FLOATS, any_values, assert_within, before_and_after, edge_values, is_float

from pypto.dialects import pypto
from pypto.dialects.pypto import Combiner
from pypto.lowering.analysis.index_expr import minimum
from pypto.lowering.decompose.terms import Term
from pypto.target import Target

NUMBERS = DTYPES[:-1]
SMALL_CHIP = Target().replace(vec_bytes=8192)
"""Sorts lines of 128."""


def with_ties(dtype, shape):
    pool = np.concatenate([edge_values(dtype), any_values(dtype, 50)])
    return np.random.default_rng(0).choice(pool, shape)


def check(body, x, ulp=0, **options):
    for number, (expected, actual) in enumerate(before_and_after(body, x, **options)):
        assert_within(ulp, actual, expected, label=f"result {number}")


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
@pytest.mark.parametrize("shape", [(40, 7), (3, 0)])
def test_reductions_and_their_positions(dtype, shape):
    def body(x):
        ops = [pypto.ReduceOp(combiner, x.value, 1) for combiner in Combiner]
        return [x.emit(op) for op in ops + [pypto.ArgReduceOp(c, x.value, 1) for c in (Combiner.MAX, Combiner.MIN)]]

    check(body, with_ties(dtype, shape), dynamic=0 in shape)


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
@pytest.mark.parametrize(("shape", "dynamic"), [((1, 17, 4), False), ((70, 0, 2), True), ((1, 65, 5), True)])
def test_scans_along_each_axis(dtype, shape, dynamic):
    # The floats' sums and products are exact in f32, in any order.
    x = (
        np.random.default_rng(0).choice([-1, 0.5, 2], shape).astype(dtype)
        if is_float(dtype)
        else with_ties(dtype, shape)
    )
    scans = [(Combiner.SUM, 0), (Combiner.SUM, 1), (Combiner.PROD, 2)]
    check(lambda a: [a.emit(pypto.ScanOp(combiner, a.value, axis)) for combiner, axis in scans], x, dynamic=dynamic)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_softmax_of_large_and_masked_scores(dtype):
    x = (np.random.default_rng(0).standard_normal((5, 33)) + 1000).astype(dtype)
    x[1, ::2] = -np.inf
    check(lambda a: [a.emit(pypto.SoftmaxOp(a.value, axis)) for axis in (0, 1)], x, ulp=2)


def top(x, k, smallest):
    op = x.builder.emit(pypto.TopKOp(x.value, x.builder.sizes([k])[0], smallest))
    return [Term.of(x.builder, result) for result in op.results]


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_topk_of_each_type_is_stable(dtype):
    check(lambda a: [*top(a, 9, False), *top(a, 90, True)], with_ties(dtype, (2, 3, 90)))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("length", [0, 1, 128, 129, 700, 2100])
def test_topk_of_lines_that_do_not_fit_on_chip(length, dynamic):
    def body(a):
        counts = [minimum(k, a.extents[-1]) for k in (1, 20, 64, 65)] + [a.extents[-1]]
        return [result for k in counts for result in top(a, k, False)]

    check(body, with_ties(FLOATS[0], (2, length)), dynamic=dynamic, target=SMALL_CHIP)
