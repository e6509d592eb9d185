"""What an operator's definition takes and gives."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from pypto.driver import arguments
from pypto.errors import ArgumentTypeError, ArgumentValueError
from pypto.frontend.diagnostics import show
from pypto.frontend.dtypes import DTYPES, DataType

HALVES = (DataType.DT_FP16, DataType.DT_BF16)
FLOATS = (*HALVES, DataType.DT_FP32)
INDICES = (DataType.DT_INT32, DataType.DT_INT64)
_Choice = TypeVar("_Choice")


@dataclass(frozen=True)
class Operand:
    """The shape and dtype of a tensor. It holds no data, so a kernel may close over it."""

    shape: tuple[int, ...]
    dtype: DataType
    name: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(self.shape))

    @property
    def rank(self) -> int:
        return len(self.shape)

    def expect(
        self, shape: Sequence[int | str] | None = None, dtype: DataType | Collection[DataType] | None = None
    ) -> tuple[int, ...]:
        """Refuse any other shape or dtype, and give the shape. In `shape`, a string names an axis of any size."""
        dtypes = [dtype] if isinstance(dtype, DataType) else dtype
        if dtypes is not None and self.dtype not in dtypes:
            raise ArgumentTypeError(f"argument '{self.name}' must be {_alternatives(dtypes)}, not {self.dtype}")
        if shape is not None:
            sizes_agree = all(isinstance(want, str) or want == n for want, n in zip(shape, self.shape, strict=False))
            require(
                len(shape) == self.rank and sizes_agree,
                f"argument '{self.name}' must have the shape {show(shape)}, not {show(self.shape)}",
            )
        return self.shape

    def axis(self, dim: int, name: str = "dim") -> int:
        """`dim`, which may count from the end, as the position of an axis."""
        require(-self.rank <= dim < self.rank, f"{name} is {dim}, but '{self.name}' has the shape {show(self.shape)}")
        return dim % self.rank


class Plan(NamedTuple):
    """How an operator computes for arguments of some shapes and dtypes."""

    kernel: Callable[..., Any]
    """Tensor code. Each parameter has the name of an output or of a tensor argument, and gets None for one left out."""
    outputs: Operand | Mapping[str, Operand]
    """One output, which is called `out`, or several by name."""
    check: Callable[..., None] | None = None
    """Refuses wrong values before every run. It gets NumPy arrays, by the names of its parameters."""


def require(condition: object, complaint: str) -> None:
    """Raise an `ArgumentValueError` unless the condition holds."""
    if not condition:
        raise ArgumentValueError(complaint)


def one_of(name: str, value: _Choice, choices: Collection[_Choice]) -> _Choice:
    require(value in list(choices), f"{name} must be {_alternatives(choices)}, not {value!r}")
    return value


def _alternatives(choices: Collection[Any]) -> str:
    *others, last = map(repr, choices)
    return f"{', '.join(others)} or {last}" if others else last


def operand_of(value: Any, name: str) -> Operand:
    """Describe an argument, which must be a contiguous tensor in the CPU's memory."""
    device = getattr(getattr(value, "device", None), "type", "cpu")
    require(device == "cpu", f"argument '{name}' is on {device}, but operators run here on CPU tensors")
    array, element, _ = arguments.inspect(value, name)
    if element not in DTYPES or not array.dtype.isnative:
        raise ArgumentTypeError(f"argument '{name}' holds {array.dtype}, which is not supported")
    require(
        array.flags.c_contiguous,
        f"argument '{name}' must be contiguous, but has the shape {show(array.shape)} and the strides "
        f"{show([stride // array.itemsize for stride in array.strides])}; "
        "use np.ascontiguousarray or Tensor.contiguous",
    )
    return Operand(value.shape, DTYPES[element], name)
