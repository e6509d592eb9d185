import numpy as np
import pytest
from tensor_ops import DTYPES, INTEGERS, assert_within, before_and_after, edge_values, operand_pairs

from pypto.dialects import pypto
from pypto.lowering.decompose.terms import apply, compare, where

UNARY = [pypto.NegOp, pypto.AbsOp, pypto.SignOp, pypto.ReluOp, pypto.NotOp]
BINARY = [
    *(pypto.AddOp, pypto.SubOp, pypto.MulOp, pypto.FloorDivOp, pypto.RemainderOp, pypto.FmodOp, pypto.PowOp),
    *(pypto.MaximumOp, pypto.MinimumOp, pypto.GcdOp, pypto.AndOp, pypto.OrOp, pypto.XorOp),
    *(pypto.ShiftLeftOp, pypto.ShiftRightOp),
]


def check(formulas, *operands):
    pairs = before_and_after(lambda *terms: [formula(*terms) for formula in formulas.values()], *operands)
    for label, (expected, actual) in zip(formulas, pairs, strict=True):
        assert_within(0, actual, expected, *operands, label=label)


def some_pairs(dtype):
    return [side[:: 1 if dtype.itemsize < 8 else 7] for side in operand_pairs(dtype, 20_000)]


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_arithmetic_wraps(dtype):
    formulas = {op.name: lambda *terms, op=op: apply(op, *terms[: op.ARITY]) for op in UNARY + BINARY}
    check(formulas, *some_pairs(dtype))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_arithmetic_with_a_constant(dtype):
    cases = [(op, -7) for op in BINARY if op is not pypto.PowOp]
    cases += [(op, n) for op in (pypto.ShiftLeftOp, pypto.ShiftRightOp, pypto.FloorDivOp) for n in (0, 5, 32, 41)]
    cases += [(pypto.PowOp, n) for n in (0, 5, *([-3] if dtype.kind == "i" else []))]
    formulas = {f"x {op.name} {n}": lambda x, op=op, n=n: apply(op, x, n) for op, n in cases}
    formulas |= {f"-7 {op.name} x": lambda x, op=op: apply(op, -7, x) for op in BINARY}
    check(formulas, np.tile(edge_values(dtype), 2))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_comparisons_and_selection(dtype):
    numbers = [1] if dtype.kind == "b" else [3, -(2**24), 2**31 - 1]
    formulas = {"where": lambda a, b: where(a < b, a, b), "where 1": lambda a, b: where(a < b, 1, b)}
    for predicate in pypto.Predicate:
        formulas[predicate] = lambda a, b, p=predicate: compare(p, a, b)
        formulas[f"1 {predicate}"] = lambda a, b, p=predicate: compare(p, 1, a)
        formulas |= {f"{predicate} {n}": lambda a, b, p=predicate, n=n: compare(p, a, n) for n in numbers}
    check(formulas, *some_pairs(dtype))


def test_logic_on_booleans():
    formulas = {"not": lambda a, b: ~a, "mixed": lambda a, b: (a & b) ^ (a | 0) ^ 1}
    check(formulas, *operand_pairs(np.dtype(bool), 0))
