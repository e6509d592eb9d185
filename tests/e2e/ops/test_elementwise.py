import math

import numpy as np
from op_cases import Case, api_dtype, check_cases, dtypes_and_layouts, sample
from tensor_ops import DTYPES, FLOATS, INTEGERS, is_float

import pypto


def unary(name, reference=None, ulp=0):
    return {name: Case(lambda a, b: getattr(pypto, name)(a), lambda a, b: (reference or getattr(np, name))(a), ulp)}


def binary(name, reference=None, ulp=0):
    return {name: Case(getattr(pypto, name), reference or getattr(np, name), ulp)}


def merged(*tables):
    return {name: case for table in tables for name, case in table.items()}


FUNCTION_ULP = 6
"""The formulas' own errors, and those of the simulator's exp and log, which are NumPy's for f32."""

COMPARISONS = merged(
    binary("eq", np.equal),
    binary("ne", np.not_equal),
    binary("lt", np.less),
    binary("le", np.less_equal),
    binary("gt", np.greater),
    binary("ge", np.greater_equal),
    {"where": Case(lambda a, b: pypto.where(a > b, a, b), lambda a, b: np.where(a > b, a, b))},
)
ARITHMETIC = merged(
    binary("add"),
    binary("sub", np.subtract),
    binary("mul", np.multiply),
    binary("remainder"),
    binary("fmod"),
    unary("abs"),
    unary("neg", np.negative),
    unary("sign"),
    {"3 - x": Case(lambda a, b: 3 - a, lambda a, b: 3 - a)},
    # Adding 0 clears the sign of a zero, which these leave unspecified.
    {"maximum": Case(lambda a, b: pypto.maximum(a, b) + 0, lambda a, b: np.maximum(a, b) + 0)},
    {"minimum": Case(lambda a, b: pypto.minimum(a, b) + 0, lambda a, b: np.minimum(a, b) + 0)},
    {"relu": Case(lambda a, b: pypto.relu(a) + 0, lambda a, b: np.maximum(a, 0) + 0)},
)
LOGIC = merged(*map(binary, ["bitwise_and", "bitwise_or", "bitwise_xor"]), unary("bitwise_not"))
INTEGER_ONLY = merged(
    binary("floor_div", np.floor_divide),
    binary("gcd"),
    binary("bitwise_left_shift"),
    binary("bitwise_right_shift"),
    {"x >> 3": Case(lambda a, b: pypto.bitwise_right_shift(a, 3), lambda a, b: a >> 3)},
    {"pow": Case(lambda a, b: pypto.pow(a, pypto.bitwise_and(b, 63)), lambda a, b: a ** (b & 63))},
    {"cube": Case(lambda a, b: a**3, lambda a, b: a**3)},
)
_LIKE_NUMPY = "exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
FLOAT_ONLY = merged(
    *map(unary, ["sqrt", "reciprocal", "ceil", "floor", "trunc", "round", "isnan", "isfinite", "signbit"]),
    *(unary(name, ulp=FUNCTION_ULP) for name in _LIKE_NUMPY.split()),
    unary("rsqrt", lambda x: 1 / np.sqrt(x), 2),
    unary("erf", np.vectorize(math.erf), FUNCTION_ULP),
    unary("erfc", np.vectorize(math.erfc), FUNCTION_ULP),
    unary("sigmoid", lambda x: 1 / (1 + np.exp(-x)), FUNCTION_ULP),
    *(binary(name, ulp=FUNCTION_ULP) for name in ["pow", "atan2", "hypot"]),
    binary("div", np.divide),
    binary("floor_div", np.floor_divide, 2),
    binary("copysign"),
)


def check(cases, dtype, layout):
    check_cases(cases, layout, sample(dtype, layout.shape, 1), sample(dtype, layout.shape, 2))


@dtypes_and_layouts(FLOATS, each=2)
def test_floats(dtype, layout):
    check(COMPARISONS | ARITHMETIC, dtype, layout)


@dtypes_and_layouts(FLOATS)
def test_functions(dtype, layout):
    check(FLOAT_ONLY, dtype, layout)


@dtypes_and_layouts(INTEGERS)
def test_integers(dtype, layout):
    check(COMPARISONS | ARITHMETIC | LOGIC | INTEGER_ONLY, dtype, layout)


@dtypes_and_layouts([np.dtype(bool)], each=6)
def test_booleans(dtype, layout):
    check(COMPARISONS | LOGIC, dtype, layout)


@dtypes_and_layouts(DTYPES)
def test_casts_to_every_type(dtype, layout):
    def plain(target):
        # NumPy leaves a float that is out of an integer's range undefined.
        return Case(lambda a, b: pypto.cast(b, api_dtype(target)), lambda a, b: b.astype(target))

    def saturating(target):
        limits = np.iinfo(target)

        def nearest(number):
            return 0 if number != number else round(min(max(number, limits.min), limits.max))

        return Case(
            lambda a, b: pypto.cast(a, api_dtype(target), pypto.CastMode.CAST_RINT, pypto.SaturationMode.ON),
            lambda a, b: np.array(list(map(nearest, a.ravel().tolist())), target).reshape(a.shape),
        )

    cases = {f"to {target}": plain(target) for target in DTYPES}
    cases |= {f"saturated to {target}": saturating(target) for target in INTEGERS}
    in_range = np.random.default_rng(0).uniform(0 if is_float(dtype) else -127, 127, layout.shape)
    second = in_range.astype(dtype) if is_float(dtype) else in_range.astype(int).astype(dtype)
    check_cases(cases, layout, sample(dtype, layout.shape, 1), second)
