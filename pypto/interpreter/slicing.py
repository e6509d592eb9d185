"""Where the values of a module come from, and which ops it takes to compute some of them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import BlockArgument, Operation, OpResult, Region, SSAValue

from pypto.dialects import pto, pypto

READS = pto.ScalarRead, pypto.LoadOp
"""The ops by which data becomes a scalar."""
_Op = TypeVar("_Op", bound=Operation)
_IN_GM = MemRefType, pto.PtrType, pto.ViewType
_ORDERING = (
    pto.PipePair,
    pto.BarrierOp,
    pto.BufferToken,
    pto.Semaphore,
    pto.SyncAllOp,
    pto.InitializePipe,
    pto.QueueOp,
    pto.SetValidShapeOp,
)


def _yielded(region: Region, position: int) -> SSAValue:
    assert region.block.last_op is not None
    return region.block.last_op.operands[position]


def controls(op: Operation) -> Sequence[SSAValue]:
    """The operands that decide whether, and how often, the regions or the callee of an op run."""
    if isinstance(op, scf.ForOp):
        return op.operands[:3]
    if isinstance(op, scf.WhileOp):
        return [_yielded(op.before_region, 0)]
    return op.operands[:1] if op.regions or isinstance(op, pypto.LaunchOp) else ()


class Flow:
    """Where the values of a module come from."""

    def __init__(self, module: ModuleOp):
        self.ops = list(module.walk())
        self.functions = {op.sym_name.data: op for op in self.ops if isinstance(op, func.FuncOp)}
        self.callers: defaultdict[Operation | None, list[Operation]] = defaultdict(list)
        for op in self.ops:
            if isinstance(op, func.CallOp | pypto.LaunchOp):
                self.callers[self.functions[op.callee.string_value()]].append(op)
        self._by_type: dict[type[Operation], list[Any]] = {}

    def all(self, kind: type[_Op]) -> list[_Op]:
        if kind not in self._by_type:
            self._by_type[kind] = [op for op in self.ops if isinstance(op, kind)]
        return self._by_type[kind]

    def forwarded(self, value: SSAValue) -> Sequence[SSAValue] | None:
        """The values that control flow may pass on as this one; None if an op computes it."""
        if isinstance(value, BlockArgument):
            op, position = value.block.parent_op(), value.index
            if isinstance(op, scf.ForOp):
                return [op.iter_args[position - 1], _yielded(op.body, position - 1)] if position else ()
            if isinstance(op, scf.WhileOp) and value.block is op.after_region.block:
                return [_yielded(op.before_region, position + 1)]
            if isinstance(op, scf.WhileOp):
                return [op.operands[position], _yielded(op.after_region, position)]
            return [call.operands[position + isinstance(call, pypto.LaunchOp)] for call in self.callers[op]]
        assert isinstance(value, OpResult)
        op, position = value.op, value.index
        if isinstance(op, scf.ForOp):
            return [op.body.block.args[position + 1]]
        if isinstance(op, scf.WhileOp):
            return [op.after_region.block.args[position]]
        regions = self.functions[op.callee.string_value()].regions if isinstance(op, func.CallOp) else op.regions
        return [_yielded(region, position) for region in regions if region.blocks] if regions else None

    def array_sets(self, op: Operation) -> Sequence[Operation]:
        """The writes that an op may read from a local array."""
        return self.all(pto.ArraySet) if isinstance(op, pto.ArrayGet) else ()

    def roots(self, memory: SSAValue) -> set[SSAValue]:
        """The parameters of entry functions and the declarations that a tile, pointer or view may lie in."""
        seen, roots, pending = {memory}, set(), [memory]
        while pending:
            sources = self.forwarded(value := pending.pop())
            if sources is None:
                assert isinstance(value, OpResult)
                sources = [v for v in value.op.operands if isinstance(v.type, (*_IN_GM, pto.TileBufType))]
            if not sources:
                roots.add(value)
            pending += (source for source in sources if source not in seen)
            seen.update(sources)
        return roots


class Slice(NamedTuple):
    ops: frozenset[Operation]
    """With all that it takes to run them: the loops and launches around them, their tiles, and their flags."""
    read: frozenset[int]
    """The positions of the arguments whose contents they use."""
    written: frozenset[int]


class _Place(NamedTuple):
    """Bytes of a buffer in GM, or of one kernel's on-chip memory."""

    memory: Hashable
    start: float = 0
    end: float = math.inf


