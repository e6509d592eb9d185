"""What a bisection finds, and the words for it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import indent
from typing import Any

import numpy as np
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, Operation

from pypto.debug.comparison import Comparison
from pypto.debug.history import Moment
from pypto.debug.policies import Sample
from pypto.debug.shadow import Loss, Site
from pypto.debug.subject import CALLED
from pypto.dialects import pypto
from pypto.dialects.annotations import location_of
from pypto.dialects.elements import float_info, is_float, numpy_dtype, size_of
from pypto.errors import SourceLocation
from pypto.frontend.dtypes import DTYPES

OVERFLOW, UNDERFLOW, CANCELLATION = "overflow", "underflow", "cancellation"
NARROWING_CAST, NAN_SOURCE, ROUNDING, MISMATCH = "narrowing cast", "NaN source", "rounding", "mismatch"

_EXPONENTIALS = (pypto.ExpOp, pypto.Exp2Op, pypto.Expm1Op, pypto.SinhOp, pypto.CoshOp)
_DIVISIONS = (pypto.DivOp, pypto.ReciprocalOp, pypto.RsqrtOp, pypto.FloorDivOp, pypto.RemainderOp, pypto.FmodOp)
_LOGARITHMS = (pypto.LogOp, pypto.Log2Op, pypto.Log10Op, pypto.Log1pOp)


@dataclass(frozen=True)
class Finding:
    """The op that explains a wrong result."""

    op: str
    file: str
    line: int
    iteration: tuple[int, ...]
    """The index of each run-time loop around the op, outermost first."""
    cause: str
    """ "overflow", "underflow", "cancellation", "narrowing cast", "NaN source", "rounding" or "mismatch"."""
    detail: str
    remedy: str
    name: str
    """The output or the intermediate that is wrong."""

    def __str__(self) -> str:
        location = SourceLocation(self.file, self.line)
        indices = self.iteration[0] if len(self.iteration) == 1 else self.iteration
        headline = f"{location}: {self.cause} in {self.op}" + (f", at iteration {indices}" if self.iteration else "")
        lines = [headline, indent(location.source_line(), "    "), self.detail, f"Remedy: {self.remedy}"]
        return "\n".join(filter(None, lines))


def finding(at: Moment, cause: str, detail: str, remedy: str, name: str, op: Operation | None = None) -> Finding:
    file, line, _ = location_of(at.op) or SourceLocation("<unknown>", 0)
    return Finding(_called(op or at.op), file, line, at.iteration, cause, detail, remedy, name)


def _called(op: Operation) -> str:
    """The function that the author called, unless that was an operator."""
    called = op.attributes.get(CALLED)
    return f"pypto.{called.data}" if isinstance(called, StringAttr) and called.data[0] != "_" else _name(op)


def _name(op: Operation) -> str:
    """As the tensor API spells it."""
    if isinstance(op, pypto.ReduceOp | pypto.ScanOp | pypto.ArgReduceOp):
        combiner = op.combiner.data.value
        prefix = {pypto.ScanOp: "cum", pypto.ArgReduceOp: "arg"}.get(type(op), "a" * combiner.startswith("m"))
        return f"pypto.{prefix}{combiner}"
    return op.name


def _number(value: float, digits: int = 5) -> str:
    return str(value) if isinstance(value, int) else f"{value:.{digits}g}"


def _expression(sample: Sample, digits: int = 5) -> str:
    name = _name(sample.at.op).removeprefix("pypto.")
    return f"{name}({', '.join(_number(x, digits) for x in sample.operands)})" if sample.operands else f"the {name}"


def _share(sample: Sample) -> str:
    return f"{sample.cells} of {sample.size} elements"


def _wider(element: Attribute) -> str:
    if size_of(element) < 4:
        return f"compute this in {'DT_FP32' if is_float(element) else 'DT_INT32'}"
    return "rescale the operands" if is_float(element) else "compute this in DT_INT64 or DT_FP32"


def is_narrowing(site: Site) -> bool:
    """Whether a value is moved to a type that holds less of it, as a matmul's is from its accumulator."""
    if isinstance(site.op, pypto.MatmulOp):
        return size_of(site.element) < 4
    return isinstance(site.op, pypto.CastOp)


def of_loss(site: Site, loss: Loss, sample: Sample, repeats: bool, name: str) -> Finding:
    op, dtype, numpy_type = site.op, DTYPES[site.element], numpy_dtype(site.element)
    limits: Any = float_info(numpy_type) if is_float(site.element) else np.iinfo(numpy_type)
    largest = float(limits.max) if is_float(site.element) else limits.max
    is_cast = isinstance(op, pypto.CastOp)
    subject = "the scalar" if site.is_scalar else "the input of this narrowing cast" if is_cast else _expression(sample)
    digits = 5 if loss is not Loss.ROUNDING else 5 if size_of(site.element) < 4 else 9
    fate = f"{subject} is {_number(sample.exact, digits)}, which {dtype} holds as {_number(sample.result, digits)}"
    extent = "" if site.is_scalar else f" in {_share(sample)}"
    if loss is Loss.OVERFLOW:
        cause, harm = OVERFLOW, f"it passes the limit of {_number(largest)}{extent}"
    elif loss is Loss.UNDERFLOW:
        cause, harm = UNDERFLOW, f"it is below the least normal value, {float(limits.tiny):.3g}{extent and ','}{extent}"
    elif is_narrowing(site):
        cause, harm = NARROWING_CAST, f"digits that matter later are lost{extent}"
    else:
        cause, harm = ROUNDING, "such errors add up over the iterations" if repeats else "the lost digits matter later"
    return finding(sample.at, cause, _sentence(f"{fate}: {harm}", name), f"{_loss_remedy(site, loss)}.", name)


