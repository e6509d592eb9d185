"""Derives an operator's three entry points from its one definition."""

from __future__ import annotations

import collections.abc
import inspect
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from inspect import Parameter
from numbers import Integral, Real
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from pypto.dialects.elements import EXTENDED, element_of, numpy_dtype
from pypto.driver import arguments
from pypto.errors import ArgumentTypeError, ArgumentValueError
from pypto.frontend.dtypes import DTYPES, ELEMENTS, DataType
from pypto.ops.contract.operands import Operand, Plan, one_of, operand_of
from pypto.ops.contract.prepared import Prepared, named_outputs

_BACKENDS = ("fast", "interpreter")
_SHARED_DOC = """`backend` is "fast" (the default) or "interpreter", and `target` is a `Target` or a preset's name."""


class BackendError(ArgumentValueError, NotImplementedError):
    """The backend that was asked for cannot run here."""


class Operator:
    """`X(...)` allocates its output. `X.into` is `X_`, and `X.prepare` is `prepare_X`."""

    def __init__(self, definition: Callable[..., Plan]):
        self._definition = definition
        self._types = get_type_hints(definition)
        self._tensors = {name for name, hint in self._types.items() if Operand in _members(hint)}
        self.__name__ = self.__qualname__ = name = definition.__name__
        self.__module__ = definition.__module__
        self.__doc__ = f"{inspect.getdoc(definition) or name}\n\n{_SHARED_DOC}"
        self.__signature__ = _public_signature(definition)
        self.into = self._with_output(f"{name}_", self._run_into, f"Write `{name}` to `out`, and return `out`.")
        self.prepare = self._with_output(
            f"prepare_{name}", self._prepare, f"Check and compile `{name}`, and return it as a `Prepared`."
        )
        self.into.__qualname__, self.prepare.__qualname__ = f"{name}.into", f"{name}.prepare"

    def __repr__(self) -> str:
        return f"<operator {self.__name__}>"

    def __reduce__(self) -> str:
        return self.__qualname__

    def __get__(self, instance: object, owner: type | None = None) -> Operator:
        # With this, `help` and `inspect` take an operator for a function, and show its signature.
        return self

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        given = _bind(self.__name__, self.__signature__, args, kwargs)
        as_torch = not all(isinstance(value, np.ndarray | None) for value in self._inputs(given).values())
        outputs = [_allocate(output, as_torch) for output in named_outputs(self._plan(given)).values()]
        return self._run_into({**given, "out": outputs[0] if len(outputs) == 1 else tuple(outputs)})

    def outputs(self, /, *args: Any, **kwargs: Any) -> dict[str, Operand]:
        """The shape and dtype of each output for these arguments, by name."""
        return named_outputs(self._plan(_bind(self.__name__, self.__signature__, args, kwargs)))

    def _with_output(self, name: str, action: Callable[[Mapping[str, Any]], Any], summary: str) -> Callable[..., Any]:
        out = Parameter("out", Parameter.POSITIONAL_OR_KEYWORD, annotation=_Text("Array"))
        signature = inspect.Signature([out, *self.__signature__.parameters.values()])

        def entry_point(*args: Any, **kwargs: Any) -> Any:
            return action(_bind(name, signature, args, kwargs))

        entry_point.__name__ = name
        entry_point.__module__, entry_point.__doc__ = self.__module__, f"{summary}\n\n{self.__doc__}"
        entry_point.__signature__ = signature  # type: ignore[attr-defined]
        return entry_point

    def _inputs(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in given.items() if name in self._tensors}

    def _plan(self, given: Mapping[str, Any]) -> Plan:
        names = inspect.signature(self._definition).parameters
        return self._definition(**{name: _checked(name, given[name], self._types.get(name, Any)) for name in names})

    def _prepare(self, given: Mapping[str, Any]) -> Prepared:
        plan, engine = self._plan(given), _engine(given["backend"])
        return Prepared(self.__name__, plan, given["out"], self._inputs(given), engine, given["target"])

    def _run_into(self, given: Mapping[str, Any]) -> Any:
        with self._prepare(given) as prepared:
            return prepared.run()


