"""A deliberately broken pass is named, wherever in the lowering it stands."""

from dataclasses import dataclass

import numpy as np
import pytest
from jit_support import ANY, F16, F32, close, randn
from numeric_faults import FAULTS
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

import pypto
from pypto.debug import verify_passes
from pypto.dialects import pto
from pypto.dialects import pypto as ops
from pypto.lowering.pipeline import PASSES, PyptoPipelinePass
from pypto.tools import opt

X, Y = randn(8, 32), randn(8, 32, seed=1)


def difference(x: ANY, y: ANY, out: ANY):
    out[:] = pypto.exp(x) - y


def mixed(x: ANY, w: ANY, out: ANY):
    for row in pypto.loop(0, 96, 16):
        block = pypto.cast(x[row : row + 16, :] * 0.5, F16)
        product = pypto.matmul(block, w, F32)
        out[row : row + 16, :] = product - x[row : row + 16, :] * pypto.amax(product, -1, True)


CASES = {
    difference: (X, Y, np.zeros_like(X)),
    mixed: (randn(96, 32), randn(32, 32, dtype=np.float16), np.zeros((96, 32), np.float32)),
}
SMALL = pypto.Target.get("a2a3").replace(cube_cores=2, vector_cores=4)


def swap_a_subtraction(module):
    op = next(op for op in module.walk() if isinstance(op, ops.SubOp | pto.TSubOp))
    op.operands = [op.operands[1], op.operands[0], *op.operands[2:]]


def erase_all(*kinds):
    def erase(module):
        found = [op for op in module.walk() if isinstance(op, kinds)]
        assert found
        for op in found:
            Rewriter.erase_op(op)

    return erase


def share_one_address(module):
    first, *others = (op for op in module.walk() if isinstance(op, pto.AllocTileOp))
    for op in others:
        op.operands[0] = first.addr


def break_pass(monkeypatch, name, damage):
    apply = PASSES[name].apply

    def broken(self, ctx, module):
        apply(self, ctx, module)
        damage(module)

    monkeypatch.setattr(PASSES[name], "apply", broken)


@pytest.mark.parametrize("name", [name for name in PASSES if name != PyptoPipelinePass.name])
def test_whichever_pass_is_broken_is_named(name, monkeypatch):
    break_pass(monkeypatch, name, swap_a_subtraction)
    report = verify_passes(difference, *CASES[difference])
    assert report.culprit == name and report.steps[-1] == (name, "wrong")
    assert "-1 times the golden" in str(report)


@pytest.mark.parametrize(
    ("kernel", "name", "damage", "symptom"),
    [
        (difference, "pto-allocate", share_one_address, "changes the result"),
        (difference, "pto-insert-sync", erase_all(pto.SetFlagOp, pto.WaitFlagOp), "faults"),
        (difference, "pypto-fuse", lambda module: {}["key"], "fails with KeyError"),
        (difference, "pypto-simplify", lambda module: next(iter(module.ops)).body.block.last_op.detach(), "malformed"),
        (mixed, "pypto-share-rows", swap_a_subtraction, "changes the result"),
        (mixed, "pypto-overlap-cores", erase_all(pto.SyncWaitOp), "signals between the cores"),
        (mixed, "pypto-tile", swap_a_subtraction, "changes the result"),
        (mixed, "pypto-split-cores", erase_all(pto.SyncSetOp), "never ends"),
    ],
)
def test_each_kind_of_damage_is_laid_to_its_pass(kernel, name, damage, symptom, monkeypatch):
    break_pass(monkeypatch, name, damage)
    report = verify_passes(kernel, *CASES[kernel], target=SMALL)
    assert report.culprit == name and symptom in report.detail


def test_sound_passes_keep_a_mixed_kernel_and_dumps_quote_its_source(tmp_path):
    report = verify_passes(mixed, *CASES[mixed], target=SMALL, dump=tmp_path)
    assert report and not CASES[mixed][-1].any()
    assert dict(report.steps)["pypto-overlap-cores"] == "identical"
    dumps = sorted(tmp_path.iterdir())
    assert [path.stem[3:] for path in dumps] == ["input", *(step.name for step in report.steps)]
    assert all(": product = pypto.matmul(block, w, F32)\n" in path.read_text() for path in dumps)
    x, w, out = (array.copy() for array in CASES[mixed])
    pypto.load(dumps[-1])(x, w, out)
    product = (x * 0.5).astype(np.float16).astype(np.float32) @ w.astype(np.float32)
    close(out, product - x * product.max(-1, keepdims=True), 1e-4)


@pytest.mark.parametrize("name", ["variance_in_one_pass", "variance_comes_out_negative", "softmax_without_its_maximum"])
def test_a_kernels_own_instability_is_not_laid_to_a_pass(name):
    assert verify_passes(FAULTS[name].function, *FAULTS[name].inputs, False)


def test_a_false_promise_of_independence_is_the_kernels_fault():
    def kernel(x: ANY, out: ANY):
        for i in pypto.loop(63, parallel=True):
            out[i + 1, :] = x[i, :] + out[i, :]

    with pytest.raises(pypto.HazardError):
        verify_passes(kernel, randn(64, 2048), np.zeros((64, 2048), np.float32))


def test_a_pass_of_ones_own_that_changes_a_result_by_a_thousandth_is_named():
    @dataclass(frozen=True)
    class Nudge(ModulePass):
        name = "nudge"

        def apply(self, ctx, op):
            constant = next(user for user in op.walk() if isinstance(user, ops.MulOp)).operands[1].owner
            constant.value = type(constant.value)(3.003, constant.value.type)

    def triple(x: ANY) -> ANY:
        return x * 3.0

    assert verify_passes(triple, X, passes=[Nudge(), PyptoPipelinePass()]).culprit == "nudge"


def test_pypto_opt_verifies_and_dumps(tmp_path, capsys, monkeypatch):
    path = tmp_path / "kernel.mlir"
    path.write_text(pypto.compile(difference, *CASES[difference]).ir("pypto", locations=True))
    command = [str(path), "-p", "pypto-pipeline"]
    assert opt.main([*command, "--dump-passes", str(tmp_path / "dumps")]) == 0
    assert "pypto.exp(x) - y" in next(tmp_path.glob("dumps/*-pypto-tile.mlir")).read_text()
    assert opt.main([*command, "--verify-passes", "--argument", "x=8x32"]) == 0
    assert "keeps its result" in capsys.readouterr().err
    break_pass(monkeypatch, "pypto-outline", swap_a_subtraction)
    assert opt.main([*command, "--verify-passes"]) == 1
    assert "the pass pypto-outline breaks difference" in capsys.readouterr().err


@pytest.mark.parametrize("options", [{"reuse": False}, {"fusion": False}, {"barriers_only": True}], ids=str)
def test_a_switch_changes_the_code_and_not_the_result(options):
    def chain(x: ANY) -> ANY:
        pypto.set_vec_tile_shapes(4, 2048)
        for _ in range(4):
            x = pypto.exp(x * 0.5) - x
        return x

    x = randn(8, 2048)
    plain, switched = pypto.compile(chain, x), pypto.compile(chain, x, options=options)
    assert plain.ir() != switched.ir()
    np.testing.assert_array_equal(switched(x), plain(x))
    if "reuse" in options:
        assert any("larger one is simulated" in remark for remark in switched.remarks)
        with pytest.raises(pypto.ArgumentValueError, match="does not fit the chip"):
            switched.emit("pto")
