"""`engine="fast"` as people use it. `pytest --engine fast` runs all the other end-to-end tests on it too."""

import io
import os
import signal
import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from engines import HAS_NATIVE, NATIVE, TIERS, tier
from numpy.testing import assert_allclose, assert_array_equal

import pypto
from pypto import progress

tiers = pytest.mark.parametrize("setting", TIERS, ids=lambda setting: "native" if setting == NATIVE else "numpy")


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


@pypto.jit
def scaled_sum(x: pypto.Tensor, y: pypto.Tensor, out: pypto.Tensor, scale=1.0):
    out[:] = x * scale + y


@pypto.jit
def attend(q: pypto.Tensor, k: pypto.Tensor, v: pypto.Tensor) -> pypto.Tensor:
    weights = pypto.softmax(pypto.matmul(q, k, pypto.DT_FP32, b_trans=True) * 0.125, -1)
    return pypto.matmul(pypto.cast(weights, pypto.DT_FP16), v, pypto.DT_FP32)


@tiers
def test_a_kernel_for_both_kinds_of_core(setting):
    q, k, v = (normal(rows, 72, dtype=np.float16, seed=seed) for seed, rows in enumerate((150, 203, 203)))
    with tier(setting):
        results = [pypto.compile(attend.trace(q, k, v), engine="fast", threads=n)(q, k, v) for n in (1, 3)]
    scores = np.exp(q.astype(float) @ k.T.astype(float) * 0.125)
    assert_allclose(results[0], scores / scores.sum(1, keepdims=True) @ v, atol=1e-3)
    assert_array_equal(*results)


@pytest.mark.parametrize("kind", ["cell", "list", "dict", "order", "attribute", "array", "environment"])
def test_a_repeated_call_through_jit_still_sees_what_the_kernel_reads(kind, monkeypatch):
    monkeypatch.setenv("PYPTO_ENGINE", "fast")
    monkeypatch.setenv("FACTOR", "2")
    factor, items, table, array = 2.0, [2.0], {"factor": 2.0}, np.full(1, 2.0)
    holder, queue = SimpleNamespace(factor=2.0), {"first": 2.0, "second": 3.0}
    read = {
        "cell": lambda: factor,
        "list": lambda: items[-1],
        "dict": lambda: table.get("other", table["factor"]),
        "order": lambda: next(iter(queue.values())),
        "attribute": lambda: holder.factor,
        "array": lambda: float(array[0]),
        "environment": lambda: float(os.environ["FACTOR"]),
    }[kind]

    @pypto.jit
    def scaled(x, out):
        out[:] = x * read()

    x, out = np.ones(8, np.float32), np.zeros(8, np.float32)
    for _ in range(3):
        scaled(x, out)
    assert out[0] == 2
    factor = table["other"] = holder.factor = array[0] = 3.0
    items.append(3.0)
    queue["first"] = queue.pop("first")
    if kind == "environment":
        monkeypatch.setenv("FACTOR", "3")
    scaled(x, out)
    assert out[0] == 3


@pytest.mark.parametrize("stray", [-1, 4, 50])
def test_a_stray_index_of_a_scatter_is_named_rather_than_what_follows_from_it(stray):
    def permute(index: pypto.Tensor, x: pypto.Tensor) -> pypto.Tensor:
        staging = pypto.tensor([2, 4], pypto.DT_FP32)
        pypto.scatter_(staging, 1, index, x)
        return staging + 1.0

    index, x = np.array([[3, 2, 1, 0]] * 2, np.int32), normal(2, 4)
    compiled = pypto.compile(permute, index, x, engine="fast")
    assert_array_equal(compiled(index, x), x[:, ::-1] + 1)
    index[0, 0] = stray
    with pytest.raises(pypto.OutOfBoundsError, match=f"index {stray} is outside axis 1"):
        compiled(index, x)


def test_a_repeated_call_still_minds_its_arguments():
    memory, y = normal(3 * 64), normal(64)
    x, out = memory[:64], memory[128:]
    compiled = pypto.compile(scaled_sum, x, y, out, 2.0, engine="fast")
    for _ in range(3):
        x += 1
        compiled(x, y, out, 2.0)
        assert_array_equal(out, x * 2 + y)
    with pytest.raises(ValueError, match="overlap in memory"):
        compiled(x, y, memory[8:72], 2.0)
    with pytest.raises(ValueError, match="compile-time constant"):
        compiled(x, y, out, 3.0)
    with pytest.raises(ValueError, match="read-only"):
        compiled(x, y, np.broadcast_to(out, 64), 2.0)
    expected = x * 2 + y
    compiled(x, y, x, 2.0)
    assert_array_equal(x, expected)
    expected = memory[:128:2] * 2 + y
    compiled(memory[:128:2], y, out, 2.0)
    assert_array_equal(out, expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"engine": "fast", "threads": 0}, "threads must be at least 1"),
        ({"engine": "fast", "threads": 1.5}, "threads must be a whole number"),
        ({"engine": "fast", "checks": "no"}, "checks must be True or False"),
        ({"engine": "interpreter", "checks": False}, "the interpreter always checks"),
    ],
)
def test_wrong_settings_are_named(settings, message):
    with pytest.raises(pypto.PyptoError, match=message):
        pypto.compile(scaled_sum, *[normal(8)] * 3, **settings)


def test_it_is_loaded_on_use_and_runs_without_llvmlite(tmp_path):
    (script := tmp_path / "script.py").write_text(
        """
import sys
import numpy as np
import pypto

assert not [name for name in sys.modules if name.startswith(("llvmlite", "pypto.backend.fast"))]
sys.modules["llvmlite"] = None

def double(x: pypto.Tensor) -> pypto.Tensor:
    return x + x

x = np.arange(3, dtype=np.float32)
print(pypto.compile(double, x, engine="fast")(x))
"""
    )
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert (result.stdout, result.stderr) == ("[0. 2. 4.]\n", "")


ENDLESS = """
func.func @endless() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %far = arith.constant 1000000000000000 : index
  %one = arith.constant 1.0 : f32
  %tile = pto.alloc_tile : !pto.tile_buf<vec, 8x64xf32>
  scf.for %i = %c0 to %far step %c1 {
    pto.texpands ins(%one : f32) outs(%tile : !pto.tile_buf<vec, 8x64xf32>)
  }
  return
}
"""


class Terminal(io.StringIO):
    """Presses Ctrl-C once it has been shown something."""

    is_pressed = False

    def isatty(self):
        return True

    def flush(self):
        if not self.is_pressed:
            self.is_pressed = True
            signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize(
    ("activity", "setting", "settings"),
    [
        ("simulating", "", {"engine": "interpreter"}),
        ("checking", "", {"engine": "fast"}),
        ("running", "0", {"engine": "fast", "checks": False}),
        *[("running", "", {"engine": "fast", "checks": False, "threads": 2})] * HAS_NATIVE,
    ],
)
def test_a_long_run_shows_progress_and_stops_on_ctrl_c(activity, setting, settings, monkeypatch):
    if threading.current_thread() is not threading.main_thread() or os.name != "posix":
        pytest.skip("needs signals")
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0.3)
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setenv("TERM", "xterm")
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with tier(setting), pytest.raises(KeyboardInterrupt):
            pypto.compile(ENDLESS, **settings)(block_dim=4)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert f"{activity} endless: launch 1, 0 of 4 blocks" in terminal.getvalue()
    assert terminal.getvalue().endswith("\r\x1b[K")
