"""Files as people save them, and mistakes in them."""

import re
from pathlib import Path

import numpy as np
import pytest

import pypto
from pypto.driver import compile_module, load
from pypto.driver.parsing import parse_module

TESTS = Path(__file__).parents[2]
DOUBLE = (TESTS / "programs/double.pto").read_text()


def check_doubles(kernel):
    x, y = np.arange(300, dtype=np.float32), np.zeros(300, np.float32)
    kernel(x, y, 300)
    np.testing.assert_array_equal(y, 2 * x)


CHINESE = DOUBLE.replace("%tile", "%块").replace("@double", "@加倍").replace("// y", "// 每个元素乘以二 y")


@pytest.mark.parametrize(
    "data",
    [
        DOUBLE.replace("\n", "\r\n").encode("utf-8-sig"),
        DOUBLE.replace("\n", "\r").replace("  ", "\t").encode(),
        DOUBLE.replace("  ", "\u3000\xa0").encode(),
        CHINESE.encode(),
        CHINESE.encode("gbk"),
        CHINESE.encode("utf-16"),
        b"// caf\xe9\n" + DOUBLE.encode(),
    ],
    ids=["windows", "tabs", "odd_spaces", "chinese", "gbk", "utf16", "latin1_comment"],
)
def test_how_a_file_was_saved_changes_nothing(tmp_path, data):
    path = tmp_path / "my 内核.pto"
    path.write_bytes(data)
    kernel = load(path)
    check_doubles(kernel)
    check_doubles(compile_module(kernel.ir(locations=True), auto_sync=False))
    assert kernel.emit("pto").isascii() and kernel.emit("cpp").isascii()


@pytest.mark.parametrize(
    "old,new,message",
    [
        ("pto.tmuls", "pto.tmulls", r":19:5: there is no op pto.tmulls; did you mean pto.tmuls\?\n    pto.tmulls ins"),
        ("%tile, %two", "%tile, %three", ":19:26: %three is not defined here"),
        ("2.0 : f32", "2 : i32", ":19:26: operand is used with type f32"),
        ("valid_col = %count ", "", ":15:5: pto.alloc_tile: valid_col is given exactly when"),
        ("%n, %i :", "%n, %count :", ":13:5: arith.subi: %count is used before it is defined"),
        ("pto.tmuls", '"pto.tmuls', ":19:5: this string is not closed"),
        ("  return\n}", "", r":\d+:\d+: the text ends too early"),
        ("  return\n", "", r":\d+:\d+: .*terminat"),
        ("%two = ", "%two = \xe9", r":9:\d+: "),
    ],
)
def test_a_mistake_is_placed_and_quoted(tmp_path, old, new, message):
    path = tmp_path / "bad.pto"
    path.write_text(DOUBLE.replace(old, new), encoding="utf-8")
    with pytest.raises(pypto.CompileError) as caught:
        load(path)
    assert re.match(re.escape(str(path)) + message, str(caught.value)), caught.value
    assert not hasattr(caught.value, "__notes__") and caught.value.__context__ is None


@pytest.mark.parametrize(
    "data,message",
    [
        (b"", "there is no program"),
        (b"\x93NUMPY\0\0", "NUL bytes"),
        (b"\n%\xff\xff = ", ":2: .*not valid UTF-8 or GBK"),
    ],
)
def test_what_is_no_program(tmp_path, data, message):
    (tmp_path / "x").write_bytes(data)
    with pytest.raises(pypto.CompileError, match=message):
        load(tmp_path / "x")


def test_a_missing_file(tmp_path):
    with pytest.raises(pypto.PyptoError, match=r"cannot read .*absent\.pto: No such file"):
        load(tmp_path / "absent.pto")


def test_a_stated_location_serves_for_faults_and_the_text_for_syntax():
    located = DOUBLE.replace("outs(%to : !window)", 'outs(%to : !window) loc("model.py":41:3 to :9)')
    located = located.replace("  return", "  return loc(#later)") + '#later = loc("model.py":1:1)'
    with pytest.raises(pypto.OutOfBoundsError, match=r"model\.py:41"):
        compile_module(located)(np.zeros(300, np.float32), np.zeros(10, np.float32), 300)
    with pytest.raises(pypto.CompileError, match="<text>:20:5"):
        compile_module(located.replace("pto.tstore ins(%tile : !row)", "pto.tstore ins(%from : !window)"))


def test_the_target_comes_from_the_call_then_the_file_then_the_environment(monkeypatch):
    declared = DOUBLE.replace("func.func", 'module attributes {pto.target_arch = "a3"} { func.func') + "}"
    monkeypatch.setenv("PYPTO_TARGET", "a5")
    assert compile_module(DOUBLE).target.name == "a5"
    assert compile_module(declared).target.name == "a2a3"
    assert compile_module(declared, target="ascend910").target.name == "ascend910"


def test_engines(monkeypatch):
    with pytest.raises(ValueError, match="unknown engine 'gpu'"):
        compile_module(DOUBLE, engine="gpu")
    monkeypatch.setenv("PYPTO_ENGINE", "fast")
    check_doubles(compile_module(DOUBLE))
    check_doubles(compile_module(DOUBLE, engine="interpreter"))


def test_compiling_leaves_the_module_alone_and_dumps_none_of_it():
    module = parse_module(DOUBLE)
    before = str(module)
    with pytest.raises(pypto.CapacityError) as caught:
        compile_module(module, target=pypto.Target().replace(vec_bytes=64))
    assert not hasattr(caught.value, "__notes__")
    check_doubles(compile_module(module))
    assert str(module) == before


def test_the_marked_one_of_two_tensor_functions_runs_and_verifies():
    function = """func.func @{0}(%x: memref<8xf32>) attributes {{{1}}} {{
      %c0 = arith.constant 0 : index
      %old = pypto.view %x[%c0] : memref<8xf32> -> tensor<8xf32>
      %new = pypto.{0} %old : tensor<8xf32> -> tensor<8xf32>
      pypto.assemble %new into %x[%c0] : tensor<8xf32>, memref<8xf32>
      func.return
    }}
    """
    kernel = pypto.compile(function.format("neg", "") + function.format("sqrt", "pto.entry"))
    kernel(x := np.full(8, 9, np.float32))
    assert x.tolist() == [3] * 8 and pypto.debug.verify_passes(kernel, x)
