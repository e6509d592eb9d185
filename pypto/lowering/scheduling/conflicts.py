"""Which instructions of a core touch the same bytes, on chip or in GM, with at least one of them writing."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import cache
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.ir import Attribute, Operation, SSAValue

from pypto.dialects import pto
from pypto.dialects.annotations import INDEPENDENT
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.nesting import ancestors, ops_after
from pypto.lowering.scheduling.flow import COPY, LaterTrip, origins, tile_inputs
from pypto.lowering.scheduling.intervals import IntervalSets
from pypto.lowering.scheduling.ordering import Dependences
from pypto.lowering.scheduling.steps import PIPES, SCALAR, Arm, Work, all_steps, enclosing, innermost_loop
from pypto.lowering.scheduling.windows import Region, Window, disjoint, region_of

_PROOFS_PER_ACCESS = 24
"""How many of the nearest accesses that an access to GM may overlap get a proof. The rest are taken to overlap."""


class Run(NamedTuple):
    """From the first byte of a memory to the last; in GM, elements."""

    memory: Hashable
    first: float
    last: float


def data_dependences(body: Arm, arch: str, indices: IndexAnalysis) -> Dependences:
    works = [step for step in all_steps(body.steps) if isinstance(step, Work)]
    dependences = Dependences(works)
    runs_of = cache(lambda tile: _tile_runs(tile, indices))
    on_chip, in_gm = _Accesses(), []
    for number, work in enumerate(works):
        for values, writes in ((work.op.reads(), False), (work.op.writes() + work.op.scratch(), True)):
            for value in values:
                if isinstance(value.type, pto.TileBufType):
                    for run in runs_of(value):
                        on_chip.add(run, number, writes)
                else:
                    in_gm.append(_GlobalAccess(work, number, region_of(work.op, value, indices), writes))
    sources = [0] * len(works)
    for number, others in on_chip.conflicts():
        sources[number] |= others
    dependences.on_chip = dict(zip(works, sources, strict=True))
    phased = [(number, work.op) for number, work in enumerate(works) if work.op.unit_flag]
    for number, op in phased:
        sources[number] &= ~sum(1 << other for other, partner in phased if pto.ordered_by_unit_flag(op, partner))
    sources = [dependences.every_run(work, others) for work, others in zip(works, sources, strict=True)]
    for number, others in _global_conflicts(in_gm, dependences, indices):
        sources[number] |= others
    in_order = {SCALAR, PIPES.index(pto.Pipe.V)} if arch == "a5" else {SCALAR}
    # A scalar read has its value before anything after it is issued.
    scalar_reads = sum(1 << number for number, work in enumerate(works) if work.pipe == SCALAR and not work.op.writes())
    for work, others in zip(works, sources, strict=True):
        others &= ~dependences.every_run(work, scalar_reads)
        dependences.sources[work] = others & ~dependences.on_pipe[work.pipe] if work.pipe in in_order else others
    return dependences


class _Accesses:
    def __init__(self) -> None:
        self._memories: dict[Hashable, dict[Run, tuple[list[int], list[int]]]] = defaultdict(dict)

    def add(self, run: Run, number: int, writes: bool) -> None:
        self._memories[run.memory].setdefault(run, ([], []))[writes].append(number)

    def conflicts(self) -> Iterator[tuple[int, int]]:
        """The number of each access, with a set of those that it conflicts with."""
        for runs in self._memories.values():
            read, written = (IntervalSets(run.first for run in runs) for _ in range(2))
            for run, (readers, writers) in runs.items():
                for sets, numbers in ((read, readers), (written, writers)):
                    if numbers:
                        sets.add(run.first, run.last, sum(1 << number for number in set(numbers)))
            for run, (readers, writers) in runs.items():
                others = written.overlapping(run.first, run.last)
                yield from ((number, others) for number in readers)
                others |= read.overlapping(run.first, run.last)
                yield from ((number, others) for number in writers)


def _tile_runs(tile: SSAValue, indices: IndexAnalysis) -> list[Run]:
    """The bytes that `tile` may name. Tiles without an address are taken to lie apart."""
    runs = []
    for name in origins(tile):
        op, type = name.owner, pto.tile_type(name)
        if isinstance(op, pto.SubTile) and (part := _part_runs(op, indices)):
            runs += part
            continue
        for root in origins(name, tile_inputs):
            # A reinterpretation may be smaller than its source, but starts where that does.
            direct = isinstance(op, pto.TileAlias) and op.source is root and not isinstance(op, pto.SubTile)
            size = type.size_bytes if direct else pto.tile_type(root).size_bytes
            runs += (run._replace(last=run.last + size - 1) for run in _addresses(root, indices))
    return runs


def _addresses(root: SSAValue, indices: IndexAnalysis) -> list[Run]:
    op, space = root.owner, pto.tile_type(root).space
    if isinstance(op, pto.Pop):
        return _queue_slots(op)
    if not isinstance(op, pto.AllocTileOp) or op.addr is None:
        return [Run(root, 0, 0)]
    bounds = [(address.lower_bound(), address.upper_bound()) for address in indices.exprs(origins(op.addr))]
    return [Run(space, low, max(low, high)) for low, high in bounds] or [Run(space, 0, math.inf)]


def _queue_slots(pop: pto.Pop) -> list[Run]:
    """Where a popped tile may start: anywhere in the buffer that its queue was opened with."""
    type, runs = pto.tile_type(pop.result), []
    for op in next(op for op in ancestors(pop) if isinstance(op, func.FuncOp)).walk():
        if isinstance(op, pto.InitializePipe) and op.id == pop.id:
            address = op.c2v_consumer_buf if pop.direction == pto.CUBE_TO_VECTOR else op.v2c_consumer_buf
            if (
                address is not None
                and isinstance(buffer := address.owner, pto.ReserveBufferOp)
                and buffer.base is not None
            ):
                base = buffer.base.value.data
                runs.append(Run(type.space, base, base + max(buffer.size.value.data - type.size_bytes, 0)))
    return runs or [Run(type.space, 0, math.inf)]


def _part_runs(op: pto.SubTile, indices: IndexAnalysis) -> list[Run] | None:
    """The lines of an unboxed tile's part, wherever that may lie."""
    whole = pto.tile_type(op.source)
    starts = _addresses(op.source, indices) if isinstance(op.source.owner, pto.AllocTileOp) else []
    if whole.box or len(starts) != 1 or starts[0].first != starts[0].last:
        return None
    spans = []
    for offset, size, limit in zip(indices.exprs((op.row, op.col)), op.sizes, whole.shape, strict=True):
        low = int(min(max(offset.lower_bound(), 0), limit - 1))
        spans.append((low, int(max(min(offset.upper_bound() + size, limit), low + 1)), limit))
    (top, bottom, _), (left, right, pitch) = spans if whole.is_row_major else reversed(spans)
    cells = [(line * pitch + left, line * pitch + right) for line in range(top, bottom)]
    if right - left == pitch:
        cells = [(cells[0][0], cells[-1][1])]
    (memory, base, _), width = starts[0], whole.element_bytes
    return [Run(memory, base + first * width, base + end * width - 1) for first, end in cells]


