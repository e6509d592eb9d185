// RUN: pypto-opt %s -p pypto-fold-matmul | filecheck %s
// RUN: pypto-opt %s -p 'pypto-fold-matmul{fold_epilogues=false merge_batches=false}' | filecheck %s --check-prefix=OFF

// CHECK-LABEL: @bias_relu_and_cast
// CHECK: %[[RESULT:.*]] = pypto.matmul %x, %x bias(%{{.*}} : tensor<1x64xf16>) relu {{.*}} -> tensor<64x64xf16>
// CHECK-NEXT: pypto.assemble %[[RESULT]] into
// OFF-LABEL: @bias_relu_and_cast
// OFF: pypto.matmul %x, %x :
// OFF: pypto.relu
func.func @bias_relu_and_cast(%a: memref<64x64xf16>, %bias: memref<1x64xf16>, %out: memref<64x64xf16>) {
  %c0 = arith.constant 0 : index
  %x = pypto.view %a[%c0, %c0] : memref<64x64xf16> -> tensor<64x64xf16>
  %sums = pypto.matmul %x, %x : tensor<64x64xf16>, tensor<64x64xf16> -> tensor<64x64xf32>
  %row = pypto.view %bias[%c0, %c0] : memref<1x64xf16> -> tensor<1x64xf16>
  %wide = pypto.cast %row rounding none : tensor<1x64xf16> -> tensor<1x64xf32>
  %rows = pypto.broadcast %wide axes [0] : tensor<1x64xf32> -> tensor<64x64xf32>
  %biased = pypto.add %sums, %rows : tensor<64x64xf32>, tensor<64x64xf32> -> tensor<64x64xf32>
  %positive = pypto.relu %biased : tensor<64x64xf32> -> tensor<64x64xf32>
  %narrow = pypto.cast %positive rounding none : tensor<64x64xf32> -> tensor<64x64xf16>
  pypto.assemble %narrow into %out[%c0, %c0] : tensor<64x64xf16>, memref<64x64xf16>
  func.return
}

// CHECK-LABEL: @a_product_with_two_users_stays
// CHECK: pypto.matmul %x, %x : {{.*}} -> tensor<64x64xf32>
// CHECK-NEXT: pypto.relu
func.func @a_product_with_two_users_stays(%a: memref<64x64xf16>, %p: memref<64x64xf32>, %q: memref<64x64xf32>) {
  %c0 = arith.constant 0 : index
  %x = pypto.view %a[%c0, %c0] : memref<64x64xf16> -> tensor<64x64xf16>
  %sums = pypto.matmul %x, %x : tensor<64x64xf16>, tensor<64x64xf16> -> tensor<64x64xf32>
  %positive = pypto.relu %sums : tensor<64x64xf32> -> tensor<64x64xf32>
  pypto.assemble %sums into %p[%c0, %c0] : tensor<64x64xf32>, memref<64x64xf32>
  pypto.assemble %positive into %q[%c0, %c0] : tensor<64x64xf32>, memref<64x64xf32>
  func.return
}

// CHECK-LABEL: @an_update_in_place
// CHECK-NOT: pypto.add
// CHECK: pypto.assemble %sums into %out{{.*}} accumulate
func.func @an_update_in_place(%a: memref<64x64xf16>, %out: memref<64x64xf32>) {
  %c0 = arith.constant 0 : index
  %x = pypto.view %a[%c0, %c0] : memref<64x64xf16> -> tensor<64x64xf16>
  %old = pypto.view %out[%c0, %c0] : memref<64x64xf32> -> tensor<64x64xf32>
  %sums = pypto.matmul %x, %x : tensor<64x64xf16>, tensor<64x64xf16> -> tensor<64x64xf32>
  %new = pypto.add %old, %sums : tensor<64x64xf32>, tensor<64x64xf32> -> tensor<64x64xf32>
  pypto.assemble %new into %out[%c0, %c0] : tensor<64x64xf32>, memref<64x64xf32>
  func.return
}

// CHECK-LABEL: @a_batch_with_one_right_factor
// CHECK: pypto.matmul {{.*}} : tensor<24x64xf16>, tensor<64x32xf16> -> tensor<24x32xf32>
// OFF-LABEL: @a_batch_with_one_right_factor
// OFF: pypto.matmul {{.*}} -> tensor<8x3x32xf32>
func.func @a_batch_with_one_right_factor(%a: memref<8x3x64xf16>, %b: memref<1x64x32xf16>, %out: memref<8x3x32xf32>) {
  %c0 = arith.constant 0 : index
  %x = pypto.view %a[%c0, %c0, %c0] : memref<8x3x64xf16> -> tensor<8x3x64xf16>
  %w = pypto.view %b[%c0, %c0, %c0] : memref<1x64x32xf16> -> tensor<1x64x32xf16>
  %all = pypto.broadcast %w axes [0] : tensor<1x64x32xf16> -> tensor<8x64x32xf16>
  %sums = pypto.matmul %x, %all : tensor<8x3x64xf16>, tensor<8x64x32xf16> -> tensor<8x3x32xf32>
  pypto.assemble %sums into %out[%c0, %c0, %c0] : tensor<8x3x32xf32>, memref<8x3x32xf32>
  func.return
}
