"""Each core's place in its launch, and the semaphores and barriers between cores."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from typing import Any

from xdsl.interpreter import Interpreter, register_impls

from pypto.dialects import pto
from pypto.dialects.annotations import location_of
from pypto.errors import HazardError, OutOfBoundsError
from pypto.interpreter.base import PreparedInterpreter, Runner, prepares
from pypto.interpreter.chip import ChipFunctions
from pypto.interpreter.core import Core, Group, Signal
from pypto.interpreter.ordering import PIPES, SCALAR, tick

_COUNTER_LIMIT = 15
BARRIER_KINDS = {pto.SyncCores.VECTOR: pto.KernelKind.VECTOR, pto.SyncCores.CUBE: pto.KernelKind.CUBE}


@dataclass
class _Semaphore:
    """From one member of a group to another."""

    signals: deque[Signal] = field(default_factory=deque)
    waits: list[int] = field(default_factory=list)
    """The tick of each wait that has ended."""


def check_signals_are_consumed(group: Group) -> None:
    for semaphore in group.state.values():
        if isinstance(semaphore, _Semaphore) and semaphore.signals:
            signal = semaphore.signals[0]
            raise HazardError(
                f"{group.name_of(signal.member)} signals here, but the launch ends with no wait for it\n"
                "the next kernel would find the signal",
                location_of(signal.op),
            )


def _check_counter(semaphore: _Semaphore, core: Core, peer: int) -> None:
    """Before another set, the wait for the set that came `_COUNTER_LIMIT` earlier must be certain."""
    awaited = len(semaphore.waits) + len(semaphore.signals) - _COUNTER_LIMIT
    if awaited >= 0 and not (
        awaited < len(semaphore.waits) and core.ordering.has_heard(peer - core.member, semaphore.waits[awaited])
    ):
        raise HazardError(
            f"a semaphore counts to {_COUNTER_LIMIT}, but {core} can be further ahead than that here\n"
            f"have {core.group.name_of(peer)} signal back at least every {_COUNTER_LIMIT} waits"
        )


def semaphore_peers(arch: str, group_size: int, member: int, event: int) -> list[tuple[int, int]]:
    """The members of the group at the other end of a semaphore, each with its number there."""
    one_to_one = arch == "a5"
    if not 0 <= event < (limit := pto.SEMAPHORES * (2 if one_to_one and not member else 1)):
        raise OutOfBoundsError(f"this core has the semaphores 0 to {limit - 1}, not {event}")
    if group_size == 1:
        raise HazardError("a semaphore joins a cube core and its vector cores, but this kernel has only one kind")
    if member:
        return [(0, event)]
    return [(1 + event // pto.SEMAPHORES, event % pto.SEMAPHORES)] if one_to_one else [(1, event), (2, event)]


@register_impls
class CrossCoreFunctions(ChipFunctions):
    @prepares(pto.CoreQuery)
    def prepare_query(self, interpreter: Interpreter, op: pto.CoreQuery) -> Runner:
        chip = self.chip
        queries: dict[type[pto.CoreQuery], Runner] = {
            pto.GetBlockIdxOp: lambda: chip.core.block,
            pto.GetBlockNumOp: lambda: chip.core.group.blocks,
            pto.GetSubBlockIdxOp: lambda: max(chip.core.member - 1, 0),
            pto.GetSubBlockNumOp: lambda: chip.core.group.size - 1 if chip.core.member else 1,
        }
        return queries[type(op)]

    @prepares(pto.Section)
    def prepare_section(self, interpreter: PreparedInterpreter, op: pto.Section) -> Runner:
        body, kind = interpreter.region_runner(op.body), op.kind
        return lambda: body() if self.chip.core.kind is kind else None

    @prepares(pto.SetFftsOp)
    def prepare_set_ffts(self, interpreter: Interpreter, op: pto.SetFftsOp) -> Runner:
        return lambda base: None

    @prepares(pto.Semaphore)
    def prepare_semaphore(self, interpreter: Interpreter, op: pto.Semaphore) -> Runner:
        chip, sets, drains = self.chip, isinstance(op, pto.SyncSetOp), op.pipe.data is pto.Pipe.ALL
        pipe = SCALAR if drains else PIPES.index(op.pipe.data)

        def run(event: Any = None if op.event is None else op.event.value.data) -> None:
            core = chip.core
            if drains:
                core.drain()
            for peer, number in semaphore_peers(chip.target.arch, core.group.size, core.member, event):
                key = (number, core.member, peer) if sets else (number, peer, core.member)
                semaphore = core.group.state.get(key) or core.group.state.setdefault(key, _Semaphore())
                if sets:
                    _check_counter(semaphore, core, peer)
                    semaphore.signals.append(core.signal(pipe, op))
                else:
                    if not semaphore.signals:
                        awaited = f"semaphore {number} from {core.group.name_of(peer)}"
                        chip.wait_until(semaphore.signals.__len__, op, awaited)
                    core.receive(pipe, semaphore.signals.popleft())
                    semaphore.waits.append(tick())

        return run

    @prepares(pto.SyncAllOp)
    def prepare_sync_all(self, interpreter: Interpreter, op: pto.SyncAllOp) -> Runner:
        chip, kind = self.chip, None if op.core_type is None else BARRIER_KINDS.get(op.core_type.data)

        def run(*workspace: Any) -> None:
            core, launch = chip.core, chip.launch
            if kind and core.kind not in (kind, None):
                return
            if len(launch.cores) > launch.width:
                raise HazardError(
                    f"this wait never ends: it needs all {len(launch.cores)} cores of the launch at once, "
                    f"but the chip runs {launch.width} at a time"
                )
            core.drain()
            arrived = launch.arrivals.setdefault(kind, [])
            arrived.append(core)
            expected = sum(not kind or other.kind in (kind, None) for other in launch.cores)
            if len(arrived) == expected:
                del launch.arrivals[kind]
                launch.traffic.check_races()
            chip.wait_until(lambda: len(arrived) == expected, op, f"all {expected} cores to reach the barrier")

        return run
