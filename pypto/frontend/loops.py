"""`pypto.loop` and its companions."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from pypto.errors import CompileError
from pypto.frontend.capture.rewrite import RUNTIME
from pypto.frontend.control_flow import PEELED, Branch, Flow, LoopBody, variables_of
from pypto.frontend.diagnostics import user_frame
from pypto.frontend.scalar import Integer, SymbolicScalar, from_expr, sign, to_expr, to_int
from pypto.frontend.settings import SETTINGS
from pypto.frontend.tensor import Tensor
from pypto.frontend.trace import ACTIVE, Scope, current
from pypto.frontend.watcher import WATCHER
from pypto.lowering.analysis.index_expr import ONE, ZERO, Expr, at_least, ceil_divide, divide, equal, maximum

T = TypeVar("T")


class _Bounds(NamedTuple):
    start: Expr
    stop: Expr
    step: Expr

    @property
    def descends(self) -> bool:
        return self.step.surely_at_most(-1)

    @property
    def trips(self) -> Expr:
        direction = sign(self.step)
        return ceil_divide(maximum((self.stop - self.start) * direction, 0), self.step * direction)


class _LoopIndex(SymbolicScalar):
    def __init__(self, expr: Expr, bounds: _Bounds):
        super().__init__(expr)
        self.bounds = bounds


def _bounds(given: tuple[Any, ...], keywords: dict[str, Any]) -> _Bounds:
    if len(given) == 1 and isinstance(given[0], range):
        given = given[0].start, given[0].stop, given[0].step
    if len(given) > 3:
        raise CompileError(f"a loop takes a stop, or a start, a stop and perhaps a step, not {len(given)} values")
    stop = keywords.get("stop", keywords.get("end"))
    names = ("stop",) if len(given) == 1 and stop is None else ("start", "stop", "step")
    found = {"start": keywords.get("start", 0), "stop": stop, "step": keywords.get("step", 1)}
    found.update(zip(names, given, strict=False))
    bounds = _Bounds(*(to_expr(value, f"a loop's {name}") for name, value in found.items()))
    if bounds.step == 0:
        raise CompileError("a loop's step cannot be 0")
    return bounds


def loop(*bounds: Integer | range, parallel: bool = False, **hints: Any) -> Iterator[SymbolicScalar]:
    """A run-time loop, with the bounds of a `range`. `parallel` promises that its iterations are independent."""
    whole = _bounds(bounds, hints)
    _announce(hints)
    return _iterate(whole, whole.start, whole.trips, parallel, native=not whole.descends)


def loop_unroll(
    *bounds: Integer | range, unroll_list: Iterable[int] | None = None, parallel: bool = False, **hints: Any
) -> Iterator[tuple[SymbolicScalar, Any]]:
    """A run-time loop for each factor, largest first, giving an index and how far the body must go from it."""
    whole = _bounds(bounds, hints)
    given = unroll_list if isinstance(unroll_list, Iterable) else [unroll_list or 1]
    factors = sorted({1, *(to_int(factor, "an unroll factor") for factor in given)}, reverse=True)
    if factors[-1] < 1:
        raise CompileError(f"unroll factors must be positive, not {factors[-1]}")
    _announce({**hints, "unroll_list": factors})

    def chunks() -> Iterator[tuple[SymbolicScalar, Any]]:
        start, left = whole.start, whole.trips
        for factor in factors:
            trips, stride = divide(left, factor), whole.step * factor
            for index in _iterate(whole._replace(step=stride), start, trips, parallel, native=False):
                yield index, from_expr(stride)
            start, left = start + trips * stride, left - trips * factor

    return chunks()


def _announce(hints: dict[str, Any]) -> None:
    if (trace := ACTIVE.get()) is not None:
        trace.follow_user()
        WATCHER.get().loop(hints)


def _iterate(bounds: _Bounds, start: Expr, trips: Expr, parallel: bool, native: bool) -> Iterator[SymbolicScalar]:
    """Trace the body once, or twice if its first iteration gives a tensor another shape or dtype."""
    trace = current()
    trace.follow_user()
    flow = trace.part(Flow)
    if trace.location not in trace.facts.get(PEELED, ()) or trips.surely_at_most(1) or flow.offer is None:
        yield from _rolled(bounds, start, trips, parallel, native)
        return
    guard = None if trips.surely_at_least(1) else Branch(SymbolicScalar(at_least(trips, 1)), flow.offer())
    if guard:
        guard.then()
    yield from _rolled(bounds, start, ONE, parallel, native=False)
    yield from _rolled(bounds, start + bounds.step, trips - 1, parallel, native=False)
    if guard:
        guard.otherwise()
        guard.merge()


def _rolled(bounds: _Bounds, start: Expr, trips: Expr, parallel: bool, native: bool) -> Iterator[SymbolicScalar]:
    """Trace the body once. A `native` loop counts in the user's own terms, and any other counts its trips."""
    trace = current()
    trace.follow_user()
    flow = trace.part(Flow)
    # The offer reaches through generators that wrap the loop, but not into plain functions that they call.
    asker = user_frame().f_code
    offer = flow.offer if asker.co_flags & inspect.CO_GENERATOR or RUNTIME in asker.co_freevars else None
    if trips.surely_at_most(0):
        return
    settings = SETTINGS.get()
    flow.bounds.append(bounds)
    if trips == 1:
        try:
            yield _LoopIndex(start, bounds)
        finally:
            flow.bounds.pop()
            if trace is ACTIVE.get():
                SETTINGS.set(settings)
        return
    watched = offer() if offer else variables_of(trace, lambda: None)
    body = LoopBody(*(bounds if native else (ZERO, trips, ONE)), watched, bool(parallel))
    with _nothing_carried(body.scope, bounds, enforce=offer is None):
        index = body.index if native else start + body.index * bounds.step
        WATCHER.get().iteration(index)
        yield _LoopIndex(index, bounds)
    flow.bounds.pop()
    body.close()


