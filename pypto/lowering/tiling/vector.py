"""Chooses the tile shape of a vector stage, by building its loops and measuring what they need."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass

from xdsl.ir import Block

from pypto.dialects import pypto
from pypto.dialects.annotations import add_remark, location_of
from pypto.dialects.elements import size_of
from pypto.errors import CapacityError
from pypto.lowering.allocate import footprint
from pypto.lowering.index_analysis import IndexAnalysis
from pypto.lowering.tiling.graph import Node, StageGraph
from pypto.lowering.tiling.tiles import BLOCK_BYTES, MAX_ROWS, TileBuilder, round_up
from pypto.lowering.tiling.vector_loops import VectorLoops
from pypto.lowering.tiling.vector_ops import Axes
from pypto.target import Target

Sizes = dict[int, int]

_UNBOUNDED = 1 << 30
_SMALLEST_WORTHWHILE_TILE = 2048
"""Elements below which an instruction's fixed cost outweighs what another core would save."""
_STARVED_SHARE = 16
_SQUARE_SIDE = 128
"""The row length at which a transfer is efficient enough, when the rows' axis wants room too."""


def tile_vector_stage(stage: pypto.StageOp, indices: IndexAnalysis, target: Target, cores: int) -> Block:
    return _Tiler(stage, StageGraph(stage, indices), indices, target, cores).build()


