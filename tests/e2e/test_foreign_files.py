"""Kernels as other compilers write them: addresses but no flags, `?` extents, and results over spent sources."""

import ml_dtypes
import numpy as np
import pytest
from tile_kernels import Kernel, numbers

from pypto import CompileError, HazardError, PyptoWarning, UninitializedError
from pypto.driver import compile_module

pytestmark = pytest.mark.filterwarnings("error")

SHAPE = (16, 64)


@pytest.fixture
def k():
    return Kernel(synced=False)


def run(k):
    """Runs the kernel, and then what it is emitted as, which must need no more sync and give the same."""
    compiled = compile_module(k.module())
    again = [np.copy(argument) if isinstance(argument, np.ndarray) else argument for argument in k.arguments]
    compiled(*k.arguments)
    compile_module(text := compiled.emit("pto"), auto_sync=False)(*again)
    np.testing.assert_equal(again, k.arguments)
    return text


def test_a_ragged_tile_narrows_in_place(k):
    x = numbers((5, 50))
    out = k.store(k.op("tcvt", [k.load(x, SHAPE, at=0)], k.tile(SHAPE, "e", valid=x.shape, at=0, dynamic=True)))
    run(k)
    np.testing.assert_array_equal(out, x)


@pytest.mark.parametrize("valid", [(5, 50), (1, 50), SHAPE])
def test_no_tile_widens_in_place(k, valid):
    k.op("tcvt", [k.load(numbers(valid, "e"), SHAPE, at=0)], k.tile(SHAPE, valid=valid, at=0))
    with pytest.raises(HazardError, match="while it still needs them"):
        run(k)


def test_no_tile_moves_to_longer_rows_in_place(k):
    k.op("tabs", [k.load(numbers((8, 32)), at=0)], k.tile(SHAPE, valid=(8, 32), at=0))
    with pytest.raises(HazardError, match="while it still needs them"):
        run(k)


@pytest.mark.parametrize("over", ["lhs", "rhs", "mask"])
def test_a_select_may_replace_its_values_but_not_its_mask(k, over):
    x, y, at = numbers(SHAPE), numbers(SHAPE, seed=1), {"lhs": 0, "rhs": 4096, "mask": 8192}
    lhs, rhs, test = (k.load(array, at=at[role]) for role, array in zip(at, (x, y, x - y), strict=True))
    mask = k.tile((16, 32), "B", valid=(16, 8), at=at["mask"])
    k.op("tcmps", [test, k.constant(0.0, "f32")], mask, "cmpMode = #pto<cmp gt>")
    out = k.store(k.op("tsel", [mask, lhs, rhs, k.tile((1, 32), "B", at=16384)], k.tile(SHAPE, at=at[over])))
    if over == "mask":
        with pytest.raises(HazardError, match="must be apart"):
            run(k)
    else:
        run(k)
        np.testing.assert_array_equal(out, np.maximum(x, y))


def test_columns_are_summed_and_spread_in_place(k):
    x = numbers(SHAPE)
    sums = k.op("tcolsum", [k.load(x, at=0)], k.tile((1, 64), at=0))
    out = k.store(k.op("tcolexpand", [sums], k.tile(SHAPE, at=0)))
    run(k)
    np.testing.assert_array_equal(out, np.tile(x.sum(0), (16, 1)))


def test_a_tile_is_compacted_in_place(k):
    x = numbers(SHAPE)
    part = k.op("textract", [k.load(x, at=0), k.constant(2), k.constant(32)], k.tile((8, 32), at=0))
    out = k.store(k.op("tgather", [part], k.tile((8, 16), at=0), "maskPattern = #pto.mask_pattern<P1010>"))
    run(k)
    np.testing.assert_array_equal(out, x[2:10, 33::2])


def test_a_gather_replaces_its_indices(k):
    x, indices = numbers(SHAPE), numbers((8, 16), "i", 1, 1000)
    ins = [k.load(x, at=0), k.load(indices, at=4096), k.tile((8, 16), "i", at=8192)]
    out = k.store(k.op("tgather", ins, k.tile((8, 16), at=4096)))
    run(k)
    np.testing.assert_array_equal(out, x.take(indices))


