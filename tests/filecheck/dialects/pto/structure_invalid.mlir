// RUN: pypto-opt %s --split-input-file --verify-diagnostics --parsing-diagnostics | filecheck %s

func.func @f() {
  // CHECK: pto.alloc_tile: a row of vec 4x5xf32 takes 20 bytes, which is not a multiple of 32; make it 8 long
  %t = pto.alloc_tile : !pto.tile_buf<vec, 4x5xf32>
  return
}

// -----

func.func @f() {
  // CHECK: pto.alloc_tile: a column of vec 4x1xf32 takes 16 bytes
  %t = pto.alloc_tile : !pto.tile_buf<vec, 4x1xf32, blayout=col_major>
  return
}

// -----

func.func @f() {
  // CHECK: pto.alloc_tile: mat 24x16xf16 is not made of whole 16x16 boxes
  %t = pto.alloc_tile : !pto.tile_buf<mat, 24x16xf16, blayout=col_major, slayout=row_major>
  return
}

// -----

func.func @f() {
  // CHECK: pto.alloc_tile: a tile in right has slayout=col_major
  %t = pto.alloc_tile : !pto.tile_buf<right, 16x16xf16, slayout=row_major>
  return
}

// -----

func.func @f() {
  %c = arith.constant 4 : i64
  // CHECK: pto.alloc_tile: the address 4 must be a multiple of 32
  %t = pto.alloc_tile addr = %c : !pto.tile_buf<vec, 16x64xf32>
  return
}

// -----

func.func @f(%n: index) {
  // CHECK: pto.alloc_tile: valid_col is given exactly when the type has v_col=?
  %t = pto.alloc_tile valid_row = %n : !pto.tile_buf<vec, 16x64xf32, valid=?x?>
  return
}

// -----

func.func @f() {
  %c = arith.constant 17 : index
  // CHECK: pto.alloc_tile: the valid region 17x17 does not fit in vec 16x64xf32
  %t = pto.alloc_tile valid_row = %c valid_col = %c : !pto.tile_buf<vec, 16x64xf32, valid=?x?>
  return
}

// -----

func.func @f(%t: !pto.tile_buf<vec, 16x64xf32>, %n: index) {
  // CHECK: pto.set_validshape: the tile must have v_row=? and v_col=?
  pto.set_validshape %t, %n, %n : !pto.tile_buf<vec, 16x64xf32>
  return
}

// -----

func.func @f(%t: !pto.tile_buf<vec, 16x64xf32>) {
  // CHECK: pto.treshape: vec 32x64xf32 takes 8192 bytes, but vec 16x64xf32 has only 4096
  %u = pto.treshape %t : !pto.tile_buf<vec, 16x64xf32> -> !pto.tile_buf<vec, 32x64xf32>
  return
}

// -----

func.func @f(%t: !pto.tile_buf<vec, 16x64xf32>) {
  // CHECK: pto.bitcast: an alias of a tile in vec cannot be in mat
  %u = pto.bitcast %t : !pto.tile_buf<vec, 16x64xf32> -> !pto.tile_buf<mat, 16x64xi32>
  return
}

// -----

func.func @f(%t: !pto.tile_buf<vec, 16x64xf32>) {
  %c = arith.constant 8 : index
  // CHECK: pto.subset: 16x32 at [8, 8] does not fit in vec 16x64xf32
  %u = pto.subset %t[%c, %c] sizes [16, 32] : !pto.tile_buf<vec, 16x64xf32>
  return
}

// -----

func.func @f(%t: !pto.tile_buf<vec, 16x64xf32>, %n: index) {
  // CHECK: pto.subview: the sizes are 8x32, but the result is vec 16x64xf32
  %u = pto.subview %t[%n, %n] sizes [8, 32] : !pto.tile_buf<vec, 16x64xf32> -> !pto.tile_buf<vec, 16x64xf32>
  return
}

// -----

func.func @f(%p: !pto.ptr<f32>, %n: index) {
  // CHECK: pto.addptr: an offset from !pto.ptr<f32> cannot give !pto.ptr<f16>
  %q = pto.addptr %p, %n : !pto.ptr<f32> -> !pto.ptr<f16>
  return
}

