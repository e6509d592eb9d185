import numpy as np
from cases._rows import LARGE, along, label
from operator_cases import BF16, F16, Case, Refusal, integers, normal


def reference(src, weight=None, dim=-1, eps=1e-6):
    return src / np.sqrt((src * src).mean(dim, keepdims=True) + eps) * along(weight, src, dim, 1)


CORRECTNESS = [
    Case("plain", src=normal(37, 300)),
    Case("weighted f16", src=normal(2, 19, 1000, dtype=F16, scale=300), weight=normal(1000, dtype=F16)),
    Case("per head", src=normal(2, 33, 4, 24, dtype=BF16), weight=normal(24), eps=0.5),
    Case("channels", src=normal(2, 45, 7, 9), weight=normal(45), dim=1),
    Case("zeros", src=np.zeros((3, 64), F16)),
    Case("hidden 7168", src=normal(2, 2048, 7168, dtype=BF16), weight=normal(7168, dtype=BF16), slow=True),
]
ERRORS = [
    Refusal("weight", ValueError, r"'weight' must have the shape \[4\]", src=normal(4, 8), weight=normal(8), dim=0),
    Refusal("eps", ValueError, "eps must be 0 or more", src=normal(4, 8), eps=-1e-6),
    Refusal("integers", TypeError, "'src' must be", src=integers(4, 8)),
]
BENCHMARKS = [
    Case(label(s, dim, dtype), src=normal(*s, dtype=dtype), weight=normal(s[dim], dtype=dtype), dim=dim, goal=0.8)
    for s, dim, dtype in LARGE
]
