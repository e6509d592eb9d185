// The kernel of tuned_version_1.json. Neither file may change: they stand for what users have saved.
builtin.module attributes {pto.target_arch = "a2a3", pypto.target = {preset = "a2a3"}} {
  func.func @layer(%x: memref<64x96xf16>, %w: memref<96x48xf16>, %out: memref<64x48xf16>) attributes {pypto.host, pypto.arg_names = ["x", "w", "out"]} {
    %c0 = arith.constant 0 : index
    %0 = pypto.view %x[%c0, %c0] {pypto.vec_tile = array<i64: 1, 16>} : memref<64x96xf16> -> tensor<64x96xf16>
    %1 = pypto.view %w[%c0, %c0] {pypto.vec_tile = array<i64: 1, 16>} : memref<96x48xf16> -> tensor<96x48xf16>
    %2 = pypto.matmul %0, %1 {pypto.vec_tile = array<i64: 1, 16>, pypto.cube_tile = array<i64: 16, 16, 16, 16, 16, 16>} : tensor<64x96xf16>, tensor<96x48xf16> -> tensor<64x48xf32>
    %3 = pypto.exp %2 {pypto.vec_tile = array<i64: 1, 16>} : tensor<64x48xf32> -> tensor<64x48xf32>
    %4 = pypto.cast %3 rounding none {pypto.vec_tile = array<i64: 1, 16>} : tensor<64x48xf32> -> tensor<64x48xf16>
    pypto.assemble %4 into %out[%c0, %c0] {pypto.vec_tile = array<i64: 1, 16>} : tensor<64x48xf16>, memref<64x48xf16>
    func.return
  }
}
