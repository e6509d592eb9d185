// RUN: pypto-opt %s -p pypto-schedule-matmul | sed 's, : i64,,g' | filecheck %s
// RUN: pypto-opt %s -p 'pypto-schedule-matmul{tile_search=false l1_panels=false swizzle=false resident=false unit_flag=false rotate_k=false}' \
// RUN:   | sed 's, : i64,,g' | filecheck %s --check-prefix=OFF

// CHECK-LABEL: @a_short_sum_keeps_a_factor_in_l1
// CHECK: pypto.matmul
// CHECK-NOT: resident = [1, 1]
// CHECK: pypto.assemble
// OFF-LABEL: @a_short_sum_keeps_a_factor_in_l1
// OFF: {block = [128, 256, 64], step = 64, swizzle = [1, 0], split_k = 1, resident = [1, 1], unit_flag = false, rotate_k = false}
func.func @a_short_sum_keeps_a_factor_in_l1(%a: memref<8192x512xf16>, %out: memref<8192x8192xf16>) {
  %c0 = arith.constant 0 : index
  %x = pypto.view %a[%c0, %c0] : memref<8192x512xf16> -> tensor<8192x512xf16>
  %y = pypto.transpose %x [1, 0] : tensor<8192x512xf16> -> tensor<512x8192xf16>
  %r = pypto.matmul %x, %y : tensor<8192x512xf16>, tensor<512x8192xf16> -> tensor<8192x8192xf16>
  pypto.assemble %r into %out[%c0, %c0] : tensor<8192x8192xf16>, memref<8192x8192xf16>
  func.return
}

// The user's choices stand whatever the options, and the rest are made to suit them.
// CHECK-LABEL: @some_choices_are_made
// CHECK: {block = [64, 128, 192], step = 96, swizzle = [2, 1], split_k = 1, resident = [1, 3], unit_flag = true,
// OFF-LABEL: @some_choices_are_made
// OFF: {block = [64, 128, 192], step = 96, swizzle = [2, 1], split_k = 1, resident = [1, 3], unit_flag = true,
func.func @some_choices_are_made(%a: memref<768x768xf16>, %out: memref<768x768xf32>) {
  %c0 = arith.constant 0 : index
  %x = pypto.view %a[%c0, %c0] : memref<768x768xf16> -> tensor<768x768xf16>
  %r = pypto.matmul %x, %x
      {pypto.schedule = {block = [64, 128, 192], swizzle = [2, 1], resident = [1, 3], unit_flag = true}}
      : tensor<768x768xf16>, tensor<768x768xf16> -> tensor<768x768xf32>
  pypto.assemble %r into %out[%c0, %c0] : tensor<768x768xf32>, memref<768x768xf32>
  func.return
}

// With all of K too long for L1, the tiles that share the requested L1 block become one.
// CHECK-LABEL: @l1_sizes_of_a_request
// CHECK: {block = [64, 64, 256], step = 64, {{.*}}resident = [2, 2]
// CHECK: {block = [128, 128, 256], step = 64, {{.*}}resident = [1, 1]
func.func @l1_sizes_of_a_request(%a: memref<8192x8192xf16>) -> (tensor<256x256xf32>, tensor<8192x8192xf32>) {
  %c0 = arith.constant 0 : index
  %x = pypto.view %a[%c0, %c0] : memref<8192x8192xf16> -> tensor<256x256xf16>
  %short = pypto.matmul %x, %x {pypto.cube_tile = array<i64: 64, 128, 64, 256, 64, 128>}
      : tensor<256x256xf16>, tensor<256x256xf16> -> tensor<256x256xf32>
  %y = pypto.view %a[%c0, %c0] : memref<8192x8192xf16> -> tensor<8192x8192xf16>
  %long = pypto.matmul %y, %y {pypto.cube_tile = array<i64: 64, 128, 64, 256, 64, 128>}
      : tensor<8192x8192xf16>, tensor<8192x8192xf16> -> tensor<8192x8192xf32>
  func.return %short, %long : tensor<256x256xf32>, tensor<8192x8192xf32>
}
