"""One HTML page that needs nothing else. Its tables are written here, and its scripts draw the charts over time."""

from __future__ import annotations

import base64
import hashlib
import itertools
import json
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pypto.interpreter.timing import Profile
from pypto.views import analysis
from pypto.views.analysis import MEMORIES, ROLES, Line, amount, printable
from pypto.views.excerpt import Excerpt, group_of
from pypto.views.markup import Markup, joined, tag
from pypto.views.roofline import roofline

_COLOURED_LINES = 10
_MOST_ROWS = 200
_TICKS = 16
"""Times are kept to this part of a cycle, so that their steps add up exactly."""


def page(profile: Profile, excerpt: Excerpt) -> str:
    lines, bottleneck = analysis.lines_of(profile), analysis.bottleneck_of(profile)
    costly = [line for line in lines[:_MOST_ROWS] if line.share]
    script = _asset("spans.js") + _asset("charts.js")
    fields = {
        "name": printable(profile.name),
        "target": printable(profile.target.name),
        "disclaimer": analysis.DISCLAIMER,
        "figures": joined(tag("div", tag("dt", name), tag("dd", value)) for name, value in _figures(profile)),
        "bottleneck": bottleneck.name,
        "explanation": bottleneck.explanation,
        "omission": excerpt.omission,
        "legend": joined(
            tag("span", _bar(rank, 10), tag("code", line.text or line.place), data_line=rank, title=line.place)
            for rank, line in enumerate(costly[:_COLOURED_LINES])
        ),
        "lines": _lines_table(costly),
        "roofline": roofline(profile),
        "kernels": _kernels_table(profile),
        # Within a script, only "<" can start anything.
        "data": Markup(json.dumps(_data(profile, excerpt, lines), separators=(",", ":")).replace("<", r"\u003c")),
        "style": Markup(_asset("style.css")),
        "script": Markup(script),
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    return Template(_asset("page.html")).substitute({key: joined([value]) for key, value in fields.items()})


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _figures(profile: Profile) -> Iterator[tuple[str, str]]:
    yield "time, with launching", f"{profile.time_us:,.1f} µs"
    yield "cycles", f"{profile.cycles:,}"
    yield "launches", f"{profile.launches:,}"
    yield "cores", f"{profile.cores:,}"
    yield "GM traffic", amount(profile.gm_bytes)
    yield "HBM traffic", amount(profile.hbm_bytes)
    for kind, pipes in profile.pipe_cycles.items():
        busiest = max(pipes, key=pipes.__getitem__)
        yield f"{kind} cores: {busiest}", f"{pipes[busiest] / (profile.cycles or 1):.0%} busy"


def _bar(rank: int, width: float) -> Markup:
    return tag("span", class_="bar", style=f"width:{width:.0f}px;background:var(--c{min(rank, _COLOURED_LINES)})")


def _table(columns: Mapping[str, str], rows: Iterable[Sequence[object]], of_lines: bool = False) -> Markup:
    """`columns` has the class for each heading."""

    def cells(name: str, row: Iterable[object]) -> Markup:
        return joined(tag(name, cell, class_=style) for cell, style in zip(row, columns.values(), strict=True))

    body = (tag("tr", cells("td", row), **({"data_line": n} if of_lines else {})) for n, row in enumerate(rows))
    return tag("table", tag("thead", tag("tr", cells("th", columns))), tag("tbody", *body))


def _lines_table(lines: Sequence[Line]) -> Markup:
    columns = {"share": "number", "": "", "line": "", "source": "wide", "pipe": "", "instr.": "number", "GM": "number"}
    rows = (
        [
            f"{line.share:.1%}",
            _bar(rank, 56 * line.share / lines[0].share),
            line.place,
            tag("code", line.text, title=line.text),
            line.pipe.removeprefix("PIPE_"),
            f"{line.instructions:,}",
            amount(line.gm_bytes) if line.gm_bytes else "",
        ]
        for rank, line in enumerate(lines)
    )
    return _table(columns, rows, of_lines=True)


def _kernels_table(profile: Profile) -> Markup:
    columns = {"kernel": "", **dict.fromkeys(("cycles", "launches", "cores", "HBM"), "number"), "bottleneck": "wraps"}
    rows = (
        [
            tag("code", printable(kernel.name)),
            *(f"{figure:,.0f}" for figure in (kernel.cycles, kernel.launches, kernel.cores)),
            amount(kernel.hbm_bytes),
            "{}. {}".format(*analysis.bottleneck_of_kernel(kernel, profile.target)),
        ]
        for kernel in sorted(profile.kernels, key=lambda kernel: -kernel.cycles)[:_MOST_ROWS]
    )
    return _table(columns, rows)


def _data(profile: Profile, excerpt: Excerpt, lines: Sequence[Line]) -> dict[str, Any]:
    """What the scripts draw. The rows of the trace are put lane after lane."""
    trace, ranks = excerpt.trace, {line.location: rank for rank, line in enumerate(lines)}
    groups: dict[int, dict[str, list[dict[str, Any]]]] = {}
    ends = itertools.accumulate(len(lane.rows) for lane in excerpt.lanes)
    for (core, pipe, rows), last in zip(excerpt.lanes, ends, strict=True):
        lane = {"name": pipe, "role": ROLES[pipe], "first": last - len(rows), "last": last}
        groups.setdefault(group_of(core), {}).setdefault(core, []).append(lane)
    order = np.concatenate([np.zeros(0, np.intp), *(lane.rows for lane in excerpt.lanes)])
    start, end = ((times[order] * _TICKS).round() / _TICKS for times in (trace.start, trace.end))
    floats = {"start": np.diff(start, prepend=0), "length": end - start}
    columns = {name: _packed(values, np.float64) for name, values in floats.items()}
    columns |= {name: _packed(getattr(trace, name)[order], np.int32) for name in ("site", "cause", "tiles", "gm_bytes")}
    columns["waited"] = _packed(trace.waited[order].round(), np.float32)
    spaces = [space for space in dict.fromkeys([*MEMORIES, *profile.peak_bytes]) if space in profile.peak_bytes]
    return {
        "cycles": max(1, profile.cycles if trace.is_complete else float(end.max(initial=0))),
        "clock_mhz": profile.target.clock_mhz,
        "launches": trace.launches,
        "groups": [[{"name": core, "pipes": pipes} for core, pipes in group.items()] for group in groups.values()],
        "lines": [{"place": line.place, "text": line.text} for line in lines],
        "sites": [
            {"name": site.name.removeprefix("pto."), "pipe": site.pipe, "line": ranks[analysis.line_of(site)]}
            for site in profile.sites
        ],
        "memories": {
            space: {"name": MEMORIES.get(space, space), "capacity": profile.target.capacity(space)} for space in spaces
        },
        "footprints": trace.footprints,
        "columns": columns,
    }


def _packed(values: NDArray[Any], kind: type) -> tuple[str, str]:
    dtype: np.dtype[Any] = np.dtype(kind).newbyteorder("<")
    return f"{dtype.name.title()}Array", base64.b64encode(zlib.compress(values.astype(dtype).tobytes(), 5)).decode()
