// RUN: pypto-opt %s --split-input-file --verify-diagnostics | filecheck %s

!gm16 = !pto.partition_tensor_view<16x64xf16>
!left = !pto.tile_buf<left, 16x64xf16, slayout=row_major>
func.func @f(%gm16: !gm16, %left: !left) {
  // CHECK: pto.tload: this cannot move data from gm to left: from gm it reaches vec, mat
  pto.tload ins(%gm16 : !gm16) outs(%left : !left)
  return
}

// -----

!gm = !pto.partition_tensor_view<16x64xf32>
!narrow = !pto.tile_buf<vec, 16x64xf32, valid=16x40>
func.func @f(%gm: !gm, %narrow: !narrow) {
  // CHECK: pto.tload: the window is 16x64, but vec 16x64xf32 has 16x40 valid
  pto.tload ins(%gm : !gm) outs(%narrow : !narrow)
  return
}

// -----

!gm16 = !pto.partition_tensor_view<16x64xf16>
!v = !pto.tile_buf<vec, 16x64xf32>
func.func @f(%gm16: !gm16, %v: !v) {
  // CHECK: pto.tload: src holds f16 but dst holds f32
  pto.tload ins(%gm16 : !gm16) outs(%v : !v)
  return
}

// -----

!acc = !pto.tile_buf<acc, 16x64xf32, blayout=col_major, slayout=row_major, fractal=1024>
!gm8 = !pto.partition_tensor_view<16x64xi8>
func.func @f(%acc: !acc, %gm8: !gm8) {
  // CHECK: pto.tstore: dst must hold bf16, f16, f32, not i8
  pto.tstore ins(%acc : !acc) outs(%gm8 : !gm8)
  return
}

// -----

