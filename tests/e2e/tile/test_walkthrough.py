"""The programs that a newcomer to the tile API writes first, with their sync as loose as newcomers leave it."""

import numpy as np
import pytest
from program_api import add, random, run

import pypto
from pypto import ComputeOp, DmaOp, Program, Runtime, SyncOp, Tile

N, BYTES = 1024, 4096


def vectors(program, *names, length=N):
    return [program.new_tile(shape=(length,), dtype="float32", name=name) for name in names]


def vector_sum(*between, length=N):
    program = Program()
    p, q, total = vectors(program, None, None, None, length=length)
    return add(
        program,
        DmaOp.load(dst=p, src="p", size=4 * length),
        DmaOp.load(dst=q, src="q", size=4 * length),
        *between,
        ComputeOp.add(dst=total, src1=p, src2=q),
        DmaOp.store(dst="total", src=total, size=4 * length),
    )


def check_sum(kernel):
    p, q, total = random(N), random(N, seed=1), np.zeros(N, np.float32)
    run(kernel, {"p": p, "q": q}, {"total": total})
    np.testing.assert_array_equal(total, p + q)


def test_raw_addresses_and_events_that_do_not_pair_up():
    program = Program()
    p, q, total = vectors(program, "P", "Q", "Total")
    add(
        program,
        DmaOp.load(dst=p, src_addr=0x2000_0000, size=BYTES),
        DmaOp.load(dst=q, src_addr=0x2000_1000, size=BYTES),
        SyncOp.wait_event(event_id=5),
        ComputeOp.add(dst=total, src1=p, src2=q),
        SyncOp.set_event(event_id=6),
        DmaOp.store(dst_addr=0x2000_2000, src=total, size=BYTES),
    )
    with pytest.warns(pypto.PyptoWarning, match="event 5") as caught:
        text = program.compile()
    assert (caught[0].filename, caught[0].lineno) == program.get_ops()[2].location[:2]
    assert "DMA_LOAD dst=Q src_addr=0x20001000 size=4096\n" in text
    assert "DMA_STORE dst_addr=0x20002000 src=Total size=4096\n" in text
    x, y, out = random(N), random(N, seed=1), np.zeros(N, np.float32)
    run(Program.from_asm(text), {0x2000_0000: x, 0x2000_1000: y}, {0x2000_2000: out})
    np.testing.assert_array_equal(out, x + y)


def test_a_sum_with_no_sync_a_barrier_or_an_event_for_each_load():
    events = [make(event_id=number) for make in (SyncOp.set_event, SyncOp.wait_event) for number in (0, 1)]
    for between in ([], [SyncOp.barrier()], [SyncOp.stream_sync(stream_id=0)], events):
        check_sum(vector_sum(*between))


def test_a_runtime_runs_again_on_what_its_arrays_then_hold():
    runtime, p, total = Runtime(device_id=0), random(N), np.zeros(N, np.float32)
    runtime.load_kernel(vector_sum().compile_to_kernel())
    runtime.set_input("p", p)
    runtime.set_input("q", p)
    with pytest.raises(ValueError, match=r"(?s)no array is bound to 'total'.*uses 'p', 'q', 'total'"):
        runtime.run()
    runtime.set_output("total", total)
    for _ in range(3):
        p += 1
        runtime.run()
        np.testing.assert_array_equal(total, 2 * p)


def test_double_buffering_overlaps_the_pipes():
    def pipelined(sync):
        program = Program()
        now, ahead = vectors(program, "P0", "Q0", "T0"), vectors(program, "P1", "Q1", "T1")
        for chunk in range(-1, 10):
            for tile, name in zip(ahead, "pq" if chunk < 9 else "", strict=False):
                program.add_op(DmaOp.load(dst=tile, src=name, offset=(chunk + 1) * BYTES, size=BYTES))
            if chunk >= 0:
                program.add_op(ComputeOp.add(dst=now[2], src1=now[0], src2=now[1]))
                program.add_op(DmaOp.store(dst="total", src=now[2], offset=chunk * BYTES, size=BYTES))
            add(program, *sync)
            now, ahead = ahead, now
        return program.compile_to_kernel()

    p, q, cycles = random(10 * N), random(10 * N, seed=1), []
    for sync in ([SyncOp.barrier()], []):
        cycles.append(pipelined(sync).run(p, q, total := np.zeros_like(p))[1].cycles)
        np.testing.assert_array_equal(total, p + q)
    assert cycles[1] < cycles[0]


