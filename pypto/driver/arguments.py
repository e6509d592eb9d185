"""Sees NumPy arrays and CPU torch tensors alike, as NumPy views of their memory."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Attribute

from pypto.dialects.elements import EXTENDED, element_of, numpy_dtype, size_of
from pypto.errors import ArgumentTypeError

Array = np.ndarray[Any, np.dtype[Any]]


class ArrayInfo(NamedTuple):
    array: Array
    """A view of the argument's own memory, with at least one axis."""
    element: Attribute
    is_torch: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or _is_torch(value)


def inspect(value: Any, name: str) -> ArrayInfo:
    """Describe the argument called `name`, without copying it."""
    if not is_array(value):
        raise ArgumentTypeError(
            f"argument '{name}' must be a NumPy array or a torch tensor, not {type(value).__name__}"
        )
    is_torch = not isinstance(value, np.ndarray)
    array = _from_torch(value, name) if is_torch else np.asarray(value)
    element = element_of(array.dtype if array.dtype.isnative else array.dtype.newbyteorder())
    if element is None:
        raise ArgumentTypeError(f"argument '{name}' holds {array.dtype}, which is not supported")
    return ArrayInfo(array if array.ndim else array.reshape(1), element, is_torch)


def plain_array(value: Any) -> Array | None:
    """A torch tensor's memory, or None for anything that `inspect` should be asked about."""
    try:
        return value.numpy() if _is_torch(value) else None
    except (RuntimeError, TypeError):
        with suppress(ArgumentTypeError):
            return _from_torch(value, "")
    return None


def to_torch(array: Array) -> Any:
    """A tensor on the same memory."""
    torch = sys.modules["torch"]
    if not array.flags.writeable:
        array = array.copy()
    if array.dtype.name in EXTENDED:
        return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))
    return torch.from_numpy(array)


def _is_torch(value: object) -> bool:
    # Whoever has a tensor has imported torch, so we never need to.
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def _from_torch(tensor: Any, name: str) -> Array:
    if tensor.device.type != "cpu":
        raise ArgumentTypeError(f"argument '{name}' is on {tensor.device}, but kernels run here on CPU tensors")
    dtype = str(tensor.dtype).removeprefix("torch.")
    try:
        if (element := EXTENDED.get(dtype)) is not None:
            # NumPy and torch exchange these types only as integers of the same width.
            integers = getattr(sys.modules["torch"], f"int{8 * size_of(element)}")
            return tensor.detach().view(integers).numpy().view(numpy_dtype(element))
        return tensor.detach().numpy()
    except (RuntimeError, TypeError) as error:
        raise ArgumentTypeError(f"argument '{name}' is not a plain, dense tensor: {error}") from None
