"""`pypto-reserve-tiles`: chooses the buffers to hold on chip. Each stage is then tiled in the room that they leave."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, UnitAttr, i64
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import RESERVED, target_of
from pypto.dialects.elements import size_of
from pypto.lowering.analysis.accesses import Access, accesses_within, is_set_first
from pypto.lowering.analysis.functions import host_functions, runs_on_cube, stages_in
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import ONE, round_up
from pypto.lowering.analysis.nesting import ancestors
from pypto.lowering.on_chip.layout import on_first_core
from pypto.lowering.scheduling.lifetimes import HELD

_MOST_RESERVED = 0.55
"""The share of vec memory that buffers may take."""


def _reserve(device: pypto.DeviceOp, indices: IndexAnalysis, room: float) -> None:
    """Small buffers go first: a transfer costs much the same whatever it moves."""
    stages = stages_in(device)
    taken = dict.fromkeys(stages, 0)
    for size, alloc, accesses in sorted(_candidates(device, stages, indices), key=lambda candidate: candidate[0]):
        # What may be read before it is written needs bytes of its own, where the simulator finds poison.
        is_held = not is_set_first(alloc, accesses)
        live = stages if is_held else _stages_spanned(alloc, accesses, stages)
        if all(taken[stage] + size <= room for stage in live):
            alloc.attributes[RESERVED] = IntegerAttr(size, i64)
            if is_held:
                alloc.attributes[HELD] = UnitAttr()
            taken |= {stage: taken[stage] + size for stage in live}
    for stage, size in taken.items():
        if size and not runs_on_cube(stage):
            stage.attributes[RESERVED] = IntegerAttr(size, i64)


def _candidates(
    device: pypto.DeviceOp, stages: Sequence[pypto.StageOp], indices: IndexAnalysis
) -> Iterator[tuple[int, pypto.AllocOp, list[Access]]]:
    """The buffers that only this launch's vector stages use, with their bytes on one core and their accesses."""
    found: dict[SSAValue, list[Access]] = defaultdict(list)
    for stage in stages:
        for access in () if runs_on_cube(stage) else accesses_within(stage, indices):
            if isinstance(access.op, pypto.ViewOp | pypto.AssembleOp):
                found[access.buffer].append(access)
    for buffer, accesses in found.items():
        alloc = buffer.owner
        # A buffer from further out outlives the launch when the host repeats it.
        if not (isinstance(alloc, pypto.AllocOp) and (device.is_ancestor(alloc) or alloc.parent is device.parent)):
            continue
        if len(accesses) == buffer.uses.get_length() and (size := _bytes_on_one_core(accesses)):
            yield size, alloc, accesses


def _bytes_on_one_core(accesses: Sequence[Access]) -> int | None:
    ends = ([on_first_core(at + n).upper_bound() for at, n in zip(a.offsets, a.extents, strict=True)] for a in accesses)
    shape = [max(1, min(max(axis), size.upper_bound())) for *axis, size in zip(*ends, accesses[0].shape, strict=True)]
    if not all(map(math.isfinite, shape)):
        return None
    *rows, columns = [int(size) for size, whole in zip(shape, accesses[0].shape, strict=True) if whole != ONE] or [1]
    width = size_of(pypto.element_type(accesses[0].buffer))
    return math.prod(rows) * round_up(columns * width, pto.BLOCK_BYTES)


def _stages_spanned(
    alloc: pypto.AllocOp, accesses: Sequence[Access], stages: Sequence[pypto.StageOp]
) -> Sequence[pypto.StageOp]:
    """Those from its first user to its last, and all in the loops that it lasts through."""
    spanned = set()
    for access in (accesses[0], accesses[-1]):
        loops = [op for op in ancestors(access.op) if isinstance(op, scf.ForOp) and not op.is_ancestor(alloc)]
        spanned |= {access.op.parent_op(), *(stages_in(loops[-1]) if loops else ())}
    positions = [position for position, stage in enumerate(stages) if stage in spanned]
    return stages[positions[0] : positions[-1] + 1]


@dataclass(frozen=True)
class ReserveTilesPass(ModulePass):
    name = "pypto-reserve-tiles"

    keep_on_chip: bool = True
    """Without it, what one stage leaves for another always goes through GM."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op) if self.keep_on_chip else ():
            indices = IndexAnalysis()
            for device in function.walk():
                if isinstance(device, pypto.DeviceOp):
                    _reserve(device, indices, target_of(op).vec_bytes * _MOST_RESERVED)
