// RUN: pypto-opt %s -p 'pto-multi-buffer{depth=2}' | filecheck %s
// RUN: pypto-opt %s -p 'pto-multi-buffer{depth=2},pto-multi-buffer' | filecheck %s
// RUN: pypto-opt %s -p 'pto-multi-buffer{depth=3}' | filecheck %s --check-prefix THREE
// RUN: pypto-opt %s -p 'pto-multi-buffer{depth=2},pto-allocate' | filecheck %s --check-prefix SLOTS
// RUN: pypto-opt %s -p pto-multi-buffer | filecheck %s --check-prefix AUTO

!t = !pto.tile_buf<vec, 8x64xf32>
!w = !pto.partition_tensor_view<8x64xf32>
!third = !pto.tile_buf<vec, 300x64xf32>
!wthird = !pto.partition_tensor_view<300x64xf32>
!big = !pto.tile_buf<vec, 400x64xf32>
!wbig = !pto.partition_tensor_view<400x64xf32>

// CHECK-LABEL: @guarded_copy
// CHECK: %[[STEP:.*]] = arith.constant 2 : index
// CHECK: scf.for %i = %c0 to %n step %[[STEP]] {
// CHECK: pto.tload {{.*}} {pypto.copy = 0 : i64}
// CHECK: %[[NEXT:.*]] = arith.addi %i, %c1
// CHECK: %[[MORE:.*]] = arith.cmpi slt, %[[NEXT]], %n
// CHECK: scf.if %[[MORE]] {
// CHECK: pto.tload
// CHECK: }{{ *}}{pypto.copy = 1 : i64}
// CHECK-NEXT: } {pypto.independent, pypto.slots = 2 : i64}
// THREE-LABEL: @guarded_copy
// THREE-COUNT-2: scf.if
// THREE: pypto.slots = 3
// SLOTS-LABEL: @guarded_copy
// SLOTS: %in = pto.alloc_tile addr = %at0
// SLOTS: %temp = pto.alloc_tile addr = %at8192
// SLOTS: %out = pto.alloc_tile addr = %at2048
// SLOTS: = pto.alloc_tile addr = %at4096
// SLOTS: = pto.alloc_tile addr = %at8192
// SLOTS: = pto.alloc_tile addr = %at6144
func.func @guarded_copy(%x: !w, %y: !w, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %in = pto.alloc_tile : !t
    %temp = pto.alloc_tile : !t
    %out = pto.alloc_tile : !t
    pto.tload ins(%x : !w) outs(%in : !t)
    pto.texp ins(%in : !t) outs(%temp : !t)
    pto.texp ins(%temp : !t) outs(%out : !t)
    pto.tstore ins(%out : !t) outs(%y : !w)
  } {pypto.independent}
  return
}

// CHECK-LABEL: @an_even_count_needs_no_guard
// CHECK: iter_args(%count = %c0)
// CHECK: %more = arith.addi %count, %i
// CHECK-NOT: scf.if
// CHECK: pto.tstore
// CHECK-NEXT: %[[MORE:.*]] = arith.addi %more,
// CHECK-NEXT: scf.yield %[[MORE]]
func.func @an_even_count_needs_no_guard(%x: !w, %y: !w) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %total = scf.for %i = %c0 to %c8 step %c1 iter_args(%count = %c0) -> (index) {
    %tile = pto.alloc_tile : !t
    pto.tload ins(%x : !w) outs(%tile : !t)
    pto.tstore ins(%tile : !t) outs(%y : !w)
    %more = arith.addi %count, %i : index
    scf.yield %more : index
  }
  return
}

// The second run of three trips starts in the second copy, where the first run left off.
// CHECK-LABEL: @slots_keep_rotating
// CHECK: scf.for %i
// CHECK: arith.remsi
// CHECK: %[[START:.*]] = arith.{{subi|muli}}
// CHECK: scf.for %j = %[[START]] to %c3
// CHECK: arith.cmpi sge, %j, %c0
// CHECK: scf.if
// CHECK: pto.tload
// CHECK: arith.cmpi slt, %{{.*}}, %c3
// CHECK: scf.if
// CHECK: pto.tload
// CHECK: pypto.slots = 2
func.func @slots_keep_rotating(%x: !wthird, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  scf.for %i = %c0 to %n step %c1 {
    scf.for %j = %c0 to %c3 step %c1 {
      %tile = pto.alloc_tile : !third
      pto.tload ins(%x : !wthird) outs(%tile : !third)
      pto.texp ins(%tile : !third) outs(%tile : !third)
    }
  }
  return
}

// A small tile is on its way for longer than several trips take. A large one is not, though a third would fit.
// AUTO-LABEL: @depth_by_latency
// AUTO: pypto.slots = 4
// AUTO: pypto.slots = 2
func.func @depth_by_latency(%x: !w, %y: !pto.partition_tensor_view<200x64xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %tile = pto.alloc_tile : !t
    pto.tload ins(%x : !w) outs(%tile : !t)
    pto.texp ins(%tile : !t) outs(%tile : !t)
  }
  scf.for %i = %c0 to %n step %c1 {
    %tile = pto.alloc_tile : !pto.tile_buf<vec, 200x64xf32>
    pto.tload ins(%y : !pto.partition_tensor_view<200x64xf32>) outs(%tile : !pto.tile_buf<vec, 200x64xf32>)
    pto.trelu ins(%tile : !pto.tile_buf<vec, 200x64xf32>) outs(%tile : !pto.tile_buf<vec, 200x64xf32>)
  }
  return
}

// CHECK-LABEL: @only_the_first_copy_can_be_the_first_trip
// CHECK: scf.if
// CHECK-NEXT: pto.texp
// CHECK: pto.tload
// CHECK-NEXT: pto.tstore
func.func @only_the_first_copy_can_be_the_first_trip(%x: !w, %y: !w) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  scf.for %i = %c0 to %c8 step %c1 {
    %tile = pto.alloc_tile : !t
    pto.tload ins(%x : !w) outs(%tile : !t)
    %first = arith.cmpi eq, %i, %c0 : index
    scf.if %first {
      pto.texp ins(%tile : !t) outs(%tile : !t)
    }
    pto.tstore ins(%tile : !t) outs(%y : !w)
  }
  return
}

// CHECK-LABEL: @left_alone
// CHECK-NOT: pypto.slots
func.func @left_alone(%x: !w, %y: !w, %wide: !wbig, %n: index, %s: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  // One trip.
  scf.for %i = %c0 to %c1 step %c1 {
    %tile = pto.alloc_tile : !t
    pto.tload ins(%x : !w) outs(%tile : !t)
    pto.tstore ins(%tile : !t) outs(%y : !w)
  }
  // One pipe.
  scf.for %i = %c0 to %n step %c1 {
    %tile = pto.alloc_tile : !t
    pto.texpands ins(%s : f32) outs(%tile : !t)
  }
  // No room.
  scf.for %i = %c0 to %n step %c1 {
    %tile = pto.alloc_tile : !big
    pto.tload ins(%wide : !wbig) outs(%tile : !big)
    pto.tstore ins(%tile : !big) outs(%wide : !wbig)
  }
  // Scheduled by hand.
  scf.for %i = %c0 to %n step %c1 {
    %tile = pto.alloc_tile : !t
    pto.tload ins(%x : !w) outs(%tile : !t)
    pto.barrier <PIPE_ALL>
    pto.tstore ins(%tile : !t) outs(%y : !w)
  }
  return
}
