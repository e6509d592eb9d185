// RUN: pypto-opt %s -p pypto-fuse,pypto-offload,pypto-tile,pypto-distribute,pypto-outline | filecheck %s

// CHECK: func.func @[[KERNEL:.*]](%{{.*}}: index, %x: !pto.ptr<f32>, %out: !pto.ptr<f32>)
// CHECK-SAME: pto.kernel_kind = #pto.kernel_kind<vector>
// CHECK: pto.get_block_idx
// CHECK: pto.texp

// CHECK: func.func @any_length({{.*}}pypto.host
// CHECK-NOT: pto.texp
// CHECK: %[[X:.*]] = pypto.pointer %x
// CHECK: pypto.launch @[[KERNEL]][%{{.*}}] (%{{.*}}, %[[X]],
func.func @any_length(%x: memref<?xf32>, %out: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %n = pypto.dim %x axis 0 : memref<?xf32>
  %t = pypto.view %x[%c0] (%n) : memref<?xf32> -> tensor<?xf32>
  %r = pypto.exp %t : tensor<?xf32> -> tensor<?xf32>
  pypto.assemble %r into %out[%c0] : tensor<?xf32>, memref<?xf32>
  func.return
}
