"""One operation of a vector stage."""

from __future__ import annotations

from dataclasses import dataclass, field

from xdsl.ir import Attribute, Operation, SSAValue

from pypto.dialects import pypto
from pypto.lowering.analysis.index_expr import ZERO, Expr
from pypto.lowering.analysis.iteration_space import Strided


@dataclass(eq=False)
class Lanes:
    """Loads, or stores, whose cells take turns in GM along `axis`."""

    axis: int
    members: list[Node | None]
    """In the order of their addresses. None stands for cells that are skipped."""


@dataclass(eq=False)
class Node:
    """`op` carried out at each position of the stage."""

    op: Operation
    element: Attribute
    operands: list[Node | SSAValue] = field(default_factory=list)
    """The SSA values among them are scalars."""
    buffer: SSAValue | None = None
    position: Strided | None = None
    """Where in `buffer` a load or a store goes, or what an iota counts."""
    axes: frozenset[int] = frozenset()
    """The axes along which its value changes."""
    level: int = 0
    """How many reductions lie before it on the longest path, its own included."""
    lanes: Lanes | None = None
    stacks_along: int | None = None
    """The axis of a concat, until that is unrolled."""

    @property
    def inputs(self) -> list[Node]:
        return [operand for operand in self.operands if isinstance(operand, Node)]

    @property
    def is_store(self) -> bool:
        return isinstance(self.op, pypto.WriteOp)

    @property
    def is_reduction(self) -> bool:
        return isinstance(self.op, pypto.ReduceOp)

    @property
    def offset(self) -> Expr:
        return self.position.offset if self.position else ZERO

    def stride(self, axis: int) -> Expr:
        return self.position.strides.get(axis, ZERO) if self.position else ZERO

    def is_contiguous_along(self, axis: int) -> bool:
        """By itself, or together with the other lanes."""
        return self.stride(axis) == 1 or (self.lanes is not None and self.lanes.axis == axis)
