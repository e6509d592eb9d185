"""The cycle model's pipes, on programs small enough to work out by hand."""

import model_fit
import numpy as np
import pytest
from tile_kernels import IDEAL, Kernel, numbers, tile_type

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


def test_the_scalar_unit_issues_in_order():
    def cycles(issue_cycles, waits):
        k = Kernel(IDEAL.replace(issue_cycles=issue_cycles), synced=False)
        k.load(numbers(SHAPE))
        k.flag("MTE2", waits)
        k.block_times(3)
        k.op("tadd", [x := k.tile(SHAPE), x], x)
        return k.profile().cycles

    assert cycles(0, waits="M") == ADD + STARTUP
    assert cycles(0, waits="S") == LOAD + ADD + STARTUP
    assert cycles(10, waits="M") == 5 * 10 + ADD + STARTUP


@pytest.mark.parametrize("by_unit_flag", [False, True])
def test_a_store_overlaps_its_product_by_the_unit_flag(by_unit_flag):
    k = Kernel(IDEAL, synced=False)
    factors, acc = [k.tile((128, 128), "e", space) for space in ("left", "right")], k.tile((128, 128), "f", "acc")
    k.op("tmatmul", factors, acc, "accPhase = #pto<acc_phase final>" * by_unit_flag)
    if not by_unit_flag:
        k.flag("M", "FIX")
    k.store(acc, attributes="stPhase = #pto<st_phase final>" * by_unit_flag)
    product, store = 12 + 8**3, 128 * 128 * 4 / 64
    assert (k.profile().cycles, k.profile().macs) == (store if by_unit_flag else product + store, 128**3)


def test_a_product_is_not_busy_while_the_unit_flag_holds_it_back():
    k = Kernel(IDEAL, synced=False)
    factors, acc = [k.tile((128, 128), "e", space) for space in ("left", "right")], k.tile((128, 128), "f", "acc")
    for _ in range(2):
        k.op("tmatmul", factors, acc, "accPhase = #pto<acc_phase final>")
        k.store(acc, attributes="stPhase = #pto<st_phase final>")
    assert k.profile().pipe_cycles["cube"]["PIPE_M"] == 2 * (12 + 8**3)


def test_a_token_passes_time_between_pipes():
    k = Kernel(IDEAL.replace(arch="a5"), synced=False)
    x = k.tile(SHAPE)
    for role, work in (("TLOAD", lambda: k.load(numbers(SHAPE))), ("TVEC", lambda: k.op("tadd", [x, x], x))):
        k.add(f"pto.get_buf[#pto.pipe_event_type<{role}>, 0]")
        work()
        k.add(f"pto.rls_buf[#pto.pipe_event_type<{role}>, 0]")
    assert k.profile().cycles == LOAD + ADD + STARTUP


def test_a_barrier_over_all_cores_waits_for_the_slowest():
    k = Kernel(IDEAL.replace(cross_core_cycles=100), synced=False)
    x = k.tile(SHAPE)
    k.add(f"scf.for %i = {k.constant(0)} to {k.block_times(1)} step {k.constant(1)} {{")
    k.op("tadd", [x, x], x)
    k.add("}", "pto.syncall")
    k.load(numbers(SHAPE))
    trace = k.profile(3).trace
    assert trace.start[-3:].tolist() == [2 * ADD + STARTUP + 100] * 3


def test_a_resized_tile_costs_by_its_new_region():
    k = Kernel(IDEAL, synced=False)
    x = k.tile(SHAPE, dynamic=True)
    k.op("tadd", [x, x], x)
    k.add(f"pto.set_validshape {x}, {k.constant(2)}, {k.constant(1024)} : {x.type}")
    k.op("tadd", [x, x], x)
    assert k.profile().cycles == ADD + ADD / 4 + STARTUP


@pytest.mark.parametrize("slots,cycles", [(1, 3 * (64 + 32 + 2 * 100) - 100), (4, 3 * 64 + 100 + 32)])
def test_a_full_queue_holds_its_producer(slots, cycles):
    k = Kernel(IDEAL.replace(cross_core_cycles=100), synced=False)
    queue = f"{{dir_mask = 1, slot_size = 4096, slot_num = {slots}}} (c2v_consumer_buf = {k.constant(0, 'i32')} : i32)"
    with k.section("cube"):
        acc = k.tile((32, 32), "f", "acc")
        k.add(f"pto.aic_initialize_pipe {queue}", *[f"pto.tpush_to_aiv({acc} : {acc.type}) {{split = 0}}"] * 3)
    with k.section("vector"):
        k.add(f"pto.aiv_initialize_pipe {queue}")
        for _ in range(3):
            k.define(f"pto.tpop_from_aic {{split = 0}} -> {tile_type((32, 32))}", "")
            k.add("pto.tfree_from_aic {split = 0}")
    profile = k.profile()
    assert (profile.cycles, profile.gm_bytes) == (cycles, 6 * 4096)
    assert [site.count for site in profile.sites if site.gm_bytes] == [1] * 6


@pytest.mark.parametrize(
    "row",
    [
        pytest.param(row, id=f"{row.family} {row.case}", marks=[pytest.mark.slow] * (number % 4 != 0))
        for number, row in enumerate(model_fit.ROWS)
    ],
)
def test_the_model_is_near_the_published_time(row):
    assert model_fit.profiler(row)().time_us == pytest.approx(row.time_us, rel=model_fit.WORST_ERROR)
