"""The tensor that kernels handle, and the registry of operations that gives it its methods."""

from __future__ import annotations

import copy
import functools
import inspect
import itertools
from collections.abc import Callable, Mapping, Sequence
from types import MethodType
from typing import Any, NoReturn, Optional, ParamSpec, TypeVar

from pypto.errors import CompileError
from pypto.frontend.diagnostics import MisuseError, show, unknown_name
from pypto.frontend.dtypes import DT_BOOL, DT_FP32, DataType
from pypto.frontend.enums import CachePolicy, StatusType, TileOpFormat
from pypto.frontend.scalar import SymbolicScalar, from_expr, to_expr
from pypto.frontend.settings import SETTINGS
from pypto.frontend.storage import Storage
from pypto.frontend.trace import ACTIVE, Extents, current
from pypto.frontend.watcher import WATCHER
from pypto.lowering.analysis.index_expr import maximum

P = ParamSpec("P")
R = TypeVar("R")

OPERATIONS: dict[str, Callable[..., Any]] = {}
"""Every function of the tensor API, by name. Each is also a method of its first argument."""

_FIRST_OPERAND = ("input", "a", "x", "self", "tensor")
"""Releases disagree on what the first parameter is called."""
_SPELLINGS = {
    "axis": "dim",
    "keepdims": "keepdim",
    "offset": "offsets",
    "out": "dst",
    "output": "dst",
    "shape": "size",
    "dtype": "out_dtype",
}
"""Keywords from other releases, their guides and NumPy, and the parameter that each stands for."""
_BRACKET_KEYWORDS: dict[type, str] = {DataType: "dtype", TileOpFormat: "format", str: "name"}
_ids = itertools.count()


def operation(function: Callable[P, R]) -> Callable[P, R]:
    """Register an operation, whose IR gets the caller's line and the tile shape in force."""
    name, signature = function.__name__, inspect.signature(function)
    synonyms = [synonym for synonym in _FIRST_OPERAND if synonym not in signature.parameters]
    known = signature.parameters
    spellings = {other: own for other, own in _SPELLINGS.items() if own in known and other not in known}

    @functools.wraps(function)
    def traced(*args: Any, **kwargs: Any) -> R:
        trace = current()
        trace.follow_user()
        trace.builder.vec_tile = SETTINGS.get().vec_request
        if not args:
            args = tuple(kwargs.pop(synonym) for synonym in synonyms if synonym in kwargs)
        for other in sorted(spellings.keys() & kwargs.keys()):
            if spellings[other] not in kwargs:
                kwargs[spellings[other]] = kwargs.pop(other)
        is_inner, trace.in_operation = trace.in_operation, True
        try:
            return function(*args, **kwargs) if is_inner else WATCHER.get().operation(function, args, kwargs)
        except TypeError:
            try:
                signature.bind(*args, **kwargs)
            except TypeError as mismatch:
                raise CompileError(f"{name}{plain_signature(function)}: {mismatch}") from None
            raise
        finally:
            trace.in_operation = is_inner

    OPERATIONS[name] = traced
    return traced


def plain_signature(function: Callable[..., Any]) -> str:
    """The parameters without their annotations."""

    def plain(parameter: inspect.Parameter) -> inspect.Parameter:
        default = parameter.default
        if hasattr(default, "name"):
            default = _Spelled(default.name)
        return parameter.replace(annotation=parameter.empty, default=default)

    return str(inspect.Signature([plain(parameter) for parameter in inspect.signature(function).parameters.values()]))


class _Spelled(str):
    __repr__ = str.__str__


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    def apply(self: Tensor, *others: Any) -> Any:
        return OPERATIONS[name](*others, self) if reflected else OPERATIONS[name](self, *others)

    return apply


def _or_optional(operator: Callable[..., Any]) -> Callable[..., Any]:
    """`Tensor(...) | None` is an annotation."""
    return lambda self, other: Optional[self] if other is None else operator(self, other)  # noqa: UP045


