"""Kernels of every kind, under threads, Ctrl-C and long use."""

import gc
import inspect
import itertools
import os
import sys
import threading
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import determinism
import numpy as np
import pytest
from greenlet import greenlet
from jit_support import F32
from threadpoolctl import threadpool_info, threadpool_limits
from xdsl.dialects.builtin import ModuleOp

import pypto
from pypto import ComputeOp, DmaOp, Program, Runtime
from pypto.driver.collector import collector_paused
from pypto.frontend import kernel as jit_module
from pypto.interpreter.blas import one_blas_thread

SMALL = pypto.Target(cube_cores=2, vector_cores=4)
WEIGHTS = np.random.default_rng(0).integers(-3, 4, (16, 16)).astype(np.float16)
each_engine = pytest.mark.parametrize("engine", ["interpreter", "fast"])


def rows(seed):
    return np.random.default_rng(seed).integers(-3, 4, (64, 16)).astype(np.float16)


def mixed_kernel(factor):
    """Its cores wait for one another."""

    @pypto.jit
    def kernel(x, weights, out):
        for row in pypto.loop(0, 64, 16):
            out[row : row + 16] = pypto.abs(pypto.matmul(x[row : row + 16], weights, F32)) * factor

    return kernel


def compiled_mixed(engine, factor=2):
    return pypto.compile(mixed_kernel(factor), rows(0), WEIGHTS, np.zeros((64, 16), "f"), engine=engine, target=SMALL)


def check_mixed(kernel, seed, factor=2):
    x, out = rows(seed), np.zeros((64, 16), np.float32)
    kernel(x, WEIGHTS, out)
    assert np.array_equal(out, abs(x.astype(float) @ WEIGHTS) * factor)


def doubling_program():
    program = Program()
    tile = program.new_tile((64, 16), "float16")
    program.add_op(DmaOp.load(dst=tile, src="x"))
    program.add_op(ComputeOp.add(dst=tile, src1=tile, src2=tile))
    program.add_op(DmaOp.store(dst="y", src=tile))
    return program.compile_to_kernel()


def use_of(kind, engine, monkeypatch):
    """A function of a seed that uses one shared object, and checks what comes of it."""
    monkeypatch.setenv("PYPTO_ENGINE", engine)
    if kind in ("jit", "compiled"):
        kernel = mixed_kernel(2) if kind == "jit" else compiled_mixed(engine)
        return lambda seed: check_mixed(kernel, seed)
    if kind == "profile":
        kernel, arguments = compiled_mixed(engine), (rows(0), WEIGHTS, np.zeros((64, 16), np.float32))
        expected = kernel.profile(*arguments)

        def use(seed):
            profile = kernel.profile(*arguments)
            assert profile.cycles == expected.cycles and np.array_equal(profile.trace.end, expected.trace.end)
    elif kind == "operator":

        def use(seed):
            with pypto.ops.prepare_vector_add(np.zeros_like(x := rows(seed)), x, rows(0)) as prepared:
                assert np.array_equal(prepared.run(), x + rows(0))
    else:
        kernel = doubling_program()

        def use(seed):
            (runtime := Runtime()).load_kernel(kernel)
            runtime.set_input("x", x := rows(seed))
            runtime.set_output("y", y := np.zeros_like(x))
            runtime.run()
            assert np.array_equal(y, 2 * x)

    return use


each_use = pytest.mark.parametrize(
    ("kind", "engine"),
    [*itertools.product(["jit", "compiled", "operator", "program"], ["interpreter", "fast"]), ("profile", "fast")],
)


def process_state():
    blas = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
    return gc.isenabled(), list(warnings.filters), blas, np.geterr(), pypto.get_vec_tile_shapes()


@pytest.fixture
def leaves_no_state():
    with threadpool_limits(2, "blas"):
        before = process_state()
        yield lambda: process_state() == before


def in_threads(function, items):
    """With a switch of threads at nearly every chance."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(function, items))
    finally:
        sys.setswitchinterval(interval)


class TestThreads:
    @each_use
    def test_they_share_a_kernel(self, kind, engine, monkeypatch, leaves_no_state):
        in_threads(use_of(kind, engine, monkeypatch), range(12))
        assert leaves_no_state()

    def test_they_compile_what_one_alone_does(self, monkeypatch, leaves_no_state):
        def text(factor):
            return compiled_mixed("interpreter", factor).ir()

        monkeypatch.setattr(jit_module, "_CACHE_SIZE", 0)
        assert in_threads(text, range(3, 6)) == list(map(text, range(3, 6)))
        assert leaves_no_state()

    @pytest.mark.parametrize("scope", [collector_paused, lambda: one_blas_thread(True)], ids=["collector", "blas"])
    def test_the_first_in_may_be_the_first_out(self, scope, leaves_no_state):
        first, second = scope(), scope()
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None), second.__exit__(None, None, None)
        assert leaves_no_state()

    def test_they_share_a_block_of_options(self):
        shared, meeting = pypto.options(vec_tile_shapes=[1]), threading.Barrier(2, timeout=20)

        def work(size):
            pypto.set_vec_tile_shapes(size)
            for turn in (8, 16):
                if turn == size:
                    shared.__enter__()
                meeting.wait()
            for turn in (8, 16):
                if turn == size:
                    shared.__exit__()
                meeting.wait()
            return pypto.get_vec_tile_shapes()

        assert in_threads(work, [8, 16]) == [[8], [16]]


def calls_within(action, interrupt_at=None):
    """Counts the calls of Python functions in `action`, and presses Ctrl-C as one of them starts."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        # No program can recover from an interrupt that keeps its clean-up from starting.
        code = frame.f_code
        if not code.co_flags & inspect.CO_GENERATOR and code.co_name not in ("__exit__", "__del__", "remove"):
            count += 1
            if count == interrupt_at:
                raise KeyboardInterrupt

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(previous)
    return count


