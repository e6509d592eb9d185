// RUN: pypto-opt %s -t pto --split-input-file --verify-diagnostics | filecheck %s

!tile = !pto.tile_buf<vec, 16x64xf32>
!open = !pto.tile_buf<vec, 16x64xf32, valid=?x?>
!part = !pto.tile_buf<vec, 8x64xf32, valid=8x5>

// CHECK-LABEL: func.func @respelled
func.func @respelled(%t: !tile, %n: index) {
  // CHECK-NEXT: %popped = pto.tpop_from_aic {split = 1 : i64} ->
  // CHECK-NEXT: pto.set_validshape %popped, %n, %n
  %popped = pto.tpop_from_aic(%n, %n) {split = 1, id = 0} -> !open
  // CHECK-NEXT: %[[ROWS:.*]] = arith.constant 8 : index
  // CHECK-NEXT: %[[COLS:.*]] = arith.constant 5 : index
  // CHECK-NEXT: %[[OPEN:.*]] = pto.treshape %t : {{.*}} -> {{.*}}v_row=?, v_col=?
  // CHECK-NEXT: %[[PART:.*]] = pto.subset %[[OPEN]][%n, %n] sizes [8, 64] :
  // CHECK-NEXT: pto.set_validshape %[[PART]], %[[ROWS]], %[[COLS]]
  %part = pto.subview %t[%n, %n] sizes [8, 64] : !tile -> !part
  pto.tprint ins(%part : !part)
  return
}

// -----

func.func @second_queue() {
  // CHECK: cannot express a second queue; emit cpp instead
  pto.tfree_from_aic {split = 0, id = 1}
  return
}

// -----

func.func @not_lowered(%x: memref<8xf32>, %i: index) attributes {pypto.host} {
  // CHECK: pypto.view is not lowered yet; run pypto-pipeline
  %t = pypto.view %x[%i] : memref<8xf32> -> tensor<8xf32>
  return
}
