"""The one attention loop. An operator says what its keys are, and the rest are options here."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pypto
from pypto import DT_BOOL, DT_FP32, Tensor
from pypto.ops.attention.checks import Options
from pypto.ops.attention.keys import Rows, Span
from pypto.ops.attention.queries import Queries, Task
from pypto.ops.attention.softmax import OnlineSoftmax
from pypto.ops.sequences import Index

_TILE_KEYS = 512
_FEW_ROWS = 32
_WIDE_VALUES = 512
"""From this width, short tiles keep the loads that miss L2 evenly spread in time."""
_MOST_BLOCKS = 8
"""In one tile. Each has products of its own, so more would take long to compile."""
_SPLIT_COSTS = {True: (0.25, 2), False: (1, 3)}
"""By whether a task has few rows: what it costs to start and end it, and to merge its parts, in tiles."""
_MOST_ROUNDS = 12
"""Of parts. It bounds the workspace that their results take."""


@dataclass(frozen=True)
class Segment:
    """A run of the keys that a task attends to. A sequence's keys are its segments, one after the other."""

    length: Index
    dots: Callable[[Span], Tensor]
    """The task's queries times some of the keys, before the scale."""
    values: Rows
    block: int | None = None
    """If keys and values come in blocks, such as pages, their size. They are then asked for one block at a time."""

    def tile_size(self, wanted: int) -> int:
        return self.block * max(1, min(math.ceil(wanted / self.block), _MOST_BLOCKS)) if self.block else wanted

    def scores(self, task: Task, tile: Span) -> Tensor:
        if self.block in (None, tile.size):
            return self.dots(tile)
        scores = pypto.tensor([task.queries.task_rows, tile.size], DT_FP32, "scores")
        for at, block in tile.pieces(self.block or tile.size).items():
            scores[:, at:] = self.dots(block)
        return pypto.view(scores, valid_shape=[task.rows(), tile.count])

    def weighted_values(self, weights: Tensor, tile: Span) -> Tensor:
        first, *others = [
            pypto.matmul(weights[:, at : at + block.size], self.values(block), DT_FP32)
            for at, block in tile.pieces(self.block or tile.size).items()
        ]
        return sum(others, first)


