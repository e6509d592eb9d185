"""The loops of a matmul stage: GM to L1 by panels, L1 to L0 by steps, and L0C back to GM."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import DenseArrayBase
from xdsl.ir import Block, SSAValue

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import add_remark, location_of
from pypto.dialects.elements import size_of
from pypto.errors import CapacityError, CompileError
from pypto.lowering.index_analysis import IndexAnalysis
from pypto.lowering.index_expr import ONE, Expr, at_least, equal, maximum
from pypto.lowering.tiling.tiles import BLOCK_BYTES, MAX_ROWS, Cut, TileBuilder, round_up
from pypto.lowering.window import Window, read_window, write_window
from pypto.target import Target

_ACCUMULATOR_BYTES = 4
_STEPS_PER_PANEL = 4
_SMALLEST_SHARE = 64
"""An output tile is not cut below this side to occupy more cores: its loads would outweigh its products."""


@dataclass(frozen=True)
class BlockShape:
    """An `m` by `n` output tile sums over K in L1 panels of depth `panel`, each in L0 steps of depth `step`."""

    m: int
    n: int
    step: int
    panel: int

    def __str__(self) -> str:
        return f"m={self.m}, n={self.n}, k={self.step} at L0 and {self.panel} at L1"

    def overflowing(self, element_bytes: int, target: Target, slots: int) -> list[str]:
        """The sizes that could shrink to relieve the first memory that is too small."""
        scale = element_bytes * slots
        demands = (
            (self.m * self.n * _ACCUMULATOR_BYTES, target.acc_bytes, ["m", "n"]),
            (self.m * self.step * scale, target.left_bytes, ["step", "m"]),
            (self.n * self.step * scale, target.right_bytes, ["step", "n"]),
            ((self.m + self.n) * self.panel * scale, target.mat_bytes, ["panel", "m", "n"]),
        )
        return next((names for needed, capacity, names in demands if needed > capacity), [])


def tile_matmul_stage(
    stage: pypto.StageOp, op: pypto.MatmulOp, indices: IndexAnalysis, target: Target, cores: int
) -> Block:
    store = stage.body.block.last_op
    lhs, rhs = read_window(op.lhs, indices), read_window(op.rhs, indices)
    if (
        not isinstance(store, pypto.AssembleOp)
        or write_window(store, indices)[1] is not op.result
        or not lhs
        or not rhs
    ):
        raise CompileError("a matmul's stage must multiply two views and store the product", location_of(op))
    builder = TileBuilder(indices, op, target.arch)
    shape = _choose_shape(op, lhs.extents, rhs.extents[-1], target, cores)
    _MatmulLoops(builder, op, store, lhs, rhs, shape).emit()
    return builder.block


def _choose_shape(op: pypto.MatmulOp, lhs: tuple[Expr, ...], columns: Expr, target: Target, cores: int) -> BlockShape:
    element_bytes = size_of(pypto.element_type(op.lhs))
    unit = max(16, BLOCK_BYTES // element_bytes)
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
        return BlockShape(rows, cols, step, min(round_up(within(panel, k), step), MAX_ROWS // step * step))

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
                left = self._load_panel(self.lhs, position, rows, panel)
                right = self._load_panel(self.rhs, position, panel, cols)
                with builder.steps(panel.extent.valid, shape.step) as step:
                    self._multiply(left, right, product, rows, step, cols, first=equal(panel.start + step.start))
            builder.stand_for(self.store)
            window = builder.window(self._matrix(out, position), rows, cols)
            builder.run(pto.TStoreOp, product, window, atomic=pto.AtomicType.ADD if self.store.accumulate else None)

    def _matrix(self, window: Window, batch: list[Expr]) -> SSAValue:
        by_rows = window.is_contiguous_along(-1)
        strides = [window.strides[-2], ONE] if by_rows else [ONE, window.strides[-1]]
        layout = pto.Layout.ND if by_rows else pto.Layout.DN
        return self.builder.matrix(window.buffer, window.offset_of(batch), window.extents[-2:], strides, layout)

    def _load_panel(self, window: Window, batch: list[Expr], rows: Cut, cols: Cut) -> SSAValue:
        builder, element = self.builder, pypto.element_type(self.op.lhs)
        layout = pto.TileBufType.mat(
            element, rows.extent.size, cols.extent.size, transposed=not window.is_contiguous_along(-1)
        )
        tile = builder.declare(layout, rows.extent.valid, cols.extent.valid)
        builder.either(
            at_least(self.lhs.extents[-1], 1),
            lambda: builder.run(pto.TLoadOp, builder.window(self._matrix(window, batch), rows, cols), tile),
            lambda: builder.run(pto.TExpandSOp, builder.scalar(0, element), tile),
        )
        return tile

    def _multiply(
        self, lhs: SSAValue, rhs: SSAValue, product: SSAValue, rows: Cut, step: Cut, cols: Cut, first: Expr
    ) -> None:
        builder, shape, element = self.builder, self.shape, pypto.element_type(self.op.lhs)
        left_type = pto.TileBufType.left(element, shape.m, shape.step, arch=builder.arch)
        left = builder.declare(left_type, rows.extent.valid, step.extent.valid)
        right = builder.declare(
            pto.TileBufType.right(element, shape.step, shape.n), step.extent.valid, cols.extent.valid
        )
        builder.run(pto.TExtractOp, lhs, builder.index(0), builder.index(step.start), left)
        builder.run(pto.TExtractOp, rhs, builder.index(step.start), builder.index(0), right)
        builder.either(
            first,
            lambda: builder.run(pto.TMatmulOp, left, right, product),
            lambda: builder.run(pto.TMatmulAccOp, product, left, right, product),
        )
