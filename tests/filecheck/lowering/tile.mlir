// RUN: pypto-opt %s -p pypto-decompose,pypto-fuse,pypto-tile | filecheck %s
// RUN: pypto-opt %s -p 'pypto-decompose,pypto-fuse,pypto-tile{shape-search=false fold-columns=false early-sums=false}' \
// RUN:   | filecheck %s --check-prefix=PLAIN

// CHECK: the requested tile 64x4096 does not fit

// CHECK-LABEL: @honours_a_request_with_a_ragged_tail
// CHECK: scf.for
// CHECK: %[[LEFT:.*]] = arith.minsi
// CHECK: pto.alloc_tile valid_row = %[[LEFT]] {{.*}} rows=8, cols=64, v_row=?, v_col=64
// CHECK: pto.tload
// CHECK: pto.texp
// CHECK: pto.tstore
// CHECK: } {pypto.independent}
func.func @honours_a_request_with_a_ragged_tail(%x: memref<33x128xf32>, %out: memref<33x128xf32>) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %x[%c0, %c0] : memref<33x128xf32> -> tensor<33x128xf32>
  %r = pypto.exp %t {pypto.vec_tile = array<i64: 8, 64>} : tensor<33x128xf32> -> tensor<33x128xf32>
  pypto.assemble %r into %out[%c0, %c0] : tensor<33x128xf32>, memref<33x128xf32>
  func.return
}

// CHECK-LABEL: @shrinks_a_request
// CHECK: pto.alloc_tile {{.*}} rows=2, cols=4096
func.func @shrinks_a_request(%x: memref<4096x4096xf32>, %out: memref<4096x4096xf32>) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %x[%c0, %c0] : memref<4096x4096xf32> -> tensor<4096x4096xf32>
  %r = pypto.exp %t {pypto.vec_tile = array<i64: 64, 4096>} : tensor<4096x4096xf32> -> tensor<4096x4096xf32>
  pypto.assemble %r into %out[%c0, %c0] : tensor<4096x4096xf32>, memref<4096x4096xf32>
  func.return
}

// CHECK-LABEL: @a_dense_tensor_is_one_axis
// CHECK: scf.if
// CHECK: scf.for
// CHECK: pto.alloc_tile valid_col = {{.*}} rows=1,
func.func @a_dense_tensor_is_one_axis(%x: memref<?x3xf32>, %out: memref<?x3xf32>) {
  %c0 = arith.constant 0 : index
  %n = pypto.dim %x axis 0 : memref<?x3xf32>
  %t = pypto.view %x[%c0, %c0] (%n) : memref<?x3xf32> -> tensor<?x3xf32>
  %r = pypto.exp %t : tensor<?x3xf32> -> tensor<?x3xf32>
  pypto.assemble %r into %out[%c0, %c0] : tensor<?x3xf32>, memref<?x3xf32>
  func.return
}

// CHECK-LABEL: @a_long_softmax_takes_two_passes
// CHECK: scf.for
// CHECK: pto.trowmax
// CHECK-NOT: scf.for
// CHECK: pto.trowsum
// CHECK: scf.for
// CHECK: pto.trowexpandmul
// CHECK: pto.tstore
// PLAIN-LABEL: @a_long_softmax_takes_two_passes
// PLAIN: pto.trowmax
// PLAIN: scf.for
// PLAIN: pto.trowsum
func.func @a_long_softmax_takes_two_passes(%x: memref<1x100000xf32>, %out: memref<1x100000xf32>) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %x[%c0, %c0] : memref<1x100000xf32> -> tensor<1x100000xf32>
  %r = pypto.softmax %t axis 1 : tensor<1x100000xf32> -> tensor<1x100000xf32>
  pypto.assemble %r into %out[%c0, %c0] : tensor<1x100000xf32>, memref<1x100000xf32>
  func.return
}

