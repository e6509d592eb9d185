"""Finds the tile of a result at which its matmuls and their vector work are best taken in turn."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from xdsl.ir import Operation, SSAValue

from pypto.dialects import pypto
from pypto.dialects.elements import size_of
from pypto.lowering.analysis.estimates import Estimates
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import ONE, ZERO, Expr, ceil_divide, minimum
from pypto.lowering.analysis.window import LayoutOp
from pypto.lowering.matmul.choice import Choice, Chooser
from pypto.lowering.matmul.freedoms import Freedoms
from pypto.lowering.matmul.plan import Plan
from pypto.lowering.rewriting.parts import FREE, Box, Parts
from pypto.target import Target

_TILES = ((128, 256), (256, 128), (128, 128), (64, 128))
_STRIP_HEIGHTS = (128, 64, 32, 16)
"""Of tiles as wide as the result, which is what a reduction or a second matmul needs."""
_MOST_BYTES = 2 << 20
"""Of one value in one tile."""
_MOST_OPS = 256
_LONGEST_SIDE = 256
"""Of a tile in L0C, whose other side is then half as long."""
_HANDOVER_CYCLES = 700
_INSTRUCTION_CYCLES = 25
_LOAD_LATENCY = 250
_BARRIER_CYCLES = 1000
"""For all cores to drain and start again."""
_DOUBT = 1.05
"""The estimates are rough, and on a tie the cores had better overlap."""


@dataclass(frozen=True)
class Grid:
    extents: tuple[Expr, ...]
    sizes: tuple[int | None, ...]
    """None on an axis that is not cut."""

    @property
    def counts(self) -> list[Expr]:
        return [ONE if size is None else ceil_divide(e, size) for e, size in zip(self.extents, self.sizes, strict=True)]

    def box(self, position: Sequence[Expr]) -> Box:
        box = Box.whole(self.extents)
        for axis, (at, size) in enumerate(zip(position, self.sizes, strict=True)):
            if size is not None:
                box = box.along(axis, at * size, ONE if size == 1 else minimum(size, self.extents[axis] - at * size))
        return box


@dataclass
class Chain:
    """The work behind one value that could be done a tile at a time."""

    value: SSAValue
    ops: Sequence[Operation]
    """Those that it is computed from, in program order."""
    user: Operation | None
    """The write that it is for, if it has just that user."""
    may_read: Callable[[pypto.ViewOp | pypto.TakeOp, Sequence[Box], Box], bool]
    """Whether some boxes of a view or a take could be read when the given box of the value is computed."""
    indices: IndexAnalysis
    target: Target
    cores: int
    freedoms: Freedoms
    _choices: dict[pypto.MatmulOp, Choice] = field(default_factory=dict)

    def parts(self, grid: Grid) -> Parts:
        """What one tile needs."""
        box = grid.box([ZERO if n == 1 else Expr.of(self.indices.variable(None, ZERO, n - 1)) for n in grid.counts])

        def is_kept_whole(op: pypto.TensorOp, boxes: Sequence[Box], parts: Parts) -> bool:
            if isinstance(op, pypto.ViewOp | pypto.TakeOp) and not self.may_read(op, boxes, box):
                return True
            if isinstance(op, FREE):
                return False
            takers = list(_takers(op.result))
            if op.result is not self.value and any(x not in parts.steps and x is not self.user for x in takers):
                return True
            # What several tiles need would be made again for each, which only an epilogue's operands can afford.
            is_repeated = any(not box.position() <= other.position() for other in boxes)
            return is_repeated and any(isinstance(x, pypto.MatmulOp) for x in (op, *takers))

        return Parts(self.ops, [(self.value, box)], self.indices, is_kept_whole)

    def choice(self, matmul: pypto.MatmulOp) -> Choice:
        """How it would run by itself."""
        if matmul not in self._choices:
            self._choices[matmul] = Chooser(matmul, self.indices, self.target, self.cores, self.freedoms).choices()[0]
        return self._choices[matmul]

    def best_grid(self, matmul: pypto.MatmulOp) -> Grid | None:
        """None if whole stages, one after the other, are as quick."""
        plan = self.choice(matmul).plan
        tiles: list[tuple[int, int | None]] = [group_of(plan), (plan.m, plan.n), (plan.m, None)]
        if matmul.schedule.block is None and pypto.CUBE_TILE not in matmul.attributes:
            tiles += [*_TILES, *((height, None) for height in _STRIP_HEIGHTS)]
        # A tile must leave whole the rows that the user asked the vector cores to take.
        *_, least = pypto.requested_vec_tile(self.ops[-1]) or [1]
        grids = (
            grid for grid in self._grids([*tiles, (plan.m, max(least, plan.n))]) if (grid.sizes[-1] or least) >= least
        )
        gains = {grid: self._gain(grid) for grid in dict.fromkeys(grids)}
        return max((grid for grid in gains if gains[grid] > 0), key=gains.__getitem__, default=None)

    def _grids(self, tiles: Sequence[tuple[int, int | None]]) -> Iterator[Grid]:
        """A product's rows, and its columns, may each have become several axes."""
        extents = self.indices.extents(self.value)
        bounds = [extent.upper_bound() for extent in extents]
        for first_column in range(len(extents) - 1, max(0, len(extents) - 3), -1):
            for rows, columns in tiles:
                sizes = (*_fill(bounds[:first_column], rows), *_fill(bounds[first_column:], columns))
                if any(sizes):
                    yield Grid(extents, sizes)

    def _gain(self, grid: Grid) -> float:
        """The cycles that the pipeline saves."""
        estimates, cores = Estimates(self.indices, self.target), self.cores
        work = {op: boxes for op, boxes in self.parts(grid).steps.items() if not isinstance(op, FREE)}
        matmuls = [op for op in work if isinstance(op, pypto.MatmulOp)]
        if not 0 < len(matmuls) < len(work) or any(_bytes(op, b) > _MOST_BYTES for op in work for b in work[op]):
            return 0
        tiles = math.prod(map(estimates.bound, grid.counts))
        cube = sum(self._part_cycles(op, box, estimates) for op in matmuls for box in work[op])
        vector = sum(estimates.op_cycles(op) for op in work if op not in matmuls) / 2
        moved = sum(2 * _bytes(op, box) for op in matmuls for box in work[op]) * tiles / self.target.gm_to_vec_rate / 2
        vector = max(vector, moved)
        apart = sum(self.choice(op).cycles for op in matmuls)
        apart += vector / min(cores, max(1, vector / _HANDOVER_CYCLES)) + _BARRIER_CYCLES * len(matmuls)
        shorter, longer = sorted((cube, vector / tiles + _INSTRUCTION_CYCLES * len(work) + _LOAD_LATENCY))
        return apart * _DOUBT - (math.ceil(tiles / cores) * longer + shorter + _HANDOVER_CYCLES * len(matmuls))

    def _part_cycles(self, op: pypto.MatmulOp, box: Box, estimates: Estimates) -> float:
        """Scaled from what the matmul's own tile takes, by how much more or less there is to load and to multiply."""
        *batch, rows, columns = map(estimates.bound, self.indices.extents(op.result))
        size, (cycles, plan, _) = size_of(pypto.element_type(op.lhs)), self.choice(op)
        rate = self.target.peak_macs(size) / self.target.cube_cores

        def effort(m: float, n: float) -> float:
            high, wide = (min(side, _LONGEST_SIDE) for side in (m, n))
            high = min(high, _LONGEST_SIDE**2 / 2 / wide)
            return m * n * max(1 / rate, (1 / high + 1 / wide) * size / self.target.gm_to_mat_rate)

        high, wide = map(min, group_of(plan), (rows, columns))
        rounds = math.ceil(math.prod(batch) * math.ceil(rows / high) * math.ceil(columns / wide) / self.cores)
        *count, m, n = (max(1, extent.upper_bound()) for extent in box.extents)
        return cycles / rounds * math.prod(count) * effort(m, n) / effort(high, wide)


