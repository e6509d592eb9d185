"""Routes a function's calls and control flow through `runtime`, which decides whether each is symbolic."""

from __future__ import annotations

import ast
import inspect
import itertools
from collections.abc import Sequence
from contextlib import suppress
from types import CodeType
from typing import Any
from weakref import WeakKeyDictionary

from pypto.frontend.capture import names
from pypto.frontend.capture.jumps import remove_jumps
from pypto.frontend.capture.source import compile_like, definition_of
from pypto.frontend.capture.syntax import expression, statements

RUNTIME = "__pypto__"

_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_cache: WeakKeyDictionary[CodeType, dict[str, CodeType | None]] = WeakKeyDictionary()
"""Then by file, which the equality of code leaves out."""


def rewritten_code(code: CodeType, namespace: dict[str, Any]) -> CodeType | None:
    """None when the function has to run as it is."""
    with suppress(KeyError):
        return _cache[code][code.co_filename]
    definition = None if code.co_flags & _SUSPENDS else definition_of(code, namespace)
    rewritten = compile_like(code, _Rewriter().visit(definition), [RUNTIME]) if definition else None
    return _cache.setdefault(code, {}).setdefault(code.co_filename, rewritten)


def _is_cond(function: ast.expr) -> bool:
    """`pypto.cond` gives its argument back."""
    return ast.unparse(function).rpartition(".")[2] == "cond"


def _can_defer(*nodes: ast.AST) -> bool:
    """Whether code means the same inside a lambda."""
    return not any(
        isinstance(inner, ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await)
        or (isinstance(inner, ast.Name) and inner.id in ("super", "locals"))
        for node in nodes
        for inner in ast.walk(node)
    )


class _Rewriter(ast.NodeTransformer):
    def __init__(self) -> None:
        self._serials = itertools.count()
        self._shared: set[str] = set()
        self._stop_flags: dict[ast.For, str] = {}
        self._tests: set[ast.expr] = set()
        """The expressions of which only the truth is used."""

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.If | ast.IfExp | ast.While | ast.Assert):
            self._tests.add(node.test)
        elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            self._tests.add(node.operand)
        elif isinstance(node, ast.BoolOp) and node in self._tests:
            self._tests.update(node.values)
        elif isinstance(node, ast.Call) and node in self._tests and _is_cond(node.func):
            self._tests.update(node.args)
        return super().visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.FunctionDef:
        if names.is_generator(node):
            return node
        outer = self._shared
        self._shared = names.shared_with_closures(node)
        declarations = [s for s in node.body if isinstance(s, ast.Global | ast.Nonlocal)]
        node.body = [s for s in node.body if s not in declarations] or statements("pass", node)
        self._stop_flags.update(remove_jumps(node))
        node.body = [*declarations, *self._block(node.body)]
        self._shared = outer
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.ClassDef:
        return node

    def _block(self, body: Sequence[ast.stmt]) -> list[ast.stmt]:
        return self.visit(ast.Module(list(body), [])).body

    def _mention(self, nodes: Sequence[ast.AST]) -> str:
        return f"lambda: [{', '.join(sorted(names.mentioned(nodes) | self._shared))}]"

    def _mention_if_calling(self, nodes: Sequence[ast.AST]) -> str:
        """An expression can change variables only through what it calls."""
        calls = any(isinstance(inner, ast.Call) for node in nodes for inner in ast.walk(node))
        return f"lambda: [{', '.join(sorted(names.mentioned(nodes))) * calls}]"

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        branch, mention = f"__branch{next(self._serials)}__", self._mention([*node.body, *node.orelse])
        template = (
            f"{branch} = {RUNTIME}.branch(TEST, {mention})\n"
            f"if {branch}.then(): BODY\n"
            f"if {branch}.otherwise(): ELSE\n"
            f"{branch}.merge()"
        )
        orelse = self._block(node.orelse) or statements("pass", node)
        return statements(template, node, TEST=self.visit(node.test), BODY=self._block(node.body), ELSE=orelse)

    def visit_For(self, node: ast.For) -> ast.For:
        mention = self._mention([node.target, *node.body])
        overwritten = tuple(sorted(names.overwritten(node.target, node.body) - self._shared))
        stopped = f", lambda: {self._stop_flags[node]}" if node in self._stop_flags else ""
        self.generic_visit(node)
        node.iter = expression(f"{RUNTIME}.iterate(ITEMS, {mention}, {overwritten}{stopped})", node, ITEMS=node.iter)
        return node

    def visit_Assign(self, node: ast.Assign | ast.AugAssign | ast.AnnAssign) -> list[ast.stmt]:
        self.generic_visit(node)
        targets = node.targets if isinstance(node, ast.Assign) else [node.target] * (node.value is not None)
        given = sorted(name for target in targets for name in names.stored(target) if not name.startswith("__"))
        template = "\n".join(f"{RUNTIME}.assigned({name!r}, {name})" for name in given)
        return [node, *statements(template, node)]

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        return self.visit_Assign(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> list[ast.stmt]:
        return self.visit_Assign(node)

    def visit_Assert(self, node: ast.Assert) -> ast.Assert:
        self.generic_visit(node)
        node.test = expression(f"{RUNTIME}.holds(TEST)", node, TEST=node.test)
        return node

    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        node.func = expression(f"{RUNTIME}.callee(FUNCTION)", node.func, FUNCTION=node.func)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        return expression(f"{RUNTIME}.negate(A)", node, A=node.operand) if isinstance(node.op, ast.Not) else node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        mention = self._mention_if_calling(node.values[1:])
        self.generic_visit(node)
        if not _can_defer(*node.values[1:]):
            return node
        function = "both" if isinstance(node.op, ast.And) else "either"
        template = f"{RUNTIME}.{function}(A, lambda: B, {node in self._tests}, {mention})"
        result = node.values[-1]
        for value in reversed(node.values[:-1]):
            result = expression(template, node, A=value, B=result)
        return result

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        mention = self._mention_if_calling([node.body, node.orelse])
        self.generic_visit(node)
        if not _can_defer(node.body, node.orelse):
            return node
        template = f"{RUNTIME}.choose(TEST, lambda: A, lambda: B, {mention})"
        return expression(template, node, TEST=node.test, A=node.body, B=node.orelse)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        if len(node.ops) > 1 and not _can_defer(node):
            return node
        return self._chain(node, node.left, node.ops, node.comparators)

    def _chain(self, node: ast.AST, left: ast.expr, ops: list[ast.cmpop], rights: list[ast.expr]) -> ast.expr:
        if len(ops) > 1:
            a, b = (f"__operand{next(self._serials)}__" for _ in range(2))
            first = self._chain(node, expression(a, node), ops[:1], [expression(b, node)])
            rest = self._chain(node, expression(b, node), ops[1:], rights[1:])
            template = f"(lambda {a}, {b}: {RUNTIME}.both(FIRST, lambda: REST))(A, B)"
            return expression(template, node, FIRST=first, REST=rest, A=left, B=rights[0])
        if isinstance(ops[0], ast.In | ast.NotIn | ast.Is | ast.IsNot):
            function = "contains" if isinstance(ops[0], ast.In | ast.NotIn) else "identical"
            found = expression(f"{RUNTIME}.{function}(A, B)", node, A=left, B=rights[0])
            return found if isinstance(ops[0], ast.In | ast.Is) else expression(f"{RUNTIME}.negate(A)", node, A=found)
        return ast.copy_location(ast.Compare(left, ops, rights), node)
