"""Seeded random kernels, judged by slow and obvious models of order, bytes and poison."""

import random
import re

import numpy as np
import pytest
from tile_kernels import Kernel, numbers

from pypto.errors import HazardError, UninitializedError

SEEDS = range(20)
PIPES = ["MTE2", "V", "MTE3"]


def cells(layout, shape, valid):
    """The offset of each valid element of an f16 tile."""
    (rows, cols), (r, c) = shape, np.indices(valid)
    return {
        "nd": r * cols + c,
        "nz": (c // 16 * (rows // 16) + r // 16) * 256 + r % 16 * 16 + c % 16,
        "zn": (r // 16 * (cols // 16) + c // 16) * 256 + c % 16 * 16 + r % 16,
    }[layout]


def random_place(rng, layouts):
    shape = rng.choice([16, 32]), rng.choice([16, 32])
    valid = tuple(rng.choice([size, size, rng.randint(1, size)]) for size in shape)
    layout, at = rng.choice(layouts), rng.choice([0, 0, 32, 512, 1024])
    return shape, valid, layout, at, at // 2 + cells(layout, shape, valid)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("space,layouts", [("vec", ["nd"]), ("mat", ["nd", "nz", "zn"])])
def test_overlapping_tiles_give_the_bytes_and_poison_of_a_flat_memory(seed, space, layouts):
    rng, k, memory, stores = random.Random(seed), Kernel(), np.full(2048, np.nan, "e"), []
    for step in range(10):
        shape, valid, layout, at, offsets = random_place(rng, layouts)
        if step < 3 or rng.random() < 0.5:
            memory[offsets] = values = numbers(valid, "e", -999, 999, seed=step)
            k.load(values, shape, space, at=at, layout=layout)
        elif layout != "zn" and (step == 9 or not np.isnan(memory[offsets]).any()):
            stores.append((k.store(k.tile(shape, "e", space, valid=valid, at=at, layout=layout)), memory[offsets]))
    if unwritten := stores and np.isnan(stores[-1][1]).sum():
        with pytest.raises(UninitializedError, match=f"in {unwritten} of"):
            k.run()
    else:
        k.run()
    for result, expected in stores:
        np.testing.assert_array_equal(np.where(np.isnan(expected), np.nan, result), expected)


@pytest.mark.filterwarnings("ignore::pypto.errors.PyptoWarning")
@pytest.mark.parametrize("seed", SEEDS)
def test_the_first_race_is_the_first_that_a_graph_of_the_flags_has(seed):
    rng, k = random.Random(seed), Kernel(synced=False)
    issued, complete = ({pipe: set() for pipe in PIPES} for _ in range(2))
    accesses, races = [], []
    while not races:
        for _ in range(rng.randint(2, 9)):
            source, destination = rng.choice(PIPES), rng.choice(PIPES)
            complete[destination] |= issued[source] | complete[source]
            k.add(f"pto.barrier <PIPE_{source}>") if source == destination else k.flag(source, destination)
        pipe, (shape, valid, _, at, offsets) = rng.choice(PIPES), random_place(rng, ["nd"])
        tile = k.tile(shape, "e", valid=valid, at=at)
        if pipe == "MTE2":
            k.op("tload", [k.window(k.argument(numbers(valid, "e")), valid)], tile)
        else:
            k.store(tile) if pipe == "MTE3" else k.op("texpands", [k.constant(1.0, "f16")], tile)
        line, touched = len(k.lines) + 1, set(offsets.flat)
        for earlier, other_pipe, others in accesses:
            if touched & others and not pipe == other_pipe == "MTE3" and earlier not in complete[pipe]:
                races.append(earlier)
        accesses.append((line, pipe, touched))
        issued[pipe].add(line)
    with pytest.raises(HazardError) as caught:
        k.run()
    assert caught.value.location.line == line
    assert int(re.search(r"first: \S+ at kernel.pto:(\d+)", str(caught.value))[1]) in races
