"""`pto-allocate`: gives every tile an address."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import IndexType, IntegerAttr, ModuleOp, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern
from xdsl.rewriter import InsertPoint

from pypto.dialects import pto
from pypto.dialects.annotations import location_of, target_of
from pypto.errors import CapacityError, CompileError
from pypto.lowering.index_analysis import IndexAnalysis
from pypto.lowering.scheduling.carried import protect_carried_tiles
from pypto.lowering.scheduling.flow import LOOPS, ancestors, device_functions, origins, tile_inputs
from pypto.lowering.scheduling.lifetimes import HELD, RELEASES, Lifetimes, by_space, tile_name, units_needed
from pypto.lowering.scheduling.packing import units
from pypto.lowering.scheduling.placement import describe, place, shape_within
from pypto.target import Target


def footprint(ops: Iterable[Operation] | Block, target: Target, depth: int = 1) -> dict[str, int]:
    """The bytes of each memory that the address-less tiles declared among `ops` pack into.

    With a `depth` above 1, every loop among them counts as multi-buffered that deep.
    """
    buffers = Lifetimes(ops.ops if isinstance(ops, Block) else ops, target.arch, IndexAnalysis()).buffers
    slots = {scope: depth for buffer in buffers if depth > 1 and (scope := buffer.gains_from) is not None}
    needs = {}
    for space, group in by_space(buffers).items():
        unit = pto.ALIGNMENT[space]
        needs[space.value] = unit * units_needed(group, slots, target.capacity(space.value) // unit)
    return needs


def reserved_units(function: func.FuncOp, target: Target, indices: IndexAnalysis) -> dict[pto.Space, int]:
    """Check the explicit addresses, and give the units of each memory that those tiles may take."""
    reserved = dict.fromkeys(pto.Space, 0)
    for op in function.walk():
        if isinstance(op, pto.AllocTileOp) and op.addr is not None:
            type, address = pto.tile_type(op.results[0]), indices.expr(op.addr)
            capacity, unit = target.capacity(type.space.value), pto.ALIGNMENT[type.space]
            if address.constant is not None:
                _check_address(op, address.constant, capacity)
            first = int(min(max(address.lower_bound(), 0), capacity)) // unit
            last = math.ceil(min(address.upper_bound() + type.size_bytes, capacity) / unit)
            reserved[type.space] |= units(first, max(last - first, 0))
    return reserved


def _check_address(op: pto.AllocTileOp, address: int, capacity: int) -> None:
    type, name = pto.tile_type(op.results[0]), tile_name(op)
    if address < 0 or address % pto.BLOCK_BYTES:
        nearest = max(address, 0) // pto.BLOCK_BYTES * pto.BLOCK_BYTES
        raise CompileError(
            f"tile {name} is placed at byte {address} of {type.space.value} memory, "
            f"but an address has to be 0 or a positive multiple of {pto.BLOCK_BYTES}, such as {nearest}",
            location_of(op),
        )
    if (end := address + type.size_bytes) > capacity:
        cures = [f"at address {capacity - type.size_bytes} or below"] if type.size_bytes <= capacity else []
        cures += [f"here as {shape}"] if (shape := shape_within(type, capacity - address)) else []
        raise CapacityError(
            f"tile {name} ({describe(type)}) at address {address} needs {end} bytes of {type.space.value} memory, "
            f"but its capacity is {capacity} bytes\n"
            f"It would fit {', or '.join(cures) or f'at address 0 as {shape_within(type, capacity)}'}.",
            location_of(op),
        )


@dataclass
class PlaceTile(RewritePattern):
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


@dataclass(frozen=True)
class AllocatePass(ModulePass):
    """Places the tiles that have no address, and checks the addresses of those that do."""

    name = "pto-allocate"

    reuse: bool = True
    """Whether a tile may take the bytes of one that is dead."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        for function in device_functions(op):
            protect_carried_tiles(function, target.arch)
            indices = IndexAnalysis()
            if addresses := self._addresses(function, target, indices):
                pattern = PlaceTile(function, addresses, indices)
                PatternRewriteWalker(pattern, apply_recursively=False).rewrite_region(function.body)

    def _addresses(self, function: func.FuncOp, target: Target, indices: IndexAnalysis) -> dict[Operation, int]:
        reserved = reserved_units(function, target, indices)
        lifetimes = Lifetimes([function], target.arch, indices)
        if not self.reuse:
            for buffer in lifetimes.buffers:
                buffer.cover(lifetimes.whole)
        return {
            buffer.op: address
            for space, buffers in by_space(lifetimes.buffers).items()
            for buffer, address in place(buffers, target.capacity(space.value), reserved[space]).items()
        }
