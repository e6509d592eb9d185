"""A launch's blocks and their cores, and the workers that run them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from ctypes import c_int64
from typing import Any

from pypto.backend.fast.memory import Arena
from pypto.dialects import pto
from pypto.interpreter.on_chip import OnChipMemory
from pypto.interpreter.poison import Origins

Kinds = Sequence[pto.KernelKind | None]
"""The kind of each core of a block."""
MOST_MEMBERS = 3


class Blocks:
    """The blocks of a launch, which workers take in order."""

    TAKEN, DONE = range(2)

    def __init__(self) -> None:
        self.count = 0
        self.counters = (c_int64 * 2)()
        """Native code counts here too."""

    def start(self, count: int) -> None:
        self.count = count
        self.counters[:] = [0, 0]

    def left(self) -> int:
        return self.count - self.counters[self.TAKEN]

    def done(self) -> int:
        return self.counters[self.DONE]


def signal_index(number: int, sender: int, receiver: int) -> int:
    """Where a semaphore is counted. One of its ends is the cube core, member 0."""
    return (2 * (sender + receiver - 1) + (sender > 0)) * pto.SEMAPHORES + number


class Group:
    """The cores that run one block after another."""

    SIGNALS = signal_index(pto.SEMAPHORES, MOST_MEMBERS - 1, 0)

    def __init__(self, kinds: Kinds, holds_values: bool):
        self.cores = [Core(self, member, kind, holds_values) for member, kind in enumerate(kinds)]
        self.block = self.blocks = 0
        self.signals = (c_int64 * self.SIGNALS)()
        """The sets of each semaphore that no wait has consumed."""
        self.queues: dict[tuple[Any, ...], Any] = {}
        self.events = 0
        """Counts what one core does that another may be waiting for."""

    def start(self, block: int, blocks: int) -> None:
        self.block, self.blocks = block, blocks
        self.queues.clear()
        for core in self.cores:
            core.barrier = None


class Core:
    arena: Arena
    memory: OnChipMemory

    def __init__(self, group: Group, member: int, kind: pto.KernelKind | None, holds_values: bool):
        self.group, self.member, self.kind = group, member, kind
        self.barrier: tuple[pto.KernelKind | None] | None = None
        """While it waits for all the cores of a kind, that kind."""
        self._holds_values = holds_values
        self._memories: dict[Arena, OnChipMemory] = {}

    def find_tiles(self) -> None:
        """Set `memory` to the tiles that it knows in its arena."""
        memory = self._memories.get(self.arena)
        if memory is None or memory.is_cluttered():
            memory = self._memories[self.arena] = OnChipMemory(self.arena, Origins(), self._holds_values)
        self.memory = memory

    def __str__(self) -> str:
        if len(self.group.cores) == 1:
            return f"core {self.group.block}"
        return f"{f'vector core {self.member - 1}' if self.member else 'the cube core'} of block {self.group.block}"


class Worker(ABC):
    """Runs blocks of a launch, on one thread at a time."""

    group: Group

    @abstractmethod
    def run(self, blocks: Blocks, arguments: Sequence[Any]) -> Iterator[bool]:
        """Take blocks until none is left. It yields False for a pause, and True when every core of its block waits."""
