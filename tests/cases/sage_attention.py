from cases import _attention
from cases._attention import LENGTHS, booleans, dense
from operator_cases import BF16, F16, F32, Case, Data, Refusal, normal

reference = _attention.attention
GATE = {"min_cosine": 0.999, "max_error": 0.05}
"""Tighter than the family's gate, which is a cosine of 0.99."""


def work(**arguments):
    """The product in INT8, which is half of the work, counts half."""
    plain = _attention.work(**arguments)
    return plain._replace(flops=plain.flops * 3 / 4)


def drifting(*shape, by):
    """Keys whose mean is far from zero, and moves from one block to the next."""

    def fill(rng, shape):
        means = rng.standard_normal((-(-shape[2] // 128), shape[3])) + by * rng.standard_normal(shape[3])
        return rng.standard_normal(shape) + means.repeat(128, 0)[: shape[2]]

    return Data(shape, F16, fill)


CORRECTNESS = [
    Case("ragged", **dense(2, 2, 2, 150, 700, 64), return_lse=True, gate=[GATE, {"atol": 0.02}], slow=True),
    Case("causal gqa", **dense(1, 4, 2, 260, 300, 64, BF16), causal=True, slow=True),
    Case("keys with a mean", **dense(2, 2, 1, 40, 200, 64) | {"k": drifting(2, 1, 200, 64, by=1)}),
    Case(
        "every option",
        **dense(2, 4, 1, 3, 900, 32),
        window=700,
        mask=booleans(900, share=0.5),
        sinks=normal(4),
        kv_splits=2,
        slow=True,
    ),
    Case(
        "blocks of zeros",
        **dense(1, 1, 1, 9, 200, 32) | {n: normal(1, 1, 200, 32, dtype=F16, scale=0) for n in "qk"},
        slow=True,
    ),
    Case("prefill", **dense(2, 8, 8, 2048, 4096, 128), slow=True),
    Case("200k keys", **dense(1, 1, 1, 128, 204800, 64), slow=True),
]
ERRORS = [
    Refusal("fp32", TypeError, "'q' must be DT_FP16 or DT_BF16", **dense(1, 1, 1, 8, 8, 16, F32)),
    Refusal("groups", ValueError, "must be a multiple", **dense(1, 3, 2, 8, 8, 16)),
    Refusal("mask", ValueError, "'mask' covers 7 keys", **dense(1, 1, 1, 8, 8, 16), mask=normal(8, 7)),
]
BENCHMARKS = [Case(f"{min(n, 4096)} by {n}", **dense(1, 6, 6, min(n, 4096), n, 128), length=n) for n in LENGTHS]