def group_of(plan: Plan) -> tuple[int, int]:
    """The rows and columns that one core takes at a time."""
    return plan.m * plan.rows, plan.n * plan.columns


def nearest_producers(value: SSAValue, beside: Operation) -> list[Operation]:
    """The ops of one block that `value` is computed from, the nearest first."""
    found: dict[Operation, None] = {}
    pending = deque([value])
    while pending and len(found) < _MOST_OPS:
        if isinstance(op := pending.popleft().owner, pypto.TensorOp) and op.parent is beside.parent and op not in found:
            found[op] = None
            pending += filter(pypto.is_tensor, op.operands)
    return list(found)


def _takers(value: SSAValue) -> Iterator[Operation]:
    """The ops that use `value` or a rearrangement of it."""
    for op in (use.operation for use in value.uses):
        yield from _takers(op.result) if isinstance(op, LayoutOp) else (op,)


def _fill(bounds: Sequence[float], cells: int | None) -> list[int | None]:
    """Sizes for some axes that take about `cells` cells, from the last axis outward."""
    sizes: list[int | None] = []
    for bound in reversed(bounds):
        sizes.insert(0, None if cells is None or bound <= cells else cells)
        cells = cells and max(1, int(cells // max(1, bound)))
    return sizes


def _bytes(op: pypto.TensorOp, box: Box) -> float:
    return math.prod(extent.upper_bound() for extent in box.extents) * size_of(pypto.element_type(op.result))
