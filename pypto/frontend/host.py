"""What host scripts use around their kernels."""

from __future__ import annotations

import functools
import os
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pypto.dialects.elements import numpy_dtype
from pypto.driver import arguments
from pypto.driver.files import make_folder
from pypto.driver.profile import TRACE_LIMIT, Profile
from pypto.errors import ArgumentTypeError, ArgumentValueError, PyptoError, PyptoWarning
from pypto.frontend.dtypes import DTYPES, DataType, bytes_of, element_for
from pypto.frontend.enums import DYNAMIC, TileOpFormat
from pypto.frontend.tensor import Tensor


def from_torch(
    tensor: Any,
    name: str = "",
    *,
    dynamic_axis: Sequence[int] | None = None,
    tensor_format: TileOpFormat | None = None,
    dtype: DataType | None = None,
) -> Tensor:
    """Wrap a torch tensor or NumPy array as an argument, without copying it. `dtype` reinterprets its bytes."""
    info = arguments.inspect(tensor, name or "tensor")
    if (own := DTYPES.get(info.element)) is None:
        raise ArgumentTypeError(f"from_torch does not support {info.array.dtype}")
    if dtype not in (None, own):
        if bytes_of(dtype) != bytes_of(own):
            raise ArgumentTypeError(f"from_torch cannot take {own} as {dtype}, whose elements have another size")
        array = info.array.view(numpy_dtype(element_for(dtype)))
        tensor = arguments.to_torch(array) if info.is_torch else array
    shape = list(info.shape)
    for axis in dynamic_axis or ():
        if not isinstance(axis, int) or not -len(shape) <= axis < len(shape):
            raise ArgumentValueError(f"dynamic_axis lists {axis!r}, but the tensor has {len(shape)} axes")
        shape[axis] = DYNAMIC
    wrapped = Tensor(shape, dtype or own, name, tensor_format)
    wrapped.data = tensor
    return wrapped


@functools.cache
def _run_folder(process: int) -> str:
    return f"output_{time.strftime('%Y%m%d_%H%M%S')}_{process}"


def write_timeline(profile: Profile, is_asked_for: bool) -> None:
    """Save the trace where the vendor's scripts look for theirs. One that only the run mode implies is kept short."""
    path = Path("output", _run_folder(os.getpid()), "CostModelSimulationOutput", "merged_swimlane.json")
    try:
        make_folder(path.parent)
        profile.save_trace(path, limit=TRACE_LIMIT if is_asked_for else 20_000)
    except PyptoError as error:
        warnings.warn(f"there is no timeline: {error}", PyptoWarning, stacklevel=4)
