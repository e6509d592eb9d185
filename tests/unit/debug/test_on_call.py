"""The vendor's calls for verifying passes and looking at values."""

import numpy as np
import pytest
from jit_support import ANY, BF16, F32, blank, close, count, randn
from ml_dtypes import bfloat16

import pypto
from pypto.dialects import pto
from pypto.lowering.pipeline import PASSES

X = count(4, 2)


@pytest.fixture(autouse=True)
def clean_slate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pypto.reset_options()


def doubling(x: ANY, out: ANY):
    for i in pypto.loop(4):
        row = x[i : i + 1, :] * 2.0
        pypto.pass_verify_print("row {}", i, row, cond=i % 2 == 1)
        pypto.pass_verify_save(pypto.cast(row, BF16), "rows/row_${i}_$tag", i > 1, i=i, tag="x")
        out[i : i + 1, :] = row


@pytest.mark.parametrize(
    "way", [pypto.jit, lambda f: pypto.compile(f, X, X.copy(), engine="fast")], ids=["jit", "fast"]
)
def test_values_are_printed_and_saved_at_each_call(way, capsys, tmp_path):
    kernel, out = way(doubling), blank(4, 2)
    kernel(X * 0, out)
    capsys.readouterr()
    kernel(X, out)
    close(out, 2 * X)
    assert capsys.readouterr().out == "row {} 1 float32[1, 2]\n[[4. 6.]]\nrow {} 3 float32[1, 2]\n[[12. 14.]]\n"
    assert sorted(path.name for path in (tmp_path / "rows").iterdir()) == ["row_2_x.npy", "row_3_x.npy"]
    close(np.load("rows/row_3_x.npy").view(bfloat16), 2 * X[3:])


def test_looking_leaves_no_trace_in_the_ir_and_can_be_turned_off_or_redirected(capsys, tmp_path):
    assert "probe" not in pypto.compile(doubling, X, X.copy()).ir("pypto")
    pypto.jit(verify_options={"enable_pass_verify": False})(doubling)(X, blank(4, 2))
    assert not capsys.readouterr().out and not list(tmp_path.iterdir())
    pypto.jit(verify_options={"pass_verify_save_tensor_dir": "kept"})(doubling)(X, blank(4, 2))
    assert (tmp_path / "kept" / "rows" / "row_2_x.npy").exists()


def test_what_leads_up_to_a_fault_is_shown_with_unwritten_cells_as_dashes(capsys):
    @pypto.jit
    def kernel(x: ANY) -> ANY:
        staged = pypto.tensor([2, 2], F32)
        staged[0:1, :] = x[0:1, :]
        pypto.pass_verify_print(staged)
        return staged + 1.0

    with pytest.raises(pypto.UninitializedError):
        kernel(X)
    assert capsys.readouterr().out == "float32[2, 2]\n[[0.0 1.0]\n [-- --]]\n"


def test_a_file_name_needs_its_fields():
    with pytest.raises(pypto.CompileError, match="pass step="):
        pypto.compile(lambda x: pypto.pass_verify_save(x, "x_$step"), X)


@pypto.frontend.jit(verify_options={"enable_pass_verify": True})
def growth(x: ANY, out: ANY):
    out[:] = pypto.exp(x) - 1.0


@pytest.mark.parametrize("padding", [[], [None]], ids=["outputs", "arguments"])
def test_goldens_are_checked_before_any_pass(padding, capsys):
    x, out = randn(4, 8), blank(4, 8)
    pypto.set_verify_golden_data(goldens=[*padding, np.expm1(x)])
    growth(x, out)
    close(out, np.expm1(x))
    assert "growth keeps its result" in capsys.readouterr().err
    pypto.set_verify_golden_data(goldens=[*padding, np.exp(x)])
    with pytest.raises(pypto.VerificationError, match=r"(?s)before any pass.*off by -1"):
        growth(x, out)


def test_a_golden_for_an_output_that_is_never_written_is_missed():
    @pypto.frontend.jit(verify_options={"enable_pass_verify": True})
    def forgetful(x: ANY, first: ANY, second: ANY):
        first[:] = x

    x = randn(4, 8)
    pypto.set_verify_golden_data(goldens=[None, x, x])
    with pytest.raises(pypto.VerificationError, match="never writes 32 elements of 'second'"):
        forgetful(x, blank(4, 8), blank(4, 8))


def test_goldens_may_come_with_their_own_arguments():
    other = randn(4, 8, seed=1)
    pypto.set_verify_golden_data([pypto.from_torch(other), None], [None, np.expm1(other)])
    growth(randn(4, 8), out := blank(4, 8))
    close(out, np.expm1(randn(4, 8)))
    pypto.set_verify_golden_data(goldens=[None] * 3)
    with pytest.raises(pypto.ArgumentValueError, match="goldens has 3 items"):
        growth(other, out)


def test_a_broken_pass_stops_the_call_before_it_writes(monkeypatch):
    apply = PASSES["pypto-tile"].apply

    def broken(self, ctx, module):
        apply(self, ctx, module)
        store = next(op for op in module.walk() if isinstance(op, pto.TStoreOp))
        store.detach()
        store.erase()

    monkeypatch.setattr(PASSES["pypto-tile"], "apply", broken)
    with pytest.raises(pypto.VerificationError, match="the pass pypto-tile breaks growth"):
        growth(randn(3, 8), out := blank(3, 8))
    close(out, blank(3, 8))
