"""A device function: its instructions, its sync, and the guards that pick the kind of core."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache

from xdsl.dialects import arith, func
from xdsl.ir import Operation, SSAValue

from pypto.backend.cpp.memory import MemoryEmitter
from pypto.backend.cpp.scalars import Unsupported, string_literal, type_name
from pypto.dialects import pto

_QUERIES: dict[type[Operation], str] = {
    pto.GetBlockIdxOp: "PYPTO_BLOCK_IDX",
    pto.GetBlockNumOp: "PYPTO_BLOCK_NUM",
    pto.GetSubBlockIdxOp: "get_subblockid()",
    pto.GetSubBlockNumOp: "get_subblockdim()",
}
_DIRECTIONS = {1: "DIR_C2V", 2: "DIR_V2C", 3: "DIR_BOTH"}
_SPLITS = ("TILE_NO_SPLIT", "TILE_UP_DOWN", "TILE_LEFT_RIGHT", "TILE_UP_DOWN_ODD", "TILE_LEFT_RIGHT_ODD")
_SYNC_CORES = {pto.SyncCores.VECTOR: "AIVOnly", pto.SyncCores.CUBE: "AICOnly", pto.SyncCores.BOTH: "Mix"}
_GROUP_MESSAGE = 0x21
"""The low byte of an A2/A3 semaphore message: a count of one, between the cores of a group."""


class DeviceEmitter(MemoryEmitter):
    def __init__(self, function: func.FuncOp, function_names: Collection[str], arch: str, is_entry: bool):
        super().__init__(function, function_names, arch)
        self.signature = ""
        self._is_entry = is_entry
        self._queues: dict[int, str] = {}

    def emit(self) -> str:
        results = self.function.function_type.outputs.data
        with self._guard(self._core()):
            parameters = ", ".join(self.parameters())
            self.emit_block(self.function.body.block)
        if self._is_entry:
            self.line("pipe_barrier(PIPE_ALL);")
        qualifiers = "__global__ AICORE" if self._is_entry else "AICORE inline"
        result = self.part_types(results[0])[0] if results else "void"
        self.signature = f"{qualifiers} {result} {self.function.sym_name.data}({parameters})"
        aliases = [f"  using {name} = {type};" for type, name in self.aliases.items()]
        # The aliases go inside the guard, since each kind of core has only its own memories.
        split = 1 if self._core() else 0
        return "\n".join([f"{self.signature} {{", *self.lines[:split], *aliases, *self.lines[split:], "}\n"])

    def _core(self) -> pto.KernelKind | None:
        """The declared kind, or else the only one that the instructions need."""
        ops = list(self.function.walk())
        if (declared := pto.kernel_kind_of(self.function)) or any(isinstance(op, pto.Section) for op in ops):
            return declared
        needed = {op.core() for op in ops if isinstance(op, pto.Instruction)} - {None}
        return needed.pop() if len(needed) == 1 else None

    @contextmanager
    def _guard(self, kind: pto.KernelKind | None) -> Iterator[None]:
        if kind is not None:
            self.line(f"#if defined(__DAV_{'VEC' if kind is pto.KernelKind.VECTOR else 'CUBE'}__)")
        if kind is pto.KernelKind.VECTOR:
            self.line("set_mask_norm();")
            self.line("set_vector_mask(-1, -1);")
        yield
        if kind is not None:
            self.line("#endif")

    def emit_op(self, op: Operation) -> None:
        match op:
            case pto.QueueOp():
                self._emit_queue_op(op)
            case pto.Instruction():
                self._emit_instruction(op)
            case pto.CoreQuery():
                self.define(op.result, _QUERIES[type(op)])
            case pto.Section():
                with self._guard(op.kind), self.braces(""):
                    self.emit_block(op.body.block)
            case pto.ReserveBufferOp() | pto.ImportReservedBufferOp():
                base = (op if isinstance(op, pto.ReserveBufferOp) else op.reservation()).base
                if base is None:
                    raise Unsupported("a reserved buffer without a base; run pto-allocate first")
                self.bind(op.result, [str(base.value.data)])
            case pto.InitializePipe():
                self._emit_queue(op)
            case arith.ConstantOp() if op.result.type == pto.MERGE_COUNTS:
                self.bind(op.result, [self.let("MrgSortExecutedNumList", op.result.name_hint, "{}")])
            case pto.DeclareArray():
                array, name = op.result.type, self.fresh(op.result.name_hint)
                self.line(f"{type_name(array.element_type)} {name}{''.join(f'[{size}]' for size in array.shape)};")
                self.bind(op.result, [name])
            case pto.ArrayGet():
                self.define(op.result, self._element(op))
            case func.CallOp():
                self._emit_call(op)
            case func.ReturnOp():
                if len(parts := [part for value in op.operands for part in self.carried(value)]) > 1:
                    raise Unsupported("a device function with more than one scalar result")
                for part in parts:
                    self.line(f"return {part};")
            case _ if (statement := self._statement(op)) is not None:
                self.line(f"{statement};")
            case _:
                super().emit_op(op)

    def _statement(self, op: Operation) -> str | None:
        match op:
            case pto.Flag():
                return f"{op.name[4:]}({op.src_pipe.data}, {op.dst_pipe.data}, EVENT_ID{op.event.data})"
            case pto.DynamicFlag():
                call = op.name[4:].removesuffix("_dyn")
                return f"{call}({op.src_pipe.data}, {op.dst_pipe.data}, (event_t){self.name_of(op.event)})"
            case pto.BarrierOp():
                return f"pipe_barrier({op.pipe.data})"
            case pto.BufferToken():
                return f"{op.name[4:]}({op.pipe.data}, {op.buffer.value.data}, 0)"
            case pto.Semaphore():
                return self._semaphore(op)
            case pto.SetFftsOp():
                return f"set_ffts_base_addr((uint64_t){self.name_of(op.address)})"
            case pto.SyncAllOp():
                return f"SYNCALL{f'<SyncCoreType::{_SYNC_CORES[op.core_type.data]}>' if op.core_type else ''}()"
            case pto.ArraySet():
                return f"{self._element(op)} = {self.name_of(op.scalar)}"
            case pto.PrintOp():
                before, conversion, after = op.pieces()
                is_float, value = conversion[-1] in "eEfgG", self.name_of(op.scalar)
                format = string_literal(before + conversion[:-1] + "ll" * (not is_float) + conversion[-1] + after)
                return f"cce::printf({format}, {'float' if is_float else '(long long)'}({value}))"
            case pto.TrapOp():
                return "trap()"
        return None

    def _element(self, op: pto.ArrayGet | pto.ArraySet) -> str:
        return self.name_of(op.array) + "".join(f"[{self.name_of(index)}]" for index in op.indices)

    def _semaphore(self, op: pto.Semaphore) -> str:
        event = self.name_of(op.operands[0]) if op.event is None else op.event.value.data
        sets = isinstance(op, pto.SyncSetOp)
        if self.arch == "a5":
            return f"{'set' if sets else 'wait'}_intra_block({op.pipe.data}, {event})"
        return (
            f"ffts_cross_core_sync({op.pipe.data}, {_GROUP_MESSAGE:#x} | {event} << 8)"
            if sets
            else f"wait_flag_dev({event})"
        )

    def _emit_instruction(self, op: pto.Instruction) -> None:
        @cache
        def spell(value: SSAValue) -> str:
            if isinstance(value.type, pto.ViewType):
                return self.make_window(value, pto.tile_type(op.subject()))
            return self.tile_object(value) if isinstance(value.type, pto.TileBufType) else self.name_of(value)

        call = op.cpp(spell)
        if op.results:
            self.define(op.results[0], call)
        else:
            self.line(call if call.endswith("}") else f"{call};")

    def _emit_call(self, op: func.CallOp) -> None:
        call = f"{op.callee.string_value()}({', '.join(part for value in op.operands for part in self.carried(value))})"
        if op.results:
            self.define(op.results[0], call)
        else:
            self.line(f"{call};")

    def _emit_queue(self, op: pto.InitializePipe) -> None:
        number = op.id.value.data
        # A queue takes two semaphores for each direction.
        direction = f"Direction::{_DIRECTIONS[op.dir_mask.value.data]}"
        type = f"TPipe<{4 * number}, {direction}, {op.slot_size.value.data}, {op.slots}>"
        slots = f"(__gm__ void*){self.name_of(op.gm_slot_buffer)}" if op.gm_slot_buffer else "nullptr"
        buffers = [self.name_of(buffer) if buffer else "0" for buffer in (op.c2v_consumer_buf, op.v2c_consumer_buf)]
        self._queues[number] = self.fresh("queue")
        self.line(f"{type} {self._queues[number]}({slots}, {', '.join(buffers)});")

    def _emit_queue_op(self, op: pto.QueueOp) -> None:
        if (queue := self._queues.get(op.id.value.data)) is None:
            raise Unsupported(f"{op.name} before its queue is initialized")
        split = f"TileSplitAxis::{_SPLITS[op.split.value.data]}"
        if not isinstance(op, pto.Instruction):
            self.line(f"TFREE<decltype({queue}), {split}>({queue});")
            return
        valid = [self.name_of(extent) for extent in op.valid] if isinstance(op, pto.Pop) else []
        tile = (
            self.receive_tile(op.result, valid or (None, None))
            if isinstance(op, pto.Pop)
            else self.tile_object(op.subject())
        )
        self.line(f"{op.cpp_name()}<decltype({queue}), decltype({tile}), {split}>({queue}, {tile});")
        if isinstance(op, pto.Pop):
            self.adopt_tile(op.result, tile, valid or (None, None))
