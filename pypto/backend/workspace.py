"""How much GM a lowered program allocates, as the emitted host function would take it from one block of memory."""

from __future__ import annotations

import math

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

from pypto.dialects import pypto
from pypto.dialects.elements import size_of
from pypto.lowering.analysis.functions import host_functions
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import product

_ALIGNMENT = 512
"""As in host.hpp."""
_LARGEST_BOUND = 1 << 31
"""Cells. A bound beyond this comes from the range of an integer type, and says nothing of the buffer."""


def workspace_bytes(module: ModuleOp) -> int:
    """The most that is allocated at once. A buffer whose size has no bound before the run is left out."""
    indices = IndexAnalysis()
    return max((_peak(function.body.block, indices) for function in host_functions(module)), default=0)


def _peak(block: Block, indices: IndexAnalysis) -> int:
    """A buffer lives to the end of its block."""
    held = peak = 0
    for op in block.ops:
        if isinstance(op, pypto.AllocOp):
            cells = product(indices.extents(op.result))
            if cells.constant is not None or cells.upper_bound() < _LARGEST_BOUND:
                size = int(max(cells.upper_bound(), 0)) * size_of(pypto.element_type(op.result))
                held += math.ceil(size / _ALIGNMENT) * _ALIGNMENT
        nested = (_peak(inner, indices) for region in op.regions for inner in region.blocks)
        peak = max(peak, held + max(nested, default=0))
    return peak