class _GlobalAccess(NamedTuple):
    work: Work
    number: int
    region: Region
    writes: bool


def _global_conflicts(
    accesses: list[_GlobalAccess], dependences: Dependences, indices: IndexAnalysis
) -> Iterator[tuple[int, int]]:
    written = {pointer for access in accesses if access.writes for pointer in access.region.pointers}
    accesses = [access for access in accesses if not written.isdisjoint(access.region.pointers)]
    bounded = _Accesses()
    by_number: dict[int, list[_GlobalAccess]] = defaultdict(list)
    for access in accesses:
        by_number[access.number].append(access)
        for pointer in access.region.pointers:
            bounded.add(Run(pointer, *access.region.bounds()), access.number, access.writes)
    later_trip = cache(lambda loop: LaterTrip(loop, indices))
    advance = cache(lambda window, loop: window.restated(later_trip(loop)))
    for number, candidates in bounded.conflicts():
        work = by_number[number][0].work
        if innermost_loop(work) is None:
            candidates &= (1 << number) - 1
        sources = 0
        for _ in range(min(candidates.bit_count(), _PROOFS_PER_ACCESS)):
            nearest = (candidates & (2 << number) - 1 or candidates).bit_length() - 1
            candidates ^= 1 << nearest
            for earlier, later in itertools.product(by_number[nearest], by_number[number]):
                sources |= _overlapping_runs(earlier, later, dependences, advance)
        yield number, sources | dependences.every_run(work, candidates)


def _overlapping_runs(
    earlier: _GlobalAccess,
    later: _GlobalAccess,
    dependences: Dependences,
    advance: Callable[[Window, Operation], Window],
) -> int:
    """The runs of `earlier`, in this trip or in earlier ones of each loop, that `later` may overlap."""
    first, second = earlier.region.window, later.region.window
    shared = not (earlier.region.private or later.region.private)
    event, runs, handed_over = 1 << earlier.number, 0, earlier.region.handed_over
    apart = _in_different_trips if shared else _signal_between if handed_over else None
    if earlier.number < later.number and not (apart and apart(earlier.work.op, later.work.op)):
        runs = event if first is None or second is None or not disjoint(first, second) else 0
    for loop in enclosing(later.work):
        carried = dependences.earlier_trips(loop, event) if loop.repeats else 0
        if not carried or (shared and INDEPENDENT in loop.op.attributes) or (handed_over and _signals(loop.op)):
            continue
        if first is None or second is None or not disjoint(first, advance(second, loop.op)):
            runs |= carried
    return runs


def _signals(op: Operation) -> bool:
    return any(isinstance(nested, pto.Semaphore) for nested in op.walk())


def _signal_between(first: Operation, last: Operation) -> bool:
    """Whether the code from one op to a later one has a semaphore."""
    return next((op for op in ops_after(first) if op is last or isinstance(op, pto.Semaphore)), last) is not last


def _in_different_trips(a: Operation, b: Operation) -> bool:
    """Whether the two belong to different copies of the body of an independent loop."""

    def copies(op: Operation) -> dict[Operation | None, Attribute]:
        return {
            holder.parent_op(): holder.attributes[COPY] for holder in (op, *ancestors(op)) if COPY in holder.attributes
        }

    others = copies(b)
    return any(others.get(loop, copy) != copy for loop, copy in copies(a).items())
