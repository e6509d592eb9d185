"""Ops that combine the cells along an axis. Floats are accumulated as doubles."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from xdsl.interpreter import Interpreter, InterpreterFunctions, register_impls
from xdsl.ir import Attribute

from pypto.dialects import pypto
from pypto.dialects.elements import MX_BLOCK, is_float, numpy_dtype
from pypto.interpreter.base import Runner, prepares
from pypto.interpreter.conversion import Array, convert, widen
from pypto.interpreter.tensor.elementwise import Finish, exact
from pypto.interpreter.tensor.values import Tensor, poison_of, promise, same_shape

_COMBINERS: dict[pypto.Combiner, np.ufunc] = {
    pypto.Combiner.SUM: np.add,
    pypto.Combiner.PROD: np.multiply,
    pypto.Combiner.MAX: np.maximum,
    pypto.Combiner.MIN: np.minimum,
}


def _identity(combiner: pypto.Combiner, values: Array) -> float:
    if combiner in (pypto.Combiner.SUM, pypto.Combiner.PROD):
        return int(combiner == pypto.Combiner.PROD)
    low, high = (
        (-np.inf, np.inf) if values.dtype.kind == "f" else (np.iinfo(values.dtype).min, np.iinfo(values.dtype).max)
    )
    return low if combiner == pypto.Combiner.MAX else high


def _line_poison(source: Tensor, axis: int, shape: tuple[int, ...]) -> Array | None:
    """The poison of a result of `shape` in which each cell depends on a whole line of `source`."""
    return None if source.poison is None else np.broadcast_to(source.poison.max(axis, keepdims=True, initial=0), shape)


def _finished(
    sums: Array, epilogue: pypto.Epilogue, rows: Sequence[Tensor], result: Attribute, finish: Finish
) -> Array:
    """A product's result. `rows` has the tensors of its epilogue."""
    for row in rows:
        same_shape(row.shape, (*sums.shape[:-2], 1, sums.shape[-1]))
    if epilogue.bias is not None:
        sums = sums + exact(rows[0].values, pypto.element_type(epilogue.bias))
    if sums.dtype.kind == "i":
        sums = sums.astype(np.int32)
    if epilogue.channel_scales is not None:
        sums = sums.astype(np.float32) * rows[-1].values.astype(np.uint32).view(np.float32)
    if epilogue.scale is not None:
        sums = sums.astype(np.float32) * np.float32(epilogue.scale)
    if epilogue.relu:
        sums = np.maximum(sums, 0)
    return convert(sums, numpy_dtype(result), "RINT", saturate=True) if epilogue.is_scaled else finish(sums, result)


def _on_lines(op: pypto.AxisOp, function: Callable[[Array, int], Array], finish: Finish) -> Runner:
    axis, element, result = op.axis.value.data, pypto.element_type(op.source), pypto.element_type(op.result)

    def run(source: Tensor) -> Tensor:
        values = finish(function(exact(source.values, element), axis), result)
        return Tensor(values, _line_poison(source, axis, values.shape))

    return run


def _softmax(values: Array, axis: int) -> Array:
    weights = np.exp(values - values.max(axis, keepdims=True, initial=-np.inf))
    return weights / weights.sum(axis, keepdims=True)


def _scaled(factor: Tensor, scale: Tensor, axis: int) -> Tensor:
    blocks = list(factor.shape)
    blocks[axis] = -(-blocks[axis] // MX_BLOCK)
    same_shape(scale.shape, blocks)
    scale = scale.moved(lambda cells: cells.take(np.arange(factor.shape[axis]) // MX_BLOCK, axis))
    return Tensor(widen(factor.values).astype(np.float64) * widen(scale.values), poison_of(factor, scale))


@register_impls
class ReductionFunctions(InterpreterFunctions):
    def __init__(self, finish: Finish):
        self._finish = finish

    @prepares(pypto.ReduceOp)
    def prepare_reduce(self, interpreter: Interpreter, op: pypto.ReduceOp) -> Runner:
        combiner = op.combiner.data
        reduce = _COMBINERS[combiner].reduce
        return _on_lines(
            op, lambda x, axis: reduce(x, axis, x.dtype, keepdims=True, initial=_identity(combiner, x)), self._finish
        )

    @prepares(pypto.ArgReduceOp)
    def prepare_arg_reduce(self, interpreter: Interpreter, op: pypto.ArgReduceOp) -> Runner:
        find: Callable[..., Array] = np.argmax if op.combiner.data == pypto.Combiner.MAX else np.argmin
        # The sum of an empty line is 0, which serves as its position.
        return _on_lines(
            op,
            lambda x, axis: find(x, axis, keepdims=True) if x.shape[axis] else np.sum(x, axis, keepdims=True),
            self._finish,
        )

    @prepares(pypto.SoftmaxOp)
    def prepare_softmax(self, interpreter: Interpreter, op: pypto.SoftmaxOp) -> Runner:
        return _on_lines(op, _softmax, self._finish)

    @prepares(pypto.ScanOp)
    def prepare_scan(self, interpreter: Interpreter, op: pypto.ScanOp) -> Runner:
        axis, element = op.axis.value.data, pypto.element_type(op.source)

        def run(source: Tensor) -> Tensor:
            values = exact(source.values, element)
            running = self._finish(_COMBINERS[op.combiner.data].accumulate(values, axis, values.dtype), element)
            return Tensor(running, None if source.poison is None else np.maximum.accumulate(source.poison, axis))

        return run

    @prepares(pypto.TopKOp)
    def prepare_topk(self, interpreter: Interpreter, op: pypto.TopKOp) -> Runner:
        def run(source: Tensor, k: int = pypto.shape_of(op.values)[-1]) -> tuple[Tensor, Tensor]:
            length = source.shape[-1]
            promise(0 <= k <= length or source.values.size == 0, "k is {}, but a line holds {}", k, length)
            keys = exact(source.values, pypto.element_type(op.source))
            if op.smallest is not None:
                order = np.argsort(keys, kind="stable")[..., :k]
            else:
                order = length - 1 - np.argsort(keys[..., ::-1], kind="stable")[..., ::-1][..., :k]
            poison = _line_poison(source, -1, order.shape)
            return Tensor(np.take_along_axis(source.values, order, -1), poison), Tensor(order.astype(np.int32), poison)

        return run

    @prepares(pypto.MatmulOp)
    def prepare_matmul(self, interpreter: Interpreter, op: pypto.MatmulOp) -> Runner:
        element, result = pypto.element_type(op.lhs), pypto.element_type(op.result)

        has_scales, epilogue = bool(op.scales), op.epilogue

        def run(lhs: Tensor, rhs: Tensor, *rest: Tensor) -> Tensor:
            if has_scales:
                lhs, rhs = _scaled(lhs, rest[0], -1), _scaled(rhs, rest[1], -2)
            rows = rest[2 * has_scales :]
            same_shape(rhs.shape[:-1], (*lhs.shape[:-2], lhs.shape[-1]))
            product = np.matmul(*(exact(x.values, element).astype(np.float64, copy=False) for x in (lhs, rhs)))
            values = _finished(
                product if is_float(element) else product.astype(np.int64), epilogue, rows, result, self._finish
            )
            lines = (_line_poison(lhs, -1, values.shape), *(_line_poison(x, -2, values.shape) for x in (rhs, *rows)))
            present = [poison for poison in lines if poison is not None]
            return Tensor(values, np.maximum.reduce(present) if present else None)

        return run
