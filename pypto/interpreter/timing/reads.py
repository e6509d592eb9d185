"""The values from data that decide a run's time, found by simulating only the ops that they come from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache, partial
from typing import Any

from xdsl.dialects import arith, func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from pypto.dialects import pypto
from pypto.interpreter.arguments import first_positions, with_copies
from pypto.interpreter.base import PreparedInterpreter, Runner
from pypto.interpreter.machine import Machine
from pypto.interpreter.poison import Poison
from pypto.interpreter.slicing import READS, Flow, Slice, deciding_values

Log = Mapping[tuple[int, int] | None, Sequence[Any]]
"""The values in the order of their reading, for each block and member of its group; under None, the host's."""


class _PartialInterpreter(PreparedInterpreter):
    """Runs only some ops, and passes what some of those give through `note`."""

    def __init__(self, ops: Collection[Operation], noted: Collection[Operation], note: Runner, *args: Any):
        super().__init__(*args)
        self._ops, self._noted, self._note = ops, noted, note

    def prepare_op(self, op: Operation) -> Runner:
        if op not in self._ops and not isinstance(op, arith.ConstantOp):
            nothing = (None,) * len(op.results) if len(op.results) > 1 else None
            return lambda *args: nothing
        run = super().prepare_op(op)
        return (lambda *args: self._note(op, run(*args))) if op in self._noted else run


class Reader:
    def __init__(self, module: ModuleOp, entries: Sequence[func.FuncOp], flow: Flow, timed: Collection[SSAValue]):
        self._reads = {op: op.result for op in flow.ops if isinstance(op, READS) and op.result in timed}
        self._slice = cache(partial(deciding_values, flow, list(self._reads.values())))
        self._machines: dict[Slice, Machine] = {}
        self._module, self._entries = module, entries

    def preserved(self, arguments: Sequence[Any]) -> Sequence[Any]:
        """The arguments, with a copy of each whose contents matter."""
        return with_copies(arguments, self._slice(first_positions(arguments)).read) if self._reads else arguments

    def read(self, arguments: Sequence[Any], blocks: int) -> tuple[Log, frozenset[int]]:
        """Also gives the positions of the arguments that it looked at."""
        if not self._reads:
            return {}, frozenset()
        part = self._slice(first_positions(arguments))
        if part not in self._machines:
            interpreter = partial(_PartialInterpreter, part.ops, self._reads, self._note)
            self._machines[part] = Machine(self._module, self._entries, new_interpreter=interpreter)
        self._machine = self._machines[part]
        self._log: defaultdict[tuple[int, int] | None, list[Any]] = defaultdict(list)
        self._machine.run(with_copies(arguments, part.written), blocks)
        return self._log, part.read

    def _note(self, op: Operation, value: Any) -> Any:
        chip = self._machine.chip
        place = None if isinstance(op, pypto.LoadOp) else (chip.core.block, chip.core.member)
        self._log[place].append(0 if isinstance(value, Poison) else value)
        return value
