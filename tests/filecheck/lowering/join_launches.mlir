// RUN: pypto-opt %s -p pypto-fuse,pypto-tile,pypto-distribute,pypto-join-launches | filecheck %s

// CHECK-LABEL: @a_product_and_its_column_sums
// CHECK: pypto.device
// CHECK: pto.section.cube
// CHECK: pto.tmatmul
// CHECK-NOT: pypto.device
// CHECK: pto.syncall {{.*}}mix
// CHECK-NEXT: pto.section.vector
// CHECK: pto.get_subblock_idx
func.func @a_product_and_its_column_sums(%a: memref<512x512xf16>, %out: memref<1x512xf32>) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %a[%c0, %c0] : memref<512x512xf16> -> tensor<512x512xf16>
  %p = pypto.matmul %t, %t : tensor<512x512xf16>, tensor<512x512xf16> -> tensor<512x512xf32>
  %s = pypto.reduce sum %p axis 0 : tensor<512x512xf32> -> tensor<1x512xf32>
  pypto.assemble %s into %out[%c0, %c0] : tensor<1x512xf32>, memref<1x512xf32>
  func.return
}

// CHECK-LABEL: @two_products_need_no_vector_core
// CHECK-NOT: pto.section
// CHECK: pto.syncall {{.*}}aic_only
func.func @two_products_need_no_vector_core(%a: memref<512x512xf16>, %out: memref<512x512xf16>) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %a[%c0, %c0] : memref<512x512xf16> -> tensor<512x512xf16>
  %p = pypto.matmul %t, %t : tensor<512x512xf16>, tensor<512x512xf16> -> tensor<512x512xf16>
  %q = pypto.matmul %p, %t : tensor<512x512xf16>, tensor<512x512xf16> -> tensor<512x512xf16>
  pypto.assemble %q into %out[%c0, %c0] : tensor<512x512xf16>, memref<512x512xf16>
  func.return
}

// CHECK-LABEL: @the_host_reads_in_between
// CHECK-NOT: pto.syncall
// CHECK: pypto.load
// CHECK-NOT: pto.syncall
func.func @the_host_reads_in_between(%a: memref<32x32xi8>, %sums: memref<32x32xi32>, %x: memref<64xf32>) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %a[%c0, %c0] : memref<32x32xi8> -> tensor<32x32xi8>
  %p = pypto.matmul %t, %t : tensor<32x32xi8>, tensor<32x32xi8> -> tensor<32x32xi32>
  pypto.assemble %p into %sums[%c0, %c0] : tensor<32x32xi32>, memref<32x32xi32>
  %at = pypto.load %sums[%c0, %c0] : memref<32x32xi32>
  %v = pypto.view %x[%at] : memref<64xf32> -> tensor<8xf32>
  %e = pypto.exp %v : tensor<8xf32> -> tensor<8xf32>
  pypto.assemble %e into %x[%at] : tensor<8xf32>, memref<64xf32>
  func.return
}
