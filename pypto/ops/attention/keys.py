"""Where the keys and values of one sequence are, and the two products that attention takes with a tile of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import pypto
from pypto import DT_FP32, Tensor
from pypto.ops.attention.queries import Index

TILE_KEYS = 512
_MOST_PAGES = 8
"""In one tile. Each page has products of its own, so more would take long to compile."""


def tile_keys(block: int) -> int:
    """How many keys a tile has when it is made of whole blocks, such as pages."""
    return block * max(1, min(TILE_KEYS // block, _MOST_PAGES))


@dataclass(frozen=True)
class Tile:
    """`count` consecutive keys from `start`, in tensors that have room for `size`."""

    start: Index
    count: Index
    size: int


class Rows(Protocol):
    """A matrix with a row for each key."""

    def dots(self, q: Tensor, tile: Tile) -> Tensor:
        """`q` times the transpose of the tile's rows."""

    def mixed(self, weights: Tensor, tile: Tile) -> Tensor:
        """`weights` times the tile's rows."""


@dataclass(frozen=True)
class DenseRows:
    """The rows of a matrix from `first` on."""

    matrix: Tensor
    first: Index = 0

    def dots(self, q: Tensor, tile: Tile) -> Tensor:
        return pypto.matmul(q, self.read(tile), DT_FP32, b_trans=True)

    def mixed(self, weights: Tensor, tile: Tile) -> Tensor:
        return pypto.matmul(weights, self.read(tile), DT_FP32)

    def read(self, tile: Tile) -> Tensor:
        width = self.matrix.shape[1]
        return pypto.view(self.matrix, [tile.size, width], [self.first + tile.start, 0], [tile.count, width])


@dataclass(frozen=True)
class PagedRows:
    """Row `j` is row `j % page_size` of page `table[sequence, j // page_size]`. A tile starts with a page."""

    pages: Tensor
    table: Tensor
    sequence: Index

    def dots(self, q: Tensor, tile: Tile) -> Tensor:
        shape = [q.shape[0], tile.size]
        dots = pypto.tensor(shape, DT_FP32, "dots")
        for column, rows in self._pages(tile):
            dots[:, column:] = pypto.matmul(q, rows, DT_FP32, b_trans=True)
        return pypto.view(dots, shape, [0, 0], [q.valid_shape[0], tile.count])

    def mixed(self, weights: Tensor, tile: Tile) -> Tensor:
        size = self.pages.shape[1]
        first, *others = [pypto.matmul(weights[:, at : at + size], rows, DT_FP32) for at, rows in self._pages(tile)]
        return sum(others, first)

    def _pages(self, tile: Tile) -> list[tuple[int, Tensor]]:
        """Where each page lies in the tile, and its rows. One past the end is empty, and its entry is not read."""
        _, size, width = self.pages.shape
        pages = []
        for at in range(0, tile.size, size):
            page = self.table[self.sequence, (tile.start + min(at, tile.count - 1)) // size]
            pages.append((at, pypto.view(self.pages[page], valid_shape=[tile.count - at, width])))
        return pages
