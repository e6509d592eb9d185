"""The memories of one core: their bytes, who touched them last, and which of them are poison."""

from __future__ import annotations

from collections import defaultdict
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Operation

from pypto.interpreter.buffer import Array
from pypto.interpreter.extents import Extent, Pattern, shared_range
from pypto.interpreter.layouts import Layout
from pypto.interpreter.ordering import SCALAR, tick
from pypto.interpreter.poison import SCRATCH, UNWRITTEN, Origins, PoisonIds, ids_from_shadow, shadow_from_ids
from pypto.interpreter.tiles import Tile, TileHandle, lay_out
from pypto.target import Target

Access = tuple[int, int, Operation | None, tuple[Any, ...]]
"""An instruction that ran: its tick, its pipe, its op and its operands."""

_MOST_AT_ONE_ADDRESS = 48
_MOST_TILES = 4096


class Storage:
    """The bytes of each memory, and of its shadow. Cores that run one after another share them."""

    def __init__(self, target: Target):
        self._target = target
        self._arrays: dict[str, NDArray[np.uint8]] = {}

    def bytes(self, space: str) -> NDArray[np.uint8]:
        return self._both(space)[0]

    def shadow(self, space: str) -> NDArray[np.uint8]:
        return self._both(space)[1]

    def _both(self, space: str) -> NDArray[np.uint8]:
        if space not in self._arrays:
            self._arrays[space] = np.zeros((2, self._target.capacity(space)), np.uint8)
        return self._arrays[space]


class Footprint:
    """A set of bytes that some instruction touches, linked to every other that it overlaps."""

    __slots__ = ("clean_in", "extent", "held", "high", "low", "neighbours", "reads", "space", "write")

    def __init__(self, space: str, extent: Extent):
        self.space, self.extent = space, extent
        self.low, self.high = extent[0] + extent[1].low, extent[0] + extent[1].high
        self.neighbours = [self]
        self.write: Access = (0, SCALAR, None, ())
        self.reads: dict[int, Access] = {}
        """Each pipe's last read since the last write."""
        self.held: tuple[Tile, Array] | None = None
        """Values that belong in these bytes, and have not been laid out there."""
        self.clean_in = 0
        """The run in which these bytes are known to hold no poison."""

    def contains(self, other: Footprint) -> bool:
        """True only if it does, though not whenever it does."""
        return self.extent[1].dense and self.low <= other.low and other.high <= self.high


