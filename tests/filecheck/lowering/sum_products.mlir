// RUN: pypto-opt %s -p pypto-sum-products | filecheck %s
// RUN: pypto-opt %s -p 'pypto-sum-products{sum_products=false}' | filecheck %s --check-prefix=OFF

// OFF-NOT: accumulate

// CHECK-LABEL: @a_later_term_adds_itself_to_the_first
// CHECK: pypto.matmul %x, %y
// CHECK: into %out[{{.*}}] :
// CHECK-NEXT: pypto.matmul %y, %x
// CHECK-NEXT: into %out[{{.*}}] accumulate
// CHECK-NEXT: func.return
func.func @a_later_term_adds_itself_to_the_first(%a: memref<16x16xf16>, %b: memref<16x16xf16>, %out: memref<16x16xf32>) {
  %c0 = arith.constant 0 : index
  %x = pypto.view %a[%c0, %c0] : memref<16x16xf16> -> tensor<16x16xf16>
  %y = pypto.view %b[%c0, %c0] : memref<16x16xf16> -> tensor<16x16xf16>
  %p = pypto.matmul %x, %y : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf32>
  %q = pypto.matmul %y, %x : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf32>
  %s = pypto.add %p, %q : tensor<16x16xf32>, tensor<16x16xf32> -> tensor<16x16xf32>
  pypto.assemble %s into %out[%c0, %c0] : tensor<16x16xf32>, memref<16x16xf32>
  func.return
}

// Each product is rounded before the sum, which one accumulator would skip.
// CHECK-LABEL: @rounded_products_stay_apart
// CHECK: pypto.add
func.func @rounded_products_stay_apart(%a: memref<16x16xf16>, %b: memref<16x16xf16>, %out: memref<16x16xf16>) {
  %c0 = arith.constant 0 : index
  %x = pypto.view %a[%c0, %c0] : memref<16x16xf16> -> tensor<16x16xf16>
  %y = pypto.view %b[%c0, %c0] : memref<16x16xf16> -> tensor<16x16xf16>
  %p = pypto.matmul %x, %y : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf16>
  %q = pypto.matmul %y, %x : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf16>
  %s = pypto.add %p, %q : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf16>
  pypto.assemble %s into %out[%c0, %c0] : tensor<16x16xf16>, memref<16x16xf16>
  func.return
}
