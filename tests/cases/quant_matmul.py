from cases._gemm import ACTIVATIONS, flops, product
from operator_cases import BF16, F16, F32, I8, Case, Refusal, Work, integers, normal, uniform

import pypto


def reference(a, b, scale, token_scale=None, bias=0, activation=None, a_trans=False, b_trans=False, **choices):
    x = product(a, b, a_trans, b_trans) * scale
    return ACTIVATIONS[activation]((x if token_scale is None else x * token_scale[..., None]) + bias)


def work(a, b, a_trans=False, b_trans=False, **others):
    return Work(flops(a, b, a_trans, b_trans), dtype=I8)


def w8a8(name, m, k, n, dtype=F16, batch=(), b_trans=False, **others):
    scales = {"scale": uniform(n, dtype=dtype, high=0.01), "token_scale": uniform(*batch, m, dtype=dtype, high=0.002)}
    b = integers(*((n, k) if b_trans else (k, n)))
    return Case(name, a=integers(*batch, m, k), b=b, b_trans=b_trans, **scales, **others)


CORRECTNESS = [
    w8a8("ragged", 70, 300, 290),
    w8a8("batched, b transposed", 19, 100, 50, BF16, batch=(3,), b_trans=True, bias=normal(50)),
    w8a8("swiglu", 33, 64, 600, F32, activation="swiglu", out_dtype=pypto.DT_FP16),
    Case("per channel only", a=integers(77, 40), b=integers(77, 33), scale=uniform(33), a_trans=True),
    w8a8("projection", 1024, 1024, 4096, slow=True),
]

A, B = integers(4, 8), integers(8, 5)
ERRORS = [
    Refusal("floats", TypeError, "'a' must be DT_INT8", a=normal(4, 8), b=B, scale=normal(5)),
    Refusal("scale", ValueError, r"'scale' must have the shape \[5\]", a=A, b=B, scale=normal(4)),
    Refusal(
        "tokens", ValueError, "'token_scale' must have the shape", a=A, b=B, scale=normal(5), token_scale=normal(5)
    ),
]
BENCHMARKS = [
    w8a8("4096^3", 4096, 4096, 4096, goal=0.75),
    w8a8("8192^3", 8192, 8192, 8192, goal=0.75),
    w8a8("1024x1024x4096", 1024, 1024, 4096),
    w8a8("128x2048x16384", 128, 2048, 16384),
]
