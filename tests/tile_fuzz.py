"""Fuzzes the scheduling passes and the race checker with random tile programs: `python tests/tile_fuzz.py COUNT`.

Each program is scheduled with random options for a random target. It must give its model's values with no hazard, and
the same result in every order of the pipes. Then some of its sync is deleted: if the order now matters, the checker
must say so, and a race that it reports must show in some order.
"""

import argparse
import sys
import time
import traceback
from collections import Counter
from random import Random

import numpy as np
from pipe_orders import order_matters
from sync_deletion import run_strictly, sync_groups
from tile_programs import SCALARS, TileProgram

from pypto.dialects import pto
from pypto.dialects.annotations import remarks_of
from pypto.driver.parsing import new_context, parse_module
from pypto.errors import CapacityError, HazardError, PyptoWarning
from pypto.lowering.allocate import AllocatePass
from pypto.lowering.insert_sync import InsertSyncPass
from pypto.lowering.multi_buffer import MultiBufferPass
from pypto.target import Target

PASSES = (MultiBufferPass(), AllocatePass(), InsertSyncPass())
MUTANTS = 3


def lowered(program, passes=PASSES, **target):
    module = parse_module(program.text, target=Target().replace(**target))
    for step in passes:
        step.apply(new_context(), module)
    module.verify()
    return module


def check_values(program, module, seed):
    choose = Random(seed).randrange
    for scalars in ([0] * SCALARS, [4] * SCALARS, *([choose(5) for _ in range(SCALARS)] for _ in range(2))):
        actual, expected = program.arguments(scalars), program.arguments(scalars)
        run_strictly(module, actual)
        program(*expected)
        np.testing.assert_array_equal(actual[:3], expected[:3])


def fuzz(seed):
    """Checks one program, and counts what it came across."""
    random = Random(seed)
    program = TileProgram(
        seed,
        statements=random.choice([3, 6, 10]),
        slots=random.choice([0, 0, 0, 2, 5, 12]),
        depth=random.choice([0, 1, 2, 2, 3]),
        stages=random.random() < 0.4,
    )
    passes = (
        MultiBufferPass(depth=random.choice([None, None, 1, 2, 3]), rotate_slots=random.random() < 0.8),
        AllocatePass(avoid_stalls=random.random() < 0.8),
        InsertSyncPass(),
    )
    target = {"event_ids": random.choice([1, 2, 3, 4, 8, 8]), "vec_bytes": random.choice([1024, 2048, 8192])}
    try:
        module = lowered(program, passes, **target)
    except CapacityError:
        return Counter(["too large for their target"])
    check_values(program, module, seed)
    scalars = [random.randint(1, 3) for _ in range(SCALARS)]
    assert not order_matters(module, scalars, random, orders=3), "the checker passed a race of the sync pass"
    counts = Counter(["scheduled", *["ran out of event ids"] * bool(remarks_of(module))])
    return counts + Counter(_check_mutant(program, module.clone(), scalars, random) for _ in range(MUTANTS))


def _check_mutant(program, module, scalars, random):
    """Deletes a flag pair or a barrier, or now and then a single end of a flag."""
    ends = [[op] for op in module.walk() if isinstance(op, pto.SetFlagOp | pto.WaitFlagOp)]
    for op in random.choice((random.random() < 0.8 and sync_groups(module)) or ends or [[]]):
        op.detach()
    try:
        run_strictly(module, program.arguments(scalars))
    except (HazardError, PyptoWarning) as report:
        if "race on" not in str(report):
            return "mutants reported for their flags"
        assert order_matters(module, scalars, random, orders=3000), f"no order reproduces this: {report}"
        return "races reported and reproduced"
    assert not order_matters(module, scalars, random, orders=10), "the checker missed a race"
    return "mutants passed by both"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, help="how many programs to check")
    parser.add_argument("--first", type=int, default=0, help="the seed of the first")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no program after this long")
    options = parser.parse_args()
    counts, start = Counter(), time.monotonic()
    for seed in range(options.first, options.first + options.count):
        if time.monotonic() - start > options.seconds:
            break
        try:
            counts += fuzz(seed)
        except Exception:
            counts["failed"] += 1
            print(f"seed {seed} failed\n{traceback.format_exc(limit=-2)}", flush=True)
    for what, count in counts.most_common():
        print(f"{count:>8,} {what}")
    return bool(counts["failed"])


if __name__ == "__main__":
    sys.exit(main())
