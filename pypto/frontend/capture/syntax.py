"""Builds syntax from templates, placed where the user's own code was."""

from __future__ import annotations

import ast
from typing import Any

from pypto.frontend.capture.compiler import parse


class _Filler(ast.NodeTransformer):
    def __init__(self, place: Any, holes: dict[str, Any]):
        self._place, self._holes = place, holes

    def visit(self, node: Any) -> Any:
        name = node.value if isinstance(node, ast.Expr) else node
        if isinstance(name, ast.Name) and name.id in self._holes:
            filling = self._holes[name.id]
            if name is node or isinstance(filling, list):
                return filling
        if hasattr(node, "lineno"):
            node.lineno = node.end_lineno = self._place.lineno
            node.col_offset = node.end_col_offset = self._place.col_offset
        return self.generic_visit(node)


def statements(template: str, place: ast.AST, **holes: Any) -> list[ast.stmt]:
    """Parse `template`, putting an expression or a list of statements in place of each name in `holes`."""
    return _Filler(place, holes).visit(parse(template)).body


def expression(template: str, place: ast.AST, **holes: Any) -> ast.expr:
    return _Filler(place, holes).visit(parse(template, mode="eval").body)
