// RUN: pypto-opt %s -p pypto-fuse,pypto-offload | filecheck %s

// CHECK-LABEL: @independent_rows
// CHECK: pypto.device
// CHECK-NEXT: scf.for
// CHECK: } {pypto.independent}
func.func @independent_rows(%x: memref<4096x256xf32>, %out: memref<4096x256xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 4000 : index
  scf.for %i = %c0 to %n step %c1 {
    %next = arith.addi %i, %c1 : index
    %t = pypto.view %x[%i, %c0] : memref<4096x256xf32> -> tensor<1x256xf32>
    %e = pypto.exp %t : tensor<1x256xf32> -> tensor<1x256xf32>
    pypto.assemble %e into %out[%i, %c0] : tensor<1x256xf32>, memref<4096x256xf32>
  }
  func.return
}

// CHECK-LABEL: @a_recurrence_runs_on_one_core
// CHECK: pypto.device
// CHECK-NEXT: scf.for
// CHECK-NOT: pypto.independent
func.func @a_recurrence_runs_on_one_core(%x: memref<4096x256xf32>, %out: memref<4096x256xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 4000 : index
  scf.for %i = %c0 to %n step %c1 {
    %next = arith.addi %i, %c1 : index
    %t = pypto.view %out[%i, %c0] : memref<4096x256xf32> -> tensor<1x256xf32>
    %e = pypto.exp %t : tensor<1x256xf32> -> tensor<1x256xf32>
    pypto.assemble %e into %out[%next, %c0] : tensor<1x256xf32>, memref<4096x256xf32>
  }
  func.return
}

// CHECK-LABEL: @large_stages_keep_all_the_cores
// CHECK-NOT: pypto.device
// CHECK: func.return
func.func @large_stages_keep_all_the_cores(%x: memref<4000000xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %t = pypto.view %x[%c0] : memref<4000000xf32> -> tensor<4000000xf32>
    %e = pypto.exp %t : tensor<4000000xf32> -> tensor<4000000xf32>
    pypto.assemble %e into %x[%c0] : tensor<4000000xf32>, memref<4000000xf32>
  }
  func.return
}
