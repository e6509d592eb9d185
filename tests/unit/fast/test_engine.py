"""The checks, the threads and the safety of the fast engine."""

import numpy as np
import pytest
from engines import FEWEST_FEATURES, NATIVE, TIERS, assert_fast_engine_agrees, copied, needs_native, tier
from numpy.testing import assert_array_equal
from tile_kernels import Kernel, numbers

import pypto
from pypto.backend.fast import FastEngine, launching
from pypto.driver.parsing import parse_module
from pypto.interpreter import Simulator
from pypto.interpreter.checking import Checker


@pytest.fixture(params=TIERS, ids=lambda setting: "native" if setting == NATIVE else "numpy")
def each_tier(request):
    with tier(request.param):
        yield


@pytest.fixture
def checked(monkeypatch):
    """The block_dim of each time that the checks run."""
    runs, plain = [], Checker.check
    monkeypatch.setattr(Checker, "check", lambda self, arguments, dim: runs.append(dim) or plain(self, arguments, dim))
    return runs


def doubling(x, offset=0):
    """Each block doubles its row of `x`, which starts `offset` elements further on."""
    kernel, (_, cols) = Kernel(), x.shape
    out, start, row = np.zeros_like(x), kernel.argument(offset), kernel.block_times(1)
    source, target = (
        kernel.window(kernel.argument(a), (1, cols), offsets=(row, at)) for a, at in ((x, 0), (out, start))
    )
    tile = kernel.op("tload", [source], kernel.tile((1, cols + -cols % 8), valid=(1, cols)))
    kernel.op("tstore", [kernel.op("tadd", [tile, tile], tile)], target)
    return kernel


def test_a_signature_is_checked_once(checked, each_tier):
    kernel = doubling(numbers((4, 40)))
    engine = FastEngine(kernel.module())
    for seed, blocks in enumerate((4, 4, 3, 4, 3)):
        x, out = numbers((4, 40), seed=seed), np.zeros((4, 40), "f")
        engine.run([0, x, out], block_dim=blocks)
        assert_array_equal(out[:blocks], 2 * x[:blocks])
    assert checked == [4, 3]


def test_a_fault_is_found_on_every_call_before_anything_is_written(each_tier):
    kernel = Kernel(synced=False)
    out = kernel.store(kernel.load(numbers((2, 8))))
    engine = FastEngine(kernel.module())
    for _ in range(2):
        with pytest.raises(pypto.HazardError, match=r"kernel.pto:\d+.*race"):
            engine.run(kernel.arguments)
    assert not out.any()
    FastEngine(kernel.module(), checks=False).run(kernel.arguments)
    assert_array_equal(out, numbers((2, 8)))


def test_data_that_decides_an_address_is_checked_whenever_it_is_new(checked, each_tier):
    kernel, where = Kernel(), np.array([0, 1], np.int32)
    pointer = kernel.argument(where)
    row = kernel.define(f"pto.load_scalar {pointer}[{kernel.block_times(1)}] : {pointer.type} -> i32", "i32")
    row = kernel.define(f"arith.index_cast {row} : i32 to index", "index")
    tile = kernel.load(x := numbers((1, 8)))
    kernel.op("tstore", [tile], kernel.window(kernel.argument(out := np.zeros((2, 8), "f")), (1, 8), offsets=(row, 0)))
    engine = FastEngine(kernel.module())
    engine.run(kernel.arguments, block_dim=2)
    kernel.arguments[1] += 1
    engine.run(kernel.arguments, block_dim=2)
    assert len(checked) == 1
    assert_array_equal(out, np.vstack([x, x]))
    where[1] = 0
    with pytest.raises(pypto.HazardError, match="nothing orders two blocks"):
        engine.run(kernel.arguments, block_dim=2)


def test_a_mask_that_decides_where_poison_goes_is_checked_whenever_it_is_new(each_tier):
    kernel = Kernel()
    x, mask = kernel.load(np.ones((1, 64), "f")), kernel.tile((1, 32), np.uint8, valid=(1, 8))
    kernel.op("tcmps", [x, kernel.constant(0.0, "f32")], mask, "cmpMode = #pto<cmp gt>")
    sources = [mask, x, kernel.tile((1, 64), name="unwritten"), kernel.tile((1, 16), np.uint32)]
    out = kernel.store(kernel.op("tsel", sources, kernel.tile((1, 64))))
    engine = FastEngine(kernel.module())
    engine.run(kernel.arguments)
    assert (out == 1).all()
    kernel.arguments[0][0, 5] = -1
    with pytest.raises(pypto.UninitializedError, match=r"first at \[0, 5\]"):
        engine.run(kernel.arguments)


