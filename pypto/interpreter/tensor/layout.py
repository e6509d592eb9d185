"""Ops that make, rearrange, read and write tensors without arithmetic."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.interpreter import Interpreter, InterpreterFunctions, register_impls
from xdsl.ir import SSAValue

from pypto.dialects import pypto
from pypto.dialects.elements import numpy_dtype
from pypto.interpreter.base import Runner, prepares
from pypto.interpreter.buffer import Buffer
from pypto.interpreter.tensor.values import Tensor, box, poison_of, promise, run_time_shape, same_shape, scalar_array


def _empty(result: SSAValue, shape: Sequence[int]) -> Tensor:
    return Tensor(np.empty(shape, numpy_dtype(pypto.element_type(result))))


def read(buffer: Buffer, slices: tuple[slice, ...]) -> Tensor:
    """A copy, which later writes leave alone."""
    return Tensor(*buffer.read(slices)).moved(np.copy)


@register_impls
class LayoutFunctions(InterpreterFunctions):
    @prepares(pypto.ViewOp)
    def prepare_view(self, interpreter: Interpreter, op: pypto.ViewOp) -> Runner:
        rank = len(op.offsets)

        def run(buffer: Buffer, *indices: int) -> Tensor:
            shape = run_time_shape(op.result, indices[rank:])
            slices = box(indices[:rank], shape, buffer.array.shape)
            return read(buffer, slices) if slices else _empty(op.result, shape)

        return run

    @prepares(pypto.AssembleOp)
    def prepare_assemble(self, interpreter: Interpreter, op: pypto.AssembleOp) -> Runner:
        def run(source: Tensor, buffer: Buffer, *offsets: int) -> None:
            if slices := box(offsets, source.shape, buffer.array.shape):
                if op.accumulate is not None:
                    old = read(buffer, slices)
                    source = Tensor(old.values + source.values, poison_of(old, source))
                buffer.write(slices, *source)

        return run

    @prepares(pypto.FullOp)
    def prepare_full(self, interpreter: Interpreter, op: pypto.FullOp) -> Runner:
        def run(*operands: Any) -> Tensor:
            value = scalar_array(operands[-1], pypto.element_type(op.result))
            return Tensor(np.broadcast_to(value, run_time_shape(op.result, operands[:-1])))

        return run

    @prepares(pypto.IotaOp)
    def prepare_iota(self, interpreter: Interpreter, op: pypto.IotaOp) -> Runner:
        def run(*sizes: int) -> Tensor:
            shape = run_time_shape(op.result, sizes)
            return Tensor(np.broadcast_to(np.indices(shape, np.int32, sparse=True)[op.axis.value.data], shape))

        return run

    @prepares(pypto.BroadcastOp)
    def prepare_broadcast(self, interpreter: Interpreter, op: pypto.BroadcastOp) -> Runner:
        axes = op.axes.get_values()

        def run(*operands: Any) -> Tensor:
            source, shape = operands[-1], run_time_shape(op.result, operands[:-1])
            if 0 in shape:
                return _empty(op.result, shape)
            same_shape(source.shape, [1 if axis in axes else extent for axis, extent in enumerate(shape)])
            return source.moved(lambda array: np.broadcast_to(array, shape))

        return run

    @prepares(pypto.SliceOp)
    def prepare_slice(self, interpreter: Interpreter, op: pypto.SliceOp) -> Runner:
        count = len(op.sizes)

        def run(*operands: Any) -> Tensor:
            source, shape = operands[count], run_time_shape(op.result, operands[:count])
            slices = box(operands[count + 1 :], shape, source.shape)
            return source.moved(lambda array: array[slices]) if slices else _empty(op.result, shape)

        return run

    @prepares(pypto.ReshapeOp)
    def prepare_reshape(self, interpreter: Interpreter, op: pypto.ReshapeOp) -> Runner:
        def run(*operands: Any) -> Tensor:
            source, shape = operands[-1], run_time_shape(op.result, operands[:-1])
            promise(source.values.size == math.prod(shape), "{} and {} differ in size", source.shape, shape)
            return source.moved(lambda array: array.reshape(shape))

        return run

    @prepares(pypto.TransposeOp)
    def prepare_transpose(self, interpreter: Interpreter, op: pypto.TransposeOp) -> Runner:
        order = op.permutation.get_values()
        return lambda source: source.moved(lambda array: array.transpose(order))

    @prepares(pypto.ConcatOp)
    def prepare_concat(self, interpreter: Interpreter, op: pypto.ConcatOp) -> Runner:
        count, axis = len(op.sizes), op.axis.value.data

        def run(*operands: Any) -> Tensor:
            parts, shape = operands[count:], run_time_shape(op.result, operands[:count])
            joined = sum(part.shape[axis] for part in parts)
            for part in parts:
                same_shape((*part.shape[:axis], joined, *part.shape[axis + 1 :]), shape)
            values = np.concatenate([part.values for part in parts], axis)
            if all(part.poison is None for part in parts):
                return Tensor(values)
            return Tensor(values, np.concatenate([part.origins for part in parts], axis))

        return run
