// RUN: pypto-opt %s -p pypto-fuse,pypto-offload,pypto-reserve-tiles,pypto-tile,pypto-keep-on-chip | filecheck %s

// CHECK-LABEL: @carried_state
// CHECK-NOT: pypto.alloc
// CHECK: %[[TOTAL:.*]] = pto.alloc_tile {pypto.name = "total"}
// CHECK: scf.for
// CHECK-NOT: pto.tmov
// CHECK: pto.tadd ins(%[[TOTAL]], {{.*}} outs(%[[TOTAL]] :
// CHECK-NEXT: }
func.func @carried_state(%x: memref<4096xf32>, %out: memref<64xf32>) {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %n = arith.constant 4096 : index
  %total = pypto.alloc {pypto.name = "total"} : memref<64xf32>
  %first = pypto.view %x[%c0] : memref<4096xf32> -> tensor<64xf32>
  pypto.assemble %first into %total[%c0] : tensor<64xf32>, memref<64xf32>
  scf.for %i = %c64 to %n step %c64 {
    %t = pypto.view %x[%i] : memref<4096xf32> -> tensor<64xf32>
    %old = pypto.view %total[%c0] : memref<64xf32> -> tensor<64xf32>
    %new = pypto.add %old, %t : tensor<64xf32>, tensor<64xf32> -> tensor<64xf32>
    pypto.assemble %new into %total[%c0] : tensor<64xf32>, memref<64xf32>
  }
  %last = pypto.view %total[%c0] : memref<64xf32> -> tensor<64xf32>
  pypto.assemble %last into %out[%c0] : tensor<64xf32>, memref<64xf32>
  func.return
}

// CHECK-LABEL: @read_in_part
// CHECK-NOT: pypto.alloc
// CHECK: %[[PART:.*]] = pto.subview {{.*}} sizes [1, 32]
// CHECK: pto.tstore ins(%[[PART]] :
func.func @read_in_part(%x: memref<4096xf32>, %out: memref<32xf32>) {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %n = arith.constant 4096 : index
  %total = pypto.alloc {pypto.name = "total"} : memref<64xf32>
  %first = pypto.view %x[%c0] : memref<4096xf32> -> tensor<64xf32>
  pypto.assemble %first into %total[%c0] : tensor<64xf32>, memref<64xf32>
  scf.for %i = %c64 to %n step %c64 {
    %t = pypto.view %x[%i] : memref<4096xf32> -> tensor<64xf32>
    %old = pypto.view %total[%c0] : memref<64xf32> -> tensor<64xf32>
    %new = pypto.add %old, %t : tensor<64xf32>, tensor<64xf32> -> tensor<64xf32>
    pypto.assemble %new into %total[%c0] : tensor<64xf32>, memref<64xf32>
  }
  %last = pypto.view %total[%c0] : memref<64xf32> -> tensor<32xf32>
  pypto.assemble %last into %out[%c0] : tensor<32xf32>, memref<32xf32>
  func.return
}