// -----

func.func @f(%p: !pto.ptr<f32>, %n: index) {
  // CHECK: pto.make_tensor_view: there are 1 extents but 2 strides
  %v = pto.make_tensor_view %p, shape = [%n], strides = [%n, %n] : !pto.tensor_view<?xf32>
  return
}

// -----

func.func @f(%v: !pto.tensor_view<?xf32>) {
  %c = arith.constant 8 : index
  // CHECK: pto.partition_view: the extents are 8, but the type says 16
  %w = pto.partition_view %v, offsets = [%c], sizes = [%c] : !pto.tensor_view<?xf32> -> !pto.partition_tensor_view<16xf32>
  return
}

// -----

func.func @f(%v: !pto.tensor_view<?xf32>) {
  %c = arith.constant 1 : index
  // CHECK: pto.get_tensor_view_dim: !pto.tensor_view<?xf32> has no axis 1
  %n = pto.get_tensor_view_dim %v, %c : !pto.tensor_view<?xf32> -> index
  return
}

// -----

func.func @f(%p: !pto.ptr<f32>, %n: index) {
  // CHECK: pto.load_scalar: the elements are f32, but the scalar is i32
  %x = pto.load_scalar %p[%n] : !pto.ptr<f32> -> i32
  return
}

// -----

func.func @f(%p: !pto.ptr<f32>, %n: index) {
  // CHECK: pto.store_scalar: the elements are f32, but the scalar is index
  pto.store_scalar %n, %p[%n] : !pto.ptr<f32>, index
  return
}

// -----

func.func @f(%t: !pto.tile_buf<vec, 16x64xf32>) {
  %c = arith.constant 1024 : index
  // CHECK: pto.tgetval: the offset 1024 is outside vec 16x64xf32
  %x = pto.tgetval ins(%t, %c : !pto.tile_buf<vec, 16x64xf32>, index) outs : f32
  return
}

// -----

func.func @f() attributes {pto.kernel_kind = #pto.kernel_kind<vector>} {
  // CHECK: pto.set_flag: a vector core has no PIPE_M
  pto.set_flag[<PIPE_M>, <PIPE_V>, <EVENT_ID0>]
  return
}

// -----

func.func @f() {
  // CHECK: pto.wait_flag: a flag joins two single pipes
  pto.wait_flag[<PIPE_ALL>, <PIPE_V>, <EVENT_ID0>]
  return
}

// -----

func.func @f() {
  // CHECK: a pair of pipes has the events EVENT_ID0 to EVENT_ID7, not EVENT_ID8
  pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID8>]
  return
}

// -----

func.func @f() {
  %c = arith.constant 8 : index
  // CHECK: pto.set_flag_dyn: a pair of pipes has the event ids 0 to 7, not 8
  pto.set_flag_dyn[<PIPE_MTE2>, <PIPE_V>, %c]
  return
}

// -----

func.func @f() attributes {pto.kernel_kind = #pto.kernel_kind<vector>} {
  // CHECK: pto.record_event: a vector core has no PIPE_M
  pto.record_event[<TMATMUL>, <TVEC>, <EVENT_ID0>]
  return
}

// -----

func.func @f() {
  // CHECK: expected one of PIPE_S, PIPE_V, {{.*}}, not PIPE_X
  pto.barrier <PIPE_X>
  return
}

// -----

func.func @f() {
  // CHECK: pto.sync.set: a group has the semaphores 0 to 15, not 16
  pto.sync.set <PIPE_FIX>, 16
  return
}

// -----

func.func @f(%n: index) {
  // CHECK: pto.set_ffts: the semaphores lie in GM
  pto.set_ffts %n : index
  return
}

// -----

func.func @f() {
  // CHECK: pto.get_buf: this instruction needs the a5 target
  pto.get_buf[<TLOAD>, 0]
  return
}

// -----

func.func @f(%t: !pto.tile_buf<vec, 16x64xf32>) {
  // CHECK: pto.texp: this needs a vector core, but stands in cube code
  pto.section.cube { pto.texp ins(%t : !pto.tile_buf<vec, 16x64xf32>) outs(%t : !pto.tile_buf<vec, 16x64xf32>) }
  return
}

