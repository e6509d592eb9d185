"""What an instruction does to particular tiles, stated apart from how it is checked and timed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from pypto.dialects import pto
from pypto.errors import CompileError
from pypto.interpreter.poison import PoisonIds
from pypto.interpreter.tiles import Tile


class Scalar(NamedTuple):
    """Stands for a scalar operand, whose value differs from one run of the instruction to the next."""

    position: int
    dtype: np.dtype[Any] | None = None
    """What it is converted to, if anything."""


Spread = Callable[[Sequence[Any], Sequence[PoisonIds]], Any]
"""From the values and the poison of the inputs, the poison of the outputs."""


def cell_by_cell(values: Sequence[Any], poison: Sequence[PoisonIds]) -> PoisonIds:
    return reduce(np.maximum, poison)


def moving_like(move: Callable[..., Any]) -> Spread:
    """Poison goes where `move` takes the values."""
    return lambda values, poison: move(*poison)


class Effect(NamedTuple):
    inputs: Sequence[Tile | Scalar]
    """The part that is used of each tile that the op reads, in the op's order, with scalars anywhere among them."""
    outputs: Sequence[Tile]
    """The part that is written of each tile that the op writes."""
    compute: Callable[..., Any]
    """From the inputs' values, the output's, or a tuple for several. It must leave its arguments alone."""
    spread: Spread = cell_by_cell
    merges: bool = False
    """The last input is the output itself, parts of which are kept."""
    leaves_gaps: bool = False
    """`spread` can give poison even when the inputs have none."""
    is_steered: bool = False
    """`spread` depends on the values."""


Semantics = Callable[..., Effect]
"""Takes an op and its operands other than scratch: a `Tile`, an int that places a region, or a `Scalar`."""

_SEMANTICS: dict[type[pto.Instruction], Semantics] = {}


def semantics(*op_types: type[pto.Instruction]) -> Callable[[Semantics], Semantics]:
    def register(function: Semantics) -> Semantics:
        _SEMANTICS.update(dict.fromkeys(op_types, function))
        return function

    return register


def semantics_of(op_type: type[pto.Instruction]) -> Semantics:
    for family in op_type.__mro__:
        if family in _SEMANTICS:
            return _SEMANTICS[family]
    raise CompileError(f"{op_type.name} cannot be simulated")


def mnemonic(op: pto.Instruction) -> str:
    return op.name.removeprefix("pto.")


class ValidRegionError(CompileError):
    """An instruction works on another region of a tile than the valid one."""

    tile: Tile
    used: tuple[int, int]


def mismatch(message: str, tile: Tile, used: tuple[int, int]) -> ValidRegionError:
    error = ValidRegionError(message)
    error.tile, error.used = tile, used
    return error


def require_same_valid(*tiles: Tile) -> None:
    """The instruction runs over the valid region of the last."""
    for tile in tiles:
        if tile.shape != tiles[-1].shape:
            shapes = " and ".join(pto.shape_text(tile.shape) for tile in tiles)
            raise mismatch(f"the valid regions of these tiles must agree, but they are {shapes}", tile, tiles[-1].shape)


def require_not_empty(*tiles: Tile) -> None:
    for tile in tiles:
        if 0 in tile.shape:
            raise CompileError(
                f"this cannot take the empty valid region {pto.shape_text(tile.shape)}; skip it with scf.if instead"
            )


def corner(tile: Tile, rows: int, cols: int) -> Tile:
    """The top left part of a valid region."""
    if rows and cols and (rows > tile.shape[0] or cols > tile.shape[1]):
        message = f"this needs {rows}x{cols} elements of a tile whose valid region is {pto.shape_text(tile.shape)}"
        raise mismatch(message, tile, (max(rows, tile.shape[0]), max(cols, tile.shape[1])))
    return tile.part(0, 0, (rows, cols))
