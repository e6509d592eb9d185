"""How each primitive tensor op is carried out on each element type.

Decomposition rewrites every op until this table has a strategy for it, and tiling emits what the table says.
The dtypes come from the instructions themselves.
"""

from __future__ import annotations

import math
from enum import Enum, auto
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import DYNAMIC_INDEX, IntegerAttr, f16, f32, i1, i16, i32, i64
from xdsl.ir import Attribute, Operation

from pypto.dialects import pto, pypto
from pypto.dialects.elements import is_float, size_of, stored_as, ui32
from pypto.target import Target


class Strategy(Enum):
    DIRECT = auto()
    WIDENED = auto()
    """Decomposition converts to a wider type and back."""
    ON_WORDS = auto()
    """Instructions take the 64-bit integers as pairs of i32s."""
    SCALAR_LOOP = auto()
    """The scalar unit takes the elements one by one."""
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

_SHORT = 256
"""Up to this many 64-bit elements, a scalar loop beats the dozens of instructions that work on their halves."""

_ORDERING = (pypto.CompareOp, pypto.WhereOp, pypto.MaximumOp, pypto.MinimumOp, pypto.ReluOp)
"""Ops whose results are no larger than their operands, so that a float which holds those will do."""
_ITERATIVE = (pypto.GcdOp, pypto.PowOp)
_DIVISIONS = (pypto.FloorDivOp, pypto.RemainderOp, pypto.FmodOp)
_BITWISE = (pypto.AndOp, pypto.OrOp, pypto.XorOp, pypto.NotOp)
_SHIFTS = (pypto.ShiftLeftOp, pypto.ShiftRightOp)


def strategy(op: Operation, arch: str) -> Strategy:
    """How to carry out an elementwise op or a reduction."""
    if isinstance(op, pypto.ReduceOp):
        return _reduction_strategy(op.combiner.data, pypto.element_type(op.source), arch)
    assert isinstance(op, pypto.ElementwiseOp)
    element = op.operand_element
    if _has_instruction(op, element, arch):
        return Strategy.DIRECT
    if isinstance(op, pypto.CastOp) or (isinstance(op, pypto.NotOp) and element == i1):
        return Strategy.COMPOSITE
    if size_of(element) < 4:
        return Strategy.WIDENED
    if is_float(element):
        return Strategy.COMPOSITE
    if size_of(element) == 8 and (isinstance(op, _BITWISE) or _takes_high_word(op)):
        return Strategy.ON_WORDS
    return Strategy.SCALAR_LOOP if _needs_scalar_loop(op, element) else Strategy.COMPOSITE


def has_scalar_loop(op: pypto.ElementwiseOp) -> bool:
    """Even if it is not the best way now: later passes change the shapes and constants that `strategy` went by."""
    element = op.operand_element
    return not is_float(element) and (isinstance(op, _ITERATIVE) or (size_of(element) == 8 and op.ARITY > 1))


def widened_type(op: Operation, element: Attribute) -> Attribute:
    """What a WIDENED op on `element` is computed in."""
    if is_float(element):
        return f32
    extremum = isinstance(op, pypto.ReduceOp | pypto.ArgReduceOp) and op.combiner.data.name in ("MAX", "MIN")
    if not (extremum or isinstance(op, _ORDERING)):
        return i32
    return f16 if size_of(element) == 1 else f32 if element == i16 else i32


def longest_sort(target: Target) -> int:
    """The longest line that is sorted on chip: a power of two, of which each cell takes up to 44 bytes."""
    return 1 << max(target.vec_bytes // 44, 128).bit_length() - 1


def _has_instruction(op: pypto.ElementwiseOp, element: Attribute, arch: str) -> bool:
    if isinstance(op, pypto.CastOp):
        result = pypto.element_type(op.result)
        return result != i1 and pto.TCvtOp.converts(stored_as(element), result, arch)
    if isinstance(op, pypto.BitcastOp):
        return True
    if isinstance(op, pypto.WhereOp):
        return size_of(element) in (2, 4)
    if isinstance(op, pypto.CompareOp):
        return element in (f16, f32) or (element == i32 and op.predicate.data == pypto.Predicate.EQ)
    if type(op) not in ELEMENTWISE or (isinstance(op, pypto.NotOp) and element == i1):
        return False
    return stored_as(element) in ELEMENTWISE[type(op)].tile.dtypes(arch)


def _takes_high_word(op: pypto.ElementwiseOp) -> bool:
    count = op.operands[-1].owner
    by_32 = isinstance(count, arith.ConstantOp) and count.value == IntegerAttr(32, i64)
    return by_32 and isinstance(op, pypto.ShiftRightOp) and op.operand_element == i64


def _needs_scalar_loop(op: pypto.ElementwiseOp, element: Attribute) -> bool:
    """For an op on 32- or 64-bit integers that has no instruction."""
    by_constant = isinstance(op.operands[-1].owner, arith.ConstantOp)
    if isinstance(op, _ITERATIVE):
        return not (isinstance(op, pypto.PowOp) and by_constant)
    if size_of(element) == 4:
        return element == ui32 and isinstance(op, _DIVISIONS)
    if op.ARITY == 1:
        return False
    shape = pypto.shape_of(op.result)
    if isinstance(op, _DIVISIONS) or (DYNAMIC_INDEX not in shape and math.prod(shape) <= _SHORT):
        return True
    return isinstance(op, _SHIFTS) and not by_constant


def _reduction_strategy(combiner: pypto.Combiner, element: Attribute, arch: str) -> Strategy:
    reducers = REDUCTIONS[combiner]
    instructions = (reducers.each_row, reducers.each_column, ELEMENTWISE[reducers.combine].tile)
    accumulates = combiner in (pypto.Combiner.SUM, pypto.Combiner.PROD)
    if all(element in instruction.dtypes(arch) for instruction in instructions):
        return Strategy.WIDENED if accumulates and size_of(element) < 4 else Strategy.DIRECT
    if size_of(element) < 4:
        return Strategy.WIDENED
    return Strategy.SCALAR_LOOP if size_of(element) == 8 and not is_float(element) else Strategy.COMPOSITE