class OnChipMemory:
    """A `Storage` as one function uses it. Tiles and footprints are kept from run to run; their contents are not.

    A write only flags its footprint as clean. The shadow is brought up to date when a read finds no such flag.
    """

    def __init__(self, storage: Storage, origins: Origins, holds_values: bool = True):
        self.storage, self.origins = storage, origins
        self.holds_values = holds_values
        """Whether the values of the cube's tiles may be kept apart from their bytes; see `HeldGrid`."""
        self.cache: dict[Any, Any] = {}
        """What ops have worked out about these tiles."""
        self.run = 0
        self.epoch = 0
        """The tick of the last instruction on these bytes, other than an access to a single element."""
        self.frames: dict[tuple[Any, ...], object] = {}
        self.mask_poison: dict[int, PoisonIds] = {}
        """By address, the poison of each bit of a comparison's result."""
        self._tiles: dict[tuple[Layout, int, tuple[int, int]], Tile] = {}
        self._footprints: defaultdict[str, dict[object, Footprint]] = defaultdict(dict)
        self._at_address: defaultdict[tuple[str, int], int] = defaultdict(int)
        """How many footprints have been added at each address since the last thinning."""
        self._users: list[Tile] = []
        self._crowded = False
        self._unpainted: dict[Tile, int] = {}
        self._painted_spaces: set[str] = set()

    def start_run(self) -> None:
        """Make everything poison."""
        self.run = self.epoch = tick()
        self.mask_poison.clear()
        self._unpainted.clear()
        self._painted_spaces.clear()

    def end_run(self) -> None:
        for space, footprints in self._footprints.items():
            for footprint in footprints.values() if space != "vec" else ():
                footprint.held = None

    def is_cluttered(self) -> bool:
        """Whether run-time shapes have left so much here that the next run had better start afresh."""
        return len(self._tiles) > _MOST_TILES

    def tile(self, layout: Layout, address: int, shape: tuple[int, int]) -> Tile:
        key = layout, address, shape
        return self._tiles.get(key) or self._tiles.setdefault(key, Tile(self, *key))

    def footprint(self, tile: Tile, extent: Extent) -> Footprint:
        space, (address, pattern) = tile.layout.space, extent
        key = (pattern.starts + address).tobytes(), (pattern.ends + address).tobytes()
        self._users.append(tile)
        if (known := self._footprints[space].get(key)) is not None:
            return known
        self._at_address[space, address] += 1
        self._crowded |= self._at_address[space, address] > _MOST_AT_ONE_ADDRESS
        return self._link(key, Footprint(space, extent))

    def _link(self, key: object, footprint: Footprint) -> Footprint:
        known = self._footprints[footprint.space]
        low, high = footprint.low, footprint.high
        for other in known.values():
            if other.low == low or (
                other.low < high and low < other.high and shared_range(other.extent, footprint.extent)
            ):
                other.neighbours.append(footprint)
                footprint.neighbours.append(other)
        known[key] = footprint
        return footprint

    def thin_out(self) -> None:
        """Between instructions: if run-time shapes have crowded an address, merge each op's footprints at each address.

        Otherwise a loop whose valid region changes every time would take quadratic time. No race is lost, as an op's
        last access is kept for all the merged bytes. Ops stay apart, or one would answer for another's larger tile.
        """
        if not self._crowded:
            return
        by_op: defaultdict[tuple[str, int, Operation, int, bool], list[tuple[Access, Pattern]]] = defaultdict(list)
        for space, footprints in self._footprints.items():
            for footprint in footprints.values():
                lay_out(footprint)
                address, pattern = footprint.extent
                for access in (footprint.write, *footprint.reads.values()):
                    _, lane, op, _ = access
                    if op is not None:
                        by_op[space, address, op, lane, access is footprint.write].append((access, pattern))
        for tile in self._users:
            del tile.footprint
        for collection in (self._users, self._at_address, self._footprints, self.cache):
            collection.clear()
        for (space, address, _, lane, writes), touches in by_op.items():
            union = Pattern.union([(0, pattern) for _, pattern in touches])
            merged = self._link(object(), Footprint(space, (address, union)))
            last = max((access for access, _ in touches), key=itemgetter(0))
            if writes:
                merged.write = last
            else:
                merged.reads[lane] = last
        self._crowded = False

    def poison(self, tile: Tile, handle: TileHandle, reader: Operation) -> PoisonIds | None:
        """The poison in `tile`, which is all or part of `handle`."""
        if tile.pattern is None or tile.footprint.clean_in == self.run:
            return None
        footprint = tile.footprint
        if not any(other.clean_in == self.run and other.contains(footprint) for other in footprint.neighbours):
            self.shadow(footprint.space)
            if (ids := ids_from_shadow(tile.shadow.read())) is not None:
                return self.blame(ids, handle, reader)
        footprint.clean_in = self.run
        return None

    def blame(self, ids: PoisonIds, handle: TileHandle, reader: Operation) -> PoisonIds:
        """Give an origin to poison that is read for the first time."""
        for id, source in ((UNWRITTEN, "unwritten elements of"), (SCRATCH, "what scratch or a freed slot left in")):
            if (cells := ids == id).any():
                ids[cells] = self.origins.blame(f"{source} {handle}", reader)
        return ids

    def mark_clean(self, tile: Tile) -> None:
        tile.footprint.clean_in = self.run
        self._unpainted.pop(tile, None)
        self._unpainted[tile] = 0

    def mark_scratch(self, tile: Tile) -> None:
        self.forget_clean(tile)
        self._unpainted.pop(tile, None)
        self._unpainted[tile] = SCRATCH

    def mark(self, tile: Tile, ids: PoisonIds | None) -> None:
        """Note a write."""
        if ids is not None and ids.any():
            self.forget_clean(tile)
            self.shadow(tile.layout.space)
            tile.shadow.write(shadow_from_ids(ids, tile.dtype.itemsize))
        elif tile.footprint.clean_in != self.run:
            self.mark_clean(tile)

    def forget_clean(self, tile: Tile) -> None:
        for other in tile.footprint.neighbours:
            other.clean_in = 0

    def shadow(self, space: str) -> NDArray[np.uint8]:
        """The shadow of a memory, up to date."""
        shadow = self.storage.shadow(space)
        if space not in self._painted_spaces:
            self._painted_spaces.add(space)
            shadow.fill(UNWRITTEN)
        for tile in [tile for tile in self._unpainted if tile.layout.space == space]:
            tile.shadow.write(shadow_from_ids(self._unpainted.pop(tile), tile.dtype.itemsize))
        return shadow
