"""What all operators share: the three entry points, the checks on arguments, and the life cycle."""

from pypto.ops.contract.definition import BackendError, Operator, operator
from pypto.ops.contract.operands import FLOATS, HALVES, INDICES, Operand, Plan, one_of, require
from pypto.ops.contract.prepared import Prepared

__all__ = [
    "FLOATS",
    "HALVES",
    "INDICES",
    "BackendError",
    "Operand",
    "Operator",
    "Plan",
    "Prepared",
    "one_of",
    "operator",
    "require",
]
