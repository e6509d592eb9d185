"""Symbolic scalars."""

import pytest
from jit_support import check_writes, ints, observe

import pypto
from pypto import SymbolicScalar


def expressions(a, b):
    arithmetic = [a + b, 3 - a, -a * b, +a, a // b, a / 2, 20 // b, a % b, 20 % b, abs(a)]
    logic = [a < b, a <= 7, a > b, 7 >= a, a == 7, a != b, (a > 0) & (b > 2), (a > 0) | (b > 5), ~(a > 0), ~b]  # noqa: SIM300
    extremes = [a.min(b), a.max(0), min(a, b, 5), max(a, b), pypto.min(a, 4), pypto.max(2, 3), pypto.ceildiv(20, b)]
    return arithmetic + logic + extremes


@pytest.mark.parametrize(
    "a,b,expected",
    [
        (7, 3, [10, -4, -21, 7, 2, 3, 6, 1, 2, 7, 0, 1, 1, 1, 1, 1, 1, 1, 0, 0, 3, 7, 3, 7, 4, 3, 7]),
        (-7, 2, [-5, 10, 14, -7, -3, -3, 10, -1, 0, 7, 1, 1, 0, 1, 0, 1, 0, 0, 1, 0, -7, 0, -7, 2, -7, 3, 10]),
    ],
)
def test_run_time_and_folded_values_agree_and_division_truncates(a, b, expected):
    def kernel(data, out):
        for position, value in enumerate(expressions(data[0], data[1])):
            out[position] = value

    check_writes(kernel, [ints(a, b)], ints(*expected))
    assert [int(value) for value in expressions(SymbolicScalar(a), SymbolicScalar(b))] == expected


def test_a_constant_works_wherever_an_int_does():
    two = pypto.symbolic_scalar("two", 2)
    assert (
        ["a", "b", "c"][two] == "c" and list(range(two)) == [0, 1] and 1.0 / two == 0.5 and bool(SymbolicScalar(True))
    )

    def shapes(x):
        pypto.set_vec_tile_shapes(two * 4)
        return pypto.view(x, [two], [two]).shape, pypto.get_vec_tile_shapes()

    assert observe(shapes, ints(1, 2, 3)) == ([2], [8])


def test_kinds_of_scalar():
    constant, symbol = SymbolicScalar(3), SymbolicScalar("n")
    kinds = [
        (s.is_concrete(), s.is_immediate(), s.is_symbol(), s.is_expression()) for s in (constant, symbol, symbol + 1)
    ]
    assert kinds == [(True, True, False, False), (False, False, True, False), (False, False, False, True)]
    assert ((symbol + 1) * 8 - symbol * 8).simplify().concrete() == 8
    assert symbol.as_variable() is None
    for convert in (int, bool):
        with pytest.raises(pypto.CompileError, match="known only at run time"):
            convert(symbol)
