// RUN: pypto-opt %s -p pypto-decompose,pypto-fuse | filecheck %s
// RUN: pypto-opt %s -p 'pypto-decompose,pypto-fuse{fusion=false}' | filecheck %s --check-prefix GENERAL

// CHECK-LABEL: @softmax_is_one_stage
// CHECK-NOT: pypto.alloc
// CHECK: pypto.stage {
// CHECK-NEXT: pypto.view %x
// CHECK-NEXT: pypto.reduce max
// CHECK-NOT: pypto.stage
// CHECK: pypto.assemble {{.*}} into %out
// GENERAL-LABEL: @softmax_is_one_stage
// GENERAL-COUNT-5: pypto.stage
// GENERAL-NEXT: pypto.view
// GENERAL: pypto.div
func.func @softmax_is_one_stage(%x: memref<8x64xf32>, %out: memref<8x64xf32>) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %x[%c0, %c0] : memref<8x64xf32> -> tensor<8x64xf32>
  %s = pypto.softmax %t axis 1 : tensor<8x64xf32> -> tensor<8x64xf32>
  pypto.assemble %s into %out[%c0, %c0] : tensor<8x64xf32>, memref<8x64xf32>
  func.return
}

// CHECK-LABEL: @writes_that_share_a_producer
// CHECK: pypto.stage {
// CHECK-NOT: pypto.stage
// CHECK: into %all
// CHECK-NOT: pypto.stage
// CHECK: into %sums
func.func @writes_that_share_a_producer(%x: memref<8x64xf32>, %all: memref<8x64xf32>, %sums: memref<8x1xf32>) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %x[%c0, %c0] : memref<8x64xf32> -> tensor<8x64xf32>
  %e = pypto.exp %t : tensor<8x64xf32> -> tensor<8x64xf32>
  pypto.assemble %e into %all[%c0, %c0] : tensor<8x64xf32>, memref<8x64xf32>
  %s = pypto.reduce sum %e axis 1 : tensor<8x64xf32> -> tensor<8x1xf32>
  pypto.assemble %s into %sums[%c0, %c0] : tensor<8x1xf32>, memref<8x1xf32>
  func.return
}

// CHECK-LABEL: @a_product_reaches_the_vector_cores_through_gm
// CHECK: %[[PRODUCT:.*]] = pypto.alloc
// CHECK: pypto.stage {
// CHECK: pypto.transpose
// CHECK-NEXT: pypto.matmul
// CHECK-NEXT: into %[[PRODUCT]]
// CHECK: pypto.stage {
// CHECK-NEXT: pypto.view %[[PRODUCT]]
func.func @a_product_reaches_the_vector_cores_through_gm(%x: memref<8x8xf32>, %out: memref<8x8xf32>) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %x[%c0, %c0] : memref<8x8xf32> -> tensor<8x8xf32>
  %u = pypto.transpose %t [1, 0] : tensor<8x8xf32> -> tensor<8x8xf32>
  %p = pypto.matmul %t, %u : tensor<8x8xf32>, tensor<8x8xf32> -> tensor<8x8xf32>
  %e = pypto.exp %p : tensor<8x8xf32> -> tensor<8x8xf32>
  pypto.assemble %e into %out[%c0, %c0] : tensor<8x8xf32>, memref<8x8xf32>
  func.return
}

// CHECK-LABEL: @each_tile_may_overwrite_itself
// CHECK-NOT: pypto.alloc
func.func @each_tile_may_overwrite_itself(%x: memref<8x8xf32>) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %x[%c0, %c0] : memref<8x8xf32> -> tensor<8x8xf32>
  %e = pypto.exp %t : tensor<8x8xf32> -> tensor<8x8xf32>
  pypto.assemble %e into %x[%c0, %c0] : tensor<8x8xf32>, memref<8x8xf32>
  func.return
}

// CHECK-LABEL: @but_not_another_tile
// CHECK: pypto.alloc
// CHECK-COUNT-2: pypto.stage
func.func @but_not_another_tile(%x: memref<8x8xf32>) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %x[%c0, %c0] : memref<8x8xf32> -> tensor<8x8xf32>
  %u = pypto.transpose %t [1, 0] : tensor<8x8xf32> -> tensor<8x8xf32>
  pypto.assemble %u into %x[%c0, %c0] : tensor<8x8xf32>, memref<8x8xf32>
  func.return
}

// CHECK-LABEL: @nor_what_the_next_iteration_needs
// CHECK: pypto.view %x
// CHECK: scf.for
// CHECK-NOT: pypto.view %x
// CHECK: into %x
func.func @nor_what_the_next_iteration_needs(%x: memref<8xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %x[%c0] : memref<8xf32> -> tensor<8xf32>
  scf.for %i = %c0 to %n step %n {
    %e = pypto.exp %t : tensor<8xf32> -> tensor<8xf32>
    pypto.assemble %e into %x[%c0] : tensor<8xf32>, memref<8xf32>
  }
  func.return
}

