"""Chooses the tile shape of a vector stage, by building its loops and measuring their memory and their time."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.ir import Block

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import add_remark, location_of
from pypto.dialects.elements import size_of
from pypto.errors import CapacityError
from pypto.lowering.allocate import footprint
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.tiling.graph import StageGraph
from pypto.lowering.tiling.node import Node
from pypto.lowering.tiling.tiles import TileBuilder
from pypto.lowering.tiling.vector_cycles import VectorCycles, tile_kept_on_chip
from pypto.lowering.tiling.vector_loops import VectorLoops, VectorOptions
from pypto.lowering.tiling.vector_ops import Axes
from pypto.lowering.tiling.vector_sizes import SMALLEST_WORTHWHILE_TILE, Sizes, TileSizes
from pypto.target import Target

_CLEAR_GAIN = 0.97
"""A later shape must take less than this share of an earlier one's time, as the estimate is rough."""
_AMPLE_SPEED = 0.7
"""Cores that need this share of the time that GM does are fast enough, so no other shape is tried."""
_MOST_ROW_CHOICES = 3


def tile_vector_stage(
    stage: pypto.StageOp, indices: IndexAnalysis, target: Target, cores: int, options: VectorOptions
) -> Block:
    return _Tiler(stage, StageGraph(stage, indices), indices, target, cores, options).build()


class _Tiling(NamedTuple):
    shape: TileSizes
    sizes: Sizes
    slots: int
    block: Block


