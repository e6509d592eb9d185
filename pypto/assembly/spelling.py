"""How names, numbers and ops are spelled in the assembly."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from pypto.assembly.tiles import Tile

INTEGER = re.compile(r"[+-]?(0[xX][0-9a-fA-F]{1,32}|[0-9]{1,40})")
FLOAT = re.compile(r"[+-]?(([0-9]++\.?[0-9]*+|\.[0-9]+)(e[+-]?[0-9]+)?|inf|nan)", re.IGNORECASE | re.ASCII)


def spell_name(name: str) -> str:
    """Anything but an identifier is quoted, so that no name can end its line or pass for a number."""
    plain = name.isidentifier() and name.isprintable() and not FLOAT.fullmatch(name)
    return name if plain else json.dumps(name, ensure_ascii=not name.isprintable())


def spell_address(address: int) -> str:
    return f"0x{address:08X}"


def spell_value(value: str | float | None) -> str:
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return spell_name(value) if isinstance(value, str) else repr(value)


def spell_op(mnemonic: str, params: Mapping[str, Any], name_of: Callable[[Tile], str]) -> str:
    def spell(name: str, value: Any) -> str:
        if name.endswith("_addr"):
            return spell_address(value)
        return spell_value(name_of(value) if isinstance(value, Tile) else value)

    return " ".join([mnemonic, *(f"{name}={spell(name, value)}" for name, value in params.items())])