def _equality(name: str) -> Any:
    def apply(self: Tensor, other: Any) -> Any:
        if other is None or isinstance(other, str) or ACTIVE.get() is None:
            return NotImplemented
        return OPERATIONS[name](self, other)

    return apply


class Tensor:
    """In an annotation, the shape and dtype of a parameter or result. In a kernel, a new tensor with no contents."""

    __array_ufunc__ = None

    def __init__(
        self,
        shape: Sequence[Any] | None = None,
        dtype: DataType | None = None,
        name: str = "",
        format: TileOpFormat | None = None,
    ):
        if isinstance(shape, DataType):
            shape, dtype = None, shape
        if not isinstance(shape, Sequence | None) or isinstance(shape, str):
            shape = [shape]
        if not isinstance(dtype, DataType | None):
            raise CompileError(f"a tensor's dtype is one such as pypto.DT_FP32, not {dtype!r}")
        self.declared_shape, self.declared_dtype = list(shape or ()), dtype
        self.name, self.format = name, format or TileOpFormat.TILEOP_ND
        self.id = next(_ids)
        self.storage: Storage | None = None
        self.data: Any = None
        """The array that `from_torch` wrapped."""
        self._cache_policies: dict[CachePolicy, bool] = {}
        self.declared_in = None
        if (trace := ACTIVE.get()) is not None:
            self.declared_in = trace.scope
            if shape and not any(size is ... or isinstance(size, StatusType) for size in shape):
                trace.follow_user()
                self.storage = Storage(shape_argument(shape), dtype or DT_FP32, str(name))
                if not trace.in_operation:
                    WATCHER.get().declared(self.storage)

    @staticmethod
    def on(storage: Storage, name: str = "", format: TileOpFormat | None = None) -> Tensor:
        tensor = Tensor(name=name, format=format)
        tensor.storage = storage
        return tensor

    def __class_getitem__(cls, items: Any) -> Tensor:
        if not isinstance(items, tuple):
            items = (items,)
        keywords: dict[str, Any] = {}
        for item in items:
            if isinstance(item, Mapping):
                keywords.update(item)
            elif type(item) in _BRACKET_KEYWORDS:
                keywords[_BRACKET_KEYWORDS[type(item)]] = item
            elif isinstance(item, Sequence):
                keywords["shape"] = item
            elif item is not None:
                keywords["shape"] = [*keywords.get("shape", ()), item]
        return cls(**keywords)

    @property
    def shape(self) -> list[Any]:
        return list(self.declared_shape if self.storage is None else map(from_expr, self.storage.shape))

    @property
    def valid_shape(self) -> list[SymbolicScalar]:
        return list(map(SymbolicScalar, self.declared_shape if self.storage is None else self.storage.valid))

    @property
    def dtype(self) -> DataType:
        return self.declared_dtype or DT_FP32 if self.storage is None else self.storage.dtype

    @property
    def dim(self) -> int:
        return len(self.shape)

    ndim = dim

    def assemble(self, input: Any, offsets: Sequence[Any] | None = None, parallel: bool = False) -> None:
        OPERATIONS["assemble"](input, *([] if offsets is None else [offsets]), self)

    def where(self, condition: Tensor, other: Any) -> Tensor:
        """As in torch: this tensor where `condition` holds."""
        return OPERATIONS["where"](condition, self, other)

    def set_cache_policy(self, policy: CachePolicy, value: bool) -> None:
        self._cache_policies[policy] = value

    def get_cache_policy(self, policy: CachePolicy) -> bool:
        return self._cache_policies.get(policy, False)

    __add__ = __radd__ = _operator("add")
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__ = __rmul__ = _operator("mul")
    __truediv__, __rtruediv__ = _operator("div"), _operator("__rtruediv__")
    __floordiv__, __rfloordiv__ = _operator("__floordiv__"), _operator("__floordiv__", reflected=True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", reflected=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", reflected=True)
    __and__, __rand__ = _operator("bitwise_and"), _operator("bitwise_and", reflected=True)
    __or__, __ror__ = _or_optional(_operator("bitwise_or")), _or_optional(_operator("bitwise_or", reflected=True))
    __xor__, __rxor__ = _operator("bitwise_xor"), _operator("bitwise_xor", reflected=True)
    __lshift__, __rlshift__ = _operator("bitwise_left_shift"), _operator("bitwise_left_shift", reflected=True)
    __rshift__, __rrshift__ = _operator("bitwise_right_shift"), _operator("bitwise_right_shift", reflected=True)
    __neg__, __abs__, __invert__ = _operator("__neg__"), _operator("abs"), _operator("bitwise_not")
    __lt__, __le__, __gt__, __ge__ = _operator("lt"), _operator("le"), _operator("gt"), _operator("ge")
    __eq__, __ne__ = _equality("eq"), _equality("ne")
    __matmul__ = _operator("__matmul__")
    __getitem__, __setitem__ = _operator("__getitem__"), _operator("__setitem__")
    __hash__ = object.__hash__

    def __pos__(self) -> Tensor:
        return self

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_") or name not in OPERATIONS:
            raise unknown_name("a tensor", name, [*OPERATIONS, *dir(Tensor)])
        return MethodType(OPERATIONS[name], self)

    def __bool__(self) -> bool:
        """`if bias:` asks whether an optional tensor was given, but a mask or a lone value was meant as data."""
        if self.storage is not None and (self.dtype == DT_BOOL or all(size == 1 for size in self.storage.shape)):
            raise CompileError(
                f"a {self.storage} tensor has no truth value\n"
                "Select with pypto.where, or branch on one element of an integer tensor, as in `if flags[i]:`."
            )
        return True

    def __iter__(self) -> NoReturn:
        raise MisuseError("a tensor cannot be iterated or unpacked; index it inside pypto.loop")

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise MisuseError("a tensor has no values while its kernel compiles; write it to an argument to see them")

    def __deepcopy__(self, memo: object) -> Tensor:
        return copy.copy(self) if self.storage is None else OPERATIONS["clone"](self)

    def __repr__(self) -> str:
        partly = self.storage is not None and self.storage.valid != self.storage.shape
        valid = f", valid_shape={show(self.valid_shape)}" if partly else ""
        return f"Tensor({show(self.shape)}, {self.dtype}{f', {self.name!r}' if self.name else ''}{valid})"


