// RUN: pypto-opt %s -p pypto-decompose --split-input-file | filecheck %s

// An index is checked at its own width, before it is narrowed and made a flat position.
// CHECK-LABEL: @gather
// CHECK:      %[[CHECKED:.*]] = pypto.checked %indices in %c50 of "axis 1 of 'table'"
// CHECK-NEXT: pypto.cast %[[CHECKED]] {{.*}} -> tensor<4x3xi32>
// CHECK:      pypto.iota axis 0
// CHECK:      %[[POSITIONS:.*]] = pypto.add
// CHECK-NEXT: pypto.take %{{.*}}[%[[POSITIONS]]]
func.func @gather(%a: memref<4x50xf32>, %b: memref<4x3xi64>) attributes {pypto.arg_names = ["table", "ids"]} {
  %c0 = arith.constant 0 : index
  %0 = pypto.view %a[%c0, %c0] : memref<4x50xf32> -> tensor<4x50xf32>
  %indices = pypto.view %b[%c0, %c0] : memref<4x3xi64> -> tensor<4x3xi64>
  %y = pypto.gather %0[%indices] axis 1 : tensor<4x50xf32>, tensor<4x3xi64> -> tensor<4x3xf32>
  func.return
}

// -----

// Long rows are copied whole.
// CHECK-LABEL: @embedding
// CHECK:      scf.for
// CHECK-NEXT:   %[[INDEX:.*]] = pypto.load
// CHECK:        pypto.check_range %[[INDEX]] size %{{.*}} in %c100 of "axis 0 of 'table'"
// CHECK:        %[[ROW:.*]] = pypto.slice %rows[%[[INDEX]], {{.*}} -> tensor<1x64xf32>
// CHECK:        pypto.assemble %[[ROW]]
func.func @embedding(%table: memref<100x64xf32>, %b: memref<7xi32>) {
  %c0 = arith.constant 0 : index
  %rows = pypto.view %table[%c0, %c0] : memref<100x64xf32> -> tensor<100x64xf32>
  %indices = pypto.view %b[%c0] : memref<7xi32> -> tensor<7xi32>
  %y = pypto.index_select %rows[%indices] axis 0 : tensor<100x64xf32>, tensor<7xi32> -> tensor<7x64xf32>
  func.return
}

// -----

// CHECK-LABEL: @concat
// CHECK:      %[[JOINED:.*]] = pypto.alloc : memref<6xi8>
// CHECK:      pypto.assemble %x into %[[JOINED]][%c0
// CHECK:      pypto.assemble %x into %[[JOINED]][%c3]
// CHECK-NEXT: pypto.view %[[JOINED]]
func.func @concat(%a: memref<3xi8>) {
  %c0 = arith.constant 0 : index
  %x = pypto.view %a[%c0] : memref<3xi8> -> tensor<3xi8>
  %y = pypto.concat %x, %x axis 0 : tensor<3xi8>, tensor<3xi8> -> tensor<6xi8>
  func.return
}
