// RUN: pypto-opt %s -p pto-insert-sync | filecheck %s
// RUN: pypto-opt %s -p pto-insert-sync,pto-insert-sync | filecheck %s
// RUN: pypto-opt %s -p 'pto-insert-sync{barriers_only=true}' | filecheck %s --check-prefix ALL

!t = !pto.tile_buf<vec, 8x64xf32>
!w = !pto.partition_tensor_view<8x64xf32>
!v = !pto.tensor_view<?x?xf32>
!m = !pto.tile_buf<mat, 16x16xf32, blayout=col_major, slayout=row_major>
!l = !pto.tile_buf<left, 16x16xf32, slayout=row_major>
!wm = !pto.partition_tensor_view<16x16xf32>

// The store and the load before it are ordered through the vector pipe, and need no flag of their own.
// CHECK-LABEL: @set_early_and_wait_late
// CHECK: pto.tload
// CHECK-NEXT: pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
// CHECK-NEXT: pto.texpands
// CHECK-NEXT: pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
// CHECK-NEXT: pto.barrier <PIPE_V>
// CHECK-NEXT: pto.tadd
// CHECK-NEXT: pto.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
// CHECK-NEXT: pto.wait_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
// CHECK-NEXT: pto.tstore
// CHECK-NEXT: return
// ALL-LABEL: @set_early_and_wait_late
// ALL: pto.tload
// ALL-NEXT: pto.texpands
// ALL-NEXT: pto.barrier <PIPE_ALL>
// ALL-NEXT: pto.tadd
// ALL-NEXT: pto.barrier <PIPE_ALL>
// ALL-NEXT: pto.tstore
// ALL-NEXT: return
func.func @set_early_and_wait_late(%x: !w, %s: f32) {
  %a = pto.alloc_tile : !t
  %b = pto.alloc_tile : !t
  pto.tload ins(%x : !w) outs(%a : !t)
  pto.texpands ins(%s : f32) outs(%b : !t)
  pto.tadd ins(%a, %b : !t, !t) outs(%a : !t)
  pto.tstore ins(%a : !t) outs(%x : !w)
  return
}

// CHECK-LABEL: @by_bytes_not_by_name
// CHECK: pto.tload
// CHECK-NEXT: pto.set_flag[<PIPE_MTE2>, <PIPE_V>
// CHECK-NEXT: pto.texpands {{.*}} outs(%apart
// CHECK-NEXT: pto.wait_flag[<PIPE_MTE2>, <PIPE_V>
func.func @by_bytes_not_by_name(%x: !w, %s: f32) {
  %at0 = arith.constant 0 : i64
  %at2016 = arith.constant 2016 : i64
  %at4096 = arith.constant 4096 : i64
  %loaded = pto.alloc_tile addr = %at0 : !t
  %overlapping = pto.alloc_tile addr = %at2016 : !t
  %apart = pto.alloc_tile addr = %at4096 : !t
  pto.tload ins(%x : !w) outs(%loaded : !t)
  pto.texpands ins(%s : f32) outs(%apart : !t)
  pto.texpands ins(%s : f32) outs(%overlapping : !t)
  return
}

// CHECK-LABEL: @primed_outside_the_whole_nest
// CHECK: pto.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
// CHECK-NEXT: scf.for
// CHECK-NEXT: scf.for
// CHECK-NEXT: pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
// CHECK-NEXT: pto.tload
// CHECK-NEXT: pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
// CHECK-NEXT: pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
// CHECK-NEXT: pto.texp
// CHECK-NEXT: pto.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
// CHECK-NEXT: }
// CHECK-NEXT: }
// CHECK-NEXT: pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
func.func @primed_outside_the_whole_nest(%x: !w, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = pto.alloc_tile : !t
  scf.for %i = %c0 to %n step %c1 {
    scf.for %j = %c0 to %n step %c1 {
      pto.tload ins(%x : !w) outs(%a : !t)
      pto.texp ins(%a : !t) outs(%a : !t)
    }
  }
  return
}

// CHECK-LABEL: @a_skipped_path_is_not_trusted
// CHECK: scf.if
// CHECK: }
// CHECK-NEXT: pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID1>]
// CHECK-NEXT: pto.texp
func.func @a_skipped_path_is_not_trusted(%x: !w, %taken: i1) {
  %a = pto.alloc_tile : !t
  pto.tload ins(%x : !w) outs(%a : !t)
  scf.if %taken {
    pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
    pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
  }
  pto.texp ins(%a : !t) outs(%a : !t)
  return
}

// CHECK-LABEL: @through_global_memory
// CHECK: pto.tstore
// CHECK-NEXT: pto.set_flag[<PIPE_MTE3>, <PIPE_MTE2>
// CHECK-NEXT: pto.tload ins(%beside
// CHECK-NEXT: pto.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>
// CHECK-NEXT: pto.tload ins(%across
func.func @through_global_memory(%p: !pto.ptr<f32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c64 = arith.constant 64 : index
  %view = pto.make_tensor_view %p, shape = [%n, %n], strides = [%n, %c1] : !v
  %stored = pto.partition_view %view, offsets = [%c0, %c0], sizes = [%c8, %c64] : !v -> !w
  %beside = pto.partition_view %view, offsets = [%c0, %c64], sizes = [%c8, %c64] : !v -> !w
  %across = pto.partition_view %view, offsets = [%c1, %c8], sizes = [%c8, %c64] : !v -> !w
  %a = pto.alloc_tile : !t
  %b = pto.alloc_tile : !t
  %c = pto.alloc_tile : !t
  pto.tstore ins(%a : !t) outs(%stored : !w)
  pto.tload ins(%beside : !w) outs(%b : !t)
  pto.tload ins(%across : !w) outs(%c : !t)
  return
}

