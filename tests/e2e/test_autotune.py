"""The search, its executors and its record."""

import json
import multiprocessing
import pickle
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from jit_support import ANY, F32, close, ints, randn

import pypto
from pypto.tuning.search import Axis, Descent

PROGRAMS = Path(__file__).parents[1] / "programs"
X = randn(96, 256)
TILES = {"vector0": [(1, 128), (2, 256), (96, 256)]}


@pypto.jit
def scale(x: ANY, factor=3.0) -> ANY:
    pypto.set_vec_tile_shapes(1, 64)
    return pypto.exp(x) * factor


class Recorder(Executor):
    """Runs each task from its pickle, and can be told to stop."""

    def __init__(self, lasts=1000, then=KeyboardInterrupt):
        self.sizes, self.futures, self._lasts, self._then = [], [], lasts, then

    def submit(self, task):
        self.sizes.append(len(data := pickle.dumps(task)))
        self.futures.append(future := Future())
        if len(self.futures) <= self._lasts:
            future.set_result(pickle.loads(data)())
        elif len(self.futures) == self._lasts + 1:
            future.set_exception(self._then())
        return future


def test_it_improves_on_poor_tiles_and_keeps_the_values(capsys):
    @pypto.jit
    def layer(x: ANY, w: ANY) -> ANY:
        pypto.set_cube_tile_shapes([16, 16], [16, 16], [16, 16])
        pypto.set_vec_tile_shapes(1, 256)
        return pypto.abs(pypto.matmul(x, w, F32))

    x, w = randn(256, 256, dtype=np.float16), randn(256, 512, dtype=np.float16)
    best, table = pypto.autotune(layer, x, w, budget=8, progress=True)
    assert len(table) == 8 and [trial.time_us for trial in table] == sorted(trial.time_us for trial in table)
    assert table.default.cycles == pypto.compile(layer, x, w).profile(x, w).cycles > 2 * table[0].cycles
    assert best.profile(x, w).time_us == table[0].time_us == pytest.approx(table.default.time_us / table.speedup)
    close(best(x, w), abs(x.astype(np.float32) @ w.astype(np.float32)), 1e-3)
    assert "not measurements" in str(table) and "matmul0 (256x256x512 at test_autotune.py:" in str(table)
    assert "8/8" in capsys.readouterr().err


def test_every_executor_gives_the_same_table():
    expected = list(pypto.autotune(scale, X, budget=7).table)
    for executor in (ThreadPoolExecutor(3), ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))):
        with executor:
            assert list(pypto.autotune(scale, X, budget=7, executor=executor).table) == expected


def test_only_arrays_that_decide_something_go_to_workers():
    @pypto.jit
    def rows(x: ANY, count: ANY, out: ANY):
        for row in pypto.loop(count[0]):
            out[row : row + 1] = x[row : row + 1] + 1.0

    x, count, executor = np.zeros((1000, 1000), np.float32), ints(5), Recorder()
    table = pypto.autotune(rows, x, count, x.copy(), space={"vector": [(1, 512)]}, executor=executor).table
    assert [trial.gm_bytes for trial in table] == [table.default.gm_bytes] * 2 and table.default.gm_bytes >= 40_000
    assert max(executor.sizes) < 10_000


def test_constants_are_searched_and_failures_are_rows():
    @pypto.jit
    def blocks(x: ANY, out: ANY, rows):
        assert rows < 50, "too many rows"
        for start in pypto.loop(0, 96, rows):
            out[start : start + rows] = x[start : start + rows] * 2.0

    out = np.zeros_like(X)
    best, table = pypto.autotune(blocks, X, out, space={"rows": [48, 2, 64]})
    assert [trial.changes for trial in table] == [{"rows": 2}, {}, {"rows": 64}]
    assert table[-1].time_us is None and "AssertionError: too many rows" in str(table)
    best(X, out)
    close(out, X * 2)


def test_a_candidate_that_does_not_compile_is_a_row():
    arguments = randn(64, 64, dtype=np.float16), randn(64, 64, dtype=np.float16)

    def product(a: ANY, b: ANY) -> ANY:
        return pypto.matmul(a, b, F32)

    table = pypto.autotune(product, *arguments, space={"matmul": [pypto.MatmulSchedule(block=(8192, 64, 64))]}).table
    assert table[0] is table.default and table[1].error.startswith("CompileError")


def test_descent_finds_a_separable_optimum_within_its_budget():
    tried = {}

    def measure(candidates):
        for changes in candidates:
            values = {"a": 1, "b": 1, **dict(changes)}
            tried[changes] = abs(values["a"] - 9) + abs(values["b"] - 4)
        return [tried[changes] for changes in candidates]

    axes = {name: Axis(range(2, 20), 1.0) for name in ("a", "b", "useless")}
    Descent(axes, measure, 11).run(60)
    assert len(tried) == 60 and tried[frozenset({("a", 9), ("b", 4)})] == 0


