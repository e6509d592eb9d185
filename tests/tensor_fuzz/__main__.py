"""The long run, from the tests folder: python -m tensor_fuzz START STOP [--thorough] [--log FILE]

The log records each seed that is done, and a run skips those, so one that is stopped can be started again.
"""

import argparse
import dataclasses
import gc
import re
import sys
import time
from collections import Counter
from pathlib import Path

from pypto.driver.collector import collector_paused
from pypto.target import Target
from tensor_fuzz.checks import Trial
from tensor_fuzz.model import NearTie
from tensor_fuzz.programs import Program
from tensor_fuzz.shrinking import shrink


def smallest(program, failure, tries):
    """The simplest program found that fails in the same way, and its failure."""
    failures = [failure]

    def fails(smaller):
        found = Trial(smaller, 0).failure(like=failure)
        if is_same := found is not None and found.kind == failure.kind:
            failures.append(found)
        return is_same

    return shrink(program, fails, tries), failures[-1]


def report(seed, program, failure):
    preset = Target.get(program.target.name)
    changes = {key: value for key, value in dataclasses.asdict(program.target).items() if value != getattr(preset, key)}
    first = {}
    arguments = [
        f"{name} = {twin}"
        if (twin := first.setdefault(id(array), name)) != name
        else f"{name}: {array.dtype}{list(array.shape)}"
        for name, array in program.arguments.items()
    ]
    return (
        f"seed {seed} fails in {failure.way}, on {preset.name} {changes} with the options {failure.options}\n"
        f"n = {program.all_arguments['n'].tolist()}; {'; '.join(arguments)}\n{program.source}{failure.message}\n"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("start", type=int)
    parser.add_argument("stop", type=int)
    parser.add_argument("--thorough", action="store_true", help="change each option on its own")
    parser.add_argument("--only", default="", metavar="REGEX", help="skip the programs whose source does not match")
    parser.add_argument("--log", type=Path, help="where seeds and failures are recorded")
    parser.add_argument("--shrink", type=int, default=150, metavar="RUNS", help="to spend on each failure")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long")
    options = parser.parse_args()
    logged = options.log.read_text() if options.log and options.log.exists() else ""
    done = set(map(int, re.findall(r"(?m)^seed (\d+) (?:passes|is skipped)", logged)))
    counts, started = Counter(), time.monotonic()
    gc.freeze()
    for seed in (seed for seed in range(options.start, options.stop) if seed not in done):
        if time.monotonic() - started > options.seconds:
            break
        program = Program(seed)
        if not re.search(options.only, program.source, re.DOTALL):
            continue
        try:
            with collector_paused():
                failure = Trial(program, seed).failure(options.thorough)
            outcome = "failed" if failure else "passed"
            entry = report(seed, *smallest(program, failure, options.shrink)) if failure else f"seed {seed} passes"
        except NearTie:
            outcome, entry = "skipped", f"seed {seed} is skipped: it is too near a tie"
        counts[outcome] += 1
        if outcome == "failed":
            print(entry, flush=True)
        if options.log:
            with options.log.open("a") as log:
                print(entry, file=log)
    print(f"{dict(counts)} in {time.process_time():.0f} s of CPU")
    return int(counts["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
