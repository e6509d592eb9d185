"""A cube and a vector function in the style of other compilers: queues, reused addresses, and no flags at all."""

import numpy as np
import pytest

import pypto

TEXT = """
!gm = !pto.tensor_view<?x?xf32>
!whole = !pto.partition_tensor_view<32x32xf32>
!part = !pto.partition_tensor_view<16x?xf32>
!mat = !pto.tile_buf<mat, 32x32xf32, blayout=col_major, slayout=row_major>
!left = !pto.tile_buf<left, 32x32xf32, blayout=col_major, slayout=row_major>
!right = !pto.tile_buf<right, 32x32xf32, slayout=col_major>
!acc = !pto.tile_buf<acc, 32x32xf32, blayout=col_major, slayout=row_major, fractal=1024>
!half = !pto.tile_buf<vec, 16x32xf32>
!open = !pto.tile_buf<vec, 16x32xf32, valid=?x?>

func.func @cube(%x: !pto.ptr<f32>, %w: !pto.ptr<f32>, %out: !pto.ptr<f32>, %slots: !pto.ptr<f32>, %rows: index)
    attributes {pto.kernel_kind = #pto.kernel_kind<cube>} {
  %at0 = arith.constant 0 : i64
  %at4096 = arith.constant 4096 : i64
  %none = arith.constant 0 : i32
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %buffer = pto.import_reserved_buffer {name = "products", peer_func = @vector} -> i32
  pto.aic_initialize_pipe {dir_mask = 1, slot_size = 4096}
      (gm_slot_buffer = %slots : !pto.ptr<f32>, c2v_consumer_buf = %buffer : i32, v2c_consumer_buf = %none : i32)
  %vx = pto.make_tensor_view %x, shape = [%rows, %c32], strides = [%c32, %c1] : !gm
  %vw = pto.make_tensor_view %w, shape = [%c32, %c32], strides = [%c32, %c1] : !gm
  scf.for %row = %c0 to %rows step %c32 {
    %wx = pto.partition_view %vx, offsets = [%row, %c0], sizes = [%c32, %c32] : !gm -> !whole
    %ww = pto.partition_view %vw, offsets = [%c0, %c0], sizes = [%c32, %c32] : !gm -> !whole
    %a = pto.alloc_tile addr = %at0 : !mat
    %b = pto.alloc_tile addr = %at4096 : !mat
    %l = pto.alloc_tile addr = %at0 : !left
    %r = pto.alloc_tile addr = %at0 : !right
    %product = pto.alloc_tile addr = %at0 : !acc
    pto.tload ins(%wx : !whole) outs(%a : !mat)
    pto.tload ins(%ww : !whole) outs(%b : !mat)
    pto.tmov ins(%a : !mat) outs(%l : !left)
    pto.tmov ins(%b : !mat) outs(%r : !right)
    pto.tmatmul ins(%l, %r : !left, !right) outs(%product : !acc)
    pto.tpush_to_aiv(%product : !acc) {split = 1}
  }
  return
}

func.func @vector(%x: !pto.ptr<f32>, %w: !pto.ptr<f32>, %out: !pto.ptr<f32>, %slots: !pto.ptr<f32>, %rows: index)
    attributes {pto.kernel_kind = #pto.kernel_kind<vector>} {
  %at = arith.constant 32768 : i64
  %none = arith.constant 0 : i32
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %c21 = arith.constant 21 : index
  %c32 = arith.constant 32 : index
  %buffer = pto.reserve_buffer {name = "products", size = 32768, location = #pto.address_space<vec>, PLACE} -> i32
  pto.aiv_initialize_pipe {dir_mask = 1, slot_size = 4096}
      (gm_slot_buffer = %slots : !pto.ptr<f32>, c2v_consumer_buf = %buffer : i32, v2c_consumer_buf = %none : i32)
  %which = pto.get_subblock_idx
  %index = arith.index_cast %which : i64 to index
  %first = arith.muli %index, %c16 : index
  %vo = pto.make_tensor_view %out, shape = [%rows, %c21], strides = [%c21, %c1] : !gm
  scf.for %row = %first to %rows step %c32 {
    %popped = pto.tpop_from_aic {split = 1} -> !half
    %rectified = pto.alloc_tile addr = %at : !half
    pto.trelu ins(%popped : !half) outs(%rectified : !half)
    pto.tfree_from_aic {split = 1}
    %squared = pto.alloc_tile addr = %at valid_row = %c16 valid_col = %c32 : !open
    pto.tmul ins(%rectified, %rectified : !half, !half) outs(%squared : !open)
    pto.set_validshape %squared, %c16, %c21 : !open
    %window = pto.partition_view %vo, offsets = [%row, %c0], sizes = [%c16, %c21] : !gm -> !part
    pto.tstore ins(%squared : !open) outs(%window : !part)
  }
  return
}
"""


@pytest.mark.parametrize("place", ["auto = false, base = 0", "auto = true"])
@pytest.mark.parametrize("target", ["a2a3", "a5"])
def test_more_tiles_than_the_queue_has_slots(tmp_path, target, place):
    (path := tmp_path / "mixed.pto").write_text(TEXT.replace("PLACE", place))
    x, w = (np.random.default_rng(n).integers(-3, 4, (n, 32)).astype(np.float32) for n in (640, 32))
    out = np.zeros(640 * 21, np.float32)
    arguments = x.ravel(), w.ravel(), out, np.zeros(8192, np.float32), 640
    pypto.load(path, target=target)(*arguments)
    np.testing.assert_array_equal(out.reshape(640, 21), np.maximum(x @ w, 0)[:, :21] ** 2)
    with pytest.raises(pypto.HazardError, match=r"mixed\.pto:\d+"):
        pypto.load(path, auto_sync=False, target=target)(*arguments)
