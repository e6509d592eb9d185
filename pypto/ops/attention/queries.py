"""Cuts the queries into tasks, each a matrix of rows that attend to the same keys."""

from __future__ import annotations

from dataclasses import dataclass

import pypto
from pypto import Tensor
from pypto.ops.sequences import Index

TASK_ROWS = 128


@dataclass(frozen=True)
class Queries:
    """The rows of `[batch, heads, tokens, ...]` tensors, or of packed `[tokens, heads, ...]` ones."""

    is_packed: bool
    sequences: int
    heads: int
    starts: Tensor | None
    """Where each packed sequence starts, if their lengths differ."""
    tokens: int
    """Of each sequence, or with `starts` of all."""
    task_heads: int
    task_tokens: int

    @staticmethod
    def of(q: Tensor, starts: Tensor | None, sequences: int, kv_heads: int, most_rows: int) -> Queries:
        """Short sequences fill a task with heads of one KV group, which then share one read of the keys."""
        is_packed, heads = len(q.shape) == 3, q.shape[1]
        tokens = q.shape[0] // (sequences if starts is None else 1) if is_packed else q.shape[2]
        room = max(1, most_rows // tokens) if starts is None else most_rows
        task_heads = max(count for count in range(1, room + 1) if heads // kv_heads % count == 0)
        return Queries(is_packed, sequences, heads, starts, tokens, task_heads, min(tokens, most_rows // task_heads))

    @property
    def task_rows(self) -> int:
        return self.task_heads * self.task_tokens

    @property
    def task_count(self) -> int:
        return self._blocks * (self.heads // self.task_heads) * (self.sequences if self.starts is None else 1)

    @property
    def _blocks(self) -> int:
        """Along the token axis. With `starts`, each sequence may end in a short block, so some of these stay empty."""
        if self.starts is None:
            return -(-self.tokens // self.task_tokens)
        return (self.tokens - 1) // self.task_tokens + self.sequences

    def task(self, index: Index) -> Task:
        """Neighbours share their keys, and later tokens, which see more of them, come first."""
        block = self._blocks - 1 - index % self._blocks
        groups = self.heads // self.task_heads
        head = index // self._blocks % groups * self.task_heads
        if self.starts is None:
            sequence, token = index // (self._blocks * groups) % self.sequences, block * self.task_tokens
            return Task(self, sequence, head, token + self.is_packed * sequence * self.tokens, self.tokens - token)
        sequence = self._owner(block, self.starts)
        token = max(0, self.starts[sequence] + (block - self._first_block(sequence, self.starts)) * self.task_tokens)
        return Task(self, sequence, head, token, min(self.starts[sequence + 1], self.tokens) - token)

    def _first_block(self, sequence: Index, starts: Tensor) -> Index:
        return starts[sequence] // self.task_tokens + sequence

    def _owner(self, block: Index, starts: Tensor) -> Index:
        """The sequence that a block belongs to, by binary search."""
        low: Index = 0
        high: Index = self.sequences
        for _ in pypto.loop((self.sequences - 1).bit_length()):
            middle = (low + high) // 2
            low, high = (middle, high) if self._first_block(middle, starts) <= block else (low, middle)
        return low


@dataclass(frozen=True)
class Task:
    """Some tokens of one sequence by some heads. Row `t * task_heads + h` is head `h` of token `t`."""

    queries: Queries
    sequence: Index
    head: Index
    token: Index
    remaining: Index
    """The sequence's tokens from this task's first on. There are none in an empty task."""

    def tokens(self) -> Index:
        return max(0, min(self.queries.task_tokens, self.remaining))

    def rows(self) -> Index:
        return self.tokens() * self.queries.task_heads

    def full(self, width: int, value: float) -> Tensor:
        return pypto.full([self.queries.task_rows, width], value, pypto.DT_FP32, valid_shape=[self.rows(), width])

    def read(self, x: Tensor, start: Index = 0, width: int | None = None) -> Tensor:
        """The task's rows of a tensor that is laid out like the queries, or that broadcasts to them."""
        width = width or x.shape[-1]
        heads, tokens = self.queries.task_heads, self.queries.task_tokens
        if not self.queries.is_packed:
            x = pypto.transpose(x[self.sequence if x.shape[0] > 1 else 0], 0, 1)
        box = [tokens if x.shape[0] > 1 else 1, heads if x.shape[1] > 1 else 1, width]
        corner = [self.token if x.shape[0] > 1 else 0, self.head if x.shape[1] > 1 else 0, start]
        part = pypto.view(x, box, corner, valid_shape=[self.tokens() if x.shape[0] > 1 else 1, *box[1:]])
        columns = part.valid_shape[2]
        part = pypto.expand_clone(part, [tokens, heads, width], valid_shape=[self.tokens(), heads, columns])
        return pypto.reshape(part, [tokens * heads, width], valid_shape=[self.rows(), columns])

    def write(self, rows: Tensor, out: Tensor) -> None:
        heads, tokens, width = self.queries.task_heads, self.queries.task_tokens, rows.shape[1]
        part = pypto.reshape(pypto.cast(rows, out.dtype), [tokens, heads, width])
        if self.queries.is_packed:
            out[self.token :, self.head :] = part
        else:
            out[self.sequence, self.head :, self.token :] = pypto.transpose(part, 0, 1)
