"""Verifies IR, and reports xDSL's failures as our own errors, at the op that caused them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from xdsl.ir import Operation, SSAValue
from xdsl.utils.exceptions import DiagnosticException

from pypto.dialects.annotations import location_of
from pypto.errors import CompileError, PyptoError


@contextmanager
def without_ir_dumps() -> Iterator[None]:
    """xDSL notes the whole module on an exception that passes through a rewrite. This takes that off again."""
    try:
        yield
    except Exception as error:
        vars(error).pop("__notes__", None)
        raise


def verify(root: Operation) -> None:
    """Raise a `CompileError` at the first op that is malformed or uses a value before its definition."""
    _verify_dominance(root, set())
    if (problem := _problem_with(root, nested=True)) is None:
        return
    # xDSL does not say which op failed, so ask each in the order that it does.
    for op in root.walk(region_first=True):
        if (own := _problem_with(op, nested=False)) is not None:
            raise CompileError(f"{op.name}: {own}", location_of(op))
    culprit = next(op for op in root.walk(region_first=True) if _problem_with(op, nested=True))
    raise CompileError(f"{culprit.name}: {problem}", location_of(culprit))


def _problem_with(op: Operation, nested: bool) -> str | None:
    try:
        op.verify(nested)
    except PyptoError as error:
        return error.message
    except DiagnosticException as error:
        return str(error)
    except (AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
        # The generic form can spell ops that break what a verifier takes for granted.
        return f"its operands, results or attributes are malformed ({type(error).__name__}: {error})"
    return None


def _verify_dominance(op: Operation, visible: set[SSAValue]) -> None:
    for operand in op.operands:
        if operand not in visible:
            name = f"%{operand.name_hint}" if operand.name_hint else "a value"
            raise CompileError(f"{op.name}: {name} is used before it is defined, or outside its scope", location_of(op))
    for region in op.regions:
        defined: list[SSAValue] = []
        for block in region.blocks:
            defined += block.args
            visible.update(block.args)
            for inner in block.ops:
                _verify_dominance(inner, visible)
                defined += inner.results
                visible.update(inner.results)
        visible.difference_update(defined)
