"""Which names a piece of syntax mentions, reads first, or surely assigns."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence


def mentioned(nodes: Iterable[ast.AST]) -> set[str]:
    return {inner.id for node in nodes for inner in ast.walk(node) if isinstance(inner, ast.Name)}


def shared_with_closures(function: ast.AST) -> set[str]:
    """The names that nested functions use, and so that a call might read or change."""
    nested = [n for n in ast.walk(function) if isinstance(n, ast.FunctionDef | ast.Lambda) and n is not function]
    return mentioned(nested)


def is_generator(function: ast.AST) -> bool:
    return any(
        isinstance(child, ast.Yield | ast.YieldFrom)
        or (not isinstance(child, ast.FunctionDef | ast.Lambda) and is_generator(child))
        for child in ast.iter_child_nodes(function)
    )


def overwritten(target: ast.expr, body: Sequence[ast.stmt]) -> set[str]:
    """The names that every iteration of a loop assigns before it reads them."""
    read_first: set[str] = set()
    return _assigned_after(body, stored(target), read_first) - read_first


def rebindings(function: ast.AST) -> dict[str, tuple[int, bool]]:
    """For each name that is assigned: the last line to do so, and whether a later line reads the name."""
    last_read: dict[str, int] = {}
    assignments: dict[str, ast.stmt] = {}
    for node in ast.walk(function):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            last_read[node.id] = max(last_read.get(node.id, 0), node.lineno)
        elif isinstance(node, ast.Assign | ast.AugAssign):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                for name in stored(target):
                    assignments[name] = max(assignments.get(name, node), node, key=lambda found: found.lineno)
    return {
        name: (node.lineno, last_read.get(name, 0) > (node.end_lineno or node.lineno))
        for name, node in assignments.items()
    }


def stored(node: ast.AST) -> set[str]:
    if isinstance(node, ast.Starred):
        return stored(node.value)
    if isinstance(node, ast.Tuple | ast.List):
        return {name for item in node.elts for name in stored(item)}
    return {node.id} if isinstance(node, ast.Name) else set()


def _loaded(node: ast.AST) -> set[str]:
    found = set()
    for inner in ast.walk(node):
        if isinstance(inner, ast.Name) and not isinstance(inner.ctx, ast.Store):
            found.add(inner.id)
        elif isinstance(inner, ast.AugAssign):
            found |= stored(inner.target)
        elif isinstance(inner, ast.Call) and "scalar" in ast.unparse(inner.func).lower():
            # SymbolicScalar("flag") reads the variable of that name.
            found |= {str(argument.value) for argument in inner.args if isinstance(argument, ast.Constant)}
    return found


def _assigned_after(statements: Sequence[ast.stmt], assigned: set[str], read_first: set[str]) -> set[str]:
    assigned = set(assigned)
    for statement in statements:
        if isinstance(statement, ast.If):
            read_first |= _loaded(statement.test) - assigned
            first, second = (_assigned_after(arm, assigned, read_first) for arm in (statement.body, statement.orelse))
            assigned = first & second
        elif isinstance(statement, ast.For):
            read_first |= _loaded(statement.iter) - assigned
            _assigned_after(statement.body, assigned | stored(statement.target), read_first)
            _assigned_after(statement.orelse, assigned, read_first)
        else:
            read_first |= _loaded(statement) - assigned
            if isinstance(statement, ast.Assign):
                assigned.update(*map(stored, statement.targets))
    return assigned
