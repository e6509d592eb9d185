"""Every `ComputeOp` on the vector unit, against NumPy."""

from functools import partial

import ml_dtypes
import numpy as np
import pytest
from program_api import add, apply, check, random, run

from pypto import CompileError, ComputeOp, DmaOp, OutOfBoundsError, Program, PyptoError, Runtime

SHAPES = pytest.mark.parametrize("shape", [(13,), (5, 1), (3, 16), (2, 3, 11)], ids=str)
ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
    "rem": np.mod,
    "fmod": np.fmod,
    "prelu": lambda a, b: np.where(a > 0, a, a * b),
}
LOGIC = {
    "bitwise_and": np.bitwise_and,
    "bitwise_or": np.bitwise_or,
    "bitwise_xor": np.bitwise_xor,
    "shift_left": np.left_shift,
    "shift_right": np.right_shift,
}
UNARY = {
    "relu": lambda a: np.maximum(a, 0),
    "abs": np.abs,
    "neg": np.negative,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "recip": np.reciprocal,
    "bitwise_not": np.invert,
}


def in_place(make):
    """The op, applied to a copy of its first source that it overwrites."""
    return lambda dst, first, *rest: [DmaOp.copy(dst, first), make(dst, dst, *rest)]


@pytest.mark.parametrize("name", [*ARITHMETIC, *LOGIC])
def test_two_sources(name):
    dtype = np.int32 if name in LOGIC else np.float32
    a, b = random(3, 7, dtype=dtype), abs(random(3, 7, dtype=dtype, seed=1)) + 1
    make, reference = getattr(ComputeOp, name), (ARITHMETIC | LOGIC)[name]
    check(in_place(make), reference(a, b), a, b, tolerance=1e-6)
    check(in_place(partial(make, src2=2)), reference(a, dtype(2)), a, tolerance=1e-6)


@pytest.mark.parametrize("name", UNARY)
def test_one_source(name):
    a = random(2, 3, 5, dtype=np.int16 if name == "bitwise_not" else np.float32)
    a = abs(a) + 1 if name in ("log", "sqrt", "rsqrt", "recip") else a
    check(in_place(getattr(ComputeOp, name)), UNARY[name](a), a, tolerance=1e-6)


def test_scalar_forms():
    a = abs(random(9)) + 1
    for name in ("add", "sub", "mul", "div", "max", "min"):
        check(partial(getattr(ComputeOp, name + "s"), scalar=np.float32(2)), ARITHMETIC[name](a, 2), a)
    check(lambda dst, src: ComputeOp.div(dst, 3, src), 3 / a, a, tolerance=1e-6)
    check(partial(ComputeOp.leaky_relu, scalar=0.5), -a / 2, -a)
    check(partial(ComputeOp.fill, scalar=-np.inf), np.full((3, 5), -np.inf, np.float16))
    check(partial(ComputeOp.fill, scalar=2**32 - 1), np.full(3, 2**32 - 1, np.uint32))
    for buffer in ("ub", "l1"):
        check(lambda y, x: [ComputeOp.fill(y, 1), ComputeOp.axpy(y, x, 2)], 2 * a + 1, a, buffers=[buffer])


@pytest.mark.parametrize("part", [(1,), (11,), (3, 11), (2, 1, 1), (2, 3, 1)], ids=str)
def test_broadcasting(part):
    a, b = random(2, 3, 11), abs(random(*part)) + 1
    check(in_place(ComputeOp.sub), a - b, a, b)
    check(ComputeOp.fmod, np.fmod(a, b), a, b)
    check(ComputeOp.broadcast, np.broadcast_to(b, a.shape).copy(), b)


@SHAPES
def test_sums_along_every_axis(shape):
    a = random(*shape)
    for axis in (None, *range(-1, len(shape))):
        check(partial(ComputeOp.reduce_sum, axis=axis), a.sum(axis, keepdims=axis == -1), a)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("name", ["reduce_prod", "reduce_max", "reduce_min", "argmax", "argmin"])
