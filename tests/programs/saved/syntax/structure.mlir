builtin.module {
  func.func @types() {
    %short = pto.alloc_tile : !pto.tile_buf<loc=vec, dtype=f16, rows=8, cols=16, v_row=8, v_col=5, blayout=row_major, slayout=none_box, fractal=512, pad=3>
    %long = pto.alloc_tile : !pto.tile_buf<loc=left, dtype=i8, rows=16, cols=32, v_row=3, v_col=32, blayout=col_major, slayout=row_major, fractal=512, pad=0, compact=1>
    func.return
  }
  func.func @views(%p: !pto.ptr<f32>, %n: index) {
    %q = pto.addptr %p, %n : !pto.ptr<f32> -> !pto.ptr<f32>
    %v = pto.make_tensor_view %q, shape = [%n, %n], strides = [%n, %n] {layout = #pto.layout<dn>} : !pto.tensor_view<?x?xf32>
    %w = pto.partition_view %v, offsets = [%n, %n], sizes = [%n, %n] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<16x?xf32>
    %d = pto.get_tensor_view_dim %v, %n : !pto.tensor_view<?x?xf32> -> index
    %x = pto.load_scalar %p[%n] : !pto.ptr<f32> -> f32
    pto.store_scalar %x, %p[%d] : !pto.ptr<f32>, f32
    func.return
  }
  func.func @tiles(%at: i64, %n: index) {
    %t = pto.alloc_tile addr = %at valid_row = %n valid_col = %n {pypto.name = "t"} : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=?, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
    pto.set_validshape %t, %n, %n : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=?, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
    %r = pto.treshape %t : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=?, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0> -> !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=64, blayout=row_major, slayout=none_box, fractal=512, pad=0>
    %b = pto.bitcast %r : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=64, blayout=row_major, slayout=none_box, fractal=512, pad=0> -> !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=?, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
    %s = pto.subset %r[%n, %n] sizes [8, 32] : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=64, blayout=row_major, slayout=none_box, fractal=512, pad=0>
    %x = pto.tgetval ins(%s, %n : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=32, v_row=8, v_col=32, blayout=row_major, slayout=none_box, fractal=512, pad=0>, index) outs : f32
    %u = pto.subview %r[%n, %n] sizes [16, 64] valid [%n, %n] : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=64, blayout=row_major, slayout=none_box, fractal=512, pad=0> -> !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=?, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
    %m = pto.alloc_multi_tile addr = %at : !pto.multi_tile_buf<!pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=64, blayout=row_major, slayout=none_box, fractal=512, pad=0>, count=2>
    %g = pto.multi_tile_get %m[%n] : !pto.multi_tile_buf<!pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=64, blayout=row_major, slayout=none_box, fractal=512, pad=0>, count=2> -> !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=64, blayout=row_major, slayout=none_box, fractal=512, pad=0>
    %d = pto.declare_tile -> !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=64, blayout=row_major, slayout=none_box, fractal=512, pad=0>
    %e = pto.tassign %d, %at : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=64, blayout=row_major, slayout=none_box, fractal=512, pad=0> -> !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=64, blayout=row_major, slayout=none_box, fractal=512, pad=0>
    func.return
  }
  func.func @sync(%id: index, %ffts: !pto.ptr<i64>) {
    pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
    pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID7>]
    pto.set_flag_dyn[<PIPE_V>, <PIPE_MTE3>, %id]
    pto.wait_flag_dyn[<PIPE_V>, <PIPE_MTE3>, %id]
    pto.barrier <PIPE_V>
    pto.barrier <PIPE_ALL>
    pto.record_event[#pto.pipe_event_type<TLOAD>, #pto.pipe_event_type<TVEC>, <EVENT_ID1>]
    pto.wait_event[#pto.pipe_event_type<TLOAD>, #pto.pipe_event_type<TVEC>, <EVENT_ID1>]
    pto.barrier_sync[#pto.pipe_event_type<TVEC>]
    pto.tsync
    pto.set_ffts %ffts : !pto.ptr<i64>
    pto.sync.set <PIPE_FIX>, 3
    pto.sync.wait <PIPE_MTE2>, %id
    pto.syncall {mode = #pto.sync_all_mode<hard>, core_type = #pto.sync_core_type<mix>}
    func.return
  }
  func.func @cores() {
    pto.section.cube {
      %block = pto.get_block_idx
      %blocks = pto.get_block_num
    }
    pto.section.vector {
      %half = pto.get_subblock_idx
      %halves = pto.get_subblock_num
    }
    func.return
  }
  func.func @cube_end(%slots: !pto.ptr<f32>, %sum: !pto.tile_buf<loc=acc, dtype=f32, rows=16, cols=64, v_row=16, v_col=64, blayout=col_major, slayout=row_major, fractal=1024, pad=0>) attributes {pto.kernel_kind = #pto.kernel_kind<cube>, pto.entry} {
    %theirs = pto.import_reserved_buffer {name = "down", peer_func = @vector_end} -> i32
    pto.aic_initialize_pipe {dir_mask = 3 : i64, slot_size = 4096 : i64} (gm_slot_buffer = %slots : !pto.ptr<f32>, c2v_consumer_buf = %theirs : i32)
    pto.tpush_to_aiv(%sum : !pto.tile_buf<loc=acc, dtype=f32, rows=16, cols=64, v_row=16, v_col=64, blayout=col_major, slayout=row_major, fractal=1024, pad=0>) {split = 1 : i8}
    %back = pto.tpop_from_aiv {split = 0 : i8} -> !pto.tile_buf<loc=mat, dtype=f32, rows=16, cols=64, v_row=16, v_col=64, blayout=col_major, slayout=row_major, fractal=512, pad=0>
    pto.tfree_from_aiv {split = 0 : i8}
    func.return
  }
  func.func @vector_end(%n: index) attributes {pto.kernel_kind = #pto.kernel_kind<vector>} {
    %mine = pto.reserve_buffer {name = "down", size = 8192 : i32, location = #pto.address_space<vec>, auto = true} -> i32
    pto.aiv_initialize_pipe {dir_mask = 3 : i8, slot_size = 4096 : i32, id = 1 : i32} (c2v_consumer_buf = %mine : i32)
    %t = pto.tpop_from_aic(%n, %n) {split = 1 : i8} -> !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=?, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
    pto.tpush_to_aic(%t : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=?, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>) {split = 0 : i8}
    pto.tfree_from_aic {split = 1 : i8}
    func.return
  }
  func.func @arrays_and_output(%n: index, %x: i32) {
    %a = pto.declare_local_array -> !pto.local_array<2x4xi32>
    pto.local_array_set %a[%n, %n], %x : !pto.local_array<2x4xi32>, i32
    %y = pto.local_array_get %a[%n, %n] : !pto.local_array<2x4xi32> -> i32
    %ids = pto.declare_eventid_array -> !pto.eventid_array<4>
    pto.eventid_array_set %ids[%n], %n : !pto.eventid_array<4>, index
    %id = pto.eventid_array_get %ids[%n] : !pto.eventid_array<4> -> index
    pto.print ins("y = %d", %y : i32)
    pto.trap
    func.return
  }
}
// -----
builtin.module attributes {pto.target_arch = "a5"} {
  func.func @tokens() {
    pto.get_buf[#pto.pipe_event_type<TLOAD>, 3]
    pto.rls_buf[#pto.pipe_event_type<TLOAD>, 3]
    func.return
  }
}
