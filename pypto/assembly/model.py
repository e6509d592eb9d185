"""A tile program as a list of declarations, ops and releases."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pypto.assembly.opcodes import OPCODES, Family, Opcode
from pypto.assembly.spelling import spell_op
from pypto.assembly.tiles import Tile, show, suggest
from pypto.errors import CompileError, OutOfBoundsError, SourceLocation
from pypto.limits import OPS
from pypto.target import Target

Symbol = str | int
"""A place in global memory: the name of a buffer, or a raw address."""

GM_SIDE = {Family.LOAD: "src", Family.STORE: "dst"}
"""The parameter that names a transfer's buffer. With the suffix `_addr`, it gives an address instead."""


class TransferSizeError(CompileError, OutOfBoundsError):
    """A transfer is larger than its tile."""


class Op:
    """One step of a tile program: `type` is its mnemonic, and `params` holds the parameters that were given."""

    __slots__ = ("_params", "location", "type")

    def __init__(self, type: str, params: Mapping[str, Any], location: SourceLocation):
        """Checks the kind of each parameter. How they fit together is checked when the program is compiled."""
        self.type, self.location = type, location
        given = {name: convert(type, name, value, location) for name, value in params.items() if value is not None}
        if missing := [name for name in self.opcode.required if name not in given]:
            raise self.error(f"needs {' and '.join(missing)}")
        if (side := GM_SIDE.get(self.opcode.family)) and (side in given) == (f"{side}_addr" in given):
            raise self.error(f"takes either {side}, the name of a buffer, or {side}_addr, an address")
        self._params = {name: given[name] for name in self.opcode.parameters if name in given}

    @property
    def params(self) -> dict[str, Any]:
        return dict(self._params)

    @property
    def opcode(self) -> Opcode:
        return OPCODES[self.type]

    @property
    def tiles(self) -> dict[str, Tile]:
        """By parameter. Only `dst` is written."""
        return {name: value for name, value in self._params.items() if isinstance(value, Tile)}

    def __getitem__(self, name: str) -> Any:
        return self._params[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self._params.get(name, default)

    def error(self, problem: str) -> CompileError:
        return CompileError(f"{self.type} {problem}", self.location)

    def __repr__(self) -> str:
        return spell_op(self.type, self._params, lambda tile: tile.name)


def convert(mnemonic: str, name: str, value: object, location: SourceLocation) -> Any:
    """The plain form of a parameter's value."""
    parameters = OPCODES[mnemonic].parameters
    if name not in parameters:
        takes = f"it takes {', '.join(parameters) or 'none'}{suggest(name, parameters)}"
        raise CompileError(f"{mnemonic} has no parameter {show(name)}: {takes}", location)
    if (plain := parameters[name].convert(value)) is None:
        given = value if isinstance(value, Tile) else show(value)
        raise CompileError(f"{mnemonic} needs {parameters[name].description} as {name}, not {given}", location)
    return plain


def transfer_bytes(op: Op) -> int:
    """How many of its tiles' leading bytes a DMA op moves: by default, all of the source or of the only tile."""
    size: int = op.get("size", op.tiles.get("src", op.get("dst")).size_bytes)
    for tile in op.tiles.values():
        if size > tile.size_bytes:
            raise TransferSizeError(f"{op.type} moves {size} bytes, but {tile} has {tile.size_bytes}", op.location)
        if size % tile.itemsize:
            raise op.error(f"has the size {size}, which counts bytes, but each element of {tile} takes {tile.itemsize}")
    return size


class Release(NamedTuple):
    """From here on, other tiles may have this one's bytes."""

    tile: Tile
    location: SourceLocation


Statement = Tile | Op | Release


@dataclass
class Listing:
    """A whole program. Each tile is declared before its first use, and released at most once, after its last."""

    location: SourceLocation
    target: Target | None = None
    statements: list[Statement] = field(default_factory=list)
    _live: dict[Tile, Release | None] = field(default_factory=dict, init=False, repr=False)

    def ops(self) -> Iterator[Op]:
        return (statement for statement in self.statements if isinstance(statement, Op))

    def tiles(self) -> Iterator[Tile]:
        return (statement for statement in self.statements if isinstance(statement, Tile))

    def append(self, statement: Statement) -> None:
        OPS.check(len(self.statements) + 1, "this tile program", statement.location)
        if isinstance(statement, Tile):
            self._live[statement] = None
        elif isinstance(statement, Release):
            self._check_live(statement.tile, statement.location)
            self._live[statement.tile] = statement
        else:
            for tile in statement.tiles.values():
                self._check_live(tile, statement.location)
        self.statements.append(statement)

    def with_statements(self, statements: list[Statement]) -> Listing:
        other = Listing(self.location, self.target)
        for statement in statements:
            other.append(statement)
        return other

    def _check_live(self, tile: Tile, location: SourceLocation) -> None:
        if tile not in self._live:
            raise CompileError(f"{tile}, declared at {tile.location}, belongs to another program", location)
        if (release := self._live[tile]) is not None:
            raise CompileError(f"{tile} was released at {release.location}; declare a new tile", location)
