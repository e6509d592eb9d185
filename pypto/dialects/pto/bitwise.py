"""Vector logic and shifts on integers."""

from __future__ import annotations

from typing import ClassVar

from xdsl.irdl import irdl_op_definition

from pypto.dialects.pto.cost import PerRepeat
from pypto.dialects.pto.dtypes import INTEGERS, WIDE_INTEGERS
from pypto.dialects.pto.elementwise import Binary, BinaryWithScratch, Unary, WithScalar, WithScalarAndScratch

_LOGIC = PerRepeat(2, 20)
_FOUR_STEPS = PerRepeat(7, 80)
"""Exclusive or is built from or, and, not and another and."""


@irdl_op_definition
class TAndOp(Binary):
    """`lhs & rhs`"""

    name = "pto.tand"

    DTYPES: ClassVar = INTEGERS
    COST: ClassVar = _LOGIC


@irdl_op_definition
class TOrOp(Binary):
    """`lhs | rhs`"""

    name = "pto.tor"

    DTYPES: ClassVar = INTEGERS
    COST: ClassVar = _LOGIC


@irdl_op_definition
class TXorOp(BinaryWithScratch):
    """`lhs ^ rhs`"""

    name = "pto.txor"

    DTYPES: ClassVar = INTEGERS
    COST: ClassVar = _FOUR_STEPS


@irdl_op_definition
class TNotOp(Unary):
    """`~src`"""

    name = "pto.tnot"

    DTYPES: ClassVar = INTEGERS


@irdl_op_definition
class TShlOp(Binary):
    """`lhs << rhs`"""

    name = "pto.tshl"

    DTYPES: ClassVar = INTEGERS


@irdl_op_definition
class TShrOp(Binary):
    """`lhs >> rhs`, arithmetic on signed types."""

    name = "pto.tshr"

    DTYPES: ClassVar = INTEGERS


@irdl_op_definition
class TAndSOp(WithScalar):
    """`src & scalar`"""

    name = "pto.tands"

    DTYPES: ClassVar = INTEGERS
    COST: ClassVar = _LOGIC
    IN_PLACE: ClassVar = ()


@irdl_op_definition
class TOrSOp(WithScalar):
    """`src | scalar`"""

    name = "pto.tors"

    DTYPES: ClassVar = INTEGERS
    COST: ClassVar = _LOGIC


@irdl_op_definition
class TXorSOp(WithScalarAndScratch):
    """`src ^ scalar`"""

    name = "pto.txors"

    DTYPES: ClassVar = INTEGERS
    COST: ClassVar = _FOUR_STEPS


@irdl_op_definition
class TShlSOp(WithScalar):
    """`src << scalar`"""

    name = "pto.tshls"

    DTYPES: ClassVar = WIDE_INTEGERS


@irdl_op_definition
class TShrSOp(WithScalar):
    """`src >> scalar`, arithmetic on signed types."""

    name = "pto.tshrs"

    DTYPES: ClassVar = WIDE_INTEGERS
