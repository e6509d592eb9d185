"""What FileCheck cannot show of the three tile-level passes: errors, footprints and modelled overlap."""

import numpy as np
import pytest
from sync_deletion import needless_sync, run_strictly

from pypto.dialects import pto
from pypto.driver import compile_module
from pypto.driver.parsing import parse_module
from pypto.errors import CapacityError, CompileError
from pypto.lowering.allocate import footprint
from pypto.target import Target

WIDTH = 2048
TILE_BYTES = 4 * WIDTH


def kernel(body, helpers=""):
    """A vector kernel over `%x` and `%y`, each seen as rows of one tile."""
    return f"""
!t = !pto.tile_buf<vec, 1x{WIDTH}xf32>
!w = !pto.partition_tensor_view<1x{WIDTH}xf32>
!v = !pto.tensor_view<?x?xf32>
{helpers}
func.func @kernel(%x: !pto.ptr<f32>, %y: !pto.ptr<f32>, %n: index)
    attributes {{pto.kernel_kind = #pto.kernel_kind<vector>}} {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %width = arith.constant {WIDTH} : index
  %one = arith.constant 1.0 : f32
  %vx = pto.make_tensor_view %x, shape = [%n, %width], strides = [%width, %c1] : !v
  %vy = pto.make_tensor_view %y, shape = [%n, %width], strides = [%width, %c1] : !v
{body}
  return
}}"""


def row_loop(body):
    windows = "\n".join(
        f"%w{p} = pto.partition_view %v{p}, offsets = [%i, %c0], sizes = [%c1, %width] : !v -> !w" for p in "xy"
    )
    return f"scf.for %i = %c0 to %n step %c1 {{\n{windows}\n{body}\n}}"


def summing(inputs, interleaved):
    """A loop that adds each row of `x` to itself, loading it `inputs` times."""
    loads = [f"%in{k} = pto.alloc_tile : !t\npto.tload ins(%wx : !w) outs(%in{k} : !t)" for k in range(inputs)]
    adds = [
        f"%sum{k} = pto.alloc_tile : !t\n"
        + (f"pto.tadd ins(%sum{k - 1}, %in{k} : !t, !t)" if k else "pto.tmuls ins(%in0, %one : !t, f32)")
        + f" outs(%sum{k} : !t)"
        for k in range(inputs)
    ]
    lines = [line for pair in zip(loads, adds, strict=True) for line in pair] if interleaved else loads + adds
    return kernel(row_loop("\n".join([*lines, f"pto.tstore ins(%sum{inputs - 1} : !t) outs(%wy : !w)"])))


def rows(count):
    x = np.arange(count * WIDTH, dtype=np.float32).reshape(count, WIDTH) % 97
    return [x, np.zeros_like(x), count]


def live_together(*shapes):
    types = [f"!pto.tile_buf<vec, {shape}xf32>" for shape in shapes]
    fills = [
        f'%t{k} = pto.alloc_tile {{pypto.name = "Tile{k}"}} : {t}\npto.texpands ins(%one : f32) outs(%t{k} : {t})'
        for k, t in enumerate(types)
    ]
    return kernel("\n".join(fills + [f"pto.texp ins(%t{k} : {t}) outs(%t{k} : {t})" for k, t in enumerate(types)]))


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("inputs", [2, 4, 9])
def test_loads_overlap_compute_however_short_the_ids(inputs, interleaved):
    compiled = compile_module(
        summing(inputs, interleaved), target=Target().replace(gm_rate=None, gm_latency_cycles=0, gm_to_vec_rate=85)
    )
    x, y, _ = arguments = rows(41)
    profile = compiled.profile(*arguments)
    run_strictly(compiled._lowered, arguments)
    np.testing.assert_array_equal(y, inputs * x)
    assert profile.utilization["PIPE_MTE2"] > 0.95
    assert not compiled.remarks
    assert needless_sync(compiled, rows(5)) == []


def test_footprint_counts_slots_only_for_tiles_that_change_pipe():
    function = parse_module(summing(3, interleaved=True)).body.block.first_op
    assert footprint(function.body.block, Target()) == {"vec": 2 * TILE_BYTES}
    assert footprint(function.body.block, Target(), depth=2) == {"vec": (2 * 4 + 1) * TILE_BYTES}


def test_a_result_takes_the_slot_of_a_spent_input_when_room_is_short():
    text = summing(2, interleaved=False)
    body = parse_module(text).body.block.first_op.body.block
    assert footprint(body, Target(), depth=2, share_slots=True) == {"vec": 5 * TILE_BYTES}
    compiled = compile_module(
        text, target=Target().replace(gm_rate=None, gm_latency_cycles=0, vec_bytes=5 * TILE_BYTES)
    )
    x, y, _ = arguments = rows(41)
    profile = compiled.profile(*arguments)
    run_strictly(compiled._lowered, arguments)
    np.testing.assert_array_equal(y, 2 * x)
    assert profile.utilization["PIPE_MTE2"] > 0.9


def test_overflow_names_the_tiles_and_a_shape_that_fits():
    with pytest.raises(CapacityError) as caught:
        compile_module(live_together("32x1024", "16x1024"))
    for expected in ("196608 bytes of vec", "188416", "Tile0: 32x1024xf32", "Tile1: 16x1024xf32", "Tile0 as 30x1024"):
        assert expected in str(caught.value)
    assert "declared at" in str(caught.value)
    compile_module(live_together("30x1024", "16x1024"))


def test_a_tile_that_nothing_uses_still_counts():
    unused = "\n".join(f"%t{k} = pto.alloc_tile : !pto.tile_buf<vec, 24x1024xf32>" for k in range(2))
    with pytest.raises(CapacityError, match=r"(?s)%t0.*%t1"):
        compile_module(kernel(unused))