@dataclass
class _Tiler:
    stage: pypto.StageOp
    graph: StageGraph
    indices: IndexAnalysis
    target: Target
    cores: int

    def __post_init__(self) -> None:
        self.bounds = {axis: int(max(1, min(e.upper_bound(), _UNBOUNDED))) for axis, e in self.graph.extents.items()}
        self.axes = self._choose_axes()
        self.requested = self._requested_sizes()

    def build(self) -> Block:
        graph, requested = self.graph, self.requested
        start = self._natural_sizes() if not requested or self._is_starved(requested) else requested
        attempts: list[tuple[Sizes, Collection[int], int]] = [(start, (), 2), (start, (), 1)]
        if graph.inner is not None and self._would_reread() and (whole := self._with_whole_inner(start)):
            attempts = [(whole, [graph.inner], 2), (whole, [graph.inner], 1), *attempts]
        for sizes, kept, depth in attempts:
            if (fitted := self._fit(sizes, kept, depth)) is not None:
                if requested and fitted[0] != requested:
                    self._remark_on(requested, fitted[0])
                return fitted[1]
        raise CapacityError(
            f"even the smallest tiles of this computation need more than the {self.target.vec_bytes} bytes of vec "
            "memory\nChoose a target with a larger vec_bytes.",
            location_of(self.stage),
        )

    # Which axes a tile lies along

    def _choose_axes(self) -> Axes:
        """A tile's columns are contiguous in GM, and so are its rows in any access that is transposed."""
        graph = self.graph
        if not graph.extents:
            return ()
        by_length = sorted(graph.extents, key=lambda axis: (self.bounds[axis], axis), reverse=True)
        transfers = sorted(graph.transfers, key=lambda node: (len(node.axes), node.is_store), reverse=True)
        contiguous = [
            axis for node in transfers for axis in by_length if node.stride(axis) == 1 and self.bounds[axis] > 1
        ]
        required = [] if graph.inner is None else [graph.inner]
        cols = (contiguous or [max(graph.extents)])[0]
        rows = next((axis for axis in (*required, *contiguous, *by_length) if axis != cols), None)
        if rows is not None and all(self._is_loadable(node, rows, cols) for node in transfers):
            return (rows, cols)
        return ((required or contiguous or by_length)[0],)

    @staticmethod
    def _is_loadable(node: Node, rows: int, cols: int) -> bool:
        return not {rows, cols} <= node.axes or 1 in (node.stride(rows), node.stride(cols))

    def _is_transposed(self, axis: int) -> bool:
        return any(node.stride(axis) not in (0, 1) for node in self.graph.transfers)

    # How large it is

    def _limit(self, axis: int) -> int:
        counts_rows = axis != self.axes[-1] or self._is_transposed(axis)
        return min(self.bounds[axis], MAX_ROWS // BLOCK_BYTES * BLOCK_BYTES if counts_rows else _UNBOUNDED)

    def _requested_sizes(self) -> Sizes:
        """The user's tile, whose sizes on all the other axes multiply into its rows."""
        request = {axis: max(1, min(size, self.bounds[axis])) for axis, size in self.graph.request.items()}
        if not self.axes or not request:
            return {}
        cols = self.axes[-1]
        sizes = {cols: request.pop(cols, min(self.bounds[cols], self._room()))}
        sizes[self.axes[0]] = sizes.get(self.axes[0], 1) * math.prod(request.values())
        return {axis: min(sizes[axis], self._limit(axis)) for axis in self.axes}

    def _is_starved(self, requested: Sizes) -> bool:
        """Whether a request for long rows has met short ones, which leaves many tiles with next to nothing in them."""
        cells = math.prod(requested.values())
        clipped = cells * _STARVED_SHARE <= min(self.graph.requested_cells, _SMALLEST_WORTHWHILE_TILE * 2)
        return clipped and self._tiles(requested) > 2 * self.cores

    def _natural_sizes(self) -> Sizes:
        """As large as memory allows, but small enough that each core has two tiles to overlap."""
        if not self.axes:
            return {}
        room, inner, cols = self._room(), self.graph.inner, self.axes[-1]
        share = math.prod(self.bounds.values()) // (2 * self.cores)
        area = min(room, max(share, _SMALLEST_WORTHWHILE_TILE)) if self.cores > 1 else room
        if len(self.axes) == 1:
            return {cols: self._even(cols, room if cols == inner else area)}
        rows = self.axes[0]
        if rows == inner or self._is_transposed(cols):
            width = self._even(cols, max(_SQUARE_SIDE, area // self.bounds[rows]))
        else:
            width = self._even(cols, room if cols == inner else area)
        return {rows: self._even(rows, (room if rows == inner else area) // round_up(width, 8)), cols: width}

    def _room(self) -> int:
        """A first guess at the elements that a tile can have: two slots for each transfer, and the temporaries."""
        nodes = [node for node in self.graph.nodes if node.axes.issuperset(self.axes)]
        last_use = {operand: node for node in self.graph.nodes for operand in node.inputs}
        stored = {operand for store in self.graph.stores for operand in store.inputs}
        live = peak = 0
        computed = {node for node in nodes if node.buffer is None and node not in stored}
        for node in self.graph.nodes:
            live -= sum(size_of(x.element) for x in set(node.inputs) & computed if last_use[x] is node)
            live += size_of(node.element) * (node in computed)
            peak = max(peak, live + size_of(node.element) * node.is_reduction)
        slots = 2 * sum(size_of(node.element) for node in nodes if node.buffer is not None)
        return max(BLOCK_BYTES, self.target.vec_bytes // max(slots + peak, 4))

    def _even(self, axis: int, most: int) -> int:
        """The size, up to `most`, that cuts an axis into the fewest tiles with the least left over."""
        most, bound = max(1, min(most, self._limit(axis))), self.bounds[axis]
        if most == bound:
            return most
        unit = next(
            unit for unit in ((128, 32, 8, 1) if axis == self.axes[-1] else (16, 1)) if most >= 4 * unit or unit == 1
        )
        most -= most % unit
        # A size that divides the axis keeps every extent static.
        dividing = (size for size in range(most, most * 3 // 4, -unit) if bound % size == 0)
        return next(dividing, None) or round_up(-(-bound // -(-bound // most)), unit)

    def _would_reread(self) -> bool:
        """Whether cutting the inner axis would take more than one pass along it."""
        levels = max(node.level for node in self.graph.nodes)
        return levels + any(self.graph.inner in store.axes for store in self.graph.stores) > 1

    def _with_whole_inner(self, sizes: Sizes) -> Sizes:
        inner = self.graph.inner
        assert inner is not None
        length = self.bounds[inner]
        if length > min(self._limit(inner), self.target.vec_bytes):
            return {}
        return {
            axis: length if axis == inner else max(min(size, self._floor(axis)), size * sizes[inner] // length)
            for axis, size in sizes.items()
        }

    def _floor(self, axis: int) -> int:
        return min(self.bounds[axis], 8 if axis == self.axes[-1] else 1)

    # Whether it fits

    def _fit(self, sizes: Sizes, kept: Collection[int], depth: int) -> tuple[Sizes, Block] | None:
        """Shrink the axes not `kept` until the tiles fit, with `depth` slots where a core has several tiles."""
        while True:
            builder = TileBuilder(self.indices, self.stage, self.target.arch)
            # A tile of one row is a vector, which needs fewer broadcasts.
            axes = tuple(a for a in self.axes if sizes[a] > 1 or a in (self.axes[-1], self.graph.inner))
            VectorLoops(builder, self.graph, axes, sizes).emit()
            slots = depth if self._tiles(sizes) > self.cores or self._cuts_inner(sizes) else 1
            # Sharing slots between loads and stores costs some overlap, which only a request is worth.
            needed = footprint(builder.block, self.target, slots, share_slots=sizes == self.requested).get("vec", 0)
            if needed <= self.target.vec_bytes:
                return sizes, builder.block
            builder.block.erase(safe_erase=False)
            shrinkable = [axis for axis in self.axes if axis not in kept and sizes[axis] > self._floor(axis)]
            if not shrinkable:
                return None
            squarish = self.axes[0] == self.graph.inner or self._is_transposed(self.axes[-1])
            axis = max(shrinkable, key=sizes.__getitem__) if squarish else shrinkable[0]
            smaller = min(sizes[axis] - 1, sizes[axis] * self.target.vec_bytes // needed)
            sizes = sizes | {axis: max(self._floor(axis), self._even(axis, smaller))}

    def _tiles(self, sizes: Sizes) -> int:
        return math.prod(-(-bound // sizes.get(axis, 1)) for axis, bound in self.bounds.items())

    def _cuts_inner(self, sizes: Sizes) -> bool:
        return self.graph.inner is not None and sizes[self.graph.inner] < self.bounds[self.graph.inner]

    def _remark_on(self, requested: Sizes, chosen: Sizes) -> None:
        inner = self.graph.inner
        widened = inner is not None and chosen[inner] > requested[inner]
        if self._is_starved(requested):
            reason = "is all that these short rows leave of the request"
        else:
            reason = "would read its data more than once" if widened else "does not fit in vec memory with its buffers"
        before, after = ("x".join(str(sizes[axis]) for axis in self.axes) for sizes in (requested, chosen))
        add_remark(self.stage, f"the requested tile {before} {reason}; using {after}")
