"""Global memory in time: an L2 cache with random replacement, and the bandwidth that cores share.

Under random replacement, a line survives the eviction of x bytes with probability exp(-x / capacity). So the cache
needs no order of use, only a stamp on each sector that says how much had been evicted when it was last touched. Hits
are expected values, which makes times smooth and repeatable.
"""

from __future__ import annotations

from math import exp

import numpy as np
from numpy.typing import NDArray

from pypto.dialects.pto import LINE_BYTES, Bursts
from pypto.interpreter.timing.source import Memo
from pypto.target import Target

SECTOR_BYTES = 128
"""What a miss fetches."""
_REGION_BITS = 48
"""An address holds the number of its buffer above this many bits."""
_START = 1 << _REGION_BITS - 1

_EPOCHS = 64
"""Stamps count in parts of the capacity."""
_SURVIVAL = np.append(np.exp(-np.arange(16 * _EPOCHS) / _EPOCHS), 0.0)
"""By the age of a stamp."""
_FRESH_EPOCHS = 2
"""A window that was touched this lately is a hit without a look at its sectors."""
_MOST_WINDOWS = 1 << 17
_WRITE_WINDOW_CYCLES = 8192
"""The chip's rate of stores is averaged over about this long."""

Stamps = NDArray[np.int32]


