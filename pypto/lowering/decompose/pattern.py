"""What the rewrite patterns of this pass share."""

from __future__ import annotations

from abc import ABC
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from pypto.dialects import pypto
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.decompose.terms import Term
from pypto.lowering.rewriting.builder import IRBuilder
from pypto.target import Target


@dataclass
class Decomposition(RewritePattern, ABC):
    """Rewrites an op into simpler ones, which may be decomposed in their turn."""

    target: Target
    indices: IndexAnalysis

    def builder(self, op: Operation, rewriter: PatternRewriter) -> IRBuilder:
        return IRBuilder(rewriter, self.indices, op)

    def source(self, op: pypto.AxisOp | pypto.TopKOp, rewriter: PatternRewriter) -> Term:
        return Term.of(self.builder(op, rewriter), op.source)


def replace(rewriter: PatternRewriter, op: Operation, *results: Term) -> None:
    rewriter.replace(op, [], [result.tensor() for result in results])


def stored(builder: IRBuilder, tensor: SSAValue) -> SSAValue:
    """A new buffer that holds `tensor`."""
    buffer = builder.alloc(builder.extents(tensor), pypto.element_type(tensor))
    builder.assemble(tensor, buffer)
    return buffer
