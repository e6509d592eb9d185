"""`pto-multi-buffer`: unrolls loops so that one trip's transfers can overlap another's compute."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import IndexType, ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriteWalker

from pypto.dialects import pto
from pypto.dialects.annotations import target_of
from pypto.errors import CompileError
from pypto.lowering.analysis.index_analysis import IndexAnalysis, trip_count, varies_in
from pypto.lowering.analysis.index_expr import ZERO, Expr, divide, remainder
from pypto.lowering.analysis.nesting import ops_in
from pypto.lowering.scheduling.calls import device_functions
from pypto.lowering.scheduling.fixed import fixed_memory
from pypto.lowering.scheduling.flow import LOOPS, SLOTS, most_trips
from pypto.lowering.scheduling.forecast import Forecast
from pypto.lowering.scheduling.lifetimes import HELD, Lifetimes, Span, by_space
from pypto.lowering.scheduling.placement import units_needed
from pypto.lowering.scheduling.steps import BarrierOp, FlagOp
from pypto.lowering.scheduling.unroll import Unrolling, UnrollLoop, constant_trips
from pypto.target import Target

_INNER_LOOP_OPS = 8192
_OUTER_LOOP_OPS = 768
"""How large unrolling may make a loop. One that holds other loops gains less, as they overlap already."""
_MOST_SLOTS = 4
_TOLERANCE = 0.05
"""A further slot is not worth having for this share of a trip."""
_FED_FROM_GM = {pto.Space.VEC, pto.Space.MAT}


class _Slots:
    """Decides how to unroll each loop that gains from more slots and has room."""

    def __init__(self, function: func.FuncOp, target: Target, indices: IndexAnalysis, options: MultiBufferPass):
        self._function, self._target, self._indices, self._options = function, target, indices, options
        self._lifetimes = Lifetimes([function], target.arch, indices)
        self._buffers = by_space(self._lifetimes.buffers)
        self._handed: dict[Span, set[pto.Space]] = defaultdict(set)
        for buffer in self._lifetimes.buffers:
            if (scope := buffer.gains_from) is not None:
                self._handed[scope].add(buffer.type.space)
        self._slots: dict[pto.Space, dict[Span, int]] = defaultdict(dict)
        self._chosen: dict[Operation, Unrolling] = {}

    def choose(self) -> dict[Operation, Unrolling]:
        """Inner loops choose first."""
        if not self._handed:
            return {}
        self._reserved, _ = fixed_memory(self._function, self._target, self._indices)
        forecast = Forecast(self._lifetimes, self._target, self._indices)
        for scope in sorted(self._handed, key=lambda scope: (scope.end, -scope.start)):
            assert scope.loop is not None
            if not any(map(_is_scheduled, scope.loop.walk())):
                self._choose_for(scope, forecast)
        return self._chosen

    def _choose_for(self, scope: Span, forecast: Forecast) -> None:
        loop = scope.loop
        assert isinstance(loop, scf.ForOp)
        holds_unrolled = any(op in self._chosen for op in loop.walk())
        most = (_OUTER_LOOP_OPS if holds_unrolled else _INNER_LOOP_OPS) // _unrolled_size(loop, self._chosen)
        depth = self._options.depth or self._depth_that_pays(scope, forecast)
        spaces = [space for space in self._handed[scope] if self._has_room(scope, space, depth)]
        unrolling = Unrolling(depth, self._first_copy(scope, depth))
        # A loop whose copies would not all run twice might as well go, unless its slots would then lose their turn.
        trips, rotates = constant_trips(loop, self._indices), unrolling.first_copy != ZERO
        if trips and trips < depth + 2 and not (rotates and any(not self._has_room(scope, s, trips) for s in spaces)):
            unrolling = Unrolling(trips)
        if spaces and unrolling.copies <= most:
            self._chosen[loop] = unrolling
            for space in spaces:
                self._slots[space][scope] = depth

    def _depth_that_pays(self, scope: Span, forecast: Forecast) -> int:
        """Two, or more if a tile stays in use for longer than two trips take."""
        assert scope.loop is not None
        spaces = self._own_memories(scope)
        # Each slot takes an event id, and one is kept for other flags.
        fillers: Counter[pto.Pipe] = Counter()
        for buffer in (buffer for space in spaces for buffer in self._buffers[space]):
            if (inner := buffer.gains_from) is not None and scope.contains(inner):
                fillers[buffer.pipes[0]] += 1 if inner is scope else _MOST_SLOTS
        most = min(
            _MOST_SLOTS,
            (self._target.event_ids - 1) // max(fillers.values(), default=1),
            _OUTER_LOOP_OPS // _unrolled_size(scope.loop, self._chosen),
            most_trips(scope.loop, self._indices) or _MOST_SLOTS,
        )
        is_paced_by_another_core = any(isinstance(op, pto.Semaphore) for op in scope.loop.walk())
        if most <= 2 or is_paced_by_another_core or not any(self._has_room(scope, space, 3) for space in spaces):
            return 2
        depths = (
            depth
            for space, wanted in forecast.slots_wanted(scope, most).items()
            for depth in range(3, min(math.ceil(wanted - _TOLERANCE), most) + 1)
            if space in spaces and self._has_room(scope, space, depth)
        )
        return max(depths, default=2)

    def _has_room(self, scope: Span, space: pto.Space, depth: int) -> bool:
        room = self._target.capacity(space.value) // pto.ALIGNMENT[space] - self._reserved[space].bit_length()
        live = [buffer for buffer in self._buffers[space] if buffer.start <= scope.end and scope.start <= buffer.end]
        wanted = self._slots[space] | {scope: depth}
        # A result may take the slot of a spent input, but then a third slot is no better than two of each.
        return any(units_needed(live, wanted, room, shares) <= room for shares in {False, depth == 2})

    def _own_memories(self, scope: Span) -> set[pto.Space]:
        """Those in which it hands tiles to or from GM, while the other loops of the loop around it leave them alone.

        Where loops take turns, they need the event ids, and each starts on the slots that the one before left idle.
        """
        assert scope.parent is not None
        outer = scope.parent.scope
        others = (other for other in self._handed if other not in (scope, outer) and outer.contains(other))
        return (self._handed[scope] & _FED_FROM_GM).difference(*(self._handed[other] for other in others if outer.loop))

    def _first_copy(self, scope: Span, depth: int) -> Expr:
        """The copy after the one that ended the loop's last run."""
        loop = scope.loop
        assert isinstance(loop, scf.ForOp) and scope.parent is not None
        outer = scope.parent.scope.loop
        if not (self._options.rotate_slots and isinstance(outer, scf.ForOp) and self._own_memories(scope)):
            return ZERO
        trips = trip_count(loop, self._indices)
        if varies_in(outer, trips) or not all(isinstance(op.lb.type, IndexType) for op in (loop, outer)):
            return ZERO
        index, start, step = self._indices.exprs((outer.body.block.args[0], outer.lb, outer.step))
        return remainder(divide(index - start, step) * remainder(trips, depth), depth)


