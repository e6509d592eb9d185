"""Some of the cases of `fast_engine.py` in Triton, run by its interpreter, with tiles like the ones that we choose."""

import os

os.environ["TRITON_INTERPRET"] = "1"

import triton
import triton.language as tl

ROWS = 8


@triton.jit
def _add(x, y, out, TILE: tl.constexpr):
    at = tl.program_id(0) * TILE + tl.arange(0, TILE)
    tl.store(out + at, tl.load(x + at) + tl.load(y + at))


@triton.jit
def _gelu(x, out, TILE: tl.constexpr):
    at = tl.program_id(0) * TILE + tl.arange(0, TILE)
    values = tl.load(x + at)
    tl.store(out + at, values * 0.5 * (tl.erf(values * 0.7071067811865476) + 1))


@triton.jit
def _softmax(x, out, ROWS: tl.constexpr, COLS: tl.constexpr):
    at = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None] * COLS + tl.arange(0, COLS)[None, :]
    values = tl.load(x + at).to(tl.float32)
    weights = tl.exp(values - tl.max(values, 1)[:, None])
    tl.store(out + at, weights / tl.sum(weights, 1)[:, None])


@triton.jit
def _rms_norm(x, gamma, out, ROWS: tl.constexpr, COLS: tl.constexpr):
    at = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None] * COLS + tl.arange(0, COLS)[None, :]
    values = tl.load(x + at)
    root = tl.sqrt(tl.sum(values * values, 1) / COLS + 1e-6)
    tl.store(out + at, values / root[:, None] * tl.load(gamma + tl.arange(0, COLS))[None, :])


@triton.jit
def _matmul(a, b, out, N: tl.constexpr, K: tl.constexpr):
    rows, cols = tl.program_id(0) * 128 + tl.arange(0, 128), tl.program_id(1) * 256 + tl.arange(0, 256)
    total = tl.zeros((128, 256), out.dtype.element_ty)
    for first in range(0, K, 128):
        depth = first + tl.arange(0, 128)
        left, right = tl.load(a + rows[:, None] * K + depth[None, :]), tl.load(b + depth[:, None] * N + cols[None, :])
        total += tl.dot(left, right, out_dtype=out.dtype.element_ty)
    tl.store(out + rows[:, None] * N + cols[None, :], total)


PEERS = {
    "add": lambda x, y, out: _add[(x.numel() // 8192,)](x, y, out, 8192),
    "GELU": lambda x, out: _gelu[(x.numel() // 8192,)](x, out, 8192),
    "softmax": lambda x, out: _softmax[(len(x) // ROWS,)](x, out, ROWS, x.shape[1]),
    "RMSNorm": lambda x, gamma, out: _rms_norm[(len(x) // 2,)](x, gamma, out, 2, x.shape[1]),
    "matmul": lambda a, b, out: _matmul[(len(a) // 128, b.shape[1] // 256)](a, b, out, b.shape[1], len(b)),
}
