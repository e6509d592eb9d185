"""Each operator's modelled time against its roofline. Every figure is an estimate of the cycle model.

The roofline is the longer of two times: the unmasked multiply-adds at the cube's peak, and the bytes that must cross
GM at its bandwidth. The share is that over the modelled cycles, which leave out the cost of launching.
"""

import argparse
import re
import sys
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from measuring import verdict

import pypto
from pypto import ops

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from operator_cases import Work, files, outputs_for

BUCKETS = {1024: "up to 1k", 4096: "up to 4k", 16384: "up to 16k", 65536: "up to 64k", 204800: "up to 200k"}


class Row(NamedTuple):
    time_us: float
    roofline_us: float
    limit: str
    share: float
    workspace_bytes: int


def measure(operator, file, case, target):
    arguments = case.arguments(filled=False)
    outputs = outputs_for(operator, arguments, np.zeros)
    with operator.prepare(outputs if len(outputs) > 1 else outputs[0], **arguments, target=target) as prepared:
        profile, workspace = prepared.profile(), prepared.workspace_bytes
    work = file.work(**arguments) if hasattr(file, "work") else Work()
    tensors = [value for value in (*outputs, *arguments.values()) if isinstance(value, np.ndarray)]
    bounds = {
        "cube": work.flops / 2 / target.peak_macs(np.dtype(work.dtype).itemsize),
        "GM": (sum(tensor.nbytes for tensor in tensors) if work.bytes is None else work.bytes) / target.gm_rate,
    }
    limit, cycles = max(bounds.items(), key=lambda bound: bound[1])
    return Row(profile.time_us, cycles / target.clock_mhz, limit, cycles / profile.cycles, workspace)


def show(case, row):
    goal = "" if case.goal is None else f"   goal {case.goal:.0%} {verdict(row.share >= case.goal)}"
    figures = f"{row.time_us:>12,.1f}{row.roofline_us:>13,.1f} {row.limit:<5}{row.share:>6.1%}"
    print(f"  {case.name:<56}{figures}{row.workspace_bytes / 2**20:>10.1f}{goal}", flush=True)


def show_mean(what, shares):
    print(f"  {f'geometric mean of {what} ({len(shares)})':<87}{geometric_mean(shares):>6.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for 'operator case' to match")
    parser.add_argument("--target", help="a preset's name")
    options = parser.parse_args()
    target, results = pypto.Target.get(options.target), []
    print(f"{f'Modelled for {target.name}':<58}{'time, us':>12}{'roofline, us':>13}{'share':>12}{'work, MiB':>10}")
    for name, file in files().items():
        cases = [case for case in file.BENCHMARKS if re.search(options.pattern, f"{name} {case.name}")]
        if not cases:
            continue
        print(name)
        rows = {}
        for case in cases:
            rows[case] = measure(ops.OPERATORS[name], file, case, target)
            show(case, rows[case])
        show_mean(name, [row.share for row in rows.values()])
        results += rows.items()
    if not results:
        parser.error(f"no case matches {options.pattern!r}")
    by_length = defaultdict(list)
    for case, row in sorted(results, key=lambda result: result[0].length or 0):
        if case.length is not None:
            by_length[next((b for most, b in BUCKETS.items() if case.length <= most), "over 200k")].append(row.share)
    print("all operators")
    for bucket, shares in by_length.items():
        show_mean(f"sequences of {bucket}", shares)
    show_mean("all cases", [row.share for _, row in results])
    return int(any(row.share < (case.goal or 0) for case, row in results))


if __name__ == "__main__":
    sys.exit(main())
