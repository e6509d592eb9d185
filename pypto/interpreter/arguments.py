"""The arguments of a run: which are one memory, and the checks that it starts and ends with."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.interpreter import Interpreter, PythonValues
from xdsl.ir import SSAValue

from pypto.dialects import pto
from pypto.dialects.annotations import argument_names, location_of
from pypto.dialects.elements import is_float, numpy_dtype
from pypto.errors import ArgumentTypeError, ArgumentValueError, UninitializedError
from pypto.interpreter.buffer import Allocation, Buffer
from pypto.interpreter.poison import Origins, Poison
from pypto.interpreter.scalars import fitter


def first_positions(arguments: Sequence[Any]) -> tuple[int, ...]:
    """For each argument, the first position at which the same bytes are passed, under any shape or dtype."""
    firsts: dict[object, int] = {}
    return tuple(firsts.setdefault(_bytes_of(item) or position, position) for position, item in enumerate(arguments))


def _bytes_of(argument: Any) -> tuple[object, int] | None:
    if isinstance(argument, np.ndarray) and argument.size and argument.flags.c_contiguous:
        # The address comes with whether it is read-only.
        return argument.__array_interface__["data"], argument.nbytes
    return None


def with_copies(arguments: Sequence[Any], positions: Container[int]) -> list[Any]:
    """The arguments, with the contiguous arrays at some positions copied. Those that were the same bytes still are."""
    copies = list(arguments)
    for position, (array, first) in enumerate(zip(arguments, first_positions(arguments), strict=True)):
        if position in positions and _bytes_of(array):
            copies[position] = (
                array.copy() if first == position else np.ndarray(array.shape, array.dtype, copies[first])
            )
    return copies


def bind_arguments(function: func.FuncOp, arguments: Sequence[Any], origins: Origins) -> list[Any]:
    """The values of a function's parameters, with a `Buffer` for each array. A wrong argument is named."""
    names = argument_names(function)
    if len(arguments) != len(names):
        raise ArgumentTypeError(
            f"{function.sym_name.data} takes {len(names)} arguments ({', '.join(names)}), but got {len(arguments)}"
        )
    values: list[Any] = []
    allocations: dict[int, Allocation] = {}
    for parameter, name, argument, first in zip(
        function.args, names, arguments, first_positions(arguments), strict=True
    ):
        if not isinstance(parameter.type, MemRefType | pto.PtrType):
            values.append(_bind_scalar(parameter, name, argument))
            continue
        _check_array(parameter, name, argument)
        if first not in allocations:
            allocations[first] = Allocation(argument, f"argument '{name}'", origins)
        values.append(Buffer(allocations[first], argument))
    return values


def _bind_scalar(parameter: SSAValue, name: str, argument: Any) -> Any:
    fit, takes_floats = fitter(parameter.type), is_float(parameter.type)
    value = argument.item() if isinstance(argument, np.generic) else argument
    if not isinstance(value, int | float if takes_floats else int):
        wanted = "a number" if takes_floats else "an integer"
        raise ArgumentTypeError(f"argument '{name}' must be {wanted}, not {type(argument).__name__}")
    if not takes_floats and fit(value) != value:
        raise ArgumentValueError(f"argument '{name}' is {value}, which does not fit in {parameter.type}")
    return fit(value)


def _check_array(parameter: SSAValue, name: str, argument: Any) -> None:
    assert isinstance(parameter.type, MemRefType | pto.PtrType)
    dtype = numpy_dtype(parameter.type.element_type)
    if not isinstance(argument, np.ndarray):
        raise ArgumentTypeError(f"argument '{name}' must be an array of {dtype}, not {type(argument).__name__}")
    is_pointer = isinstance(parameter.type, pto.PtrType)
    booleans_as_bytes = is_pointer and argument.dtype == bool and dtype.kind in "iu" and dtype.itemsize == 1
    if argument.dtype != dtype and not booleans_as_bytes:
        raise ArgumentTypeError(f"argument '{name}' must be an array of {dtype}, not of {argument.dtype}")
    if not argument.flags.c_contiguous:
        raise ArgumentValueError(f"argument '{name}' must be contiguous; pass numpy.ascontiguousarray({name})")
    if isinstance(parameter.type, MemRefType):
        shape = parameter.type.get_shape()
        pairs = zip(shape, argument.shape, strict=False)
        if len(shape) != argument.ndim or any(want not in (DYNAMIC_INDEX, have) for want, have in pairs):
            wanted = ", ".join("?" if size == DYNAMIC_INDEX else str(size) for size in shape)
            raise ArgumentValueError(f"argument '{name}' must have the shape [{wanted}], not {list(argument.shape)}")


def collect_results(
    function: func.FuncOp, arguments: Iterable[Any], results: PythonValues, origins: Origins
) -> PythonValues:
    """The results as arrays and numbers, once no poison is found in them or in the arguments."""
    outputs = [(value.allocation.name, value) for value in arguments if isinstance(value, Buffer)]
    outputs += [("the result" if len(results) == 1 else f"result {n}", value) for n, value in enumerate(results)]
    for name, value in outputs:
        if isinstance(value, Poison):
            raise UninitializedError(f"data that nothing wrote reached {name}\n{value.origin}", location_of(function))
        if isinstance(value, Buffer) and (poison := value.read()[1]) is not None:
            first = np.unravel_index(np.argmax(poison != 0), poison.shape)
            raise UninitializedError(
                f"data that nothing wrote reached {name}, in {np.count_nonzero(poison)} of its {poison.size} elements, "
                f"first at {[int(index) for index in first]}\n{origins.describe(int(poison[first]))}",
                origins.readers.get(int(poison[first])) or location_of(function),
            )
    return tuple(value.array if isinstance(value, Buffer) else value for value in results)


def run_host(
    interpreter: Interpreter, function: func.FuncOp, arguments: Sequence[Any], origins: Origins
) -> PythonValues:
    """Run a function on arrays, which it uses in place, and on Python numbers."""
    origins.clear()
    values = bind_arguments(function, arguments, origins)
    with np.errstate(all="ignore"):
        results = interpreter.call_op(function, tuple(values))
    return collect_results(function, values, results, origins)
