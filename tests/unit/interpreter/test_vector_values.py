"""What each vector instruction computes."""

import operator

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tile_kernels import Kernel, element, numbers

from pypto.dialects import pto

STATIC, VALID = (8, 32), (5, 21)

FLOAT_FORMS = {
    "tadd ab": operator.add,
    "tsub ab": operator.sub,
    "tmul ab": operator.mul,
    "tdiv ab": operator.truediv,
    "tmax ab": np.maximum,
    "tmin ab": np.minimum,
    "tadds as": operator.add,
    "tsubs as": operator.sub,
    "tmuls as": operator.mul,
    "tdivs as": operator.truediv,
    "tdivs sa": operator.truediv,
    "tmaxs as": np.maximum,
    "tmins as": np.minimum,
    "texp a": np.exp,
    "tlog a": np.log,
    "tsqrt a": np.sqrt,
    "trsqrt a": lambda a: a**-0.5,
    "trsqrt at": lambda a: a**-0.5,
    "trecip a": lambda a: 1 / a,
    "tabs a": abs,
    "tneg a": operator.neg,
    "trelu a": lambda a: a * (a > 0),
    "tlrelu as": lambda a, s: np.where(a > 0, a, a * s),
    "tprelu abt": lambda a, b: np.where(a > 0, a, a * b),
    "trem abt": lambda a, b: a - np.floor(a / b) * b,
    "trems ast": lambda a, b: a - np.floor(a / b) * b,
    "tfmod ab": lambda a, b: a - np.trunc(a / b) * b,
    "tfmods as": lambda a, b: a - np.trunc(a / b) * b,
    "taddc abc": lambda a, b, c: a + b + c,
    "tsubc abc": lambda a, b, c: a - b + c,
    "taddsc asb": lambda a, s, b: a + s + b,
    "tsubsc asb": lambda a, s, b: a - s + b,
    "texpands s": lambda s: np.full(VALID, s),
}
INTEGER_FORMS = {
    "tand ab": operator.and_,
    "tor ab": operator.or_,
    "txor abt": operator.xor,
    "tnot a": operator.invert,
    "tshl ap": operator.lshift,
    "tshr ap": operator.rshift,
    "tands as": operator.and_,
    "tors as": operator.or_,
    "txors ast": operator.xor,
    "tshls as": operator.lshift,
    "tshrs as": operator.rshift,
    "tdivs as": lambda a, s: np.trunc(a / s),
    "trem abt": operator.mod,
}
BROADCASTS = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "max": np.maximum,
    "min": np.minimum,
    "expdif": lambda a, b: np.exp(a - b),
}


def elementwise(form, function, dtype):
    """In a form, a, b and c are tiles, p a positive one, s a scalar and t scratch."""
    (mnemonic, letters), k = form.split(), Kernel()
    operands, values = [], []
    for letter in letters:
        if letter == "t":
            operands.append(k.tile(STATIC, dtype))
        elif letter == "s":
            operands.append(k.constant(np.dtype(dtype).type(3).item(), element(dtype)))
            values.append(3)
        else:
            array = numbers(VALID, dtype, 1 if letter == "p" else -9, seed=ord(letter))
            operands.append(k.load(array, STATIC))
            values.append(array.astype(np.int64 if dtype == np.int32 else np.float64))
    result = k.store(k.op(mnemonic, operands, k.tile(STATIC, dtype, valid=VALID)))
    k.run()
    with np.errstate(all="ignore"):
        return result, function(*values)


@pytest.mark.parametrize("form", FLOAT_FORMS)
def test_float_arithmetic(form):
    assert_allclose(*elementwise(form, FLOAT_FORMS[form], np.float32), rtol=1e-6)


@pytest.mark.parametrize("form", ["tdiv ab", "texp a", "tdivs sa", "trsqrt a"])
def test_half_precision_is_rounded_once(form):
    result, exact = elementwise(form, FLOAT_FORMS[form], np.float16)
    assert_array_equal(result, exact.astype(np.float16))