!v = !pto.tile_buf<vec, 16x64xf32>
!gm = !pto.partition_tensor_view<16x64xf32>
func.func @f(%v: !v, %gm: !gm) {
  // CHECK: pto.tstore: only data that leaves acc can be scaled or rectified
  pto.tstore ins(%v : !v) outs(%gm : !gm) {reluPreMode = #pto<relu_pre_mode normal_relu>}
  return
}

// -----

!acc = !pto.tile_buf<acc, 16x64xf32, blayout=col_major, slayout=row_major, fractal=1024>
!row = !pto.tile_buf<vec, 1x64xf32>
!gm8 = !pto.partition_tensor_view<16x64xi8>
func.func @f(%acc: !acc, %row: !row, %gm8: !gm8) {
  // CHECK: pto.tstore_fp: fp must be in scaling, not vec
  pto.tstore_fp ins(%acc, %row : !acc, !row) outs(%gm8 : !gm8)
  return
}

// -----

!acc = !pto.tile_buf<acc, 16x64xf32, blayout=col_major, slayout=row_major, fractal=1024>
!v = !pto.tile_buf<vec, 16x64xf32>
func.func @f(%acc: !acc, %v: !v) {
  // CHECK: pto.tmov: the path from acc to vec needs the a5 target
  pto.tmov ins(%acc : !acc) outs(%v : !v)
  return
}

// -----

!mat = !pto.tile_buf<mat, 16x64xf16, blayout=col_major, slayout=row_major>
!right = !pto.tile_buf<right, 64x64xf16, slayout=col_major>
func.func @f(%mat: !mat, %right: !right) {
  // CHECK: pto.tmov: shapes differ: src is 16x64 and dst is 64x64
  pto.tmov ins(%mat : !mat) outs(%right : !right)
  return
}

// -----

!mat = !pto.tile_buf<mat, 16x64xf16, blayout=col_major, slayout=row_major>
!right = !pto.tile_buf<right, 64x64xf16, slayout=col_major>
func.func @f(%mat: !mat, %k: index, %right: !right) {
  // CHECK: pto.textract: 64x64 at [?, ?] does not fit in mat 16x64xf16
  pto.textract ins(%mat, %k, %k : !mat, index, index) outs(%right : !right)
  return
}

// -----

!v = !pto.tile_buf<vec, 16x64xf32>
!m = !pto.tile_buf<mat, 16x64xf32, blayout=col_major, slayout=row_major>
func.func @f(%v: !v, %m: !m, %k: index) {
  // CHECK: pto.tinsert: the path from vec to mat needs the a5 target
  pto.tinsert ins(%v, %k, %k : !v, index, index) outs(%m : !m)
  return
}

// -----

!mat = !pto.tile_buf<mat, 16x64xf16, blayout=col_major, slayout=row_major>
!right = !pto.tile_buf<right, 64x64xf16, slayout=col_major>
!acc = !pto.tile_buf<acc, 16x64xf32, blayout=col_major, slayout=row_major, fractal=1024>
func.func @f(%mat: !mat, %right: !right, %acc: !acc) {
  // CHECK: pto.tmatmul: lhs must be in left, not mat
  pto.tmatmul ins(%mat, %right : !mat, !right) outs(%acc : !acc)
  return
}

// -----

!left8 = !pto.tile_buf<left, 16x64xf8E4M3FN, slayout=row_major>
!right8 = !pto.tile_buf<right, 64x64xf8E5M2, slayout=col_major>
!acc = !pto.tile_buf<acc, 16x64xf32, blayout=col_major, slayout=row_major, fractal=1024>
func.func @f(%left8: !left8, %right8: !right8, %acc: !acc) {
  // CHECK: pto.tmatmul: on a2a3 this takes bf16, f16, f32, i8, not f8E4M3FN; a5 takes it
  pto.tmatmul ins(%left8, %right8 : !left8, !right8) outs(%acc : !acc)
  return
}

// -----

!left = !pto.tile_buf<left, 16x64xf16, slayout=row_major>
!right = !pto.tile_buf<right, 64x64xf16, slayout=col_major>
!row = !pto.tile_buf<vec, 1x64xf32>
!acc = !pto.tile_buf<acc, 16x64xf32, blayout=col_major, slayout=row_major, fractal=1024>
func.func @f(%left: !left, %right: !right, %row: !row, %acc: !acc) {
  // CHECK: pto.tmatmul.bias: bias must be in bias, not vec
  pto.tmatmul.bias ins(%left, %right, %row : !left, !right, !row) outs(%acc : !acc)
  return
}

// -----

!left = !pto.tile_buf<left, 16x64xf16, slayout=row_major>
!right = !pto.tile_buf<right, 64x64xf16, slayout=col_major>
!acc = !pto.tile_buf<acc, 16x64xf32, blayout=col_major, slayout=row_major, fractal=1024>
func.func @f(%left: !left, %right: !right, %acc: !acc) {
  // CHECK: pto.tgemv: lhs must have the valid region 1x?
  pto.tgemv ins(%left, %right : !left, !right) outs(%acc : !acc)
  return
}

// -----

!left8 = !pto.tile_buf<left, 16x64xf8E4M3FN, slayout=row_major>
!lscale = !pto.tile_buf<scaling, 16x2xf8E8M0FNU, slayout=row_major, fractal=32>
!right8 = !pto.tile_buf<right, 64x64xf8E5M2, slayout=col_major>
!rscale = !pto.tile_buf<scaling, 2x64xf8E8M0FNU, blayout=col_major, slayout=col_major, fractal=32>
!acc = !pto.tile_buf<acc, 16x64xf32, blayout=col_major, slayout=row_major, fractal=1024>
func.func @f(%left8: !left8, %lscale: !lscale, %right8: !right8, %rscale: !rscale, %acc: !acc) {
  // CHECK: pto.tmatmul.mx: this instruction needs the a5 target
  pto.tmatmul.mx ins(%left8, %lscale, %right8, %rscale : !left8, !lscale, !right8, !rscale) outs(%acc : !acc)
  return
}

// -----

!bf = !pto.tile_buf<vec, 16x64xbf16>
func.func @f(%bf: !bf) {
  // CHECK: pto.tadd: on a2a3 this takes f16, f32, i16, i32, not bf16; a5 takes it
  pto.tadd ins(%bf, %bf : !bf, !bf) outs(%bf : !bf)
  return
}

// -----

!v = !pto.tile_buf<vec, 16x64xf32>
!h = !pto.tile_buf<vec, 16x64xf16>
func.func @f(%v: !v, %h: !h) {
  // CHECK: pto.tadd: lhs holds f32 but rhs holds f16
  pto.tadd ins(%v, %h : !v, !h) outs(%v : !v)
  return
}

// -----

!v = !pto.tile_buf<vec, 16x64xf32>
!narrow = !pto.tile_buf<vec, 16x64xf32, valid=16x40>
func.func @f(%v: !v, %narrow: !narrow) {
  // CHECK: pto.tadd: valid regions differ: lhs has 16x64 and rhs has 16x40
  pto.tadd ins(%v, %narrow : !v, !narrow) outs(%v : !v)
  return
}

// -----

!col = !pto.tile_buf<vec, 16x1xf32, blayout=col_major>
func.func @f(%col: !col) {
  // CHECK: pto.tmul: lhs must be row-major and unboxed
  pto.tmul ins(%col, %col : !col, !col) outs(%col : !col)
  return
}

// -----

!i = !pto.tile_buf<vec, 16x64xi32>
func.func @f(%i: !i) {
  // CHECK: pto.tdiv: on a2a3 this takes f16, f32, not i32
  pto.tdiv ins(%i, %i : !i, !i) outs(%i : !i)
  return
}

// -----

!i = !pto.tile_buf<vec, 16x64xi32>
func.func @f(%i: !i, %s: f32) {
  // CHECK: pto.tadds: the scalar must suit elements of i32, but is f32
  pto.tadds ins(%i, %s : !i, f32) outs(%i : !i)
  return
}

// -----

!v = !pto.tile_buf<vec, 16x64xf32>
func.func @f(%v: !v) {
  // CHECK: pto.tdivs: this divides a tile by a scalar, or a scalar by a tile
  pto.tdivs ins(%v, %v : !v, !v) outs(%v : !v)
  return
}

// -----

!b = !pto.tile_buf<vec, 16x64xi8>
func.func @f(%b: !b, %n: i32) {
  // CHECK: pto.tshls: on a2a3 this takes i16, i32, ui16, ui32, not i8
  pto.tshls ins(%b, %n : !b, i32) outs(%b : !b)
  return
}

// -----

!both = !pto.tile_buf<vec, 16x128xf32>
!col = !pto.tile_buf<vec, 16x1xf32, blayout=col_major>
func.func @f(%both: !both, %col: !col) {
  // CHECK: pto.trowsum: tmp needs 4096 bytes, but vec 16x1xf32 has 64
  pto.trowsum ins(%both, %col : !both, !col) outs(%col : !col)
  return
}

// -----

!v = !pto.tile_buf<vec, 16x64xf32>
!row = !pto.tile_buf<vec, 1x64xf32>
func.func @f(%v: !v, %row: !row) {
  // CHECK: pto.trowmax: dst must have the valid region 16x1
  pto.trowmax ins(%v, %v : !v, !v) outs(%row : !row)
  return
}

// -----

!v = !pto.tile_buf<vec, 16x64xf32>
!col = !pto.tile_buf<vec, 16x1xf32, blayout=col_major>
func.func @f(%v: !v, %col: !col) {
  // CHECK: pto.trowargmax: dst must hold i32, ui32, not f32
  pto.trowargmax ins(%v, %v : !v, !v) outs(%col : !col)
  return
}

// -----

!v = !pto.tile_buf<vec, 16x64xf32>
!row = !pto.tile_buf<vec, 1x64xf32>
func.func @f(%v: !v, %row: !row) {
  // CHECK: pto.tcolsum: a sum with isBinary needs tmp
  pto.tcolsum ins(%v {isBinary = true} : !v) outs(%row : !row)
  return
}

// -----

!narrow = !pto.tile_buf<vec, 16x64xf32, valid=16x40>
!row = !pto.tile_buf<vec, 1x64xf32>
func.func @f(%narrow: !narrow, %row: !row) {
  // CHECK: pto.tcolmax: dst must have the valid region ?x40
  pto.tcolmax ins(%narrow : !narrow) outs(%row : !row)
  return
}

// -----

!v = !pto.tile_buf<vec, 16x64xf32>
!row = !pto.tile_buf<vec, 1x64xf32>
func.func @f(%v: !v, %row: !row) {
  // CHECK: pto.trowexpandsub: rhs needs at least 16x1 valid
  pto.trowexpandsub ins(%v, %row : !v, !row) outs(%v : !v)
  return
}

// -----

!both = !pto.tile_buf<vec, 16x128xf32>
!row = !pto.tile_buf<vec, 1x64xf32>
func.func @f(%both: !both, %row: !row) {
  // CHECK: pto.tcolexpandmul: rhs needs at least 1x128 valid
  pto.tcolexpandmul ins(%both, %row : !both, !row) outs(%both : !both)
  return
}

// -----

!i = !pto.tile_buf<vec, 16x64xi32>
!mask = !pto.tile_buf<vec, 16x32xui8, valid=16x8>
func.func @f(%i: !i, %mask: !mask) {
  // CHECK: pto.tcmp: on a2a3 integers compare only with eq, not lt
  pto.tcmp ins(%i, %i {cmpMode = #pto<cmp lt>} : !i, !i) outs(%mask : !mask)
  return
}

// -----

!both = !pto.tile_buf<vec, 16x128xf32>
!mask = !pto.tile_buf<vec, 16x32xui8, valid=16x8>
func.func @f(%both: !both, %mask: !mask) {
  // CHECK: pto.tcmp: mask needs at least 16x16 valid
  pto.tcmp ins(%both, %both : !both, !both) outs(%mask : !mask)
  return
}

// -----

!mask = !pto.tile_buf<vec, 16x32xui8, valid=16x8>
!b = !pto.tile_buf<vec, 16x64xi8>
!irow = !pto.tile_buf<vec, 1x64xi32>
func.func @f(%mask: !mask, %b: !b, %irow: !irow) {
  // CHECK: pto.tsel: on a2a3 this takes bf16, f16, f32, i16, i32, ui16, ui32, not i8
  pto.tsel ins(%mask, %b, %b, %irow : !mask, !b, !b, !irow) outs(%b : !b)
  return
}

// -----

!narrow = !pto.tile_buf<vec, 16x64xf32, valid=16x40>
!v = !pto.tile_buf<vec, 16x64xf32>
func.func @f(%narrow: !narrow, %v: !v) {
  // CHECK: pto.tpartadd: one source must have dst's valid region, 16x64
  pto.tpartadd ins(%narrow, %narrow : !narrow, !narrow) outs(%v : !v)
  return
}

// -----

!v = !pto.tile_buf<vec, 16x64xf32>
!b = !pto.tile_buf<vec, 16x64xi8>
func.func @f(%v: !v, %b: !b) {
  // CHECK: pto.tcvt: on a2a3 f32 converts to bf16, f16, f32, i16, i32, i64, not i8
  pto.tcvt ins(%v : !v) outs(%b : !b)
  return
}

// -----

!v = !pto.tile_buf<vec, 16x64xf32>
!col = !pto.tile_buf<vec, 16x1xf32, blayout=col_major>
!b = !pto.tile_buf<vec, 16x64xi8>
func.func @f(%v: !v, %col: !col, %b: !b) {
  // CHECK: pto.tquant: an offset is given exactly when quant_type is INT8_ASYM
  pto.tquant ins(%v, %col : !v, !col) outs(%b : !b) {quant_type = #pto<quant_type INT8_ASYM>}
  return
}

// -----

!narrow = !pto.tile_buf<vec, 16x64xf32, valid=16x40>
!v = !pto.tile_buf<vec, 16x64xf32>
func.func @f(%narrow: !narrow, %v: !v) {
  // CHECK: pto.tfillpad: dst's type must say what to pad with
  pto.tfillpad ins(%narrow : !narrow) outs(%v : !v)
  return
}

// -----

!narrow = !pto.tile_buf<vec, 16x64xf32, valid=16x40>
!wide = !pto.tile_buf<vec, 16x128xf32, pad=1>
func.func @f(%narrow: !narrow, %wide: !wide) {
  // CHECK: pto.tfillpad: shapes differ
  pto.tfillpad ins(%narrow : !narrow) outs(%wide : !wide)
  return
}

// -----

!i = !pto.tile_buf<vec, 16x64xi32>
func.func @f(%n: i32, %i: !i) {
  // CHECK: pto.tci: dst must have the valid region 1x?
  pto.tci ins(%n : i32) outs(%i : !i)
  return
}

// -----

!v = !pto.tile_buf<vec, 16x64xf32>
!row = !pto.tile_buf<vec, 1x64xf32>
!tall = !pto.tile_buf<vec, 64x16xf32>
func.func @f(%v: !v, %row: !row, %tall: !tall) {
  // CHECK: pto.ttrans: tmp needs 4096 bytes
  pto.ttrans ins(%v, %row : !v, !row) outs(%tall : !tall)
  return
}

// -----

!v = !pto.tile_buf<vec, 16x64xf32>
!narrow = !pto.tile_buf<vec, 16x64xf32, valid=16x40>
!both = !pto.tile_buf<vec, 16x128xf32>
func.func @f(%v: !v, %narrow: !narrow, %both: !both) {
  // CHECK: pto.tconcat: dst must have the valid region 16x104
  pto.tconcat ins(%v, %narrow : !v, !narrow) outs(%both : !both)
  return
}

// -----

!v = !pto.tile_buf<vec, 16x64xf32>
func.func @f(%v: !v) {
  // CHECK: pto.tgather: this takes src, indices and tmp; src and a maskPattern
  pto.tgather ins(%v : !v) outs(%v : !v)
  return
}

// -----

!gm = !pto.partition_tensor_view<16x64xf32>
!v = !pto.tile_buf<vec, 16x64xf32>
func.func @f(%gm: !gm, %v: !v) {
  // CHECK: pto.mgather: indices must hold i32, ui32, not f32
  pto.mgather ins(%gm, %v : !gm, !v) outs(%v : !v)
  return
}

// -----

!v = !pto.tile_buf<vec, 16x64xf32>
!u = !pto.tile_buf<vec, 16x64xui32>
func.func @f(%v: !v, %u: !u) {
  // CHECK: pto.tsort32: dst needs at least 16x128 valid
  pto.tsort32 ins(%v, %u : !v, !u) outs(%v : !v)
  return
}

// -----

!narrow = !pto.tile_buf<vec, 16x64xf32, valid=16x40>
!u = !pto.tile_buf<vec, 16x64xui32>
!both = !pto.tile_buf<vec, 16x128xf32>
func.func @f(%narrow: !narrow, %u: !u, %both: !both) {
  // CHECK: pto.tsort32: 40 columns are not whole runs of 32, so this needs tmp
  pto.tsort32 ins(%narrow, %u : !narrow, !u) outs(%both : !both)
  return
}

// -----

!run = !pto.tile_buf<vec, 1x256xf32>
!long = !pto.tile_buf<vec, 1x512xf32>
func.func @f(%run: !run, %long: !long, %counts: vector<4xi16>) {
  // CHECK: pto.tmrgsort: tmp needs 2048 bytes
  pto.tmrgsort ins(%run, %run, %run : !run, !run, !run) outs(%long, %counts : !long, vector<4xi16>)
  return
}

// -----

!v = !pto.tile_buf<vec, 16x64xf32>
func.func @f(%k: index, %n: i32, %v: !v) {
  // CHECK: pto.tsetval: the elements are f32, but the scalar is i32
  pto.tsetval ins(%k, %n : index, i32) outs(%v : !v)
  return
}
