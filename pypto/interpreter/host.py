"""The buffer ops of a host function, and the checks that a run starts and ends with."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, StringAttr
from xdsl.interpreter import Interpreter, InterpreterFunctions, PythonValues, register_impls
from xdsl.ir import Operation, SSAValue

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import NAME, argument_names, location_of
from pypto.dialects.elements import is_float, numpy_dtype
from pypto.errors import ArgumentTypeError, ArgumentValueError, LimitError, OutOfBoundsError, UninitializedError
from pypto.interpreter.base import Runner, prepares
from pypto.interpreter.buffer import Allocation, Array, Buffer, Pointer
from pypto.interpreter.poison import Origins, Poison
from pypto.interpreter.scalars import fitter
from pypto.limits import TENSOR_BYTES


def check_indices(indices: Array, extent: int, subject: str) -> None:
    if indices.size and not 0 <= int(indices.min()) <= int(indices.max()) < extent:
        index = next(index for index in indices.ravel().tolist() if not 0 <= index < extent)
        raise OutOfBoundsError(f"index {index} is outside {subject}, whose size is {extent}")


def _memref(value: SSAValue) -> tuple[tuple[int, ...], np.dtype[Any]]:
    assert isinstance(value.type, MemRefType)
    return value.type.get_shape(), numpy_dtype(value.type.element_type)


def _fill_in(shape: tuple[int, ...], sizes: Sequence[int]) -> tuple[int, ...]:
    remaining = iter(sizes)
    shape = tuple([next(remaining) if size == DYNAMIC_INDEX else size for size in shape])
    if sizes and min(sizes) < 0:
        raise ArgumentValueError(f"a tensor cannot have the shape {list(shape)}")
    return shape


def _element_at(buffer: Buffer, offsets: Sequence[int]) -> int:
    element = 0
    for axis, (offset, size) in enumerate(zip(offsets, buffer.array.shape, strict=True)):
        if not 0 <= offset < size:
            raise OutOfBoundsError(
                f"index {offset} is outside axis {axis} of {buffer.allocation.name}, whose size is {size}"
            )
        element = element * size + offset
    return element


def workspace_maker(op: pypto.AllocOp, make: Callable[[tuple[int, ...], np.dtype[Any], str, str], Buffer]) -> Runner:
    """`make` takes a shape, a dtype, a name, and words for the elements that nothing writes."""
    static_shape, dtype = _memref(op.result)
    given, location = op.attributes.get(NAME), location_of(op)
    name = f"tensor '{given.data}'" if isinstance(given, StringAttr) else "a tensor"
    declared = f" (declared at {location})" if location else ""
    origin = f"unwritten elements of {name}{declared}"
    most = TENSOR_BYTES.most

    def run(*sizes: int) -> Buffer:
        shape = _fill_in(static_shape, sizes)
        if math.prod(shape) * dtype.itemsize > most:
            raise TENSOR_BYTES.error(f"{name} of shape {list(shape)}")
        try:
            return make(shape, dtype, name, origin)
        except (MemoryError, ValueError) as error:
            raise LimitError(f"{name} of shape {list(shape)} does not fit in memory\n{error}") from None

    return run


@register_impls
class BufferFunctions(InterpreterFunctions):
    """The value of a memref is a `Buffer`."""

    def __init__(self, origins: Origins, computes: Callable[[Operation], bool] = lambda op: True):
        self.origins, self._computes = origins, computes

    @prepares(pypto.AllocOp)
    def prepare_alloc(self, interpreter: Interpreter, op: pypto.AllocOp) -> Runner:
        def make(shape: tuple[int, ...], dtype: np.dtype[Any], name: str, origin: str) -> Buffer:
            array = np.zeros(shape, dtype)
            return Buffer(Allocation(array, name, self.origins, origin), array)

        return workspace_maker(op, make)

    @prepares(pypto.AliasOp)
    def prepare_alias(self, interpreter: Interpreter, op: pypto.AliasOp) -> Runner:
        static_shape, dtype = _memref(op.result)

        def run(source: Buffer, *sizes: int) -> Buffer:
            allocation, shape = source.allocation, _fill_in(static_shape, sizes)
            if math.prod(shape) * dtype.itemsize != allocation.size:
                raise ArgumentValueError(
                    f"{allocation.name} is {list(source.array.shape)} of {source.array.dtype}, "
                    f"which cannot be viewed as {list(shape)} of {dtype}"
                )
            return Buffer(allocation, np.ndarray(shape, dtype, allocation.bytes))

        return run

    @prepares(pypto.DimOp)
    def prepare_dim(self, interpreter: Interpreter, op: pypto.DimOp) -> Runner:
        axis = op.axis.value.data
        return lambda buffer: buffer.array.shape[axis]

    @prepares(pypto.PointerOp)
    def prepare_pointer(self, interpreter: Interpreter, op: pypto.PointerOp) -> Runner:
        return lambda buffer: Pointer(buffer.allocation, 0)

    @prepares(pypto.LoadOp)
    def prepare_load(self, interpreter: Interpreter, op: pypto.LoadOp) -> Runner:
        wrap = fitter(op.result.type)

        def run(buffer: Buffer, *offsets: int) -> int | Poison:
            value = buffer.allocation.load(_element_at(buffer, offsets), buffer.array.dtype, op)
            return value if isinstance(value, Poison) else wrap(int(value))

        return run

    @prepares(pypto.StoreOp)
    def prepare_store(self, interpreter: Interpreter, op: pypto.StoreOp) -> Runner:
        def run(value: Any, buffer: Buffer, *offsets: int) -> None:
            buffer.allocation.store(_element_at(buffer, offsets), buffer.array.dtype, value, self._computes(op))

        return run

    @prepares(pypto.CheckRangeOp)
    def prepare_check_range(self, interpreter: Interpreter, op: pypto.CheckRangeOp) -> Runner:
        def run(start: int, size: int, extent: int) -> None:
            if size > 0 and not 0 <= start <= extent - size:
                what = f"index {start} is" if size == 1 else f"the range {start}:{start + size} reaches"
                raise OutOfBoundsError(f"{what} outside {op.subject.data}, whose size is {extent}")

        return run


def bind_arguments(function: func.FuncOp, arguments: Sequence[Any], origins: Origins) -> list[Any]:
    """The values of a function's parameters, with a `Buffer` for each array. A wrong argument is named."""
    names = argument_names(function)
    if len(arguments) != len(names):
        raise ArgumentTypeError(
            f"{function.sym_name.data} takes {len(names)} arguments ({', '.join(names)}), but got {len(arguments)}"
        )
    values: list[Any] = []
    buffers: dict[int, Buffer] = {}
    for parameter, name, argument in zip(function.args, names, arguments, strict=True):
        if not isinstance(parameter.type, MemRefType | pto.PtrType):
            values.append(_bind_scalar(parameter, name, argument))
            continue
        _check_array(parameter, name, argument)
        if id(argument) not in buffers:
            buffers[id(argument)] = Buffer(Allocation(argument, f"argument '{name}'", origins), argument)
        values.append(buffers[id(argument)])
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
    if not is_pointer:
        shape, _ = _memref(parameter)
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
