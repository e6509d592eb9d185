// RUN: pypto-opt %s -p pypto-decompose --split-input-file | filecheck %s

// An op that has an instruction stays as it is.
// CHECK-LABEL: @direct
// CHECK:      %[[X:.*]] = pypto.view
// CHECK-NEXT: %[[Y:.*]] = pypto.exp %[[X]] : tensor<8xf16> -> tensor<8xf16>
// CHECK-NEXT: pypto.assemble %[[Y]]
func.func @direct(%a: memref<8xf16>) {
  %c0 = arith.constant 0 : index
  %x = pypto.view %a[%c0] : memref<8xf16> -> tensor<8xf16>
  %y = pypto.exp %x : tensor<8xf16> -> tensor<8xf16>
  pypto.assemble %y into %a[%c0] : tensor<8xf16>, memref<8xf16>
  func.return
}

// -----

// Each bf16 op is computed in f32 and rounded, and the new ops keep its tile request.
// CHECK-LABEL: @widened
// CHECK:      %[[WIDE:.*]] = pypto.cast {{.*}} {pypto.vec_tile = array<i64: 4>} : tensor<8xbf16> -> tensor<8xf32>
// CHECK-NEXT: %[[SUM:.*]] = pypto.add %[[WIDE]], %[[WIDE]] {pypto.vec_tile = array<i64: 4>}
// CHECK-NEXT: %[[ROUNDED:.*]] = pypto.cast %[[SUM]] {{.*}} -> tensor<8xbf16>
// CHECK-NEXT: %[[AGAIN:.*]] = pypto.cast %[[ROUNDED]] {{.*}} -> tensor<8xf32>
// CHECK-NEXT: %[[HALF:.*]] = arith.constant 5.000000e-01 : f32
// CHECK-NEXT: pypto.mul %[[AGAIN]], %[[HALF]] :
func.func @widened(%a: memref<8xbf16>) {
  %c0 = arith.constant 0 : index
  %half = arith.constant 0.5 : bf16
  %x = pypto.view %a[%c0] : memref<8xbf16> -> tensor<8xbf16>
  %y = pypto.add %x, %x {pypto.vec_tile = array<i64: 4>} : tensor<8xbf16>, tensor<8xbf16> -> tensor<8xbf16>
  %z = pypto.mul %y, %half : tensor<8xbf16>, bf16 -> tensor<8xbf16>
  pypto.assemble %z into %a[%c0] : tensor<8xbf16>, memref<8xbf16>
  func.return
}

// -----

// Quantising rounds once, in f32.
// CHECK-LABEL: @quantise
// CHECK:      pypto.cast %{{.*}} rounding rint : tensor<8xf32> -> tensor<8xf32>
// CHECK-NEXT: pypto.cast %{{.*}} rounding none : tensor<8xf32> -> tensor<8xf16>
// CHECK-NEXT: pypto.cast %{{.*}} rounding none saturate : tensor<8xf16> -> tensor<8xi8>
// CHECK-NEXT: pypto.assemble
func.func @quantise(%a: memref<8xf32>, %out: memref<8xi8>) {
  %c0 = arith.constant 0 : index
  %x = pypto.view %a[%c0] : memref<8xf32> -> tensor<8xf32>
  %y = pypto.cast %x rounding rint saturate : tensor<8xf32> -> tensor<8xi8>
  pypto.assemble %y into %out[%c0] : tensor<8xi8>, memref<8xi8>
  func.return
}

// -----

// The vector unit compares integers only for equality.
// CHECK-LABEL: @ordered
// CHECK:      %[[LEAST:.*]] = pypto.minimum %x, %y
// CHECK-NEXT: pypto.compare eq %[[LEAST]], %x
func.func @ordered(%a: memref<8xi32>, %b: memref<8xi32>, %out: memref<8xi1>) {
  %c0 = arith.constant 0 : index
  %x = pypto.view %a[%c0] : memref<8xi32> -> tensor<8xi32>
  %y = pypto.view %b[%c0] : memref<8xi32> -> tensor<8xi32>
  %z = pypto.compare le %x, %y : tensor<8xi32>, tensor<8xi32> -> tensor<8xi1>
  pypto.assemble %z into %out[%c0] : tensor<8xi1>, memref<8xi1>
  func.return
}

// -----

// A square needs no logarithm.
// CHECK-LABEL: @square
// CHECK:      %[[SQUARE:.*]] = pypto.mul %x, %x
// CHECK-NEXT: pypto.assemble %[[SQUARE]]
func.func @square(%a: memref<8xf32>) {
  %c0 = arith.constant 0 : index
  %two = arith.constant 2.0 : f32
  %x = pypto.view %a[%c0] : memref<8xf32> -> tensor<8xf32>
  %y = pypto.pow %x, %two : tensor<8xf32>, f32 -> tensor<8xf32>
  pypto.assemble %y into %a[%c0] : tensor<8xf32>, memref<8xf32>
  func.return
}

// -----

// A few 64-bit integers are left for a scalar loop, and many are added as 32-bit words.
// CHECK-LABEL: @long_integers
// CHECK:     pypto.add {{.*}} -> tensor<8xi64>
// CHECK-NOT: pypto.add {{.*}} -> tensor<4096xi64>
// CHECK:     pypto.add {{.*}} -> tensor<4096xi32>
// CHECK-NOT: pypto.add {{.*}} -> tensor<4096xi64>
func.func @long_integers(%a: memref<4096xi64>) {
  %c0 = arith.constant 0 : index
  %few = pypto.view %a[%c0] : memref<4096xi64> -> tensor<8xi64>
  %x = pypto.add %few, %few : tensor<8xi64>, tensor<8xi64> -> tensor<8xi64>
  pypto.assemble %x into %a[%c0] : tensor<8xi64>, memref<4096xi64>
  %many = pypto.view %a[%c0] : memref<4096xi64> -> tensor<4096xi64>
  %y = pypto.add %many, %many : tensor<4096xi64>, tensor<4096xi64> -> tensor<4096xi64>
  pypto.assemble %y into %a[%c0] : tensor<4096xi64>, memref<4096xi64>
  func.return
}
