"""Short searches back through the ops that compute a value."""

from __future__ import annotations

from collections import deque

from xdsl.ir import Operation, SSAValue

from pypto.dialects import pypto
from pypto.lowering.analysis.window import layout_source

_SEARCHED_OPS = 256
_RECOMPUTED_OPS = 4


def producers_of(value: SSAValue) -> set[Operation]:
    """The nearest ops that `value` could be fused with."""
    found: set[Operation] = set()
    pending = deque([value])
    while pending and len(found) < _SEARCHED_OPS:
        op = pending.popleft().owner
        if isinstance(op, pypto.MatmulOp) and layout_source(value)[0] is op.result:
            return set()
        if isinstance(op, pypto.TensorOp) and op not in found:
            found.add(op)
            pending += filter(pypto.is_tensor, () if isinstance(op, pypto.MatmulOp) else op.operands)
    return found


def is_cheap(value: SSAValue) -> bool:
    """Whether computing `value` again costs less than storing it."""
    ops = loads = 0
    pending = [value]
    while pending and ops <= _RECOMPUTED_OPS and loads <= 1:
        source, chain = layout_source(pending.pop())
        op = source.owner
        if any(isinstance(layout, pypto.BroadcastOp) for layout in chain):
            # What is broadcast is small, so it costs little to load again, or to store.
            continue
        if isinstance(op, pypto.ElementwiseOp):
            ops += 1
            pending += dict.fromkeys(filter(pypto.is_tensor, op.operands))
        elif not isinstance(op, pypto.ViewOp | pypto.FullOp | pypto.IotaOp):
            return False
        loads += isinstance(op, pypto.ViewOp)
    return ops <= _RECOMPUTED_OPS and loads <= 1
