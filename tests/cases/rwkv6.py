import numpy as np
from cases import _recurrences
from operator_cases import normal


def reference(w, u, **arguments):
    def step(at, state, q, k, v):
        written = k.swapaxes(1, 2) * v
        return q @ (state + u[:, :, None] * written), np.exp(w[at])[:, :, None] * state + written

    return _recurrences.recurrence(step, **arguments)


def own(batch, tokens, heads, key_width, decay):
    return {"w": _recurrences.log_gates(batch, tokens, heads, key_width, decay=decay), "u": normal(heads, key_width)}


work, GATE = _recurrences.work(products=2), _recurrences.GATE
CORRECTNESS, ERRORS, BENCHMARKS = _recurrences.cases(own)