@pytest.mark.parametrize("stop,raised", [(KeyboardInterrupt, KeyboardInterrupt), (OSError, pypto.PyptoError)])
def test_a_stopped_search_resumes(tmp_path, stop, raised):
    record, first, second = tmp_path / "r.json", Recorder(1, stop), Recorder()
    with pytest.raises(raised) as caught:
        pypto.autotune(scale, X, space=TILES, executor=first, record=record)
    assert first.futures[-1].cancelled() and "2 tried" in caught.value.__notes__[0]
    resumed = pypto.autotune(scale, X, space=TILES, executor=second, record=record).table
    assert len(second.futures) == 2 and list(resumed) == list(pypto.autotune(scale, X, space=TILES).table)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("records") / "scale.json"
    return path, pypto.autotune(scale, X, space=TILES, record=path).table


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_record_takes_the_place_of_the_search(saved, tmp_path, encoding):
    copy = tmp_path / "copy.json"
    copy.write_text(json.dumps(json.loads(saved[0].read_text()), indent="\t", sort_keys=True), encoding, newline="\r\n")
    best, table = pypto.autotune(scale, X, record=copy, executor=Recorder(0), engine="fast")
    assert list(table) == list(saved[1]) and best.profile(X).cycles == table[0].cycles < table.default.cycles
    close(best(X), np.exp(X) * 3)


@pytest.mark.parametrize(
    "old,new,message",
    [
        ('"version": 1', '"version": 2', ":3: .*it has version 2"),
        ('"pypto-tuning"', '"other"', ':2: .*it lacks "format"'),
        ('"scale"', '"other"', ":4: .*it is for the kernel other, not scale"),
        ('"chosen_digest"', '"other"', ':1: .*"chosen_digest" must be a string'),
        ("]\n}", "", r":\d+:\d+: .*not valid JSON"),
        ("[2, 256]", "[2, -1]", ":15: .*positive tile sizes"),
        ('"time_us": ', '"time_us": NaN, "x": ', ":13: .*figures must be"),
        ('"ops": [', '"ops": [99, ', ":1: .*the ops of vector0 are not in the kernel"),
    ],
)
def test_a_damaged_record_is_refused_and_kept(saved, tmp_path, old, new, message):
    path, text = tmp_path / "bad.json", saved[0].read_text().replace(old, new)
    path.write_text(text)
    with pytest.raises(pypto.PyptoError, match="bad.json" + message):
        pypto.autotune(scale, X, record=path)
    assert path.read_text() == text


@pytest.mark.parametrize(
    "args,kwargs,message",
    [
        ([X[:8]], {}, r":5: .*arguments float32\[96, 256\], not float32\[8, 256\]"),
        ([X], {"target": "a5"}, ":6: .*target a2a3, not a5"),
        ([X, 4.0], {}, ":7: .*have changed since it was made"),
    ],
)
def test_a_stale_record_is_refused(saved, args, kwargs, message):
    with pytest.raises(pypto.PyptoError, match=message):
        pypto.autotune(scale, *args, record=saved[0], **kwargs)


def test_a_record_of_version_1_still_applies():
    x, w, out = (randn(*shape, dtype=np.float16) / 8 for shape in ((64, 96), (96, 48), (64, 48)))
    record = PROGRAMS / "tuned_version_1.json"
    best, table = pypto.autotune(pypto.load(PROGRAMS / "tuned.mlir"), x, w, out, record=record)
    assert len(table) == 18 and table[0].cycles == 1538 and table[0].changes["vector0"] == (16, 48)
    assert "block = [16 : i64, 48 : i64, 96 : i64]" in best.ir("pypto") and "array<i64: 16, 48>" in best.ir("pypto")
    best(x, w, out)
    close(out, np.exp(x.astype(np.float32) @ w.astype(np.float32)), 2e-3)


@pytest.mark.parametrize(
    "kwargs,message",
    [
        ({"budget": 0}, "budget is"),
        ({"executor": ThreadPoolExecutor}, "an instance"),
        ({"space": {"vector7": [(1, 8)]}}, "knobs are factor, matmul, vector, vector0, "),
        ({"space": {"x": [1]}}, "argument 'x'|names 'x'"),
        ({"space": {"vector": (8, 8)}}, "tuple of positive tile sizes"),
        ({"space": {"fusion": [2]}}, "must be bool"),
        ({"record": "/no/such/folder/r.json"}, "cannot write"),
    ],
)
def test_a_wrong_setting_is_named(kwargs, message):
    with pytest.raises(pypto.PyptoError, match=message):
        pypto.autotune(scale, X, **kwargs)
