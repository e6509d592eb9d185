"""The host side that the model examples share: random tensors, NumPy building blocks and the comparison."""

import argparse
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from ml_dtypes import bfloat16

Array = np.ndarray
BF16_STEP = 2.0**-7
"""The largest gap between neighbouring BF16 values, relative to them."""


class Comparison(NamedTuple):
    name: str
    actual: Array
    expected: Array
    tolerance: float

    @property
    def error(self) -> float:
        """The largest difference, relative to the largest expected value. A NaN anywhere makes it infinite."""
        assert self.actual.shape == self.expected.shape, f"{self.name}: {self.actual.shape} != {self.expected.shape}"
        expected = wide(self.expected)
        return float(np.nan_to_num(np.abs(wide(self.actual) - expected).max() / np.abs(expected).max(), nan=np.inf))

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance


@dataclass(frozen=True)
class Model:
    """A kernel that takes its tensors and then a config, with the NumPy code that checks it."""

    kernel: Any
    make_tensors: Callable[[Any], SimpleNamespace]
    """The tensors by name, in the order of the kernel's parameters."""
    compare: Callable[[SimpleNamespace, Any], Iterable[Comparison]]
    small: Any
    real: Any

    def check(self, config: Any) -> list[Comparison]:
        tensors = self.make_tensors(config)
        self.kernel(*vars(tensors).values(), config)
        return list(self.compare(tensors, config))

    def main(self, description: str | None) -> int:
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("--real", action="store_true", help="run at the size of the production model")
        comparisons = self.check(self.real if parser.parse_args().real else self.small)
        for each in comparisons:
            verdict = "ok" if each.passed else "WRONG"
            print(f"{each.name:<16} error {each.error:.1e}  tolerance {each.tolerance:.1e}  {verdict}")
        return 0 if all(each.passed for each in comparisons) else 1


class Random:
    def __init__(self) -> None:
        self.generator = np.random.default_rng(0)

    def normal(self, *shape: int, scale: float = 1.0, dtype: Any = bfloat16) -> Array:
        values = np.empty(shape, dtype)
        for block in np.array_split(values, -(-values.size // 2**22)):  # Large weights are never whole in FP32.
            block[...] = self.generator.standard_normal(block.shape, np.float32) * scale
        return values

    def uniform(self, *shape: int, low: float, high: float, dtype: Any = np.float32) -> Array:
        return self.generator.uniform(low, high, shape).astype(dtype)

    def int8(self, *shape: int) -> Array:
        return self.generator.integers(-127, 128, shape, np.int8)

    def int8_scales(self, *shape: int, depth: int = 1, dtype: Any = np.float32) -> Array:
        """Scales that bring a sum of `depth` values from `int8` to about one."""
        unit = 1 / (73 * depth**0.5)
        return self.uniform(*shape, low=0.5 * unit, high=1.5 * unit, dtype=dtype)

    def page_table(self, lengths: Iterable[int], page_size: int, pages: int) -> Array:
        """Scatters each sequence's pages over the cache. Entries past a sequence's end are -1."""
        counts = [-(-length // page_size) for length in lengths]
        table, free = np.full((len(counts), max(counts)), -1, np.int32), iter(self.generator.permutation(pages))
        for row, count in zip(table, counts, strict=True):
            row[:count] = [next(free) for _ in range(count)]
        return table


def unwritten(*shape: int, dtype: Any = bfloat16) -> Array:
    """An output in which a cell that the kernel skips stands out."""
    return np.full(shape, np.iinfo(dtype).min if np.issubdtype(dtype, np.integer) else np.nan, dtype)


def wide(x: Array) -> Array:
    return x.astype(np.float64)


def to_bf16(x: Array) -> Array:
    """Rounds as a kernel's BF16 intermediate does."""
    return wide(x.astype(bfloat16))


def matmul(a: Array, b: Array) -> Array:
    """In FP64, widening a slice of the weights at a time."""
    return np.hstack([wide(a) @ wide(b[:, start : start + 1024]) for start in range(0, b.shape[1], 1024)])


def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def rms_norm(x: Array, gamma: Array, epsilon: float) -> Array:
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon) * wide(gamma)


def quantize_rows(x: Array) -> tuple[Array, Array]:
    scale = np.abs(x).max(-1, keepdims=True) / 127
    return np.rint(x / scale), scale
