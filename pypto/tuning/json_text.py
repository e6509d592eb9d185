"""JSON that people may read and edit: written an entry to a line, and read so that every mistake has a place."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from pypto.errors import ArgumentValueError, SourceLocation

_BRACE_OR_STRING = re.compile(r'[{}]|"(?:[^"\\]++|\\.)*+"')
_KINDS = {str: "a string", int: "a whole number", float: "a number", bool: "true or false", list: "a list"}


def lay_out(document: Mapping[str, Any]) -> str:
    def shown(value: Any) -> str:
        if isinstance(value, list) and value and isinstance(value[0], dict):
            return "[\n" + ",\n".join(f"    {json.dumps(item)}" for item in value) + "\n  ]"
        return json.dumps(value)

    return "{\n" + ",\n".join(f'  "{key}": {shown(value)}' for key, value in document.items()) + "\n}\n"


class Entry(dict[str, Any]):
    """A JSON object that knows where it stands in its file."""

    def __init__(self, fields: Mapping[str, Any], name: str, text: str, start: int):
        super().__init__(fields)
        self._name, self._text, self._start = name, text, start

    def error(self, key: str, problem: str) -> ArgumentValueError:
        position = max(self._start, self._text.find(f'"{key}"', self._start) if key in self else 0)
        return ArgumentValueError(problem, SourceLocation(self._name, self._text.count("\n", 0, position) + 1))

    def field(self, key: str, *kinds: type) -> Any:
        if key not in self or type(self[key]) not in kinds:
            raise self.error(key, f'"{key}" must be {_KINDS.get(kinds[0], "an object")}')
        return self[key]

    def items_of(self, key: str, kind: type) -> list[Any]:
        if not all(type(item) is kind for item in self.field(key, list)):
            raise self.error(key, f'each of "{key}" must be {_KINDS.get(kind, "an object")}')
        return list(self[key])


def parse_object(text: str, name: str) -> Entry:
    starts = _starts_of_objects(text)
    try:
        document = json.loads(text, object_hook=lambda fields: Entry(fields, name, text, next(starts)))
    except json.JSONDecodeError as error:
        place = SourceLocation(name, error.lineno, error.colno)
        raise ArgumentValueError(f"this is not valid JSON: {error.msg.removesuffix(' at')}", place) from None
    except (RecursionError, ValueError):
        raise ArgumentValueError("this JSON is too deep, or has a huge number", SourceLocation(name, 1)) from None
    if not isinstance(document, Entry):
        raise ArgumentValueError("this JSON is not an object", SourceLocation(name, 1))
    return document


def _starts_of_objects(text: str) -> Iterator[int]:
    """In the order in which they close, as the decoder reports them."""
    opened = []
    for match in _BRACE_OR_STRING.finditer(text):
        if match[0] == "{":
            opened.append(match.start())
        elif match[0] == "}":
            yield opened.pop()