def test_a_vec_tile_is_inserted_into_another(k):
    x, patch = numbers(SHAPE), numbers((8, 32))
    out = k.store(k.op("tinsert", [k.load(patch), k.constant(8), k.constant(32)], k.load(x.copy())))
    run(k)
    x[8:, 32:] = patch
    np.testing.assert_array_equal(out, x)


def test_an_instruction_runs_over_the_valid_region_of_dst(k):
    x = numbers(SHAPE)
    out = k.store(k.op("tabs", [k.load(x)], k.tile(SHAPE, valid=(5, 50), dynamic=True)))
    run(k)
    np.testing.assert_array_equal(out, abs(x[:5, :50]))


@pytest.mark.parametrize("stored", [5, 16])
def test_reading_past_a_valid_region_warns_and_reads_what_is_there(k, stored):
    x = numbers((5, 64))
    sums = k.tile((16, 1), layout="dn", dynamic=True)
    k.op("trowsum", [source := k.load(x, SHAPE, dynamic=True), k.tile(SHAPE)], sums)
    result = k.op("trowexpandmul", [source, sums], k.tile(SHAPE, dynamic=True))
    k.add(f"pto.set_validshape {result}, {k.constant(stored)}, {k.constant(64)} : {result.type}")
    out = k.store(result._replace(shape=(stored, 64)))
    with pytest.warns(PyptoWarning, match=r":\d+:\d+: .*must agree, but they are 5x64 and 16x64"):
        if stored == 16:
            with pytest.raises(UninitializedError):
                run(k)
        else:
            run(k)
            np.testing.assert_array_equal(out, x * x.sum(1, keepdims=True))


def test_a_narrowed_tile_fills_a_corner_of_its_window(k):
    tile = k.load(x := numbers(SHAPE), dynamic=True)
    k.add(f"pto.set_validshape {tile}, {k.constant(5)}, {k.constant(50)} : {tile.type}")
    out = k.store(tile)
    with pytest.warns(PyptoWarning, match="the window is 16x64, but the tile's valid region is 5x50"):
        run(k)
    np.testing.assert_array_equal(out, np.pad(x[:5, :50], ((0, 11), (0, 14))))


def test_reading_past_a_tile_is_an_error(k):
    k.op("tabs", [k.load(numbers((8, 64)), dynamic=True)], k.tile(SHAPE, dynamic=True))
    with pytest.raises(CompileError, match="must agree, but they are 8x64 and 16x64"):
        run(k)


def test_an_instruction_on_empty_tiles_does_nothing(k):
    x = numbers((16, 1))
    kept = k.load(x, layout="dn", at=0)
    source, scratch = (k.tile(SHAPE, valid=(0, 0), at=at, dynamic=True) for at in (4096, 8192))
    k.op("trowmax", [source, scratch], k.tile((16, 1), layout="dn", valid=(0, 0), at=0, dynamic=True))
    out = k.store(kept)
    run(k)
    np.testing.assert_array_equal(out, x)


def test_generated_code_must_agree_in_valid_regions():
    kernel = compile_module("""
        !tile = !pto.tile_buf<vec, 8x8xf32, valid=?x8>
        func.func @stage(%rows: index, %fewer: index) attributes {pto.kernel_kind = #pto.kernel_kind<vector>} {
          %src = pto.alloc_tile valid_row = %rows : !tile
          %dst = pto.alloc_tile valid_row = %fewer : !tile
          pto.tabs ins(%src : !tile) outs(%dst : !tile)
          return
        }
        func.func @program() attributes {pypto.host} {
          %c1 = arith.constant 1 : index
          %c8 = arith.constant 8 : index
          pypto.launch @stage[%c1](%c8, %c1) : index, index
          return
        }""")
    with pytest.raises(CompileError, match="must agree, but they are 8x8 and 1x8"):
        kernel()


