"""Runs small kernels through the whole compiler and compares them with NumPy."""

import numpy as np

import pypto
from pypto.interpreter.tensor import evaluate

F32, F16, BF16 = pypto.DT_FP32, pypto.DT_FP16, pypto.DT_BF16
I8, I32, I64 = pypto.DT_INT8, pypto.DT_INT32, pypto.DT_INT64
ANY = pypto.Tensor()
ROWS = pypto.Tensor([pypto.DYNAMIC, ...])
UNTOUCHED = -77


def randn(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def count(*shape, dtype=np.float32):
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


def ints(*values, dtype=np.int32):
    return np.array(values, dtype)


def blank(*shape, dtype=np.float32):
    return np.full(shape, UNTOUCHED).astype(dtype)


def padded(values, *shape):
    """What a blank array of `shape` holds once `values` are written to its leading box."""
    result = blank(*shape, dtype=values.dtype)
    result[tuple(map(slice, values.shape))] = values
    return result


def close(actual, expected, tol=1e-5):
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    if actual.dtype.kind in "iub":
        np.testing.assert_array_equal(actual, expected)
    else:
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol=tol, atol=tol, equal_nan=False)


def kernel_of(function, results, annotation=ANY):
    """A kernel that returns what `function` makes of its tensors."""

    @pypto.jit
    def kernel(*inputs: annotation) -> (ANY,) * results:
        return function(*inputs)

    return kernel


def check(function, inputs, expected, tol=1e-5, annotation=ANY):
    """The results must have the expected values and dtypes, both before and after lowering."""
    expected = expected if isinstance(expected, tuple) else (expected,)
    kernel = kernel_of(function, len(expected), annotation)
    for run in (lambda arrays: evaluate(kernel.trace(*arrays), arrays), lambda arrays: kernel(*arrays)):
        for actual, wanted in zip(run([array.copy() for array in inputs]), expected, strict=True):
            assert actual.dtype == (np.float32 if wanted.dtype == np.float64 else wanted.dtype)
            close(actual, wanted, tol)


def check_writes(function, inputs, expected, tol=1e-5):
    """`function` takes the inputs and then a blank output, which it must leave as `expected`."""
    kernel = function if isinstance(function, pypto.frontend.Kernel) else pypto.jit(function)
    expected = np.asarray(expected)
    for run in (lambda arrays: evaluate(kernel.trace(*arrays), arrays), lambda arrays: kernel(*arrays)):
        out = blank(*expected.shape, dtype=np.float32 if expected.dtype == np.float64 else expected.dtype)
        run([*(array.copy() for array in inputs), out])
        close(out, expected, tol)


def observe(function, *inputs, annotation=ANY):
    """What `function` returns while it is traced. Nothing is lowered."""
    seen = []

    def body(*tensors):
        seen.append(function(*tensors))
        return pypto.zeros(1)

    kernel_of(body, 1, annotation).trace(*inputs)
    return seen[-1]
