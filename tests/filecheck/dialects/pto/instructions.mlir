// RUN: ROUNDTRIP
// RUN: ROUNDTRIP_GENERIC

!v = !pto.tile_buf<vec, 16x64xf32>
!h = !pto.tile_buf<vec, 16x64xf16>
!i = !pto.tile_buf<vec, 16x64xi32>
!u = !pto.tile_buf<vec, 16x64xui32>
!b = !pto.tile_buf<vec, 16x64xi8>
!narrow = !pto.tile_buf<vec, 16x64xf32, valid=16x40>
!padded = !pto.tile_buf<vec, 16x64xf32, pad=1>
!wide = !pto.tile_buf<vec, 16x128xf32, pad=1>
!both = !pto.tile_buf<vec, 16x128xf32>
!col = !pto.tile_buf<vec, 16x1xf32, blayout=col_major>
!icol = !pto.tile_buf<vec, 16x1xi32, blayout=col_major>
!row = !pto.tile_buf<vec, 1x64xf32>
!irow = !pto.tile_buf<vec, 1x64xi32>
!mask = !pto.tile_buf<vec, 16x32xui8, valid=16x8>
!tall = !pto.tile_buf<vec, 64x16xf32>
!half = !pto.tile_buf<vec, 16x32xf32>
!run = !pto.tile_buf<vec, 1x256xf32>
!long = !pto.tile_buf<vec, 1x512xf32>
!mat = !pto.tile_buf<mat, 16x64xf16, blayout=col_major, slayout=row_major>
!qmat = !pto.tile_buf<mat, 16x64xi8, blayout=col_major, slayout=row_major>
!left = !pto.tile_buf<left, 16x64xf16, slayout=row_major>
!vector = !pto.tile_buf<left, 16x64xf16, valid=1x64, slayout=row_major>
!right = !pto.tile_buf<right, 64x64xf16, slayout=col_major>
!acc = !pto.tile_buf<acc, 16x64xf32, blayout=col_major, slayout=row_major, fractal=1024>
!bias = !pto.tile_buf<bias, 1x64xf32>
!fp = !pto.tile_buf<scaling, 1x64xui64>
!gm = !pto.partition_tensor_view<16x64xf32>
!gm8 = !pto.partition_tensor_view<16x64xi8>
!gm16 = !pto.partition_tensor_view<16x64xf16>

