"""Verifies IR, and reports xDSL's failures as our own errors, at the op that caused them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_tb
from types import TracebackType

from xdsl.ir import Operation, SSAValue
from xdsl.utils.exceptions import DiagnosticException

from pypto.dialects.annotations import location_of
from pypto.errors import CompileError, LimitError, PyptoError, SourceLocation
from pypto.limits import exhaustion


@contextmanager
def without_ir_dumps() -> Iterator[None]:
    """Takes off the whole module, which xDSL notes on an exception, and puts a limit that was met at its op."""
    try:
        yield
    except Exception as error:
        vars(error).pop("__notes__", None)
        if not isinstance(error, LimitError | MemoryError | RecursionError):
            raise
        refusal = error if isinstance(error, LimitError) else exhaustion(error)
        refusal.location = refusal.location or _place_of_work(error.__traceback__)
        raise refusal from None


def _place_of_work(traceback: TracebackType | None) -> SourceLocation | None:
    """That of the op which the innermost frame had at hand."""
    for frame, _ in reversed(list(walk_tb(traceback))):
        for value in frame.f_locals.values():
            if isinstance(value, Operation) and (location := location_of(value)):
                return location
    return None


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
