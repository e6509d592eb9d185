// RUN: pypto-opt %s -p pto-normalize --split-input-file --verify-diagnostics | filecheck %s

!tile = !pto.tile_buf<vec, 8x8xf32>
!slots = !pto.multi_tile_buf<!tile, count=2>

// CHECK-LABEL: @roles
func.func @roles() {
  // CHECK-NEXT: pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID2>]
  // CHECK-NEXT: pto.wait_flag[<PIPE_M>, <PIPE_FIX>, <EVENT_ID0>]
  // CHECK-NEXT: pto.barrier <PIPE_V>
  // CHECK-NEXT: pto.barrier <PIPE_ALL>
  pto.record_event[<TLOAD>, <TVEC>, <EVENT_ID2>]
  pto.wait_event[<TMATMUL>, <TSTORE_ACC>, <EVENT_ID0>]
  pto.barrier_sync[<TVEC>]
  pto.tsync
  return
}

// CHECK-LABEL: @slots
func.func @slots(%i: index) {
  %base = arith.constant 1024 : i64
  %one = arith.constant 1 : index
  // CHECK: %[[FIRST:.*]] = pto.alloc_tile addr =
  // CHECK: %[[NEXT:.*]] = arith.constant 1280 : i64
  // CHECK: %[[SECOND:.*]] = pto.alloc_tile addr = %[[NEXT]]
  %m = pto.alloc_multi_tile addr = %base : !slots
  %fixed = pto.multi_tile_get %m[%one] : !slots -> !tile
  // CHECK: pypto.check_range %i
  // CHECK: %[[CHOSEN:.*]] = scf.if
  // CHECK-NEXT: scf.yield %[[SECOND]]
  // CHECK: scf.yield %[[FIRST]]
  %chosen = pto.multi_tile_get %m[%i] : !slots -> !tile
  // CHECK: pto.texp ins(%[[SECOND]] : {{.*}}) outs(%[[CHOSEN]] :
  pto.texp ins(%fixed : !tile) outs(%chosen : !tile)
  return
}

// CHECK-LABEL: @assigned
func.func @assigned(%here: i64, %there: i64) {
  // CHECK-NOT: pto.declare_tile
  %t = pto.declare_tile -> !tile
  // CHECK: %[[HERE:.*]] = pto.alloc_tile addr = %here
  // CHECK-NEXT: pto.tprint ins(%[[HERE]] :
  %a = pto.tassign %t, %here : !tile -> !tile
  pto.tprint ins(%t : !tile)
  // CHECK-NEXT: %[[THERE:.*]] = pto.alloc_tile addr = %there
  // CHECK-NEXT: pto.texp ins(%[[THERE]] : {{.*}}) outs(%[[THERE]] :
  %b = pto.tassign %t, %there : !tile -> !tile
  pto.texp ins(%t : !tile) outs(%b : !tile)
  return
}

// -----

!tile = !pto.tile_buf<vec, 8x8xf32>
func.func @never_assigned() {
  %t = pto.declare_tile -> !tile
  // CHECK: this uses a declared tile before pto.tassign gives it an address
  pto.tprint ins(%t : !tile)
  return
}

// -----

!tile = !pto.tile_buf<vec, 8x8xf32>
func.func @moved_on_one_path(%move: i1, %there: i64) {
  %t = pto.alloc_tile : !tile
  scf.if %move {
    %moved = pto.tassign %t, %there : !tile -> !tile
  }
  // CHECK: the tile that this uses may have been moved at
  pto.tprint ins(%t : !tile)
  return
}

// -----

!tile = !pto.tile_buf<vec, 8x8xf32>
func.func @moved_in_an_earlier_trip(%move: i1, %there: i64, %n: index) {
  %t = pto.alloc_tile : !tile
  scf.for %i = %n to %n step %n {
    scf.if %move {
      // CHECK: the tile that this uses may have been moved at
      pto.tprint ins(%t : !tile)
      scf.if %move {
        %moved = pto.tassign %t, %there : !tile -> !tile
      }
    }
  }
  return
}

// -----

// No use can follow the move: one is in the other arm, and each trip declares the tile anew.
// CHECK-LABEL: func.func @moved_after_every_use
// CHECK: %t = pto.alloc_tile :
// CHECK-NEXT: pto.tprint ins(%t :
// CHECK: else
// CHECK-NEXT: pto.tprint ins(%t :
!tile = !pto.tile_buf<vec, 8x8xf32>
func.func @moved_after_every_use(%move: i1, %there: i64, %n: index) {
  scf.for %i = %n to %n step %n {
    %t = pto.alloc_tile : !tile
    pto.tprint ins(%t : !tile)
    scf.if %move {
      %moved = pto.tassign %t, %there : !tile -> !tile
    } else {
      pto.tprint ins(%t : !tile)
    }
  }
  return
}
