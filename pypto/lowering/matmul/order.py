"""The order in which a product's tiles are given to the cores."""

from __future__ import annotations

from collections.abc import Sequence

from pypto.lowering.analysis.index_expr import ZERO, Expr, Index, clamp, divide, minimum, remainder, total

_TURN = 256
_IRRATIONAL_STEPS = (159, 107, 77)
"""In parts of a turn: about the fractions of the golden ratio, of root 2 and of (3 + root 13) / 2."""


def tile_position(task: Expr, row_tiles: Index, column_tiles: Index, swizzle: tuple[int, int]) -> tuple[Expr, Expr]:
    """The row and column of a grid's tile number `task`.

    Tiles are taken band by band, across each band first, so that cores which run together share operands in L2. Odd
    bands run backwards, and so start with what the band before has just read. Width 1 is the plain order.
    """
    width, axis = swizzle
    across, along = map(Expr.of, (column_tiles, row_tiles) if axis else (row_tiles, column_tiles))
    if along == 1:
        side, forward = task, ZERO
    elif width == 1:
        side, forward = clamp(divide(task, along), 0, across - 1), remainder(task, along)
    elif across.surely_at_most(width):
        side, forward = remainder(task, across), clamp(divide(task, across), 0, along - 1)
    else:
        band, within = divide(task, along * width), remainder(task, along * width)
        # The clamps change no value. They give the prover the bounds.
        is_even = across.exact_quotient(width) is not None
        breadth = Expr.of(width) if is_even else clamp(across - band * width, 1, width)
        side = minimum(band * width + remainder(within, breadth), across - 1)
        forward = minimum(divide(within, breadth), along - 1)
        forward = clamp(forward + remainder(band, 2) * (along - 1 - 2 * forward), 0, along - 1)
    return (forward, side) if axis else (side, forward)


def together(row_tiles: int, column_tiles: int, swizzle: tuple[int, int], cores: int) -> tuple[int, int]:
    """About how many rows and columns of tiles the cores work on at once."""
    width, axis = swizzle
    across, along = (column_tiles, row_tiles) if axis else (row_tiles, column_tiles)
    forward = min(along, -(-cores // min(width, across)))
    side = min(across, max(min(width, cores), cores // forward))
    return (forward, side) if axis else (side, forward)


def first_panel(row: Expr, column: Expr, panels: Expr, at_once: tuple[int, int]) -> Expr:
    """Where in K a tile starts, so that the tiles that share a factor at one time are spread evenly along it."""
    rows, columns = at_once
    return divide(remainder(row * columns + column * rows, rows * columns) * panels, rows * columns)


def first_panel_by_trips(trips: Sequence[Expr], panels: Expr) -> Expr:
    """The same for the trips of loops, where it is not known which share a factor. Any run of them is well spread."""
    turn = total(trip * step for trip, step in zip(trips, _IRRATIONAL_STEPS, strict=False))
    return divide(remainder(turn, _TURN) * panels, _TURN)