// CHECK-LABEL: func.func @transfer
func.func @transfer(%gm: !gm, %v: !v, %gm16: !gm16, %mat: !mat, %acc: !acc, %q: i64, %gm8: !gm8, %fp: !fp, %left: !left, %qmat: !qmat, %k: index) {
  pto.tload ins(%gm : !gm) outs(%v : !v)
  // CHECK-NEXT: pto.tload ins(%gm : {{.*}}) outs(%v : {{.*}})
  pto.tload ins(%gm16 : !gm16) outs(%mat : !mat)
  // CHECK-NEXT: pto.tload ins(%gm16 : {{.*}}) outs(%mat : {{.*}})
  pto.tprefetch ins(%gm : !gm) outs(%v : !v)
  // CHECK-NEXT: pto.tprefetch ins(%gm : {{.*}}) outs(%v : {{.*}})
  pto.tstore ins(%v : !v) outs(%gm : !gm) {atomicType = #pto<atomic_type atomic_add>}
  // CHECK-NEXT: pto.tstore ins(%v : {{.*}}) outs(%gm : {{.*}}) {atomicType = #pto<atomic_type atomic_add>}
  pto.tstore ins(%acc, %q : !acc, i64) outs(%gm8 : !gm8) {reluPreMode = #pto<relu_pre_mode normal_relu>, stPhase = #pto<st_phase final>}
  // CHECK-NEXT: pto.tstore ins(%acc, %q : {{.*}}, i64) outs(%gm8 : {{.*}}) {reluPreMode = #pto<relu_pre_mode normal_relu>, stPhase = #pto<st_phase final>}
  pto.tstore_fp ins(%acc, %fp : !acc, !fp) outs(%gm8 : !gm8)
  // CHECK-NEXT: pto.tstore_fp ins(%acc, %fp : {{.*}}) outs(%gm8 : {{.*}})
  pto.tstore.fp ins(%acc, %fp : !acc, !fp) outs(%gm8 : !gm8)
  // CHECK-NEXT: pto.tstore.fp ins(%acc, %fp : {{.*}}) outs(%gm8 : {{.*}})
  pto.tmov ins(%mat : !mat) outs(%left : !left)
  // CHECK-NEXT: pto.tmov ins(%mat : {{.*}}) outs(%left : {{.*}})
  pto.tmov ins(%acc, %fp : !acc, !fp) outs(%qmat : !qmat)
  // CHECK-NEXT: pto.tmov ins(%acc, %fp : {{.*}}) outs(%qmat : {{.*}})
  pto.tmov.fp ins(%acc, %fp : !acc, !fp) outs(%qmat : !qmat)
  // CHECK-NEXT: pto.tmov.fp ins(%acc, %fp : {{.*}}) outs(%qmat : {{.*}})
  pto.textract ins(%mat, %k, %k : !mat, index, index) outs(%left : !left)
  // CHECK-NEXT: pto.textract ins(%mat, %k, %k : {{.*}}, index, index) outs(%left : {{.*}})
  pto.textract_fp ins(%acc, %fp, %k, %k : !acc, !fp, index, index) outs(%qmat : !qmat)
  // CHECK-NEXT: pto.textract_fp ins(%acc, %fp, %k, %k : {{.*}}, index, index) outs(%qmat : {{.*}})
  pto.tinsert ins(%acc, %k, %k : !acc, index, index) outs(%mat : !mat)
  // CHECK-NEXT: pto.tinsert ins(%acc, %k, %k : {{.*}}, index, index) outs(%mat : {{.*}})
  pto.tinsert_fp ins(%acc, %fp, %k, %k : !acc, !fp, index, index) outs(%qmat : !qmat)
  // CHECK-NEXT: pto.tinsert_fp ins(%acc, %fp, %k, %k : {{.*}}, index, index) outs(%qmat : {{.*}})
  return
}

// CHECK-LABEL: func.func @matmul
func.func @matmul(%left: !left, %right: !right, %acc: !acc, %bias: !bias, %vector: !vector) {
  pto.tmatmul ins(%left, %right : !left, !right) outs(%acc : !acc)
  // CHECK-NEXT: pto.tmatmul ins(%left, %right : {{.*}}) outs(%acc : {{.*}})
  pto.tmatmul.acc ins(%acc, %left, %right : !acc, !left, !right) outs(%acc : !acc) {accPhase = #pto<acc_phase final>}
  // CHECK-NEXT: pto.tmatmul.acc ins(%acc, %left, %right : {{.*}}) outs(%acc : {{.*}}) {accPhase = #pto<acc_phase final>}
  pto.tmatmul.bias ins(%left, %right, %bias : !left, !right, !bias) outs(%acc : !acc)
  // CHECK-NEXT: pto.tmatmul.bias ins(%left, %right, %bias : {{.*}}) outs(%acc : {{.*}})
  pto.tgemv ins(%vector, %right : !vector, !right) outs(%acc : !acc)
  // CHECK-NEXT: pto.tgemv ins(%vector, %right : {{.*}}) outs(%acc : {{.*}})
  pto.tgemv.acc ins(%acc, %vector, %right : !acc, !vector, !right) outs(%acc : !acc)
  // CHECK-NEXT: pto.tgemv.acc ins(%acc, %vector, %right : {{.*}}) outs(%acc : {{.*}})
  pto.tgemv.bias ins(%vector, %right, %bias : !vector, !right, !bias) outs(%acc : !acc)
  // CHECK-NEXT: pto.tgemv.bias ins(%vector, %right, %bias : {{.*}}) outs(%acc : {{.*}})
  return
}

// CHECK-LABEL: func.func @elementwise
func.func @elementwise(%v: !v, %s: f32, %row: !row, %mask: !mask) {
  pto.tadd ins(%v, %v : !v, !v) outs(%v : !v)
  // CHECK-NEXT: pto.tadd ins(%v, %v : {{.*}}) outs(%v : {{.*}})
  pto.tsub ins(%v, %v : !v, !v) outs(%v : !v)
  // CHECK-NEXT: pto.tsub ins(%v, %v : {{.*}}) outs(%v : {{.*}})
  pto.tmul ins(%v, %v : !v, !v) outs(%v : !v)
  // CHECK-NEXT: pto.tmul ins(%v, %v : {{.*}}) outs(%v : {{.*}})
  pto.tdiv ins(%v, %v : !v, !v) outs(%v : !v)
  // CHECK-NEXT: pto.tdiv ins(%v, %v : {{.*}}) outs(%v : {{.*}})
  pto.tmax ins(%v, %v : !v, !v) outs(%v : !v)
  // CHECK-NEXT: pto.tmax ins(%v, %v : {{.*}}) outs(%v : {{.*}})
  pto.tmin ins(%v, %v : !v, !v) outs(%v : !v)
  // CHECK-NEXT: pto.tmin ins(%v, %v : {{.*}}) outs(%v : {{.*}})
  pto.tfmod ins(%v, %v : !v, !v) outs(%v : !v)
  // CHECK-NEXT: pto.tfmod ins(%v, %v : {{.*}}) outs(%v : {{.*}})
  pto.tadds ins(%v, %s : !v, f32) outs(%v : !v)
  // CHECK-NEXT: pto.tadds ins(%v, %s : {{.*}}, f32) outs(%v : {{.*}})
  pto.tsubs ins(%v, %s : !v, f32) outs(%v : !v)
  // CHECK-NEXT: pto.tsubs ins(%v, %s : {{.*}}, f32) outs(%v : {{.*}})
  pto.tmuls ins(%v, %s : !v, f32) outs(%v : !v)
  // CHECK-NEXT: pto.tmuls ins(%v, %s : {{.*}}, f32) outs(%v : {{.*}})
  pto.tdivs ins(%v, %s : !v, f32) outs(%v : !v)
  // CHECK-NEXT: pto.tdivs ins(%v, %s : {{.*}}, f32) outs(%v : {{.*}})
  pto.tmaxs ins(%v, %s : !v, f32) outs(%v : !v)
  // CHECK-NEXT: pto.tmaxs ins(%v, %s : {{.*}}, f32) outs(%v : {{.*}})
  pto.tmins ins(%v, %s : !v, f32) outs(%v : !v)
  // CHECK-NEXT: pto.tmins ins(%v, %s : {{.*}}, f32) outs(%v : {{.*}})
  pto.tlrelu ins(%v, %s : !v, f32) outs(%v : !v)
  // CHECK-NEXT: pto.tlrelu ins(%v, %s : {{.*}}, f32) outs(%v : {{.*}})
  pto.taxpy ins(%v, %s : !v, f32) outs(%v : !v)
  // CHECK-NEXT: pto.taxpy ins(%v, %s : {{.*}}, f32) outs(%v : {{.*}})
  pto.tfmods ins(%v, %s : !v, f32) outs(%v : !v)
  // CHECK-NEXT: pto.tfmods ins(%v, %s : {{.*}}, f32) outs(%v : {{.*}})
  pto.tdivs ins(%s, %v : f32, !v) outs(%v : !v)
  // CHECK-NEXT: pto.tdivs ins(%s, %v : f32, {{.*}}) outs(%v : {{.*}})
  pto.tlog ins(%v : !v) outs(%v : !v)
  // CHECK-NEXT: pto.tlog ins(%v : {{.*}}) outs(%v : {{.*}})
  pto.tsqrt ins(%v : !v) outs(%v : !v)
  // CHECK-NEXT: pto.tsqrt ins(%v : {{.*}}) outs(%v : {{.*}})
  pto.trsqrt ins(%v : !v) outs(%v : !v)
  // CHECK-NEXT: pto.trsqrt ins(%v : {{.*}}) outs(%v : {{.*}})
  pto.trecip ins(%v : !v) outs(%v : !v)
  // CHECK-NEXT: pto.trecip ins(%v : {{.*}}) outs(%v : {{.*}})
  pto.tabs ins(%v : !v) outs(%v : !v)
  // CHECK-NEXT: pto.tabs ins(%v : {{.*}}) outs(%v : {{.*}})
  pto.tneg ins(%v : !v) outs(%v : !v)
  // CHECK-NEXT: pto.tneg ins(%v : {{.*}}) outs(%v : {{.*}})
  pto.trelu ins(%v : !v) outs(%v : !v)
  // CHECK-NEXT: pto.trelu ins(%v : {{.*}}) outs(%v : {{.*}})
  pto.texp ins(%v : !v) outs(%v : !v) {precisionType = #pto<exp_precision high_precision>}
  // CHECK-NEXT: pto.texp ins(%v : {{.*}}) outs(%v : {{.*}}) {precisionType = #pto<exp_precision high_precision>}
  pto.trsqrt ins(%v, %row : !v, !row) outs(%v : !v)
  // CHECK-NEXT: pto.trsqrt ins(%v, %row : {{.*}}) outs(%v : {{.*}})
  pto.tprelu ins(%v, %v, %mask : !v, !v, !mask) outs(%v : !v)
  // CHECK-NEXT: pto.tprelu ins(%v, %v, %mask : {{.*}}) outs(%v : {{.*}})
  pto.trem ins(%v, %v, %row : !v, !v, !row) outs(%v : !v)
  // CHECK-NEXT: pto.trem ins(%v, %v, %row : {{.*}}) outs(%v : {{.*}})
  pto.trems ins(%v, %s, %row : !v, f32, !row) outs(%v : !v)
  // CHECK-NEXT: pto.trems ins(%v, %s, %row : {{.*}}, f32, {{.*}}) outs(%v : {{.*}})
  pto.taddc ins(%v, %v, %v : !v, !v, !v) outs(%v : !v)
  // CHECK-NEXT: pto.taddc ins(%v, %v, %v : {{.*}}) outs(%v : {{.*}})
  pto.tsubc ins(%v, %v, %v : !v, !v, !v) outs(%v : !v)
  // CHECK-NEXT: pto.tsubc ins(%v, %v, %v : {{.*}}) outs(%v : {{.*}})
  pto.taddsc ins(%v, %s, %v : !v, f32, !v) outs(%v : !v)
  // CHECK-NEXT: pto.taddsc ins(%v, %s, %v : {{.*}}, f32, {{.*}}) outs(%v : {{.*}})
  pto.tsubsc ins(%v, %s, %v : !v, f32, !v) outs(%v : !v)
  // CHECK-NEXT: pto.tsubsc ins(%v, %s, %v : {{.*}}, f32, {{.*}}) outs(%v : {{.*}})
  return
}

// CHECK-LABEL: func.func @bitwise
func.func @bitwise(%i: !i, %n: i32, %u: !u) {
  pto.tand ins(%i, %i : !i, !i) outs(%i : !i)
  // CHECK-NEXT: pto.tand ins(%i, %i : {{.*}}) outs(%i : {{.*}})
  pto.tor ins(%i, %i : !i, !i) outs(%i : !i)
  // CHECK-NEXT: pto.tor ins(%i, %i : {{.*}}) outs(%i : {{.*}})
  pto.tshl ins(%i, %i : !i, !i) outs(%i : !i)
  // CHECK-NEXT: pto.tshl ins(%i, %i : {{.*}}) outs(%i : {{.*}})
  pto.tshr ins(%i, %i : !i, !i) outs(%i : !i)
  // CHECK-NEXT: pto.tshr ins(%i, %i : {{.*}}) outs(%i : {{.*}})
  pto.tands ins(%i, %n : !i, i32) outs(%i : !i)
  // CHECK-NEXT: pto.tands ins(%i, %n : {{.*}}, i32) outs(%i : {{.*}})
  pto.tors ins(%i, %n : !i, i32) outs(%i : !i)
  // CHECK-NEXT: pto.tors ins(%i, %n : {{.*}}, i32) outs(%i : {{.*}})
  pto.tshls ins(%i, %n : !i, i32) outs(%i : !i)
  // CHECK-NEXT: pto.tshls ins(%i, %n : {{.*}}, i32) outs(%i : {{.*}})
  pto.tshrs ins(%i, %n : !i, i32) outs(%i : !i)
  // CHECK-NEXT: pto.tshrs ins(%i, %n : {{.*}}, i32) outs(%i : {{.*}})
  pto.txor ins(%i, %i, %u : !i, !i, !u) outs(%i : !i)
  // CHECK-NEXT: pto.txor ins(%i, %i, %u : {{.*}}) outs(%i : {{.*}})
  pto.txors ins(%i, %n, %u : !i, i32, !u) outs(%i : !i)
  // CHECK-NEXT: pto.txors ins(%i, %n, %u : {{.*}}, i32, {{.*}}) outs(%i : {{.*}})
  pto.tnot ins(%i : !i) outs(%i : !i)
  // CHECK-NEXT: pto.tnot ins(%i : {{.*}}) outs(%i : {{.*}})
  return
}

// CHECK-LABEL: func.func @reduce
func.func @reduce(%v: !v, %narrow: !narrow, %col: !col, %icol: !icol, %row: !row, %irow: !irow) {
  pto.trowsum ins(%v, %narrow : !v, !narrow) outs(%col : !col)
  // CHECK-NEXT: pto.trowsum ins(%v, %narrow : {{.*}}) outs(%col : {{.*}})
  pto.trowprod ins(%v, %narrow : !v, !narrow) outs(%col : !col)
  // CHECK-NEXT: pto.trowprod ins(%v, %narrow : {{.*}}) outs(%col : {{.*}})
  pto.trowmax ins(%v, %narrow : !v, !narrow) outs(%col : !col)
  // CHECK-NEXT: pto.trowmax ins(%v, %narrow : {{.*}}) outs(%col : {{.*}})
  pto.trowmin ins(%v, %narrow : !v, !narrow) outs(%col : !col)
  // CHECK-NEXT: pto.trowmin ins(%v, %narrow : {{.*}}) outs(%col : {{.*}})
  pto.trowargmax ins(%v, %narrow : !v, !narrow) outs(%icol : !icol)
  // CHECK-NEXT: pto.trowargmax ins(%v, %narrow : {{.*}}) outs(%icol : {{.*}})
  pto.trowargmin ins(%v, %narrow : !v, !narrow) outs(%icol : !icol)
  // CHECK-NEXT: pto.trowargmin ins(%v, %narrow : {{.*}}) outs(%icol : {{.*}})
  pto.tcolsum ins(%v : !v) outs(%row : !row)
  // CHECK-NEXT: pto.tcolsum ins(%v : {{.*}}) outs(%row : {{.*}})
  pto.tcolprod ins(%v : !v) outs(%row : !row)
  // CHECK-NEXT: pto.tcolprod ins(%v : {{.*}}) outs(%row : {{.*}})
  pto.tcolmax ins(%v : !v) outs(%row : !row)
  // CHECK-NEXT: pto.tcolmax ins(%v : {{.*}}) outs(%row : {{.*}})
  pto.tcolmin ins(%v : !v) outs(%row : !row)
  // CHECK-NEXT: pto.tcolmin ins(%v : {{.*}}) outs(%row : {{.*}})
  pto.tcolsum ins(%v, %narrow {isBinary = true} : !v, !narrow) outs(%row : !row)
  // CHECK-NEXT: pto.tcolsum ins(%v, %narrow {isBinary = true} : {{.*}}) outs(%row : {{.*}})
  pto.tcolargmax ins(%v, %narrow : !v, !narrow) outs(%irow : !irow)
  // CHECK-NEXT: pto.tcolargmax ins(%v, %narrow : {{.*}}) outs(%irow : {{.*}})
  pto.tcolargmin ins(%v, %narrow : !v, !narrow) outs(%irow : !irow)
  // CHECK-NEXT: pto.tcolargmin ins(%v, %narrow : {{.*}}) outs(%irow : {{.*}})
  return
}

// CHECK-LABEL: func.func @broadcast
func.func @broadcast(%col: !col, %v: !v, %row: !row, %long: !long) {
  pto.trowexpand ins(%col : !col) outs(%v : !v)
  // CHECK-NEXT: pto.trowexpand ins(%col : {{.*}}) outs(%v : {{.*}})
  pto.tcolexpand ins(%row : !row) outs(%v : !v)
  // CHECK-NEXT: pto.tcolexpand ins(%row : {{.*}}) outs(%v : {{.*}})
  pto.trowexpandadd ins(%v, %col : !v, !col) outs(%v : !v)
  // CHECK-NEXT: pto.trowexpandadd ins(%v, %col : {{.*}}) outs(%v : {{.*}})
  pto.trowexpandsub ins(%v, %col : !v, !col) outs(%v : !v)
  // CHECK-NEXT: pto.trowexpandsub ins(%v, %col : {{.*}}) outs(%v : {{.*}})
  pto.trowexpandmul ins(%v, %col : !v, !col) outs(%v : !v)
  // CHECK-NEXT: pto.trowexpandmul ins(%v, %col : {{.*}}) outs(%v : {{.*}})
  pto.trowexpanddiv ins(%v, %col : !v, !col) outs(%v : !v)
  // CHECK-NEXT: pto.trowexpanddiv ins(%v, %col : {{.*}}) outs(%v : {{.*}})
  pto.trowexpandmax ins(%v, %col : !v, !col) outs(%v : !v)
  // CHECK-NEXT: pto.trowexpandmax ins(%v, %col : {{.*}}) outs(%v : {{.*}})
  pto.trowexpandmin ins(%v, %col : !v, !col) outs(%v : !v)
  // CHECK-NEXT: pto.trowexpandmin ins(%v, %col : {{.*}}) outs(%v : {{.*}})
  pto.trowexpandexpdif ins(%v, %col : !v, !col) outs(%v : !v)
  // CHECK-NEXT: pto.trowexpandexpdif ins(%v, %col : {{.*}}) outs(%v : {{.*}})
  pto.trowexpandmul ins(%v, %col, %long : !v, !col, !long) outs(%v : !v)
  // CHECK-NEXT: pto.trowexpandmul ins(%v, %col, %long : {{.*}}) outs(%v : {{.*}})
  pto.tcolexpandadd ins(%v, %row : !v, !row) outs(%v : !v)
  // CHECK-NEXT: pto.tcolexpandadd ins(%v, %row : {{.*}}) outs(%v : {{.*}})
  pto.tcolexpandsub ins(%v, %row : !v, !row) outs(%v : !v)
  // CHECK-NEXT: pto.tcolexpandsub ins(%v, %row : {{.*}}) outs(%v : {{.*}})
  pto.tcolexpandmul ins(%v, %row : !v, !row) outs(%v : !v)
  // CHECK-NEXT: pto.tcolexpandmul ins(%v, %row : {{.*}}) outs(%v : {{.*}})
  pto.tcolexpanddiv ins(%v, %row : !v, !row) outs(%v : !v)
  // CHECK-NEXT: pto.tcolexpanddiv ins(%v, %row : {{.*}}) outs(%v : {{.*}})
  pto.tcolexpandmax ins(%v, %row : !v, !row) outs(%v : !v)
  // CHECK-NEXT: pto.tcolexpandmax ins(%v, %row : {{.*}}) outs(%v : {{.*}})
  pto.tcolexpandmin ins(%v, %row : !v, !row) outs(%v : !v)
  // CHECK-NEXT: pto.tcolexpandmin ins(%v, %row : {{.*}}) outs(%v : {{.*}})
  pto.tcolexpandexpdif ins(%v, %row : !v, !row) outs(%v : !v)
  // CHECK-NEXT: pto.tcolexpandexpdif ins(%v, %row : {{.*}}) outs(%v : {{.*}})
  return
}

// CHECK-LABEL: func.func @select
func.func @select(%v: !v, %mask: !mask, %i: !i, %n: i32, %irow: !irow, %s: f32, %narrow: !narrow) {
  pto.tcmp ins(%v, %v {cmpMode = #pto<cmp lt>} : !v, !v) outs(%mask : !mask)
  // CHECK-NEXT: pto.tcmp ins(%v, %v {cmpMode = #pto<cmp lt>} : {{.*}}) outs(%mask : {{.*}})
  pto.tcmps ins(%i, %n {cmpMode = #pto<cmp eq>} : !i, i32) outs(%mask : !mask)
  // CHECK-NEXT: pto.tcmps ins(%i, %n {cmpMode = #pto<cmp eq>} : {{.*}}, i32) outs(%mask : {{.*}})
  pto.tsel ins(%mask, %v, %v, %irow : !mask, !v, !v, !irow) outs(%v : !v)
  // CHECK-NEXT: pto.tsel ins(%mask, %v, %v, %irow : {{.*}}) outs(%v : {{.*}})
  pto.tsels ins(%mask, %v, %irow, %s : !mask, !v, !irow, f32) outs(%v : !v)
  // CHECK-NEXT: pto.tsels ins(%mask, %v, %irow, %s : {{.*}}, f32) outs(%v : {{.*}})
  pto.tpartadd ins(%v, %narrow : !v, !narrow) outs(%v : !v)
  // CHECK-NEXT: pto.tpartadd ins(%v, %narrow : {{.*}}) outs(%v : {{.*}})
  pto.tpartmul ins(%v, %narrow : !v, !narrow) outs(%v : !v)
  // CHECK-NEXT: pto.tpartmul ins(%v, %narrow : {{.*}}) outs(%v : {{.*}})
  pto.tpartmax ins(%v, %narrow : !v, !narrow) outs(%v : !v)
  // CHECK-NEXT: pto.tpartmax ins(%v, %narrow : {{.*}}) outs(%v : {{.*}})
  pto.tpartmin ins(%v, %narrow : !v, !narrow) outs(%v : !v)
  // CHECK-NEXT: pto.tpartmin ins(%v, %narrow : {{.*}}) outs(%v : {{.*}})
  return
}

// CHECK-LABEL: func.func @convert
func.func @convert(%v: !v, %h: !h, %row: !row, %b: !b, %col: !col) {
  pto.tcvt ins(%v {rmode = #pto<round_mode RINT>} : !v) outs(%h : !h)
  // CHECK-NEXT: pto.tcvt ins(%v {rmode = #pto<round_mode RINT>} : {{.*}}) outs(%h : {{.*}})
  pto.tcvt ins(%h, %row {rmode = #pto<round_mode TRUNC>, sat_mode = #pto<saturation_mode ON>} : !h, !row) outs(%b : !b)
  // CHECK-NEXT: pto.tcvt ins(%h, %row {rmode = #pto<round_mode TRUNC>, sat_mode = #pto<saturation_mode ON>} : {{.*}}) outs(%b : {{.*}})
  pto.tquant ins(%v, %col : !v, !col) outs(%b : !b) {quant_type = #pto<quant_type INT8_SYM>}
  // CHECK-NEXT: pto.tquant ins(%v, %col : {{.*}}) outs(%b : {{.*}}) {quant_type = #pto<quant_type INT8_SYM>}
  pto.tdequant ins(%b, %col, %col : !b, !col, !col) outs(%v : !v)
  // CHECK-NEXT: pto.tdequant ins(%b, %col, %col : {{.*}}) outs(%v : {{.*}})
  return
}

// CHECK-LABEL: func.func @fill
func.func @fill(%s: f32, %v: !v, %narrow: !narrow, %padded: !padded, %wide: !wide, %n: i32, %irow: !irow) {
  pto.texpands ins(%s : f32) outs(%v : !v)
  // CHECK-NEXT: pto.texpands ins(%s : f32) outs(%v : {{.*}})
  pto.tfillpad ins(%narrow : !narrow) outs(%padded : !padded)
  // CHECK-NEXT: pto.tfillpad ins(%narrow : {{.*}}) outs(%padded : {{.*}})
  pto.tfillpad_inplace ins(%narrow : !narrow) outs(%padded : !padded)
  // CHECK-NEXT: pto.tfillpad_inplace ins(%narrow : {{.*}}) outs(%padded : {{.*}})
  pto.tfillpad_expand ins(%narrow : !narrow) outs(%wide : !wide)
  // CHECK-NEXT: pto.tfillpad_expand ins(%narrow : {{.*}}) outs(%wide : {{.*}})
  pto.tci ins(%n {descending = true} : i32) outs(%irow : !irow)
  // CHECK-NEXT: pto.tci ins(%n {descending = true} : i32) outs(%irow : {{.*}})
  pto.ttri ins(%n {upperOrLower = 1 : i32} : i32) outs(%v : !v)
  // CHECK-NEXT: pto.ttri ins(%n {upperOrLower = 1 : i32} : i32) outs(%v : {{.*}})
  return
}

// CHECK-LABEL: func.func @permute
func.func @permute(%v: !v, %narrow: !narrow, %tall: !tall, %both: !both, %i: !i, %u: !u, %half: !half, %s: f32, %icol: !icol, %gm: !gm) {
  pto.ttrans ins(%v, %narrow : !v, !narrow) outs(%tall : !tall)
  // CHECK-NEXT: pto.ttrans ins(%v, %narrow : {{.*}}) outs(%tall : {{.*}})
  pto.tconcat ins(%v, %v : !v, !v) outs(%both : !both)
  // CHECK-NEXT: pto.tconcat ins(%v, %v : {{.*}}) outs(%both : {{.*}})
  pto.tgather ins(%v, %i, %u : !v, !i, !u) outs(%v : !v)
  // CHECK-NEXT: pto.tgather ins(%v, %i, %u : {{.*}}) outs(%v : {{.*}})
  pto.tgather ins(%v, {maskPattern = #pto.mask_pattern<P0101>} : !v) outs(%half : !half)
  // CHECK-NEXT: pto.tgather ins(%v, {maskPattern = #pto.mask_pattern<P0101>} : {{.*}}) outs(%half : {{.*}})
  pto.tgather ins(%v, %s, %u : !v, f32, !u) outs(%i, %icol : !i, !icol) {cmpMode = #pto<cmp gt>}
  // CHECK-NEXT: pto.tgather ins(%v, %s, %u : {{.*}}, f32, {{.*}}) outs(%i, %icol : {{.*}}) {cmpMode = #pto<cmp gt>}
  pto.tgatherb ins(%v, %u : !v, !u) outs(%v : !v)
  // CHECK-NEXT: pto.tgatherb ins(%v, %u : {{.*}}) outs(%v : {{.*}})
  pto.tscatter ins(%v, %i : !v, !i) outs(%v : !v)
  // CHECK-NEXT: pto.tscatter ins(%v, %i : {{.*}}) outs(%v : {{.*}})
  pto.mgather ins(%gm, %i : !gm, !i) outs(%v : !v) {gatherOob = #pto<gather_oob clamp>}
  // CHECK-NEXT: pto.mgather ins(%gm, %i : {{.*}}) outs(%v : {{.*}}) {gatherOob = #pto<gather_oob clamp>}
  pto.mscatter ins(%v, %i : !v, !i) outs(%gm : !gm) {scatterAtomicOp = #pto<scatter_atomic_op add>}
  // CHECK-NEXT: pto.mscatter ins(%v, %i : {{.*}}) outs(%gm : {{.*}}) {scatterAtomicOp = #pto<scatter_atomic_op add>}
  return
}

// CHECK-LABEL: func.func @sort
func.func @sort(%v: !v, %u: !u, %both: !both, %row: !row, %run: !run, %n: i32, %long: !long, %counts: vector<4xi16>) {
  pto.tsort32 ins(%v, %u : !v, !u) outs(%both : !both)
  // CHECK-NEXT: pto.tsort32 ins(%v, %u : {{.*}}) outs(%both : {{.*}})
  pto.tsort32 ins(%v, %u, %row : !v, !u, !row) outs(%both : !both)
  // CHECK-NEXT: pto.tsort32 ins(%v, %u, %row : {{.*}}) outs(%both : {{.*}})
  pto.tmrgsort ins(%run, %n : !run, i32) outs(%run : !run)
  // CHECK-NEXT: pto.tmrgsort ins(%run, %n : {{.*}}, i32) outs(%run : {{.*}})
  pto.tmrgsort ins(%run, %run, %long {exhausted = false} : !run, !run, !long) outs(%long, %counts : !long, vector<4xi16>)
  // CHECK-NEXT: pto.tmrgsort ins(%run, %run, %long {exhausted = false} : {{.*}}) outs(%long, %counts : {{.*}}, vector<4xi16>)
  return
}

// CHECK-LABEL: func.func @element_access
func.func @element_access(%v: !v, %k: index, %s: f32) {
  pto.tprint ins(%v : !v)
  // CHECK-NEXT: pto.tprint ins(%v : {{.*}})
  pto.tsetval ins(%k, %s : index, f32) outs(%v : !v)
  // CHECK-NEXT: pto.tsetval ins(%k, %s : index, f32) outs(%v : {{.*}})
  return
}

// -----

!v = !pto.tile_buf<vec, 16x64xf32>
!h = !pto.tile_buf<vec, 16x64xf16>
!i = !pto.tile_buf<vec, 16x64xi32>
!u = !pto.tile_buf<vec, 16x64xui32>
!bf = !pto.tile_buf<vec, 16x64xbf16>
!w = !pto.tile_buf<vec, 16x64xui16>
!bcol = !pto.tile_buf<vec, 32x1xui8, valid=16x1, blayout=col_major>
!mask = !pto.tile_buf<vec, 16x32xui8, valid=16x8>
!bins = !pto.tile_buf<vec, 16x256xui32>
!mat = !pto.tile_buf<mat, 16x64xf16, blayout=col_major, slayout=row_major>
!acc = !pto.tile_buf<acc, 16x64xf32, blayout=col_major, slayout=row_major, fractal=1024>
!bias = !pto.tile_buf<bias, 1x64xf32>
!left8 = !pto.tile_buf<left, 16x64xf8E4M3FN, slayout=row_major>
!vector8 = !pto.tile_buf<left, 16x64xf8E4M3FN, valid=1x64, slayout=row_major>
!right8 = !pto.tile_buf<right, 64x64xf8E5M2, slayout=col_major>
!lscale = !pto.tile_buf<scaling, 16x2xf8E8M0FNU, slayout=row_major, fractal=32>
!rscale = !pto.tile_buf<scaling, 2x64xf8E8M0FNU, blayout=col_major, slayout=col_major, fractal=32>

module attributes {pto.target_arch = "a5"} {
  // CHECK-LABEL: func.func @a5
  func.func @a5(%bf: !bf, %i: !i, %mask: !mask, %acc: !acc, %v: !v, %h: !h, %k: index, %mat: !mat, %left8: !left8, %right8: !right8, %lscale: !lscale, %rscale: !rscale, %bias: !bias, %vector8: !vector8, %n: i32, %u: !u, %w: !w, %bcol: !bcol, %bins: !bins) {
    pto.tadd ins(%bf, %bf : !bf, !bf) outs(%bf : !bf)
    // CHECK-NEXT: pto.tadd ins(%bf, %bf : {{.*}}) outs(%bf : {{.*}})
    pto.tcmp ins(%i, %i {cmpMode = #pto<cmp lt>} : !i, !i) outs(%mask : !mask)
    // CHECK-NEXT: pto.tcmp ins(%i, %i {cmpMode = #pto<cmp lt>} : {{.*}}) outs(%mask : {{.*}})
    pto.tmov ins(%acc : !acc) outs(%v : !v)
    // CHECK-NEXT: pto.tmov ins(%acc : {{.*}}) outs(%v : {{.*}})
    pto.tinsert ins(%h, %k, %k : !h, index, index) outs(%mat : !mat)
    // CHECK-NEXT: pto.tinsert ins(%h, %k, %k : {{.*}}, index, index) outs(%mat : {{.*}})
    pto.tmatmul ins(%left8, %right8 : !left8, !right8) outs(%acc : !acc)
    // CHECK-NEXT: pto.tmatmul ins(%left8, %right8 : {{.*}}) outs(%acc : {{.*}})
    pto.tmatmul.mx ins(%left8, %lscale, %right8, %rscale : !left8, !lscale, !right8, !rscale) outs(%acc : !acc)
    // CHECK-NEXT: pto.tmatmul.mx ins(%left8, %lscale, %right8, %rscale : {{.*}}) outs(%acc : {{.*}})
    pto.tmatmul.mx.acc ins(%acc, %left8, %lscale, %right8, %rscale : !acc, !left8, !lscale, !right8, !rscale) outs(%acc : !acc)
    // CHECK-NEXT: pto.tmatmul.mx.acc ins(%acc, %left8, %lscale, %right8, %rscale : {{.*}}) outs(%acc : {{.*}})
    pto.tmatmul.mx.bias ins(%left8, %lscale, %right8, %rscale, %bias : !left8, !lscale, !right8, !rscale, !bias) outs(%acc : !acc)
    // CHECK-NEXT: pto.tmatmul.mx.bias ins(%left8, %lscale, %right8, %rscale, %bias : {{.*}}) outs(%acc : {{.*}})
    pto.tgemv.mx ins(%vector8, %lscale, %right8, %rscale : !vector8, !lscale, !right8, !rscale) outs(%acc : !acc)
    // CHECK-NEXT: pto.tgemv.mx ins(%vector8, %lscale, %right8, %rscale : {{.*}}) outs(%acc : {{.*}})
    pto.tgemv.mx.acc ins(%acc, %vector8, %lscale, %right8, %rscale : !acc, !vector8, !lscale, !right8, !rscale) outs(%acc : !acc)
    // CHECK-NEXT: pto.tgemv.mx.acc ins(%acc, %vector8, %lscale, %right8, %rscale : {{.*}}) outs(%acc : {{.*}})
    pto.tgemv.mx.bias ins(%vector8, %lscale, %right8, %rscale, %bias : !vector8, !lscale, !right8, !rscale, !bias) outs(%acc : !acc)
    // CHECK-NEXT: pto.tgemv.mx.bias ins(%vector8, %lscale, %right8, %rscale, %bias : {{.*}}) outs(%acc : {{.*}})
    pto.trandom ins(%n, %n, %n, %n, %n, %n {rounds = 7 : i32} : i32, i32, i32, i32, i32, i32) outs(%u : !u)
    // CHECK-NEXT: pto.trandom ins(%n, %n, %n, %n, %n, %n {rounds = 7 : i32} : i32, i32, i32, i32, i32, i32) outs(%u : {{.*}})
    pto.thistogram ins(%w, %bcol : !w, !bcol) outs(%bins : !bins) {isMSB = false}
    // CHECK-NEXT: pto.thistogram ins(%w, %bcol : {{.*}}) outs(%bins : {{.*}}) {isMSB = false}
    pto.tpack ins(%i : !i) outs(%w : !w)
    // CHECK-NEXT: pto.tpack ins(%i : {{.*}}) outs(%w : {{.*}})
    pto.tget_scale_addr ins(%left8 : !left8) outs(%lscale : !lscale)
    // CHECK-NEXT: pto.tget_scale_addr ins(%left8 : {{.*}}) outs(%lscale : {{.*}})
    return
  }
}
