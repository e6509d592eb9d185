"""The form of the operators' cases, which drive both their tests and `benchmarks/operators.py`.

`cases/X.py` is for the operator `X`, and defines:

- `reference(**arguments)`: plain NumPy, on floats widened to FP64. It returns one array or a tuple of them.
- `CORRECTNESS` and `BENCHMARKS`, lists of `Case`, and `ERRORS`, a list of `Refusal`.
- Optionally `GATE`, the keywords for `pypto.debug.compare`, and `work(**arguments)`, which returns a `Work`.
"""

import zlib
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np

from pypto.dialects.elements import numpy_dtype
from pypto.frontend.dtypes import ELEMENTS

F16, BF16, F32, I8, I32 = np.float16, ml_dtypes.bfloat16, np.float32, np.int8, np.int32
EXACT = {"atol": 0, "rtol": 0}


class Data(NamedTuple):
    """A tensor that is made on use. The benchmark leaves it unfilled, so give lengths and tables as plain arrays."""

    shape: tuple[int, ...]
    dtype: type
    fill: Callable
    """Takes a `np.random.Generator` and the shape."""


def normal(*shape, dtype=F32, scale=1.0, mean=0.0):
    return Data(shape, dtype, lambda rng, shape: rng.standard_normal(shape, F32) * scale + mean)


def uniform(*shape, dtype=F32, low=0.0, high=1.0):
    return Data(shape, dtype, lambda rng, shape: rng.uniform(low, high, shape))


def integers(*shape, dtype=I8, low=-128, high=128):
    return Data(shape, dtype, lambda rng, shape: rng.integers(low, high, shape, dtype))


class Case:
    """Named arguments. The other keywords are the operator's.

    `gate` replaces the file's `GATE`; a list has one for each output. `slow` keeps the case out of the default run.
    In the benchmark, `length` is the sequence length that buckets it, and `goal` the share of its roofline to reach.
    """

    def __init__(self, name, /, *, gate=None, slow=False, length=None, goal=None, **arguments):
        self.name, self.gate, self.slow, self.length, self.goal = name, gate, slow, length, goal
        self._arguments = arguments

    def arguments(self, seed=0, filled=True):
        def made(name, data):
            if not filled:
                return np.zeros(data.shape, data.dtype)
            rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
            return np.asarray(data.fill(rng, data.shape)).astype(data.dtype, order="C")

        return {name: made(name, v) if isinstance(v, Data) else v for name, v in self._arguments.items()}


class Refusal(Case):
    """Arguments that must raise `error`, with a message that matches the pattern."""

    def __init__(self, name, error, pattern, /, **arguments):
        super().__init__(name, **arguments)
        self.error, self.pattern = error, pattern


class Work(NamedTuple):
    """The least that an operator must do."""

    flops: float = 0
    """On the cube: two for each multiply-add that is not masked."""
    bytes: float | None = None
    """To and from GM. By default, each input and output once."""
    dtype: type = F16
    """What the cube multiplies, which decides its peak."""


def files():
    """The module of cases of each operator, by the operator's name."""
    names = sorted(path.stem for path in (Path(__file__).parent / "cases").glob("[!_]*.py"))
    return {name: import_module(f"cases.{name}") for name in names}


def widened(arguments):
    def is_float(value):
        return isinstance(value, np.ndarray) and value.dtype.kind not in "biu"

    return {name: value.astype(np.float64) if is_float(value) else value for name, value in arguments.items()}


def outputs_for(operator, arguments, make):
    """An array for each output, from `make(shape, dtype)`."""
    return tuple(make(one.shape, numpy_dtype(ELEMENTS[one.dtype])) for one in operator.outputs(**arguments).values())
