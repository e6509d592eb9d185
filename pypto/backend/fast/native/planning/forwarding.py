"""Lets a product read its factors in L1, where copying them to L0 would serve nothing else."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from pypto.backend.fast.native.planning.places import Region, whole_region
from pypto.backend.fast.native.planning.pointwise import Pointwise
from pypto.backend.fast.native.planning.scalars import Scalars
from pypto.backend.fast.native.planning.steps import Atom, Call, Invocation, Occurrence, Repeat, TileValue, bodies
from pypto.backend.fast.native.routines.products import Product
from pypto.dialects import pto

_ALL_OF_L1 = Region(pto.Space.MAT, 0, 2**63)


class Source(NamedTuple):
    """Where a factor is copied from, as a product can take it."""

    lines: tuple[Atom, ...]
    is_transposed: bool


@dataclass(eq=False)
class FactorCopy(Call):
    source: Source = field(kw_only=True)

    @property
    def origin(self) -> Region:
        return whole_region(self.ops[0].operands[0])

    @property
    def factor(self) -> TileValue:
        return self.ops[0].operands[-1]


def _occurrence(step: object) -> Occurrence | None:
    return step.occurrence if isinstance(step, Pointwise) else step.ops[0] if isinstance(step, Call) else None


def _written(steps: Sequence[Any]) -> Iterator[Region]:
    for step in steps:
        for body in bodies(step):
            yield from _written(body)
        if (occurrence := _occurrence(step)) is None or not getattr(step, "touches_memory", True):
            continue
        op = occurrence.op
        if not isinstance(op, pto.Instruction) or isinstance(op, pto.QueueOp):
            # Another core may write there.
            yield _ALL_OF_L1
        else:
            yield from (whole_region(value) for value in occurrence.operands[-1:] if isinstance(value, TileValue))


_Held = dict[TileValue, tuple[FactorCopy, bool]]
"""The copy that each tile is sure to hold, and whether its source is still as it was."""


class Forwarding:
    def __init__(self, scalars: Scalars):
        self._s = scalars
        self._copies: dict[Call, dict[int, FactorCopy]] = {}
        """For a product, the copy behind each of its factors."""
        self._needed: set[Region] = set()
        """The parts of L0 that something reads in another way."""

    def apply(self, steps: list[Any]) -> None:
        self._follow(steps, {})
        if self._copies:
            self._rewrite(steps)

    def _follow(self, steps: Sequence[Any], held: _Held) -> None:
        for step in steps:
            if not isinstance(step, Repeat):
                self._note_reads(step, held)
                for body in bodies(step):
                    self._follow(body, held.copy())
            for region in _written([step]) if held else ():
                for tile, (copy, _) in list(held.items()):
                    if region.overlaps(whole_region(tile)):
                        del held[tile]
                    elif region.overlaps(copy.origin):
                        held[tile] = copy, False
            if isinstance(step, Repeat):
                for body in bodies(step):
                    self._follow(body, held.copy())
            elif isinstance(step, FactorCopy):
                held[step.factor] = step, True

    def _note_reads(self, step: object, held: _Held) -> None:
        occurrence = _occurrence(step)
        if occurrence is None or isinstance(step, FactorCopy) or not getattr(step, "touches_memory", True):
            return
        is_native = isinstance(step, Call) and any(isinstance(call.routine, Product) for call in step.invocations)
        for tile in occurrence.operands:
            if isinstance(tile, TileValue) and tile.layout.space in (pto.Space.LEFT, pto.Space.RIGHT):
                copy, is_intact = held.get(tile, (None, False))
                if copy and is_intact and is_native and isinstance(step, Call):
                    self._copies.setdefault(step, {})[tile.layout.space == pto.Space.RIGHT] = copy
                else:
                    self._needed.add(whole_region(tile))

    def _is_needless(self, copy: FactorCopy) -> bool:
        return not any(map(whole_region(copy.factor).overlaps, self._needed))

    def _rewrite(self, steps: list[Any]) -> None:
        kept: list[Any] = []
        with self._s.nested(kept):
            for step in steps:
                for body in bodies(step):
                    self._rewrite(body)
                for side, copy in self._copies.get(step, {}).items():
                    if self._is_needless(copy):
                        self._forward(step, side, copy)
                if not (isinstance(step, FactorCopy) and self._is_needless(step)):
                    kept.append(step)
        steps[:] = kept

    def _forward(self, product: Call, side: int, copy: FactorCopy) -> None:
        """Should Python have to run the product, it makes the copy first."""
        ((routine, arguments),), (lines, is_transposed) = product.invocations, copy.source
        assert isinstance(routine, Product)
        start = Product.FIRST_FACTOR + side * len(lines)
        arguments = *arguments[:start], *lines, *arguments[start + len(lines) :]
        product.invocations = [Invocation(replace(routine, takes_rows=True) if is_transposed else routine, arguments)]
        product.ops, product.condition = [*copy.ops, *product.ops], self._s.all(product.condition, copy.condition)
