"""The loops of a matmul stage: GM to L1 by panels, L1 to L0 by steps, and L0C back to GM."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from xdsl.dialects import scf
from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute, Block, SSAValue

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import location_of
from pypto.dialects.elements import MX_BLOCK, f8e8m0, ui64
from pypto.errors import CompileError
from pypto.lowering.analysis.functions import block_index
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import (
    ONE,
    ZERO,
    Expr,
    at_least,
    ceil_divide,
    divide,
    equal,
    maximum,
    remainder,
    round_up,
)
from pypto.lowering.analysis.nesting import enclosing_device
from pypto.lowering.analysis.window import Window, read_window, write_window
from pypto.lowering.matmul.choice import choose_plan
from pypto.lowering.matmul.order import first_panel, first_panel_by_trips, tile_position, together
from pypto.lowering.matmul.plan import Plan
from pypto.lowering.matmul.problem import shared_loops
from pypto.lowering.tiling.tiles import UNIT, Cut, Extent, TileBuilder, tile_count
from pypto.target import Target

_PRODUCTS: dict[bool, tuple[type[pto.Product], ...]] = {
    False: (pto.TMatmulOp, pto.TMatmulBiasOp, pto.TMatmulAccOp),
    True: (pto.TMatmulMxOp, pto.TMatmulMxBiasOp, pto.TMatmulMxAccOp),
}
"""Without and with block scales: the product that starts a sum, that starts it from a bias, and that continues it."""


def tile_matmul_stage(stage: pypto.StageOp, indices: IndexAnalysis, target: Target, cores: int) -> Block:
    """After its first product, a stage may have more that add to the same cells. The deepest sets the schedule."""
    terms = [op for op in stage.body.block.ops if isinstance(op, pypto.MatmulOp)]
    stores = [op for op in stage.body.block.ops if isinstance(op, pypto.AssembleOp)]
    op = max(terms, key=lambda term: indices.extents(term.lhs)[-1].upper_bound())
    operands = {operand for term in terms for operand in term.operands}
    windows = {operand: window for operand in operands if (window := read_window(operand, indices))}
    if [write_window(store, indices)[1].owner for store in stores] != terms or len(windows) != len(operands):
        raise CompileError("a matmul's stage must multiply two views and store the product", location_of(op))
    if (element := pypto.element_type(op.lhs)) not in pto.TMatmulOp.dtypes(target.arch):
        raise CompileError(f"{target.arch} cannot multiply {element}; compile for the a5 target", location_of(op))
    plan = choose_plan(op, indices, target, cores)
    plan = plan if len(terms) == 1 else plan._replace(rows=1, columns=1)
    builder = TileBuilder(indices, op, target.arch)
    first, *others = (_MatmulLoops(builder, term, stores[0], windows, plan) for term in terms)
    first.emit(cores, others)
    return builder.block


class _Panel(NamedTuple):
    """Part of a factor in L1, and the row and column of the factor at which it starts."""

    tile: SSAValue
    scales: SSAValue | None
    row: Expr
    col: Expr


class _MatmulLoops:
    def __init__(
        self,
        builder: TileBuilder,
        op: pypto.MatmulOp,
        store: pypto.AssembleOp,
        windows: dict[SSAValue, Window],
        plan: Plan,
    ):
        self.builder, self.op, self.store, self.windows, self.plan = builder, op, store, windows, plan
        self.out = write_window(store, builder.indices)[0]
        self.k = windows[op.lhs].extents[-1]
        self.depth = maximum(self.k, 1)
        """An empty sum is one product of zeros."""
        self.batch: Sequence[Expr] = ()
        self.first_panel = ZERO
        self.starts_sum = self.ends_sum = True

    # Loops

    def emit(self, cores: int, later_terms: Sequence[_MatmulLoops]) -> None:
        plan = self.plan
        for term, following in pairwise([self, *later_terms]):
            term.ends_sum = following.starts_sum = False
        with self.builder.unless_empty(self.out.extents), self._groups(cores) as (group_rows, group_cols):
            rhs = self._load_rhs(self._all_of_k(), group_cols) if plan.keeps_rhs else None
            with self._pieces(group_rows, plan.m) as rows:
                lhs = self._load_lhs(rows, self._all_of_k()) if plan.keeps_lhs else None
                with self._pieces(group_cols, plan.n) as cols:
                    self._tile(rows, cols, lhs, rhs, later_terms)

    @contextmanager
    def _groups(self, cores: int) -> Iterator[tuple[Cut, Cut]]:
        """The one loop that the cores share: over the batch, and the groups of tiles that a core takes together."""
        *batch, m, n = self.out.extents
        high, wide = self.plan.m * self.plan.rows, self.plan.n * self.plan.columns
        down, across = tile_count(m, high), tile_count(n, wide)
        with self.builder.grid([*batch, down * across], [1] * (len(batch) + 1)) as (*position, task):
            self.batch = [cut.start for cut in position]
            row, col = tile_position(task.start, down, across, self.plan.swizzle)
            panels = tile_count(self.depth, self.plan.panel)
            if self.plan.rotate_k and cores == 1:
                core = block_index(enclosing_device(self.op))
                trips = [self.builder.indices.expr(core)] if core else [*map(self._trip, shared_loops(self.op))]
                self.first_panel = first_panel_by_trips(trips, panels)
            elif self.plan.rotate_k:
                rows, columns = (int(min(tiles.upper_bound(), cores)) for tiles in (down, across))
                self.first_panel = first_panel(row, col, panels, together(rows, columns, self.plan.swizzle, cores))
            yield Cut.at(row * high, high, m), Cut.at(col * wide, wide, n)

    def _trip(self, loop: scf.ForOp) -> Expr:
        index, start, step = self.builder.indices.exprs((loop.body.block.args[0], loop.lb, loop.step))
        return divide(index - start, step)

    @contextmanager
    def _pieces(self, whole: Cut, size: int) -> Iterator[Cut]:
        if whole.extent.size <= size:
            yield whole
            return
        with self.builder.steps(whole.extent.valid, size) as piece:
            yield Cut(whole.start + piece.start, piece.extent)

    def _all_of_k(self) -> Cut:
        return Cut(ZERO, Extent(round_up(int(self.depth.upper_bound()), self.plan.step), self.depth))

    def _tile(
        self, rows: Cut, cols: Cut, lhs: _Panel | None, rhs: _Panel | None, later_terms: Sequence[_MatmulLoops]
    ) -> None:
        layout = pto.TileBufType.acc(self.op.accumulator, self.plan.m, self.plan.n)
        sums = self.builder.declare(layout, rows.extent.valid, cols.extent.valid)
        for term in (self, *later_terms):
            term.batch, term.first_panel = self.batch, self.first_panel
            self.builder.stand_for(term.op)
            term._sum(sums, rows, cols, lhs, rhs)
        self._store(sums, rows, cols)

    def _sum(self, sums: SSAValue, rows: Cut, cols: Cut, lhs: _Panel | None, rhs: _Panel | None) -> None:
        builder, op, plan = self.builder, self.op, self.plan
        bias = self._line(op.bias, cols, pto.Space.BIAS, op.accumulator) if op.bias else None
        size = self._all_of_k().extent.size if lhs and rhs else plan.panel
        with builder.steps(self.depth, size) as turn:
            panel = turn
            if self.first_panel != 0 and not (lhs and rhs):
                panels = tile_count(self.depth, size)
                panel = Cut.at(remainder(divide(turn.start, size) + self.first_panel, panels) * size, size, self.depth)
            lhs, rhs = lhs or self._load_lhs(rows, panel), rhs or self._load_rhs(panel, cols)
            with self._pieces(panel, plan.step) as step:
                factors = [
                    *self._extract(lhs, pto.Space.LEFT, rows, step),
                    *self._extract(rhs, pto.Space.RIGHT, step, cols),
                ]
                done = step.start - panel.start
                is_last = at_least(turn.start + size, self.depth) * at_least(done + plan.step, panel.extent.valid)
                self._multiply(factors, bias, sums, equal(turn.start + done), is_last)

    # GM to L1

    def _load_lhs(self, rows: Cut, depth: Cut) -> _Panel:
        tile = self._load(self.op.lhs, rows, depth)
        scales = self._load(self.op.scales[0], rows, _blocks(depth)) if self.op.scales else None
        return _Panel(tile, scales, rows.start, depth.start)

    def _load_rhs(self, depth: Cut, cols: Cut) -> _Panel:
        tile = self._load(self.op.rhs, depth, cols)
        scales = self._load(self.op.scales[1], _blocks(depth), cols) if self.op.scales else None
        return _Panel(tile, scales, depth.start, cols.start)

    def _load(self, operand: SSAValue, rows: Cut, cols: Cut) -> SSAValue:
        builder, window, element = self.builder, self.windows[operand], pypto.element_type(operand)
        by_rows = window.is_contiguous_along(-1)
        if element == f8e8m0:
            layout, filler = pto.TileBufType.scales(pto.Space.MAT, rows.extent.size, cols.extent.size, by_rows), 1
        else:
            layout, filler = pto.TileBufType.mat(element, rows.extent.size, cols.extent.size, transposed=not by_rows), 0
        tile = builder.declare(layout, rows.extent.valid, cols.extent.valid)
        builder.either(
            at_least(self.k, 1),
            lambda: builder.run(pto.TLoadOp, self._window(window, rows, cols), tile),
            lambda: builder.run(pto.TExpandSOp, builder.scalar(filler, element), tile),
        )
        return tile

    def _window(self, window: Window, rows: Cut, cols: Cut) -> SSAValue:
        by_rows = window.is_contiguous_along(-1)
        strides = [window.strides[-2], ONE] if by_rows else [ONE, window.strides[-1]]
        layout = pto.Layout.ND if by_rows else pto.Layout.DN
        matrix = self.builder.matrix(window.buffer, window.offset_of(self.batch), window.extents[-2:], strides, layout)
        return self.builder.window(matrix, rows, cols)

    def _line(self, operand: SSAValue, cols: Cut, space: pto.Space, element: Attribute) -> SSAValue:
        """A value for each column, brought through L1 to the table that the cube or the store reads."""
        builder, window, width = self.builder, self.windows[operand], cols.extent.valid
        line = pto.TileBufType.bias(element, cols.extent.size)
        loaded = pypto.element_type(operand) if space is pto.Space.BIAS else element
        staged = builder.declare(line.replace(space=pto.Space.MAT, element_type=loaded), ONE, width)
        table = builder.declare(line.replace(space=space), ONE, width)
        window = replace(window, strides=(*window.strides[:-2], window.extents[-1], ONE))
        builder.run(pto.TLoadOp, self._window(window, Cut(ZERO, UNIT), cols), staged)
        builder.run(pto.TMovOp, staged, table)
        return table

    # L1 to L0C

    def _extract(self, panel: _Panel, space: pto.Space, rows: Cut, cols: Cut) -> list[SSAValue]:
        """One step's part of a factor, and of its scales if it has any."""
        builder, is_left = self.builder, space is pto.Space.LEFT
        shape = pto.element_type(panel.tile), rows.extent.size, cols.extent.size
        layout = pto.TileBufType.left(*shape, arch=builder.arch) if is_left else pto.TileBufType.right(*shape)
        factor = builder.declare(layout, rows.extent.valid, cols.extent.valid)
        rows, cols = rows._replace(start=rows.start - panel.row), cols._replace(start=cols.start - panel.col)
        builder.run(pto.TExtractOp, panel.tile, *builder.index_list([rows.start, cols.start]), factor)
        if panel.scales is None:
            return [factor]
        rows, cols = (rows, _blocks(cols)) if is_left else (_blocks(rows), cols)
        layout = pto.TileBufType.scales(pto.Space.SCALING, rows.extent.size, cols.extent.size, by_rows=is_left)
        scales = builder.declare(layout, rows.extent.valid, cols.extent.valid)
        builder.run(pto.TGetScaleAddrOp, factor, scales)
        builder.run(pto.TExtractOp, panel.scales, *builder.index_list([rows.start, cols.start]), scales)
        return [factor, scales]

    def _multiply(
        self, factors: list[SSAValue], bias: SSAValue | None, sums: SSAValue, is_first: Expr, is_last: Expr
    ) -> None:
        builder = self.builder
        plain, biased, accumulating = _PRODUCTS[bool(self.op.scales)]
        starting = (biased, [*factors, bias]) if bias else (plain, factors)

        def product(kind: type[pto.Product], ins: list[SSAValue], is_last: Expr) -> None:
            if not self.plan.unit_flag:
                builder.run(kind, *ins, sums)
                return
            builder.either(
                is_last * self.ends_sum,
                lambda: builder.run(kind, *ins, sums, phase=pto.Phase.FINAL),
                lambda: builder.run(kind, *ins, sums, phase=pto.Phase.PARTIAL),
            )

        builder.either(
            is_first * self.starts_sum,
            lambda: product(*starting, at_least(self.plan.step, self.depth)),
            lambda: product(accumulating, [sums, *factors], is_last),
        )

    # L0C to GM

    def _store(self, sums: SSAValue, rows: Cut, cols: Cut) -> None:
        builder, epilogue = self.builder, self.op.epilogue
        scales = []
        if epilogue.channel_scales is not None:
            scales = [self._line(epilogue.channel_scales, cols, pto.Space.SCALING, ui64)]
        elif epilogue.scale is not None:
            scales = [builder.scalar(int(np.float32(epilogue.scale).view(np.uint32)), i64)]
        builder.stand_for(self.store)
        builder.run(
            pto.TStoreOp if epilogue.channel_scales is None else pto.TStoreFpOp,
            *(sums, *scales, self._window(self.out, rows, cols)),
            atomic=pto.AtomicType.ADD if self.store.accumulate else None,
            relu=pto.ReluMode.RELU if epilogue.relu else None,
            phase=pto.Phase.FINAL if self.plan.unit_flag else None,
        )


def _blocks(depth: Cut) -> Cut:
    """The block scales that go with this part of K."""
    size, valid = depth.extent
    return Cut(divide(depth.start, MX_BLOCK), Extent(size // MX_BLOCK, ceil_divide(valid, MX_BLOCK)))
