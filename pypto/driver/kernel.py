"""A compiled program: how it is made, run and shown."""

from __future__ import annotations

import copy
import io
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from xdsl.dialects import func
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, ModuleOp
from xdsl.ir import SSAValue
from xdsl.printer import Printer
from xdsl.rewriter import InsertPoint, Rewriter

from pypto.backend import emit
from pypto.backend.workspace import workspace_bytes
from pypto.dialects import pto, pypto
from pypto.dialects.annotations import location_of, remarks_of, set_options, set_target, target_of
from pypto.driver.binding import Alias, Binding
from pypto.driver.collector import collector_paused
from pypto.driver.diagnostics import verify, without_ir_dumps
from pypto.driver.engines import INTERPRETER, Engine
from pypto.driver.parsing import new_context
from pypto.driver.profile import Profile
from pypto.driver.shortcuts import NO_SHORTCUT, Route, Shortcuts
from pypto.driver.signature import parameters_of
from pypto.errors import ArgumentValueError, CompileError
from pypto.interpreter import Simulator, entry_of
from pypto.limits import WORKSPACE_BYTES
from pypto.lowering.pipeline import PyptoPipelinePass

if TYPE_CHECKING:
    from pypto.backend.fast import FastEngine


class CompiledKernel:
    """A program, lowered for one target. Call it to run it."""

    def __init__(self, source: ModuleOp, auto_sync: bool = True, engine: Engine = INTERPRETER):
        """Takes over a verified module. Use `pypto.compile` or `pypto.load`."""
        self.target = target_of(source)
        set_target(source, self.target)
        self.name: str = entry_of(source).sym_name.data
        self.parameters = parameters_of(source)
        self._source = source
        self._auto_sync, self._engine = auto_sync, engine
        self._lowered = _lower(source.clone(), auto_sync)
        self._simulators: dict[tuple[Alias, ...], Simulator] = {}
        self._fast_engines: dict[tuple[Alias, ...], FastEngine] = {}
        self._shortcuts = Shortcuts()

    def __repr__(self) -> str:
        names = ", ".join(parameter.name for parameter in self.parameters)
        return f"<CompiledKernel {self.name}({names}) for {self.target.name}>"

    @property
    def remarks(self) -> tuple[str, ...]:
        """What the compiler did that the author may not expect, such as shrinking a tile."""
        return remarks_of(self._lowered)

    @cached_property
    def workspace_bytes(self) -> int:
        """The GM that a run needs besides its arguments, leaving out any buffer whose size has no bound."""
        return workspace_bytes(self._lowered)

    def __call__(self, *arguments: Any, block_dim: int = 1) -> Any:
        """Run on NumPy arrays or CPU torch tensors. A bare device function runs on `block_dim` blocks."""
        if (results := self._shortcuts.take(arguments, block_dim)) is not NO_SHORTCUT:
            return results
        self._check_workspace()
        binding = Binding(self.name, self.parameters, arguments, keep_unchanged=False)
        with without_ir_dumps():
            if self._engine.name != "fast":
                return binding.finish(self._simulator_for(binding).run(binding.values, block_dim=block_dim))
            engine = self._fast_engine_for(binding)
            results = binding.finish(engine.run(binding.values, block_dim=block_dim))
        if binding.is_in_place and not binding.aliases:
            written = [position for position, parameter in enumerate(self.parameters) if parameter.is_written]
            self._shortcuts.add(arguments, block_dim, Route(engine, range(len(arguments)), written))
        return results

    def run(self, *arguments: Any, block_dim: int = 1) -> tuple[Any, Profile]:
        """What a call gives, together with the profile of that same run."""
        if self._engine.name == "fast":
            # Faults come first, then the profile, while the arguments are as they were.
            self._check_workspace()
            binding = Binding(self.name, self.parameters, arguments, keep_unchanged=True)
            with without_ir_dumps():
                self._fast_engine_for(binding).check(binding.values, block_dim)
            estimate = CompiledKernel.profile(self, *arguments, block_dim=block_dim)
            return CompiledKernel.__call__(self, *arguments, block_dim=block_dim), estimate
        self._check_workspace()
        binding = Binding(self.name, self.parameters, arguments, keep_unchanged=False)
        with without_ir_dumps():
            results, figures = self._simulator_for(binding).run_and_profile(binding.values, block_dim=block_dim)
        return binding.finish(results), Profile.of(figures)

    @collector_paused()
    def profile(self, *arguments: Any, block_dim: int = 1) -> Profile:
        """The model's estimate of a run on these arguments, which stay as they are. It looks for no faults."""
        binding = Binding(self.name, self.parameters, arguments, keep_unchanged=True)
        with without_ir_dumps():
            return Profile.of(self._simulator_for(binding).profile(binding.values, block_dim=block_dim))

    def ir(self, level: str = "pto", locations: bool = False) -> str:
        """The whole module as text: "pypto" before lowering, or "pto" after."""
        if level not in ("pypto", "pto"):
            raise ArgumentValueError(f"the levels of IR are 'pypto' and 'pto', not {level!r}")
        if level == "pypto" and not is_tensor_level(self._source):
            raise ArgumentValueError(f"{self.name} was given as tile code, so it has only the level 'pto'")
        text = io.StringIO()
        Printer(text, print_debuginfo=locations).print_op(self._source if level == "pypto" else self._lowered)
        return text.getvalue() + "\n"

    @collector_paused()
    def emit(self, language: str) -> str:
        """The device functions for the vendor's assembler ("pto"), or as PTO-ISA C++ with a host launcher ("cpp")."""
        if target_of(self._lowered) != self.target:
            raise ArgumentValueError(f"with reuse off, {self.name} does not fit the chip and can only be simulated")
        with without_ir_dumps():
            if language == "pto" and _has_barriers(self._lowered) and is_tensor_level(self._source):
                # That assembler has no barrier of all cores.
                set_options(source := self._source.clone(), {"join_launches": False})
                return emit(_lower(source, self._auto_sync), language)
            return emit(self._lowered, language)

    def _recompiled(self, source: ModuleOp) -> Self:
        """This kernel, with its settings, from a source that differs only in how it asks to be scheduled."""
        twin = copy.copy(self)
        twin._source, twin._lowered, twin._simulators = source, _lower(source.clone(), self._auto_sync), {}
        twin._fast_engines, twin._shortcuts = {}, Shortcuts()
        vars(twin).pop("workspace_bytes", None)
        return twin

    def _check_workspace(self) -> None:
        if self.workspace_bytes > WORKSPACE_BYTES.most:
            subject = f"{self.name}, which allocates {self.workspace_bytes:,} bytes,"
            raise WORKSPACE_BYTES.error(subject, location_of(entry_of(self._source)))

    def _aliases(self, binding: Binding) -> tuple[Alias, ...]:
        # A device function addresses memory as it is told, and the simulator checks the outcome.
        return tuple(alias for alias in binding.aliases if isinstance(self.parameters[alias.position].type, MemRefType))

    def _simulator_for(self, binding: Binding) -> Simulator:
        if (aliases := self._aliases(binding)) not in self._simulators:
            self._simulators[aliases] = Simulator(self._variant(aliases) if aliases else self._lowered)
        return self._simulators[aliases]

    def _fast_engine_for(self, binding: Binding) -> FastEngine:
        if (aliases := self._aliases(binding)) not in self._fast_engines:
            self._fast_engines[aliases] = self._engine.fast_engine(self._variant(aliases) if aliases else self._lowered)
        return self._fast_engines[aliases]

    def _variant(self, aliases: Sequence[Alias]) -> ModuleOp:
        """The program, lowered in the knowledge that some of its arguments are one buffer."""
        if not is_tensor_level(self._source):
            first, second = (self.parameters[position].name for position in (aliases[0].original, aliases[0].position))
            raise ArgumentValueError(
                f"arguments '{first}' and '{second}' are the same memory, but {self.name} was lowered for separate "
                "buffers; pass a copy, or load the program from before its lowering"
            )
        module = self._source.clone()
        for alias in aliases:
            merge_parameters(entry_of(module), alias)
        return _lower(module, self._auto_sync)


def is_tensor_level(module: ModuleOp) -> bool:
    return not any(isinstance(op, pto.Instruction | pto.AllocTileOp | pypto.LaunchOp) for op in module.walk())


def _has_barriers(module: ModuleOp) -> bool:
    return any(isinstance(op, pto.SyncAllOp) for op in module.walk())


@collector_paused()
def _lower(module: ModuleOp, auto_sync: bool) -> ModuleOp:
    with without_ir_dumps():
        PyptoPipelinePass(auto_sync=auto_sync).apply(new_context(), module)
    try:
        verify(module)
    except CompileError as error:
        raise CompileError(f"internal error: lowering gave invalid code: {error.message}", error.location) from None
    return module


def merge_parameters(function: func.FuncOp, alias: Alias) -> None:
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