@contextmanager
def _nothing_carried(scope: Scope, bounds: _Bounds, enforce: bool) -> Iterator[None]:
    """Without the source, variables cannot be carried, so refuse a body that seems to need it."""
    frame = user_frame()
    before = dict(frame.f_locals) if enforce else {}
    yield
    for name, old in before.items():
        new = frame.f_locals.get(name)
        if isinstance(old, Tensor):
            used_in = old.storage.last_used_in if old.storage else None
            carried = new is not old and used_in is not None and used_in.sees(scope)
        elif isinstance(old, int | float | SymbolicScalar) and not isinstance(new, _LoopIndex):
            alive = not isinstance(old, SymbolicScalar) or current().can_use(old.expr, scope)
            carried = alive and repr(new) not in (repr(old), repr(bounds.step))
        else:
            carried = False
        if carried:
            raise CompileError(
                f"{name!r} is rebound in this loop, which works only in a `for` statement of a function whose "
                "source is available\nMove the kernel to a file, or keep the value in a tensor and write `[:] =`.",
                scope.location,
            )


def _bounds_for(index: Integer) -> _Bounds:
    if isinstance(index, _LoopIndex):
        return index.bounds
    if not (open_loops := current().part(Flow).bounds):
        raise CompileError(f"{index!r} is not the index of a pypto.loop, and no such loop is open here")
    return open_loops[-1]


def is_loop_begin(scalar: Integer) -> SymbolicScalar:
    """Whether a loop's index is at its first iteration."""
    return SymbolicScalar(equal(to_expr(scalar), _bounds_for(scalar).start))


def is_loop_end(scalar: Integer) -> SymbolicScalar:
    """Whether a loop's index is at its last iteration."""
    bounds = _bounds_for(scalar)
    return SymbolicScalar(at_least((to_expr(scalar) + bounds.step - bounds.stop) * sign(bounds.step)))


def cond(scalar: T) -> T:
    """Its argument: a plain `if` already takes a symbolic test."""
    return scalar
