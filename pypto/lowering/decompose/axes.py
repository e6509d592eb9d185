"""Boxes that span every axis but one."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from pypto.dialects import pypto
from pypto.lowering.analysis.index_expr import Index
from pypto.lowering.decompose.terms import Term
from pypto.lowering.rewriting.builder import IRBuilder


def replaced(extents: Sequence[Index], axis: int, extent: Index) -> list[Index]:
    return [*extents[:axis], extent, *extents[axis + 1 :]]


def corner(value: SSAValue, axis: int, start: Index) -> list[Index]:
    return replaced([0] * pypto.rank_of(value), axis, start)


def band(builder: IRBuilder, source: SSAValue, axis: int, start: Index, length: Index) -> Term:
    """`length` slices along `axis` of a tensor or a buffer, from `start` on."""
    read = builder.slice if pypto.is_tensor(source) else builder.view
    return Term.of(builder, read(source, corner(source, axis, start), replaced(builder.extents(source), axis, length)))


def write_band(term: Term, buffer: SSAValue, axis: int, start: Index) -> None:
    term.builder.assemble(term.tensor(), buffer, corner(buffer, axis, start))
