"""Whether a tile can stay on chip through a whole loop, without costing the others their second slots."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from xdsl.ir import SSAValue

from pypto.dialects import pto, pypto
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.hoisting.invariants import Hoist
from pypto.lowering.scheduling.flow import origins, tile_inputs
from pypto.lowering.scheduling.lifetimes import Buffer, Lifetimes
from pypto.lowering.scheduling.placement import units_needed
from pypto.target import Target


class Room:
    """The tiles of one launch, as they will live once the hoists that it has granted are made."""

    def __init__(self, device: pypto.DeviceOp, indices: IndexAnalysis, target: Target):
        self._target = target
        lifetimes = Lifetimes(device.body.block.ops, target.arch, indices)
        self._buffers: dict[SSAValue, Buffer] = {buffer.op.results[0]: buffer for buffer in lifetimes.buffers}

    def free(self, tile: SSAValue) -> None:
        del self._buffers[tile]

    def grant(self, hoist: Hoist) -> bool:
        (tile,) = origins(hoist.op.writes()[0], tile_inputs)
        old, space = self._buffers[tile], hoist.type.space
        span = old.home
        while span.loop is not hoist.loop:
            assert span.parent is not None
            span = span.parent
        kept = replace(old, start=span.start, end=span.end, pipes=[], partners=[])
        kept.size = -(-hoist.type.size_bytes // pto.ALIGNMENT[space])
        others = [
            other
            for other in self._buffers.values()
            if other.start <= span.end and span.start <= other.end and other.type.space is space and other is not old
        ]
        limit = self._target.capacity(space.value) // pto.ALIGNMENT[space]

        def needed(buffers: Sequence[Buffer], slots: int) -> int:
            scopes = (scope for buffer in buffers if (scope := buffer.gains_from) and span.contains(scope))
            return units_needed(buffers, dict.fromkeys(scopes, slots) if slots > 1 else {}, limit, share_slots=False)

        fits = (after := needed([kept, *others], 2)) <= limit
        if not fits and isinstance(hoist.op, pto.TLoadOp):
            # Where second slots do not fit anyway, a load less is worth any room that it does not take from them.
            fits = after <= needed([old, *others], 2) and needed([kept, *others], 1) <= limit
        if fits:
            self._buffers[tile] = kept
        return fits
