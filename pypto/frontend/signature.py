"""Reads a kernel's annotations, and matches the arguments of a call against them."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from types import FrameType
from typing import Any, NamedTuple, get_args

from pypto.driver import arguments
from pypto.errors import ArgumentTypeError, ArgumentValueError, CompileError, SourceLocation
from pypto.frontend.diagnostics import show
from pypto.frontend.dtypes import DTYPES, DataType, element_for
from pypto.frontend.enums import DYNAMIC, STATIC
from pypto.frontend.scalar import SymbolicScalar, is_integer, is_symbolic, to_expr
from pypto.frontend.tensor import Tensor
from pypto.lowering.analysis.index_expr import Expr, Variable


class TensorParameter(NamedTuple):
    """What a compilation knows of a tensor argument."""

    name: str
    shape: tuple[int | Expr | None, ...]
    """An axis is an int, an expression over named dynamic axes, or None if it is dynamic and has no name."""
    dtype: DataType
    mismatch: str = ""
    """How an empty argument, which may stand for one that is not needed, differs from its annotation."""


class Call(NamedTuple):
    parameters: list[TensorParameter]
    arrays: list[Any]
    bound: inspect.BoundArguments
    constants: list[tuple[str, Any]]
    slips: list[str]
    """How the arguments that were let through contradict their annotations."""


def _defining_locals(function: Any) -> Mapping[str, Any]:
    frame: FrameType | None = sys._getframe()
    while frame is not None and not any(constant is function.__code__ for constant in frame.f_code.co_consts):
        frame = frame.f_back
    return {} if frame is None else frame.f_locals


class Signature:
    def __init__(self, function: Callable[..., Any]):
        inner = inspect.unwrap(function)
        if not inspect.isfunction(getattr(inner, "__func__", inner)):
            raise ArgumentTypeError(f"jit takes a function, not {function!r}; give its options by keyword")
        self.name: str = inner.__name__
        self.location = SourceLocation(inner.__code__.co_filename, inner.__code__.co_firstlineno)
        self._python = inspect.signature(function)
        annotated = {name: self._evaluated(inner, name, text) for name, text in inner.__annotations__.items()}
        returned = annotated.pop("return", None)
        self.specs = {name: spec for name, hint in annotated.items() if (spec := _tensor_spec(hint)) is not None}
        self._optional = {name for name, hint in annotated.items() if type(None) in get_args(hint)}
        self.formats = {name: spec.format for name, spec in self.specs.items()}
        self._others = annotated.keys() - self.specs.keys()
        self.results: Tensor | list[Tensor] | None = _result_specs(returned)

    def _evaluated(self, function: Any, name: str, annotation: Any) -> Any:
        if not isinstance(annotation, str):
            return annotation
        try:
            return eval(annotation, function.__globals__, dict(_defining_locals(function)))
        except Exception as error:
            if "tensor" not in annotation.lower():
                return object
            raise CompileError(f"cannot evaluate the annotation of {name!r}: {error}", self.location) from None

    def bind(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], known: Mapping[str, Any] | None, lenient: bool
    ) -> Call:
        """`known` gives constants that the call may leave out."""
        try:
            if known:
                given = self._python.bind_partial(*args, **kwargs)
                given.arguments = {**known, **given.arguments}
                args, kwargs = given.args, given.kwargs
            bound = self._python.bind(*args, **kwargs)
        except TypeError as error:
            raise ArgumentTypeError(f"{self.name}({', '.join(self._python.parameters)}): {error}") from None
        bound.apply_defaults()
        call = Call([], [], bound, [], [])
        axes: dict[Variable, Expr] = {}
        for name, value in bound.arguments.items():
            if not self._is_tensor_argument(name, value):
                call.constants.append((name, value))
                continue
            for label, item in labelled(name, value).items():
                specs = [self.specs[name]] if name in self.specs else []
                if isinstance(item, Tensor) and item.data is not None:
                    specs, item = [*specs, item], item.data
                call.parameters.append(_parameter(label, item, specs, axes, call.slips if lenient else None))
                call.arrays.append(item)
        return call

    def as_annotated(self, results: Any) -> Any:
        """A program gives a lone result bare, although the annotation may be a tuple of one."""
        return (results,) if isinstance(self.results, list) and not isinstance(results, tuple | None) else results

    def _is_tensor_argument(self, name: str, value: Any) -> bool:
        parameter = self._python.parameters[name]
        is_variadic = parameter.kind == parameter.VAR_POSITIONAL
        if name in self.specs:
            is_optional = parameter.default is None or name in self._optional
            return not ((value is None and is_optional) or (is_variadic and not value))
        if not any(map(_holds_data, labelled(name, value).values())):
            return False
        if name in self._others or (self.specs and not is_variadic and not isinstance(value, Tensor)):
            raise ArgumentTypeError(
                f"argument '{name}' of {self.name} is a tensor, but its parameter is a compile-time constant; "
                "annotate the parameter with pypto.Tensor()"
            )
        return True


def _holds_data(value: Any) -> bool:
    return value.data is not None if isinstance(value, Tensor) else arguments.is_array(value)


def labelled(name: str, value: Any) -> dict[str, Any]:
    """An argument by its name, or the items of `*args` or of a list of tensors by theirs."""
    if isinstance(value, list | tuple) and any(map(_holds_data, value)):
        return {f"{name}[{position}]": item for position, item in enumerate(value)}
    return {name: value}


def _tensor_spec(hint: Any) -> Tensor | None:
    if isinstance(hint, Tensor):
        return hint
    if getattr(hint, "__name__", None) in ("Tensor", "ndarray"):
        return Tensor()
    given = [option for option in get_args(hint) if option is not type(None)]
    return _tensor_spec(given[0]) if (len(get_args(hint)), len(given)) == (2, 1) else None


def _result_specs(hint: Any) -> Tensor | list[Tensor] | None:
    if (spec := _tensor_spec(hint)) is not None:
        return spec
    specs = [_tensor_spec(item) for item in (hint if isinstance(hint, tuple | list) else get_args(hint))]
    return [spec for spec in specs if spec is not None] or None


def declared_axes(spec: Tensor, rank: int) -> list[Any] | None:
    """An entry for each of `rank` axes, or None if the annotation has another rank."""
    axes = spec.declared_shape or [...]
    gap = next((position for position, axis in enumerate(axes) if axis is ...), None)
    if gap is not None and rank >= len(axes) - 1:
        return [*axes[:gap], *[STATIC] * (rank - len(axes) + 1), *axes[gap + 1 :]]
    return axes if len(axes) == rank else None


def _describe(spec: Tensor) -> str:
    return show(["..." if axis is ... else getattr(axis, "name", axis) for axis in spec.declared_shape])


def _parameter(
    name: str, value: Any, specs: Sequence[Tensor], axes: dict[Variable, Expr], slips: list[str] | None
) -> TensorParameter:
    info = arguments.inspect(value, name)
    if (dtype := DTYPES.get(info.element)) is None:
        raise ArgumentTypeError(f"argument '{name}' holds {info.array.dtype}, which is not supported")
    try:
        return _match(name, info.shape, dtype, specs, axes)
    except (ArgumentTypeError, ArgumentValueError) as error:
        if not info.array.size:
            return TensorParameter(name, info.shape, dtype, error.message)
        if slips is None:
            raise
        slips.append(error.message)
        return _match(name, info.shape, dtype, [_loosened(spec, len(info.shape)) for spec in specs], axes)


def _loosened(spec: Tensor, rank: int) -> Tensor:
    """An annotation that any tensor of this rank matches, with the same dynamic axes."""
    axes = [*spec.declared_shape, *[STATIC] * rank][:rank]
    return Tensor([axis if axis is None or axis is DYNAMIC or is_symbolic(axis) else STATIC for axis in axes])


def _match(
    name: str, sizes: Sequence[int], dtype: DataType, specs: Sequence[Tensor], axes: dict[Variable, Expr]
) -> TensorParameter:
    shape: list[int | Expr | None] = list(sizes)
    for spec in specs:
        if spec.declared_dtype not in (None, DataType.DT_BOTTOM, dtype):
            element_for(spec.declared_dtype)
            raise ArgumentTypeError(f"argument '{name}' must be {spec.declared_dtype}, not {dtype}")
        mismatch = f"argument '{name}' must have the shape {_describe(spec)}, not {show(sizes)}"
        if (declared := declared_axes(spec, len(shape))) is None:
            raise ArgumentValueError(mismatch)
        for axis, (wanted, size) in enumerate(zip(declared, sizes, strict=True)):
            if is_symbolic(wanted):
                shape[axis] = _match_named_axis(wanted, size, axes, mismatch)
            elif not is_integer(wanted) and wanted is not None:
                raise ArgumentTypeError(f"the annotation of '{name}' has {wanted!r} where an axis should be")
            elif wanted is None or to_expr(wanted) == DYNAMIC:
                shape[axis] = None
            elif wanted is not STATIC and to_expr(wanted) != size:
                raise ArgumentValueError(mismatch)
    return TensorParameter(name, tuple(shape), dtype)


def _match_named_axis(wanted: SymbolicScalar, size: int, axes: dict[Variable, Expr], mismatch: str) -> Expr | None:
    if isinstance(variable := wanted.expr.atom, Variable):
        axes.setdefault(variable, Expr.of(size))
    expected = wanted.expr.substitute(axes).constant
    if expected not in (None, size):
        raise ArgumentValueError(f"{mismatch}: an earlier axis makes {wanted} {expected}")
    return None if expected is None else wanted.expr
