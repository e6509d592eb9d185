from operator_cases import BF16, F16, I32, Case, Refusal, integers, normal


def reference(a, b):
    return a + b


def add(name, *shape, dtype, **others):
    return Case(name, a=normal(*shape, dtype=dtype), b=normal(*shape, dtype=dtype), **others)


CORRECTNESS = [
    Case("f32", a=normal(1024), b=normal(1024), gate={"atol": 1e-6, "rtol": 1e-6}),
    add("f16", 1536, dtype=F16, gate={"atol": 1e-3, "rtol": 1e-3}),
    add("ragged bf16", 3, 37, 129, dtype=BF16),
    Case("int32", a=integers(5, 77, dtype=I32), b=integers(5, 77, dtype=I32)),
    add("residual", 2, 2048, 4096, dtype=F16, slow=True),
]
ERRORS = [
    Refusal("shapes", ValueError, r"'b' must have the shape \[10\], not \[11\]", a=normal(10), b=normal(11)),
    Refusal("broadcast", ValueError, "'b' must have the shape", a=normal(4, 10), b=normal(10)),
    Refusal("dtypes", TypeError, "'b' must be DT_FP32, not DT_FP16", a=normal(10), b=normal(10, dtype=F16)),
]
BENCHMARKS = [
    Case("1001K f32", a=normal(1001 * 1024), b=normal(1001 * 1024)),
    Case("4093K f32", a=normal(4093 * 1024), b=normal(4093 * 1024)),
    Case("65521K f32", a=normal(65521 * 1024), b=normal(65521 * 1024), goal=0.8),
    add("65521K bf16", 65521 * 1024, dtype=BF16, goal=0.8),
]
