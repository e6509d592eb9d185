"""Tile shapes, options, enums and what host scripts use."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from jit_support import ANY, F32, blank, check, close, observe, randn

import pypto
from pypto.experimental import set_operation_options
from pypto.operation import op_wrapper

X = randn(4, 32)


@pytest.fixture(autouse=True)
def fresh_options():
    yield
    pypto.reset_options()


def test_tile_shapes_reach_the_ops_that_follow():
    @pypto.jit
    def kernel(x: ANY) -> ANY:
        pypto.set_vec_tile_shapes(2, 1000, 7)
        y = x + 1.0
        pypto.set_cube_tile_shapes([16, 32], [16, 64, 128], [48, 48], enable_split_k=True)
        pypto.set_matrix_size([4, 32, 4])
        return pypto.matmul(y, y, F32, b_trans=True)

    lines = str(kernel.trace(X)).splitlines()
    assert "array<i64: 2, 1000, 7>" in next(line for line in lines if "pypto.add" in line)
    assert "array<i64: 16, 32, 16, 64, 48, 48, 128>" in next(line for line in lines if "pypto.matmul" in line)
    close(kernel(X), (X + 1) @ (X + 1).T, 1e-4)


@pytest.mark.parametrize("flags,split_k", [((), False), ((True,), True), ((True, False), False), ((False, True), True)])
def test_the_last_positional_flag_of_a_cube_tile_is_split_k(flags, split_k):
    pypto.set_cube_tile_shapes([128, 128], [32, 128], [256, 256], *flags)
    assert pypto.get_cube_tile_shapes() == ([128, 128], [32, 128, 128], [256, 256], split_k)


def test_options_decorate_and_enclose():
    @pypto.options(pass_options={"enable_slice": True}, vec_tile_shapes=[4, 8], matrix_size=[1, 2, 3])
    def host():
        with pypto.options("inner", pass_options={"other": 1}, cube_tile_shapes=[[16, 16], [16, 16], [32, 32]]):
            inner = pypto.get_pass_options(), pypto.get_cube_tile_shapes()[2]
        return inner, pypto.get_pass_options(), observe(lambda x: pypto.get_vec_tile_shapes(), X)

    assert host() == (({"enable_slice": True, "other": 1}, [32, 32]), {"enable_slice": True}, [4, 8])
    assert pypto.get_pass_options() == {}


@pytest.mark.parametrize("group", ["runtime", "host", "pass", "codegen", "verify", "debug"])
def test_any_option_is_accepted(group):
    getattr(pypto, f"set_{group}_options")(key_of_a_later_release={-1: 4})
    assert getattr(pypto, f"get_{group}_options")() == {"key_of_a_later_release": {-1: 4}}
    pypto.reset_options()
    assert getattr(pypto, f"get_{group}_options")() == {}


def test_configs_are_recorded():
    pypto.set_pass_config("strategy", "pass", "dump", True)
    pypto.set_global_config("threads", 4)
    assert pypto.get_pass_config("strategy", "pass", "dump", False) is True
    assert pypto.get_global_config("threads") == 4 and pypto.get_pass_default_config("dump", "unset") == "unset"


def test_hints_and_borrowed_names_change_no_value():
    @op_wrapper
    def reciprocal_times(x, value):
        return pypto.pypto_impl.ScalarDivS(x, pypto.pypto_impl.Element(x.dtype, value), True)

    def body(x):
        set_operation_options(combine_axis=True)
        pypto.set_semantic_label("scale")
        pypto.set_pass_options(sg_set_scope=(1, 2), vec_nbuffer_setting={-1: 2})
        return reciprocal_times(x, 127.0)

    pypto.set_verify_golden_data(goldens=[X])
    before = pypto.pypto_impl.GetCompilerMonitorTotalElapsed()
    check(body, [X], 127 / X)
    assert pypto.runtime._device_synchronize() is None
    assert pypto.pypto_impl.GetCompilerMonitorTotalElapsed() > before


def test_enums_and_dtypes():
    assert (pypto.RunMode.NPU, pypto.RunMode.SIM) == (0, 1)
    assert all(getattr(pypto, name) is dtype for name, dtype in pypto.DataType.__members__.items())
    assert [pypto.bytes_of(dtype) for dtype in (pypto.DT_BOOL, pypto.DT_BF16, pypto.DT_UINT64)] == [1, 2, 8]
    element = pypto.Element(F32, 1.5)
    assert (element.dtype, element.value) == (F32, 1.5)


def test_the_architecture_follows_the_target(monkeypatch):
    assert pypto.platform.npuarch == "DAV_2201"
    monkeypatch.setenv("PYPTO_TARGET", "a5")
    assert pypto.platform.npuarch == "DAV_3510"


def test_an_optional_tensor_needs_no_default():
    @pypto.jit
    def add(x: pypto.Tensor, y: pypto.Tensor | None, out: pypto.Tensor):
        out[:] = x if y is None else x + y

    x, out = randn(8), blank(8)
    add(x, None, out)
    close(out, x)


def test_a_kernel_sees_the_target_that_it_is_compiled_for():
    def count_cores(out):
        out[0] = pypto.platform.target.cube_cores

    out = np.zeros(1, np.int32)
    for cores in (5, 7):
        pypto.compile(count_cores, out, target=pypto.Target(cube_cores=cores, vector_cores=2 * cores))(out)
        assert out[0] == cores


def test_every_run_mode_computes_and_sim_leaves_a_timeline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runtime_options = {"run_mode": pypto.RunMode.NPU}

    @pypto.jit(runtime_options=runtime_options)
    def kernel(x: ANY) -> ANY:
        return x + 2.0

    close(kernel(X), X + 2)
    assert not list(tmp_path.iterdir())
    runtime_options["run_mode"] = 1
    close(kernel(X), X + 2)
    (timeline,) = tmp_path.glob(f"output/*{os.getpid()}*/CostModelSimulationOutput/merged_swimlane.json")
    assert any(e["name"] == "pto.tadds" and e["dur"] > 0 for e in json.loads(timeline.read_text())["traceEvents"])


def test_an_early_compile_stage_runs_nothing():
    @pypto.jit(host_options={"compile_stage": pypto.CompStage.TENSOR_GRAPH})
    def kernel(out: ANY):
        out.fill_(0)

    out = blank(4)
    with pytest.warns(pypto.PyptoWarning, match="not run"):
        kernel(out)
    np.testing.assert_array_equal(out, blank(4))


SCRIPT = """
import os, sys
import torch, torch_npu
import pypto

