import numpy as np
from cases._gemm import ACTIVATIONS, ends, product, skewed, square_and_centre
from operator_cases import BF16, F16, I8, Case, Refusal, Work, integers, normal, uniform

from pypto import MatmulSchedule


def reference(a, b, group_ends, scale=None, token_scale=None, bias=None, activation=None, epilogue=None, **others):
    group = np.searchsorted(group_ends, np.arange(len(a)), "right")
    x = np.concatenate([product(a[group == g], b[g], b_trans=others.get("b_trans")) for g in range(len(b))])
    x = x if scale is None else x * scale[group]
    x = x if token_scale is None else x * token_scale[:, None]
    x = ACTIVATIONS[activation](x if bias is None else x + bias[group])
    return epilogue(x) if epilogue else x


def work(a, b, group_ends, activation=None, **others):
    """The weights of an empty group need not be read."""
    used, out_bytes = np.count_nonzero(np.diff(group_ends, prepend=0)), len(a) * b[0].size // a.shape[1] * 2
    moved = a.nbytes + used * b[0].nbytes + out_bytes // (2 if activation == "swiglu" else 1)
    return Work(2 * len(a) * b[0].size, moved, a.dtype)


def grouped(name, group_ends, k, n, dtype=F16, b_trans=False, **others):
    m, shape = int(group_ends[-1]), (len(group_ends), *((n, k) if b_trans else (k, n)))
    if dtype is I8:
        others |= {"a": integers(m, k), "b": integers(*shape), "token_scale": uniform(m, high=0.002)}
        others |= {"scale": uniform(len(group_ends), n, dtype=F16, high=0.01)}
    else:
        others |= {"a": normal(m, k, dtype=dtype), "b": normal(*shape, dtype=dtype, scale=k**-0.5)}
    return Case(name, group_ends=group_ends, b_trans=b_trans, **others)


CORRECTNESS = [
    grouped("empty groups", ends(0, 130, 0, 0, 1, 128, 45, 0), 72, 300),
    grouped("one group", ends(50, dtype=np.int64), 40, 300, BF16, b_trans=True, epilogue=square_and_centre),
    grouped("swiglu and bias", ends(3, 0, 140), 64, 600, bias=normal(3, 600), activation="swiglu"),
    grouped("w8a8", ends(20, 0, 150, 7, 1), 100, 270, I8),
    grouped("own block", skewed(100, 11), 48, 80, schedule=MatmulSchedule(block=(16, 32, 32))),
    grouped("no rows", ends(0, 0), 16, 16),
    grouped("experts", skewed(1024, 16), 2048, 7168, slow=True),
]

A, B = normal(4, 8), normal(2, 8, 5)
ERRORS = [
    Refusal("sizes", ValueError, "must end at the 4 rows of 'a', not at 2", a=A, b=B, group_ends=np.int32([2, 2])),
    Refusal("falling", ValueError, "falls to 4 at group 1", a=A, b=B, group_ends=np.int32([5, 4])),
    Refusal("negative", ValueError, "falls to -1 at group 0", a=A, b=B, group_ends=np.int32([-1, 4])),
    Refusal("groups", ValueError, r"'group_ends' must have the shape \[2\]", a=A, b=B, group_ends=ends(4)),
    Refusal("scale of floats", ValueError, "are for INT8", a=A, b=B, group_ends=ends(1, 3), scale=normal(2, 5)),
    Refusal("no scale", ValueError, "need 'scale'", a=integers(4, 8), b=integers(2, 8, 5), group_ends=ends(1, 3)),
]
BENCHMARKS = [
    grouped("16384 rows, 8 groups of 7168x4096", skewed(16384, 8), 7168, 4096, goal=0.75),
    grouped("16384 rows, 8 groups of 7168x4096, w8a8", skewed(16384, 8), 7168, 4096, I8, goal=0.75),
    grouped("32768 rows, 64 groups of 2048x7168", skewed(32768, 64), 2048, 7168),
    grouped("1024 rows, 64 groups of 7168x4096, swiglu", skewed(1024, 64), 7168, 4096, activation="swiglu"),
    grouped("256 rows, 256 groups of 2048x7168, w8a8", skewed(256, 256), 2048, 7168, I8),
]
