"""The operator library. Each operator `X` of each module here is exported as `X`, `X_` and `prepare_X`."""

import pkgutil as _pkgutil
from importlib import import_module as _import_module
from types import MappingProxyType as _MappingProxyType
from typing import Any as _Any

from pypto.frontend.diagnostics import unknown_name as _unknown_name
from pypto.ops.contract import BackendError, Operand, Operator, Plan, Prepared, operator, require

OPERATORS = _MappingProxyType(
    {
        value.__name__: value
        for module in _pkgutil.iter_modules(__path__)
        for value in vars(_import_module(f"{__name__}.{module.name}")).values()
        if isinstance(value, Operator)
    }
)
"""The library's operators, by name."""

_ENTRY_POINTS = {entry.__name__: entry for one in OPERATORS.values() for entry in (one, one.into, one.prepare)}
globals().update(_ENTRY_POINTS)
__all__ = ["OPERATORS", "BackendError", "Operand", "Operator", "Plan", "Prepared", "operator", "require"]
__all__ += _ENTRY_POINTS


def __getattr__(name: str) -> _Any:
    raise _unknown_name(__name__, name, globals())
