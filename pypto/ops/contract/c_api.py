"""A prepared operator behind four C functions: create, workspace, execute and destroy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from string import Template

from pypto.backend.cpp.scalars import type_name
from pypto.backend.identifiers import function_name, stem
from pypto.dialects.elements import stored_as
from pypto.driver import CompiledKernel
from pypto.frontend.dtypes import ELEMENTS
from pypto.ops.contract.operands import Operand


@dataclass
class LifeCycle:
    operator: str
    kernel: CompiledKernel
    outputs: Sequence[Operand]
    inputs: Sequence[Operand]

    def __post_init__(self) -> None:
        self._prefix = f"pypto_{stem(self.operator, 'operator')}"
        self._descriptor = f"{self._prefix}_descriptor"
        tensors = [*self.outputs, *self.inputs]
        # The number keeps a name apart from keywords, from the other parameters, and from names that differ in accents.
        self._tensors = {f"{stem(one.name, 'tensor').lower()}_{number}": one for number, one in enumerate(tensors)}

    def header(self) -> str:
        dtypes = ",\n".join(f"  PYPTO_{dtype} = {dtype.value}" for dtype in ELEMENTS)
        lines = [
            Template(_resource("life_cycle.h")).substitute(dtypes=dtypes),
            '#ifdef __cplusplus\nextern "C" {\n#endif',
            *(f"/* {name}: {one.dtype} {list(one.shape)} */" for name, one in self._tensors.items()),
            f"typedef struct {self._descriptor} {self._descriptor};",
            *(f"{heading};" for heading in self._functions()),
            "#ifdef __cplusplus\n}\n#endif\n",
        ]
        return "\n".join(lines)

    def source(self) -> str:
        functions = (
            "\n  ".join([f'extern "C" {heading} {{', *body]) + "\n}\n" for heading, body in self._functions().items()
        )
        descriptor = f"struct {self._descriptor} {{\n  size_t workspace_bytes;\n}};\n"
        return "\n".join([self.kernel.emit("cpp"), self.header(), _resource("life_cycle.hpp"), descriptor, *functions])

    def _functions(self) -> dict[str, list[str]]:
        """The lines of each function, by its heading."""
        start, descriptor = f"pypto_status {self._prefix}", f"{self._descriptor}* descriptor"
        views = ", ".join(f"const pypto_tensor_view* {name}" for name in self._tensors)
        pointers = ", ".join(
            f"{'const ' * (number >= len(self.outputs))}void* {name}" for number, name in enumerate(self._tensors)
        )
        missing = "".join(f" || !{name}" for name, one in self._tensors.items() if math.prod(one.shape))
        return {
            f"{start}_create({self._descriptor}** descriptor, {views})": [
                "if (!descriptor) return PYPTO_INVALID_ARGUMENT;",
                "*descriptor = nullptr;",
                *(
                    f"if (auto status = pypto_host::check_view({name}, {{PYPTO_{one.dtype}, {_braced(one.shape)}}})) "
                    "return status;"
                    for name, one in self._tensors.items()
                ),
                f"*descriptor = new (std::nothrow) {self._descriptor}{{{self.kernel.workspace_bytes}}};",
                "return *descriptor ? PYPTO_SUCCESS : PYPTO_RUNTIME_ERROR;",
            ],
            f"{start}_workspace(const {descriptor}, size_t* size)": [
                "if (!descriptor || !size) return PYPTO_INVALID_ARGUMENT;",
                "*size = descriptor->workspace_bytes;",
                "return PYPTO_SUCCESS;",
            ],
            f"{start}_execute(const {descriptor}, void* workspace, size_t size, {pointers}, void* stream)": [
                f"if (!descriptor{missing}) return PYPTO_INVALID_ARGUMENT;",
                "return pypto_host::execute(workspace, size, descriptor->workspace_bytes, [&] {",
                f"  {self._launch()};",
                "});",
            ],
            f"{start}_destroy({descriptor})": ["delete descriptor;", "return PYPTO_SUCCESS;"],
        }

    def _launch(self) -> str:
        buffers = {
            one.name: f"{{({type_name(stored_as(ELEMENTS[one.dtype]))}*){name}, {_braced(one.shape or [1])}}}"
            for name, one in self._tensors.items()
        }
        launcher = function_name(f"launch_{function_name(self.kernel.name, ())}", ())
        return f"{launcher}({', '.join(buffers[parameter.name] for parameter in self.kernel.parameters)}, stream)"


def _braced(sizes: Sequence[int]) -> str:
    return "{" + ", ".join(map(str, sizes)) + "}"


def _resource(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")
