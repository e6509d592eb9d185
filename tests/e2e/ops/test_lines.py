"""Reductions, scans and sorts."""

import numpy as np
import pytest
from op_cases import Case, Layout, check_cases, dtypes_and_layouts, sample
from tensor_ops import FLOATS, INTEGERS, is_float

import pypto


def ends(layout):
    return sorted({0, len(layout.shape) - 1})


def reduction(name, reference, axis):
    return Case(lambda a, b: getattr(pypto, name)(a, axis, True), lambda a, b: reference(a, axis))


def accumulation(name, axis):
    """On the second input, whose sums and products are exact in f32 in any order."""
    if name.startswith("cum"):
        return Case(
            lambda a, b: getattr(pypto, name)(b, axis),
            lambda a, b: getattr(np, name)(b if is_float(b.dtype) else b.astype(np.int64), axis),
        )
    return Case(
        lambda a, b: getattr(pypto, name)(b, axis, True),
        lambda a, b: getattr(np, name)(b, axis, b.dtype, keepdims=True),
    )


def descending(x):
    """The stable order with NaN first."""
    return (x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1]).astype(np.int32)


def ascending(x):
    return np.argsort(x, kind="stable").astype(np.int32)


def best(k, largest):
    order = descending if largest else ascending
    return {
        f"top {k} {largest}": Case(lambda a: pypto.topk(a, k, -1, largest)[1], lambda a: order(a)[..., :k]),
        f"top {k} {largest} values": Case(
            lambda a: pypto.topk(a, k, -1, largest)[0], lambda a: np.take_along_axis(a, order(a)[..., :k], -1)
        ),
    }


@dtypes_and_layouts(FLOATS + INTEGERS)
def test_reductions_and_scans(dtype, layout):
    cases = {}
    for axis in ends(layout):
        for name in ("amax", "amin"):
            cases[name, axis] = reduction(
                name, lambda x, axis, name=name: getattr(np, name)(x, axis, keepdims=True), axis
            )
        for name in ("argmax", "argmin"):
            cases[name, axis] = reduction(
                name, lambda x, axis, name=name: getattr(np, name)(x, axis, keepdims=True).astype(np.int32), axis
            )
        cases |= {(name, axis): accumulation(name, axis) for name in ("sum", "prod")}
    cases |= {"cumsum": accumulation("cumsum", -1), "cumprod": accumulation("cumprod", 0)}
    a, b = sample(dtype, layout.shape, 1), sample(dtype, layout.shape, 2)
    if is_float(dtype):
        # The extremum of 0 and -0 may be either.
        a[a == 0], b = 0, np.random.default_rng(0).choice([-1, 1, 0.5, 2], layout.shape).astype(dtype)
    check_cases(cases, layout, a, b)


@dtypes_and_layouts(FLOATS, each=2)
def test_softmax(dtype, layout):
    def softmax(axis):
        return Case(lambda x: pypto.softmax(x, axis), lambda x: np.exp(x) / np.exp(x).sum(axis, keepdims=True), 8)

    x = np.random.default_rng(0).integers(8 * 100, 8 * 108, layout.shape) / 8
    check_cases({axis: softmax(axis) for axis in range(len(layout.shape))}, layout, x.astype(dtype))


@dtypes_and_layouts(FLOATS + INTEGERS)
def test_sorts(dtype, layout):
    cases = best(min(5, layout.shape[-1]), True) | {"argsort": Case(pypto.argsort, ascending)}
    check_cases(cases, layout, sample(dtype, layout.shape, 1))


@pytest.mark.parametrize(
    ("layout", "k"),
    [
        (Layout("many short lines", (700, 100)), 8),
        (Layout("the longest on chip", (2, 4096)), 4096),
        (Layout("a tournament", (2, 40_000), valid=(2, 33_333)), 2048),
        (Layout("a whole long line", (1, 9001)), 9001),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_sorts_of_every_size(layout, k):
    check_cases(best(k, largest=True), layout, sample(FLOATS[0], layout.shape, 1))