class Access:
    """The shape of a transfer, and what follows from it at each offset within a line."""

    __slots__ = ("bursts", "has_address", "sectors", "size", "times")

    def __init__(self, bursts: Bursts, size: int, aligned_cycles: float, has_address: bool, target: Target):
        """Without an address, as through a queue or by indices, it takes `aligned_cycles` and is taken to hit."""
        self.bursts, self.size, self.has_address = bursts, size, has_address and size > 0

        def times(offset: int) -> tuple[float, float]:
            if not self.has_address:
                return aligned_cycles, aligned_cycles
            hit = bursts.hit_cycles(size / aligned_cycles, offset)
            return hit, max(hit, bursts.miss_cycles(target, offset))

        self.times = Memo(times)
        """If all of it hits, and if all of it misses."""
        self.sectors = Memo(self._sectors)

    def _sectors(self, offset: int) -> NDArray[np.int64]:
        starts = np.array([offset])
        for count, stride in self.bursts.axes:
            starts = np.add.outer(np.arange(count) * stride, starts).ravel()
        within = np.append(np.arange(0, self.bursts.length, SECTOR_BYTES), self.bursts.length - 1)
        return np.unique(np.add.outer(starts, within) // SECTOR_BYTES)


class Memory:
    """Transfers come roughly in the order of their starts. One that comes late meets the queues as they are by then."""

    def __init__(self, target: Target):
        self.hbm_bytes = 0.0
        """Fetched into L2, or to be written back from it."""
        self._capacity = target.l2_bytes
        self._hbm_cost = 1 / target.gm_rate if target.gm_rate else 0.0
        self._l2_cost = 1 / target.l2_rate if target.l2_rate else 0.0
        self._contention = 1 / (target.l2_write_rate * _WRITE_WINDOW_CYCLES) if target.l2_write_rate else 0.0
        self._slack = target.write_buffer_bytes * self._hbm_cost
        self._now = self._l2_free = self._fetched = self._hbm_free = self._earliest_end = 0.0
        self._recently_stored = self._last_store = 0.0
        self._filled = 0.0
        self._epoch = len(_SURVIVAL)
        self._sizes: list[int] = []
        self._touched: Memo = Memo(self._blank_stamps)
        self._written: Memo = Memo(self._blank_stamps)
        self._loads: dict[tuple[int, Access], tuple[int, float, float]] = {}
        """For each window, the epoch, the end and the length of the load that last looked at its sectors."""
        self._stores: dict[tuple[int, Access], int] = {}

    def allocate(self, size: int) -> int:
        """The address of a new buffer, none of which is in L2."""
        self._sizes.append(size)
        return (len(self._sizes) - 1 << _REGION_BITS) + _START

    def settle(self, end: float, pause: float) -> float:
        """When a launch is over whose cores have finished by `end`. The clock skips the `pause` that follows.

        It lasts as long as all its bytes take, so that it is charged for what is still to be written back.
        """
        self._now = self._earliest_end = self._hbm_free = self._fetched = end = max(end, self._earliest_end)
        self._last_store -= pause
        return end

    def load(self, access: Access, address: int, start: float) -> float:
        """When a load gives up its pipe."""
        if start > self._now:
            self._now = start
        now, (hit, miss) = self._now, access.times[address % LINE_BYTES]
        self._l2_free = free = (self._l2_free if self._l2_free > now else now) + access.size * self._l2_cost
        end = start + (hit if hit > free - now else free - now)
        if not access.has_address:
            return end
        known = self._loads.get((address, access))
        if known is not None and self._epoch - known[0] < _FRESH_EPOCHS:
            # Its bytes may still be on their way to another core.
            return end if known[1] <= end else max(end, min(known[1], start + known[2]))
        sectors = access.sectors[address % SECTOR_BYTES] + (address % (2 * _START) - _START) // SECTOR_BYTES
        if missing := self._renew(self._touched[address >> _REGION_BITS], sectors):
            size = missing * len(sectors) * SECTOR_BYTES
            self._fill(size)
            end = max(end, start + hit + missing * (miss - hit), start + self._use_hbm(size, is_fetch=True))
        if len(self._loads) > _MOST_WINDOWS:
            self._loads.clear()
        self._loads[address, access] = self._epoch, end, end - start
        return end

    def store(self, access: Access, address: int, start: float) -> float:
        """When a store gives up its pipe. It fills L2 without a fetch. A sector is written back once for each stay."""
        if start > self._now:
            self._now = start
        stored = self._recently_stored * exp((self._last_store - self._now) / _WRITE_WINDOW_CYCLES)
        self._recently_stored, self._last_store = stored + access.size, self._now
        end = start + access.times[address % LINE_BYTES][0] * (1 + stored * self._contention)
        if not access.has_address or self._epoch - self._stores.get((address, access), 0) < _FRESH_EPOCHS:
            return end
        region = address >> _REGION_BITS
        sectors = access.sectors[address % SECTOR_BYTES] + (address % (2 * _START) - _START) // SECTOR_BYTES
        size = len(sectors) * SECTOR_BYTES
        self._fill(size * self._renew(self._touched[region], sectors))
        if newly_written := self._renew(self._written[region], sectors):
            end = max(end, start + self._use_hbm(size * newly_written, is_fetch=False))
        if len(self._stores) > _MOST_WINDOWS:
            self._stores.clear()
        self._stores[address, access] = self._epoch
        return end

    def _blank_stamps(self, region: int) -> Stamps:
        size = self._sizes[region] if 0 <= region < len(self._sizes) else 0
        return np.zeros(size // SECTOR_BYTES + 1, np.int32)

    def _renew(self, stamps: Stamps, sectors: NDArray[np.int64]) -> float:
        """Stamp the sectors, and give the share of them that had been lost."""
        found = stamps.take(sectors, mode="clip")
        stamps.put(sectors, self._epoch, mode="clip")
        if (raw := found.tobytes()) == raw[: found.itemsize] * len(found):
            return 1 - _SURVIVAL.item(min(self._epoch - found.item(0), len(_SURVIVAL) - 1))
        return 1 - float(_SURVIVAL.take(self._epoch - found, mode="clip").sum()) / len(found)

    def _fill(self, size: float) -> None:
        self._filled += size
        if (evicted := self._filled - self._capacity) > 0:
            self._epoch = len(_SURVIVAL) + int(evicted * _EPOCHS / self._capacity)

    def _use_hbm(self, size: float, is_fetch: bool) -> float:
        """How long a transfer waits for its bytes. Fetches go before writing back, until that falls too far behind."""
        self.hbm_bytes += size
        now, cycles = self._now, size * self._hbm_cost
        self._hbm_free = max(self._hbm_free, now) + cycles
        self._earliest_end += cycles
        if not is_fetch:
            return self._hbm_free - self._slack - now
        self._fetched = max(self._fetched, now) + cycles
        return max(self._fetched, self._hbm_free - self._slack) - now
