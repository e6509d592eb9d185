"""Values that depend on the path taken through a run-time loop or branch.

A join makes IR only when it is first used: a buffer for a tensor, a result of the `scf` op for a scalar. The
copies and yields that feed it are added when the trace ends.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from enum import Enum
from typing import Any, NamedTuple

from xdsl.dialects import scf
from xdsl.ir import Operation, OpResult, SSAValue, SSAValues

from pypto.dialects import pypto
from pypto.dialects.annotations import INDEPENDENT
from pypto.frontend.dtypes import DataType, Element
from pypto.frontend.scalar import SymbolicScalar, is_integer, may_trap, to_expr
from pypto.frontend.storage import Storage
from pypto.frontend.tensor import Tensor
from pypto.frontend.trace import Deferred, Extents, Scope, Trace, current
from pypto.frontend.variables import UNBOUND, Unknown
from pypto.lowering.analysis.index_expr import ZERO, Expr, clamp


class Edge:
    """A place from which control reaches a join: the end of a body, or the front of a loop."""

    def __init__(self, scope: Scope, before: Operation, valid: dict[Storage, Extents]):
        self.scope, self.before, self.valid = scope, before, valid
        self.first_copy: Operation | None = None

    def valid_of(self, storage: Storage) -> Extents:
        return self.valid.get(storage, storage.valid)

    def copy(self, trace: Trace, read: Callable[[], SSAValue], buffer: SSAValue) -> None:
        """All reads at an edge come before all writes, so that swaps and delay lines work."""
        with trace.before(self.first_copy or self.before, self.scope):
            value = read()
        with trace.before(self.before, self.scope):
            copy = trace.builder.assemble(value, buffer)
        self.first_copy = self.first_copy or copy


class Join:
    def __init__(self, body: Scope, label: str, on_use: Callable[[], None] | None):
        assert body.parent is not None
        self.trace, self.body, self.outside, self.name_hint = current(), body, body.parent, label
        self._on_use = on_use

    def _start(self) -> None:
        self.trace.unfinished.append(self._connect)
        if self._on_use is not None:
            self._on_use()
        self.body.op.attributes.pop(INDEPENDENT, None)

    def _connect(self) -> None:
        raise NotImplementedError


class ScalarJoin(Join):
    def __init__(self, body: Scope, label: str, on_use: Callable[[], None] | None = None):
        super().__init__(body, label, on_use)
        self.incoming: dict[Operation, tuple[Scope, Expr]] = {}

    def add(self, edge: Edge, expr: Expr) -> None:
        self.incoming[edge.before] = edge.scope, expr

    def expr(self, inside: bool) -> Expr:
        variable = self.trace.builder.indices.variable(_JoinedScalar(self, inside))
        return self.trace.adopt(Expr.of(variable), self.body if inside else self.outside)

    def _feeders(self) -> list[Operation]:
        op = self.body.op
        yields = [region.block.last_op for region in op.regions if region.block.last_op]
        return [op, *yields] if isinstance(op, scf.ForOp) else yields

    @functools.cached_property
    def position(self) -> int:
        op = self.body.op
        position = len(op.results)
        op.results = SSAValues((*op.results, OpResult(pypto.INDEX, op, position)))
        if isinstance(op, scf.ForOp):
            op.body.block.insert_arg(pypto.INDEX, position + 1)
        with self.trace.before(op, self.outside):
            undefined = self.trace.builder.index(0)
        for feeder in self._feeders():
            feeder.operands = [*feeder.operands, undefined]
        self._start()
        return position

    def _connect(self) -> None:
        self.trace.move_to(self.body.location)
        for feeder, (scope, expr) in self.incoming.items():
            with self.trace.before(feeder, scope):
                value = self.trace.builder.index(expr)
            feeder.operands[len(feeder.operands) - len(self.body.op.results) + self.position] = value


class _JoinedScalar(Deferred):
    def __init__(self, join: ScalarJoin, inside: bool):
        self.join, self.inside, self.name_hint = join, inside, join.name_hint

    def value(self, trace: Trace) -> SSAValue:
        op, position = self.join.body.op, self.join.position
        return op.regions[0].block.args[position + 1] if self.inside else op.results[position]


class TensorJoin(Join):
    def __init__(
        self, body: Scope, label: str, shape: Extents, dtype: DataType, on_use: Callable[[], None] | None = None
    ):
        super().__init__(body, label, on_use)
        self.shape, self.dtype = shape, dtype
        self._incoming: list[tuple[Edge, Callable[[], SSAValue]]] = []
        self._sources: list[Storage] = []
        self._buffer: SSAValue | None = None

    def add(self, edge: Edge, storage: Storage) -> None:
        if storage.make_buffer != self.buffer:
            with self.trace.before(edge.before, edge.scope):
                self._incoming.append((edge, storage.read_later(edge.valid_of(storage))))
        self._sources += (source for source in (storage.root, *storage.twins) if self.outside.sees(source.scope))

    def tensor(self, valid: Extents) -> Tensor:
        storage = Storage(self.shape, self.dtype, self.name_hint)
        storage.valid, storage.make_buffer, self._element = valid, self.buffer, storage.element
        storage.twins = list(dict.fromkeys(self._sources))
        for source in storage.twins:
            if not source.is_parameter:
                source.twins.append(storage)
        return Tensor.on(storage)

    def buffer(self) -> SSAValue:
        if self._buffer is None:
            with self.trace.before(self.body.op, self.outside):
                self._buffer = self.trace.builder.alloc(self.shape, self._element, self.name_hint)
            self._start()
        return self._buffer

    def _connect(self) -> None:
        self.trace.move_to(self.body.location)
        for edge, read in self._incoming:
            edge.copy(self.trace, read, self.buffer())


def is_tensor(value: object) -> bool:
    return isinstance(value, Tensor) and value.storage is not None


def is_scalar(value: object) -> bool:
    return is_integer(value) and not isinstance(value, Enum)


def same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if is_scalar(a) and is_scalar(b):
        return to_expr(a) == to_expr(b)
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(same, a, b))
    return isinstance(a, float | str | Element) and repr(a) == repr(b)


def parts_of(value: Any) -> dict[Any, Any] | None:
    """The items of a container that is merged item by item."""
    if type(value) is dict:
        return value
    return dict(enumerate(value)) if type(value) is list or isinstance(value, tuple) else None


def rebuilt(container: Any, parts: dict[Any, Any]) -> Any:
    if all(parts[key] is part for key, part in (parts_of(container) or {}).items()):
        return container
    if isinstance(container, dict):
        return parts
    return getattr(container, "_make", type(container))(parts.values())


def conflict(label: str, body: Scope, a: Any, b: Any) -> Unknown | None:
    """Why one variable cannot hold both `a` and `b`, if it cannot."""
    for value in (a, b):
        if isinstance(value, Unknown):
            return value
    if same(a, b) or (is_scalar(a) and is_scalar(b)):
        return None
    if is_tensor(a) and is_tensor(b):
        if (a.storage.shape, a.dtype) == (b.storage.shape, b.dtype):
            return None
        advice = "Give it one shape and dtype on every path."
    else:
        left, right = parts_of(a), parts_of(b)
        if left is not None and right is not None and type(a) is type(b) and left.keys() == right.keys():
            found = (conflict(f"{label}[{key!r}]", body, left[key], right[key]) for key in left)
            return next((unknown for unknown in found if unknown is not None), None)
        advice = "Only tensors and integers can change at run time. Keep it in a tensor, or unroll with `range`."
    shown = ["unset" if value is UNBOUND else repr(value) for value in (a, b)]
    return Unknown(f"{label!r} is {shown[0]} on one path through {body} and {shown[1]} on another\n{advice}")


class Merger:
    """Makes the values that variables have after a loop or branch."""

    def __init__(self, body: Scope, condition: Expr | None = None):
        assert body.parent is not None
        self.trace, self.body, self.outside, self.condition = current(), body, body.parent, condition

    def merge(self, label: str, paths: Sequence[tuple[Edge, Any]], on_use: Callable[[], None] | None = None) -> Any:
        """`on_use` is for a value that some path leaves unset, and is called if the result is ever needed."""
        paths = [(edge, value) for edge, value in paths if value is not UNBOUND]
        if not paths:
            return UNBOUND
        first, last = paths[0][1], paths[-1][1]
        if (unknown := conflict(label, self.body, first, last)) is not None:
            return unknown
        if is_scalar(first):
            expr = self._scalar(label, [(edge, to_expr(value)) for edge, value in paths], on_use)
            return first if expr == to_expr(first) else SymbolicScalar(expr)
        if is_tensor(first):
            return self._tensor(label, paths, on_use)
        if (parts := parts_of(first)) is None:
            return first
        merged = {key: self.merge(f"{label}[{key!r}]", [(e, v[key]) for e, v in paths], on_use) for key in parts}
        return rebuilt(first, merged)

    def _scalar(self, label: str, paths: Sequence[tuple[Edge, Expr]], on_use: Callable[[], None] | None) -> Expr:
        first, last = paths[0][1], paths[-1][1]
        if all(self.trace.can_use(expr, self.outside) for _, expr in paths):
            if first == last and (on_use is None or first.constant is not None):
                return first
            if self.condition is not None and first != last and _is_simple(first) and _is_simple(last):
                return self.condition * first + (1 - self.condition) * last
        join = ScalarJoin(self.body, label, on_use)
        for edge, expr in paths:
            join.add(edge, expr)
        return join.expr(inside=False)

    def valid_shape(self, shape: Extents, paths: Sequence[tuple[Edge, Extents]]) -> Extents:
        merged = []
        for axis, size in enumerate(shape):
            extent = self._scalar("valid", [(edge, valid[axis]) for edge, valid in paths], None)
            merged.append(extent if extent == paths[0][1][axis] else clamp(extent, 0, size))
        return tuple(merged)

    def _tensor(self, label: str, paths: Sequence[tuple[Edge, Any]], on_use: Callable[[], None] | None) -> Any:
        first = paths[0][1]
        if first is paths[-1][1] and self.outside.sees(first.storage.scope):
            return first
        if not all(edge.scope.sees(tensor.storage.scope) for edge, tensor in paths):
            return Unknown(f"{label!r} holds a tensor that does not outlive the loop or branch that made it")
        shape = first.storage.shape
        if not all(self.trace.can_use(size, self.outside) for size in shape):
            return Unknown(f"the shape of {label!r} is known only inside {self.body}; give it a constant shape")
        join = TensorJoin(self.body, label, shape, first.dtype, on_use)
        for edge, tensor in paths:
            join.add(edge, tensor.storage)
        return join.tensor(self.valid_shape(shape, [(edge, edge.valid_of(t.storage)) for edge, t in paths]))


def _is_simple(expr: Expr) -> bool:
    """Whether choosing it by arithmetic is safe, and keeps expressions small."""
    return expr.constant is not None or (len(expr.terms) <= 2 and not may_trap(expr))


class Layout(NamedTuple):
    """Describes a tensor, or with no dtype a scalar, that a loop carries from where its body first sets it."""

    shape: tuple[int, ...] = ()
    dtype: DataType | None = None


def _changed_axes(body: Scope, tensor: Hashable) -> frozenset[int]:
    return current().facts.get((body.key, "valid", tensor), frozenset())


def learn_changed_axes(body: Scope, tensor: Hashable, before: Extents, after: Extents) -> None:
    if changed := {axis for axis, extent in enumerate(after) if extent != before[axis]}:
        current().learn((body.key, "valid", tensor), _changed_axes(body, tensor) | changed)


class CarriedExtents:
    """A valid shape that a loop carries on the axes where an earlier attempt saw it change."""

    def __init__(self, body: Scope, key: Hashable, shape: Extents, entry: Edge, valid: Extents):
        self._body, self._key, self._shape, self._entry = body, key, shape, valid
        self._joins = {axis: ScalarJoin(body, "valid") for axis in sorted(_changed_axes(body, key))}
        for axis, join in self._joins.items():
            join.add(entry, valid[axis])
        self.inside = self._extents(inside=True)

    def _extents(self, inside: bool) -> Extents:
        return tuple(
            clamp(self._joins[axis].expr(inside), ZERO, self._shape[axis]) if axis in self._joins else extent
            for axis, extent in enumerate(self._entry)
        )

    def close(self, back: Edge, valid: Extents) -> Extents:
        learn_changed_axes(self._body, self._key, self.inside, valid)
        for axis, join in self._joins.items():
            join.add(back, valid[axis])
        return self._extents(inside=False)


class Carried:
    """A variable that one iteration of a loop hands to the next."""

    def __init__(self, body: Scope, label: str, entry: Edge, initial: Any):
        self._close: Callable[[Edge, Any], Any]
        self.inside: Any
        if isinstance(initial, Layout):
            if initial.dtype is None:
                self._carry_scalar(ScalarJoin(body, label))
            else:
                shape = tuple(map(Expr.of, initial.shape))
                self._carry_tensor(TensorJoin(body, label, shape, initial.dtype), entry, shape)
        elif is_scalar(initial):
            scalar = ScalarJoin(body, label)
            scalar.add(entry, to_expr(initial))
            self._carry_scalar(scalar)
        elif is_tensor(initial):
            tensor = TensorJoin(body, label, initial.storage.shape, initial.dtype)
            tensor.add(entry, initial.storage)
            self._carry_tensor(tensor, entry, entry.valid_of(initial.storage))
        else:
            parts = {k: Carried(body, f"{label}[{k!r}]", entry, v) for k, v in (parts_of(initial) or {}).items()}
            self.inside = rebuilt(initial, {key: part.inside for key, part in parts.items()})
            self._close = lambda back, final: rebuilt(initial, {k: p.close(back, final[k]) for k, p in parts.items()})

    def close(self, back: Edge, final: Any) -> Any:
        """Hand on `final`, which does not conflict with `inside`, and give the value after the loop."""
        return self._close(back, final)

    def _carry_scalar(self, join: ScalarJoin) -> None:
        def close(back: Edge, final: Any) -> SymbolicScalar:
            join.add(back, to_expr(final))
            return SymbolicScalar(join.expr(inside=False))

        self.inside, self._close = SymbolicScalar(join.expr(inside=True)), close

    def _carry_tensor(self, join: TensorJoin, entry: Edge, valid: Extents) -> None:
        extents = CarriedExtents(join.body, join.name_hint, join.shape, entry, valid)

        def close(back: Edge, final: Any) -> Tensor:
            join.add(back, final.storage)
            return join.tensor(extents.close(back, back.valid_of(final.storage)))

        self.inside, self._close = join.tensor(extents.inside), close
