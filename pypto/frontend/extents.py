"""Combines valid extents.

Each comes out as `max(0, min(...))` over plain terms. Nested clamps would mean the same, but windows of windows
would make them deep, and every later proof about them slow.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pypto.frontend.trace import remembered
from pypto.lowering.analysis.index_expr import ZERO, Application, Expr, Kind, maximum, minimum


def _limits(extent: Expr) -> Iterator[Expr]:
    """Terms whose minimum is `extent` wherever that is positive, and is not positive elsewhere."""
    (monomial, factor), *others = extent.terms.items() or [((), 0)]
    atom = monomial[0] if len(monomial) == 1 and factor > 0 and not others else None
    if isinstance(atom, Application):
        operands = [operand for operand in atom.operands if atom.kind == Kind.MIN or operand != 0]
        if atom.kind == Kind.MIN or (atom.kind == Kind.MAX and len(operands) == 1):
            yield from (limit * factor for operand in operands for limit in _limits(operand))
            return
    yield extent


def _least(limits: list[Expr]) -> Expr:
    return maximum(ZERO, minimum(*limits))


@remembered
def shortest(*extents: Expr) -> Expr:
    """The least of some extents, or 0 if one is negative."""
    return _least([limit for extent in extents for limit in _limits(extent)])


def common(*extents: Expr) -> Expr:
    """The least of some valid extents. Where it is one of them it keeps that form, so that no slice is needed."""
    if all(extent == extents[0] for extent in extents):
        return extents[0]
    least = shortest(*extents)
    return next((extent for extent in extents if shortest(extent) == least), least)


def is_within(extent: Expr, other: Expr) -> bool:
    return common(extent, other) == extent or extent.surely_at_most(other)


@remembered
def room(extent: Expr, offset: Expr, size: Expr) -> Expr:
    """How much of a window of `size` at `offset` lies before the end of an axis."""
    if offset == 0:
        return common(extent, size)
    least = _least([*_limits(size), *(limit - offset for limit in _limits(extent))])
    return size if least == shortest(size) else least


def quotient(extent: Expr, divisor: Expr) -> Expr | None:
    """`extent / divisor`, if it surely is whole."""
    if (exact := extent.exact_quotient(divisor)) is not None:
        return exact
    parts = [limit.exact_quotient(divisor) for limit in _limits(extent)]
    return None if None in parts else _least([part for part in parts if part is not None])


def all_or_nothing(extents: Sequence[Expr], sizes: Sequence[Expr]) -> bool:
    """Whether extents are surely either all full or all 0, as those of one window that may miss its source are."""
    shares = [quotient(extent, size) for extent, size in zip(extents, sizes, strict=True)]
    return None not in shares and len({shortest(share) for share in shares}) == 1