@dataclass
class _Tiler:
    stage: pypto.StageOp
    graph: StageGraph
    indices: IndexAnalysis
    target: Target
    cores: int
    options: VectorOptions

    def __post_init__(self) -> None:
        self.bounds = self.graph.bounds()
        self.shapes = [TileSizes(self.graph, axes, self.target, self.cores) for axes in dict.fromkeys(self._axes())]
        self.requested = self.shapes[0].requested()
        self.follows_request = bool(self.requested) and not self.shapes[0].is_starved(self.requested)

    def build(self) -> Block:
        tilings = self._tilings()
        if (best := next(tilings, None)) is None:
            raise CapacityError(
                f"even the smallest tiles of this computation need more than the {self.target.vec_bytes} bytes of "
                "vec memory\nChoose a target with a larger vec_bytes.",
                location_of(self.stage),
            )
        is_small = math.prod(self.bounds.values()) <= SMALLEST_WORTHWHILE_TILE
        if self.options.shape_search and not (self.follows_request or is_small):
            best = self._fastest(best, tilings)
        if self.requested and best.sizes != self.requested:
            self._remark_on(best.sizes)
        return best.block

    def _fastest(self, best: _Tiling, others: Iterator[_Tiling]) -> _Tiling:
        cycles, enough = self._cycles(best), _AMPLE_SPEED * self._cycles_of_gm()
        while cycles > enough and (other := next(others, None)):
            if (other_cycles := self._cycles(other)) < _CLEAR_GAIN * cycles:
                best, other, cycles = other, best, other_cycles
            other.block.erase(safe_erase=False)
        return best

    def _cycles(self, tiling: _Tiling) -> float:
        steps = tiling.shape.steps(tiling.sizes)
        estimate = VectorCycles(self.indices, self.target, tiling.shape.tiles(tiling.sizes) // steps, steps)
        return estimate.on_each_core(tiling.block, self.cores, overlaps=tiling.slots > 1)

    def _cycles_of_gm(self) -> float:
        if self.target.gm_rate is None or self.cores == 1:
            return 0
        moved = (
            size_of(node.element) * math.prod(map(self.bounds.__getitem__, node.axes)) for node in self.graph.transfers
        )
        return sum(moved) / self.target.gm_rate

    # Which axes a tile lies along

    def _axes(self) -> Iterator[Axes]:
        """First, columns that are contiguous in GM, and rows that are too in any access that is transposed."""
        graph = self.graph
        if not graph.extents:
            yield ()
            return
        by_length = sorted(graph.extents, key=lambda axis: (self.bounds[axis], axis), reverse=True)
        transfers = sorted(graph.transfers, key=lambda node: (len(node.axes), node.is_store), reverse=True)
        contiguous = [
            axis for node in transfers for axis in by_length if node.is_contiguous_along(axis) and self.bounds[axis] > 1
        ]
        required = [] if graph.inner is None else [graph.inner]
        cols = (contiguous or [max(graph.extents)])[0]
        others = [axis for axis in dict.fromkeys((*required, *contiguous, *by_length)) if axis != cols]
        pairs = [(rows, cols) for rows in others[: _MOST_ROW_CHOICES if graph.inner in (None, cols) else 1]]
        # An instruction takes about as long to reduce a short row as a whole step's worth, so try them as columns.
        if graph.inner == cols and others and self.bounds[cols] * 2 <= pto.REPEAT_BYTES:
            pairs.append((cols, others[0]))
        usable = [pair for pair in pairs if all(self._is_loadable(node, *pair) for node in transfers)]
        if not pairs or pairs[0] not in usable:
            yield ((required or contiguous or by_length)[0],)
        yield from usable

    @staticmethod
    def _is_loadable(node: Node, rows: int, cols: int) -> bool:
        return not {rows, cols} <= node.axes or node.stride(rows) == 1 or node.is_contiguous_along(cols)

    # How large it is

    def _tilings(self) -> Iterator[_Tiling]:
        """Those that fit, the likeliest first: with the inner axis whole if it would be read twice, and overlapping."""
        inner = self.graph.inner
        for shape in self.shapes:
            start = self.requested if self.follows_request and shape is self.shapes[0] else shape.natural()
            starts: list[tuple[Sizes, Collection[int]]] = [(start, ())]
            if inner is not None and self.graph.would_reread() and (whole := shape.with_whole_inner(start)):
                starts.insert(0, (whole, [inner]))
            for sizes, kept in starts:
                if (tiling := self._fit(shape, sizes, kept, 2) or self._fit(shape, sizes, kept, 1)) is None:
                    continue
                yield tiling
                if varied := self._variation(tiling, kept):
                    yield varied
                # Rows that fit are better not cut, if they are long enough to move fast and can overlap.
                if kept and tiling.slots > 1 and (inner == shape.axes[-1] or shape.steps(start) == 1):
                    break

    def _variation(self, tiling: _Tiling, kept: Collection[int]) -> _Tiling | None:
        shape = replace(tiling.shape, prefers_divisors=False)
        if even := shape.balanced(tiling.sizes):
            return self._fit(shape, even, shape.axes, 2)
        larger = shape.grown(tiling.sizes, kept)
        return self._fit(shape, larger, kept, 2, share_slots=bool(kept)) if larger else None

    def _fit(
        self, shape: TileSizes, sizes: Sizes, kept: Collection[int], depth: int, share_slots: bool = False
    ) -> _Tiling | None:
        """Shrink the axes not `kept` until the tiles fit, with `depth` slots where a core has several tiles."""
        while True:
            builder = TileBuilder(self.indices, self.stage, self.target.arch)
            # A tile of one row is a vector, which needs fewer broadcasts.
            axes = tuple(a for a in shape.axes if sizes[a] > 1 or a in (shape.axes[-1], self.graph.inner))
            VectorLoops(builder, self.graph, axes, sizes, self.target, self.options).emit()
            slots = depth if shape.tiles(sizes) > self.cores or shape.steps(sizes) > 1 else 1
            # Sharing slots between loads and stores costs some overlap, which a request or more whole rows are worth.
            needed = self._footprint(builder.block, slots, share_slots or sizes == self.requested)
            if needed <= self.target.vec_bytes:
                return _Tiling(shape, sizes, depth, builder.block)
            builder.block.erase(safe_erase=False)
            if not (sizes := shape.shrunk(sizes, kept, needed)):
                return None

    def _footprint(self, block: Block, slots: int, share_slots: bool) -> int:
        """A buffer that has room reserved on chip is used where it lies, so its transfers need no slots."""
        needed = footprint(block, self.target, slots, share_slots).get("vec", 0)
        if needed <= self.target.vec_bytes or slots == 1:
            return needed
        spared = sum(slots * pto.tile_type(tile).size_bytes for op in block.walk() if (tile := tile_kept_on_chip(op)))
        return max(needed - spared, self._footprint(block, 1, share_slots)) if spared else needed

    def _remark_on(self, chosen: Sizes) -> None:
        inner, requested = self.graph.inner, self.requested
        widened = inner is not None and chosen[inner] > requested[inner]
        if not self.follows_request:
            reason = "is all that these short rows leave of the request"
        else:
            reason = "would read its data more than once" if widened else "does not fit in vec memory with its buffers"
        order = self.shapes[0].axes
        before, after = ("x".join(str(sizes.get(axis, 1)) for axis in order) for sizes in (requested, chosen))
        add_remark(self.stage, f"the requested tile {before} {reason}; using {after}")
