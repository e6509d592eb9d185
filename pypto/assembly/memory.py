"""The global memory that a listing touches, as the buffers that its kernel takes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Attribute

from pypto.assembly.model import GM_SIDE, Listing, Op, Statement, Symbol, transfer_bytes
from pypto.assembly.opcodes import Family
from pypto.assembly.spelling import spell_address
from pypto.dialects.elements import size_of, ui8


class Access(NamedTuple):
    """A transfer's range of bytes: in the named buffer, or without a name among the raw addresses."""

    op: Op
    name: str | None
    start: int
    end: int
    element: Attribute

    @property
    def writes(self) -> bool:
        return self.op.opcode.family is Family.STORE


def access_of(op: Op) -> Access | None:
    if (side := GM_SIDE.get(op.opcode.family)) is None:
        return None
    (tile,) = op.tiles.values()
    for name in ("offset", f"{side}_addr"):
        if op.get(name, 0) % tile.itemsize:
            raise op.error(
                f"has the {name} {op[name]}, which counts bytes, but each element of {tile} takes {tile.itemsize}"
            )
    start = op.get(f"{side}_addr", 0) + op.get("offset", 0)
    return Access(op, op.get(side), start, start + transfer_bytes(op), tile.element)


def label(symbol: Symbol) -> str:
    return symbol if isinstance(symbol, str) else spell_address(symbol)


@dataclass(eq=False)
class Buffer:
    """One parameter of the kernel: a name, or the raw addresses of transfers that overlap one another."""

    symbol: Symbol
    accesses: list[Access]

    def __post_init__(self) -> None:
        self.base = 0 if isinstance(self.symbol, str) else self.symbol
        self.size_bytes = max(access.end for access in self.accesses) - self.base
        self.is_written = any(access.writes for access in self.accesses)
        elements = {access.element for access in self.accesses}
        self.is_untyped = len(elements) > 1
        """Tiles of several dtypes use it, so it is held as bytes."""
        self.element = ui8 if self.is_untyped else elements.pop()

    @property
    def size(self) -> int:
        return self.size_bytes // size_of(self.element)


def buffers_of(listing: Listing) -> list[Buffer]:
    """In the order of their first use."""
    accesses = [access for op in listing.ops() if (access := access_of(op))]
    order = {access.op: position for position, access in reversed(list(enumerate(accesses)))}
    groups: dict[str | None, list[Access]] = defaultdict(list)
    for access in accesses:
        groups[access.name].append(access)
    buffers = [Buffer(name, group) for name, group in groups.items() if name is not None]
    buffers += (Buffer(run[0].start, run) for run in _overlapping_runs(groups[None]))
    return sorted(buffers, key=lambda buffer: min(order[access.op] for access in buffer.accesses))


def _overlapping_runs(accesses: list[Access]) -> Iterator[list[Access]]:
    run: list[Access] = []
    end = 0
    for access in sorted(accesses, key=lambda access: access.start):
        if run and access.start >= end:
            yield run
            run = []
        run.append(access)
        end = max(end, access.end)
    if run:
        yield run


def redirected(listing: Listing, moves: Iterable[tuple[Buffer, str, int]]) -> Listing:
    """The listing with some buffers moved, each into a named one that starts at the given address."""
    replacements: dict[Statement, Statement] = {}
    for buffer, name, origin in moves:
        for op, _, start, _, _ in buffer.accesses:
            side = GM_SIDE[op.opcode.family]
            place = {side: name, f"{side}_addr": None, "offset": start - origin}
            replacements[op] = Op(op.type, op.params | place, op.location)
    return listing.with_statements([replacements.get(statement, statement) for statement in listing.statements])
