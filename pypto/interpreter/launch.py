"""Launches: which cores run a device function, and what is checked when they have all returned."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from xdsl.dialects import func
from xdsl.interpreter import Interpreter, PythonValues, impl_callable, register_impls
from xdsl.ir import Operation, SSAValue
from xdsl.traits import SymbolTable

from pypto.dialects import pto, pypto
from pypto.errors import ArgumentValueError, CompileError, PyptoError
from pypto.interpreter.base import PreparedInterpreter, Runner, prepares
from pypto.interpreter.chip import Chip, Launch
from pypto.interpreter.control_flow import ControlFlowFunctions
from pypto.interpreter.core import Core, Group
from pypto.interpreter.cross_core import check_signals_are_consumed
from pypto.interpreter.on_chip import OnChipMemory, Storage
from pypto.interpreter.queues import check_queues_are_empty
from pypto.interpreter.traffic import Traffic

CUBE, VECTOR = pto.KernelKind.CUBE, pto.KernelKind.VECTOR
MOST_BLOCKS = 2**16 - 1


def check_block_count(blocks: int) -> None:
    if not 0 <= blocks <= MOST_BLOCKS:
        raise ArgumentValueError(f"a launch has at most {MOST_BLOCKS} blocks, and cannot have {blocks}")


def reachable_ops(functions: Sequence[func.FuncOp]) -> Iterator[Operation]:
    seen: list[Operation] = list(functions)
    for function in seen:
        for op in function.walk():
            yield op
            callee = SymbolTable.lookup_symbol(op, op.callee) if isinstance(op, func.CallOp) else None
            if callee is not None and callee not in seen:
                seen.append(callee)


def _is_only_read(memory: SSAValue) -> bool:
    return all(
        all(map(_is_only_read, op.results))
        if isinstance(op, pto.AddPtrOp | pto.MakeTensorViewOp | pto.PartitionViewOp)
        else isinstance(op, pto.Instruction) and memory not in op.writes()
        for op in (use.operation for use in memory.uses)
    )


class Kernel:
    """A device function, or a cube and a vector function that run together, with the cores that a block takes."""

    def __init__(self, functions: Sequence[func.FuncOp]):
        self.kinds: Sequence[pto.KernelKind | None]
        """The kind of each core of a block. A core of no kind has every memory and pipe."""
        self.ops = ops = list(reachable_ops(functions))
        kinds = {pto.kernel_kind_of(op) for op in ops if isinstance(op, func.FuncOp | pto.Section)} - {None}
        tells_apart = any(isinstance(op, pto.GetSubBlockIdxOp | pto.Semaphore) for op in ops)
        splits = [op.split.value.data for op in ops if isinstance(op, pto.QueueOp)]
        if len(kinds) == 2 or (kinds and tells_apart and pto.kernel_kind_of(functions[0]) is None):
            # Queues that never split a tile feed one vector core.
            self.kinds = [CUBE, VECTOR] if splits and not any(splits) and not tells_apart else [CUBE, VECTOR, VECTOR]
        else:
            self.kinds = [next(iter(kinds), None)]
        self.waits = any(isinstance(op, pto.Semaphore | pto.QueueOp | pto.SyncAllOp) for op in ops)
        """Whether a core may have to wait for another."""
        self.uses_cube = CUBE in self.kinds or any(isinstance(op, pto.Instruction) and op.core() is CUBE for op in ops)
        self.functions = [next(f for f in functions if pto.kernel_kind_of(f) in (None, kind)) for kind in self.kinds]
        self.writable = [
            twins[0].index
            for twins in zip(*(function.args for function in functions), strict=True)
            if isinstance(twins[0].type, pto.PtrType) and not all(map(_is_only_read, twins))
        ]
        """The positions of the pointers that it may write through."""
        self.memories: dict[Storage, OnChipMemory] = {}


@register_impls
class LaunchFunctions(ControlFlowFunctions):
    def __init__(self, chip: Chip):
        self.chip = chip
        self._kernels: dict[Operation, Kernel] = {}
        self._storage: list[Storage] = []
        self._idle_storage: list[Storage] = []

    @impl_callable(func.FuncOp)
    def call_func(self, interpreter: Interpreter, op: func.FuncOp, args: PythonValues) -> PythonValues:
        """A call of a function for the other kind of core does nothing."""
        kind = op.attributes.get(pto.KERNEL_KIND)
        if isinstance(kind, pto.KernelKindAttr) and kind.data is not self.chip.core.kind:
            return (None,) * len(op.function_type.outputs)
        return super().call_func(interpreter, op, args)

    @prepares(pypto.LaunchOp)
    def prepare_launch(self, interpreter: PreparedInterpreter, op: pypto.LaunchOp) -> Runner:
        function = interpreter.get_op_for_symbol(op.callee)
        assert isinstance(function, func.FuncOp)
        if function.is_declaration:
            raise CompileError(f"{op.callee} is only declared, so it cannot be launched")
        kernel = self._kernels.get(function) or self._kernels.setdefault(function, Kernel([function]))
        return lambda blocks, *args: self.launch(kernel, blocks, args)

    def launch(self, kernel: Kernel, blocks: int, args: Sequence[Any]) -> None:
        check_block_count(blocks)
        if blocks == 0:
            return
        chip, target, size = self.chip, self.chip.target, len(kernel.kinds)
        groups = [Group(block, blocks, size) for block in range(blocks)]
        cores = [Core(group, member, kind) for group in groups for member, kind in enumerate(kernel.kinds)]
        width = size * (target.cube_cores if kernel.uses_cube else target.vector_cores)
        traffic = Traffic(args[position].allocation for position in kernel.writable)
        frame, chip.launch = chip.interpreter.frame, Launch(cores, width, traffic)
        self._idle_storage = self._storage[::-1]
        chip.progress.begin_launch(blocks, lambda: sum(not group.running for group in groups))
        try:
            if kernel.waits:
                chip.scheduler.run(partial(self._run_core, kernel, core, args) for core in cores)
            else:
                for core in cores:
                    self._run_core(kernel, core, args)
        except PyptoError:
            # A race may be what made a later access go wrong.
            traffic.check_races()
            raise
        finally:
            chip.interpreter.frame = frame
            del chip.launch
        traffic.check_races()
        for group in groups if size > 1 else ():
            check_signals_are_consumed(group)
            check_queues_are_empty(group)

    def _run_core(self, kernel: Kernel, core: Core, args: Sequence[Any]) -> None:
        chip, group = self.chip, core.group
        members = chip.launch.members_of(group)
        if core.member == 0:
            for member in members:
                member.start(self._take_memory(kernel), chip.target.arch)
        chip.core = core
        chip.interpreter.run_function(kernel.functions[core.member].body, args)
        core.ordering.finish()
        group.running -= 1
        for member in () if group.running else reversed(members):
            member.memory.end_run()
            self._idle_storage.append(member.memory.storage)

    def _take_memory(self, kernel: Kernel) -> OnChipMemory:
        if not self._idle_storage:
            self._storage.append(Storage(self.chip.target))
            self._idle_storage.append(self._storage[-1])
        storage = self._idle_storage.pop()
        memory = kernel.memories.get(storage)
        if memory is None or memory.is_cluttered():
            memory = kernel.memories[storage] = OnChipMemory(storage, self.chip.origins)
        return memory
