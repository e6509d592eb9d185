"""Finds the syntax tree of a code object, and compiles a changed tree back into one."""

from __future__ import annotations
import __future__

import ast
import dis
import functools
import linecache
import warnings
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any

Definition = ast.FunctionDef | ast.Lambda

_NAME = "<captured>"


def definition_of(code: CodeType, namespace: dict[str, Any]) -> Definition | None:
    """A fresh tree for `code`, unless its source is missing or has been edited since it was compiled."""
    for _ in range(2):
        text = "".join(linecache.getlines(code.co_filename, namespace))
        for candidate in _definitions(text).get((code.co_name, code.co_firstlineno), ()):
            if _matches(code, candidate):
                return _copied(candidate)
        linecache.checkcache(code.co_filename)
    return None


@functools.lru_cache(maxsize=64)
def _definitions(text: str) -> dict[tuple[str, int], list[Definition]]:
    found: dict[tuple[str, int], list[Definition]] = {}
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return found
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            line = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            found.setdefault((node.name, line), []).append(node)
        elif isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
    return found


def _copied(node: Any) -> Any:
    """Several times faster than `copy.deepcopy`."""
    if isinstance(node, list):
        return [_copied(item) for item in node]
    if not isinstance(node, ast.AST):
        return node
    return type(node)(**{name: _copied(value) for name, value in vars(node).items()})


def compile_like(code: CodeType, definition: Definition, free_names: Sequence[str] = ()) -> CodeType:
    """Compile `definition` with the closure of `code`, and perhaps more."""
    statement: ast.stmt
    if isinstance(definition, ast.Lambda):
        statement = ast.copy_location(ast.Expr(definition), definition)
    else:
        # Under its own name, a recursive call would find the function in the wrapper instead of where it was.
        statement = ast.FunctionDef(**{**vars(definition), "name": _NAME})
    wrapper: Any = ast.parse(f"def wrapper({', '.join([*code.co_freevars, *free_names])}): pass")
    wrapper.body[0].body = [statement]
    flags = code.co_flags & __future__.annotations.compiler_flag
    with warnings.catch_warnings(action="ignore"):
        module = compile(wrapper, code.co_filename, "exec", flags, dont_inherit=True)
    compiled = list(_inner_code(next(_inner_code(module))))[-1]
    return compiled.replace(co_name=code.co_name, co_qualname=code.co_qualname)


def _inner_code(code: CodeType) -> Iterator[CodeType]:
    return (constant for constant in code.co_consts if isinstance(constant, CodeType))


def _matches(code: CodeType, definition: Definition) -> bool:
    try:
        expected, found = _essence(code), _essence(compile_like(code, definition))
    except SyntaxError:
        return False
    # pytest adds names and constants to a function that asserts.
    return found == expected or "@pytest_ar" in expected


def _essence(code: CodeType) -> set[str]:
    """What an edit would change, and the way that a notebook or module compiles a function would not."""
    found = {*code.co_names, *code.co_varnames, *code.co_freevars}
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("BINARY_OP", "COMPARE_OP"):
            found.add(instruction.argrepr)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            found |= _essence(constant)
        elif isinstance(constant, int | float):
            found.add(repr(constant))
    return found
