"""The cycle model: in-order pipes that wait for flags, and a chip-wide limit on distinct GM bytes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from pypto.interpreter.ordering import PIPES, SCALAR, Flag
from pypto.target import Target


class Timeline:
    """The pipes of one core, in cycles from its start."""

    __slots__ = ("_done", "_flags", "_free", "busy")

    def __init__(self) -> None:
        self._free = [0.0] * len(PIPES)
        """When a pipe can start its next instruction."""
        self._done = [0.0] * len(PIPES)
        """When all that a pipe has started is complete."""
        self.busy = [0.0] * len(PIPES)
        self._flags: dict[Flag, float] = {}

    def issue(self, pipe: int, work: float, latency: float) -> None:
        """An instruction occupies its pipe for `work`, and completes `latency` later while the next may start."""
        free, done = self._free, self._done[pipe]
        start = free[pipe] if free[pipe] > free[SCALAR] else free[SCALAR]
        free[pipe] = start + work
        if (end := start + work + latency) > done:
            self.busy[pipe] += end - (start if start > done else done)
            self._done[pipe] = end

    def spend(self, work: float) -> None:
        """Work of the scalar pipe, which is complete when the next instruction is issued."""
        self._free[SCALAR] += work
        self.busy[SCALAR] += work

    def release(self, pipe: int) -> float:
        """When everything given to `pipe` so far is complete."""
        return max(self._done[pipe], self._free[pipe], self._free[SCALAR])

    def acquire(self, pipe: int, time: float) -> None:
        if time > self._free[pipe]:
            self._free[pipe] = time

    def set_flag(self, flag: Flag) -> None:
        self._flags[flag] = self.release(flag[0])

    def wait_flag(self, flag: Flag) -> None:
        self.acquire(flag[1], self._flags[flag])

    def barrier(self, pipe: int) -> None:
        self.acquire(pipe, self._done[pipe])

    def drain(self) -> None:
        self._free[SCALAR] = self.end()

    def end(self) -> float:
        return max(self._done + self._free)


@dataclass(frozen=True)
class Profile:
    """What the cycle model estimates for one run. Nothing here is measured on a device."""

    cycles: int
    """The whole program, without the cost of launching."""
    time_us: float
    """The whole program, with the cost of launching."""
    gm_bytes: int
    """Loaded plus stored."""
    peak_bytes: Mapping[str, int]
    """For each on-chip memory, the end of the highest tile."""
    utilization: Mapping[str, float]
    """Each pipe's busy share of the cycles, from 0 to 1, on the core that finishes each launch last."""
    cores: int
    """The most cores that one launch used."""
    launches: int

    def __str__(self) -> str:
        def counted(count: int, one: str, many: str) -> str:
            return f"{count:,} {one if count == 1 else many}"

        memories = ", ".join(f"{space} {size:,} B" for space, size in self.peak_bytes.items() if size)
        pipes = [(pipe, share) for pipe, share in self.utilization.items() if share]
        return "\n".join(
            [
                "Estimates of a cycle model, not measurements:",
                f"  time       {self.cycles:,} cycles; {self.time_us:,.1f} us with "
                f"{counted(self.launches, 'launch', 'launches')} on up to {counted(self.cores, 'core', 'cores')}",
                f"  GM         {self.gm_bytes:,} B loaded and stored",
                f"  on chip    {memories or 'nothing'}",
                *(f"  {pipe:<10} {'#' * round(20 * share):.<20} {share:4.0%} busy" for pipe, share in pipes),
            ]
        )


class Tally:
    """Adds up the launches of a run, which follow one another."""

    def __init__(self, target: Target):
        self._target = target
        self._cycles = 0.0
        self._busy = [0.0] * len(PIPES)
        self._gm_bytes = self._cores = self._launches = 0

    def add_launch(self, cores: Sequence[Sequence[Timeline]], gm_bytes: int, distinct_bytes: Callable[[], int]) -> None:
        """`cores` has, for each physical core, the blocks that it ran in turn."""
        ends = [sum([block.end() for block in blocks]) for blocks in cores]
        cycles = max(ends)
        for block in cores[ends.index(cycles)]:
            self._busy = [total + busy for total, busy in zip(self._busy, block.busy, strict=True)]
        if (rate := self._target.gm_rate) is not None and gm_bytes > cycles * rate:
            cycles = max(cycles, distinct_bytes() / rate)
        self._cycles += cycles
        self._gm_bytes += gm_bytes
        self._cores = max(self._cores, len(cores))
        self._launches += 1

    def profile(self, peak_bytes: Mapping[str, int]) -> Profile:
        shares = (min(busy / self._cycles, 1.0) if busy else 0.0 for busy in self._busy)
        return Profile(
            cycles=round(self._cycles),
            time_us=self._cycles / self._target.clock_mhz + self._launches * self._target.launch_us,
            gm_bytes=self._gm_bytes,
            peak_bytes=peak_bytes,
            utilization={pipe.value: share for pipe, share in zip(PIPES, shares, strict=True)},
            cores=self._cores,
            launches=self._launches,
        )
