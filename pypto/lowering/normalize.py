"""`pto-normalize`: rewrites the ops that are only another way to say something, so that no later pass meets them."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType, MemRefType, ModuleOp, TensorType, UnitAttr, i64
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import HOST, location_of
from pypto.dialects.arith_extras import IndexCastUIOp
from pypto.errors import CompileError
from pypto.lowering.analysis.functions import host_functions
from pypto.lowering.analysis.nesting import ancestors

_INDEX = IndexType()


def _insert(rewriter: PatternRewriter, op: Operation) -> SSAValue:
    """Put `op` at the insertion point, with the source location of the op that is there."""
    following = rewriter.insertion_point.insert_before
    assert following is not None
    for nested in op.walk():
        nested.location = following.location
    rewriter.insert(op)
    return op.results[0]


def _constant(rewriter: PatternRewriter, value: int, type: IntegerType | IndexType = _INDEX) -> SSAValue:
    return _insert(rewriter, arith.ConstantOp(IntegerAttr(value, type)))


class RespellOps(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        plain: Operation
        match op:
            case pto.RecordEventOp() | pto.WaitEventOp():
                flag = pto.SetFlagOp if isinstance(op, pto.RecordEventOp) else pto.WaitFlagOp
                plain = flag(op.src_pipe.data, op.dst_pipe.data, op.event.data)
            case pto.BarrierSyncOp():
                plain = pto.BarrierOp(op.pipe.data)
            case pto.TSyncOp():
                plain = pto.BarrierOp(pto.Pipe.ALL)
            case pto.TStoreDotFpOp():
                plain = pto.TStoreFpOp.create(operands=op.operands, properties=dict(op.properties))
            case IndexCastUIOp():
                is_narrow = isinstance(op.input.type, IntegerType) and op.input.type.bitwidth < 64
                wide = _insert(rewriter, arith.ExtUIOp(op.input, i64)) if is_narrow else op.input
                plain = arith.IndexCastOp(wide, op.result.type)
            case _:
                return
        plain.location = op.location
        rewriter.replace(op, plain)


class SplitMultiTiles(RewritePattern):
    """Each slot becomes a tile of its own, and a run-time choice of slot becomes a chain of branches."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pto.AllocMultiTileOp, rewriter: PatternRewriter) -> None:
        tile, count = op.result.type.tile, op.result.type.count.data
        stride = tile.size_bytes + -tile.size_bytes % pto.ALIGNMENT[tile.space]
        slots = []
        for slot in range(count):
            addr = op.addr and self._offset(rewriter, op.addr, slot * stride)
            slots.append(_insert(rewriter, pto.AllocTileOp(tile, addr, op.valid_row, op.valid_col)))
            slots[-1].name_hint = op.result.name_hint
        for use in list(op.result.uses):
            if not isinstance(get := use.operation, pto.MultiTileGetOp):
                raise CompileError(
                    f"only pto.multi_tile_get can take a multiple buffer, not {get.name}", location_of(get)
                )
            rewriter.insertion_point = InsertPoint.before(get)
            self._choose(get, slots, rewriter)
        rewriter.erase(op)

    @staticmethod
    def _offset(rewriter: PatternRewriter, addr: SSAValue, offset: int) -> SSAValue:
        if (base := pto.constant_of(addr)) is not None:
            return _constant(rewriter, base + offset, i64)
        return _insert(rewriter, arith.AddiOp(addr, _constant(rewriter, offset, i64)))

    @staticmethod
    def _choose(get: pto.MultiTileGetOp, slots: list[SSAValue], rewriter: PatternRewriter) -> None:
        chosen = slots[pto.constant_of(get.slot) or 0]
        if pto.constant_of(get.slot) is None:
            check = pypto.CheckRangeOp(get.slot, _constant(rewriter, 1), _constant(rewriter, len(slots)), "the slots")
            check.location = get.location
            rewriter.insert(check)
            for number, slot in enumerate(slots[1:], 1):
                picked = _insert(rewriter, arith.CmpiOp(get.slot, _constant(rewriter, number), "eq"))
                chosen = _insert(rewriter, scf.IfOp(picked, [slot.type], [scf.YieldOp(slot)], [scf.YieldOp(chosen)]))
        rewriter.replace(get, [], [chosen])


