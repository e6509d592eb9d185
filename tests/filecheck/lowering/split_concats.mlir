// RUN: pypto-opt %s -p pypto-split-concats | filecheck %s

// CHECK-LABEL: @computes_each_piece
// CHECK: %[[A:.*]] = pypto.view %a
// CHECK: %[[B:.*]] = pypto.view %b
// CHECK: %[[LEFT:.*]] = pypto.exp %[[A]]
// CHECK: %[[RIGHT:.*]] = pypto.exp %[[B]]
// CHECK: %[[JOINED:.*]] = pypto.concat %[[LEFT]], %[[RIGHT]] axis 1
// CHECK: pypto.assemble %[[JOINED]]
func.func @computes_each_piece(%a: memref<4x8xf32>, %b: memref<4x24xf32>, %out: memref<4x32xf32>) {
  %c0 = arith.constant 0 : index
  %x = pypto.view %a[%c0, %c0] : memref<4x8xf32> -> tensor<4x8xf32>
  %y = pypto.view %b[%c0, %c0] : memref<4x24xf32> -> tensor<4x24xf32>
  %j = pypto.concat %x, %y axis 1 : tensor<4x8xf32>, tensor<4x24xf32> -> tensor<4x32xf32>
  %e = pypto.exp %j : tensor<4x32xf32> -> tensor<4x32xf32>
  pypto.assemble %e into %out[%c0, %c0] : tensor<4x32xf32>, memref<4x32xf32>
  func.return
}

// CHECK-LABEL: @a_reduction_needs_the_whole
// CHECK: pypto.concat
// CHECK-NEXT: pypto.exp
func.func @a_reduction_needs_the_whole(%a: memref<4x8xf32>, %out: memref<4x1xf32>) {
  %c0 = arith.constant 0 : index
  %x = pypto.view %a[%c0, %c0] : memref<4x8xf32> -> tensor<4x8xf32>
  %j = pypto.concat %x, %x axis 1 : tensor<4x8xf32>, tensor<4x8xf32> -> tensor<4x16xf32>
  %e = pypto.exp %j : tensor<4x16xf32> -> tensor<4x16xf32>
  %s = pypto.reduce sum %e axis 1 : tensor<4x16xf32> -> tensor<4x1xf32>
  pypto.assemble %s into %out[%c0, %c0] : tensor<4x1xf32>, memref<4x1xf32>
  func.return
}
