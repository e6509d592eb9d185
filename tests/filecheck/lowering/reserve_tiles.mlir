// RUN: pypto-opt %s -p pypto-fuse,pypto-offload,pypto-reserve-tiles | filecheck %s

// CHECK-LABEL: @small_state_gets_room
// CHECK: pypto.alloc {pypto.name = "set", pypto.reserved = {{[0-9]+}} : i64}
// CHECK: pypto.alloc {pypto.name = "unset", pypto.reserved = {{[0-9]+}} : i64, pypto.held}
// CHECK: pypto.alloc {pypto.name = "large"} :
// CHECK: pypto.stage attributes {pypto.reserved
func.func @small_state_gets_room(%x: memref<40000xf32>) {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %n = arith.constant 39936 : index
  %set = pypto.alloc {pypto.name = "set"} : memref<64xf32>
  %unset = pypto.alloc {pypto.name = "unset"} : memref<64xf32>
  %large = pypto.alloc {pypto.name = "large"} : memref<40000xf32>
  %first = pypto.view %x[%c0] : memref<40000xf32> -> tensor<64xf32>
  pypto.assemble %first into %set[%c0] : tensor<64xf32>, memref<64xf32>
  scf.for %i = %c0 to %n step %c64 {
    %a = pypto.view %set[%c0] : memref<64xf32> -> tensor<64xf32>
    %b = pypto.view %unset[%c0] : memref<64xf32> -> tensor<64xf32>
    %c = pypto.view %large[%c0] : memref<40000xf32> -> tensor<64xf32>
    %ab = pypto.add %a, %b : tensor<64xf32>, tensor<64xf32> -> tensor<64xf32>
    %abc = pypto.add %ab, %c : tensor<64xf32>, tensor<64xf32> -> tensor<64xf32>
    pypto.assemble %abc into %unset[%c0] : tensor<64xf32>, memref<64xf32>
    pypto.assemble %abc into %large[%i] : tensor<64xf32>, memref<40000xf32>
    pypto.assemble %abc into %x[%i] : tensor<64xf32>, memref<40000xf32>
  }
  func.return
}
