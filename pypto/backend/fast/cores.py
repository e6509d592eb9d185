"""A launch's blocks and their cores, and the workers that run them."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from ctypes import addressof, c_int64, memset, sizeof
from typing import Any

from pypto.backend.fast.memory import Arena
from pypto.dialects import pto
from pypto.interpreter.core import GroupState, core_name
from pypto.interpreter.on_chip import OnChipMemory
from pypto.interpreter.poison import Origins

Kinds = Sequence[pto.KernelKind | None]
"""The kind of each core of a block."""
PAUSE = object()
"""What a core yields when it could go on. When it waits it yields None."""
_RETURNED = object()


class Blocks:
    """The blocks of a launch, which workers take in order. Either all of them count here natively, or none does."""

    TAKEN, DONE = range(2)

    def __init__(self) -> None:
        self.count = 0
        self._counters, self._lock = (c_int64 * 2)(), threading.Lock()
        self.address = addressof(self._counters)

    def start(self, count: int) -> None:
        self.count = count
        self._counters[self.TAKEN] = self._counters[self.DONE] = 0

    def take(self) -> int | None:
        with self._lock:
            self._counters[self.TAKEN] = (block := self._counters[self.TAKEN]) + 1
        return block if block < self.count else None

    def finish_one(self) -> None:
        with self._lock:
            self._counters[self.DONE] += 1

    def left(self) -> int:
        return self.count - self._counters[self.TAKEN]

    def done(self) -> int:
        return self._counters[self.DONE]


def signal_index(number: int, sender: int, receiver: int) -> int:
    """Where a semaphore is counted. One of its ends is the cube core, member 0."""
    return (2 * (sender > 0) + sender + receiver - 1) * pto.SEMAPHORES + number


class Group:
    """The cores that run one block after another."""

    EVENTS = signal_index(pto.SEMAPHORES, 2, 0)

    def __init__(self, kinds: Kinds, holds_values: bool):
        self.cores = [Core(self, member, kind, holds_values) for member, kind in enumerate(kinds)]
        self.block = self.blocks = 0
        self.signals = (c_int64 * (self.EVENTS + 1))()
        """The sets of each semaphore that no wait has consumed. Last, all that cores did that another may await."""
        self.queues: GroupState = {}

    def start(self, block: int, blocks: int) -> None:
        self.block, self.blocks = block, blocks
        if len(self.cores) > 1:
            memset(self.signals, 0, sizeof(self.signals))
            self.queues.clear()

    def note_event(self) -> None:
        self.signals[self.EVENTS] += 1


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
        return core_name(self.group.block, self.member, len(self.group.cores))


class Worker(ABC):
    """Runs blocks of a launch, on one thread at a time."""

    group: Group

    @abstractmethod
    def run(self, blocks: Blocks, arguments: Sequence[Any]) -> Iterator[bool]:
        """Take blocks until none is left. It yields False for a pause, and True when every core of its block waits."""

    def take_turns(self, cores: list[Iterator[object]]) -> Iterator[bool]:
        """Run each core of a block until it has to wait, again and again."""
        signals = self.group.signals
        while cores:
            events, waiting = signals[Group.EVENTS], []
            for core in cores:
                while (reason := next(core, _RETURNED)) is PAUSE:
                    yield False
                if reason is not _RETURNED:
                    waiting.append(core)
            if (cores := waiting) and events == signals[Group.EVENTS]:
                yield True
