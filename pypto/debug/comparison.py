"""Judges an output against its golden values, by the precision standards of Ascend operators."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import bf16, f32, f64
from xdsl.ir import Attribute

from pypto.debug.patterns import Pattern, pattern_of
from pypto.dialects.elements import FP8, f8e4m3, f8e5m2, float_info, is_float
from pypto.driver.arguments import Array, ArrayInfo, inspect, is_array
from pypto.errors import ArgumentTypeError, ArgumentValueError

STANDARDS = ("dual", "mixed")
_THRESHOLDS: dict[Attribute, float] = {f64: 2**-13, f32: 2**-13, bf16: 2**-7, f8e4m3: 2**-3, f8e5m2: 2**-2}
_DUAL_TOLERANCE = 1e-3
"""The second test's atol, rtol and share of elements that may miss them, for every dtype."""
_WORST_SHOWN = 5


def threshold(element: Attribute) -> float:
    """The mean relative error that the standards allow an output of this type."""
    return _THRESHOLDS.get(element, 2**-10)


class Mismatch(NamedTuple):
    position: tuple[int, ...]
    actual: float
    golden: float

    def __str__(self) -> str:
        actual, golden = (value if isinstance(value, int) else f"{value:.7g}" for value in self[1:])
        return f"{list(self.position)} is {actual}, not {golden}"


@dataclass(frozen=True)
class Comparison:
    """The verdict on one array, and the figures behind it. It is true if it passed."""

    passed: bool
    standard: str
    """ "dual", "mixed", "exact", or "custom" when limits were given."""
    reasons: tuple[str, ...]
    """The limits that were missed. Empty if it passed."""
    shape: tuple[int, ...]
    dtype: str
    max_error: float
    mere: float
    """The mean of `|actual - golden| / (|golden| + 1e-7)`. Like the other figures, it covers the finite elements."""
    mare: float
    """The largest such relative error."""
    error_ratio: float
    """The share of all elements that are outside the standard's `atol + rtol * |golden|`, or not finite."""
    cosine: float
    nonfinite: int
    """Elements of either array that are NaN or infinite."""
    worst: tuple[Mismatch, ...]
    pattern: Pattern | None
    """Where the wrong elements lie. `None` if it passed."""
    errors: Array = field(repr=False, compare=False)
    """Each element's absolute error; infinite where it is not finite."""
    wrong: Array = field(repr=False, compare=False)
    """Which elements are outside the tolerance or, if none is, which differ at all."""

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        verdict = "passes" if self.passed else "fails"
        headline = f"{self.dtype}{list(self.shape)} {verdict} the {self.standard} standard"
        lines = [f"{headline}: {'; '.join(self.reasons)}" if self.reasons else headline]
        if self.standard != "exact" and self.nonfinite < self.errors.size:
            lines.append(
                f"largest error {self.max_error:.3g}, MERE {self.mere:.3g}, MARE {self.mare:.3g}, "
                f"outside tolerance {self.error_ratio:.2%}, cosine {self.cosine:.6f}"
            )
        if not self.passed:
            lines.append(f"pattern: {self.pattern}")
            lines += [f"{'worst:' if not rank else '':6} {mismatch}" for rank, mismatch in enumerate(self.worst[:3])]
        return "\n".join(lines)


def compare(
    actual: Any,
    golden: Any,
    *,
    standard: str = "dual",
    atol: float | None = None,
    rtol: float | None = None,
    max_error: float | None = None,
    min_cosine: float | None = None,
    equal_nonfinite: bool = False,
) -> Comparison:
    """Judge `actual`, at the precision of its own dtype. Integers and booleans must be equal.

    Any of `atol`, `rtol`, `max_error` and `min_cosine` replaces the standard, and all that are given must hold.
    A NaN or infinity fails, unless `equal_nonfinite` is set and the golden value is the same.
    """
    limits = _Limits(atol, rtol, max_error, min_cosine)
    limits.check()
    if standard not in STANDARDS:
        raise ArgumentValueError(f"the standard is 'dual' or 'mixed', not {standard!r}")
    got, wanted = array_of(actual, "actual"), array_of(golden, "golden")
    if got.shape != wanted.shape:
        raise ArgumentValueError(f"the output has the shape {list(got.shape)}, but the golden has {list(wanted.shape)}")
    if any(limit is not None for limit in limits):
        standard = "custom"
    elif not is_float(got.element):
        standard = "exact"
    with np.errstate(all="ignore"):
        return _judge(got, wanted, standard, limits, equal_nonfinite)


def assert_close(actual: Any, golden: Any, *, name: str = "", **limits: Any) -> Comparison:
    """Raise an `AssertionError` that holds the report, unless `compare(actual, golden, **limits)` passes."""
    __tracebackhide__ = True
    comparison = compare(actual, golden, **limits)
    if not comparison:
        raise AssertionError(f"{name}: {comparison}" if name else str(comparison))
    return comparison


class _Limits(NamedTuple):
    atol: float | None
    rtol: float | None
    max_error: float | None
    min_cosine: float | None

    def check(self) -> None:
        for name, limit in self._asdict().items():
            if limit is not None and not isinstance(limit, Real):
                raise ArgumentTypeError(f"{name} must be a number, not {limit!r}")
            if limit is not None and not float(limit) >= 0:
                raise ArgumentValueError(f"{name} must be 0 or more, not {limit}")


