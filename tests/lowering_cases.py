"""Kernels that write one f32 output, each kept with its inputs and what NumPy makes of them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import pypto


def softmax_of(x, axis):
    grown = np.exp(x - x.max(axis, keepdims=True))
    return grown / grown.sum(axis, keepdims=True)


class Case(NamedTuple):
    kernel: Callable
    reference: Callable
    inputs: list
    tolerance: float

    def arguments(self):
        return [*self.inputs, np.full(self.expected().shape, np.nan, np.float32)]

    def expected(self):
        return self.reference(*(x.astype(np.float64) if x.dtype.kind == "f" else x for x in self.inputs))

    def check(self, compiled):
        arguments = self.arguments()
        compiled(*arguments)
        np.testing.assert_allclose(arguments[-1], self.expected(), rtol=self.tolerance, atol=self.tolerance)


class Catalogue(dict):
    """Cases by the names of their kernels. Calling it gives a decorator that adds one."""

    def __init__(self, tolerance):
        self.tolerance = tolerance

    def __call__(self, reference, *inputs):
        def add(kernel):
            self[kernel.__name__] = Case(pypto.jit(kernel), reference, list(inputs), self.tolerance)
            return self[kernel.__name__]

        return add
