// Saved by 0.1. It may not change: it stands for what users have saved.
builtin.module attributes {pto.target_arch = "a2a3", pypto.target = {preset = "a2a3", cube_cores = 2 : i64, vector_cores = 4 : i64}, pypto.options = {swizzle = false}} {
  func.func @rows(%x: memref<?x16xf32>, %picks: memref<8xi32>, %out: memref<?x16xf32>) -> (memref<32x8xf32>, memref<8x2xf32>) attributes {pypto.host, pypto.arg_names = ["x", "picks", "out"]} {
    %c0 = arith.constant 0 : index
    %picks_item = pypto.load %picks[%c0] : memref<8xi32>
    %c1 = arith.constant 1 : index
    %0 = arith.cmpi sge, %picks_item, %c1 : index
    scf.if %0 {
      %1 = pypto.dim %x axis 0 : memref<?x16xf32>
      %2 = pypto.view %x[%c0, %c0] (%1) {pypto.vec_tile = array<i64: 8, 16>} : memref<?x16xf32> -> tensor<?x16xf32>
      %3 = arith.constant 0.000000e+00 : f32
      %4 = pypto.compare gt %2, %3 {pypto.vec_tile = array<i64: 8, 16>} : tensor<?x16xf32>, f32 -> tensor<?x16xi1>
      %5 = pypto.view %x[%c0, %c0] (%1) {pypto.vec_tile = array<i64: 8, 16>} : memref<?x16xf32> -> tensor<?x16xf32>
      %6 = pypto.softmax %5 axis 1 {pypto.vec_tile = array<i64: 8, 16>} : tensor<?x16xf32> -> tensor<?x16xf32>
      %7 = pypto.view %x[%c0, %c0] (%1) {pypto.vec_tile = array<i64: 8, 16>} : memref<?x16xf32> -> tensor<?x16xf32>
      %8 = arith.constant 2.000000e+00 : f32
      %9 = pypto.mul %7, %8 {pypto.vec_tile = array<i64: 8, 16>} : tensor<?x16xf32>, f32 -> tensor<?x16xf32>
      %10 = pypto.where %4, %6, %9 {pypto.vec_tile = array<i64: 8, 16>} : tensor<?x16xi1>, tensor<?x16xf32>, tensor<?x16xf32> -> tensor<?x16xf32>
      %11 = pypto.dim %out axis 0 : memref<?x16xf32>
      pypto.check_range %c0 size %1 in %11 of "axis 0 of 'out'"
      %12 = arith.minsi %1, %11 : index
      %13 = pypto.slice %10[%c0, %c0] (%12) {pypto.vec_tile = array<i64: 8, 16>} : tensor<?x16xf32> -> tensor<?x16xf32>
      pypto.assemble %13 into %out[%c0, %c0] {pypto.vec_tile = array<i64: 8, 16>} : tensor<?x16xf32>, memref<?x16xf32>
    } else {
    }
    %14 = pypto.view %picks[%c0] {pypto.vec_tile = array<i64: 8, 16>} : memref<8xi32> -> tensor<8xi32>
    %15 = pypto.dim %x axis 0 : memref<?x16xf32>
    %16 = pypto.view %x[%c0, %c0] (%15) {pypto.vec_tile = array<i64: 8, 16>} : memref<?x16xf32> -> tensor<?x16xf32>
    %17 = pypto.index_select %16[%14] axis 0 {pypto.vec_tile = array<i64: 8, 16>} : tensor<?x16xf32>, tensor<8xi32> -> tensor<8x16xf32>
    %18 = pypto.transpose %17 [1, 0] {pypto.vec_tile = array<i64: 8, 16>} : tensor<8x16xf32> -> tensor<16x8xf32>
    %19 = pypto.scan sum %17 axis 1 {pypto.vec_tile = array<i64: 8, 16>} : tensor<8x16xf32> -> tensor<8x16xf32>
    %20 = pypto.reshape %19 {pypto.vec_tile = array<i64: 8, 16>} : tensor<8x16xf32> -> tensor<16x8xf32>
    %21 = pypto.concat %18, %20 axis 0 {pypto.vec_tile = array<i64: 8, 16>} : tensor<16x8xf32>, tensor<16x8xf32> -> tensor<32x8xf32>
    %22, %23 = pypto.topk %17 {pypto.vec_tile = array<i64: 8, 16>} : tensor<8x16xf32> -> tensor<8x2xf32>, tensor<8x2xi32>
    %24 = pypto.alloc {pypto.name = "the result"} : memref<32x8xf32>
    pypto.assemble %21 into %24[%c0, %c0] {pypto.vec_tile = array<i64: 8, 16>} : tensor<32x8xf32>, memref<32x8xf32>
    %25 = pypto.alloc {pypto.name = "the result"} : memref<8x2xf32>
    pypto.assemble %22 into %25[%c0, %c0] {pypto.vec_tile = array<i64: 8, 16>} : tensor<8x2xf32>, memref<8x2xf32>
    func.return %24, %25 : memref<32x8xf32>, memref<8x2xf32>
  }
}
