"""The unit flag: a bit for each box of the accumulator, by which the cube and the store pipe take turns."""

from __future__ import annotations

from functools import lru_cache

from xdsl.ir import Operation

from pypto.dialects import pto
from pypto.dialects.annotations import location_of
from pypto.errors import HazardError
from pypto.interpreter.extents import Extent
from pypto.interpreter.ordering import Clock, describe

_BOX_BYTES = 1024


@lru_cache(maxsize=256)
def _boxes(extent: Extent) -> int:
    address, pattern = extent
    boxes = 0
    for start, end in zip(pattern.starts.tolist(), pattern.ends.tolist(), strict=True):
        boxes |= (2 << (address + end - 1) // _BOX_BYTES) - (1 << (address + start) // _BOX_BYTES)
    return boxes


class UnitFlags:
    """Reports the waits that never end. Sets of boxes are the bits of an integer."""

    __slots__ = ("_before_final", "_full", "_last_product", "_unfinished")

    def __init__(self) -> None:
        self._full = self._unfinished = 0
        self._last_product: Operation | None = None
        self._before_final: dict[int, Clock] = {}

    def multiply(self, op: Operation, phase: pto.Phase, accumulator: Extent, clock: Clock) -> None:
        boxes = _boxes(accumulator)
        if boxes & self._full:
            raise self._never_ends(op, "free", "no store with stPhase final has drained it since")
        self._last_product = op
        if phase is pto.Phase.FINAL:
            self._full, self._unfinished = self._full | boxes, self._unfinished & ~boxes
            self._before_final[boxes] = clock.copy()
        else:
            self._unfinished |= boxes

    def store(self, op: Operation, phase: pto.Phase, accumulator: Extent) -> Clock | None:
        """Gives what the product that ended the sum had waited for. The store cannot start before that."""
        boxes = _boxes(accumulator)
        if boxes & self._unfinished:
            raise self._never_ends(op, "complete", "no product with accPhase final has ended its sum")
        if phase is pto.Phase.FINAL:
            self._full &= ~boxes
        return self._before_final.pop(boxes, None)

    def _never_ends(self, op: Operation, awaited: str, cause: str) -> HazardError:
        assert self._last_product is not None
        return HazardError(
            f"{op.name} waits forever for the unit flag to say that its accumulator is {awaited}\n"
            f"the last product was {describe(self._last_product)}, and {cause}",
            location_of(op),
        )
