"""`pypto-outline`: makes a function of each `pypto.device`, and a launch in its place."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count

from xdsl.context import Context
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr, UnitAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import ARGUMENT_NAMES, HOST
from pypto.lowering.analysis.accesses import name_of
from pypto.lowering.analysis.functions import host_functions, needs_cube
from pypto.lowering.rewriting.cleanup import erase_dead_code

_REPEATED_ON_DEVICE = (arith.ConstantOp, pto.AddPtrOp, pto.MakeTensorViewOp, pto.PartitionViewOp, pto.CoreQuery)


@dataclass
class OutlineDevice(RewritePattern):
    host: func.FuncOp
    symbols: set[str]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.DeviceOp, rewriter: PatternRewriter, /) -> None:
        body = Block()
        inside: dict[SSAValue, SSAValue] = {}
        arguments: list[SSAValue] = []

        def bring_in(value: SSAValue) -> None:
            if value in inside or op.is_ancestor(source := value.owner):
                return
            if _is_worth_repeating(value):
                assert isinstance(source, Operation)
                for operand in source.operands:
                    bring_in(operand)
                body.add_op(source.clone(inside))
            else:
                inside[value] = body.insert_arg(value.type, len(arguments))
                arguments.append(value)

        for nested in op.body.walk():
            for operand in nested.operands:
                bring_in(operand)
        for nested in op.body.walk():
            nested.operands = [inside.get(operand, operand) for operand in nested.operands]
        mixed = any(isinstance(nested, pto.SectionCubeOp) for nested in op.body.block.ops)
        kind = None if mixed else pto.KernelKind.CUBE if needs_cube(op) else pto.KernelKind.VECTOR
        rewriter.inline_block(op.body.block, InsertPoint.at_end(body))
        function = self._function(body, [_name(argument) for argument in arguments], kind)
        launch = pypto.LaunchOp(function.sym_name.data, op.blocks, arguments)
        for new in (function, body.last_op, launch):
            assert new is not None
            new.location = op.location
        rewriter.insert(function, InsertPoint.before(self.host))
        rewriter.replace(op, launch)

    def _function(self, body: Block, names: list[str], kind: pto.KernelKind | None) -> func.FuncOp:
        body.add_op(func.ReturnOp())
        for argument, name in zip(body.args, names, strict=True):
            argument.name_hint = name if name.isascii() and name.isidentifier() else None
        stem = f"{self.host.sym_name.data}_{kind or 'mixed'}"
        symbol = next(
            name for number in count(len(self.symbols) - 1) if (name := f"{stem}{number}") not in self.symbols
        )
        self.symbols.add(symbol)
        function = func.FuncOp(symbol, (body.arg_types, ()), Region(body))
        function.attributes[ARGUMENT_NAMES] = ArrayAttr(map(StringAttr, names))
        if kind is not None:
            function.attributes[pto.KERNEL_KIND] = pto.KernelKindAttr(kind)
        return function


def _is_worth_repeating(value: SSAValue) -> bool:
    """Arithmetic on host values is repeated too, so that the scheduler can tell how offsets and extents relate."""
    op = value.owner
    return isinstance(op, _REPEATED_ON_DEVICE) or (isinstance(op, Operation) and op.dialect_name() == "arith")


def _name(argument: SSAValue) -> str:
    op = argument.owner
    if isinstance(op, pypto.PointerOp):
        return name_of(op.buffer)
    return f"{name_of(op.buffer)}_dim{op.axis.value.data}" if isinstance(op, pypto.DimOp) else argument.name_hint or "n"


@dataclass(frozen=True)
class OutlinePass(ModulePass):
    name = "pypto-outline"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        symbols = {function.sym_name.data for function in op.ops if isinstance(function, func.FuncOp)}
        for function in host_functions(op):
            function.attributes[HOST] = UnitAttr()
            pattern = OutlineDevice(function, symbols)
            PatternRewriteWalker(pattern, apply_recursively=False).rewrite_region(function.body)
            erase_dead_code(function)
