"""A profile in a screenful of plain text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator

from pypto.interpreter.timing import Profile
from pypto.views.analysis import (
    DISCLAIMER,
    ROLES,
    amount,
    bottleneck_of,
    bottleneck_of_kernel,
    counted,
    lines_of,
    printable,
)

_ROWS = 5
_WIDTH = 110


def summary(profile: Profile) -> str:
    return "\n".join(_summary(profile))


def _summary(profile: Profile) -> Iterator[str]:
    target = profile.target
    yield printable(f"{profile.name} on {target.name}. {DISCLAIMER}:")
    launches, cores = counted(profile.launches, "launch", "launches"), counted(profile.cores, "core", "cores")
    yield f"  time        {profile.cycles:,} cycles; {profile.time_us:,.1f} us with {launches} on up to {cores}"
    verdict = "{}. {}".format(*bottleneck_of(profile))
    yield textwrap.fill(verdict, _WIDTH, initial_indent="  bottleneck  ", subsequent_indent=" " * 14)
    yield f"  GM          {amount(profile.gm_bytes)} loaded and stored; {amount(profile.hbm_bytes)} to and from HBM"
    peaks = profile.peak_bytes.items()
    memories = (f"{space} {amount(size)} ({size / target.capacity(space):.0%})" for space, size in peaks if size)
    yield f"  on chip     {', '.join(memories) or 'nothing'}"

    for kind, pipes in sorted(profile.pipe_cycles.items()):
        yield f"Busy on the average {kind} core:"
        for pipe, role in ROLES.items():
            if share := min(1, pipes[pipe] / (profile.cycles or 1)):
                yield f"  {share:4.0%}  {'#' * round(20 * share):.<20}  {pipe} ({role})"
    if len(profile.kernels) > 1:
        yield "Costliest kernels:"
        kernels = sorted(profile.kernels, key=lambda kernel: -kernel.cycles)[:_ROWS]
        width = max(len(kernel.name) for kernel in kernels)
        for kernel in kernels:
            share, held = kernel.cycles / (profile.cycles or 1), bottleneck_of_kernel(kernel, target).name
            yield printable(
                f"  {share:4.0%}  {kernel.name:<{width}}  {counted(kernel.launches, 'launch', 'launches')}; {held}"
            )
    if lines := [line for line in lines_of(profile)[:_ROWS] if line.share >= 0.005]:
        yield "Costliest lines:"
        width = max(len(line.place) for line in lines)
        for line in lines:
            row = f"  {line.share:4.0%}  {line.place:<{width}}  {line.pipe:<9}  {line.text}".rstrip()
            yield row if len(row) <= _WIDTH else row[: _WIDTH - 3] + "..."
