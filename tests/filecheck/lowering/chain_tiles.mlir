// RUN: pypto-opt %s -p pypto-chain-tiles | filecheck %s
// RUN: pypto-opt %s -p 'pypto-chain-tiles{chain_tiles=false}' | filecheck %s --check-prefix=OFF

// OFF-NOT: scf.for

// CHECK-LABEL: @an_epilogue
// CHECK-NOT: pypto.matmul
// CHECK: scf.for
// CHECK: pypto.matmul
// CHECK-NOT: tensor<4096x4096xf32>
// CHECK: pypto.exp
// CHECK: into %out
// CHECK-NEXT: } {pypto.independent}
func.func @an_epilogue(%a: memref<4096x4096xf16>, %out: memref<4096x4096xf32>) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %a[%c0, %c0] : memref<4096x4096xf16> -> tensor<4096x4096xf16>
  %p = pypto.matmul %t, %t : tensor<4096x4096xf16>, tensor<4096x4096xf16> -> tensor<4096x4096xf32>
  %e = pypto.exp %p : tensor<4096x4096xf32> -> tensor<4096x4096xf32>
  pypto.assemble %e into %out[%c0, %c0] : tensor<4096x4096xf32>, memref<4096x4096xf32>
  func.return
}

// CHECK-LABEL: @a_factor_that_every_tile_needs_is_made_once
// CHECK: pypto.sqrt {{.*}} -> tensor<4096x4096xf16>
// CHECK: scf.for
// CHECK-NOT: pypto.sqrt
// CHECK: func.return
func.func @a_factor_that_every_tile_needs_is_made_once(%a: memref<4096x4096xf16>, %out: memref<4096x4096xf32>) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %a[%c0, %c0] : memref<4096x4096xf16> -> tensor<4096x4096xf16>
  %r = pypto.sqrt %t : tensor<4096x4096xf16> -> tensor<4096x4096xf16>
  %p = pypto.matmul %t, %r : tensor<4096x4096xf16>, tensor<4096x4096xf16> -> tensor<4096x4096xf32>
  %e = pypto.exp %p : tensor<4096x4096xf32> -> tensor<4096x4096xf32>
  pypto.assemble %e into %out[%c0, %c0] : tensor<4096x4096xf32>, memref<4096x4096xf32>
  func.return
}

// Other tiles still need the rows that one would overwrite.
// CHECK-LABEL: @a_factor_that_is_overwritten_is_read_first
// CHECK: pypto.view %a[{{.*}} -> tensor<2048x2048xf32>
// CHECK: scf.for
// CHECK-NOT: pypto.view %a
// CHECK: into %a
func.func @a_factor_that_is_overwritten_is_read_first(%a: memref<2048x2048xf32>) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %a[%c0, %c0] : memref<2048x2048xf32> -> tensor<2048x2048xf32>
  %p = pypto.matmul %t, %t : tensor<2048x2048xf32>, tensor<2048x2048xf32> -> tensor<2048x2048xf32>
  %e = pypto.exp %p : tensor<2048x2048xf32> -> tensor<2048x2048xf32>
  pypto.assemble %e into %a[%c0, %c0] : tensor<2048x2048xf32>, memref<2048x2048xf32>
  func.return
}

// A take may read any cell, so it can neither wait for the loop nor share its buffer with the loop's stores.
// CHECK-LABEL: @a_table_that_is_overwritten_is_read_first
// CHECK: pypto.take %table
// CHECK: pypto.take %out
// CHECK: into %table
// CHECK: scf.for
// CHECK-NOT: pypto.take
// CHECK: func.return
func.func @a_table_that_is_overwritten_is_read_first(
  %a: memref<2048x2048xf16>, %at: memref<2048x1xi32>, %table: memref<2048x1xf32>, %out: memref<2048x2048xf32>
) {
  %c0 = arith.constant 0 : index
  %i = pypto.view %at[%c0, %c0] : memref<2048x1xi32> -> tensor<2048x1xi32>
  %x = pypto.take %table[%i] : memref<2048x1xf32>, tensor<2048x1xi32> -> tensor<2048x1xf32>
  %y = pypto.take %out[%i] : memref<2048x2048xf32>, tensor<2048x1xi32> -> tensor<2048x1xf32>
  %new = pypto.bitcast %i : tensor<2048x1xi32> -> tensor<2048x1xf32>
  pypto.assemble %new into %table[%c0, %c0] : tensor<2048x1xf32>, memref<2048x1xf32>
  %t = pypto.view %a[%c0, %c0] : memref<2048x2048xf16> -> tensor<2048x2048xf16>
  %p = pypto.matmul %t, %t : tensor<2048x2048xf16>, tensor<2048x2048xf16> -> tensor<2048x2048xf32>
  %s = pypto.add %x, %y : tensor<2048x1xf32>, tensor<2048x1xf32> -> tensor<2048x1xf32>
  %b = pypto.broadcast %s axes [1] : tensor<2048x1xf32> -> tensor<2048x2048xf32>
  %m = pypto.mul %p, %b : tensor<2048x2048xf32>, tensor<2048x2048xf32> -> tensor<2048x2048xf32>
  %e = pypto.exp %m : tensor<2048x2048xf32> -> tensor<2048x2048xf32>
  pypto.assemble %e into %out[%c0, %c0] : tensor<2048x2048xf32>, memref<2048x2048xf32>
  func.return
}
