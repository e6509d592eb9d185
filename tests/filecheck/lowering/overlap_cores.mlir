// RUN: pypto-opt %s -p pypto-fuse,pypto-offload,pypto-share-rows,pypto-overlap-cores | filecheck %s
// RUN: pypto-opt %s -p 'pypto-fuse,pypto-offload,pypto-share-rows,pypto-overlap-cores{trips_ahead=0}' | filecheck %s --check-prefix=TURNS

// Three rings of three slots. The vector side starts two signals ahead, and no signal is spent on freeing a slot.
// CHECK-LABEL: @four_stages
// CHECK-COUNT-3: pypto.alloc {pypto.handed_over} : memref<48x16xf32>
// CHECK-COUNT-2: pto.sync.set <PIPE_MTE3>, 1
// CHECK: scf.for
// CHECK-NOT: pto.sync
// CHECK: pypto.matmul
// CHECK: pto.sync.set <PIPE_FIX>, 2
// CHECK: pto.sync.wait <PIPE_S>, 2
// CHECK: pypto.exp
// CHECK: pto.sync.set <PIPE_MTE2>, 0
// CHECK-NEXT: pto.sync.set <PIPE_MTE3>, 1
// CHECK: pto.sync.wait <PIPE_S>, 0
// CHECK-NEXT: pto.sync.wait <PIPE_S>, 1
// CHECK: pypto.matmul
// CHECK: pto.sync.set <PIPE_FIX>, 2
// CHECK: pto.sync.wait <PIPE_S>, 2
// CHECK: pypto.sqrt
// CHECK-NOT: pto.sync.set
// CHECK-COUNT-2: pto.sync.wait <PIPE_S>, 1
// CHECK-NOT: pto.sync
// CHECK: func.return

// TURNS-LABEL: @four_stages
// TURNS-NOT: memref<48x16xf32>
// TURNS: pypto.sqrt
// TURNS: pto.sync.set <PIPE_MTE2>, 0
func.func @four_stages(%x: memref<4096x16xf32>, %out: memref<4096x16xf32>) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  %n = arith.constant 4096 : index
  scf.for %i = %c0 to %n step %c16 {
    %t = pypto.view %x[%i, %c0] : memref<4096x16xf32> -> tensor<16x16xf32>
    %s = pypto.matmul %t, %t : tensor<16x16xf32>, tensor<16x16xf32> -> tensor<16x16xf32>
    %e = pypto.exp %s : tensor<16x16xf32> -> tensor<16x16xf32>
    %p = pypto.matmul %e, %t : tensor<16x16xf32>, tensor<16x16xf32> -> tensor<16x16xf32>
    %y = pypto.sqrt %p : tensor<16x16xf32> -> tensor<16x16xf32>
    pypto.assemble %y into %out[%i, %c0] : tensor<16x16xf32>, memref<4096x16xf32>
  }
  func.return
}

// Each product needs the trip before it, so the cube waits first.
// CHECK-LABEL: @a_recurrence
// CHECK: scf.for
// CHECK: pto.sync.wait <PIPE_S>, 1 {pypto.answers
// CHECK: pypto.matmul
// CHECK: pypto.exp
// CHECK: pto.sync.set <PIPE_MTE3>, 1
func.func @a_recurrence(%state: memref<16x16xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 40 : index
  scf.for %i = %c0 to %n step %c1 {
    %t = pypto.view %state[%c0, %c0] : memref<16x16xf32> -> tensor<16x16xf32>
    %s = pypto.matmul %t, %t : tensor<16x16xf32>, tensor<16x16xf32> -> tensor<16x16xf32>
    %e = pypto.exp %s : tensor<16x16xf32> -> tensor<16x16xf32>
    pypto.assemble %e into %state[%c0, %c0] : tensor<16x16xf32>, memref<16x16xf32>
  }
  func.return
}
