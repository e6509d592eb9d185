"""The evaluator against values worked out by hand, and the mistakes that it must not let through."""

import ml_dtypes
import numpy as np
import pytest
from tensor_ops import program
from xdsl.dialects.builtin import bf16, f32, i32

from pypto.dialects import pypto
from pypto.errors import CompileError, UninitializedError
from pypto.interpreter.tensor import evaluate
from pypto.lowering.decompose.terms import Term, where

X = np.array([[1, 2, 3], [4, 5, 6]], np.float32)


def run(body, *arrays, **options):
    return [result.tolist() for result in evaluate(program(body, *arrays, **options), arrays)]


def half_written(x):
    """`x` with a second row that nothing wrote."""
    builder = x.builder
    buffer = builder.alloc(x.extents, f32, "scratch")
    builder.assemble(builder.slice(x.value, [0, 0], [1, 3]), buffer)
    return Term.of(builder, builder.view(buffer))


def test_each_op_rounds_but_a_sum_rounds_once():
    x = np.array([256, 1, 1], ml_dtypes.bfloat16)
    assert run(lambda a: [a + 1 + 1, a.reduced(pypto.Combiner.SUM, 0)], x) == [[256, 3, 3], [258]]


def test_a_matmul_rounds_once():
    lhs, rhs = np.array([[256, 1, 1]], ml_dtypes.bfloat16), np.ones((3, 1), ml_dtypes.bfloat16)
    assert run(lambda a, b: [a.emit(pypto.MatmulOp(a.value, b.value, bf16))], lhs, rhs) == [[[258]]]


def test_a_view_keeps_what_it_read():
    def body(x):
        x.builder.assemble((x * 2).value, x.value.owner.buffer)
        return [x]

    argument = X.copy()
    assert run(body, argument) == [X.tolist()]
    assert np.array_equal(argument, 2 * X)


def test_poison_that_is_not_selected_does_no_harm():
    def body(x):
        sums = half_written(x).reduced(pypto.Combiner.SUM, 1).spread_over(x)
        return [where(x < 4, sums, x)]

    assert run(body, X) == [[[6, 6, 6], [4, 5, 6]]]


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x * 0,
        lambda x: x.reduced(pypto.Combiner.MAX, 0),
        lambda x: x.emit(pypto.MatmulOp(x.value, x.builder.transpose(x.value, [1, 0]), f32)),
        lambda x: x.emit(pypto.GatherOp(x.value, x.cast(i32).value, 1)),
    ],
)
def test_poison_that_is_used_is_traced_to_its_tensor(use):
    with pytest.raises(UninitializedError, match="'scratch'"):
        run(lambda x: [use(half_written(x))], X - 1)


def test_a_box_outside_its_tensor_is_refused():
    with pytest.raises(CompileError, match=r"the box \[2, 2\] at \[0, 2\] lies outside the extents \[2, 3\]"):
        run(lambda x: [Term.of(x.builder, x.builder.slice(x.value, [0, 2], [2, 2]))], X)


def test_run_time_extents_must_agree_even_where_numpy_would_broadcast():
    with pytest.raises(CompileError, match=r"expected the extents \[2, 3\], but found \[1, 3\]"):
        run(lambda a, b: [a + b], X, X[:1], dynamic=True)
