"""`pto-allocate`: gives every tile an address."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import IndexType, IntegerAttr, ModuleOp, i32, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern
from xdsl.rewriter import InsertPoint

from pypto.dialects import pto
from pypto.dialects.annotations import add_remark, set_target, target_of
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.nesting import ancestors
from pypto.lowering.scheduling.calls import device_functions
from pypto.lowering.scheduling.carried import protect_carried_tiles
from pypto.lowering.scheduling.fixed import fixed_memory
from pypto.lowering.scheduling.flow import LOOPS, origins, tile_inputs
from pypto.lowering.scheduling.forecast import Forecast
from pypto.lowering.scheduling.lifetimes import HELD, RELEASES, Lifetimes, by_space
from pypto.lowering.scheduling.placement import place, units_needed
from pypto.target import Target


def footprint(
    ops: Iterable[Operation] | Block, target: Target, depth: int = 1, share_slots: bool = False
) -> dict[str, int]:
    """The bytes of each memory that the address-less tiles declared among `ops` pack into.

    With a `depth` above 1, every loop among them counts as multi-buffered that deep. `share_slots` lets a result
    take the slot of a spent input, as the passes do when they must: that slot is then idle while either moves.
    """
    buffers = Lifetimes(ops.ops if isinstance(ops, Block) else ops, target.arch, IndexAnalysis()).buffers
    slots = {scope: depth for buffer in buffers if depth > 1 and (scope := buffer.gains_from) is not None}
    needs = {}
    for space, group in by_space(buffers).items():
        unit = pto.ALIGNMENT[space]
        needs[space.value] = unit * units_needed(group, slots, target.capacity(space.value) // unit, share_slots)
    return needs


@dataclass
class AssignAddress(RewritePattern):
    """Gives a declaration its address, and moves it and its aliases out of the loops that do not change them."""

    function: func.FuncOp
    addresses: Mapping[Operation, int]
    indices: IndexAnalysis
    _constants: dict[Attribute, SSAValue] = field(default_factory=dict)
    _placed: set[SSAValue] = field(default_factory=set)

    def __post_init__(self) -> None:
        resized = (op.operands[0] for op in self.function.walk() if isinstance(op, pto.SetValidShapeOp))
        # Running the declaration again restores a tile's valid shape, so these stay where they are.
        self._resized = {root for tile in resized for root in origins(tile, tile_inputs)}

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        op.attributes.pop(RELEASES, None)
        if isinstance(op, pto.AllocTileOp) and op in self.addresses:
            self._place(op, rewriter)
        elif isinstance(op, pto.ReserveBufferOp) and op in self.addresses:
            op.base = IntegerAttr(self.addresses[op], i32)
            rewriter.notify_op_modified(op)
        elif isinstance(op, pto.Reinterpretation) and op.source in self._placed:
            self._hoist(op, rewriter)

    def _place(self, op: pto.AllocTileOp, rewriter: PatternRewriter) -> None:
        tile, type = op.results[0], pto.tile_type(op.results[0])
        extents = list(zip((op.valid_row, op.valid_col), type.shape, strict=True))
        movable = tile not in self._resized and all(self._always_legal(*extent) for extent in extents)
        rows, cols = (self._shared(extent, op, rewriter) for extent, _ in extents)
        address = self._constant(IntegerAttr(self.addresses[op], i64), op, rewriter)
        placed = pto.AllocTileOp(type, addr=address, valid_row=rows, valid_col=cols)
        placed.attributes = {name: value for name, value in op.attributes.items() if name != HELD}
        placed.location = op.location
        rewriter.replace(op, placed)
        if movable:
            self._hoist(placed, rewriter)

    def _always_legal(self, extent: SSAValue | None, limit: int) -> bool:
        """Whether an extent is in range even where a guard or an empty loop would have skipped its tile."""
        if extent is None:
            return True
        expr = self.indices.expr(extent)
        return expr.surely_at_least(0) and expr.surely_at_most(limit)

    def _hoist(self, op: Operation, rewriter: PatternRewriter) -> None:
        self._placed.add(op.results[0])
        homes = {value.owner if isinstance(value.owner, Block) else value.owner.parent_block() for value in op.operands}
        inner, outermost = op, None
        for parent in ancestors(op):
            if inner.parent_block() in homes or not isinstance(parent, (*LOOPS, scf.IfOp)):
                break
            inner, outermost = parent, parent if isinstance(parent, LOOPS) else outermost
        if outermost is not None:
            op.detach()
            rewriter.insert(op, InsertPoint.before(outermost))

    def _shared(self, value: SSAValue | None, user: Operation, rewriter: PatternRewriter) -> SSAValue | None:
        """The function's own constant in place of one from inside a loop, which would hold its user there."""
        if value is None or (number := pto.constant_of(value)) is None or value.owner.parent_op() is self.function:
            return value
        return self._constant(IntegerAttr(number, IndexType()), user, rewriter)

    def _constant(self, value: IntegerAttr, user: Operation, rewriter: PatternRewriter) -> SSAValue:
        if value not in self._constants:
            constant = arith.ConstantOp(value)
            constant.location = user.location
            constant.result.name_hint = f"{'at' if value.type == i64 else 'c'}{abs(value.value.data)}"
            rewriter.insert(constant, InsertPoint.at_start(self.function.body.blocks[0]))
            self._constants[value] = constant.result
        return self._constants[value]


def _grown(function: func.FuncOp, target: Target, space: str, needed: int) -> Target:
    """Turning reuse off is an experiment, which smaller tiles would spoil."""
    if needed > target.capacity(space):
        module, target = function.get_toplevel_object(), target.replace(**{f"{space}_bytes": needed})
        assert isinstance(module, ModuleOp)
        set_target(module, target)
        add_remark(function, f"without reuse the tiles outgrow the {space} memory, so a larger one is simulated")
    return target


@dataclass(frozen=True)
class AllocatePass(ModulePass):
    """Places the tiles that have no address, and checks the addresses of those that do."""

    name = "pto-allocate"

    reuse: bool = True
    """Whether a tile may take the bytes of one that is dead. Without it, memories grow to hold every tile."""
    avoid_stalls: bool = True
    """Without it, a tile takes the first bytes that are free, even if that makes its pipe wait for another."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in device_functions(op):
            target = target_of(op)
            protect_carried_tiles(function, target.arch)
            indices = IndexAnalysis()
            if addresses := self._addresses(function, target, indices):
                pattern = AssignAddress(function, addresses, indices)
                PatternRewriteWalker(pattern, apply_recursively=False).rewrite_region(function.body)

    def _addresses(self, function: func.FuncOp, target: Target, indices: IndexAnalysis) -> dict[Operation, int]:
        reserved, queues = fixed_memory(function, target, indices)
        lifetimes = Lifetimes([function], target.arch, indices)
        if not self.reuse:
            for buffer in lifetimes.buffers:
                buffer.cover(lifetimes.whole)
            for space, buffers in by_space(lifetimes.buffers).items():
                units = reserved[space].bit_length() + sum(buffer.request().size for buffer in buffers)
                target = _grown(function, target, space.value, units * pto.ALIGNMENT[space])
        stalls = Forecast(lifetimes, target, indices).stalls() if self.reuse and self.avoid_stalls else {}
        return queues | {
            buffer.op: address
            for space, buffers in by_space(lifetimes.buffers).items()
            for buffer, address in place(
                buffers, target.capacity(space.value), reserved[space], stalls.get(space, {})
            ).items()
        }
