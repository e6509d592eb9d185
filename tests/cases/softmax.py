import numpy as np
from cases._rows import LARGE, SMALL, label
from operator_cases import BF16, F16, F32, Case, Refusal, integers, normal


def reference(src, dim=-1):
    weights = np.exp(src - src.max(dim, keepdims=True))
    return weights / weights.sum(dim, keepdims=True)


TIGHT = {"atol": 1e-9, "rtol": 1e-5}
CORRECTNESS = [
    Case("one row", src=normal(1, 128), dim=1, gate=TIGHT),
    Case("rows", src=normal(32, 128), dim=1, gate=TIGHT),
    Case("large logits", src=normal(2, 3, 37, 301, dtype=F16, scale=4, mean=500)),
    Case("leading axis", src=normal(75, 3, 50), dim=0, gate=TIGHT),
    Case("middle axis", src=normal(3, 19, 5, dtype=BF16), dim=1),
    Case("rows beyond UB", src=normal(3, 70001, scale=3), gate=TIGHT),
    Case("vocabulary", src=normal(64, 151936, scale=3), gate=TIGHT, slow=True),
]
ERRORS = [
    Refusal("dim", ValueError, "dim is -3", src=normal(4, 8), dim=-3),
    Refusal("integers", TypeError, "'src' must be DT_FP16, DT_BF16 or DT_FP32", src=integers(4, 8)),
]
BENCHMARKS = [
    *(Case(label(shape, 1, F32), src=normal(*shape), dim=1) for shape in SMALL),
    *(Case(label(s, dim, dtype), src=normal(*s, dtype=dtype), dim=dim, goal=0.8) for s, dim, dtype in LARGE),
]
