"""Joins, gathers and scatters, as copies of boxes or as reads and writes at flat positions."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from xdsl.dialects.builtin import bf16, f16, f32, i1, i8, i16, i32
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, op_type_rewrite_pattern

from pypto.dialects import pypto
from pypto.dialects.annotations import NAME, location_of
from pypto.dialects.elements import size_of
from pypto.dialects.pypto import Update
from pypto.errors import CompileError
from pypto.lowering.analysis.accesses import name_of, root_of
from pypto.lowering.analysis.index_expr import ZERO, Expr, Index, product, total
from pypto.lowering.analysis.iteration_space import joins_single_slices
from pypto.lowering.decompose.axes import band, corner, replaced, write_band
from pypto.lowering.decompose.pattern import Decomposition, replace, stored
from pypto.lowering.decompose.reductions import LONGEST
from pypto.lowering.decompose.terms import Term
from pypto.lowering.rewriting.builder import IRBuilder

_SHORTEST_RUN = 64
"""Bytes. A slice whose contiguous runs are shorter than this is moved element by element."""
_ADDED_BY_STORES = (f16, bf16, f32, i8, i16, i32)


class DecomposeConcat(Decomposition):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.ConcatOp, rewriter: PatternRewriter, /) -> None:
        if _interleaves(op):
            return
        builder, axis, start = self.builder(op, rewriter), op.axis.value.data, ZERO
        joined = builder.alloc(builder.extents(op.result), pypto.element_type(op.result))
        for part in op.inputs:
            write_band(Term.of(builder, part), joined, axis, start)
            start += builder.extents(part)[axis]
        replace(rewriter, op, Term.of(builder, builder.view(joined)))


def _interleaves(op: pypto.ConcatOp) -> bool:
    """Whether stores of the separate pieces would be strided, or would end in a reshape that needs another copy."""
    axis = op.axis.value.data
    is_reshaped = any(isinstance(use.operation, pypto.ReshapeOp) for use in op.result.uses)
    return joins_single_slices(op) and axis > 0 and (is_reshaped or axis == pypto.rank_of(op.result) - 1)


class DecomposeIndexedRead(Decomposition):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.IndexedReadOp, rewriter: PatternRewriter, /) -> None:
        builder, axis = self.builder(op, rewriter), op.axis.value.data
        extents = builder.extents(op.result)
        if isinstance(op, pypto.IndexSelectOp) and _goes_by_slices(builder, op.source, op.result, axis):
            selected = builder.alloc(extents, pypto.element_type(op.result))
            with _each_index(builder, op, op.source) as (position, index):
                write_band(band(builder, op.source, axis, index, 1), selected, axis, position)
            replace(rewriter, op, Term.of(builder, builder.view(selected)))
        else:
            table = stored(builder, op.source)
            positions = _positions(builder, op, op.source, extents)
            replace(rewriter, op, positions.emit(pypto.TakeOp(table, positions.value)))


class DecomposeIndexedWrite(Decomposition):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.IndexedWriteOp, rewriter: PatternRewriter, /) -> None:
        builder = self.builder(op, rewriter)
        if isinstance(op, pypto.IndexPutOp) and _goes_by_slices(builder, op.source, op.buffer, op.axis.value.data):
            _write_slices(builder, op)
        else:
            _write_cells(builder, op)
        rewriter.erase(op)


class DecomposeAccumulate(Decomposition):
    """A store adds only some types atomically, but a scatter adds any number."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.AssembleOp, rewriter: PatternRewriter, /) -> None:
        if not op.accumulate or pypto.element_type(op.source) in _ADDED_BY_STORES:
            return
        builder = self.builder(op, rewriter)
        source, offsets = Term.of(builder, op.source), self.indices.exprs(op.offsets)
        if source.element == i1:
            old = Term.of(builder, builder.view(op.buffer, offsets, source.extents))
            builder.assemble(_updated(old, Update.ADD, source).value, op.buffer, offsets)
        else:
            strides = _strides(builder, op, op.buffer)
            first = source.beside(total(map(operator.mul, offsets, strides)), i32)
            builder.emit(pypto.PutOp(op.source, op.buffer, _advanced(first, strides).tensor(), accumulate=True))
        rewriter.erase(op)


def _updated(old: Term, update: Update, operand: Term) -> Term:
    if old.element == i1:
        return old | operand if update == Update.ADD else old & operand
    return old + operand if update == Update.ADD else old * operand


