"""What rewritten code calls. On Python values each function does just what the original syntax did."""

from __future__ import annotations

import functools
import itertools
import operator
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Set, ValuesView
from numbers import Real
from types import GeneratorType
from typing import Any

import numpy as np

from pypto.errors import CompileError
from pypto.frontend import scalar
from pypto.frontend.control_flow import Branch, Flow, variables_of
from pypto.frontend.dtypes import Element
from pypto.frontend.scalar import SymbolicScalar, is_symbolic, truth
from pypto.frontend.tensor import Tensor
from pypto.frontend.trace import ACTIVE, current
from pypto.frontend.variables import Unknown
from pypto.frontend.watcher import WATCHER

Thunk = Callable[[], Any]

_LISTINGS = (list, tuple, deque, Set, ValuesView)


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


def choose(test: Any, first: Thunk, second: Thunk, mention: Thunk = lambda: None) -> Any:
    arms = branch(test, mention)
    if isinstance(arms, _Decided):
        return first() if arms.then() else second()
    arms.then()
    chosen = first()
    arms.otherwise()
    merged = arms.merge((chosen, second()))
    if isinstance(merged, Unknown):
        raise CompileError(merged.reason)
    return merged


def both(left: Any, right: Thunk, is_test: bool = False, mention: Thunk = lambda: None) -> Any:
    if is_symbolic(left):
        return choose(left, lambda: _last_operand(right(), is_test), lambda: 0, mention)
    return left and right()


def either(left: Any, right: Thunk, is_test: bool = False, mention: Thunk = lambda: None) -> Any:
    if is_symbolic(left):
        own = 1 if truth(left.expr) == left.expr else left
        return choose(left, lambda: own, lambda: _last_operand(right(), is_test), mention)
    return left or right()


def _last_operand(value: Any, is_test: bool) -> Any:
    """Only its truth, unless it may be computed with. Then what cannot merge with an integer is refused."""
    is_data = isinstance(value, Real | Element | Tensor) and not is_test
    return value if is_data or scalar.is_integer(value) else bool(value)


def negate(value: Any) -> Any:
    return ~value if is_symbolic(value) else not value


def identical(a: Any, b: Any) -> Any:
    """`is`. A flag that has become symbolic, as in `found is True`, goes by its value."""
    for value, other in ((a, b), (b, a)):
        if isinstance(value, Unknown):
            raise CompileError(value.reason)
        if isinstance(value, SymbolicScalar) and isinstance(other, bool):
            return value == other
    return a is b


def _holds_symbol(value: Any) -> bool:
    return any(map(_holds_symbol, value)) if isinstance(value, list | tuple) else is_symbolic(value)


def _equal(a: Any, b: Any) -> Any:
    if isinstance(a, list | tuple) and isinstance(b, list | tuple) and isinstance(a, list) == isinstance(b, list):
        return len(a) == len(b) and _all(map(_equal, a, b))
    return a is b or a == b


def _fixed_keys(mapping: Mapping[Any, Any]) -> list[Any]:
    """A symbolic key stands for its expression and not its value, as in a cache of what has been traced."""
    return [key for key in mapping if not _holds_symbol(key)]


def contains(item: Any, container: Any) -> Any:
    """Python would go by hashes, which differ for scalars that are equal only at run time."""
    if isinstance(container, Mapping):
        return item in container or (_holds_symbol(item) and contains(item, _fixed_keys(container)))
    if isinstance(container, np.ndarray | range) and is_symbolic(item):
        container = np.ravel(container).tolist()
    if isinstance(container, _LISTINGS) and (_holds_symbol(item) or any(map(_holds_symbol, container))):
        return _any(_equal(item, other) for other in container)
    return item in container


def get(mapping: dict[Any, Any], key: Any, default: Any = None, /) -> Any:
    """`dict.get`."""

    def among(keys: list[Any]) -> Any:
        return choose(_equal(key, keys[0]), lambda: mapping[keys[0]], lambda: among(keys[1:])) if keys else default

    return among(_fixed_keys(mapping)) if _holds_symbol(key) and key not in mapping else dict.get(mapping, key, default)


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
                result = combine(SymbolicScalar(truth(value.expr)), result)
            elif bool(value) == decisive:
                return decisive
        return result

    return quantifier


_any, _all = _quantifier(True, operator.or_), _quantifier(False, operator.and_)

BUILTINS: dict[int, Callable[..., Any]] = {
    id(min): _extremum(min, scalar.minimum),
    id(max): _extremum(max, scalar.maximum),
    id(any): _any,
    id(all): _all,
}
