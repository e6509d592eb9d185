"""`pypto-distribute`: spreads each launch's independent loops over the cores, and gives each core its workspace."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import HANDED_OVER, INDEPENDENT, PRIVATE, REUSES_PRIVATE, target_of
from pypto.dialects.elements import size_of
from pypto.lowering.analysis.accesses import buffers_behind, name_of, root_of
from pypto.lowering.analysis.functions import block_index, has_sections, host_functions, needs_cube
from pypto.lowering.analysis.index_analysis import IndexAnalysis, trip_count, varies_in
from pypto.lowering.analysis.index_expr import ZERO, Expr, clamp, divide, product, remainder
from pypto.lowering.analysis.nesting import loops_around
from pypto.lowering.rewriting.builder import IRBuilder
from pypto.lowering.rewriting.cleanup import may_fail_outside, tidy
from pypto.target import Target

_WORK = (pto.Instruction, pypto.StageOp)
_MOST_TRIPS_TO_DEAL = 16
"""For each core."""
_WORKSPACE_ALIGNMENT = 512
"""Bytes. Transfers are fastest from here, and no two cores share a cache line."""


def spread_loops(device: pypto.DeviceOp, indices: IndexAnalysis, target: Target, rewriter: PatternRewriter) -> None:
    """The outer loop takes as many cores as it has trips, and the loops inside it share out the rest."""
    outer = _sole_independent_loop(device.body.block)
    if outer is None or any(isinstance(op, pto.GetBlockIdxOp) for op in device.walk()):
        return
    cores = target.cube_cores if needs_cube(device) else target.vector_cores
    uneven = _uneven_inner_loop(outer, cores, indices)
    shares = [(uneven, Expr.of(cores))] if uneven else _share_cores(device, outer, Expr.of(cores), indices)
    if not shares:
        return
    host = IRBuilder(rewriter, indices, device)
    with host.at(InsertPoint.before(device)):
        device.operands[0] = host.index(product(share for _, share in shares))
    with host.at(InsertPoint.at_start(device.body.block)):
        core = indices.expr(host.value(pto.GetBlockIdxOp()))
    if uneven:
        core = _deal(outer, uneven, core, cores, indices, rewriter)
    for loop, share in shares:
        position = core if loop is shares[-1][0] else remainder(core, share)
        _interleave(loop, position, share, indices, rewriter)
        core = divide(core, share)


def _uneven_inner_loop(outer: scf.ForOp, cores: int, indices: IndexAnalysis) -> scf.ForOp | None:
    """One whose trips differ so much with the outer loop's that a core for each of those would leave many idle."""
    inner = _sole_independent_loop(outer.body.block)
    if inner is None or inner.parent_op() is not outer or cores == 1:
        return None
    trips, outer_trips = trip_count(inner, indices), trip_count(outer, indices).upper_bound()
    # Every core goes through all of the outer loop, which only a matmul's trips make up for if that may be long.
    is_short = outer_trips <= _MOST_TRIPS_TO_DEAL * cores or (outer_trips == math.inf and _has_matmul(inner))
    is_bare = not any(isinstance(op, pto.Instruction) and op.writes() for op in outer.body.block.ops)
    return inner if is_short and is_bare and varies_in(outer, trips) and trips.upper_bound() > 2 else None


def _has_matmul(op: Operation) -> bool:
    return any(isinstance(nested, pypto.MatmulOp | pto.Product) for nested in op.walk())


def _deal(
    outer: scf.ForOp, inner: scf.ForOp, core: Expr, cores: int, indices: IndexAnalysis, rewriter: PatternRewriter
) -> Expr:
    """Have the inner trips go round the cores like cards. Gives this core's first one in each outer trip."""
    body, builder = outer.body.block, IRBuilder(rewriter, indices, outer)
    with builder.at(InsertPoint.before(outer)):
        outer_operands = outer.lb, outer.ub, outer.step, [builder.index(core)]
    first = clamp(indices.expr(rewriter.insert_block_argument(body, 1, pypto.INDEX)), 0, cores - 1)
    assert body.last_op is not None
    with builder.at(InsertPoint.before(body.last_op)):
        body.last_op.operands = [
            builder.index(remainder(first + cores - remainder(trip_count(inner, indices), cores), cores))
        ]
    carrying = scf.ForOp(*outer_operands, outer.detach_region(outer.body))
    carrying.attributes, carrying.location = outer.attributes, outer.location
    rewriter.replace(outer, carrying, [])
    return first


def _share_cores(
    device: pypto.DeviceOp, outer: scf.ForOp, cores: Expr, indices: IndexAnalysis
) -> list[tuple[scf.ForOp, Expr]]:
    shares: list[tuple[scf.ForOp, Expr]] = []
    loop: scf.ForOp | None = outer
    while loop is not None and not cores.surely_at_most(1):
        trips = trip_count(loop, indices)
        if varies_in(device, trips) or may_fail_outside(device, loop.operands):
            most = trips.upper_bound()
            share = clamp(int(most), 1, cores) if math.isfinite(most) else cores
        else:
            share = clamp(trips, 1, cores)
        if share != 1:
            shares.append((loop, share))
        cores, loop = divide(cores, share), _sole_independent_loop(loop.body.block)
    return shares


