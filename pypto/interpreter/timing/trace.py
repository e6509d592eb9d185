"""The instructions of a run, as columns."""

from __future__ import annotations

import math
from array import array
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pypto.dialects import pto
from pypto.interpreter.tiles import name_of_tile
from pypto.interpreter.timing.replay import Record
from pypto.interpreter.timing.steps import Step

_COLUMNS = _STEP, _START, _END, _WAITED, _CAUSE, _LAUNCH, _CORE = range(7)


class Footprint(NamedTuple):
    """The declared tile that an operand lies in."""

    space: str
    address: int
    bytes: int
    name: str
    is_written: bool


@dataclass(frozen=True, eq=False)
class Trace:
    """A row for each instruction, in the order of their starts. Times are cycles, without the cost of launching."""

    launch: NDArray[np.int32]
    """An index into `launches`."""
    core: NDArray[np.int32]
    """An index into `cores`."""
    pipe: NDArray[np.int32]
    """An index into `PIPES`."""
    site: NDArray[np.int32]
    """An index into the profile's `sites`."""
    start: NDArray[np.float64]
    end: NDArray[np.float64]
    """Rows of one pipe do not overlap: the latency of an instruction is taken from the start of the next."""
    gm_bytes: NDArray[np.int64]
    waited: NDArray[np.float64]
    """How long the pipe was idle just before."""
    cause: NDArray[np.int32]
    """The site of the wait or barrier that kept it idle, or -1 if it only waited to be issued."""
    tiles: NDArray[np.int32]
    """An index into `footprints`."""
    cores: tuple[str, ...]
    launches: tuple[tuple[str, float, float], ...]
    """The kernel, the start and the end of each."""
    footprints: tuple[tuple[Footprint, ...], ...]
    is_complete: bool
    """Whether it has every instruction of its cores."""

    def __len__(self) -> int:
        return len(self.start)


class Recorder:
    """With a limit, it holds at most twice that many rows at any time."""

    def __init__(self, cores: Collection[str] | None, limit: int | None):
        self.launches: list[tuple[str, float, float]] = []
        self._wanted, self._limit = cores, limit
        self._rows = array("d")
        self._cores: dict[str, int] = {}
        self._steps: dict[Step | None, int] = {None: 0}
        self._horizon = math.inf

    def record_of(self, name: str) -> Record | None:
        """For a core in the launch that comes next."""
        if self._wanted is not None and name not in self._wanted:
            return None
        rows, steps, launch = self._rows, self._steps, len(self.launches)
        core = self._cores.setdefault(name, len(self._cores))
        most = math.inf if self._limit is None else 2 * len(_COLUMNS) * self._limit

        def record(step: Step, start: float, end: float, waited: float, cause: Step | None) -> None:
            if start < self._horizon:
                number = steps.setdefault(step, len(steps))
                rows.fromlist([number, start, end, waited, steps.setdefault(cause, len(steps)), launch, core])
                if len(rows) > most:
                    rows[:] = array("d", self._earliest().tobytes())

        return record

    def _earliest(self) -> NDArray[np.float64]:
        table = np.frombuffer(self._rows).reshape(-1, len(_COLUMNS))
        table = table[np.argsort(table[:, _START], kind="stable")]
        if self._limit is not None and len(table) > self._limit:
            self._horizon = float(table[self._limit, _START])
        return table[: self._limit]

    def trace(self, sites: Mapping[Step, int]) -> Trace:
        table, steps = self._earliest(), [step for step in self._steps if step is not None]
        footprints: dict[tuple[Footprint, ...], int] = {}

        def by_step(values: Sequence[int], column: int = _STEP, dtype: Any = np.int32) -> NDArray[Any]:
            return np.array([-1, *values], dtype)[table[:, column].astype(np.intp)]

        return Trace(
            launch=table[:, _LAUNCH].astype(np.int32),
            core=table[:, _CORE].astype(np.int32),
            pipe=by_step([step.pipe for step in steps]),
            site=by_step([sites[step] for step in steps]),
            start=table[:, _START].copy(),
            end=table[:, _END].copy(),
            gm_bytes=by_step([step.gm_bytes for step in steps], dtype=np.int64),
            waited=table[:, _WAITED].copy(),
            cause=by_step([sites[step] for step in steps], _CAUSE),
            tiles=by_step([footprints.setdefault(_footprints(step), len(footprints)) for step in steps]),
            cores=tuple(self._cores),
            launches=tuple(self.launches),
            footprints=tuple(footprints),
            is_complete=self._horizon == math.inf,
        )


def _footprints(step: Step) -> tuple[Footprint, ...]:
    op = step.op
    written = (*op.writes(), *op.scratch()) if isinstance(op, pto.Instruction) else ()
    read = op.reads() if isinstance(op, pto.Instruction) else ()
    return tuple(
        Footprint(tile.type.space.value, tile.address, tile.type.size_bytes, name_of_tile(tile.declaration), is_written)
        for value, tile in step.tiles
        for is_written in ((False, True) if value in read and value in written else (value in written,))
    )
