// RUN: pypto-opt %s -p pypto-simplify | filecheck %s

// CHECK-LABEL: @forwards_a_store
// CHECK-NOT: pypto.alloc
// CHECK: %[[E:.*]] = pypto.exp
// CHECK: %[[PART:.*]] = pypto.slice %[[E]]
// CHECK: pypto.assemble %[[PART]] into %out
func.func @forwards_a_store(%x: memref<8xf32>, %out: memref<4xf32>) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %t = pypto.view %x[%c0] : memref<8xf32> -> tensor<8xf32>
  %e = pypto.exp %t : tensor<8xf32> -> tensor<8xf32>
  %b = pypto.alloc : memref<8xf32>
  pypto.assemble %e into %b[%c0] : tensor<8xf32>, memref<8xf32>
  %r = pypto.view %b[%c2] : memref<8xf32> -> tensor<4xf32>
  pypto.assemble %r into %out[%c0] : tensor<4xf32>, memref<4xf32>
  func.return
}

// CHECK-LABEL: @not_past_a_write_that_may_overlap
// CHECK: pypto.assemble
// CHECK: pypto.assemble
// CHECK: pypto.view %b
func.func @not_past_a_write_that_may_overlap(%x: memref<4xf32>, %b: memref<8xf32>, %i: index) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %x[%c0] : memref<4xf32> -> tensor<4xf32>
  pypto.assemble %t into %b[%c0] : tensor<4xf32>, memref<8xf32>
  pypto.assemble %t into %b[%i] : tensor<4xf32>, memref<8xf32>
  %r = pypto.view %b[%c0] : memref<8xf32> -> tensor<4xf32>
  pypto.assemble %r into %x[%c0] : tensor<4xf32>, memref<4xf32>
  func.return
}

// CHECK-LABEL: @drops_an_overwritten_write
// CHECK-NOT: pypto.full
// CHECK: pypto.assemble
// CHECK-NEXT: func.return
func.func @drops_an_overwritten_write(%x: memref<4xf32>, %out: memref<4xf32>, %s: f32) {
  %c0 = arith.constant 0 : index
  %z = pypto.full %s : f32 -> tensor<4xf32>
  pypto.assemble %z into %out[%c0] : tensor<4xf32>, memref<4xf32>
  %t = pypto.view %x[%c0] : memref<4xf32> -> tensor<4xf32>
  pypto.assemble %t into %out[%c0] : tensor<4xf32>, memref<4xf32>
  func.return
}

// CHECK-LABEL: @pieces_go_straight_to_the_output
// CHECK-NOT: pypto.alloc
// CHECK: pypto.assemble %t into %out[%c0]
// CHECK: pypto.assemble %t into %out[%c4]
func.func @pieces_go_straight_to_the_output(%x: memref<4xf32>, %out: memref<8xf32>) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %t = pypto.view %x[%c0] : memref<4xf32> -> tensor<4xf32>
  %b = pypto.alloc : memref<8xf32>
  pypto.assemble %t into %b[%c0] : tensor<4xf32>, memref<8xf32>
  pypto.assemble %t into %b[%c4] : tensor<4xf32>, memref<8xf32>
  %r = pypto.view %b[%c0] : memref<8xf32> -> tensor<8xf32>
  pypto.assemble %r into %out[%c0] : tensor<8xf32>, memref<8xf32>
  func.return
}

// CHECK-LABEL: @takes_from_the_original
// CHECK-NOT: pypto.alloc
// CHECK: pypto.take %x[
func.func @takes_from_the_original(%x: memref<4xf32>, %out: memref<4xf32>) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %x[%c0] : memref<4xf32> -> tensor<4xf32>
  %b = pypto.alloc : memref<4xf32>
  pypto.assemble %t into %b[%c0] : tensor<4xf32>, memref<4xf32>
  %i = pypto.iota axis 0 : tensor<4xi32>
  %r = pypto.take %b[%i] : memref<4xf32>, tensor<4xi32> -> tensor<4xf32>
  pypto.assemble %r into %out[%c0] : tensor<4xf32>, memref<4xf32>
  func.return
}

