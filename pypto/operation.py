"""The decorator with which scripts mark operations of their own."""

from typing import TypeVar

T = TypeVar("T")


def op_wrapper(function: T) -> T:
    """Its argument: any function that a kernel calls is inlined."""
    return function
