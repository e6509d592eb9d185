"""Kernels with one planted numeric fault, on the line marked `# fault`. With `fixed=True` each is healthy."""

from typing import NamedTuple

import numpy as np
from jit_support import ANY, BF16, F16, F32, I8, I32, randn
from ml_dtypes import bfloat16

import pypto

half = np.float16


class Fault(NamedTuple):
    function: object
    inputs: tuple
    op: str
    cause: str
    iteration: tuple | None = ()


FAULTS = {}


def planted(op, cause, *inputs, iteration=()):
    def register(function):
        FAULTS[function.__name__] = Fault(function, inputs, f"pypto.{op}", cause, iteration)
        return function

    return register


def wide(x, fixed):
    return pypto.cast(x, F32) if fixed else x


def with_row(array, row, value):
    array = array.copy()
    array[row] = value
    return array


@planted("exp", "overflow", randn(8, 64, dtype=half) * 8)
def softmax_without_its_maximum(x: ANY, fixed) -> ANY:
    shifted = x - pypto.amax(x, -1, True) if fixed else x
    grown = pypto.exp(shifted)  # fault
    return grown / pypto.sum(grown, -1, True)


@planted("exp", "overflow", randn(8, 64) * 900)
def exponent_too_large_even_for_float64(x: ANY, fixed) -> ANY:
    shifted = x - pypto.amax(x, -1, True) if fixed else x
    grown = pypto.exp(shifted)  # fault
    return grown / pypto.sum(grown, -1, True)


@planted("mul", "overflow", randn(8, 64, dtype=half) * 200)
def squares_overflow_after_a_harmless_overflow(x: ANY, fixed) -> ANY:
    gate = 1.0 / (1.0 + pypto.exp(-x))
    v = wide(x, fixed)
    squares = v * v  # fault
    scale = pypto.rsqrt(pypto.sum(squares * (1 / 64), -1, True))
    return pypto.cast(v * scale, F16) * gate


@planted("sum", "overflow", np.abs(randn(4, 1024, dtype=half)) * 100)
def sum_overflows_and_small_quotients_become_zero(x: ANY, fixed) -> ANY:
    v = wide(x, fixed)
    total = pypto.sum(v, -1, True)  # fault
    return pypto.cast(v / total, F16)


@planted("matmul", "overflow", randn(16, 64, dtype=half) * 90, randn(64, 16, dtype=half) * 90)
def product_overflows_before_it_is_scaled(a: ANY, b: ANY, fixed) -> ANY:
    product = pypto.matmul(a, b, F32 if fixed else F16)  # fault
    return pypto.cast(product * 1e-3, F16)


@planted("cast", "overflow", randn(8, 64))
def quantising_without_saturation(x: ANY, fixed) -> ANY:
    saturation = pypto.SaturationMode.ON if fixed else pypto.SaturationMode.OFF
    scaled = x * 60.0
    return pypto.cast(scaled, I8, pypto.CastMode.CAST_RINT, saturation)  # fault


@planted("mul", "overflow", (randn(8, 64) * 60_000).astype(np.int32))
def integer_squares_wrap(x: ANY, fixed) -> ANY:
    v = wide(x, fixed)
    squares = v * v  # fault
    return pypto.sqrt(pypto.cast(squares, F32))


@planted("mul", "overflow", randn(8, 64, dtype=half), (randn(8, 64, seed=1) > 0).astype(half))
def mask_constant_too_large_for_its_dtype(x: ANY, mask: ANY, fixed) -> ANY:
    bias = mask * (-6e4 if fixed else -1e9)  # fault
    return pypto.softmax(x + bias, -1)


@planted("exp", "overflow", with_row(randn(48, 32, dtype=half), 29, 14), iteration=(24,))
def overflow_in_one_block(x: ANY, fixed) -> ANY:
    out = pypto.tensor([48, 32], F16)
    for row in pypto.loop(0, 48, 8):
        block = wide(x[row : row + 8, :], fixed)
        grown = pypto.exp(block)  # fault
        out[row : row + 8, :] = pypto.cast(pypto.log(grown + 1.0), F16)
    return out


@planted("mul", "underflow", (randn(8, 64) * 2e-4).astype(half))
def squares_underflow(x: ANY, fixed) -> ANY:
    v = wide(x, fixed)
    squares = v * v  # fault
    return pypto.cast(v / pypto.sqrt(pypto.sum(squares, -1, True)), F16)


@planted("add", "underflow", with_row(randn(8, 64, dtype=half), 3, 0))
def epsilon_too_small_for_its_dtype(x: ANY, fixed) -> ANY:
    power = pypto.sum(x * x, -1, True)
    guarded = power + (1e-4 if fixed else 1e-12)  # fault
    return x / pypto.sqrt(guarded)


@planted("exp", "underflow", randn(8, 64) - 200)
def logsumexp_of_very_negative_values(x: ANY, fixed) -> ANY:
    top = pypto.amax(x, -1, True) * (1.0 if fixed else 0.0)
    weights = pypto.exp(x - top)  # fault
    return pypto.log(pypto.sum(weights, -1, True)) + top


@planted("cast", "underflow", randn(8, 64) * 1e-8)
def gradients_flushed_by_a_cast(x: ANY, fixed) -> ANY:
    scale = 2.0**24 if fixed else 1.0
    sent = pypto.cast(x * scale, F16)  # fault
    return pypto.cast(sent, F32) / scale