def _write_slices(builder: IRBuilder, op: pypto.IndexedWriteOp) -> None:
    axis = op.axis.value.data
    with _each_index(builder, op, op.buffer) as (position, index):
        update, offsets = band(builder, op.source, axis, position, 1), corner(op.buffer, axis, index)
        if op.update.data == Update.MULTIPLY:
            update = _updated(
                Term.of(builder, builder.view(op.buffer, offsets, update.extents)), Update.MULTIPLY, update
            )
        builder.assemble(update.value, op.buffer, offsets, accumulate=op.update.data == Update.ADD)


def _write_cells(builder: IRBuilder, op: pypto.IndexedWriteOp) -> None:
    axis, extents = op.axis.value.data, builder.extents(op.source)
    positions = _positions(builder, op, op.buffer, extents).value
    update = op.update.data
    if update == Update.REPLACE or 0 in extents or (update == Update.ADD and pypto.element_type(op.source) != i1):
        builder.emit(pypto.PutOp(op.source, op.buffer, positions, update == Update.ADD))
        return
    # No instruction does this in memory, but the cells of one slice never collide.
    with builder.loop(0, extents[axis]) as position:
        cells, operands = (band(builder, tensor, axis, position, 1) for tensor in (positions, op.source))
        updated = _updated(cells.emit(pypto.TakeOp(op.buffer, cells.value)), update, operands)
        builder.emit(pypto.PutOp(updated.value, op.buffer, cells.value))


def _goes_by_slices(builder: IRBuilder, source: SSAValue, destination: SSAValue, axis: int) -> bool:
    run = product(builder.extents(source)[axis + 1 :]) * size_of(pypto.element_type(source))
    return run.upper_bound() >= _SHORTEST_RUN and 0 not in (*pypto.shape_of(source), *pypto.shape_of(destination))


@contextmanager
def _each_index(
    builder: IRBuilder, op: pypto.IndexedReadOp | pypto.IndexedWriteOp, indexed: SSAValue
) -> Iterator[tuple[Expr, Expr]]:
    """Build a loop over a vector of indices, given a position in it and the checked index there."""
    axis, listed = op.axis.value.data, stored(builder, op.indices)
    with builder.loop(0, builder.extents(listed)[0]) as position:
        index = builder.value(pypto.LoadOp(listed, [builder.index(position)]))
        extent = builder.index(builder.extents(indexed)[axis])
        builder.emit(pypto.CheckRangeOp(index, builder.index(1), extent, _subject(builder, indexed, axis)))
        yield position, builder.indices.expr(index)


def _positions(
    builder: IRBuilder, op: pypto.IndexedReadOp | pypto.IndexedWriteOp, indexed: SSAValue, extents: Sequence[Index]
) -> Term:
    """For each cell of a tensor with `extents`, the flat position in `indexed` that `op` pairs it with."""
    axis, strides = op.axis.value.data, _strides(builder, op, indexed)
    limit = builder.index(builder.extents(indexed)[axis])
    checked = Term.of(builder, builder.value(pypto.CheckedOp(op.indices, limit, _subject(builder, indexed, axis))))
    positions = _times(checked.cast(i32), strides[axis])
    if len(positions.extents) != len(extents):
        upright = builder.reshape(positions.value, replaced([1] * len(extents), axis, extents[axis]))
        positions = Term.of(builder, builder.broadcast(upright, extents))
    return _advanced(positions, replaced(strides, axis, 0))


def _strides(builder: IRBuilder, op: Operation, indexed: SSAValue) -> list[Expr]:
    shape = builder.extents(indexed)
    if product(shape).lower_bound() > LONGEST:
        message = f"{_name(builder, indexed)} has {product(shape)} elements, but an index reaches at most {LONGEST}"
        raise CompileError(message + "; index a view of it", location_of(op))
    return [product(shape[axis + 1 :]) for axis in range(len(shape))]


def _times(steps: Term, stride: Index) -> Term:
    return steps if stride == 1 else steps * steps.beside(stride)


def _advanced(positions: Term, strides: Sequence[Index]) -> Term:
    """`positions`, plus each cell's place on each axis times that axis's stride."""
    for axis, (extent, stride) in enumerate(zip(positions.extents, strides, strict=True)):
        if extent != 1 and stride != 0:
            positions += _times(positions.positions(axis), stride)
    return positions


def _subject(builder: IRBuilder, indexed: SSAValue, axis: int) -> str:
    return f"axis {axis} of {_name(builder, indexed)}"


def _name(builder: IRBuilder, value: SSAValue) -> str:
    if isinstance(view := value.owner, pypto.ViewOp):
        whole = builder.extents(value) == builder.extents(view.buffer)
        return ("" if whole else "a view of ") + _name(builder, view.buffer)
    root = root_of(value)
    named = root.name_hint or not isinstance(root.owner, Operation) or NAME in root.owner.attributes
    return f"'{name_of(root)}'" if named else "the indexed tensor"
