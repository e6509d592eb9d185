import numpy as np
from cases._rows import LARGE, along, label
from operator_cases import BF16, F16, F32, Case, Refusal, integers, normal


def reference(src, weight=None, bias=None, dim=-1, eps=1e-5):
    normalised = (src - src.mean(dim, keepdims=True)) / np.sqrt(src.var(dim, keepdims=True) + eps)
    return normalised * along(weight, src, dim, 1) + along(bias, src, dim, 0)


def affine(name, shape, dim=-1, dtype=F32, **others):
    weight, bias = (normal(shape[dim], dtype=dtype) for _ in range(2))
    return Case(name, src=normal(*shape, dtype=dtype), weight=weight, bias=bias, dim=dim, **others)


CORRECTNESS = [
    Case("far from zero", src=normal(37, 300, mean=1000)),
    affine("f16", (2, 19, 1000), dtype=F16),
    affine("leading axis", (45, 7, 9), 0, BF16),
    Case("bias alone", src=normal(5, 3), bias=normal(3, dtype=F16)),
    Case("rows beyond UB", src=normal(2, 60001, mean=1000)),
    affine("hidden 4096", (4, 2048, 4096), dtype=F16, slow=True),
]
ERRORS = [
    Refusal("bias", ValueError, r"'bias' must have the shape \[8\], not \[1, 8\]", src=normal(4, 8), bias=normal(1, 8)),
    Refusal("weight", TypeError, "'weight' must be", src=normal(4, 8), weight=integers(8)),
]
BENCHMARKS = [affine(label(*row), *row, goal=0.8) for row in LARGE]
