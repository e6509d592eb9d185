"""Reads and writes at positions that come from data."""

from __future__ import annotations

from typing import Any

import numpy as np
from xdsl.interpreter import Interpreter, InterpreterFunctions, register_impls

from pypto.dialects import pypto
from pypto.interpreter.base import Runner, prepares
from pypto.interpreter.buffer import Buffer, check_indices
from pypto.interpreter.conversion import Array
from pypto.interpreter.poison import Origins, refuse_as_address
from pypto.interpreter.tensor.layout import read
from pypto.interpreter.tensor.values import Tensor, box, same_shape

_Cells = tuple[Any, ...]
"""A NumPy index with an array for each axis."""

_ACCUMULATORS = {pypto.Update.ADD: np.add, pypto.Update.MULTIPLY: np.multiply}


def _update(buffer: Buffer, cells: _Cells, source: Tensor, update: pypto.Update) -> None:
    old = read(buffer, ())
    values, poison = old.values, old.origins
    if update == pypto.Update.REPLACE:
        # NumPy assigns in the order of the index, once that is flat.
        flat = tuple(np.broadcast_to(index, source.shape).ravel() for index in cells)
        values[flat], poison[flat] = source.values.ravel(), source.origins.ravel()
    else:
        _ACCUMULATORS[update].at(values, cells, source.values)
        np.maximum.at(poison, cells, source.origins)
    buffer.write((), values, poison if poison.any() else None)


@register_impls
class IndexedFunctions(InterpreterFunctions):
    def __init__(self, origins: Origins):
        self._origins = origins

    def _checked(self, indices: Tensor, extent: int, subject: str) -> Array:
        refuse_as_address(indices.poison, self._origins)
        check_indices(indices.values, extent, subject)
        return indices.values.astype(np.intp)

    def _cells(self, indices: Tensor, axis: int, shape: tuple[int, ...], whole: tuple[int, ...], role: str) -> _Cells:
        """Where the cells of a tensor of `shape` lie in one of `whole`, given an index for each cell or each slice."""
        along = self._checked(indices, whole[axis], f"axis {axis} of the {role}")
        if along.ndim != len(shape):
            along = along.reshape([-1 if other == axis else 1 for other in range(len(shape))])
        else:
            same_shape(along.shape, shape)
        box(
            [0] * len(shape), [min(extent, 1) if other == axis else extent for other, extent in enumerate(shape)], whole
        )
        return tuple(along if other == axis else own for other, own in enumerate(np.indices(shape, sparse=True)))

    @prepares(pypto.CheckedOp)
    def prepare_checked(self, interpreter: Interpreter, op: pypto.CheckedOp) -> Runner:
        def run(indices: Tensor, extent: int) -> Tensor:
            self._checked(indices, extent, op.subject.data)
            return indices

        return run

    @prepares(pypto.IndexedReadOp)
    def prepare_read(self, interpreter: Interpreter, op: pypto.IndexedReadOp) -> Runner:
        axis = op.axis.value.data

        def run(source: Tensor, indices: Tensor) -> Tensor:
            shape = indices.shape
            if isinstance(op, pypto.IndexSelectOp):
                shape = (*source.shape[:axis], *shape, *source.shape[axis + 1 :])
            cells = self._cells(indices, axis, shape, source.shape, "source")
            return source.moved(lambda array: array[cells])

        return run

    @prepares(pypto.IndexedWriteOp)
    def prepare_write(self, interpreter: Interpreter, op: pypto.IndexedWriteOp) -> Runner:
        axis = op.axis.value.data

        def run(source: Tensor, buffer: Buffer, indices: Tensor) -> None:
            if isinstance(op, pypto.IndexPutOp):
                same_shape(indices.shape, [source.shape[axis]])
            cells = self._cells(indices, axis, source.shape, buffer.array.shape, "destination")
            _update(buffer, cells, source, op.update.data)

        return run

    def _flat_cells(self, positions: Tensor, buffer: Buffer) -> _Cells:
        flat = self._checked(positions, buffer.array.size, "the buffer")
        return np.unravel_index(flat, buffer.array.shape) if flat.size else (flat,) * buffer.array.ndim

    @prepares(pypto.TakeOp)
    def prepare_take(self, interpreter: Interpreter, op: pypto.TakeOp) -> Runner:
        def run(buffer: Buffer, positions: Tensor) -> Tensor:
            cells = self._flat_cells(positions, buffer)
            return Tensor(*buffer.read()).moved(lambda array: array[cells])

        return run

    @prepares(pypto.PutOp)
    def prepare_put(self, interpreter: Interpreter, op: pypto.PutOp) -> Runner:
        update = pypto.Update.REPLACE if op.accumulate is None else pypto.Update.ADD

        def run(source: Tensor, buffer: Buffer, positions: Tensor) -> None:
            same_shape(source.shape, positions.shape)
            _update(buffer, self._flat_cells(positions, buffer), source, update)

        return run
