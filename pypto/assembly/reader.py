"""Reads assembly: one statement on each line, as a mnemonic and `key=value` pairs."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pypto.assembly.model import Listing, Op, Release, convert
from pypto.assembly.opcodes import FLAG, OPCODES, TILE, Kind
from pypto.assembly.spelling import FLOAT, INTEGER
from pypto.assembly.tiles import Tile, is_name, parse_buffer, parse_dtype, parse_shape, show, suggest
from pypto.errors import CompileError, PyptoError, SourceLocation
from pypto.target import Target

HEADER = "# PTO tile assembly"
VERSION = 1
"""The newest format that this reads. A file without `.VERSION` is of version 1."""

_BLANK = r"\s\ufeff\u200b"
_TOKEN = re.compile(
    rf"""(?P<skip>[{_BLANK},]+ | (\#|;|//).*)
       | (?P<string>"([^"\\]|\\.)*" | '[^']*')
       | (?P<shape>\([^()]*\) | \[[^\[\]]*\])
       | (?P<equals>=)
       | (?P<word>([^{_BLANK},\#;/"'()\[\]=] | /(?!/))+)""",
    re.VERBOSE,
)
_CODE = re.compile(r"^[^\S\n]*(?![#;]|//)(\S.*)", re.MULTILINE)
_STATEMENT = re.compile(r"\.[A-Za-z]|[A-Z][A-Z0-9_]+(?![\w.])")
_DECLARATION = re.compile(r"^[^\S\n]*\.DEF_TILE\b", re.MULTILINE | re.IGNORECASE)
_FULL_WIDTH = re.compile("[\uff01-\uff5e\u201c\u201d]")


def is_assembly(text: str) -> bool:
    """Whether `text` is meant as assembly rather than as IR, even if it has mistakes."""
    if (code := _CODE.search(text)) is None:
        return HEADER in text
    return bool(_STATEMENT.match(code[1]) or _DECLARATION.search(text))


def parse_assembly(text: str, name: str = "<text>") -> Listing:
    """Lines of `text` end in a line feed. Errors and ops are located in the file called `name`."""
    reader = _Reader(Listing(SourceLocation(name, 1, 1)))
    for number, line in enumerate(text.split("\n"), 1):
        if tokens := list(_tokens(line, name, number)):
            reader.read(tokens[0], tokens[1:])
    return reader.listing


class _Token(NamedTuple):
    kind: str
    text: str
    location: SourceLocation

    def error(self, message: str) -> CompileError:
        if self.kind != "string" and (wide := _FULL_WIDTH.search(self.text)):
            message += f"\n{wide[0]} is a full-width character; type its ASCII form"
        return CompileError(message, self.location)

    def name(self) -> str:
        if self.kind == "word":
            return self.text
        try:
            name = self.text[1:-1] if self.text[0] == "'" else json.loads(self.text, strict=False)
        except (ValueError, RecursionError):
            name = None
        if not is_name(name):
            raise self.error(f"expected a name, bare or quoted as in JSON, not {show(self.text)}")
        return name

    def value(self) -> Any:
        """A number, a tuple or a name, by how it looks."""
        if self.kind == "shape":
            extents = re.sub(r",\s*$", "", self.text[1:-1]).split(",")
            return tuple(self._replace(kind="word", text=extent.strip()).value() for extent in extents)
        if self.kind == "word" and INTEGER.fullmatch(self.text):
            return int(self.text, 16 if "x" in self.text.lower() else 10)
        return float(self.text) if self.kind == "word" and FLOAT.fullmatch(self.text) else self.name()


def _tokens(line: str, file: str, number: int) -> Iterator[_Token]:
    position = 0
    while position < len(line):
        location = SourceLocation(file, number, position + 1)
        if (match := _TOKEN.match(line, position)) is None:
            raise CompileError(f"this {line[position]} has no partner on its line", location)
        if match.lastgroup != "skip":
            yield _Token(str(match.lastgroup), match[0], location)
        position = match.end()


def _pairs(tokens: list[_Token]) -> dict[str, tuple[_Token, _Token]]:
    """The key and the value of each `key=value`."""
    pairs = {}
    for start in range(0, len(tokens), 3):
        key, *rest = tokens[start : start + 4]
        if key.kind != "word" or not rest or rest[0].kind != "equals":
            raise key.error(f"expected key=value, not {show(key.text)}")
        if len(rest) < 2 or any(token.kind == "equals" for token in rest[1:]):
            raise key.error(f"{show(key.text)} has no value")
        if key.text.lower() in pairs:
            raise key.error(f"{show(key.text)} is given twice")
        pairs[key.text.lower()] = key, rest[1]
    return pairs


def _subject(head: _Token, tokens: list[_Token], what: str, alone: bool = False) -> _Token:
    """The value that follows a directive."""
    if not tokens or any(token.kind == "equals" for token in tokens[:2]):
        raise head.error(f"{head.text} is followed by {what}")
    if alone and len(tokens) > 1:
        raise tokens[1].error(f"{head.text} takes nothing but {what}")
    return tokens[0]


class _Reader:
    def __init__(self, listing: Listing):
        self.listing = listing
        self._tiles: dict[str, Tile] = {}
        self._released: set[Tile] = set()
        self._directives = {
            ".DEF_TILE": self._declare,
            ".RELEASE_TILE": self._release,
            ".TARGET": self._choose_target,
            ".VERSION": self._check_version,
        }

    def read(self, head: _Token, tokens: list[_Token]) -> None:
        mnemonic = head.text.upper()
        if mnemonic in OPCODES:
            self._add_op(mnemonic, head, tokens)
        elif mnemonic in self._directives:
            self._directives[mnemonic](head, tokens)
        else:
            hint = suggest(mnemonic[:40], [*OPCODES, *self._directives])
            raise head.error(f"there is no op or directive {show(head.text)}{hint}")

    def _add_op(self, mnemonic: str, head: _Token, tokens: list[_Token]) -> None:
        params = {}
        for name, (key, token) in _pairs(tokens).items():
            kind = OPCODES[mnemonic].parameters.get(name)
            try:
                params[name] = convert(mnemonic, name, self._value(token, kind), token.location)
            except CompileError as error:
                raise (token if kind else key).error(error.message) from None
        self.listing.append(Op(mnemonic, params, head.location))

    def _value(self, token: _Token, kind: Kind | None) -> Any:
        if kind is TILE:
            return self._tile(token)
        if kind is FLAG:
            return {"true": True, "false": False, "1": True, "0": False}.get(token.text.lower(), token.text)
        return token.value()

    def _tile(self, token: _Token) -> Tile:
        if (name := token.name()) not in self._tiles:
            raise token.error(f"no .DEF_TILE above declares {show(name)}{suggest(name[:80], self._tiles)}")
        return self._tiles[name]

    def _declare(self, head: _Token, tokens: list[_Token]) -> None:
        token = _subject(head, tokens, "the tile's name")
        name, pairs = token.name(), _pairs(tokens[1:])
        if (earlier := self._tiles.get(name)) is not None and earlier not in self._released:
            raise token.error(f"{earlier} is already declared, at line {earlier.location.line}")
        parsers = {"shape": parse_shape, "dtype": parse_dtype, "buffer": parse_buffer}
        fields: dict[str, Any] = {"buffer": "ub"}
        for field, (key, value) in pairs.items():
            if field not in parsers:
                raise key.error(f"a tile has a shape, a dtype and a buffer, but no {show(key.text)}")
            try:
                fields[field] = parsers[field](value.value(), value.location)
            except CompileError as error:
                raise value.error(error.message) from None
        if missing := [field for field in parsers if field not in fields]:
            raise head.error(f"the tile {show(name)} needs a {' and a '.join(missing)}")
        self._tiles[name] = Tile(name, fields["shape"], fields["dtype"], fields["buffer"], head.location)
        self.listing.append(self._tiles[name])

    def _release(self, head: _Token, tokens: list[_Token]) -> None:
        tile = self._tile(_subject(head, tokens, "the tile's name", alone=True))
        self.listing.append(Release(tile, head.location))
        self._released.add(tile)

    def _choose_target(self, head: _Token, tokens: list[_Token]) -> None:
        preset = _subject(head, tokens, "the name of a target").name().lower()
        if self.listing.target is not None:
            raise head.error("the target is given twice")
        changes, fields = {}, vars(Target())
        for name, (key, token) in _pairs(tokens[1:]).items():
            if name not in fields:
                raise key.error(f"a target has no field {show(name)}{suggest(name, fields)}")
            changes[name] = None if token.text == "none" else token.value()
        try:
            self.listing.target = Target.get(preset).replace(**changes)
        except PyptoError as error:
            raise tokens[0].error(error.message) from None

    def _check_version(self, head: _Token, tokens: list[_Token]) -> None:
        token = _subject(head, tokens, "the number of the format", alone=True)
        if token.value() not in range(1, VERSION + 1):
            raise token.error(f"this release reads assembly up to version {VERSION}, not {show(token.value())}")
