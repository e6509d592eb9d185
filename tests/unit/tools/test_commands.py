"""`pypto` and `pypto-opt`, as the shell sees them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pypto.tools import cli, opt

DOUBLE = Path(__file__).parents[2] / "programs/double.pto"
SCRIPT = """
import pypto

@pypto.jit
def scale(x: pypto.Tensor((pypto.DYNAMIC, 16), pypto.DT_BF16), factor: float = 3.0) -> pypto.Tensor():
    return x * factor

@pypto.jit
def broken(x: pypto.Tensor((4,), pypto.DT_FP32)):
    return x + missing

if __name__ == "__main__":
    raise SystemExit("this is not for the tools to run")
"""


@pytest.fixture
def call(capsys, tmp_path, monkeypatch):
    """Gives the exit status, and all that was printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my kernels.py").write_text(SCRIPT)

    def call(tool, *words):
        return tool.main(list(map(str, words))), "".join(capsys.readouterr())

    return call


def test_run_reads_and_saves_arrays(call):
    np.save("x.npy", x := np.arange(200, dtype=np.float32))
    status, output = call(cli, "run", DOUBLE, "x.npy", "-o", "results", "n=200")
    assert status == 0 and "double(x=float32[200], y=float32[200], n=200) on a2a3" in output and "max 398" in output
    np.testing.assert_array_equal(np.load("results/y.npy"), 2 * x)
    assert sorted(path.name for path in Path("results").iterdir()) == ["y.npy"]


def test_run_takes_a_python_kernel_and_its_own_bf16_output(call):
    assert call(cli, "run", "my kernels.py:scale", "5x16", "factor=0", "-o", ".")[0] == 0
    status, output = call(cli, "run", "my kernels.py:scale", "result.npy", "--target", "a5")
    assert status == 0 and "scale(x=bfloat16[5x16]) on a5" in output and "mean 0," in output


def test_check_takes_flags_as_written(call):
    status, output = call(cli, "check", DOUBLE)
    assert status == 0 and output.startswith("double(x=float32[384], y=float32[384], n=384) on a2a3\nno fault found\n")
    assert "its sync is added" in output
    assert call(cli, "emit", DOUBLE, "-o", "synced.pto")[0] == call(cli, "check", "synced.pto")[0] == 0
    lines = Path("synced.pto").read_text().splitlines()
    Path("racy.pto").write_text("\n".join(line for line in lines if "<PIPE_MTE2>, <PIPE_V>" not in line))
    status, output = call(cli, "check", "racy.pto")
    assert status == 1 and "racy.pto:" in output and "PIPE_MTE2" in output
    assert call(cli, "check", "racy.pto", "--auto-sync")[0] == 0


@pytest.mark.parametrize(
    "parameters,words,shown",
    [
        ("*x: T, **rest", [], "k(x[0]=float32[4x8])"),
        ("x: T | None, bias: pypto.Tensor = None", [], "k(x=float32[4x8])"),
        ("x: np.ndarray", ["2x8"], "k(x=float32[2x8])"),
        ("x", ["2x8"], "k(x=float32[2x8])"),
    ],
)
def test_every_kind_of_tensor_parameter_gets_an_array(call, parameters, words, shown):
    head = "import numpy as np, pypto\nT = pypto.Tensor([4, 8], pypto.DT_FP32)\n@pypto.jit\n"
    Path("kinds.py").write_text(f"{head}def k({parameters}) -> pypto.Tensor:\n    return x[0] + 1\n")
    assert call(cli, "check", "kinds.py", *words) == (0, f"{shown} on a2a3\nno fault found\n")


def test_check_repairs_no_assembly_unless_it_is_asked_to(call):
    Path("waits.asm").write_text(".DEF_TILE A shape=(64,) dtype=f32 buffer=UB\nWAIT_EVENT event_id=0\n")
    status, output = call(cli, "check", "waits.asm")
    assert status == 1 and "waits.asm:2" in output
    status, output = call(cli, "check", "my kernels.py:scale", "--no-auto-sync")
    assert status == 1 and "is for IR and tile assembly" in output


