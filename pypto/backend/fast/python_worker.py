"""Runs the cores of a kernel as generated Python."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from pypto.backend.fast.cores import Blocks, Group, Worker
from pypto.backend.fast.source import Prepare, compile_function
from pypto.interpreter.launch import Kernel, reachable_ops


class PythonKernel:
    is_native = False

    def __init__(self, kernel: Kernel, prepare: Prepare):
        self.kernel, self.left_to_python = kernel, list(reachable_ops(kernel.functions))
        by_kind = dict(zip(kernel.kinds, kernel.functions, strict=True))
        code = {kind: compile_function(function, prepare, kind, kernel.waits) for kind, function in by_kind.items()}
        self.functions = [code[kind] for kind in kernel.kinds]

    def new_worker(self) -> Worker:
        return _PythonWorker(self)


class _PythonWorker(Worker):
    def __init__(self, code: PythonKernel):
        self.group = Group(code.kernel.kinds, holds_values=True)
        self._functions, self._waits = code.functions, code.kernel.waits

    def run(self, blocks: Blocks, arguments: Sequence[Any]) -> Iterator[bool]:
        group = self.group
        while (block := blocks.take()) is not None:
            group.start(block, blocks.count)
            for core in group.cores:
                core.find_tiles()
            calls = [function(core, *arguments) for function, core in zip(self._functions, group.cores, strict=True)]
            if self._waits:
                yield from self.take_turns(calls)
            for core in group.cores:
                core.memory.end_run()
            blocks.finish_one()