def _loss_remedy(site: Site, loss: Loss) -> str:
    is_cast, is_narrow = isinstance(site.op, pypto.CastOp), size_of(site.element) < 4
    wider = (
        "pass out_dtype=pypto.DT_FP32" if isinstance(site.op, pypto.MatmulOp) and is_narrow else _wider(site.element)
    )
    if loss is Loss.ROUNDING:
        if is_cast:
            return "keep the wider dtype here, and narrow only the final result"
        return wider if is_narrow else "rearrange this so that small terms are not added to large ones"
    if site.is_scalar:
        return f"use a scalar that {DTYPES[site.element]} can hold, or {wider}"
    if not is_cast:
        return _range_remedy(site.op, wider)
    if not is_float(site.element):
        return "scale the values into range, or clamp them with satmode=pypto.SaturationMode.ON"
    return f"scale the values {'down' if loss is Loss.OVERFLOW else 'up'} before the cast, or keep the wider dtype"


def _range_remedy(op: Operation, wider: str) -> str:
    if isinstance(op, _EXPONENTIALS):
        return "subtract the maximum first, as pypto.softmax does" + ("" if "rescale" in wider else f", or {wider}")
    return wider if "rescale" in wider else f"{wider}, or rescale the operands"


def of_cancellation(sample: Sample, source: Site, name: str) -> Finding:
    """The sample's `exact` is the size of the terms."""
    ratio = sample.exact / abs(sample.result) if sample.result else math.inf
    lost = f"{math.log2(ratio):.0f} leading bits" if ratio < 2**53 else "all of their bits"
    place = location_of(source.op)
    own = location_of(sample.at.op)
    where = f"line {place.line}" if place and own and place.file == own.file else place
    detail = (
        f"{_expression(sample, 7)} is {_number(sample.result)}: the terms cancel in {lost}, which lays bare the "
        f"{DTYPES[source.element]} rounding of {_called(source.op)} at {where}"
    )
    remedy = "rearrange this so that close values are not subtracted: centre the data first, or use expm1 or log1p"
    wider = "; or compute the terms in DT_FP32" * (size_of(source.element) < 4)
    return finding(sample.at, CANCELLATION, _sentence(detail, name), f"{remedy}{wider}.", name)


def of_source(sample: Sample, holding_nan: Sequence[str], name: str) -> Finding:
    """For a value that is not finite even in float64."""
    op, cause = sample.at.op, NAN_SOURCE
    detail = f"{_expression(sample)} is {_number(sample.result)}, in {_share(sample)}"
    if any(x != x for x in sample.operands):
        given = f"the argument {' or '.join(map(repr, holding_nan))}" if holding_nan else "a constant"
        detail = f"an operand already holds NaN in {_share(sample)}, from {given}"
        remedy = "write an output before reading it, and keep padding out with valid_shape"
    elif isinstance(op, _DIVISIONS) and (math.isnan(sample.result) or 0 in sample.operands):
        remedy = "keep the operand above 0: add an epsilon, or use pypto.maximum"
    elif isinstance(op, (*_LOGARITHMS, pypto.SqrtOp, pypto.AsinOp, pypto.AcosOp, pypto.AcoshOp, pypto.AtanhOp)):
        remedy = "keep the operand within the function's domain, with an epsilon, pypto.maximum or pypto.clip"
    elif math.isinf(sample.result) and 0 not in sample.operands:
        cause, remedy = OVERFLOW, _range_remedy(op, "rescale the operands")
    elif isinstance(op, pypto.PowOp):
        remedy = "keep the base above 0, with pypto.abs or pypto.maximum"
    else:
        remedy = "mask with a large finite value in place of an infinity, or treat wholly masked rows apart"
    return finding(sample.at, cause, _sentence(detail, name), f"{remedy}.", name)


def of_wrong_write(at: Moment, comparison: Comparison, name: str) -> Finding:
    detail = (
        f"What this writes to {name!r} is wrong in float64 too, so precision is not the cause: {comparison.pattern}."
    )
    remedy = "check the formula against the golden; give golden values for intermediates to narrow it down."
    return finding(at, MISMATCH, detail, remedy, name)


def of_missing_write(last_writer: Operation, count: int, name: str) -> Finding:
    remedy = "check that the loops and offsets cover the output, tail included, and that it is written with `[:] =`."
    return finding(
        Moment(last_writer, ()), MISMATCH, f"The kernel never writes {count} elements of {name!r}.", remedy, name
    )


def _sentence(detail: str, name: str) -> str:
    """A function's name keeps its small letter."""
    start = detail[0] if "(" in detail.split()[0] else detail[0].upper()
    return f"{start}{detail[1:]}. That spoils {name!r}."