def array_of(value: Any, name: str) -> ArrayInfo:
    if not is_array(value) and isinstance(value, Real | np.generic | list | tuple):
        try:
            value = np.asarray(value)
        except ValueError:
            raise ArgumentValueError(f"argument '{name}' is not one array; compare the outputs one by one") from None
    return inspect(value, name)


def _judge(got: ArrayInfo, wanted: ArrayInfo, standard: str, limits: _Limits, equal_nonfinite: bool) -> Comparison:
    actual, golden = got.array.astype(np.float64), wanted.array.astype(np.float64)
    finite = np.isfinite(actual) & np.isfinite(golden)
    broken = ~finite
    if equal_nonfinite:
        broken &= (actual != golden) & ~(np.isnan(actual) & np.isnan(golden))
    errors = np.where(finite, np.abs(actual - golden), np.where(broken, np.inf, 0))
    if not is_float(got.element) and not is_float(wanted.element):
        # Doubles cannot tell large 64-bit integers apart.
        errors = np.maximum(errors, got.array != wanted.array)
    size = np.where(finite, np.abs(golden), 0)
    relative = errors / (size + 1e-7)

    allowed = threshold(got.element)
    atol, rtol = {"dual": (_DUAL_TOLERANCE,) * 2, "mixed": (allowed,) * 2}.get(standard, limits[:2])
    if standard == "custom" and atol is None and rtol is None:
        atol = math.inf if limits.max_error is None else limits.max_error
    outside = broken | (errors > (atol or 0) + (rtol or 0) * size)
    ratio, count = float(outside.mean()) if outside.size else 0.0, int(outside.sum())
    largest, mare = (float(values.max(initial=0, where=finite)) for values in (errors, relative))
    mere = float(relative.sum(where=finite)) / max(int(finite.sum()), 1)
    cosine = _cosine(actual[finite], golden[finite])

    reasons = []
    if broken.any():
        side, values = ("", actual) if not np.isfinite(actual[broken]).all() else ("golden ", golden)
        reasons.append(
            f"{np.count_nonzero(broken & ~np.isfinite(values))} of {actual.size} {side}elements are not finite"
        )
    elif standard == "exact":
        reasons += [f"{count} of {actual.size} elements differ"] * bool(count)
    elif standard == "dual":
        if not (mere < allowed and mare < 10 * allowed) and ratio > _DUAL_TOLERANCE:
            figure, limit = (f"MERE {mere:.3g}", allowed) if mere >= allowed else (f"MARE {mare:.3g}", 10 * allowed)
            reasons += [f"{figure} is not below {limit:.3g}", f"more than 0.1% are outside atol = rtol = {atol:g}"]
        # The second test is tighter than one rounding step of the narrow types.
        outside &= relative >= allowed
    elif standard == "mixed":
        cap = 1.0 if got.element in FP8 else 0.01 if got.element in (f32, f64) else 0.1
        excessive = errors > np.maximum(cap, 32 * _spacing(size, got))
        reasons += [f"more than 1% are outside atol = rtol = {allowed:.3g}"] * (ratio > 0.01)
        reasons += [f"an error is above both {cap:g} and 32 ULP"] * bool(excessive.any())
        outside |= excessive
    else:
        if count and (limits.atol, limits.rtol) != (None, None):
            reasons.append(f"{count} of {actual.size} are outside atol = {atol or 0:g}, rtol = {rtol or 0:g}")
        if limits.max_error is not None and largest >= limits.max_error and largest > 0:
            reasons.append(f"the largest error, {largest:.3g}, is not below {limits.max_error:g}")
        if limits.min_cosine is not None and cosine < limits.min_cosine:
            reasons.append(f"the cosine similarity, {cosine:.6f}, is below {limits.min_cosine:g}")

    wrong = outside if outside.any() else errors > 0
    worst = tuple(Mismatch(at, _number(got, at), _number(wanted, at)) for at in _largest(np.where(wrong, errors, 0)))
    pattern = pattern_of(actual, golden, wrong) if reasons else None
    figures = largest, mere, mare, ratio, cosine, int((~finite).sum())
    return Comparison(
        not reasons, standard, tuple(reasons), got.shape, got.array.dtype.name, *figures, worst, pattern, errors, wrong
    )


def _spacing(size: Array, output: ArrayInfo) -> Array:
    """The distance between neighbouring values of the output's type, at these magnitudes."""
    return float(float_info(output.array.dtype.newbyteorder("=")).eps) * np.exp2(np.floor(np.log2(size)))


def _cosine(actual: Array, golden: Array) -> float:
    scales = [np.abs(values).max(initial=0) for values in (actual, golden)]
    if not all(scales):
        return float(not any(scales))
    actual, golden = actual / scales[0], golden / scales[1]
    return float(np.clip(actual @ golden / math.sqrt((actual @ actual) * (golden @ golden)), -1, 1))


def _largest(errors: Array) -> list[tuple[int, ...]]:
    flat = errors.ravel()
    if not flat.any():
        return []
    least = np.partition(flat, -min(_WORST_SHOWN, flat.size))[-min(_WORST_SHOWN, flat.size)]
    candidates = np.flatnonzero((flat >= least) & (flat > 0))
    order = candidates[np.argsort(-flat[candidates], kind="stable")[:_WORST_SHOWN]]
    return [tuple(int(index) for index in np.unravel_index(cell, errors.shape)) for cell in order]


def _number(info: ArrayInfo, position: tuple[int, ...]) -> float:
    return float(info.array[position]) if is_float(info.element) else int(info.array[position])
