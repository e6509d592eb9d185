import itertools

import ml_dtypes
import numpy as np
import pytest
from tensor_ops import DTYPES, FLOATS, any_values, assert_within, before_and_after, edge_values, is_float

from pypto.dialects import pypto
from pypto.dialects.elements import element_of


def operands(dtype):
    """Values of all sizes, with the ties of each narrower float and the numbers right beside them."""
    ties = [(2**digits + odd) * 2**shift for digits in (8, 11, 24) for odd in (1, 3) for shift in range(0, 56, 3)]
    near = [sign * (tie + step) for tie in ties for step in (-1, 0, 1) for sign in (1, -1)]
    if is_float(dtype):
        with np.errstate(over="ignore"):
            extra = np.array([*near, *np.arange(-300, 300, 0.25), *(2.0 ** np.arange(66)), 65519, 65520]).astype(dtype)
    else:
        extra = np.array([n % 2**64 for n in near], np.uint64).astype(dtype)
    return np.concatenate([edge_values(dtype), any_values(dtype, 2000), extra])


EIGHT_BIT_FLOATS = [np.dtype(ml_dtypes.float8_e4m3fn), np.dtype(ml_dtypes.float8_e5m2)]
TYPES = {"a2a3": DTYPES, "a5": DTYPES + EIGHT_BIT_FLOATS}


@pytest.mark.parametrize(("source", "target"), [(dtype, arch) for arch in TYPES for dtype in TYPES[arch]], ids=str)
def test_every_cast_is_exact_to_the_bit(source, target):
    def modes(result):
        rounds = is_float(source) or is_float(result)
        roundings = list(pypto.Rounding) if rounds and target == "a2a3" else [pypto.Rounding.ROUND]
        return itertools.product([element_of(result)], roundings, [False] if result in FLOATS else [False, True])

    casts, x = [cast for result in TYPES[target] for cast in modes(result)], operands(source)
    pairs = before_and_after(lambda a: [a.emit(pypto.CastOp(a.value, *cast)) for cast in casts], x, target=target)
    for cast, (expected, actual) in zip(casts, pairs, strict=True):
        assert_within(0, actual, expected, x, label=" ".join(map(str, cast)))
