"""Index expressions fold what they can, and whatever they fold or prove holds for every value."""

import itertools
import math
import operator
import random

import pytest

from pypto.lowering.analysis import index_expr as ix
from pypto.lowering.analysis.index_expr import Application, Expr, Kind, Variable


def c_divide(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


MEANINGS = {
    Kind.MIN: min,
    Kind.MAX: max,
    Kind.DIV: c_divide,
    Kind.REM: lambda a, b: a - b * c_divide(a, b),
    Kind.NON_NEGATIVE: lambda a: int(a >= 0),
    Kind.ZERO: lambda a: int(a == 0),
}
OPERATIONS = [
    *[(operator.add,) * 2, (operator.sub,) * 2] * 2,
    (operator.mul, operator.mul),
    (ix.minimum, min),
    (ix.maximum, max),
    (ix.at_least, lambda a, b: int(a >= b)),
    (ix.equal, lambda a, b: int(a == b)),
    (ix.divide, MEANINGS[Kind.DIV]),
    (ix.remainder, MEANINGS[Kind.REM]),
]


def value_of(expr, values):
    def atom_value(atom):
        if isinstance(atom, Application):
            return MEANINGS[atom.kind](*(value_of(operand, values) for operand in atom.operands))
        return values[atom.source]

    return sum(factor * math.prod(map(atom_value, monomial)) for monomial, factor in expr.terms.items())


def variable(name, serial, lower=None, upper=None):
    return Expr.of(Variable(name, serial, *(None if b is None else Expr.of(b) for b in (lower, upper))))


N = variable("n", 1, 0)
I = variable("i", 2, 0, N - 1)  # noqa: E741
X = variable("x", 3)
POINTS = [{"n": n, "i": i, "x": x} for n in (1, 2, 5, 9) for i in range(n) for x in (-7, -1, 0, 4)]


def random_expr(rng, depth):
    """An expression, and its values at POINTS worked out without any folding."""
    if depth == 0 or rng.random() < 0.2:
        name = rng.choice(["n", "i", "x", None])
        constant = rng.randint(-3, 8)
        return {"n": N, "i": I, "x": X, None: Expr.of(constant)}[name], [p.get(name, constant) for p in POINTS]
    build, meaning = rng.choice(OPERATIONS)
    (a, left), (b, right) = random_expr(rng, depth - 1), random_expr(rng, depth - 1)
    if build in (ix.divide, ix.remainder) and 0 in right:
        divisor = rng.randint(1, 5)
        b, right = Expr.of(divisor), [divisor] * len(POINTS)
    return build(a, b), list(itertools.starmap(meaning, zip(left, right, strict=True)))


@pytest.mark.parametrize("seed", range(4))
def test_folding_and_bounds_are_sound(seed):
    rng = random.Random(seed)
    for _ in range(200):
        expr, expected = random_expr(rng, 4)
        assert [value_of(expr, point) for point in POINTS] == expected, expr
        assert expr.lower_bound() <= min(expected) and max(expected) <= expr.upper_bound(), expr
        assert not expr.surely_at_least(min(expected) + 1), expr


def test_slice_sizes_fold():
    assert (I + 1) * 64 - I * 64 == 64
    assert ix.clamp(N - I, 0, 1) == 1
    assert (ix.minimum(N, I + 16) - I).upper_bound() == 16


def test_a_tile_inside_its_loop_is_not_empty():
    tile = variable("tile", 4, 0, ix.ceil_divide(N, 16) - 1)
    assert ix.minimum(N - tile * 16, 16).lower_bound() == 1
    whole_tile = variable("tile", 5, 0, ix.divide(N, 16) - 1)
    assert ix.minimum(N - whole_tile * 16, 16) == 16


def test_a_flattened_index_splits_again():
    assert ix.divide(N * 8 + ix.minimum(I, 7), 8) == N
    major = variable("major", 4, 0)
    assert ix.divide(major * N + I, N) == major
    assert ix.remainder(major * N + I, N) == I
