"""The on-chip memory that is taken for the whole of a function: explicit addresses, and the buffers of queues."""

from __future__ import annotations

import math
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.ir import Operation

from pypto.dialects import pto
from pypto.dialects.annotations import location_of
from pypto.errors import CapacityError, CompileError
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.scheduling.flow import origins
from pypto.lowering.scheduling.lifetimes import tile_name
from pypto.lowering.scheduling.packing import first_gap, units
from pypto.lowering.scheduling.placement import describe, shape_within
from pypto.target import Target


class FixedMemory(NamedTuple):
    taken: dict[pto.Space, int]
    """The units of each memory."""
    queues: dict[Operation, int]
    """An address for each `pto.reserve_buffer` that has none."""


def fixed_memory(function: func.FuncOp, target: Target, indices: IndexAnalysis) -> FixedMemory:
    """Also checks the addresses. Data may flow between tiles at one address, so their bytes are never free."""
    fixed = FixedMemory(dict.fromkeys(pto.Space, 0), {})

    def take(space: pto.Space, start: float, end: float) -> None:
        capacity, unit = target.capacity(space.value), pto.ALIGNMENT[space]
        first = int(min(max(start, 0), capacity)) // unit
        fixed.taken[space] |= units(first, max(math.ceil(min(end, capacity) / unit) - first, 0))

    queues = []
    for op in function.walk():
        if isinstance(op, pto.ReserveBufferOp):
            queues.append(op)
        elif isinstance(op, pto.AllocTileOp) and op.addr is not None:
            type = op.result.type
            if (constant := indices.expr(op.addr).constant) is not None:
                _check_address(op, constant, target.capacity(type.space.value))
            for address in indices.exprs(origins(op.addr)):
                take(type.space, address.lower_bound(), address.upper_bound() + type.size_bytes)
    for op in sorted(queues, key=lambda op: op.base is None):
        space, size, unit = op.space.data, op.size.value.data, pto.ALIGNMENT[op.space.data]
        if op.base is not None:
            base = op.base.value.data
        else:
            base = fixed.queues[op] = unit * first_gap(fixed.taken[space], -(-size // unit))
        if base + size > (capacity := target.capacity(space.value)):
            raise CapacityError(
                f"the buffer {op.buffer_name} of {size} bytes at address {base} needs {base + size} bytes of "
                f"{space.value} memory, but its capacity is {capacity} bytes\nUse fewer or smaller slots.",
                location_of(op),
            )
        take(space, base, base + size)
    return fixed


def _check_address(op: pto.AllocTileOp, address: int, capacity: int) -> None:
    type, name = op.result.type, tile_name(op)
    if address < 0 or address % pto.BLOCK_BYTES:
        nearest = max(address, 0) // pto.BLOCK_BYTES * pto.BLOCK_BYTES
        raise CompileError(
            f"tile {name} is placed at byte {address} of {type.space.value} memory, "
            f"but an address has to be 0 or a positive multiple of {pto.BLOCK_BYTES}, such as {nearest}",
            location_of(op),
        )
    if (end := address + type.size_bytes) > capacity:
        cures = [f"at address {capacity - type.size_bytes} or below"] if type.size_bytes <= capacity else []
        cures += [f"here as {shape}"] if (shape := shape_within(type, capacity - address)) else []
        raise CapacityError(
            f"tile {name} ({describe(type)}) at address {address} needs {end} bytes of {type.space.value} memory, "
            f"but its capacity is {capacity} bytes\n"
            f"It would fit {', or '.join(cures) or f'at address 0 as {shape_within(type, capacity)}'}.",
            location_of(op),
        )
