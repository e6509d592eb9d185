"""The state of one trace: the function being built, the scopes that are open, and what earlier attempts learned."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from xdsl.builder import Builder
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from pypto.dialects import pypto
from pypto.dialects.annotations import location_attr
from pypto.errors import CompileError, SourceLocation
from pypto.frontend.diagnostics import Notice, user_location
from pypto.limits import NESTING, TRACED_OPS
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import Atom, Expr, Index, Variable
from pypto.lowering.rewriting.builder import IRBuilder, OpT
from pypto.target import Target

Extents = tuple[Expr, ...]
_Result = TypeVar("_Result")

ACTIVE: ContextVar[Trace | None] = ContextVar("trace", default=None)


class Scope:
    """The kernel's body, or the body of a run-time loop or branch."""

    def __init__(self, parent: Scope | None, key: Hashable, location: SourceLocation, is_loop: bool = False):
        self.parent, self.key, self.location, self.is_loop = parent, key, location, is_loop
        self.depth: int = parent.depth + 1 if parent else 0
        NESTING.check(self.depth, "this run-time loop or branch", location)
        self.loop_depth: int = is_loop + (parent.loop_depth if parent else 0)
        self.op: Operation
        self.loads: dict[Hashable, Expr] = {}
        self._visits: Counter[SourceLocation] = Counter()

    def key_at(self, location: SourceLocation) -> Hashable:
        """Names the next thing made at `location`, in a way that holds from one attempt to the next."""
        self._visits[location] += 1
        return self.key, location, self._visits[location]

    def outwards(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent

    def sees(self, other: Scope) -> bool:
        return other is self or other in self.outwards()

    def __str__(self) -> str:
        return f"the run-time {'loop' if self.is_loop else 'branch'} at {self.location}"


class Deferred:
    """The source of a variable that costs no IR until something uses it."""

    name_hint: str

    def value(self, trace: Trace) -> SSAValue:
        raise NotImplementedError


class _TraceBuilder(IRBuilder):
    def __init__(self, trace: Trace):
        super().__init__(Builder(InsertPoint.at_end(trace.body)), IndexAnalysis())
        self._trace = trace
        self._ops_left = TRACED_OPS.most

    def emit(self, op: OpT) -> OpT:
        self._ops_left -= 1
        if self._ops_left < 0:
            advice = "Python's loops are unrolled, and pypto.loop is not."
            raise TRACED_OPS.error("this kernel", self._trace.location, advice)
        return super().emit(op)

    def _materialize_atom(self, atom: Atom) -> SSAValue:
        if isinstance(atom, Variable):
            home = self._trace.homes.get(atom)
            if home is not None or not isinstance(atom.source, Deferred):
                self._trace.require_visible(home, "symbolic scalar")
            if isinstance(atom.source, Deferred):
                return atom.source.value(self._trace)
        return super()._materialize_atom(atom)


class Trace:
    """One attempt at tracing a kernel.

    A loop's body is traced on the guess that nothing changes from one iteration to the next. When its end shows
    otherwise, the trace `learn`s so, and the kernel is traced again with that value carried.
    """

    def __init__(
        self,
        location: SourceLocation,
        target: Target,
        facts: dict[Hashable, Any] | None = None,
        external: Collection[int] = (),
    ):
        self.target = target
        self.in_operation = False
        self.facts = {} if facts is None else facts
        self.learned = False
        self.external = external
        """The ids of the Python objects that existed before the trace."""
        self.body = Block()
        self.scope = Scope(None, (), location)
        self.builder: IRBuilder = _TraceBuilder(self)
        self.homes: dict[Variable, Scope] = {}
        self.named_axes: dict[Variable, Expr] = {}
        self.named_scalars: dict[str, Expr] = {}
        self.unfinished: list[Callable[[], None]] = []
        self.rereads: list[pypto.SliceOp] = []
        self.notices: list[Notice] = []
        self.memo: dict[Any, Any] = {}
        self.move_to(location)

    def part(self, kind: type[_Result]) -> _Result:
        """This trace's one instance of `kind`, in which a module that builds on this one keeps its state."""
        if kind not in self.memo:
            self.memo[kind] = kind()
        return self.memo[kind]

    def move_to(self, location: SourceLocation) -> None:
        self.location = location
        self.builder.location = location_attr(location)

    def follow_user(self) -> None:
        if (location := user_location()) != self.location:
            self.move_to(location)

    def learn(self, key: Hashable, fact: object) -> None:
        if self.facts.get(key) != fact:
            self.facts[key], self.learned = fact, True

    def require_a5(self, feature: str) -> None:
        if self.target.arch != "a5":
            raise CompileError(
                f"{feature} is not supported on {self.target.name}; the target a5 has it\n"
                'Compile with target="a5", or set PYPTO_TARGET=a5.'
            )

    def warn(self, message: str, location: SourceLocation | None = None) -> None:
        if (notice := Notice(message, location or self.location)) not in self.notices:
            self.notices.append(notice)

    def adopt(self, expr: Expr, scope: Scope | None = None) -> Expr:
        """Note that the new variables in `expr` exist only within a scope, by default the current one."""
        for variable in expr.variables():
            self.homes.setdefault(variable, scope or self.scope)
        return expr

    def can_use(self, expr: Expr, scope: Scope) -> bool:
        return all(scope.sees(self.homes.get(variable, scope)) for variable in expr.variables())

    def require_visible(self, home: Scope | None, kind: str) -> None:
        if home is not None and self.scope.sees(home):
            return
        if home is None or not any(map(self.scope.sees, home.outwards())):
            raise CompileError(f"this {kind} belongs to another kernel or call; pass it as an argument")
        raise CompileError(
            f"this {kind} was made inside {home} and does not outlive it\n"
            "Keep it in a local variable of a function whose source is available, "
            "or declare a tensor beforehand and write it with `[:] =`."
        )

    @contextmanager
    def before(self, op: Operation, scope: Scope) -> Iterator[None]:
        """Go back for a while to build in front of `op`, which is in `scope`."""
        saved, self.scope = self.scope, scope
        try:
            with self.builder.at(InsertPoint.before(op)):
                yield
        finally:
            self.scope = saved

    @contextmanager
    def back_in(self, scope: Scope) -> Iterator[None]:
        """Build at the latest point of an open scope that comes before everything still open inside it."""
        if scope is self.scope:
            yield
        else:
            with self.before(self.open_child(scope).op, scope):
                yield

    def open_child(self, scope: Scope) -> Scope:
        return next(inner for inner in self.scope.outwards() if inner.parent is scope)

    def check_range(self, start: Index, size: Index, extent: Index, subject: str) -> None:
        """Check at run time that a range is empty or lies within an extent, unless that is certain."""
        start, size = Expr.of(start), Expr.of(size)
        if not (size.surely_at_most(0) or (start.surely_at_least(0) and (start + size).surely_at_most(extent))):
            index = self.builder.index
            self.builder.emit(pypto.CheckRangeOp(index(start), index(size), index(extent), subject))

    def require_closed(self, scope: Scope) -> None:
        if self.scope is not scope:
            raise CompileError(
                f"control left {self.scope} early, by an exception or a jump that cannot be compiled\n"
                "Put the rest of its body under an `if` instead.",
                self.scope.location,
            )

    def finish(self) -> None:
        self.builder.vec_tile = None
        while self.unfinished:
            self.unfinished.pop()()
        for reread in self.rereads:
            reread.result.replace_all_uses_with(reread.source)
            reread.detach()
            reread.erase()


def current() -> Trace:
    if (trace := ACTIVE.get()) is None:
        raise CompileError(
            "tensor operations work only inside a kernel; decorate the function with @pypto.frontend.jit",
            user_location(),
        )
    return trace


def remembered(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """Keeps results until the trace ends. A lasting cache of expressions would keep the IR of their variables alive."""

    @functools.wraps(function)
    def recall(*arguments: Hashable) -> _Result:
        memo = {} if (trace := ACTIVE.get()) is None else trace.memo
        if (key := (function, arguments)) not in memo:
            memo[key] = function(*arguments)
        return memo[key]

    return recall


def builder() -> IRBuilder:
    return current().builder