def _interleave(
    loop: scf.ForOp, position: Expr, share: Expr, indices: IndexAnalysis, rewriter: PatternRewriter
) -> None:
    """Have the core at `position` among `share` take every `share`th trip."""
    builder = IRBuilder(rewriter, indices, loop)
    start, step = indices.exprs((loop.lb, loop.step))
    with builder.at(InsertPoint.before(loop)):
        first = builder.index(start + position * step)
        if share != trip_count(loop, indices):
            loop.operands[0], loop.operands[2] = first, builder.index(step * share)
            return
    body = loop.body.block
    assert body.last_op is not None
    rewriter.erase(body.last_op)
    rewriter.inline_block(body, InsertPoint.before(loop), [first])
    rewriter.erase(loop)


@dataclass
class DistributeLoops(RewritePattern):
    indices: IndexAnalysis
    target: Target

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.DeviceOp, rewriter: PatternRewriter, /) -> None:
        if not has_sections(op):
            spread_loops(op, self.indices, self.target, rewriter)
        if block_index(op) is None and self.indices.expr(op.blocks) != 1:
            # Its trips did not use their index, which was erased. Each core still needs workspace of its own.
            with (builder := IRBuilder(rewriter, self.indices, op)).at(InsertPoint.at_start(op.body.block)):
                builder.emit(pto.GetBlockIdxOp())
        core = ZERO if (value := block_index(op)) is None else self.indices.expr(value)
        with (host := IRBuilder(rewriter, self.indices, op)).at(InsertPoint.before(op)):
            self._privatize_workspace(op, self.indices.expr(op.blocks), core, host, rewriter)

    def _privatize_workspace(
        self, device: pypto.DeviceOp, blocks: Expr, core: Expr, host: IRBuilder, rewriter: PatternRewriter
    ) -> None:
        """Replace each buffer that device code allocates with one slice per core of a buffer from the host."""
        for alloc in [op for op in device.walk() if isinstance(op, pypto.AllocOp)]:
            element = pypto.element_type(alloc.result)
            unit = _WORKSPACE_ALIGNMENT // size_of(element)
            size = -(-max(1, int(product(host.extents(alloc.result)).upper_bound())) // unit) * unit
            host.stand_for(alloc)
            pool = host.alloc([blocks * size], element, name_of(alloc.result))
            for loop in loops_around(alloc):
                if INDEPENDENT in loop.attributes and device.is_ancestor(loop):
                    loop.attributes[REUSES_PRIVATE] = UnitAttr()
            for pointer in list(_pointers_into(alloc.result)):
                viewed = pypto.element_type(pointer.buffer)
                length = size * size_of(element) // size_of(viewed)
                whole = (
                    pool
                    if viewed == element
                    else host.value(pypto.AliasOp(pool, host.sizes([blocks * length]), viewed))
                )
                base = host.value(pypto.PointerOp(whole))
                with host.at(InsertPoint.before(pointer)):
                    own = host.emit(pto.AddPtrOp(base, host.index(core * length)))
                own.attributes[PRIVATE] = UnitAttr()
                if HANDED_OVER in alloc.attributes:
                    own.attributes[HANDED_OVER] = UnitAttr()
                rewriter.replace(pointer, [], [own.result])


def _sole_independent_loop(block: Block) -> scf.ForOp | None:
    """The loop that does all of a block's work, apart from loading and computing what its iterations share."""
    nested = [op for op in block.ops if op.regions and any(isinstance(inner, _WORK) for inner in op.walk())]
    if len(nested) != 1 or any(isinstance(op, pypto.AllocOp) for op in block.ops):
        return None
    (op,) = nested
    # Every core repeats what stands beside the loop.
    beside = [other for other in block.ops if isinstance(other, pto.Instruction)]
    written = _buffers(value for inner in op.walk() if isinstance(inner, pto.Instruction) for value in inner.writes())
    if any(_buffers(other.writes()) or _buffers(other.reads()) & written for other in beside):
        return None
    if isinstance(op, scf.IfOp) and not op.false_region.blocks:
        return _sole_independent_loop(op.true_region.block)
    return op if isinstance(op, scf.ForOp) and INDEPENDENT in op.attributes else None


def _buffers(operands: Iterable[SSAValue]) -> set[SSAValue]:
    return set(map(root_of, buffers_behind(operands)))


def _pointers_into(buffer: SSAValue) -> Iterator[pypto.PointerOp]:
    for use in buffer.uses:
        if isinstance(use.operation, pypto.PointerOp):
            yield use.operation
        elif isinstance(use.operation, pypto.AliasOp):
            yield from _pointers_into(use.operation.result)


@dataclass(frozen=True)
class DistributePass(ModulePass):
    name = "pypto-distribute"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op):
            pattern = DistributeLoops(IndexAnalysis(), target_of(op))
            PatternRewriteWalker(pattern, apply_recursively=False).rewrite_region(function.body)
            tidy(function)
