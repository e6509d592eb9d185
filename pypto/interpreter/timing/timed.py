"""Which values decide a program's time."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.ir import Operation, SSAValue

from pypto.dialects import pto
from pypto.interpreter.slicing import READS, Flow, controls


def cuts_valid_region(op: pto.SubTile) -> bool:
    """Whether the corner decides the valid region of the part."""
    return not op.valid and None in op.result.type.valid


def _timed_operands(op: Operation) -> Iterable[SSAValue]:
    if isinstance(op, pto.Pop):
        return op.operands
    if isinstance(op, pto.Instruction):
        timed = (pto.TileBufType, pto.ViewType) if isinstance(op, pto.Move) else pto.TileBufType
        return (operand for operand in op.operands if isinstance(operand.type, timed))
    if isinstance(op, pto.DynamicFlag | pto.Semaphore | pto.SetValidShapeOp):
        return op.operands
    return controls(op)


def timed_values(flow: Flow) -> set[SSAValue]:
    """The values behind branches, loop bounds, extents, windows and flags, as far back as the reads of data."""
    found: set[SSAValue] = set()
    pending = [operand for op in flow.ops for operand in _timed_operands(op)]
    while pending:
        if (value := pending.pop()) in found:
            continue
        found.add(value)
        if (sources := flow.forwarded(value)) is not None:
            pending += sources
        elif isinstance(op := value.owner, pto.SubTile) and not cuts_valid_region(op):
            pending += [op.source, *op.valid]
        elif isinstance(op, Operation) and not isinstance(op, READS):
            pending += (operand for source in (op, *flow.array_sets(op)) for operand in source.operands)
    return found
