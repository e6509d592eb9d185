import numpy as np
from cases._gemm import ACTIVATIONS
from operator_cases import BF16, F16, F32, Case, Refusal, Work, normal, uniform


def reference(x, w_up, w_down, experts, weights, activation="swiglu"):
    out = np.zeros_like(x)
    for expert in np.unique(experts):
        tokens, slots = np.nonzero(experts == expert)
        results = ACTIVATIONS[activation](x[tokens] @ w_up[expert]) @ w_down[expert]
        np.add.at(out, tokens, weights[tokens, slots, None] * results)
    return out


def work(x, w_up, w_down, experts, **others):
    one = w_up[0].size + w_down[0].size
    return Work(2 * experts.size * one, 2 * x.nbytes + len(np.unique(experts)) * one * x.itemsize, x.dtype)


def layer(name, tokens, hidden, inner, count, chosen, dtype=F16, activation="swiglu", **others):
    """The first expert is never chosen."""
    experts = 1 + np.random.default_rng(tokens).random((tokens, count - 1)).argsort(1)[:, :chosen].astype(np.int32)
    return Case(
        name,
        x=normal(tokens, hidden, dtype=dtype),
        w_up=normal(count, hidden, inner * (2 if activation == "swiglu" else 1), dtype=dtype, scale=hidden**-0.5),
        w_down=normal(count, inner, hidden, dtype=dtype, scale=inner**-0.5),
        experts=experts,
        weights=uniform(tokens, chosen, high=2 / chosen),
        activation=activation,
        **others,
    )


GATE = {"standard": "mixed"}
CORRECTNESS = [
    layer("swiglu", 45, 72, 40, 6, 2),
    layer("one token", 1, 48, 24, 9, 3, F32, "gelu"),
    layer("64 experts", 256, 2048, 1408, 64, 6, BF16, slow=True),
]

TINY = {"x": normal(2, 8), "w_up": normal(3, 8, 4), "w_down": normal(3, 2, 8), "weights": normal(2, 1)}
ERRORS = [
    Refusal("expert", ValueError, r"experts\[1, 0\] is 3, but there are 3", experts=np.int32([[0], [3]]), **TINY),
    Refusal("width", ValueError, "'w_down' must have", experts=np.int32([[0], [1]]), activation="relu", **TINY),
]
BENCHMARKS = [
    layer("2048 tokens, 2 of 8 experts of 4096x3584", 2048, 4096, 3584, 8, 2),
    layer("64 tokens, 6 of 64 experts of 2048x1408", 64, 2048, 1408, 64, 6),
]