@pytest.mark.parametrize(
    "sync",
    [
        "pto.record_event[<TLOAD>, <TVEC>, <EVENT_ID0>] pto.wait_event[<TLOAD>, <TVEC>, <EVENT_ID0>]",
        "pto.get_buf[<TLOAD>, 0] pto.rls_buf[<TLOAD>, 0]",
    ],
)
def test_check_repairs_no_ir_that_has_some_sync_of_its_own(call, sync):
    Path("partial.pto").write_text(DOUBLE.read_text().replace("pto.tmuls", f"{sync} pto.tmuls"))
    command = "check", "partial.pto", "256", "256", "256", "--target", "a5"
    status, output = call(cli, *command)
    assert status == 1 and "race" in output and "sync is added" not in output
    assert call(cli, *command, "--auto-sync")[0] == 0


def test_a_kernel_from_a_factory_may_have_postponed_annotations(call):
    Path("made.py").write_text(
        "from __future__ import annotations\nimport pypto\ndef make(n):\n    @pypto.jit\n"
        "    def k(x: pypto.Tensor([n], pypto.DT_FP32)):\n        x[:] = x + 1\n    return k\nk = make(8)\n"
    )
    assert call(cli, "check", "made.py") == (0, "k(x=float32[8]) on a2a3\nno fault found\n")


def test_run_takes_tile_assembly(call):
    Path("copy.asm").write_text(
        ".DEF_TILE A shape=(64,) dtype=f32 buffer=UB\n"
        "DMA_LOAD dst=A src_addr=0x1000 size=256\n"
        "DMA_STORE src=A dst_addr=0x2000 size=256\n"
    )
    np.save("x.npy", x := np.arange(64, dtype=np.float32))
    status, output = call(cli, "run", "copy.asm", "x.npy", "-o", "results")
    assert status == 0, output
    np.testing.assert_array_equal(np.load(next(Path("results").iterdir())), x)


def test_emit_picks_its_language_by_the_suffix(call):
    assert call(cli, "emit", "my kernels.py:scale", "-o", "scale.cpp") == (0, "")
    assert "launch_scale(" in Path("scale.cpp").read_text()


@pytest.mark.parametrize(
    "words,message",
    [
        (["absent.pto"], "cannot read absent.pto"),
        (["my kernels.py"], "its kernels are scale, broken"),
        (["my kernels.py:broken"], "my kernels.py:10: "),
        ([DOUBLE, "z=3"], "no parameter takes 'z=3'; the parameters are x, y, n"),
        ([DOUBLE, "n=many"], "argument 'n' is a number, not 'many'"),
        ([DOUBLE, "x=pickled.npy"], "pickled.npy, for argument 'x', is not a .npy file of numbers"),
        ([DOUBLE, "x=10", "n=300"], "argument 'x'"),
        ([DOUBLE, "--target", "gpu"], "unknown target 'gpu'"),
    ],
)
def test_mistakes_end_with_one_message(call, words, message):
    np.save("pickled.npy", np.array([{}]))
    status, output = call(cli, "run", *words)
    assert status == 1 and message in output, output


def test_opt_keeps_the_old_output_when_it_fails(call):
    Path("out.pto").write_text("precious")
    Path("bad.pto").write_text(DOUBLE.read_text() + "// -----\n\npto.barier")
    status, output = call(opt, "bad.pto", "--split-input-file", "-o", "out.pto")
    assert status == 1 and output.startswith("bad.pto:26:1: there is no op pto.barier; did you mean pto.barrier?")
    assert Path("out.pto").read_text() == "precious"


@pytest.mark.parametrize(
    "words,message",
    [
        (["-p", "pto-alocate"], "pto-alocate"),
        (["-p", "pypto-pipeline{speed=2}"], "speed"),
        (["-p", "{"], "cannot run the passes"),
        (["-t", "cpp"], "double.pto:15:5: cannot emit C++ for a tile without an address"),
        (["-o", "no/such/folder"], "cannot write no/such/folder"),
    ],
)
def test_opt_reports_wrong_options(call, words, message):
    status, output = call(opt, DOUBLE, *words)
    assert status == 1 and message in output, output


def test_stock_xdsl_opt_finds_the_dialects_passes_and_targets():
    command = [Path(sys.executable).with_name("xdsl-opt"), "-p", "pypto-pipeline", "-t", "cpp"]
    run = subprocess.run(command, input=DOUBLE.read_text(), capture_output=True, text=True)
    assert "TMULS(" in run.stdout, run.stderr
