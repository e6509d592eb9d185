"""A stage while it is being planned."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from pypto.dialects import pypto
from pypto.lowering.analysis.iteration_space import IterationSpace, Placement, Strided

_MAX_OPS = 2000
_MAX_ACCESSES = 24
"""Every load and store has tiles of its own, so more of them would leave the tiles too small."""


@dataclass(eq=False)
class Stage:
    anchor: Operation
    """The last of its ops, where the stage will stand."""
    space: IterationSpace
    members: list[Operation] = field(default_factory=list)
    """From last to first."""
    stores: dict[Operation, Strided] = field(default_factory=dict)
    """Where each tile of the members that are plain assembles goes."""
    producers: set[Operation] = field(default_factory=set)
    """What its writes are computed from. It is empty when no other write may join."""
    substitutes: dict[Operation, SSAValue] = field(default_factory=dict)
    """The members that are views of a value that an earlier stage stored, and that value."""
    accesses: int = 0

    def add(self, op: Operation) -> None:
        self.members.append(op)
        self.accesses += isinstance(op, pypto.ViewOp | pypto.WriteOp)

    @property
    def is_full(self) -> bool:
        return len(self.members) >= _MAX_OPS or self.accesses >= _MAX_ACCESSES


class Demand(NamedTuple):
    """A stage wants a value's tiles at `placement`, or with None wants it as a window of GM."""

    stage: Stage
    placement: Placement | None
