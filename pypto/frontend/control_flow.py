"""Run-time loops and branches, and what becomes of the variables that they change."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from pypto.dialects.annotations import INDEPENDENT
from pypto.frontend.joins import (
    Carried,
    CarriedExtents,
    Edge,
    Layout,
    Merger,
    conflict,
    is_scalar,
    is_tensor,
    learn_changed_axes,
    same,
)
from pypto.frontend.scalar import SymbolicScalar, truth
from pypto.frontend.settings import SETTINGS
from pypto.frontend.storage import Storage, Storages
from pypto.frontend.trace import Extents, Scope, Trace, current
from pypto.frontend.variables import UNBOUND, Slot, Unknown, Variables
from pypto.lowering.analysis.index_expr import Expr, Variable

_CARRIED = "carried"
_RETYPED = "retyped"
PEELED = "peeled"
"""The fact that lists, by location, the loops whose first iteration is traced on its own."""


@dataclass
class Flow:
    """What a trace knows about the user's Python variables."""

    unknown: dict[Slot, Unknown] = field(default_factory=dict)
    loops: list[LoopBody] = field(default_factory=list)
    if_read: dict[str, Callable[[], None]] = field(default_factory=dict)
    """What to learn when a name that only another arm has set turns out to be read."""
    offer: Callable[[], Variables] | None = None
    """For a loop about to start: gives the variables of the `for` statement that is asking it for an item."""
    bounds: list[Any] = field(default_factory=list)
    """The bounds of the open calls of `pypto.loop`."""


def variables_of(trace: Trace, mention: Callable[[], object], overwritten: Collection[str] = ()) -> Variables:
    return Variables(mention, trace.external, trace.part(Flow).unknown, overwritten)


def _warn_of_outer_changes(variables: Variables, consequence: str) -> None:
    for label in variables.changed_outside_kernel():
        current().warn(f"{label!r} lives outside the kernel, so {consequence}; use a local variable")


class _Body:
    """A scope while it is being traced."""

    def __init__(self, trace: Trace, is_loop: bool):
        self.trace, self.flow, self.outside = trace, trace.part(Flow), trace.scope
        self.scope = Scope(trace.scope, trace.scope.key_at(trace.location), trace.location, is_loop)
        self.building = ExitStack()
        self._settings = SETTINGS.get()

    def enter(self, block: Block) -> None:
        op, end = block.parent_op(), block.last_op
        assert op is not None and end is not None
        self.scope.op, self._end, self.trace.scope = op, end, self.scope

    def leave(self) -> Edge:
        """Return to the outer scope and its valid shapes, and give the edge at the body's end."""
        self.trace.require_closed(self.scope)
        self.building.close()
        self.trace.scope = self.outside
        self.trace.move_to(self.scope.location)
        SETTINGS.set(self._settings)
        valid_before = self.trace.part(Storages).valid_before.pop(self.scope, {})
        edge = Edge(self.scope, self._end, {storage: storage.valid for storage in valid_before})
        for storage, valid in valid_before.items():
            storage.valid = valid
        return edge


class LoopBody(_Body):
    def __init__(self, start: Expr, stop: Expr, step: Expr, variables: Variables, parallel: bool):
        trace = current()
        super().__init__(trace, is_loop=True)
        self.variables, self._surely_runs = variables, stop.surely_at_least(start + 1)
        marks = [INDEPENDENT] if parallel else []
        self.index = self.building.enter_context(trace.builder.loop(start, stop, step, marks=marks))
        variable = self.index.atom
        assert isinstance(variable, Variable) and isinstance(variable.source, SSAValue)
        assert isinstance(variable.source.owner, Block)
        variable.source.name_hint = "index"
        self.enter(variable.source.owner)
        trace.adopt(self.index)
        self.flow.loops.append(self)

        self.before, self._lengths = variables.read(), variables.lengths()
        self._entry = Edge(self.outside, self.scope.op, {})
        self._carried: dict[Slot, Carried] = {}
        self._refused: set[Slot] = set()
        for slot, value in self.before.items():
            fact = trace.facts.get((self.scope.key, slot.label))
            if isinstance(fact, Layout) or (fact == _CARRIED and value is not UNBOUND):
                initial = fact if value is UNBOUND else value
                self._carried[slot] = Carried(self.scope, slot.label, self._entry, initial)
                variables.write(slot, self._carried[slot].inside)
            elif fact not in (None, _CARRIED):
                self._refused.add(slot)
                variables.write(slot, Unknown(fact))
                if (self.scope.key, slot.label, _RETYPED) in trace.facts:
                    self.flow.if_read[slot.label] = self._peel

        self._extents: dict[Storage, CarriedExtents] = {}
        for key in trace.facts.get((self.scope.key, "tensors"), ()):
            if (storage := trace.part(Storages).by_key.get(key)) is not None:
                storage.set_valid(self._carry_extents(storage).inside)

    def _peel(self) -> None:
        """After a first `w = cast(w, ...)`, the shape and dtype of `w` may hold still. Other facts are then stale."""
        peeled = self.trace.facts.get(PEELED, frozenset())
        if self.scope.location not in peeled:
            self.trace.facts.clear()
            self.trace.learn(PEELED, peeled | {self.scope.location})

    def _carry_extents(self, storage: Storage) -> CarriedExtents:
        if storage not in self._extents:
            self._extents[storage] = CarriedExtents(self.scope, storage.key, storage.shape, self._entry, storage.valid)
        return self._extents[storage]

    def learn_of(self, slot: Slot, fact: object) -> None:
        self.trace.learn((self.scope.key, slot.label), fact)

    def close(self) -> None:
        back = self.leave()
        self.flow.loops.pop()
        self.variables.require_lengths(self._lengths, self.scope)
        _warn_of_outer_changes(self.variables, "this loop changes it while compiling and not once an iteration")
        merger, after = Merger(self.scope), self.variables.read()
        for slot in {**self.before, **after}:
            initial, final = self.before.get(slot, UNBOUND), after.get(slot, UNBOUND)
            if slot in self._carried or not same(initial, final):
                self.variables.write(slot, self._value_after(merger, slot, initial, back, final))
        if back.valid:
            key = (self.scope.key, "tensors")
            self.trace.learn(key, {**self.trace.facts.get(key, {}), **{storage.key: None for storage in back.valid}})
        for storage, valid in back.valid.items():
            storage.set_valid(self._carry_extents(storage).close(back, valid))

    def _value_after(self, merger: Merger, slot: Slot, initial: Any, back: Edge, final: Any) -> Any:
        carried = self._carried.get(slot)
        if carried or (initial is not UNBOUND and slot not in self._refused and self.variables.may_survive(slot)):
            unknown = conflict(slot.label, self.scope, carried.inside if carried else initial, final)
            if carried and unknown is None:
                return carried.close(back, final)
            if not isinstance(initial, Unknown):
                self.learn_of(slot, _CARRIED if unknown is None else unknown.reason)
            if unknown is not None and is_tensor(initial) and is_tensor(final):
                self.trace.learn((self.scope.key, slot.label, _RETYPED), True)
            if unknown is None and is_tensor(initial):
                learn_changed_axes(self.scope, slot.label, initial.storage.valid, back.valid_of(final.storage))
        if final is UNBOUND:
            return UNBOUND
        return merger.merge(slot.label, [(self._entry, UNBOUND if self._surely_runs else initial), (back, final)])


