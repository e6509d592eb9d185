import numpy as np
from cases._gemm import ends, skewed
from operator_cases import BF16, F16, Case, Refusal, Work, normal

import pypto


def reference(a, b, group_ends, **choices):
    return np.stack([x.T @ y for x, y in zip(*(np.split(t, group_ends[:-1]) for t in (a, b)), strict=True)])


def work(a, b, **others):
    return Work(2 * a.size * b.shape[1], dtype=a.dtype)


def grouped(name, group_ends, m, n, dtype=F16, **others):
    a, b = (normal(int(group_ends[-1]), size, dtype=dtype, scale=0.3) for size in (m, n))
    return Case(name, a=a, b=b, group_ends=group_ends, **others)


CORRECTNESS = [
    grouped("empty groups", ends(0, 300, 0, 1, 17), 140, 270),
    grouped("to f32", ends(33, 31, dtype=np.int64), 20, 50, BF16, out_dtype=pypto.DT_FP32),
    grouped("experts", skewed(2048, 8), 2048, 1408, slow=True),
]
ERRORS = [
    Refusal(
        "depth", ValueError, r"'b' must have the shape \[4, N\]", a=normal(4, 8), b=normal(8, 5), group_ends=ends(4)
    ),
    Refusal("total", ValueError, "must end at the 4 rows", a=normal(4, 8), b=normal(4, 5), group_ends=ends(1, 2)),
]
BENCHMARKS = [grouped("16384 rows, 8 groups of 2048x7168", skewed(16384, 8), 2048, 7168)]
