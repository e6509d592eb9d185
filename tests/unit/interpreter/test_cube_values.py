"""Matrix products, and the paths that lead to and from them."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tile_kernels import Kernel, numbers

FP8, SCALE = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e8m0fnu
SHAPES = [(32, 64), (64, 32)]


def accumulator(k, a, b):
    dtype = np.int32 if a.dtype == np.int8 else np.float32
    return k.op("tmatmul", k.factors(a, b), k.tile((len(a), b.shape[1]), dtype, "acc"))


def row_in(k, space, row):
    return k.op("tmov", [k.load(row, space="mat", layout="nd")], k.tile(row.shape, row.dtype, space))


@pytest.mark.parametrize("family,m", [("tmatmul", 19), ("tgemv", 1)])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.int8])
def test_ragged_products(family, m, dtype):
    wide = np.int32 if dtype == np.int8 else np.float32
    k, a, b, bias = Kernel(), numbers((m, 37), dtype), numbers((37, 21), dtype), numbers((1, 32), wide)
    factors, acc = k.factors(a, b, SHAPES), k.tile((32, 32), wide, "acc", valid=(m, 21))
    plain = k.store(k.op(family, factors, acc))
    twice = k.store(k.op(f"{family}.acc", [acc, *factors], acc))
    biased = k.store(k.op(f"{family}.bias", [*factors, row_in(k, "bias", bias)], acc))
    k.run()
    product = a.astype(float) @ b.astype(float)
    assert_array_equal([plain, twice, biased], [product, 2 * product, product + bias[:, :21]])


@pytest.mark.parametrize("depth", [1024, 2048])
def test_integer_products_are_exact(depth):
    k, a, b = Kernel(), numbers((16, depth), np.int8, -128, -120), numbers((depth, 32), np.int8, -128, -120)
    result = k.store(accumulator(k, a, b))
    k.run()
    assert_array_equal(result, a.astype(np.int64) @ b)


@pytest.mark.parametrize("family,m", [("tmatmul.mx", 32), ("tgemv.mx", 1)])
def test_block_scaled_products(family, m):
    k, a, b, bias = Kernel("a5"), numbers((m, 64), FP8), numbers((64, 32), FP8), numbers((1, 32))
    scales = [2.0 ** numbers(shape, int, -3, 3) for shape in ((m, 2), (2, 32))]
    staged = [k.load(scale.astype(SCALE), (32, 32), "mat", layout="nd") for scale in scales]
    a_scale, b_scale = (k.op("tmov", [s], k.tile((32, 32), SCALE, "scaling", valid=s.shape)) for s in staged)
    left, right = k.factors(a, b, SHAPES)
    k.op("tget_scale_addr", [left], a_scale)
    factors, acc = [left, a_scale, right, b_scale], k.tile((32, 32), "f", "acc", valid=(m, 32))
    plain = k.store(k.op(family, factors, acc))
    twice = k.store(k.op(f"{family}.acc", [acc, *factors], acc))
    biased = k.store(k.op(f"{family}.bias", [*factors, row_in(k, "bias", bias)], acc))
    k.run()
    product = (a.astype(float) * scales[0].repeat(32, 1)) @ (b.astype(float) * scales[1].repeat(32, 0))
    assert_array_equal([plain, twice, biased], [product, 2 * product, product + bias])


def test_extracts_of_a_panel_and_of_a_transposed_one():
    k, a, b = Kernel(), numbers((32, 64), "e"), numbers((64, 32), "e")
    panels, zero, middle = (k.load(a, space="mat"), k.load(b, space="mat", layout="zn")), k.constant(0), k.constant(32)
    left = k.op("textract", [panels[0], zero, middle], k.tile((32, 32), "e", "left"))
    right = k.op("textract", [panels[1], middle, zero], k.tile((32, 32), "e", "right"))
    result = k.store(k.op("tmatmul", [left, right], k.tile((32, 32), "f", "acc")))
    k.run()
    assert_array_equal(result, a[:, 32:].astype("f") @ b[32:])


def test_stores_from_the_accumulator_convert_rectify_scale_and_add():
    k, a, b = Kernel(), numbers((16, 32), "e"), numbers((32, 32), "e")
    acc, scale = accumulator(k, a, b), 2.0 ** numbers((1, 32), "f", -3, 1)
    packed = row_in(k, "scaling", scale)
    rectified = k.store(acc, ml_dtypes.bfloat16, attributes="reluPreMode = #pto<relu_pre_mode normal_relu>")
    added = k.store(acc, attributes="atomicType = #pto<atomic_type atomic_add>", fill=5)
    halved = k.store(acc, np.int8, scales=[k.constant(np.float32(0.5).view(np.int32), "i64")])
    by_column = k.store(acc, np.int8, scales=[packed], mnemonic="tstore_fp")
    renamed = k.store(acc, np.int8, scales=[packed], mnemonic="tstore.fp")
    k.run()
    product = a.astype("f") @ b
    assert_array_equal(renamed, by_column)
    assert_array_equal(rectified, np.maximum(product, 0).astype(ml_dtypes.bfloat16))
    assert_array_equal(added, product + 5)
    assert_array_equal([halved, by_column], np.rint([product / 2, product * scale]).clip(-128, 127))


@pytest.mark.parametrize("mnemonic", ["tmov", "textract", "tinsert", "tmov.fp", "textract_fp", "tinsert_fp"])
def test_paths_from_the_accumulator_to_l1(mnemonic):
    k, a, b = Kernel(), numbers((32, 32), "e"), numbers((32, 32), "e", seed=1)
    scaled, product = mnemonic.endswith("fp"), a.astype("f") @ b
    dtype, values = (np.int8, np.rint(product / 4).clip(-128, 127)) if scaled else (np.float16, product)
    sources = [accumulator(k, a, b)] + [row_in(k, "scaling", np.full((1, 32), 0.25, "f"))] * scaled
    corner = [] if "mov" in mnemonic else [k.constant(16), k.constant(0)]
    expected = {"tmo": values, "tex": values[16:], "tin": np.vstack([np.ones((16, 32)), values])}[mnemonic[:3]]
    result = k.store(k.op(mnemonic, sources + corner, k.load(np.ones(expected.shape, dtype), space="mat")))
    k.run()
    assert_array_equal(result, expected)


def test_a5_joins_the_cube_and_vector_memories():
    k, a, b = Kernel("a5"), numbers((16, 32), "e"), numbers((32, 32), "e")
    in_vec = k.op("tmov", [accumulator(k, a, b)], k.tile((16, 32)))
    result = k.store(k.op("tmov", [in_vec], k.tile((16, 32), "f", "mat")))
    k.run()
    assert_array_equal(result, a.astype("f") @ b)


def test_an_alias_sees_the_real_boxes():
    k, a = Kernel(), np.arange(32 * 32, dtype=np.float16).reshape(32, 32)
    k.load(a, space="mat", at=0)
    raw = k.store(k.tile((64, 16), "e", "mat", at=0, layout="nd"))
    k.run()
    assert_array_equal(raw, np.vstack([a[:, :16], a[:, 16:]]))


def test_overlapping_tiles_in_l1_overwrite_each_other():
    k, a, b = Kernel(), numbers((32, 32), "e"), numbers((16, 16), "e")
    first = k.load(a, space="mat", at=0)
    k.load(b, space="mat", at=1024)
    result = k.store(first)
    k.run()
    a[:16, 16:] = b
    assert_array_equal(result, a)


def test_boxed_tiles_of_one_row_stay_within_their_bytes():
    k, rows = Kernel(), numbers((2, 64))
    tiles = [k.load(rows[n : n + 1], space="mat", at=256 * n) for n in range(2)]
    results = [k.store(tile) for tile in tiles]
    k.run()
    assert_array_equal(np.vstack(results), rows)
