from cases._gemm import ACTIVATIONS, flops, product, square_and_centre
from operator_cases import BF16, F16, F32, Case, Refusal, Work, integers, normal

import pypto
from pypto import MatmulSchedule


def reference(a, b, bias=0, residual=0, activation=None, epilogue=None, a_trans=False, b_trans=False, **choices):
    x = ACTIVATIONS[activation](product(a, b, a_trans, b_trans) + bias) + residual
    return epilogue(x) if epilogue else x


def work(a, b, a_trans=False, b_trans=False, **others):
    return Work(flops(a, b, a_trans, b_trans), dtype=a.dtype)


def gemm(name, m, k, n, dtype=F16, batch=(), b_trans=False, **others):
    b = normal(*batch, *((n, k) if b_trans else (k, n)), dtype=dtype, scale=max(k, 1) ** -0.5)
    return Case(name, a=normal(*batch, m, k, dtype=dtype), b=b, b_trans=b_trans, **others)


CORRECTNESS = [
    gemm("ragged", 70, 300, 90),
    gemm("one row", 1, 130, 517, BF16, b_trans=True),
    gemm("batched f32", 33, 47, 65, F32, batch=(2, 3)),
    Case("broadcast, a transposed", a=normal(2, 1, 50, 37, dtype=F16), b=normal(3, 50, 20, dtype=F16), a_trans=True),
    gemm("bias and relu", 130, 64, 270, bias=normal(270), activation="relu"),
    gemm("gelu to f32", 70, 100, 90, bias=normal(90, dtype=F16, scale=30), activation="gelu", out_dtype=pypto.DT_FP32),
    gemm("silu and residual", 40, 64, 50, BF16, batch=(2,), activation="silu", residual=normal(2, 40, 50, dtype=BF16)),
    gemm("swiglu", 140, 72, 1100, bias=normal(1100), activation="swiglu"),
    gemm("swiglu, b transposed", 9, 72, 46, b_trans=True, activation="swiglu"),
    gemm("own epilogue", 70, 100, 90, epilogue=square_and_centre),
    gemm(
        "block, swizzle, split-K and epilogue",
        *(100, 600, 200),
        activation="gelu",
        schedule=MatmulSchedule(block=(32, 64, 128), swizzle=(2, 1), split_k=3),
    ),
    gemm("no depth", 5, 0, 7, bias=normal(7)),
    gemm("no rows", 0, 16, 7),
    gemm("up projection", 512, 4096, 28672, activation="swiglu", slow=True),
    gemm("down projection", 16, 14336, 4096, BF16, b_trans=True, residual=normal(16, 4096, dtype=BF16), slow=True),
]

A, B = normal(4, 8, dtype=F16), normal(8, 5, dtype=F16)
ERRORS = [
    Refusal("depth", ValueError, "K is 8 in 'a' and 5 in 'b'", a=A, b=B, b_trans=True),
    Refusal("vector", ValueError, "at least two axes", a=normal(8, dtype=F16), b=B),
    Refusal("batch", ValueError, "cannot be broadcast", a=normal(2, 4, 8), b=normal(3, 8, 5)),
    Refusal("dtypes", TypeError, "'b' must be DT_FP16", a=A, b=normal(8, 5)),
    Refusal("int8", TypeError, "'a' must be", a=integers(4, 8), b=integers(8, 5)),
    Refusal("bias", ValueError, r"'bias' must have the shape \[5\]", a=A, b=B, bias=normal(4)),
    Refusal("residual", ValueError, r"'residual' must have the shape \[4, 5\]", a=A, b=B, residual=normal(5)),
    Refusal("activation", ValueError, "'relu', 'gelu', 'silu' or 'swiglu', not 'tanh'", a=A, b=B, activation="tanh"),
    Refusal("odd swiglu", ValueError, "N must be even", a=A, b=B, activation="swiglu"),
    Refusal("out_dtype", ValueError, "out_dtype must be", a=A, b=B, out_dtype=pypto.DT_INT8),
    Refusal("schedule", TypeError, "'schedule' must be MatmulSchedule", a=A, b=B, schedule=(128, 256, 256)),
    Refusal("epilogue", pypto.CompileError, "epilogue must return a tensor", a=A, b=B, epilogue=lambda x: None),
    Refusal("epilogue of two", TypeError, "'epilogue' must be a function of one", a=A, b=B, epilogue=lambda x, y: x),
]
BENCHMARKS = [
    *(gemm(f"{n}^3", n, n, n, goal=0.75) for n in (4096, 6144, 8192)),
    gemm("4096^3, b transposed, bf16", 4096, 4096, 4096, BF16, b_trans=True, goal=0.75),
    gemm("4096^3, bias and relu", 4096, 4096, 4096, bias=normal(4096), activation="relu", goal=0.75),
    gemm("4096^3, bias and gelu", 4096, 4096, 4096, bias=normal(4096), activation="gelu", goal=0.75),
    gemm("8192x14336x4096, residual", 8192, 14336, 4096, residual=normal(8192, 4096, dtype=F16), goal=0.75),
    gemm("4096x4096x28672, swiglu", 4096, 4096, 28672, activation="swiglu", goal=0.75),
    gemm("32 of 2048x128x2048", 2048, 128, 2048, batch=(32,)),
    gemm("16x4096x14336", 16, 4096, 14336),
    gemm("1x14336x4096", 1, 14336, 4096, b_trans=True),
]
