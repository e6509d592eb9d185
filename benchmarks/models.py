"""The model examples at their real sizes, and how compile time grows with the number of ops.

Each case runs in a process of its own, so that its peak memory is its own. Times are CPU seconds.
Name cases on the command line to run only those.
"""

from __future__ import annotations

import argparse
import importlib
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measuring import in_new_process, peak_bytes, timed, verdict

import pypto
from pypto import DT_FP32, DYNAMIC, Tensor

sys.path.insert(0, str(Path(__file__).parents[1] / "examples" / "models"))

MODELS = ("mla_prologue", "sparse_attention", "moe", "gated_delta_rule", "lstm")
COMPILE_SECONDS, RUN_SECONDS, PEAK_BYTES = 5, 60, 4e9
LAYERS, GROWTH, ALLOWED_GROWTH = 20, 10, 12
WIDTH = 128


class Measurement(NamedTuple):
    compile_seconds: float
    run_seconds: float
    peak_bytes: int
    error: float
    """Of the result that comes closest to its tolerance."""
    tolerance: float


def measure(name: str) -> Measurement:
    model = importlib.import_module(name).MODEL
    tensors = model.make_tensors(model.real)
    arguments = *vars(tensors).values(), model.real
    compiled, compile_seconds = timed(pypto.compile, model.kernel, *arguments)
    _, run_seconds = timed(compiled, *arguments)
    peak = peak_bytes()
    worst = max(model.compare(tensors, model.real), key=lambda each: each.error / (each.tolerance or 1e-30))
    return Measurement(compile_seconds, run_seconds, peak, worst.error, worst.tolerance)


@pypto.jit
def one_chain(
    x: Tensor[[DYNAMIC, WIDTH], DT_FP32], w: Tensor, out: Tensor[[DYNAMIC, WIDTH], DT_FP32], layers: int
) -> None:
    """Vector ops only, which fuse."""
    for row in pypto.loop(0, x.shape[0], 32):
        y = block = x[row : row + 32]
        for layer in range(layers):
            y = pypto.exp(y - pypto.amax(y, -1, keepdim=True)) * (1.0 + 1.0 / (layer + 1)) + block
        out[row:] = y


@pypto.jit
def many_stages(
    x: Tensor[[DYNAMIC, WIDTH], DT_FP32], w: Tensor, out: Tensor[[DYNAMIC, WIDTH], DT_FP32], layers: int
) -> None:
    """Cube and vector ops in turn, which do not fuse."""
    for row in pypto.loop(0, x.shape[0], 32):
        y = block = x[row : row + 32]
        for _ in range(layers):
            y = pypto.relu(y @ w) + block
        out[row:] = y


GROWING = {"one_chain": one_chain, "many_stages": many_stages}


def compile_seconds(name: str, layers: int) -> float:
    x, w = np.zeros((100, WIDTH), np.float32), np.zeros((WIDTH, WIDTH), np.float32)
    pypto.compile(GROWING[name], x, w, x.copy(), 1)  # What a process pays only once would flatter the ratio.
    return timed(pypto.compile, GROWING[name], x, w, x.copy(), layers)[1]


def report(line: str, met: bool) -> bool:
    print(f"{line}  {verdict(met)}", flush=True)
    return met


def report_model(name: str) -> bool:
    m = in_new_process(measure, name)
    return report(
        f"{name:<18}compile {m.compile_seconds:>4.1f} s of {COMPILE_SECONDS}"
        f"   run {m.run_seconds:>4.1f} s of {RUN_SECONDS}"
        f"   memory {m.peak_bytes / 1e9:.2f} GB of {PEAK_BYTES / 1e9:.0f}   error {m.error:.1e} of {m.tolerance:.1e}",
        m.compile_seconds <= COMPILE_SECONDS
        and m.run_seconds <= RUN_SECONDS
        and m.peak_bytes <= PEAK_BYTES
        and m.error <= m.tolerance,
    )


def report_growth(name: str) -> bool:
    short, long = (in_new_process(compile_seconds, name, layers) for layers in (LAYERS, LAYERS * GROWTH))
    return report(
        f"{name:<18}compile {short:.2f} s for {LAYERS} layers and {long:.2f} s for {LAYERS * GROWTH}:"
        f" {long / short:.1f}x of {ALLOWED_GROWTH}x",
        long <= ALLOWED_GROWTH * short,
    )


def main() -> int:
    cases = dict.fromkeys(MODELS, report_model) | dict.fromkeys(GROWING, report_growth)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(cases)}")
    names = parser.parse_args().cases or list(cases)
    if unknown := [name for name in names if name not in cases]:
        parser.error(f"there is no case {unknown[0]!r}; the cases are {', '.join(cases)}")
    outcomes = [cases[name](name) for name in names]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
