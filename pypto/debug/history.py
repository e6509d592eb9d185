"""Remembers which write each cell of memory came from, and what chosen variables held."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Attribute, Operation

from pypto.debug.shadow import Policy, widened
from pypto.dialects import pypto
from pypto.dialects.annotations import NAME
from pypto.dialects.pypto.probe import ProbeOp
from pypto.driver.arguments import Array
from pypto.interpreter.buffer import Allocation, Buffer
from pypto.interpreter.tensor.values import Tensor
from pypto.lowering.analysis.accesses import name_of


class Moment(NamedTuple):
    op: Operation
    iteration: tuple[int, ...]


class Binding(NamedTuple):
    """What an assignment gave a variable, or what a tensor that is written in pieces came to hold."""

    name: str
    at: Moment
    element: Attribute
    values: Array
    times: Array
    """When each cell got its value, as a count of `moments`. 0 if it never did."""
    moments: Sequence[Moment]

    @property
    def written(self) -> Array:
        return self.times > 0

    def first_writer(self, cells: Array) -> tuple[int, Moment]:
        time = int(self.times[cells].min())
        return time, self.moments[time - 1]


class History(Policy):
    def __init__(self, names: Collection[str] = ()):
        self._names = names
        self._moments: list[Moment] = []
        self._writers: dict[Allocation, Array] = {}
        self._assigned: list[Binding] = []
        self._declared: list[Binding] = []

    def _now(self, op: Operation) -> int:
        self._moments.append(Moment(op, tuple(self.iteration)))
        return len(self._moments)

    def moment(self, time: int) -> Moment:
        return self._moments[time - 1]

    def allocate(self, op: pypto.AllocOp, element: Attribute, buffer: Buffer) -> None:
        if NAME in op.attributes and (name := name_of(op.result)) in self._names:
            at = self.moment(self._now(op))
            self._declared.append(Binding(name, at, element, buffer.array, self.writers(buffer), self._moments))

    def write(self, op: pypto.WriteOp, buffer: Buffer, cells: Any) -> None:
        self.writers(buffer)[cells] = self._now(op)

    def writers(self, buffer: Buffer) -> Array:
        """For each cell, the time of the last write to it, or 0."""
        known = self._writers.get(buffer.allocation)
        if known is None or known.size != buffer.array.size:
            # Under another dtype, the cells of earlier writes cannot be told apart.
            earlier = 0 if known is None else known.max(initial=0)
            known = self._writers[buffer.allocation] = np.full(buffer.array.size, earlier, np.int32)
        return known.reshape(buffer.array.shape)

    def name(self, op: ProbeOp, value: Tensor) -> None:
        if (name := op.text[0]) in self._names:
            time, element = self._now(op), pypto.element_type(op.values[0])
            times = np.broadcast_to(time, value.shape)
            self._assigned.append(
                Binding(name, self.moment(time), element, widened(value.values), times, self._moments)
            )

    def bindings(self) -> list[Binding]:
        """A tensor that is written after its last assignment counts with its final contents."""
        found = []
        for name in self._names:
            assigned, declared = ([b for b in group if b.name == name] for group in (self._assigned, self._declared))
            last_assigned, last_written = (
                max((b.times.max(initial=0) for b in g), default=0) for g in (assigned, declared)
            )
            is_carried = len({binding.at.op for binding in assigned}) > 1
            found += declared if last_written > last_assigned and not is_carried else assigned
        return found
