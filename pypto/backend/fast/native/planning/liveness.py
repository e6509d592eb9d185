"""Which bytes of the vector memory may still be read after each instruction. What will not be need not be written.

Tiles share addresses, so this follows bytes rather than values.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pypto.backend.fast.native.planning.places import Region, whole_region
from pypto.backend.fast.native.planning.pointwise import Pointwise
from pypto.backend.fast.native.planning.steps import Atom, Branch, Call, Occurrence, Repeat, Slot, TileValue, bounds
from pypto.dialects import pto

Live = frozenset[Region]


def _reaches(a: Atom, b: Atom) -> bool:
    return a == b or bounds(a)[0] >= bounds(b)[1]


def _covers(written: Region, read: Region) -> bool:
    if written.grid is None or not written.overlaps(read):
        return False
    if written.grid == read.grid and _reaches(written.rows, read.rows) and _reaches(written.cols, read.cols):
        return True
    (address, size, stride), rows, cols = written.grid, written.rows, written.cols
    if not (isinstance(address, int) and isinstance(rows, int) and isinstance(cols, int) and isinstance(size, int)):
        return False
    return stride in (0, cols * size) and address <= read.low and read.high <= address + rows * cols * size


def before_write(live: Live, written: Region) -> Live:
    return frozenset([region for region in live if not _covers(written, region)])


def _reads(occurrence: Occurrence) -> Iterator[Region]:
    op = occurrence.op
    read = op.reads() if isinstance(op, pto.Instruction) else op.operands
    for operand, value in zip(op.operands, occurrence.operands, strict=True):
        if isinstance(value, TileValue) and operand in read:
            yield whole_region(value)


def _in_vec(regions: Iterable[Region]) -> Live:
    return frozenset([region for region in regions if region.memory == pto.Space.VEC])


def _on_any_trip(live: Live, loop: Repeat) -> Live:
    def varies(atom: Atom) -> bool:
        return isinstance(atom, Slot) and atom.index >= loop.first_slot

    def widened(region: Region) -> Region:
        if region.grid is None or varies(region.grid[0]):
            return Region(*region[:3])
        rows, cols = (bounds(extent)[1] if varies(extent) else extent for extent in (region.rows, region.cols))
        return region._replace(rows=rows, cols=cols)

    return frozenset(map(widened, live))


class Liveness:
    def __init__(self) -> None:
        self._exposed: dict[Repeat, Live] = {}

    def mark(self, steps: Sequence[Any], live: Live, is_final: bool = True) -> Live:
        """Set each `live_after`, given what is live after all the steps. Gives what is live before them."""
        for step in reversed(steps):
            if isinstance(step, Pointwise):
                step.live_after = live
                live = before_write(live, step.place.region) | _in_vec(load.detail.region for load in step.loads)
            elif isinstance(step, Call) and step.touches_memory:
                live |= _in_vec(region for occurrence in step.ops for region in _reads(occurrence))
            elif isinstance(step, Branch) and step.touches_memory:
                live = self.mark(step.then, live, is_final) | self.mark(step.otherwise, live, is_final)
            elif isinstance(step, Repeat):
                live |= self._read_before_written(step)
                if is_final:
                    # A loop's results share the slots of what it carries, which name other tiles during a trip.
                    after_trip = _on_any_trip(live, step)
                    self.mark(step.head, after_trip | self.mark(step.body, after_trip))
        return live

    def _read_before_written(self, loop: Repeat) -> Live:
        if loop not in self._exposed:
            exposed = self.mark([*loop.head, *loop.body], frozenset(), is_final=False)
            self._exposed[loop] = _on_any_trip(exposed, loop)
        return self._exposed[loop]
