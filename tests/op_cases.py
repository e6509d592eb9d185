"""Runs tables of operations through the public API, many to a kernel, on each kind of shape.

By default each dtype meets some of the layouts, in rotation. With `PYPTO_EXHAUSTIVE=1` it meets them all.
"""

import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from tensor_ops import any_values, assert_within, edge_values, is_float

import pypto
from pypto.dialects.elements import element_of
from pypto.frontend.dtypes import DTYPES


class Layout(NamedTuple):
    name: str
    shape: tuple[int, ...]
    valid: tuple[int, ...] | None = None
    tile: tuple[int, ...] = ()
    dynamic: bool = False

    @property
    def box(self):
        return tuple(map(slice, self.valid or self.shape))


LAYOUTS = [
    Layout("aligned", (16, 64)),
    Layout("ragged", (3, 5, 37), tile=(1, 2, 32)),
    Layout("column", (7, 1)),
    Layout("partly-valid", (2, 3, 8, 24), valid=(2, 2, 5, 17)),
    Layout("dynamic", (301,), dynamic=True),
    Layout("one-cell", (1, 1, 1)),
]


class Case(NamedTuple):
    """`kernel` gets tensors and `reference` their valid cells, with floats as doubles."""

    kernel: Callable
    reference: Callable
    ulp: int = 0
    """The error allowed in f32. Narrower floats are allowed 1 unless it is 0."""


def dtypes_and_layouts(dtypes, each=1):
    count = len(LAYOUTS) if os.environ.get("PYPTO_EXHAUSTIVE") else each
    pairs = [(dtype, LAYOUTS[(n * count + i) % len(LAYOUTS)]) for n, dtype in enumerate(dtypes) for i in range(count)]
    return pytest.mark.parametrize(("dtype", "layout"), pairs, ids=[f"{d}-{layout.name}" for d, layout in pairs])


def api_dtype(dtype):
    return DTYPES[element_of(np.dtype(dtype))]


def sample(dtype, shape, seed):
    """Edge values, values of any size and small ones, shuffled."""
    rng, count = np.random.default_rng(seed), int(np.prod(shape))
    small = rng.uniform(-3, 3, count) if is_float(dtype) else rng.integers(-9, 10, count)
    pools = rng.choice(edge_values(dtype), count), any_values(dtype, count, seed), small.astype(dtype)
    return np.choose(rng.integers(0, 3, count), pools).astype(dtype).reshape(shape)


def check_cases(cases, layout, *inputs):
    """Each result must fill the corner of an output that is one larger on each axis, and leave the rest alone."""
    with np.errstate(all="ignore"):
        # The product quiets a signalling NaN, which the C library's hypot and pow treat as a case apart.
        exact = [x[layout.box].astype(float) * 1 if is_float(x.dtype) else x[layout.box] for x in inputs]
        results = [case.reference(*exact) for case in cases.values()]
        results = [x.astype(inputs[0].dtype) if x.dtype == float else x for x in results]
    outputs = [np.ones([extent + 1 for extent in x.shape], x.dtype) for x in results]
    annotation = pypto.Tensor([pypto.DYNAMIC, ...]) if layout.dynamic else pypto.Tensor()

    @pypto.jit
    def kernel(*parameters: annotation):
        if layout.tile:
            pypto.set_vec_tile_shapes(*layout.tile, 32)
        tensors = parameters[: len(inputs)]
        if layout.valid:
            tensors = [pypto.view(x, layout.shape, [0] * x.dim, valid_shape=layout.valid) for x in tensors]
        for case, out in zip(cases.values(), parameters[len(inputs) :], strict=True):
            pypto.assemble(case.kernel(*tensors), [0] * out.dim, out)

    kernel(*inputs, *outputs)
    for (name, case), result, output in zip(cases.items(), results, outputs, strict=True):
        expected = np.pad(result, [(0, 1)] * result.ndim, constant_values=result.dtype.type(1))
        assert_within(case.ulp if output.itemsize == 4 else min(case.ulp, 1), output, expected, label=name)