@pytest.mark.parametrize("offset", [1, -1, 2**40, -(2**40), 2**61])
def test_without_checks_nothing_outside_an_array_is_touched(offset, each_tier):
    memory = np.zeros(3 * 160, "f")
    engine = FastEngine(doubling(numbers((4, 40))).module(), checks=False)
    with pytest.raises(pypto.OutOfBoundsError, match=r"kernel.pto:\d+.*writes elements"):
        engine.run([offset, numbers((4, 40)), memory[160:320].reshape(4, 40)], block_dim=4)
    assert not memory[:160].any() and not memory[320:].any()


@pytest.mark.parametrize(
    ("numbers_given", "error"),
    [
        ((0, 9, 8), "valid region 9x8 does not fit"),
        ((0, 2, -1), "valid region 2x-1 does not fit"),
        ((2**20, 2, 8), "whose capacity is"),
        ((-32, 2, 8), "must be a multiple of 32 from 0 up"),
    ],
)
def test_without_checks_a_tile_stays_in_its_memory(numbers_given, error, each_tier):
    kernel = Kernel()
    address = kernel.define(f"arith.index_cast {kernel.argument(0)} : index to i64", "i64")
    kernel.op("texpands", [kernel.constant(1.0, "f32")], kernel.tile((2, 8), at=address, dynamic=True))
    with pytest.raises(pypto.PyptoError, match=error):
        FastEngine(kernel.module(), checks=False).run(numbers_given)


def test_without_checks_a_deadlock_is_an_error(each_tier):
    kernel = Kernel()
    for kind in ("cube", "vector"):
        with kernel.section(kind):
            kernel.add("pto.sync.wait <PIPE_MTE2>, 0")
    with pytest.raises(pypto.HazardError, match="deadlock"):
        FastEngine(kernel.module(), checks=False).run([], block_dim=2)


def test_without_checks_an_endless_loop_meets_the_limit(each_tier, monkeypatch):
    monkeypatch.setenv("PYPTO_MAX_WHILE_TRIPS", "50")
    kernel = Kernel()
    always = kernel.define("arith.constant true", "i1")
    kernel.add("scf.while () : () -> () {", f"scf.condition({always})", "} do {", "scf.yield", "}")
    with pytest.raises(pypto.LimitError, match=r"kernel.pto:3"):
        FastEngine(kernel.module(), checks=False).run([])


def test_without_checks_endless_recursion_is_an_error(each_tier):
    call = "func.call @again() : () -> ()\nreturn"
    module = parse_module(f"func.func @main() {{ {call} }}\nfunc.func private @again() {{ {call} }}", "kernel.pto")
    with pytest.raises(pypto.CompileError, match=r"kernel.pto:3.*nest too deeply"):
        FastEngine(module, checks=False).run([])


def test_pointers_into_one_array_see_each_others_stores(each_tier):
    kernel, x = Kernel(), numbers((1, 64))
    source, target = (kernel.argument(x) for _ in range(2))
    tile = kernel.op("tload", [kernel.window(source, (1, 48))], kernel.tile((1, 48)))
    kernel.op("tstore", [tile], kernel.window(target, (1, 48), offsets=(0, 16)))
    FastEngine(kernel.module()).run(kernel.arguments)
    assert_array_equal(x[0, 16:], numbers((1, 64))[0, :48])


def test_an_empty_array_is_not_the_one_that_starts_where_it_does(each_tier):
    kernel, x = Kernel("a5"), np.zeros((1, 8), "f")
    kernel.argument(x[:0])
    sources = [kernel.load(numbers((1, 8))), kernel.load(np.arange(8, dtype="i")[None])]
    kernel.op("mscatter", sources, kernel.window(kernel.argument(x), (1, 8)))
    FastEngine(kernel.module()).run(kernel.arguments)
    assert_array_equal(x, numbers((1, 8)))


