// RUN: pypto-opt %s -p pto-allocate | filecheck %s
// RUN: pypto-opt %s -p 'pto-allocate{reuse=false}' | filecheck %s --check-prefix APART

!t = !pto.tile_buf<vec, 8x64xf32>
!ragged = !pto.tile_buf<vec, 8x64xf32, valid=8x?>
!column = !pto.tile_buf<vec, 8x1xf32, blayout=col_major>
!w = !pto.partition_tensor_view<8x64xf32>

// CHECK-LABEL: @in_place_where_the_instruction_allows
// CHECK: %a = pto.alloc_tile addr = %at0
// CHECK: %b = pto.alloc_tile addr = %at0
// CHECK: %c = pto.alloc_tile addr = %at2048
// CHECK: %d = pto.alloc_tile addr = %at2048
// APART-LABEL: @in_place_where_the_instruction_allows
// APART: %a = pto.alloc_tile addr = %at0
// APART: %b = pto.alloc_tile addr = %at2048
// APART: %c = pto.alloc_tile addr = %at4096
// APART: %d = pto.alloc_tile addr = %at6144
func.func @in_place_where_the_instruction_allows(%s: f32) {
  %a = pto.alloc_tile : !t
  %b = pto.alloc_tile : !t
  %c = pto.alloc_tile : !t
  %d = pto.alloc_tile : !t
  pto.texpands ins(%s : f32) outs(%a : !t)
  pto.texp ins(%a : !t) outs(%b : !t)
  pto.trecip ins(%b : !t) outs(%c : !t)
  pto.texp ins(%c : !t) outs(%d : !t)
  return
}

// CHECK-LABEL: @live_across_the_back_edge
// CHECK: %kept = pto.alloc_tile addr = %at0
// CHECK: %first = pto.alloc_tile addr = %at2048
// CHECK: %second = pto.alloc_tile addr = %at2048
// CHECK: scf.for
// CHECK-NOT: pto.alloc_tile
// CHECK: return
func.func @live_across_the_back_edge(%s: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %kept = pto.alloc_tile : !t
  pto.texpands ins(%s : f32) outs(%kept : !t)
  scf.for %i = %c0 to %n step %c1 {
    %first = pto.alloc_tile : !t
    pto.texp ins(%kept : !t) outs(%first : !t)
    %second = pto.alloc_tile : !t
    pto.texpands ins(%s : f32) outs(%second : !t)
  }
  return
}

// CHECK-LABEL: @pipes_keep_their_own_bytes_while_there_is_room
// CHECK: %in = pto.alloc_tile addr = %at0
// CHECK: %out = pto.alloc_tile addr = %at2048
func.func @pipes_keep_their_own_bytes_while_there_is_room(%x: !w, %y: !w) {
  %in = pto.alloc_tile : !t
  %out = pto.alloc_tile : !t
  pto.tload ins(%x : !w) outs(%in : !t)
  pto.texp ins(%in : !t) outs(%out : !t)
  pto.tstore ins(%out : !t) outs(%y : !w)
  return
}

// CHECK-LABEL: @explicit_addresses_are_kept_and_avoided
// CHECK: %given = pto.alloc_tile addr = %mine
// CHECK: %chosen = pto.alloc_tile addr = %at2080
func.func @explicit_addresses_are_kept_and_avoided(%s: f32) {
  %mine = arith.constant 32 : i64
  %given = pto.alloc_tile addr = %mine : !t
  %chosen = pto.alloc_tile : !t
  pto.texpands ins(%s : f32) outs(%chosen : !t)
  return
}

// CHECK-LABEL: @held_until_released
// CHECK: %held = pto.alloc_tile addr = %at0 :
// CHECK: %beside = pto.alloc_tile addr = %at2048 :
// CHECK: %after = pto.alloc_tile addr = %at0 :
func.func @held_until_released(%s: f32) {
  %held = pto.alloc_tile {pypto.held = 0} : !t
  %beside = pto.alloc_tile : !t
  pto.texpands ins(%s : f32) outs(%beside : !t)
  %after = pto.alloc_tile {pypto.releases = [0]} : !t
  pto.texpands ins(%s : f32) outs(%after : !t)
  return
}

// CHECK-LABEL: @a_changing_extent_stays_in_its_loop
// CHECK: scf.for
// CHECK-NEXT: %tile = pto.alloc_tile addr = %at0 valid_col = %i
func.func @a_changing_extent_stays_in_its_loop(%s: f32) {
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  scf.for %i = %c1 to %c64 step %c1 {
    %tile = pto.alloc_tile valid_col = %i : !ragged
    pto.texpands ins(%s : f32) outs(%tile : !ragged)
  }
  return
}

// CHECK-LABEL: @a_carried_tile_that_is_still_needed_is_copied
// CHECK: scf.for {{.*}} iter_args(%[[OLD:.*]] = %start)
// CHECK-NEXT: pto.tmov ins(%[[OLD]] : {{.*}}) outs(%[[COPY:.*]] :
// CHECK-NEXT: pto.texpands
// CHECK-NEXT: pto.tadd ins(%[[COPY]], %new :
func.func @a_carried_tile_that_is_still_needed_is_copied(%s: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %start = pto.alloc_tile : !t
  %sum = pto.alloc_tile : !t
  pto.texpands ins(%s : f32) outs(%start : !t)
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%old = %start) -> (!t) {
    %new = pto.alloc_tile : !t
    pto.texpands ins(%s : f32) outs(%new : !t)
    pto.tadd ins(%old, %new : !t, !t) outs(%sum : !t)
    scf.yield %new : !t
  }
  return
}

// CHECK-LABEL: @a_carried_tile_that_is_updated_in_place_is_not
// CHECK-NOT: pto.tmov
func.func @a_carried_tile_that_is_updated_in_place_is_not(%s: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %start = pto.alloc_tile : !t
  pto.texpands ins(%s : f32) outs(%start : !t)
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%old = %start) -> (!t) {
    %new = pto.alloc_tile : !t
    pto.texp ins(%old : !t) outs(%new : !t)
    scf.yield %new : !t
  }
  return
}

// CHECK-LABEL: @small_tiles_do_not_share_within_a_loop
// CHECK: %max = pto.alloc_tile addr = %at[[MAX:[0-9]+]] :
// CHECK-NOT: addr = %at[[MAX]] :
// CHECK: scf.for
func.func @small_tiles_do_not_share_within_a_loop(%x: !w, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %in = pto.alloc_tile : !t
    %tmp = pto.alloc_tile : !t
    %max = pto.alloc_tile : !column
    %sum = pto.alloc_tile : !column
    pto.tload ins(%x : !w) outs(%in : !t)
    pto.trowmax ins(%in, %tmp : !t, !t) outs(%max : !column)
    pto.trowsum ins(%in, %tmp : !t, !t) outs(%sum : !column)
  }
  return
}
