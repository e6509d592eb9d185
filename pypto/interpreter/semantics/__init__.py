"""The values that on-chip instructions compute, and where poison goes, by family."""

from pypto.interpreter.semantics import arithmetic, fill, matmul, movement, reduction, selection, sorting, special
from pypto.interpreter.semantics.effect import Effect, Scalar, semantics_of

__all__ = [
    "Effect",
    "Scalar",
    "arithmetic",
    "fill",
    "matmul",
    "movement",
    "reduction",
    "selection",
    "semantics_of",
    "sorting",
    "special",
]
