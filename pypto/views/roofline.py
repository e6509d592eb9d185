"""The roofline: each kernel's rate of work against the most that its units, and HBM, allow."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from pypto.dialects import pto
from pypto.dialects.elements import size_of
from pypto.dialects.pto.cost import REPEAT_BYTES
from pypto.interpreter.timing import Profile, Site
from pypto.views.analysis import printable
from pypto.views.markup import Markup, tag

_WIDTH, _HEIGHT = 520, 300
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 500, 12, 260
_COLOURS = {"cube": "var(--c0)", "vector": "var(--c1)"}
_LABELLED = 4


class Point(NamedTuple):
    """One kernel on one kind of unit. A multiply-add is two operations, and rates are in TOP/s."""

    kernel: str
    unit: str
    intensity: float
    """Operations for each byte to or from HBM. Infinite if all stayed in L2."""
    rate: float
    peak: float
    """Of all the chip's units of this kind, for this kernel's dtypes."""


def points_of(profile: Profile) -> Iterator[Point]:
    """Those of the costliest kernel first."""
    target, tera = profile.target, profile.target.clock_mhz / 1e6
    for kernel in sorted(profile.kernels, key=lambda kernel: -kernel.cycles):
        cube = [(2 * site.macs, 2 * target.peak_macs(min(_widths(site)))) for site in kernel.sites if site.macs]
        lanes = target.vector_cores * REPEAT_BYTES
        vector = [(site.vector_ops, lanes / max(_widths(site))) for site in kernel.sites if site.vector_ops]
        for unit, parts in (("cube", cube), ("vector", vector)):
            if parts and kernel.cycles:
                operations, least = sum(count for count, _ in parts), sum(count / peak for count, peak in parts)
                intensity = operations / kernel.hbm_bytes if kernel.hbm_bytes else math.inf
                rates = operations / kernel.cycles * tera, operations / least * tera
                yield Point(printable(kernel.name), unit, intensity, *rates)


def _widths(site: Site) -> list[int]:
    tiles = (value.type for value in site.op.operands if isinstance(value.type, pto.TileBufType))
    return [size_of(tile.element_type) for tile in tiles] or [4]


def _short(value: float) -> str:
    return f"{value / 1000:g}k" if value >= 1000 else f"{value:g}"


def roofline(profile: Profile) -> Markup:
    if not (points := list(points_of(profile))):
        return tag("p", "This program does no arithmetic on tiles.", class_="soft")
    target = profile.target
    bandwidth = target.gm_rate and target.gm_rate * target.clock_mhz / 1e6
    roofs = {point.unit: point.peak for point in reversed(points)}
    across = [p.intensity for p in points if p.intensity < math.inf] + [p / (bandwidth or 1) for p in roofs.values()]
    x_low, x_high = math.floor(math.log10(min(across) / 3)), math.ceil(math.log10(max(across) * 8))
    y_low = math.floor(math.log10(min(point.rate for point in points) / 3))
    y_high = math.ceil(math.log10(max(point.peak for point in points) * 1.5))

    def x(intensity: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * min(1, (math.log10(intensity) - x_low) / (x_high - x_low))

    def y(rate: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * (math.log10(rate) - y_low) / (y_high - y_low)

    endless = any(point.intensity == math.inf for point in points) and 10.0**x_high
    parts = [
        tag("text", "operations per byte of HBM", x=(_LEFT + _RIGHT) / 2, y=_HEIGHT - 6, text_anchor="middle"),
        tag("text", "modelled TOP/s", x=-_BOTTOM / 2, y=11, transform="rotate(-90)", text_anchor="middle"),
    ]
    for value in (10.0**power for power in range(x_low, x_high + 1)):
        parts.append(tag("line", x1=x(value), x2=x(value), y1=_TOP, y2=_BOTTOM, class_="grid"))
        parts.append(
            tag("text", "∞" if value == endless else _short(value), x=x(value), y=_BOTTOM + 16, text_anchor="middle")
        )
    for value in (10.0**power for power in range(y_low, y_high + 1)):
        parts.append(tag("line", x1=_LEFT, x2=_RIGHT, y1=y(value), y2=y(value), class_="grid"))
        parts.append(tag("text", _short(value), x=_LEFT - 6, y=y(value) + 4, text_anchor="end"))
    for unit, peak in roofs.items():
        corners = [(10.0**x_low, peak), (math.inf, peak)]
        if bandwidth:
            foot = max(10.0**x_low, 10.0**y_low / bandwidth)
            corners[:1] = [(foot, foot * bandwidth), (peak / bandwidth, peak)]
        path = " ".join(f"{x(intensity):.1f},{y(rate):.1f}" for intensity, rate in corners)
        parts.append(tag("polyline", points=path, class_="roof", style=f"stroke:{_COLOURS[unit]}"))
        parts.append(tag("text", f"{unit} peak, {peak:.3g}", x=_RIGHT - 4, y=y(peak) - 6, text_anchor="end"))
    if bandwidth:
        parts.append(tag("text", f"slope: HBM, {bandwidth:.3g} TB/s", x=_LEFT + 6, y=_TOP + 14))

    labelled: list[float] = []
    for kernel, unit, intensity, rate, peak in points:
        left, top, share = x(intensity), y(rate), rate / min(peak, (bandwidth or math.inf) * intensity)
        about = f"{kernel}, {unit}: an estimated {rate:.3g} TOP/s at {intensity:.3g} operations per byte"
        parts.append(tag("circle", tag("title", about), cx=left, cy=top, r=5.5, style=f"fill:{_COLOURS[unit]}"))
        if len(labelled) < _LABELLED and all(abs(top - other) > 14 for other in labelled):
            labelled.append(top)
            side, anchor = (-8, "end") if left > (_LEFT + _RIGHT) / 2 else (8, "start")
            label = f"{kernel[-24:]}: {share:.0%} of its roof"
            parts.append(tag("text", label, x=left + side, y=top + 16, text_anchor=anchor, class_="label"))
    return tag("svg", *parts, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label="The roofline")
