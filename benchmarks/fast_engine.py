"""The fast engine beside torch on the CPU, at the same thread count.

    python benchmarks/fast_engine.py [--threads N] [--only WORD] [--cpu-time] [speed] [compile] [call] [growth]

Times are the least of several warm runs, taken in turn with the peer's. Where torch has several plain ways to a
result, the fastest counts. Every result is compared with torch's.
"""

from __future__ import annotations

import argparse
import importlib.util
import itertools
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from kernels import add, matmul, softmax
from measuring import in_new_process, peak_bytes, verdict

import pypto
from pypto import ops

MOST_MEAN, MOST_SINGLE, MOST_COMPILE_SHARE, MOST_CALL, MOST_GROWTH = 1.0, 2.0, 0.5, 20, 12
_SEEDS = itertools.count()
_CPU_TIME = "BENCHMARK_CPU_TIME"
"""In the environment, so that it reaches new processes."""


@pypto.jit
def rms_norm(x: pypto.Tensor, gamma: pypto.Tensor, out: pypto.Tensor) -> None:
    out[:] = pypto.rms_norm(x, gamma, 1e-6)


@pypto.jit
def gelu(x: pypto.Tensor, out: pypto.Tensor) -> None:
    out[:] = x * 0.5 * (pypto.erf(x * 0.5**0.5) + 1.0)


def normal(*shape: int, dtype: Any = np.float32) -> Any:
    random = np.random.default_rng([*shape, next(_SEEDS)])
    if dtype == np.int8:
        return random.integers(-128, 128, shape, np.int8)
    return random.standard_normal(shape, np.float32).astype(dtype, copy=False)


class Case(NamedTuple):
    inputs: Callable[[int], list[Any]]
    """From a factor for the first axis. The output has the shape of the first."""
    kernel: Any
    """None stands for `ops.flash_attention`."""
    peers: Callable[..., Sequence[Callable[[], Any]]]
    """From torch, the inputs and an output."""
    output: Any = None
    """Its dtype, if that is not the first input's."""

    def arguments(self, scale: int = 8) -> list[Any]:
        inputs = self.inputs(scale)
        return [*inputs, np.zeros(inputs[0].shape, self.output or inputs[0].dtype)]

    def compile(self, arguments: Sequence[Any], **settings: Any) -> Callable[[], Any]:
        if self.kernel is None:
            os.environ["PYPTO_THREADS"] = str(settings.get("threads", 1))
            return ops.prepare_flash_attention(arguments[-1], *arguments[:-1], causal=False, backend="fast").run
        compiled = pypto.compile(self.kernel, *arguments, engine="fast", **settings)
        return lambda: compiled(*arguments)


def _softmaxes(torch: Any, x: Any, out: Any) -> list[Callable[[], Any]]:
    return [lambda: torch.softmax(x, -1, out=out), lambda: torch.softmax(x, -1)]


def _norms(torch: Any, x: Any, gamma: Any, out: Any) -> list[Callable[[], Any]]:
    def in_place() -> Any:
        mean = torch.linalg.vector_norm(x, dim=-1, keepdim=True).square_().div_(x.shape[-1])
        return torch.mul(x, mean.add_(1e-6).rsqrt_(), out=out).mul_(gamma)

    return [in_place, lambda: torch.nn.functional.rms_norm(x, gamma.shape, gamma, 1e-6)]


def _attentions(torch: Any, q: Any, k: Any, v: Any, out: Any) -> list[Callable[[], Any]]:
    attend = torch.nn.functional.scaled_dot_product_attention
    return [
        lambda: attend(q.float(), k.float(), v.float()).half(),
        lambda: (torch.softmax(q.float() * q.shape[-1] ** -0.5 @ k.float().mT, -1) @ v.float()).half(),
        lambda: attend(q, k, v),
    ]


