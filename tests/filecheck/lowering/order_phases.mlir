// RUN: pypto-opt %s -p pypto-order-phases | filecheck %s
// RUN: pypto-opt %s -p 'pypto-order-phases{order_phases=false}' | filecheck %s --check-prefix=OFF

// The running maximum is stored before the second product, and what the last phase needs of it is handed on.
// CHECK-LABEL: @state_is_stored_early
// CHECK: pypto.matmul
// CHECK: %[[HIGHER:.*]] = pypto.maximum
// CHECK: %[[KEPT:.*]] = pypto.sub
// CHECK-NEXT: pypto.assemble %[[KEPT]] into %[[HANDED:[0-9]+]]{{.}}
// CHECK: pypto.assemble %[[HIGHER]] into %peak
// CHECK: pypto.matmul
// CHECK: pypto.view %[[HANDED]]{{.}}
// CHECK: into %out

// OFF-LABEL: @state_is_stored_early
// OFF: into %out
// OFF: into %peak
func.func @state_is_stored_early(%x: memref<256x16xf32>, %peak: memref<16x16xf32>, %out: memref<256x16xf32>) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  %n = arith.constant 256 : index
  scf.for %i = %c0 to %n step %c16 {
    %t = pypto.view %x[%i, %c0] : memref<256x16xf32> -> tensor<16x16xf32>
    %s = pypto.matmul %t, %t : tensor<16x16xf32>, tensor<16x16xf32> -> tensor<16x16xf32>
    %old = pypto.view %peak[%c0, %c0] : memref<16x16xf32> -> tensor<16x16xf32>
    %higher = pypto.maximum %old, %s : tensor<16x16xf32>, tensor<16x16xf32> -> tensor<16x16xf32>
    %p = pypto.matmul %higher, %t : tensor<16x16xf32>, tensor<16x16xf32> -> tensor<16x16xf32>
    %kept = pypto.sub %old, %higher : tensor<16x16xf32>, tensor<16x16xf32> -> tensor<16x16xf32>
    %y = pypto.mul %p, %kept : tensor<16x16xf32>, tensor<16x16xf32> -> tensor<16x16xf32>
    pypto.assemble %y into %out[%i, %c0] : tensor<16x16xf32>, memref<256x16xf32>
    pypto.assemble %higher into %peak[%c0, %c0] : tensor<16x16xf32>, memref<16x16xf32>
  }
  func.return
}

// CHECK-LABEL: @each_phase_has_its_own_branch
// CHECK: scf.if %taken {
// CHECK: pypto.matmul
// CHECK-NOT: pypto.exp
// CHECK: scf.if %taken {
// CHECK-NOT: pypto.matmul
// CHECK: pypto.exp
func.func @each_phase_has_its_own_branch(%x: memref<256x16xf32>, %out: memref<256x16xf32>, %stop: index) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  %n = arith.constant 256 : index
  scf.for %i = %c0 to %n step %c16 {
    %taken = arith.cmpi slt, %i, %stop : index
    scf.if %taken {
      %t = pypto.view %x[%i, %c0] : memref<256x16xf32> -> tensor<16x16xf32>
      %s = pypto.matmul %t, %t : tensor<16x16xf32>, tensor<16x16xf32> -> tensor<16x16xf32>
      %e = pypto.exp %s : tensor<16x16xf32> -> tensor<16x16xf32>
      pypto.assemble %e into %out[%i, %c0] : tensor<16x16xf32>, memref<256x16xf32>
    }
  }
  func.return
}
