// RUN: pypto-opt %s -p pypto-decompose --split-input-file --verify-diagnostics | filecheck %s

func.func @double(%a: memref<8xf64>) {
  %c0 = arith.constant 0 : index
  %x = pypto.view %a[%c0] : memref<8xf64> -> tensor<8xf64>
  // CHECK: refused.mlir:7:{{.*}} no target computes with DT_DOUBLE
  %y = pypto.exp %x : tensor<8xf64> -> tensor<8xf64>
  func.return
}

// -----

func.func @eight_bit_float(%a: memref<8xf32>) {
  %c0 = arith.constant 0 : index
  %x = pypto.view %a[%c0] : memref<8xf32> -> tensor<8xf32>
  // CHECK: a2a3 cannot convert or compute with f8E5M2; compile for the a5 target
  %y = pypto.cast %x rounding none : tensor<8xf32> -> tensor<8xf8E5M2>
  func.return
}