CASES = {
    "add, 16M f32": Case(
        lambda n: [normal(n * 2**21) for _ in "xy"], add, lambda torch, x, y, out: [lambda: torch.add(x, y, out=out)]
    ),
    "softmax, 4096x1024 f32": Case(lambda n: [normal(n * 512, 1024)], softmax, _softmaxes),
    "softmax, 4096x1024 f16": Case(lambda n: [normal(n * 512, 1024, dtype=np.float16)], softmax, _softmaxes),
    "RMSNorm, 4096x4096 f32": Case(lambda n: [normal(n * 512, 4096), normal(4096)], rms_norm, _norms),
    "GELU, 4096x4096 f32": Case(
        lambda n: [normal(n * 512, 4096)], gelu, lambda torch, x, out: [lambda: torch.ops.aten.gelu.out(x, out=out)]
    ),
    "matmul, 2048^3 f16": Case(
        lambda n: [normal(rows, 2048, dtype=np.float16) for rows in (n * 256, 2048)],
        matmul,
        lambda torch, a, b, out: [lambda: torch.mm(a.float(), b.float(), out=out)],
        np.float32,
    ),
    "matmul, 2048^3 int8": Case(
        lambda n: [normal(rows, 2048, dtype=np.int8) for rows in (n * 256, 2048)],
        matmul,
        lambda torch, a, b, out: [lambda: torch._int_mm(a, b, out=out), lambda: (a.float() @ b.float()).int()],
        np.int32,
    ),
    "attention, 8x1024x128 f16": Case(
        lambda n: [normal(1, n, 1024, 128, dtype=np.float16) for _ in "qkv"], None, _attentions
    ),
}


def seconds(function: Callable[[], Any], calls: int = 1) -> float:
    clock = time.process_time if _CPU_TIME in os.environ else time.perf_counter
    start = clock()
    for _ in range(calls):
        function()
    return (clock() - start) / calls


def least_times(functions: Sequence[Callable[[], Any]], runs: int = 9, calls: int = 1) -> list[float]:
    """One that starts far behind the others is not run again."""
    times = [seconds(function, calls) for function in functions]
    for _ in range(runs):
        for number, function in enumerate(functions):
            if number == 0 or times[number] < 4 * min(times[1:]):
                times[number] = min(times[number], seconds(function, calls))
    return times


def speed(names: Sequence[str], threads: int) -> bool:
    import torch

    torch.set_num_threads(threads)
    triton = importlib.import_module("triton_peers") if importlib.util.find_spec("triton") else None
    print(f"\n{f'Warm, on {threads} thread(s)':<28}{'fast':>11}{'torch':>11}{'ratio':>8}" + "   Triton" * bool(triton))
    ratios = []
    for name in names:
        case = CASES[name]
        arguments = case.arguments()
        run, tensors = case.compile(arguments, threads=threads), [torch.from_numpy(x.copy()) for x in arguments]
        peers = case.peers(torch, *tensors)
        run()
        expected = peers[0]().numpy()
        tolerance = 2e-3 if expected.dtype == np.float16 else 1e-5 if expected.dtype == np.float32 else 0
        np.testing.assert_allclose(arguments[-1], expected, tolerance, tolerance * np.abs(expected).max())
        ours, *theirs = least_times([run, *peers])
        ratios.append(ours / min(theirs))
        line = f"{name:<28}{ours * 1e3:>8.2f} ms{min(theirs) * 1e3:>8.2f} ms{ratios[-1]:>7.2f}x"
        if triton and (peer := triton.PEERS.get(name.partition(",")[0])):
            line += f"{seconds(lambda: peer(*tensors)) * 1e3:>9.0f} ms"  # noqa: B023
            np.testing.assert_allclose(
                tensors[-1].numpy(), arguments[-1], tolerance, tolerance * np.abs(expected).max()
            )
        print(line, flush=True)
    mean = statistics.geometric_mean(ratios)
    is_met = mean <= MOST_MEAN and max(ratios) <= MOST_SINGLE
    print(f"geometric mean {mean:.2f}x ({MOST_MEAN}x), worst {max(ratios):.2f}x ({MOST_SINGLE}x): {verdict(is_met)}")
    return is_met


def _compile_times(name: str, cache: str) -> tuple[float, float, float]:
    """Of tracing and lowering; of loading the engine and LLVM, once in a process; and of generating code."""
    os.environ["PYPTO_CACHE_DIR"] = cache
    case, cpu = CASES[name], time.process_time
    arguments, start = case.arguments(), cpu()
    from pypto.backend.fast import FastEngine, native

    native.host_machine()
    loading, spent, plain = cpu() - start, [], FastEngine.__init__

    def timed(*args: Any) -> None:
        start = cpu()
        plain(*args)
        spent.append(cpu() - start)

    FastEngine.__init__ = timed
    start = cpu()
    run = case.compile(arguments, threads=1, checks=False)
    compiling = cpu() - start - sum(spent)
    run()
    return compiling, loading, sum(spent)