def described(value: object) -> str:
    if isinstance(value, Tensor) or not hasattr(value, "shape"):
        return repr(value)
    return f"a {type(value).__module__}.{type(value).__name__}; pass arrays to the kernel as tensor arguments"


def operand(tensor: object, what: str = "the operand") -> Storage:
    """The storage of a tensor that an operation is about to use."""
    if not isinstance(tensor, Tensor):
        raise CompileError(f"{what} must be a pypto tensor, not {described(tensor)}")
    if tensor.storage is None:
        if tensor.declared_in is None:
            raise CompileError(f"{what}, {tensor}, was made outside the kernel; pass it as an argument")
        raise CompileError(f"{what}, {tensor}, has no definite shape; give it one, or write it with `[:] =` first")
    tensor.storage.use()
    return tensor.storage


def integers(values: Any, what: str, rank: int | None = None) -> Extents:
    """A list of ints and symbolic scalars, with one for each of `rank` axes."""
    listed = list(values) if isinstance(values, Sequence) or getattr(values, "ndim", 0) == 1 else [values]
    if rank is not None and len(listed) != rank:
        raise CompileError(f"{what} {show(listed)} must have {rank} entries, one for each axis")
    return tuple(to_expr(value, f"each entry of {what}") for value in listed)


def shape_argument(shape: Any, rank: int | None = None) -> Extents:
    sizes = integers(shape, "the shape", rank)
    if not sizes or any(size.surely_at_most(-1) for size in sizes):
        raise CompileError(f"a shape needs at least one axis and no negative size, but this is {show(sizes)}")
    return tuple(maximum(size, 0) for size in sizes)