def live_greenlets():
    return sum(bool(thing) for thing in gc.get_objects() if type(thing) is greenlet)


def survives_interrupts(action, count):
    action()
    total, interrupted = calls_within(action), 0
    for position in np.random.default_rng(0).integers(1, total, count):
        try:
            calls_within(action, position)
        except KeyboardInterrupt:
            interrupted += 1
        action()
    assert interrupted > count / 2


class TestFailures:
    @each_use
    @pytest.mark.parametrize("count", [8, pytest.param(150, marks=pytest.mark.slow)])
    def test_ctrl_c_anywhere_in_a_call(self, kind, engine, count, monkeypatch, leaves_no_state):
        use, seeds = use_of(kind, engine, monkeypatch), itertools.count()
        survives_interrupts(lambda: use(next(seeds)), count)
        assert leaves_no_state() and live_greenlets() <= 1

    @pytest.mark.parametrize("engine", [pytest.param("interpreter", marks=pytest.mark.slow), "fast"])
    def test_ctrl_c_anywhere_in_a_first_call(self, engine, monkeypatch, leaves_no_state):
        """That traces, lowers, checks and makes machine code."""
        monkeypatch.setenv("PYPTO_ENGINE", engine)
        check_mixed(mixed_kernel(10), 0, 10)
        total = calls_within(lambda: check_mixed(mixed_kernel(11), 0, 11))
        for factor, share in enumerate((0.003, 0.4, 0.95), 12):
            kernel = mixed_kernel(factor)
            with pytest.raises(KeyboardInterrupt):
                calls_within(lambda: check_mixed(kernel, 0, factor), int(share * total))  # noqa: B023
            check_mixed(kernel, 1, factor)
        assert leaves_no_state()

    @pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
    def test_a_failed_trace_leaves_nothing_behind(self, error, leaves_no_state):
        errors = [error]

        @pypto.jit
        def kernel(x, out):
            pypto.set_vec_tile_shapes(8, 16)
            for row in pypto.loop(0, 64, 16):
                if row >= 0 and errors:
                    raise errors[0]
                out[row : row + 16] = x[row : row + 16] + 1

        x, out = rows(0), rows(1)
        with pytest.raises(error) as caught:
            kernel(x, out)
        errors.clear()
        kernel(x, out)
        del caught
        gc.collect()
        assert np.array_equal(out, x + 1) and leaves_no_state()

    def test_options_that_are_refused_change_nothing(self, leaves_no_state):
        with pytest.raises(pypto.CompileError), pypto.options(vec_tile_shapes=[8], pass_options=3):
            pass
        assert leaves_no_state()


def test_compiled_code_does_not_depend_on_hashes():
    names = ["online_softmax_with_branches", "epilogue"]
    assert determinism.compare(2, names) == dict.fromkeys(names, True)


def resources():
    getattr(sys, "_clear_internal_caches", getattr(sys, "_clear_type_cache", None))()
    gc.collect()
    files = len(os.listdir("/dev/fd")) if os.path.isdir("/dev/fd") else 0
    return np.array([sys.getallocatedblocks(), threading.active_count(), files, live_greenlets()])


def live_modules():
    gc.collect()
    return sum(type(thing) is ModuleOp for thing in gc.get_objects())


def resident_bytes():
    status = Path("/proc/self/statm")
    return int(status.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") if status.exists() else 0


class TestLeaks:
    @each_use
    @pytest.mark.parametrize("calls", [60, pytest.param(1000, marks=pytest.mark.slow)])
    def test_calls(self, kind, engine, calls, monkeypatch):
        """Python's own caches fill at first, but a leak grows in every round."""
        use, readings = use_of(kind, engine, monkeypatch), []
        for _ in range(4):
            for seed in range(calls // 4):
                use(seed)
            readings.append(resources())
        blocks, *others = np.diff(readings, axis=0).min(axis=0)
        assert blocks < calls // 4 and max(others) <= 0

    @each_engine
    def test_a_kernel_does_not_keep_its_arguments(self, engine):
        kernel, arguments = compiled_mixed(engine), [rows(0), WEIGHTS.copy(), np.zeros((64, 16), np.float32)]
        references = [weakref.ref(argument) for argument in arguments]
        kernel.run(*arguments), kernel(*arguments)
        arguments.clear()
        gc.collect()
        assert [reference() for reference in references] == [None] * 3

    @each_engine
    def test_a_kernel_that_is_dropped_is_freed(self, engine, monkeypatch):
        monkeypatch.setattr(jit_module, "_CACHE_SIZE", 0)
        jit_module._cache.clear()
        before = live_modules()
        check_mixed(kernel := compiled_mixed(engine, 5), 0, 5)
        del kernel
        assert live_modules() == before

    @pytest.mark.slow
    @each_engine
    def test_kernels_that_are_thrown_away(self, engine, monkeypatch):
        """Resident memory takes in machine code. Even the traced IR of each kernel would be 35,000 blocks a round."""
        monkeypatch.setattr(jit_module, "_CACHE_SIZE", 8)
        readings = []
        for start in range(0, 300, 100):
            for factor in range(start, start + 100):
                check_mixed(compiled_mixed(engine, factor), 0, factor)
            readings.append([*resources(), resident_bytes()])
        blocks, *others, resident = np.diff(readings, axis=0).min(axis=0)
        assert blocks < 2000 and max(others) <= 0 and resident < 4 << 20
