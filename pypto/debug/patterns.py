"""Reads the layout of an array's wrong elements, which often says what kind of mistake made them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pypto.driver.arguments import Array

_DENSE = 0.5
"""A region counts as wrong when this share of it is, since some elements are right by chance."""
_SMALLEST_TILE = 4


class Pattern(NamedTuple):
    kind: str
    """ "element", "row", "column", "slice", "tail", "head", "tile edges", "block", "everywhere" or "scattered"."""
    description: str

    def __str__(self) -> str:
        return self.description


def pattern_of(actual: Array, golden: Array, wrong: Array) -> Pattern:
    pattern = _layout(wrong)
    if pattern.kind in ("scattered", "everywhere") and (gross := _gross(actual, golden, wrong)) is not None:
        clearer = _layout(gross)
        if clearer.kind not in ("scattered", "everywhere"):
            pattern, wrong = Pattern(clearer.kind, f"{clearer}, among smaller errors"), gross
    relation = _relation(actual, golden, wrong)
    return Pattern(pattern.kind, f"{pattern}; {relation}") if relation else pattern


def _gross(actual: Array, golden: Array, wrong: Array) -> Array | None:
    """The errors that tower over rounding noise, if there are both."""
    errors = np.nan_to_num(np.abs(actual - golden), nan=np.inf, posinf=np.inf)
    gross = wrong & (errors > 30 * np.median(errors[wrong]))
    return gross if gross.any() else None


def _layout(wrong: Array) -> Pattern:
    count = int(wrong.sum())
    if count == 1 and wrong.size > 1:
        return Pattern("element", f"one element, {np.argwhere(wrong)[0].tolist()}")
    hit = [np.flatnonzero(wrong.any(tuple(set(range(wrong.ndim)) - {axis}))) for axis in range(wrong.ndim)]
    partial = [axis for axis in range(wrong.ndim) if len(hit[axis]) < wrong.shape[axis]]
    if count >= 8 or count >= _DENSE * np.prod([len(indices) for indices in hit]):
        found = [_along(wrong.shape, axis, hit[axis], count) for axis in partial]
        if len(partial) > 1 and (line := _one_line(wrong.shape, hit)):
            return line
        if patterns := [pattern for pattern in found if pattern is not None]:
            return Pattern(patterns[0].kind, ", and ".join(map(str, patterns)))
        if border := _borders(wrong):
            return border
    share = f"{count} of {wrong.size} elements"
    if count >= _DENSE * wrong.size:
        return Pattern("everywhere", f"everywhere: {share}")
    return Pattern("scattered", f"scattered: {share}")


def _one_line(shape: tuple[int, ...], hit: list[Array]) -> Pattern | None:
    if len(shape) > 2 and all(len(indices) == 1 for indices in hit[:-1]):
        return Pattern("row", f"one row, {[int(indices[0]) for indices in hit[:-1]]}")
    return None


def _noun(shape: tuple[int, ...], axis: int) -> str:
    return "element" if len(shape) == 1 else {1: "column", 2: "row"}.get(len(shape) - axis, "slice")


def _span(shape: tuple[int, ...], axis: int, first: int, last: int) -> str:
    noun, suffix = _noun(shape, axis), f" along axis {axis}" if len(shape) - axis > 2 else ""
    return (f"{noun} {first}" if first == last else f"{noun}s {first} to {last}") + f" of {shape[axis]}{suffix}"


def _along(shape: tuple[int, ...], axis: int, hit: Array, count: int) -> Pattern | None:
    """What the wrong positions on one axis have in common."""
    size, first, last, noun = shape[axis], int(hit[0]), int(hit[-1]), _noun(shape, axis)
    if first == last:
        if last == size - 1 and _tail_tile(size, first):
            return Pattern("tail", f"tail block only: one {noun}, the last of {size}")
        return Pattern(noun, f"one {noun}: {_span(shape, axis, first, last)}")
    if edges := _tile_edges(size, hit):
        return Pattern("tile edges", f"every tile edge: {edges[0]} of each {edges[1]} {noun}s")
    if len(hit) < 0.8 * (last - first + 1) or ((last - first + 1) / size) ** count > 1e-3:
        return None
    # The ends of a wrong region may be right by chance.
    slack = (last - first) // 8
    if last >= size - 1 - slack and first > slack:
        if 2 * first >= size or (2 * first > last - first + 1 and _tail_tile(size, first)):
            return Pattern("tail", f"tail block only: {_span(shape, axis, first, last)}")
        return Pattern("block", f"all but the first block: {_span(shape, axis, first, last)}")
    if first <= slack and last < size - 1 - slack:
        if 2 * (last + 1) > size:
            return Pattern("block", f"all but the last block: {_span(shape, axis, first, last)}")
        return Pattern("head", f"first block only: {_span(shape, axis, first, last)}")
    return Pattern("block", f"one block: {_span(shape, axis, first, last)}") if first > slack else None


def _tail_tile(size: int, start: int) -> bool:
    """Whether a usual tile size leaves a partial tile from `start` on."""
    tile = start & -start
    return tile >= _SMALLEST_TILE and size - start < tile


def _tile_edges(size: int, hit: Array) -> tuple[str, int] | None:
    """Which positions of every tile are hit, and the size of the tiles."""
    starts = hit[np.r_[True, np.diff(hit) > 1]]
    for tile in sorted({int(gap) for gap in np.diff(starts)[:3] if gap >= _SMALLEST_TILE}):
        places = np.unique(hit % tile)
        leading = int(np.sum(places == np.arange(len(places))))
        trailing = int(np.sum(places == np.arange(tile - len(places), tile)))
        expected = np.count_nonzero(np.isin(np.arange(size) % tile, places))
        if leading + trailing == len(places) <= tile // 2 and len(hit) >= 0.6 * expected:
            ends = [f"the {end} {n}".removesuffix(" 1") for end, n in (("first", leading), ("last", trailing)) if n]
            return " and ".join(ends), tile
    return None


def _borders(wrong: Array) -> Pattern | None:
    """Whole rows together with whole columns, which between them hit every position of both axes."""
    if wrong.ndim < 2:
        return None
    plane = np.asarray(wrong.any(tuple(range(wrong.ndim - 2))))
    rows, columns = (plane.mean(axis) > 0.85 for axis in (1, 0))
    if not (0 < rows.mean() <= 0.5 and 0 < columns.mean() <= 0.5) or plane[~rows][:, ~columns].any():
        return None
    across, down = (
        _along(wrong.shape, wrong.ndim - back, np.flatnonzero(lines), int(wrong.sum()))
        for back, lines in ((2, rows), (1, columns))
    )
    return Pattern(across.kind, f"{across}, and {down}") if across and down else None


def _relation(actual: Array, golden: Array, wrong: Array) -> str | None:
    """How the wrong values follow from the right ones, if simply."""
    got, wanted = actual[wrong], golden[wrong]
    if np.isnan(got).all():
        return "the wrong values are all NaN"
    if np.isinf(got).all():
        return "the wrong values are all infinite"
    if got.size < 4 or not (np.isfinite(got).all() and np.isfinite(wanted).all()):
        return None
    if (got == got[0]).all():
        return f"the wrong values are all {got[0] + 0:.6g}"
    tolerance = 0.02 * np.abs(got - wanted).mean()
    for description, candidate in _explanations(golden, wrong, got, wanted):
        if np.abs(got - candidate).mean() <= tolerance:
            return description
    return None


def _explanations(golden: Array, wrong: Array, got: Array, wanted: Array) -> Iterator[tuple[str, Array]]:
    factor, offset = float(got @ wanted / (wanted @ wanted)), float((got - wanted).mean())
    yield f"the values are {factor:.4g} times the golden ones", factor * wanted
    yield f"the values are off by {offset:+.4g}", wanted + offset
    if golden.ndim > 1 and golden.shape[-1] == golden.shape[-2]:
        yield "the values are the golden ones, transposed", golden.swapaxes(-1, -2)[wrong]
    for axis in range(golden.ndim):
        for shift in (1, -1):
            yield f"the values are shifted by {shift:+} along axis {axis}", np.roll(golden, shift, axis)[wrong]
