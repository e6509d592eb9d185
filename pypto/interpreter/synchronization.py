"""Flags, barriers and tokens within a core."""

from __future__ import annotations

from xdsl.interpreter import Interpreter, register_impls
from xdsl.ir import Operation

from pypto.dialects import pto
from pypto.dialects.annotations import location_of
from pypto.errors import HazardError, OutOfBoundsError
from pypto.interpreter.base import Runner, prepares
from pypto.interpreter.chip import ChipFunctions
from pypto.interpreter.ordering import PIPES, Flag, describe, describe_flag, missing_sync


@register_impls
class SyncFunctions(ChipFunctions):
    @prepares(pto.PipePair)
    def prepare_flag(self, interpreter: Interpreter, op: pto.Flag | pto.DynamicFlag) -> Runner:
        chip, pipes = self.chip, (PIPES.index(op.src_pipe.data), PIPES.index(op.dst_pipe.data))

        def flag_of(event: int) -> Flag:
            if not 0 <= event < chip.target.event_ids:
                raise OutOfBoundsError(
                    f"a pair of pipes has the event ids 0 to {chip.target.event_ids - 1}, not {event}"
                )
            return (*pipes, event)

        constant = flag_of(0 if isinstance(op, pto.DynamicFlag) else op.event.data)

        def set_flag(flag: Flag = constant) -> None:
            ordering = chip.core.ordering
            wait = ordering.overtaken_wait(flag)
            ordering.set_flag(flag, op)
            if wait is not None:
                self._report_overtaking(op, flag, wait)

        def wait_flag(flag: Flag = constant) -> None:
            chip.core.ordering.wait_flag(flag, op, not chip.has_host)

        run = set_flag if isinstance(op, pto.SetFlagOp | pto.SetFlagDynOp) else wait_flag
        return (lambda event: run(flag_of(event))) if isinstance(op, pto.DynamicFlag) else run

    def _report_overtaking(self, op: Operation, flag: Flag, wait: Operation) -> None:
        """Hand-written kernels often count on the wait coming first, so for them this is only a warning."""
        if op in self.chip.warned:
            return
        error = HazardError(
            f"the flag {describe_flag(flag)} can be set a second time before the first is consumed\n"
            f"{describe(wait)} may not have run yet, and a flag cannot count\n"
            f"{missing_sync(flag[1], flag[0])}; or use another event id",
            location_of(op),
        )
        self.chip.object_to(op, error)

    @prepares(pto.BarrierOp)
    def prepare_barrier(self, interpreter: Interpreter, op: pto.BarrierOp) -> Runner:
        chip = self.chip
        if op.pipe.data is pto.Pipe.ALL:
            return lambda: chip.core.drain()
        pipe = PIPES.index(op.pipe.data)
        return lambda: chip.core.ordering.barrier(pipe)

    @prepares(pto.BufferToken)
    def prepare_token(self, interpreter: Interpreter, op: pto.BufferToken) -> Runner:
        pipe, number = PIPES.index(op.pipe.data), op.buffer.value.data

        def run() -> None:
            # A token is with the op that took it, or else holds the signal of its last release.
            core = self.chip.core
            state, key = core.group.state, ("token", number, core.member)
            token = state.get(key)
            if isinstance(op, pto.RlsBufOp):
                if not isinstance(token, pto.GetBufOp) or token.pipe != op.pipe:
                    raise HazardError(f"{op.pipe.data} releases token {number}, which it does not hold")
                state[key] = core.signal(pipe, op)
                return
            if isinstance(token, pto.GetBufOp):
                raise HazardError(f"this wait never ends: token {number} is still held, since {describe(token)}")
            if token is not None:
                core.receive(pipe, token)
            state[key] = op

        return run