@pytest.mark.parametrize(("address", "error"), [(184 * 1024 - TILE_BYTES + 32, CapacityError), (4, CompileError)])
def test_computed_addresses_are_checked(address, error):
    body = f"""
      %part = arith.constant {address // 2} : i64
      %at = arith.addi %part, %part : i64
      %tile = pto.alloc_tile addr = %at : !t"""
    with pytest.raises(error, match=f"%tile.* {address}"):
        compile_module(kernel(body))


def test_each_stage_packs_as_it_would_alone():
    def stage(name, sizes):
        tiles = [(f"%{name}{k}", f"!pto.tile_buf<vec, {size}x256xf32>") for k, size in enumerate(sizes)]
        fills = [f"{tile} = pto.alloc_tile : {t}\npto.texpands ins(%one : f32) outs({tile} : {t})" for tile, t in tiles]
        return fills + [f"pto.texp ins({tile} : {t}) outs({tile} : {t})" for tile, t in tiles]

    kept = stage("kept", [4])
    text = kernel("\n".join([kept[0], *stage("a", [100, 80]), *stage("b", [60, 60, 60]), kept[1]]))
    assert compile_module(text).profile(*rows(1)).peak_bytes["vec"] == 184 * 1024


def test_a_carried_tile_that_cannot_be_copied_is_refused():
    body = """
      %start = pto.alloc_tile : !t
      %last = scf.for %i = %c0 to %n step %c1 iter_args(%old = %start) -> (!t) {
        %new = pto.alloc_tile : !t
        pto.texpands ins(%one : f32) outs(%new : !t)
        pto.tadd ins(%old, %new : !t, !t) outs(%old : !t)
        scf.yield %new : !t
      }"""
    with pytest.raises(CompileError, match="%new is carried"):
        compile_module(kernel(body))


def test_a_helper_function_is_planned_with_its_caller():
    helper = """
    func.func private @twice(%source: !t, %result: !t) {
      %temp = pto.alloc_tile : !t
      pto.tadd ins(%source, %source : !t, !t) outs(%temp : !t)
      pto.tadd ins(%temp, %source : !t, !t) outs(%result : !t)
      return
    }"""
    body = """
      %in = pto.alloc_tile : !t
      %out = pto.alloc_tile : !t
      pto.tload ins(%wx : !w) outs(%in : !t)
      func.call @twice(%in, %out) : (!t, !t) -> ()
      pto.tstore ins(%out : !t) outs(%wy : !w)"""
    x, y, _ = arguments = rows(5)
    compile_module(kernel(row_loop(body), helper))(*arguments)
    np.testing.assert_array_equal(y, 3 * x)


@pytest.mark.parametrize("count", range(4))
def test_a_while_loop_with_work_in_both_regions(count):
    body = """
      %tile = pto.alloc_tile : !t
      %end = scf.while (%i = %c0) : (index) -> index {
        pto.texpands ins(%one : f32) outs(%tile : !t)
        %more = arith.cmpi slt, %i, %n : index
        scf.condition(%more) %i : index
      } do {
      ^bb0(%row: index):
        %wx = pto.partition_view %vx, offsets = [%row, %c0], sizes = [%c1, %width] : !v -> !w
        %wy = pto.partition_view %vy, offsets = [%row, %c0], sizes = [%c1, %width] : !v -> !w
        %in = pto.alloc_tile : !t
        pto.tload ins(%wx : !w) outs(%in : !t)
        pto.tadd ins(%in, %tile : !t, !t) outs(%tile : !t)
        pto.tstore ins(%tile : !t) outs(%wy : !w)
        %next = arith.addi %row, %c1 : index
        scf.yield %next : index
      }"""
    x, y, _ = arguments = rows(count)
    run_strictly(compile_module(kernel(body))._lowered, arguments)
    np.testing.assert_array_equal(y, x + 1)


def test_addresses_chosen_at_run_time():
    body = f"""
      %two = arith.constant 2 : index
      %size = arith.constant {TILE_BYTES} : index
      %parity = arith.remsi %i, %two : index
      %offset = arith.muli %parity, %size : index
      %at = arith.index_cast %offset : index to i64
      %in = pto.alloc_tile addr = %at : !t
      %out = pto.alloc_tile : !t
      pto.tload ins(%wx : !w) outs(%in : !t)
      pto.tadd ins(%in, %in : !t, !t) outs(%out : !t)
      pto.tadd ins(%out, %in : !t, !t) outs(%out : !t)
      pto.tstore ins(%out : !t) outs(%wy : !w)"""
    x, y, _ = arguments = rows(5)
    run_strictly(compile_module(kernel(row_loop(body)))._lowered, arguments)
    np.testing.assert_array_equal(y, 3 * x)


def test_the_buffer_of_a_queue_is_placed_clear_of_the_tiles():
    body = """
      %queue = pto.reserve_buffer {name = "q", size = 4096, location = #pto.address_space<vec>, auto = true} -> i32
      %tile = pto.alloc_tile : !t"""
    ops = list(compile_module(kernel(body))._lowered.walk())
    assert [op.base.value.data for op in ops if isinstance(op, pto.ReserveBufferOp)] == [0]
    assert [pto.constant_of(op.addr) for op in ops if isinstance(op, pto.AllocTileOp)] == [4096]


def test_the_deletion_check_finds_sync_that_does_nothing():
    body = "%tile = pto.alloc_tile : !t\npto.barrier <PIPE_V>\npto.texpands ins(%one : f32) outs(%tile : !t)"
    (needless,) = needless_sync(compile_module(kernel(body)), rows(1))
    assert "pto.barrier <PIPE_V>" in needless
