"""What the tools examine: a program at the tensor level, with the arguments of one call."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import Operation, SSAValue

from pypto.dialects import pypto
from pypto.dialects.annotations import location_of
from pypto.driver.arguments import Array
from pypto.driver.binding import Binding
from pypto.driver.kernel import merge_parameters
from pypto.driver.signature import parameters_of
from pypto.errors import CompileError
from pypto.interpreter import entry_of

WRITTEN = "pypto.written"
"""On a float constant: the number that its author wrote, before it was rounded to its type."""

CALLED = "pypto.called"
"""On an op: the function of the tensor API that it is part of."""

Outputs = dict[str, Array]


class Subject:
    """The arguments are never changed: each run gets copies."""

    def __init__(self, module: ModuleOp, arguments: Sequence[Any]):
        self.module = module.clone()
        self.entry = entry_of(self.module)
        self.name = self.entry.sym_name.data
        self.parameters = parameters_of(self.module)
        binding = Binding(self.name, self.parameters, arguments, keep_unchanged=True)
        self._values, self._aliases = binding.values, binding.aliases
        self.untouched = [p.name for p in self.parameters if p.is_array and not (p.is_written or is_read(p.values[0]))]
        """The arrays that are neither read nor written, as an output is when its author forgets to write it."""
        for alias in self._aliases:
            if isinstance(self.parameters[alias.position].type, MemRefType):
                merge_parameters(self.entry, alias)

    def expect(self, names: Collection[str]) -> None:
        """Count as outputs the untouched arrays that have golden values."""
        forgotten = set(self.untouched).intersection(names)
        self.parameters = [p._replace(is_written=True) if p.name in forgotten else p for p in self.parameters]

    def only_written(self) -> set[str]:
        """The arrays that are outputs and not inputs too."""
        return {p.name for p in self.parameters if p.is_written and not is_read(p.values[0])}

    def lack_of_outputs(self) -> CompileError | None:
        """The fault of a kernel that gives nothing to judge. With an empty argument there may be nothing to write."""
        pairs = zip(self.parameters, self._values, strict=True)
        if self.entry.function_type.outputs or any(p.is_written or (p.is_array and not v.size) for p, v in pairs):
            return None
        return CompileError(
            f"{self.name} writes none of its arguments and returns nothing\n"
            "Write a result with `out[:] = ...`, or annotate the tensor that it returns with `-> pypto.Tensor(...)`.",
            location_of(self.entry),
        )

    def arguments(self) -> list[Any]:
        values = list(self._values)
        shared = {alias.original for alias in self._aliases}
        for position, parameter in enumerate(self.parameters):
            if parameter.is_written or position in shared:
                values[position] = values[position].copy()
        for position, original, same_shape in self._aliases:
            own, twin = values[original], values[position]
            values[position] = own if same_shape else own.reshape(-1).view(twin.dtype).reshape(twin.shape)
        return values

    def outputs(self, arguments: Sequence[Any], results: Sequence[Any]) -> dict[str, Any]:
        """By name, the arguments that a run may write and then its results."""
        named = {p.name: value for p, value in zip(self.parameters, arguments, strict=True) if p.is_written}
        for number, result in enumerate(results):
            name = "result" if len(results) == 1 else f"result{number}"
            named[f"returned {name}" if name in named else name] = result
        return named

    def run(self, program: Callable[[Sequence[Any]], Sequence[Any]]) -> Outputs:
        arguments = self.arguments()
        return {name: np.asarray(value) for name, value in self.outputs(arguments, program(arguments)).items()}


def is_read(buffer: SSAValue) -> bool:
    """Whether what a buffer holds at the start can matter, as far as its uses tell."""
    return any(_reads(use.operation) for use in buffer.uses)


def _reads(user: Operation) -> bool:
    if isinstance(user, pypto.AliasOp):
        return is_read(user.result)
    if isinstance(user, pypto.AssembleOp):
        return user.accumulate is not None
    return not isinstance(user, pypto.StoreOp | pypto.DimOp)
