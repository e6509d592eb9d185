"""A compiled program: how it is made, run and shown."""

from __future__ import annotations

import io
import os
import threading
from collections.abc import Sequence
from numbers import Integral
from typing import Any

from xdsl.dialects import func
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, ModuleOp
from xdsl.ir import SSAValue
from xdsl.printer import Printer
from xdsl.rewriter import InsertPoint, Rewriter

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import remarks_of, set_target, target_of
from pypto.driver.binding import Alias, Binding
from pypto.driver.diagnostics import verify, without_ir_dumps
from pypto.driver.files import StrPath, normalize, read_program
from pypto.driver.parsing import new_context, parse_module
from pypto.driver.signature import parameters_of
from pypto.errors import ArgumentTypeError, ArgumentValueError, CompileError
from pypto.interpreter import Profile, Simulator, entry_of
from pypto.lowering.pipeline import PyptoPipelinePass
from pypto.target import Target


def compile_module(
    module: ModuleOp | str, *, target: Target | str | None = None, engine: str | None = None, auto_sync: bool = True
) -> CompiledKernel:
    """Compile a module of either dialect, or its text. The module itself is left as it is."""
    _check_engine(engine)
    chosen = None if target is None else Target.get(target)
    if isinstance(module, str):
        return CompiledKernel(parse_module(normalize(module), target=chosen), auto_sync)
    if not isinstance(module, ModuleOp):
        raise ArgumentTypeError(f"expected a module or its text, not {type(module).__name__}")
    source = module.clone()
    set_target(source, chosen or target_of(source))
    verify(source)
    return CompiledKernel(source, auto_sync)


def load(
    path: StrPath, auto_sync: bool = True, target: Target | str | None = None, engine: str | None = None
) -> CompiledKernel:
    """Compile a file of either dialect: lower and allocate what is not yet so, and add the sync that is missing."""
    _check_engine(engine)
    chosen = None if target is None else Target.get(target)
    return CompiledKernel(parse_module(read_program(path), os.fspath(path), target=chosen), auto_sync)


def _check_engine(engine: str | None) -> None:
    name = (os.environ.get("PYPTO_ENGINE") or "interpreter") if engine is None else engine
    if name == "fast":
        raise ArgumentValueError("the fast engine is not available in this version; use the engine 'interpreter'")
    if name != "interpreter":
        raise ArgumentValueError(f"unknown engine {name!r}; the engine is 'interpreter'")


class CompiledKernel:
    """A program, lowered for one target. Call it to simulate it, with every check on."""

    def __init__(self, source: ModuleOp, auto_sync: bool = True):
        """Takes over a verified module. Use `pypto.compile` or `pypto.load`."""
        self.target = target_of(source)
        set_target(source, self.target)
        entry = entry_of(source)
        self.name: str = entry.sym_name.data
        self.parameters = parameters_of(entry)
        self._source = source
        self._auto_sync = auto_sync
        self._lowered = _lower(source.clone(), auto_sync)
        self._simulators: dict[tuple[Alias, ...], Simulator] = {}
        self._running = threading.Lock()

    def __repr__(self) -> str:
        names = ", ".join(parameter.name for parameter in self.parameters)
        return f"<CompiledKernel {self.name}({names}) for {self.target.name}>"

    @property
    def remarks(self) -> tuple[str, ...]:
        """What the compiler did that the author may not expect, such as shrinking a tile."""
        return remarks_of(self._lowered)

    def __call__(self, *arguments: Any, block_dim: int = 1) -> Any:
        """Run on NumPy arrays or CPU torch tensors. A bare device function runs on `block_dim` blocks."""
        binding = Binding(self.name, self.parameters, arguments, keep_unchanged=False)
        return binding.finish(self._run(binding, block_dim)[0])

    def profile(self, *arguments: Any, block_dim: int = 1) -> Profile:
        """The model's estimate of a run on these arguments, which stay as they are."""
        return self._run(Binding(self.name, self.parameters, arguments, keep_unchanged=True), block_dim)[1]

    def ir(self, level: str = "pto", locations: bool = False) -> str:
        """The whole module as text: "pypto" before lowering, or "pto" after."""
        if level not in ("pypto", "pto"):
            raise ArgumentValueError(f"the levels of IR are 'pypto' and 'pto', not {level!r}")
        if level == "pypto" and not self._has_tensor_level():
            raise ArgumentValueError(f"{self.name} was given as tile code, so it has only the level 'pto'")
        text = io.StringIO()
        Printer(text, print_debuginfo=locations).print_op(self._source if level == "pypto" else self._lowered)
        return text.getvalue() + "\n"

    def emit(self, language: str) -> str:
        """The device functions for the vendor's assembler ("pto"), or as PTO-ISA C++ with a host launcher ("cpp")."""
        from pypto.backend import emit

        return emit(self._lowered, language)

    def _has_tensor_level(self) -> bool:
        return not any(isinstance(op, pypto.LaunchOp | pto.Instruction) for op in self._source.walk())

    def _run(self, binding: Binding, block_dim: int) -> tuple[Sequence[Any], Profile]:
        if not isinstance(block_dim, Integral) or isinstance(block_dim, bool):
            raise ArgumentTypeError(f"block_dim must be an integer, not {type(block_dim).__name__}")
        if block_dim < 1:
            raise ArgumentValueError(f"block_dim must be at least 1, not {block_dim}")
        # A device function addresses memory as it is told, and the simulator checks the outcome.
        aliases = tuple(
            alias for alias in binding.aliases if isinstance(self.parameters[alias.position].type, MemRefType)
        )
        with self._running, without_ir_dumps():
            if aliases not in self._simulators:
                self._simulators[aliases] = Simulator(self._variant(aliases) if aliases else self._lowered)
            return self._simulators[aliases].run(binding.values, block_dim=int(block_dim))

    def _variant(self, aliases: Sequence[Alias]) -> ModuleOp:
        """The program, lowered in the knowledge that some of its arguments are one buffer."""
        if not self._has_tensor_level():
            first, second = (self.parameters[position].name for position in (aliases[0].original, aliases[0].position))
            raise ArgumentValueError(
                f"arguments '{first}' and '{second}' are the same memory, but {self.name} was lowered for separate "
                "buffers; pass a copy, or load the program from before its lowering"
            )
        module = self._source.clone()
        for alias in aliases:
            _merge_parameters(entry_of(module), alias)
        return _lower(module, self._auto_sync)


def _lower(module: ModuleOp, auto_sync: bool) -> ModuleOp:
    with without_ir_dumps():
        PyptoPipelinePass(auto_sync=auto_sync).apply(new_context(), module)
    try:
        verify(module)
    except CompileError as error:
        raise CompileError(f"internal error: lowering gave invalid code: {error.message}", error.location) from None
    return module


def _merge_parameters(function: func.FuncOp, alias: Alias) -> None:
    original, twin = function.args[alias.original], function.args[alias.position]
    if alias.same_shape and original.type == twin.type:
        twin.replace_all_uses_with(original)
        return
    shape = pypto.shape_of(twin)
    dims = {axis: pypto.DimOp(twin, axis) for axis, size in enumerate(shape) if size == DYNAMIC_INDEX}
    sizes: list[int | SSAValue] = [dims[axis].result if axis in dims else size for axis, size in enumerate(shape)]
    view = pypto.AliasOp(original, sizes, pypto.element_type(twin))
    twin.replace_uses_with_if(view.result, lambda use: use.operation.parent is not None)
    for op in (*dims.values(), view):
        op.location = function.location
    Rewriter.insert_op([*dims.values(), view], InsertPoint.at_start(function.body.block))
