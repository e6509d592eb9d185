"""How a matrix product is laid over the cube cores and their memories."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any

from xdsl.dialects.builtin import DictionaryAttr

from pypto.dialects.annotations import decode, encode
from pypto.errors import ArgumentTypeError, ArgumentValueError

_FORMS = {"block": ("m", "n", "k"), "swizzle": ("width", "axis"), "resident": ("rows", "columns")}


@dataclass(frozen=True, kw_only=True)
class MatmulSchedule:
    """Separate choices for one matmul. The compiler makes those that are None."""

    block: tuple[int, int, int] | None = None
    """`(m, n, k)`: an output tile of m by n is summed from L1 panels of depth k."""
    step: int | None = None
    """The depth that is multiplied at once, from L0."""
    swizzle: tuple[int, int] | None = None
    """`(width, axis)`: tiles are taken in bands of `width` rows of tiles if `axis` is 0, or columns if it is 1."""
    split_k: int | None = None
    """Into how many slices K is cut, for different cores to sum."""
    resident: tuple[int, int] | None = None
    """`(rows, columns)` of neighbouring tiles that one core takes together, keeping what they share in L1."""
    unit_flag: bool | None = None
    """Whether a tile's store overlaps the products before and after it."""
    rotate_k: bool | None = None
    """Whether tiles start their sums at different panels, so that the cores take turns at fetching what they share."""

    def __post_init__(self) -> None:
        for name, value in self.chosen().items():
            object.__setattr__(self, name, _checked(name, value))

    def __repr__(self) -> str:
        return f"MatmulSchedule({', '.join(f'{name}={value}' for name, value in self.chosen().items())})"

    def chosen(self) -> dict[str, Any]:
        return {field.name: value for field in fields(self) if (value := getattr(self, field.name)) is not None}

    def over(self, defaults: MatmulSchedule) -> MatmulSchedule:
        return replace(defaults, **self.chosen())

    def to_attribute(self) -> DictionaryAttr:
        return DictionaryAttr({name: encode(value) for name, value in self.chosen().items()})

    @staticmethod
    def from_attribute(attribute: DictionaryAttr) -> MatmulSchedule:
        known = [field.name for field in fields(MatmulSchedule)]
        if unknown := [name for name in attribute.data if name not in known]:
            raise ArgumentValueError(f"a schedule has no {unknown[0]!r}; it has {', '.join(known)}")
        return MatmulSchedule(**{name: decode(value) for name, value in attribute.data.items()})


def _checked(name: str, value: Any) -> Any:
    if name in ("unit_flag", "rotate_k"):
        if not isinstance(value, bool):
            raise ArgumentTypeError(f"a schedule's {name} is True or False, not {value!r}")
        return value
    if name not in _FORMS:
        return _count(name, value)
    parts = _FORMS[name]
    if not isinstance(value, Sequence) or len(value) != len(parts):
        raise ArgumentTypeError(f"a schedule's {name} is ({', '.join(parts)}), not {value!r}")
    return tuple(
        _count(f"{name} {part}", number, *(0, 1) * (part == "axis")) for part, number in zip(parts, value, strict=True)
    )


def _count(name: str, value: Any, least: int = 1, most: int = 2**31 - 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise ArgumentTypeError(f"a schedule's {name} is an integer, not {value!r}")
    if not least <= int(value) <= most:
        raise ArgumentValueError(f"a schedule's {name} is from {least} to {most}, not {value}")
    return int(value)
