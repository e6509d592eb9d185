// RUN: pypto-opt %s -p pypto-fuse,pypto-offload,pypto-share-rows,pypto-overlap-cores,pypto-tile,pypto-distribute,pypto-split-cores | filecheck %s

// CHECK: pto.section.cube {
// CHECK: scf.for
// CHECK: pto.sync.wait
// CHECK: pto.tmatmul
// CHECK-NOT: pto.texp
// CHECK: pto.sync.set <PIPE_FIX>

// CHECK: pto.section.vector {
// CHECK: scf.for
// CHECK: pto.sync.wait
// CHECK-NOT: pto.tmatmul
// CHECK: pto.texp
// CHECK: pto.sync.set <PIPE_MTE2>
// CHECK-NOT: pto.section
func.func @product_then_exp(%x: memref<4096x16xf32>, %out: memref<4096x16xf32>) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  %n = arith.constant 4096 : index
  scf.for %i = %c0 to %n step %c16 {
    %t = pypto.view %x[%i, %c0] : memref<4096x16xf32> -> tensor<16x16xf32>
    %p = pypto.matmul %t, %t : tensor<16x16xf32>, tensor<16x16xf32> -> tensor<16x16xf32>
    %e = pypto.exp %p : tensor<16x16xf32> -> tensor<16x16xf32>
    pypto.assemble %e into %out[%i, %c0] : tensor<16x16xf32>, memref<4096x16xf32>
  }
  func.return
}
