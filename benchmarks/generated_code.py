"""How well the generated code uses the chip in the cycle model, and how long it takes to compile.

Cycles and pipe use are the model's estimates. Compile times are the least of a few, with the cache bypassed.
"""

import sys
import time
from typing import Any, NamedTuple

import numpy as np

import pypto

RUNS = 7


@pypto.jit
def add(x, y, out):
    out[:] = x + y


@pypto.jit
def softmax(x, out):
    out[:] = pypto.softmax(x, -1)


@pypto.jit
def gemm(a, b, out):
    out[:] = pypto.matmul(a, b, pypto.DT_FP32)


class Case(NamedTuple):
    kernel: Any
    shape: tuple[int, ...]
    hundredfold: tuple[int, ...]
    dtypes: tuple[type, ...]

    def arguments(self, shape):
        return [np.zeros(shape, dtype) for dtype in self.dtypes]


CASES = {
    "add, 16M f32": Case(add, (2**24,), (100 * 2**24,), (np.float32,) * 3),
    "softmax, 16384x1024 f32": Case(softmax, (16384, 1024), (1638400, 1024), (np.float32,) * 2),
    "GEMM, 4096^3 f16": Case(gemm, (4096, 4096), (40960, 40960), (np.float16, np.float16, np.float32)),
}


def report(what, value, met, target):
    print(f"  {what:<46}{value:>10}   target {target:<14}{'met' if met else 'MISSED'}")
    return met


def schedule(case):
    arguments, target = case.arguments(case.shape), pypto.Target()
    if case.kernel is gemm:
        profile = pypto.compile(gemm, *arguments, target=target).profile(*arguments)
        busy = profile.utilization["PIPE_M"]
        yield report(f"cube busy, of {profile.cycles:,} cycles", f"{busy:.0%}", busy >= 0.75, "at least 75%")
        return
    profile = pypto.compile(case.kernel, *arguments, target=target.replace(gm_rate=None)).profile(*arguments)
    pipe, busy = max(profile.utilization.items(), key=lambda item: item[1])
    moves = profile.gm_bytes / sum(argument.nbytes for argument in arguments)
    yield report("vector cores used", profile.cores, profile.cores == target.vector_cores, target.vector_cores)
    yield report("times that each byte moves", f"{moves:.2f}", moves == 1, 1)
    yield report(f"{pipe} busy, with the chip-wide GM limit off", f"{busy:.0%}", busy >= 0.85, "at least 85%")


def compile_seconds(case, shape):
    arguments = [np.lib.stride_tricks.as_strided(np.zeros(1, t), shape, [0] * len(shape)) for t in case.dtypes]
    start = time.process_time()
    pypto.compile(case.kernel.trace(*arguments))
    return time.process_time() - start


def compile_time(case):
    pairs = [(compile_seconds(case, case.shape), compile_seconds(case, case.hundredfold)) for _ in range(RUNS)]
    usual, large = map(min, zip(*pairs, strict=True))
    yield report("compile time", f"{usual:.3f} s", usual <= 0.2, "about 0.2 s")
    yield report("compile time for 100x the elements", f"{large / usual:.2f}x", large <= 1.2 * usual, "at most 1.2x")
    arguments = case.arguments([64] * len(case.shape))
    case.kernel(*arguments)
    before = case.kernel.compile_seconds
    case.kernel(*arguments)
    again = case.kernel.compile_seconds - before
    yield report("compile time in a second call", f"{again:.3f} s", again == 0, 0)


def main():
    met = []
    for name, case in CASES.items():
        print(name)
        met += [*schedule(case), *compile_time(case)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
