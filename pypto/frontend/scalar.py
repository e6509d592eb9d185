"""Integers that are known only at run time."""

from __future__ import annotations

import functools
import itertools
import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from pypto.errors import CompileError
from pypto.frontend.diagnostics import user_frame
from pypto.frontend.trace import ACTIVE, Deferred, Trace
from pypto.lowering.analysis import index_expr
from pypto.lowering.analysis.index_expr import ZERO, Application, Expr, Index, Kind, Variable, at_least, equal

_serials = itertools.count(-1, -1)


class Symbol(Deferred):
    """A name that nothing has given a value."""

    def __init__(self, name: str, is_axis: bool):
        self.name_hint, self.is_axis = name, is_axis

    def value(self, trace: Trace) -> SSAValue:
        if self.is_axis:
            raise CompileError(f"the dynamic axis {self.name_hint!r} is not an axis of any parameter of this kernel")
        trace.warn(f"no variable or scalar is named {self.name_hint!r}, so SymbolicScalar({self.name_hint!r}) is 0")
        return trace.builder.index(0)


@functools.cache
def _symbol(name: str, is_axis: bool = False) -> Expr:
    return Expr.of(Variable(Symbol(name, is_axis), next(_serials), ZERO if is_axis else None))


def _is_flag(expr: Expr) -> bool:
    return expr.surely_at_least(0) and expr.surely_at_most(1)


def truth(expr: Expr) -> Expr:
    """1 where `expr` is not 0."""
    return expr if _is_flag(expr) else 1 - equal(expr)


def sign(expr: Expr) -> Expr:
    """-1 where `expr` is negative, and otherwise 1."""
    return 2 * at_least(expr) - 1


def _nonzero(divisor: Expr) -> Expr:
    if divisor == 0:
        raise CompileError("a symbolic scalar is divided by zero")
    return divisor


def _divide(a: Expr, b: Expr) -> Expr:
    return index_expr.divide(a, _nonzero(b))


def _remainder(a: Expr, b: Expr) -> Expr:
    return index_expr.remainder(a, _nonzero(b))


def _power(base: Expr, exponent: Expr) -> Expr:
    if exponent.constant is None or exponent.constant < 0:
        raise CompileError(f"the exponent of a symbolic scalar must be a constant of at least 0, not {exponent}")
    return index_expr.product([base] * exponent.constant)


def _masked(value: Expr, mask: int) -> Expr:
    """Python's `value & mask`, taken one run of set bits at a time."""
    if value.constant is not None:
        return Expr.of(value.constant & mask)
    if _is_flag(value):
        return value * (mask & 1)
    if mask < 0:
        return value - _masked(value, ~mask)
    if mask >> 62:
        raise CompileError(
            f"a mask for a symbolic scalar may set or clear bits 0 to 61, not bit {mask.bit_length() - 1}"
        )
    kept = ZERO
    while mask:
        low = mask & -mask
        high = (mask + low) & ~mask
        kept += _floored_remainder(value, high) - _floored_remainder(value, low)
        mask -= high - low
    return kept


def _both(a: Expr, b: Expr) -> Expr:
    """Logic between two symbols, but with a constant such as the 3 of `i & 3` it is on bits, as in Python."""
    value, mask = (a, b.constant) if a.constant is None else (b, a.constant)
    return truth(a) * truth(b) if mask is None else _masked(value, mask)


def _either(a: Expr, b: Expr) -> Expr:
    if a.constant is None and b.constant is None:
        return index_expr.maximum(truth(a), truth(b))
    return a + b - _both(a, b)


def _exclusive(a: Expr, b: Expr) -> Expr:
    """Always on bits, which on comparisons is logic as well."""
    if a.constant is not None or b.constant is not None:
        return a + b - 2 * _both(a, b)
    if _is_flag(a) and _is_flag(b):
        return 1 - equal(a, b)
    if not (limits := [side.upper_bound() for side in (a, b) if side.surely_at_least(0) and side.surely_at_most(255)]):
        raise CompileError(
            f"one side of `^` must be a constant, or known to lie from 0 to 255, but it has {a} and {b}\n"
            "Compare a flag with 0, or mask a number, as in `n & 15`."
        )
    bits = (_masked(a, 1 << n) * _masked(_shift_right(b, Expr.of(n)), 1) for n in range(int(min(limits)).bit_length()))
    return a + b - 2 * index_expr.total(bits)


