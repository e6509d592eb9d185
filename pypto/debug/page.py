"""A verdict as one HTML page, with a heat map of each output's errors."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from pypto.debug.comparison import Comparison
from pypto.debug.reports import Section, sections, status_word
from pypto.debug.shadow import widened
from pypto.debug.tolerance import magnitude
from pypto.debug.verdict import Verdict
from pypto.driver.arguments import Array
from pypto.views.markup import Markup, tag

_MOST_ROWS, _MOST_COLUMNS = 64, 128
_WIDTH, _MARGIN, _LARGEST_CELL = 768, 56, 24
_LEVELS = {
    "below 1e-5": (1e-5, "#f1f4f8"),
    "below 1e-4": (1e-4, "#d9e6f2"),
    "below 1e-3": (1e-3, "#aecbe6"),
    "below 0.01": (1e-2, "#f8d77a"),
    "below 0.1": (1e-1, "#f0913f"),
    "0.1 or more": (math.inf, "#c9302c"),
    "NaN or infinite": (math.inf, "#3b0f45"),
}
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2330; max-width: 900px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.5em; margin-bottom: 0 }
h2 { font-size: 1.05em; margin: 1.4em 0 .3em } h1, p, pre { overflow-wrap: anywhere }
pre { background: #f6f7f9; padding: .7em 1em; margin: 0; white-space: pre-wrap; font-size: 13px }
.conclusion { padding: .7em 1em; border-left: 5px solid; font-weight: 600; background: #f6f7f9 }
.ok { color: #1a6b38 } .FAILED { color: #b3261e } .skipped, .note { color: #5d6675; font-weight: 400 }
svg { max-width: 100%; height: auto; display: block } svg text { font-size: 12px; fill: #5d6675 }
.key { display: inline-block; margin-right: 1em; font-size: 13px }
.key i { display: inline-block; width: .9em; height: .9em; margin-right: .3em; border: 1px solid #c5cad3 }
"""


def as_html(verdict: Verdict) -> str:
    body = [
        tag("h1", verdict.name),
        tag("p", verdict.arguments, class_="note"),
        tag("p", f"Conclusion: {verdict.conclusion}", class_=f"conclusion {'FAILED' if verdict.at_fault else 'ok'}"),
        *(part for section in sections(verdict) for part in _section(section)),
    ]
    for name, comparison in verdict.comparisons.items():
        if comparison.errors.size:
            body += [tag("h2", f"Errors of {name}"), *_heat_map(comparison, verdict.references[name])]
    head = tag("head", Markup('<meta charset="utf-8">'), tag("title", verdict.name), tag("style", Markup(_STYLE)))
    return f"<!DOCTYPE html>\n{tag('html', head, tag('body', *body), lang='en')}\n"


def _section(section: Section) -> Iterator[Markup]:
    status = tag("span", status_word(section), class_=status_word(section))
    yield tag("h2", f"{section.title.capitalize()}: ", status, tag("span", f" – {section.summary}", class_="note"))  # noqa: RUF001
    if section.details:
        yield tag("pre", section.details)


def _heat_map(comparison: Comparison, reference: Array) -> Iterator[Markup]:
    """Each patch shows its worst element, so that a lone error is not averaged away."""
    errors, scale = comparison.errors, magnitude(widened(reference))
    with np.errstate(all="ignore"):
        relative = np.where(errors == 0, 0, np.minimum(errors / scale, 1))
    bounds = [bound for bound, _ in _LEVELS.values()]
    levels = np.where(np.isinf(errors), len(bounds) - 1, np.searchsorted(bounds, relative, "right"))
    plane = levels.reshape(-1, levels.shape[-1])
    (rows, columns), steps = (
        plane.shape,
        [-(-n // most) for n, most in zip(plane.shape, (_MOST_ROWS, _MOST_COLUMNS), strict=True)],
    )
    for axis, step in enumerate(steps):
        plane = np.maximum.reduceat(plane, np.arange(0, plane.shape[axis], step), axis)
    width = min(_WIDTH // plane.shape[1], _LARGEST_CELL)
    height = min(max(width, 160 // len(plane)), 384 // len(plane), _LARGEST_CELL)
    right, bottom = _MARGIN + plane.shape[1] * width, len(plane) * height
    shapes = []
    for y, row in enumerate(plane.tolist()):
        x = 0
        for level, run in groupby(row):
            length, (label, (_, colour)) = len(list(run)), list(_LEVELS.items())[level]
            spans = _span("row", y, 1, steps[0], rows), _span("column", x, length, steps[1], columns)
            title = tag("title", f"{', '.join(spans)}: {label}")
            box = {"x": _MARGIN + x * width, "y": y * height, "width": length * width, "height": height}
            shapes.append(tag("rect", title, fill=colour, **box))
            x += length
    shapes.append(tag("rect", x=_MARGIN, y=0, width=right - _MARGIN, height=bottom, fill="none", stroke="#c5cad3"))
    labels = {(_MARGIN - 6, 11, "end"): 0, (_MARGIN, bottom + 15, "start"): 0}
    labels |= {(_MARGIN - 6, bottom - 2, "end"): rows - 1} if rows > 1 else {}
    labels |= {(right, bottom + 15, "end"): columns - 1} if columns > 1 else {}
    shapes += [tag("text", number, x=x, y=y, text_anchor=anchor) for (x, y, anchor), number in labels.items()]
    size = {"width": right + 2, "height": bottom + 22, "viewBox": f"0 -1 {right + 2} {bottom + 22}"}
    yield tag("svg", *shapes, role="img", aria_label="heat map of the errors", shape_rendering="crispEdges", **size)
    keys = (tag("span", tag("i", style=f"background:{c}"), label, class_="key") for label, (_, c) in _LEVELS.items())
    yield tag("p", *keys)
    layout = "Columns are the last axis" + (", and rows all the others in order" if errors.ndim > 2 else "")
    patches = f" Each patch shows the worst of {steps[0]} x {steps[1]} elements." * (max(steps) > 1)
    yield tag("p", f"Error relative to the size of each value plus its neighbours'. {layout}.{patches}", class_="note")


def _span(noun: str, start: int, length: int, step: int, size: int) -> str:
    first, last = start * step, min((start + length) * step, size) - 1
    return f"{noun} {first}" if first == last else f"{noun}s {first} to {last}"
