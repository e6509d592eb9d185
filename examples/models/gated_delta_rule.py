"""The linear attention of Qwen3-Next on packed sequences: a token-by-token recurrence, done in chunks by matmuls."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
from harness import BF16_STEP, Comparison, Model, Random, unwritten, wide

import pypto
from pypto import DT_BF16, DT_FP32, DT_INT32, DYNAMIC, SymbolicScalar, Tensor


@dataclass
class Config:
    lengths: tuple[int, ...] = (2048, 1024, 1000, 24)
    key_heads: int = 16
    value_heads: int = 32
    dim: int = 128
    chunk: int = 128
    epsilon: float = 1e-6


SMALL = Config(lengths=(37, 0, 16, 1), key_heads=1, value_heads=2, dim=24, chunk=16)


def read_chunk(x: Tensor, start: SymbolicScalar, live: SymbolicScalar, head: SymbolicScalar, c: Config) -> Tensor:
    """One head's rows of [tokens, heads, width] in FP32. Rows past the sequence's end are zero, and so do nothing."""
    width = x.shape[2]
    rows = pypto.view(x, [c.chunk, 1, width], [start, head, 0], valid_shape=[live, 1, width])
    rows = pypto.reshape(rows, [c.chunk, width], valid_shape=[live, width])
    return pypto.fillpad(pypto.cast(rows, DT_FP32), "constant", 0.0)


def l2_normalize(x: Tensor, epsilon: float) -> Tensor:
    return x / pypto.sqrt((x * x).sum(-1, keepdim=True) + epsilon)


def invert(lower: Tensor, identity: Tensor) -> Tensor:
    """The inverse of I + L for a strictly lower triangular L, as (I - L)(I + L^2)(I + L^4)..."""
    inverse, power, order = identity - lower, lower, 2
    while order < lower.shape[0]:
        power = power @ power
        inverse = inverse + inverse @ power
        order *= 2
    return inverse


@pypto.frontend.jit(runtime_options={"stitch_function_max_num": 128})
def gated_delta_rule(
    query: Tensor[[DYNAMIC, ...], DT_BF16],
    key: Tensor[[DYNAMIC, ...], DT_BF16],
    value: Tensor[[DYNAMIC, ...], DT_BF16],
    beta: Tensor[[DYNAMIC, ...], DT_FP32],
    log_gate: Tensor[[DYNAMIC, ...], DT_FP32],
    identity: Tensor[[], DT_FP32],
    causal: Tensor[[], DT_FP32],
    starts: Tensor[[DYNAMIC], DT_INT32],
    first_state: Tensor[[DYNAMIC, ...], DT_FP32],
    out: Tensor[[DYNAMIC, ...], DT_BF16],
    last_state: Tensor[[DYNAMIC, ...], DT_FP32],
    c: Config,
) -> None:
    beta_3d = pypto.reshape(beta, [*beta.shape, 1], inplace=True)
    log_gate_3d = pypto.reshape(log_gate, [*log_gate.shape, 1], inplace=True)
    pypto.set_cube_tile_shapes([128, 128], [128, 128], [128, 128])

    for b in pypto.loop(first_state.shape[0], name="sequences", idx_name="b"):
        stop = starts[b + 1]
        for head in pypto.loop(c.value_heads, name="heads", idx_name="h"):
            key_head = head // (c.value_heads // c.key_heads)
            pypto.set_vec_tile_shapes(64, 128)
            state = first_state[b, head]
            for start in pypto.loop(starts[b], stop, c.chunk, name="chunks", idx_name="s", unroll_list=[16, 1]):
                live = (stop - start).min(c.chunk)
                q = l2_normalize(read_chunk(query, start, live, key_head, c), c.epsilon) * c.dim**-0.5
                k = l2_normalize(read_chunk(key, start, live, key_head, c), c.epsilon)
                v, strength = read_chunk(value, start, live, head, c), read_chunk(beta_3d, start, live, head, c)

                log_decay = pypto.matmul(causal, read_chunk(log_gate_3d, start, live, head, c), DT_FP32)
                decay_between = ((log_decay - log_decay.transpose(0, 1)) * causal).exp() * causal
                decay, last = log_decay.exp(), log_decay[c.chunk - 1 :, :]

                overlap = pypto.matmul(k * strength, k, DT_FP32, b_trans=True) * decay_between * (causal - identity)
                update = invert(overlap, identity) @ ((v - (k * decay) @ state) * strength)
                within = pypto.matmul(q, k, DT_FP32, b_trans=True) * decay_between
                mixed = pypto.cast((q * decay) @ state + within @ update, DT_BF16)
                learned = pypto.matmul(k * (last - log_decay).exp(), update, DT_FP32, a_trans=True)
                state = state * last.exp() + learned

                pypto.set_vec_tile_shapes(64, 1, 128)
                mixed = pypto.reshape(mixed, [c.chunk, 1, c.dim], valid_shape=[live, 1, c.dim])
                pypto.assemble(mixed, [start, head, 0], out)
            last_state[b, head] = state


def make_tensors(c: Config) -> SimpleNamespace:
    random, tokens, state_shape = Random(), sum(c.lengths), (len(c.lengths), c.value_heads, c.dim, c.dim)
    return SimpleNamespace(
        query=random.normal(tokens, c.key_heads, c.dim),
        key=random.normal(tokens, c.key_heads, c.dim),
        value=random.normal(tokens, c.value_heads, c.dim),
        beta=random.uniform(tokens, c.value_heads, low=0, high=1),
        log_gate=random.uniform(tokens, c.value_heads, low=-0.1, high=0),
        identity=np.eye(c.chunk, dtype=np.float32),
        causal=np.tri(c.chunk, dtype=np.float32),
        starts=np.cumsum([0, *c.lengths], dtype=np.int32),
        first_state=random.normal(*state_shape, dtype=np.float32),
        out=unwritten(tokens, c.value_heads, c.dim),
        last_state=unwritten(*state_shape, dtype=np.float32),
    )


def compare(t: SimpleNamespace, c: Config) -> Iterator[Comparison]:
    states, out = wide(t.first_state), np.empty(t.out.shape)
    for state, start, stop in zip(states, t.starts[:-1], t.starts[1:], strict=True):
        for token in range(start, stop):
            q, k = (wide(x[token, :, None]).repeat(c.value_heads // c.key_heads, 0) for x in (t.query, t.key))
            q, k = (x / np.sqrt((x * x).sum(-1, keepdims=True) + c.epsilon) for x in (q, k))
            state *= np.exp(wide(t.log_gate[token, :, None, None]))
            state += k.mT * (t.beta[token, :, None, None] * (wide(t.value[token, :, None]) - k @ state))
            out[token] = (q @ state)[:, 0] * c.dim**-0.5
    yield Comparison("out", t.out, out, BF16_STEP)
    yield Comparison("last_state", t.last_state, states, 1e-5)


MODEL = Model(gated_delta_rule, make_tensors, compare, small=SMALL, real=Config())

if __name__ == "__main__":
    sys.exit(MODEL.main(__doc__))
