"""Users' names, made safe for C++ and for the assembler that writes C++."""

from __future__ import annotations

import re
from collections.abc import Container

_RESERVED = frozenset(
    """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield compl
    concept const const_cast consteval constexpr constinit continue decltype default delete do double dynamic_cast else
    enum explicit export extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires return short signed sizeof
    static static_assert static_cast struct switch template this thread_local throw true try typedef typeid typename
    union unsigned using virtual void volatile wchar_t while xor xor_eq
    assert errno linux main max min offsetof stderr stdin stdout unix
    cce half pto pypto_host std stream trap pipe_barrier set_flag wait_flag
    BLayout CmpMode CompactMode Event GlobalTensor Layout Op PadValue RoundMode SLayout Shape Stride Tile TileType
    """.split()  # noqa: SIM905
)


def stem(name: str | None, otherwise: str) -> str:
    """What is left of `name` in ASCII letters, digits and single underscores, starting with a letter."""
    words = "_".join(re.findall(r"[A-Za-z0-9]+", name or ""))
    return words if words[:1].isalpha() else f"{otherwise}{words}"


def function_name(name: str, taken: Container[str]) -> str:
    """`name` itself where that is safe."""
    safe = stem(name, "kernel")
    if safe in _RESERVED or safe.isupper() or safe.endswith("_t"):
        safe = f"{safe}_kernel"
    unique, number = safe, 1
    while unique in taken:
        unique, number = f"{safe}_{number}", number + 1
    return unique
