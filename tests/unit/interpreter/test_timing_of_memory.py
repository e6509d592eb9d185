"""Each term of the cycle model's memory system, switched on by itself."""

import math

import numpy as np
import pytest
from tile_kernels import IDEAL, Kernel

import pypto
from pypto.dialects.pto import Bursts
from pypto.target import PRESETS

SHAPE, BYTES = (8, 1024), 32768
HIT, STORE = BYTES / 128, BYTES / 64
COLD = IDEAL.replace(miss_rate=32, row_miss_rate=32)


def transfers(target, rows, blocks=1, apart=0, mnemonic="tload"):
    """Each block moves the tile at each of `rows`, counted from a first row that is `apart` from its neighbour's."""
    k = Kernel(target, synced=False)
    array, tile = k.argument(np.zeros((max(rows) + 8 + apart * blocks, 1024), "f")), k.tile(SHAPE)
    first = k.block_times(apart)
    for row in rows:
        window = k.window(
            array, SHAPE, offsets=(k.define(f"arith.addi {first}, {k.constant(row)} : index", "index"), 0)
        )
        k.op(mnemonic, *(([window], tile) if mnemonic == "tload" else ([tile], window)))
    return k.profile(blocks)


def test_only_the_first_load_of_some_bytes_misses():
    assert transfers(COLD, [0]).cycles == 4 * HIT
    again, overlapping = transfers(COLD, [0, 0]), transfers(COLD, [0, 4])
    assert (again.cycles, again.hbm_bytes) == (5 * HIT, BYTES)
    assert (overlapping.cycles, overlapping.hbm_bytes) == (6.5 * HIT, 1.5 * BYTES)


def test_a_core_waits_for_bytes_that_another_is_fetching():
    profile = transfers(COLD, [0], blocks=2)
    assert profile.hbm_bytes == BYTES and profile.trace.end.tolist() == [4 * HIT] * 2


@pytest.mark.parametrize("between,evicted", [(3, 0), (7, 4), (11, 8)])
def test_bytes_are_lost_from_l2_as_others_come_in(between, evicted):
    rows = [*range(0, 8 * (between + 1), 8), 0]
    refetched = transfers(COLD.replace(l2_bytes=4 * BYTES), rows).hbm_bytes - (between + 1) * BYTES
    assert refetched == pytest.approx(BYTES * (1 - math.exp(-evicted / 4)), abs=1)


def test_cores_share_the_bandwidth_behind_l2_over_time():
    target = IDEAL.replace(gm_rate=512)
    assert transfers(target, [0], blocks=4, apart=8).cycles == HIT
    crowded = transfers(target, [0], blocks=8, apart=8)
    assert (crowded.cycles, crowded.trace.end.min()) == (2 * HIT, HIT)
    # Hits that follow the misses are not hidden behind them.
    assert transfers(target, [0, 0, 0], blocks=8, apart=8).cycles == 4 * HIT


def test_cores_share_the_bandwidth_of_l2():
    assert transfers(IDEAL.replace(l2_rate=512), [0, 0], blocks=8).cycles == 4 * HIT


def test_stores_slow_each_other():
    target = IDEAL.replace(l2_write_rate=8)
    assert transfers(target, [0], mnemonic="tstore").cycles == STORE
    assert transfers(target, [0], blocks=3, apart=8, mnemonic="tstore").cycles == 2 * STORE


def test_new_bytes_are_written_back_once_and_stall_stores_only_when_that_falls_behind():
    target = IDEAL.replace(gm_rate=16, write_buffer_bytes=2 * BYTES)
    rewritten = transfers(target, [0] * 8, mnemonic="tstore")
    assert (rewritten.cycles, rewritten.hbm_bytes) == (8 * STORE, BYTES)
    streamed = transfers(target, range(0, 64, 8), mnemonic="tstore")
    assert streamed.cycles == 8 * BYTES / 16
    assert streamed.trace.end[[1, -1]].tolist() == [2 * STORE, 6 * BYTES / 16]


def test_the_latency_of_a_transfer_overlaps_the_next():
    assert transfers(IDEAL.replace(gm_latency_cycles=200), [0, 8, 16]).cycles == 3 * HIT + 200


@pytest.mark.parametrize(
    "stride,start,rate", [(512, 0, 80), (384, 0, 67), (320, 0, 42), (272, 0, 33), (257, 0, 25), (512, 64, 42)]
)
def test_misaligned_rows_go_at_the_published_rates(stride, start, rate):
    k = Kernel(IDEAL.replace(gm_to_vec_rate=80))
    window = k.window(k.argument(np.zeros(64 * 512, "e")), (64, 256), (stride, 1), (0, start))
    k.op("tload", [window], k.tile((64, 256), "e"))
    assert k.profile().cycles == round(BYTES / rate)


def test_a_contiguous_window_is_one_run_however_it_is_shaped():
    assert Bursts.of((1, 64, 16), (0, 16, 1), 2) == Bursts.of((16, 64), (1, 16), 2) == Bursts(2048)
    target = IDEAL.replace(row_miss_rate=32, miss_rate=64)
    assert Bursts(4096).miss_cycles(target) == 512 / 32 + 3584 / 64
    assert Bursts.of((8, 128), (256, 1), 4).miss_cycles(target) == 4096 / 32


def test_a_workspace_is_handed_over_in_l2_if_it_fits():
    @pypto.jit
    def normalised(x: pypto.Tensor, out: pypto.Tensor):
        squares = x * x
        out[:] = pypto.matmul(squares, squares, pypto.DT_FP32)

    x, out = np.empty((1024, 1024), np.float16), np.empty((1024, 1024), np.float32)
    roomy, cramped = (
        pypto.compile(normalised, x, out, target=pypto.Target(l2_bytes=size)).profile(x, out) for size in (2**26, 2**18)
    )
    assert roomy.hbm_bytes == 2 * x.nbytes + out.nbytes
    assert cramped.hbm_bytes > roomy.hbm_bytes + x.nbytes and cramped.cycles > roomy.cycles


@pytest.mark.parametrize(
    "name,teraflops",
    [
        ("910b1", 364),
        ("910c4", 364),
        ("910b2", 354),
        ("910b3", 295),
        ("910b4", 246),
        ("a5", 378),
        ("950pr", 433),
        ("950dt", 433),
    ],
)
def test_presets_have_their_chips_peak(name, teraflops):
    assert round(2 * PRESETS[name].peak_macs(2) * PRESETS[name].clock_mhz / 1e6) == teraflops