def deciding_values(flow: Flow, wanted: Iterable[SSAValue], same_as: Sequence[int] = ()) -> Slice:
    """The ops that must compute for the `wanted` scalars, and the contents of the `wanted` tiles, to be right.

    `same_as` gives, for each argument, the first position at which its array is passed. Order is ignored: whatever
    writes to bytes that are needed is needed.
    """
    return _Slicer(flow, same_as).slice(wanted)


class _Slicer:
    def __init__(self, flow: Flow, same_as: Sequence[int]):
        self._flow, self._same_as = flow, dict(enumerate(same_as))
        self._one_kernel = not flow.all(pypto.LaunchOp) or bool(flow.all(func.CallOp))
        """Whether functions may share on-chip memory."""
        self._writers: defaultdict[Hashable, list[tuple[_Place, Operation]]] = defaultdict(list)
        self._ordering: defaultdict[Hashable, list[Operation]] = defaultdict(list)
        for op in flow.ops:
            for place in self._places(self._written_by(op)):
                self._writers[place.memory].append((place, op))
            if isinstance(op, _ORDERING) or (isinstance(op, pto.Instruction) and op.unit_flag):
                self._ordering[self._kernel_of(op)].append(op)
        self._seen: set[Operation | SSAValue | _Place] = set()

    def slice(self, wanted: Iterable[SSAValue]) -> Slice:
        pending: list[Operation | SSAValue | _Place] = [*wanted]
        pending += self._places([v for v in pending if isinstance(v, SSAValue) and isinstance(v.type, pto.TileBufType)])
        while pending:
            if (item := pending.pop()) not in self._seen:
                self._seen.add(item)
                pending += self._needs(item)
        ops = frozenset(item for item in self._seen if isinstance(item, Operation))
        read = (item for item in self._seen if isinstance(item, _Place))
        written = self._places(memory for op in ops for memory in self._written_by(op))
        return Slice(ops, self._positions(read), self._positions(written))

    def _needs(self, item: Operation | SSAValue | _Place) -> Iterator[Operation | SSAValue | _Place]:
        if isinstance(item, _Place):
            yield from (op for at, op in self._writers[item.memory] if at.start < item.end and item.start < at.end)
        elif isinstance(item, SSAValue):
            yield from self._flow.forwarded(item) or ()
            if isinstance(item, OpResult):
                yield item.op
        else:
            yield from self._needs_of_op(item)

    def _needs_of_op(self, op: Operation) -> Iterator[Operation | SSAValue | _Place]:
        if (parent := op.parent_op()) is not None:
            yield parent
        yield from self._flow.callers.get(op, ())
        yield from self._flow.array_sets(op)
        yield from controls(op)
        if isinstance(op, pypto.LaunchOp):
            yield from (operand for operand in op.operands if isinstance(operand.type, _IN_GM))
        elif not op.regions and not isinstance(op, func.CallOp):
            yield from op.operands
        if isinstance(op, pypto.LoadOp):
            yield from self._places(op.operands[:1])
        elif isinstance(op, pto.Instruction):
            yield from self._places(op.reads())
            if not isinstance(op, pto.LoadScalarOp):
                yield from self._ordering.pop(self._kernel_of(op), ())

    def _written_by(self, op: Operation) -> Sequence[SSAValue]:
        return op.writes() if isinstance(op, pto.Instruction) else [op.buffer] if isinstance(op, pypto.StoreOp) else ()

    def _kernel_of(self, op: Operation | None) -> Hashable:
        while op is not None and (self._one_kernel or not isinstance(op, func.FuncOp)):
            op = op.parent_op()
        return op

    def _places(self, memories: Iterable[SSAValue]) -> Iterator[_Place]:
        for root in (root for memory in memories for root in self._flow.roots(memory)):
            if isinstance(root, BlockArgument):
                yield _Place(self._same_as.get(root.index, root.index))
            elif isinstance(root, OpResult) and isinstance(root.type, pto.TileBufType):
                memory, address = (self._kernel_of(root.op), root.type.space), getattr(root.op, "addr", None)
                start = None if address is None else pto.constant_of(address)
                yield _Place(memory) if start is None else _Place(memory, start, start + root.type.size_bytes)
            else:
                yield _Place(root)

    def _positions(self, places: Iterable[_Place]) -> frozenset[int]:
        firsts = {place.memory for place in places if isinstance(place.memory, int)}
        return frozenset(firsts | {position for position, first in self._same_as.items() if first in firsts})
