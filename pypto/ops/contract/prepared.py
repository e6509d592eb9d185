"""An operator that is checked and compiled, and can run any number of times."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Callable, Mapping
from itertools import combinations
from typing import Any, Self

import numpy as np

import pypto
from pypto.driver import CompiledKernel, arguments
from pypto.driver.profile import Profile
from pypto.errors import ArgumentTypeError, CompileError, PyptoError, SourceLocation
from pypto.frontend.diagnostics import is_library_file, is_user_file
from pypto.ops.contract.c_api import LifeCycle
from pypto.ops.contract.operands import Operand, Plan, one_of, operand_of, require
from pypto.target import Target


def named_outputs(plan: Plan) -> dict[str, Operand]:
    return {"out": plan.outputs} if isinstance(plan.outputs, Operand) else dict(plan.outputs)


class Prepared:
    """What `prepare_X` returns. It keeps its tensors, and each run reads what they hold then."""

    def __init__(
        self, name: str, plan: Plan, out: Any, inputs: Mapping[str, Any], engine: str, target: Target | str | None
    ):
        self._name, self._plan, self._out = name, plan, out
        self._outputs = _checked_outputs(name, named_outputs(plan), out)
        self._inputs = dict(inputs)
        self._operands = {name: operand_of(value, name) for name, value in inputs.items() if value is not None}
        tensors = self._select(plan.kernel, {**inputs, **self._outputs})
        try:
            self._kernel: CompiledKernel | None = pypto.compile(plan.kernel, *tensors, engine=engine, target=target)
        except PyptoError as error:
            _move_to_caller(error)
            raise

    def __repr__(self) -> str:
        return f"<{'destroyed' if self._kernel is None else 'prepared'} operator {self._name}>"

    def __enter__(self) -> Self:
        self._require_alive()
        return self

    def __exit__(self, *exception: object) -> None:
        self.destroy()

    @property
    def kernel(self) -> CompiledKernel:
        """The compiled program, for `emit`, `ir` and `profile`."""
        return self._require_alive()

    @property
    def workspace_bytes(self) -> int:
        """The GM that a run needs besides its tensors."""
        return self.kernel.workspace_bytes

    def run(self) -> Any:
        """Compute from the tensors that were prepared, and return `out`."""
        return self._run(self._inputs)

    def run_inputs(self, *inputs: Any) -> Any:
        """Run once on other inputs: one for each input tensor that was prepared, in the order of the signature."""
        self._require_alive()
        if len(inputs) != len(self._operands):
            raise ArgumentTypeError(
                f"{self._name} was prepared with {len(self._operands)} input tensors ({', '.join(self._operands)}), "
                f"but run_inputs got {len(inputs)}"
            )
        given = dict(zip(self._operands, inputs, strict=True))
        for name, wanted in self._operands.items():
            operand_of(given[name], name).expect(wanted.shape, wanted.dtype)
        return self._run(self._inputs | given)

    def profile(self) -> Profile:
        """The cycle model's estimate of `run()`. It writes nothing."""
        return self.kernel.profile(*self._arguments(self._inputs))

    def emit(self, language: str) -> str:
        """The kernel behind the C life cycle ("cpp"), that interface alone ("h"), or the device functions ("pto")."""
        if one_of("language", language, ("cpp", "h", "pto")) == "pto":
            return self.kernel.emit(language)
        outputs = [operand_of(value, name) for name, value in self._outputs.items()]
        life_cycle = LifeCycle(self._name, self.kernel, outputs, list(self._operands.values()))
        return life_cycle.source() if language == "cpp" else life_cycle.header()

    def destroy(self) -> None:
        """Let go of the tensors and the program. It is safe to repeat."""
        self._kernel, self._out, self._outputs, self._inputs = None, None, {}, {}

    def _require_alive(self) -> CompiledKernel:
        if self._kernel is None:
            raise PyptoError(
                f"this {self._name} was destroyed, by destroy() or at the end of its `with` block; "
                f"call prepare_{self._name} again"
            )
        return self._kernel

    def _run(self, inputs: Mapping[str, Any]) -> Any:
        self.kernel(*self._arguments(inputs))
        return self._out

    def _arguments(self, inputs: Mapping[str, Any]) -> list[Any]:
        outputs = {name: _array(value) for name, value in self._outputs.items()}
        arrays = {name: None if value is None else _unshared(_array(value), outputs) for name, value in inputs.items()}
        if self._plan.check is not None:
            self._plan.check(*self._select(self._plan.check, arrays))
        return self._select(self._plan.kernel, arrays | outputs)

    def _select(self, function: Callable[..., Any], tensors: Mapping[str, Any]) -> list[Any]:
        """The tensors that `function` names."""
        parameters = inspect.signature(function).parameters
        for name, parameter in parameters.items():
            if name not in tensors and parameter.default is not None:
                raise CompileError(
                    f"the plan of {self._name} asks for '{name}', but its tensors are {', '.join(tensors)}; "
                    "give the default None to an output that may be left out"
                )
        return [tensors.get(name) for name in parameters]


def _move_to_caller(error: PyptoError) -> None:
    """What fails at a line of the library comes from the caller's epilogue, schedule or target."""
    if error.location is None or not is_library_file(error.location.file):
        return
    for frame, line in traceback.walk_stack(inspect.currentframe()):
        if is_user_file(file := frame.f_code.co_filename) and not is_library_file(file):
            error.add_note(f"The operator had reached {error.location}.")
            error.location = SourceLocation(file, line)
            return


def _array(value: Any) -> arguments.Array:
    return arguments.inspect(value, "").array


def _unshared(array: arguments.Array, outputs: Mapping[str, arguments.Array]) -> arguments.Array:
    """Operators read their inputs as they were before the run, whatever order their kernels work in."""
    return array.copy() if any(np.may_share_memory(array, output) for output in outputs.values()) else array


def _checked_outputs(operator: str, wanted: Mapping[str, Operand], out: Any) -> dict[str, Any]:
    given = out if isinstance(out, tuple | list) and len(wanted) > 1 else [out]
    if len(given) != len(wanted):
        raise ArgumentTypeError(
            f"with these arguments {operator} has {len(wanted)} outputs, so `out` is a tuple ({', '.join(wanted)})"
        )
    outputs = dict(zip(wanted, given, strict=True))
    for name, value in outputs.items():
        operand_of(value, name).expect(wanted[name].shape, wanted[name].dtype)
        require(_array(value).flags.writeable, f"argument '{name}' is read-only, but {operator} writes to it")
    for first, second in combinations(outputs, 2):
        is_apart = not np.may_share_memory(_array(outputs[first]), _array(outputs[second]))
        require(is_apart, f"the outputs '{first}' and '{second}' overlap in memory")
    return outputs
