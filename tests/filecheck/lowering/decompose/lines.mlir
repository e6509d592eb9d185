// RUN: pypto-opt %s -p pypto-decompose --split-input-file | filecheck %s

// CHECK-LABEL: @softmax
// CHECK:      %[[X:.*]] = pypto.cast {{.*}} -> tensor<4x64xf32>
// CHECK-NEXT: pypto.reduce max %[[X]] axis 1
// CHECK-NEXT: pypto.broadcast
// CHECK-NEXT: pypto.sub %[[X]]
// CHECK-NEXT: %[[WEIGHTS:.*]] = pypto.exp
// CHECK-NEXT: pypto.reduce sum %[[WEIGHTS]] axis 1
// CHECK:      pypto.div %{{.*}} -> tensor<4x1xf32>
// CHECK-NEXT: pypto.broadcast
// CHECK-NEXT: pypto.mul %[[WEIGHTS]]
// CHECK-NEXT: pypto.cast {{.*}} -> tensor<4x64xf16>
func.func @softmax(%a: memref<4x64xf16>) {
  %c0 = arith.constant 0 : index
  %x = pypto.view %a[%c0, %c0] : memref<4x64xf16> -> tensor<4x64xf16>
  %y = pypto.softmax %x axis 1 : tensor<4x64xf16> -> tensor<4x64xf16>
  pypto.assemble %y into %a[%c0, %c0] : tensor<4x64xf16>, memref<4x64xf16>
  func.return
}

// -----

// A sum of f16 is kept in f32, but a maximum loses nothing in f16.
// CHECK-LABEL: @halves
// CHECK: pypto.reduce sum {{.*}} -> tensor<1xf32>
// CHECK: pypto.reduce max {{.*}} -> tensor<1xf16>
func.func @halves(%a: memref<64xf16>) {
  %c0 = arith.constant 0 : index
  %x = pypto.view %a[%c0] : memref<64xf16> -> tensor<64xf16>
  %sum = pypto.reduce sum %x axis 0 : tensor<64xf16> -> tensor<1xf16>
  %max = pypto.reduce max %x axis 0 : tensor<64xf16> -> tensor<1xf16>
  func.return
}

// -----

// A scan stays rolled, however long its axis.
// CHECK-LABEL: @scan
// CHECK:         scf.for %{{.*}} to %c10
// CHECK-COUNT-2: pypto.add
// CHECK-NOT:     pypto.add
func.func @scan(%a: memref<1000000xf32>) {
  %c0 = arith.constant 0 : index
  %x = pypto.view %a[%c0] : memref<1000000xf32> -> tensor<1000000xf32>
  %y = pypto.scan sum %x axis 0 : tensor<1000000xf32> -> tensor<1000000xf32>
  pypto.assemble %y into %a[%c0] : tensor<1000000xf32>, memref<1000000xf32>
  func.return
}

// -----

// i32s are sorted by their low halves and then by their high ones, since f32 cannot hold them whole.
// CHECK-LABEL: @integer_topk
// CHECK:     pypto.topk {{.*}} : tensor<100xf32> -> tensor<100xf32>, tensor<100xi32>
// CHECK:     pypto.topk {{.*}} : tensor<100xf32> -> tensor<5xf32>, tensor<5xi32>
// CHECK-NOT: pypto.topk
func.func @integer_topk(%a: memref<100xi32>) {
  %c0 = arith.constant 0 : index
  %x = pypto.view %a[%c0] : memref<100xi32> -> tensor<100xi32>
  %values, %positions = pypto.topk %x : tensor<100xi32> -> tensor<5xi32>, tensor<5xi32>
  func.return
}
