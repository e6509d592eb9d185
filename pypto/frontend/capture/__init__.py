"""Rewrites user functions so that their control flow can depend on symbolic values, and lets Python run them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import BuiltinMethodType, CellType, FunctionType, MethodType, SimpleNamespace
from typing import Any

from pypto.frontend.capture import runtime
from pypto.frontend.capture.rewrite import RUNTIME, rewritten_code
from pypto.frontend.diagnostics import is_user_file
from pypto.frontend.trace import ACTIVE


def callee(function: Any) -> Any:
    """What a kernel should call in place of `function`."""
    if ACTIVE.get() is None:
        return function
    kind = type(function)
    if kind is FunctionType:
        return _captured(function)
    if kind is MethodType:
        return MethodType(callee(function.__func__), function.__self__)
    if kind is functools.partial:
        return functools.partial(callee(function.func), *function.args, **function.keywords)
    if isinstance(call := getattr(kind, "__call__", None), FunctionType):  # noqa: B004
        return MethodType(_captured(call), function)
    if isinstance(function, type) and isinstance(init := function.__init__, FunctionType):  # type: ignore[misc]
        return function if (captured := _captured(init)) is init else functools.partial(_construct, function, captured)
    if kind is BuiltinMethodType and function.__name__ == "get" and isinstance(function.__self__, dict):
        return functools.partial(runtime.get, function.__self__)
    return runtime.BUILTINS.get(id(function), function)


_RUNTIME_NAMES = SimpleNamespace(**vars(runtime), callee=callee)
"""All that rewritten code calls."""


def _construct(cls: Any, init: Callable[..., None], /, *args: Any, **kwargs: Any) -> Any:
    """What calling a class does, with its `__init__` rewritten."""
    instance = cls.__new__(cls, *args, **kwargs)
    if type(instance) is cls:
        init(instance, *args, **kwargs)
    elif isinstance(instance, cls):
        callee(instance.__init__)(*args, **kwargs)
    return instance


def _captured(function: FunctionType) -> Callable[..., Any]:
    code = function.__code__
    if RUNTIME in code.co_freevars or not is_user_file(code.co_filename):
        return function
    if (rewritten := rewritten_code(code, function.__globals__)) is None:
        return function
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True), **{RUNTIME: CellType(_RUNTIME_NAMES)})
    closure = tuple(cells[name] for name in rewritten.co_freevars)
    captured = FunctionType(rewritten, function.__globals__, function.__name__, function.__defaults__, closure)
    captured.__kwdefaults__ = function.__kwdefaults__
    return captured
