"""`pypto-simplify`: removes the copies, recomputation and dead code that tracing and lowering leave behind."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import combinations

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import (
    GreedyRewritePatternApplier,
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.rewriter import Rewriter

from pypto.dialects import pypto
from pypto.lowering.analysis.accesses import Access, AccessOrder, access_of, accesses_within, root_of
from pypto.lowering.analysis.functions import host_functions
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import product, total
from pypto.lowering.analysis.window import Window, box_window, layout_source, read_window, write_window
from pypto.lowering.matmul import multiply_part
from pypto.lowering.rewriting.builder import IRBuilder
from pypto.lowering.rewriting.cleanup import erase_dead_code, tidy
from pypto.lowering.rewriting.settle import ChooseScalarsOutside, SettleCarriedScalars

_REMEMBERED_WRITES = 32
"""For each buffer, so that a long run of writes stays linear to scan."""


def forward_stores(block: Block, indices: IndexAnalysis) -> None:
    """Give each view the value that an earlier assemble in its block put there, and drop overwritten writes."""
    holding: dict[SSAValue, list[Access]] = defaultdict(list)
    read: set[Operation] = set()
    for op in list(block.ops):
        for region in op.regions:
            for nested in region.blocks:
                forward_stores(nested, indices)
        for access in list(accesses_within(op, indices)):
            writes = holding[access.root]
            overlapping = [write for write in writes if write.may_overlap(access)]
            if isinstance(op, pypto.ViewOp) and overlapping and overlapping[-1].covers(access):
                _forward(overlapping[-1], access, indices)
                continue
            replaces = isinstance(op, pypto.AssembleOp) and not op.accumulate
            for write in overlapping:
                if replaces and write.op not in read and access.covers(write):
                    Rewriter.erase_op(write.op)
                read.add(write.op)
                if access.writes:
                    writes.remove(write)
            if replaces:
                writes[:] = [*writes[-_REMEMBERED_WRITES:], access]


def share_values(block: Block, indices: IndexAnalysis) -> None:
    """Merge the ops of a block that give the same tensor, views of unchanged memory included."""
    known: dict[SSAValue | None, dict[Hashable, Operation]] = defaultdict(dict)
    for op in list(block.ops):
        for region in op.regions:
            for nested in region.blocks:
                share_values(nested, indices)
        for access in accesses_within(op, indices):
            if access.writes:
                known.pop(access.root, None)
        if isinstance(op, pypto.TensorOp):
            root = root_of(op.buffer) if isinstance(op, pypto.ViewOp | pypto.TakeOp) else None
            operands = (indices.expr(value) if value.type == pypto.INDEX else value for value in op.operands)
            key = (type(op), op.result.type, *operands, *op.properties.items())
            if (twin := known[root].setdefault(key, op)) is not op:
                op.result.replace_all_uses_with(twin.results[0])
                Rewriter.erase_op(op)


def _forward(write: Access, read: Access, indices: IndexAnalysis) -> None:
    assert isinstance(write.op, pypto.AssembleOp)
    offsets = [inner - outer for inner, outer in zip(read.offsets, write.offsets, strict=True)]
    value = IRBuilder.before(read.op, indices).slice(write.op.source, offsets, read.extents)
    read.op.results[0].replace_all_uses_with(value)
    Rewriter.erase_op(read.op)


@dataclass
class IndexTheOriginal(RewritePattern):
    """Indexing a fresh copy of part of a buffer reads the buffer itself, if it is unchanged."""

    indices: IndexAnalysis
    order: AccessOrder

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.TakeOp | pypto.LoadOp, rewriter: PatternRewriter, /) -> None:
        writes = _writes_if_only_read_by(op)
        if len(writes) != 1 or not isinstance(view := layout_source(writes[0].source)[0].owner, pypto.ViewOp):
            return
        shape, window = self.indices.extents(op.buffer), read_window(writes[0].source, self.indices)
        access = access_of(view, self.indices)
        if window is None or window.extents != shape or access is None or any(self.order.conflicts(access, op)):
            return
        if isinstance(op, pypto.TakeOp):
            if window == Window.dense(window.buffer, shape):
                op.operands[0] = window.buffer
                rewriter.notify_op_modified(op)
            return
        position = self.indices.exprs(op.offsets)
        if all(at.surely_at_least(0) and at.surely_at_most(n - 1) for at, n in zip(position, shape, strict=True)):
            builder = IRBuilder(rewriter, self.indices, op)
            flat = builder.value(pypto.AliasOp(window.buffer, builder.sizes([product(builder.extents(window.buffer))])))
            op.operands = [flat, builder.index(window.offset_of(position))]
            rewriter.notify_op_modified(op)


@dataclass
class DropCopyOntoItself(RewritePattern):
    """Writing cells back where they were read does nothing, as when one cache is both an input and an output."""

    indices: IndexAnalysis
    order: AccessOrder

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.AssembleOp, rewriter: PatternRewriter, /) -> None:
        window, value, _ = write_window(op, self.indices)
        view = value.owner
        if op.accumulate or not isinstance(view, pypto.ViewOp) or box_window(view, self.indices) != window:
            return
        access = access_of(view, self.indices)
        # The copy does not count against itself: it puts back what was there.
        if access is not None and all(other.op is op for other in self.order.conflicts(access, op)):
            rewriter.erase(op)


@dataclass
class MultiplyOnlyTheSlice(RewritePattern):
    """A slice of a product is the product of slices, which needs no buffer in between."""

    indices: IndexAnalysis

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.SliceOp, rewriter: PatternRewriter, /) -> None:
        matmul = op.source.owner
        if not isinstance(matmul, pypto.MatmulOp) or not op.source.has_one_use() or matmul.parent is not op.parent:
            return
        builder = IRBuilder(rewriter, self.indices, matmul)
        part = multiply_part(builder, matmul, self.indices.exprs(op.offsets), self.indices.extents(op.result))
        rewriter.replace(op, [], [part])
        rewriter.erase(matmul)


@dataclass
class AssemblePiecesDirectly(RewritePattern):
    """Pieces that fill a buffer only to be copied on, as a concat's do, go straight to the final place."""

    indices: IndexAnalysis

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.AssembleOp, rewriter: PatternRewriter, /) -> None:
        view = op.source.owner
        if not isinstance(view, pypto.ViewOp) or not view.result.has_one_use():
            return
        shape = self.indices.extents(view.buffer)
        writes = _writes_if_only_read_by(view)
        pieces = [access for write in writes if (access := access_of(write, self.indices))]
        if not 0 < len(pieces) <= _REMEMBERED_WRITES or self.indices.extents(view.result) != shape:
            return
        covered = total(product(piece.extents) for piece in pieces)
        if covered != product(shape) or any(a.may_overlap(b) for a, b in combinations(pieces, 2)):
            return
        builder = IRBuilder(rewriter, self.indices, op)
        starts = self.indices.exprs(op.offsets)
        for write, piece in zip(writes, pieces, strict=True):
            offsets = [start + offset for start, offset in zip(starts, piece.offsets, strict=True)]
            builder.assemble(write.source, op.buffer, offsets, accumulate=bool(op.accumulate))
        rewriter.erase(op)


