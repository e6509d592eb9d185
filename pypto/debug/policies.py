"""The ways to run a shadow: as declared, with only some of its losses, and with its rounding disturbed."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from pypto.debug.history import History, Moment
from pypto.debug.shadow import Loss, Policy, Site
from pypto.debug.tolerance import error_of, magnitude
from pypto.dialects import pypto
from pypto.dialects.elements import float_info, is_float, numpy_dtype, size_of
from pypto.driver.arguments import Array
from pypto.interpreter.tensor.values import Tensor

Suspect = tuple[Site, Loss]

_STEPPED = (
    *(pypto.TestOp, pypto.ArgReduceOp, pypto.TopKOp, pypto.BitcastOp, pypto.FloorDivOp),
    *(pypto.FloorOp, pypto.CeilOp, pypto.TruncOp, pypto.RintOp, pypto.SignOp),
)
_CORRECTLY_ROUNDED = (pypto.AddOp, pypto.SubOp, pypto.MulOp, pypto.CastOp, pypto.MaximumOp, pypto.MinimumOp)
_CANCELLING = 8
"""A sum cancels when its terms are this many times its size."""
_MEANT = 4
"""The mark of an infinity that was given and not computed. Marks combine by their maximum, so later ones are lower."""


class Sample(NamedTuple):
    """One cell in which something went wrong, and how many did."""

    at: Moment
    operands: tuple[float, ...]
    """Those of an elementwise op."""
    exact: float
    result: float
    cells: int
    size: int


def _sample(at: Moment, operands: Sequence[Tensor], exact: Array, result: Array, weights: Array) -> Sample:
    cell = np.unravel_index(np.argmax(weights), weights.shape)
    given = tuple(x.values[cell].item() for x in operands) if isinstance(at.op, pypto.ElementwiseOp) else ()
    return Sample(at, given, exact[cell].item(), result[cell].item(), int(np.count_nonzero(weights)), weights.size)


def _is_stepped(site: Site) -> bool:
    """Whether the least change of a float operand can change the result by a whole step."""
    op = site.op
    if site.is_scalar or not isinstance(op, (*_STEPPED, pypto.CastOp)):
        return False
    source = op.operand_element if isinstance(op, pypto.ElementwiseOp) else pypto.element_type(op.operands[0])
    keeps_fractions = is_float(site.element) and size_of(site.element) > 1 and site.element != source
    return is_float(source) and not (isinstance(op, pypto.CastOp) and keeps_fractions)


def _terms(site: Site, operands: Sequence[Tensor]) -> Array | None:
    """For an op that adds floats: the size of what goes into each result."""
    op = site.op
    if site.is_scalar or not is_float(site.element):
        return None
    if isinstance(op, pypto.AddOp | pypto.SubOp | pypto.RemainderOp | pypto.FmodOp):
        return np.maximum(*(np.abs(x.values) for x in operands))
    if isinstance(op, pypto.MatmulOp) and not op.scales:
        return np.sqrt(np.matmul(*(np.square(x.values) for x in operands[:2])))
    if isinstance(op, pypto.ReduceOp | pypto.ScanOp) and op.combiner.data == pypto.Combiner.SUM:
        squares, axis = np.square(operands[0].values), op.axis.value.data
        return np.sqrt(squares.cumsum(axis) if isinstance(op, pypto.ScanOp) else squares.sum(axis, keepdims=True))
    return None


class Survey(History):
    """Rounds everything, as declared, and notes what happens."""

    def __init__(self, names: Collection[str] = ()):
        super().__init__(names)
        self.suspects: dict[Suspect, None] = {}
        """In the order of their first loss."""
        self.executions: Counter[Site] = Counter()
        self.decisions: dict[Site, list[tuple[Sequence[Tensor], Array]]] = defaultdict(list)
        self.sources: dict[int, Sample] = {}
        """For each mark that values which are not finite carry as poison, where they began."""
        self._marks: dict[tuple[Operation, bool], int] = {}

    def _mark(self, op: Operation, is_given: bool, sample: Sample) -> int:
        mark = self._marks.setdefault((op, is_given), max(255 - len(self._marks), _MEANT + 1))
        self.sources.setdefault(mark, sample)
        return mark

    def entering(self, op: Operation, operand: Tensor) -> Tensor:
        values = operand.values
        if values.dtype.kind != "f" or not (unmarked := ~np.isfinite(values) & (operand.origins == 0)).any():
            return operand
        marks = np.where(unmarked, np.uint8(_MEANT), operand.origins)
        if (given := unmarked & np.isnan(values)).any():
            sample = Sample(Moment(op, tuple(self.iteration)), (np.nan,), np.nan, np.nan, int(given.sum()), given.size)
            marks[given] = self._mark(op, True, sample)
        return Tensor(values, marks)

    def finish(self, site: Site, operands: Sequence[Tensor], exact: Tensor) -> Tensor:
        self.executions[site] += 1
        if _is_stepped(site):
            self.decisions[site].append((operands, exact.values))
        result = site.narrowed(exact.values)
        self.suspects.update(((site, loss), None) for loss in site.losses(exact.values, result))
        if result.dtype.kind != "f" or not (broken := ~np.isfinite(result)).any():
            return Tensor(result)
        marks = np.where(broken, exact.origins, np.uint8(0))
        fresh = broken & ((marks == 0) | ((marks == _MEANT) & np.isnan(result)))
        if site.is_scalar:
            fresh &= np.isfinite(exact.values)
        if fresh.any():
            sample = _sample(Moment(site.op, tuple(self.iteration)), operands, exact.values, result, fresh)
            marks[fresh] = self._mark(site.op, False, sample)
        return Tensor(result, marks)


class Replay(Policy):
    """Suffers only some losses, each in its site's first so many executions.

    Where a comparison, a choice or a rounding to whole numbers is within `slack` of going the other way, it goes the
    way of the survey. Either way is right, and the runs could not be compared otherwise.
    """

    def __init__(
        self,
        survey: Survey,
        slack: float,
        suffered: Mapping[Suspect, float] | None = None,
        healed: Mapping[Site, Mapping[int, tuple[Array, Array]]] | None = None,
    ):
        self._survey, self._slack, self._suffered, self._healed = survey, slack, suffered or {}, healed or {}
        self._lossy = {site for site, _ in self._suffered}
        self.executions: Counter[Site] = Counter()
        self.samples: dict[Suspect, Sample] = {}
        """The latest of each loss that is suffered for a limited time."""

    def finish(self, site: Site, operands: Sequence[Tensor], exact: Tensor) -> Tensor:
        turn, values = self.executions[site], exact.values
        self.executions[site] += 1
        if self._slack and turn < len(decisions := self._survey.decisions.get(site, ())):
            values = self._follow(site, operands, values, *decisions[turn])
        if (cure := self._healed.get(site, {}).get(turn)) is not None and cure[0].shape == values.shape:
            values = values.copy()
            values[cure[0]] = cure[1]
        if site not in self._lossy:
            return Tensor(values)
        narrowed, result = site.narrowed(values), values
        for loss, cells in site.losses(values, narrowed).items():
            if turn < (limit := self._suffered.get((site, loss), 0)):
                result = np.where(cells, narrowed, result)
                if limit < np.inf:
                    weights = np.abs(values) if loss is Loss.OVERFLOW else error_of(narrowed, values)
                    weights = weights / np.abs(values) + weights if loss is Loss.UNDERFLOW else weights
                    at = Moment(site.op, tuple(self.iteration))
                    self.samples[site, loss] = _sample(at, operands, values, narrowed, np.where(cells, weights, 0))
        return Tensor(result)

    def _follow(
        self, site: Site, operands: Sequence[Tensor], own: Array, seen: Sequence[Tensor], chosen: Array
    ) -> Array:
        # Whole numbers that travel as floats have no ties to break.
        if operands[0].shape != seen[0].shape or all((x.values == np.rint(x.values)).all() for x in operands):
            return own
        pairs = zip(operands, seen, strict=True)
        close = np.logical_and.reduce(
            [error_of(a.values, b.values) <= self._slack * magnitude(a.values) for a, b in pairs]
        )
        if isinstance(site.op, pypto.ArgReduceOp | pypto.TopKOp):
            close = close.all(site.op.axis.value.data if isinstance(site.op, pypto.ArgReduceOp) else -1, keepdims=True)
        return np.where(close, chosen, own)


class Cancellations(Replay):
    """The shadow, noting the cells of each sum that are far smaller than its terms."""

    def __init__(self, survey: Survey, slack: float):
        super().__init__(survey, slack)
        self.cells: dict[Site, dict[int, tuple[Array, Array]]] = defaultdict(dict)
        self.worst: dict[Site, dict[int, Sample]] = defaultdict(dict)

    def finish(self, site: Site, operands: Sequence[Tensor], exact: Tensor) -> Tensor:
        turn, result = self.executions[site], super().finish(site, operands, exact)
        values = result.values
        if (terms := _terms(site, operands)) is not None and (cells := terms > _CANCELLING * np.abs(values)).any():
            self.cells[site][turn] = cells, values[cells]
            ratios = np.where(cells, terms / np.maximum(np.abs(values), terms * 2**-60), 0)
            typical = np.where(cells, 1 + (ratios == np.quantile(ratios[cells], 0.5, method="lower")), 0)
            self.worst[site][turn] = _sample(Moment(site.op, tuple(self.iteration)), operands, terms, values, typical)
        return result


class Jitter(Policy):
    """As declared, but with the freedom that the compiler has: to reorder sums, and to approximate functions."""

    _ULPS = 16

    def __init__(self, seed: int):
        self._random = np.random.default_rng(seed)

    def finish(self, site: Site, operands: Sequence[Tensor], exact: Tensor) -> Tensor:
        values, op = exact.values, site.op
        combiner = getattr(op, "combiner", None)
        is_exact = isinstance(
            op, (*_CORRECTLY_ROUNDED, *_STEPPED, pypto.WhereOp, pypto.AbsOp, pypto.NegOp, pypto.ReluOp)
        )
        selects = combiner is not None and combiner.data in (pypto.Combiner.MAX, pypto.Combiner.MIN)
        if is_float(site.element) and not (site.is_scalar or is_exact or selects):
            terms = _terms(site, operands)
            reach = self._ULPS * 2.0**-24 * (np.abs(values) + (0 if terms is None else terms))
            if terms is None:
                reach = np.maximum(reach, np.abs(values) * float(float_info(numpy_dtype(site.element)).eps))
            values = np.where(np.isfinite(reach), values + reach * self._random.uniform(-1, 1, values.shape), values)
        return Tensor(site.narrowed(values))
