"""The ops that only say where other ops run. Here everything runs in program order, one block after another."""

from __future__ import annotations

from xdsl.interpreter import Interpreter, InterpreterFunctions, register_impls

from pypto.dialects import pto, pypto
from pypto.dialects.pypto.probe import ProbeOp
from pypto.interpreter.base import PreparedInterpreter, Runner, prepares


@register_impls
class StructureFunctions(InterpreterFunctions):
    _block = 0

    @prepares(pypto.StageOp)
    def prepare_stage(self, interpreter: PreparedInterpreter, op: pypto.StageOp) -> Runner:
        return interpreter.region_runner(op.body)

    @prepares(pypto.DeviceOp)
    def prepare_device(self, interpreter: PreparedInterpreter, op: pypto.DeviceOp) -> Runner:
        body = interpreter.region_runner(op.body)

        def run(blocks: int) -> None:
            for block in range(blocks):
                self._block = block
                body()

        return run

    @prepares(pto.GetBlockIdxOp)
    def prepare_block_index(self, interpreter: Interpreter, op: pto.GetBlockIdxOp) -> Runner:
        return lambda: self._block

    @prepares(ProbeOp)
    def prepare_probe(self, interpreter: Interpreter, op: ProbeOp) -> Runner:
        return lambda *values: None
