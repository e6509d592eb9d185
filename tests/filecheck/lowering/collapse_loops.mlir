// RUN: pypto-opt %s -p pypto-fuse,pypto-offload,pypto-collapse-loops | filecheck %s

// CHECK-LABEL: @a_rectangle
// CHECK: %[[TRIPS:.*]] = arith.constant 350 : index
// CHECK: scf.for {{.*}} to %[[TRIPS]]
// CHECK-NOT: scf.for
// CHECK: } {pypto.independent}
func.func @a_rectangle(%x: memref<50x7x256xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c7 = arith.constant 7 : index
  %c50 = arith.constant 50 : index
  scf.for %i = %c0 to %c50 step %c1 {
    scf.for %j = %c0 to %c7 step %c1 {
      %t = pypto.view %x[%i, %j, %c0] : memref<50x7x256xf32> -> tensor<1x1x256xf32>
      %e = pypto.exp %t : tensor<1x1x256xf32> -> tensor<1x1x256xf32>
      pypto.assemble %e into %x[%i, %j, %c0] : tensor<1x1x256xf32>, memref<50x7x256xf32>
    }
  }
  func.return
}

// CHECK-LABEL: @a_triangle
// CHECK-COUNT-2: scf.for
func.func @a_triangle(%x: memref<50x50x256xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c50 = arith.constant 50 : index
  scf.for %i = %c0 to %c50 step %c1 {
    scf.for %j = %c0 to %i step %c1 {
      %t = pypto.view %x[%i, %j, %c0] : memref<50x50x256xf32> -> tensor<1x1x256xf32>
      %e = pypto.exp %t : tensor<1x1x256xf32> -> tensor<1x1x256xf32>
      pypto.assemble %e into %x[%i, %j, %c0] : tensor<1x1x256xf32>, memref<50x50x256xf32>
    }
  }
  func.return
}
