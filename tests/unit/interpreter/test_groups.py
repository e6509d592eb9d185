"""A cube core and its vector cores, working together through semaphores and queues."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tile_kernels import IDEAL, Kernel, Value, faulty, numbers, tile_type

from pypto.driver.parsing import parse_module
from pypto.errors import HazardError
from pypto.interpreter import simulate

A, B = numbers((32, 32), "e", -3, 3), numbers((32, 32), "e", -3, 3, seed=1)
PRODUCT = A.astype("f") @ B


def product(k):
    return k.op("tmatmul", k.factors(A, B), k.tile((32, 32), "f", "acc"))


def subblock_times(k, factor):
    return k.block_times(factor, "get_subblock_idx")


def through_gm(target="a2a3", set_on="FIX", ids=(3,), waits=1):
    """The cube core stores a product, and each vector core takes the absolute value of half of it."""
    k, out = Kernel(target, synced=False), np.zeros((32, 32), "f")
    pointer = k.argument(out, "out")
    with k.section("vector"):
        half = k.window(pointer, (16, 32), offsets=(subblock_times(k, 16), 0))
        k.add(*["pto.sync.wait <PIPE_MTE2>, 3"] * waits)
        k.synced = True
        tile = k.op("tload", [half], k.tile((16, 32)))
        k.op("tstore", [k.op("tabs", [tile], tile)], half)
    with k.section("cube"):
        acc, k.synced = product(k), False
        k.op("tstore", [acc], k.window(pointer, (32, 32)))
        k.add(*(f"pto.sync.set <PIPE_{set_on}>, {number}" for number in ids))
    profile = k.run()
    assert_array_equal(out, abs(PRODUCT))
    return profile


@faulty(HazardError, "the cube core of block 0", "vector core 0", "pto.sync.set <PIPE_FIX>")
def test_a_semaphore_orders_only_the_pipe_that_sets_it(fault):
    through_gm(set_on="M" if fault else "FIX")


@faulty(HazardError, "deadlock", "vector core 1 of block 0 waits for semaphore 3 from the cube core")
def test_a5_signals_each_vector_core_by_itself(fault):
    through_gm("a5", ids=(3,) if fault else (3, 19))


def test_signals_and_waits_must_balance():
    with pytest.raises(HazardError, match="no wait for it"):
        through_gm(ids=(3, 3))
    with pytest.raises(HazardError, match=r"(?s)deadlock.*1 more"):
        through_gm(waits=2)


def test_time_passes_through_a_semaphore():
    profile = through_gm(IDEAL.replace(cross_core_cycles=500))
    cube_work = 2 * 2048 / 128 + 2 * (13 + 2048 / 128) + 12 + 8 + 4096 / 64
    assert profile.cores == 3 and profile.cycles == cube_work + 500 + 2048 / 128 + 8 + 24 + 16 + 2048 / 64


@faulty(HazardError, "counts to 15")
def test_a_semaphore_needs_acknowledgements(fault):
    k = Kernel()
    for kind, there, back in (("cube", "set", "wait"), ("vector", "wait", "set")):
        with k.section(kind):
            for _ in range(3):
                k.add(*[f"pto.sync.{there} <PIPE_MTE2>, 0"] * (15 + fault), f"pto.sync.{back} <PIPE_MTE3>, 1")
    k.run(block_dim=30)


@faulty(HazardError, "of another core", "pto.sync.set <PIPE_")
@pytest.mark.parametrize("lacking", ["FIX", "MTE3"])
def test_a5_cores_write_into_each_others_memory(fault, lacking):
    """Each vector core gets half of a product, and puts it back into the cube core's L1."""
    k = Kernel("a5")
    half, panel = k.tile((16, 32)), k.tile((32, 32), "f", "mat", at=8192)

    def signal_after(pipe, mnemonic, ins, dst, ids):
        k.synced = False
        k.op(mnemonic, ins, dst)
        k.synced = True
        k.add(*(f"pto.sync.set <PIPE_{'MTE2' if fault and pipe == lacking else pipe}>, {number}" for number in ids))

    with k.section("cube"):
        signal_after("FIX", "tmov", [product(k)], half, (0, 16))
        k.add("pto.sync.wait <PIPE_MTE3>, 1", "pto.sync.wait <PIPE_MTE3>, 17")
        result = k.store(panel)
    with k.section("vector"):
        k.add("pto.sync.wait <PIPE_MTE3>, 0")
        signal_after("MTE3", "tinsert", [half, subblock_times(k, 16), k.constant(0)], panel, (1,))
    k.run()
    assert_array_equal(result, PRODUCT)


