// RUN: pypto-opt %s -p pypto-split-reductions,pypto-simplify | filecheck %s

// CHECK-LABEL: @one_long_sum
// CHECK: %[[PARTS:.*]] = pypto.alloc : memref<48xf32>
// CHECK: scf.for
// CHECK: pypto.mul
// CHECK: pypto.slice
// CHECK: pypto.reduce sum
// CHECK: pypto.assemble {{.*}} into %[[PARTS]]
// CHECK: pypto.reduce sum {{.*}} : tensor<48xf32> -> tensor<1xf32>
func.func @one_long_sum(%x: memref<4000000xf32>, %out: memref<1xf32>) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %x[%c0] : memref<4000000xf32> -> tensor<4000000xf32>
  %q = pypto.mul %t, %t : tensor<4000000xf32>, tensor<4000000xf32> -> tensor<4000000xf32>
  %s = pypto.reduce sum %q axis 0 : tensor<4000000xf32> -> tensor<1xf32>
  pypto.assemble %s into %out[%c0] : tensor<1xf32>, memref<1xf32>
  func.return
}

// CHECK-LABEL: @enough_rows_for_every_core
// CHECK-NOT: scf.for
func.func @enough_rows_for_every_core(%x: memref<64x100000xf32>, %out: memref<64x1xf32>) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %x[%c0, %c0] : memref<64x100000xf32> -> tensor<64x100000xf32>
  %s = pypto.reduce sum %t axis 1 : tensor<64x100000xf32> -> tensor<64x1xf32>
  pypto.assemble %s into %out[%c0, %c0] : tensor<64x1xf32>, memref<64x1xf32>
  func.return
}
