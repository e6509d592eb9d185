"""What rewritten code calls. On Python values each function does just what the original syntax did."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Collection, Iterable, Iterator
from types import GeneratorType
from typing import Any

from pypto.errors import CompileError
from pypto.frontend import scalar
from pypto.frontend.control_flow import Branch, Flow, variables_of
from pypto.frontend.scalar import SymbolicScalar, is_symbolic, truth
from pypto.frontend.tensor import Tensor
from pypto.frontend.trace import ACTIVE, current
from pypto.frontend.variables import Unknown
from pypto.frontend.watcher import WATCHER

Thunk = Callable[[], Any]


class _Decided:
    """An `if` on a Python value."""

    __slots__ = ("_taken",)

    def __init__(self, taken: bool):
        self._taken = taken

    def then(self) -> bool:
        return self._taken

    def otherwise(self) -> bool:
        return not self._taken

    def merge(self) -> None:
        pass


def branch(test: Any, mention: Thunk) -> Branch | _Decided:
    if is_symbolic(test):
        test = SymbolicScalar(truth(test.expr))
    return Branch(test, mention) if is_symbolic(test) else _Decided(bool(test))


def choose(test: Any, first: Thunk, second: Thunk) -> Any:
    arms = branch(test, lambda: None)
    if isinstance(arms, _Decided):
        return first() if arms.then() else second()
    arms.then()
    chosen = first()
    arms.otherwise()
    merged = arms.merge((chosen, second()))
    if isinstance(merged, Unknown):
        raise CompileError(merged.reason)
    return merged


def both(left: Any, right: Thunk) -> Any:
    if is_symbolic(left):
        return choose(left, lambda: _as_condition(right()), lambda: 0)
    return left and right()


def either(left: Any, right: Thunk) -> Any:
    if is_symbolic(left):
        return choose(left, lambda: 1 if truth(left.expr) == left.expr else left, lambda: _as_condition(right()))
    return left or right()


def _as_condition(value: Any) -> Any:
    return value if scalar.is_integer(value) else bool(value)


def negate(value: Any) -> Any:
    return ~value if is_symbolic(value) else not value


def contains(item: Any, container: Any) -> Any:
    if is_symbolic(item) and isinstance(container, list | tuple | set | frozenset | range):
        return _any(item == other for other in container)
    return item in container


def assigned(name: str, value: Any) -> None:
    if isinstance(value, Tensor) and value.storage is not None and ACTIVE.get() is not None:
        value.storage.christen(name)
        WATCHER.get().assigned(name, value.storage)


def holds(test: Any) -> Any:
    """A symbolic `assert` is checked at run time."""
    if not is_symbolic(test):
        return test
    trace = current()
    trace.follow_user()
    trace.check_range(0, 1, truth(test.expr), "a failed assertion")
    return True


def iterate(items: Any, mention: Thunk, overwritten: Collection[str], stopped: Thunk | None = None) -> Iterable[Any]:
    """The items of a `for` statement. A `pypto.loop` that starts while one is fetched gets its variables."""
    if ACTIVE.get() is not None and isinstance(items, Iterator):
        return _offering(items, mention, overwritten, stopped)
    return items if stopped is None else itertools.takewhile(lambda _: stopped() is not True, items)


def _offering(items: Iterator[Any], mention: Thunk, overwritten: Collection[str], stopped: Thunk | None) -> Any:
    trace = current()
    flow, scope = trace.part(Flow), trace.scope
    offer = functools.partial(variables_of, trace, mention, overwritten)
    while not (stopped and trace.scope is scope and stopped() is True):
        outer, flow.offer = flow.offer, offer
        try:
            item = next(items)
        except StopIteration:
            return
        finally:
            flow.offer = outer
        if trace.scope is not scope and not isinstance(items, GeneratorType):
            raise CompileError(f"pypto.loop cannot go through {type(items).__name__}(); compute from its index")
        yield item


def _extremum(plain: Callable[..., Any], symbolic: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def extremum(*args: Any, **kwargs: Any) -> Any:
        values = list(args[0]) if len(args) == 1 else args
        is_constant = any(isinstance(value, SymbolicScalar) for value in values) and all(map(scalar.is_integer, values))
        if "key" not in kwargs and (is_constant or any(map(is_symbolic, values))):
            return functools.reduce(symbolic, values)
        return plain(values, **kwargs)

    return extremum


def _quantifier(decisive: bool, combine: Callable[[Any, Any], Any]) -> Callable[[Iterable[Any]], Any]:
    def quantifier(values: Iterable[Any]) -> Any:
        result: Any = not decisive
        for value in values:
            if is_symbolic(value):
                result = combine(value, result)
            elif bool(value) == decisive:
                return decisive
        return result

    return quantifier


_any = _quantifier(True, operator.or_)

BUILTINS: dict[int, Callable[..., Any]] = {
    id(min): _extremum(min, scalar.minimum),
    id(max): _extremum(max, scalar.maximum),
    id(any): _any,
    id(all): _quantifier(False, operator.and_),
}
