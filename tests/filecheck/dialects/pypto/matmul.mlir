// RUN: pypto-opt %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: pypto.matmul %a, %a bias(%bias : tensor<1x32xi32>) channel_scales(%scales : tensor<1x32xi64>) relu :
// CHECK: pypto.matmul %a, %a scale(5.000000e-01) {pypto.schedule = {step = 32 : i64}} :
func.func @epilogues(%a: tensor<32x32xi8>, %bias: tensor<1x32xi32>, %scales: tensor<1x32xi64>) {
  %0 = pypto.matmul %a, %a bias(%bias : tensor<1x32xi32>) channel_scales(%scales : tensor<1x32xi64>) relu
      : tensor<32x32xi8>, tensor<32x32xi8> -> tensor<32x32xf16>
  %1 = pypto.matmul %a, %a scale(0.5) {pypto.schedule = {step = 32}}
      : tensor<32x32xi8>, tensor<32x32xi8> -> tensor<32x32xi8>
  func.return
}

// -----
// CHECK: the bias of this matmul cannot be f32
func.func @bias_of_another_kind(%a: tensor<32x32xi8>, %bias: tensor<1x32xf32>) {
  %0 = pypto.matmul %a, %a bias(%bias : tensor<1x32xf32>) : tensor<32x32xi8>, tensor<32x32xi8> -> tensor<32x32xi32>
  func.return
}

// -----
// CHECK: has over ten bits of mantissa
func.func @scale_too_fine(%a: tensor<32x32xi8>) {
  %0 = pypto.matmul %a, %a scale(0.1) : tensor<32x32xi8>, tensor<32x32xi8> -> tensor<32x32xf16>
  func.return
}

// -----
// CHECK: a schedule has no 'tile'
func.func @unknown_choice(%a: tensor<32x32xi8>) {
  %0 = pypto.matmul %a, %a {pypto.schedule = {tile = 32}} : tensor<32x32xi8>, tensor<32x32xi8> -> tensor<32x32xi32>
  func.return
}
