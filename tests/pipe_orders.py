"""An oracle for the race checker: runs the pipes of a `TileProgram` in random orders that its sync allows.

It shares no code with the simulator. Each cell holds the number of the instruction that last wrote it, so two orders
differ if any instruction reads, or overwrites, another's result.
"""

import operator
from collections import defaultdict, deque
from typing import NamedTuple

from xdsl.dialects import func, scf

_ARITHMETIC = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "divsi": lambda a, b: int(a / b),
    "remsi": lambda a, b: a - int(a / b) * b,
    "andi": operator.and_,
    "minsi": min,
    "maxsi": max,
    "select": lambda test, a, b: a if test else b,
}
_COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
_PIPES = {"tload": "PIPE_MTE2", "tstore": "PIPE_MTE3", "tgetval": "PIPE_S", "tsetval": "PIPE_S"}
SCALAR, ALL = "PIPE_S", "PIPE_ALL"
HANG = "it hangs"


class Item(NamedTuple):
    kind: str
    pipe: str
    reads: list = ()
    writes: list = ()
    flag: tuple = ()


def issued(module, scalars):
    """What the scalar unit issues, in order. Tiles and windows are lists of cells, each a memory and an index."""
    (function,) = (op for op in module.walk() if isinstance(op, func.FuncOp))
    values, items = dict(zip(function.args, ["x", "y", "z", *scalars], strict=True)), []

    def run(block, arguments=()):
        values.update(zip(block.args, arguments, strict=False))
        for op in block.ops:
            operands = [values[operand] for operand in op.operands]
            if op is block.last_op:
                return operands
            if isinstance(op, scf.ForOp):
                results = operands[3:]
                for index in range(*operands[:3]):
                    results = run(op.body.block, [index, *results])
            elif isinstance(op, scf.IfOp):
                region = op.true_region if operands[0] else op.false_region
                results = run(region.block) if region.blocks else []
            else:
                results = [_evaluate(op, operands, items)]
            values.update(zip(op.results, results, strict=False))

    run(function.body.block)
    return items


def _evaluate(op, operands, items):
    match op.name.split(".", 1)[1], operands:
        case "constant", _:
            return op.value.value.data
        case "cmpi", _:
            return _COMPARISONS[op.predicate.value.data](*operands)
        case name, _ if name in _ARITHMETIC:
            return _ARITHMETIC[name](*operands)
        case "make_tensor_view", [pointer, *_]:
            return pointer
        case "partition_view", [array, _, start, _, size]:
            return [(array, start + cell) for cell in range(size)]
        case "alloc_tile", [address]:
            return [("vec", address // 4 + cell) for cell in range(op.result.type.cols)]
        case "treshape", [tile]:
            return tile[: op.result.type.cols]
        case "subset", [tile, _, start]:
            return tile[start:][: op.result.type.cols]
        case "set_flag" | "wait_flag" as name, _:
            flag = op.src_pipe.data.value, op.dst_pipe.data.value, op.event.data
            items.append(Item(name, flag[name == "wait_flag"], flag=flag))
        case "barrier", _:
            items.append(Item("barrier", op.pipe.data.value))
        case "tgetval", [tile, cell]:
            items.append(Item("work", SCALAR, [tile[cell]]))
        case "tsetval", [cell, _, tile]:
            items.append(Item("work", SCALAR, [], [tile[cell]]))
        case name, [*sources, result]:
            items.append(Item("work", _PIPES.get(name, "PIPE_V"), [cell for x in sources for cell in x], result))
    return None


def outcome(items, random):
    """Of one random order. Some instructions are slow: they do nothing while anything else can happen."""
    slow_pipe, share = random.choice(items).pipe, random.choice([0, 0.05, 0.3])
    slow = {n for n, item in enumerate(items) if random.random() < (0.6 if item.pipe == slow_pipe else share)}
    chip = _Chip(items)
    while True:
        while chip.issue() | any([chip.advance(pipe) for pipe in list(chip.queues)]):
            pass
        if not (ready := chip.ready()):
            break
        chip.perform(random.choice([number for number in ready if number not in slow] or ready))
    if chip.position < len(items) or any(chip.queues.values()):
        return HANG
    return chip.seen


def _holds_back(started, item):
    """The scalar pipe keeps its own accesses to a cell in order, but other pipes see a write only after its flag."""
    shares_a_cell = item.pipe == SCALAR and {*started.reads, *started.writes} & {*item.reads, *item.writes}
    return item.kind == "barrier" or bool(shares_a_cell)


class _Chip:
    """A pipe starts its items in order. An instruction then reads and later writes, while the next ones start."""

    def __init__(self, items):
        self.items, self.position = items, 0
        self.queues, self.started = defaultdict(deque), defaultdict(list)
        self.raised, self.memory, self.seen = set(), {}, {}

    def issue(self):
        """The scalar unit stalls for its own reads and waits, and for a barrier on all pipes."""
        holding = (self.items[number] for number in (*self.queues[SCALAR], *self.started[SCALAR]))
        if self.position == len(self.items) or any(item.reads or item.kind == "wait_flag" for item in holding):
            return False
        if (pipe := self.items[self.position].pipe) != ALL:
            self.queues[pipe].append(self.position)
        elif any(self.queues.values()) or any(self.started.values()):
            return False
        self.position += 1
        return True

    def advance(self, pipe):
        if not self.queues[pipe]:
            return False
        item = self.items[self.queues[pipe][0]]
        if item.kind == "wait_flag" and item.flag not in self.raised:
            return False
        if any(_holds_back(self.items[number], item) for number in self.started[pipe]):
            return False
        number = self.queues[pipe].popleft()
        if item.kind == "wait_flag":
            self.raised.remove(item.flag)
        elif item.kind != "barrier":
            self.started[pipe].append(number)
        return True

    def ready(self):
        """A flag is set only when all that its pipe started before is complete."""
        return [
            number
            for started in self.started.values()
            for number in started
            if self.items[number].kind == "work" or number == started[0]
        ]

    def perform(self, number):
        item = self.items[number]
        if item.kind == "work" and number not in self.seen:
            self.seen[number] = tuple(self.memory.get(cell) for cell in item.reads)
            return
        self.started[item.pipe].remove(number)
        if item.kind == "set_flag":
            self.raised.add(item.flag)
        else:
            self.seen[number] += tuple(self.memory.get(cell) for cell in item.writes)
            self.memory.update(dict.fromkeys(item.writes, number))


def in_program_order(items):
    seen, memory = {}, {}
    for number, item in enumerate(items):
        if item.kind == "work":
            seen[number] = tuple(memory.get(cell) for cell in (*item.reads, *item.writes))
            memory.update(dict.fromkeys(item.writes, number))
    return seen


def order_matters(module, scalars, random, orders):
    """Whether any of so many random orders hangs, or differs from running the instructions one by one."""
    items = issued(module, scalars)
    expected = in_program_order(items)
    return any(outcome(items, random) != expected for _ in range(orders))