class RedeclareAssignedTiles(RewritePattern):
    """A tile that moves becomes a new tile, which takes over the old one's later uses."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pto.TAssignOp, rewriter: PatternRewriter) -> None:
        tile, origin = op.result.type, op.tile.owner
        if isinstance(origin, pto.AllocTileOp):
            extents = [origin.valid_row, origin.valid_col]
        elif isinstance(origin, pto.DeclareTileOp):
            pairs = zip(tile.valid, tile.shape, strict=True)
            extents = [_constant(rewriter, size) if valid is None else None for valid, size in pairs]
        else:
            raise CompileError("pto.tassign takes a tile straight from its declaration", location_of(op))
        moved = _insert(rewriter, pto.AllocTileOp(tile, op.addr, *extents))
        moved.name_hint = op.result.name_hint or op.tile.name_hint
        later: set[Operation] = set()
        following: Operation | None = op
        while following is not None:
            later.update(following.walk())
            following = following.next_op
        self._check_others(op, later)
        op.tile.replace_uses_with_if(moved, lambda use: use.operation in later)
        rewriter.replace(op, [], [moved])

    @staticmethod
    def _check_others(op: pto.TAssignOp, later: set[Operation]) -> None:
        """Outside this block, whether the tile has moved would depend on the path taken."""
        owner = op.tile.owner
        nested = isinstance(owner, Operation) and owner.parent is not op.parent
        for use in op.tile.uses:
            user = use.operation
            if user not in later and isinstance(user, pto.SetValidShapeOp):
                raise CompileError("set the valid shape after pto.tassign, not before it", location_of(user))
            if user not in later and nested and not isinstance(user, pto.TAssignOp) and _may_follow(user, op):
                message = f"the tile that this uses may have been moved at {location_of(op)}; use that op's result"
                raise CompileError(message, location_of(user))


def _may_follow(user: Operation, op: pto.TAssignOp) -> bool:
    """Whether `user` can run after `op` without the tile being declared or assigned again in between."""
    declaration = op.tile.owner
    for outer in (user, *ancestors(user)):
        earlier = outer.prev_op
        while earlier is not None:
            if earlier is declaration or (isinstance(earlier, pto.TAssignOp) and earlier.tile is op.tile):
                return False
            if earlier.is_ancestor(op):
                return True
            earlier = earlier.prev_op
        if isinstance(loop := outer.parent_op(), scf.ForOp | scf.WhileOp) and loop.is_ancestor(op):
            return True
    return False


class DropDeclarations(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pto.DeclareTileOp, rewriter: PatternRewriter) -> None:
        if (use := op.result.first_use) is not None:
            raise CompileError(
                "this uses a declared tile before pto.tassign gives it an address", location_of(use.operation)
            )
        rewriter.erase(op)


_PATTERNS: dict[type[Operation], RewritePattern] = {
    **dict.fromkeys(
        (pto.RecordEventOp, pto.WaitEventOp, pto.BarrierSyncOp, pto.TSyncOp, pto.TStoreDotFpOp, IndexCastUIOp),
        RespellOps(),
    ),
    pto.AllocMultiTileOp: SplitMultiTiles(),
    pto.TAssignOp: RedeclareAssignedTiles(),
    pto.DeclareTileOp: DropDeclarations(),
}


def _check_only_scalars_are_chosen(function: func.FuncOp) -> None:
    """Tensor ops are reordered on the strength of knowing which buffer each one touches."""
    ops = list(function.walk())
    for op in ops if any(isinstance(op, pypto.TensorOp) for op in ops) else ():
        if isinstance(op, arith.SelectOp | scf.IfOp | scf.ForOp | scf.WhileOp | func.CallOp):
            chosen = (*op.results, *(op.operands if isinstance(op, scf.WhileOp) else ()))
            if found := next((v for v in chosen if isinstance(v.type, MemRefType | TensorType | pto.PtrType)), None):
                message = f"among tensor ops, only scalars may pass through {op.name}, not {found.type}"
                raise CompileError(f"{message}; keep the values in a buffer made by pypto.alloc", location_of(op))


@dataclass(frozen=True)
class NormalizePass(ModulePass):
    name = "pto-normalize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op):
            function.attributes[HOST] = UnitAttr()
            _check_only_scalars_are_chosen(function)
        present = {type(nested) for nested in op.walk()}
        for pattern in dict.fromkeys(pattern for kind, pattern in _PATTERNS.items() if kind in present):
            PatternRewriteWalker(pattern, apply_recursively=False).rewrite_module(op)
