"""Runs a program at full width, in float64 and int64, and lets a policy decide which results are rounded.

Rounding all of them gives the program as declared. Rounding none gives its shadow.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any

import numpy as np
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import FloatAttr, MemRefType, ModuleOp, f32, f64, i1, i64
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter

from pypto.debug.subject import WRITTEN, Subject
from pypto.dialects import pypto
from pypto.dialects.elements import float_info, is_float, is_unsigned, numpy_dtype, size_of
from pypto.dialects.pypto.probe import ProbeOp, Probing
from pypto.driver.arguments import Array
from pypto.interpreter.arguments import bind_arguments
from pypto.interpreter.base import BlockRunner, Runner
from pypto.interpreter.buffer import Allocation, Buffer
from pypto.interpreter.conversion import convert, is_integer, widen
from pypto.interpreter.tensor import Evaluator
from pypto.interpreter.tensor.elementwise import rounded
from pypto.interpreter.tensor.values import Tensor, box, run_time_shape
from pypto.lowering.analysis.accesses import root_of

_COMPUTING = (pypto.ElementwiseOp, pypto.AxisOp, pypto.MatmulOp, pypto.TopKOp)
_ON_BITS = (pypto.AndOp, pypto.OrOp, pypto.XorOp, pypto.NotOp, pypto.ShiftLeftOp, pypto.ShiftRightOp, pypto.BitcastOp)


class Loss(StrEnum):
    """What a value can lose by taking its declared type."""

    OVERFLOW = auto()
    UNDERFLOW = auto()
    ROUNDING = auto()


@dataclass(frozen=True, eq=False)
class Site:
    """A place where a value takes its declared type: the result of an op, or a scalar that the op is given."""

    op: Operation
    element: Attribute
    is_scalar: bool = False

    def narrowed(self, exact: Array) -> Array:
        if isinstance(self.op, pypto.CastOp) and is_float(self.element):
            mode, saturates = self.op.rounding.data.name, self.op.saturate is not None
            source = pypto.element_type(self.op.operands[0])
            # The modes that apply depend on the source's type, which a value that is still exact may not fit.
            own = rounded(exact, source) if mode != "NONE" and source != self.element else exact
            own = own if (widened(own) == exact).all() else exact
            return widened(convert(own, numpy_dtype(self.element), mode, saturates))
        return widened(rounded(exact, self.element))

    def losses(self, exact: Array, narrowed: Array) -> dict[Loss, Array]:
        """The cells that suffer each kind of loss, for the kinds that occur."""
        changed = (narrowed != exact) & (exact == exact)
        if not changed.any():
            return {}
        if not is_float(self.element):
            return {Loss.OVERFLOW: changed}
        limits, size = float_info(numpy_dtype(self.element)), np.abs(exact)
        large, small = changed & (size > float(limits.max)), changed & (size < float(limits.tiny))
        found = {Loss.OVERFLOW: large, Loss.UNDERFLOW: small, Loss.ROUNDING: changed & ~large & ~small}
        return {loss: cells for loss, cells in found.items() if cells.any()}


class Policy:
    """Rounds nothing."""

    iteration: list[int]
    """The indices of the loops that are running, outermost first."""

    def finish(self, site: Site, operands: Sequence[Tensor], exact: Tensor) -> Tensor:
        """The value to go on with. For top-k it is the positions, and the values follow from them."""
        return exact

    def entering(self, op: Operation, operand: Tensor) -> Tensor:
        return operand

    def allocate(self, op: pypto.AllocOp, element: Attribute, buffer: Buffer) -> None:
        """`element` is the declared one."""

    def write(self, op: pypto.WriteOp, buffer: Buffer, cells: Any) -> None:
        """`cells` indexes what `op` has written."""

    def name(self, op: ProbeOp, value: Tensor) -> None:
        """A variable was assigned."""


def widened(array: Array) -> Array:
    """Unsigned integers of 32 bits or more stay as they are: they are there to wrap."""
    if not is_integer(array.dtype):
        return widen(array).astype(np.float64, copy=False)
    return (
        array
        if array.dtype.kind == "b" or array.dtype in (np.uint32, np.uint64)
        else array.astype(np.int64, copy=False)
    )


class Shadow(Evaluator):
    """Unwritten memory reads as zeros here, so run the plain evaluator first. Poison is free for a policy to use."""

    def __init__(self, subject: Subject):
        self._subject = subject
        module = subject.module.clone()
        self._declared = _widen_buffers(module)
        super().__init__(module, finish=lambda values, element: values)
        self._policy = Policy()

    def outputs(self, policy: Policy) -> dict[str, Buffer]:
        self._policy, policy.iteration = policy, []
        given = self._subject.arguments()
        wide = {id(a): widened(a) for a, p in zip(given, self.host.args, strict=True) if p in self._declared}
        arguments = bind_arguments(self.host, [wide.get(id(argument), argument) for argument in given], self.origins)
        with np.errstate(all="ignore"):
            results = self.call_op(self.host, tuple(arguments))
        outputs = self._subject.outputs(arguments, results)
        return {name: value for name, value in outputs.items() if isinstance(value, Buffer)}

    def region_runner(self, region: Region) -> BlockRunner:
        body = super().region_runner(region)
        if not isinstance(region.parent, scf.ForOp):
            return body

        def run(index: int, *carried: Any) -> Any:
            self._policy.iteration.append(index)
            results = body(index, *carried)
            self._policy.iteration.pop()
            return results

        return run

    def adapt(self, op: Operation, run: Runner) -> Runner:
        if isinstance(op, arith.ConstantOp) and isinstance(written := op.attributes.get(WRITTEN), FloatAttr):
            return lambda: written.value.data
        if isinstance(op, arith.SIToFPOp):
            return float
        if isinstance(op, _COMPUTING):
            return self._computing(op, run)
        if isinstance(op, pypto.FullOp):
            scalar = self._scalar(op, pypto.element_type(op.result))
            return lambda *args: scalar(args[-1], run_time_shape(op.result, args[:-1]))
        if isinstance(op, pypto.AllocOp):
            return self._allocating(op, run)
        if isinstance(op, pypto.WriteOp):
            return self._writing(op, run)
        if isinstance(op, ProbeOp) and op.probing is Probing.NAME:
            return lambda value: self._policy.name(op, value)
        if isinstance(op, ProbeOp) and op.probing is Probing.INDEX:
            return lambda index: self._policy.iteration.__setitem__(-1, index)
        return run

    def _allocating(self, op: pypto.AllocOp, run: Runner) -> Runner:
        def step(*sizes: int) -> Buffer:
            poisoned, array = run(*sizes)
            buffer = Buffer(Allocation(array, poisoned.name, self.origins), array)
            self._policy.allocate(op, self._declared.get(op.result) or pypto.element_type(op.result), buffer)
            return buffer

        return step

    def _scalar(self, op: Operation, element: Attribute) -> Runner:
        site = Site(op, element, is_scalar=True)

        def run(number: float, shape: tuple[int, ...]) -> Tensor:
            if is_float(element):
                value = self._policy.finish(site, (), Tensor(np.array([number], np.float64)))
            else:
                value = Tensor(widened(np.array([number]).astype(numpy_dtype(element))))
            return value.moved(lambda array: np.broadcast_to(array[0], shape))

        return run

    def _computing(self, op: Operation, run: Runner) -> Runner:
        element = op.operand_element if isinstance(op, pypto.ElementwiseOp) else pypto.element_type(op.operands[0])
        site = Site(op, pypto.element_type(op.results[-1]))
        is_elementwise = isinstance(op, pypto.ElementwiseOp)
        scalars = [
            self._scalar(op, element) if is_elementwise and not pypto.is_tensor(v) else None for v in op.operands
        ]
        wraps = isinstance(op, _ON_BITS) or (is_unsigned(element) and not isinstance(op, pypto.CastOp | pypto.WhereOp))
        compute = _cast(op) if isinstance(op, pypto.CastOp) else run

        def step(*args: Any) -> Any:
            shape = next(arg.shape for arg in args if isinstance(arg, Tensor))
            values = [scalar(arg, shape) if scalar else arg for scalar, arg in zip(scalars, args, strict=True)]
            operands = [
                self._policy.entering(op, Tensor(widened(value.values), value.poison))
                for value in values
                if isinstance(value, Tensor)
            ]
            given = [Tensor(rounded(x.values, element), x.poison) for x in operands] if wraps else operands
            exact = compute(*given, *values[len(given) :])
            exact = exact[1] if isinstance(op, pypto.TopKOp) else exact
            result = self._policy.finish(site, operands, Tensor(widened(exact.values), exact.poison))
            if isinstance(op, pypto.TopKOp):
                return operands[0].moved(lambda array: np.take_along_axis(array, result.values, -1)), result
            return result

        return step

    def _writing(self, op: pypto.WriteOp, run: Runner) -> Runner:
        site = Site(op, self._declared.get(op.buffer) or pypto.element_type(op.buffer))
        update = op.update.data if isinstance(op, pypto.IndexedWriteOp) else pypto.Update.REPLACE
        accumulates = getattr(op, "accumulate", None) is not None or update != pypto.Update.REPLACE

        def step(source: Any, buffer: Buffer, *rest: Any) -> None:
            is_indexed = not isinstance(op, pypto.AssembleOp | pypto.StoreOp)
            before = buffer.array.copy() if is_indexed else None
            run(source, buffer, *rest)
            cells = () if is_indexed else box(rest, getattr(source, "shape", [1] * len(rest)), buffer.array.shape)
            if cells is None:
                return
            if accumulates:
                total = Tensor(*buffer.read(cells))
                buffer.write(cells, *self._policy.finish(site, (), Tensor(widened(total.values), total.poison)))
            now = buffer.array
            changed = cells if before is None else (now != before) & ((now == now) | (before == before))
            self._policy.write(op, buffer, changed)

        return step


def _cast(op: pypto.CastOp) -> Runner:
    """What a cast is meant to do: rounding to whole numbers, clamping and quantising, but not losing range."""
    target, mode, saturates = pypto.element_type(op.result), op.rounding.data.name, op.saturate is not None
    dtype = numpy_dtype(target)

    def meant(values: Array) -> Array:
        if target == i1 or (not is_float(target) and (saturates or widened(np.zeros(0, dtype)).dtype.kind == "u")):
            return convert(values, dtype, mode, saturates)
        if not is_float(target):
            return convert(values, np.int64, mode, saturate=values.dtype.kind == "f")
        if op.operand_element == target == f32:
            return np.where(np.abs(values) < 2**62, convert(values, np.int64, mode), values)
        if size_of(target) == 1:
            limits, size = float_info(dtype), np.abs(values)
            in_range = (size >= float(limits.tiny)) & ((size <= float(limits.max)) | saturates)
            return np.where(in_range, widened(convert(values, dtype, mode, saturates)), values)
        return values.astype(np.float64)

    return lambda source: Tensor(meant(source.values), source.poison)


def _widen_buffers(module: ModuleOp) -> dict[SSAValue, Attribute]:
    """Gives the declared element of each buffer that is widened. One that is also read as bytes cannot be."""
    ops = list(module.walk())
    aliases = (op for op in ops if isinstance(op, pypto.AliasOp))
    kept = {root_of(op.source) for op in aliases if pypto.element_type(op.source) != pypto.element_type(op.result)}
    values = [value for op in ops for region in op.regions for block in region.blocks for value in block.args]
    values += [result for op in ops for result in op.results]
    declared = {}
    for value in [value for value in values if isinstance(value.type, MemRefType) and root_of(value) not in kept]:
        element = pypto.element_type(value)
        if is_float(element) or widened(np.zeros(0, numpy_dtype(element))).dtype == np.int64:
            wide = MemRefType(f64 if is_float(element) else i64, pypto.shape_of(value))
            declared[Rewriter.replace_value_with_new_type(value, wide)] = element
    return declared
