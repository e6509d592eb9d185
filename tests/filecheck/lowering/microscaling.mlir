// RUN: pypto-opt %s -p pypto-decompose,pypto-fuse,pypto-tile | filecheck %s

builtin.module attributes {pto.target_arch = "a5"} {
  // CHECK-LABEL: @scales_travel_beside_their_factors
  // CHECK: pto.tload {{.*}}loc=mat, dtype=f8E4M3FN
  // CHECK: pto.tload {{.*}}loc=mat, dtype=f8E8M0FNU{{.*}}fractal=32
  // CHECK: pto.tload {{.*}}loc=mat, dtype=f8E5M2
  // CHECK: pto.tload {{.*}}loc=mat, dtype=f8E8M0FNU{{.*}}fractal=32
  // CHECK: pto.tget_scale_addr {{.*}}loc=left
  // CHECK: pto.textract {{.*}}loc=scaling{{.*}}v_row=40
  // CHECK: pto.tget_scale_addr {{.*}}loc=right
  // CHECK: pto.textract {{.*}}loc=scaling{{.*}}v_col=24
  // CHECK: pto.tmatmul.mx ins
  // CHECK: } else {
  // CHECK: pto.tmatmul.mx.acc
  func.func @scales_travel_beside_their_factors(
      %a: memref<40x2048xf8E4M3FN>, %b: memref<2048x24xf8E5M2>,
      %sa: memref<40x64xf8E8M0FNU>, %sb: memref<64x24xf8E8M0FNU>, %out: memref<40x24xf32>) {
    %c0 = arith.constant 0 : index
    %x = pypto.view %a[%c0, %c0] : memref<40x2048xf8E4M3FN> -> tensor<40x2048xf8E4M3FN>
    %y = pypto.view %b[%c0, %c0] : memref<2048x24xf8E5M2> -> tensor<2048x24xf8E5M2>
    %sx = pypto.view %sa[%c0, %c0] : memref<40x64xf8E8M0FNU> -> tensor<40x64xf8E8M0FNU>
    %sy = pypto.view %sb[%c0, %c0] : memref<64x24xf8E8M0FNU> -> tensor<64x24xf8E8M0FNU>
    %r = pypto.matmul %x, %y scales(%sx, %sy : tensor<40x64xf8E8M0FNU>, tensor<64x24xf8E8M0FNU>)
        : tensor<40x2048xf8E4M3FN>, tensor<2048x24xf8E5M2> -> tensor<40x24xf32>
    pypto.assemble %r into %out[%c0, %c0] : tensor<40x24xf32>, memref<40x24xf32>
    func.return
  }

  // CHECK-LABEL: @a_scale_widens_by_a_shift
  // CHECK: pto.bitcast {{.*}}dtype=f8E8M0FNU{{.*}}dtype=ui8
  // CHECK: pto.tshls
  func.func @a_scale_widens_by_a_shift(%s: memref<64xf8E8M0FNU>, %out: memref<64xf32>) {
    %c0 = arith.constant 0 : index
    %x = pypto.view %s[%c0] : memref<64xf8E8M0FNU> -> tensor<64xf8E8M0FNU>
    %y = pypto.cast %x rounding none : tensor<64xf8E8M0FNU> -> tensor<64xf32>
    pypto.assemble %y into %out[%c0] : tensor<64xf32>, memref<64xf32>
    func.return
  }
}