@pytest.mark.parametrize("form", INTEGER_FORMS)
def test_integer_arithmetic(form):
    assert_array_equal(*elementwise(form, INTEGER_FORMS[form], np.int32))


def test_every_elementwise_instruction_is_covered():
    covered = {f"pto.{form.split()[0]}" for form in (*FLOAT_FORMS, *INTEGER_FORMS, "taxpy")}
    assert {op.name for op in pto.PTO.operations if issubclass(op, pto.Elementwise)} <= covered


def test_axpy_reads_its_destination():
    k, x, y = Kernel(), numbers(STATIC), numbers(STATIC, seed=1)
    result = k.store(k.op("taxpy", [k.load(x), k.constant(0.5, "f32")], k.load(y)))
    k.run()
    assert_array_equal(result, y + 0.5 * x)


def test_integers_wrap_and_maxima_keep_nan():
    k, x = Kernel(), np.float32([[np.nan] + [1] * 7])
    big, nans = k.load(np.full((1, 16), 32767, np.int16)), k.load(x)
    wrapped = k.store(k.op("tadd", [big, big], big))
    largest = k.store(k.op("tmaxs", [nans, k.constant(2.0, "f32")], nans))
    k.run()
    assert (wrapped == -2).all()
    assert_array_equal(largest, [[np.nan] + [2] * 7])


@pytest.mark.parametrize("name", BROADCASTS)
def test_broadcasts(name):
    k, a, column, row = Kernel(), numbers(VALID), numbers((5, 1)), numbers((1, 21))
    blocks = numbers((5, 8))
    tile, dst = k.load(a, STATIC), k.tile(STATIC, valid=VALID)
    by_row = k.store(k.op(f"trowexpand{name}", [tile, k.load(column, (8, 1), layout="dn")], dst))
    by_block = k.store(k.op(f"trowexpand{name}", [tile, k.load(blocks, (8, 8))], dst))
    by_column = k.store(k.op(f"tcolexpand{name}", [tile, k.load(row, (1, 32))], dst))
    k.run()
    for result, other in ((by_row, column), (by_block, np.tile(blocks, 3)[:, :21]), (by_column, row)):
        assert_allclose(result, BROADCASTS[name](a, other), rtol=1e-6)


def test_expansions():
    k, column, row = Kernel(), numbers((5, 1)), numbers((1, 21))
    dst = k.tile(STATIC, valid=VALID)
    rows = k.store(k.op("trowexpand", [k.load(column, (8, 1), layout="dn")], dst))
    columns = k.store(k.op("tcolexpand", [k.load(row, (1, 32))], dst))
    k.run()
    assert_array_equal(rows, np.broadcast_to(column, VALID))
    assert_array_equal(columns, np.broadcast_to(row, VALID))


@pytest.mark.parametrize("name", ["add", "mul", "max", "min"])
def test_partial_arithmetic(name):
    k, a, b = Kernel(), numbers((3, 21)), numbers(VALID)
    result = k.store(k.op(f"tpart{name}", [k.load(a, STATIC), k.load(b, STATIC)], k.tile(STATIC, valid=VALID)))
    k.run()
    assert_array_equal(result, np.vstack([BROADCASTS[name](a, b[:3]), b[3:]]))


@pytest.mark.parametrize("name", ["sum", "prod", "max", "min", "argmax", "argmin"])
def test_reductions_see_only_the_valid_region(name):
    k, a, dtype = Kernel(), numbers(VALID, low=-3, high=3), np.int32 if name.startswith("arg") else np.float32
    tile, tmp = k.load(a, STATIC), k.tile(STATIC)
    rows = k.store(k.op(f"trow{name}", [tile, tmp], k.tile((8, 1), dtype, valid=(5, 1), layout="dn")))
    sources = [tile, tmp] if name.startswith("arg") else [tile]
    columns = k.store(k.op(f"tcol{name}", sources, k.tile((1, 32), dtype, valid=(1, 21))))
    k.run()
    assert_allclose(rows, getattr(a, name)(1, keepdims=True), rtol=1e-6)
    assert_array_equal(columns, getattr(a, name)(0, keepdims=True))


