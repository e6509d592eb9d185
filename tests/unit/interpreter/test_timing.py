"""The cycle model's pipes, on programs small enough to work out by hand."""

import numpy as np
import pytest
from tile_kernels import IDEAL, Kernel, numbers

SHAPE, BYTES = (8, 1024), 32768
LOAD, ADD, STARTUP, STORE = BYTES / 128, 2 * BYTES / 256, 24, BYTES / 64


def load_add_store(target=IDEAL):
    k = Kernel(target, synced=False)
    x = k.load(numbers(SHAPE), name="x")
    k.flag("MTE2", "V")
    k.load(numbers(SHAPE))
    k.op("tadd", [x, x], x)
    k.flag("V", "MTE3")
    k.store(x)
    return k


def test_dependent_work_adds_up_and_independent_work_overlaps():
    profile, total = load_add_store().run(), LOAD + ADD + STARTUP + STORE
    assert (profile.cycles, profile.gm_bytes, profile.peak_bytes["vec"]) == (total, 3 * BYTES, 2 * BYTES)
    assert profile.time_us == pytest.approx(IDEAL.launch_us + total / 1850)
    assert profile.utilization["PIPE_MTE2"] == pytest.approx(2 * LOAD / total)
    assert profile.utilization["PIPE_M"] == 0
    assert profile.pipe_cycles["vector"]["PIPE_V"] == ADD + STARTUP


@pytest.mark.parametrize("barriers", [False, True])
def test_an_unbroken_run_of_vector_instructions_starts_up_once(barriers):
    k = Kernel(IDEAL, synced=barriers)
    x = k.tile(SHAPE)
    for _ in range(3):
        k.op("tadd", [x, x], k.tile(SHAPE))
    assert k.run().cycles == 3 * ADD + (3 if barriers else 1) * STARTUP


@pytest.mark.parametrize("blocks,turns", [(48, 1), (49, 2), (97, 3)])
def test_blocks_beyond_the_cores_take_turns(blocks, turns):
    k = Kernel(IDEAL)
    k.load(numbers(SHAPE))
    profile = k.run(blocks)
    assert (profile.cycles, profile.gm_bytes, profile.cores) == (turns * LOAD, blocks * BYTES, 48)


def test_a_trace_has_each_instruction_and_why_it_waited():
    profile = load_add_store().run()
    trace, names = profile.trace, [site.name for site in profile.sites]
    assert [names[site] for site in trace.site] == ["pto.tload", "pto.tload", "pto.tadd", "pto.tstore"]
    assert trace.start.tolist() == [0, LOAD, LOAD, LOAD + ADD + STARTUP]
    assert trace.waited.tolist() == [0, 0, LOAD, LOAD + ADD + STARTUP]
    assert [names[site] if site >= 0 else None for site in trace.cause] == [None, None, *["pto.wait_flag"] * 2]
    assert trace.footprints[trace.tiles[0]] == (("vec", 0, BYTES, "x", True),)
    assert (trace.cores, trace.launches) == (("vector 0",), (("kernel", 0, profile.cycles),))
    assert np.sum(trace.gm_bytes) == profile.gm_bytes
