"""Every check of the simulator, with only those values computed that the checks depend on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import IndexType, ModuleOp
from xdsl.ir import Operation, SSAValue

from pypto.dialects import pto, pypto
from pypto.dialects.elements import is_element
from pypto.errors import OutOfBoundsError, PyptoError
from pypto.interpreter.arguments import first_positions, with_copies
from pypto.interpreter.base import is_arithmetic
from pypto.interpreter.chip import NeedsValues
from pypto.interpreter.instructions import placing_operands
from pypto.interpreter.simulator import Simulator
from pypto.interpreter.slicing import READS, Flow, Slice, controls, deciding_values

_PASS_VALUES_ON = scf.YieldOp, scf.ConditionOp, func.ReturnOp, func.CallOp, pypto.LaunchOp


def _is_number(value: SSAValue) -> bool:
    return isinstance(value.type, IndexType) or is_element(value.type)


def _deciding_operands(op: Operation) -> Iterable[SSAValue]:
    """The numbers that decide what an op touches, whether it runs, or whether it fails."""
    if op.regions or isinstance(op, _PASS_VALUES_ON):
        return controls(op)
    if is_arithmetic(op):
        if isinstance(op, arith.SelectOp):
            # It passes on the poison of one side alone.
            return [op.cond]
        return op.operands[1:] if "div" in op.name or "rem" in op.name else ()
    if isinstance(op, pto.ScalarAccess):
        return [op.offset]  # type: ignore[attr-defined]
    if isinstance(op, pto.Instruction) and not isinstance(op, pto.Pop):
        return [op.operands[position] for position in placing_operands(op)]
    if isinstance(op, pypto.StoreOp | pto.ArraySet):
        return op.operands[2:] if isinstance(op, pypto.StoreOp) else op.operands[1:-1]
    return () if isinstance(op, pto.PrintOp) else filter(_is_number, op.operands)


def _deciding_reads(flow: Flow) -> Iterator[SSAValue]:
    """Those of them that come from data."""
    seen: set[SSAValue] = set()
    pending = [operand for op in flow.ops for operand in _deciding_operands(op)]
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        if (sources := flow.forwarded(value)) is not None:
            pending += sources
        elif isinstance(op := value.owner, READS):
            yield value
        elif isinstance(op, Operation):
            pending += (v for source in (op, *flow.array_sets(op)) for v in source.operands if _is_number(v))


def _steering_operands(op: Operation) -> Sequence[SSAValue]:
    """The operands whose values say where an instruction takes poison, or what it touches."""
    if isinstance(op, pto.Selection):
        return op.operands[:1]
    if isinstance(op, pto.TMrgSortOp):
        return op.reads()
    if isinstance(op, pto.TGatherOp) and op.count is not None:
        return op.operands[:2]
    return op.operands[1:2]


class Checker:
    """Races, poison and bounds follow from addresses alone, until an address or a branch follows from data.

    Masks and index tiles are computed only once a check has been found to need them: when poison reaches the
    instruction that they steer, or they place an access that could race. Whoever runs it must check the indices.
    """

    def __init__(self, module: ModuleOp):
        self._module, self._flow = module, Flow(module)
        self._wanted = list(_deciding_reads(self._flow))
        self._steered: set[Operation | SSAValue] = set()
        self._prepared: dict[tuple[int, ...], tuple[Slice, Simulator]] = {}

    def check(self, arguments: Sequence[Any], block_dim: int = 1) -> frozenset[int]:
        """Raise what a run would, leaving the arguments as they are. Gives the positions of those that it read."""
        same_as = first_positions(arguments)
        while True:
            needed, simulator = self._prepare(same_as)
            try:
                simulator.run(_protected(arguments, needed.written), block_dim=block_dim)
            except NeedsValues as need:
                # A scatter must not write values that are not computed.
                self._steered.add(need.op.indices if isinstance(need.op, pto.MScatterOp) else need.op)
                self._wanted += _steering_operands(need.op)
                self._prepared.clear()
            except PyptoError as fault:
                raise self._stray_index(arguments, block_dim, same_as) or fault from None
            else:
                return needed.read

    def _stray_index(self, arguments: Sequence[Any], block_dim: int, same_as: Sequence[int]) -> PyptoError | None:
        """A fault may only follow from an index that left its axis. A run would have named that index first."""
        if not (self._steered and (guards := self._flow.all(pypto.CheckIndicesOp))):
            return None
        needed = deciding_values(self._flow, [*self._wanted, *(v for op in guards for v in op.operands)], same_as)
        simulator = Simulator(self._module, needed.ops | self._steered | set(guards))
        try:
            simulator.run(_protected(arguments, needed.written), block_dim=block_dim)
        except OutOfBoundsError as error:
            return error
        except PyptoError:
            pass
        return None

    def _prepare(self, same_as: tuple[int, ...]) -> tuple[Slice, Simulator]:
        if same_as not in self._prepared:
            needed = Slice(frozenset(), frozenset(), frozenset())
            if self._wanted:
                needed = deciding_values(self._flow, self._wanted, same_as)
            self._prepared[same_as] = needed, Simulator(self._module, needed.ops | self._steered)
        return self._prepared[same_as]


def _protected(arguments: Sequence[Any], written: frozenset[int]) -> list[Any]:
    """The arguments, with copies to write to. A read-only array stays, so that a write to it is still refused."""
    writable = {n for n, array in enumerate(arguments) if isinstance(array, np.ndarray) and array.flags.writeable}
    return with_copies(arguments, written & writable)
