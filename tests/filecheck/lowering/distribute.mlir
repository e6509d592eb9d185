// RUN: pypto-opt %s -p pypto-fuse,pypto-offload,pypto-share-rows,pypto-overlap-cores,pypto-tile,pypto-distribute | filecheck %s

// CHECK-LABEL: @interleaves_the_trips
// CHECK: %[[CORES:.*]] = arith.constant 48 : index
// CHECK: %[[BLOCK:.*]] = pto.get_block_idx
// CHECK: %[[CORE:.*]] = arith.index_cast %[[BLOCK]]
// CHECK: scf.for %{{.*}} = %[[CORE]] to %n step %[[CORES]]
func.func @interleaves_the_trips(%x: memref<4096x256xf32>, %out: memref<4096x256xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 4000 : index
  scf.for %i = %c0 to %n step %c1 {
    %next = arith.addi %i, %c1 : index
    %t = pypto.view %x[%i, %c0] : memref<4096x256xf32> -> tensor<1x256xf32>
    %e = pypto.exp %t : tensor<1x256xf32> -> tensor<1x256xf32>
    pypto.assemble %e into %out[%i, %c0] : tensor<1x256xf32>, memref<4096x256xf32>
  }
  func.return
}

// CHECK-LABEL: @one_trip_each_needs_no_loop
// CHECK: %[[TRIPS:.*]] = arith.constant 20 : index
// CHECK: pypto.device[%[[TRIPS]]]
// CHECK-NOT: scf.for
func.func @one_trip_each_needs_no_loop(%x: memref<4096x256xf32>, %out: memref<4096x256xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 20 : index
  scf.for %i = %c0 to %n step %c1 {
    %next = arith.addi %i, %c1 : index
    %t = pypto.view %x[%i, %c0] : memref<4096x256xf32> -> tensor<1x256xf32>
    %e = pypto.exp %t : tensor<1x256xf32> -> tensor<1x256xf32>
    pypto.assemble %e into %out[%i, %c0] : tensor<1x256xf32>, memref<4096x256xf32>
  }
  func.return
}

// CHECK-LABEL: @a_recurrence_keeps_one_core
// CHECK: pypto.device[%c1
// CHECK-NOT: pto.get_block_idx
func.func @a_recurrence_keeps_one_core(%x: memref<4096x256xf32>, %out: memref<4096x256xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 4000 : index
  scf.for %i = %c0 to %n step %c1 {
    %next = arith.addi %i, %c1 : index
    %t = pypto.view %out[%i, %c0] : memref<4096x256xf32> -> tensor<1x256xf32>
    %e = pypto.exp %t : tensor<1x256xf32> -> tensor<1x256xf32>
    pypto.assemble %e into %out[%next, %c0] : tensor<1x256xf32>, memref<4096x256xf32>
  }
  func.return
}

// CHECK-LABEL: @each_core_has_its_own_workspace
// CHECK: pypto.alloc {{.*}} : memref<18432xf32>
// CHECK: pypto.device[%c24]
// CHECK: pto.addptr {{.*}}pypto.private
// CHECK: pypto.reuses_private
func.func @each_core_has_its_own_workspace(%x: memref<4096x16xf32>, %out: memref<4096x16xf32>) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  %n = arith.constant 4096 : index
  scf.for %i = %c0 to %n step %c16 {
    %t = pypto.view %x[%i, %c0] : memref<4096x16xf32> -> tensor<16x16xf32>
    %p = pypto.matmul %t, %t : tensor<16x16xf32>, tensor<16x16xf32> -> tensor<16x16xf32>
    %e = pypto.exp %p : tensor<16x16xf32> -> tensor<16x16xf32>
    pypto.assemble %e into %out[%i, %c0] : tensor<16x16xf32>, memref<4096x16xf32>
  }
  func.return
}

// Every core goes through the outer loop, and carries on where the deal of the last inner loop stopped.
// CHECK-LABEL: @uneven_trips_are_dealt
// CHECK: pypto.device[%c48]
// CHECK: scf.for {{.*}} to %c50 step %c1 iter_args
// CHECK: scf.for {{.*}} step %c48
func.func @uneven_trips_are_dealt(%x: memref<50x50x256xf32>) {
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
