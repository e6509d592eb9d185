"""Data that nothing wrote: where it may go, and where it is an error."""

import numpy as np
import pytest
from tile_kernels import Kernel, faulty, numbers

from pypto.driver.parsing import parse_module
from pypto.errors import UninitializedError
from pypto.interpreter import Simulator

SHAPE = (8, 16)


def half_written(k, dtype="f"):
    """A tile whose columns from 5 on are poison."""
    k.load(numbers((8, 5), dtype, low=0), SHAPE, at=8192)
    return k.tile(SHAPE, dtype, at=8192, name="wide")


@faulty(UninitializedError, "argument 'out'", r"8 of its 48 elements, first at \[0, 5\]", "tile 'wide'.*kernel.pto:")
def test_poison_is_tracked_by_element_through_arithmetic(fault):
    k = Kernel()
    wide = half_written(k)
    result = k.op("tadd", [wide, wide], k.tile(SHAPE))
    k.store(k.subset(result, 0, 0, (8, 8), valid=(8, 5 + fault)), name="out")
    k.run()


@faulty(UninitializedError, "tile 'wide'")
def test_a_select_drops_the_poison_that_it_does_not_choose(fault):
    k = Kernel()
    mask = k.load(np.uint8([[0b111111 if fault else 0b11111, 0]] * 8), (8, 32))
    k.store(k.op("tsels", [mask, half_written(k), k.tile((1, 16), "I"), k.constant(0.0, "f32")], k.tile(SHAPE)))
    k.run()


@faulty(UninitializedError, r"first at \[0, 5\]")
def test_a_mask_is_poison_bit_by_bit(fault):
    k = Kernel()
    clean, mask = k.load(numbers(SHAPE)), k.tile((8, 32), "B", valid=(8, 2))
    k.op("tcmp", [half_written(k), clean], mask)
    chosen = k.op("tsel", [mask, clean, clean, k.tile((1, 16), "I")], k.tile(SHAPE))
    k.store(k.subset(chosen, 0, 0, (8, 8), valid=(8, 5 + fault)))
    k.run()


@faulty(UninitializedError, "8 of its 8 elements")
def test_padding_must_be_filled_before_a_reduction(fault):
    k = Kernel()
    tile = half_written(k)
    if not fault:
        tile = k.op("tfillpad", [k.subset(tile, 0, 0, SHAPE, valid=(8, 5))], k.tile(SHAPE, pad=3))
    k.store(k.op("trowmax", [tile, k.tile(SHAPE)], k.tile((8, 1), layout="dn")))
    k.run()


@faulty(UninitializedError, "tile 'tmp'", "scratch")
def test_scratch_is_poison_afterwards(fault):
    k = Kernel()
    x, tmp = k.load(numbers(SHAPE)), k.load(numbers(SHAPE), name="tmp")
    k.op("trowsum", [x, tmp], k.tile((8, 1), layout="dn"))
    k.store(tmp if fault else x)
    k.run()


@faulty(UninitializedError, "256 of its 256")
def test_the_padding_of_k_must_stay_out_of_a_product(fault):
    k, depth = Kernel(), 22 if fault else 21
    k.factors(numbers((16, 21), "e"), numbers((22, 16), "e"), [(16, 32), (32, 16)])
    left, right = k.tile((16, 32), "e", "left", valid=(16, depth), at=0), k.tile((32, 16), "e", "right", at=0)
    k.store(k.op("tmatmul", [left, right], k.tile((16, 16), "f", "acc")))
    k.run()


@faulty(UninitializedError, "tile 'wide'", "branch|address|index")
@pytest.mark.parametrize("use", ["branch", "offset", "extent", "element", "gather"])
def test_poison_as_an_address_or_a_branch(fault, use):
    k = Kernel()
    wide, table = half_written(k, np.int32), k.argument(numbers((32, 16)))
    index = k.define(f"arith.index_cast {k.get(wide, 4 + fault)} : i32 to index", "index")
    if use == "branch":
        k.add(f"scf.if {k.define(f'arith.cmpi eq, {index}, {index} : index', 'i1')} {{ }}")
    elif use in ("offset", "extent"):
        k.window(table, SHAPE if use == "offset" else (index, 16), offsets=(index, 0) if use == "offset" else None)
    elif use == "element":
        k.get(wide, index)
    else:
        indices = k.subset(wide, 0, 0, (8, 8), valid=(8, 5 + fault))
        k.op("mgather", [k.window(table, (32, 16)), indices], k.tile(SHAPE, valid=indices.shape))
    k.run()


