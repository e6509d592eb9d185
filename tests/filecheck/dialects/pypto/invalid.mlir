// RUN: pypto-opt %s --split-input-file --verify-diagnostics | filecheck %s

func.func @f(%a: tensor<4xf32>, %b: tensor<5xf32>) {
  // CHECK: expected the shape 4, but found tensor<5xf32>
  %r = pypto.add %a, %b : tensor<4xf32>, tensor<5xf32> -> tensor<4xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>, %b: f16) {
  // CHECK: expected operands of f32, but found f16
  %r = pypto.mul %a, %b : tensor<4xf32>, f16 -> tensor<4xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4xi32>) {
  // CHECK: takes floats, not i32
  %r = pypto.exp %a : tensor<4xi32> -> tensor<4xi32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>) {
  // CHECK: expected 2 operands, but found 1
  %r = pypto.add %a : tensor<4xf32> -> tensor<4xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>) {
  // CHECK: the condition must be a tensor of i1
  %r = pypto.where %a, %a, %a : tensor<4xf32>, tensor<4xf32>, tensor<4xf32> -> tensor<4xf32>
  func.return
}

// -----

func.func @f(%a: memref<4xf32>, %i: index) {
  // CHECK: needs 1 run-time sizes, but has 0
  %r = pypto.view %a[%i] : memref<4xf32> -> tensor<?xf32>
  func.return
}

// -----

func.func @f(%a: memref<4xf32>, %i: index) {
  // CHECK: tensor<5xf32> does not fit in memref<4xf32>
  %r = pypto.view %a[%i] : memref<4xf32> -> tensor<5xf32>
  func.return
}

// -----

func.func @f(%a: memref<4x4xf32>, %t: tensor<2x2xf32>, %i: index) {
  // CHECK: needs 2 offsets, but has 1
  pypto.assemble %t into %a[%i] : tensor<2x2xf32>, memref<4x4xf32>
  func.return
}

// -----

func.func @f(%a: memref<4xf32>) {
  // CHECK: has 16 bytes, but memref<4xi8> has 4
  %r = pypto.alias %a : memref<4xf32> -> memref<4xi8>
  func.return
}

// -----

func.func @f(%a: memref<4xf32>, %i: index) {
  // CHECK: must hold integers or booleans
  %r = pypto.load %a[%i] : memref<4xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>) {
  // CHECK: differ in size
  %r = pypto.reshape %a : tensor<4xf32> -> tensor<2x3xf32>
  func.return
}

// -----

func.func @f(%a: tensor<2x4xf32>) {
  // CHECK: expected the shape 1x4
  %r = pypto.broadcast %a axes [0] : tensor<2x4xf32> -> tensor<6x4xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4x4xf32>) {
  // CHECK: does not permute
  %r = pypto.transpose %a [0, 0] : tensor<4x4xf32> -> tensor<4x4xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>) {
  // CHECK: has no axis 1
  %r = pypto.reduce sum %a axis 1 : tensor<4xf32> -> tensor<1xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4x3xf16>) {
  // CHECK: expected the shape 3x?
  %r = pypto.matmul %a, %a : tensor<4x3xf16>, tensor<4x3xf16> -> tensor<4x3xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4x4xi8>) {
  // CHECK: there is no matmul from i8 to f32
  %r = pypto.matmul %a, %a : tensor<4x4xi8>, tensor<4x4xi8> -> tensor<4x4xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>) {
  // CHECK: must hold integers
  %r = pypto.gather %a[%a] axis 0 : tensor<4xf32>, tensor<4xf32> -> tensor<4xf32>
  func.return
}

// -----

func.func @f(%n: index) attributes {pypto.host} {
  // CHECK: there is no function @missing
  pypto.launch @missing[%n] ()
  func.return
}

// -----

func.func @f(%n: index) {
  // CHECK: only a function that is marked pypto.host can launch another
  pypto.launch @f[%n] (%n) : index
  func.return
}

// -----

func.func @f(%n: index) attributes {pypto.host} {
  // CHECK: @f is a host function, which cannot be launched
  pypto.launch @f[%n] (%n) : index
  func.return
}

// -----

func.func @f(%a: tensor<64x64xf8E5M2>, %s: tensor<64x2xf8E8M0FNU>) {
  // CHECK: expected the shape 2x64, but found tensor<64x2xf8E8M0FNU>
  %r = pypto.matmul %a, %a scales(%s, %s : tensor<64x2xf8E8M0FNU>, tensor<64x2xf8E8M0FNU>) : tensor<64x64xf8E5M2>, tensor<64x64xf8E5M2> -> tensor<64x64xf32>
  func.return
}