def _floored_remainder(value: Expr, modulus: Index) -> Expr:
    rest = index_expr.remainder(value, modulus)
    return rest if value.surely_at_least(0) else index_expr.remainder(rest + modulus, modulus)


def _bit(position: Expr) -> int:
    if position.constant is None or not 0 <= position.constant < 63:
        raise CompileError(f"a symbolic scalar is shifted by a constant from 0 to 62, not by {position}")
    return 1 << position.constant


def _shift_right(value: Expr, count: Expr) -> Expr:
    rest = ZERO if value.surely_at_least(0) else _floored_remainder(value, _bit(count))
    return index_expr.divide(value - rest, _bit(count))


def _operator(
    symbolic: Callable[[Expr, Expr], Expr], plain: Callable[[Any, Any], Any], reflected: bool = False
) -> Callable[[SymbolicScalar, Any], Any]:
    def apply(self: SymbolicScalar, other: Any) -> Any:
        order = -1 if reflected else 1
        if is_integer(other):
            return SymbolicScalar(symbolic(*(self.expr, to_expr(other))[::order]))
        if not isinstance(other, numbers.Real):
            return NotImplemented
        if not self.is_concrete():
            raise CompileError(
                f"symbolic scalars are integers, so {self} cannot be combined with the float {other}\n"
                "Apply each to a tensor in turn, or make a tensor with pypto.full(shape, scalar, dtype)."
            )
        return plain(*(int(self), other)[::order])

    return apply