// CHECK-LABEL: @reduces_columns
// CHECK: pto.subview {{.*}} sizes [32, {{.*}}]
// CHECK: pto.tadd
// CHECK: pto.subview {{.*}} sizes [16, {{.*}}]
// CHECK: pto.tadd
// PLAIN-LABEL: @reduces_columns
// PLAIN-NOT: pto.subview
// PLAIN: pto.tcolsum
func.func @reduces_columns(%x: memref<64x64xf32>, %out: memref<1x64xf32>) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %x[%c0, %c0] : memref<64x64xf32> -> tensor<64x64xf32>
  %r = pypto.reduce sum %t axis 0 : tensor<64x64xf32> -> tensor<1x64xf32>
  pypto.assemble %r into %out[%c0, %c0] : tensor<1x64xf32>, memref<1x64xf32>
  func.return
}

// CHECK-LABEL: @short_rows_are_reduced_as_columns
// CHECK: pto.ttrans
// CHECK-NOT: pto.trowmax
// CHECK: pto.tmax
// PLAIN-LABEL: @short_rows_are_reduced_as_columns
// PLAIN: pto.trowmax
func.func @short_rows_are_reduced_as_columns(%x: memref<100000x8xf32>, %out: memref<100000x1xf32>) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %x[%c0, %c0] : memref<100000x8xf32> -> tensor<100000x8xf32>
  %r = pypto.reduce max %t axis 1 : tensor<100000x8xf32> -> tensor<100000x1xf32>
  pypto.assemble %r into %out[%c0, %c0] : tensor<100000x1xf32>, memref<100000x1xf32>
  func.return
}

// CHECK-LABEL: @takes_pairs_apart_on_chip
// CHECK: pto.tload
// CHECK-NOT: pto.tload
// CHECK: pto.tgather {{.*}}P0101
// CHECK-NOT: pto.tload
// CHECK: pto.tgather {{.*}}P1010
// CHECK-COUNT-2: pto.tstore
func.func @takes_pairs_apart_on_chip(%x: memref<512x32x2xf32>, %out: memref<512x2x32xf32>) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %x[%c0, %c0, %c0] : memref<512x32x2xf32> -> tensor<512x32x2xf32>
  %r = pypto.transpose %t [0, 2, 1] : tensor<512x32x2xf32> -> tensor<512x2x32xf32>
  pypto.assemble %r into %out[%c0, %c0, %c0] : tensor<512x2x32xf32>, memref<512x2x32xf32>
  func.return
}

// CHECK-LABEL: @transposes_on_chip
// CHECK: pto.tload
// CHECK: pto.ttrans
// CHECK: pto.tstore
func.func @transposes_on_chip(%x: memref<64x64xf32>, %out: memref<64x64xf32>) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %x[%c0, %c0] : memref<64x64xf32> -> tensor<64x64xf32>
  %r = pypto.transpose %t [1, 0] : tensor<64x64xf32> -> tensor<64x64xf32>
  pypto.assemble %r into %out[%c0, %c0] : tensor<64x64xf32>, memref<64x64xf32>
  func.return
}

// CHECK-LABEL: @multiplies_through_l1_and_l0
// CHECK: scf.for
// CHECK: pto.alloc_tile : !pto.tile_buf<loc=acc, dtype=f32, rows=128, cols=256
// CHECK: scf.for
// CHECK-COUNT-2: pto.tload {{.*}}loc=mat
// CHECK: scf.for
// CHECK: pto.textract {{.*}}loc=left, dtype=f16, rows=128, cols=64
// CHECK: pto.textract {{.*}}loc=right, dtype=f16, rows=64, cols=256
// CHECK: pto.tmatmul ins
// CHECK: } else {
// CHECK: pto.tmatmul.acc
// CHECK: pto.tstore {{.*}}loc=acc
func.func @multiplies_through_l1_and_l0(%x: memref<2048x2048xf16>, %out: memref<2048x2048xf32>) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %x[%c0, %c0] : memref<2048x2048xf16> -> tensor<2048x2048xf16>
  %r = pypto.matmul %t, %t {pypto.cube_tile = array<i64: 128, 128, 64, 256, 256, 256>}
      : tensor<2048x2048xf16>, tensor<2048x2048xf16> -> tensor<2048x2048xf32>
  pypto.assemble %r into %out[%c0, %c0] : tensor<2048x2048xf32>, memref<2048x2048xf32>
  func.return
}
