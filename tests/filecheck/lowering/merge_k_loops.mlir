// RUN: pypto-opt %s -p pypto-merge-k-loops | filecheck %s

// The loop may make no trip, so the one product is guarded.
// CHECK-LABEL: @trips_known_at_run_time
// CHECK-NOT: scf.for
// CHECK: scf.if
// CHECK: pypto.matmul {{.*}} : tensor<16x?xf16>, tensor<?x16xf16>
// CHECK-NEXT: pypto.assemble {{.*}} accumulate
func.func @trips_known_at_run_time(%a: memref<16x4096xf16>, %b: memref<4096x16xf16>, %c: memref<16x16xf32>, %k: index) {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  scf.for %i = %c0 to %k step %c64 {
    %x = pypto.view %a[%c0, %i] : memref<16x4096xf16> -> tensor<16x64xf16>
    %y = pypto.view %b[%i, %c0] : memref<4096x16xf16> -> tensor<64x16xf16>
    %sums = pypto.matmul %x, %y : tensor<16x64xf16>, tensor<64x16xf16> -> tensor<16x16xf32>
    pypto.assemble %sums into %c[%c0, %c0] accumulate : tensor<16x16xf32>, memref<16x16xf32>
  }
  func.return
}

// CHECK-LABEL: @one_factor_stands_still
// CHECK: scf.for
func.func @one_factor_stands_still(%a: memref<16x4096xf16>, %b: memref<4096x16xf16>, %c: memref<16x16xf32>, %k: index) {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  scf.for %i = %c0 to %k step %c64 {
    %x = pypto.view %a[%c0, %i] : memref<16x4096xf16> -> tensor<16x64xf16>
    %y = pypto.view %b[%c0, %c0] : memref<4096x16xf16> -> tensor<64x16xf16>
    %sums = pypto.matmul %x, %y : tensor<16x64xf16>, tensor<64x16xf16> -> tensor<16x16xf32>
    pypto.assemble %sums into %c[%c0, %c0] accumulate : tensor<16x16xf32>, memref<16x16xf32>
  }
  func.return
}

// CHECK-LABEL: @aliases_made_in_the_loop
// CHECK-NOT: scf.for
// CHECK: [[A:%.*]] = pypto.alias %a
// CHECK: pypto.view [[A]][{{.*}} -> tensor<16x256xf16>
// CHECK: [[C:%.*]] = pypto.alias %c
// CHECK: into [[C]][
func.func @aliases_made_in_the_loop(%a: memref<4096xf16>, %b: memref<256x16xf16>, %c: memref<256xf32>) {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %k = arith.constant 256 : index
  scf.for %i = %c0 to %k step %c64 {
    %rows = pypto.alias %a : memref<4096xf16> -> memref<16x256xf16>
    %square = pypto.alias %c : memref<256xf32> -> memref<16x16xf32>
    %x = pypto.view %rows[%c0, %i] : memref<16x256xf16> -> tensor<16x64xf16>
    %y = pypto.view %b[%i, %c0] : memref<256x16xf16> -> tensor<64x16xf16>
    %sums = pypto.matmul %x, %y : tensor<16x64xf16>, tensor<64x16xf16> -> tensor<16x16xf32>
    pypto.assemble %sums into %square[%c0, %c0] accumulate : tensor<16x16xf32>, memref<16x16xf32>
  }
  func.return
}

// A resident factor needs a bound on K, which one trip has and the loop has not.
// CHECK-LABEL: @a_resident_factor
// CHECK: scf.for
func.func @a_resident_factor(%a: memref<16x?xf16>, %b: memref<?x32xf16>, %c: memref<16x32xf32>, %k: index) {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  scf.for %i = %c0 to %k step %c64 {
    %x = pypto.view %a[%c0, %i] : memref<16x?xf16> -> tensor<16x64xf16>
    %y = pypto.view %b[%i, %c0] : memref<?x32xf16> -> tensor<64x32xf16>
    %sums = pypto.matmul %x, %y {pypto.schedule = {resident = [1, 2]}} : tensor<16x64xf16>, tensor<64x32xf16> -> tensor<16x32xf32>
    pypto.assemble %sums into %c[%c0, %c0] accumulate : tensor<16x32xf32>, memref<16x32xf32>
  }
  func.return
}
