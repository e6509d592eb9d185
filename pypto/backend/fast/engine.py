"""Runs a lowered module: its host function as generated Python, and each launch as the best code there is for it."""

from __future__ import annotations

import math
import os
import threading
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from operator import call
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.interpreter import PythonValues
from xdsl.ir import Operation

from pypto.backend.fast.launching import MOST_THREADS, Code, Launcher
from pypto.backend.fast.memory import Floorplan, GlobalMemory, aligned_zeros
from pypto.backend.fast.native import NativeKernel, Setting, host_machine
from pypto.backend.fast.python_worker import PythonKernel
from pypto.backend.fast.runners import Runners
from pypto.backend.fast.source import Action, Unsupported, callee_of, compile_function
from pypto.backend.fast.verdicts import Verdicts
from pypto.dialects import pto, pypto
from pypto.dialects.annotations import HOST, argument_names
from pypto.errors import PyptoError, PyptoWarning
from pypto.interpreter.blas import one_blas_thread
from pypto.interpreter.buffer import Buffer, Pointer
from pypto.interpreter.generated import located
from pypto.interpreter.host import workspace_maker
from pypto.interpreter.launch import Kernel
from pypto.interpreter.scalars import fitter
from pypto.interpreter.simulator import Simulator, entries_of
from pypto.progress import Progress


