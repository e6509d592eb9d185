"""Builds HTML and SVG so that text cannot become markup."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape


class Markup(str):
    """Text that is already HTML."""


def joined(parts: Iterable[object]) -> Markup:
    return Markup("".join(part if isinstance(part, Markup) else escape(str(part)) for part in parts))


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """`class_` and `data_line` stand for `class` and `data-line`."""
    values = {key: round(value, 1) if isinstance(value, float) else value for key, value in attributes.items()}
    listed = "".join(f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"' for key, value in values.items())
    return Markup(f"<{name}{listed}>{joined(children)}</{name}>")
