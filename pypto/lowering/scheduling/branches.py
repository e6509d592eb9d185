"""Keeps a flag inside the branch that needs it. Between two branches it would hold up every path through them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import NamedTuple

from pypto.dialects import pto
from pypto.lowering.scheduling.ordering import Dependences, pipe_of
from pypto.lowering.scheduling.steps import (
    PIPES,
    Flag,
    Nest,
    Set,
    Step,
    Wait,
    child_of,
    enclosing,
    insert_after,
    insert_before,
)

_VECTOR_SHARE = 0.25
"""A vector instruction counts as this much of a transfer or a product."""


class _Place(NamedTuple):
    gain: float
    """How much work the flag no longer holds up or waits for."""
    step: Step
    """What holds the source or the consumer, in the arm that gets the flag."""


def flag_within_branch(
    dependences: Dependences, origin: Step, source: Step, step: Step, consumer: Step, reason: tuple[Step, Step]
) -> Step | None:
    """Order `source` in `origin` before `consumer` in `step` inside one of the two, if that gains. Gives which.

    On the consumer's side the flag is set as its arm begins. On the source's side it is awaited as its arm ends.
    """
    route, steps = (pipe_of(source), pipe_of(consumer)), origin.arm.steps
    start, stop = steps.index(origin) + 1, steps.index(step)
    between = steps[start:stop] if start <= stop else steps[start:] + steps[:stop]
    # On the way round a loop lies all that stands beside the branches around the two.
    for nest in takewhile(lambda nest: nest is not reason[0], enclosing(origin)) if reason[0] is reason[1] else ():
        between += [other for other in nest.arm.steps if other is not nest]
    late = _place(dependences, step, consumer, route[0], between, lambda steps, at: steps[:at])
    early = _place(dependences, origin, source, route[1], between, lambda steps, at: steps[at + 1 :])
    if max(late.gain, early.gain) <= 0:
        return None
    flag = Flag(route)
    flag.ends = set_, wait = Set(flag), Wait(flag)
    wait.reason = reason
    if late.gain >= early.gain:
        insert_before(late.step.arm.steps[0], set_)
        insert_before(late.step, wait)
        return step
    insert_after(early.step, set_)
    insert_after(early.step.arm.steps[-1], wait)
    return origin


def _place(
    dependences: Dependences,
    holder: Step,
    inner: Step,
    other_pipe: int,
    between: Sequence[Step],
    nearer: Callable[[list[Step], int], list[Step]],
) -> _Place:
    """As deep in the branches around `inner` as the flag can go without taking in more work of `other_pipe`.

    `nearer` gives the steps of an arm that lie towards the other end of the dependence.
    """
    pipe, gain, passed = pipe_of(inner), 0.0, list(between)
    best = _Place(0, holder)
    while isinstance(holder, Nest) and not holder.repeats:
        holder = child_of(holder, inner)
        ahead = nearer(holder.arm.steps, holder.arm.steps.index(holder))
        gain += dependences.count(ahead, pipe) * (_VECTOR_SHARE if PIPES[pipe] is pto.Pipe.V else 1)
        gain = math.inf if holder.arm.is_rare else gain
        if gain == math.inf or not dependences.count(passed, other_pipe):
            best = _Place(gain, holder)
        passed += ahead
    return best
