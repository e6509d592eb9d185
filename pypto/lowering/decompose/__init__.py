"""`pypto-decompose`: rewrites tensor ops until the target has an instruction, or a scalar loop, for each."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import GreedyRewritePatternApplier, PatternRewriteWalker

from pypto.dialects.annotations import target_of
from pypto.lowering.analysis.functions import host_functions
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.decompose.elementwise import DecomposeElementwise
from pypto.lowering.decompose.indexed import (
    DecomposeAccumulate,
    DecomposeConcat,
    DecomposeIndexedRead,
    DecomposeIndexedWrite,
)
from pypto.lowering.decompose.reductions import DecomposeArgReduce, DecomposeReduce, DecomposeScan, DecomposeSoftmax
from pypto.lowering.decompose.sorting import DecomposeTopK

__all__ = ["DecomposePass"]

_PATTERNS = (
    DecomposeElementwise,
    DecomposeReduce,
    DecomposeSoftmax,
    DecomposeArgReduce,
    DecomposeScan,
    DecomposeConcat,
    DecomposeIndexedRead,
    DecomposeIndexedWrite,
    DecomposeAccumulate,
    DecomposeTopK,
)


@dataclass(frozen=True)
class DecomposePass(ModulePass):
    """Expands composite ops, and widens those whose element type has no instruction."""

    name = "pypto-decompose"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        for function in host_functions(op):
            indices = IndexAnalysis()
            patterns = GreedyRewritePatternApplier(
                [pattern(target, indices) for pattern in _PATTERNS], dce_enabled=False
            )
            PatternRewriteWalker(patterns).rewrite_region(function.body)
