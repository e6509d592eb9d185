"""The pieces of work in one block of a mixed launch, and the buffers through which they depend on each other."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from xdsl.ir import Block, Operation, SSAValue

from pypto.dialects import pypto
from pypto.lowering.analysis.accesses import root_of
from pypto.lowering.analysis.functions import runs_on_cube, stages_in


@dataclass
class Traffic:
    """The buffers that one kind of core touches."""

    read: set[SSAValue] = field(default_factory=set)
    written: set[SSAValue] = field(default_factory=set)

    def conflicts(self, other: Traffic) -> set[SSAValue]:
        return self.written & (other.read | other.written) | self.read & other.written


@dataclass(eq=False)
class Step:
    """A stage, or a loop or branch that holds some."""

    op: Operation
    sides: Mapping[bool, Traffic]
    """By whether it is the cube's."""
    lag: int = 0
    """How many trips of its loop it is behind."""

    @staticmethod
    def of(op: Operation, lag: int = 0) -> Step:
        sides: dict[bool, Traffic] = defaultdict(Traffic)
        for stage in stages_in(op):
            traffic = sides[runs_on_cube(stage)]
            for access in stage.body.block.ops:
                if isinstance(access, pypto.WriteOp):
                    traffic.written.add(root_of(access.buffer))
                elif isinstance(access, pypto.ViewOp | pypto.TakeOp):
                    traffic.read.add(root_of(access.buffer))
        return Step(op, dict(sides), lag)

    @property
    def buffers(self) -> set[SSAValue]:
        return {buffer for traffic in self.sides.values() for buffer in traffic.read | traffic.written}

    @property
    def on_cube(self) -> bool:
        return True in self.sides

    @property
    def is_mixed(self) -> bool:
        return len(self.sides) == 2


def steps_in(block: Block) -> list[Step]:
    return [step for op in block.ops if op.regions and (step := Step.of(op)).sides]


@dataclass
class Schedule:
    """A block's steps in the order in which one core would run them all."""

    steps: list[Step]
    periods: Mapping[SSAValue, int] | None = None
    """In a loop: for each buffer whose cells later trips use again, after how many trips."""
