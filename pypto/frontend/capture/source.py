"""Finds the syntax tree of a code object, and compiles a changed tree back into one."""

from __future__ import annotations
import __future__

import ast
import dis
import functools
import linecache
import re
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any

from pypto.frontend.capture.compiler import compiling_again, parse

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
        tree = parse(text)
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
    # The class is there to mangle private names as the original's did.
    classes = re.findall(r"(\w+)\.(?!<locals>)", code.co_qualname) or ["_"]
    wrapper = parse(f"class {classes[-1]}:\n def wrapper({', '.join([*code.co_freevars, *free_names])}): pass")
    wrapper.body[0].body[0].body = [statement]
    flags = code.co_flags & __future__.annotations.compiler_flag
    with compiling_again():
        compiled = compile(wrapper, code.co_filename, "exec", flags, dont_inherit=True)
    for _level in ("class", "wrapper", "definition"):
        *_, compiled = _inner_code(compiled)
    return compiled.replace(co_name=code.co_name, co_qualname=code.co_qualname)


def _inner_code(code: CodeType) -> Iterator[CodeType]:
    return (constant for constant in code.co_consts if isinstance(constant, CodeType))


def _matches(code: CodeType, definition: Definition) -> bool:
    # pytest compiles the functions that assert from a tree of its own.
    if _is_from_pytest(code):
        return isinstance(definition, ast.FunctionDef)
    try:
        return _essence(code) == _essence(compile_like(code, definition))
    except SyntaxError:
        return False


def _is_from_pytest(code: CodeType) -> bool:
    return "@pytest_ar" in code.co_names or any(map(_is_from_pytest, _inner_code(code)))


def _essence(code: CodeType) -> list[object]:
    """The instructions, without what depends on how the surrounding module or notebook cell was compiled."""
    found: list[object] = [*code.co_varnames]
    for instruction in dis.get_instructions(code):
        name, value = instruction.opname.replace("METHOD", "ATTR"), instruction.argval
        if isinstance(value, CodeType):
            found.append(_essence(value))
        elif name not in ("PUSH_NULL", "EXTENDED_ARG", "NOP") and not (isinstance(value, str) and "<locals>" in value):
            has_meaning = instruction.opcode not in dis.hasjrel and name != "COPY_FREE_VARS"
            found.append((name, type(value), value) if has_meaning else name)
    return found
