"""The loops of a matmul stage: GM to L1 by panels, L1 to L0 by steps, and L0C back to GM."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import DenseArrayBase
from xdsl.ir import Attribute, Block, SSAValue

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import add_remark, location_of
from pypto.dialects.elements import MX_BLOCK, f8e8m0, size_of
from pypto.errors import CapacityError, CompileError
from pypto.lowering.index_analysis import IndexAnalysis
from pypto.lowering.index_expr import ONE, Expr, at_least, ceil_divide, divide, equal, maximum
from pypto.lowering.tiling.tiles import BLOCK_BYTES, MAX_ROWS, Cut, Extent, TileBuilder, round_up
from pypto.lowering.window import Window, read_window, write_window
from pypto.target import Target

_ACCUMULATOR_BYTES = 4
_STEPS_PER_PANEL = 4
_SCALE_BOX = 16
_SMALLEST_SHARE = 64
"""An output tile is not cut below this side to occupy more cores: its loads would outweigh its products."""


@dataclass(frozen=True)
class BlockShape:
    """An `m` by `n` output tile sums over K in L1 panels of depth `panel`, each in L0 steps of depth `step`."""

    m: int
    n: int
    step: int
    panel: int
    scaled: int
    """1 if the factors have block scales, and otherwise 0."""

    def __str__(self) -> str:
        return f"m={self.m}, n={self.n}, k={self.step} at L0 and {self.panel} at L1"

    def overflowing(self, element_bytes: int, target: Target, slots: int) -> list[str]:
        """The sizes that could shrink to relieve the first memory that is too small."""
        scale = element_bytes * slots
        scaled_lines = (self.m + self.n) * slots * self.scaled
        panel_scales = scaled_lines * round_up(self.panel // MX_BLOCK, _SCALE_BOX)
        demands = (
            (self.m * self.n * _ACCUMULATOR_BYTES, target.acc_bytes, ["m", "n"]),
            (self.m * self.step * scale, target.left_bytes, ["step", "m"]),
            (self.n * self.step * scale, target.right_bytes, ["step", "n"]),
            (scaled_lines * self.step // MX_BLOCK, target.scaling_bytes, ["step", "m", "n"]),
            ((self.m + self.n) * self.panel * scale + panel_scales, target.mat_bytes, ["panel", "m", "n"]),
        )
        return next((names for needed, capacity, names in demands if needed > capacity), [])


def tile_matmul_stage(
    stage: pypto.StageOp, op: pypto.MatmulOp, indices: IndexAnalysis, target: Target, cores: int
) -> Block:
    store = stage.body.block.last_op
    windows = [window for operand in op.operands if (window := read_window(operand, indices))]
    if (
        not isinstance(store, pypto.AssembleOp)
        or write_window(store, indices)[1] is not op.result
        or len(windows) != len(op.operands)
    ):
        raise CompileError("a matmul's stage must multiply two views and store the product", location_of(op))
    if (element := pypto.element_type(op.lhs)) not in pto.TMatmulOp.dtypes(target.arch):
        raise CompileError(f"{target.arch} cannot multiply {element}; compile for the a5 target", location_of(op))
    lhs, rhs, *scales = windows
    builder = TileBuilder(indices, op, target.arch)
    shape = _choose_shape(op, lhs.extents, rhs.extents[-1], target, cores)
    _MatmulLoops(builder, op, store, lhs, rhs, scales, shape).emit()
    return builder.block


def _choose_shape(op: pypto.MatmulOp, lhs: tuple[Expr, ...], columns: Expr, target: Target, cores: int) -> BlockShape:
    element_bytes = size_of(pypto.element_type(op.lhs))
    unit = 2 * MX_BLOCK if op.scales else max(16, BLOCK_BYTES // element_bytes)
    *batch, m, k, n = (max(1, min(extent.upper_bound(), 1 << 30)) for extent in (*lhs, columns))

    def within(size: float, extent: float) -> int:
        return round_up(int(max(1, min(size, extent, MAX_ROWS // unit * unit))), unit)

    def shrunk(shape: BlockShape, slots: int) -> BlockShape | None:
        while names := shape.overflowing(element_bytes, target, slots):
            sizes = {name: size for name in names if (size := getattr(shape, name)) > unit}
            if not sizes:
                return None
            name = names[0] if names[0] in sizes and names[0] != "m" else max(sizes, key=sizes.__getitem__)
            shape = replace(shape, **{name: round_up(sizes[name] // 2, unit)})
            step = min(shape.step, shape.panel)
            shape = replace(shape, step=step, panel=shape.panel // step * step)
        return shape

    def with_depth(rows: int, cols: int, step: int, panel: int) -> BlockShape:
        step = within(step, k)
        return BlockShape(
            rows, cols, step, min(round_up(within(panel, k), step), MAX_ROWS // step * step), len(op.scales) // 2
        )

    if isinstance(request := op.attributes.get(pypto.CUBE_TILE), DenseArrayBase) and len(request) == 6:
        m0, _, k0, k1, n0, _ = map(int, request.get_values())
        wanted = with_depth(within(m0, m), within(n0, n), k0, k1)
        shape = wanted if not wanted.overflowing(element_bytes, target, 1) else shrunk(wanted, 2) or shrunk(wanted, 1)
        if shape and shape != wanted:
            add_remark(op, f"the requested cube tile ({wanted}) does not fit on chip; using {shape}")
    else:
        # GM traffic falls as the output tile grows, so it fills L0C unless that would leave cores idle.
        rows, cols = within(128, m), within(256, n)
        rows = within(max(rows, target.acc_bytes // _ACCUMULATOR_BYTES // cols // unit * unit), min(m, 256))
        while math.prod(batch) * -(-m // rows) * -(-n // cols) * 2 <= cores and max(rows, cols) > _SMALLEST_SHARE:
            rows, cols = (within(rows // 2, m), cols) if rows > cols else (rows, within(cols // 2, n))
        step = min(target.left_bytes // rows, target.right_bytes // cols) // (2 * element_bytes) // unit * unit
        wanted = with_depth(rows, cols, step, step * _STEPS_PER_PANEL)
        shape = shrunk(wanted, 2) or shrunk(wanted, 1)
    if shape is None:
        raise CapacityError(f"the target's cube memories cannot hold even {unit}x{unit} tiles", location_of(op))
    return shape


@dataclass
class _MatmulLoops:
    builder: TileBuilder
    op: pypto.MatmulOp
    store: pypto.AssembleOp
    lhs: Window
    rhs: Window
    scales: list[Window]
    shape: BlockShape

    def emit(self) -> None:
        builder, shape = self.builder, self.shape
        out = write_window(self.store, builder.indices)[0]
        accumulator = pypto.MATMUL_RESULTS[pypto.element_type(self.op.lhs)][0]
        sizes = [*[1] * (len(out.extents) - 2), shape.m, shape.n]
        with builder.unless_empty(out.extents), builder.grid(out.extents, sizes) as (*batch, rows, cols):
            position = [cut.start for cut in batch]
            product = builder.declare(
                pto.TileBufType.acc(accumulator, shape.m, shape.n), rows.extent.valid, cols.extent.valid
            )
            # An empty sum is one product of zeros.
            with builder.steps(maximum(self.lhs.extents[-1], 1), shape.panel) as panel:
                left = self._load_panel(self.lhs, pypto.element_type(self.op.lhs), position, rows, panel)
                right = self._load_panel(self.rhs, pypto.element_type(self.op.rhs), position, panel, cols)
                scales = [
                    self._load_panel(window, f8e8m0, position, *cuts)
                    for window, cuts in zip(self.scales, _scale_cuts(rows, panel, cols), strict=False)
                ]
                with builder.steps(panel.extent.valid, shape.step) as step:
                    self._multiply(
                        left, right, scales, product, rows, step, cols, first=equal(panel.start + step.start)
                    )
            builder.stand_for(self.store)
            window = builder.window(self._matrix(out, position), rows, cols)
            builder.run(pto.TStoreOp, product, window, atomic=pto.AtomicType.ADD if self.store.accumulate else None)

    def _matrix(self, window: Window, batch: list[Expr]) -> SSAValue:
        by_rows = window.is_contiguous_along(-1)
        strides = [window.strides[-2], ONE] if by_rows else [ONE, window.strides[-1]]
        layout = pto.Layout.ND if by_rows else pto.Layout.DN
        return self.builder.matrix(window.buffer, window.offset_of(batch), window.extents[-2:], strides, layout)

    def _load_panel(self, window: Window, element: Attribute, batch: list[Expr], rows: Cut, cols: Cut) -> SSAValue:
        builder, by_rows = self.builder, window.is_contiguous_along(-1)
        if element == f8e8m0:
            layout, filler = pto.TileBufType.scales(pto.Space.MAT, rows.extent.size, cols.extent.size, by_rows), 1
        else:
            layout, filler = pto.TileBufType.mat(element, rows.extent.size, cols.extent.size, transposed=not by_rows), 0
        tile = builder.declare(layout, rows.extent.valid, cols.extent.valid)
        builder.either(
            at_least(self.lhs.extents[-1], 1),
            lambda: builder.run(pto.TLoadOp, builder.window(self._matrix(window, batch), rows, cols), tile),
            lambda: builder.run(pto.TExpandSOp, builder.scalar(filler, element), tile),
        )
        return tile

    def _multiply(
        self,
        lhs: SSAValue,
        rhs: SSAValue,
        scales: list[SSAValue],
        product: SSAValue,
        rows: Cut,
        step: Cut,
        cols: Cut,
        first: Expr,
    ) -> None:
        builder, shape = self.builder, self.shape
        left_type = pto.TileBufType.left(pto.element_type(lhs), shape.m, shape.step, arch=builder.arch)
        left = builder.declare(left_type, rows.extent.valid, step.extent.valid)
        right = builder.declare(
            pto.TileBufType.right(pto.element_type(rhs), shape.step, shape.n), step.extent.valid, cols.extent.valid
        )
        builder.run(pto.TExtractOp, lhs, builder.index(0), builder.index(step.start), left)
        builder.run(pto.TExtractOp, rhs, builder.index(step.start), builder.index(0), right)
        factors = [left, right]
        if scales:
            by_row, by_column = _scale_cuts(rows, step, cols)
            left_scale = self._extract_scales(scales[0], left, *by_row)
            factors = [left, left_scale, right, self._extract_scales(scales[1], right, *by_column)]
        builder.either(
            first,
            lambda: builder.run(pto.TMatmulMxOp if scales else pto.TMatmulOp, *factors, product),
            lambda: builder.run(pto.TMatmulMxAccOp if scales else pto.TMatmulAccOp, product, *factors, product),
        )

    def _extract_scales(self, panel: SSAValue, factor: SSAValue, rows: Cut, cols: Cut) -> SSAValue:
        builder, is_left = self.builder, pto.tile_type(factor).space is pto.Space.LEFT
        layout = pto.TileBufType.scales(pto.Space.SCALING, rows.extent.size, cols.extent.size, by_rows=is_left)
        tile = builder.declare(layout, rows.extent.valid, cols.extent.valid)
        builder.run(pto.TGetScaleAddrOp, factor, tile)
        builder.run(pto.TExtractOp, panel, *builder.index_list([0, cols.start] if is_left else [rows.start, 0]), tile)
        return tile


def _scale_cuts(rows: Cut, depth: Cut, cols: Cut) -> tuple[tuple[Cut, Cut], tuple[Cut, Cut]]:
    """The parts of the two factors' scales that go with these parts of a product."""
    size, valid = depth.extent
    blocks = Cut(divide(depth.start, MX_BLOCK), Extent(size // MX_BLOCK, ceil_divide(valid, MX_BLOCK)))
    return (rows, blocks), (blocks, cols)