// No strides describe this reshape, so it reads a copy, which an earlier stage has to make.
// CHECK-LABEL: @a_copy_is_complete_before_it_is_read
// CHECK: %[[COPY:.*]] = pypto.alloc
// CHECK: into %[[COPY]]
// CHECK-NEXT: }
// CHECK: pypto.view %[[COPY]]
func.func @a_copy_is_complete_before_it_is_read(%x: memref<8x8xf32>, %out: memref<8x8xf32>) {
  %c0 = arith.constant 0 : index
  %t = pypto.view %x[%c0, %c0] : memref<8x8xf32> -> tensor<8x8xf32>
  %u = pypto.transpose %t [1, 0] : tensor<8x8xf32> -> tensor<8x8xf32>
  %r = pypto.reshape %u : tensor<8x8xf32> -> tensor<64xf32>
  %s = pypto.reshape %r : tensor<64xf32> -> tensor<8x8xf32>
  %e = pypto.exp %s : tensor<8x8xf32> -> tensor<8x8xf32>
  pypto.assemble %e into %out[%c0, %c0] : tensor<8x8xf32>, memref<8x8xf32>
  func.return
}

// The sum moves ahead of the matmul, into the stage that makes its operand.
// CHECK-LABEL: @one_stage_on_each_side_of_a_matmul
// CHECK: pypto.stage
// CHECK-NOT: pypto.stage
// CHECK: pypto.exp
// CHECK-NOT: pypto.stage
// CHECK: pypto.reduce sum
// CHECK-NOT: pypto.stage
// CHECK: pypto.cast
// CHECK: pypto.stage
// CHECK-NOT: pypto.stage
// CHECK: pypto.matmul
// CHECK: pypto.stage
// CHECK-NOT: pypto.stage
// CHECK: func.return
func.func @one_stage_on_each_side_of_a_matmul(%x: memref<8x32xf32>, %y: memref<8x32xf32>, %v: memref<32x16xf16>, %out: memref<8x16xf32>) {
  %c0 = arith.constant 0 : index
  %a = pypto.view %x[%c0, %c0] : memref<8x32xf32> -> tensor<8x32xf32>
  %b = pypto.view %y[%c0, %c0] : memref<8x32xf32> -> tensor<8x32xf32>
  %d = pypto.sub %a, %b : tensor<8x32xf32>, tensor<8x32xf32> -> tensor<8x32xf32>
  %e = pypto.exp %d : tensor<8x32xf32> -> tensor<8x32xf32>
  %h = pypto.cast %e rounding none : tensor<8x32xf32> -> tensor<8x32xf16>
  %w = pypto.view %v[%c0, %c0] : memref<32x16xf16> -> tensor<32x16xf16>
  %p = pypto.matmul %h, %w : tensor<8x32xf16>, tensor<32x16xf16> -> tensor<8x16xf32>
  %s = pypto.reduce sum %e axis 1 : tensor<8x32xf32> -> tensor<8x1xf32>
  %t = pypto.broadcast %s axes [1] : tensor<8x1xf32> -> tensor<8x16xf32>
  %r = pypto.div %p, %t : tensor<8x16xf32>, tensor<8x16xf32> -> tensor<8x16xf32>
  pypto.assemble %r into %out[%c0, %c0] : tensor<8x16xf32>, memref<8x16xf32>
  func.return
}

// Only one arm runs, so each computes what it needs of the ops above the branch.
// CHECK-LABEL: @work_sinks_into_the_arms_of_a_branch
// CHECK-NOT: pypto.stage
// CHECK: scf.if
// CHECK: pypto.add
// CHECK-NEXT: pypto.exp
// CHECK: else
// CHECK: pypto.add
func.func @work_sinks_into_the_arms_of_a_branch(%x: memref<64xf32>, %y: memref<64xf32>, %out: memref<64xf32>, %test: i1) {
  %c0 = arith.constant 0 : index
  %a = pypto.view %x[%c0] : memref<64xf32> -> tensor<64xf32>
  %b = pypto.view %y[%c0] : memref<64xf32> -> tensor<64xf32>
  %s = pypto.add %a, %b : tensor<64xf32>, tensor<64xf32> -> tensor<64xf32>
  scf.if %test {
    %e = pypto.exp %s : tensor<64xf32> -> tensor<64xf32>
    pypto.assemble %e into %out[%c0] : tensor<64xf32>, memref<64xf32>
  } else {
    pypto.assemble %s into %out[%c0] : tensor<64xf32>, memref<64xf32>
  }
  func.return
}

// CHECK-LABEL: @a_gathered_factor_is_copied_once
// CHECK: pypto.stage
// CHECK-NOT: pypto.stage
// CHECK: scf.for
// CHECK: pypto.stage
// CHECK-NOT: pypto.stage
// CHECK: pypto.matmul
func.func @a_gathered_factor_is_copied_once(%q: memref<4x16x32xf16>, %k: memref<32x64xf16>, %out: memref<16x64xf32>) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  %c64 = arith.constant 64 : index
  %part = pypto.view %q[%c0, %c0, %c0] : memref<4x16x32xf16> -> tensor<4x4x32xf16>
  %rows = pypto.reshape %part : tensor<4x4x32xf16> -> tensor<16x32xf16>
  scf.for %j = %c0 to %c64 step %c16 {
    %keys = pypto.view %k[%c0, %j] : memref<32x64xf16> -> tensor<32x16xf16>
    %p = pypto.matmul %rows, %keys : tensor<16x32xf16>, tensor<32x16xf16> -> tensor<16x16xf32>
    pypto.assemble %p into %out[%c0, %j] : tensor<16x16xf32>, memref<16x64xf32>
  }
  func.return
}
