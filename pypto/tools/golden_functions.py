"""Calls the function that `--golden` names, and matches what it gives with a kernel's outputs."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from pypto.debug.comparison import array_of
from pypto.debug.subject import Subject
from pypto.driver.arguments import is_array, to_torch
from pypto.errors import ArgumentTypeError, ArgumentValueError
from pypto.tools.python_kernels import call_users


def golden_values(function: Callable[..., Any], subject: Subject, values: Mapping[str, Any]) -> Mapping[str, Any]:
    """`values` has the kernel's arguments by name. The function gets copies."""
    convert = to_torch if _wants_torch(function) else lambda array: array
    copies = {
        name: convert(array_of(value, name).array.copy()) if is_array(value) else value
        for name, value in values.items()
    }
    args, kwargs = _fitting_call(function, subject, copies)
    returned = call_users(function, *args, **kwargs)
    if isinstance(returned, Mapping):
        return returned
    written = [parameter.name for parameter in subject.parameters if parameter.is_written]
    if returned is None:
        if not any(copies.get(name) is item for name in written for item in (*args, *kwargs.values())):
            raise ArgumentValueError(f"the golden {function.__name__} returns nothing, and takes no output to write")
        filled = [name for name in subject.untouched if name in copies and _differs(copies[name], values[name], name)]
        return {name: copies[name] for name in (*written, *filled)}
    items = returned if isinstance(returned, tuple | list) else [returned]
    outputs = list(subject.outputs(subject.parameters, subject.entry.function_type.outputs.data))
    without_updated = [name for name in outputs if name in subject.only_written() or name not in written]
    with_untouched = dict.fromkeys([*(name for name in values if name in (*written, *subject.untouched)), *outputs])
    for names in (outputs, without_updated, with_untouched):
        if len(items) == len(names):
            return dict(zip(names, items, strict=True))
    raise ArgumentValueError(
        f"the golden {function.__name__} returns {len(items)} arrays, but the outputs are {', '.join(outputs)}; "
        "return one for each, or a dict by name"
    )


def _fitting_call(
    function: Callable[..., Any], subject: Subject, values: Mapping[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """The function takes arguments by the kernel's names for them, or else the inputs, or all of them, in order."""
    signature, only_written = inspect.signature(function), subject.only_written()
    named = {name: values[name] for name in signature.parameters if name in values}
    inputs = [value for name, value in values.items() if name not in only_written]
    used = [value for name, value in values.items() if name not in (*only_written, *subject.untouched)]
    orders = inputs, list(filter(is_array, inputs)), list(values.values()), used, list(filter(is_array, used))
    calls: list[tuple[list[Any], dict[str, Any]]] = [([], named)] if named else []
    for args, kwargs in calls + [(items, {}) for items in orders]:
        with suppress(TypeError):
            signature.bind(*args, **kwargs)
            return args, kwargs
    raise ArgumentTypeError(
        f"the golden {function.__name__}({', '.join(signature.parameters)}) fits neither the names nor the number "
        f"of the arguments of {subject.name}({', '.join(values)})"
    )


def _differs(after: Any, before: Any, name: str) -> bool:
    return array_of(after, name).array.tobytes() != array_of(before, name).array.tobytes()


def _wants_torch(function: Any) -> bool:
    inner = inspect.unwrap(function)
    libraries = {
        name: getattr(value, "__name__", "").partition(".")[0]
        for name, value in inner.__globals__.items()
        if inspect.ismodule(value)
    }
    used = {libraries.get(name) for name in inner.__code__.co_names}
    return "torch" in used or ("numpy" not in used and "torch" in libraries.values())