def compile_share(names: Sequence[str], threads: int) -> bool:
    print(f"\n{'In a new process':<28}{'compile':>11}{'code, cold':>19}{'code, from disk':>19}")
    shares = []
    for name in names:
        with tempfile.TemporaryDirectory() as cache:
            (first, loading, cold), (second, _, warm) = (in_new_process(_compile_times, name, cache) for _ in range(2))
        compiling = min(first, second)
        shares.append((cold / compiling, warm / compiling))
        columns = "".join(f"{spent * 1e3:>9.0f} ms{spent / compiling:>6.2f}x" for spent in (cold, warm))
        print(f"{name:<28}{compiling * 1e3:>8.0f} ms{columns}", flush=True)
    cold, warm = np.max(shares, axis=0)
    print(f"target {MOST_COMPILE_SHARE}x: cold {verdict(cold <= MOST_COMPILE_SHARE)}, ", end="")
    print(
        f"from disk {verdict(warm <= MOST_COMPILE_SHARE)}; importing the engine and LLVM takes {loading * 1e3:.0f} ms"
    )
    return bool(cold <= MOST_COMPILE_SHARE)


def tiny_call(names: Sequence[str], threads: int) -> bool:
    import torch

    torch.set_num_threads(threads)
    arrays = [normal(16, 16) for _ in range(3)]
    x, y, out = tensors = [torch.from_numpy(array) for array in arrays]
    os.environ |= {"PYPTO_ENGINE": "fast", "PYPTO_THREADS": str(threads)}
    compiled = pypto.compile(add, *arrays)
    calls = {
        "compiled, arrays": lambda: compiled(*arrays),
        "compiled, tensors": lambda: compiled(*tensors),
        "through jit, arrays": lambda: add(*arrays),
    }
    print(f"\n{'A call on 16x16':<28}{'fast':>11}{'torch':>11}{'ratio':>8}")
    all_met = True
    for label, call in calls.items():
        ours, *theirs = least_times([call, lambda: torch.add(x, y, out=out), lambda: x + y], runs=30, calls=200)
        ratio = ours / min(theirs)
        all_met &= ratio <= MOST_CALL
        print(f"{label:<28}{ours * 1e6:>8.1f} us{min(theirs) * 1e6:>8.2f} us{ratio:>7.1f}x", end="")
        print(f"  target {MOST_CALL}x: {verdict(ratio <= MOST_CALL)}")
    return all_met


def _costs(name: str, scale: int, threads: int) -> tuple[float, float, float]:
    """The first call with its checks, a warm call, and the memory that the arguments and the calls add."""
    CASES[name].compile(CASES[name].arguments(1), threads=threads)()
    before = peak_bytes()
    run = CASES[name].compile(CASES[name].arguments(scale), threads=threads)
    return seconds(run), min(seconds(run) for _ in range(5)), peak_bytes() - before


def growth(names: Sequence[str], threads: int) -> bool:
    print(f"\n{'At ten times the size':<28}{'first call':>22}{'warm':>22}{'memory':>20}")
    ratios = []
    for name in names:
        small, large = (np.array(in_new_process(_costs, name, scale, threads)) for scale in (8, 80))
        ratios += list(large / small)
        first, warm, memory = large / small
        print(f"{name:<28}{large[0] * 1e3:>12.0f} ms{first:>6.1f}x{large[1] * 1e3:>12.1f} ms{warm:>6.1f}x", end="")
        print(f"{large[2] / 1e6:>10.0f} MB{memory:>6.1f}x", flush=True)
    print(f"linear, to within {MOST_GROWTH}x: {verdict(max(ratios) <= MOST_GROWTH)}")
    return max(ratios) <= MOST_GROWTH


PARTS = {"speed": speed, "compile": compile_share, "call": tiny_call, "growth": growth}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--only", default="", metavar="WORD", help="the cases with this word in their names")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, and one thread")
    options = parser.parse_args()
    names = [name for name in CASES if options.only.lower() in name.lower()]
    if not names or not set(options.parts) <= PARTS.keys():
        parser.error(f"the parts are {', '.join(PARTS)}, and the cases {'; '.join(CASES)}")
    if options.cpu_time:
        os.environ[_CPU_TIME] = "1"
    return int(not all([PARTS[part](names, options.threads) for part in options.parts or PARTS]))


if __name__ == "__main__":
    sys.exit(main())