// CHECK-LABEL: @stores_of_different_trips
// CHECK: scf.for
// CHECK-NOT: pto.barrier
// CHECK: scf.for
// CHECK-NOT: pto.barrier
// CHECK: } {pypto.independent}
// CHECK: scf.for
// CHECK: pto.barrier <PIPE_MTE3>
// CHECK-NEXT: pto.tstore
func.func @stores_of_different_trips(%p: !pto.ptr<f32>, %promised: !w, %same: !w, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c64 = arith.constant 64 : index
  %view = pto.make_tensor_view %p, shape = [%n, %c64], strides = [%c64, %c1] : !v
  %a = pto.alloc_tile : !t
  scf.for %i = %c0 to %n step %c8 {
    %proven = pto.partition_view %view, offsets = [%i, %c0], sizes = [%c8, %c64] : !v -> !w
    pto.tstore ins(%a : !t) outs(%proven : !w)
  }
  scf.for %i = %c0 to %n step %c8 {
    pto.tstore ins(%a : !t) outs(%promised : !w)
  } {pypto.independent}
  scf.for %i = %c0 to %n step %c8 {
    pto.tstore ins(%a : !t) outs(%same : !w)
  }
  return
}

// CHECK-LABEL: @each_core_has_its_own_flags
// CHECK: pto.section.cube {
// CHECK-NEXT: pto.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID0>]
// CHECK-NEXT: }
// CHECK-NEXT: pto.section.vector {
// CHECK-NEXT: pto.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
// CHECK-NEXT: }
// CHECK-NEXT: scf.for
// CHECK-NEXT: pto.section.cube {
// CHECK: pto.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID0>]
// CHECK: pto.section.vector {
// CHECK: pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
func.func @each_core_has_its_own_flags(%x: !w, %y: !wm, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    pto.section.cube {
      %panel = pto.alloc_tile : !m
      %left = pto.alloc_tile : !l
      pto.tload ins(%y : !wm) outs(%panel : !m)
      pto.tmov ins(%panel : !m) outs(%left : !l)
    }
    pto.section.vector {
      %a = pto.alloc_tile : !t
      pto.tload ins(%x : !w) outs(%a : !t)
      pto.texp ins(%a : !t) outs(%a : !t)
    }
  }
  return
}

// CHECK-LABEL: @an_answer_from_the_other_core_stands_in_for_a_flag
// CHECK: pto.tload
// CHECK-NEXT: pto.sync.set
// CHECK-NEXT: pto.sync.wait
// CHECK-NEXT: pto.tstore
// CHECK-NEXT: pto.set_flag[<PIPE_MTE3>, <PIPE_MTE2>
func.func @an_answer_from_the_other_core_stands_in_for_a_flag(%x: !w) {
  %a = pto.alloc_tile : !t
  pto.tload ins(%x : !w) outs(%a : !t)
  pto.sync.set <PIPE_MTE2>, 0
  pto.sync.wait <PIPE_S>, 1 {pypto.answers = array<i32: 0>}
  pto.tstore ins(%a : !t) outs(%x : !w)
  pto.sync.set <PIPE_MTE3>, 0
  pto.sync.wait <PIPE_S>, 1
  pto.tload ins(%x : !w) outs(%a : !t)
  return
}

// Each slot has one token, which is borrowed before, in and after the loop. So no load waits for the other slot.
// CHECK-LABEL: @slots_keep_their_turn_into_and_out_of_a_loop
// CHECK: pto.texp
// CHECK-NEXT: pto.set_flag[<PIPE_V>, <PIPE_MTE2>, <[[A:.*]]>]
// CHECK: scf.for
// CHECK-NEXT: pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <[[B:.*]]>]
// CHECK-NEXT: pto.tload {{.*}} outs(%b
// CHECK: pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <[[A]]>]
// CHECK-NEXT: pto.tload {{.*}} outs(%a
// CHECK: }
// CHECK-NEXT: pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <[[B]]>]
// CHECK-NEXT: pto.tload {{.*}} outs(%b
func.func @slots_keep_their_turn_into_and_out_of_a_loop(%x: !w, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = pto.alloc_tile : !t
  %b = pto.alloc_tile : !t
  pto.tload ins(%x : !w) outs(%a : !t)
  pto.texp ins(%a : !t) outs(%a : !t)
  scf.for %i = %c0 to %n step %c1 {
    pto.tload ins(%x : !w) outs(%b : !t)
    pto.texp ins(%b : !t) outs(%b : !t)
    pto.tload ins(%x : !w) outs(%a : !t)
    pto.texp ins(%a : !t) outs(%a : !t)
  }
  pto.tload ins(%x : !w) outs(%b : !t)
  pto.texp ins(%b : !t) outs(%b : !t)
  return
}

// Only the first trip loads over the bytes that were stored, so the other trips do not wait for the store.
// CHECK-LABEL: @a_rare_arm_keeps_its_flag_to_itself
// CHECK: pto.tstore
// CHECK-NOT: <PIPE_MTE3>, <PIPE_MTE2>
// CHECK: scf.if
// CHECK-NEXT: pto.set_flag[<PIPE_MTE3>, <PIPE_MTE2>
// CHECK-NEXT: pto.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>
// CHECK-NEXT: pto.tload
func.func @a_rare_arm_keeps_its_flag_to_itself(%x: !w, %y: !w, %i: index, %s: f32) {
  %c0 = arith.constant 0 : index
  %a = pto.alloc_tile : !t
  pto.texpands ins(%s : f32) outs(%a : !t)
  pto.tstore ins(%a : !t) outs(%y : !w)
  %first = arith.cmpi eq, %i, %c0 : index
  scf.if %first {
    pto.tload ins(%x : !w) outs(%a : !t)
  }
  return
}
