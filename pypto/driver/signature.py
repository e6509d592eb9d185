"""What a program's entry function takes, and which of those buffers it may write."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue, Use
from xdsl.traits import IsTerminator, MemoryEffectKind, SymbolTable, get_effects

from pypto.backend.preparation import launchable
from pypto.dialects import pto, pypto
from pypto.dialects.annotations import argument_names
from pypto.interpreter import entry_of

_GM_TYPES = (MemRefType, pto.PtrType, pto.ViewType)


class Parameter(NamedTuple):
    name: str
    values: Sequence[SSAValue]
    """The argument that stands for it in each entry function."""
    is_written: bool

    @property
    def type(self) -> Attribute:
        return self.values[0].type

    @property
    def is_array(self) -> bool:
        return isinstance(self.type, _GM_TYPES)


def parameters_of(module: ModuleOp) -> list[Parameter]:
    # A cube function and a vector function that are launched together share their arguments.
    entry = entry_of(module)
    functions = [entry, *(f for f in launchable(module) if f is not entry and f.function_type == entry.function_type)]
    return [
        Parameter(name, values, isinstance(values[0].type, _GM_TYPES) and any(map(_may_be_written, values)))
        for name, *values in zip(argument_names(entry), *(function.args for function in functions), strict=True)
    ]


def _may_be_written(buffer: SSAValue) -> bool:
    seen, pending = {buffer}, [buffer]
    while pending:
        value = pending.pop()
        for use in value.uses:
            if _writes(use.operation, value):
                return True
            fresh = {other for other in _other_names(use) if isinstance(other.type, _GM_TYPES)} - seen
            seen |= fresh
            pending += fresh
    return False


def _writes(op: Operation, value: SSAValue) -> bool:
    if isinstance(op, pto.Instruction):
        return value in op.writes()
    if op.regions or op.has_trait(IsTerminator) or isinstance(op, pypto.LaunchOp | func.CallOp | pto.SetFftsOp):
        return False
    effects = get_effects(op)
    return effects is None or any(effect.kind is MemoryEffectKind.WRITE for effect in effects)


def _other_names(use: Use) -> Iterator[SSAValue]:
    """The values that may stand for the same memory as the one used."""
    op, parent = use.operation, use.operation.parent_op()
    if isinstance(op, pypto.LaunchOp | func.CallOp):
        callee = SymbolTable.lookup_symbol(op, op.callee)
        if isinstance(callee, func.FuncOp) and callee.body.blocks:
            yield callee.args[use.index - len(op.operands)]
        yield from op.results
    elif op.regions or (isinstance(op, scf.YieldOp | scf.ConditionOp) and parent is not None):
        # Carried values come last in every list that holds them, so they are matched from the end.
        owner = op if op.regions or parent is None else parent
        lists = (owner.results, *(block.args for region in owner.regions for block in region.blocks))
        back = len(op.operands) - use.index
        yield from (values[-back] for values in lists if len(values) >= back)
    else:
        yield from op.results
