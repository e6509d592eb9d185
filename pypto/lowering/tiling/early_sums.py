"""Sums over `x - centre`, found in the same pass as the reduction that gives the centre.

Each takes a provisional shift off `x`, and corrects for it. That spares a softmax or a variance one pass over GM.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping

import numpy as np
from xdsl.dialects.builtin import f32
from xdsl.ir import Operation

from pypto.dialects import pto, pypto
from pypto.lowering.analysis.index_expr import Expr, equal
from pypto.lowering.tiling.node import Node
from pypto.lowering.tiling.tiles import Cut
from pypto.lowering.tiling.vector_ops import Operand, Value
from pypto.lowering.tiling.vector_reductions import VectorReductions, combiner_of

_LARGEST_SHIFT = 1e28
"""It is finite, so that a line which holds an infinity still sums to one."""


class EarlySum(ABC):
    def __init__(self, node: Node, x: Node, centre: Node, reductions: VectorReductions):
        self.node, self.x, self.centre = node, x, centre
        self._reductions, self._ops, self._builder = reductions, reductions.ops, reductions.ops.builder
        self._builder.stand_for(node.op)
        self.total = reductions.start(node, by_cell=False)
        self._start()

    @abstractmethod
    def _start(self) -> None: ...

    @abstractmethod
    def add(self, x: Operand, cut: Cut, running: Mapping[Node, Value]) -> None:
        """Take in one tile, which the plain reductions that are `running` have taken in already."""

    @abstractmethod
    def correct(self, centre: Operand, length: Expr) -> None:
        """Make `total` the sum over all of a line that is not empty."""

    def _binary(self, kind: type[Operation], lhs: Operand, rhs: Operand) -> Value:
        return self._ops.binary(kind, f32, lhs, rhs)

    def _accumulate(self, running: Value, terms: Value) -> None:
        self._reductions.accumulate(self.node, running, self._reductions.reduce(self.node, terms))

    def _assign(self, target: Value, value: Value) -> None:
        self._builder.run(pto.TMovOp, value.tile, target.tile)


class _SumOfExponentials(EarlySum):
    """The shift is the maximum so far, but finite, so that a run of -inf adds 0."""

    def _start(self) -> None:
        self._shift = self._ops.spread(self._builder.scalar(float(np.finfo(np.float32).min), f32), f32, self.total.axes)

    def add(self, x: Operand, cut: Cut, running: Mapping[Node, Value]) -> None:
        shift = self._binary(pypto.MaximumOp, self._shift, running[self.centre])
        self._rescale(shift)
        self._assign(self._shift, shift)
        self._accumulate(self.total, self._exp_of_difference(x, shift))

    def correct(self, centre: Operand, length: Expr) -> None:
        # This changes only the sum of a line that is all -inf: to NaN, as in two passes.
        self._rescale(centre)

    def _rescale(self, shift: Operand) -> None:
        self._builder.run(
            pto.TMulOp, self.total.tile, self._exp_of_difference(self._shift, shift).tile, self.total.tile
        )

    def _exp_of_difference(self, lhs: Operand, rhs: Operand) -> Value:
        difference = self._binary(pypto.SubOp, lhs, rhs)
        return self._ops.apply(pto.TExpOp, f32, difference.axes, difference.tile)


class _SumOfSquares(EarlySum):
    """The shift is the first tile's mean. Cancellation can then magnify errors by the number of tiles at most."""

    def _start(self) -> None:
        self._shift, self._linear = (self._reductions.start(self.node, by_cell=False) for _ in range(2))

    def add(self, x: Operand, cut: Cut, running: Mapping[Node, Value]) -> None:
        with self._builder.when(equal(cut.start, 0)):
            count = self._builder.scalar(cut.extent.valid, f32)
            shift = self._binary(pypto.DivOp, self._reductions.reduce(self.node, x), count)
            for kind, limit in ((pypto.MinimumOp, _LARGEST_SHIFT), (pypto.MaximumOp, -_LARGEST_SHIFT)):
                shift = self._binary(kind, shift, self._builder.scalar(limit, f32))
            self._assign(self._shift, shift)
        deviation = self._binary(pypto.SubOp, x, self._shift)
        self._accumulate(self._linear, deviation)
        self._accumulate(self.total, self._binary(pypto.MulOp, deviation, deviation))

    def sum_of_x(self, length: Expr) -> Value:
        whole = self._binary(pypto.MulOp, self._shift, self._builder.scalar(length, f32))
        return self._binary(pypto.AddOp, self._linear, whole)

    def correct(self, centre: Operand, length: Expr) -> None:
        """The sum of `(d - e)²` is that of `d²`, plus `e * (length * e - 2 * sum(d))`."""
        scalar, error = self._builder.scalar, self._binary(pypto.SubOp, centre, self._shift)
        doubled = self._binary(pypto.AddOp, self._linear, self._linear)
        factor = self._binary(pypto.SubOp, self._binary(pypto.MulOp, error, scalar(length, f32)), doubled)
        corrected = self._binary(pypto.AddOp, self.total, self._binary(pypto.MulOp, error, factor))
        self._assign(self.total, self._binary(pypto.MaximumOp, corrected, scalar(0, f32)))


def implied_sums(plain: Collection[Node], early: Collection[EarlySum]) -> dict[Node, _SumOfSquares]:
    """The plain sums that need no work of their own, as a sum of squares has found them on its way."""
    sums = [node for node in plain if combiner_of(node) == pypto.Combiner.SUM]
    return {node: one for one in early for node in sums if isinstance(one, _SumOfSquares) and node.operands == [one.x]}


def early_sum(node: Node, beside: Collection[Node], reductions: VectorReductions) -> EarlySum | None:
    """Start `node` if it can share the pass of the reductions `beside`, which are a level below it."""
    if combiner_of(node) != pypto.Combiner.SUM or node.element != f32:
        return None
    match node.inputs[0]:
        case Node(pypto.ExpOp(), _, [Node(pypto.SubOp(), _, [Node() as x, Node() as peak])]):
            if peak in beside and combiner_of(peak) == pypto.Combiner.MAX and peak.operands == [x]:
                return _SumOfExponentials(node, x, peak, reductions)
        case Node(pypto.MulOp(), _, [Node(pypto.SubOp(), _, [Node() as x, Node() as mean]) as first, second]):
            is_next = all(x.level < other.level == mean.level for other in beside)
            if first is second and is_next and x.axes - mean.axes == {reductions.inner} and mean.axes <= x.axes:
                return _SumOfSquares(node, x, mean, reductions)
    return None
