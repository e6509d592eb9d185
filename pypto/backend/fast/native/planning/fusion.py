"""Joins neighbouring instructions over the same rows and columns into one loop."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pypto.backend.fast.native.planning.liveness import before_write
from pypto.backend.fast.native.planning.places import GM, Place
from pypto.backend.fast.native.planning.pointwise import Pointwise, Term
from pypto.backend.fast.native.planning.scalars import Scalars
from pypto.backend.fast.native.planning.steps import Atom, Call, Compute, Invocation, bodies
from pypto.backend.fast.native.routines.loops import FusedLoop, Memory, Node
from pypto.backend.fast.native.routines.numbers import Element
from pypto.backend.fast.native.routines.routine import LANES
from pypto.dialects import pto

_MOST_FUSED = 96
_CELLS_IN_A_NANOSECOND = 16


def _is_fold(step: Pointwise) -> bool:
    return step.term.action.startswith("fold")


def _clash(a: Place, b: Place) -> bool:
    return a.region.overlaps(b.region) and not a.is_same(b)


class _Group:
    """Instructions that could be fused, were no byte that they store also touched as another cell."""

    def __init__(self, steps: Sequence[Pointwise]):
        self.steps: list[Pointwise] = []
        self.forwarded: dict[Term, Term] = {}
        """For a load, what an earlier instruction has put there."""
        for step in steps[:_MOST_FUSED]:
            if not self._admits(step):
                break
            self.steps.append(step)

    def _admits(self, step: Pointwise) -> bool:
        if self.steps and step.extents != self.steps[0].extents:
            return False
        if _is_fold(step) and any(_is_fold(other) and other.term.action != step.term.action for other in self.steps):
            return False
        if step.place.region.memory == GM:
            touched = (place for other in self.steps for place in (other.place, *(load.detail for load in other.loads)))
            if any(_clash(place, step.place) for place in touched):
                return False
        for load in step.loads:
            region = load.detail.region
            writer = next((other for other in reversed(self.steps) if other.place.region.overlaps(region)), None)
            if writer is not None:
                if _is_fold(writer) or not writer.place.is_same(load.detail):
                    return False
                self.forwarded[load] = writer.term
        return True

    def stored(self) -> list[Pointwise]:
        """Those whose results are needed in memory."""
        live, needed = self.steps[-1].live_after, list[Pointwise]()
        for step in reversed(self.steps):
            region = step.place.region
            is_read = region.memory != pto.Space.VEC or any(map(region.overlaps, live))
            if is_read and not any(later.place.is_same(step.place) for later in needed):
                needed.append(step)
            live = before_write(live, region)
        return needed[::-1]

    def is_safe(self, stored: Sequence[Pointwise]) -> bool:
        """One instruction alone overlaps its operands only in ways that going forward keeps right."""
        loaded = [load.detail for step in self.steps for load in step.loads if load not in self.forwarded]
        touched = [*loaded, *(step.place for step in stored)]
        return len(self.steps) == 1 or not any(
            place is not step.place
            and (place.region.overlaps(step.place.region) if _is_fold(step) else _clash(place, step.place))
            for step in stored
            for place in touched
        )


class _Numbering:
    """The nodes of a loop, and its arguments."""

    def __init__(self, group: _Group):
        self.nodes: list[Node] = []
        self.arguments: list[Atom] = list(group.steps[0].extents)
        self._forwarded = group.forwarded
        self._numbers: dict[object, int] = {}

    def number(self, term: Term) -> int:
        while term in self._forwarded:
            term = self._forwarded[term]
        if term not in self._numbers:
            key: object = term.detail[:3] if term.action == "load" else term
            if key not in self._numbers:
                inputs = tuple(map(self.number, term.inputs))
                if term.action == "load":
                    self.add_access("load", term.detail, ())
                elif term.action == "scalar":
                    self.nodes.append(Node("scalar", term.element))
                    self.arguments.append(term.detail)
                else:
                    self.nodes.append(Node(term.action, term.element, inputs, term.detail))
                self._numbers[key] = len(self.nodes) - 1
            self._numbers[term] = self._numbers[key]
        return self._numbers[term]

    def add_access(self, action: str, place: Place, inputs: tuple[int, ...], fold: Term | None = None) -> None:
        element, detail = (fold.element, fold.detail) if fold else (Element("", place.bits), None)
        self.nodes.append(Node(action, element, inputs, detail, Memory(place.access, place.region.memory == GM)))
        self.arguments += place.arguments


class Fusion:
    def __init__(self, scalars: Scalars):
        self._s = scalars

    def apply(self, steps: list[Any]) -> None:
        """Replace each `Pointwise`, in place. Arithmetic among them moves ahead."""
        fused: list[Any] = []
        waiting: list[Pointwise] = []
        with self._s.nested(fused):
            for step in steps:
                if isinstance(step, Pointwise):
                    waiting.append(step)
                    continue
                if not isinstance(step, Compute) and getattr(step, "touches_memory", True):
                    self._flush(waiting)
                for inner in bodies(step):
                    self.apply(inner)
                fused.append(step)
            self._flush(waiting)
        steps[:] = fused

    def _flush(self, waiting: list[Pointwise]) -> None:
        while waiting:
            group = _Group(waiting)
            while not group.is_safe(stored := group.stored()):
                # Large steps at first keep this from taking cubic time.
                del group.steps[-1 - len(group.steps) // 8 :]
            del waiting[: len(group.steps)]
            self._s.steps.append(self._call(group, stored))

    def _call(self, group: _Group, stored: Sequence[Pointwise]) -> Call:
        numbering = _Numbering(group)
        values = [numbering.number(step.term.inputs[0] if _is_fold(step) else step.term) for step in stored]
        for step, value in zip(stored, values, strict=True):
            fold = step.term if _is_fold(step) else None
            numbering.add_access(fold.action if fold else "store", step.place, (value,), fold)
        first, nodes = group.steps[0], tuple(numbering.nodes)
        cols = first.extents[1]
        loop = FusedLoop(nodes, is_ragged=not isinstance(cols, int) or cols % LANES != 0)
        return Call(
            [step.occurrence for step in group.steps],
            self._s.all(*(step.condition for step in group.steps)),
            [*(check for step in group.steps for check in step.checks), Invocation(loop, numbering.arguments)],
            first.cells * len(nodes) // _CELLS_IN_A_NANOSECOND,
        )
