"""The simulator, with every check on, against whole-array NumPy on one thread.

Each case runs in a process of its own, so that its peak memory is its own. Times are the least of a few runs.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from kernels import add, matmul, softmax
from measuring import in_new_process, peak_bytes, timed, verdict
from threadpoolctl import threadpool_limits

import pypto

MB = 1e6
SPARE_MEMORY = 300 * MB
RUNS = 5


def numpy_softmax(x: Any, out: Any) -> None:
    np.exp(np.subtract(x, x.max(-1, keepdims=True), out=out), out=out)
    out /= out.sum(-1, keepdims=True)


def numpy_matmul(a: Any, b: Any, out: Any) -> None:
    np.matmul(a.astype(np.float32), b.astype(np.float32), out=out)


class Case(NamedTuple):
    kernel: Any
    peer: Callable[..., Any]
    shape: tuple[int, ...]
    input_dtypes: tuple[type, ...]
    target: float


CASES = {
    "add, 16M f32": Case(add, np.add, (2**24,), (np.float32, np.float32), 30),
    "softmax, 4096x1024 f32": Case(softmax, numpy_softmax, (4096, 1024), (np.float32,), 10),
    "matmul, 2048^3 f16": Case(matmul, numpy_matmul, (2048, 2048), (np.float16, np.float16), 6),
}


def measure(name: str) -> tuple[float, float, float, float]:
    """The simulator's time, NumPy's, the process's peak memory, and the size of the arguments."""
    case, random = CASES[name], np.random.default_rng(0)
    inputs = [random.standard_normal(case.shape, np.float32).astype(dtype, copy=False) for dtype in case.input_dtypes]
    out = np.empty(case.shape, np.float32)
    compiled = pypto.compile(case.kernel, *inputs, out)
    compiled(*inputs, out)
    peak = peak_bytes()
    expected = np.empty_like(out)
    with threadpool_limits(1):
        times = [(timed(compiled, *inputs, out)[1], timed(case.peer, *inputs, expected)[1]) for _ in range(RUNS)]
    np.testing.assert_allclose(out, expected, rtol=1e-4, atol=1e-5 * np.abs(expected).max())
    simulated, native = map(min, zip(*times, strict=True))
    return simulated, native, peak, sum(array.nbytes for array in (*inputs, out))


def main() -> int:
    all_met = True
    print(f"{'':<24}{'simulator':>11}{'NumPy':>10}{'ratio':>8}{'target':>8}{'memory':>10}{'target':>9}")
    for name, case in CASES.items():
        simulated, native, peak, argument_bytes = in_new_process(measure, name)
        allowed = 2 * argument_bytes + SPARE_MEMORY
        met = simulated <= case.target * native and peak < allowed
        all_met &= met
        print(
            f"{name:<24}{simulated * 1e3:>8.0f} ms{native * 1e3:>7.1f} ms{simulated / native:>7.1f}x{case.target:>7}x"
            f"{peak / MB:>7.0f} MB{allowed / MB:>6.0f} MB  {verdict(met)}"
        )
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
