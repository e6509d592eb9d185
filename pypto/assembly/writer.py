"""Prints a listing as assembly."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterator

from pypto.assembly.model import Listing, Release
from pypto.assembly.reader import HEADER
from pypto.assembly.spelling import spell_name, spell_op, spell_value
from pypto.assembly.tiles import SHORT_DTYPES, Tile
from pypto.target import PRESETS, Target


def print_assembly(listing: Listing) -> str:
    return "".join(line + "\n" for line in _lines(listing))


def _lines(listing: Listing) -> Iterator[str]:
    yield HEADER
    if listing.target not in (None, Target()):
        assert listing.target is not None
        yield _spell_target(listing.target)
    names = _distinct_names(listing)
    for statement in listing.statements:
        if isinstance(statement, Tile):
            shape = str(statement.shape).replace(" ", "")
            dtype, buffer = SHORT_DTYPES[statement.dtype], statement.buffer_type.upper()
            yield f".DEF_TILE {spell_name(names[statement])} shape={shape} dtype={dtype} buffer={buffer}"
        elif isinstance(statement, Release):
            yield f".RELEASE_TILE {spell_name(names[statement.tile])}"
        else:
            yield spell_op(statement.type, statement.params, names.__getitem__)


def _spell_target(target: Target) -> str:
    preset = PRESETS.get(target.name, PRESETS[target.arch])
    changes = [(name, value) for name, value in dataclasses.asdict(target).items() if value != getattr(preset, name)]
    return " ".join([".TARGET", preset.name, *(f"{name}={spell_value(value)}" for name, value in changes)])


def _distinct_names(listing: Listing) -> dict[Tile, str]:
    """A tile that repeats the name of a live one gets a number."""
    taken = {tile.name for tile in listing.tiles()}
    live: set[str] = set()
    repeats: Counter[str] = Counter()
    names: dict[Tile, str] = {}
    for statement in listing.statements:
        if isinstance(statement, Release):
            live.remove(names[statement.tile])
        elif isinstance(statement, Tile):
            name = statement.name
            if name in live:
                while name in taken:
                    repeats[statement.name] += 1
                    name = f"{statement.name}_{repeats[statement.name] + 1}"
                taken.add(name)
            names[statement] = name
            live.add(name)
    return names
