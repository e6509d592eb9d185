// RUN: pypto-opt %s -p pypto-fuse,pypto-offload,pypto-share-rows | filecheck %s
// RUN: pypto-opt %s -p 'pypto-fuse,pypto-offload,pypto-share-rows{both_vector_cores=false}' | filecheck %s --check-prefix=OFF

// CHECK-LABEL: @each_core_takes_half
// CHECK: pto.get_subblock_idx
// CHECK: pypto.matmul {{.*}} -> tensor<16x16xf32>
// CHECK-NOT: scf.if
// CHECK: pypto.exp {{.*}} -> tensor<8x16xf32>

// OFF-LABEL: @each_core_takes_half
// OFF: scf.if
// OFF: pypto.exp {{.*}} -> tensor<16x16xf32>
func.func @each_core_takes_half(%x: memref<4096x16xf32>, %out: memref<4096x16xf32>) {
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

// CHECK-LABEL: @a_reduced_axis_is_not_cut
// CHECK: pypto.reduce sum {{.*}} : tensor<16x8xf32> -> tensor<1x8xf32>
func.func @a_reduced_axis_is_not_cut(%x: memref<4096x16xf32>, %out: memref<4096x16xf32>) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  %n = arith.constant 4096 : index
  scf.for %i = %c0 to %n step %c16 {
    %t = pypto.view %x[%i, %c0] : memref<4096x16xf32> -> tensor<16x16xf32>
    %p = pypto.matmul %t, %t : tensor<16x16xf32>, tensor<16x16xf32> -> tensor<16x16xf32>
    %s = pypto.reduce sum %p axis 0 : tensor<16x16xf32> -> tensor<1x16xf32>
    pypto.assemble %s into %out[%i, %c0] : tensor<1x16xf32>, memref<4096x16xf32>
  }
  func.return
}

// The second stage reads what both halves of the first would write.
// CHECK-LABEL: @stages_that_cross_stay_on_one_core
// CHECK: scf.if
// CHECK: pypto.reduce sum {{.*}} : tensor<16x16xf32> -> tensor<16x1xf32>
// CHECK: scf.if
// CHECK: pypto.reduce max
func.func @stages_that_cross_stay_on_one_core(%x: memref<4096x16xf32>, %out: memref<4096x16xf32>) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  %n = arith.constant 4096 : index
  scf.for %i = %c0 to %n step %c16 {
    %t = pypto.view %x[%i, %c0] : memref<4096x16xf32> -> tensor<16x16xf32>
    %p = pypto.matmul %t, %t : tensor<16x16xf32>, tensor<16x16xf32> -> tensor<16x16xf32>
    %s = pypto.reduce sum %p axis 1 : tensor<16x16xf32> -> tensor<16x1xf32>
    %m = pypto.reduce max %s axis 0 : tensor<16x1xf32> -> tensor<1x1xf32>
    pypto.assemble %m into %out[%i, %c0] : tensor<1x1xf32>, memref<4096x16xf32>
  }
  func.return
}
