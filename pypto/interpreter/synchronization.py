"""Flags and barriers within a core, and each core's place in its launch."""

from __future__ import annotations

from typing import Any

from xdsl.interpreter import Interpreter, register_impls

from pypto.dialects import pto
from pypto.errors import HazardError, OutOfBoundsError
from pypto.interpreter.base import PreparedInterpreter, Runner, prepares
from pypto.interpreter.core import ChipFunctions, Core
from pypto.interpreter.ordering import PIPES, SCALAR, Flag

_SETTERS = (pto.SetFlagOp, pto.SetFlagDynOp, pto.RecordEventOp)


@register_impls
class SyncFunctions(ChipFunctions):
    def _prepare_flag(self, interpreter: Interpreter, op: pto.Flag | pto.RoleFlag | pto.DynamicFlag) -> Runner:
        chip, pipes = self.chip, (PIPES.index(op.src_pipe.data), PIPES.index(op.dst_pipe.data))

        def flag_of(event: int) -> Flag:
            if not 0 <= event < chip.target.event_ids:
                raise OutOfBoundsError(
                    f"a pair of pipes has the event ids 0 to {chip.target.event_ids - 1}, not {event}"
                )
            return (*pipes, event)

        constant = flag_of(0 if isinstance(op, pto.DynamicFlag) else op.event.data)

        def set_flag(flag: Flag = constant) -> None:
            chip.core.ordering.set_flag(flag, op)
            chip.core.timeline.set_flag(flag)

        def wait_flag(flag: Flag = constant) -> None:
            chip.core.ordering.wait_flag(flag, op)
            chip.core.timeline.wait_flag(flag)

        run = set_flag if isinstance(op, _SETTERS) else wait_flag
        return (lambda event: run(flag_of(event))) if isinstance(op, pto.DynamicFlag) else run

    prepare_flag = prepares(pto.PipePair)(_prepare_flag)
    prepare_role_flag = prepares(pto.RoleFlag)(_prepare_flag)

    def _prepare_barrier(self, interpreter: Interpreter, op: pto.BarrierOp | pto.BarrierSyncOp) -> Runner:
        chip = self.chip
        if op.pipe.data is pto.Pipe.ALL:
            return lambda: chip.core.drain()
        pipe = PIPES.index(op.pipe.data)

        def run() -> None:
            chip.core.ordering.barrier(pipe)
            chip.core.timeline.barrier(pipe)

        return run

    prepare_barrier = prepares(pto.BarrierOp)(_prepare_barrier)
    prepare_role_barrier = prepares(pto.BarrierSyncOp)(_prepare_barrier)

    @prepares(pto.CoreQuery)
    def prepare_query(self, interpreter: Interpreter, op: pto.CoreQuery) -> Runner:
        chip = self.chip
        queries: dict[type[pto.CoreQuery], Runner] = {
            pto.GetBlockIdxOp: lambda: chip.core.block,
            pto.GetBlockNumOp: lambda: chip.core.group.blocks,
            pto.GetSubBlockIdxOp: lambda: max(chip.core.member - 1, 0),
            pto.GetSubBlockNumOp: lambda: 2 if chip.core.member else 1,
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
        chip, sets = self.chip, isinstance(op, pto.SyncSetOp)
        pipe = SCALAR if op.pipe.data is pto.Pipe.ALL else PIPES.index(op.pipe.data)

        def run(event: Any = None if op.event is None else op.event.value.data) -> None:
            core = chip.core
            if op.pipe.data is pto.Pipe.ALL:
                core.drain()
            for peer, number in self._peers(core, event):
                if sets:
                    core.group.channels[number, core.member, peer].append(core.signal(pipe, op))
                else:
                    signals = core.group.channels[number, peer, core.member]
                    chip.wait_until(signals.__len__, op, f"semaphore {number} from {core.group.name_of(peer)}")
                    core.receive(pipe, signals.popleft())

        return run

    def _peers(self, core: Core, event: int) -> list[tuple[int, int]]:
        """The members of the group at the other end of a semaphore, each with its number there."""
        one_to_one = self.chip.target.arch == "a5"
        if not 0 <= event < (limit := pto.SEMAPHORES * (2 if one_to_one and not core.member else 1)):
            raise OutOfBoundsError(f"this core has the semaphores 0 to {limit - 1}, not {event}")
        if core.group.size == 1:
            raise HazardError("a semaphore joins a cube core and its vector cores, but this kernel has only one kind")
        if core.member:
            return [(0, event)]
        return [(1 + event // pto.SEMAPHORES, event % pto.SEMAPHORES)] if one_to_one else [(1, event), (2, event)]
