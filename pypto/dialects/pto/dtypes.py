"""Sets of element types that instructions take, on each architecture."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from xdsl.dialects.builtin import bf16, f16, f32, f64, i8, i16, i32, i64
from xdsl.ir import Attribute

from pypto.dialects.elements import FP8, f8e8m0, ui8, ui16, ui32, ui64


class Dtypes(NamedTuple):
    a2a3: frozenset[Attribute]
    a5: frozenset[Attribute]

    @staticmethod
    def of(*everywhere: Attribute, a5: Iterable[Attribute] = ()) -> Dtypes:
        """A5 takes all that A2/A3 takes, and those in `a5` too."""
        return Dtypes(frozenset(everywhere), frozenset((*everywhere, *a5)))

    def on(self, arch: str) -> frozenset[Attribute]:
        return self.a5 if arch == "a5" else self.a2a3


def of_same_kinds(dtypes: frozenset[Attribute]) -> frozenset[Attribute]:
    """All the usual floats if there is a float among these, and likewise the integers."""
    kinds = ((f16, bf16, f32), _INTEGERS)
    return dtypes.union(*(kind for kind in kinds if not dtypes.isdisjoint(kind)))


def names(dtypes: Iterable[Attribute]) -> str:
    return ", ".join(sorted(map(str, dtypes), key=lambda name: (name.rstrip("0123456789"), len(name), name)))


_INTEGERS = (i8, i16, i32, ui8, ui16, ui32)

FLOATS = Dtypes.of(f16, f32)
NUMBERS = Dtypes.of(f16, f32, i16, i32)
ARITHMETIC = Dtypes.of(f16, f32, i16, i32, a5=(bf16, ui16, ui32))
INTEGERS = Dtypes.of(*_INTEGERS)
WIDE_INTEGERS = Dtypes.of(i16, i32, ui16, ui32)
TWO_OR_FOUR_BYTES = Dtypes.of(f16, bf16, f32, i16, i32, ui16, ui32)
MOVABLE = Dtypes.of(f16, bf16, f32, *_INTEGERS, a5=(*FP8, f8e8m0))
LOADABLE = Dtypes.of(*MOVABLE.a2a3, i64, ui64, a5=MOVABLE.a5)
ANY = Dtypes.of(*LOADABLE.a2a3, f64, a5=LOADABLE.a5)
