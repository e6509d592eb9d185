"""Compiles a plan: its loops and arithmetic, and the calls of its routines.

All of a core's state is in its frame. So the code can return at any step, with the number of that exit, and be called
with the same number to go on from there. That serves for waits, for pauses, and for ops that Python runs.
"""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from typing import Any

from xdsl.ir import Operation

from pypto.backend.fast.cores import Blocks
from pypto.backend.fast.native.ir import Function, Value
from pypto.backend.fast.native.planning.planner import Plan
from pypto.backend.fast.native.planning.steps import (
    Assign,
    Atom,
    Branch,
    Call,
    Compute,
    Invocation,
    Occurrence,
    Repeat,
    Slot,
)
from pypto.backend.fast.native.routines.routine import WORD, Routine


class Glue:
    """`i64 (frame, exit)`, where exit 0 is the start and the end. With `takes_blocks` it runs block after block."""

    def __init__(self, plan: Plan, takes_blocks: bool):
        self.frame = array("q", bytes(WORD * plan.slots))
        """As it starts: the plan's slots, and after them constants and the tables of routines."""
        self.routines: dict[int, Routine] = {}
        """By the slot that is to hold the address of each."""
        self.exits: list[Sequence[Occurrence] | None] = [()]
        """The ops that Python is to run at each. A pause has none, and a wait is None."""
        self.left_to_python: list[Operation] = []
        """The ops that it always hands back."""
        self._plan, self._f = plan, Function("i64", "ptr", "i64")
        self._constants: dict[int, int] = {}
        self._at_hand: dict[Slot, Value] = {}
        f = self._f
        f.jump("resume")
        self._begin("exit0")
        if takes_blocks:
            self._each_block()
        else:
            self._steps(plan.steps)
        f.emit("ret i64 0")
        f.begin("resume")
        cases = " ".join(f"i64 {number}, label %exit{number}" for number in range(1, len(self.exits)))
        f.emit(f"switch {f.parameters[1]}, label %exit0 [{cases}]")
        self.text = f.text()

    def _begin(self, label: str) -> None:
        self._f.begin(label)
        self._at_hand.clear()

    def _get(self, atom: Atom) -> Value:
        if isinstance(atom, int):
            return self._f.constant("i64", atom)
        if atom not in self._at_hand:
            self._at_hand[atom] = self._address(atom.index).load("i64")
        return self._at_hand[atom]

    def _set(self, slot: Slot, value: Value) -> None:
        self._address(slot.index).store(value)
        self._at_hand[slot] = value

    def _address(self, index: int) -> Value:
        return self._f.parameters[0] + index * WORD

    def _holds(self, condition: Atom) -> Value:
        return self._get(condition).compare("ne", 0)

    def _each_block(self) -> None:
        f, plan = self._f, self._plan
        block, body, end = self._count(Blocks.TAKEN), f.new_label(), f.new_label()
        self._set(plan.block, block)
        f.branch(block.compare("slt", self._get(plan.blocks)), body, end)
        self._begin(body)
        self._spend(self._steps(plan.steps))
        self._count(Blocks.DONE)
        f.jump("exit0")
        self._begin(end)

    def _count(self, counter: int) -> Value:
        address = self._address(self._plan.counters.index).load("ptr") + counter * WORD
        return self._f.define("i64", 0, f"atomicrmw add {address}, i64 1 monotonic")

    def _steps(self, steps: Sequence[Any]) -> int:
        """Gives roughly the nanoseconds that they take, apart from their loops."""
        nanoseconds = len(steps)
        for step in steps:
            match step:
                case Compute():
                    self._set(step.slot, step.build(*map(self._get, step.operands)))
                case Assign():
                    for slot, value in zip(step.slots, [self._get(atom) for atom in step.values], strict=True):
                        self._set(slot, value)
                case Call():
                    self._call(step)
                    nanoseconds += step.nanoseconds
                case Branch():
                    nanoseconds += self._branch(step)
                case Repeat():
                    self._repeat(step)
        return nanoseconds

    def _branch(self, branch: Branch) -> int:
        f, nanoseconds = self._f, 0
        then, otherwise, end = (f.new_label() for _ in range(3))
        f.branch(self._holds(branch.condition), then, otherwise if branch.otherwise else end)
        for label, steps in ((then, branch.then), (otherwise, branch.otherwise))[: 1 + bool(branch.otherwise)]:
            self._begin(label)
            nanoseconds = max(nanoseconds, self._steps(steps))
            f.jump(end)
        self._begin(end)
        return nanoseconds

    def _repeat(self, loop: Repeat) -> None:
        f = self._f
        head, body, end = (f.new_label() for _ in range(3))
        f.jump(head)
        self._begin(head)
        nanoseconds = self._steps(loop.head)
        f.branch(self._holds(loop.condition), body, end)
        self._begin(body)
        self._spend(nanoseconds + self._steps(loop.body))
        f.jump(head)
        self._begin(end)

    def _spend(self, nanoseconds: int) -> None:
        """Pause when the fuel has run out."""
        self._set(self._plan.fuel, fuel := self._get(self._plan.fuel) - (nanoseconds + 1))
        self._leave_unless([fuel.compare("sgt", 0)], ())

    def _call(self, call: Call) -> None:
        if call.condition == 0:
            self.left_to_python += (occurrence.op for occurrence in call.ops)
        conditions = [] if call.condition == 1 else [self._holds(call.condition)]
        if not call.waits:
            self._leave_unless([*conditions, *call.invocations], call.ops)
            return
        if conditions:
            self._leave_unless(conditions, call.ops)
        f, number = self._f, len(self.exits)
        self.exits.append(None)
        f.jump(f"exit{number}")
        self._begin(f"exit{number}")
        f.branch(self._invoke(*call.invocations), following := f.new_label(), f"leave{number}")
        self._leave(number, following)

    def _leave(self, number: int, following: str) -> None:
        self._f.begin(f"leave{number}")
        self._f.emit(f"ret i64 {number}")
        self._begin(following)

    def _leave_unless(self, tests: Sequence[Value | Invocation], ops: Sequence[Occurrence]) -> None:
        f, number = self._f, len(self.exits)
        self.exits.append(ops)
        for position, test in enumerate(tests, 1):
            is_last = position == len(tests)
            following = f"exit{number}" if is_last else f.new_label()
            f.branch(test if isinstance(test, Value) else self._invoke(test), following, f"leave{number}")
            if not is_last:
                self._begin(following)
        self._leave(number, f"exit{number}")

    def _invoke(self, invocation: Invocation) -> Value:
        offsets = [WORD * (self._constant(a) if isinstance(a, int) else a.index) for a in invocation.arguments]
        self.routines[len(self.frame)] = invocation.routine
        table = self._address(len(self.frame))
        self.frame.extend([0, *offsets])
        return self._f.define("i1", 0, f"call i1 {table.load('ptr').text}({self._f.parameters[0]}, {table})")

    def _constant(self, number: int) -> int:
        if number not in self._constants:
            self._constants[number] = len(self.frame)
            self.frame.append(number)
        return self._constants[number]
