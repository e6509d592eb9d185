"""C++ for what host and device functions share: names, scalars and control flow."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, UnrealizedConversionCastOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from pypto.backend.cpp.scalars import Unsupported, expression, literal, type_name
from pypto.backend.identifiers import stem
from pypto.dialects import pto
from pypto.dialects.annotations import location_of
from pypto.errors import CompileError

Parts = Sequence[str]
"""The C++ expressions that stand for one value: one for a scalar, and several for a view or a tile."""


class FunctionEmitter:
    """Writes the body of one function. Subclasses add their own ops and types."""

    def __init__(self, function: func.FuncOp, function_names: Collection[str]):
        self.function = function
        self.lines: list[str] = []
        self._function_names = function_names
        self._counts: Counter[str] = Counter()
        self._parts: dict[SSAValue, Parts] = {}
        self._depth = 1

    # Text

    def line(self, text: str) -> None:
        self.lines.append(text if text.startswith("#") else "  " * self._depth + text)

    @contextmanager
    def braces(self, opening: str) -> Iterator[None]:
        if opening == "else":
            opening = f"{self.lines.pop().strip()} else"
        self.line(f"{opening} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    def fresh(self, hint: str | None) -> str:
        """A new name. In lower case and ending in a number, it is no keyword, macro or name from the library."""
        base = stem(hint, "v").lower()
        while True:
            name = f"{base}_{self._counts[base]}"
            self._counts[base] += 1
            if name not in self._function_names:
                return name

    def let(self, type: str, hint: str | None, value: str) -> str:
        self.line(f"{type} {(name := self.fresh(hint))} = {value};")
        return name

    # Values

    def part_types(self, type: Attribute) -> Sequence[str]:
        return [f"__gm__ {type_name(type.element_type)}*" if isinstance(type, pto.PtrType) else type_name(type)]

    def parts(self, value: SSAValue) -> Parts:
        return self._parts[value]

    def name_of(self, value: SSAValue) -> str:
        return self._parts[value][0]

    def bind(self, value: SSAValue, parts: Parts) -> None:
        self._parts[value] = parts

    def define(self, value: SSAValue, *expressions: str) -> None:
        """Give `value` variables of its own."""
        self.bind(value, self.variables(value, expressions))

    def variables(self, value: SSAValue, initial: Parts = ()) -> Parts:
        types = self.part_types(value.type)
        starts = initial or ["{}"] * len(types)
        return [self.let(type, value.name_hint, start) for type, start in zip(types, starts, strict=True)]

    def carried(self, value: SSAValue) -> Parts:
        """The parts of a value that leaves through a yield, a call or a choice."""
        return self.parts(value)

    def parameters(self) -> list[str]:
        """Bind the function's arguments, and give their declarations."""
        declarations = []
        with _reporting(self.function):
            for argument in self.function.args:
                types = self.part_types(argument.type)
                names = [self.fresh(argument.name_hint or "arg") for _ in types]
                declarations += [f"{type} {name}" for type, name in zip(types, names, strict=True)]
                self.bind(argument, names)
        return declarations

    # Ops

    def emit_block(self, block: Block, arguments: Sequence[Parts] = (), destinations: Sequence[Parts] = ()) -> None:
        """The block's ops, and then the copy of what it yields into `destinations`."""
        for argument, parts in zip(block.args, arguments, strict=False):
            self.bind(argument, parts)
        for op in block.ops:
            with _reporting(op):
                if isinstance(op, scf.YieldOp | scf.ConditionOp):
                    self._assign(destinations, op.operands[len(op.operands) - len(destinations) :])
                else:
                    self.emit_op(op)

    def emit_op(self, op: Operation) -> None:
        match op:
            case arith.ConstantOp(value=IntegerAttr() | FloatAttr() as constant):
                self.bind(op.results[0], [literal(constant)])
            case arith.SelectOp():
                pairs = zip(self.part_types(op.result.type), self.carried(op.lhs), self.carried(op.rhs), strict=True)
                self.define(op.result, *(f"{self.name_of(op.cond)} ? {a} : {b}" for _, a, b in pairs))
            case scf.ForOp():
                self._emit_for(op)
            case scf.WhileOp():
                self._emit_while(op)
            case scf.IfOp() | scf.IndexSwitchOp():
                self._emit_branches(op)
            case _ if op.name.startswith("arith.") or isinstance(op, UnrealizedConversionCastOp):
                value = expression(op, [self.name_of(operand) for operand in op.operands])
                self.define(op.results[0], value)
            case _:
                raise Unsupported(f"{op.name} here")

    def _assign(self, destinations: Sequence[Parts], values: Sequence[SSAValue]) -> None:
        """All at once: a value may be what another destination held."""
        copies = [
            (variable, type, part)
            for variables, value in zip(destinations, values, strict=True)
            for variable, type, part in zip(variables, self.part_types(value.type), self.carried(value), strict=True)
            if variable != part
        ]
        changed = {variable for variable, _, _ in copies}
        sources = [self.let(type, "next", part) if part in changed else part for _, type, part in copies]
        for (variable, _, _), source in zip(copies, sources, strict=True):
            self.line(f"{variable} = {source};")

    def _bind_results(self, op: Operation, variables: Sequence[Parts]) -> None:
        for result, parts in zip(op.results, variables, strict=True):
            self.bind(result, parts)

    def _emit_for(self, op: scf.ForOp) -> None:
        induction, *arguments = op.body.block.args
        state = [self.variables(arg, self.carried(start)) for arg, start in zip(arguments, op.iter_args, strict=True)]
        index, (start, stop, step) = self.fresh(induction.name_hint or "i"), map(self.name_of, op.operands[:3])
        with self.braces(f"for ({type_name(induction.type)} {index} = {start}; {index} < {stop}; {index} += {step})"):
            self.emit_block(op.body.block, [[index], *state], state)
        self._bind_results(op, state)

    def _emit_while(self, op: scf.WhileOp) -> None:
        before, after = op.before_region.block, op.after_region.block
        state = [self.variables(arg, self.carried(start)) for arg, start in zip(before.args, op.operands, strict=True)]
        passed = [self.variables(result) for result in op.results]
        assert isinstance(before.last_op, scf.ConditionOp)
        with self.braces("while (true)"):
            self.emit_block(before, state, passed)
            self.line(f"if (!{self.name_of(before.last_op.condition)}) break;")
            self.emit_block(after, passed, state)
        self._bind_results(op, passed)

    def _emit_branches(self, op: scf.IfOp | scf.IndexSwitchOp) -> None:
        results, selector = [self.variables(result) for result in op.results], self.name_of(op.operands[0])
        if isinstance(op, scf.IfOp):
            arms = [(f"if ({selector})", op.true_region)]
            if op.false_region.blocks and (
                results or op.false_region.block.first_op is not op.false_region.block.last_op
            ):
                arms.append(("else", op.false_region))
        else:
            cases = zip(op.cases.iter_values(), op.case_regions, strict=True)
            arms = [(f"{'else ' * (n > 0)}if ({selector} == {case})", region) for n, (case, region) in enumerate(cases)]
            arms.append(("else" if arms else "", op.default_region))
        for opening, region in arms:
            with self.braces(opening):
                self.emit_block(region.block, (), results)
        self._bind_results(op, results)


@contextmanager
def _reporting(op: Operation) -> Iterator[None]:
    try:
        yield
    except Unsupported as what:
        raise CompileError(f"cannot emit C++ for {what}", location_of(op)) from None