def _is_scheduled(op: Operation) -> bool:
    if isinstance(op, pto.AllocTileOp):
        return op.addr is not None or HELD in op.attributes
    if isinstance(op, LOOPS):
        return SLOTS in op.attributes
    return isinstance(op, FlagOp | BarrierOp | pto.BufferToken)


def _unrolled_size(op: Operation, chosen: Mapping[Operation, Unrolling]) -> int:
    inside = sum(_unrolled_size(inner, chosen) for region in op.regions for inner in ops_in(region))
    return 1 + inside * (chosen[op].copies if op in chosen else 1)


@dataclass(frozen=True)
class MultiBufferPass(ModulePass):
    """Gives each tile that a loop hands from one pipe to another several slots, by unrolling the loop."""

    name = "pto-multi-buffer"

    depth: int | None = field(default=None, metadata={"choices": (2, 3)})
    """The slots of each tile. By default each loop gets from two to four, as many as pay and fit."""
    rotate_slots: bool = True
    """Without it, each run of a loop starts at its first slot, even if the run before has just ended there."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.depth is not None and self.depth < 1:
            raise CompileError(f"the depth of {self.name} must be at least 1, not {self.depth}")
        target = target_of(op)
        for function in device_functions(op) if self.depth != 1 else ():
            indices = IndexAnalysis()
            if loops := _Slots(function, target, indices, self).choose():
                pattern = UnrollLoop(loops, indices)
                walker = PatternRewriteWalker(pattern, walk_regions_first=True, apply_recursively=False)
                walker.rewrite_region(function.body)
