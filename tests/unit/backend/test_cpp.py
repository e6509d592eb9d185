"""The emitted C++ is compiled against a stand-in for the library's headers, and run where that computes."""

import numpy as np
import pytest
from cpp_support import TESTS, compile_cpp, needs_compiler, run_cpp
from tile_kernels import Kernel, tile_type

import pypto
from pypto.backend import emit
from pypto.driver import compile_module
from pypto.driver.parsing import parse_module

F32, F16, I32 = pypto.DT_FP32, pypto.DT_FP16, pypto.DT_INT32

pytestmark = needs_compiler


def randn(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


@pytest.mark.parametrize("file", ["instructions.mlir", "structure.mlir"])
def test_every_op_is_spelled_as_valid_cpp(file):
    text = (TESTS / "filecheck/dialects/pto" / file).read_text()
    # The examples leave out what only matters once a program runs.
    text = (
        text.replace("auto = true", "base = 0")
        .replace(", id = 1 : i32", "")
        .replace("%counts: vector<4xi16>", "%x: i32")
    )
    text = text.replace(
        "  pto.tsort32 ins(%v, %u :", "%counts = arith.constant dense<0> : vector<4xi16> pto.tsort32 ins(%v, %u :"
    )
    text = text.replace("pto.alloc_tile :", "pto.alloc_tile addr = %at :").replace("@types()", "@types(%at: i64)")
    for chunk in text.split("// -----"):
        compile_cpp(emit(parse_module(chunk), "cpp"), "-fsyntax-only")


def test_a_program_of_several_launches_gives_the_right_values(tmp_path):
    @pypto.jit
    def layer(
        x: pypto.Tensor((pypto.DYNAMIC, 72), F16),
        w: pypto.Tensor((50, 72), F16),
        counts: pypto.Tensor((2,), I32),
        totals: pypto.Tensor((1, 50), F32),
    ) -> pypto.Tensor((pypto.DYNAMIC, 50), F32):
        scores = pypto.softmax(pypto.matmul(x, w, F32, b_trans=True) * 0.125, -1)
        for _ in pypto.loop(counts[1]):
            totals[:] = totals + pypto.sum(scores, 0, keepdim=True)
        return scores

    x, w, counts = randn(141, 72, dtype=np.float16), randn(50, 72, dtype=np.float16), np.array([9, 3], np.int32)
    totals, scores = np.ones((1, 50), np.float32), np.empty((141, 50), np.float32)
    body = """
        auto result = launch_layer({a[0], {141, 72}}, {a[1], {50, 72}}, {a[2], {2}}, {a[3], {1, 50}});
        std::copy_n(result.data, result.shape[0] * result.shape[1], (float*)a[4]);"""
    # The stand-in header runs one core after the other, so it can have no signals between them.
    apart = pypto.compile(layer, x, w, counts, totals, options={"chain_tiles": False, "join_launches": False})
    run_cpp(tmp_path, apart.emit("cpp"), body, x, w, counts, totals, scores)
    expected = np.exp(x.astype(np.float64) @ w.T.astype(np.float64) * 0.125)
    expected /= expected.sum(1, keepdims=True)
    np.testing.assert_allclose(scores, expected, rtol=1e-4)
    np.testing.assert_allclose(totals[0], 1 + 3 * expected.sum(0), rtol=1e-4)


ALIASES = """
!open = !pto.tile_buf<vec, 16x32xf32, valid=?x?>
!part = !pto.tile_buf<vec, 8x16xf32, valid=?x?>
!view = !pto.tensor_view<?x?xf32>
!window = !pto.partition_tensor_view<?x?xf32>
func.func @"int"(%张量: !pto.ptr<f32>, %float: !pto.ptr<f32>, %turns: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %c8 = arith.constant 8 : index
  %c16 = arith.constant 16 : index
  %c32 = arith.constant 32 : index
  %minus = arith.constant -2.5 : f32
  %in = pto.make_tensor_view %张量, shape = [%c16, %c32], strides = [%c32, %c1] : !view
  %out = pto.make_tensor_view %float, shape = [%c16, %c32], strides = [%c32, %c1] : !view
  %a = pto.alloc_tile valid_row = %c16 valid_col = %c32 {pypto.name = "*/ #error\\0A"} : !open
  %b = pto.alloc_tile valid_row = %c16 valid_col = %c32 : !open
  %all = pto.partition_view %in, offsets = [%c0, %c0], sizes = [%c16, %c32] : !view -> !window
  pto.tload ins(%all : !window) outs(%a : !open)
  %last:4 = scf.for %i = %c0 to %turns step %c1 iter_args(%p = %a, %q = %b, %v = %in, %w = %out)
      -> (!open, !open, !view, !view) {
    pto.tmuls ins(%p, %minus : !open, f32) outs(%q : !open)
    scf.yield %q, %p, %w, %v : !open, !open, !view, !view
  }
  %corner = pto.subview %last#0[%c8, %c16] sizes [8, 16] valid [%c8, %c16] : !open -> !part
  pto.set_validshape %corner, %c5, %c8 : !part
  %to = pto.partition_view %last#2, offsets = [%c1, %c5], sizes = [%c5, %c8] : !view -> !window
  pto.tstore ins(%corner : !part) outs(%to : !window)
  return
}
"""


@pytest.mark.parametrize("route", ["cpp", "pto"])
def test_carried_tiles_views_parts_and_awkward_names(tmp_path, route):
    kernel, x, y = compile_module(ALIASES), randn(16, 32), np.zeros((16, 32), np.float32)
    if route == "cpp":
        run_cpp(tmp_path, kernel.emit("cpp"), "launch_int_kernel(a[0], a[1], 3);", x, y)
    else:
        text = kernel.emit("pto")
        assert text.isascii() and "pto.subview" not in text and "pypto." not in text
        compile_module(text, auto_sync=False)(x, y, 3)
    expected = np.zeros_like(y)
    expected[1:6, 5:13] = x[8:13, 16:24] * -2.5 * -2.5 * -2.5
    np.testing.assert_array_equal(y, expected)


def test_a_reshape_that_breaks_up_the_valid_region_is_all_valid(tmp_path):
    k = Kernel()
    k.load(x := randn(4, 16), at=0)
    part, type = k.tile((4, 16), valid=(3, 16), at=0), tile_type((8, 8), valid="??")
    square = k.define(f"pto.treshape {part} : {part.type} -> {type}", type)._replace(shape=(8, 8), dtype="f")
    doubled = k.op("tadd", [square, square], square)
    simulated = k.store(doubled)
    k.run()
    run_cpp(tmp_path, emit(k.module(), "cpp"), "launch_kernel(a[0], a[1]);", x, native := np.zeros((8, 8), "f"))
    np.testing.assert_array_equal([simulated, native], [2 * x.reshape(8, 8)] * 2)


def test_scalar_arithmetic_matches_the_simulator(tmp_path):
    integer = (
        "addi subi muli andi ori xori divsi divui remsi remui floordivsi ceildivsi ceildivui minsi maxsi minui maxui"
    )
    real = ["addf", "subf", "mulf", "divf", "maximumf", "minimumf", "maxnumf", "minnumf"]
    predicates = [f"cmpi {p}, %a, %b : i32" for p in ("eq", "ne", "slt", "sge", "ult", "uge")]
    predicates += [f"cmpf {p}, %x, %y : f32" for p in ("oeq", "one", "olt", "ord", "ueq", "une", "uge", "uno")]
    values = [f"%r# = arith.{name} %a, %b : i32" for name in integer.split()]
    values += [f"%r# = arith.{name} %a, %three : i32" for name in ("shli", "shrsi", "shrui")]
    values += [f"%t# = arith.{name} %x, %y : f32 %r# = arith.bitcast %t# : f32 to i32" for name in real]
    values += [f"%t# = arith.{p} %r# = arith.extsi %t# : i1 to i32" for p in predicates]
    values += [f"%t# = arith.trunci %a : i32 to {t} %r# = arith.extui %t# : {t} to i32" for t in ("i1", "i8")]
    values += [
        f"%t# = arith.{name} %a : i32 to f32 %r# = arith.bitcast %t# : f32 to i32" for name in ("sitofp", "uitofp")
    ]
    stores = "\n".join(
        f"""{value} %n# = arith.constant # : index %at# = arith.addi %row, %n# : index
        pto.store_scalar %r#, %out[%at#] : !pto.ptr<i32>, i32""".replace("#", str(number))
        for number, value in enumerate(values)
    )
    kernel = compile_module(f"""
    func.func @table(%ints: !pto.ptr<i32>, %reals: !pto.ptr<f32>, %out: !pto.ptr<i32>) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %pairs = arith.constant 7 : index
      %width = arith.constant {len(values)} : index
      %three = arith.constant 3 : i32
      %end = scf.while (%i = %c0) : (index) -> index {{
        %more = arith.cmpi slt, %i, %pairs : index
        scf.condition(%more) %i : index
      }} do {{
      ^bb0(%i: index):
        %j = arith.addi %i, %c1 : index
        %row = arith.muli %i, %width : index
        %a = pto.load_scalar %ints[%i] : !pto.ptr<i32> -> i32
        %b = pto.load_scalar %ints[%j] : !pto.ptr<i32> -> i32
        %x = pto.load_scalar %reals[%i] : !pto.ptr<f32> -> f32
        %y = pto.load_scalar %reals[%j] : !pto.ptr<f32> -> f32
        {stores}
        scf.yield %j : index
      }}
      return
    }}""")
    ints = np.array([7, -2, -7, 2, 2, 2**31 - 1, 2**31 - 5, -(2**31)], np.int32)
    reals = np.array([1.5, -3, -3, np.nan, 2, np.inf, 0.25, 1e-30], np.float32)
    simulated, native = np.zeros((2, 7, len(values)), np.int32)
    kernel(ints, reals, simulated)
    run_cpp(tmp_path, kernel.emit("cpp"), "launch_table(a[0], a[1], a[2]);", ints, reals, native)
    np.testing.assert_array_equal(native, simulated)