def test_a_race_through_two_shapes_of_one_array_is_found(each_tier):
    kernel, x = Kernel(), numbers((2, 64))
    source, target = kernel.argument(x), kernel.argument(x)
    tile = kernel.op("tload", [kernel.window(source, (1, 64))], kernel.tile((1, 64)))
    kernel.op("tstore", [tile], kernel.window(target, (1, 64), offsets=(kernel.block_times(1), 0)))
    for engine in (Simulator(kernel.module()), FastEngine(kernel.module())):
        engine.run([x, x.flatten()], block_dim=2)
        with pytest.raises(pypto.HazardError, match="race on bytes 0:256 of argument 'p0'"):
            engine.run([x, x.ravel()], block_dim=2)


def test_tiles_at_one_address_pass_data_as_their_bytes_would():
    kernel = Kernel()
    x = kernel.load(numbers((4, 32)))
    kernel.op("tadd", [x, x], kernel.tile((4, 32), at=1024))
    kernel.op("tneg", [kernel.subset(x, 0, 0, (2, 32))], kernel.tile((2, 32), at=1024 + 128))
    out = kernel.store(kernel.tile((2, 64), at=1024))
    kernel.run(natively=True)
    expected = 2 * numbers((4, 32))
    expected[1:3] = -numbers((4, 32))[:2]
    assert_array_equal(out, expected.reshape(2, 64))


def test_a_tile_that_the_next_trip_reads_is_kept():
    kernel = Kernel()
    x, total = kernel.load(numbers((2, 16))), kernel.load(np.zeros((2, 16), "f"))
    out = kernel.argument(np.zeros((6, 16), "f"))
    kernel.add(f"scf.for %row = {kernel.constant(0)} to {kernel.constant(6)} step {kernel.constant(2)} {{")
    kernel.op("tstore", [total], kernel.window(out, (2, 16), offsets=(x._replace(name="%row"), 0)))
    kernel.op("tadd", [total, x], total)
    kernel.add("}")
    kernel.run(natively=True)
    assert_array_equal(kernel.arguments[-1][4:], 2 * numbers((2, 16)))


def test_tiles_that_change_places_in_a_loop_are_both_kept():
    kernel = Kernel()
    a, b = (kernel.tile((2, 16)) for _ in range(2))
    trips, types = f"{kernel.constant(0)} to {kernel.argument(3)} step {kernel.constant(1)}", f"{a.type}, {a.type}"
    kernel.add(f"%last:2 = scf.for %i = {trips} iter_args(%front = {a}, %back = {b}) -> ({types}) {{")
    for name, number in (("%back", 2.0), ("%front", 1.0)):
        kernel.op("texpands", [kernel.constant(number, "f32")], a._replace(name=name))
    kernel.add(f"scf.yield %back, %front : {types}", "}")
    out = kernel.store(a._replace(name="%last#0"))
    kernel.run(natively=True)
    assert (out == 2).all()


def test_a_sequence_leaves_the_other_rows_of_its_tile():
    kernel, rows = Kernel(), numbers((2, 16), "i")
    tile = kernel.load(rows, dynamic=True)
    kernel.get(kernel.load(numbers((1, 8))), 0)
    out = kernel.store(kernel.op("tci", [kernel.constant(0, "i32")], tile))
    kernel.run(natively=True)
    assert_array_equal(out, [np.arange(16), rows[1]])


@needs_native
@pytest.mark.parametrize("kind", ["stores", "atomic additions", "a barrier"])
def test_results_do_not_depend_on_the_threads(kind, monkeypatch):
    monkeypatch.setattr(launching, "_SECONDS_ALONE", -1)
    kernel, x = Kernel(), np.random.default_rng(0).standard_normal((24, 16384), "f")
    source, between, out = (kernel.argument(array) for array in (x, np.zeros_like(x), np.zeros_like(x)))
    row, tile = kernel.block_times(1), kernel.tile((1, 16384))
    kernel.op("tload", [kernel.window(source, tile.shape, offsets=(row, 0))], tile)
    for _ in range(20):
        kernel.op("tmuls", [tile, kernel.constant(1.01, "f32")], tile)
    if kind == "a barrier":
        kernel.op("tstore", [tile], kernel.window(between, tile.shape, offsets=(row, 0)))
        kernel.add("pto.syncall()")
        opposite = kernel.define(f"arith.subi {kernel.constant(23)}, {row} : index", "index")
        kernel.op("tload", [kernel.window(between, tile.shape, offsets=(opposite, 0))], tile)
    adds = kind == "atomic additions"
    window = kernel.window(out, tile.shape, offsets=(0 if adds else row, 0))
    kernel.op("tstore", [tile], window, "atomicType = #pto<atomic_type atomic_add>" * adds)
    module, before = kernel.module(), copied(kernel.arguments)
    Simulator(module).run(kernel.arguments, block_dim=24)
    for threads in (1, 5):
        FastEngine(module, threads=threads).run(arguments := copied(before), block_dim=24)
        assert_array_equal(arguments[-1], kernel.arguments[-1])


