"""What the cases of the linear attention operators share."""

from itertools import pairwise

import numpy as np
from operator_cases import BF16, F16, F32, I32, Case, Data, Refusal, Work, normal, uniform

GATE = {"standard": "mixed"}
_FP32 = {"atol": 2e-5, "rtol": 1e-4}
"""For every element, where the family's gate lets one in a hundred miss."""


def recurrence(step, q, k, v, *, scale=None, initial_state=None, starts=None, return_state=False, chunk=None):
    """Token by token. `step(at, state, q, k, v)` gives the output and the next state, from rows `[heads, 1, width]`."""
    q, k = (x.repeat(v.shape[2] // x.shape[2], 2) for x in (q * (scale or q.shape[3] ** -0.5), k))
    spans = [(b, 0, v.shape[1]) for b in range(len(v))] if starts is None else [(0, *s) for s in pairwise(starts)]
    states = np.zeros((len(spans), v.shape[2], k.shape[3], v.shape[3])) if initial_state is None else initial_state + 0
    out = np.zeros(v.shape)
    for sequence, (batch, start, stop) in enumerate(spans):
        for at in ((batch, token) for token in range(start, stop)):
            out[at][:, None], states[sequence] = step(at, states[sequence], *(x[at][:, None] for x in (q, k, v)))
    return (out, states) if return_state else out


def delta_rule(g, beta, **arguments):
    def step(at, state, q, k, v):
        state = state * np.exp(g[at]).reshape(len(state), -1, 1)
        state = state + beta[at][:, None, None] * k.swapaxes(1, 2) * (v - k @ state)
        return q @ state, state

    return recurrence(step, **arguments)


def work(products):
    """The recurrence itself multiplies each token by a matrix of the state's size `products` times."""
    return lambda q, v, **_: Work(2 * products * v.size * q.shape[3])


def log_gates(*shape, decay):
    """Mild ones, none at all, or ones that range from next to nothing to forgetting everything."""

    def fill(rng, shape):
        if decay == "strong":
            return np.where(rng.random(shape) < 0.01, -np.inf, -np.exp(rng.normal(-1, 3, shape)))
        return -rng.exponential(0.05, shape) * (decay == "mild")

    return Data(shape, F32, fill)


def delta_gates(*shape, decay):
    return {"g": log_gates(*shape, decay=decay), "beta": uniform(*shape[:3], low=0.9 * (decay == "none"))}


def _unit_rows(*shape, dtype, mean):
    def fill(rng, shape):
        rows = rng.standard_normal(shape, F32) + mean
        return rows / np.linalg.norm(rows, axis=-1, keepdims=True)

    return Data(shape, dtype, fill)


def cases(own):
    """Correctness, error and benchmark cases. `own(batch, tokens, heads, key_width, decay)` adds an operator's own."""

    def inputs(batch, tokens, key_heads, heads, key_width, value_width, dtype=F16, decay="mild", key_mean=0):
        q = normal(batch, tokens, key_heads, key_width, dtype=dtype)
        k = _unit_rows(*q.shape, dtype=dtype, mean=key_mean)
        v = normal(batch, tokens, heads, value_width, dtype=dtype)
        return {"q": q, "k": k, "v": v, **own(batch, tokens, heads, key_width, decay)}

    def states(*shape):
        return {"initial_state": normal(*shape), "return_state": True}

    correctness = [
        Case(
            "short last chunk",
            **inputs(2, 41, 1, 2, 32, 48, decay="strong"),
            **states(2, 2, 32, 48),
            chunk=16,
            gate=[GATE, _FP32],
        ),
        Case(
            "packed, with strong decay",
            **inputs(1, 140, 2, 2, 24, 16, F32, "strong"),
            **states(4, 2, 24, 16),
            **{"starts": I32([0, 100, 100, 101, 140]), "chunk": 32, "scale": 0.5, "gate": _FP32},
            slow=True,
        ),
        Case("alike keys, no decay", **inputs(1, 130, 1, 1, 16, 16, BF16, "none", key_mean=10), chunk=128, slow=True),
        Case("one token", **inputs(2, 1, 2, 2, 128, 128), **states(2, 2, 128, 128), slow=True),
        Case("no tokens", **inputs(1, 0, 1, 1, 16, 16), **states(1, 1, 16, 16), slow=True),
        Case("real size", **inputs(2, 1000, 16, 32, 128, 128), **states(2, 32, 128, 128), slow=True),
        Case("wide values", **inputs(2, 700, 4, 4, 128, 256, BF16, "strong"), chunk=128, slow=True),
    ]
    small, one = inputs(2, 8, 2, 4, 16, 16), inputs(1, 8, 2, 4, 16, 16)
    errors = [
        Refusal("dtypes differ", TypeError, "'v' must be DT_FP16", **small | {"v": normal(2, 8, 4, 16)}),
        Refusal("groups", ValueError, "3 heads of 'v' must be a multiple", **inputs(2, 8, 2, 3, 16, 16)),
        Refusal("chunk", ValueError, "chunk must be 16, 32, 64 or 128", **small, chunk=48),
        Refusal("state", ValueError, "'initial_state' must have the shape", **small, **states(2, 2, 16, 16)),
        Refusal("packed batch", ValueError, "a batch of 1, not 2", **small, starts=I32([0, 8])),
        Refusal(
            "starts", ValueError, "starts must end with the 8 tokens", **one, starts=I32([0, 4, 9]), chunk=16, slow=True
        ),
        *(
            Refusal(name, ValueError, f"'{name}' must have the shape", **small | {name: wrong})
            for name, wrong in own(2, 8, 3, 16, "mild").items()
        ),
    ]
    sizes = ((3, 1024, 16), (1, 4096, 24), (1, 32768, 4), (1, 204800, 1))
    benchmarks = [Case(f"{b} x {n}, {h} heads", **inputs(b, n, h, h, 128, 128), length=n) for b, n, h in sizes]
    return correctness, errors, benchmarks