// -----

func.func @f() {
  // CHECK: pto.reserve_buffer: this needs a base, or auto = true
  %b = pto.reserve_buffer {name = "q", size = 8192, location = #pto.address_space<vec>} -> i32
  return
}

// -----

func.func @f() {
  // CHECK: pto.import_reserved_buffer: @f reserves no buffer named "q"
  %b = pto.import_reserved_buffer {name = "q", peer_func = @f} -> i32
  return
}

// -----

func.func @f() {
  // CHECK: pto.aiv_initialize_pipe: dir_mask is 1
  pto.aiv_initialize_pipe {dir_mask = 4, slot_size = 1024} ()
  return
}

// -----

func.func @f(%t: !pto.tile_buf<vec, 16x64xf32>) {
  // CHECK: pto.tpush_to_aiv: src must be in acc, not vec
  pto.tpush_to_aiv(%t : !pto.tile_buf<vec, 16x64xf32>) {split = 0}
  return
}

// -----

func.func @f() {
  // CHECK: pto.tpop_from_aic: split is 0 to 4, not 5
  %t = pto.tpop_from_aic {split = 5} -> !pto.tile_buf<vec, 16x64xf32>
  return
}

// -----

func.func @f() attributes {pto.kernel_kind = #pto.kernel_kind<vector>} {
  // CHECK: pto.tfree_from_aiv: this needs a cube core
  pto.tfree_from_aiv {split = 0}
  return
}

// -----

func.func @f(%a: !pto.local_array<4xi32>) {
  %c = arith.constant 4 : index
  // CHECK: pto.local_array_get: !pto.local_array<4xi32> has no element [4]
  %x = pto.local_array_get %a[%c] : !pto.local_array<4xi32> -> i32
  return
}

// -----

!slots = !pto.multi_tile_buf<!pto.tile_buf<vec, 16x64xf32>, count=2>
func.func @f(%m: !slots) {
  %c = arith.constant 2 : index
  // CHECK: pto.multi_tile_get: there are 2 slots, so none is number 2
  %t = pto.multi_tile_get %m[%c] : !slots -> !pto.tile_buf<vec, 16x64xf32>
  return
}

// -----

func.func @f(%t: !pto.tile_buf<vec, 16x64xf32>) {
  %c = arith.constant 8 : i64
  // CHECK: pto.tassign: the address 8 must be a multiple of 32
  %u = pto.tassign %t, %c : !pto.tile_buf<vec, 16x64xf32> -> !pto.tile_buf<vec, 16x64xf32>
  return
}

// -----

func.func @f(%n: i32) {
  // CHECK: pto.print: the format must hold one conversion of a number
  pto.print ins("%s%n", %n : i32)
  return
}

// -----

func.func @f() {
  // CHECK: the valid region 9x8 does not fit in vec 8x8xf32
  %t = pto.alloc_tile : !pto.tile_buf<vec, 8x8xf32, valid=9x8>
  return
}

// -----

func.func @f() {
  // CHECK: this tile type lacks cols
  %t = pto.alloc_tile : !pto.tile_buf<loc=vec, dtype=f32, rows=8>
  return
}

// -----

func.func @f() {
  // CHECK: expected one of gm, vec, {{.*}}, not ub
  %t = pto.alloc_tile : !pto.tile_buf<loc=ub, dtype=f32, rows=8, cols=8>
  return
}

// -----

func.func @f() {
  // CHECK: pto.comm.tput communicates between devices, which is not supported
  pto.comm.tput
  return
}

// -----

!row = !pto.tile_buf<vec, 1x64xi32>
func.func @f(%n: i32, %t: !row) {
  // CHECK: pto.tci has no attribute decending; did you mean descending?
  pto.tci ins(%n {decending = true} : i32) outs(%t : !row)
  return
}

// -----

// CHECK: pto.target_arch is "a2a3", "a3" or "a5", not "A5"
module attributes {pto.target_arch = "A5"} {}
