"""Races and flags within a core, and races between the blocks of a launch: each with and without its fault."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tile_kernels import IDEAL, Kernel, Value, faulty, numbers, tile_type

from pypto.driver.parsing import parse_module
from pypto.errors import HazardError, PyptoWarning
from pypto.interpreter import Simulator
from pypto.interpreter.extents import overlapping_pairs, shared_range, strided, union_size

SHAPE = (8, 16)


def loaded(target="a2a3"):
    """A kernel without automatic barriers, and a tile that MTE2 is loading."""
    k = Kernel(target, synced=False)
    return k, k.load(numbers(SHAPE), name="x")


@faulty(HazardError, "bytes 0:512 of vec", r"tload at kernel.pto:\d+", "writes tile 'x'", "<PIPE_MTE2>, <PIPE_V>")
def test_read_after_write(fault):
    k, x = loaded()
    k.flag("MTE2", "MTE3" if fault else "V")
    k.op("tabs", [x], k.tile(SHAPE))
    k.run()


@faulty(HazardError, "tstore.* reads tile 'x'", "texpands.* writes tile 'other'", "<PIPE_MTE3>, <PIPE_V>")
def test_write_after_read_under_another_name(fault):
    k, x = loaded()
    k.flag("MTE2", "MTE3")
    k.store(x)
    if not fault:
        k.flag("MTE3", "V")
    k.op("texpands", [k.constant(0.0, "f32")], k.tile((1, 8), at=480, name="other"))
    k.run()


@faulty(HazardError, "tstore.* reads", "texpands.* writes tile 'other'", "<PIPE_MTE3>, <PIPE_V>")
def test_many_shapes_at_one_address_neither_widen_nor_hide_a_read(fault):
    k = Kernel(synced=False)
    zero = k.constant(0.0, "f32")
    k.op("texpands", [zero], k.tile((1, 1024), at=0))
    k.flag("V", "MTE3")
    k.add("pto.barrier <PIPE_V>")
    k.store(k.tile((1, 8), at=0))
    for columns in range(9, 80):
        k.op("tabs", [k.tile((1, 128), valid=(1, columns), at=0)], k.tile((1, 128), valid=(1, columns), at=8192))
        k.add("pto.barrier <PIPE_V>")
    k.op("texpands", [zero], k.tile((1, 8), at=0 if fault else 2048, name="other"))
    k.run()


@faulty(HazardError, "pto.barrier <PIPE_MTE2>")
def test_write_after_write_on_one_pipe(fault):
    k, _ = loaded()
    if not fault:
        k.add("pto.barrier <PIPE_MTE2>")
    k.load(numbers(SHAPE), at=0)
    k.run()


@faulty(HazardError, "pto.barrier <PIPE_V>")
@pytest.mark.parametrize("remedy", ["barrier", "round trip", "a5"])
def test_dependent_vector_instructions(fault, remedy):
    k, x = loaded("a5" if remedy == "a5" and not fault else "a2a3")
    k.flag("MTE2", "V")
    k.op("tabs", [x], x)
    if remedy == "barrier":
        k.add(f"pto.barrier <PIPE_{'MTE2' if fault else 'V'}>")
    elif remedy == "round trip":
        k.flag("V", "MTE3")
        k.flag("MTE3", "MTE2" if fault else "V")
    k.op("tabs", [x], x)
    k.run()


@faulty(HazardError, "<PIPE_MTE2>, <PIPE_V>")
def test_a_flag_covers_only_what_precedes_its_set(fault):
    k = Kernel(synced=False)
    flag = "_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]"
    k.add(f"pto.set{flag}" * fault)
    x = k.load(numbers(SHAPE))
    k.add(f"pto.set{flag}" * (not fault), f"pto.wait{flag}")
    k.op("tabs", [x], x)
    k.run()


@faulty(HazardError, "bytes 32:64 of vec")
def test_interleaved_parts_of_a_tile_race_only_where_they_meet(fault):
    k = Kernel(synced=False)
    whole = k.tile((8, 32))
    left, right = k.subset(whole, 0, 0, SHAPE), k.subset(whole, 0, 8 if fault else 16, SHAPE)
    k.op("tload", [k.window(k.argument(numbers(SHAPE)), SHAPE)], left)
    k.op("texpands", [k.constant(0.0, "f32")], right)
    k.run()


@faulty(HazardError, "tgetval", "<PIPE_MTE2>, <PIPE_S>")
def test_what_the_scalar_pipe_waits_for_and_reads_precedes_everything(fault):
    k, x = loaded()
    if not fault:
        k.flag("MTE2", "S")
    k.get(x, 3)
    k.op("tabs", [x], x)
    k.run()


@faulty(HazardError, "bytes 12:16 of vec", "tsetval", "<PIPE_S>, <PIPE_V>")
def test_a_scalar_write_needs_its_flag(fault):
    k, x = loaded()
    k.flag("MTE2", "S")
    k.op("tsetval", [k.constant(3), k.constant(1.0, "f32")], x)
    k.op("tabs", [k.subset(x, 1, 0, (1, 16))], k.tile((1, 16)))
    k.add("pto.barrier <PIPE_V>")
    if not fault:
        k.flag("S", "V")
    k.op("tabs", [x], x)
    k.run()


@faulty(HazardError, "of argument 'work'", "<PIPE_MTE3>, <PIPE_MTE2>")
def test_store_then_load_through_gm(fault):
    k, x = loaded()
    work = k.argument(np.zeros((8, 32), "f"), "work")
    k.flag("MTE2", "MTE3")
    k.op("tstore", [x], k.window(work, SHAPE, (32, 1)))
    k.op("tload", [k.window(work, SHAPE, (32, 1), (0, 16))], k.tile(SHAPE))
    if not fault:
        k.flag("MTE3", "MTE2")
    k.op("tload", [k.window(work, SHAPE, (32, 1), (0, 8))], k.tile(SHAPE))
    k.run()


@faulty(HazardError, "bytes 60:64 of argument 'out'", "core 0", "core 1", "nothing orders two blocks")
def test_neighbouring_windows_of_two_cores(fault):
    k = Kernel()
    x, out = k.load(numbers(SHAPE)), k.argument(np.zeros((8, 64), "f"), "out")
    k.op("tstore", [x], k.window(out, SHAPE, (64, 1), (0, k.block_times(15 if fault else 16))))
    k.run(block_dim=4)


@faulty(HazardError, "atomically adds", "reads them")
def test_atomic_adds_commute_but_not_with_a_load(fault):
    k, out = Kernel(), np.zeros(SHAPE, "f")
    x, window = k.load(numbers(SHAPE)), k.window(k.argument(out), SHAPE)
    k.op("tstore", [x], window, "atomicType = #pto<atomic_type atomic_add>")
    if fault:
        k.op("tload", [window], x)
    k.run(block_dim=3)
    np.testing.assert_array_equal(out, 3 * numbers(SHAPE))


@faulty(HazardError, "atomically raises", "atomically (adds to|lowers)")
@pytest.mark.parametrize("other", ["add", "min"])
def test_only_atomics_of_one_kind_commute(fault, other):
    k = Kernel("a5")
    sources = [k.load(numbers((1, 8))), k.load(np.arange(8, dtype="i")[None])]
    window = k.window(k.argument(np.zeros(8, "f")), (1, 8))
    for mode in ("max", other if fault else "max"):
        k.op("mscatter", sources, window, f"scatterAtomicOp = #pto<scatter_atomic_op {mode}>")
    k.run(block_dim=2)


@faulty(HazardError, "mscatter", "bytes 28:36")
def test_scatters_of_two_cores(fault):
    k = Kernel()
    indices = k.load(np.int32([[0, 2, 4, 6, 8, 10, 12, 7 if fault else 14]]))
    window = k.window(k.argument(np.zeros(32, "f")), (1, 16), offsets=(0, k.block_times(1)))
    k.op("mscatter", [k.load(numbers((1, 8))), indices], window)
    k.run(block_dim=2)


@faulty(HazardError, "64-byte line", "core 0", "core 1")
def test_scalar_stores_of_two_cores_into_one_line(fault):
    k = Kernel()
    out, value = k.argument(np.zeros(32, "f")), k.constant(1.0, "f32")
    k.add(f"pto.store_scalar {value}, {out}[{k.block_times(15 if fault else 16)}] : {out.type}, f32")
    k.run(block_dim=2)


@faulty(HazardError, "nothing orders two blocks")
def test_a_barrier_over_all_cores_orders_them(fault):
    k, work = Kernel(), np.zeros((24, 16), "f")
    x, pointer = k.load(numbers(SHAPE)), k.argument(work)
    k.op("tstore", [x], k.window(pointer, SHAPE, offsets=(k.block_times(8), 0)))
    k.add("" if fault else "pto.syncall")
    k.op("tload", [k.window(pointer, (24, 16))], k.tile((24, 16)))
    k.run(block_dim=3)


def test_a_barrier_over_more_cores_than_the_chip_has():
    k = Kernel()
    k.add("pto.syncall")
    with pytest.raises(HazardError, match=r"never ends.* 49 cores"):
        k.run(block_dim=49)


@pytest.mark.parametrize(
    "ends,message",
    [
        ("wait", "never ends"),
        ("set", "still set"),
        ("set set wait wait", "second time"),
        ("set wait wait", "never ends"),
    ],
)
def test_unbalanced_flags(ends, message):
    k = Kernel()
    k.add(*(f"pto.{end}_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID3>]" for end in ends.split()))
    with pytest.raises(HazardError, match=rf"(?s)(?=kernel.pto:\d+)(?=.*EVENT_ID3).*{message}"):
        k.run()


@pytest.mark.filterwarnings("error")
@faulty(PyptoWarning, "second time", "<PIPE_V>, <PIPE_MTE2>")
def test_a_set_that_can_overtake_a_wait(fault):
    k = Kernel()
    k.flag("MTE2", "V")
    if not fault:
        k.flag("V", "MTE2")
    k.flag("MTE2", "V")
    k.run()


def flag_ends(k, ends):
    for end in ends.split():
        kind, source, destination = end.split(":")
        k.add(f"pto.{kind}_flag[<PIPE_{source}>, <PIPE_{destination}>, <EVENT_ID0>]")


def test_a_wait_may_be_issued_before_its_set():
    def run(order):
        k = Kernel(IDEAL, synced=False)
        x = k.load(numbers((8, 64)))
        flag_ends(k, order[0])
        y = k.op("tabs", [x], k.tile((8, 64)))
        k.flag("V", "MTE3")
        out = k.store(y)
        flag_ends(k, order[1])
        return k.run().cycles, out.tolist()

    early = run(["wait:MTE2:V", "set:MTE2:V"])
    assert early == run(["set:MTE2:V wait:MTE2:V", ""])
    assert early[1] == abs(numbers((8, 64))).tolist()


@pytest.mark.parametrize(
    "ends",
    [
        "wait:V:S set:V:S",
        "wait:V:V set:V:V",
        "wait:V:M set:M:V wait:M:V set:V:M",
        "wait:V:M set:M:S wait:M:S set:V:M",
        "wait:V:M wait:M:V set:V:M set:M:V",
        "wait:V:M set:M:FIX wait:MTE2:V set:V:M wait:M:FIX set:FIX:MTE2 wait:FIX:MTE2 set:MTE2:V",
    ],
)
def test_a_set_that_is_stuck_behind_its_own_wait(ends):
    k = Kernel()
    flag_ends(k, ends)
    simulator = Simulator(k.module())
    for way in (simulator.run, simulator.profile):
        with pytest.raises(HazardError, match=r"kernel.pto:\d+.*never ends"):
            way([])


@pytest.mark.parametrize(
    "between,limit",
    [
        ("pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]", "needs the set before pto.wait_flag at kernel.pto:3"),
        ("pto.get_buf[<TLOAD>, 0] pto.rls_buf[<TLOAD>, 0]", "needs the set before pto.rls_buf at kernel.pto:3"),
    ],
)
def test_an_early_wait_that_cannot_be_followed_is_not_called_a_certain_hang(between, limit):
    k = Kernel("a5")
    flag_ends(k, "wait:MTE2:V")
    k.add(between)
    flag_ends(k, "set:MTE2:V")
    with pytest.raises(HazardError, match=rf"(?s)kernel.pto:2.*unless its set is issued later.*{limit}"):
        k.run()


def test_a_launched_kernel_must_issue_the_set_first():
    text = """
    func.func @kernel() {
      pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
      pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
      return
    }
    func.func @main() attributes {pypto.host} {
      %one = arith.constant 1 : index
      pypto.launch @kernel[%one]()
      return
    }"""
    with pytest.raises(HazardError, match=r"(?s)kernel.pto:3.*the chip allows that order, but .* a host function"):
        Simulator(parse_module(text, "kernel.pto")).run([])


@pytest.mark.filterwarnings("error")
@faulty(PyptoWarning, "cells of this window share bytes", r"strides are \[7, 1\]")
def test_a_store_whose_rows_overlap(fault):
    k = Kernel()
    k.op("tstore", [k.load(numbers((4, 8)))], k.window(k.argument(np.zeros(32, "f")), (4, 8), (8 - fault, 1)))
    k.run()


def test_an_early_wait_does_not_order_what_is_issued_after_it():
    k = Kernel(synced=False)
    flag_ends(k, "wait:MTE2:V")
    x = k.load(numbers((8, 64)))
    k.op("tabs", [x], x)
    flag_ends(k, "set:MTE2:V")
    with pytest.raises(HazardError, match="race"):
        k.run()


@faulty(HazardError, "never ends", "EVENT_ID2")
def test_flags_with_computed_ids(fault):
    k = Kernel()
    for end, event in (("set", 1), ("wait", 1 + fault)):
        k.add(f"pto.{end}_flag_dyn[<PIPE_MTE2>, <PIPE_V>, {k.argument(event)}]")
    k.run()


@faulty(HazardError, "<PIPE_MTE2>, <PIPE_V>")
def test_buffer_tokens(fault):
    def token(op, role, number):
        k.add(f"pto.{op}_buf[#pto.pipe_event_type<{role}>, {number}]")

    k = Kernel("a5", synced=False)
    token("get", "TLOAD", 0)
    x = k.load(numbers(SHAPE))
    token("rls", "TLOAD", 0)
    token("get", "TVEC", int(fault))
    k.op("tabs", [x], x)
    k.run()


@faulty(HazardError, "tile 'dst'.* overlaps tile 'x'")
@pytest.mark.parametrize("mnemonic,at", [("tabs", 32), ("trecip", 0)])
def test_unsafe_overlap_within_an_instruction(fault, mnemonic, at):
    k = Kernel()
    k.op(mnemonic, [k.load(numbers(SHAPE), name="x")], k.tile(SHAPE, at=at if fault else None, name="dst"))
    k.run()


@faulty(HazardError, "tile 'tmp'", "must be apart")
def test_scratch_over_a_source(fault):
    k = Kernel()
    sources = [k.load(numbers(SHAPE)), k.tile(SHAPE, at=0 if fault else None, name="tmp")]
    k.op("trowsum", sources, k.tile((8, 1), layout="dn"))
    k.run()


@faulty(HazardError, "first: pto.tstore", "<PIPE_MTE3>, <PIPE_")
@pytest.mark.parametrize("memory", ["vec", "gm"])
def test_a_race_is_found_among_hundreds_of_overlapping_shapes(fault, memory):
    k = Kernel(synced=False)
    work, type = k.argument(np.zeros((2, 256), "f")), tile_type((2, 256), valid="??")
    old, one, two = k.load(numbers((2, 8))), k.constant(1), k.constant(2)
    k.flag("MTE2", "MTE3")
    k.op("tstore", [old], k.window(work, (2, 8), (256, 1), (0, 200)))
    k.add(f"scf.for %n = {one} to {k.constant(200)} step {one} {{")
    tile = k.define(f"pto.alloc_tile addr = {k.constant(4096, 'i64')} valid_row = {two} valid_col = %n : {type}", type)
    window = k.window(work, (2, Value("%n", "index")), (256, 1))
    k.op("tload", [window], tile)
    k.flag("MTE2", "FIX")
    k.flag("FIX", "MTE2")
    k.add("}")
    if not fault:
        k.flag("MTE3", "MTE2")
    k.op(
        "tload",
        [k.window(work, (2, 8), (256, 1), (0, 196 if memory == "gm" else 0))],
        old if memory == "vec" else k.tile((2, 8)),
    )
    k.flag("MTE2", "MTE3", event=1)
    k.add("pto.barrier <PIPE_MTE3>")
    k.op("tstore", [k.tile((2, 256), valid=(2, 199), at=4096)], k.window(work, (2, 199), (256, 1)))
    k.run()


@faulty(HazardError, "first: pto.tstore", "<PIPE_MTE3>, <PIPE_MTE2>")
def test_a_race_is_found_across_thousands_of_accesses(fault):
    k, x = loaded()
    work, other = k.argument(np.zeros((16, 16), "f")), k.tile(SHAPE)
    stored, polled = k.window(work, SHAPE), k.window(work, SHAPE, offsets=(8, 0))
    k.flag("MTE2", "MTE3")
    k.op("tstore", [x], stored)
    k.add(f"scf.for %n = {k.constant(0)} to {k.constant(5000)} step {k.constant(1)} {{")
    k.op("tload", [polled], other)
    k.add("pto.barrier <PIPE_MTE2>", "}")
    if not fault:
        k.flag("MTE3", "MTE2")
    k.op("tload", [stored], other)
    k.run()


_WINDOWS = st.tuples(st.integers(0, 60), st.integers(1, 4), st.integers(1, 5), st.integers(0, 12), st.booleans())


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(_WINDOWS, min_size=2, max_size=6))
def test_extents_agree_with_sets_of_bytes(windows):
    extents = [(at, strided((rows, cols), (pitch, 1), 1)) for at, rows, cols, pitch, _ in windows]
    sets = [{at + r * pitch + c for r in range(rows) for c in range(cols)} for at, rows, cols, pitch, _ in windows]
    marked = [window[-1] for window in windows]
    pairs = [(a, b) for a in range(len(sets)) for b in range(a + 1, len(sets))]
    assert union_size(extents) == len(set().union(*sets))
    assert overlapping_pairs(extents, marked) == [
        (a, b) for a, b in pairs if sets[a] & sets[b] and marked[a] | marked[b]
    ]
    for a, b in pairs:
        assert (shared_range(extents[a], extents[b]) or [None])[0] == min(sets[a] & sets[b], default=None)
