"""A program is a function of a list of small numbers. Any list gives a program, and 0 is always the simplest choice."""

import random
from contextlib import contextmanager


class Choices:
    def __init__(self, source):
        """From a seed, or from a list to replay, which goes on with zeros."""
        self._random = random.Random(source) if isinstance(source, int) else None
        self._replayed = iter(() if self._random else source)
        self.made = []
        self.spans = []
        """The runs of choices that each make one statement or expression."""

    def _choose(self, count, draw):
        self.made.append(draw(self._random) if self._random else min(next(self._replayed, 0), count - 1))
        return self.made[-1]

    def below(self, count):
        return self._choose(count, lambda source: source.randrange(count))

    def chance(self, probability):
        return bool(self._choose(2, lambda source: int(source.random() < probability)))

    def pick(self, options):
        return options[self.below(len(options))]

    def weighted(self, weights):
        position = self._choose(
            len(weights), lambda source: source.choices(range(len(weights)), [*weights.values()])[0]
        )
        return [*weights][position]

    def shuffled(self, items):
        left = list(items)
        return [left.pop(self.below(len(left))) for _ in range(len(left))]

    @contextmanager
    def span(self):
        start = len(self.made)
        yield
        if any(self.made[start:]):
            self.spans.append((start, len(self.made)))


def shrink(choices, attempt):
    """The simplest choices found that still fail.

    `attempt` takes a list and a size to beat, and gives the list's `Choices` if they are smaller and fail.
    """
    seen = set()
    while True:
        for candidate in _simpler(choices):
            if tuple(candidate) in seen:
                continue
            seen.add(tuple(candidate))
            if (found := attempt(candidate, _size(choices))) is not None:
                choices = found
                break
        else:
            return choices


def _size(choices):
    return len(choices.made), sum(choices.made)


def _simpler(choices):
    made, spans = choices.made, sorted(set(choices.spans), key=lambda span: span[0] - span[1])
    for start, end in spans:
        yield made[:start] + made[end:]
    for start, end in spans:
        for inner, stop in spans:
            if start <= inner and stop <= end and 0 < stop - inner < end - start:
                yield made[:start] + made[inner:stop] + made[end:]
    for start, end in spans:
        for length in range(3, 10):
            yield made[:start] + [0] * length + made[end:]
    for position, value in enumerate(made):
        for smaller in sorted({0, value // 2, value - 1}) if value else ():
            yield [*made[:position], smaller, *made[position + 1 :]]