@faulty(UninitializedError, "tile 'wide'")
@pytest.mark.parametrize("route", ["operand", "tsetval", "store_scalar"])
def test_a_poisoned_scalar_spreads(fault, route):
    k = Kernel()
    value, tile = k.get(half_written(k), 4 + fault), k.load(numbers(SHAPE))
    value = k.define(f"arith.mulf {value}, {value} : f32", "f32")
    if route == "store_scalar":
        out = k.argument(np.zeros(1, "f"))
        k.add(f"pto.store_scalar {value}, {out}[{k.constant(0)}] : {out.type}, f32")
    else:
        k.store(k.op("tadds", [tile, value], tile) if route == "operand" else k.op(route, [k.constant(9), value], tile))
    k.run()


@faulty(UninitializedError, "reached argument 'out'")
def test_a_poisoned_scalar_may_change_its_sign(fault):
    k = Kernel()
    value = k.define(f"builtin.unrealized_conversion_cast {k.get(k.tile((1, 8), 'i'), 0)} : i32 to ui32", "ui32")
    tile = k.op("tsetval", [k.constant(0 if fault else 7), value], k.load(np.ones((1, 4), np.uint32), (1, 8)))
    k.store(tile, name="out")
    k.run()


@faulty(UninitializedError, "1 of its 8")
def test_a_tile_written_element_by_element(fault):
    k = Kernel()
    tile = k.tile((1, 8))
    for offset in range(8 - fault):
        k.op("tsetval", [k.constant(offset), k.constant(float(offset), "f32")], tile)
    result = k.store(tile)
    k.run()
    assert result.tolist() == [list(range(8))]


def test_poison_that_is_overwritten_before_the_end_does_no_harm():
    k, out = Kernel(), np.zeros(SHAPE, "f")
    window = k.window(k.argument(out), SHAPE)
    k.op("tstore", [half_written(k)], window)
    k.op("tstore", [k.load(numbers(SHAPE))], window)
    k.run()
    np.testing.assert_array_equal(out, numbers(SHAPE))


TWO_LAUNCHES = """
!tile = !pto.tile_buf<vec, 1x16xf32, valid=1x?>
!view = !pto.tensor_view<?x?xf32>
!part = !pto.partition_tensor_view<1x?xf32>
func.func @main(%x: memref<16xf32>, %first: index, %second: index) -> memref<16xf32> attributes {pypto.host} {
  %one = arith.constant 1 : index
  %all = arith.constant 16 : index
  %work = pypto.alloc {pypto.name = "work"} : memref<16xf32>
  %out = pypto.alloc {pypto.name = "out"} : memref<16xf32>
  %px = pypto.pointer %x : memref<16xf32> -> !pto.ptr<f32>
  %pw = pypto.pointer %work : memref<16xf32> -> !pto.ptr<f32>
  %po = pypto.pointer %out : memref<16xf32> -> !pto.ptr<f32>
  pypto.launch @copy[%one](%px, %pw, %all, %first) : !pto.ptr<f32>, !pto.ptr<f32>, index, index
  pypto.launch @copy[%one](%pw, %po, %second, %all) : !pto.ptr<f32>, !pto.ptr<f32>, index, index
  return %out : memref<16xf32>
}
func.func @copy(%from: !pto.ptr<f32>, %to: !pto.ptr<f32>, %loaded: index, %stored: index) {
  %at = arith.constant 0 : i64
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %v = pto.make_tensor_view %from, shape = [%c1, %loaded], strides = [%c1, %c1] : !view
  %w = pto.make_tensor_view %to, shape = [%c1, %stored], strides = [%c1, %c1] : !view
  %source = pto.partition_view %v, offsets = [%c0, %c0], sizes = [%c1, %loaded] : !view -> !part
  %target = pto.partition_view %w, offsets = [%c0, %c0], sizes = [%c1, %stored] : !view -> !part
  %in = pto.alloc_tile addr = %at valid_col = %loaded : !tile
  %leaving = pto.alloc_tile addr = %at valid_col = %stored : !tile
  pto.tload ins(%source : !part) outs(%in : !tile)
  pto.barrier <PIPE_ALL>
  pto.tstore ins(%leaving : !tile) outs(%target : !part)
  return
}
"""


def test_workspaces_and_on_chip_memory_start_as_poison_every_time():
    simulator, x = Simulator(parse_module(TWO_LAUNCHES, "two.mlir")), numbers((16,))
    for first, second, origin in [(9, 16, "tensor 'work' .declared at two.mlir:8"), (16, 9, "tile 'leaving'")]:
        (result,), profile = simulator.run_and_profile([x, 16, 16])
        assert (result == x).all() and profile.launches == 2
        with pytest.raises(UninitializedError, match=rf"(?s)reached the result, in 7 .* at \[9\].*{origin}"):
            simulator.run([x, first, second])
