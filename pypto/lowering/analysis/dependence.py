"""Decides whether the iterations of a tensor-level loop may run in any order."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import product as pairs

from xdsl.dialects import scf
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, SSAValue

from pypto.dialects import pypto
from pypto.dialects.annotations import INDEPENDENT
from pypto.lowering.analysis.accesses import Access, accesses_within
from pypto.lowering.analysis.index_analysis import IndexAnalysis, varies_in
from pypto.lowering.analysis.index_expr import ZERO, Application, Expr, Kind, Variable

_MAX_BOXES = 48
"""Boxes of one buffer are compared in pairs, so a loop with more of them stays sequential."""


def is_independent(loop: scf.ForOp, indices: IndexAnalysis) -> bool:
    """Whether no iteration writes what another touches, by proof or by the user's promise."""
    return not loop.iter_args and next(_carried(loop, indices), None) is None


def carried_buffers(loop: scf.ForOp, indices: IndexAnalysis) -> set[SSAValue]:
    """The buffers from outside a loop in which one iteration may write what another touches."""
    return set(_carried(loop, indices))


def mark_independent_loops(block: Block, indices: IndexAnalysis) -> None:
    """Among the loops that hold stages."""
    for loop in block.walk():
        if isinstance(loop, scf.ForOp) and any(isinstance(op, pypto.StageOp) for op in loop.walk()):
            if is_independent(loop, indices):
                loop.attributes[INDEPENDENT] = UnitAttr()
            else:
                loop.attributes.pop(INDEPENDENT, None)


def _carried(loop: scf.ForOp, indices: IndexAnalysis) -> Iterator[SSAValue]:
    shared: dict[SSAValue, dict[object, Access]] = defaultdict(dict)
    for access in accesses_within(loop, indices):
        if not loop.is_ancestor(access.root.owner):
            shared[access.root].setdefault((access.buffer, access.offsets, access.extents, access.writes), access)
    iterations = _Iterations(loop, indices)
    for root, distinct in shared.items():
        boxes = list(distinct.values())
        if not any(box.writes for box in boxes):
            continue
        if INDEPENDENT in loop.attributes:
            # The promise is not taken for a scratch buffer that every iteration plainly overwrites.
            if not all(iterations.moves(box) for box in boxes if box.writes):
                yield root
        elif len(boxes) > _MAX_BOXES or not iterations.never_meet(boxes):
            yield root


class _Iterations:
    """Compares a box in one iteration with a box in a later one."""

    def __init__(self, loop: scf.ForOp, indices: IndexAnalysis):
        self._loop, self._indices = loop, indices
        index = indices.expr(loop.body.block.args[0]).atom
        assert isinstance(index, Variable)
        self._index = index

    def moves(self, write: Access) -> bool:
        """Whether different iterations may write different places, or only add."""
        if not isinstance(write.op, pypto.AssembleOp) or write.op.accumulate:
            return True
        return any(map(self._follows_iteration, write.offsets))

    def _follows_iteration(self, expr: Expr) -> bool:
        """An inner loop's index does so only through its bounds."""
        return any(
            variable is self._index
            or variable.lower is None
            or variable.upper is None
            or self._follows_iteration(variable.lower)
            for variable in expr.variables()
            if self._varies(variable)
        )

    def never_meet(self, boxes: list[Access]) -> bool:
        # Under an alias whose rows change in length, one position is different cells in different iterations.
        keeps_strides = not any(varies_in(self._loop, extent) for extent in boxes[0].shape[1:])
        if not keeps_strides or not all(box.shares_axes_with(boxes[0]) for box in boxes):
            return False
        conflicting = [(a, b) for a, b in pairs(boxes, repeat=2) if a.writes or b.writes]
        return any(
            all(self._apart(a, b, *case) for case in cases for a, b in conflicting) for cases in self._orderings(boxes)
        )

    def _orderings(self, boxes: list[Access]) -> Iterator[list[tuple[Expr, Expr]]]:
        """Ways to write an earlier and a later index, each as a list of cases that together cover all pairs."""
        index, step = self._index, self._indices.expr(self._loop.step)
        yield [(Expr.of(index), self._fresh(Expr.of(index) + step, index.upper))]
        if index.low < 0:
            return
        # A flattened nest divides its index to get one for each axis.
        atoms = [atom for box in boxes for offset in box.offsets for atom in offset.atoms()]
        divisions = (a for a in atoms if isinstance(a, Application) and a.kind in (Kind.DIV, Kind.REM))
        for divisor in dict.fromkeys(a.operands[1] for a in divisions if a.operands[0].atom is index):
            major, minor = self._fresh(ZERO, None), self._fresh(ZERO, divisor - 1)
            later_major = self._fresh(major + 1, None) * divisor + self._fresh(ZERO, divisor - 1)
            later_minor = major * divisor + self._fresh(minor + 1, divisor - 1)
            yield [(major * divisor + minor, later) for later in (later_major, later_minor)]

    def _apart(self, first: Access, second: Access, earlier: Expr, later: Expr) -> bool:
        starts, sizes = self._in_iteration(first, earlier)
        other_starts, other_sizes = self._in_iteration(second, later)
        return any(
            b.surely_at_least(a + m) or a.surely_at_least(b + n)
            for a, m, b, n in zip(starts, sizes, other_starts, other_sizes, strict=True)
        )

    def _in_iteration(self, box: Access, index: Expr) -> tuple[list[Expr], list[Expr]]:
        """The box when the loop's index is `index`, with new unknowns for all else that varies inside the loop."""
        values = {self._index: index}

        def rewrite(expr: Expr) -> Expr:
            for variable in sorted(expr.variables(), key=lambda v: v.rank):
                if variable not in values and self._varies(variable):
                    lower, upper = (None if b is None else rewrite(b) for b in (variable.lower, variable.upper))
                    values[variable] = self._fresh(lower, upper)
            return expr.substitute(values)

        return [rewrite(offset) for offset in box.offsets], [rewrite(extent) for extent in box.extents]

    def _varies(self, variable: Variable) -> bool:
        return isinstance(variable.source, SSAValue) and self._loop.is_ancestor(variable.source.owner)

    def _fresh(self, lower: Expr | None, upper: Expr | None) -> Expr:
        return Expr.of(self._indices.variable(None, lower, upper))
