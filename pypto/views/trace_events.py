"""A profile in the Trace Event format, which Perfetto and Chrome open: a process for a core, a thread for a pipe."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from pypto.interpreter.timing import Profile
from pypto.views.analysis import DISCLAIMER, ROLES, line_of, lines_of
from pypto.views.excerpt import Excerpt

VERSION = 1


def trace_events(profile: Profile, excerpt: Excerpt) -> str:
    about = {
        "format": "pypto-trace",
        "version": VERSION,
        "note": f"{DISCLAIMER}. Times leave out the cost of launching. {excerpt.omission}".rstrip(),
        "kernel": profile.name,
        "target": profile.target.name,
        "clock_mhz": profile.target.clock_mhz,
        "cycles": profile.cycles,
        "time_us": profile.time_us,
    }
    events = ",\n".join(_events(profile, excerpt))
    return f'{{"displayTimeUnit":"ns","otherData":{_json(about)},"traceEvents":[\n{events}\n]}}\n'


def _events(profile: Profile, excerpt: Excerpt) -> Iterator[str]:
    trace, ticks = excerpt.trace, 1000 / profile.target.clock_mhz
    yield from _naming("process", 1, 0, f"{profile.name} (modelled)", 0)
    yield from _naming("thread", 1, 1, "launches", 0)
    for name, start, end in trace.launches:
        start, end = round(start * ticks), round(end * ticks)
        yield _json({"name": name, "ph": "X", "pid": 1, "tid": 1, "ts": start / 1000, "dur": (end - start) / 1000})

    lines = {line.location: line for line in lines_of(profile)}
    places = [lines[line_of(site)] for site in profile.sites]
    # Events are many and alike, so the text that they share is made once.
    shared = [
        _json({"name": site.name, "ph": "X", "args": {"source": line.place, "code": line.text}})[1:-2]
        for site, line in zip(profile.sites, places, strict=True)
    ]
    causes = [f',"held_by":{_json(f"{s.name} at {line.place}")}' for s, line in zip(profile.sites, places, strict=True)]
    processes: dict[str, int] = {}
    for thread, (core, pipe, rows) in enumerate(excerpt.lanes, 1000):
        if core not in processes:
            processes[core] = len(processes) + 2
            yield from _naming("process", processes[core], 0, core, processes[core])
        yield from _naming("thread", processes[core], thread, f"{pipe} ({ROLES[pipe]})", thread)
        # Viewers count whole nanoseconds, and would nest events that rounding made overlap.
        starts, ends = ((times[rows] * ticks).round() for times in (trace.start, trace.end))
        columns = starts / 1000, (ends - starts) / 1000, trace.site[rows], trace.gm_bytes[rows], trace.cause[rows]
        head = f'{{"pid":{processes[core]},"tid":{thread}'
        for start, length, site, size, cause in zip(*(column.tolist() for column in columns), strict=True):
            extra = (f',"gm_bytes":{size}' if size else "") + (causes[cause] if cause >= 0 else "")
            yield f'{head},"ts":{start},"dur":{length},{shared[site]}{extra}}}}}'


def _naming(kind: str, process: int, thread: int, name: str, rank: int) -> Iterator[str]:
    for key, value in (("name", name), ("sort_index", rank)):
        yield _json({"name": f"{kind}_{key}", "ph": "M", "pid": process, "tid": thread, "args": {key: value}})


def _json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))