// CHECK-LABEL: @multiplies_only_the_slice
// CHECK: %[[P:.*]] = pypto.matmul {{.*}} : tensor<2x8xf32>, tensor<8x8xf32> -> tensor<2x8xf32>
// CHECK: pypto.assemble %[[P]]
func.func @multiplies_only_the_slice(%x: memref<8x8xf32>, %out: memref<2x8xf32>) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %x[%c0, %c0] : memref<8x8xf32> -> tensor<8x8xf32>
  %p = pypto.matmul %t, %t : tensor<8x8xf32>, tensor<8x8xf32> -> tensor<8x8xf32>
  %r = pypto.slice %p[%c0, %c0] : tensor<8x8xf32> -> tensor<2x8xf32>
  pypto.assemble %r into %out[%c0, %c0] : tensor<2x8xf32>, memref<2x8xf32>
  func.return
}

// A division that could fail stays under its loop.
// CHECK-LABEL: @shares_and_hoists_scalars
// CHECK: %[[SUM:.*]] = arith.addi %a, %b
// CHECK: scf.for
// CHECK-NEXT: arith.divsi %[[SUM]], %[[SUM]]
func.func @shares_and_hoists_scalars(%x: memref<8xi32>, %a: index, %b: index) {
  scf.for %i = %a to %b step %a {
    %s = arith.addi %a, %b : index
    %t = arith.addi %a, %b : index
    %q = arith.divsi %s, %t : index
    pypto.store %q into %x[%i] : memref<8xi32>
  }
  func.return
}

// CHECK-LABEL: @reads_unchanged_memory_once
// CHECK: %[[X:.*]] = pypto.view %x
// CHECK-NEXT: pypto.mul %[[X]], %[[X]]
// CHECK: pypto.view %x
func.func @reads_unchanged_memory_once(%x: memref<4xf32>, %out: memref<4xf32>, %i: index) {
  %c0 = arith.constant 0 : index
  %a = pypto.view %x[%i] : memref<4xf32> -> tensor<2xf32>
  %b = pypto.view %x[%i] : memref<4xf32> -> tensor<2xf32>
  %p = pypto.mul %a, %b : tensor<2xf32>, tensor<2xf32> -> tensor<2xf32>
  pypto.assemble %p into %x[%c0] : tensor<2xf32>, memref<4xf32>
  %c = pypto.view %x[%i] : memref<4xf32> -> tensor<2xf32>
  pypto.assemble %c into %out[%c0] : tensor<2xf32>, memref<4xf32>
  func.return
}

// CHECK-LABEL: @drops_a_copy_onto_itself
// CHECK-NEXT: func.return
func.func @drops_a_copy_onto_itself(%x: memref<4x2xf32>) {
  %c0 = arith.constant 0 : index
  %flat = pypto.alias %x : memref<4x2xf32> -> memref<8xf32>
  %a = pypto.view %flat[%c0] : memref<8xf32> -> tensor<8xf32>
  %b = pypto.reshape %a : tensor<8xf32> -> tensor<4x2xf32>
  pypto.assemble %b into %x[%c0, %c0] : tensor<4x2xf32>, memref<4x2xf32>
  func.return
}

// CHECK-LABEL: @keeps_a_copy_that_restores_or_moves
// CHECK: pypto.store
// CHECK-NEXT: pypto.assemble %{{.*}} into %x
// CHECK: pypto.assemble %{{.*}} into %y
func.func @keeps_a_copy_that_restores_or_moves(%x: memref<4xi32>, %y: memref<2x2xi32>, %i: index) {
  %c0 = arith.constant 0 : index
  %a = pypto.view %x[%c0] : memref<4xi32> -> tensor<4xi32>
  pypto.store %i into %x[%i] : memref<4xi32>
  pypto.assemble %a into %x[%c0] : tensor<4xi32>, memref<4xi32>
  %b = pypto.view %y[%c0, %c0] : memref<2x2xi32> -> tensor<2x2xi32>
  %t = pypto.transpose %b [1, 0] : tensor<2x2xi32> -> tensor<2x2xi32>
  pypto.assemble %t into %y[%c0, %c0] : tensor<2x2xi32>, memref<2x2xi32>
  func.return
}

// CHECK-LABEL: @a_carried_extent_that_settles
// CHECK-NOT: iter_args
// CHECK: pypto.view %x[{{.*}}] (%[[ROWS:.*]]) :
func.func @a_carried_extent_that_settles(%x: memref<64xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%valid = %c64) -> (index) {
    %rows = arith.minsi %valid, %n : index
    %t = pypto.view %x[%c0] (%rows) : memref<64xf32> -> tensor<?xf32>
    %e = pypto.exp %t : tensor<?xf32> -> tensor<?xf32>
    pypto.assemble %e into %x[%c0] : tensor<?xf32>, memref<64xf32>
    scf.yield %rows : index
  }
  func.return
}
