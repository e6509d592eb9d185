"""The cycle model, on programs small enough to work out by hand."""

import numpy as np
import pytest
from tile_kernels import Kernel, numbers

from pypto.target import Target

SHAPE, BYTES = (8, 1024), 32768
LOAD, ADD, STARTUP, STORE = BYTES / 85, 2 * BYTES / 256, 24, BYTES / 64


def test_dependent_work_adds_up_and_independent_work_overlaps():
    k = Kernel(synced=False)
    x = k.load(numbers(SHAPE))
    k.flag("MTE2", "V")
    k.load(numbers(SHAPE))
    k.op("tadd", [x, x], x)
    k.flag("V", "MTE3")
    k.store(x)
    profile, total = k.run(), LOAD + ADD + STARTUP + STORE
    assert (profile.cycles, profile.gm_bytes, profile.peak_bytes["vec"]) == (round(total), 3 * BYTES, 2 * BYTES)
    assert profile.time_us == pytest.approx(8 + total / 1850)
    assert profile.utilization["PIPE_MTE2"] == pytest.approx(2 * LOAD / total)
    assert profile.utilization["PIPE_M"] == 0
    assert "Estimates" in str(profile) and "PIPE_MTE3" in str(profile)


@pytest.mark.parametrize("barriers", [False, True])
def test_an_unbroken_run_of_vector_instructions_starts_up_once(barriers):
    k = Kernel(synced=barriers)
    x = k.tile(SHAPE)
    for _ in range(3):
        k.op("tadd", [x, x], k.tile(SHAPE))
    assert k.run().cycles == 3 * ADD + (3 if barriers else 1) * STARTUP


@pytest.mark.parametrize(
    "blocks,step,gm_rate,cycles",
    [(48, 8, 800, 48 * BYTES / 800), (48, 0, 800, LOAD), (48, 8, None, LOAD), (49, 8, None, 2 * LOAD)],
    ids=["distinct bytes", "repeats hit the cache", "no limit", "more blocks than cores"],
)
def test_cores_share_gm(blocks, step, gm_rate, cycles):
    k = Kernel(Target().replace(gm_rate=gm_rate))
    window = k.window(k.argument(np.zeros((8 * blocks, 1024), "f")), SHAPE, offsets=(k.block_times(step), 0))
    k.op("tload", [window], k.tile(SHAPE))
    profile = k.run(blocks)
    assert (profile.cycles, profile.gm_bytes, profile.cores) == (round(cycles), blocks * BYTES, 48)