@pypto.frontend.jit
def increment(x: pypto.Tensor([], pypto.DT_BF16)):
    x[:] = x + 1.0

library = torch.library.Library("scripted", "FRAGMENT")
library.define("double(Tensor x) -> Tensor")
torch.library.impl(library, "double", "NPU")(lambda x: x * 2)

index = int(os.environ["TILE_FWK_DEVICE_ID"])
torch.npu.set_device(index)
torch_npu.npu.config.allow_internal_format = True
original = torch.zeros(3, dtype=torch.bfloat16)
moved = [original.npu(), original.to(f"npu:{index}"), original.to(device=torch.device("npu", index))]
moved.append(torch.zeros(3, dtype=torch.bfloat16, device="npu"))
moved.append(torch_npu.npu_format_cast(original.to(moved[0].device), torch_npu.Format.FRACTAL_NZ) * 1)
for x in moved:
    before = x.cpu()
    increment(x.to(x.device))
    torch_npu.npu.synchronize()
    assert x.is_npu and (x.cpu() == before + 1).all()
graph, x = torch.npu.NPUGraph(), torch.rand(3, generator=torch.Generator("npu:0"), device="npu").bfloat16()
with torch.npu.graph(graph):
    y = torch.ops.scripted.double(x)
    increment(y)
x.fill_(4)
graph.replay()
assert y.tolist() == [9, 9, 9]
with torch.npu.stream(torch.npu.Stream()):
    start, end = torch.npu.Event(enable_timing=True), torch.npu.Event(enable_timing=True)
    end.record()
    torch.npu.current_stream().wait_event(end)
assert start.elapsed_time(end) > 0 and isinstance(torch.default_generator, torch.Generator)
assert torch.ones(1, device=0).is_npu and torch.ones(1).to(0).is_npu and os.environ["PYPTO_LENIENT"] == "1"
assert (1 - x).is_npu and (x**2).is_npu and x[[0, 2]].is_npu and not torch.ones(3).copy_(x).is_npu

row, same = torch.tensor([[3.0, -4.0]]).npu(), lambda x, y: torch.testing.assert_close(x.cpu(), torch.tensor(y))
normalized, _, total = torch_npu.npu_add_rms_norm(row, row, torch.tensor([1.0, 2.0]), 14.0)
same(normalized, [[0.75, -2.0]]), same(total, [[6.0, -8.0]])
same(torch_npu.npu_swiglu(row), [[-11.43089]])
quantized, scale = torch_npu.npu_dynamic_quant(row)
assert quantized.tolist() == [[95, -127]] and quantized.dtype == torch.int8
fixed = torch_npu.npu_quantize(row, torch.tensor([2.0, 50.0]), torch.ones(2), torch.qint8, -1, False)
assert fixed.tolist() == [[7, -128]]
scaling = dict(pertoken_scale=scale, bias=torch.tensor([5]), output_dtype=torch.float32)
same(torch_npu.npu_quant_matmul(quantized, torch.tensor([[0], [1]]), torch.tensor([127.0]), **scaling), [[-488.0]])
print(sys.argv[1:], original.tolist(), torch.ops.scripted.double(moved[0]).tolist())
"""


def test_python_m_pypto_maps_the_npu_to_the_cpu(tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "pypto", "script.py", "--run_mode", "npu"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "['--run_mode', 'npu'] [0.0, 0.0, 0.0] [2.0, 2.0, 2.0]\n", done.stderr
