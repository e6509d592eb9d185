"""What the cycle model computes of a program, and what it leaves out."""

import mmap
import tracemalloc

import numpy as np
import pytest
from tile_kernels import IDEAL, Kernel, numbers

import pypto
from pypto.errors import ArgumentValueError, HazardError
from pypto.interpreter import Simulator
from pypto.interpreter.slicing import READS, Flow, deciding_values


def untouchable(shape, dtype):
    """An array that holds no memory until it is read, and cannot be written."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_READ), dtype).reshape(shape)


def loop(k, trips, body):
    k.add(f"scf.for %i{len(k.lines)} = {k.constant(0)} to {k.constant(trips)} step {k.constant(1)} {{")
    body()
    k.add("}")


def load_count(k, pointer):
    value = k.define(f"pto.load_scalar {pointer}[{k.constant(0)}] : {pointer.type} -> i32", "i32")
    return k.define(f"arith.index_cast {value} : i32 to index", "index")


def runs_of(profile, name):
    return sum(site.count for site in profile.sites if site.name == name)


def test_a_large_product_is_profiled_without_its_values():
    @pypto.jit
    def product(a: pypto.Tensor, b: pypto.Tensor, c: pypto.Tensor):
        c[:] = pypto.matmul(a, b, pypto.DT_FP32)

    arguments = [untouchable((2048, 2048), dtype) for dtype in "eef"]
    compiled = pypto.compile(product, *arguments)
    first = compiled.profile(*arguments)
    tracemalloc.start()
    try:
        profile = compiled.profile(*arguments)
        assert tracemalloc.get_traced_memory()[1] < arguments[0].nbytes
    finally:
        tracemalloc.stop()
    assert (profile.macs, profile.values_read) == (2048**3, frozenset())
    assert profile == first


def test_a_trip_count_from_an_argument_is_read_anew_and_kept_for_the_trace():
    k, count = Kernel(IDEAL), np.array([3], np.int32)
    x = k.load(numbers((8, 64)))
    loop(k, load_count(k, k.argument(count)), lambda: k.op("tabs", [x], x))
    simulator = Simulator(k.module())
    first = simulator.profile(k.arguments)
    count[0] = 5
    assert (runs_of(first, "pto.tabs"), runs_of(simulator.profile(k.arguments), "pto.tabs")) == (3, 5)
    assert first.values_read == {1} and len(first.trace) == 5


def doubled_count():
    """Doubles a count in place, and then takes as many trips over other data."""
    k = Kernel(IDEAL)
    pointer, counts = k.argument(np.full((1, 8), 2, np.int32)), k.tile((1, 8), "i")
    k.op("tload", [k.window(pointer, (1, 8))], counts)
    k.op("tstore", [k.op("tadd", [counts, counts], counts)], k.window(pointer, (1, 8)))
    x = k.load(numbers((8, 64)))
    loop(k, load_count(k, pointer), lambda: k.op("tabs", [x], x))
    k.store(x)
    return k


def test_a_trip_count_that_the_kernel_computes_leaves_the_arguments_unchanged():
    k = doubled_count()
    assert runs_of(k.profile(), "pto.tabs") == 4
    assert (k.arguments[0] == 2).all() and not k.arguments[2].any()
    assert runs_of(k.run(), "pto.tabs") == 4 and (k.arguments[0] == 4).all()


def test_only_what_decides_is_computed():
    flow = Flow(doubled_count().module())
    part = deciding_values(flow, [op.result for op in flow.ops if isinstance(op, READS)])
    computed = [op.name for op in flow.ops if op in part.ops and op.name.startswith("pto.t")]
    assert (computed, part.read, part.written) == (["pto.tload", "pto.tadd", "pto.tstore"], {0}, {0})


def test_a_count_that_is_written_through_another_name_for_its_array():
    k, count = Kernel(IDEAL), np.array([1], np.int32)
    written, read, x = k.argument(count), k.argument(count), k.tile((8, 64))
    k.add(f"pto.store_scalar {k.constant(6, 'i32')}, {written}[{k.constant(0)}] : {written.type}, i32")
    k.add("pto.barrier <PIPE_ALL>")
    loop(k, load_count(k, read), lambda: k.op("tabs", [x], x))
    assert (runs_of(k.profile(), "pto.tabs"), count[0]) == (6, 1)


def test_each_launch_of_a_host_loop_is_charged():
    @pypto.jit
    def squarings(x: pypto.Tensor, trips: pypto.Tensor):
        for _ in pypto.loop(trips[0]):
            x[:] = pypto.matmul(x, x, pypto.DT_FP16)

    x = np.zeros((1024, 1024), np.float16)
    compiled = pypto.compile(squarings, x, np.int32([1]))
    one, three = (compiled.profile(x, np.int32([trips])) for trips in (1, 3))
    assert three.macs == 3 * 1024**3 and three.launches == 3 * one.launches == len(three.trace.launches)
    assert three.time_us == pytest.approx(three.cycles / 1850 + three.launches * compiled.target.launch_us, abs=1e-3)
    assert sum(kernel.cycles for kernel in three.kernels) == pytest.approx(three.cycles, abs=1)
    # Later trips find everything in L2.
    assert three.hbm_bytes == one.hbm_bytes


def test_loops_nest_deeper_than_pythons():
    k = Kernel(IDEAL)
    x = k.tile((8, 64))

    def nest(depth):
        loop(k, 1 + depth % 8 // 7, lambda: nest(depth - 1)) if depth else k.op("tabs", [x], x)

    nest(40)
    assert runs_of(k.profile(), "pto.tabs") == 2**5


def test_an_error_is_located():
    k = Kernel()
    trips = k.define(f"arith.divsi {k.constant(4)}, {k.argument(0)} : index", "index")
    line = len(k.lines) + 1
    loop(k, trips, lambda: None)
    with pytest.raises(ArgumentValueError, match=rf"kernel.pto:{line}:.*division by zero"):
        k.profile()


def test_a_deadlock_is_reported():
    k = Kernel()
    for kind in ("cube", "vector"):
        with k.section(kind):
            k.add("pto.sync.wait <PIPE_MTE2>, 0")
    with pytest.raises(HazardError, match=r"kernel.pto:3:.*deadlock"):
        k.profile()


def test_a_bounded_trace_holds_the_earliest_instructions_of_its_cores():
    k = Kernel(IDEAL)
    x = k.tile((8, 64))
    loop(k, 100, lambda: k.op("tabs", [x], x))
    profile = k.profile(4)
    whole, part = profile.trace, profile.trace_of(["vector 1", "vector 3"], limit=20)
    assert (len(whole), whole.is_complete, len(part), part.is_complete) == (400, True, 20, False)
    assert part.cores == ("vector 1", "vector 3") and np.bincount(part.core).tolist() == [10, 10]
    assert part.start.tolist() == whole.start[:40:2].tolist()
    assert (whole.end - whole.start).sum() == sum(site.cycles for site in profile.sites)
