import numpy as np
from cases import _recurrences


def reference(**arguments):
    def step(at, state, q, k, v):
        state = (1 - 2.0 ** (-5 - np.arange(len(state))))[:, None, None] * state + k.swapaxes(1, 2) * v
        return q @ state, state

    return _recurrences.recurrence(step, **arguments)


work, GATE = _recurrences.work(products=2), _recurrences.GATE
CORRECTNESS, ERRORS, BENCHMARKS = _recurrences.cases(lambda *sizes: {})
