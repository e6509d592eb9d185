"""Turns a listing into a host function that launches one block of `pto` code, without addresses or flags."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from pypto.assembly.memory import buffers_of
from pypto.assembly.model import Listing, Op, Release, transfer_bytes
from pypto.assembly.opcodes import Family
from pypto.assembly.tiles import Tile
from pypto.assembly.translation.emitter import Emitter, Region
from pypto.assembly.translation.matmul import multiply
from pypto.assembly.translation.moves import copy
from pypto.assembly.translation.storage import Storage
from pypto.assembly.translation.vector import compute
from pypto.dialects.annotations import add_remark
from pypto.target import Target


def translate(listing: Listing, target: Target | None = None) -> ModuleOp:
    """The module for `target`, or else for the listing's own. Events are left to `pto-insert-sync` to place."""
    buffers = buffers_of(listing)
    emitter = Emitter(Target.get(target or listing.target), listing.location)
    regions: dict[Op, Region] = {}
    for buffer in buffers:
        pointer = emitter.parameter(buffer)
        regions |= {access.op: Region(pointer, access.start - buffer.base) for access in buffer.accesses}
    storage = Storage(emitter, listing, buffers)
    for statement in listing.statements:
        emitter.move_to(statement.location)
        if isinstance(statement, Tile):
            storage.declare(statement)
            continue
        storage.check_capacity()
        if isinstance(statement, Release):
            storage.release(statement.tile)
        elif statement.opcode.family in (Family.LOAD, Family.STORE, Family.COPY):
            _transfer(statement, storage, regions.get(statement))
        elif statement.opcode.family is Family.MATMUL:
            multiply(statement, storage)
        elif statement.opcode.family is not Family.SYNC:
            compute(statement, storage)
        elif statement.type in ("BARRIER", "STREAM_SYNC"):
            emitter.barrier()
    storage.check_capacity()
    module = emitter.finish()
    for declaration, tile in storage.displaced.values():
        home = tile.buffer_type.upper()
        add_remark(declaration, f"{home} cannot serve every use of {tile}, so its data is kept in global memory")
    return module


def _transfer(op: Op, storage: Storage, region: Region | None) -> None:
    tile, *others = op.tiles.values()
    if others and others[0].dtype != tile.dtype:
        raise op.error(f"cannot convert {others[0]} to {tile}; use a cast")
    src, dst = (storage[op[side]] if side in op.tiles else region for side in ("src", "dst"))
    assert src is not None and dst is not None
    copy(storage.emitter, src, dst, tile.element, transfer_bytes(op) // tile.itemsize)