def test_tiles_are_released_as_the_work_moves_on():
    program, length = Program(), 20_000
    (given,) = vectors(program, "Given", length=length)
    add(program, DmaOp.load(dst=given, src="x", size=4 * length), SyncOp.barrier())
    (square,) = vectors(program, "Square", length=length)
    program.add_op(ComputeOp.mul(dst=square, src1=given, src2=given))
    program.release_tile(given)
    (twice,) = vectors(program, "Twice", length=length)
    program.add_op(ComputeOp.add(dst=twice, src1=square, src2=square))
    program.release_tile(square)
    program.add_op(DmaOp.store(dst="y", src=twice, size=4 * length))
    run(program, {"x": (x := random(length))}, {"y": (y := np.zeros_like(x))})
    np.testing.assert_array_equal(y, 2 * x * x)


def fits(shape, target=None, **options):
    program = Program(target)
    program.new_tile(shape=shape, **{"dtype": "float32", **options})
    try:
        return bool(program.compile())
    except pypto.CapacityError:
        return False


@pytest.mark.parametrize("target", ["a2a3", "a5", "ascend910"])
@pytest.mark.parametrize(
    "buffer,space", [("ub", "vec"), ("l1", "mat"), ("l0a", "left"), ("l0b", "right"), ("l0c", "acc")]
)
def test_probing_finds_the_exact_capacity(target, buffer, space):
    most = pypto.Target.get(target).capacity(space) // 4
    shapes = [(most,), (most, 1), (2, most // 64, 32), (most // 3, 3), (most + 1,), (4096, 4096)]
    assert [fits(shape, target, buffer_type=buffer) for shape in shapes] == [True] * 4 + [False] * 2


def test_oversized_tiles_are_refused_when_compiling():
    program = vector_sum(SyncOp.barrier(), length=1 << 20)
    with pytest.raises(pypto.CapacityError, match=r"(?s)12582912 bytes of UB.*188416.*'Tile2'.*\(15696,\)"):
        program.compile_to_kernel()
    assert vector_sum(length=15696).compile()


def test_tiles_and_ops_describe_themselves():
    program = Program()
    cube = program.new_tile(shape=(8, 16, 16), dtype="float16", name="Cube", buffer_type="l1")
    flat = program.new_tile(shape=(2048,), dtype=np.float16)
    add(program, DmaOp.load(dst=flat, src="x", size=64), SyncOp.barrier(), DmaOp.copy(dst=cube, src=flat))
    assert [(t.name, t.shape, t.dtype, t.size_bytes, t.buffer_type) for t in program.get_tiles()] == [
        ("Cube", (8, 16, 16), "float16", 4096, "l1"),
        ("Tile1", (2048,), "float16", 4096, "ub"),
    ]
    load, barrier, _ = program.get_ops()
    assert (load.type, load.params) == ("DMA_LOAD", {"dst": flat, "src": "x", "size": 64})
    assert [f"{op}" for op in program.get_ops()] == [
        "DMA_LOAD dst=Tile1 src=x size=64",
        "BARRIER",
        "DMA_COPY dst=Cube src=Tile1",
    ]
    assert isinstance(cube, Tile) and isinstance(load, DmaOp) and isinstance(barrier, SyncOp)
    assert pypto.__version__[0].isdigit()


def test_saved_assembly_loads_from_a_pto_file(tmp_path):
    (path := tmp_path / "my sum.pto").write_text(vector_sum(SyncOp.barrier()).compile_to_asm())
    check_sum(pypto.load(path, auto_sync=False))
