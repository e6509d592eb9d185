"""The one chunked recurrence: `S = gate * S + k.T @ u` and `o = q @ S`, for a chunk of tokens at a time."""

from __future__ import annotations

from dataclasses import dataclass

import pypto
from pypto import DT_FP32, Tensor
from pypto.ops.linear_attention.decay import Decay, widened
from pypto.ops.linear_attention.triangles import Triangles
from pypto.ops.sequences import Index


@dataclass(frozen=True)
class Chunk:
    """Some tokens of one head, in `[batch, tokens, heads, ...]` tensors, of which some may have fewer heads."""

    batch: Index
    head: Index
    heads: int
    start: Index
    count: Index
    size: int

    def read(self, x: Tensor) -> Tensor:
        x = x if len(x.shape) == 4 else pypto.unsqueeze(x, 3)
        line, width = x[self.batch, :, self.head // (self.heads // x.shape[2])], x.shape[3]
        return pypto.view(line, [self.size, width], [self.start, 0], [self.count, width])

    def write(self, rows: Tensor, out: Tensor) -> None:
        rows = pypto.view(pypto.cast(rows, out.dtype), valid_shape=[self.count, rows.shape[1]])
        out[self.batch, self.start :, self.head] = rows


@dataclass(frozen=True)
class Recurrence:
    q: Tensor
    k: Tensor
    v: Tensor
    log_gates: Tensor
    scale: float
    chunk: int
    starts: Tensor | None
    beta: Tensor | None = None
    """Makes it a delta rule, which writes `u = beta * (v - k @ S)`. Otherwise `u = v`."""
    bonus: Tensor | None = None
    """Makes a token read the state before it changes it, and see its own key weighted by this."""

    def run(self, out: Tensor, initial_state: Tensor | None, final_state: Tensor | None) -> None:
        triangles = Triangles.of(self.chunk)
        sequences = self.v.shape[0] if self.starts is None else self.starts.shape[0] - 1
        _, tokens, heads, width = self.v.shape
        if not sequences * heads * width:
            return
        for task in pypto.loop(sequences * heads, parallel=True):
            sequence, head = task // heads, task % heads
            first, stop = (0, tokens) if self.starts is None else (self.starts[sequence], self.starts[sequence + 1])
            state = pypto.zeros(self.k.shape[3], width) if initial_state is None else initial_state[sequence, head]
            for start in pypto.loop(first, stop, self.chunk):
                batch = sequence if self.starts is None else 0
                chunk = Chunk(batch, head, heads, start, min(self.chunk, stop - start), self.chunk)
                rows, state = self._advance(state, chunk, triangles)
                chunk.write(rows, out)
            if final_state is not None:
                final_state[sequence, head] = state

    def _advance(self, state: Tensor, chunk: Chunk, triangles: Triangles) -> tuple[Tensor, Tensor]:
        """A chunk's output, and the state after it."""
        readers, keys = chunk.read(self.q), chunk.read(self.k)
        q, k, written = widened(readers), widened(keys), widened(chunk.read(self.v))
        decay = Decay.of(widened(chunk.read(self.log_gates)), triangles, reads_first=self.bonus is not None)
        if self.beta is not None:
            # What a token writes depends on what the earlier ones wrote, which is a triangular system.
            # Solving it for both terms leaves one product that has to wait for the state.
            beta = widened(chunk.read(self.beta))
            solver = triangles.inverse(beta * decay.pairs(keys, keys))
            written = solver @ (beta * written) - solver @ (beta * decay.to_read * k) @ state
        own = pypto.sum(q * k if self.bonus is None else q * k * widened(self.bonus[chunk.head]), -1, keepdim=True)
        rows = (q * decay.to_read) @ state + (decay.pairs(readers, keys) + own * triangles.same) @ written
        return rows * self.scale, decay.whole * state + pypto.matmul(k * decay.to_end, written, DT_FP32, a_trans=True)
