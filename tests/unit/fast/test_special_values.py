"""Native code against the simulator, on NaN, infinities, signed zeros, subnormals, ties and the ends of each range.

The NumPy tier, and the instructions that it alone runs, are compared wherever `tile_kernels.Kernel` runs.
"""

import itertools

import ml_dtypes
import numpy as np
import pytest
from engines import FEWEST_FEATURES, NATIVE, assert_same_bits, copied, needs_native, tier
from tile_kernels import Kernel, element
from xdsl.dialects.builtin import f32, i32

from pypto.backend.fast import FastEngine
from pypto.dialects import pto
from pypto.dialects.elements import FP8, numpy_dtype
from pypto.interpreter import Simulator

pytestmark = needs_native
BF16 = ml_dtypes.bfloat16
STATIC, VALID = (32, 96), (31, 77)
machines = pytest.mark.parametrize(
    "setting", [pytest.param(NATIVE, id="host"), pytest.param(FEWEST_FEATURES, id="fewest", marks=pytest.mark.slow)]
)


def slowly(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


def specials(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        ties = [2**bits + step for bits in (7, 8, 11, 15, 16, 24, 25, 31, 40) for step in (-1, 0, 1, 3)]
        numbers = [0, 1, 2, 7, 15, 16, 31, 32, 33, *ties]
        return np.array([low, high, *(n for m in numbers for n in {m, -m} if low <= n <= high)], dtype)
    info = ml_dtypes.finfo(dtype)
    edges = [info.max, info.tiny, info.smallest_subnormal, 1 + info.eps, 65504, 65520, 2.0**-25, 2.0**31, 3e9, 1e19]
    sizes = [0, np.inf, np.nan, 0.5, 1, 1.5, 2.5, 127.5, 255.5, 1 + 2.0**-11, 1 + 2.0**-8, 88, 100, *map(float, edges)]
    with np.errstate(over="ignore"):
        return np.array([sign * size for size in sizes for sign in (1.0, -1.0)]).astype(dtype)


def operands(dtype, count=3):
    """Every pair of special values meets in the first two. Random bits and ordinary numbers fill the rest."""
    random, dtype, cells = np.random.default_rng(0), np.dtype(dtype), VALID[0] * VALID[1]
    values = specials(dtype)[:46]
    arrays = [np.repeat(values, len(values)), np.tile(values, len(values)), specials(dtype)]
    for array in arrays[:count]:
        rest = cells - len(array)
        bits = random.integers(0, 256, rest // 2 * dtype.itemsize, np.uint8).view(dtype)
        ordinary = (random.standard_normal(rest - len(bits)) * 9).astype(np.float32)
        yield np.concatenate([array, bits, (abs(ordinary) if dtype.kind == "u" else ordinary).astype(dtype)]).reshape(
            VALID
        )


def outcomes(kernel, setting):
    """Pairs of arrays, from native code alone and from the simulator."""
    module, arguments = kernel.module(), copied(kernel.arguments)
    Simulator(module).run(kernel.arguments)
    with tier(setting):
        engine = FastEngine(module, checks=False)
    assert not engine.left_to_python()
    engine.run(arguments)
    return {id(theirs): (ours, theirs) for ours, theirs in zip(arguments, kernel.arguments, strict=True)}


def ulps_apart(a, b):
    signed = f"i{a.itemsize}"
    a, b = (np.where(x < 0, np.iinfo(signed).min - x, x) for x in (v.view(signed).astype(np.int64) for v in (a, b)))
    return abs(a - b)


def check(kernel, results, setting):
    found = outcomes(kernel, setting)
    for label, array in results.items():
        ours, theirs = found[id(array)]
        most = 0 if "exp" not in label.replace("expand", "") and "log" not in label else 4 if ours.itemsize == 4 else 1
        try:
            with np.errstate(invalid="ignore"):
                is_close = (
                    (ulps_apart(ours, theirs) <= most)
                    & np.isfinite(ours)
                    & np.isfinite(theirs)
                    & (theirs != 0)
                    & (most > 0)
                )
            assert_same_bits(np.where(is_close, theirs, ours), theirs)
        except AssertionError as error:
            raise AssertionError(f"{label}: {error}") from None


def families(*bases):
    return [op for op in pto.PTO.operations if issubclass(op, bases)]


def takes(op, dtype):
    return element(dtype) in op.accepted_dtypes("a5")


@machines
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32, *slowly(BF16, np.int16, np.uint8)])
def test_arithmetic(dtype, setting):
    kernel, results, is_integer = Kernel("a5"), {}, np.dtype(dtype).kind in "iu"
    a, b, c = (kernel.load(array, STATIC) for array in operands(dtype))
    column = kernel.load(np.resize(specials(dtype), (VALID[0], 1)), (32, 1), layout="dn")
    row = kernel.load(np.resize(specials(dtype), (1, VALID[1])), (1, STATIC[1]))
    dst, tmp = kernel.tile(STATIC, dtype, valid=VALID), kernel.tile(STATIC, dtype)
    scalar = kernel.constant(3, "i32") if is_integer else kernel.constant(-0.3, "f32")
    for op in families(pto.Elementwise, pto.RowBroadcast, pto.ColumnBroadcast, pto.PartialBinary, pto.Expansion):
        name = op.name.removeprefix("pto.")
        if not takes(op, dtype) or ("rem" in name and not is_integer) or "fmod" in name:
            continue
        if np.dtype(dtype).kind == "u" and ("div" in name or "rem" in name):
            continue
        given = {"lhs": a, "src": a, "rhs": b, "addend": c, "scalar": scalar, "tmp": tmp}
        if "expand" in name:
            given |= dict.fromkeys(("rhs", "src"), column if "row" in name else row) | {"tmp": None}
        elif op is pto.TDivSOp:
            given["rhs"] = scalar
        if op.READS_DST:
            kernel.op("tmov", [b], dst)
        fields = [field for field, _ in op.get_irdl_definition().operands][:-1]
        results[name] = kernel.store(kernel.op(name, [given[field] for field in fields if given[field]], dst))
    assert len(results) > 15
    check(kernel, results, setting)


@machines
@pytest.mark.parametrize(
    "source", [f32, i32, *slowly(*(s for s in pto.CONVERSIONS if s not in (f32, i32, *FP8)))], ids=str
)
def test_conversions(source, setting):
    kernel, results, dtype = Kernel("a5"), {}, numpy_dtype(source)
    src = kernel.load(list(operands(dtype))[2], STATIC)
    for target in sorted(pto.CONVERSIONS[source].on("a5") - set(FP8), key=str):
        dst = kernel.tile(STATIC, numpy_dtype(target), valid=VALID)
        to_integer, from_integer = numpy_dtype(target).kind in "iu", dtype.kind in "iu"
        modes = ("NONE", "RINT", "ROUND", "FLOOR", "CEIL", "TRUNC", "ODD")
        modes = modes[:2] if (from_integer and to_integer) or dtype.itemsize == 8 else modes
        for mode, saturation in itertools.product(modes, ("OFF", "ON")[: 1 + to_integer]):
            attributes = f"rmode = #pto<round_mode {mode}>, sat_mode = #pto<saturation_mode {saturation}>"
            results[f"{target} {mode} {saturation}"] = kernel.store(kernel.op("tcvt", [src], dst, attributes))
    check(kernel, results, setting)


@machines
@pytest.mark.parametrize("dtype", [np.float16, *slowly(np.float32, np.int32)])
def test_comparisons_and_selections(dtype, setting):
    kernel, results = Kernel("a5"), {}
    a, b, c = (kernel.load(array, STATIC) for array in operands(dtype))
    mask, tmp = kernel.tile((32, 32), np.uint8, valid=(31, 10)), kernel.tile((1, 16), np.uint32)
    dst, zero = kernel.tile(STATIC, dtype, valid=VALID), kernel.constant(0, "i32")
    for mode in ("eq", "ne", "lt", "le", "gt", "ge"):
        kernel.op("tcmp", [a, b], mask, f"cmpMode = #pto<cmp {mode}>")
        results[f"tsel {mode}"] = kernel.store(kernel.op("tsel", [mask, a, c, tmp], dst))
        kernel.op("tcmps", [b, zero], mask, f"cmpMode = #pto<cmp {mode}>")
        results[f"mask {mode}"] = kernel.store(mask)
    results["tsels"] = kernel.store(kernel.op("tsels", [mask, a, tmp, zero], dst))
    check(kernel, results, setting)


@machines
@pytest.mark.parametrize("dtype", [np.float32, *slowly(np.float16, np.int32)])
def test_reductions(dtype, setting):
    """Each line holds two special values among neutral ones, so that no order of summing can matter."""
    kernel, results, values = Kernel("a5"), {}, specials(dtype)
    pairs = np.array(list(itertools.product(values[[0, 1, 2, 3, 4, 5, -2, -1]], repeat=2)), dtype)
    column, row = kernel.tile((64, 1), dtype, layout="dn"), kernel.tile((1, 64), dtype)
    tmp = kernel.tile((64, 64), dtype)
    for name in ("sum", "prod", "max", "min"):
        lines = np.repeat(pairs[:, :1], 37, 1) if name[0] == "m" else np.full((64, 37), name == "prod", dtype)
        lines[:, [3, 36]] = pairs
        across, down = kernel.load(lines, (64, 48)), kernel.load(np.ascontiguousarray(lines.T), (37, 64))
        results[f"row {name}"] = kernel.store(kernel.op(f"trow{name}", [across, tmp], column))
        results[f"column {name}"] = kernel.store(kernel.op(f"tcol{name}", [down], row))
    check(kernel, results, setting)


@machines
@pytest.mark.parametrize("dtype", [np.float16, np.int8, *slowly(BF16, np.float32)])
def test_products(dtype, setting):
    random, kernel, results = np.random.default_rng(0), Kernel(), {}
    for m, k, n in ((1, 1, 1), (7, 37, 21), (48, 64, 96)):
        shapes = (m + -m % 16, k + -k % 32), (k + -k % 32, n + -n % 32)
        a, b = (random.integers(-128, 128, shape).astype(dtype) for shape in ((m, k), (k, n)))
        if dtype != np.int8 and m > 1:
            a[1, 2], a[2], b[k - 1, 4], b[0, n - 1] = np.nan, -0.0, np.inf, -np.inf
            a[3] = 0
            a[3, 5] = ml_dtypes.finfo(dtype).smallest_subnormal
        factors = kernel.factors(a, b, shapes)
        acc = kernel.tile((shapes[0][0], shapes[1][1]), np.int32 if dtype == np.int8 else "f", "acc", valid=(m, n))
        results[f"{m}x{k}x{n}"] = kernel.store(kernel.op("tmatmul", factors, acc))
        results[f"{m}x{k}x{n} twice"] = kernel.store(kernel.op("tmatmul.acc", [acc, *factors], acc))
    check(kernel, results, setting)


@machines
@pytest.mark.parametrize(("name", "low", "high", "most"), [("exp", -104, 89, 1), ("log", -100, 88, 0.5001)])
def test_error_against_the_exact_value(name, low, high, most, setting):
    x = np.random.default_rng(0).uniform(low, high, (16, 1024))
    x = (x if name == "exp" else np.exp(x / np.arange(1, 17)[:, None] ** 2)).astype(np.float32)
    kernel = Kernel()
    result = kernel.store(kernel.op(f"t{name}", [kernel.load(x)], kernel.tile(x.shape)))
    ours, exact = outcomes(kernel, setting)[id(result)][0], getattr(np, name)(x.astype(float))
    finite = exact < np.finfo(np.float32).max
    assert np.isinf(ours[~finite]).all()
    assert (abs(ours[finite] - exact[finite]) <= most * abs(np.spacing(exact[finite].astype(np.float32)))).all()
