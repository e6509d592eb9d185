"""How each primitive tensor op is carried out on each element type.

Decomposition rewrites every op until this table has a strategy for it, and tiling emits what the table says.
The dtypes come from the instructions themselves.
"""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

from xdsl.dialects.builtin import bf16, f16, f32, i1, i16, i32, i64
from xdsl.ir import Attribute, Operation

from pypto.dialects import pto, pypto
from pypto.dialects.elements import is_float, size_of, stored_as, ui32, ui64


class Strategy(Enum):
    DIRECT = auto()
    WIDENED = auto()
    """Decomposition converts to a wider type and back."""
    SCALAR_LOOP = auto()
    COMPOSITE = auto()
    """Decomposition expands it into other ops."""


class Forms(NamedTuple):
    """The instructions for one elementwise op, by what its last operand is."""

    tile: type[pto.Instruction]
    scalar: type[pto.Instruction] | None = None
    per_row: type[pto.Instruction] | None = None
    per_column: type[pto.Instruction] | None = None
    commutes: bool = False


ELEMENTWISE: dict[type[Operation], Forms] = {
    pypto.AddOp: Forms(pto.TAddOp, pto.TAddSOp, pto.TRowExpandAddOp, pto.TColExpandAddOp, commutes=True),
    pypto.SubOp: Forms(pto.TSubOp, pto.TSubSOp, pto.TRowExpandSubOp, pto.TColExpandSubOp),
    pypto.MulOp: Forms(pto.TMulOp, pto.TMulSOp, pto.TRowExpandMulOp, pto.TColExpandMulOp, commutes=True),
    pypto.DivOp: Forms(pto.TDivOp, pto.TDivSOp, pto.TRowExpandDivOp, pto.TColExpandDivOp),
    pypto.MaximumOp: Forms(pto.TMaxOp, pto.TMaxSOp, pto.TRowExpandMaxOp, pto.TColExpandMaxOp, commutes=True),
    pypto.MinimumOp: Forms(pto.TMinOp, pto.TMinSOp, pto.TRowExpandMinOp, pto.TColExpandMinOp, commutes=True),
    pypto.RemainderOp: Forms(pto.TRemOp, pto.TRemSOp),
    pypto.FmodOp: Forms(pto.TFmodOp, pto.TFmodSOp),
    pypto.AndOp: Forms(pto.TAndOp, pto.TAndSOp, commutes=True),
    pypto.OrOp: Forms(pto.TOrOp, pto.TOrSOp, commutes=True),
    pypto.XorOp: Forms(pto.TXorOp, pto.TXorSOp, commutes=True),
    pypto.ShiftLeftOp: Forms(pto.TShlOp, pto.TShlSOp),
    pypto.ShiftRightOp: Forms(pto.TShrOp, pto.TShrSOp),
    pypto.NotOp: Forms(pto.TNotOp),
    pypto.NegOp: Forms(pto.TNegOp),
    pypto.AbsOp: Forms(pto.TAbsOp),
    pypto.ReluOp: Forms(pto.TReluOp),
    pypto.ExpOp: Forms(pto.TExpOp),
    pypto.LogOp: Forms(pto.TLogOp),
    pypto.SqrtOp: Forms(pto.TSqrtOp),
    pypto.RsqrtOp: Forms(pto.TRsqrtOp),
    pypto.ReciprocalOp: Forms(pto.TRecipOp),
}


class Reducers(NamedTuple):
    each_row: type[pto.Instruction]
    each_column: type[pto.Instruction]
    combine: type[pypto.BinaryOp]


REDUCTIONS = {
    pypto.Combiner.SUM: Reducers(pto.TRowSumOp, pto.TColSumOp, pypto.AddOp),
    pypto.Combiner.PROD: Reducers(pto.TRowProdOp, pto.TColProdOp, pypto.MulOp),
    pypto.Combiner.MAX: Reducers(pto.TRowMaxOp, pto.TColMaxOp, pypto.MaximumOp),
    pypto.Combiner.MIN: Reducers(pto.TRowMinOp, pto.TColMinOp, pypto.MinimumOp),
}

_SCALAR_LOOP_TYPES = (i32, ui32, i64, ui64)
"""Integers that have no wider vector type to be computed in."""
_SCALAR_LOOP_OPS = (
    *(pypto.AddOp, pypto.SubOp, pypto.MulOp, pypto.MaximumOp, pypto.MinimumOp, pypto.FmodOp, pypto.FloorDivOp),
    *(pypto.AndOp, pypto.OrOp, pypto.XorOp, pypto.ShiftLeftOp, pypto.ShiftRightOp, pypto.CompareOp, pypto.WhereOp),
)


def strategy(op: Operation, arch: str) -> Strategy:
    """How to carry out an elementwise op or a reduction."""
    if isinstance(op, pypto.ReduceOp):
        return _reduction_strategy(op.combiner.data, pypto.element_type(op.source), arch)
    assert isinstance(op, pypto.ElementwiseOp)
    element = op.operand_element
    if isinstance(op, pypto.CastOp):
        return _cast_strategy(element, pypto.element_type(op.result), arch)
    if _has_instruction(op, element, arch):
        return Strategy.DIRECT
    if element in _SCALAR_LOOP_TYPES:
        if isinstance(op, pypto.CompareOp) and element == i32:
            return Strategy.COMPOSITE
        return Strategy.SCALAR_LOOP if isinstance(op, _SCALAR_LOOP_OPS) else Strategy.COMPOSITE
    wide = f32 if is_float(element) else i32
    return Strategy.WIDENED if element != i1 and _has_instruction(op, wide, arch) else Strategy.COMPOSITE


def _has_instruction(op: pypto.ElementwiseOp, element: Attribute, arch: str) -> bool:
    if isinstance(op, pypto.BitcastOp):
        return True
    if isinstance(op, pypto.WhereOp):
        return size_of(element) in (2, 4)
    if isinstance(op, pypto.CompareOp):
        return element in (f16, f32) or (element == i32 and op.predicate.data == pypto.Predicate.EQ)
    if isinstance(op, pypto.NotOp) and element == i1:
        return False
    return type(op) in ELEMENTWISE and stored_as(element) in ELEMENTWISE[type(op)].tile.dtypes(arch)


def _reduction_strategy(combiner: pypto.Combiner, element: Attribute, arch: str) -> Strategy:
    if element in (f16, bf16, i16) and combiner in (pypto.Combiner.SUM, pypto.Combiner.PROD):
        return Strategy.WIDENED
    if element in REDUCTIONS[combiner].each_row.dtypes(arch):
        return Strategy.DIRECT
    return Strategy.SCALAR_LOOP if element in _SCALAR_LOOP_TYPES else Strategy.WIDENED


def _cast_strategy(source: Attribute, result: Attribute, arch: str) -> Strategy:
    if result != i1 and pto.TCvtOp.converts(stored_as(source), result, arch):
        return Strategy.DIRECT
    return Strategy.COMPOSITE
