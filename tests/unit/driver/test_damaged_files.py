"""A quick run of the parsers' fuzzer, and the kinds of fault that long runs have found."""

import signal

import pytest
from parser_fuzz import FORMATS, fuzz

import pypto


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="the fuzzer limits time by signals")
@pytest.mark.parametrize("name", FORMATS)
def test_damage_gives_a_result_or_a_located_error(name, tmp_path):
    counts, faults = fuzz(name, range(40), tmp_path)
    assert not faults, "\n\n".join(faults)
    assert counts["result"] and counts["refusal"]


@pytest.mark.parametrize(
    "text,message",
    [
        ("%c = arith.constant 0 : index", "<text>:1:1: there is no function to run"),
        ('"func.func"() <{sym_name = "f", function_type = () -> (), sym_visibility = "x"}> ({}) : () -> ()', "public"),
        ("# ", "<text>:1:1: a name must follow #"),
    ],
)
def test_faults_once_found(text, message):
    with pytest.raises(pypto.CompileError, match=message):
        pypto.compile(text)


def layer(function="", matmul="", exp=""):
    return f"""func.func @layer(%x: memref<32x32xf16>, %out: memref<32x32xf32>) attributes {{{function}}} {{
      %c0 = arith.constant 0 : index
      %t = pypto.view %x[%c0, %c0] : memref<32x32xf16> -> tensor<32x32xf16>
      %p = pypto.matmul %t, %t {{{matmul}}} : tensor<32x32xf16>, tensor<32x32xf16> -> tensor<32x32xf32>
      %e = pypto.exp %p {{{exp}}} : tensor<32x32xf32> -> tensor<32x32xf32>
      pypto.assemble %e into %out[%c0, %c0] : tensor<32x32xf32>, memref<32x32xf32>
      func.return
    }}"""


@pytest.mark.parametrize(
    "sizes",
    [
        "array<i64>",
        "array<i64: 16, 16, 16, 16, 0, 16>",
        "array<i64: 16, 16, 16, -16, 16, 16>",
        f"array<i64: 16, 16, 16, 16, {2**63}, 16>",
        "array<f32: 0.5, 0.5, 0.5, 0.5, 0.5, 0.5>",
        "[16, 16, 16, 16, 16, 16]",
    ],
)
@pytest.mark.parametrize("op,name,line", [("matmul", "pypto.cube_tile", 4), ("exp", "pypto.vec_tile", 5)])
def test_a_tile_request_must_hold_positive_sizes(op, name, line, sizes):
    with pytest.raises(pypto.CompileError, match=f"<text>:{line}:.*{name} must be an array of positive sizes"):
        pypto.compile(layer(**{op: f"{name} = {sizes}"}))


def test_a_cube_tile_request_must_be_whole():
    with pytest.raises(pypto.CompileError, match=r"<text>:4:.*needs six or seven sizes, not 3"):
        pypto.compile(layer(matmul="pypto.cube_tile = array<i64: 16, 16, 16>"))


@pytest.mark.parametrize("names", ["array<i64>", "[1, 2]", '["a", []]', "7"])
def test_malformed_argument_names_give_way_to_those_of_the_values(names):
    kernel = pypto.compile(layer(function=f"pypto.arg_names = {names}"))
    assert [parameter.name for parameter in kernel.parameters] == ["x", "out"]
    assert kernel.emit("cpp") == pypto.compile(layer()).emit("cpp")
