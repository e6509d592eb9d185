"""Which candidates to try, and in what order. Nothing here knows about kernels, or about who evaluates them."""

from __future__ import annotations

import dataclasses
import heapq
import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

Changes = frozenset[tuple[str, Hashable]]
"""A candidate: the value of each knob that it does not leave as the kernel has it."""

UNCHANGED: Changes = frozenset()
_SMALLEST_ROUND = 8
_ROUNDS = 5


class Axis(NamedTuple):
    values: Sequence[Hashable]
    """The most promising first, and without the one that the kernel has."""
    weight: float
    """Its claim on the budget."""


def count(axes: Mapping[str, Axis]) -> int:
    return math.prod(len(axis.values) + 1 for axis in axes.values())


def combinations(axes: Mapping[str, Axis]) -> Iterator[Changes]:
    settings = ([UNCHANGED, *(frozenset({(name, value)}) for value in axis.values)] for name, axis in axes.items())
    return (UNCHANGED.union(*parts) for parts in itertools.product(*settings))


class Descent:
    """Rounds of candidates that each differ from the best so far in one knob, and then the round's gains together.

    A round depends only on the budget and on earlier times, so any number of workers arrive at the same result.
    """

    def __init__(self, axes: Mapping[str, Axis], measure: Callable[[Sequence[Changes]], Sequence[float]], time: float):
        """`time` is that of the unchanged kernel. A failed candidate measures as infinity."""
        self._axes, self._measure = axes, measure
        self._times = {UNCHANGED: time}

    def run(self, budget: int, seeds: Sequence[Changes] = ()) -> None:
        """Try at most `budget` candidates, beginning with `seeds`."""
        limit = len(self._times) + budget
        self._try(seeds[:budget])
        while True:
            best = self._best()
            # Some are kept for putting the gains together, and for dropping the changes that gain nothing.
            left = limit - len(self._times) - 1 - (len(best) if len(best) > 1 else 0)
            size = min(max(_SMALLEST_ROUND, budget // _ROUNDS), max(0, left))
            if not (moves := list(itertools.islice(self._moves(best), size))):
                break
            self._try([candidate for _, candidate in moves])
            together = best
            for name, candidate in sorted(moves, key=lambda move: -self._times[move[1]]):
                if self._times[candidate] < self._times[best]:
                    together = _without(together, name) | (candidate - _without(candidate, name))
            self._try([together])
        for name in sorted(dict(best)):
            self._try([_without(self._best(), name)][: limit - len(self._times)])
        rest = itertools.islice(self._moves(self._best()), limit - len(self._times))
        self._try([candidate for _, candidate in rest])

    def _best(self) -> Changes:
        return min(self._times, key=lambda candidate: (self._times[candidate], len(candidate)))

    def _try(self, candidates: Sequence[Changes]) -> None:
        fresh = [candidate for candidate in dict.fromkeys(candidates) if candidate not in self._times]
        self._times.update(zip(fresh, self._measure(fresh), strict=True))

    def _moves(self, best: Changes) -> Iterator[tuple[str, Changes]]:
        """The untried neighbours of `best`. Knobs take turns in proportion to their weights."""
        seen = UNCHANGED.union(*self._times)
        queues = []
        for name, axis in self._axes.items():
            rest = _without(best, name)
            values = _interleaved(axis.values, dict(best).get(name))
            turns = itertools.count(1 + sum((name, value) in seen for value in values))
            # Stages are mostly independent, so a value that lost once is tried again only when nothing else is left.
            moves = [((name, value) in seen, rest | {(name, value)}) for value in values] + [(True, rest)]
            moves = sorted((move for move in moves if move[1] not in self._times), key=lambda move: move[0])
            queues.append([((is_retry, next(turns) / axis.weight), name, move) for is_retry, move in moves])
        return ((name, move) for _, name, move in heapq.merge(*queues, key=lambda entry: entry[0]))


def _without(changes: Changes, name: str) -> Changes:
    return frozenset(change for change in changes if change[0] != name)


def _interleaved(values: Sequence[Hashable], current: Hashable) -> list[Hashable]:
    """Those nearest to the current value, in turn with those that looked best from the start."""
    here = _logarithms(current)
    comparable = [value for value in values if here and len(_logarithms(value)) == len(here)]
    nearest = sorted(comparable, key=lambda value: math.dist(_logarithms(value), here))
    return list(dict.fromkeys([*itertools.chain(*zip(nearest, values, strict=False)), *values]))


def _logarithms(value: object) -> list[float]:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = dataclasses.astuple(value)
    if isinstance(value, tuple):
        return [number for part in value for number in _logarithms(part)]
    return [math.log(1 + abs(value))] if isinstance(value, int | float) else []
