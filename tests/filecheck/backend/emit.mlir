// RUN: pypto-opt %s -t pto | filecheck %s --check-prefix=PTO
// RUN: pypto-opt %s -t cpp | filecheck %s --check-prefix=CPP

!rows = !pto.tile_buf<vec, 8x64xf32, valid=8x?>
!column = !pto.tile_buf<vec, 8x1xf32, blayout=col_major>
!view = !pto.tensor_view<?x?xf32>
!window = !pto.partition_tensor_view<8x?xf32>

// PTO: module attributes {pto.target_arch = "a2a3"}
// PTO-NOT: pypto.
// PTO: func.func @stage(%x: !pto.ptr<f32>, %n: index, %ffts: !pto.ptr<i64>) attributes {pto.entry}
// PTO-NEXT: pto.set_ffts %ffts
// PTO-NOT: pypto.
// PTO: pto.trowexpandadd ins(%t, %most :
// PTO-NOT: precisionType
// PTO-NOT: pypto.

// CPP: #include <pto/pto-inst.hpp>
// CPP: __global__ AICORE void stage(__gm__ float* [[X:.*]], int64_t [[N:.*]], __gm__ int64_t* {{.*}}) {
// CPP: using [[ROWS:.*]] = Tile<TileType::Vec, float, 8, 64, BLayout::RowMajor, 8, -1, SLayout::NoneBox, 512, PadValue::Null, CompactMode::Null>;
// CPP: = Shape<1, 1, 1, 8, -1>;
// CPP: = Stride<512, 512, 512, 64, 1>;
// CPP: = GlobalTensor<float, {{.*}}, Layout::ND>;
// CPP: #if defined(__DAV_VEC__)
// CPP: [[ROWS]] [[T:.*]]([[N]]);
// CPP-NEXT: TASSIGN([[T]], 0);
// CPP: TLOAD([[T]], {{.*}});
// CPP-NEXT: set_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
// CPP-NEXT: wait_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
// CPP-NEXT: TROWMAX(most_0, [[T]], tmp_0);
// CPP-NEXT: pipe_barrier(PIPE_V);
// CPP: TSTORE({{.*}}, [[T]]);
// CPP: #endif
// CPP-NEXT: pipe_barrier(PIPE_ALL);
func.func @stage(%arg0: !pto.ptr<f32>, %n: index) attributes {pypto.arg_names = ["x", "n"]} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c64 = arith.constant 64 : index
  %at0 = arith.constant 0 : i64
  %at2048 = arith.constant 2048 : i64
  %at4096 = arith.constant 4096 : i64
  pto.section.vector {
    pypto.check_range %c0 size %n in %c64 of "axis 1 of 'x'"
    %v = pto.make_tensor_view %arg0, shape = [%c8, %c64], strides = [%c64, %c1] : !view
    %w = pto.partition_view %v, offsets = [%c0, %c0], sizes = [%c8, %n] : !view -> !window
    %t = pto.alloc_tile addr = %at0 valid_col = %n {pypto.name = "t"} : !rows
    %tmp = pto.alloc_tile addr = %at2048 valid_col = %n : !rows
    %most = pto.alloc_tile addr = %at4096 : !column
    pto.tload ins(%w : !window) outs(%t : !rows)
    pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
    pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
    pto.trowmax ins(%t, %tmp : !rows, !rows) outs(%most : !column)
    pto.barrier <PIPE_V>
    pto.trowexpandadd ins(%t, %most, %tmp : !rows, !column, !rows) outs(%t : !rows)
    pto.texp ins(%t : !rows) outs(%t : !rows) {precisionType = #pto<exp_precision high_precision>}
    pto.tstore ins(%t : !rows) outs(%w : !window)
    pto.sync.set <PIPE_MTE3>, 1
  }
  return
}

// CPP: pypto_host::Buffer<float> launch_program(pypto_host::Buffer<int32_t> [[SIZES:.*]], void* stream = nullptr) {
// CPP: pypto_host::allocate<float>({8, 64}, stream);
// CPP: int64_t [[WIDTH:.*]] = int64_t(pypto_host::load([[SIZES]].at({0}), stream));
// CPP: PYPTO_LAUNCH(stage, 2, (__gm__ float*){{.*}}.data, [[WIDTH]], (__gm__ int64_t*)pypto_host::semaphores());
// CPP: pypto_host::store([[SIZES]].at({0}), 2, stream);
// CPP: .as<float>({512});
func.func @program(%sizes: memref<1xi32>) -> memref<512xf32> attributes {pypto.host} {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %x = pypto.alloc : memref<8x64xf32>
  %n = pypto.load %sizes[%c0] : memref<1xi32>
  %p = pypto.pointer %x : memref<8x64xf32> -> !pto.ptr<f32>
  pypto.launch @stage[%c2](%p, %n) : !pto.ptr<f32>, index
  pypto.store %c2 into %sizes[%c0] : memref<1xi32>
  %flat = pypto.alias %x : memref<8x64xf32> -> memref<512xf32>
  return %flat : memref<512xf32>
}
