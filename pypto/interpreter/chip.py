"""The state that all the `pto` functions share: the launch, and the core that is running."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Container, Sequence

from xdsl.interpreter import InterpreterFunctions
from xdsl.ir import Operation, SSAValue

from pypto.dialects import pto
from pypto.errors import PyptoError, PyptoWarning
from pypto.interpreter.base import PreparedInterpreter
from pypto.interpreter.core import Core, Group
from pypto.interpreter.poison import Origins
from pypto.interpreter.scheduler import Scheduler
from pypto.interpreter.traffic import Traffic
from pypto.progress import Progress
from pypto.target import Target


class Launch:
    __slots__ = ("arrivals", "cores", "traffic", "width")

    def __init__(self, cores: Sequence[Core], width: int, traffic: Traffic):
        self.cores = cores
        self.width = width
        """How many of the cores the chip runs at once. The others wait for their turn."""
        self.traffic = traffic
        self.arrivals: dict[pto.KernelKind | None, list[Core]] = {}
        """The cores that wait at a barrier for all cores of a kind."""

    def members_of(self, group: Group) -> Sequence[Core]:
        return self.cores[group.block * group.size : (group.block + 1) * group.size]


class NeedsValues(Exception):
    """The checks of an op whose values were to be left out turn out to depend on them."""

    def __init__(self, op: Operation):
        self.op = op


class Chip:
    """Where the functions for `pto` find the core that is running and the launch that it belongs to."""

    core: Core
    launch: Launch
    interpreter: PreparedInterpreter
    progress: Progress

    def __init__(self, target: Target, has_host: bool, computed: Container[Operation | SSAValue] | None = None):
        self.target, self.has_host = target, has_host
        self._computed = computed
        self.warned: set[Operation] = set()
        self.origins = Origins()
        self.scheduler = Scheduler()

    def computes(self, item: Operation | SSAValue) -> bool:
        """Whether an op gives values and is not only checked, or whether a tile is known to hold the right ones."""
        return self._computed is None or item in self._computed

    def object_to(self, op: Operation, error: PyptoError) -> None:
        """Raise a fault that a kernel may get away with. Kernels from elsewhere count on that, and get one warning."""
        if self.has_host:
            raise error
        if op not in self.warned:
            self.warned.add(op)
            warnings.warn(str(error), PyptoWarning, stacklevel=1)

    def wait_until(self, can_continue: Callable[[], object], op: Operation, awaited: str) -> None:
        """Suspend the running core, if need be."""
        if not can_continue():
            core, frame = self.core, self.interpreter.frame
            self.scheduler.suspend(can_continue, op, f"{core} waits for {awaited}")
            self.core, self.interpreter.frame = core, frame


class ChipFunctions(InterpreterFunctions):
    def __init__(self, chip: Chip):
        self.chip = chip