_INTEGER_OPS = (
    "addi subi muli andi ori xori divsi floordivsi ceildivsi remsi minsi maxsi shli shrsi "
    "divui ceildivui remui minui maxui shrui"
)


@pytest.mark.parametrize("type", ["i8", "i32", "i64", "f32"])
def test_scalar_arithmetic(type):
    if type == "f32":
        values = np.array([0, -0.0, 1.5, -3e38, np.inf, np.nan, 1e-45, 3e9], "f")
        lines = [f"arith.{name} %a, %b : f32" for name in ("addf", "subf", "mulf", "divf", "maximumf", "minnumf")]
        tests = [f"arith.cmpf {relation}, %a, %b : f32" for relation in ("oeq", "une", "olt", "uge", "ord")]
        lines += ["arith.negf %a : f32", "arith.sitofp %whole : i32 to f32", "arith.bitcast %whole : i32 to f32"]
        prelude = "%whole = arith.fptosi %a : f32 to i32"
    else:
        limits = np.iinfo(f"int{type[1:]}")
        values = np.array([limits.min, limits.max, -7, -1, 1, 3, 7, 64], limits.dtype)
        lines, prelude = [f"arith.{name} %a, %b : {type}" for name in _INTEGER_OPS.split()], ""
        tests = [f"arith.cmpi {relation}, %a, %b : {type}" for relation in ("eq", "slt", "sge", "ult", "ugt")]
    lines += [f"arith.select %t{n}, %a, %b : {type}" for n in range(len(tests))]
    pointer = f"!pto.ptr<{type}>"
    body = [f"%t{n} = {test}" for n, test in enumerate(tests)]
    for n, line in enumerate(lines):
        body += f"%r{n} = {line}", f"%n{n} = arith.constant {64 * n} : index", f"%at{n} = arith.addi %i, %n{n} : index"
        body.append(f"pto.store_scalar %r{n}, %out[%at{n}] : {pointer}, {type}")
    module = parse_module(
        f"""func.func @f(%x: {pointer}, %y: {pointer}, %out: {pointer}) {{
        %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index  %c64 = arith.constant 64 : index
        scf.for %i = %c0 to %c64 step %c1 {{
          %a = pto.load_scalar %x[%i] : {pointer} -> {type}
          %b = pto.load_scalar %y[%i] : {pointer} -> {type}
          {prelude} {" ".join(body)}
        }}
        return }}"""
    )
    before = [np.repeat(values, 8), np.tile(values, 8), np.zeros(64 * len(lines), values.dtype)]
    Simulator(module).run(after := copied(before))
    assert_fast_engine_agrees(module, before, after)


@pytest.mark.parametrize("dtype", [np.float16, np.int8])
def test_a_factor_stays_as_it_was_copied_when_its_source_changes(dtype):
    kernel, (a, b, other) = Kernel(), (numbers((32, 32), dtype, seed=seed) for seed in range(3))
    sources = [kernel.load(x, space="mat") for x in (a, b)]
    factors = [
        kernel.op("tmov", [x], kernel.tile((32, 32), dtype, space))
        for x, space in zip(sources, ("left", "right"), strict=True)
    ]
    kernel.op("tload", [kernel.window(kernel.argument(other), (32, 32))], sources[1])
    out = kernel.store(kernel.op("tmatmul", factors, kernel.tile((32, 32), "i" if dtype == np.int8 else "f", "acc")))
    kernel.run(natively=True)
    assert_array_equal(out, a.astype(int) @ b.astype(int))


@needs_native
@pytest.mark.parametrize("setting", [NATIVE, FEWEST_FEATURES], ids=["host", "fewest"])
def test_stores_past_the_caches_keep_to_rows_of_any_alignment(setting):
    x, out = numbers((6, 1027)), np.zeros(2**21 + 5, "f")
    with tier(setting):
        FastEngine(doubling(x).module()).run([1, x, out], block_dim=6)
    assert_array_equal(out[1 : x.size + 1], 2 * x.ravel())
    assert not out[0] and not out[x.size + 1 :].any()