@dataclass(frozen=True)
class Attention:
    """`out`, `lse` and `mask` are laid out like the queries, and the mask may broadcast."""

    queries: Queries
    segments_of: Callable[[Task], Sequence[Segment]]
    most_keys: int
    """That any sequence can have."""
    options: Options
    out: Tensor
    lse: Tensor | None
    mask: Tensor | None
    sinks: Tensor | None

    def run(self) -> None:
        if (splits := min(self.options.splits or self._natural_splits(), self.most_keys)) > 1:
            self._run_in_parts(splits)
            return
        for index in pypto.loop(self.queries.task_count, parallel=True):
            task = self.queries.task(self._balanced(index))
            if task.remaining > 0:
                self._finish(task, self._attend(task, 0, 1))

    @property
    def _most_seen(self) -> int:
        return int(min(self.most_keys, self.options.band.width(self.queries.task_tokens)))

    def _tile_keys(self, splits: int) -> int:
        """Long tiles have fewer hand-overs and partial outputs, but take longer to fill the pipeline."""
        keys, has_few_rows = math.ceil(self._most_seen / splits), self.queries.task_rows <= _FEW_ROWS
        if self.out.shape[-1] >= _WIDE_VALUES:
            return _TILE_KEYS // (4 if has_few_rows else 2)
        return _TILE_KEYS * (2 if keys >= (4 if has_few_rows else 32) * _TILE_KEYS else 1)

    def _natural_splits(self) -> int:
        """The number of parts that ends soonest, when tasks are so few that their last round leaves cores idle."""
        cores, tasks = pypto.platform.target.cube_cores, self.queries.task_count
        tiles = math.ceil(self._most_seen / _TILE_KEYS)
        start, merge = _SPLIT_COSTS[self.queries.task_rows <= _FEW_ROWS]

        def duration(splits: int) -> float:
            rounds = math.ceil(tasks * splits / cores)
            # Over several rounds, a core's long and short parts even out.
            longest = math.ceil(tiles / splits) + (rounds - 1) * max(1, tiles / splits)
            return longest + rounds * start + merge * (splits > 1)

        return min(range(1, max(1, min(cores, _MOST_ROUNDS * cores // tasks)) + 1), key=duration)

    def _run_in_parts(self, splits: int) -> None:
        """Several cores share the keys of each task, and then their results are merged."""
        tasks, rows = self.queries.task_count, self.queries.task_rows
        widths = (1, 1, self.out.shape[-1])
        peaks, masses, totals = [pypto.tensor([tasks, splits, rows, width], DT_FP32, "parts") for width in widths]
        for work in pypto.loop(tasks * splits, parallel=True):
            index, part = work // splits, work % splits
            task = self.queries.task(index)
            if task.remaining > 0:
                softmax = self._attend(task, part, splits)
                peaks[index, part], masses[index, part], totals[index, part] = softmax.peak, softmax.mass, softmax.total
        for index in pypto.loop(tasks, parallel=True):
            task = self.queries.task(index)
            if task.remaining > 0:
                stacks = [x[index] for x in (peaks, masses, totals)]
                parts = [pypto.view(x, valid_shape=[splits, task.rows(), x.shape[2]]) for x in stacks]
                self._finish(task, OnlineSoftmax.merged(*parts))

    def _balanced(self, index: Index) -> Index:
        """Cores take tasks in turn. Reversing every other round pairs the long causal tasks with the short ones."""
        if self.options.band.after is None:
            return index
        cores = pypto.platform.target.cube_cores
        turn, core = index // cores, index % cores
        opposite = min(cores, self.queries.task_count - turn * cores) - 1 - core
        return max(0, index + turn % 2 * (opposite - core))

    def _attend(self, task: Task, part: Index, splits: int) -> OnlineSoftmax:
        """Visit one part of the tiles that the task can see. Its sequence's last query lines up with the last key."""
        softmax, band = OnlineSoftmax.empty(task, self.out.shape[-1]), self.options.band
        segments = self.segments_of(task)
        position = sum(segment.length for segment in segments) - task.remaining
        first: Index = 0
        for segment in segments:
            size = segment.tile_size(self._tile_keys(splits))
            start, stop = band.span(position - first, task.tokens(), segment.length, segment.block or 1)
            for key in pypto.loop(start + part * size, stop, splits * size):
                tile = Span(key, min(size, stop - key), size)
                scores = self._masked(task, segment.scores(task, tile) * self.options.scale, first + key)
                # Weighing in each arm fuses with what makes the scores. After the branch it would be a stage apart.
                if band.cuts(position - first - key, task.tokens(), tile.count):
                    scores = band.applied(scores, position - first - key, self.queries.task_heads)
                    weights, kept = softmax.weigh(scores, self.out.dtype)
                else:
                    weights, kept = softmax.weigh(scores, self.out.dtype)
                softmax.add(segment.weighted_values(weights, tile), kept)
            first += segment.length
        return softmax

    def _masked(self, task: Task, scores: Tensor, start: Index) -> Tensor:
        if self.mask is None:
            return scores
        shape = [*[1] * (len(self.out.shape) - len(self.mask.shape)), *self.mask.shape]
        mask = task.read(pypto.reshape(self.mask, shape), start, scores.shape[1])
        return pypto.where(mask, scores, -math.inf) if mask.dtype == DT_BOOL else scores + pypto.cast(mask, DT_FP32)

    def _finish(self, task: Task, softmax: OnlineSoftmax) -> None:
        if self.sinks is not None:
            by_head = pypto.reshape(self.sinks, [1, -1, *[1] * (len(self.out.shape) - 2)])
            softmax = softmax.with_sinks(pypto.cast(task.read(by_head), DT_FP32))
        task.write(softmax.output(), self.out)
        if self.lse is not None:
            task.write(softmax.log_sum_exp(), pypto.reshape(self.lse, [*self.lse.shape, 1], inplace=True))
