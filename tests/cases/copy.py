import numpy as np
from operator_cases import BF16, EXACT, F16, Case, Refusal, integers, normal

GATE = EXACT


def reference(src):
    return src


CORRECTNESS = [
    Case("f32", src=normal(1024)),
    Case("f16", src=normal(1536, dtype=F16)),
    Case("ragged bf16", src=normal(3, 5, 7, 11, dtype=BF16)),
    Case("int64", src=integers(33, 7, dtype=np.int64, low=-(2**62), high=2**62)),
    Case("doubles", src=normal(5, 9, dtype=np.float64)),
    Case("no axes", src=normal()),
    Case("empty", src=normal(4, 0)),
    Case("activations", src=normal(4093, 1024), slow=True),
]
ERRORS = [
    Refusal("strided", ValueError, "'src' must be contiguous", src=np.zeros((4, 6), F16).T),
    Refusal("complex", TypeError, "'src' holds complex64", src=np.zeros(4, np.complex64)),
    Refusal("list", TypeError, "'src' must be a NumPy array", src=[1.0]),
]
BENCHMARKS = [
    Case("1001K f32", src=normal(1001 * 1024)),
    Case("4093K f32", src=normal(4093 * 1024)),
    Case("65521K f32", src=normal(65521 * 1024), goal=0.8),
    Case("65521K f16", src=normal(65521 * 1024, dtype=F16), goal=0.8),
]