def operator(definition: Callable[..., Plan]) -> Operator:
    """Make an operator of a function that checks its arguments and returns a `Plan`.

    A parameter annotated as `Operand` takes a tensor. Any other is a compile-time constant, checked against its type.
    """
    return Operator(definition)


class _Text(str):
    """An annotation that prints without quotes."""

    __repr__ = str.__str__


def _public_signature(definition: Callable[..., Plan]) -> inspect.Signature:
    own = [
        p.replace(annotation=_Text(p.annotation.replace("Operand", "Array"))) if isinstance(p.annotation, str) else p
        for p in inspect.signature(definition).parameters.values()
    ]
    backend = Parameter("backend", Parameter.POSITIONAL_OR_KEYWORD, default=None, annotation=_Text("str | None"))
    target = Parameter("target", Parameter.KEYWORD_ONLY, default=None, annotation=_Text("Target | str | None"))
    return inspect.Signature(sorted([*own, backend, target], key=lambda parameter: parameter.kind))


def _bind(name: str, signature: inspect.Signature, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError as error:
        raise ArgumentTypeError(f"{name}({', '.join(signature.parameters)}): {error}") from None
    bound.apply_defaults()
    return bound.arguments


def _members(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def _checked(name: str, value: Any, hint: Any) -> Any:
    """The argument as the definition sees it."""
    members = _members(hint)
    if value is None and type(None) in members:
        return None
    if Operand in members:
        return operand_of(value, name)
    if DataType in members:
        value = _data_type(value)
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, int | Fraction) and abs(int(value)) > sys.float_info.max:
        raise ArgumentValueError(f"argument '{name}' is too large: it has {int(value).bit_length()} bits")
    choices = [choice for member in members if get_origin(member) is Literal for choice in get_args(member)]
    types = [get_origin(member) or member for member in members if get_origin(member) is not Literal]
    if any(_is_instance(value, wanted) for wanted in types):
        return value
    if choices and isinstance(value, str | int):
        return one_of(name, value, choices)
    wanted = [*map(repr, choices), *("None" if one is type(None) else one.__name__ for one in types)]
    raise ArgumentTypeError(f"argument '{name}' must be {' or '.join(wanted)}, not {type(value).__name__}")


def _data_type(value: Any) -> Any:
    """The `DataType` for a dtype of NumPy or torch. Anything else stays as it is."""
    is_torch = type(value).__module__ == "torch"
    if is_torch or isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        with suppress(TypeError, KeyError):
            name = str(value).removeprefix("torch.") if is_torch else np.dtype(value).name
            if element := EXTENDED.get(name) or element_of(np.dtype(name)):
                return DTYPES[element]
    return value


def _is_instance(value: Any, wanted: Any) -> bool:
    if wanted in (int, float):
        return isinstance(value, Integral if wanted is int else Real) and not isinstance(value, bool)
    if wanted in (tuple, collections.abc.Sequence):
        return isinstance(value, tuple | list)
    return wanted is Any or isinstance(value, wanted)


def _engine(backend: Any) -> str:
    if backend is None:
        return os.environ.get("PYPTO_ENGINE") or "fast"
    if not isinstance(backend, str):
        raise ArgumentTypeError(
            f"argument 'backend' must be str, not {type(backend).__name__}; give options by keyword"
        )
    if backend not in _BACKENDS:
        raise BackendError(f"the backend {backend!r} cannot run here; choose 'fast' or 'interpreter'")
    return backend


def _allocate(output: Operand, as_torch: bool) -> Any:
    array = np.empty(output.shape, numpy_dtype(ELEMENTS[output.dtype]))
    return arguments.to_torch(array) if as_torch else array
