"""Arguments for a program that is run from the shell: from .npy files, as numbers, or made up."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Attribute, Operation, SSAValue, Use

from pypto.dialects import pto
from pypto.dialects.elements import is_float, numpy_dtype
from pypto.driver import CompiledKernel
from pypto.driver.arguments import Array
from pypto.driver.profile import Profile
from pypto.driver.signature import Parameter
from pypto.errors import ArgumentTypeError, ArgumentValueError
from pypto.limits import TENSOR_BYTES

_FREE_EXTENT = 64
_POINTER_ELEMENTS = 1 << 20
_LOOP_TRIPS = 3
"""Enough for a double buffer to be reused."""


class Job(NamedTuple):
    """A program that is ready to run."""

    kernel: CompiledKernel
    arguments: Sequence[Any]
    """One for each of the kernel's parameters."""
    run: Callable[[], tuple[Any, Profile]]
    profile: Callable[[], Profile]

    @staticmethod
    def of(kernel: CompiledKernel, arguments: Sequence[Any], /, *args: Any, **kwargs: Any) -> Job:
        return Job(kernel, arguments, partial(kernel.run, *args, **kwargs), partial(kernel.profile, *args, **kwargs))


class Slot(NamedTuple):
    """What one parameter takes."""

    name: str
    element: Attribute | None
    """None for a scalar, or an array whose type is free."""
    shape: tuple[int | None, ...] | None
    """None for a scalar, or an array whose rank is free."""
    is_array: bool


def slot_of(parameter: Parameter) -> Slot:
    type = parameter.type
    if isinstance(type, MemRefType):
        shape = tuple(None if size == DYNAMIC_INDEX else size for size in type.get_shape())
        return Slot(parameter.name, type.element_type, shape, True)
    return Slot(parameter.name, getattr(type, "element_type", None), None, parameter.is_array)


def match_up(slots: Sequence[Slot], words: Sequence[str]) -> dict[str, str]:
    """The word for each parameter that has one. A word is `NAME=VALUE`, or a value for the next parameter."""
    names, given = [slot.name for slot in slots], {}
    for word in words:
        name, equals, value = word.partition("=")
        if not equals or (name not in names and not name.isidentifier()):
            name, value = next((name for name in names if name not in given), ""), word
        if name not in names or name in given:
            problem = f"{name} is given twice" if name in given else f"no parameter takes {word!r}"
            raise ArgumentTypeError(f"{problem}; the parameters are {', '.join(names) or 'none'}")
        given[name] = value
    return given


def parse_scalar(name: str, word: str) -> int | float:
    for parse in (int, float):
        try:
            return parse(word)
        except ValueError:
            continue
    raise ArgumentValueError(f"argument '{name}' is a number, not {word!r}")


def make_array(slot: Slot, word: str | None, random: np.random.Generator) -> Array:
    """`word` is a .npy file, or a shape such as 64x128 to fill at random. Without it, the slot's shape serves."""
    dtype = np.dtype(np.float32) if slot.element is None else numpy_dtype(slot.element)
    if word is not None and not re.fullmatch(r"\d{1,30}(x\d{1,30})*", word, re.ASCII):
        array = _read_npy(slot.name, word)
        # NumPy saves the types that it lacks, such as bf16, as plain bytes.
        return array.view(dtype) if array.dtype.kind == "V" and array.itemsize == dtype.itemsize else array
    if word is not None:
        shape = [int(size) for size in word.split("x")]
    elif slot.shape is not None:
        shape = [_FREE_EXTENT if size is None else size for size in slot.shape]
    else:
        raise ArgumentValueError(
            f"argument '{slot.name}' has no declared shape; pass {slot.name}=64x128 or a .npy file"
        )
    TENSOR_BYTES.check(math.prod(shape) * dtype.itemsize, f"argument '{slot.name}' of shape {shape}")
    try:
        if dtype.kind in "biu":
            # Integers are often indices or lengths, and these two are in range for nearly any use.
            return random.integers(0, 2, shape, np.uint8).astype(dtype)
        return random.standard_normal(shape, np.float32).astype(dtype, copy=False)
    except (MemoryError, ValueError):
        raise ArgumentValueError(f"argument '{slot.name}' of shape {shape} does not fit in memory") from None


def _read_npy(name: str, path: str) -> Array:
    try:
        with open(path, "rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    except OSError as error:
        raise ArgumentValueError(f"cannot read {path} for argument '{name}': {error.strerror}") from None
    except Exception as error:
        # NumPy lets through whatever Python's tokenizer and literal parser raise on a header.
        raise ArgumentValueError(f"{path}, for argument '{name}', is not a .npy file of numbers: {error}") from None


def make_arguments(parameters: Sequence[Parameter], words: Sequence[str], random: np.random.Generator) -> list[Any]:
    """Values for a program's parameters. Scalars and pointers that `words` leaves open are guessed from their uses."""
    slots = [slot_of(parameter) for parameter in parameters]
    given = match_up(slots, words)
    scalars = {
        value: parse_scalar(parameter.name, given[parameter.name]) if parameter.name in given else _guess(parameter)
        for parameter in parameters
        for value in parameter.values
        if not parameter.is_array
    }
    for parameter in parameters:
        if isinstance(parameter.type, pto.PtrType) and parameter.name not in given:
            given[parameter.name] = str(_reach(parameter, scalars))
    return [
        make_array(slot, given.get(slot.name), random) if slot.is_array else scalars[parameter.values[0]]
        for slot, parameter in zip(slots, parameters, strict=True)
    ]


def _uses(value: SSAValue) -> Iterator[Use]:
    for use in value.uses:
        if isinstance(use.operation, arith.IndexCastOp):
            yield from _uses(use.operation.result)
        else:
            yield use


def _guess(scalar: Parameter) -> int | float:
    if is_float(scalar.type):
        return 1.0
    guesses = [1]
    for use in (use for value in scalar.values for use in _uses(value)):
        op = use.operation
        if isinstance(op, scf.ForOp) and use.index == 1 and (step := pto.constant_of(op.step)):
            return (pto.constant_of(op.lb) or 0) + _LOOP_TRIPS * step
        if isinstance(op, pto.MakeTensorViewOp):
            guesses.append(_FREE_EXTENT)
    return max(guesses)


def _reach(pointer: Parameter, scalars: Mapping[SSAValue, int | float]) -> int:
    """The elements that the views of a pointer span, or a generous number when that cannot be told."""
    reaches = [1]
    for op in (use.operation for value in pointer.values for use in value.uses):
        numbers = [_evaluate(value, scalars) for value in op.operands[1:]]
        if not isinstance(op, pto.MakeTensorViewOp) or None in numbers:
            reaches.append(_POINTER_ELEMENTS)
            continue
        axes = zip(numbers[: len(op.shape)], numbers[len(op.shape) :], strict=True)
        reaches.append(1 + sum(((extent or 1) - 1) * (stride or 0) for extent, stride in axes))
    return max(reaches)


def _evaluate(value: SSAValue, scalars: Mapping[SSAValue, int | float]) -> int | None:
    if value in scalars:
        return int(scalars[value])
    op = value.owner
    if not isinstance(op, Operation) or not isinstance(op, arith.IndexCastOp | arith.MuliOp | arith.AddiOp):
        return pto.constant_of(value)
    numbers = [number for operand in op.operands if (number := _evaluate(operand, scalars)) is not None]
    if len(numbers) < len(op.operands):
        return None
    return math.prod(numbers) if isinstance(op, arith.MuliOp) else sum(numbers)
