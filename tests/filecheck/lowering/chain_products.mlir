// RUN: pypto-opt %s -p pypto-sum-products,pypto-fuse,pypto-chain-products | filecheck %s
// RUN: pypto-opt %s -p pypto-sum-products,pypto-fuse,pypto-chain-products,pypto-tile | filecheck %s --check-prefix TILED

// CHECK-LABEL: @a_sum_of_products_is_one_stage
// CHECK: pypto.stage
// CHECK-NOT: {{pypto.stage|pypto.add}}
// CHECK: func.return
// TILED-LABEL: @a_sum_of_products_is_one_stage
// TILED: pto.tmatmul ins
// TILED-NOT: pto.tstore
// TILED: pto.tmatmul.acc
// TILED: pto.tstore
// TILED-NOT: {{atomic|pto.tstore}}
// TILED: func.return
func.func @a_sum_of_products_is_one_stage(%a: memref<16x48xf16>, %b: memref<48x16xf16>, %out: memref<16x16xf32>) {
  %c0 = arith.constant 0 : index
  %c32 = arith.constant 32 : index
  %a0 = pypto.view %a[%c0, %c0] : memref<16x48xf16> -> tensor<16x32xf16>
  %b0 = pypto.view %b[%c0, %c0] : memref<48x16xf16> -> tensor<32x16xf16>
  %a1 = pypto.view %a[%c0, %c32] : memref<16x48xf16> -> tensor<16x16xf16>
  %b1 = pypto.view %b[%c32, %c0] : memref<48x16xf16> -> tensor<16x16xf16>
  %p = pypto.matmul %a0, %b0 : tensor<16x32xf16>, tensor<32x16xf16> -> tensor<16x16xf32>
  %q = pypto.matmul %a1, %b1 : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf32>
  %s = pypto.add %p, %q : tensor<16x16xf32>, tensor<16x16xf32> -> tensor<16x16xf32>
  pypto.assemble %s into %out[%c0, %c0] : tensor<16x16xf32>, memref<16x16xf32>
  func.return
}
