"""What one core runs, reduced to the steps that matter for ordering."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import DenseArrayBase
from xdsl.ir import Operation, SSAValue

from pypto.dialects import pto
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.nesting import ops_in
from pypto.lowering.scheduling.flow import ANSWERS, may_repeat, only_in_first_trip, rare_region, surely_runs

PIPES = tuple(pipe for pipe in pto.Pipe if pipe != pto.Pipe.ALL)
"""Steps name a pipe by its position here."""
SCALAR = PIPES.index(pto.Pipe.S)
_MOST_EVENTS = 255

_SetOp = pto.SetFlagOp | pto.SetFlagDynOp | pto.RecordEventOp
FlagOp = _SetOp | pto.WaitFlagOp | pto.WaitFlagDynOp | pto.WaitEventOp
BarrierOp = pto.BarrierOp | pto.BarrierSyncOp

Route = tuple[int, int]
"""The source and destination pipes of a flag."""
_ANY_ROUTE = -1, -1


@dataclass(eq=False)
class Arm:
    """Steps that run in order, all or none."""

    owner: Nest | None
    steps: list[Step] = field(default_factory=list)
    first_trip_of: list[Nest] = field(default_factory=list)
    """The loops around it whose later trips never run it."""
    is_rare: bool = False

    def add(self, step: Step, position: int | None = None) -> None:
        step.arm = self
        self.steps.insert(len(self.steps) if position is None else position, step)


class Step:
    arm: Arm
    op: Operation | None = None
    """None for sync that is planned but not yet in the IR."""
    active = True
    """Cleared to leave planned sync out, on trial or for good."""
    first: float = 0
    last: float = 0
    """The positions in the program of this step and of the last step inside it."""


class Work(Step):
    op: pto.Instruction

    def __init__(self, op: pto.Instruction, pipe: int):
        self.op, self.pipe = op, pipe


class Nest(Step):
    """Control flow: each time round, one of its arms runs."""

    op: Operation

    def __init__(self, op: Operation, optional: bool, repeats: bool, depth: int):
        self.op, self.optional, self.repeats = op, optional, repeats
        self.depth = depth
        """How many repeating nests enclose its arms."""
        self.arms: list[Arm] = []
        self.surely_repeats = False

    @property
    def holds_loop(self) -> bool:
        return any(isinstance(step, Nest) and step.repeats for step in all_steps([self]))


class Sync(Step):
    reason: tuple[Step, Step] | None = None
    """The first and last of a run of steps in one arm that would race without this."""


class Barrier(Sync):
    def __init__(self, pipe: int | None, op: Operation | None = None):
        self.op = op
        self.pipe = pipe
        """None for all pipes."""


class Signal(Sync):
    def __init__(self, flag: Flag, op: Operation | None = None):
        self.op, self.flag = op, flag
        self.pipe = flag.route[isinstance(self, Wait)]


class Set(Signal):
    pass


class Wait(Signal):
    pass


class Loan(NamedTuple):
    wait: Wait
    set: Set
    fillers: int
    """The events that the wait is for."""
    conflicts: int
    """The events that share bytes on chip with those."""


@dataclass(eq=False)
class Flag:
    """A planned flag is set once and then waited for, in one arm: these are its `ends`.

    In between, it may be borrowed as a token: in each of its `loans`, which are in program order, an arm waits for it
    and sets it again, so that the next borrower comes after this one whichever way control goes.
    """

    route: Route
    event: int | None = None
    ends: tuple[Set, Wait] | None = None
    loans: list[Loan] = field(default_factory=list)

    def signals(self) -> list[Signal]:
        return [*(self.ends or ()), *(signal for loan in self.loans for signal in (loan.wait, loan.set))]


class Core:
    """The steps of `function` on a core that runs the sections of one kind."""

    def __init__(self, function: func.FuncOp, section: type[pto.Section] | None, arch: str, indices: IndexAnalysis):
        self.section, self._arch, self._indices = section, arch, indices
        self.given_flags: dict[tuple[Route, int], Flag] = {}
        """The flags that the program already uses."""
        self._open_flags: dict[Hashable, Flag] = {}
        self.body = Arm(None)
        self._add(ops_in(function.body), self.body, 0)

    def _add(self, ops: Iterable[Operation], arm: Arm, depth: int) -> None:
        for op in ops:
            if isinstance(op, pto.Instruction):
                arm.add(Work(op, PIPES.index(op.pipe(self._arch))))
            elif isinstance(op, BarrierOp):
                arm.add(Barrier(None if op.pipe.data == pto.Pipe.ALL else PIPES.index(op.pipe.data), op))
            elif isinstance(op, FlagOp):
                self._add_signal(op, arm)
            elif isinstance(op, pto.BufferToken):
                self._add_token(op, arm)
            elif isinstance(op, pto.Semaphore):
                self._add_semaphore(op, arm)
            elif isinstance(op, pto.Section):
                if type(op) is self.section:
                    self._add(ops_in(op.regions[0]), arm, depth)
            elif op.regions:
                self._add_nest(op, arm, depth)

    def _add_signal(self, op: FlagOp, arm: Arm) -> None:
        route = PIPES.index(op.src_pipe.data), PIPES.index(op.dst_pipe.data)
        if not isinstance(op.event, SSAValue):
            events = [op.event.data]
        else:
            event = self._indices.expr(op.event)
            events = list(range(int(max(event.lower_bound(), 0)), int(min(event.upper_bound(), _MOST_EVENTS)) + 1))
        flags = [self.given_flags.setdefault((route, event), Flag(route, event)) for event in events]
        # A flag that is chosen at run time takes up its ids, but is not known to order anything.
        if len(flags) == 1:
            arm.add((Set if isinstance(op, _SetOp) else Wait)(flags[0], op))

    def _add_token(self, op: pto.BufferToken, arm: Arm) -> None:
        """A buffer token is a flag from whichever pipe released it to whichever takes it."""
        self._add_open_signal(Set if isinstance(op, pto.RlsBufOp) else Wait, ("token", op.buffer.value.data), op, arm)

    def _add_semaphore(self, op: pto.Semaphore, arm: Arm) -> None:
        """A signal to another core and its answer are a flag by a longer way."""
        if op.pipe.data == pto.Pipe.ALL:
            arm.add(Barrier(None, op))
        elif isinstance(op, pto.SyncSetOp) and op.event is not None:
            self._add_open_signal(Set, ("semaphore", op.event.value.data), op, arm)
        elif isinstance(answered := op.attributes.get(ANSWERS), DenseArrayBase):
            for event in answered.get_values():
                self._add_open_signal(Wait, ("semaphore", event), op, arm)

    def _add_open_signal(
        self, kind: type[Signal], name: Hashable, op: pto.BufferToken | pto.Semaphore, arm: Arm
    ) -> None:
        signal = kind(self._open_flags.setdefault(name, Flag(_ANY_ROUTE)), op)
        signal.pipe = PIPES.index(op.pipe.data)
        arm.add(signal)

    def _add_nest(self, op: Operation, arm: Arm, depth: int) -> None:
        repeats = may_repeat(op, self._indices)
        optional = not isinstance(op, scf.ForOp) or not surely_runs(op, self._indices)
        if not (repeats or optional):
            return self._add(ops_in(op.regions[0]), arm, depth)
        nest = Nest(op, optional, repeats, depth + repeats)
        nest.arm = arm
        nest.surely_repeats = repeats and isinstance(op, scf.ForOp) and surely_runs(op, self._indices, trips=2)
        rare = rare_region(op, self._indices)
        for region in op.regions:
            inner = Arm(nest, is_rare=region is rare)
            if isinstance(op, scf.IfOp) and region is op.true_region:
                inner.first_trip_of = [
                    loop
                    for loop in enclosing(nest)
                    if loop.repeats
                    and isinstance(loop.op, scf.ForOp)
                    and only_in_first_trip(op, loop.op, self._indices)
                ]
            self._add(ops_in(region), inner, nest.depth)
            nest.arms += [inner] if inner.steps else []
        if isinstance(op, scf.IfOp | scf.IndexSwitchOp):
            nest.optional = len(nest.arms) < len(op.regions)
        if nest.arms:
            arm.add(nest)


def all_steps(steps: Iterable[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        if isinstance(step, Nest):
            for arm in step.arms:
                yield from all_steps(arm.steps)


def planned_flags(steps: Iterable[Step]) -> list[Flag]:
    return list(dict.fromkeys(s.flag for s in all_steps(steps) if isinstance(s, Signal) and s.op is None and s.active))


def renumber(arm: Arm, position: int = 0) -> int:
    """Drop the inactive steps and number the others in program order."""
    arm.steps = [step for step in arm.steps if step.active]
    for step in arm.steps:
        step.first = position = position + 1
        for inner in step.arms if isinstance(step, Nest) else ():
            position = renumber(inner, position)
        step.last = position
    return position


def insert_before(anchor: Step, step: Step) -> None:
    step.first = step.last = anchor.first - 0.25
    anchor.arm.add(step, anchor.arm.steps.index(anchor))


def insert_after(anchor: Step, step: Step) -> None:
    step.first = step.last = anchor.last + 0.25
    anchor.arm.add(step, anchor.arm.steps.index(anchor) + 1)


def enclosing(step: Step) -> Iterator[Nest]:
    """The nests around `step`, innermost first."""
    while (nest := step.arm.owner) is not None:
        yield (step := nest)


def child_of(owner: Nest | None, step: Step) -> Step:
    """The step directly in one of the arms of `owner` that is or holds `step`."""
    while (nest := step.arm.owner) is not owner:
        assert nest is not None
        step = nest
    return step


def innermost_loop(step: Step) -> Nest | None:
    return next((nest for nest in enclosing(step) if nest.repeats), None)