class Branch:
    """An `if` on a symbolic value. The rewritten source runs both arms, and calls this around each."""

    def __init__(self, test: SymbolicScalar, watched: Variables | Callable[[], object]):
        self.trace = trace = current()
        self.flow = trace.part(Flow)
        trace.follow_user()
        self._condition = truth(test.expr)
        self._variables = watched if isinstance(watched, Variables) else variables_of(trace, watched)
        self._before, self._lengths = self._variables.read(), self._variables.lengths(set)
        self._blocks = trace.builder.branch(self._condition)
        self._arms: list[tuple[Edge, dict[Slot, Any]]] = []

    def then(self) -> bool:
        self._body = _Body(self.trace, is_loop=False)
        block = self._blocks[len(self._arms)]
        self._body.building.enter_context(self.trace.builder.inside(block))
        self._body.enter(block)
        return True

    def _leave_arm(self) -> dict[Slot, Any]:
        edge = self._body.leave()
        # A list may grow or shrink if both arms agree on its length.
        self._variables.require_lengths(self._lengths, edge.scope)
        self._lengths = self._variables.lengths()
        self._arms.append((edge, self._variables.read()))
        return self._arms[-1][1]

    def otherwise(self) -> bool:
        after = self._leave_arm()
        for slot in {**self._before, **after}:
            initial, final = self._before.get(slot, UNBOUND), after.get(slot, UNBOUND)
            if initial is not final:
                self._variables.write(slot, initial)
                if initial is UNBOUND and (learn := self._carrier(slot, final)):
                    self.flow.if_read[slot.label] = learn
        return self.then()

    def _carrier(self, slot: Slot, value: Any) -> Callable[[], None] | None:
        """A name that only some paths set keeps its value from the last iteration. This makes the loop carry it."""
        loop = self.flow.loops[-1] if self.flow.loops else None
        if loop is None or loop.before.get(slot) is not UNBOUND or (loop.scope.key, slot.label) in self.trace.facts:
            return None
        if is_tensor(value) and all(isinstance(size, int) for size in value.shape):
            layout = Layout(tuple(value.shape), value.dtype)
        elif is_scalar(value):
            layout = Layout()
        else:
            return None
        return lambda: loop.learn_of(slot, layout)

    def merge(self, results: tuple[Any, Any] | None = None) -> Any:
        """End the branch. For a conditional expression, give the value that its two `results` merge into."""
        self._leave_arm()
        _warn_of_outer_changes(self._variables, "this branch changes it while compiling, whether or not it is taken")
        (first, first_values), (second, second_values) = self._arms
        merger = Merger(first.scope, self._condition)
        for slot in {**first_values, **second_values}:
            a, b = first_values.get(slot, UNBOUND), second_values.get(slot, UNBOUND)
            if a is not b or a is not self._before.get(slot, UNBOUND):
                on_use = self._carrier(slot, b if a is UNBOUND else a) if a is UNBOUND or b is UNBOUND else None
                self._variables.write(slot, merger.merge(slot.label, [(first, a), (second, b)], on_use))
        result = results and merger.merge("the result", [(first, results[0]), (second, results[1])])
        merged: dict[Storage, Extents] = {
            storage: merger.valid_shape(storage.shape, [(edge, edge.valid_of(storage)) for edge in (first, second)])
            for storage in {**first.valid, **second.valid}
        }
        for storage, valid in merged.items():
            storage.set_valid(valid)
        return result


def drop_empty_branches(function: Operation) -> None:
    """Erase what is left of conditions that turned out to need only arithmetic."""
    for op in [op for op in function.walk(reverse=True, region_first=True) if isinstance(op, scf.IfOp)]:
        if not op.results and all(isinstance(b.first_op, scf.YieldOp) for arm in op.regions for b in arm.blocks):
            op.detach()
            op.erase()
