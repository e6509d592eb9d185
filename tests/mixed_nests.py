"""Random nests of loops and branches that mix matmuls with vector work on floats, against NumPy.

`python tests/mixed_nests.py FIRST STOP` runs a range of seeds.
"""

import argparse
import random
import sys
from itertools import count
from types import SimpleNamespace

import numpy as np
from tensor_fuzz.checks import defined

import pypto

TARGETS = (
    pypto.Target(cube_cores=1, vector_cores=2),
    pypto.Target(cube_cores=2, vector_cores=4),
    pypto.Target(cube_cores=2, vector_cores=4, vec_bytes=32 * 1024),
    pypto.Target(cube_cores=3, vector_cores=5),
    "a2a3",
    "a5",
)
HEAD = """
def mm(a, b, **turned):
    return pypto.matmul(a, b, pypto.DT_FP32, **turned)

def squash(x):
    return x / (pypto.abs(x) + 1.0)

def kernel(x, w, n, out, last):
"""
# In these, each $ is some value, s a tensor that the loops carry, and i the index of a loop.
VALUES = (
    *("mm($, w)", "mm($, w)", "mm($, w, b_trans=True)", "mm($, w) + mm($, w)"),
    *("mm(mm($, $, b_trans=True) * 0.03, $) * 0.2", "mm($, mm($, $, a_trans=True) * 0.05) * 0.1"),
    *("$ * 0.5 + $", "squash($)", "$ - pypto.amax($, 1, True)", "$ + pypto.sum($, 0, True) * 0.05"),
    *("pypto.maximum($, 0.0)", "x[{i}]", "out[b, {i}]", "last[b]"),
)
WRITES = (
    *("{s}[:] = {s} * 0.5 + $", "{s}[:] = {s} + mm($, w)", "{s}[:] = squash($)", "{s}[:] = mm($, w)"),
    *("out[b, {i}] = $", "out[b, {i} + 1] = $", "out[b, {i}] = out[b, {i}] + mm($, w)", "last[b] = last[b] + $"),
)
CONDITIONS = ("{i} == 0", "{i} % 2 == 1", "n[{i}] > 1", "{i} <= b", "{i} >= n[b] - 1")
RANGES = ("n[b]", "n[b]", "5", "2", "b + 1", "1, n[b]", "n[b], unroll_list=[2, 1]")


class Nest:
    def __init__(self, seed):
        self._random, self._names = random.Random(seed), (f"v{number}" for number in count())
        pick = self._random.choice
        self.rows, self.target, self.source = pick([16, 16, 24, 32, 7]), pick(TARGETS), HEAD
        self._line(0, f"for b in pypto.loop({pick(['5', 'n[0]'])}):")
        self._line(1, f"s0, s1 = pypto.full([{self.rows}, 32], 0.5, pypto.DT_FP32), x[b] * 0.25")
        self._line(1, f"q = {pick(['x[b]', 'squash(x[b])', 'mm(x[b], w)'])}")
        self._loop(1, ["q"], ["b"])
        self._block(1, ["q"], ["b"], self._random.randint(0, 2))
        self._line(1, f"out[b, 7] = {pick(['s0', 'mm(s0, w)'])} + s1")

    def _line(self, depth, text):
        self.source += "    " * (depth + 1) + text + "\n"

    def _filled(self, forms, values, indices):
        pick = self._random.choice
        first, *pieces = pick(forms).format(i=pick(indices), s=pick(["s0", "s1"])).split("$")
        return first + "".join(pick([*values[-3:], *values, "s0", "s1"]) + piece for piece in pieces)

    def _loop(self, depth, values, indices):
        index, value = next(self._names), next(self._names)
        self._line(depth, f"for {index} in pypto.loop({self._random.choice(RANGES)}):")
        self._line(depth + 1, f"{value} = {self._filled(['mm(x[{i}], w)', 'x[{i}] * 0.5'], values, [index])}")
        self._block(depth + 1, [*values, value], [*indices, index], self._random.randint(1, 5))

    def _block(self, depth, values, indices, length):
        for _ in range(length):
            kind = self._random.random()
            if kind < 0.55:
                self._line(depth, f"{(name := next(self._names))} = {self._filled(VALUES, values, indices)}")
                values = [*values, name]
            elif kind < 0.8 or depth > 3:
                self._line(depth, self._filled(WRITES, values, indices))
            elif kind < 0.9 or depth > 2:
                for head in (f"if {self._filled(CONDITIONS, values, indices)}:", "else:")[: self._random.randint(1, 2)]:
                    self._line(depth, head)
                    self._block(depth + 1, values, indices, self._random.randint(1, 3))
            else:
                self._loop(depth, values, indices)
        self._line(depth, self._filled(WRITES[:1] * 2 + WRITES[4:5], values[-1:], indices[-1:]))


class Snapshots(np.ndarray):
    """Indexing copies, as a view in a kernel keeps the values that it saw."""

    def __getitem__(self, index):
        return np.asarray(self)[index].copy()

    def __setitem__(self, index, values):
        np.asarray(self)[index] = values


NUMPY = SimpleNamespace(
    DT_FP32=None,
    loop=lambda *bounds, **hints: range(*bounds),
    full=lambda shape, value, dtype: np.full(shape, value),
    matmul=lambda a, b, dtype, a_trans=False, b_trans=False: (a.T if a_trans else a) @ (b.T if b_trans else b),
    amax=lambda x, axis, keep: x.max(axis, keepdims=keep),
    sum=lambda x, axis, keep: x.sum(axis, keepdims=keep),
    maximum=np.maximum,
    abs=np.abs,
)


def check(seed):
    """Gives whether the program's values stayed small enough to compare."""
    nest, generator = Nest(seed), np.random.default_rng(seed)
    shapes = (7, nest.rows, 32), (32, 32), (5, 8, nest.rows, 32), (5, nest.rows, 32)
    x, w, out, last = (generator.standard_normal(shape, np.float32) for shape in shapes)
    arguments = [x, w * 0.12, np.array([5, 0, 6, 1, 3, 2, 4], np.int32), out, last]
    expected = [a if a.dtype.kind == "i" else a.astype(float).view(Snapshots) for a in arguments]
    with np.errstate(all="ignore"):
        defined(nest.source, NUMPY)(*expected)
    if not all(np.abs(np.asarray(array)).max() < 1e5 for array in expected):
        return False
    pypto.compile(defined(nest.source, pypto), *arguments, target=nest.target)(*arguments)
    for actual, wanted in zip(arguments[3:], map(np.asarray, expected[3:]), strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=2e-3, atol=2e-3 * np.abs(wanted).mean(), err_msg=nest.source)
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("stop", type=int)
    options, failures = parser.parse_args(), 0
    for seed in range(options.first, options.stop):
        try:
            print(seed, "passed" if check(seed) else "grew too large", flush=True)
        except Exception as error:
            print(seed, f"FAILED: {type(error).__name__}: {error}", flush=True)
            failures += 1
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
