"""How well the generated code uses the chip in the cycle model, and how long it takes to compile.

A vector kernel's bound is the longer of two times: its arguments' bytes at GM bandwidth, and its vector instructions
on all cores at their streaming rates, with no start-up. Cycles and pipe use are the model's estimates.
Compile times are the least of a few, with the cache bypassed.
"""

import sys
import time
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from kernels import add, matmul, softmax
from measuring import verdict

import pypto
from pypto.dialects import pto

RUNS = 7


def in_fp32(function):
    def kernel(x, y, gain, out):
        x, y, gain = (pypto.cast(tensor, pypto.DT_FP32) for tensor in (x, y, gain))
        out[:] = pypto.cast(function(x, y, gain), out.dtype)

    return kernel


def layer_norm(x, y, gain):
    centred = x - pypto.mean(x, -1, keepdim=True)
    return centred * pypto.rsqrt(pypto.mean(centred * centred, -1, keepdim=True) + 1e-5) * gain + gain


VECTOR_KERNELS = {
    "a x + y": (3, lambda x, y, gain: 2.0 * x + y),
    "SwiGLU": (3, lambda x, y, gain: x * pypto.sigmoid(x) * y),
    "GELU by tanh": (2, lambda x, y, gain: 0.5 * x * (1.0 + pypto.tanh(0.7978846 * (x + 0.044715 * x * x * x)))),
    "softmax": (2, lambda x, y, gain: pypto.softmax(x, -1)),
    "RMSNorm": (2, lambda x, y, gain: pypto.rms_norm(x, gain)),
    "add and RMSNorm": (3, lambda x, y, gain: pypto.rms_norm(x + y, gain)),
    "LayerNorm": (2, layer_norm),
}
"""How many whole tensors each must read and write, and its formula."""
VECTOR_SHAPES = [((32768, 1024), np.float32), ((16384, 4096), np.float16), ((8192, 7168), ml_dtypes.bfloat16)]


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
    "GEMM, 4096^3 f16": Case(matmul, (4096, 4096), (40960, 40960), (np.float16, np.float16, np.float32)),
}


def report(what, value, met, target):
    print(f"  {what:<46}{value:>10}   target {target:<14}{verdict(met)}")
    return met


def schedule(case):
    arguments, target = case.arguments(case.shape), pypto.Target()
    if case.kernel is matmul:
        profile = pypto.compile(matmul, *arguments, target=target).profile(*arguments)
        busy = profile.utilization["PIPE_M"]
        yield report(f"cube busy, of {profile.cycles:,} cycles", f"{busy:.0%}", busy >= 0.75, "at least 75%")
        return
    profile = pypto.compile(case.kernel, *arguments, target=target.replace(gm_rate=None)).profile(*arguments)
    pipe, busy = max(profile.utilization.items(), key=lambda item: item[1])
    moves = profile.gm_bytes / sum(argument.nbytes for argument in arguments)
    yield report("vector cores used", profile.cores, profile.cores == target.vector_cores, target.vector_cores)
    yield report("times that each byte moves", f"{moves:.2f}", moves == 1, 1)
    yield report(f"{pipe} busy, with the chip-wide GM limit off", f"{busy:.0%}", busy >= 0.85, "at least 85%")


def streaming_cycles(profile):
    """On the average core."""

    def full(tile):
        type = pto.tile_type(tile)
        return [size if valid is None else valid for valid, size in zip(type.valid, type.shape, strict=True)]

    work = 0
    for site in profile.sites:
        if site.pipe == "PIPE_V" and isinstance(site.op, pto.Instruction):
            rows, cols, *_ = site.op.work(full)
            work += site.op.cycles(profile.target, full).work * site.vector_ops / (rows * cols)
    return work / profile.target.vector_cores


def against_bound(tensors, function):
    for shape, dtype in VECTOR_SHAPES:
        arguments = [np.zeros(size, dtype) for size in (shape, shape, shape[-1], shape)]
        profile = pypto.compile(in_fp32(function), *arguments).profile(*arguments)
        bounds = {"GM": tensors * arguments[0].nbytes / profile.target.gm_rate, "vector": streaming_cycles(profile)}
        limit, bound = max(bounds.items(), key=lambda item: item[1])
        ratio, label = profile.cycles / bound, f"{shape[0]}x{shape[1]} {np.dtype(dtype).name}"
        yield report(f"{label}, over its {limit} bound", f"{ratio:.2f}x", ratio <= 1.1, "at most 1.1x")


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
    for name, (tensors, function) in VECTOR_KERNELS.items():
        print(name)
        met += against_bound(tensors, function)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
