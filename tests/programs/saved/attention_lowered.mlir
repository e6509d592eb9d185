// Saved by 0.1. It may not change: it stands for what users have saved.
builtin.module attributes {pto.target_arch = "a2a3", pypto.target = {preset = "a2a3", cube_cores = 2 : i64, vector_cores = 4 : i64}, pypto.options = {swizzle = false}} {
  func.func @attention_mixed0(%total: !pto.ptr<f32>, %q: !pto.ptr<f16>, %workspace: !pto.ptr<f32>, %workspace_1: !pto.ptr<f16>, %k: !pto.ptr<f16>, %v: !pto.ptr<f16>, %out: !pto.ptr<f32>) attributes {pypto.arg_names = ["total", "q", "workspace", "workspace", "k", "v", "out"]} {
    %at14336 = arith.constant 14336 : i64
    %at22656 = arith.constant 22656 : i64
    %at22592 = arith.constant 22592 : i64
    %at18432 = arith.constant 18432 : i64
    %at22528 = arith.constant 22528 : i64
    %at20480 = arith.constant 20480 : i64
    %at12288 = arith.constant 12288 : i64
    %at4096 = arith.constant 4096 : i64
    %at16384 = arith.constant 16384 : i64
    %at0 = arith.constant 0 : i64
    %at8192 = arith.constant 8192 : i64
    %at24576 = arith.constant 24576 : i64
    %c1024 = arith.constant 1024 : index
    %c32 = arith.constant 32 : index
    %c1 = arith.constant 1 : index
    %c6144 = arith.constant 6144 : index
    %c0 = arith.constant 0 : index
    %c288 = arith.constant 288 : index
    %c64 = arith.constant 64 : index
    %c128 = arith.constant 128 : index
    %c160 = arith.constant 160 : index
    %c2048 = arith.constant 2048 : index
    %0 = arith.constant -128 : index
    %1 = arith.constant -127 : index
    %c512 = arith.constant 512 : index
    %2 = arith.constant 0.000000e+00 : f32
    %c16 = arith.constant 16 : index
    pto.section.cube {
      %3 = pto.get_block_idx
      %4 = arith.index_cast %3 : i64 to index
      %5 = arith.muli %4, %c1024 : index
      %6 = pto.addptr %total, %5 {pypto.private} : !pto.ptr<f32> -> !pto.ptr<f32>
      pto.set_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID0>]
      pto.set_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID1>]
      pto.set_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID2>]
      pto.set_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID3>]
      pto.sync.wait <PIPE_S>, 0 {pypto.answers = array<i32: 2>}
      pto.sync.wait <PIPE_S>, 1 {pypto.answers = array<i32: 2>}
      %7 = pto.addptr %q, %5 : !pto.ptr<f16> -> !pto.ptr<f16>
      %8 = pto.make_tensor_view %7, shape = [%c32, %c32], strides = [%c32, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf16>
      %9 = arith.muli %4, %c6144 : index
      %10 = pto.addptr %workspace, %9 {pypto.private, pypto.handed_over} : !pto.ptr<f32> -> !pto.ptr<f32>
      %11 = pto.addptr %workspace_1, %9 {pypto.private, pypto.handed_over} : !pto.ptr<f16> -> !pto.ptr<f16>
      %12 = pto.make_tensor_view %6, shape = [%c32, %c32], strides = [%c32, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      %13 = pto.alloc_tile addr = %at24576 : !pto.tile_buf<loc=mat, dtype=f16, rows=32, cols=32, v_row=32, v_col=32, blayout=col_major, slayout=row_major, fractal=512, pad=0>
      %14 = pto.partition_view %8, offsets = [%c0, %c0], sizes = [%c32, %c32] : !pto.tensor_view<?x?xf16> -> !pto.partition_tensor_view<32x32xf16>
      pto.tload ins(%14 : !pto.partition_tensor_view<32x32xf16>) outs(%13 : !pto.tile_buf<loc=mat, dtype=f16, rows=32, cols=32, v_row=32, v_col=32, blayout=col_major, slayout=row_major, fractal=512, pad=0>)
      pto.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID0>]
      %15 = pto.alloc_tile addr = %at8192 : !pto.tile_buf<loc=left, dtype=f16, rows=32, cols=32, v_row=32, v_col=32, blayout=row_major, slayout=row_major, fractal=512, pad=0>
      pto.wait_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID0>]
      pto.textract ins(%13, %c0, %c0 : !pto.tile_buf<loc=mat, dtype=f16, rows=32, cols=32, v_row=32, v_col=32, blayout=col_major, slayout=row_major, fractal=512, pad=0>, index, index) outs(%15 : !pto.tile_buf<loc=left, dtype=f16, rows=32, cols=32, v_row=32, v_col=32, blayout=row_major, slayout=row_major, fractal=512, pad=0>)
      pto.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID0>]
      pto.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID1>]
      pto.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID2>]
      pto.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID3>]
      pto.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID4>]
      pto.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID5>]
      %16 = pto.partition_view %12, offsets = [%c0, %c0], sizes = [%c32, %c32] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<32x32xf32>
      %17 = arith.constant 128 : index
      %18 = pto.alloc_tile addr = %at16384 : !pto.tile_buf<loc=acc, dtype=f32, rows=32, cols=32, v_row=32, v_col=32, blayout=col_major, slayout=row_major, fractal=1024, pad=0>
      %19 = pto.alloc_tile addr = %at20480 : !pto.tile_buf<loc=acc, dtype=f32, rows=32, cols=32, v_row=32, v_col=32, blayout=col_major, slayout=row_major, fractal=1024, pad=0>
      scf.for %20 = %c0 to %c288 step %17 {
        %21 = arith.minsi %c128, %20 : index
        %22 = arith.addi %21, %c1 : index
        scf.for %23 = %20 to %22 step %c64 {
          %24 = arith.subi %c160, %23 : index
          %25 = arith.minsi %c64, %24 : index
          %26 = arith.muli %23, %c32 : index
          %27 = pto.addptr %k, %26 : !pto.ptr<f16> -> !pto.ptr<f16>
          %28 = pto.make_tensor_view %27, shape = [%c32, %25], strides = [%c1, %c32] {layout = #pto.layout<dn>} : !pto.tensor_view<?x?xf16>
          %29 = arith.divsi %23, %c64 : index
          %30 = arith.muli %29, %c2048 : index
          %31 = pto.addptr %10, %30 : !pto.ptr<f32> -> !pto.ptr<f32>
          %32 = pto.make_tensor_view %31, shape = [%c32, %25], strides = [%c64, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
          %33 = pto.alloc_tile addr = %at0 valid_col = %25 : !pto.tile_buf<loc=acc, dtype=f32, rows=32, cols=64, v_row=32, v_col=?, blayout=col_major, slayout=row_major, fractal=1024, pad=0>
          %34 = pto.alloc_tile addr = %at0 valid_col = %25 : !pto.tile_buf<loc=mat, dtype=f16, rows=32, cols=64, v_row=32, v_col=?, blayout=row_major, slayout=col_major, fractal=512, pad=0>
          %35 = pto.partition_view %28, offsets = [%c0, %c0], sizes = [%c32, %25] : !pto.tensor_view<?x?xf16> -> !pto.partition_tensor_view<32x?xf16>
          pto.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID0>]
          pto.tload ins(%35 : !pto.partition_tensor_view<32x?xf16>) outs(%34 : !pto.tile_buf<loc=mat, dtype=f16, rows=32, cols=64, v_row=32, v_col=?, blayout=row_major, slayout=col_major, fractal=512, pad=0>)
          pto.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID0>]
          %36 = pto.alloc_tile addr = %at0 valid_col = %25 : !pto.tile_buf<loc=right, dtype=f16, rows=32, cols=64, v_row=32, v_col=?, blayout=row_major, slayout=col_major, fractal=512, pad=0>
          pto.wait_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID0>]
          pto.wait_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID3>]
          pto.textract ins(%34, %c0, %c0 : !pto.tile_buf<loc=mat, dtype=f16, rows=32, cols=64, v_row=32, v_col=?, blayout=row_major, slayout=col_major, fractal=512, pad=0>, index, index) outs(%36 : !pto.tile_buf<loc=right, dtype=f16, rows=32, cols=64, v_row=32, v_col=?, blayout=row_major, slayout=col_major, fractal=512, pad=0>)
          pto.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID0>]
          pto.set_flag[<PIPE_MTE1>, <PIPE_M>, <EVENT_ID0>]
          pto.wait_flag[<PIPE_MTE1>, <PIPE_M>, <EVENT_ID0>]
          pto.tmatmul ins(%15, %36 : !pto.tile_buf<loc=left, dtype=f16, rows=32, cols=32, v_row=32, v_col=32, blayout=row_major, slayout=row_major, fractal=512, pad=0>, !pto.tile_buf<loc=right, dtype=f16, rows=32, cols=64, v_row=32, v_col=?, blayout=row_major, slayout=col_major, fractal=512, pad=0>) outs(%33 : !pto.tile_buf<loc=acc, dtype=f32, rows=32, cols=64, v_row=32, v_col=?, blayout=col_major, slayout=row_major, fractal=1024, pad=0>) {accPhase = #pto<acc_phase final>}
          pto.set_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID3>]
          %37 = pto.partition_view %32, offsets = [%c0, %c0], sizes = [%c32, %25] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<32x?xf32>
          pto.tstore ins(%33 : !pto.tile_buf<loc=acc, dtype=f32, rows=32, cols=64, v_row=32, v_col=?, blayout=col_major, slayout=row_major, fractal=1024, pad=0>) outs(%37 : !pto.partition_tensor_view<32x?xf32>) {stPhase = #pto<st_phase final>}
        }
        pto.sync.set <PIPE_FIX>, 2
        %38 = arith.addi %20, %0 : index
        %39 = arith.maxsi %c0, %38 : index
        %40 = arith.addi %20, %1 : index
        pto.sync.wait <PIPE_S>, 0
        pto.sync.wait <PIPE_S>, 1
        scf.for %41 = %39 to %40 step %c64 {
          %42 = arith.subi %c160, %41 : index
          %43 = arith.minsi %c64, %42 : index
          %44 = arith.divsi %41, %c64 : index
          %45 = arith.muli %44, %c2048 : index
          %46 = pto.addptr %11, %45 : !pto.ptr<f16> -> !pto.ptr<f16>
          %47 = pto.make_tensor_view %46, shape = [%c32, %43], strides = [%c64, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf16>
          %48 = arith.muli %41, %c32 : index
          %49 = pto.addptr %v, %48 : !pto.ptr<f16> -> !pto.ptr<f16>
          %50 = pto.make_tensor_view %49, shape = [%43, %c32], strides = [%c32, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf16>
          %51 = pto.alloc_tile addr = %at4096 valid_col = %43 : !pto.tile_buf<loc=mat, dtype=f16, rows=32, cols=64, v_row=32, v_col=?, blayout=col_major, slayout=row_major, fractal=512, pad=0>
          %52 = pto.partition_view %47, offsets = [%c0, %c0], sizes = [%c32, %43] : !pto.tensor_view<?x?xf16> -> !pto.partition_tensor_view<32x?xf16>
          pto.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID1>]
          pto.tload ins(%52 : !pto.partition_tensor_view<32x?xf16>) outs(%51 : !pto.tile_buf<loc=mat, dtype=f16, rows=32, cols=64, v_row=32, v_col=?, blayout=col_major, slayout=row_major, fractal=512, pad=0>)
          pto.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID1>]
          %53 = pto.alloc_tile addr = %at8192 valid_row = %43 : !pto.tile_buf<loc=mat, dtype=f16, rows=64, cols=32, v_row=?, v_col=32, blayout=col_major, slayout=row_major, fractal=512, pad=0>
          %54 = pto.partition_view %50, offsets = [%c0, %c0], sizes = [%43, %c32] : !pto.tensor_view<?x?xf16> -> !pto.partition_tensor_view<?x32xf16>
          pto.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID2>]
          pto.tload ins(%54 : !pto.partition_tensor_view<?x32xf16>) outs(%53 : !pto.tile_buf<loc=mat, dtype=f16, rows=64, cols=32, v_row=?, v_col=32, blayout=col_major, slayout=row_major, fractal=512, pad=0>)
          pto.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID2>]
          %55 = pto.alloc_tile addr = %at0 valid_col = %43 : !pto.tile_buf<loc=left, dtype=f16, rows=32, cols=64, v_row=32, v_col=?, blayout=row_major, slayout=row_major, fractal=512, pad=0>
          pto.wait_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID1>]
          pto.wait_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID2>]
          pto.textract ins(%51, %c0, %c0 : !pto.tile_buf<loc=mat, dtype=f16, rows=32, cols=64, v_row=32, v_col=?, blayout=col_major, slayout=row_major, fractal=512, pad=0>, index, index) outs(%55 : !pto.tile_buf<loc=left, dtype=f16, rows=32, cols=64, v_row=32, v_col=?, blayout=row_major, slayout=row_major, fractal=512, pad=0>)
          pto.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID1>]
          %56 = pto.alloc_tile addr = %at4096 valid_row = %43 : !pto.tile_buf<loc=right, dtype=f16, rows=64, cols=32, v_row=?, v_col=32, blayout=row_major, slayout=col_major, fractal=512, pad=0>
          pto.wait_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID2>]
          pto.textract ins(%53, %c0, %c0 : !pto.tile_buf<loc=mat, dtype=f16, rows=64, cols=32, v_row=?, v_col=32, blayout=col_major, slayout=row_major, fractal=512, pad=0>, index, index) outs(%56 : !pto.tile_buf<loc=right, dtype=f16, rows=64, cols=32, v_row=?, v_col=32, blayout=row_major, slayout=col_major, fractal=512, pad=0>)
          pto.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID2>]
          pto.set_flag[<PIPE_MTE1>, <PIPE_M>, <EVENT_ID1>]
          pto.wait_flag[<PIPE_MTE1>, <PIPE_M>, <EVENT_ID1>]
          pto.tmatmul ins(%55, %56 : !pto.tile_buf<loc=left, dtype=f16, rows=32, cols=64, v_row=32, v_col=?, blayout=row_major, slayout=row_major, fractal=512, pad=0>, !pto.tile_buf<loc=right, dtype=f16, rows=64, cols=32, v_row=?, v_col=32, blayout=row_major, slayout=col_major, fractal=512, pad=0>) outs(%18 : !pto.tile_buf<loc=acc, dtype=f32, rows=32, cols=32, v_row=32, v_col=32, blayout=col_major, slayout=row_major, fractal=1024, pad=0>) {accPhase = #pto<acc_phase final>}
          pto.set_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID2>]
          pto.barrier <PIPE_FIX>
          pto.tstore ins(%18 : !pto.tile_buf<loc=acc, dtype=f32, rows=32, cols=32, v_row=32, v_col=32, blayout=col_major, slayout=row_major, fractal=1024, pad=0>) outs(%16 : !pto.partition_tensor_view<32x32xf32>) {atomicType = #pto<atomic_type atomic_add>, stPhase = #pto<st_phase final>}
        }
        %57 = arith.addi %20, %c64 : index
        %58 = arith.cmpi slt, %57, %c288 : index
        scf.if %58 {
          %59 = arith.minsi %c128, %57 : index
          %60 = arith.addi %59, %c1 : index
          scf.for %61 = %57 to %60 step %c64 {
            %62 = arith.subi %c160, %61 : index
            %63 = arith.minsi %c64, %62 : index
            %64 = arith.muli %61, %c32 : index
            %65 = pto.addptr %k, %64 : !pto.ptr<f16> -> !pto.ptr<f16>
            %66 = pto.make_tensor_view %65, shape = [%c32, %63], strides = [%c1, %c32] {layout = #pto.layout<dn>} : !pto.tensor_view<?x?xf16>
            %67 = arith.divsi %61, %c64 : index
            %68 = arith.muli %67, %c2048 : index
            %69 = pto.addptr %10, %68 : !pto.ptr<f32> -> !pto.ptr<f32>
            %70 = pto.make_tensor_view %69, shape = [%c32, %63], strides = [%c64, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
            %71 = pto.alloc_tile addr = %at8192 valid_col = %63 : !pto.tile_buf<loc=acc, dtype=f32, rows=32, cols=64, v_row=32, v_col=?, blayout=col_major, slayout=row_major, fractal=1024, pad=0>
            %72 = pto.alloc_tile addr = %at12288 valid_col = %63 : !pto.tile_buf<loc=mat, dtype=f16, rows=32, cols=64, v_row=32, v_col=?, blayout=row_major, slayout=col_major, fractal=512, pad=0>
            %73 = pto.partition_view %66, offsets = [%c0, %c0], sizes = [%c32, %63] : !pto.tensor_view<?x?xf16> -> !pto.partition_tensor_view<32x?xf16>
            pto.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID3>]
            pto.tload ins(%73 : !pto.partition_tensor_view<32x?xf16>) outs(%72 : !pto.tile_buf<loc=mat, dtype=f16, rows=32, cols=64, v_row=32, v_col=?, blayout=row_major, slayout=col_major, fractal=512, pad=0>)
            pto.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID3>]
            %74 = pto.alloc_tile addr = %at8192 valid_col = %63 : !pto.tile_buf<loc=right, dtype=f16, rows=32, cols=64, v_row=32, v_col=?, blayout=row_major, slayout=col_major, fractal=512, pad=0>
            pto.wait_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID3>]
            pto.wait_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID1>]
            pto.textract ins(%72, %c0, %c0 : !pto.tile_buf<loc=mat, dtype=f16, rows=32, cols=64, v_row=32, v_col=?, blayout=row_major, slayout=col_major, fractal=512, pad=0>, index, index) outs(%74 : !pto.tile_buf<loc=right, dtype=f16, rows=32, cols=64, v_row=32, v_col=?, blayout=row_major, slayout=col_major, fractal=512, pad=0>)
            pto.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID3>]
            pto.set_flag[<PIPE_MTE1>, <PIPE_M>, <EVENT_ID2>]
            pto.wait_flag[<PIPE_MTE1>, <PIPE_M>, <EVENT_ID2>]
            pto.tmatmul ins(%15, %74 : !pto.tile_buf<loc=left, dtype=f16, rows=32, cols=32, v_row=32, v_col=32, blayout=row_major, slayout=row_major, fractal=512, pad=0>, !pto.tile_buf<loc=right, dtype=f16, rows=32, cols=64, v_row=32, v_col=?, blayout=row_major, slayout=col_major, fractal=512, pad=0>) outs(%71 : !pto.tile_buf<loc=acc, dtype=f32, rows=32, cols=64, v_row=32, v_col=?, blayout=col_major, slayout=row_major, fractal=1024, pad=0>) {accPhase = #pto<acc_phase final>}
            pto.set_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID1>]
            %75 = pto.partition_view %70, offsets = [%c0, %c0], sizes = [%c32, %63] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<32x?xf32>
            pto.tstore ins(%71 : !pto.tile_buf<loc=acc, dtype=f32, rows=32, cols=64, v_row=32, v_col=?, blayout=col_major, slayout=row_major, fractal=1024, pad=0>) outs(%75 : !pto.partition_tensor_view<32x?xf32>) {stPhase = #pto<st_phase final>}
          }
          pto.sync.set <PIPE_FIX>, 2
          %76 = arith.addi %57, %0 : index
          %77 = arith.maxsi %c0, %76 : index
          %78 = arith.addi %57, %1 : index
          pto.sync.wait <PIPE_S>, 0
          pto.sync.wait <PIPE_S>, 1
          scf.for %79 = %77 to %78 step %c64 {
            %80 = arith.subi %c160, %79 : index
            %81 = arith.minsi %c64, %80 : index
            %82 = arith.divsi %79, %c64 : index
            %83 = arith.muli %82, %c2048 : index
            %84 = pto.addptr %11, %83 : !pto.ptr<f16> -> !pto.ptr<f16>
            %85 = pto.make_tensor_view %84, shape = [%c32, %81], strides = [%c64, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf16>
            %86 = arith.muli %79, %c32 : index
            %87 = pto.addptr %v, %86 : !pto.ptr<f16> -> !pto.ptr<f16>
            %88 = pto.make_tensor_view %87, shape = [%81, %c32], strides = [%c32, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf16>
            %89 = pto.alloc_tile addr = %at16384 valid_col = %81 : !pto.tile_buf<loc=mat, dtype=f16, rows=32, cols=64, v_row=32, v_col=?, blayout=col_major, slayout=row_major, fractal=512, pad=0>
            %90 = pto.partition_view %85, offsets = [%c0, %c0], sizes = [%c32, %81] : !pto.tensor_view<?x?xf16> -> !pto.partition_tensor_view<32x?xf16>
            pto.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID4>]
            pto.tload ins(%90 : !pto.partition_tensor_view<32x?xf16>) outs(%89 : !pto.tile_buf<loc=mat, dtype=f16, rows=32, cols=64, v_row=32, v_col=?, blayout=col_major, slayout=row_major, fractal=512, pad=0>)
            pto.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID4>]
            %91 = pto.alloc_tile addr = %at20480 valid_row = %81 : !pto.tile_buf<loc=mat, dtype=f16, rows=64, cols=32, v_row=?, v_col=32, blayout=col_major, slayout=row_major, fractal=512, pad=0>
            %92 = pto.partition_view %88, offsets = [%c0, %c0], sizes = [%81, %c32] : !pto.tensor_view<?x?xf16> -> !pto.partition_tensor_view<?x32xf16>
            pto.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID5>]
            pto.tload ins(%92 : !pto.partition_tensor_view<?x32xf16>) outs(%91 : !pto.tile_buf<loc=mat, dtype=f16, rows=64, cols=32, v_row=?, v_col=32, blayout=col_major, slayout=row_major, fractal=512, pad=0>)
            pto.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID5>]
            %93 = pto.alloc_tile addr = %at4096 valid_col = %81 : !pto.tile_buf<loc=left, dtype=f16, rows=32, cols=64, v_row=32, v_col=?, blayout=row_major, slayout=row_major, fractal=512, pad=0>
            pto.wait_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID4>]
            pto.wait_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID0>]
            pto.textract ins(%89, %c0, %c0 : !pto.tile_buf<loc=mat, dtype=f16, rows=32, cols=64, v_row=32, v_col=?, blayout=col_major, slayout=row_major, fractal=512, pad=0>, index, index) outs(%93 : !pto.tile_buf<loc=left, dtype=f16, rows=32, cols=64, v_row=32, v_col=?, blayout=row_major, slayout=row_major, fractal=512, pad=0>)
            pto.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID4>]
            %94 = pto.alloc_tile addr = %at12288 valid_row = %81 : !pto.tile_buf<loc=right, dtype=f16, rows=64, cols=32, v_row=?, v_col=32, blayout=row_major, slayout=col_major, fractal=512, pad=0>
            pto.wait_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID5>]
            pto.textract ins(%91, %c0, %c0 : !pto.tile_buf<loc=mat, dtype=f16, rows=64, cols=32, v_row=?, v_col=32, blayout=col_major, slayout=row_major, fractal=512, pad=0>, index, index) outs(%94 : !pto.tile_buf<loc=right, dtype=f16, rows=64, cols=32, v_row=?, v_col=32, blayout=row_major, slayout=col_major, fractal=512, pad=0>)
            pto.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID5>]
            pto.set_flag[<PIPE_MTE1>, <PIPE_M>, <EVENT_ID3>]
            pto.wait_flag[<PIPE_MTE1>, <PIPE_M>, <EVENT_ID3>]
            pto.tmatmul ins(%93, %94 : !pto.tile_buf<loc=left, dtype=f16, rows=32, cols=64, v_row=32, v_col=?, blayout=row_major, slayout=row_major, fractal=512, pad=0>, !pto.tile_buf<loc=right, dtype=f16, rows=64, cols=32, v_row=?, v_col=32, blayout=row_major, slayout=col_major, fractal=512, pad=0>) outs(%19 : !pto.tile_buf<loc=acc, dtype=f32, rows=32, cols=32, v_row=32, v_col=32, blayout=col_major, slayout=row_major, fractal=1024, pad=0>) {accPhase = #pto<acc_phase final>}
            pto.set_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID0>]
            pto.barrier <PIPE_FIX>
            pto.tstore ins(%19 : !pto.tile_buf<loc=acc, dtype=f32, rows=32, cols=32, v_row=32, v_col=32, blayout=col_major, slayout=row_major, fractal=1024, pad=0>) outs(%16 : !pto.partition_tensor_view<32x32xf32>) {atomicType = #pto<atomic_type atomic_add>, stPhase = #pto<st_phase final>}
          }
        }
      } {pypto.slots = 2 : i64}
      pto.sync.wait <PIPE_S>, 0
      pto.sync.wait <PIPE_S>, 1
      pto.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID5>]
      pto.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID4>]
      pto.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID3>]
      pto.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID2>]
      pto.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID1>]
      pto.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID0>]
      pto.sync.wait <PIPE_S>, 0 {pypto.answers = array<i32: 2>}
      pto.sync.wait <PIPE_S>, 1 {pypto.answers = array<i32: 2>}
      pto.sync.set <PIPE_FIX>, 2
      pto.wait_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID3>]
      pto.wait_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID2>]
      pto.wait_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID1>]
      pto.wait_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID0>]
    }
    pto.section.vector {
      %95 = pto.get_block_idx
      %96 = pto.get_subblock_idx
      %97 = pto.alloc_tile addr = %at22528 {pypto.name = "mass"} : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=16, v_row=1, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>
      %98 = arith.index_cast %95 : i64 to index
      %99 = arith.muli %98, %c1024 : index
      %100 = pto.addptr %total, %99 {pypto.private} : !pto.ptr<f32> -> !pto.ptr<f32>
      %101 = arith.index_cast %96 : i64 to index
      %102 = arith.muli %101, %c512 : index
      %103 = pto.addptr %100, %102 : !pto.ptr<f32> -> !pto.ptr<f32>
      %104 = pto.make_tensor_view %103, shape = [%c1, %c512], strides = [%c512, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      %105 = pto.alloc_tile addr = %at12288 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=512, v_row=1, v_col=512, blayout=row_major, slayout=none_box, fractal=512, pad=0>
      pto.set_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID0>]
      pto.set_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID1>]
      pto.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
      pto.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID1>]
      pto.texpands ins(%2 : f32) outs(%105 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=512, v_row=1, v_col=512, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
      pto.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
      %106 = pto.partition_view %104, offsets = [%c0, %c0], sizes = [%c1, %c512] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<1x512xf32>
      pto.wait_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
      pto.tstore ins(%105 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=512, v_row=1, v_col=512, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%106 : !pto.partition_tensor_view<1x512xf32>)
      pto.sync.set <PIPE_MTE2>, 0
      pto.sync.set <PIPE_MTE3>, 1
      pto.texpands ins(%2 : f32) outs(%97 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=16, v_row=1, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
      pto.sync.set <PIPE_MTE2>, 0
      pto.sync.set <PIPE_MTE3>, 1
      pto.sync.set <PIPE_MTE2>, 0
      pto.sync.set <PIPE_MTE3>, 1
      %107 = arith.muli %98, %c6144 : index
      %108 = pto.addptr %workspace, %107 {pypto.private, pypto.handed_over} : !pto.ptr<f32> -> !pto.ptr<f32>
      %109 = arith.muli %101, %c1024 : index
      %110 = pto.addptr %workspace_1, %107 {pypto.private, pypto.handed_over} : !pto.ptr<f16> -> !pto.ptr<f16>
      %111 = arith.constant 128 : index
      %112 = pto.alloc_tile addr = %at0 {pypto.name = "workspace"} : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=64, blayout=row_major, slayout=none_box, fractal=512, pad=0>
      %113 = pto.alloc_tile addr = %at22592 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=16, v_row=1, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>
      %114 = pto.treshape %113 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=16, v_row=1, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0> -> !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=1, v_row=16, v_col=1, blayout=col_major, slayout=none_box, fractal=512, pad=0>
      %115 = pto.alloc_tile addr = %at8192 : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=64, blayout=row_major, slayout=none_box, fractal=512, pad=0>
      %116 = pto.alloc_tile addr = %at4096 {pypto.name = "workspace"} : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=64, blayout=row_major, slayout=none_box, fractal=512, pad=0>
      %117 = pto.alloc_tile addr = %at22656 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=16, v_row=1, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>
      %118 = pto.treshape %117 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=16, v_row=1, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0> -> !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=1, v_row=16, v_col=1, blayout=col_major, slayout=none_box, fractal=512, pad=0>
      %119 = pto.alloc_tile addr = %at8192 : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=64, blayout=row_major, slayout=none_box, fractal=512, pad=0>
      scf.for %120 = %c0 to %c288 step %111 {
        %121 = arith.minsi %c128, %120 : index
        %122 = arith.addi %121, %c1 : index
        pto.sync.wait <PIPE_S>, 2
        scf.for %123 = %120 to %122 step %c64 {
          %124 = arith.divsi %123, %c64 : index
          %125 = arith.muli %124, %c2048 : index
          %126 = arith.addi %125, %109 : index
          %127 = pto.addptr %108, %126 : !pto.ptr<f32> -> !pto.ptr<f32>
          %128 = arith.subi %c160, %123 : index
          %129 = arith.minsi %c64, %128 : index
          %130 = pto.make_tensor_view %127, shape = [%c16, %129], strides = [%c64, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
          %131 = pto.addptr %110, %126 : !pto.ptr<f16> -> !pto.ptr<f16>
          %132 = pto.make_tensor_view %131, shape = [%c16, %129], strides = [%c64, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf16>
          %133 = pto.partition_view %130, offsets = [%c0, %c0], sizes = [%c16, %129] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<16x?xf32>
          %134 = pto.subview %112[%c0, %c0] sizes [16, 64] valid [%c16, %129] : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=64, blayout=row_major, slayout=none_box, fractal=512, pad=0> -> !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
          pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID1>]
          pto.tload ins(%133 : !pto.partition_tensor_view<16x?xf32>) outs(%134 : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
          pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
          %135 = pto.subview %112[%c0, %c0] sizes [16, 64] valid [%c16, %129] : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=64, blayout=row_major, slayout=none_box, fractal=512, pad=0> -> !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
          pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
          pto.texp ins(%134 : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%135 : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
          %136 = pto.alloc_tile addr = %at18432 valid_col = %129 : !pto.tile_buf<loc=vec, dtype=f16, rows=16, cols=64, v_row=16, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
          pto.wait_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID1>]
          pto.barrier <PIPE_V>
          pto.tcvt ins(%135 {rmode = #pto<round_mode RINT>} : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%136 : !pto.tile_buf<loc=vec, dtype=f16, rows=16, cols=64, v_row=16, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
          pto.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID1>]
          %137 = pto.partition_view %132, offsets = [%c0, %c0], sizes = [%c16, %129] : !pto.tensor_view<?x?xf16> -> !pto.partition_tensor_view<16x?xf16>
          pto.wait_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID1>]
          pto.tstore ins(%136 : !pto.tile_buf<loc=vec, dtype=f16, rows=16, cols=64, v_row=16, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%137 : !pto.partition_tensor_view<16x?xf16>)
          pto.set_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID1>]
          %138 = pto.subview %112[%c0, %c0] sizes [16, 64] valid [%c16, %129] : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=64, blayout=row_major, slayout=none_box, fractal=512, pad=0> -> !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
          pto.trowsum ins(%138, %115 : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>, !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=64, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%114 : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=1, v_row=16, v_col=1, blayout=col_major, slayout=none_box, fractal=512, pad=0>)
          pto.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID1>]
          pto.barrier <PIPE_V>
          pto.tadd ins(%97, %113 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=16, v_row=1, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>, !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=16, v_row=1, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%97 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=16, v_row=1, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
        }
        pto.sync.set <PIPE_MTE2>, 0
        pto.sync.set <PIPE_MTE3>, 1
        %139 = arith.addi %120, %c64 : index
        %140 = arith.cmpi slt, %139, %c288 : index
        scf.if %140 {
          %141 = arith.minsi %c128, %139 : index
          %142 = arith.addi %141, %c1 : index
          pto.sync.wait <PIPE_S>, 2
          scf.for %143 = %139 to %142 step %c64 {
            %144 = arith.divsi %143, %c64 : index
            %145 = arith.muli %144, %c2048 : index
            %146 = arith.addi %145, %109 : index
            %147 = pto.addptr %108, %146 : !pto.ptr<f32> -> !pto.ptr<f32>
            %148 = arith.subi %c160, %143 : index
            %149 = arith.minsi %c64, %148 : index
            %150 = pto.make_tensor_view %147, shape = [%c16, %149], strides = [%c64, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
            %151 = pto.addptr %110, %146 : !pto.ptr<f16> -> !pto.ptr<f16>
            %152 = pto.make_tensor_view %151, shape = [%c16, %149], strides = [%c64, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf16>
            %153 = pto.partition_view %150, offsets = [%c0, %c0], sizes = [%c16, %149] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<16x?xf32>
            %154 = pto.subview %116[%c0, %c0] sizes [16, 64] valid [%c16, %149] : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=64, blayout=row_major, slayout=none_box, fractal=512, pad=0> -> !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
            pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
            pto.tload ins(%153 : !pto.partition_tensor_view<16x?xf32>) outs(%154 : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
            pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID1>]
            %155 = pto.subview %116[%c0, %c0] sizes [16, 64] valid [%c16, %149] : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=64, blayout=row_major, slayout=none_box, fractal=512, pad=0> -> !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
            pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID1>]
            pto.texp ins(%154 : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%155 : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
            %156 = pto.alloc_tile addr = %at20480 valid_col = %149 : !pto.tile_buf<loc=vec, dtype=f16, rows=16, cols=64, v_row=16, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
            pto.wait_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID0>]
            pto.barrier <PIPE_V>
            pto.tcvt ins(%155 {rmode = #pto<round_mode RINT>} : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%156 : !pto.tile_buf<loc=vec, dtype=f16, rows=16, cols=64, v_row=16, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
            pto.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID2>]
            %157 = pto.partition_view %152, offsets = [%c0, %c0], sizes = [%c16, %149] : !pto.tensor_view<?x?xf16> -> !pto.partition_tensor_view<16x?xf16>
            pto.wait_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID2>]
            pto.tstore ins(%156 : !pto.tile_buf<loc=vec, dtype=f16, rows=16, cols=64, v_row=16, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%157 : !pto.partition_tensor_view<16x?xf16>)
            pto.set_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID0>]
            %158 = pto.subview %116[%c0, %c0] sizes [16, 64] valid [%c16, %149] : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=64, blayout=row_major, slayout=none_box, fractal=512, pad=0> -> !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>
            pto.trowsum ins(%158, %119 : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=?, blayout=row_major, slayout=none_box, fractal=512, pad=0>, !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=64, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%118 : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=1, v_row=16, v_col=1, blayout=col_major, slayout=none_box, fractal=512, pad=0>)
            pto.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
            pto.barrier <PIPE_V>
            pto.tadd ins(%97, %117 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=16, v_row=1, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>, !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=16, v_row=1, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%97 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=16, v_row=1, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
          }
          pto.sync.set <PIPE_MTE2>, 0
          pto.sync.set <PIPE_MTE3>, 1
        }
      } {pypto.slots = 2 : i64}
      pto.sync.wait <PIPE_S>, 2 {pypto.answers = array<i32: 0, 1>}
      %159 = pto.make_tensor_view %103, shape = [%c16, %c32], strides = [%c32, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      %160 = arith.addi %99, %102 : index
      %161 = pto.addptr %out, %160 : !pto.ptr<f32> -> !pto.ptr<f32>
      %162 = pto.make_tensor_view %161, shape = [%c16, %c32], strides = [%c32, %c1] {layout = #pto.layout<nd>} : !pto.tensor_view<?x?xf32>
      %163 = pto.partition_view %159, offsets = [%c0, %c0], sizes = [%c16, %c32] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<16x32xf32>
      %164 = pto.alloc_tile addr = %at14336 : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=32, v_row=16, v_col=32, blayout=row_major, slayout=none_box, fractal=512, pad=0>
      pto.tload ins(%163 : !pto.partition_tensor_view<16x32xf32>) outs(%164 : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=32, v_row=16, v_col=32, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
      pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
      %165 = pto.treshape %97 : !pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=16, v_row=1, v_col=16, blayout=row_major, slayout=none_box, fractal=512, pad=0> -> !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=1, v_row=16, v_col=1, blayout=col_major, slayout=none_box, fractal=512, pad=0>
      %166 = pto.alloc_tile addr = %at16384 : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=32, v_row=16, v_col=32, blayout=row_major, slayout=none_box, fractal=512, pad=0>
      pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
      pto.barrier <PIPE_V>
      pto.trowexpanddiv ins(%164, %165 : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=32, v_row=16, v_col=32, blayout=row_major, slayout=none_box, fractal=512, pad=0>, !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=1, v_row=16, v_col=1, blayout=col_major, slayout=none_box, fractal=512, pad=0>) outs(%166 : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=32, v_row=16, v_col=32, blayout=row_major, slayout=none_box, fractal=512, pad=0>)
      pto.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
      %167 = pto.partition_view %162, offsets = [%c0, %c0], sizes = [%c16, %c32] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<16x32xf32>
      pto.wait_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
      pto.tstore ins(%166 : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=32, v_row=16, v_col=32, blayout=row_major, slayout=none_box, fractal=512, pad=0>) outs(%167 : !pto.partition_tensor_view<16x32xf32>)
      pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID1>]
      pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
      pto.wait_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID1>]
      pto.wait_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID0>]
    }
    func.return
  }
  func.func @attention(%q: memref<64x32xf16>, %k: memref<160x32xf16>, %v: memref<160x32xf16>, %out: memref<64x32xf32>) attributes {pypto.host, pypto.arg_names = ["q", "k", "v", "out"]} {
    %c2 = arith.constant 2 : index
    %0 = pypto.pointer %q : memref<64x32xf16> -> !pto.ptr<f16>
    %1 = pypto.pointer %k : memref<160x32xf16> -> !pto.ptr<f16>
    %2 = pypto.pointer %v : memref<160x32xf16> -> !pto.ptr<f16>
    %3 = pypto.pointer %out : memref<64x32xf32> -> !pto.ptr<f32>
    %4 = pypto.alloc {pypto.name = "total"} : memref<2048xf32>
    %5 = pypto.pointer %4 : memref<2048xf32> -> !pto.ptr<f32>
    %6 = pypto.alloc {pypto.name = "workspace"} : memref<12288xf32>
    %7 = pypto.pointer %6 : memref<12288xf32> -> !pto.ptr<f32>
    %8 = pypto.alloc {pypto.name = "workspace"} : memref<12288xf16>
    %9 = pypto.pointer %8 : memref<12288xf16> -> !pto.ptr<f16>
    pypto.launch @attention_mixed0[%c2] (%5, %0, %7, %9, %1, %2, %3) : !pto.ptr<f32>, !pto.ptr<f16>, !pto.ptr<f32>, !pto.ptr<f16>, !pto.ptr<f16>, !pto.ptr<f16>, !pto.ptr<f32>
    func.return
  }
}
