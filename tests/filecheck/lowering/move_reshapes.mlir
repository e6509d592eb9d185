// RUN: pypto-opt %s -p pypto-move-reshapes | filecheck %s

// CHECK: %[[X:.*]] = pypto.view
// CHECK-NEXT: %[[HEADS:.*]] = pypto.reshape %[[X]] : tensor<8x64xf16> -> tensor<8x4x16xf16>
// CHECK-NEXT: pypto.cast %[[HEADS]]
// CHECK: pypto.sub
// CHECK-NEXT: %[[NARROW:.*]] = pypto.cast {{.*}} -> tensor<8x4x16xf16>
// CHECK-NEXT: %[[FLAT:.*]] = pypto.reshape %[[NARROW]]
// CHECK-NEXT: pypto.assemble %[[FLAT]]
func.func @per_head(%x: memref<8x64xf16>, %out: memref<8x64xf16>) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %x[%c0, %c0] : memref<8x64xf16> -> tensor<8x64xf16>
  %wide = pypto.cast %t rounding none : tensor<8x64xf16> -> tensor<8x64xf32>
  %heads = pypto.reshape %wide : tensor<8x64xf32> -> tensor<8x4x16xf32>
  %peak = pypto.reduce max %heads axis 2 : tensor<8x4x16xf32> -> tensor<8x4x1xf32>
  %spread = pypto.broadcast %peak axes [2] : tensor<8x4x1xf32> -> tensor<8x4x16xf32>
  %shifted = pypto.sub %heads, %spread : tensor<8x4x16xf32>, tensor<8x4x16xf32> -> tensor<8x4x16xf32>
  %flat = pypto.reshape %shifted : tensor<8x4x16xf32> -> tensor<8x64xf32>
  %narrow = pypto.cast %flat rounding none : tensor<8x64xf32> -> tensor<8x64xf16>
  pypto.assemble %narrow into %out[%c0, %c0] : tensor<8x64xf16>, memref<8x64xf16>
  func.return
}
