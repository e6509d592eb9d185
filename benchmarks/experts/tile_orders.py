"""Which output tiles each core of a matrix product takes, and in what order."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from .writer import Index, Number, Writer


class Share(NamedTuple):
    count: Number
    """How many tiles the core takes."""
    tile: Callable[[Number], tuple[Number, Number]]
    """The row and column of each, in the grid of tiles."""


Order = Callable[[Writer, Index, int, int], Share]
"""The share of a core, in a grid of so many rows and columns."""


def _part(total: int, parts: int, number: Number) -> tuple[Number, Number]:
    """The start and length of one of `parts` runs that are as even as can be."""
    if total % parts == 0:
        return number * (total // parts), total // parts
    start = number * total // parts
    return start, (number + 1) * total // parts - start


def blocks(down: int, across: int) -> Order:
    """Core c owns block (c mod `down`, c div `down`), and walks it along its rows."""

    def share(w: Writer, core: Index, rows: int, cols: int) -> Share:
        (top, height), (left, width) = _part(rows, down, core % down), _part(cols, across, core // down)
        return Share(height * width, lambda number: (top + number // width, left + number % width))

    return share


def snake(cores: int) -> Order:
    """Each core takes a contiguous run of a walk along the rows, the odd ones backwards."""

    def share(w: Writer, core: Index, rows: int, cols: int) -> Share:
        start, count = _part(rows * cols, cores, core)

        def tile(number: Number) -> tuple[Number, Number]:
            row, col = (start + number) // cols, (start + number) % cols
            return row, w.select(w.compare(row % 2, "eq", 0), col, cols - 1 - col)

        return Share(count, tile)

    return share


def swizzle(cores: int, width: int, axis: int) -> Order:
    """The cores take turns along a walk through bands that cut `axis` into pieces of `width` tiles."""

    def share(w: Writer, core: Index, rows: int, cols: int) -> Share:
        banded, other = (cols, rows) if axis else (rows, cols)

        def tile(number: Number) -> tuple[Number, Number]:
            task = core + number * cores
            band, within = task // (width * other), task % (width * other)
            height = w.min(banded - band * width, width)
            p, q = band * width + within % height, within // height
            q = w.select(w.compare(band % 2, "eq", 0), q, other - 1 - q)
            return (q, p) if axis else (p, q)

        tasks = rows * cols
        return Share(tasks // cores if tasks % cores == 0 else (tasks + cores - 1 - core) // cores, tile)

    return share