def _writes_if_only_read_by(reader: pypto.ViewOp | pypto.TakeOp | pypto.LoadOp) -> list[pypto.AssembleOp]:
    """The assembles into a local buffer, if they all lie between its allocation and its one reader."""
    alloc = reader.buffer.owner
    if not isinstance(alloc, pypto.AllocOp):
        return []
    users = {use.operation for use in reader.buffer.uses} - {reader}
    if not all(isinstance(op, pypto.AssembleOp) and not op.accumulate and op.parent is alloc.parent for op in users):
        return []
    writes: list[pypto.AssembleOp] = []
    op = alloc.next_op
    while op is not None and len(writes) < len(users) and not op.is_ancestor(reader):
        if op in users and isinstance(op, pypto.AssembleOp):
            writes.append(op)
        op = op.next_op
    return writes if len(writes) == len(users) else []


@dataclass(frozen=True)
class SimplifyPass(ModulePass):
    """Forwards stores to loads, elides copies, shares equal values, hoists scalars, and erases what nothing reads."""

    name = "pypto-simplify"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op):
            tidy(function)
            scalars = GreedyRewritePatternApplier([ChooseScalarsOutside(), SettleCarriedScalars()], dce_enabled=False)
            PatternRewriteWalker(scalars, walk_regions_first=True).rewrite_region(function.body)
            indices = IndexAnalysis()
            forward_stores(function.body.block, indices)
            share_values(function.body.block, indices)
            erase_dead_code(function)
            order = AccessOrder(function, indices)
            for pattern in (DropCopyOntoItself(indices, order), IndexTheOriginal(indices, order)):
                PatternRewriteWalker(pattern, apply_recursively=False).rewrite_region(function.body)
            copies = [MultiplyOnlyTheSlice(indices), AssemblePiecesDirectly(indices)]
            PatternRewriteWalker(GreedyRewritePatternApplier(copies, dce_enabled=False)).rewrite_region(function.body)
            tidy(function)
