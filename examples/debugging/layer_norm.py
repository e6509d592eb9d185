"""Two layer norms that are wrong and one that is right, for docs/debugging.md."""

import numpy as np

import pypto

ROWS, WIDTH, BLOCK = 100, 256, 32
Matrix = pypto.Tensor((ROWS, WIDTH), pypto.DT_FP32)


@pypto.frontend.jit
def one_pass(x: Matrix, out: Matrix):
    for row in pypto.loop(0, ROWS, BLOCK):
        block = x[row : row + BLOCK, :]
        mean = pypto.sum(block, -1, True) / WIDTH
        mean_square = pypto.sum(block * block, -1, True) / WIDTH
        variance = mean_square - mean * mean
        out[row : row + BLOCK, :] = (block - mean) * pypto.rsqrt(variance + 1e-6)


def normalised(block):
    centred = block - pypto.sum(block, -1, True) / WIDTH
    variance = pypto.sum(centred * centred, -1, True) / WIDTH
    return centred * pypto.rsqrt(variance + 1e-6)


@pypto.frontend.jit
def whole_blocks(x: Matrix, out: Matrix):
    for row in pypto.loop(0, ROWS // BLOCK * BLOCK, BLOCK):
        out[row : row + BLOCK, :] = normalised(x[row : row + BLOCK, :])


@pypto.frontend.jit
def two_passes(x: Matrix, out: Matrix):
    for row in pypto.loop(0, ROWS, BLOCK):
        out[row : row + BLOCK, :] = normalised(x[row : row + BLOCK, :])


def inputs():
    """The later rows lie far from 0."""
    x = np.random.default_rng(0).standard_normal((ROWS, WIDTH), np.float32)
    x[64:] += 1000
    return {"x": x, "out": np.zeros_like(x)}


def golden(x):
    x = x.astype(np.float64)
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
