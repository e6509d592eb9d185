// Saved by 0.1. It may not change: it stands for what users have saved.
builtin.module attributes {pto.target_arch = "a2a3", pypto.target = {preset = "a2a3", cube_cores = 2 : i64, vector_cores = 4 : i64}, pypto.options = {swizzle = false}} {
  func.func @attention(%q: memref<64x32xf16>, %k: memref<160x32xf16>, %v: memref<160x32xf16>, %out: memref<64x32xf32>) attributes {pypto.host, pypto.arg_names = ["q", "k", "v", "out"]} {
    %c0 = arith.constant 0 : index
    %c64 = arith.constant 64 : index
    %c32 = arith.constant 32 : index
    scf.for %index = %c0 to %c64 step %c32 {
      %0 = arith.constant 0.000000e+00 : f32
      %1 = pypto.full %0 : f32 -> tensor<32x1xf32>
      %2 = pypto.full %0 : f32 -> tensor<32x32xf32>
      %c160 = arith.constant 160 : index
      %3 = pypto.alloc {pypto.name = "mass"} : memref<32x1xf32>
      %4 = pypto.alloc {pypto.name = "total"} : memref<32x32xf32>
      %c0_1 = arith.constant 0 : index
      pypto.assemble %2 into %4[%c0_1, %c0_1] : tensor<32x32xf32>, memref<32x32xf32>
      %c0_2 = arith.constant 0 : index
      pypto.assemble %1 into %3[%c0_2, %c0_2] : tensor<32x1xf32>, memref<32x1xf32>
      scf.for %index_1 = %c0 to %c160 step %c64 {
        %5 = pypto.view %q[%index, %c0] : memref<64x32xf16> -> tensor<32x32xf16>
        %6 = arith.subi %c160, %index_1 : index
        %7 = arith.minsi %c64, %6 : index
        %8 = pypto.view %k[%index_1, %c0] (%7) : memref<160x32xf16> -> tensor<?x32xf16>
        %9 = pypto.transpose %8 [1, 0] : tensor<?x32xf16> -> tensor<32x?xf16>
        %10 = pypto.matmul %5, %9 : tensor<32x32xf16>, tensor<32x?xf16> -> tensor<32x?xf32>
        %11 = pypto.exp %10 : tensor<32x?xf32> -> tensor<32x?xf32>
        %12 = pypto.reduce sum %11 axis 1 : tensor<32x?xf32> -> tensor<32x1xf32>
        %13 = pypto.view %3[%c0, %c0] : memref<32x1xf32> -> tensor<32x1xf32>
        %14 = pypto.add %13, %12 : tensor<32x1xf32>, tensor<32x1xf32> -> tensor<32x1xf32>
        %15 = pypto.cast %11 rounding none : tensor<32x?xf32> -> tensor<32x?xf16>
        %16 = pypto.view %v[%index_1, %c0] (%7) : memref<160x32xf16> -> tensor<?x32xf16>
        %17 = pypto.matmul %15, %16 : tensor<32x?xf16>, tensor<?x32xf16> -> tensor<32x32xf32>
        %18 = pypto.view %4[%c0, %c0] : memref<32x32xf32> -> tensor<32x32xf32>
        %19 = pypto.add %18, %17 : tensor<32x32xf32>, tensor<32x32xf32> -> tensor<32x32xf32>
        %c0_3 = arith.constant 0 : index
        pypto.assemble %19 into %4[%c0_3, %c0_3] : tensor<32x32xf32>, memref<32x32xf32>
        %c0_4 = arith.constant 0 : index
        pypto.assemble %14 into %3[%c0_4, %c0_4] : tensor<32x1xf32>, memref<32x1xf32>
      }
      %20 = pypto.view %4[%c0, %c0] : memref<32x32xf32> -> tensor<32x32xf32>
      %21 = pypto.view %3[%c0, %c0] : memref<32x1xf32> -> tensor<32x1xf32>
      %22 = pypto.broadcast %21 axes [1] : tensor<32x1xf32> -> tensor<32x32xf32>
      %23 = pypto.div %20, %22 : tensor<32x32xf32>, tensor<32x32xf32> -> tensor<32x32xf32>
      pypto.assemble %23 into %out[%index, %c0] : tensor<32x32xf32>, memref<64x32xf32>
    }
    func.return
  }
}
