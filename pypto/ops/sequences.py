"""What softmax and linear attention share: a scale, groups of heads, and sequences that are packed end to end."""

from __future__ import annotations

import numpy as np

from pypto import SymbolicScalar
from pypto.driver.arguments import Array
from pypto.errors import ArgumentValueError
from pypto.ops.contract import INDICES, Operand, require

Index = int | SymbolicScalar
_LARGEST_FP32 = float(np.finfo(np.float32).max)


def scale_for(depth: int, scale: float | None) -> float:
    require(depth > 0, "the last axis of 'q' is empty")
    require(scale is None or abs(scale) <= _LARGEST_FP32, f"scale must be finite in FP32, not {scale}")
    return depth**-0.5 if scale is None else float(scale)


def expect_groups(heads: int, name: str, shared_heads: int, shared_name: str) -> None:
    require(
        shared_heads > 0 and heads % shared_heads == 0,
        f"the {heads} heads of '{name}' must be a multiple of the {shared_heads} heads of '{shared_name}'",
    )


def sequences_of(starts: Operand) -> int:
    (count,) = starts.expect(["sequences + 1"], INDICES)
    require(count > 0, f"argument '{starts.name}' is empty, but must begin with 0")
    return count - 1


def lengths_between(name: str, starts: Array, tokens: int, owner: str) -> Array:
    """The lengths of the sequences that are packed into `owner`."""
    require(starts[0] == 0, f"{name} must begin with 0, not {starts[0]}")
    for at in np.flatnonzero(starts[1:] < starts[:-1])[:1]:
        raise ArgumentValueError(
            f"{name} must not fall, but {name}[{at}] is {starts[at]} and the next is {starts[at + 1]}"
        )
    require(starts[-1] == tokens, f"{name} must end with the {tokens} tokens of '{owner}', not with {starts[-1]}")
    return np.diff(starts)
