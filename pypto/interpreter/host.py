"""The buffer ops of a host function."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, StringAttr
from xdsl.interpreter import Interpreter, InterpreterFunctions, register_impls
from xdsl.ir import Operation, SSAValue

from pypto.dialects import pypto
from pypto.dialects.annotations import NAME, location_of
from pypto.dialects.elements import numpy_dtype
from pypto.errors import ArgumentValueError, LimitError, OutOfBoundsError
from pypto.interpreter.base import Runner, prepares
from pypto.interpreter.buffer import Allocation, Buffer, Pointer
from pypto.interpreter.poison import Origins, Poison
from pypto.interpreter.scalars import fitter
from pypto.limits import TENSOR_BYTES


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
