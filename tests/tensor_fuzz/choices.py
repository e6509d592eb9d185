"""The generator's random decisions."""

import random


class Choices:
    def __init__(self, seed):
        self._random = random.Random(seed)

    def below(self, count):
        return self._random.randrange(count)

    def chance(self, probability):
        return self._random.random() < probability

    def pick(self, options):
        return options[self.below(len(options))]

    def weighted(self, weights):
        return self._random.choices([*weights], [*weights.values()])[0]

    def shuffled(self, items):
        left = list(items)
        return [left.pop(self.below(len(left))) for _ in range(len(left))]
