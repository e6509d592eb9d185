"""The part of a run that a view holds, by core and by pipe."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pypto.errors import ArgumentTypeError, ArgumentValueError
from pypto.interpreter.timing import PIPES, Profile, Trace
from pypto.views.analysis import ROLES


class Lane(NamedTuple):
    core: str
    pipe: str
    rows: NDArray[np.intp]
    """Of the trace, in order of time."""


class Excerpt(NamedTuple):
    trace: Trace
    lanes: list[Lane]
    """A cube core is followed by the two vector cores beside it."""
    omission: str
    """Says what was left out, if anything."""


def group_of(core: str) -> int:
    kind, number = core.split()
    return int(number) if kind == "cube" else int(number) // 2


def excerpt_of(profile: Profile, cores: Collection[str] | None, limit: int) -> Excerpt:
    """At most `limit` instructions. Cores mostly do alike, so it leaves out cores before it leaves out time."""
    if type(limit) is not int or limit < 1:
        raise ArgumentValueError(f"limit is the most instructions to save, from 1 up, not {limit!r}")
    target = profile.target
    known = [f"cube {n}" for n in range(target.cube_cores)] + [f"vector {n}" for n in range(target.vector_cores)]
    if cores is not None:
        if not isinstance(cores, Collection):
            raise ArgumentTypeError(f"cores must be a list of names such as 'vector 0', not {cores!r}")
        cores = [cores] if isinstance(cores, str) else list(cores)
        if unknown := [core for core in cores if core not in known]:
            cubes = target.cube_cores
            names = f"'cube 0' to '{known[cubes - 1]}' and 'vector 0' to '{known[-1]}'"
            raise ArgumentValueError(f"there is no core {unknown[0]!r}; the cores are {names}")
    elif sum(site.count for site in profile.sites if site.cycles) > limit:
        groups = _groups_that_fit(profile, limit)
        cores = [core for core in known if group_of(core) < groups]
    trace = profile.trace_of(cores, limit)
    omission = "" if cores is None else f"It holds only {len(trace.cores)} of the cores."
    if not trace.is_complete:
        omission += f" It holds only the first {len(trace):,} instructions."
    return Excerpt(trace, _lanes(trace), omission.strip())


def _groups_that_fit(profile: Profile, limit: int) -> int:
    each = 0.0
    for kernel in profile.kernels:
        members = sum(1 if kind == "cube" else 2 for kind in kernel.pipe_cycles)
        each += sum(site.count for site in kernel.sites if site.cycles) / max(1, kernel.cores / members)
    # The first cores take any trips that are left over.
    return max(1, int(0.9 * limit / each))


def _lanes(trace: Trace) -> list[Lane]:
    keys = trace.core * len(PIPES) + trace.pipe
    order = np.argsort(keys, kind="stable")
    found, starts = np.unique(keys[order], return_index=True)
    lanes = [
        Lane(trace.cores[key // len(PIPES)], PIPES[key % len(PIPES)].value, order[first:last])
        for key, (first, last) in zip(found.tolist(), itertools.pairwise([*starts, len(order)]), strict=True)
    ]
    return sorted(lanes, key=lambda lane: (group_of(lane.core), len(lane.core), lane.core, [*ROLES].index(lane.pipe)))