def usable_processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class FastEngine:
    """Runs one module any number of times. The module must not change meanwhile."""

    def __init__(self, module: ModuleOp, checks: bool = True, threads: int | None = None):
        self._module, self._entries = module, entries_of(module)
        self._threads = min(threads or usable_processors(), MOST_THREADS)
        self._verdicts = Verdicts(module, checks)
        self._lock = threading.Lock()
        entry = self._entries[0]
        self._progress = Progress(f"running {entry.sym_name.data}")
        self._runners = Runners(module, is_bare=HOST not in entry.attributes)
        self._plan = Floorplan(self._runners.target)
        self._binders = [_binder(*pair) for pair in zip(entry.function_type.inputs, argument_names(entry), strict=True)]
        self._launchers: dict[func.FuncOp, Launcher] = {}
        self._codes: list[Code] = []
        self._uses_numpy = self._calls_blas = False
        self._arrays = [arg.index for arg in entry.args if isinstance(arg.type, MemRefType | pto.PtrType)]
        try:
            self._main: Callable[..., PythonValues] | None = self._generate()
        except Unsupported:
            self._main = None

    def run(self, arguments: Sequence[Any], *, block_dim: int = 1) -> PythonValues:
        """As `Simulator.run`."""
        with self._lock:
            if self._main is None:
                return self._simulator.run(arguments, block_dim=block_dim)
            self._verdicts.require_sound(arguments, block_dim)
            return self._execute(self._main, self._bound(arguments), int(block_dim))

    def run_again(self, arguments: Sequence[Any], block_dim: int, written: Sequence[int]) -> PythonValues | None:
        """For arguments like some that `run` has taken. It declines if one that is `written` overlaps another."""
        values = self._bound(arguments)
        for position in written:
            memory = values[position].allocation
            start, end = memory.address, memory.address + memory.size
            for other in self._arrays:
                memory = values[other].allocation
                if memory.address < end and start < memory.address + memory.size and other != position:
                    return None
        with self._lock:
            if self._main is None:
                return None
            if self._verdicts.deciding:
                self._verdicts.require_sound(arguments, block_dim)
            return self._execute(self._main, values, block_dim)

    def _bound(self, arguments: Sequence[Any]) -> list[Any]:
        return list(map(call, self._binders, arguments))

    def _execute(self, main: Callable[..., PythonValues], values: Sequence[Any], block_dim: int) -> PythonValues:
        try:
            with self._progress:
                if self._uses_numpy:
                    with np.errstate(all="ignore"), one_blas_thread(self._calls_blas):
                        results = main(block_dim, *values)
                else:
                    results = main(block_dim, *values)
        except (PyptoError, RecursionError) as error:
            raise located(error) from None
        return results and tuple([result.array if type(result) is Buffer else result for result in results])

    def left_to_python(self) -> list[Operation]:
        """The ops of device functions that have no native code."""
        return [op for code in self._codes for op in code.left_to_python]

    def check(self, arguments: Sequence[Any], block_dim: int = 1) -> None:
        with self._lock:
            self._verdicts.require_sound(arguments, block_dim)

    @cached_property
    def _simulator(self) -> Simulator:
        return Simulator(self._module)

    def _generate(self) -> Callable[..., PythonValues]:
        """The program, as a function of `block_dim` and the arguments."""
        if not self._runners.is_bare:
            return compile_function(self._entries[0], self._prepare_on_host, None, waits=False)
        launcher = self._launcher(self._entries)

        def launch(blocks: int, *values: Any) -> PythonValues:
            launcher.launch(blocks, values, self._progress)
            return ()

        return launch

    def _prepare_on_host(self, op: Operation) -> Action | None:
        if isinstance(op, pypto.AllocOp):
            return Action(workspace_maker(op, _workspace))
        if not isinstance(op, pypto.LaunchOp):
            return self._runners.prepare(op)
        function = callee_of(op)
        if function not in self._launchers:
            self._launchers[function] = self._launcher([function])
        launcher = self._launchers[function]
        return Action(lambda blocks, *values: launcher.launch(blocks, values, self._progress))

    def _launcher(self, functions: Sequence[func.FuncOp]) -> Launcher:
        kernel = Kernel(functions)
        pointers = [argument.index for argument in functions[0].args if isinstance(argument.type, pto.PtrType)]
        apart = tuple(range(len(functions[0].args)))
        codes = {apart: self._code(kernel, apart)}

        def code_for(arguments: Sequence[Any]) -> Code:
            """Native code is made for the way in which its pointers share arrays."""
            # An empty array may start where another does.
            spans = [((memory := arguments[position].allocation).address, memory.size) for position in pointers]
            if len(set(spans)) == len(spans) or not codes[apart].is_native:
                return codes[apart]
            origins = list(apart)
            for position, own in zip(pointers, spans, strict=True):
                same = [other for other, span in zip(pointers, spans, strict=True) if span == own]
                if not set(same).isdisjoint(kernel.writable):
                    origins[position] = same[0]
            return codes.get(key := tuple(origins)) or codes.setdefault(key, self._code(kernel, key))

        return Launcher(kernel, code_for, self._plan, self._threads)

    def _code(self, kernel: Kernel, origins: Sequence[int]) -> Code:
        code: Code | None = None
        if (machine := host_machine()) is not None:
            try:
                code = NativeKernel(kernel, Setting(self._runners, self._plan, machine, kernel.kinds, origins))
            except (Unsupported, RecursionError):
                pass
            except RuntimeError as error:
                name = kernel.functions[0].sym_name.data
                warnings.warn(f"{name} runs in NumPy, as LLVM refused its code: {error}", PyptoWarning, stacklevel=1)
        code = code or PythonKernel(kernel, self._runners.prepare)
        self._codes.append(code)
        self._uses_numpy |= bool(code.left_to_python)
        self._calls_blas |= any(isinstance(op, pto.Product) for op in code.left_to_python)
        return code


def _workspace(shape: tuple[int, ...], dtype: np.dtype[Any], name: str, origin: str) -> Buffer:
    array = np.ndarray(shape, dtype, aligned_zeros(math.prod(shape) * dtype.itemsize))
    return Buffer(GlobalMemory(array, name), array)


def _binder(type: Any, name: str) -> Callable[[Any], Any]:
    """What makes the value of a parameter from an argument that suits it."""
    label = f"argument '{name}'"
    if isinstance(type, MemRefType):
        return lambda array: Buffer(GlobalMemory(array, label), array)
    if isinstance(type, pto.PtrType):
        return lambda array: Pointer(GlobalMemory(array, label), 0)
    fit = fitter(type)
    return lambda number: fit(number.item() if isinstance(number, np.generic) else number)