def test_other_reductions(name, axis):
    a = random(5, 6)
    expected = getattr(a, name.removeprefix("reduce_"))(axis)
    check(partial(getattr(ComputeOp, name), axis=axis), expected.astype(np.int32 if "arg" in name else a.dtype), a)


@pytest.mark.parametrize("shape", [(45_000,), (256, 128), (701, 60), (5000, 2)], ids=str)
def test_sums_of_a_tile_that_nearly_fills_ub(shape):
    a = random(*shape)
    check(partial(ComputeOp.reduce_sum, axis=-1), a.sum(-1), a)


@SHAPES
def test_compare_and_select(shape):
    a, b = random(*shape), random(*shape, seed=1)
    program = Program()
    x, y = program.new_tile(shape), program.new_tile(shape)
    mask = program.new_tile((*shape[:-1], -(-shape[-1] // 8)), "uint8")
    add(program, DmaOp.load(x, "a"), DmaOp.load(y, "b"))
    add(program, ComputeOp.compare(mask, x, y, "gt"), ComputeOp.select(x, mask, x, y))
    add(program, ComputeOp.compare(mask, x, 1, "le"), ComputeOp.select(y, mask, x, -7), DmaOp.store("out", y))
    run(program, {"a": a, "b": b}, {"out": (out := np.zeros_like(a))})
    np.testing.assert_array_equal(out, np.where(np.maximum(a, b) <= 1, np.maximum(a, b), -7))


def test_a_mask_is_packed_from_the_lowest_bit():
    a = random(3, 16)
    check(partial(ComputeOp.compare, src2=0, mode="lt"), np.packbits(a < 0, axis=1, bitorder="little"), a)


def test_casts():
    a = random(3, 8) * 3
    for dtype in (np.float16, ml_dtypes.bfloat16, np.int32, np.int64, np.float32):
        check(ComputeOp.cast, a.astype(dtype), a)
    check(partial(ComputeOp.cast, rounding="floor"), np.floor(a).astype(np.int16), a)
    check(in_place(partial(ComputeOp.cast, rounding="ceil")), np.ceil(a), a)
    check(partial(ComputeOp.cast, saturate=True), np.int8([127, -128, 5]), np.float16([300, -300, 5]))


@pytest.mark.parametrize("shape", [(5, 7), (1, 9), (2, 3, 16)], ids=str)
def test_rearrangements(shape):
    a, b = random(*shape), random(*shape[:-1], 3)
    check(ComputeOp.transpose, a.swapaxes(-1, -2).copy(), a)
    check(ComputeOp.concat, np.concatenate([a, b], -1), a, b)
    order = np.random.default_rng(0).permutation(a.size).astype(np.int32).reshape(shape)
    check(ComputeOp.gather, a.ravel()[order], a, order)
    check(ComputeOp.scatter, a.ravel()[order.ravel().argsort()], a, order)


@pytest.mark.parametrize("make,name", [(ComputeOp.gather, "Tile1"), (ComputeOp.scatter, "Tile0")])
def test_an_index_just_past_the_end_is_reported(make, name):
    with pytest.raises(OutOfBoundsError, match=f"index 3 is outside tile '{name}'"):
        apply(make, random(3), random(3), np.int32([0, 3, 1]))


def test_a_transpose_onto_its_own_source():
    a = random(9, 9)
    check(in_place(ComputeOp.transpose), a.T.copy(), a)


def test_sequences_and_triangles():
    check(partial(ComputeOp.iota, start=4), np.arange(4, 19, dtype=np.int32).reshape(3, 5))
    check(partial(ComputeOp.iota, descending=True), -np.arange(5, dtype=np.int16))
    check(partial(ComputeOp.tri, diagonal=1), np.tri(4, 6, 1, np.float32))
    check(partial(ComputeOp.tri, upper=True), np.triu(np.ones((4, 6), np.int32)))


def test_sorting_and_merging():
    values, indices = np.random.default_rng(0).permutation(128).astype(np.float32), np.arange(128, dtype=np.uint32)
    runs = apply(ComputeOp.sort32, np.zeros(256, np.float32), values, indices)
    np.testing.assert_array_equal(runs[::2].reshape(4, 32), -np.sort(-values.reshape(4, 32)))
    merged = apply(partial(ComputeOp.merge_sorted, block_len=64), runs, runs)
    np.testing.assert_array_equal(merged.view(np.uint32)[1::2], np.argsort(-values))


@SHAPES
def test_three_sources(shape):
    a, b, c = (random(*shape, seed=seed) for seed in range(3))
    check(in_place(ComputeOp.addc), a + b + c, a, b, c)
    check(lambda dst, c, a, b: [DmaOp.copy(dst, c), ComputeOp.subc(dst, a, b, dst)], a - b + c, c, a, b)
    check(lambda dst, a, c: ComputeOp.addc(dst, a, 2, c), a + 2 + c, a, c)
    check(lambda dst, a, c: ComputeOp.subc(dst, a, 2, c), a - 2 + c, a, c)


@pytest.mark.parametrize("line", [(5, 1), (11,)])
def test_exponent_of_a_difference(line):
    a, b = random(5, 11), random(*line)
    check(in_place(ComputeOp.expdif), np.exp(a - b), a, b, tolerance=1e-6)


@pytest.mark.parametrize("name", ["add", "mul", "max", "min"])
def test_one_source_covers_a_corner(name):
    whole, corner = random(5, 21), random(3, 6)
    expected, make = whole.copy(), getattr(ComputeOp, f"part_{name}")
    expected[:3, :6] = ARITHMETIC[name](whole[:3, :6], corner)
    check(in_place(make), expected, whole, corner)
    check(make, expected, corner, whole)
    with pytest.raises(CompileError, match="needs the shape"):
        check(make, expected, corner, corner)


@pytest.mark.parametrize("value,fill", [("zero", 0), ("max", np.inf), ("min", -np.inf)])
def test_padding(value, fill):
    a = random(3, 5)
    check(partial(ComputeOp.pad, value=value), np.pad(a, ((0, 1), (0, 14)), constant_values=fill), a)
    with pytest.raises(CompileError, match="first or last axis shorter"):
        check(ComputeOp.pad, a[:2], a)


def test_gathering_columns_and_blocks():
    a = random(3, 22)
    check(partial(ComputeOp.gather_columns, pattern="P1010"), a[:, 1::2], a)
    check(partial(ComputeOp.gather_columns, pattern="P0001"), a[:, ::4], a)
    check(ComputeOp.gather_blocks, a.ravel()[np.r_[16:24, 0:8]], a, np.uint32([64, 0]))


@pytest.mark.parametrize(
    "call,message",
    [
        (lambda t: ComputeOp.add(t, t, scr2=t), r"ComputeOp.add\(dst, src1, src2\).*'scr2'.*src2"),
        (lambda t: DmaOp.load(t, "x", ofset=0), "DmaOp.load.*'ofset'.*offset"),
        (lambda t: ComputeOp.relu(t), "ComputeOp.relu.*missing.*src"),
        (lambda t: Program().new_tile((8,), buffer="ub"), "Program.new_tile.*buffer_type"),
        (lambda t: Runtime(device=0), "Runtime.*device_id"),
    ],
)
def test_a_call_that_does_not_fit_is_named_at_its_line(call, message):
    with pytest.raises(PyptoError, match=rf"test_compute_ops.py:\d+: {message}") as caught:
        call(Program().new_tile((8,)))
    assert isinstance(caught.value, TypeError)


def test_quantisation():
    a, scale, zero = random(3, 10), np.float32([4, 8, 400]), np.float32([20, 30, 40])
    scaled = a * scale[:, None]
    check(ComputeOp.quantize, quantized := scaled.clip(-128, 127).astype(np.int8), a, scale)
    check(ComputeOp.quantize, (scaled + zero[:, None]).clip(0, 255).astype(np.uint8), a, scale, zero)
    check(ComputeOp.dequantize, (quantized - zero[:, None]) * scale[:, None], quantized, scale, zero)


def test_a5_has_bfloat16_arithmetic():
    a = random(4, 5, dtype=ml_dtypes.bfloat16)
    check(ComputeOp.add, a + a, a, a, target="a5")
