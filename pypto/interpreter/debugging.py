"""Printing from a kernel, and stopping it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from xdsl.interpreter import Interpreter, register_impls

from pypto.dialects import pto
from pypto.errors import PyptoError
from pypto.interpreter.base import Runner, prepares
from pypto.interpreter.chip import ChipFunctions
from pypto.interpreter.conversion import widen
from pypto.interpreter.instructions import demand_of
from pypto.interpreter.poison import Poison, PoisonIds
from pypto.interpreter.tiles import TileHandle

_UNWRITTEN = "?"
_CONVERSION = re.compile(r"%%|(%[-+ #0]*\d{0,3}(?:\.\d{0,3})?)(?:hh|h|ll|l|z)?([diuxXofFeEgG])")


def printf(format: str, value: Any) -> str:
    def substitute(match: re.Match[str]) -> str:
        if match[0] == "%%":
            return "%"
        if isinstance(value, Poison):
            return _UNWRITTEN
        if match[2] in "diuxXo" and isinstance(value, float):
            return str(value)
        return (match[1] + match[2]) % value

    return _CONVERSION.sub(substitute, format)


def tile_lines(handle: TileHandle, core: str, poison: PoisonIds | None) -> Iterator[str]:
    tile = handle.tile
    cells = widen(tile.values.read()).astype(str)
    if poison is not None:
        cells = np.where(poison, _UNWRITTEN, cells)
    width = max(map(len, cells.flat), default=0)
    yield f"{handle} on {core}, {tile.shape[0]}x{tile.shape[1]} of {tile.dtype}:"
    for row in cells:
        yield " ".join(cell.rjust(width) for cell in row)


@register_impls
class DebugFunctions(ChipFunctions):
    @prepares(pto.TPrintOp)
    def prepare_print_tile(self, interpreter: Interpreter, op: pto.TPrintOp) -> Runner:
        def run(handle: TileHandle) -> None:
            core, tile = self.chip.core, handle.tile
            core.issue(demand_of(op, self.chip.target, [tile], []), (handle,))
            for line in tile_lines(handle, str(core), core.memory.poison(tile, handle, op)):
                interpreter.print(line)

        return run

    @prepares(pto.PrintOp)
    def prepare_print(self, interpreter: Interpreter, op: pto.PrintOp) -> Runner:
        return lambda value: interpreter.print(printf(op.format.data, value), end="")

    @prepares(pto.TrapOp)
    def prepare_trap(self, interpreter: Interpreter, op: pto.TrapOp) -> Runner:
        def run() -> None:
            raise PyptoError(f"{self.chip.core} reached pto.trap")

        return run
