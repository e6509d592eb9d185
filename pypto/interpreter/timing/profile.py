"""What the cycle model estimates for one run. Nothing here is measured on a device."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from xdsl.ir import Operation

from pypto.interpreter.timing.trace import Trace
from pypto.target import Target

PipeCycles = Mapping[str, Mapping[str, float]]
"""For "cube" and "vector", each pipe's busy cycles, as the mean over the cores of that kind that a launch used."""


@dataclass(frozen=True)
class Site:
    """An op that ran, summed over all cores and all its runs."""

    op: Operation = field(compare=False, repr=False)
    name: str
    pipe: str
    count: int
    cycles: float
    """For which it kept its pipe busy."""
    gm_bytes: int
    macs: int
    vector_ops: int


@dataclass(frozen=True)
class KernelProfile:
    """A device function, summed over its launches."""

    name: str
    launches: int
    cycles: float
    cores: int
    hbm_bytes: int
    pipe_cycles: PipeCycles
    sites: tuple[Site, ...] = field(repr=False)


@dataclass(frozen=True)
class Profile:
    cycles: int
    """The whole program, without the cost of launching."""
    time_us: float
    """The whole program, with the cost of launching."""
    gm_bytes: int
    """Loaded plus stored."""
    peak_bytes: Mapping[str, int]
    """For each on-chip memory, the end of the highest tile."""
    utilization: Mapping[str, float]
    """Each pipe's busy share of the cycles, from 0 to 1, on the core that finishes each launch last."""
    cores: int
    """The most cores that one launch used."""
    launches: int
    name: str
    hbm_bytes: int
    """Fetched into L2, or written back from it."""
    macs: int
    """The cube's multiply-adds."""
    vector_ops: int
    """The elements that vector instructions went over."""
    values_read: frozenset[int]
    """The positions of the arrays whose contents decided anything. Of the others, only the shape counts."""
    pipe_cycles: PipeCycles = field(repr=False)
    kernels: tuple[KernelProfile, ...] = field(repr=False)
    sites: tuple[Site, ...] = field(repr=False)
    """Those of all the kernels, in turn."""
    target: Target = field(repr=False)
    _retrace: Callable[[Collection[str] | None, int | None], Trace] = field(repr=False, compare=False)

    @cached_property
    def trace(self) -> Trace:
        """Every instruction that ran. Asking for it runs the model again."""
        return self.trace_of()

    def trace_of(self, cores: Collection[str] | None = None, limit: int | None = None) -> Trace:
        """The trace of some cores, such as "cube 0" and "vector 5"; with a limit, of at most that many instructions.

        Those are then the earliest, as the trace ends at the same time on all its cores.
        """
        return self._retrace(cores, limit)