@pytest.mark.parametrize("mode", ["eq", "ne", "lt", "le", "gt", "ge"])
def test_compare_and_select(mode):
    k, a, b = Kernel(), numbers(VALID, high=3), numbers(VALID, high=3, seed=1)
    x, y, two, tmp = k.load(a, STATIC), k.load(b, STATIC), k.constant(2.0, "f32"), k.tile((1, 16), np.uint32)
    mask, dst = k.tile(STATIC, np.uint8, valid=(5, 3)), k.tile(STATIC, valid=VALID)
    bits = k.store(k.op("tcmp", [x, y], mask, f"cmpMode = #pto<cmp {mode}>"))
    chosen = k.store(k.op("tsel", [mask, x, y, tmp], dst))
    k.op("tcmps", [x, two], mask, f"cmpMode = #pto<cmp {mode}>")
    filled = k.store(k.op("tsels", [mask, y, tmp, two], dst))
    k.run()
    holds = getattr(operator, mode)
    assert_array_equal([[bits[i, j // 8] >> j % 8 & 1 for j in range(21)] for i in range(5)], holds(a, b))
    assert_array_equal(chosen, np.where(holds(a, b), a, b))
    assert_array_equal(filled, np.where(holds(a, 2), b, 2))


@pytest.mark.parametrize(
    "target,dtype,attributes,expected",
    [
        ("a2a3", np.int16, "", [2, -2, 4464, 0]),
        ("a2a3", np.int16, "rmode = #pto<round_mode FLOOR>, sat_mode = #pto<saturation_mode ON>", [2, -2, 32767, 0]),
        ("a2a3", np.int32, "rmode = #pto<round_mode NONE>", [2, -1, 70000, 0]),
        ("a2a3", ml_dtypes.bfloat16, "rmode = #pto<round_mode TRUNC>", [2.5, -1.5, 69632, 0.25]),
        ("a5", ml_dtypes.float8_e4m3fn, "sat_mode = #pto<saturation_mode ON>", [2.5, -1.5, 448, 0.25]),
    ],
)
def test_conversion(target, dtype, attributes, expected):
    k = Kernel(target)
    source = k.load(np.float32([[2.5, -1.5, 70000, 0.25]]), (1, 32))
    result = k.store(k.op("tcvt", [source], k.tile((1, 32), dtype, valid=(1, 4)), attributes))
    k.run()
    assert result.astype(float).tolist() == [expected]


def test_quantisation():
    k, a, scale, offset = Kernel(), numbers(STATIC), 4.5 * numbers((8, 1)), numbers((8, 1), seed=1)
    tile, scales, offsets = k.load(a), k.load(scale, layout="dn"), k.load(offset, layout="dn")
    signed = k.op("tquant", [tile, scales], k.tile(STATIC, np.int8), "quant_type = #pto<quant_type INT8_SYM>")
    unsigned = k.op("tquant", [tile, scales, offsets], k.tile(STATIC, "B"), "quant_type = #pto<quant_type INT8_ASYM>")
    results = [k.store(t) for t in (signed, unsigned, k.op("tdequant", [signed, scales, offsets], k.tile(STATIC)))]
    k.run()
    assert_array_equal(results[0], np.rint(a * scale).clip(-128, 127))
    assert_array_equal(results[1], np.rint(a * scale + offset).clip(0, 255))
    assert_array_equal(results[2], (results[0] - offset) * scale)


def test_sequences_and_triangles():
    k = Kernel()
    row, square, start = k.tile((1, 16), np.int32), k.tile((8, 8)), k.constant(2, "i32")
    up, down = (k.store(k.op("tci", [start], row, f"descending = {flag}")) for flag in ("false", "true"))
    lower, upper = (k.store(k.op("ttri", [start], square, f"upperOrLower = {side} : i32")) for side in (0, 1))
    k.run()
    assert_array_equal([up[0], down[0]], [2 + np.arange(16), 2 - np.arange(16)])
    assert_array_equal([lower, upper], [np.tril(np.ones((8, 8)), 2), np.triu(np.ones((8, 8)), 2)])


@pytest.mark.parametrize(
    "mnemonic,shape,at,pad,dtype,value",
    [
        ("tfillpad", STATIC, None, 1, "f", 0),
        ("tfillpad", STATIC, None, 2, np.int16, 32767),
        ("tfillpad_inplace", STATIC, 0, 3, "f", -np.inf),
        ("tfillpad_expand", (16, 64), None, 2, "e", np.inf),
    ],
)
def test_padding(mnemonic, shape, at, pad, dtype, value):
    k, a = Kernel(), numbers(VALID, dtype)
    result = k.store(k.op(mnemonic, [k.load(a, STATIC)], k.tile(shape, dtype, at=at, pad=pad)))
    k.run()
    assert_array_equal(result, np.pad(a, [(0, shape[0] - 5), (0, shape[1] - 21)], constant_values=value))


def test_rearrangements():
    k, a, b = Kernel("a5"), numbers(VALID), numbers((5, 7))
    x, y, two = k.load(a, STATIC), k.load(b, STATIC), k.constant(2)
    moved = k.store(k.op("tmov", [x], k.tile(STATIC, valid=VALID)))
    transposed = k.store(k.op("ttrans", [x, k.tile((32, 16))], k.tile((32, 8), valid=(21, 5))))
    joined = k.store(k.op("tconcat", [x, y], k.tile(STATIC, valid=(5, 28))))
    part = k.op("textract", [x, two, k.constant(8)], k.tile((2, 8)))
    extracted, inserted = k.store(part), k.store(k.op("tinsert", [part, two, k.constant(0)], x))
    k.run()
    for result, expected in ((moved, a), (transposed, a.T), (joined, np.hstack([a, b])), (extracted, a[2:4, 8:16])):
        assert_array_equal(result, expected)
    assert_array_equal(inserted, np.vstack([a[:2], np.hstack([a[2:4, 8:16], a[2:4, 8:]]), a[4:]]))


def test_gathers_and_scatters_on_chip():
    k, a = Kernel(), numbers(STATIC)
    order = np.random.default_rng(0).permutation(256).astype(np.int32).reshape(STATIC)
    offsets = np.int32([[64, 0, 992, 32]])
    tile, indices = k.load(a), k.load(order)
    gathered = k.store(k.op("tgather", [tile, indices, k.tile(STATIC, np.int32)], k.tile(STATIC)))
    scattered = k.store(k.op("tscatter", [tile, indices], k.tile(STATIC)))
    blocks = k.store(k.op("tgatherb", [tile, k.load(offsets, (1, 8))], k.tile((1, 32))))
    k.run()
    assert_array_equal(gathered, a.ravel()[order])
    assert_array_equal(scattered.ravel()[order], a)
    assert_array_equal(blocks.reshape(4, 8), a.reshape(-1, 8)[offsets[0] // 32])


@pytest.mark.parametrize(
    "pattern,start,step", [("0101", 0, 2), ("1010", 1, 2), ("0001", 0, 4), ("0100", 2, 4), ("1111", 0, 1)]
)
def test_gather_by_pattern(pattern, start, step):
    k, a = Kernel(), numbers(STATIC)
    result = k.store(
        k.op("tgather", [k.load(a)], k.tile((8, 32 // step)), f"maskPattern = #pto.mask_pattern<P{pattern}>")
    )
    k.run()
    assert_array_equal(result, a[:, start::step])


def test_gather_of_matches():
    k = Kernel()
    sources = [k.load(np.float32([[1, 7, 2, 9, 0, 8, 3, 3]])), k.constant(5.0, "f32"), k.tile((1, 64))]
    places, count = k.tile((1, 8), np.int32, valid=(1, 3)), k.tile((1, 8), np.int32, valid=(1, 1))
    k.op("tgather", sources, [places, count], "cmpMode = #pto<cmp gt>, offset = 100 : i32")
    results = k.store(places), k.store(count)
    k.run()
    assert [result.tolist() for result in results] == [[[101, 103, 105]], [[3]]]


def pairs_of(array):
    """The values and the indices of sorted pairs."""
    return array[0, :: 8 // array.itemsize], array.view(np.uint32)[0, 1::2]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_sorting_is_stable_and_puts_nan_first(dtype):
    k, a, per_pair = Kernel(), numbers((1, 128), dtype), 8 // np.dtype(dtype).itemsize
    a[0, 70] = np.nan
    runs = k.op(
        "tsort32", [k.load(a), k.load(np.arange(128, dtype=np.uint32)[None])], k.tile((1, 128 * per_pair), dtype)
    )
    merged = k.op("tmrgsort", [runs, k.constant(32 * per_pair, "i32")], k.tile((1, 128 * per_pair), dtype))
    in_runs, whole = k.store(runs), k.store(merged)
    k.run()
    key = np.nan_to_num(a[0], nan=99)
    for result, run in ((in_runs, 32), (whole, 128)):
        expected = sorted(range(128), key=lambda n, run=run: (n // run, -key[n]))
        assert_array_equal(pairs_of(result)[1], expected)
        assert_array_equal(pairs_of(result)[0], a[0, expected])


@pytest.mark.parametrize("exhausted,kept", [("false", 8), ("true", 5)])
def test_merging_lists(exhausted, kept):
    k = Kernel()
    lists = [k.load(np.float32([values]).repeat(2, axis=1)) for values in ([9, 8, 6, 5], [7, 4, 3, 2])]
    counts = k.define("arith.constant dense<0> : vector<4xi16>", "vector<4xi16>")
    dst = k.tile((1, 16), at=4096)
    k.op("tmrgsort", [*lists, k.tile((1, 16))], [dst, counts], f"exhausted = {exhausted}")
    result = k.store(k.tile((1, 16), valid=(1, 2 * kept), at=4096))
    k.run()
    assert pairs_of(result)[0].tolist() == [9, 8, 7, 6, 5, 4, 3, 2][:kept]


def test_philox_gives_its_published_test_vector():
    k = Kernel("a5")
    result = k.store(k.op("trandom", [k.constant(-1, "i32")] * 6, k.tile((1, 8), np.uint32)))
    k.run()
    # The counter then wraps around to zero.
    assert result[0, :4].tolist() == [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]
    assert len(set(result[0])) == 8


def test_histograms_and_packing():
    k, a = Kernel("a5"), numbers((2, 64), np.uint16, 0, 1024)
    tile, chosen, dst = k.load(a), k.load(np.uint8([[1], [2]]), (32, 1), layout="dn"), k.tile((2, 256), np.uint32)
    high, low = (k.store(k.op("thistogram", [tile, chosen], dst, f"isMSB = {flag}")) for flag in ("true", "false"))
    packed = k.store(k.op("tpack", [tile], k.tile((2, 64), np.uint8)))
    k.run()
    bins = np.arange(256)[:, None, None]
    assert_array_equal(high, (a >> 8 <= bins).sum(2).T)
    assert_array_equal(low, ((a >> 8 == [[1], [2]]) & (a & 255 <= bins)).sum(2).T)
    assert_array_equal(packed, a & 255)


def test_printing(capsys):
    k = Kernel()
    k.load(np.float32([[1.5, -2]]), (1, 8))
    k.op("tprint", [k.tile((1, 8), valid=(1, 3), at=0, name="seen")])
    k.add(f'pto.print ins("n = %+04ld%%\\n", {k.constant(7, "i32")} : i32)')
    k.run()
    heading, *lines = capsys.readouterr().out.splitlines()
    assert "'seen'" in heading and lines == [" 1.5 -2.0    ?", "n = +007%"]
