from cases._rows import LARGE, SMALL, label
from operator_cases import BF16, F16, F32, I32, Case, Refusal, integers, normal


def reference(src, dim=-1, keepdim=False):
    return src.sum(dim, keepdims=keepdim)


CORRECTNESS = [
    Case("one row", src=normal(1, 128), dim=1, gate={"atol": 1e-5, "rtol": 1e-5}),
    Case("rows", src=normal(16, 256), dim=1, gate={"atol": 1e-5, "rtol": 1e-5}),
    Case("leading axis", src=normal(301, 3, 50, dtype=F16), dim=0),
    Case("middle axis kept", src=normal(3, 77, 5, dtype=BF16), dim=-2, keepdim=True),
    Case("to a scalar", src=normal(70001)),
    Case("int32", src=integers(9, 100, dtype=I32)),
    Case("of nothing", src=normal(3, 0)),
    Case("bias gradient", src=normal(8192, 4096, dtype=F16), dim=0, slow=True),
]
ERRORS = [
    Refusal("dim", ValueError, r"dim is 2, but 'src' has the shape \[4, 8\]", src=normal(4, 8), dim=2),
    Refusal("dim of a float", TypeError, "'dim' must be int, not float", src=normal(4, 8), dim=1.0),
    Refusal("int8", TypeError, "'src' must be .* not DT_INT8", src=integers(4, 8)),
]
BENCHMARKS = [
    *(Case(label(shape, 1, F32), src=normal(*shape), dim=1) for shape in SMALL),
    *(Case(label(s, dim, dtype), src=normal(*s, dtype=dtype), dim=dim, goal=0.8) for s, dim, dtype in LARGE),
]