@faulty(HazardError, "bytes 12:16 of vec", "PIPE_FIX of another core writes", "pto.sync.set <PIPE_S>")
@pytest.mark.parametrize("writes", [False, True], ids=["tgetval", "tsetval"])
def test_a5_cores_must_not_overwrite_each_others_single_elements(fault, writes):
    k = Kernel("a5")
    tile, done = k.tile((32, 32)), "pto.sync.set <PIPE_S>, 1"
    with k.section("cube"):
        k.op("tmov", [acc := product(k)], tile)
        k.add("pto.sync.set <PIPE_FIX>, 0", "pto.sync.wait <PIPE_FIX>, 1")
        k.op("tmov", [acc], tile)
    with k.section("vector"):
        is_first = k.define(f"arith.cmpi eq, {subblock_times(k, 1)}, {k.constant(0)} : index", "i1")
        k.add(f"scf.if {is_first} {{", "pto.sync.wait <PIPE_S>, 0", done * fault)
        if writes:
            k.op("tsetval", [k.constant(3), k.constant(1.0, "f32")], tile)
        else:
            k.get(tile, 3)
        k.add(done * (not fault), "}")
    k.run()


def queued(target, split, pushes=10, pops=10, frees=True):
    """A product goes to the vector cores, which send it back as f16, `pushes` times over."""
    k, shape = Kernel(target), [(32, 32), (16, 32), (32, 16), (16, 32), (32, 16)][split]
    types = tile_type(shape), tile_type((32, 32), "e", "mat")
    options = f"{{split = {split}}}"

    def initialize(core, space):
        location = f"location = #pto.address_space<{space}>"
        base = k.define(f'pto.reserve_buffer {{name = "q", size = 16384, {location}, base = 65536}} -> i32', "i32")
        buffers = f"c2v_consumer_buf = {base} : i32, v2c_consumer_buf = {base} : i32"
        k.add(f"pto.{core}_initialize_pipe {{dir_mask = 3, slot_size = 4096}} ({buffers})")

    def pop(peer, type):
        tile = k.define(f"pto.tpop_from_{peer} {options} -> {type}", type)
        k.add("pto.barrier <PIPE_ALL>")
        return tile

    with k.section("cube"):
        initialize("aic", "mat")
        acc, results = product(k), []
        for turn in range(pushes + 2):
            if turn < pushes:
                k.add(f"pto.tpush_to_aiv({acc} : {acc.type}) {options}")
            if 2 <= turn < pops + 2:
                results.append(k.store(Value(*pop("aiv", types[1])[:2], (32, 32), "e")))
                k.add(f"pto.tfree_from_aiv {options}")
    with k.section("vector"):
        initialize("aiv", "vec")
        halves = k.tile(shape, "e")
        for _ in range(pops):
            k.op("tcvt", [pop("aic", types[0])], halves)
            k.add(f"pto.tfree_from_aic {options}" * frees, f"pto.tpush_to_aic({halves} : {halves.type}) {options}")
    k.run()
    return results


@pytest.mark.parametrize("target,split", [("a2a3", 0), ("a2a3", 1), ("a5", 0), ("a5", 2), ("a5", 3), ("a2a3", 4)])
def test_tiles_go_there_and_back_through_a_queue(target, split):
    assert_array_equal(queued(target, split, 6, 6), [PRODUCT] * 6)


@pytest.mark.parametrize(
    "fault,message",
    [
        ({"pushes": 6, "pops": 6, "frees": False}, "never ends"),
        ({"pushes": 1, "pops": 2}, "(?s)deadlock.*waits for a tile from the cube core"),
        ({"pushes": 2, "pops": 1}, "never popped"),
        ({"pushes": 6, "pops": 1}, "(?s)deadlock.*free a slot"),
    ],
)
def test_queues_that_do_not_balance(fault, message):
    with pytest.raises(HazardError, match=message):
        queued("a2a3", 1, **fault)


PAIR = """
func.func @cube(%out: !pto.ptr<i64>) attributes {pto.kernel_kind = #pto.kernel_kind<cube>} {
  %c0 = arith.constant 0 : index
  %blocks = pto.get_block_num
  pto.sync.wait <PIPE_S>, 0
  %seen = pto.load_scalar %out[%c0] : !pto.ptr<i64> -> i64
  %sum = arith.addi %seen, %blocks : i64
  %c16 = arith.constant 16 : index
  pto.store_scalar %sum, %out[%c16] : !pto.ptr<i64>, i64
  return
}
func.func @vector(%out: !pto.ptr<i64>) attributes {pto.kernel_kind = #pto.kernel_kind<vector>} {
  %c8 = arith.constant 8 : i64
  %which = pto.get_subblock_idx
  %count = pto.get_subblock_num
  %offset = arith.muli %which, %c8 : i64
  %index = arith.index_cast %offset : i64 to index
  pto.set_ffts %out : !pto.ptr<i64>
  pto.store_scalar %count, %out[%index] : !pto.ptr<i64>, i64
  pto.sync.set <PIPE_S>, 0
  return
}
"""
CALLER = """
func.func @both(%out: !pto.ptr<i64>) attributes {pto.entry} {
  func.call @cube(%out) : (!pto.ptr<i64>) -> ()
  func.call @vector(%out) : (!pto.ptr<i64>) -> ()
  return
}
"""


@pytest.mark.parametrize("text", [PAIR, PAIR + CALLER], ids=["alone", "called"])
def test_a_cube_and_a_vector_function_run_as_a_group(text):
    out = np.zeros(24, np.int64)
    simulate(parse_module(text), [out])
    assert out[::8].tolist() == [2, 2, 3]
