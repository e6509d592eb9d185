import numpy as np
from operator_cases import BF16, F16, F32, Case, Refusal, normal, uniform


def reference(src, cos, sin, dim=-1, interleaved=False):
    turns = (cos + 1j * sin).reshape(*[1] * (src.ndim - cos.ndim), *cos.shape).swapaxes(dim, -1)
    out, n = src.swapaxes(dim, -1).copy(), turns.shape[-1]
    x, y = (out[..., : 2 * n : 2], out[..., 1 : 2 * n : 2]) if interleaved else (out[..., :n], out[..., n : 2 * n])
    turned = (x + 1j * y) * turns
    x[:], y[:] = turned.real, turned.imag
    return out.swapaxes(dim, -1)


def tables(*shape, dtype=F32):
    return {name: uniform(*shape, dtype=dtype, low=-1) for name in ("cos", "sin")}


def both(name, **arguments):
    return [Case(name, **arguments), Case(f"{name}, interleaved", interleaved=True, **arguments)]


CORRECTNESS = [
    *both("heads last", src=normal(2, 37, 3, 64, dtype=F16), **tables(37, 1, 32)),
    *both("heads first", src=normal(2, 3, 37, 22, dtype=BF16), **tables(2, 1, 37, 11, dtype=BF16)),
    *both("partial", src=normal(19, 80), **tables(19, 16)),
    *both("middle axis", src=normal(3, 13, 20), dim=1, **tables(6, 20)),
    *both("4096 tokens", src=normal(4096, 32, 128, dtype=F16), slow=True, **tables(4096, 1, 64)),
]
ERRORS = [
    Refusal("an entry for each element", ValueError, "one for each pair", src=normal(4, 8), **tables(4, 8)),
    Refusal("positions", ValueError, "broadcast to its other axes", src=normal(4, 8), **tables(5, 4)),
    Refusal("rank", ValueError, "broadcast to its other axes", src=normal(4, 8), **tables(2, 4, 4)),
    Refusal("tables", TypeError, "'sin' must be DT_FP32", src=normal(8), cos=normal(4), sin=np.ones(4, F16)),
]
BENCHMARKS = [
    *both("8192x32x128 float16", src=normal(8192, 32, 128, dtype=F16), goal=0.8, **tables(8192, 1, 64)),
    *both("2x32x4096x128 bfloat16", src=normal(2, 32, 4096, 128, dtype=BF16), goal=0.8, **tables(4096, 64, dtype=BF16)),
    *both("4096x128x64 float32", src=normal(4096, 128, 64), goal=0.8, **tables(4096, 1, 32)),
    *both("16x256x4096 float32, dim 1", src=normal(16, 256, 4096), dim=1, goal=0.8, **tables(128, 4096)),
]
