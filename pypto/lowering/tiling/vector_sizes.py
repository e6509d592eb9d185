"""The sizes that a vector tile might have, once its axes are chosen."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass

from pypto.dialects import pto
from pypto.dialects.elements import size_of
from pypto.lowering.analysis.index_expr import round_up
from pypto.lowering.tiling.graph import StageGraph
from pypto.lowering.tiling.vector_ops import Axes
from pypto.target import Target

Sizes = dict[int, int]

SMALLEST_WORTHWHILE_TILE = 2048
"""Elements below which an instruction's fixed cost outweighs what another core would save."""
_STARVED_SHARE = 16
_ROWS_IN_A_BLOCK = 8
_SQUARE_SIDE = 128
"""The row length at which a transfer is efficient enough, when the rows' axis wants room too."""
_EVEN_ENOUGH = 0.95
"""The share of the cores' turns that have a tile."""


@dataclass
class TileSizes:
    graph: StageGraph
    axes: Axes
    target: Target
    cores: int
    prefers_divisors: bool = True
    """A size that divides its axis keeps every extent static, but may be a quarter smaller."""

    def __post_init__(self) -> None:
        self.bounds = self.graph.bounds()

    def _is_transposed(self, axis: int) -> bool:
        return any(node.stride(axis) != 0 and not node.is_contiguous_along(axis) for node in self.graph.transfers)

    def _limit(self, axis: int) -> int:
        counts_rows = axis != self.axes[-1] or self._is_transposed(axis)
        return min(
            self.bounds[axis], pto.MAX_EXTENT // pto.BLOCK_BYTES * pto.BLOCK_BYTES if counts_rows else self.bounds[axis]
        )

    def requested(self) -> Sizes:
        """The user's tile, whose sizes on all the other axes multiply into its rows."""
        request = {axis: max(1, min(size, self.bounds[axis])) for axis, size in self.graph.request.items()}
        if not self.axes or not request:
            return {}
        cols = self.axes[-1]
        sizes = {cols: request.pop(cols, min(self.bounds[cols], self._room()))}
        sizes[self.axes[0]] = sizes.get(self.axes[0], 1) * math.prod(request.values())
        return {axis: min(sizes[axis], self._limit(axis)) for axis in self.axes}

    def is_starved(self, requested: Sizes) -> bool:
        """Whether a request for long rows has met short ones, which leaves many tiles with next to nothing in them."""
        cells = math.prod(requested.values())
        clipped = cells * _STARVED_SHARE <= min(self.graph.requested_cells, SMALLEST_WORTHWHILE_TILE * 2)
        return clipped and self.tiles(requested) > 2 * self.cores

    def natural(self) -> Sizes:
        """As large as memory allows, but small enough that each core has two tiles to overlap."""
        if not self.axes:
            return {}
        room, inner, cols = self._room(), self.graph.inner, self.axes[-1]
        share = math.prod(self.bounds.values()) // (2 * self.cores)
        area = min(room, max(share, SMALLEST_WORTHWHILE_TILE)) if self.cores > 1 else room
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
        return max(pto.BLOCK_BYTES, self.target.vec_bytes // max(slots + peak, 4))

    def _even(self, axis: int, most: int) -> int:
        """The size, up to `most`, that cuts an axis into the fewest tiles with the least left over."""
        most, bound = max(1, min(most, self._limit(axis))), self.bounds[axis]
        if most == bound:
            return most
        if self.cores == 1 and axis != self.axes[-1] and most >= _ROWS_IN_A_BLOCK:
            # What the stage keeps for each row can then stay on chip, where a tile's part must start on a block.
            return round_up(-(-bound // -(-bound // (most - most % _ROWS_IN_A_BLOCK))), _ROWS_IN_A_BLOCK)
        unit = next(
            unit for unit in ((128, 32, 8, 1) if axis == self.axes[-1] else (16, 1)) if most >= 4 * unit or unit == 1
        )
        most -= most % unit
        dividing = (size for size in range(most, most * 3 // 4, -unit) if self.prefers_divisors and bound % size == 0)
        return next(dividing, None) or round_up(-(-bound // -(-bound // most)), unit)

    def with_whole_inner(self, sizes: Sizes) -> Sizes:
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

    def shrunk(self, sizes: Sizes, kept: Collection[int], needed_bytes: int) -> Sizes:
        """Smaller on an axis that is not `kept`. It is empty if none can shrink."""
        shrinkable = [axis for axis in self.axes if axis not in kept and sizes[axis] > self._floor(axis)]
        if not shrinkable:
            return {}
        squarish = self.axes[0] == self.graph.inner or self._is_transposed(self.axes[-1])
        axis = max(shrinkable, key=sizes.__getitem__) if squarish else shrinkable[0]
        smaller = min(sizes[axis] - 1, sizes[axis] * self.target.vec_bytes // needed_bytes)
        return sizes | {axis: max(self._floor(axis), self._even(axis, smaller))}

    def grown(self, sizes: Sizes, kept: Collection[int]) -> Sizes:
        """Larger, to be shrunk until it just fits. It is empty if each core would not have several tiles."""
        axis = next((axis for axis in self.axes if axis not in kept and sizes[axis] < self._limit(axis)), None)
        if axis is None:
            return {}
        larger = sizes | {axis: self._even(axis, 2 * sizes[axis])}
        return larger if larger != sizes and self.tiles(larger) >= 2 * self.cores else {}

    def balanced(self, sizes: Sizes) -> Sizes:
        """Smaller, so that the last round of tiles keeps more cores busy. It is empty if that gains little."""
        tiles = self.tiles(sizes) // self.steps(sizes)
        turns = round_up(tiles, self.cores)
        axis = next((axis for axis in self.axes if axis != self.graph.inner and sizes[axis] > 1), None)
        if axis is None or tiles >= _EVEN_ENOUGH * turns:
            return {}
        pieces = turns * -(-self.bounds[axis] // sizes[axis]) // tiles
        size = round_up(-(-self.bounds[axis] // pieces), 32 if axis == self.axes[-1] else 1)
        return sizes | {axis: size} if size < sizes[axis] else {}

    def tiles(self, sizes: Sizes) -> int:
        return math.prod(-(-bound // sizes.get(axis, 1)) for axis, bound in self.bounds.items())

    def steps(self, sizes: Sizes) -> int:
        """How many tiles cover the inner axis."""
        inner = self.graph.inner
        return 1 if inner is None else -(-self.bounds[inner] // sizes[inner])
