// RUN: pypto-opt %s -p pypto-split-k | filecheck %s
// RUN: pypto-opt %s -p 'pypto-split-k{split_k=false}' | filecheck %s --check-prefix=OFF

// CHECK-LABEL: @a_long_product_of_one_tile
// CHECK: %[[SLICES:.*]] = pypto.alloc {{.*}}memref<{{[0-9]+}}x64x64xf32>
// CHECK: scf.for
// CHECK: pypto.matmul {{.*}}split_k = 1
// CHECK: pypto.assemble {{.*}} into %[[SLICES]]
// CHECK: } {pypto.independent}
// CHECK: pypto.reduce sum {{.*}} axis 0
// CHECK: pypto.cast {{.*}} -> tensor<64x64xf16>
// OFF-LABEL: @a_long_product_of_one_tile
// OFF-NOT: scf.for
func.func @a_long_product_of_one_tile(%a: memref<64x131072xf16>, %out: memref<64x64xf16>) {
  %c0 = arith.constant 0 : index
  %x = pypto.view %a[%c0, %c0] : memref<64x131072xf16> -> tensor<64x131072xf16>
  %y = pypto.transpose %x [1, 0] : tensor<64x131072xf16> -> tensor<131072x64xf16>
  %r = pypto.matmul %x, %y : tensor<64x131072xf16>, tensor<131072x64xf16> -> tensor<64x64xf16>
  pypto.assemble %r into %out[%c0, %c0] : tensor<64x64xf16>, memref<64x64xf16>
  func.return
}

// CHECK-LABEL: @tiles_enough_for_every_core
// CHECK-NOT: scf.for
// OFF-LABEL: @tiles_enough_for_every_core
func.func @tiles_enough_for_every_core(%a: memref<4096x4096xf16>, %out: memref<4096x4096xf32>) {
  %c0 = arith.constant 0 : index
  %x = pypto.view %a[%c0, %c0] : memref<4096x4096xf16> -> tensor<4096x4096xf16>
  %r = pypto.matmul %x, %x : tensor<4096x4096xf16>, tensor<4096x4096xf16> -> tensor<4096x4096xf32>
  pypto.assemble %r into %out[%c0, %c0] : tensor<4096x4096xf32>, memref<4096x4096xf32>
  func.return
}

// CHECK-LABEL: @the_epilogue_waits_for_the_sum
// CHECK: pypto.alloc {{.*}}memref<3x96x96xi32>
// CHECK: pypto.matmul %{{[0-9]+}}, %{{[0-9]+}} {{.*}} : tensor<{{.*}}x32xi8>, tensor<32x{{.*}}xi8>
// CHECK: pypto.reduce sum
// CHECK: pypto.mul
// CHECK-NEXT: pypto.relu
// CHECK-NEXT: pypto.cast {{.*}} rounding rint saturate
// OFF-LABEL: @the_epilogue_waits_for_the_sum
// OFF: scf.for
func.func @the_epilogue_waits_for_the_sum(%a: memref<96x96xi8>, %out: memref<96x96xi8>) {
  %c0 = arith.constant 0 : index
  %x = pypto.view %a[%c0, %c0] : memref<96x96xi8> -> tensor<96x96xi8>
  %r = pypto.matmul %x, %x scale(0.5) relu {pypto.schedule = {split_k = 3}}
      : tensor<96x96xi8>, tensor<96x96xi8> -> tensor<96x96xi8>
  pypto.assemble %r into %out[%c0, %c0] : tensor<96x96xi8>, memref<96x96xi8>
  func.return
}
