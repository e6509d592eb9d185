// RUN: pypto-opt %s -p pypto-decompose,pypto-fuse,pypto-tile | filecheck %s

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

// CHECK-LABEL: @a_long_row_takes_three_passes
// CHECK: scf.for
// CHECK: pto.trowmax
// CHECK: pto.tmax
// CHECK: scf.for
// CHECK: pto.trowsum
// CHECK: pto.tadd
// CHECK: scf.for
// CHECK: pto.trowexpanddiv
// CHECK: pto.tstore
func.func @a_long_row_takes_three_passes(%x: memref<1x100000xf32>, %out: memref<1x100000xf32>) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %x[%c0, %c0] : memref<1x100000xf32> -> tensor<1x100000xf32>
  %r = pypto.softmax %t axis 1 : tensor<1x100000xf32> -> tensor<1x100000xf32>
  pypto.assemble %r into %out[%c0, %c0] : tensor<1x100000xf32>, memref<1x100000xf32>
  func.return
}

// CHECK-LABEL: @reduces_columns
// CHECK: pto.tcolsum
func.func @reduces_columns(%x: memref<64x64xf32>, %out: memref<1x64xf32>) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %x[%c0, %c0] : memref<64x64xf32> -> tensor<64x64xf32>
  %r = pypto.reduce sum %t axis 0 : tensor<64x64xf32> -> tensor<1x64xf32>
  pypto.assemble %r into %out[%c0, %c0] : tensor<1x64xf32>, memref<1x64xf32>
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
