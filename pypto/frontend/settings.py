"""Tile shapes and options. They apply to later ops, and end with the loop body, branch or `options` that set them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from xdsl.dialects.builtin import DenseArrayBase, i64

from pypto.errors import CompileError, SourceLocation
from pypto.frontend.diagnostics import user_location
from pypto.frontend.scalar import Integer, to_int

Sizes = tuple[int, ...]


@dataclass(frozen=True)
class Settings:
    vec_tile: Sizes = ()
    cube_tile: tuple[Sizes, Sizes, Sizes] | None = None
    """M, K and N at L0 and then L1. K has an L1 size for each operand."""
    split_k: bool = False
    vec_tile_at: SourceLocation | None = None
    cube_tile_at: SourceLocation | None = None
    options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @functools.cached_property
    def vec_request(self) -> DenseArrayBase | None:
        return DenseArrayBase.from_list(i64, self.vec_tile) if self.vec_tile else None

    @property
    def cube_request(self) -> DenseArrayBase | None:
        if self.cube_tile is None:
            return None
        m, k, n = self.cube_tile
        return DenseArrayBase.from_list(i64, [*m, *k[:2], *n, *[k[2]] * (k[2] != k[1])])


SETTINGS: ContextVar[Settings] = ContextVar("settings", default=Settings())  # noqa: B039


def _change(**changes: Any) -> None:
    SETTINGS.set(replace(SETTINGS.get(), **changes))


def _tile_sizes(sizes: Any) -> Sizes:
    found = tuple(to_int(size, "a tile size") for size in (sizes if isinstance(sizes, Sequence) else [sizes]))
    if not found or not all(0 < size < 2**63 for size in found):
        raise CompileError(f"tile sizes must be positive, not {list(found)}")
    return found


def set_vec_tile_shapes(*sizes: Any) -> None:
    """Ask for this tile shape, a size for each leading axis, in later ops other than matmul."""
    _change(vec_tile=_tile_sizes(sizes[0] if len(sizes) == 1 else sizes), vec_tile_at=user_location())


def get_vec_tile_shapes() -> list[int]:
    """The sizes last given to `set_vec_tile_shapes`."""
    return list(SETTINGS.get().vec_tile)


def set_cube_tile_shapes(
    m: Sequence[Integer],
    k: Sequence[Integer],
    n: Sequence[Integer],
    *flags: bool,
    enable_multi_data_load: bool = False,
    enable_split_k: bool = False,
    l1: bool = False,
    split_k: bool = False,
) -> None:
    """Ask for these `[L0, L1]` block sizes in later matmuls. The last positional flag is split-K."""

    def levels(name: str, given: object, count: int) -> Sizes:
        sizes = _tile_sizes(given)
        if len(sizes) > count:
            raise CompileError(f"a cube tile's {name} is [L0 size, L1 size], not {list(sizes)}")
        return sizes + sizes[-1:] * (count - len(sizes))

    if len(flags) > 2:
        raise CompileError(f"set_cube_tile_shapes takes m, k, n and at most two flags, not {len(flags)}")
    _change(
        cube_tile=(levels("m", m, 2), levels("k", k, 3), levels("n", n, 2)),
        split_k=bool(enable_split_k or split_k or (flags and flags[-1])),
        cube_tile_at=user_location(),
    )


def get_cube_tile_shapes() -> tuple[list[int], list[int], list[int], bool]:
    """`(m, k, n, split_k)` as last set, with three sizes for `k`."""
    settings = SETTINGS.get()
    m, k, n = settings.cube_tile or ((0, 0), (0, 0, 0), (0, 0))
    return list(m), list(k), list(n), settings.split_k


def _set_group(group: str, values: Mapping[str, Any]) -> None:
    if not isinstance(values, Mapping):
        raise CompileError(f"{group} must be a dict, not {values!r}")
    groups = SETTINGS.get().options
    _change(options={**groups, group: {**groups.get(group, {}), **values}})


def get_group(group: str) -> dict[str, Any]:
    return dict(SETTINGS.get().options.get(group, {}))


def _accessors(group: str) -> tuple[Callable[..., None], Callable[[], dict[str, Any]]]:
    def setter(**values: Any) -> None:
        _set_group(group, values)

    def getter() -> dict[str, Any]:
        return get_group(group)

    setter.__doc__ = f"Record {group.replace('_', ' ')}. Any key is accepted."
    getter.__doc__ = f"The {group.replace('_', ' ')} in force."
    return setter, getter


set_runtime_options, get_runtime_options = _accessors("runtime_options")
set_host_options, get_host_options = _accessors("host_options")
set_pass_options, get_pass_options = _accessors("pass_options")
set_codegen_options, get_codegen_options = _accessors("codegen_options")
set_verify_options, get_verify_options = _accessors("verify_options")
set_debug_options, get_debug_options = _accessors("debug_options")
set_operation_options, get_operation_options = _accessors("operation_options")


def _keyed_accessors(group: str) -> tuple[Callable[..., None], Callable[..., Any]]:
    def setter(*key_and_value: Any) -> None:
        *key, value = key_and_value
        _set_group(group, {repr(key): value})

    def getter(*key_and_default: Any) -> Any:
        values = get_group(group)
        *key, default = key_and_default
        return values.get(repr([*key, default]), values.get(repr(key), default if key else None))

    setter.__doc__ = "Record a value, the last argument, under the key that the others form."
    getter.__doc__ = "The value recorded under a key, or else the default that follows the key."
    return setter, getter


set_pass_config, get_pass_config = _keyed_accessors("pass_config")
set_pass_default_config, get_pass_default_config = _keyed_accessors("pass_default_config")
set_global_config, get_global_config = _keyed_accessors("global_config")


def _hint(purpose: str) -> Callable[..., None]:
    def hint(*args: Any, **kwargs: Any) -> None:
        pass

    hint.__doc__ = f"Accepted and ignored: {purpose}."
    return hint


set_matrix_size = _hint("the original sizes of NZ operands")
set_conv_tile_shapes = _hint("tiles for `conv`, which follows the cube and vector tiles here")
set_semantic_label = _hint("a label for the vendor's profiler")


def reset_options() -> None:
    """Forget all tile shapes and options."""
    SETTINGS.set(Settings())


def apply_options(groups: Mapping[str, Any]) -> None:
    for group, values in groups.items():
        if values is None:
            continue
        if group == "vec_tile_shapes":
            set_vec_tile_shapes(values)
        elif group == "cube_tile_shapes":
            if not isinstance(values, Sequence) or len(values) < 3:
                raise CompileError(f"cube_tile_shapes lists the sizes for m, k and n, but is {values!r}")
            set_cube_tile_shapes(*values)
        elif group.endswith("_options"):
            _set_group(group, values)