@planted("sub", "cancellation", randn(8, 256) + 1000)
def variance_in_one_pass(x: ANY, fixed) -> ANY:
    v = x - x[:, 0:1] if fixed else x
    mean = pypto.sum(v, -1, True) / 256
    mean_square = pypto.sum(v * v, -1, True) / 256
    square_mean = mean * mean
    variance = mean_square - square_mean  # fault
    return (v - mean) * pypto.rsqrt(variance + 1e-6)


@planted("sub", "cancellation", randn(8, 256) + 20_000)
def variance_comes_out_negative(x: ANY, fixed) -> ANY:
    v = x - x[:, 0:1] if fixed else x
    mean = pypto.sum(v, -1, True) / 256
    mean_square = pypto.sum(v * v, -1, True) / 256
    variance = mean_square - mean * mean  # fault
    return pypto.sqrt(variance)


@planted("sub", "cancellation", (np.abs(randn(8, 64)) * 1e-3 + 1e-3).astype(half))
def exponential_less_one(x: ANY, fixed) -> ANY:
    grown = pypto.exp(x)
    growth = pypto.expm1(x) if fixed else grown - 1.0  # fault
    return growth / x


@planted("sub", "cancellation", np.abs(randn(8, 64)) * 1e6 + 1e6)
def small_gap_between_roots(x: ANY, fixed) -> ANY:
    above = pypto.sqrt(x + 1.0)
    below = pypto.sqrt(x)
    return 1.0 / (above + below) if fixed else above - below  # fault


@planted("cast", "narrowing cast", randn(8, 64) + 500)
def narrowed_before_centring(x: ANY, fixed) -> ANY:
    v = x if fixed else pypto.cast(x, F16)  # fault
    back = pypto.cast(v, F32)
    return back - pypto.sum(back, -1, True) / 64


@planted("cast", "narrowing cast", randn(8, 64) * 3)
def chain_in_bf16_between_fp32_ends(x: ANY, fixed) -> ANY:
    v = pypto.cast(x, F32 if fixed else BF16)  # fault
    v = v * 1.7
    v = v * 0.9
    v = v * 1.3
    v = v * 0.6
    return pypto.cast(v, F32)


@planted("cast", "narrowing cast", np.arange(2**24, 2**24 + 64, dtype=np.int32).reshape(4, 16))
def large_integers_through_floats(x: ANY, fixed) -> ANY:
    v = x if fixed else pypto.cast(x, F32)  # fault
    return pypto.cast(pypto.maximum(v, 0), I32)


@planted("cast", "narrowing cast", np.arange(3000, 3064, dtype=np.int32).reshape(64, 1), randn(1, 32, dtype=bfloat16))
def rotary_positions_in_bf16(positions: ANY, frequencies: ANY, fixed) -> ANY:
    where = pypto.cast(positions, F32 if fixed else BF16)  # fault
    angles = pypto.cast(where, F32) * pypto.cast(frequencies, F32)
    return pypto.cast(pypto.sin(angles), BF16)


@planted("matmul", "narrowing cast", randn(16, 64, dtype=bfloat16) + 3, randn(64, 64, dtype=bfloat16) / 4 + 1)
def scores_rounded_to_bf16(q: ANY, k: ANY, fixed) -> ANY:
    scores = pypto.matmul(q, k, F32 if fixed else BF16)  # fault
    s = pypto.cast(scores, F32)
    weights = pypto.exp(s - pypto.amax(s, -1, True))
    return pypto.cast(weights / pypto.sum(weights, -1, True), BF16)


@planted("add", "rounding", np.abs(randn(400, 16)).astype(bfloat16), iteration=None)
def accumulator_in_bf16(x: ANY, fixed) -> ANY:
    total = pypto.zeros([1, 16], dtype=F32 if fixed else BF16)
    for i in pypto.loop(400):
        row = wide(x[i : i + 1, :], fixed)
        total[:] = total + row  # fault
    return pypto.cast(total, BF16)


@planted("log", "NaN source", np.maximum(randn(8, 64), 0))
def entropy_of_zero_probabilities(p: ANY, fixed) -> ANY:
    safe = pypto.maximum(p, 1e-30) if fixed else p
    logs = pypto.log(safe)  # fault
    return pypto.sum(p * logs, -1, True)


@planted("div", "NaN source", with_row(randn(8, 64), 5, 0))
def zero_row_after_a_masked_nan(x: ANY, fixed) -> ANY:
    roots = pypto.where(x > 0.0, pypto.sqrt(x), 0.0)
    norm = pypto.sum(roots, -1, True) + (1e-6 if fixed else 0.0)
    return roots / norm  # fault


@planted("sub", "NaN source", randn(8, 64), with_row(randn(8, 64, seed=1) > 0, 2, False))
def wholly_masked_row(x: ANY, keep: ANY, fixed) -> ANY:
    scores = pypto.where(keep, x, -1e30 if fixed else float("-inf"))
    shifted = scores - pypto.amax(scores, -1, True)  # fault
    weights = pypto.exp(shifted)
    return weights / pypto.sum(weights, -1, True)


@planted("sqrt", "NaN source", with_row(np.abs(randn(4, 6, 16)), (2, 3), -1), iteration=(2, 3))
def root_of_a_negative_in_nested_loops(x: ANY, fixed) -> ANY:
    out = pypto.tensor([4, 6, 16], F32)
    for i in pypto.loop(4):
        for j in pypto.loop(6):
            row = pypto.abs(x[i, j]) if fixed else x[i, j]
            out[i, j] = pypto.sqrt(row)  # fault
    return out
