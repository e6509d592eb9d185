"""Random kernels give the same results with run-time control flow as when Python itself unrolls them."""

import linecache
import random

import numpy as np
import pytest
from jit_support import ANY, blank, close, count

import pypto
from pypto.interpreter.tensor import evaluate

REBOUND, OVERWRITTEN, SCALARS = ("a", "b"), ("p", "q"), ("m", "n")
PROLOGUE = """
def kernel(x: ANY, data, out: ANY):
    a, b, p, q = x[0:4] * 1, pypto.ones(4, 8, dtype=x.dtype), x[4:8] + 1, pypto.tensor([4, 8], x.dtype)
    q[0:, :] = x[2:6]
    m, n = 0, data[0]
"""
EPILOGUE = "    out[0], out[1], out[2], out[3], out[4] = a, b, p, q, pypto.full([4, 8], m * 100 + n, x.dtype)\n"


class Source:
    def __init__(self, seed):
        self.rng, self.indices = random.Random(seed), []
        self.text = PROLOGUE + "".join(f"    {line}\n" for line in self.block(3, 4)) + EPILOGUE

    def scalar(self):
        pick = self.rng.choice
        atom = pick([*SCALARS, *self.indices, *self.indices, f"data[{pick(range(4))}]", str(pick(range(4)))])
        return pick([atom, atom, f"({atom} + {pick(SCALARS)}) % 5", f"min({atom}, 2)"])

    def condition(self):
        test = f"{self.scalar()} {self.rng.choice(['<', '==', '>=', '!='])} {self.scalar()}"
        return self.rng.choice([test, test, f"not {test}", f"{test} and m < 3", f"n == 1 or {test}"])

    def tensor(self):
        pick = self.rng.choice
        first, second = (pick(REBOUND + OVERWRITTEN) for _ in range(2))
        window = f"pypto.view(x, [4, 8], [{self.scalar()} * 2, 0]"
        return pick(
            [
                f"{first} + {second}",
                f"{first} - {self.scalar()}",
                f"pypto.clone({first})",
                f"pypto.fillpad({first}, value=3)",
                f"{first} - pypto.sum({second}, 0, True)",
                f"pypto.reshape(pypto.reshape(pypto.fillpad({first}), [8, 4], inplace=True) * 2, [4, 8])",
                f"{window})",
                f"{window}, valid_shape=[{self.scalar()}, 8]) + {first}",
            ]
        )

    def block(self, depth, length):
        return [line for _ in range(self.rng.randint(1, length)) for line in self.statement(depth)]

    def indented(self, depth):
        return [f"    {line}" for line in self.block(depth - 1, 3)]

    def statement(self, depth):
        pick, roll = self.rng.choice, self.rng.random()
        if depth and roll < 0.3:
            header = f"for i{depth} in loop({self.scalar()}):"
            self.indices.append(f"i{depth}")
            body = self.indented(depth)
            self.indices.pop()
            return [header, *body]
        if depth and roll < 0.5:
            lines = [f"if {self.condition()}:", *self.indented(depth)]
            return lines + pick([[], ["else:", *self.indented(depth)]])
        if self.indices and roll > 0.95:
            return [f"if {self.condition()}: {pick(['break', 'continue'])}"]
        return [
            pick(
                [
                    f"{pick(REBOUND)} = {self.tensor()}",
                    f"{pick(OVERWRITTEN)}[:] = {self.tensor()}",
                    f"{pick(OVERWRITTEN)}[{self.scalar()}:, :] = {self.tensor()}",
                    f"{pick(SCALARS)} = ({self.scalar()} + 1) % 5",
                    "a, b, m, n = b, a, n, m",
                    f"out[5, {self.scalar()}:] = {self.tensor()}",
                ]
            )
        ]


def kernel_from(text, loop, name, monkeypatch):
    monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(True), name))
    namespace = {"pypto": pypto, "ANY": ANY, "loop": loop}
    exec(compile(text, name, "exec"), namespace)
    return pypto.jit(namespace["kernel"])


def compare(seed, monkeypatch, lowered):
    text = Source(seed).text
    rolled = kernel_from(text.replace("data,", "data: ANY,", 1), pypto.loop, f"<rolled {seed}>", monkeypatch)
    unrolled = kernel_from(text, range, f"<unrolled {seed}>", monkeypatch)
    x = count(8, 8, dtype=np.int32) % 7
    module = rolled.trace(x, np.zeros(4, np.int32), blank(6, 4, 8, dtype=np.int32))
    module.verify()
    for data in np.random.default_rng(seed).integers(0, 5, (3, 4), np.int32):
        actual, expected = (blank(6, 4, 8, dtype=np.int32) for _ in range(2))
        evaluate(unrolled.trace(x, data.tolist(), expected), [x, expected])
        if lowered:
            rolled(x, data, actual)
        else:
            evaluate(module, [x, data, actual])
        close(actual, expected)


@pytest.mark.parametrize("seed", range(40))
def test_random_control_flow(seed, monkeypatch):
    compare(seed, monkeypatch, lowered=seed % 8 == 0)
