// RUN: pypto-opt %s -p pypto-align-factors | filecheck %s

// The transposed factor is copied as it lies.
// CHECK-LABEL: @odd_rows_that_are_read_often
// CHECK: %[[LHS:.*]] = pypto.alloc {{.*}}memref<4096x4352xf16>
// CHECK: pypto.view %[[LHS]]{{.*}} -> tensor<4096x4097xf16>
// CHECK: %[[RHS:.*]] = pypto.alloc {{.*}}memref<4096x4352xf16>
// CHECK: pypto.view %[[RHS]]
// CHECK-NEXT: pypto.transpose
// CHECK-NEXT: pypto.matmul
func.func @odd_rows_that_are_read_often(%a: memref<4096x4097xf16>, %out: memref<4096x4096xf32>) {
  %c0 = arith.constant 0 : index
  %x = pypto.view %a[%c0, %c0] : memref<4096x4097xf16> -> tensor<4096x4097xf16>
  %y = pypto.transpose %x [1, 0] : tensor<4096x4097xf16> -> tensor<4097x4096xf16>
  %r = pypto.matmul %x, %y : tensor<4096x4097xf16>, tensor<4097x4096xf16> -> tensor<4096x4096xf32>
  pypto.assemble %r into %out[%c0, %c0] : tensor<4096x4096xf32>, memref<4096x4096xf32>
  func.return
}

// CHECK-LABEL: @odd_rows_that_are_read_once
// CHECK-NOT: pypto.alloc
func.func @odd_rows_that_are_read_once(%a: memref<4096x4097xf16>, %b: memref<4097x16xf16>, %out: memref<4096x16xf32>) {
  %c0 = arith.constant 0 : index
  %x = pypto.view %a[%c0, %c0] : memref<4096x4097xf16> -> tensor<4096x4097xf16>
  %y = pypto.view %b[%c0, %c0] : memref<4097x16xf16> -> tensor<4097x16xf16>
  %r = pypto.matmul %x, %y : tensor<4096x4097xf16>, tensor<4097x16xf16> -> tensor<4096x16xf32>
  pypto.assemble %r into %out[%c0, %c0] : tensor<4096x16xf32>, memref<4096x16xf32>
  func.return
}
