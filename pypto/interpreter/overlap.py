"""Which operands of one instruction may share bytes. NumPy's temporaries would hide what the chip does otherwise."""

from __future__ import annotations

from pypto.errors import HazardError
from pypto.interpreter.extents import shared_range
from pypto.interpreter.tiles import Tile, TileHandle


def check_overlap(a: Tile, a_handle: TileHandle, b: Tile, b_handle: TileHandle, in_place: bool = False) -> None:
    """An instruction writes `b` while it uses `a`. Each is the part of its handle's tile that is touched."""
    if a.pattern is None or b.pattern is None or b.footprint not in a.footprint.neighbours:
        return
    if in_place and a_handle.tile.address == b_handle.tile.address and _stays_behind(a, b):
        return
    low, high = shared_range(a.footprint.extent, b.footprint.extent) or (0, 0)
    rule = "it can run in place only when they coincide" if in_place else "they must be apart"
    raise HazardError(
        f"this writes bytes {low}:{high} of {a.layout.space} while it still needs them\n"
        f"{b_handle} overlaps {a_handle}, and {rule}"
    )


def _stays_behind(read: Tile, written: Tile) -> bool:
    """Whether the writing never overtakes the reading, as both go along the rows."""
    if read.footprint is written.footprint or read.layout.strides == written.layout.strides:
        return True
    if written.dtype.itemsize > read.dtype.itemsize:
        return False
    if 1 in (read.shape[0], written.shape[0]) or all(tile.pattern and tile.pattern.dense for tile in (read, written)):
        return True
    return written.layout.rows.box_stride <= read.layout.rows.box_stride
