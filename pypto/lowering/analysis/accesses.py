"""Which boxes of which buffers the tensor-level ops read and write, and when those can meet."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import MemRefType, StringAttr
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import NAME, SET_FIRST, argument_names
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import ONE, ZERO, Expr

_READS = (pypto.ViewOp, pypto.LoadOp, pypto.TakeOp)
_OPAQUE = (pypto.LaunchOp, func.CallOp, pto.Instruction)
"""These are taken to write all of each buffer that they are given."""


def root_of(buffer: SSAValue) -> SSAValue:
    """The argument or allocation whose bytes `buffer` names."""
    while isinstance(alias := buffer.owner, pypto.AliasOp):
        buffer = alias.source
    return buffer


def base_of(buffer: SSAValue) -> SSAValue:
    """The earliest name for `buffer`'s bytes that has its element type, so that aliases share a pointer."""
    base = buffer
    while isinstance(alias := buffer.owner, pypto.AliasOp):
        buffer = alias.source
        base = buffer if pypto.element_type(buffer) == pypto.element_type(base) else base
    return base


def buffers_behind(operands: Iterable[SSAValue]) -> Iterator[SSAValue]:
    """The GM buffers behind those operands that are not tiles or numbers."""
    for value in operands:
        while isinstance(op := value.owner, pto.PartitionViewOp | pto.MakeTensorViewOp | pto.AddPtrOp):
            value = op.operands[0]
        if isinstance(op, pypto.PointerOp):
            yield op.buffer
        elif isinstance(value.type, MemRefType):
            yield value


def name_of(buffer: SSAValue) -> str:
    """What the user calls a buffer."""
    root = root_of(buffer)
    if isinstance(root, BlockArgument) and isinstance(function := root.block.parent_op(), func.FuncOp):
        return argument_names(function)[root.index]
    name = root.op.attributes.get(NAME) if isinstance(root, OpResult) else None
    return name.data if isinstance(name, StringAttr) else root.name_hint or "workspace"


@dataclass(frozen=True)
class Access:
    op: Operation
    buffer: SSAValue
    shape: tuple[Expr, ...]
    offsets: tuple[Expr, ...]
    extents: tuple[Expr, ...]

    @property
    def root(self) -> SSAValue:
        return root_of(self.buffer)

    @property
    def writes(self) -> bool:
        return not isinstance(self.op, _READS)

    def shares_axes_with(self, other: Access) -> bool:
        """Whether the two boxes are measured in the same coordinates."""
        return self.shape == other.shape and base_of(self.buffer) is base_of(other.buffer)

    def may_overlap(self, other: Access) -> bool:
        if self.root is not other.root:
            return False
        return not self.shares_axes_with(other) or not any(
            b.surely_at_least(a + m) or a.surely_at_least(b + n)
            for a, m, b, n in zip(self.offsets, self.extents, other.offsets, other.extents, strict=True)
        )

    def covers(self, other: Access) -> bool:
        return self.shares_axes_with(other) and all(
            b.surely_at_least(a) and (a + m).surely_at_least(b + n)
            for a, m, b, n in zip(self.offsets, self.extents, other.offsets, other.extents, strict=True)
        )


def access_of(op: Operation, indices: IndexAnalysis) -> Access | None:
    """The box that `op` itself touches. One that indices from data choose is taken to be the whole buffer."""
    if not isinstance(op, (*_READS, pypto.WriteOp)):
        return None
    shape = indices.extents(op.buffer)
    if isinstance(op, pypto.ViewOp | pypto.AssembleOp):
        tensor = op.result if isinstance(op, pypto.ViewOp) else op.source
        return Access(op, op.buffer, shape, indices.exprs(op.offsets), indices.extents(tensor))
    if isinstance(op, pypto.LoadOp | pypto.StoreOp):
        return Access(op, op.buffer, shape, indices.exprs(op.offsets), (ONE,) * len(shape))
    return _whole(op, op.buffer, indices)


def _whole(op: Operation, buffer: SSAValue, indices: IndexAnalysis) -> Access:
    shape = indices.extents(buffer)
    return Access(op, buffer, shape, (ZERO,) * len(shape), shape)


def _own_accesses(op: Operation, indices: IndexAnalysis) -> list[Access]:
    if (access := access_of(op, indices)) is not None:
        return [access]
    return [_whole(op, buffer, indices) for buffer in buffers_behind(op.operands)] if isinstance(op, _OPAQUE) else []


def accesses_within(op: Operation, indices: IndexAnalysis) -> Iterator[Access]:
    return (access for nested in op.walk() for access in _own_accesses(nested, indices))


def is_set_first(alloc: pypto.AllocOp, accesses: Sequence[Access]) -> bool:
    """Whether all that is read of a buffer is surely written before. The compiler's own buffers have no name."""
    if NAME not in alloc.attributes or SET_FIRST in alloc.attributes or not accesses:
        return True
    first, outer = accesses[0], accesses[0].op.parent_op()
    while outer is not None and not outer.is_ancestor(alloc):
        if isinstance(outer, scf.ForOp | scf.IfOp):
            return False
        outer = outer.parent_op()
    return first.writes and all(access.writes or first.covers(access) for access in accesses)


class AccessOrder:
    """A function's accesses in program order, as they stood when this was made."""

    def __init__(self, function: Operation, indices: IndexAnalysis):
        self._start: dict[Operation, int] = {}
        self._end: dict[Operation, int] = {}
        self._accesses: dict[tuple[SSAValue, bool], list[Access]] = defaultdict(list)
        for position, op in enumerate(function.walk()):
            self._start[op] = self._end[op] = position
            for access in _own_accesses(op, indices):
                self._accesses[access.root, access.writes].append(access)
        for op in reversed(self._start):
            if (parent := op.parent_op()) in self._end:
                self._end[parent] = max(self._end[parent], self._end[op])

    def place(self, ops: Iterable[Operation], beside: Operation) -> None:
        """Give new ops the position of their neighbour. Their own accesses are not recorded."""
        for op in ops:
            self._start[op] = self._end[op] = self._start[beside]

    def position(self, op: Operation) -> int:
        return self._start[op]

    def precedes(self, first: Operation, second: Operation) -> bool:
        return self._start[first] < self._start[second]

    def conflicts(self, access: Access, destination: Operation) -> Iterator[Access]:
        """The accesses that `access` could not swap with on its way down to just after `destination`."""
        last = self._start[destination]
        enclosing = destination.parent_op()
        while enclosing is not None and not enclosing.is_ancestor(access.op):
            # Inside a loop, what follows the destination also runs before it.
            last = self._end[enclosing] if isinstance(enclosing, scf.ForOp | scf.WhileOp) else last
            enclosing = enclosing.parent_op()
        for writes in (True, False) if access.writes else (True,):
            others = self._accesses[access.root, writes]
            begin = bisect_left(others, self._start[access.op] + 1, key=self._position)
            end = bisect_right(others, last, key=self._position)
            yield from (other for other in others[begin:end] if access.may_overlap(other))

    def _position(self, access: Access) -> int:
        return self._start[access.op]
