// Saved by 0.1. It may not change: it stands for what users have saved.
builtin.module attributes {pto.target_arch = "a2a3", pypto.target = {preset = "a2a3", cube_cores = 2 : i64, vector_cores = 4 : i64}, pypto.options = {swizzle = false}} {
  func.func @rows_vector0(%out_dim0: index, %x_dim0: index, %x: !pto.ptr<f32>, %out: !pto.ptr<f32>) attributes {pypto.arg_names = ["out_dim0", "x_dim0", "x", "out"], pto.kernel_kind = #pto.kernel_kind<vector>} {
    %at1536 = arith.constant 1536 : i64
    %at1024 = arith.constant 1024 : i64
    %at512 = arith.constant 512 : i64
    %at3328 = arith.constant 3328 : i64
    %at2048 = arith.constant 2048 : i64
    %at2560 = arith.constant 2560 : i64
    %at3072 = arith.constant 3072 : i64
    %at0 = arith.constant 0 : i64
    %c1 = arith.constant 1 : index
    %0 = arith.minsi %c1, %out_dim0 : index
    %1 = arith.minsi %0, %x_dim0 : index
    %2 = arith.cmpi sge, %1, %c1 : index
    %3 = arith.minsi %out_dim0, %x_dim0 : index
    %c7 = arith.constant 7 : index
    %4 = arith.addi %3, %c7 : index
    %c8 = arith.constant 8 : index
    %5 = arith.divsi %4, %c8 : index
    %c4 = arith.constant 4 : index
    %6 = arith.minsi %x_dim0, %out_dim0 : index
    %7 = arith.addi %6, %c7 : index
    %8 = arith.divsi %7, %c8 : index
    %9 = arith.minsi %c4, %8 : index
    %10 = arith.maxsi %c1, %9 : index
    %c16 = arith.constant 16 : index
    %11 = pto.make_tensor_view %x, shape = [%3, %c16], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
    %c0 = arith.constant 0 : index
    %12 = arith.constant 0.000000e+00 : f32
    %13 = arith.constant 1.000000e+00 : f32
    %14 = arith.constant 2.000000e+00 : f32
    %15 = pto.make_tensor_view %out, shape = [%3, %c16], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
    %16 = pto.get_block_idx
    %17 = arith.index_cast %16 : i64 to index
    pto.set_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID0>]
    pto.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
    pto.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID1>]
    scf.if %2 {
      %18 = arith.constant 2 : index
      %19 = arith.muli %10, %18 : index
      %20 = pto.alloc_tile addr = %at2048 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>
      %21 = pto.alloc_tile addr = %at2560 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>
      %22 = pto.alloc_tile addr = %at3328 : !pto.tile_buf<loc=vec, dtype=ui32, rows=1, cols=16, v_row=1, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>
      %23 = pto.alloc_tile addr = %at2048 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>
      %24 = pto.alloc_tile addr = %at2560 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>
      %25 = pto.alloc_tile addr = %at3328 : !pto.tile_buf<loc=vec, dtype=ui32, rows=1, cols=16, v_row=1, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>
      scf.for %26 = %17 to %5 step %19 {
        %27 = arith.muli %26, %c8 : index
        %28 = arith.subi %3, %27 : index
        %29 = arith.minsi %c8, %28 : index
        %30 = pto.partition_view %11, offsets = [%27, %c0], sizes = [%29, %c16] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<?x16xf32>
        %31 = pto.alloc_tile addr = %at0 valid_row = %29 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>
        pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID1>]
        pto.tload ins(%30 : !pto.partition_tensor_view<?x16xf32>) outs(%31 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>) {pypto.copy = 0 : i64}
        pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
        %32 = pto.alloc_tile addr = %at3072 valid_row = %29 : !pto.tile_buf<loc=vec, dtype=ui8, rows=8, cols=32, v_row=?, v_col=2, blayout=row_major, slayout=none_box, fractal=512, pad=0>
        pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
        pto.barrier <PIPE_V>
        pto.tcmps ins(%31, %12 {cmpMode = #pto<cmp gt>} : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>, f32) outs(%32 : !pto.tile_buf<loc=vec, dtype=ui8, rows=8, cols=32, v_row=?, v_col=2, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
        %33 = pto.alloc_tile addr = %at2560 valid_col = %29 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=8, v_row=1, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
        %34 = pto.treshape %33 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=8, v_row=1, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0> -> !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=1, v_row=?, v_col=1, blayout=col_major, slayout=none_box, fractal=512, pad=0>
        pto.trowmax ins(%31, %20 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>, !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%34 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=1, v_row=?, v_col=1, blayout=col_major, slayout=none_box, fractal=512, pad=0>)
        %35 = pto.treshape %33 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=8, v_row=1, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0> -> !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=1, v_row=?, v_col=1, blayout=col_major, slayout=none_box, fractal=512, pad=0>
        %36 = pto.alloc_tile addr = %at2048 valid_row = %29 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>
        pto.barrier <PIPE_V>
        pto.trowexpandsub ins(%31, %35 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>, !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=1, v_row=?, v_col=1, blayout=col_major, slayout=none_box, fractal=512, pad=0>) outs(%36 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
        %37 = pto.alloc_tile addr = %at2048 valid_row = %29 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>
        pto.barrier <PIPE_V>
        pto.texp ins(%36 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%37 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
        %38 = pto.alloc_tile addr = %at3328 valid_col = %29 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=8, v_row=1, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
        %39 = pto.treshape %38 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=8, v_row=1, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0> -> !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=1, v_row=?, v_col=1, blayout=col_major, slayout=none_box, fractal=512, pad=0>
        pto.barrier <PIPE_V>
        pto.trowsum ins(%37, %21 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>, !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%39 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=1, v_row=?, v_col=1, blayout=col_major, slayout=none_box, fractal=512, pad=0>)
        %40 = pto.alloc_tile addr = %at3328 valid_col = %29 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=8, v_row=1, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
        pto.barrier <PIPE_V>
        pto.tdivs ins(%13, %38 : f32, !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=8, v_row=1, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%40 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=8, v_row=1, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
        %41 = pto.treshape %40 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=8, v_row=1, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0> -> !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=1, v_row=?, v_col=1, blayout=col_major, slayout=none_box, fractal=512, pad=0>
        %42 = pto.alloc_tile addr = %at2048 valid_row = %29 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>
        pto.barrier <PIPE_V>
        pto.trowexpandmul ins(%37, %41 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>, !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=1, v_row=?, v_col=1, blayout=col_major, slayout=none_box, fractal=512, pad=0>) outs(%42 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
        %43 = pto.alloc_tile addr = %at2560 valid_row = %29 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>
        pto.tmuls ins(%31, %14 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>, f32) outs(%43 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
        pto.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID1>]
        %44 = pto.alloc_tile addr = %at512 valid_row = %29 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>
        pto.wait_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID0>]
        pto.barrier <PIPE_V>
        pto.tsel ins(%32, %42, %43, %22 : !pto.tile_buf<loc=vec, dtype=ui8, rows=8, cols=32, v_row=?, v_col=2, blayout=row_major, slayout=none_box, fractal=512, pad=0>, !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>, !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>, !pto.tile_buf<loc=vec, dtype=ui32, rows=1, cols=16, v_row=1, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%44 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
        pto.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
        %45 = pto.partition_view %15, offsets = [%27, %c0], sizes = [%29, %c16] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<?x16xf32>
        pto.wait_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
        pto.tstore ins(%44 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%45 : !pto.partition_tensor_view<?x16xf32>) {pypto.copy = 0 : i64}
        pto.set_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID0>]
        %46 = arith.addi %26, %10 : index
        %47 = arith.cmpi slt, %46, %5 : index
        scf.if %47 {
          %48 = arith.muli %46, %c8 : index
          %49 = arith.subi %3, %48 : index
          %50 = arith.minsi %c8, %49 : index
          %51 = pto.partition_view %11, offsets = [%48, %c0], sizes = [%50, %c16] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<?x16xf32>
          %52 = pto.alloc_tile addr = %at1024 valid_row = %50 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>
          pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
          pto.tload ins(%51 : !pto.partition_tensor_view<?x16xf32>) outs(%52 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
          pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID1>]
          %53 = pto.alloc_tile addr = %at3072 valid_row = %50 : !pto.tile_buf<loc=vec, dtype=ui8, rows=8, cols=32, v_row=?, v_col=2, blayout=row_major, slayout=none_box, fractal=512, pad=0>
          pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID1>]
          pto.barrier <PIPE_V>
          pto.tcmps ins(%52, %12 {cmpMode = #pto<cmp gt>} : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>, f32) outs(%53 : !pto.tile_buf<loc=vec, dtype=ui8, rows=8, cols=32, v_row=?, v_col=2, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
          %54 = pto.alloc_tile addr = %at2560 valid_col = %50 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=8, v_row=1, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
          %55 = pto.treshape %54 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=8, v_row=1, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0> -> !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=1, v_row=?, v_col=1, blayout=col_major, slayout=none_box, fractal=512, pad=0>
          pto.trowmax ins(%52, %23 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>, !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%55 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=1, v_row=?, v_col=1, blayout=col_major, slayout=none_box, fractal=512, pad=0>)
          %56 = pto.treshape %54 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=8, v_row=1, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0> -> !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=1, v_row=?, v_col=1, blayout=col_major, slayout=none_box, fractal=512, pad=0>
          %57 = pto.alloc_tile addr = %at2048 valid_row = %50 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>
          pto.barrier <PIPE_V>
          pto.trowexpandsub ins(%52, %56 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>, !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=1, v_row=?, v_col=1, blayout=col_major, slayout=none_box, fractal=512, pad=0>) outs(%57 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
          %58 = pto.alloc_tile addr = %at2048 valid_row = %50 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>
          pto.barrier <PIPE_V>
          pto.texp ins(%57 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%58 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
          %59 = pto.alloc_tile addr = %at3328 valid_col = %50 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=8, v_row=1, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
          %60 = pto.treshape %59 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=8, v_row=1, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0> -> !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=1, v_row=?, v_col=1, blayout=col_major, slayout=none_box, fractal=512, pad=0>
          pto.barrier <PIPE_V>
          pto.trowsum ins(%58, %24 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>, !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%60 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=1, v_row=?, v_col=1, blayout=col_major, slayout=none_box, fractal=512, pad=0>)
          %61 = pto.alloc_tile addr = %at3328 valid_col = %50 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=8, v_row=1, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
          pto.barrier <PIPE_V>
          pto.tdivs ins(%13, %59 : f32, !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=8, v_row=1, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%61 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=8, v_row=1, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
          %62 = pto.treshape %61 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=8, v_row=1, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0> -> !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=1, v_row=?, v_col=1, blayout=col_major, slayout=none_box, fractal=512, pad=0>
          %63 = pto.alloc_tile addr = %at2048 valid_row = %50 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>
          pto.barrier <PIPE_V>
          pto.trowexpandmul ins(%58, %62 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>, !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=1, v_row=?, v_col=1, blayout=col_major, slayout=none_box, fractal=512, pad=0>) outs(%63 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
          %64 = pto.alloc_tile addr = %at2560 valid_row = %50 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>
          pto.tmuls ins(%52, %14 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>, f32) outs(%64 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
          pto.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
          %65 = pto.alloc_tile addr = %at1536 valid_row = %50 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>
          pto.wait_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID0>]
          pto.barrier <PIPE_V>
          pto.tsel ins(%53, %63, %64, %25 : !pto.tile_buf<loc=vec, dtype=ui8, rows=8, cols=32, v_row=?, v_col=2, blayout=row_major, slayout=none_box, fractal=512, pad=0>, !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>, !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>, !pto.tile_buf<loc=vec, dtype=ui32, rows=1, cols=16, v_row=1, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%65 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
          pto.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
          %66 = pto.partition_view %15, offsets = [%48, %c0], sizes = [%50, %c16] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<?x16xf32>
          pto.wait_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
          pto.tstore ins(%65 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=?, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%66 : !pto.partition_tensor_view<?x16xf32>)
          pto.set_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID0>]
        }{pypto.copy = 1 : i64}
      } {pypto.independent, pypto.slots = 2 : i64}
    }
    pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID1>]
    pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
    pto.wait_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID0>]
    func.return
  }
  func.func @rows_vector1(%picks: !pto.ptr<i32>, %x_dim0: index, %x: !pto.ptr<f32>, %workspace: !pto.ptr<f32>, %workspace_1: !pto.ptr<f32>, %workspace_2: !pto.ptr<f32>, %0: !pto.ptr<f32>, %1: !pto.ptr<f32>) attributes {pypto.arg_names = ["picks", "x_dim0", "x", "workspace", "workspace", "workspace", "the result", "the result"], pto.kernel_kind = #pto.kernel_kind<vector>} {
    %at13824 = arith.constant 13824 : i64
    %at13312 = arith.constant 13312 : i64
    %at12800 = arith.constant 12800 : i64
    %at0 = arith.constant 0 : i64
    %at3072 = arith.constant 3072 : i64
    %at2048 = arith.constant 2048 : i64
    %at14592 = arith.constant 14592 : i64
    %at12288 = arith.constant 12288 : i64
    %at11776 = arith.constant 11776 : i64
    %at11264 = arith.constant 11264 : i64
    %at10752 = arith.constant 10752 : i64
    %at10240 = arith.constant 10240 : i64
    %at9728 = arith.constant 9728 : i64
    %at9216 = arith.constant 9216 : i64
    %at8704 = arith.constant 8704 : i64
    %at8192 = arith.constant 8192 : i64
    %at7680 = arith.constant 7680 : i64
    %at7168 = arith.constant 7168 : i64
    %at6656 = arith.constant 6656 : i64
    %at6144 = arith.constant 6144 : i64
    %at5632 = arith.constant 5632 : i64
    %at5120 = arith.constant 5120 : i64
    %at4608 = arith.constant 4608 : i64
    %at4096 = arith.constant 4096 : i64
    %at14912 = arith.constant 14912 : i64
    %at14848 = arith.constant 14848 : i64
    %at14784 = arith.constant 14784 : i64
    %at14720 = arith.constant 14720 : i64
    %at14336 = arith.constant 14336 : i64
    %c0 = arith.constant 0 : index
    %c8 = arith.constant 8 : index
    %c1 = arith.constant 1 : index
    %c16 = arith.constant 16 : index
    %2 = pto.make_tensor_view %workspace, shape = [%c8, %c16], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
    %3 = pto.make_tensor_view %workspace_1, shape = [%c8, %c16], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
    %c2 = arith.constant 2 : index
    %4 = arith.constant 0 : i32
    %5 = pto.make_tensor_view %0, shape = [%c16, %c8], strides = [%c8, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
    %c128 = arith.constant 128 : index
    %6 = pto.make_tensor_view %workspace_1, shape = [%c1, %c128], strides = [%c128, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
    %7 = pto.addptr %0, %c128 : !pto.ptr<f32> -> !pto.ptr<f32>
    %8 = pto.make_tensor_view %7, shape = [%c1, %c128], strides = [%c128, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
    %9 = pto.make_tensor_view %1, shape = [%c8, %c2], strides = [%c2, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
    %10 = pto.alloc_tile addr = %at14336 {pypto.name = "workspace"} : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=8, v_row=8, v_col=8, blayout=row_major, slayout=none_box, fractal=512, pad=0>
    %11 = arith.constant 2 : index
    %12 = arith.constant 3 : index
    %13 = arith.constant 4 : index
    %14 = pto.alloc_tile addr = %at14720 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=16, v_row=1, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>
    %15 = pto.alloc_tile addr = %at14784 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=16, v_row=1, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>
    %16 = pto.alloc_tile addr = %at14848 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=16, v_row=1, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>
    %17 = pto.alloc_tile addr = %at14912 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=16, v_row=1, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>
    pto.set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID0>]
    pto.set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID1>]
    pto.set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID2>]
    pto.set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID3>]
    scf.for %18 = %c0 to %c8 step %13 {
      %19 = pto.load_scalar %picks[%18] {pypto.copy = 0 : i64} : !pto.ptr<i32> -> i32
      %20 = arith.index_cast %19 : i32 to index
      pypto.check_range %20 size %c1 in %x_dim0 of "axis 0 of 'x'"
      %21 = arith.muli %20, %c16 : index
      %22 = pto.addptr %x, %21 : !pto.ptr<f32> -> !pto.ptr<f32>
      %23 = pto.make_tensor_view %22, shape = [%c1, %c16], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      %24 = pto.partition_view %23, offsets = [%c0, %c0], sizes = [%c1, %c16] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<1x16xf32>
      pto.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID3>]
      pto.tload ins(%24 : !pto.partition_tensor_view<1x16xf32>) outs(%14 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=16, v_row=1, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>) {pypto.copy = 0 : i64}
      pto.set_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID0>]
      %25 = arith.muli %18, %c16 : index
      %26 = pto.addptr %workspace, %25 : !pto.ptr<f32> -> !pto.ptr<f32>
      %27 = pto.make_tensor_view %26, shape = [%c1, %c16], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      %28 = pto.partition_view %27, offsets = [%c0, %c0], sizes = [%c1, %c16] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<1x16xf32>
      pto.wait_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID0>]
      pto.tstore ins(%14 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=16, v_row=1, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%28 : !pto.partition_tensor_view<1x16xf32>) {pypto.copy = 0 : i64}
      pto.set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID3>]
      %29 = arith.addi %18, %c1 : index
      %30 = pto.load_scalar %picks[%29] {pypto.copy = 1 : i64} : !pto.ptr<i32> -> i32
      %31 = arith.index_cast %30 : i32 to index
      pypto.check_range %31 size %c1 in %x_dim0 of "axis 0 of 'x'"
      %32 = arith.muli %31, %c16 : index
      %33 = pto.addptr %x, %32 : !pto.ptr<f32> -> !pto.ptr<f32>
      %34 = pto.make_tensor_view %33, shape = [%c1, %c16], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      %35 = pto.partition_view %34, offsets = [%c0, %c0], sizes = [%c1, %c16] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<1x16xf32>
      pto.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID2>]
      pto.tload ins(%35 : !pto.partition_tensor_view<1x16xf32>) outs(%15 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=16, v_row=1, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>) {pypto.copy = 1 : i64}
      pto.set_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID1>]
      %36 = arith.muli %29, %c16 : index
      %37 = pto.addptr %workspace, %36 : !pto.ptr<f32> -> !pto.ptr<f32>
      %38 = pto.make_tensor_view %37, shape = [%c1, %c16], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      %39 = pto.partition_view %38, offsets = [%c0, %c0], sizes = [%c1, %c16] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<1x16xf32>
      pto.wait_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID1>]
      pto.tstore ins(%15 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=16, v_row=1, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%39 : !pto.partition_tensor_view<1x16xf32>) {pypto.copy = 1 : i64}
      pto.set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID2>]
      %40 = arith.addi %18, %11 : index
      %41 = pto.load_scalar %picks[%40] {pypto.copy = 2 : i64} : !pto.ptr<i32> -> i32
      %42 = arith.index_cast %41 : i32 to index
      pypto.check_range %42 size %c1 in %x_dim0 of "axis 0 of 'x'"
      %43 = arith.muli %42, %c16 : index
      %44 = pto.addptr %x, %43 : !pto.ptr<f32> -> !pto.ptr<f32>
      %45 = pto.make_tensor_view %44, shape = [%c1, %c16], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      %46 = pto.partition_view %45, offsets = [%c0, %c0], sizes = [%c1, %c16] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<1x16xf32>
      pto.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID1>]
      pto.tload ins(%46 : !pto.partition_tensor_view<1x16xf32>) outs(%16 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=16, v_row=1, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>) {pypto.copy = 2 : i64}
      pto.set_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID2>]
      %47 = arith.muli %40, %c16 : index
      %48 = pto.addptr %workspace, %47 : !pto.ptr<f32> -> !pto.ptr<f32>
      %49 = pto.make_tensor_view %48, shape = [%c1, %c16], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      %50 = pto.partition_view %49, offsets = [%c0, %c0], sizes = [%c1, %c16] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<1x16xf32>
      pto.wait_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID2>]
      pto.tstore ins(%16 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=16, v_row=1, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%50 : !pto.partition_tensor_view<1x16xf32>) {pypto.copy = 2 : i64}
      pto.set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID1>]
      %51 = arith.addi %18, %12 : index
      %52 = pto.load_scalar %picks[%51] {pypto.copy = 3 : i64} : !pto.ptr<i32> -> i32
      %53 = arith.index_cast %52 : i32 to index
      pypto.check_range %53 size %c1 in %x_dim0 of "axis 0 of 'x'"
      %54 = arith.muli %53, %c16 : index
      %55 = pto.addptr %x, %54 : !pto.ptr<f32> -> !pto.ptr<f32>
      %56 = pto.make_tensor_view %55, shape = [%c1, %c16], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      %57 = pto.partition_view %56, offsets = [%c0, %c0], sizes = [%c1, %c16] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<1x16xf32>
      pto.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID0>]
      pto.tload ins(%57 : !pto.partition_tensor_view<1x16xf32>) outs(%17 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=16, v_row=1, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>) {pypto.copy = 3 : i64}
      pto.set_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID3>]
      %58 = arith.muli %51, %c16 : index
      %59 = pto.addptr %workspace, %58 : !pto.ptr<f32> -> !pto.ptr<f32>
      %60 = pto.make_tensor_view %59, shape = [%c1, %c16], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      %61 = pto.partition_view %60, offsets = [%c0, %c0], sizes = [%c1, %c16] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<1x16xf32>
      pto.wait_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID3>]
      pto.tstore ins(%17 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=16, v_row=1, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%61 : !pto.partition_tensor_view<1x16xf32>) {pypto.copy = 3 : i64}
      pto.set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID0>]
    } {pypto.independent, pypto.slots = 4 : i64}
    pto.set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID4>]
    %62 = pto.partition_view %2, offsets = [%c0, %c0], sizes = [%c8, %c16] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<8x16xf32>
    %63 = pto.alloc_tile addr = %at4096 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>
    pto.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID4>]
    pto.tload ins(%62 : !pto.partition_tensor_view<8x16xf32>) outs(%63 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
    pto.set_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID0>]
    %64 = pto.partition_view %3, offsets = [%c0, %c0], sizes = [%c8, %c16] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<8x16xf32>
    pto.wait_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID0>]
    pto.tstore ins(%63 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%64 : !pto.partition_tensor_view<8x16xf32>)
    pto.set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID4>]
    %65 = arith.constant 2 : index
    scf.for %66 = %c0 to %c2 step %65 {
      %67 = arith.muli %c0, %c2 : index
      %68 = arith.shli %c1, %67 : index
      %69 = arith.maxsi %c1, %68 : index
      %70 = arith.minsi %c16, %69 : index
      %71 = pto.make_tensor_view %workspace_1, shape = [%c8, %70], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      %72 = pto.partition_view %71, offsets = [%c0, %c0], sizes = [%c8, %70] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<8x?xf32>
      %73 = pto.alloc_tile addr = %at4608 valid_col = %70 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
      pto.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID4>]
      pto.tload ins(%72 : !pto.partition_tensor_view<8x?xf32>) outs(%73 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
      pto.set_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID0>]
      %74 = pto.make_tensor_view %workspace_2, shape = [%c8, %70], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      %75 = pto.partition_view %74, offsets = [%c0, %c0], sizes = [%c8, %70] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<8x?xf32>
      pto.wait_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID0>]
      pto.tstore ins(%73 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%75 : !pto.partition_tensor_view<8x?xf32>)
      pto.set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID4>]
      %76 = arith.subi %c16, %70 : index
      %77 = arith.minsi %c1, %76 : index
      %78 = arith.cmpi sge, %77, %c1 : index
      %79 = pto.make_tensor_view %workspace_1, shape = [%c8, %76], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      %80 = pto.addptr %workspace_1, %70 : !pto.ptr<f32> -> !pto.ptr<f32>
      %81 = pto.make_tensor_view %80, shape = [%c8, %76], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      %82 = pto.addptr %workspace_2, %70 : !pto.ptr<f32> -> !pto.ptr<f32>
      %83 = pto.make_tensor_view %82, shape = [%c8, %76], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      scf.if %78 {
        %84 = pto.partition_view %79, offsets = [%c0, %c0], sizes = [%c8, %76] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<8x?xf32>
        %85 = pto.alloc_tile addr = %at5120 valid_col = %76 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
        pto.tload ins(%84 : !pto.partition_tensor_view<8x?xf32>) outs(%85 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
        %86 = pto.partition_view %81, offsets = [%c0, %c0], sizes = [%c8, %76] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<8x?xf32>
        %87 = pto.alloc_tile addr = %at5632 valid_col = %76 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
        pto.tload ins(%86 : !pto.partition_tensor_view<8x?xf32>) outs(%87 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
        pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
        %88 = pto.alloc_tile addr = %at6144 valid_col = %76 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
        pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
        pto.tadd ins(%85, %87 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>, !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%88 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
        pto.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
        %89 = pto.partition_view %83, offsets = [%c0, %c0], sizes = [%c8, %76] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<8x?xf32>
        pto.wait_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
        pto.tstore ins(%88 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%89 : !pto.partition_tensor_view<8x?xf32>)
        pto.set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID5>]
        pto.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID5>]
      }
      %90 = arith.muli %69, %c2 : index
      %91 = arith.minsi %c16, %90 : index
      %92 = pto.make_tensor_view %workspace_2, shape = [%c8, %91], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      %93 = pto.partition_view %92, offsets = [%c0, %c0], sizes = [%c8, %91] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<8x?xf32>
      %94 = pto.alloc_tile addr = %at6656 valid_col = %91 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
      pto.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID4>]
      pto.tload ins(%93 : !pto.partition_tensor_view<8x?xf32>) outs(%94 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
      pto.set_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID0>]
      %95 = pto.make_tensor_view %workspace_1, shape = [%c8, %91], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      %96 = pto.partition_view %95, offsets = [%c0, %c0], sizes = [%c8, %91] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<8x?xf32>
      pto.wait_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID0>]
      pto.tstore ins(%94 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%96 : !pto.partition_tensor_view<8x?xf32>)
      pto.set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID4>]
      %97 = arith.subi %c16, %91 : index
      %98 = arith.minsi %c1, %97 : index
      %99 = arith.cmpi sge, %98, %c1 : index
      %100 = pto.make_tensor_view %workspace_2, shape = [%c8, %97], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      %101 = pto.addptr %workspace_2, %91 : !pto.ptr<f32> -> !pto.ptr<f32>
      %102 = pto.make_tensor_view %101, shape = [%c8, %97], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      %103 = pto.addptr %workspace_1, %91 : !pto.ptr<f32> -> !pto.ptr<f32>
      %104 = pto.make_tensor_view %103, shape = [%c8, %97], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      scf.if %99 {
        %105 = pto.partition_view %100, offsets = [%c0, %c0], sizes = [%c8, %97] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<8x?xf32>
        %106 = pto.alloc_tile addr = %at7168 valid_col = %97 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
        pto.tload ins(%105 : !pto.partition_tensor_view<8x?xf32>) outs(%106 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
        %107 = pto.partition_view %102, offsets = [%c0, %c0], sizes = [%c8, %97] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<8x?xf32>
        %108 = pto.alloc_tile addr = %at7680 valid_col = %97 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
        pto.tload ins(%107 : !pto.partition_tensor_view<8x?xf32>) outs(%108 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
        pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
        %109 = pto.alloc_tile addr = %at8192 valid_col = %97 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
        pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
        pto.tadd ins(%106, %108 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>, !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%109 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
        pto.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
        %110 = pto.partition_view %104, offsets = [%c0, %c0], sizes = [%c8, %97] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<8x?xf32>
        pto.wait_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
        pto.tstore ins(%109 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%110 : !pto.partition_tensor_view<8x?xf32>)
        pto.set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID5>]
        pto.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID5>]
      }
      %111 = arith.addi %c0, %c1 : index
      %112 = arith.muli %111, %c2 : index
      %113 = arith.shli %c1, %112 : index
      %114 = arith.maxsi %c1, %113 : index
      %115 = arith.minsi %c16, %114 : index
      %116 = pto.make_tensor_view %workspace_1, shape = [%c8, %115], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      %117 = pto.partition_view %116, offsets = [%c0, %c0], sizes = [%c8, %115] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<8x?xf32>
      %118 = pto.alloc_tile addr = %at8704 valid_col = %115 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
      pto.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID4>]
      pto.tload ins(%117 : !pto.partition_tensor_view<8x?xf32>) outs(%118 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
      pto.set_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID0>]
      %119 = pto.make_tensor_view %workspace_2, shape = [%c8, %115], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      %120 = pto.partition_view %119, offsets = [%c0, %c0], sizes = [%c8, %115] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<8x?xf32>
      pto.wait_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID0>]
      pto.tstore ins(%118 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%120 : !pto.partition_tensor_view<8x?xf32>)
      pto.set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID4>]
      %121 = arith.subi %c16, %115 : index
      %122 = arith.minsi %c1, %121 : index
      %123 = arith.cmpi sge, %122, %c1 : index
      %124 = pto.make_tensor_view %workspace_1, shape = [%c8, %121], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      %125 = pto.addptr %workspace_1, %115 : !pto.ptr<f32> -> !pto.ptr<f32>
      %126 = pto.make_tensor_view %125, shape = [%c8, %121], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      %127 = pto.addptr %workspace_2, %115 : !pto.ptr<f32> -> !pto.ptr<f32>
      %128 = pto.make_tensor_view %127, shape = [%c8, %121], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      scf.if %123 {
        %129 = pto.partition_view %124, offsets = [%c0, %c0], sizes = [%c8, %121] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<8x?xf32>
        %130 = pto.alloc_tile addr = %at9216 valid_col = %121 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
        pto.tload ins(%129 : !pto.partition_tensor_view<8x?xf32>) outs(%130 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
        %131 = pto.partition_view %126, offsets = [%c0, %c0], sizes = [%c8, %121] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<8x?xf32>
        %132 = pto.alloc_tile addr = %at9728 valid_col = %121 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
        pto.tload ins(%131 : !pto.partition_tensor_view<8x?xf32>) outs(%132 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
        pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
        %133 = pto.alloc_tile addr = %at10240 valid_col = %121 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
        pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
        pto.tadd ins(%130, %132 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>, !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%133 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
        pto.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
        %134 = pto.partition_view %128, offsets = [%c0, %c0], sizes = [%c8, %121] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<8x?xf32>
        pto.wait_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
        pto.tstore ins(%133 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%134 : !pto.partition_tensor_view<8x?xf32>)
        pto.set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID5>]
        pto.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID5>]
      }
      %135 = arith.muli %114, %c2 : index
      %136 = arith.minsi %c16, %135 : index
      %137 = pto.make_tensor_view %workspace_2, shape = [%c8, %136], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      %138 = pto.partition_view %137, offsets = [%c0, %c0], sizes = [%c8, %136] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<8x?xf32>
      %139 = pto.alloc_tile addr = %at10752 valid_col = %136 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
      pto.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID4>]
      pto.tload ins(%138 : !pto.partition_tensor_view<8x?xf32>) outs(%139 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
      pto.set_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID0>]
      %140 = pto.make_tensor_view %workspace_1, shape = [%c8, %136], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      %141 = pto.partition_view %140, offsets = [%c0, %c0], sizes = [%c8, %136] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<8x?xf32>
      pto.wait_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID0>]
      pto.tstore ins(%139 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%141 : !pto.partition_tensor_view<8x?xf32>)
      pto.set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID4>]
      %142 = arith.subi %c16, %136 : index
      %143 = arith.minsi %c1, %142 : index
      %144 = arith.cmpi sge, %143, %c1 : index
      %145 = pto.make_tensor_view %workspace_2, shape = [%c8, %142], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      %146 = pto.addptr %workspace_2, %136 : !pto.ptr<f32> -> !pto.ptr<f32>
      %147 = pto.make_tensor_view %146, shape = [%c8, %142], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      %148 = pto.addptr %workspace_1, %136 : !pto.ptr<f32> -> !pto.ptr<f32>
      %149 = pto.make_tensor_view %148, shape = [%c8, %142], strides = [%c16, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      scf.if %144 {
        %150 = pto.partition_view %145, offsets = [%c0, %c0], sizes = [%c8, %142] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<8x?xf32>
        %151 = pto.alloc_tile addr = %at11264 valid_col = %142 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
        pto.tload ins(%150 : !pto.partition_tensor_view<8x?xf32>) outs(%151 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
        %152 = pto.partition_view %147, offsets = [%c0, %c0], sizes = [%c8, %142] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<8x?xf32>
        %153 = pto.alloc_tile addr = %at11776 valid_col = %142 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
        pto.tload ins(%152 : !pto.partition_tensor_view<8x?xf32>) outs(%153 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
        pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
        %154 = pto.alloc_tile addr = %at12288 valid_col = %142 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
        pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
        pto.tadd ins(%151, %153 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>, !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%154 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
        pto.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
        %155 = pto.partition_view %149, offsets = [%c0, %c0], sizes = [%c8, %142] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<8x?xf32>
        pto.wait_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
        pto.tstore ins(%154 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%155 : !pto.partition_tensor_view<8x?xf32>)
        pto.set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID5>]
        pto.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID5>]
      }
    } {pypto.slots = 2 : i64}
    %156 = pto.alloc_tile addr = %at14592 : !pto.tile_buf<loc=vec, dtype=ui32, rows=1, cols=32, v_row=1, v_col=32, blayout=row_major, slayout=none_box, fractal=512, pad=0>
    pto.tci ins(%4 : i32) outs(%156 : !pto.tile_buf<loc=vec, dtype=ui32, rows=1, cols=32, v_row=1, v_col=32, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
    pto.set_flag[<PIPE_S>, <PIPE_V>, <EVENT_ID0>]
    %157 = pto.alloc_tile addr = %at2048 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=32, v_row=8, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>
    pto.tload ins(%62 : !pto.partition_tensor_view<8x16xf32>) outs(%157 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=32, v_row=8, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
    pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
    %158 = pto.alloc_tile addr = %at3072 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=8, v_row=8, v_col=4, blayout=row_major, slayout=none_box, fractal=512, pad=0>
    %159 = pto.alloc_tile addr = %at3072 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=32, v_row=8, v_col=32, blayout=row_major, slayout=none_box, fractal=512, pad=3>
    pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
    pto.tfillpad ins(%157 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=32, v_row=8, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%159 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=32, v_row=8, v_col=32, blayout=row_major, slayout=none_box, fractal=512, pad=3>)
    %160 = pto.alloc_tile addr = %at0 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=64, v_row=8, v_col=64, blayout=row_major, slayout=none_box, fractal=512, pad=0>
    pto.wait_flag[<PIPE_S>, <PIPE_V>, <EVENT_ID0>]
    pto.barrier <PIPE_V>
    pto.tsort32 ins(%159, %156 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=32, v_row=8, v_col=32, blayout=row_major, slayout=none_box, fractal=512, pad=3>, !pto.tile_buf<loc=vec, dtype=ui32, rows=1, cols=32, v_row=1, v_col=32, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%160 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=64, v_row=8, v_col=64, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
    pto.barrier <PIPE_V>
    pto.textract ins(%160, %c0, %c0 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=64, v_row=8, v_col=64, blayout=row_major, slayout=none_box, fractal=512, pad=0>, index, index) outs(%158 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=8, v_row=8, v_col=4, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
    %161 = pto.subview %10[%c0, %c0] sizes [8, 8] : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=8, v_row=8, v_col=8, blayout=row_major, slayout=none_box, fractal=512, pad=0> -> !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=8, v_row=8, v_col=2, blayout=row_major, slayout=none_box, fractal=512, pad=0>
    pto.barrier <PIPE_V>
    pto.tgather ins(%158, {maskPattern = #pto.mask_pattern<P0101>} : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=8, v_row=8, v_col=4, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%161 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=8, v_row=8, v_col=2, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
    %162 = pto.alloc_tile addr = %at12800 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>
    pto.tload ins(%62 : !pto.partition_tensor_view<8x16xf32>) outs(%162 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
    pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID1>]
    %163 = pto.alloc_tile addr = %at13312 : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=8, v_row=16, v_col=8, blayout=row_major, slayout=none_box, fractal=512, pad=0>
    %164 = pto.alloc_tile addr = %at0 : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=16, v_row=16, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>
    pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID1>]
    pto.ttrans ins(%162, %164 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=16, v_row=8, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>, !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=16, v_row=16, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%163 : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=8, v_row=16, v_col=8, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
    pto.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
    %165 = pto.partition_view %5, offsets = [%c0, %c0], sizes = [%c16, %c8] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<16x8xf32>
    pto.wait_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
    pto.tstore ins(%163 : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=8, v_row=16, v_col=8, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%165 : !pto.partition_tensor_view<16x8xf32>)
    %166 = pto.partition_view %6, offsets = [%c0, %c0], sizes = [%c1, %c128] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<1x128xf32>
    %167 = pto.alloc_tile addr = %at13824 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=128, v_row=1, v_col=128, blayout=row_major, slayout=none_box, fractal=512, pad=0>
    pto.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID4>]
    pto.tload ins(%166 : !pto.partition_tensor_view<1x128xf32>) outs(%167 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=128, v_row=1, v_col=128, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
    pto.set_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID0>]
    %168 = pto.partition_view %8, offsets = [%c0, %c0], sizes = [%c1, %c128] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<1x128xf32>
    pto.wait_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID0>]
    pto.tstore ins(%167 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=128, v_row=1, v_col=128, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%168 : !pto.partition_tensor_view<1x128xf32>)
    %169 = pto.subview %10[%c0, %c0] sizes [8, 8] : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=8, v_row=8, v_col=8, blayout=row_major, slayout=none_box, fractal=512, pad=0> -> !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=8, v_row=8, v_col=2, blayout=row_major, slayout=none_box, fractal=512, pad=0>
    %170 = pto.partition_view %9, offsets = [%c0, %c0], sizes = [%c8, %c2] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<8x2xf32>
    pto.tstore ins(%169 : !pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=8, v_row=8, v_col=2, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%170 : !pto.partition_tensor_view<8x2xf32>)
    pto.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID3>]
    pto.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID2>]
    pto.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID1>]
    pto.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID0>]
    func.return
  }
  func.func @rows(%x: memref<?x16xf32>, %picks: memref<8xi32>, %out: memref<?x16xf32>) -> (memref<32x8xf32>, memref<8x2xf32>) attributes {pypto.host, pypto.arg_names = ["x", "picks", "out"]} {
    %c0 = arith.constant 0 : index
    %picks_item = pypto.load %picks[%c0] : memref<8xi32>
    %c1 = arith.constant 1 : index
    %0 = arith.cmpi sge, %picks_item, %c1 : index
    %1 = pypto.dim %x axis 0 : memref<?x16xf32>
    %2 = pypto.dim %out axis 0 : memref<?x16xf32>
    %c7 = arith.constant 7 : index
    %c8 = arith.constant 8 : index
    %3 = pypto.pointer %x : memref<?x16xf32> -> !pto.ptr<f32>
    %4 = pypto.pointer %out : memref<?x16xf32> -> !pto.ptr<f32>
    %c4 = arith.constant 4 : index
    %5 = arith.minsi %1, %2 : index
    %6 = arith.addi %5, %c7 : index
    %7 = arith.divsi %6, %c8 : index
    %8 = arith.minsi %c4, %7 : index
    %9 = arith.maxsi %c1, %8 : index
    scf.if %0 {
      pypto.check_range %c0 size %1 in %2 of "axis 0 of 'out'"
      pypto.launch @rows_vector0[%9] (%2, %1, %3, %4) : index, index, !pto.ptr<f32>, !pto.ptr<f32>
    } else {
    }
    %10 = pypto.alloc : memref<8x16xf32>
    %11 = pypto.alloc : memref<8x16xf32>
    %12 = pypto.alloc : memref<8x16xf32>
    %13 = pypto.alloc {pypto.name = "the result"} : memref<32x8xf32>
    %14 = pypto.alloc {pypto.name = "the result"} : memref<8x2xf32>
    %15 = pypto.pointer %picks : memref<8xi32> -> !pto.ptr<i32>
    %16 = pypto.pointer %10 : memref<8x16xf32> -> !pto.ptr<f32>
    %17 = pypto.pointer %11 : memref<8x16xf32> -> !pto.ptr<f32>
    %18 = pypto.pointer %12 : memref<8x16xf32> -> !pto.ptr<f32>
    %19 = pypto.pointer %13 : memref<32x8xf32> -> !pto.ptr<f32>
    %20 = pypto.pointer %14 : memref<8x2xf32> -> !pto.ptr<f32>
    pypto.launch @rows_vector1[%c1] (%15, %1, %3, %16, %17, %18, %19, %20) : !pto.ptr<i32>, index, !pto.ptr<f32>, !pto.ptr<f32>, !pto.ptr<f32>, !pto.ptr<f32>, !pto.ptr<f32>, !pto.ptr<f32>
    func.return %13, %14 : memref<32x8xf32>, memref<8x2xf32>
  }
}
