"""What `auto_sync=False` reports, and what it leaves to the compiler."""

import itertools

import numpy as np
import pytest
from program_api import add, random, run

import pypto
from pypto import ComputeOp, DmaOp, Program, SyncOp

TILES = "".join(f".DEF_TILE {name} shape=(4,4) dtype=f32\n" for name in "ABC")
LOAD, WORK, STORE = "DMA_LOAD dst=A src=x", "VADD dst=B src1=A src2=A", "DMA_STORE dst=y src=B"
SET, WAIT, BARRIER = "SET_EVENT event_id=2", "WAIT_EVENT event_id=2", "BARRIER"


def run_unrepaired(*lines):
    kernel = Program.from_asm(TILES + "\n".join(lines)).compile_to_kernel(auto_sync=False)
    arrays = {parameter.name: random(32, seed=seed) for seed, parameter in enumerate(kernel.parameters)}
    kernel(*arrays.values())
    return {name: array[:16].reshape(4, 4) for name, array in arrays.items()}


@pytest.mark.parametrize(
    "lines,message",
    [
        ([LOAD, WORK], r"<text>:5:1: race on bytes 0:64 of tile 'A'.*DMA_LOAD at <text>:4:1 on PIPE_MTE2 writes"),
        ([LOAD, BARRIER, WORK, STORE], r"tile 'B'.*PIPE_V writes.*PIPE_MTE3 reads"),
        ([LOAD, BARRIER, WORK, LOAD], r"tile 'A'.*PIPE_V reads.*PIPE_MTE2 writes"),
        ([SET, LOAD, WAIT, WORK], "tile 'A'"),
        ([LOAD, SET, WORK, WAIT], "tile 'A'"),
        ([SET, LOAD, SET, WAIT, WORK], "tile 'A'"),
        ([LOAD, "MATMUL dst=B src1=A src2=A"], "tile 'A'.*PIPE_M reads"),
        ([LOAD, BARRIER, "MATMUL dst=B src1=A src2=A", STORE], "tile 'B'.*PIPE_M writes"),
        ([LOAD, BARRIER, "DMA_STORE dst=y src=A", "DMA_LOAD dst=C src=y offset=60"], "bytes 60:64 of 'y'"),
        (["VFILL dst=B scalar=1", BARRIER, "DMA_LOAD dst=A src_addr=32", "DMA_STORE dst_addr=0 src=B"], "0x00000020"),
        ([LOAD, SET, WAIT, WAIT], "<text>:7:1: this wait never ends.*event 2"),
    ],
)
def test_hazards_name_the_tile_and_both_ops(lines, message):
    with pytest.raises(pypto.HazardError, match="(?s)" + message):
        run_unrepaired(*lines)


def test_ops_on_one_pipe_are_ordered():
    arrays = run_unrepaired(LOAD, LOAD, SET, WAIT, WORK, "VMUL dst=B src1=B src2=B", SET, WAIT, STORE, STORE)
    np.testing.assert_array_equal(arrays["y"], 4 * arrays["x"] ** 2)


def test_neighbouring_bytes_of_gm_do_not_race():
    arrays = run_unrepaired(LOAD, BARRIER, "DMA_STORE dst=y src=A", "DMA_LOAD dst=C src=y offset=64")
    np.testing.assert_array_equal(arrays["y"], arrays["x"])


def test_staging_brings_its_own_sync():
    arrays = run_unrepaired(LOAD, BARRIER, "MATMUL dst=C src1=A src2=A", "MATMUL dst=B src1=C src2=A", BARRIER, STORE)
    np.testing.assert_array_equal(arrays["y"], np.linalg.matrix_power(arrays["x"], 3))


def test_reuse_of_released_bytes_brings_its_own_sync():
    program, length = Program(), 40_000
    for part in range(3):
        tile = program.new_tile(length)
        add(program, DmaOp.load(tile, "x", offset=4 * length * part), SyncOp.barrier())
        program.add_op(DmaOp.store("y", tile, offset=4 * length * part))
        program.release_tile(tile)
    program.compile_to_kernel(auto_sync=False)(x := random(3 * length), y := np.zeros_like(x))
    np.testing.assert_array_equal(y, x)


def test_a_set_that_nothing_waits_for_is_a_warning():
    with pytest.warns(pypto.PyptoWarning, match="nothing waits for event 2"):
        run_unrepaired(LOAD, SET)


def test_binding_one_array_twice_can_make_a_race():
    program = Program.from_asm(TILES + "\n".join(["VFILL dst=B scalar=5", BARRIER, STORE, LOAD, BARRIER]))
    program.add_op(DmaOp.store("z", program.get_tiles()[0]))
    both, z = random(16), random(16)
    with pytest.raises(pypto.HazardError, match="of 'y'"):
        run(program.compile_to_kernel(auto_sync=False), {"x": both}, {"y": both, "z": z})
    run(program, {"x": both}, {"y": both, "z": z})
    assert (z == 5).all()


def test_unrepaired_assembly_prints_as_written_but_is_not_emitted():
    program = Program.from_asm(TILES + f"{LOAD}\n{WORK}\n")
    assert program.compile(auto_sync=False).endswith(f"{LOAD}\n{WORK}\n")
    with pytest.raises(pypto.HazardError):
        program.compile_to_kernel(auto_sync=False).emit("cpp")


def test_every_event_that_the_repair_adds_is_needed():
    program = Program()
    tiles = [program.new_tile(8) for _ in range(2)]
    for step, tile in zip(range(3), itertools.cycle(tiles)):
        add(program, DmaOp.load(tile, "x"), ComputeOp.exp(tile, tile), DmaOp.store("y", tile, offset=32 * step))
    lines = program.compile().splitlines()
    waits = [number for number, line in enumerate(lines) if line.startswith("WAIT_EVENT")]
    assert len(waits) == 6
    for wait in waits:
        setter = max(n for n in range(wait) if lines[n] == lines[wait].replace("WAIT", "SET"))
        text = "\n".join(line for number, line in enumerate(lines) if number not in (wait, setter))
        with pytest.raises(pypto.HazardError, match="race"):
            Program.from_asm(text).compile_to_kernel(auto_sync=False)(random(8), random(24))
