"""The cycle model against times that others measured on devices.

    python benchmarks/model_fit.py [--refit]

`--refit` also fits the free parameters afresh, and predicts each row from a fit that leaves it out.
"""

from __future__ import annotations

import argparse
import itertools
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from experts import ROWS, Row, f1, g1, g3
from measuring import verdict

from pypto import Target
from pypto.dialects.annotations import set_target
from pypto.driver.parsing import parse_module
from pypto.interpreter import Profile, Simulator

MEDIAN_ERROR, WORST_ERROR = 0.10, 0.25
PRESETS = {"A3": "910c4", "910B": "910b1", "910B1": "910b1", "910B2": "910b2", "910B3": "910b3", "A5": "950pr"}
FITTED = {"gm_rate": (0.9, 1, 1.1), "miss_rate": (0.8, 1, 1.25), "l2_write_rate": (0.7, 1, 1.4)}
LAUNCH_FACTORS = (0.6, 0.8, 1, 1.2, 1.4)
"""What `--refit` multiplies the presets by."""
BUSY_PIPES = ("PIPE_M", "PIPE_MTE1", "PIPE_MTE2", "PIPE_FIX")


def _rows(family: str, chip: str, program: partial, times: dict[tuple[int, ...], float]) -> list[Row]:
    return [Row(family, "x".join(map(str, shape)), partial(program, *shape), chip, (t,)) for shape, t in times.items()]


HELD_OUT = (
    *_rows("F2", "910B2", partial(f1), {(n, n): t for n, t in [(1024, 20.96), (4096, 88.9), (8192, 292.63)]}),
    *_rows("F2", "910B2", partial(f1), {(32768, 32768): 3262.6}),
    *_rows("F3", "A3", partial(f1), {(1024, 1024): 21, (4096, 4096): 105, (8192, 8192): 239}),
    *_rows(
        "C1",
        "A3",
        partial(g1, b="nz", out="f16"),
        {(1536, 1536, 1152): 32.2, (4608, 4608, 3456): 470.9, (6144, 6144, 4608): 1097.9},
    ),
    *_rows(
        "G4",
        "910B1",
        partial(g3, element="i8"),
        {(512, 4096, 1024): 33.26, (1024, 4096, 1024): 42.66, (128, 16384, 2048): 53.77},
    ),
)
"""Rows that no parameter was fitted to. Their programs are not published in full, so the nearest of ours stands in:
F1 for the attention of F2 and F3, G1 on the unfolded input for the convolution C1, and G3 without an epilogue for G4.
The times are from pto-isa @3186c38 (F2, F3, C1) and CATLASS @0dfcf9d (G4)."""

ON_A5 = _rows(
    "G5",
    "A5",
    partial(g3, out="f32", cores=32, tile=(256, 256, 128)),
    {
        (1024, 1024, 1024): 14.95,
        (2048, 2048, 256): 11.95,
        (2208, 2048, 512): 22.07,
        (1024, 2368, 512): 16.02,
        (1024, 2368, 2048): 45.88,
        (2048, 2038, 256): 19.09,
    },
)
"""From CATLASS too, with G3 on 32 cores standing in. They set A5's launch cost and its lack of contention."""


def profiler(row: Row) -> Callable[..., Profile]:
    """Profiles a row's program, with some of its chip's parameters scaled."""
    expert, chip = row.program(), Target.get(PRESETS[row.chip])
    module, arguments = parse_module(expert.text), expert.zeros()

    def profile(**factors: float) -> Profile:
        set_target(module, chip.replace(**{name: getattr(chip, name) * by for name, by in factors.items()}))
        return Simulator(module).profile(arguments, block_dim=expert.block_dim)

    return profile


def summary(errors: Sequence[float]) -> str:
    sizes = [abs(error) for error in errors]
    return f"median error {statistics.median(sizes):.1%}, worst {max(sizes):.1%}"


def compare(rows: Sequence[Row]) -> list[float]:
    print(f"{'':56} {'model':>8} {'device':>8} {'error':>6}")
    errors = []
    for row in rows:
        profile = profiler(row)()
        errors.append(profile.time_us / row.time_us - 1)
        print(f"{row.family} {row.case:53} {profile.time_us:8.1f} {row.time_us:8.1f} {errors[-1]:+6.0%}")
        for pipe, published in zip(BUSY_PIPES, row.busy or (), strict=False):
            busy = 100 * profile.pipe_cycles["cube"][pipe] / profile.target.clock_mhz / profile.time_us
            print(f"     {pipe + ' busy, % of the time':51} {busy:8.1f} {published:8.1f}")
    return errors


def refit() -> None:
    """Least squares on the logarithms of the times, over a grid around the presets."""
    grid = [dict(zip(FITTED, factors, strict=True)) for factors in itertools.product(*FITTED.values())]
    launches = Target().launch_us * np.array(LAUNCH_FACTORS)
    errors = []
    for row in ROWS:
        profile = profiler(row)
        kernels = [(p := profile(**factors)).cycles / p.target.clock_mhz for factors in grid]
        errors.append(np.log(np.add.outer(kernels, launches).ravel() / row.time_us))
    squares = np.square(errors)
    point, launch = divmod(int(squares.sum(axis=0).argmin()), len(launches))
    best = [f"{name} {getattr(Target(), name) * by:.0f}" for name, by in grid[point].items()]
    print(f"the best of {squares.shape[1]} points: {', '.join(best)}, launch_us {launches[launch]:.1f}")
    families = np.array([row.family for row in ROWS])
    for name, labels in (("row", np.arange(len(ROWS))), ("whole family", families)):
        chosen = [squares[labels != label].sum(axis=0).argmin() for label in labels]
        left_out = [np.expm1(row[column]) for row, column in zip(errors, chosen, strict=True)]
        print(f"each {name}, by the best point without it: {summary(left_out)}")


def speed() -> None:
    for name, expert in (("G1, 6144x6144x6144", g1(6144, 6144, 6144)), ("F1, 32768x32768", f1(32768, 32768))):
        kernel, arguments, start = expert.compile(), expert.zeros(), time.process_time()
        profile = kernel.profile(*arguments, block_dim=expert.block_dim)
        seconds, steps = time.process_time() - start, sum(site.count for site in profile.sites)
        print(f"{name}: {steps:,} instructions and flags profiled in {seconds:.1f} s")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--refit", action="store_true")
    options = parser.parse_args()
    print("Microseconds. The model's are estimates.\n\nThe rows that the model is fitted to")
    errors = compare(ROWS)
    sizes = [abs(error) for error in errors]
    met = statistics.median(sizes) <= MEDIAN_ERROR and max(sizes) <= WORST_ERROR
    print(f"{summary(errors)} (targets {MEDIAN_ERROR:.0%} and {WORST_ERROR:.0%}: {verdict(met)})\n")
    if options.refit:
        refit()
    print("\nOther rows, with programs that only stand in for the measured ones")
    print(summary(compare(HELD_OUT)), end="\n\nThe rows that the A5 presets are set by\n")
    print(summary(compare(ON_A5)), end="\n\n")
    speed()
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
