"""Run-time integers as polynomials, kept in a normal form so that equal extents compare equal.

An `Expr` is a sum of products of atoms. An atom is a variable, or an operation that does not distribute:
min, max, C division and remainder, or a comparison with zero, which is worth 0 or 1. Constructors fold
whatever the variables' bounds decide.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import IntEnum
from operator import attrgetter

from pypto.errors import LimitError

_MOST_TERMS, _MOST_DEGREE, _MOST_BITS = 4096, 64, 4096
_PROOF_STEPS = 96
"""Bounding splits into cases at each min and max. Past this many steps it settles for intervals."""


class Kind(IntEnum):
    MIN = 1
    MAX = 2
    DIV = 3
    REM = 4
    NON_NEGATIVE = 5
    ZERO = 6


class Atom:
    __slots__ = ("high", "low", "proven", "rank")

    low: float
    high: float
    rank: tuple[int, int, int]
    """Orders atoms so that each comes after all that its operands or bounds mention."""
    proven: dict[object, float]
    """The bounds found so far for expressions that have the same innermost variable. They die with it."""


class Variable(Atom):
    """An unknown within inclusive bounds, which may mention variables of a lower `serial`."""

    __slots__ = ("lower", "source", "upper")

    def __init__(self, source: object, serial: int, lower: Expr | None = None, upper: Expr | None = None):
        self.source, self.lower, self.upper = source, lower, upper
        self.low = -math.inf if lower is None else lower.lower_bound()
        self.high = math.inf if upper is None else upper.upper_bound()
        self.rank, self.proven = (serial, 0, 0), {}

    def __hash__(self) -> int:
        return self.rank[0]

    def __repr__(self) -> str:
        return getattr(self.source, "name_hint", None) or f"s{self.rank[0]}"


class Application(Atom):
    __slots__ = ("kind", "operands")

    def __init__(self, kind: Kind, operands: tuple[Expr, ...], low: float, high: float):
        self.kind, self.operands, self.low, self.high = kind, operands, low, high
        atoms = [atom for operand in operands for atom in operand.atoms()]
        self.proven = max(atoms, key=_rank).proven if atoms else {}
        ranks = [atom.rank for atom in atoms] or [(0, 0, 0)]
        self.rank = (max(r[0] for r in ranks), max(r[1] for r in ranks) + 1, hash((int(kind), operands)))

    def __hash__(self) -> int:
        return self.rank[2]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Application) and self.rank == other.rank and self.operands == other.operands

    def __repr__(self) -> str:
        return f"{self.kind.name.lower()}({', '.join(map(repr, self.operands))})"


Monomial = tuple[Atom, ...]


class Expr:
    """Compares and hashes by structure, and equals an int when it is that constant."""

    __slots__ = ("_hash", "terms")

    def __init__(self, terms: dict[Monomial, int]):
        """Takes over `terms`."""
        self.terms = {m: factor for m, factor in terms.items() if factor} if 0 in terms.values() else terms
        self._hash: int | None = None

    @staticmethod
    def of(value: Index | Atom) -> Expr:
        if isinstance(value, Expr):
            return value
        return Expr({(value,): 1} if isinstance(value, Atom) else {(): int(value)})

    @property
    def constant(self) -> int | None:
        if len(self.terms) > 1:
            return None
        return self.terms.get(()) if self.terms else 0

    @property
    def atom(self) -> Atom | None:
        """The atom that this is, if it is nothing more."""
        if len(self.terms) != 1:
            return None
        ((monomial, factor),) = self.terms.items()
        return monomial[0] if factor == 1 and len(monomial) == 1 else None

    def sorted_terms(self) -> list[tuple[Monomial, int]]:
        """The terms, with those of outer variables first."""
        return sorted(self.terms.items(), key=lambda term: [atom.rank for atom in reversed(term[0])])

    def atoms(self) -> Iterator[Atom]:
        return (atom for monomial in self.terms for atom in monomial)

    def variables(self) -> set[Variable]:
        found: set[Atom] = set()
        pending = list(self.atoms())
        while pending:
            if (atom := pending.pop()) not in found:
                found.add(atom)
                if isinstance(atom, Application):
                    pending += (inner for operand in atom.operands for inner in operand.atoms())
        return {atom for atom in found if isinstance(atom, Variable)}

    def substitute(self, values: Mapping[Variable, Expr]) -> Expr:
        def replace(atom: Atom) -> Expr:
            if isinstance(atom, Application):
                return _CONSTRUCTORS[atom.kind](*(operand.substitute(values) for operand in atom.operands))
            assert isinstance(atom, Variable)
            return values.get(atom, Expr.of(atom))

        if values.keys().isdisjoint(self.variables()):
            return self
        return total(product(map(replace, monomial)) * factor for monomial, factor in self.terms.items())

    def lower_bound(self) -> float:
        return _lower_bound(self, math.inf, [_PROOF_STEPS])

    def upper_bound(self) -> float:
        return -(-self).lower_bound()

    def surely_at_least(self, other: Index) -> bool:
        return _lower_bound(self - other, 0, [_PROOF_STEPS]) >= 0

    def surely_at_most(self, other: Index) -> bool:
        return Expr.of(other).surely_at_least(self)

    def exact_quotient(self, divisor: Index) -> Expr | None:
        """The polynomial that gives this when multiplied by `divisor`, if there is one."""
        divisor = Expr.of(divisor)
        if not divisor.terms:
            return None
        atoms, scale = divisor.sorted_terms()[-1]
        quotient, rest = ZERO, self
        while rest.terms:
            monomial, factor = rest.sorted_terms()[-1]
            remaining = _without(monomial, atoms)
            if remaining is None or factor % scale:
                return None
            term = Expr({remaining: factor // scale})
            quotient, rest = quotient + term, rest - term * divisor
        return quotient

    def __add__(self, other: Index) -> Expr:
        terms = dict(self.terms)
        for monomial, factor in Expr.of(other).terms.items():
            terms[monomial] = terms.get(monomial, 0) + factor
        return Expr(terms)

    def __mul__(self, other: Index) -> Expr:
        if type(other) is int:
            return Expr({monomial: factor * other for monomial, factor in self.terms.items()})
        terms: dict[Monomial, int] = {}
        for right, b in Expr.of(other).terms.items():
            for left, a in self.terms.items():
                monomial = tuple(sorted(left + right, key=_rank)) if left and right else left or right
                terms[monomial] = factor = terms.get(monomial, 0) + a * b
                if len(terms) > _MOST_TERMS or len(monomial) > _MOST_DEGREE or factor.bit_length() > _MOST_BITS:
                    raise LimitError(
                        f"multiplied out, this integer exceeds the limit of {_MOST_TERMS:,} terms, "
                        f"degree {_MOST_DEGREE} or {_MOST_BITS:,} bits"
                    )
        return Expr(terms)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Expr:
        return Expr({monomial: -factor for monomial, factor in self.terms.items()})

    def __sub__(self, other: Index) -> Expr:
        terms = dict(self.terms)
        for monomial, factor in Expr.of(other).terms.items():
            terms[monomial] = terms.get(monomial, 0) - factor
        return Expr(terms)

    def __rsub__(self, other: Index) -> Expr:
        return -self + other

    def __eq__(self, other: object) -> bool:
        return (
            self.terms == other.terms if isinstance(other, Expr) else isinstance(other, int) and self.constant == other
        )

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.terms.items()) if self.constant is None else self.constant)
        return self._hash

    def __repr__(self) -> str:
        def show(monomial: Monomial, factor: int) -> str:
            return "*".join(map(repr, monomial if factor == 1 and monomial else (factor, *monomial)))

        return " + ".join(show(*term) for term in reversed(self.sorted_terms())).replace("+ -", "- ") or "0"


Index = Expr | int
ZERO, ONE = Expr.of(0), Expr.of(1)


def total(terms: Iterable[Index]) -> Expr:
    result = ZERO
    for term in terms:
        result = result + term
    return result


def product(factors: Iterable[Index]) -> Expr:
    result = ONE
    for factor in factors:
        result = result * factor
    return result


def minimum(*operands: Index) -> Expr:
    return _extremum(Kind.MIN, operands)


def maximum(*operands: Index) -> Expr:
    return _extremum(Kind.MAX, operands)


def clamp(value: Index, low: Index, high: Index) -> Expr:
    return maximum(low, minimum(value, high))


def divide(dividend: Index, divisor: Index) -> Expr:
    """The quotient rounded toward zero."""
    a, b = Expr.of(dividend), Expr.of(divisor)
    if (exact := a.exact_quotient(b)) is not None:
        return exact
    if a.constant is not None and b.constant:
        return Expr.of(abs(a.constant) // abs(b.constant) * (1 if a.constant * b.constant > 0 else -1))
    if not (a.surely_at_least(0) and b.surely_at_least(0)) or b == 0:
        limit = max(-a.lower_bound(), a.upper_bound())
        return Expr.of(Application(Kind.DIV, (a, b), -limit, limit))
    whole = total(part for m, factor in a.terms.items() if m and (part := Expr({m: factor}).exact_quotient(b)))
    if whole.terms and (rest := a - whole * b).surely_at_least(0):
        return whole + divide(rest, b)
    if a.surely_at_most(b - 1):
        return ZERO
    low = a.lower_bound() // b.constant if b.constant else 0
    high = a.upper_bound()
    if high != math.inf:
        high //= max(1, b.lower_bound())
    return Expr.of(int(low) if low == high else Application(Kind.DIV, (a, b), low, high))


def remainder(dividend: Index, divisor: Index) -> Expr:
    """What `divide` leaves over, with the sign of the dividend."""
    a, b = Expr.of(dividend), Expr.of(divisor)
    quotient = divide(a, b)
    if not any(
        isinstance(atom, Application) and atom.kind == Kind.DIV and atom.operands[1] == b for atom in quotient.atoms()
    ):
        return a - quotient * b
    limit = max(0, max(-b.lower_bound(), b.upper_bound()) - 1)
    return Expr.of(Application(Kind.REM, (a, b), 0 if a.surely_at_least(0) else -limit, limit))


def ceil_divide(dividend: Index, divisor: Index) -> Expr:
    """The quotient rounded up, for a positive divisor and a dividend that is not negative."""
    return divide(Expr.of(dividend) + divisor - 1, divisor)


def round_up(size: int, multiple: int) -> int:
    """Of a size that is known at compile time."""
    return -(-size // multiple) * multiple


def at_least(left: Index, right: Index = 0) -> Expr:
    """1 when `left >= right` and otherwise 0. Conditions combine as `a * b`, `maximum(a, b)` and `1 - a`."""
    gap = Expr.of(left) - right
    if gap.surely_at_least(0):
        return ONE
    return ZERO if gap.surely_at_most(-1) else Expr.of(Application(Kind.NON_NEGATIVE, (gap,), 0, 1))


def equal(left: Index, right: Index = 0) -> Expr:
    """1 when `left == right` and otherwise 0."""
    gap = Expr.of(left) - right
    if gap.surely_at_least(1) or gap.surely_at_most(-1):
        return ZERO
    if gap.surely_at_least(0) and gap.surely_at_most(1):
        return 1 - gap
    return Expr.of(Application(Kind.ZERO, (gap if gap.sorted_terms()[-1][1] > 0 else -gap,), 0, 1))


_CONSTRUCTORS: dict[Kind, Callable[..., Expr]] = {
    Kind.MIN: minimum,
    Kind.MAX: maximum,
    Kind.DIV: divide,
    Kind.REM: remainder,
    Kind.NON_NEGATIVE: at_least,
    Kind.ZERO: equal,
}


_rank = attrgetter("rank")


def _without(monomial: Monomial, atoms: Monomial) -> Monomial | None:
    remaining = list(monomial)
    for atom in atoms:
        if atom not in remaining:
            return None
        remaining.remove(atom)
    return tuple(remaining)


def _extremum(kind: Kind, operands: Iterable[Index]) -> Expr:
    beats = Expr.surely_at_most if kind == Kind.MIN else Expr.surely_at_least
    given = list(dict.fromkeys(map(Expr.of, operands)))
    for candidate in given:
        if all(beats(candidate, other) for other in given if other is not candidate):
            return candidate
    kept: list[Expr] = []
    for operand in given:
        nested = operand.atom
        for candidate in nested.operands if isinstance(nested, Application) and nested.kind == kind else (operand,):
            if not any(beats(other, candidate) for other in kept):
                kept = [*(other for other in kept if not beats(candidate, other)), candidate]
    if len(kept) == 1:
        return kept[0]
    kept.sort(key=lambda e: [([atom.rank for atom in monomial], factor) for monomial, factor in e.sorted_terms()])
    pick = min if kind == Kind.MIN else max
    low, high = pick(e.lower_bound() for e in kept), pick(e.upper_bound() for e in kept)
    return Expr.of(Application(kind, tuple(kept), low, high))


def _interval(expr: Expr) -> tuple[float, float]:
    low: float = 0
    high: float = 0
    for monomial, factor in expr.terms.items():
        if len(monomial) < 2:
            first, last = (factor * monomial[0].low, factor * monomial[0].high) if monomial else (factor, factor)
            low, high = (low + first, high + last) if first <= last else (low + last, high + first)
            continue
        ends: list[float] = [factor]
        for atom in monomial:
            ends = [a * b if a and b else 0 for a in (min(ends), max(ends)) for b in (atom.low, atom.high)]
        low, high = low + min(ends), high + max(ends)
    return low, high


def _lower_bound(expr: Expr, goal: float, steps: list[int]) -> float:
    """A bound on `expr`, which may stop improving once it reaches `goal`."""
    low, high = _interval(expr)
    steps[0] -= 1
    if low >= goal or low == high or steps[0] < 0 or (high < goal < math.inf):
        return low
    atoms = [atom for monomial in expr.terms for atom in monomial]
    atom = max(atoms, key=_rank)
    # Equal atoms may have different bounds, since a loop's index can know more about its own limit.
    key = (expr, goal, *[other.low for other in atoms])
    if (bound := atom.proven.get(key)) is None:
        bound = _eliminate(atom, expr, low, goal, steps)
        if steps[0] >= 0:
            atom.proven[key] = bound
    return bound


def _eliminate(atom: Atom, expr: Expr, low: float, goal: float, steps: list[int]) -> float:
    """Improve on the bound `low` by putting the innermost atom's own bounds in its place."""
    rest = Expr({m: factor for m, factor in expr.terms.items() if atom not in m})
    scale = Expr({_without(m, (atom,)) or (): factor for m, factor in expr.terms.items() if atom in m})
    least, most = _interval(scale)
    rising = least >= 0
    if not rising and most > 0:
        if atom.low < 0 or atom.high > 1:
            return low
        return max(low, min(_lower_bound(rest, goal, steps), _lower_bound(rest + scale, goal, steps)))

    def given(value: Index) -> float:
        return _lower_bound(rest + scale * value, goal, steps)

    if isinstance(atom, Variable):
        bound = atom.lower if rising else atom.upper
        return low if bound is None else max(low, given(bound))
    assert isinstance(atom, Application)
    if atom.kind in (Kind.MIN, Kind.MAX):
        # Either every operand must give the bound, or any one may.
        every = rising == (atom.kind == Kind.MIN)
        best = math.inf if every else low
        for operand in atom.operands:
            best = min(best, given(operand)) if every else max(best, given(operand))
            if (best < goal < math.inf) if every else best >= goal:
                return low if every else best
        return max(low, best)
    if atom.kind == Kind.DIV and atom.low >= 0 and (divisor := atom.operands[1].constant or 0) > 0:
        scaled = rest * divisor + scale * (atom.operands[0] - (divisor - 1 if rising else 0))
        found = _lower_bound(scaled, (goal - 1) * divisor + 1, steps)
        low = max(low, -(-found // divisor)) if math.isfinite(found) else low
    elif atom.kind == Kind.REM and not rising and atom.low >= 0 and _interval(atom.operands[1])[0] >= 0:
        low = max(low, given(atom.operands[1] - 1), given(atom.operands[0]))
    end = atom.low if rising else atom.high
    return max(low, given(int(end))) if low < goal and math.isfinite(end) else low
