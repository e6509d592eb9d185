"""The host function that allocates workspace and launches the device functions."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.traits import SymbolTable

from pypto.backend.cpp.function import FunctionEmitter
from pypto.backend.cpp.scalars import type_name
from pypto.backend.identifiers import function_name
from pypto.dialects import pto, pypto
from pypto.dialects.elements import stored_as


class HostEmitter(FunctionEmitter):
    def emit(self) -> str:
        parameters = self.parameters()
        self.emit_block(self.function.body.block)
        results = [self.part_types(type)[0] for type in self.function.function_type.outputs]
        result = "void" if not results else results[0] if len(results) == 1 else f"std::tuple<{', '.join(results)}>"
        return self.definition(result, parameters)

    def definition(self, result: str, parameters: Sequence[str]) -> str:
        name = function_name(f"launch_{self.function.sym_name.data}", self._function_names)
        heading = f"{result} {name}({', '.join([*parameters, 'void* stream = nullptr'])}) {{"
        return "\n".join([heading, *self.lines, "}\n"])

    def part_types(self, type: Attribute) -> Sequence[str]:
        if isinstance(type, MemRefType):
            return [f"pypto_host::Buffer<{_element(type)}>"]
        return [f"{_element(type)}*"] if isinstance(type, pto.PtrType) else super().part_types(type)

    def emit_op(self, op: Operation) -> None:
        match op:
            case pypto.AllocOp():
                shape = self._shape(op.result, op.sizes)
                self.define(op.result, f"pypto_host::allocate<{_element(op.result.type)}>({shape}, stream)")
            case pypto.AliasOp():
                shape = self._shape(op.result, op.sizes)
                self.define(op.result, f"{self.name_of(op.source)}.as<{_element(op.result.type)}>({shape})")
            case pypto.DimOp():
                self.define(op.result, f"{self.name_of(op.buffer)}.shape[{op.axis.value.data}]")
            case pypto.PointerOp():
                self.bind(op.result, [f"{self.name_of(op.buffer)}.data"])
            case pto.AddPtrOp():
                self.define(op.result, f"{self.name_of(op.ptr)} + {self.name_of(op.offset)}")
            case pypto.LoadOp():
                self.define(op.result, f"int64_t(pypto_host::load({self._at(op.buffer, op.offsets)}, stream))")
            case pypto.StoreOp():
                self.line(f"pypto_host::store({self._at(op.buffer, op.offsets)}, {self.name_of(op.source)}, stream);")
            case pypto.LaunchOp():
                kernel = SymbolTable.lookup_symbol(op, op.callee)
                assert isinstance(kernel, func.FuncOp)
                self.launch(kernel, self.name_of(op.blocks), op.arguments)
            case func.ReturnOp():
                self.finish(op.operands)
            case _:
                super().emit_op(op)

    def launch(self, kernel: func.FuncOp, blocks: str, arguments: Sequence[SSAValue]) -> None:
        passed = [
            f"(__gm__ {_element(value.type)}*){self.name_of(value)}"
            if isinstance(value.type, pto.PtrType)
            else self.name_of(value)
            for value in arguments
        ]
        if len(kernel.args) > len(arguments):
            passed.append("(__gm__ int64_t*)pypto_host::semaphores()")
        guard = "" if blocks.isdigit() and int(blocks) else f"if ({blocks} > 0) "
        self.line(f"{guard}PYPTO_LAUNCH({kernel.sym_name.data}, {blocks}, {', '.join(passed)});")

    def finish(self, results: Sequence[SSAValue] = ()) -> None:
        self.line("pypto_host::synchronize(stream);")
        if names := ", ".join(map(self.name_of, results)):
            self.line(f"return {names};" if len(results) == 1 else f"return {{{names}}};")

    def _shape(self, buffer: SSAValue, dynamic: Sequence[SSAValue]) -> str:
        sizes = map(self.name_of, dynamic)
        return "{" + ", ".join(next(sizes) if n == DYNAMIC_INDEX else str(n) for n in pypto.shape_of(buffer)) + "}"

    def _at(self, buffer: SSAValue, offsets: Sequence[SSAValue]) -> str:
        return f"{self.name_of(buffer)}.at({{{', '.join(map(self.name_of, offsets))}}})"


def _element(type: Attribute) -> str:
    assert isinstance(type, MemRefType | pto.PtrType)
    return type_name(stored_as(type.element_type))


def emit_direct_launcher(kernel: func.FuncOp, function_names: Collection[str]) -> str:
    """For a device function that comes without a host function."""
    emitter = HostEmitter(kernel, function_names)
    parameters = emitter.parameters()
    emitter.launch(kernel, "block_dim", kernel.args)
    emitter.finish()
    return emitter.definition("void", [*parameters, "int64_t block_dim = 1"])
