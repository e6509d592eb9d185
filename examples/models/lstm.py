"""An LSTM cell with a normalised cell state, as in speculative decoders, stepped over each sequence's tokens."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import SimpleNamespace

import harness
import numpy as np
from harness import BF16_STEP, Comparison, Model, Random, to_bf16, unwritten, wide
from layers import rms_norm

import pypto
from pypto import DT_BF16, DT_FP32, DYNAMIC, STATIC, Tensor


@dataclass
class Config:
    batch: int = 4
    steps: int = 2
    inputs: int = 7168
    hidden: int = 7168
    epsilon: float = 1e-6
    unroll_list: tuple[int, ...] = (4, 2, 1)


SMALL = Config(batch=5, steps=3, inputs=72, hidden=40, unroll_list=(4, 1))


def cell(gates: Tensor, memory: Tensor, gamma: Tensor, c: Config) -> tuple[Tensor, Tensor]:
    """The next hidden state and memory."""
    rows = gates.shape[0]
    pypto.set_vec_tile_shapes(1, c.hidden)
    admit, forget, candidate, emit = [pypto.view(gates, [rows, c.hidden], [0, n * c.hidden]) for n in range(4)]
    memory = pypto.sigmoid(forget) * memory + pypto.sigmoid(admit) * pypto.tanh(candidate)
    hidden = pypto.sigmoid(emit) * pypto.tanh(rms_norm(memory, gamma, c.epsilon))
    return pypto.cast(hidden, DT_BF16), memory


@pypto.frontend.jit(runtime_options={"device_sched_mode": 1})
def lstm(
    x: Tensor[[DYNAMIC, DYNAMIC, STATIC], DT_BF16],
    first_hidden: Tensor[[DYNAMIC, STATIC], DT_BF16],
    first_memory: Tensor[[DYNAMIC, STATIC], DT_FP32],
    w_input: Tensor[[STATIC, STATIC], DT_BF16],
    w_hidden: Tensor[[STATIC, STATIC], DT_BF16],
    bias: Tensor[[1, STATIC], DT_FP32],
    gamma: Tensor[[STATIC], DT_BF16],
    out: Tensor[[DYNAMIC, DYNAMIC, STATIC], DT_BF16],
    last_memory: Tensor[[DYNAMIC, STATIC], DT_FP32],
    c: Config,
) -> None:
    steps, batch, _ = x.shape
    pypto.set_cube_tile_shapes([16, 16], [128, 512], [256, 256])
    for first, count in pypto.loop_unroll(batch, name="sequences", idx_name="b", unroll_list=c.unroll_list):
        hidden, memory = first_hidden[first : first + count], first_memory[first : first + count]
        for step in pypto.loop(steps, name="steps", idx_name="t"):
            from_input = pypto.matmul(
                x[step, first : first + count], w_input, DT_FP32, extend_params={"bias_tensor": bias}
            )
            from_hidden = pypto.matmul(hidden, w_hidden, DT_FP32)
            pypto.set_vec_tile_shapes(count, 2048)
            hidden, memory = cell(from_input + from_hidden, memory, gamma, c)
            out[step, first:] = hidden
        pypto.set_vec_tile_shapes(1, c.hidden)
        last_memory[first:] = memory


def make_tensors(c: Config) -> SimpleNamespace:
    random = Random()
    return SimpleNamespace(
        x=random.normal(c.steps, c.batch, c.inputs),
        first_hidden=random.normal(c.batch, c.hidden),
        first_memory=random.normal(c.batch, c.hidden, dtype=np.float32),
        w_input=random.normal(c.inputs, 4 * c.hidden, scale=c.inputs**-0.5),
        w_hidden=random.normal(c.hidden, 4 * c.hidden, scale=c.hidden**-0.5),
        bias=random.normal(1, 4 * c.hidden, dtype=np.float32),
        gamma=random.normal(c.hidden),
        out=unwritten(c.steps, c.batch, c.hidden),
        last_memory=unwritten(c.batch, c.hidden, dtype=np.float32),
    )


def compare(t: SimpleNamespace, c: Config) -> Iterator[Comparison]:
    hidden, memory, out = t.first_hidden, wide(t.first_memory), np.empty(t.out.shape)
    for step, x in enumerate(t.x):
        gates = harness.matmul(x, t.w_input) + t.bias + harness.matmul(hidden, t.w_hidden)
        admit, forget, candidate, emit = np.hsplit(gates, 4)
        memory = harness.sigmoid(forget) * memory + harness.sigmoid(admit) * np.tanh(candidate)
        hidden = out[step] = to_bf16(harness.sigmoid(emit) * np.tanh(harness.rms_norm(memory, t.gamma, c.epsilon)))
    yield Comparison("out", t.out, out, BF16_STEP)
    yield Comparison("last_memory", t.last_memory, memory, 1e-3)


MODEL = Model(lstm, make_tensors, compare, small=SMALL, real=Config())

if __name__ == "__main__":
    sys.exit(MODEL.main(__doc__))
