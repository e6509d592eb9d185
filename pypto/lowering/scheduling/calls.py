"""Inlines the calls between device functions, as a core's tiles and flags are planned for a function at a time."""

from __future__ import annotations

from dataclasses import dataclass, field

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern
from xdsl.traits import SymbolTable

from pypto.dialects import pto
from pypto.dialects.annotations import HOST, location_of
from pypto.errors import CompileError
from pypto.lowering.analysis.nesting import ancestors

SECTIONS = {pto.KernelKind.CUBE: pto.SectionCubeOp, pto.KernelKind.VECTOR: pto.SectionVectorOp}


def device_functions(module: ModuleOp) -> list[func.FuncOp]:
    """The functions that cores run, once the helpers that they call are inlined."""
    ops = list(module.walk())
    if any(isinstance(op, func.CallOp) for op in ops):
        pattern = InlineCall()
        PatternRewriteWalker(pattern).rewrite_module(module)
        named = {
            name.root_reference
            for op in module.walk()
            for name in op.properties.values()
            if isinstance(name, SymbolRefAttr)
        }
        for callee in pattern.inlined:
            if callee.sym_name not in named and pto.ENTRY not in callee.attributes:
                callee.detach()
                callee.erase()
        ops = list(module.walk())
    return [op for op in ops if isinstance(op, func.FuncOp) and op.body.blocks and HOST not in op.attributes]


@dataclass
class InlineCall(RewritePattern):
    inlined: set[func.FuncOp] = field(default_factory=set)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: func.CallOp, rewriter: PatternRewriter) -> None:
        callee = _callee(op)
        if callee is None or not _uses_tiles(callee, ()) or _only_dispatches(op):
            return
        kind, here = pto.kernel_kind_of(callee), pto.kernel_kind_of(op)
        if kind and here and kind is not here:
            return
        if len(callee.body.blocks) > 1 or (kind and not here and op.results):
            raise CompileError(f"the call of {op.callee} cannot be inlined; move its body here", location_of(op))
        mapping: dict[SSAValue, SSAValue] = dict(zip(callee.args, op.arguments, strict=True))
        *body, terminator = callee.body.block.ops
        ops = [inner.clone(mapping) for inner in body]
        if kind and not here:
            ops = [SECTIONS[kind](Region(Block(ops)))]
            ops[0].location = op.location
        rewriter.replace(op, ops, [mapping[value] for value in terminator.operands])
        self.inlined.add(callee)


def _callee(op: Operation) -> func.FuncOp | None:
    callee = SymbolTable.lookup_symbol(op, op.callee) if isinstance(op, func.CallOp) else None
    return callee if isinstance(callee, func.FuncOp) else None


def _uses_tiles(function: func.FuncOp, callers: tuple[func.FuncOp, ...]) -> bool:
    if function in callers:
        raise CompileError(f"@{function.sym_name.data} calls itself, which a core cannot do", location_of(function))
    ops = list(function.walk())
    indirect = [_uses_tiles(callee, (*callers, function)) for op in ops if (callee := _callee(op))]
    return any(indirect) or any(map(_is_tile_code, ops))


def _is_tile_code(op: Operation) -> bool:
    return isinstance(op, pto.Instruction | pto.AllocTileOp | pto.PipePair | pto.BarrierOp)


def _only_dispatches(call: func.CallOp) -> bool:
    """Whether the caller is an entry that does no more than hand each kind of core to one function."""
    caller = next(op for op in ancestors(call) if isinstance(op, func.FuncOp))
    ops = list(caller.walk())
    calls = [(op, callee) for op in ops if (callee := _callee(op)) and _uses_tiles(callee, ())]
    kinds = [pto.kernel_kind_of(callee) for _, callee in calls]
    once = None not in kinds and len(set(kinds)) == len(kinds) and all(op.parent_op() is caller for op, _ in calls)
    return once and pto.kernel_kind_of(caller) is None and not any(map(_is_tile_code, ops))
