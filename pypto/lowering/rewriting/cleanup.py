"""Dead-code removal, and the sharing and hoisting of scalars, in one linear sweep each.

xDSL's own passes do not know that a buffer which nothing reads is dead, or that our loads may not move.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import IsTerminator
from xdsl.transforms.dead_code_elimination import is_trivially_dead

from pypto.dialects import pto, pypto
from pypto.dialects.elements import size_of
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import product

_ADDRESSING = (pypto.DimOp, pypto.AliasOp, pypto.PointerOp, pto.AddPtrOp, pto.MakeTensorViewOp, pto.PartitionViewOp)
_DIVISIONS = (
    arith.DivSIOp,
    arith.DivUIOp,
    arith.RemSIOp,
    arith.RemUIOp,
    arith.FloorDivSIOp,
    arith.CeilDivSIOp,
    arith.CeilDivUIOp,
)


def tidy(function: Operation) -> None:
    erase_dead_code(function)
    _share_scalars(function.regions[0].block, {}, [])


def erase_dead_code(function: Operation) -> None:
    while _erase_dead(function.regions[0].block):
        pass


def is_scalar_work(op: Operation) -> bool:
    """Whether `op` only computes a number or an address from its operands."""
    return isinstance(op, _ADDRESSING) or op.dialect_name() == "arith"


def may_fail(op: Operation) -> bool:
    """Whether it is scalar work that has to stay behind the guards around it."""
    if isinstance(op, pypto.AliasOp):
        return not _surely_same_size(op.source, op.result)
    return isinstance(op, _DIVISIONS) and not _is_nonzero_constant(op.operands[1])


def may_fail_outside(op: Operation, values: Iterable[SSAValue]) -> bool:
    """Whether `values` come from work inside `op`, such as a division, that `op` may be there to guard."""
    pending, seen = list(values), set[Operation]()
    while pending:
        if isinstance(source := pending.pop().owner, Operation) and source not in seen and op.is_ancestor(source):
            seen.add(source)
            pending += source.operands
    return any(map(may_fail, seen))


def _erase_dead(block: Block) -> bool:
    """Sweep backwards. Says whether a write went, since that can leave later ops dead."""
    again = False
    for op in list(reversed(block.ops)):
        if op.parent is None:
            continue
        for region in op.regions:
            for nested in region.blocks:
                again |= _erase_dead(nested)
        if isinstance(op, pypto.AllocOp):
            users = list(_users(op.result))
            if all(isinstance(user, pypto.WriteOp | pypto.AliasOp) for user in users):
                again |= bool(users)
                for user in (*users, op):
                    Rewriter.erase_op(user)
        elif _is_dead(op):
            Rewriter.erase_op(op)
    return again


def _users(buffer: SSAValue) -> Iterator[Operation]:
    """The ops on a buffer and on its aliases, each alias after its own users."""
    for use in buffer.uses:
        if isinstance(use.operation, pypto.AliasOp):
            yield from _users(use.operation.result)
        yield use.operation


def _is_dead(op: Operation) -> bool:
    if any(result.first_use is not None for result in op.results):
        return False
    if isinstance(op, scf.ForOp | scf.IfOp):
        firsts = (block.first_op for region in op.regions for block in region.blocks)
        return all(first is None or first.has_trait(IsTerminator) for first in firsts)
    return bool(op.results) and (is_scalar_work(op) or is_trivially_dead(op))


_Scope = tuple[Block, Operation, dict[Hashable, Operation]]
"""An enclosing block, the op in it that we are inside, and the scalars that it has so far."""


def _share_scalars(block: Block, known: dict[Hashable, Operation], outer: list[_Scope]) -> None:
    for op in list(block.ops):
        for region in op.regions:
            for nested in region.blocks:
                _share_scalars(nested, {}, [*outer, (block, op, known)])
        if not is_scalar_work(op):
            continue
        key = _key(op)
        if twin := known.get(key) or next((scope[2][key] for scope in outer if key in scope[2]), None):
            for result, shared in zip(op.results, twin.results, strict=True):
                result.replace_all_uses_with(shared)
            Rewriter.erase_op(op)
        elif (home := _outermost_home(op, block, outer)) is None:
            known[key] = op
        else:
            op.detach()
            Rewriter.insert_op(op, InsertPoint.before(home[1]))
            home[2][key] = op


def _key(op: Operation) -> Hashable:
    # Printed, because 0.0 and -0.0 are equal as floats.
    constant = repr(op.value.value.data) if isinstance(op, arith.ConstantOp) and hasattr(op.value, "value") else None
    return (type(op), *op.operands, *op.result_types, *op.properties.items(), *op.attributes.items(), constant)


def _outermost_home(op: Operation, block: Block, outer: list[_Scope]) -> _Scope | None:
    """The outermost scope in which `op`'s operands exist and it cannot fail."""
    if may_fail(op):
        return None
    homes = {value.owner if isinstance(value.owner, Block) else value.owner.parent for value in op.operands}
    home = None
    for scope in reversed(outer):
        if block in homes or (isinstance(op, pto.PartitionViewOp) and not isinstance(scope[1], scf.ForOp)):
            break
        home, block = scope, scope[0]
    return home


def _surely_same_size(*buffers: SSAValue) -> bool:
    indices = IndexAnalysis()
    return len({product(indices.extents(buffer)) * size_of(pypto.element_type(buffer)) for buffer in buffers}) == 1


def _is_nonzero_constant(value: SSAValue) -> bool:
    op = value.owner
    return isinstance(op, arith.ConstantOp) and isinstance(op.value, IntegerAttr) and op.value.value.data != 0
