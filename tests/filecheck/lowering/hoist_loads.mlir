// RUN: pypto-opt %s -p pypto-hoist-loads | filecheck %s
// RUN: pypto-opt %s -p pypto-hoist-loads,pypto-hoist-loads | filecheck %s
// RUN: pypto-opt %s -p 'pypto-hoist-loads{hoist_loads=false}' | filecheck %s --check-prefix OFF

!m = !pto.tile_buf<mat, 16x16xf16, blayout=col_major, slayout=row_major>
!l = !pto.tile_buf<left, 16x16xf16, slayout=row_major>
!t = !pto.tile_buf<vec, 16x16xf16>
!v = !pto.tensor_view<?x?xf16>
!w = !pto.partition_tensor_view<16x16xf16>

// The load and its extract leave the guard, the section and the loop. They run if the window lies in the buffer.
// CHECK-LABEL: @through_a_guard_and_a_section
// CHECK: %[[START:.*]] = arith.muli %row, %c16
// CHECK: arith.cmpi sge, %[[START]], %c0
// CHECK: arith.cmpi sge, %c3840, %[[START]]
// CHECK: pto.section.cube {
// CHECK: scf.if
// CHECK: pto.tload {{.*}} outs(%q :
// CHECK: pto.section.cube {
// CHECK: scf.if
// CHECK-NEXT: pto.textract ins(%q,
// CHECK: scf.for %i
// CHECK: scf.for %j
// CHECK-NOT: outs(%q :
// CHECK: pto.tload {{.*}} outs(%k :
// OFF-LABEL: @through_a_guard_and_a_section
// OFF-NOT: pto.tload
// OFF: scf.for %j
func.func @through_a_guard_and_a_section(%x: memref<256x16xf16>, %row: index, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %c256 = arith.constant 256 : index
  %p = pypto.pointer %x : memref<256x16xf16> -> !pto.ptr<f16>
  %v = pto.make_tensor_view %p, shape = [%c256, %c16], strides = [%c16, %c1] : !v
  pypto.device [%c1] {
    scf.for %i = %c0 to %c256 step %c16 {
      %next = arith.addi %i, %c1 : index
      %stop = arith.minsi %next, %n : index
      scf.for %j = %i to %stop step %c16 {
        pto.section.cube {
          %fixed = pto.partition_view %v, offsets = [%row, %c0], sizes = [%c16, %c16] : !v -> !w
          %moving = pto.partition_view %v, offsets = [%j, %c0], sizes = [%c16, %c16] : !v -> !w
          %q = pto.alloc_tile : !m
          %k = pto.alloc_tile : !m
          %left = pto.alloc_tile : !l
          pto.tload ins(%fixed : !w) outs(%q : !m)
          pto.tload ins(%moving : !w) outs(%k : !m)
          pto.textract ins(%q, %c0, %c0 : !m, index, index) outs(%left : !l)
        }
      }
    }
  }
  func.return
}

// CHECK-LABEL: @what_changes_stays
// CHECK-NOT: pto.tload
// CHECK: scf.for
// CHECK: pto.tload {{.*}} outs(%stored :
// CHECK: pto.tload {{.*}} outs(%doubled :
func.func @what_changes_stays(%x: memref<16x16xf16>, %y: memref<16x16xf16>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %px = pypto.pointer %x : memref<16x16xf16> -> !pto.ptr<f16>
  %py = pypto.pointer %y : memref<16x16xf16> -> !pto.ptr<f16>
  %vx = pto.make_tensor_view %px, shape = [%c16, %c16], strides = [%c16, %c1] : !v
  %vy = pto.make_tensor_view %py, shape = [%c16, %c16], strides = [%c16, %c1] : !v
  %wx = pto.partition_view %vx, offsets = [%c0, %c0], sizes = [%c16, %c16] : !v -> !w
  %wy = pto.partition_view %vy, offsets = [%c0, %c0], sizes = [%c16, %c16] : !v -> !w
  pypto.device [%c1] {
    scf.for %i = %c0 to %c16 step %c1 {
      %stored = pto.alloc_tile : !t
      %doubled = pto.alloc_tile : !t
      pto.tload ins(%wy : !w) outs(%stored : !t)
      pto.tload ins(%wx : !w) outs(%doubled : !t)
      pto.tadd ins(%doubled, %stored : !t, !t) outs(%doubled : !t)
      pto.tstore ins(%doubled : !t) outs(%wy : !w)
    }
  }
  func.return
}
