"""Functions as Python source: control flow is Python's own, and every other op is a call of its runner."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from inspect import isgeneratorfunction
from typing import Any, NamedTuple

from xdsl.dialects import arith, func, scf
from xdsl.ir import Operation, Region, SSAValue
from xdsl.traits import IsTerminator, SymbolTable

from pypto.dialects import pto, pypto
from pypto.interpreter.base import Runner, last_uses_of_arrays
from pypto.interpreter.control_flow import loop_range, while_tests
from pypto.interpreter.generated import define


class Unsupported(Exception):
    """There is no generated code for something, so the next slower way must run it."""


class Action(NamedTuple):
    """How an op is run. A generator function may wait: it yields until it can go on."""

    run: Runner
    takes_core: bool = False


Prepare = Callable[[Operation], Action | None]
"""None for an op that does nothing to any value."""


def callee_of(op: func.CallOp | pypto.LaunchOp) -> func.FuncOp:
    callee = SymbolTable.lookup_symbol(op, op.callee)
    if not isinstance(callee, func.FuncOp) or callee.is_declaration:
        raise Unsupported(f"{op.callee} has no body")
    return callee


def runs_on(function: func.FuncOp, kind: pto.KernelKind | None) -> bool:
    """A call of a function for the other kind of core does nothing."""
    return pto.KERNEL_KIND not in function.attributes or pto.kernel_kind_of(function) is kind


def compile_function(function: func.FuncOp, prepare: Prepare, kind: pto.KernelKind | None, waits: bool) -> Runner:
    """It takes a core and then the function's arguments. If it `waits`, it is a generator function."""
    writer = _Writer(prepare, kind, waits)
    name = writer.name_of_function(function)
    try:
        for reached in writer.functions:
            writer.function(reached)
        define(writer.lines, writer.ops, writer.namespace)
    except (SyntaxError, RecursionError) as error:
        raise Unsupported("its loops nest more deeply than Python's can") from error
    return writer.namespace[name]


class _Writer:
    """No text of the program's reaches the source: values are numbered, and constants are bound by name."""

    def __init__(self, prepare: Prepare, kind: pto.KernelKind | None, waits: bool):
        self._prepare, self._kind, self._waits = prepare, kind, waits
        self.functions: list[func.FuncOp] = []
        self.lines: list[str] = []
        self.ops: list[Operation] = []
        self.namespace: dict[str, Any] = {"loop_range": loop_range}
        self._names: dict[SSAValue, str] = {}
        self._depth = 0

    def name_of_function(self, function: func.FuncOp) -> str:
        if function not in self.functions:
            self.functions.append(function)
        return f"function{self.functions.index(function)}"

    def function(self, function: func.FuncOp) -> None:
        self._line(function, f"def {self.name_of_function(function)}(core, {self._list(function.args)}):")
        self._region(function.body, None)
        if self._waits:
            self._line(function, " yield")

    def _line(self, op: Operation, text: str) -> None:
        self.lines.append(" " * self._depth + text)
        self.ops.append(op)

    def _name(self, value: SSAValue) -> str:
        return self._names.get(value) or self._names.setdefault(value, f"v{len(self._names)}")

    def _list(self, values: Iterable[SSAValue]) -> str:
        return "".join(f"{self._name(value)}, " for value in values)

    def _bind(self, value: Any) -> str:
        name = f"k{len(self.namespace)}"
        self.namespace[name] = value
        return name

    def _assign(self, op: Operation, targets: Sequence[SSAValue], values: Sequence[SSAValue]) -> None:
        if targets:
            self._line(op, f"{self._list(targets)}= {self._list(values)}")

    def _region(self, region: Region, targets: Sequence[SSAValue] | None, indent: int = 1) -> None:
        """What the region yields goes to `targets`, or with none is returned."""
        assert region.parent is not None
        if len(region.blocks) > 1:
            raise Unsupported("it branches between blocks")
        self._depth += indent
        self._line(region.parent, "pass")
        for block in region.blocks:
            dying = last_uses_of_arrays(block)
            for op in block.ops:
                if isinstance(op, scf.ConditionOp):
                    self._assign(op, targets or (), op.args)
                    self._line(op, f"if not {self._name(op.condition)}: break")
                elif not op.has_trait(IsTerminator):
                    self._op(op)
                    if op in dying and not any(isinstance(value.owner, arith.ConstantOp) for value in dying[op]):
                        self._line(op, f"del {self._list(dying[op])}")
                elif targets is None:
                    self._line(op, f"return ({self._list(op.operands)})")
                else:
                    self._assign(op, targets, op.operands)
        self._depth -= indent

    def _op(self, op: Operation) -> None:
        if op.regions:
            self._control_flow(op)
        elif isinstance(op, func.CallOp):
            call = f"(None,) * {len(op.results)}"
            if runs_on(callee := callee_of(op), self._kind):
                call = f"{'yield from ' * self._waits}{self.name_of_function(callee)}(core, {self._list(op.operands)})"
            self._line(op, f"[{self._list(op.results)}] = {call}")
        elif (action := self._prepare(op)) is None:
            pass
        elif isinstance(op, arith.ConstantOp):
            self._names[op.result] = self._bind(action.run())
        else:
            targets = f"{self._list(op.results)[:-2]} = " if op.results else ""
            callee_name = "yield from " * isgeneratorfunction(action.run) + self._bind(action.run)
            self._line(op, f"{targets}{callee_name}({'core, ' * action.takes_core}{self._list(op.operands)})")

    def _control_flow(self, op: Operation) -> None:
        match op:
            case scf.ForOp():
                index, *carried = op.body.block.args
                self._assign(op, carried, op.iter_args)
                self._line(op, f"for {self._name(index)} in loop_range({self._list((op.lb, op.ub, op.step))}):")
                self._region(op.body, carried)
                self._assign(op, op.results, carried)
            case scf.IfOp():
                self._line(op, f"if {self._name(op.cond)}:")
                self._region(op.true_region, op.results)
                self._line(op, "else:")
                self._region(op.false_region, op.results)
            case scf.WhileOp():
                carried = list(op.before_region.block.args)
                self._assign(op, carried, op.arguments)
                self._line(op, f"for _ in {self._bind(partial(while_tests, op))}():")
                self._region(op.before_region, op.after_region.block.args)
                self._region(op.after_region, carried)
                self._assign(op, op.results, op.after_region.block.args)
            case scf.IndexSwitchOp():
                self._line(op, "if False: pass")
                for case, region in zip(op.cases.get_values(), op.case_regions, strict=True):
                    self._line(op, f"elif {self._name(op.arg)} == {int(case)}:")
                    self._region(region, op.results)
                self._line(op, "else:")
                self._region(op.default_region, op.results)
            case scf.ExecuteRegionOp():
                self._region(op.region, op.results, indent=0)
            case pto.Section():
                if op.kind is self._kind:
                    self._region(op.body, (), indent=0)
            case _:
                raise Unsupported(f"there is no code for {op.name}")
