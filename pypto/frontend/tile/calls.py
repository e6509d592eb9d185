"""Reports a call that does not fit a method's parameters as a mistake at the user's line."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from pypto.assembly.tiles import suggest
from pypto.errors import ArgumentTypeError
from pypto.frontend.diagnostics import user_location

Class = TypeVar("Class", bound=type)


def checks_calls(cls: Class) -> Class:
    """Applies to the constructor and the public methods."""
    for name, member in list(vars(cls).items()):
        label = cls.__name__ if name == "__init__" else f"{cls.__name__}.{name}"
        if name.startswith("_") and name != "__init__":
            continue
        if isinstance(member, staticmethod | classmethod):
            setattr(cls, name, type(member)(_checked(member.__func__, label)))
        elif inspect.isfunction(member):
            setattr(cls, name, _checked(member, label))
    return cls


def _checked(function: Callable[..., Any], label: str) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except TypeError:
            signature = inspect.signature(function)
            try:
                signature.bind(*args, **kwargs)
            except TypeError as mismatch:
                names = [name for name in signature.parameters if name not in ("self", "cls")]
                unknown = (f"there is no parameter {key!r}{suggest(key, names)}" for key in kwargs if key not in names)
                message = f"{label}({', '.join(names)}): {next(unknown, mismatch)}"
                raise ArgumentTypeError(message, user_location()) from None
            raise

    return call
