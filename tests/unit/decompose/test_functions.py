"""The error of each float function's formula. `PYPTO_SWEEP=1000000 pytest -s` prints it over a denser sweep."""

import math
import os

import numpy as np
import pytest
from tensor_ops import (
    FLOATS,
    any_values,
    assert_within,
    before_and_after,
    edge_values,
    operand_pairs,
    program,
    ulp_errors,
)

from pypto.dialects import pypto
from pypto.driver import compile_module
from pypto.lowering.decompose.terms import apply

F32 = np.dtype(np.float32)
SWEEP = int(os.environ.get("PYPTO_SWEEP", 20_000))

UNARY_BOUNDS = {
    0: "Exp Log Sqrt Ceil Floor Trunc Rint Sign Abs Neg Relu IsNan IsFinite Signbit",
    1: "Rsqrt Exp2 Cbrt Acos Log1p Log2",
    2: "Expm1 Log10 Sigmoid Sinh Cosh Tanh Asinh Atanh Asin Atan Erf",
    3: "Sin Cos Acosh",
    4: "Tan Erfc",
}
BINARY_BOUNDS = {0: "Copysign Add Sub Mul Div Fmod Remainder", 1: "Hypot", 2: "Atan2 FloorDiv", 3: "Pow"}

NEAR_QUARTER_TURNS = [252.89821, 16367173 * 2.0**72, 21999384576.0, 505.79642, 4.712389, 2709675 * 2.0**13]
"""Floats that lie unusually close to a multiple of pi / 2."""


def cases(bounds):
    return [pytest.param(name, bound, id=name) for bound, names in bounds.items() for name in names.split()]


def sweep(dtype):
    if dtype.itemsize == 2:
        return np.arange(0, 2**16, 1 if SWEEP > 2**16 else 7, dtype=np.uint16).view(dtype)
    rng = np.random.default_rng(1)
    spans = [rng.uniform(-limit, limit, SWEEP) for limit in (1.2, 11, 160)]
    turns = np.arange(SWEEP) * (math.pi / 2)
    return np.concatenate([any_values(F32, SWEEP), edge_values(F32), *spans, turns, NEAR_QUARTER_TURNS], dtype=F32)


def check(name, bound, *operands):
    def body(*terms):
        return [apply(getattr(pypto, name + "Op"), *terms)]

    ((expected, actual),) = before_and_after(body, *operands)
    if "PYPTO_SWEEP" in os.environ and expected.dtype == F32:
        simulated = compile_module(program(body, *operands))(*operands)
        print(name, "formula", ulp_errors(actual, expected).max(), "simulator", ulp_errors(simulated, expected).max())
    assert_within(bound if expected.dtype == F32 else min(bound, 1), actual, expected, *operands, label=name)


@pytest.mark.parametrize(("name", "bound"), cases(UNARY_BOUNDS))
def test_unary(name, bound):
    for dtype in FLOATS:
        check(name, bound, sweep(dtype))


@pytest.mark.parametrize(("name", "bound"), cases(BINARY_BOUNDS))
def test_binary(name, bound):
    for dtype in FLOATS:
        check(name, bound, *operand_pairs(dtype, SWEEP))
    check(name, bound, *np.random.default_rng(2).uniform(-20, 20, (2, SWEEP)).astype(F32))


def test_powers_whose_results_span_the_whole_range():
    rng = np.random.default_rng(3)
    bases = np.concatenate([rng.uniform(0.5, 2, SWEEP), 2 ** rng.uniform(-149, 127, SWEEP)], dtype=F32)
    bases = bases[bases != 1]
    exponents = (rng.uniform(-150, 128, bases.size) / np.log2(bases.astype(float))).astype(F32)
    check("Pow", 3, bases, exponents)
    check("Pow", 3, -bases, np.rint(exponents))


@pytest.mark.parametrize("number", [0, 1, 2, 3, 4, 7, -1, -2, -3, 0.5, -0.5, 1.7, 10000, -math.inf, math.nan])
def test_powers_with_a_constant(number):
    x = sweep(F32)[::4]
    x = np.concatenate([x, edge_values(F32)])
    if abs(number) == 0.5:
        x = x[(x != -np.inf) & (x != 0)]
    pairs = before_and_after(lambda a: [apply(pypto.PowOp, a, number), apply(pypto.PowOp, number, a)], x)
    for expected, actual in pairs:
        assert_within(3, actual, expected, x)


def test_exact_where_a_user_would_count_on_it():
    exponents = np.arange(-149, 128, dtype=F32)
    powers, tens = np.exp2(exponents.astype(float)).astype(F32), np.arange(11, dtype=F32)
    for op, operand, expected in [
        (pypto.Exp2Op, exponents, powers),
        (pypto.Log2Op, powers, exponents),
        (pypto.Log10Op, (10 ** tens.astype(float)).astype(F32), tens),
        (pypto.CbrtOp, np.arange(200, dtype=F32) ** 3, np.arange(200, dtype=F32)),
    ]:
        ((_, actual),) = before_and_after(lambda x, op=op: [apply(op, x)], operand)
        assert_within(0, actual, expected, operand, label=op.name)
