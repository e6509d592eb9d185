// RUN: pypto-opt %s -p pypto-pipeline | filecheck %s
// RUN: pypto-opt %s -p pypto-pipeline -o %t && pypto-opt %t -p pypto-pipeline | filecheck %s
// RUN: xdsl-opt %s -p pypto-pipeline | filecheck %s
// RUN: pypto-opt %s -p pypto-pipeline --print-debuginfo | filecheck %s --check-prefix LOCATED

// Two slots, each freed by a flag that is set before the loop and awaited after it.
// CHECK: pto.set_flag[<PIPE_V>, <PIPE_MTE2>,
// CHECK: pto.set_flag[<PIPE_V>, <PIPE_MTE2>,
// CHECK: scf.for
// CHECK: pto.alloc_tile addr =
// CHECK: pto.texp
// CHECK: pto.texp
// CHECK-NOT: pto.texp
// CHECK: pto.wait_flag[<PIPE_V>, <PIPE_MTE2>,
// CHECK: pto.wait_flag[<PIPE_V>, <PIPE_MTE2>,
// CHECK-NOT: PIPE_ALL
// CHECK: pypto.launch

// LOCATED-NOT: {{  (%[a-z0-9_]+ = )?(pto|arith|scf)\..*}}loc(unknown)
// LOCATED: pto.texp {{.*}}pipeline.mlir":24:
func.func @large(%x: memref<16777216xf32>, %out: memref<16777216xf32>) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %x[%c0] : memref<16777216xf32> -> tensor<16777216xf32>
  %r = pypto.exp %t : tensor<16777216xf32> -> tensor<16777216xf32>
  pypto.assemble %r into %out[%c0] : tensor<16777216xf32>, memref<16777216xf32>
  func.return
}
