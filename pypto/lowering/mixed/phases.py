"""Sorts the steps of a loop into phases, each for one kind of core, and counts the slots that lie between them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import combinations, groupby

from xdsl.ir import SSAValue

from pypto.lowering.mixed.depths import depths
from pypto.lowering.mixed.steps import Step


@dataclass(eq=False)
class Phase:
    steps: list[Step]
    on_cube: bool
    round: int
    """How many times its data has been to the other kind of core and back."""

    def touches(self, buffer: SSAValue) -> bool:
        return any(buffer in step.buffers for step in self.steps)


def sort_into_phases(
    steps: Sequence[Step], recurs: Callable[[Step, Step, SSAValue], bool], late: Collection[Step] = ()
) -> list[Phase]:
    """Each goes as early as it can, but for the `late` ones.

    `recurs` says whether a buffer that two steps share also orders the second before the first's next trip.
    """
    edges = []
    for first, second in combinations(steps, 2):
        ((one,), (other,)) = first.sides.values(), second.sides.values()
        if buffers := one.conflicts(other):
            edges.append((first, second))
            edges += [(second, first)] * any(recurs(first, second, buffer) for buffer in buffers)
    depth = depths({step: step.on_cube for step in steps}, edges)
    for step in reversed([step for step in steps if step in late]):
        latest = min((depth[second] for first, second in edges if first is step), default=depth[step])
        depth[step] = max(depth[step], latest - (latest % 2 != step.on_cube))
    least = min(depth.values())
    runs = groupby(sorted(steps, key=depth.__getitem__), lambda step: (depth[step], step.on_cube))
    return [Phase(list(run), on_cube, (level - least) // 2) for (level, on_cube), run in runs]


def slots_needed(users: Sequence[Phase], ahead: int) -> int:
    """For a buffer that these phases share. With one slot more than its lead, no core waits for a slot."""
    crosses = len({phase.on_cube for phase in users}) > 1
    return max(users[-1].round - users[0].round, crosses) * ahead + 1
