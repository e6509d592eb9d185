builtin.module {
  func.func @memory(%x: memref<?x8xf32>, %table: memref<4xi32>, %i: index) {
    %n = pypto.dim %x axis 0 : memref<?x8xf32>
    %b = pypto.alloc(%n) {pypto.name = "b"} : memref<?x8xf32>
    %bytes = pypto.alias %b(%n) : memref<?x8xf32> -> memref<?x32xi8>
    %t = pypto.view %x[%i, %i] (%n) : memref<?x8xf32> -> tensor<?x4xf32>
    pypto.assemble %t into %b[%i, %i] accumulate : tensor<?x4xf32>, memref<?x8xf32>
    %j = pypto.load %table[%i] : memref<4xi32>
    pypto.store %j into %table[%i] : memref<4xi32>
    pypto.check_range %j size %i in %n of "axis 0 of 'x'"
    func.return
  }
  func.func @shapes(%t: tensor<1x8xf32>, %s: f32, %n: index) {
    %a = pypto.full %s(%n) : f32 -> tensor<?x8xf32>
    %b = pypto.iota axis 1 : tensor<2x8xi32>
    %c = pypto.broadcast %t axes [0](%n) : tensor<1x8xf32> -> tensor<?x8xf32>
    %d = pypto.slice %c[%n, %n] : tensor<?x8xf32> -> tensor<2x2xf32>
    %e = pypto.reshape %t : tensor<1x8xf32> -> tensor<2x4xf32>
    %f = pypto.transpose %t [1, 0] : tensor<1x8xf32> -> tensor<8x1xf32>
    %g = pypto.concat %t, %t axis 1 : tensor<1x8xf32>, tensor<1x8xf32> -> tensor<1x16xf32>
    func.return
  }
  func.func @arithmetic(%t: tensor<4x4xf32>, %s: f32) {
    %a = pypto.sub %s, %t : f32, tensor<4x4xf32> -> tensor<4x4xf32>
    %b = pypto.tanh %t {pypto.vec_tile = array<i64: 2, 4>} : tensor<4x4xf32> -> tensor<4x4xf32>
    %c = pypto.compare lt %t, %s : tensor<4x4xf32>, f32 -> tensor<4x4xi1>
    %d = pypto.where %c, %t, %s : tensor<4x4xi1>, tensor<4x4xf32>, f32 -> tensor<4x4xf32>
    %e = pypto.cast %t rounding rint saturate : tensor<4x4xf32> -> tensor<4x4xi8>
    %f = pypto.bitcast %t : tensor<4x4xf32> -> tensor<4x4xi32>
    %g = pypto.reduce sum %t axis 1 : tensor<4x4xf32> -> tensor<4x1xf32>
    %h = pypto.arg_reduce max %t axis 0 : tensor<4x4xf32> -> tensor<1x4xi32>
    %i = pypto.scan prod %t axis 0 : tensor<4x4xf32> -> tensor<4x4xf32>
    %j = pypto.softmax %t axis 1 : tensor<4x4xf32> -> tensor<4x4xf32>
    %k, %l = pypto.topk %t smallest : tensor<4x4xf32> -> tensor<4x2xf32>, tensor<4x2xi32>
    %m = pypto.matmul %t, %t : tensor<4x4xf32>, tensor<4x4xf32> -> tensor<4x4xf32>
    func.return
  }
  func.func @indexed(%t: tensor<4xf32>, %i: tensor<4xi32>, %b: memref<9xf32>, %n: index) {
    %a = pypto.gather %t[%i] axis 0 : tensor<4xf32>, tensor<4xi32> -> tensor<4xf32>
    %c = pypto.index_select %t[%i] axis 0 : tensor<4xf32>, tensor<4xi32> -> tensor<4xf32>
    pypto.scatter add %t into %b[%i] axis 0 : tensor<4xf32>, memref<9xf32>, tensor<4xi32>
    pypto.index_put replace %t into %b[%i] axis 0 : tensor<4xf32>, memref<9xf32>, tensor<4xi32>
    %d = pypto.checked %i in %n of "b" : tensor<4xi32> -> tensor<4xi32>
    %e = pypto.take %b[%d] : memref<9xf32>, tensor<4xi32> -> tensor<4xf32>
    pypto.put %e into %b[%d] accumulate : tensor<4xf32>, memref<9xf32>, tensor<4xi32>
    func.return
  }
  func.func private @device(!pto.ptr<ui8>) -> ()
  func.func @host(%flags: memref<9xi1>, %n: index) {
    pypto.device[%n] {
      pypto.stage {
        %t = pypto.view %flags[%n] : memref<9xi1> -> tensor<1xi1>
      }
    }
    %p = pypto.pointer %flags : memref<9xi1> -> !pto.ptr<ui8>
    pypto.launch @device[%n] (%p) : !pto.ptr<ui8>
    func.return
  }
}
// -----
builtin.module {
  func.func @check(%t: !pto.tile_buf<loc=vec, dtype=i32, rows=16, cols=64, v_row=16, v_col=64, blayout=row_major, slayout=none_box, fractal=512, pad=0>, %n: index) {
    pypto.check_indices %t in %n of "axis 0" : !pto.tile_buf<loc=vec, dtype=i32, rows=16, cols=64, v_row=16, v_col=64, blayout=row_major, slayout=none_box, fractal=512, pad=0>
    func.return
  }
}
