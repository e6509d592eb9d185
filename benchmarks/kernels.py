"""The plain kernels that several benchmarks measure. None sets a tile shape."""

import pypto


@pypto.jit
def add(x: pypto.Tensor, y: pypto.Tensor, out: pypto.Tensor) -> None:
    out[:] = x + y


@pypto.jit
def softmax(x: pypto.Tensor, out: pypto.Tensor) -> None:
    out[:] = pypto.softmax(x, -1)


@pypto.jit
def matmul(a: pypto.Tensor, b: pypto.Tensor, out: pypto.Tensor) -> None:
    out[:] = pypto.matmul(a, b, out.dtype)
