"""What a profile means: what holds each kernel back, and which lines of source cost the most."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from typing import NamedTuple

from pypto.dialects.annotations import location_of
from pypto.errors import SourceLocation
from pypto.interpreter.timing import KernelProfile, Profile, Site
from pypto.target import Target

DISCLAIMER = "Estimates of a cycle model, not measurements"
ROLES = {
    "PIPE_MTE2": "load",
    "PIPE_MTE1": "L1 to L0",
    "PIPE_M": "cube",
    "PIPE_V": "vector",
    "PIPE_FIX": "from L0C",
    "PIPE_MTE3": "store",
    "PIPE_S": "scalar",
}
"""What each pipe does, in the order in which data flows."""
MEMORIES = {"mat": "L1", "left": "L0A", "right": "L0B", "acc": "L0C", "vec": "UB"}

_SATURATED = 0.7
"""The share of its time from which a resource is taken to hold a kernel back."""
_NEARLY_FULL = 0.9
_COMPUTING = ("PIPE_M", "PIPE_V")
_LONGEST_QUOTE = 200


class Line(NamedTuple):
    location: SourceLocation | None
    share: float
    """Of the program's cycles. Each kernel's are split among its lines by how long they keep pipes busy."""
    pipe: str
    """The one that it keeps busy longest."""
    instructions: int
    gm_bytes: int

    @property
    def place(self) -> str:
        return printable(f"{os.path.basename(self.location.file)}:{self.location.line}") if self.location else "unknown"

    @property
    def text(self) -> str:
        return printable(self.location.source_line()[:_LONGEST_QUOTE]) if self.location else ""


class Bottleneck(NamedTuple):
    name: str
    explanation: str


def line_of(site: Site) -> SourceLocation | None:
    location = location_of(site.op)
    return location and location._replace(column=0)


def lines_of(profile: Profile) -> list[Line]:
    """The costliest first."""
    shares: defaultdict[SourceLocation | None, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    counts, moved = Counter[SourceLocation | None](), Counter[SourceLocation | None]()
    cycles = sum(kernel.cycles for kernel in profile.kernels)
    for kernel in profile.kernels:
        busy = sum(site.cycles for site in kernel.sites)
        for site in kernel.sites:
            line = line_of(site)
            shares[line][site.pipe] += site.cycles and site.cycles / busy * kernel.cycles / cycles
            counts[line] += site.count if site.cycles else 0
            moved[line] += site.gm_bytes
    lines = [
        Line(line, sum(pipes.values()), max(pipes, key=pipes.__getitem__), counts[line], moved[line])
        for line, pipes in shares.items()
    ]
    return sorted(lines, key=lambda line: -line.share)


def bottleneck_of(profile: Profile) -> Bottleneck:
    if not profile.kernels:
        return Bottleneck("none", "Nothing was launched.")
    kernel = max(profile.kernels, key=lambda kernel: kernel.cycles)
    name, explanation = bottleneck_of_kernel(kernel, profile.target)
    launching = profile.launches * profile.target.launch_us / (profile.time_us or 1)
    if launching > 0.5:
        return Bottleneck("launching", f"It takes {launching:.0%} of the time. Next comes {name}. {explanation}")
    if len(profile.kernels) > 1:
        share = kernel.cycles / (profile.cycles or 1)
        explanation = f"{explanation} That is in {printable(kernel.name)}, which takes {share:.0%} of the cycles."
    return Bottleneck(name, explanation)


def bottleneck_of_kernel(kernel: KernelProfile, target: Target) -> Bottleneck:
    cycles = kernel.cycles or 1
    busy = {pipe: max(pipes[pipe] for pipes in kernel.pipe_cycles.values()) / cycles for pipe in ROLES}
    computing = max(busy[pipe] for pipe in _COMPUTING)
    moved = sum(site.gm_bytes for site in kernel.sites)
    # Pipes that wait for a saturated memory count as busy, so the memories are asked first.
    for memory, size, rate in (("HBM", kernel.hbm_bytes, target.gm_rate), ("L2", moved, target.l2_rate)):
        if rate and (share := size / rate / cycles) >= max(_SATURATED, computing):
            return Bottleneck(f"{memory} bandwidth", f"{amount(size)} move at {min(share, 1):.0%} of its peak rate.")
    # Once arithmetic hardly stops, a faster transfer gains little, unless it is a store that products wait for.
    pipe = max((*_COMPUTING, "PIPE_FIX") if computing >= _NEARLY_FULL else busy, key=busy.__getitem__)
    named = f"{pipe} ({ROLES[pipe]})"
    cores = sum(target.cube_cores if kind == "cube" else target.vector_cores for kind in kernel.pipe_cycles)
    idle = f" It uses only {kernel.cores} of {cores} cores." if 2 * kernel.cores <= cores else ""
    if busy[pipe] >= _SATURATED:
        return Bottleneck(named, f"It is busy {min(busy[pipe], 1):.0%} of the time on the average core.{idle}")
    reason = "pipes wait for one another, or cores have uneven work"
    return Bottleneck("waiting", f"The busiest pipe, {named}, works only {busy[pipe]:.0%} of the time: {reason}.{idle}")


def amount(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024 or unit == "GiB":
            break
        size /= 1024
    return f"{size:,.1f}".removesuffix(".0") + f" {unit}"


def counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def printable(text: str) -> str:
    """Without what a terminal would obey, or what UTF-8 cannot hold."""
    return "".join(character if character.isprintable() else " " for character in text)
