"""FP8 tensors and block-scaled products, against NumPy and ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest
from jit_support import ANY, BF16, F32, ROWS, check, kernel_of, randn

import pypto
from pypto.errors import CompileError
from pypto.interpreter.tensor import evaluate

E4M3, E5M2, E8M0 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float8_e8m0fnu
DTYPES = {E4M3: pypto.DT_FP8E4M3, E5M2: pypto.DT_FP8E5M2, E8M0: pypto.DT_FP8E8M0}
DYNAMIC = pypto.Tensor([pypto.DYNAMIC, pypto.DYNAMIC])

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")


@pytest.fixture(autouse=True)
def on_a5(monkeypatch):
    monkeypatch.setenv("PYPTO_TARGET", "a5")


def check_exactly(function, inputs, expected, annotation=ANY):
    """Bit for bit, before and after lowering, except that one NaN is as good as another."""
    kernel = kernel_of(function, len(expected), annotation)
    for results in (evaluate(kernel.trace(*inputs), inputs), kernel(*inputs)):
        for actual, wanted in zip(results, expected, strict=True):
            assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
            is_nan, bits = np.isnan(wanted.astype(np.float32)), f"u{wanted.itemsize}"
            np.testing.assert_array_equal(np.isnan(actual.astype(np.float32)), is_nan)
            np.testing.assert_array_equal(actual[~is_nan].view(bits), wanted[~is_nan].view(bits))


def every(dtype):
    return np.arange(256, dtype=np.uint8).view(dtype)


def scales(*shape):
    return np.random.default_rng(shape).integers(124, 130, shape, np.uint8).view(E8M0)


def scaled_product(a, b, scale_a, scale_b):
    a, b, scale_a, scale_b = (x.astype(np.float64) for x in (a, b, scale_a, scale_b))
    block = np.arange(a.shape[-1]) // 32
    return (a * scale_a[..., block]) @ (b * scale_b[..., block, :])


def quantised(x, dtype):
    rows, length = x.shape
    blocks = np.pad(x.astype(np.float64), [(0, 0), (0, -length % 64)]).reshape(rows, -1, 32)
    peak, largest = np.abs(blocks).max(-1, keepdims=True), float(ml_dtypes.finfo(dtype).max)
    exponent = np.maximum(np.floor(np.log2(peak)) - np.floor(np.log2(largest)), -127)
    scale = np.where(np.isfinite(peak), 2**exponent, np.nan)
    values = np.clip(blocks / scale, -largest, largest).astype(dtype)
    return values.reshape(rows, -1)[:, :length], scale.astype(E8M0).reshape(rows, -1, 2)


@pytest.mark.parametrize("dtype", DTYPES)
def test_casts_agree_with_ml_dtypes(dtype):
    codes = every(dtype)
    points = np.sort(codes.astype(np.float32))
    edges = np.concatenate([points, points[1:] / 2 + points[:-1] / 2, np.float32([0, -1, 1e-44, 3.3e38, np.inf])])
    x = np.concatenate([edges, np.nextafter(edges, np.float32(np.inf)), np.nextafter(edges, np.float32(0))])
    x = x[~((x > 2.0**-127) & (x < 1.5 * 2.0**-127))]  # Libraries differ on which scale is nearest to these.
    half = x.astype(np.float16)

    def convert(codes, x, half):
        return (
            pypto.cast(codes, F32),
            pypto.cast(codes, BF16),
            pypto.cast(x, DTYPES[dtype]),
            pypto.cast(half, DTYPES[dtype]),
        )

    wide = codes.astype(np.float32)
    expected = wide, wide.astype(ml_dtypes.bfloat16), x.astype(dtype), half.astype(np.float32).astype(dtype)
    check_exactly(convert, [codes, x, half], expected)


@pytest.mark.parametrize(
    "mode,saturation,expected",
    [
        ("FLOOR", "OFF", [1, 2, 4, 2.0**-127, 2.0**-127, 2.0**127, np.nan, np.nan, np.nan, np.nan]),
        ("CEIL", "OFF", [2, 4, 4, 2.0**-127, 2.0**-126, np.nan, np.nan, np.nan, np.nan, np.nan]),
        ("RINT", "ON", [1, 4, 4, 2.0**-127, 2.0**-127, 2.0**127, 2.0**127, 2.0**-127, 2.0**-127, np.nan]),
    ],
)
def test_rounding_to_a_scale(mode, saturation, expected):
    x = np.float32([1.25, 3, 4, 1e-44, 1.25 * 2.0**-127, 3e38, np.inf, 0, -2, np.nan])
    how = pypto.CastMode[f"CAST_{mode}"], pypto.SaturationMode[saturation]
    check_exactly(lambda x: (pypto.cast(x, pypto.DT_FP8E8M0, *how),), [x], [np.array(expected).astype(E8M0)])


@pytest.mark.parametrize("dtype", DTYPES)
def test_layout_ops_move_the_bytes(dtype):
    x = every(dtype).reshape(8, 32)

    def rearrange(x):
        joined = pypto.concat([x[1:4, 3:20], pypto.full([3, 5], 2.0, x.dtype)], 1)
        column = pypto.expand_clone(x[:, 2:3], [8, 7])
        return pypto.transpose(x, 0, 1), joined, column, pypto.view(x, pypto.DT_UINT8), pypto.view(x, pypto.DT_INT32)

    joined = np.concatenate([x[1:4, 3:20], np.full((3, 5), 2.0).astype(dtype)], 1)
    check_exactly(rearrange, [x], [x.T, joined, x[:, 2:3].repeat(7, 1), x.view(np.uint8), x.view(np.int32)])


def test_torch_tensors():
    torch = pytest.importorskip("torch")

    @pypto.jit
    def doubled(x: pypto.Tensor([4, 40], pypto.DT_FP8)) -> pypto.Tensor([4, 40], pypto.DT_FP8E5M2):
        return pypto.cast(x * 2, pypto.DT_FP8E5M2)

    x = torch.from_numpy(randn(4, 40)).to(torch.float8_e4m3fn)
    assert torch.equal(doubled(x).view(torch.uint8), (x.float() * 2).to(torch.float8_e5m2).view(torch.uint8))


def test_matmul_of_two_fp8_types():
    a, b = randn(37, 100, dtype=E4M3), randn(50, 100, dtype=E5M2)
    check(lambda a, b: pypto.matmul(a, b, F32, b_trans=True), [a, b], a.astype(float) @ b.astype(float).T)


@pytest.mark.parametrize("m,k,n,annotation", [(1, 32, 5, ANY), (70, 200, 130, ANY), (33, 1120, 65, DYNAMIC)])
def test_scaled_mm(m, k, n, annotation):
    inputs = [randn(m, k, dtype=E4M3), randn(k, n, dtype=E5M2), scales(m, -(-k // 32)), scales(-(-k // 32), n)]
    expected = scaled_product(*inputs)
    check(lambda a, b, *both: pypto.scaled_mm(a, b, F32, *both), inputs, expected, 1e-3, annotation)


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize("paired", [False, True])
def test_scale_layouts_over_several_tiles(paired, swapped):
    a, b, left, right = randn(70, 384, dtype=E4M3), randn(384, 90, dtype=E4M3), scales(70, 12), scales(12, 90)
    inputs = [a, b, *((left.reshape(70, 6, 2), right.reshape(6, 2, 90).swapaxes(1, 2)) if paired else (left, right))]
    inputs = [np.ascontiguousarray(x.swapaxes(0, 1) if swapped else x) for x in inputs]
    flags = dict.fromkeys(["a_trans", "b_trans", "scale_a_trans", "scale_b_trans"], swapped)

    def product(a, b, left, right):
        pypto.set_cube_tile_shapes([64, 64], [64, 256], [64, 64])
        return pypto.scaled_mm(a, b, F32, left, right, **flags)

    check(product, inputs, scaled_product(a, b, left, right), 1e-3)


def test_a_slice_of_a_batched_product_and_a_bias():
    inputs = [randn(2, 20, 64, dtype=E4M3), randn(64, 24, dtype=E4M3), scales(2, 20, 2), scales(2, 24)]
    bias, expected = randn(1, 24), scaled_product(*inputs)

    def products(a, b, left, right, bias):
        biased = pypto.scaled_mm(a, b, F32, left, right, extend_params={"bias_tensor": bias})
        return pypto.scaled_mm(a, b, F32, left, right)[1:, 3:9, 5:], biased

    check(products, [*inputs, bias], (expected[1:, 3:9, 5:], expected + bias), 1e-3)


@pytest.mark.parametrize("dtype,length,annotation", [(E4M3, 128, ROWS), (E5M2, 70, ANY), (E4M3, 90, DYNAMIC)])
def test_quant_mx(dtype, length, annotation):
    x = randn(6, length) * np.float32([1, 1e-39, 1e30, 0, 1, 500])[:, None]
    x[4, 3], x[4, 40] = np.inf, np.nan
    check_exactly(lambda x: pypto.quant_mx(x, DTYPES[dtype]), [x], quantised(x, dtype), annotation)


def test_a_linear_layer_in_a_loop_with_a_tail():
    @pypto.jit
    def linear(x: ROWS, weight: ANY, out: ROWS):
        b, right = pypto.quant_mx(weight, axis=0)
        for row in pypto.loop(0, x.shape[0], 16):
            a, left = pypto.quant_mx(pypto.view(x, [16, 128], [row, 0]))
            pypto.assemble(pypto.scaled_mm(a, b, F32, left, right), [row, 0], out)

    x, weight, out = randn(37, 128, dtype=ml_dtypes.bfloat16), randn(128, 24), np.zeros((37, 24), np.float32)
    linear(x, weight, out)
    (a, left), (b, right) = quantised(x, E4M3), quantised(weight.T, E4M3)
    np.testing.assert_allclose(out, scaled_product(a, b.T, left.reshape(37, 4), right.reshape(24, 4).T), atol=1e-4)


def test_an_empty_sum_is_zero():
    inputs = [np.zeros(shape, dtype) for dtype in (E4M3, E8M0) for shape in ((3, 0), (0, 5))]
    check(lambda a, b, *both: pypto.scaled_mm(a, b, F32, *both), inputs, np.zeros((3, 5)), annotation=DYNAMIC)


@pytest.mark.parametrize(
    "function,message",
    [
        (lambda a, s: pypto.scaled_mm(a, a, F32, s, s, b_trans=True), r"scale_b .* \[2, 8\] or \[1, 8, 2\]"),
        (lambda a, s: pypto.scaled_mm(a, a, F32, a, s, b_trans=True), "scale_a of scaled_mm must be DT_FP8E8M0"),
        (lambda a, s: pypto.scaled_mm(pypto.cast(a, F32), a, F32, s, s), "scaled_mm takes DT_FP8E4M3 or DT_FP8E5M2"),
        (lambda a, s: pypto.quant_mx(a, pypto.DT_INT8), "gives DT_FP8E4M3 or DT_FP8E5M2"),
        (lambda a, s: pypto.quant_mx(a, pypto.DT_FP4_E2M1X2), "not supported"),
    ],
)
def test_mistakes(function, message):
    with pytest.raises(CompileError, match=message):
        kernel_of(function, 1).trace(randn(8, 64, dtype=E4M3), scales(8, 2))


@pytest.mark.parametrize(
    "function,dtype,place",
    [
        (lambda x: pypto.cast(x, pypto.DT_FP8E5M2), np.float32, "test_microscaling.py"),
        (lambda x: pypto.quant_mx(x), np.float32, "test_microscaling.py"),
        (lambda x: x, E4M3, "jit_support.py"),
    ],
)
def test_another_target_points_to_a5(function, dtype, place):
    with pytest.raises(CompileError, match="the target a5 has it") as caught:
        kernel_of(function, 1).trace(randn(2, 64, dtype=dtype), target="a2a3")
    assert place in str(caught.value)