def _both_ways(symbolic: Callable[[Expr, Expr], Expr], plain: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    return _operator(symbolic, plain), _operator(symbolic, plain, reflected=True)


class SymbolicScalar:
    """A run-time integer, made from an int, a bool, a name, or a name and an int."""

    __array_ufunc__ = None

    def __init__(self, arg0: Any = 0, arg1: Any = None):
        if not isinstance(arg0, str):
            self._expr = to_expr(arg0)
        elif arg1 is None:
            self._expr = _look_up(arg0)
        else:
            self._expr = to_expr(arg1)
            if (trace := ACTIVE.get()) is not None:
                trace.named_scalars[arg0] = self._expr

    @property
    def expr(self) -> Expr:
        trace = ACTIVE.get()
        return self._expr.substitute(trace.named_axes) if trace and trace.named_axes else self._expr

    __add__, __radd__ = _both_ways(operator.add, operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub, operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul, operator.mul)
    __truediv__, __rtruediv__ = _both_ways(_divide, operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(_divide, operator.floordiv)
    __mod__, __rmod__ = _both_ways(_remainder, operator.mod)
    __pow__, __rpow__ = _both_ways(_power, operator.pow)
    __and__, __rand__ = _both_ways(_both, operator.and_)
    __or__, __ror__ = _both_ways(_either, operator.or_)
    __xor__, __rxor__ = _both_ways(_exclusive, operator.xor)
    __lshift__, __rlshift__ = _both_ways(lambda a, b: a * _bit(b), operator.lshift)
    __rshift__, __rrshift__ = _both_ways(_shift_right, operator.rshift)
    __eq__: Any = _operator(equal, operator.eq)
    __ne__: Any = _operator(lambda a, b: 1 - equal(a, b), operator.ne)
    __lt__, __gt__ = _both_ways(lambda a, b: at_least(b, a + 1), operator.lt)
    __le__, __ge__ = _both_ways(lambda a, b: at_least(b, a), operator.le)

    def __divmod__(self, other: Integer) -> tuple[SymbolicScalar, SymbolicScalar]:
        return self // other, self % other

    def __rdivmod__(self, other: Integer) -> tuple[SymbolicScalar, SymbolicScalar]:
        return other // self, other % self

    def __neg__(self) -> SymbolicScalar:
        return SymbolicScalar(-self.expr)

    def __pos__(self) -> SymbolicScalar:
        return self

    def __invert__(self) -> SymbolicScalar:
        return SymbolicScalar(1 - truth(self.expr))

    def __abs__(self) -> SymbolicScalar:
        return self.max(-self)

    def min(self, other: Integer) -> SymbolicScalar:
        return minimum(self, other)

    def max(self, other: Integer) -> SymbolicScalar:
        return maximum(self, other)

    def as_variable(self) -> None:
        """A hint that changes nothing here."""

    def simplify(self) -> SymbolicScalar:
        return self

    def is_concrete(self) -> bool:
        return self.expr.constant is not None

    is_immediate = is_concrete

    def is_symbol(self) -> bool:
        return isinstance(self.expr.atom, Variable)

    def is_expression(self) -> bool:
        return not (self.is_concrete() or self.is_symbol())

    def concrete(self) -> int:
        if (constant := self.expr.constant) is None:
            raise CompileError(
                f"{self} is known only at run time, but Python needs its value now\n"
                "It cannot be a `range` bound, a list subscript or the argument of `int`; loop with pypto.loop."
            )
        return constant

    __int__ = __index__ = concrete

    def __bool__(self) -> bool:
        if not self.is_concrete():
            raise CompileError(
                f"whether {self} holds is known only at run time, but Python needs to know now\n"
                "Only `if`, `and`, `or`, `not`, `min` and `max` can take a symbolic value (`while` cannot), and "
                "only in a function that the kernel calls directly and whose source is available."
            )
        return bool(self.concrete())

    def __hash__(self) -> int:
        return hash(self._expr)

    def __repr__(self) -> str:
        return repr(self.expr)

    def __format__(self, spec: str) -> str:
        return format(self.concrete() if self.is_concrete() else repr(self), spec)

    def __deepcopy__(self, memo: object) -> SymbolicScalar:
        return self


Integer = int | SymbolicScalar


def _look_up(name: str) -> Expr:
    """A scalar that is given only a name stands for the variable, or the earlier scalar, of that name."""
    if (trace := ACTIVE.get()) is None:
        return _symbol(name)
    variable = user_frame().f_locals.get(name)
    return to_expr(variable) if is_integer(variable) else trace.named_scalars.get(name, _symbol(name))


def is_integer(value: object) -> bool:
    return isinstance(value, int | SymbolicScalar | Expr | np.integer | np.bool_)


def is_symbolic(value: object) -> bool:
    return isinstance(value, SymbolicScalar) and not value.is_concrete()


def to_expr(value: Any, what: str = "this") -> Expr:
    if isinstance(value, SymbolicScalar):
        return value.expr
    if isinstance(value, Expr):
        return value
    if hasattr(value, "__index__") or isinstance(value, np.bool_) or (isinstance(value, float) and value.is_integer()):
        try:
            return Expr.of(int(value))
        except (TypeError, ValueError, RuntimeError):
            pass
    raise CompileError(f"{what} must be an int or a symbolic scalar, not {value!r}")


def to_int(value: object, what: str) -> int:
    if (constant := to_expr(value, what).constant) is None:
        raise CompileError(f"{what} must be known at compile time, but is {value}")
    return constant


def from_expr(expr: Index) -> Integer:
    """A plain int where that will do."""
    constant = Expr.of(expr).constant
    return SymbolicScalar(expr) if constant is None else constant


def may_trap(expr: Expr) -> bool:
    """Whether computing `expr` could divide by zero, so that it has to stay under its guard."""
    return any(
        (atom.kind in (Kind.DIV, Kind.REM) and not atom.operands[1].surely_at_least(1))
        or any(map(may_trap, atom.operands))
        for atom in expr.atoms()
        if isinstance(atom, Application)
    )


def dynamic(name: str) -> SymbolicScalar:
    """A named dynamic axis, for use in annotations and in the kernel's body."""
    return SymbolicScalar(_symbol(str(name), is_axis=True))


def minimum(a: Integer, b: Integer) -> SymbolicScalar:
    """The smaller of two scalars."""
    return SymbolicScalar(index_expr.minimum(*(to_expr(value, "an operand of min") for value in (a, b))))


def maximum(a: Integer, b: Integer) -> SymbolicScalar:
    """The larger of two scalars."""
    return SymbolicScalar(index_expr.maximum(*(to_expr(value, "an operand of max") for value in (a, b))))


def ceildiv(a: Integer, b: Integer) -> SymbolicScalar:
    """The quotient of two scalars, rounded up."""
    dividend, divisor = to_expr(a, "the dividend"), _nonzero(to_expr(b, "the divisor"))
    direction = sign(divisor)
    # Division rounds toward zero, which is already up for a negative quotient.
    return SymbolicScalar(_divide(dividend + (divisor - direction) * at_least(dividend * direction), divisor))
