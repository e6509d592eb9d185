"""Runs the cores of a kernel as machine code, and in Python the ops that it hands back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from ctypes import CFUNCTYPE, addressof, c_int64, c_void_p
from inspect import isgenerator
from typing import Any

import numpy as np
from xdsl.dialects import func, scf
from xdsl.ir import Attribute

from pypto.backend.fast.cores import PAUSE, Blocks, Core, Group, Worker
from pypto.backend.fast.native.glue import Glue
from pypto.backend.fast.native.planning.planner import Plan, Setting
from pypto.backend.fast.native.planning.steps import (
    Address,
    Occurrence,
    Planned,
    PythonObject,
    Slot,
    TileValue,
    from_word,
    to_word,
)
from pypto.backend.fast.native.routines.routine import compiled
from pypto.backend.fast.runners import Runners
from pypto.dialects import pto
from pypto.dialects.annotations import location_of
from pypto.errors import PyptoError
from pypto.interpreter.buffer import Pointer
from pypto.interpreter.control_flow import loop_range
from pypto.interpreter.launch import Kernel
from pypto.interpreter.tiles import TileHandle
from pypto.interpreter.windows import View
from pypto.limits import WHILE_TRIPS

_FIRST_PAUSE, _NEXT_PAUSE, _ONE_OP_IN_PYTHON = 100_000, 10_000_000, 10_000
"""In nanoseconds, roughly."""
_Entry = CFUNCTYPE(c_int64, c_void_p, c_int64)


class _Program:
    """What one kind of core runs."""

    def __init__(self, function: func.FuncOp, kind: pto.KernelKind | None, setting: Setting):
        self.plan = Plan(function, kind, setting)
        self.parameter_types = function.function_type.inputs.data
        glue = Glue(self.plan, takes_blocks=len(setting.kinds) == 1)
        self.frame, self.exits, self.left_to_python = glue.frame, glue.exits, glue.left_to_python
        self._code = [setting.machine.load(glue.text, optimizes=False)]
        for slot, routine in glue.routines.items():
            self._code.append(compiled(routine, setting.machine))
            self.frame[slot] = self._code[-1].address
        self.entry = _Entry(self._code[0].address)


class NativeKernel:
    is_native = True

    def __init__(self, kernel: Kernel, setting: Setting):
        self.kinds, self.runners = kernel.kinds, setting.runners
        by_kind = dict(zip(kernel.kinds, kernel.functions, strict=True))
        self.programs = {kind: _Program(function, kind, setting) for kind, function in by_kind.items()}
        self.left_to_python = [op for program in self.programs.values() for op in program.left_to_python]

    def new_worker(self) -> Worker:
        return _NativeWorker(self)


class _NativeWorker(Worker):
    def __init__(self, kernel: NativeKernel):
        self.group = Group(kernel.kinds, holds_values=False)
        self._frames = [_Frame(kernel.programs[core.kind], core, kernel.runners) for core in self.group.cores]

    def run(self, blocks: Blocks, arguments: Sequence[Any]) -> Iterator[bool]:
        for frame in self._frames:
            frame.bind(blocks, arguments)
        if len(self._frames) == 1:
            for reason in self._frames[0].run(arguments):
                yield reason is not PAUSE
            return
        while (block := blocks.take()) is not None:
            self.group.start(block, blocks.count)
            for frame in self._frames:
                frame.words[frame.plan.block.index] = block
            yield from self.take_turns([frame.run(arguments) for frame in self._frames])
            blocks.finish_one()


class _Frame:
    """The state of one core."""

    def __init__(self, program: _Program, core: Core, runners: Runners):
        self._program, self.plan, self._core, self._runners = program, program.plan, core, runners
        self.words = words = (c_int64 * len(program.frame)).from_buffer_copy(program.frame)
        self._address = addressof(words)
        words[self.plan.signals.index], words[self.plan.member.index] = addressof(core.group.signals), core.member
        self._objects: dict[PythonObject, Any] = {}
        parameters = list(enumerate(zip(self.plan.parameters, program.parameter_types, strict=True)))
        self._pointers = [(n, p.base.index) for n, (p, _) in parameters if isinstance(p, Address)]  # type: ignore[union-attr]
        self._numbers = [(n, p.index, type) for n, (p, type) in parameters if isinstance(p, Slot)]

    def bind(self, blocks: Blocks, arguments: Sequence[Any]) -> None:
        words, plan = self.words, self.plan
        words[plan.arena.index], words[plan.fuel.index] = self._core.arena.address, _FIRST_PAUSE
        words[plan.counters.index], words[plan.blocks.index] = blocks.address, blocks.count
        for position, slot in self._pointers:
            memory, words[slot + 2] = arguments[position]
            words[slot], words[slot + 1] = memory.address, memory.size
        for position, slot, type in self._numbers:
            words[slot] = to_word(arguments[position], type)

    def run(self, arguments: Sequence[Any]) -> Iterator[object]:
        """Yields `PAUSE`, or None while it waits."""
        entry, words, fuel, exit = self._program.entry, self.words, self.plan.fuel.index, 0
        while exit := entry(self._address, exit):
            if (occurrences := self._program.exits[exit]) is None:
                yield None
                continue
            for occurrence in occurrences:
                try:
                    yield from self._run_in_python(occurrence, arguments)
                except PyptoError as error:
                    error.location = error.location or location_of(occurrence.op)
                    raise
                words[fuel] -= _ONE_OP_IN_PYTHON
            if words[fuel] <= 0:
                words[fuel] = _NEXT_PAUSE
                yield PAUSE

    def _run_in_python(self, occurrence: Occurrence, arguments: Sequence[Any]) -> Iterator[None]:
        (op, operands, results), core = occurrence, self._core
        core.group.block, core.group.blocks = self.words[self.plan.block.index], self.words[self.plan.blocks.index]
        for member in core.group.cores:
            member.find_tiles()
        values = [self._read(*pair, arguments) for pair in zip(operands, op.operand_types, strict=True)]
        if isinstance(op, scf.ForOp):
            loop_range(*values[:3])
        if isinstance(op, scf.WhileOp):
            raise WHILE_TRIPS.error("this loop")
        action = self._runners.prepare(op)
        assert action is not None
        with np.errstate(all="ignore"):
            outcome = action.run(core, *values) if action.takes_core else action.run(*values)
        if isgenerator(outcome):
            outcome = yield from outcome
        if results is None:
            raise AssertionError(f"{op.name} ran although its guard failed")
        for result, value, type in zip(
            results, [outcome] if len(results) == 1 else outcome or (), op.result_types, strict=True
        ):
            self._write(result, value, type)

    def _word(self, atom: Any) -> int:
        return atom if type(atom) is int else self.words[atom.index]

    def _read(self, value: Planned, type: Attribute, arguments: Sequence[Any]) -> Any:
        word = self._word
        if isinstance(value, TileValue):
            tile = self._core.memory.tile(value.layout, word(value.address), (word(value.rows), word(value.cols)))
            return TileHandle(tile, value.declaration)
        if isinstance(value, Address):
            start = arguments[word(value.argument)].allocation, word(value.offset)
            if not value.shape:
                return Pointer(*start)
            return View(*start, tuple(map(word, value.shape)), tuple(map(word, value.strides)))
        return self._objects[value] if isinstance(value, PythonObject) else from_word(word(value), type)

    def _write(self, result: Planned, value: Any, type: Attribute) -> None:
        if isinstance(result, TileValue):
            for atom, number in zip(result[:3], (value.tile.address, *value.tile.shape), strict=True):
                if isinstance(atom, Slot):
                    self.words[atom.index] = number
        elif isinstance(result, PythonObject):
            self._objects[result] = value
        else:
            assert isinstance(result, Slot)
            self.words[result.index] = to_word(value, type)
