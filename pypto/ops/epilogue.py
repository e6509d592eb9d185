"""What the GEMM operators do to a product before they store it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Literal

import pypto
from pypto import DT_FP32, Tensor
from pypto.errors import ArgumentTypeError, CompileError
from pypto.ops.contract import require

Activation = Literal["relu", "gelu", "silu", "swiglu"]
Epilogue = Callable[[Tensor], Tensor]


def silu(x: Tensor) -> Tensor:
    return x / (pypto.exp(-x) + 1.0)


def gelu(x: Tensor) -> Tensor:
    """The tanh form, written with one exponential."""
    return x / (pypto.exp(x * (x * x * (-1.595769121 * 0.044715) - 1.595769121)) + 1.0)


_ELEMENTWISE: dict[str | None, Epilogue] = {None: lambda x: x, "relu": pypto.relu, "gelu": gelu, "silu": silu}


def output_width(columns: int, activation: Activation | None) -> int:
    if activation != "swiglu":
        return columns
    require(columns % 2 == 0, f"swiglu joins the two halves of the product, so N must be even, not {columns}")
    return columns // 2


def dequantized(sums: Tensor, scale: Tensor, token_scale: Tensor | None) -> Tensor:
    x = pypto.cast(sums, DT_FP32) * pypto.cast(scale, DT_FP32)
    return x if token_scale is None else x * pypto.unsqueeze(pypto.cast(token_scale, DT_FP32), -1)


def activated(columns_from: Callable[[int], Tensor], width: int, activation: Activation | None) -> Tensor:
    """`columns_from(start)` gives columns of the product. SwiGLU wants those that lie `width` further on as well."""
    if activation == "swiglu":
        return silu(columns_from(0)) * columns_from(width)
    return _ELEMENTWISE[activation](columns_from(0))


def finished(x: Tensor, epilogue: Epilogue | None, dtype: pypto.DataType) -> Tensor:
    if epilogue is not None and not _takes_one_argument(epilogue):
        raise ArgumentTypeError("argument 'epilogue' must be a function of one tensor")
    result = x if epilogue is None else epilogue(x)
    if not isinstance(result, Tensor) or result.shape != x.shape:
        got = f"one of the shape {result.shape}" if isinstance(result, Tensor) else repr(result)
        raise CompileError(f"the epilogue must return a tensor of its argument's shape {x.shape}, not {got}")
    return pypto.cast(result, dtype)


def _takes_one_argument(function: Epilogue) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return False
    except ValueError:
        pass  # Some builtins do not say what they take.
    return True