@pytest.mark.parametrize(
    "mnemonic,dtype,reference",
    [
        ("tadd", np.int8, np.add),
        ("tpartmax", ml_dtypes.bfloat16, np.maximum),
        ("tfmod", np.float16, np.fmod),
        ("tcolexpandmul", ml_dtypes.bfloat16, lambda a, b: a * b[0]),
    ],
)
def test_a5_takes_other_types_of_the_same_kind(mnemonic, dtype, reference):
    k, a, b = Kernel("a5", synced=False), numbers(SHAPE, dtype), numbers(SHAPE, dtype, seed=1)
    out = k.store(k.op(mnemonic, [k.load(a), k.load(b)], k.tile(SHAPE, dtype)))
    run(k)
    np.testing.assert_array_equal(out, reference(a, b))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_an_integer_scalar_scales_floats(k, dtype):
    x = numbers(SHAPE, dtype)
    out = k.store(k.op("tmuls", [k.load(x), k.constant(-3, "i32")], k.tile(SHAPE, dtype)))
    run(k)
    np.testing.assert_array_equal(out, -3 * x)


def test_unsigned_index_casts_and_types_without_their_names():
    kernel = compile_module("""
        func.func @pick(%offsets: !pto.ptr<i8>, %data: !pto.ptr<f32>) {
          %c0 = arith.constant 0 : index
          %unused = pto.alloc_tile : <vec, 8x8xf32>
          %spare = pto.alloc_tile : <loc=vec, dtype=f32, rows=8, cols=8>
          %byte = pto.load_scalar %offsets[%c0] : <i8> -> i8
          %offset = arith.index_castui %byte : i8 to index
          %there = pto.addptr %data, %offset : <f32> -> <f32>
          %value = pto.load_scalar %there[%c0] : <f32> -> f32
          pto.store_scalar %value, %data[%c0] : <f32>, f32
          return
        }""")
    kernel(np.int8([-56]), data := np.arange(256, dtype=np.float32))
    assert data[0] == 200


@pytest.mark.parametrize("row", ["constant", "argument"])
def test_aliases_are_emitted_as_tiles_at_their_addresses(k, row):
    x = numbers(SHAPE)
    rows = k.subset(k.load(x, at=512), getattr(k, row)(3), 0, (2, 64))
    stretch = k.subset(rows, 1, 16, (1, 8))
    column = k.tile((8, 1), layout="dn")
    alias = k.define(f"pto.treshape {stretch} : {stretch.type} -> {column.type}", column.type)
    out = k.store(column._replace(name=alias.name))
    text = run(k)
    np.testing.assert_array_equal(out[:, 0], x[4, 16:24])
    assert not any(name in text for name in ("subset", "subview", "treshape"))
    assert text.split("func.return")[0].rstrip().endswith("pto.barrier <PIPE_ALL>")


@pytest.mark.parametrize("trips", range(5))
def test_conditional_flags_with_run_time_ids_run_with_or_without_added_sync(k, trips):
    x, out = numbers((4, 64)), np.zeros((4, 64), np.float32)
    source, target, count, tile = k.argument(x), k.argument(out), k.argument(trips), k.tile((1, 64))
    zero, one, two = map(k.constant, range(3))
    k.add(f"scf.for %i = {zero} to {count} step {one} {{", f"%id = arith.remsi %i, {two} : index")
    k.add(f"%next = arith.addi %i, {one} : index", f"%next_id = arith.remsi %next, {two} : index")
    k.add(f"%later = arith.cmpi sgt, %i, {zero} : index", f"%more = arith.cmpi slt, %next, {count} : index")
    row = k.define(f"arith.addi %i, {zero} : index", "index")
    k.add("scf.if %later {", "pto.wait_flag_dyn[<PIPE_MTE3>, <PIPE_MTE2>, %id]", "}")
    k.op("tload", [k.window(source, (1, 64), offsets=(row, 0))], tile)
    k.flag("MTE2", "MTE3")
    k.op("tstore", [tile], k.window(target, (1, 64), offsets=(row, 0)))
    k.add("scf.if %more {", "pto.set_flag_dyn[<PIPE_MTE3>, <PIPE_MTE2>, %next_id]", "}", "}")
    k.run()
    out[:] = 0
    run(k)
    np.testing.assert_array_equal(out, x * (np.arange(4) < trips)[:, None])
