"""The loop of a topk stage: lines are padded to a power of two, sorted in runs of 32, and the runs merged."""

from __future__ import annotations

from xdsl.dialects.builtin import f32, i32
from xdsl.ir import Block, SSAValue

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import location_of
from pypto.dialects.elements import ui32
from pypto.errors import CapacityError, CompileError
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import ONE, ZERO, product
from pypto.lowering.analysis.instruction_table import longest_sort
from pypto.lowering.analysis.window import Window, read_window, write_window
from pypto.lowering.tiling.tiles import UNIT, Cut, Extent, Tile, TileBuilder
from pypto.target import Target

_RUN = 32
"""The length of the runs that `tsort32` makes, which is also the shortest block that `tmrgsort` takes."""
_PAIR = 2
"""A value and its position take the room of two f32s."""
_ADVICE = "run pypto-decompose first"


def tile_sort_stage(
    stage: pypto.StageOp, op: pypto.TopKOp, indices: IndexAnalysis, target: Target, cores: int
) -> Block:
    source, longest = read_window(op.source, indices), longest_sort(target)
    if source is None or pypto.element_type(op.source) != f32 or op.smallest is not None:
        raise CompileError(f"a topk's stage must take the largest of a view of f32; {_ADVICE}", location_of(op))
    if source.extents[-1].upper_bound() > longest:
        raise CapacityError(f"a topk's stage has room for lines of at most {longest}; {_ADVICE}", location_of(op))
    *leading, length = source.extents
    k = indices.extents(op.values)[-1]
    bound = int(max(length.upper_bound(), 1))
    width = _RUN if bound <= _RUN else max(1 << (bound - 1).bit_length(), 4 * _RUN)
    # Short lines are sorted several at a time, in half the room so that they can be double buffered.
    sizes, stacked = [1] * len(leading), max((axis for axis, e in enumerate(leading) if e != 1), default=None)
    if stacked is not None:
        share = -(-min(product(leading).upper_bound(), cores * longest) // cores)
        sizes[stacked] = int(max(1, min(longest // 2 // width, share, leading[stacked].upper_bound())))

    builder = TileBuilder(indices, op, target.arch)
    if 0 in (*leading, k):
        return builder.block
    with builder.unless_empty([*leading, k]):
        positions = builder.tile(ui32, UNIT, Extent.full(width))
        builder.run(pto.TCiOp, builder.scalar(0, ui32), positions)
        with builder.grid(leading, sizes) as cuts:
            rows = UNIT if stacked is None else cuts[stacked].extent
            lines = builder.tile(f32, rows, Extent(width, length))
            builder.run(pto.TLoadOp, _window(builder, source, cuts, stacked), lines)
            kept = Extent(int(max(1, min(k.upper_bound(), width))), k)
            best = builder.tile(f32, rows, Extent(_PAIR * kept.size, _PAIR * k))
            builder.run(pto.TExtractOp, _sorted(builder, lines, positions), *builder.index_list([0, 0]), best)
            for store in stage.body.block.ops:
                if isinstance(store, pypto.AssembleOp):
                    window, value, _ = write_window(store, indices)
                    half = _half(builder, best, kept, positions=value is op.indices)
                    builder.run(pto.TStoreOp, half, _window(builder, window, cuts, stacked))
    return builder.block


def _window(builder: TileBuilder, window: Window, cuts: list[Cut], stacked: int | None) -> SSAValue:
    """The lines that `cuts` select, of which there are several only along the axis `stacked`."""
    length = window.extents[-1]
    corner = [ZERO if axis == stacked else cut.start for axis, cut in enumerate(cuts)]
    height, pitch, rows = ONE, length, Cut(ZERO, UNIT)
    if stacked is not None:
        height, pitch, rows = window.extents[stacked], window.strides[stacked], cuts[stacked]
    matrix = builder.matrix(window.buffer, window.offset_of(corner), [height, length], [pitch, ONE])
    return builder.window(matrix, rows, Cut(ZERO, Extent(0, length)))


def _sorted(builder: TileBuilder, lines: Tile, positions: Tile) -> SSAValue:
    """A row of pairs for each line. The padding is -inf, and stays last because both instructions are stable."""
    height, width = lines.type.shape
    keys = lines.value
    if lines.type.valid != (height, width):
        keys = builder.value(pto.AllocTileOp(lines.type.replace(valid=(height, width), pad=pto.Pad.MIN)))
        builder.run(pto.TFillPadOp, lines, keys)
    runs = builder.tile(f32, Extent.full(height), Extent.full(_PAIR * width))
    builder.run(pto.TSort32Op, keys, positions, runs)
    if width == _RUN:
        return runs.value
    # A merge takes one row, but its groups of four blocks never straddle two lines.
    flat = pto.TileBufType.vec(f32, 1, height * _PAIR * width)
    pairs, run = builder.value(pto.TReshapeOp(runs.value, flat)), _RUN
    while run < width:
        # The last two runs are merged as their four halves.
        block, merged = min(run, width // 4), builder.value(pto.AllocTileOp(flat))
        builder.run(pto.TMrgSortOp, pairs, builder.scalar(_PAIR * block, i32), merged)
        pairs, run = merged, 4 * block
    return builder.value(pto.TReshapeOp(pairs, runs.type))


def _half(builder: TileBuilder, pairs: Tile, count: Extent, *, positions: bool) -> Tile:
    """The values, or else the positions, of each row of pairs."""
    half = builder.tile(i32 if positions else f32, pairs.rows, count)
    builder.run(pto.TGatherOp, pairs, half, mask_pattern=pto.MaskPattern.P1010 if positions else pto.MaskPattern.P0101)
    return half
