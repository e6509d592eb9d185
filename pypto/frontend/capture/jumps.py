"""Turns `break`, `continue` and `return` into flags, so that a run-time branch can take them."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pypto.frontend.capture.syntax import expression, statements

RESULT = "__result__"
_RETURNED = "__returned__"
_JUMPS = (ast.Break, ast.Continue, ast.Return)


class _Loop(NamedTuple):
    left: str
    skipped: str


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """The statements within `node` that belong to the same function."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield child
            yield from _own_nodes(child)


def _jumps_out(node: ast.AST) -> bool:
    if isinstance(node, ast.For | ast.While):
        return any(isinstance(inner, ast.Return) for inner in _own_nodes(node)) or any(map(_jumps_out, node.orelse))
    if isinstance(node, ast.expr | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return False
    return isinstance(node, _JUMPS) or any(map(_jumps_out, ast.iter_child_nodes(node)))


def remove_jumps(function: ast.FunctionDef) -> dict[ast.For, str]:
    """Rewrite `function` in place, and give the flag that ends each `for` loop that has one."""
    nested = [node for statement in function.body for node in _own_nodes(statement)]
    if not any(isinstance(node, _JUMPS) for node in nested):
        return {}
    if any(isinstance(node, ast.Try | ast.TryStar | ast.Match) and _jumps_out(node) for node in _own_nodes(function)):
        return {}
    remover = _Remover()
    body = remover.block([*function.body, *statements("return None", function.body[-1])], [])
    function.body = statements(f"{_RETURNED} = False\nBODY\nreturn {RESULT}", function.body[-1], BODY=body)
    return remover.stop_flags


class _Remover:
    def __init__(self) -> None:
        self.stop_flags: dict[ast.For, str] = {}
        self._serials = itertools.count()

    def block(self, body: Sequence[ast.stmt], loops: list[_Loop]) -> list[ast.stmt]:
        result: list[ast.stmt] = []
        for position, statement in enumerate(body):
            jumps, always = _jumps_out(statement), _always_jumps(statement)
            result += self._statement(statement, loops)
            if jumps:
                rest = body[position + 1 :]
                if rest and not always:
                    flag = loops[-1].skipped if loops else _RETURNED
                    result += statements(f"if not {flag}: REST", rest[0], REST=self.block(rest, loops))
                break
        return result

    def _statement(self, statement: ast.stmt, loops: list[_Loop]) -> list[ast.stmt]:
        if isinstance(statement, ast.Return):
            flags = " = ".join([_RETURNED, *itertools.chain(*loops)])
            value = statement.value or expression("None", statement)
            return statements(f"{RESULT} = VALUE\n{flags} = True", statement, VALUE=value)
        if isinstance(statement, ast.Break):
            return statements(f"{loops[-1].left} = {loops[-1].skipped} = True", statement)
        if isinstance(statement, ast.Continue):
            return statements(f"{loops[-1].skipped} = True", statement)
        if isinstance(statement, ast.For | ast.While) and any(map(_jumps_out, statement.body)):
            return self._loop(statement, loops)
        if isinstance(statement, ast.If | ast.With | ast.For | ast.While):
            statement.body = self.block(statement.body, loops)
            if not isinstance(statement, ast.With):
                statement.orelse = self.block(statement.orelse, loops)
        elif isinstance(statement, ast.Try | ast.TryStar):
            for body in (statement.body, statement.orelse, statement.finalbody, *(h.body for h in statement.handlers)):
                body[:] = self.block(body, loops)
        elif isinstance(statement, ast.Match):
            for case in statement.cases:
                case.body = self.block(case.body, loops)
        return [statement]

    def _loop(self, node: ast.For | ast.While, loops: list[_Loop]) -> list[ast.stmt]:
        serial = next(self._serials)
        loop = _Loop(f"__left{serial}__", f"__skipped{serial}__")
        body = [*statements(f"{loop.skipped} = False", node), *self.block(node.body, [*loops, loop])]
        if isinstance(node, ast.While):
            node.test, node.body = expression(f"not {loop.left} and TEST", node, TEST=node.test), body
        else:
            item = f"__item{serial}__"
            template = f"if not {loop.left}:\n TARGET = {item}\n BODY"
            node.body = statements(template, node, TARGET=node.target, BODY=body)
            node.target = ast.copy_location(ast.Name(item, ast.Store()), node.target)
            self.stop_flags[node] = loop.left
        orelse, node.orelse = self.block(node.orelse, loops), []
        finale = statements(f"if not {loop.left}: ELSE", node, ELSE=orelse) if orelse else []
        return [*statements(f"{loop.left} = False", node), node, *finale]


def _always_jumps(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.If):
        return all(any(map(_always_jumps, arm)) for arm in (statement.body, statement.orelse))
    return isinstance(statement, (*_JUMPS, ast.Raise))
