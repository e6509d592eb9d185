"""Strict mode: what works here, but the vendor's compiler rejects or may get wrong."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from pypto.errors import CompileError, SourceLocation
from pypto.frontend.control_flow import Flow
from pypto.frontend.diagnostics import Notice, is_library_file, show
from pypto.frontend.dtypes import DT_FP32, DT_INT64, bytes_of
from pypto.frontend.scalar import is_integer
from pypto.frontend.settings import SETTINGS
from pypto.frontend.storage import Storage
from pypto.frontend.tensor import Tensor
from pypto.frontend.trace import current
from pypto.frontend.watcher import Watcher
from pypto.lowering.analysis.index_expr import Expr

_TILE_ELEMENTS = 16384
_TILES_PER_OP = 2048
_MATMUL_LAST_AXIS = 65535
_MATMUL_ROWS_WITHOUT_LOOP = 128

_MISSING = {
    "where": "pypto.where gives wrong results; combine pypto.maximum and pypto.minimum",
    "clamp": "pypto.clamp is unstable or missing; use pypto.minimum(pypto.maximum(x, low), high)",
    "mean": "there is no pypto.mean; use pypto.sum(x, dim) * (1.0 / count)",
    "__neg__": "`-x` is not supported; use x * -1.0",
    "__rtruediv__": "`/` needs a tensor on its left; use pypto.reciprocal(x) * scalar",
}
_TENSOR_FIRST = {
    "add": "swap the operands",
    "mul": "swap the operands",
    "sub": "use x * -1.0 + scalar",
    "div": "use pypto.reciprocal(x) * scalar",
}
_ONE_AXIS = ("sum", "amax", "amin", "prod")
_PRODUCTS = ("matmul", "__matmul__", "scaled_mm", "transposed_batchmatmul")
_WINDOWS = ("view", "__getitem__")
_WRITES = ("assemble", "move", "__setitem__", "fill_")
_UNTILED = (*_WINDOWS, *_WRITES, "reshape", "unsqueeze", "conv", "gather_in_l1")


def _storages(values: Any) -> Iterator[Storage]:
    if isinstance(values, Tensor) and values.storage is not None:
        yield values.storage
    elif isinstance(values, list | tuple):
        for value in values:
            yield from _storages(value)


class Strict(Watcher):
    """Gathers what it finds in one trace. Hard limits are errors, and advice is a warning."""

    def __init__(self) -> None:
        self._errors: dict[Notice, None] = {}
        self._warnings: dict[Notice, None] = {}
        self._said: set[object] = set()
        self._windows: set[Storage] = set()
        self._read: dict[Storage, SourceLocation] = {}
        self._ranks: dict[tuple[SourceLocation | None, tuple[int, ...]], int] = {}
        """For each vector tile, the largest rank that it was used on."""

    def conclude(self, name: str) -> list[Notice]:
        """Raise one error that lists everything, or else give the warnings."""
        for (location, tile), rank in self._ranks.items():
            if rank < len(tile) and location is not None:
                self._warn(f"the tile {show(tile)} has more sizes than its tensors have axes; give {rank}", location)
        for storage, location in self._read.items():
            if storage.rank > 1 and storage.shape[-1] == 1 and not storage.was_written:
                self._warn(f"{storage.name!r} has a last axis of 1, which can lose its valid shape; drop it", location)
        if not self._errors:
            return [Notice(f"strict: {message}", location) for message, location in self._warnings]
        kinds = {"error": self._errors, "warning": self._warnings}
        counts = " and ".join(f"{len(found)} {kind}{'s' * (len(found) > 1)}" for kind, found in kinds.items() if found)
        reports = [CompileError(f"{kind}: {text}", place) for kind, found in kinds.items() for text, place in found]
        reports.sort(key=lambda report: report.location or ())
        raise PortabilityError(
            "\n".join([f"{name} is not portable to the vendor's compiler: {counts}", *map(str, reports)]),
            min(notice.location for notice in self._errors),
        )

    def _error(self, message: str, location: SourceLocation | None = None) -> None:
        self._note(self._errors, message, location)

    def _warn(self, message: str, location: SourceLocation | None = None) -> None:
        self._note(self._warnings, message, location)

    def _note(self, found: dict[Notice, None], message: str, location: SourceLocation | None) -> None:
        location = location or current().location
        if not is_library_file(location.file):
            found[Notice(message, location)] = None

    def _is_new(self, *topic: object) -> bool:
        is_new = topic not in self._said
        self._said.add(topic)
        return is_new

    def loop(self, hints: Mapping[str, Any]) -> None:
        if _is_in_loop() and not hints.get("submit_before_loop"):
            self._warn("nested loops can overwrite each other's memory; merge them, or pass submit_before_loop=True")
        factors = hints.get("unroll_list")
        if isinstance(factors, list | tuple | set) and any(factor != 1 for factor in factors):
            self._warn("an unrolled loop can write at the wrong offsets; pass unroll_list=[1]")

    def declared(self, storage: Storage) -> None:
        if storage.dtype == DT_INT64:
            self._error("DT_INT64 is only for arguments; use DT_INT32")

    def operation(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        name, operands = function.__name__, list(_storages([*args, *kwargs.values()]))
        blank = [storage for storage in operands if storage.is_blank and storage.root is storage]
        result = function(*args, **kwargs)
        call = inspect.signature(function).bind(*args, **kwargs)
        call.apply_defaults()
        given, results = call.arguments, list(_storages(result))
        first = next(iter(given.values()))

        if name in _MISSING:
            self._error(_MISSING[name])
        if name in _TENSOR_FIRST and not isinstance(first, Tensor):
            self._error(f"{name} needs a tensor as its first operand; {_TENSOR_FIRST[name]}")
        if name in _ONE_AXIS and not is_integer(given["dim"]):
            self._error(f"{name} takes one axis as an int, not {given['dim']}; reduce one axis after another")
        if name in ("cast", "full", "zeros", "ones"):
            self.declared(results[0])
        if name == "expand_clone":
            self._check_expansion(operands[0], results[0])
        if name == "reshape" and given["inplace"] and operands[0] in self._windows:
            self._warn("reshaping a view in place reads the wrong memory; pass inplace=False")
        if name in _WINDOWS and results and results[0] is not operands[0] and results[0].dtype == operands[0].dtype:
            self._windows.add(results[0])
            if name == "view":
                self._check_view(operands[0], results[0], has_valid_shape=bool(given["valid_shape"]))
        if name in _PRODUCTS:
            self._check_product(name, operands[0], operands[1], results[0])
        else:
            self._check_vector_tile(name, [*operands, *results])
        if name not in _WRITES and not (name.endswith("_") and not name.startswith("_")):
            self._check_reads(operands, blank)
        return result

    def _check_reads(self, operands: Sequence[Storage], blank: Sequence[Storage]) -> None:
        trace = current()
        for storage in operands:
            if storage.is_parameter:
                self._read.setdefault(storage, trace.location)
        # Under a branch, the first iteration may well take another path.
        if all(scope.is_loop or scope.parent is None for scope in trace.scope.outwards()):
            for storage in blank:
                name = repr(storage.name) if storage.name else "this tensor"
                self._warn(f"{name} is read before it is written, and holds random values; make it with pypto.zeros")

    def _check_expansion(self, source: Storage, result: Storage) -> None:
        grown = sum(old != new for old, new in zip(source.shape[::-1], result.shape[::-1], strict=False))
        if grown + sum(size != 1 for size in result.shape[: -source.rank]) > 1:
            self._error(f"expand_clone grows one axis at a time, not {show(source.shape)} to {show(result.shape)}")

    def _check_view(self, source: Storage, window: Storage, has_valid_shape: bool) -> None:
        if any(size.constant is None for size in window.shape):
            self._error("the shape of a view must be constant; give the run-time extents as valid_shape")
        elif any(size.surely_at_least(whole + 1) for size, whole in zip(window.shape, source.shape, strict=True)):
            self._error(f"the view {show(window.shape)} is larger than its source {show(source.shape)}; shrink it")
        elif not has_valid_shape and window.valid != window.shape and source.valid == source.shape:
            self._warn("this view can reach past the end of its source; give the real extents as valid_shape")

    def _check_vector_tile(self, name: str, tensors: Sequence[Storage]) -> None:
        settings = SETTINGS.get()
        tile, set_at = settings.vec_tile, settings.vec_tile_at
        if math.prod(tile) > _TILE_ELEMENTS:
            self._error(f"the tile {show(tile)} has {math.prod(tile)} elements; the limit is {_TILE_ELEMENTS}", set_at)
        if name in _UNTILED or not tensors:
            return
        if not tile:
            if self._is_new("no vector tile"):
                self._error("no tile shape is set; call pypto.set_vec_tile_shapes before the first operation")
            return
        rank = max(tensor.rank for tensor in tensors)
        self._ranks[set_at, tile] = max(rank, self._ranks.get((set_at, tile), 0))
        if len(tile) < rank:
            self._error(f"this works on {rank} axes, but the tile is {show(tile)}; give a size for each axis")
            return
        shapes = [[size.constant or 1 for size in tensor.shape] for tensor in tensors if tensor.rank == rank]
        shape = max(shapes, key=math.prod)
        if (count := math.prod(-(-size // step) for size, step in zip(shape, tile, strict=False))) > _TILES_PER_OP:
            self._error(
                f"the tile {show(tile)} cuts {show(shape)} into {count} tiles; the limit is {_TILES_PER_OP}\n"
                "Use a larger tile, or a loop with pypto.view and pypto.assemble."
            )
        is_ragged = any(size > step and size % step for size, step in zip(shape, tile, strict=False))
        if is_ragged and self._is_new("ragged", set_at, tile):
            self._warn(f"the tile {show(tile)} does not divide {show(shape)}, and the last one can come out wrong")

    def _check_product(self, name: str, a: Storage, b: Storage, result: Storage) -> None:
        if name != "transposed_batchmatmul" and a.shape[:-2] != b.shape[:-2]:
            self._error(f"matmul does not broadcast {show(a.shape)} with {show(b.shape)}; use pypto.expand_clone first")
        for factor in (a, b):
            if _exceeds(factor.shape[-1], _MATMUL_LAST_AXIS):
                self._error(f"the last axis of a matmul operand is at most {_MATMUL_LAST_AXIS}, not {factor.shape[-1]}")
        if _exceeds(result.shape[-2], _MATMUL_ROWS_WITHOUT_LOOP) and not _is_in_loop():
            self._warn(f"a matmul of {result.shape[-2]} rows can time out in compiling; loop over blocks of rows")
        settings = SETTINGS.get()
        if settings.cube_tile is not None:
            for problem in _cube_tile_problems(settings.cube_tile, a):
                self._error(problem, settings.cube_tile_at)
        elif self._is_new("no cube tile"):
            self._error("no cube tile shape is set; call pypto.set_cube_tile_shapes before the first matmul")


def _is_in_loop() -> bool:
    return bool(current().part(Flow).bounds)


def _exceeds(size: Expr, limit: int) -> bool:
    return (size.constant or 0) > limit


def _cube_tile_problems(tile: Sequence[Sequence[int]], factor: Storage) -> Iterator[str]:
    width, target = bytes_of(factor.dtype), current().target
    for axis, (inner, *outers) in zip("mkn", tile, strict=True):
        for outer in {outer for outer in outers if outer % inner}:
            yield f"the cube tile's {axis} has the L1 size {outer}, which is no multiple of its L0 size {inner}"
    unit = 32 if width == 1 else 16
    for axis, sizes in zip("kn", tile[1:], strict=True):
        if sizes[0] % unit:
            yield f"the cube tile's {axis} is {sizes[0]}, but must be a multiple of {unit} for {factor.dtype}"
    (m0, m1), (k0, ka, kb), (n0, n1) = ([-(-size // unit) * unit for size in sizes] for sizes in tile)
    for memory, needed, capacity in (
        ("L0A", m0 * k0 * width, target.left_bytes),
        ("L0B", k0 * n0 * width, target.right_bytes),
        ("L0C", m0 * n0 * bytes_of(DT_FP32), target.acc_bytes),
        ("L1", (m1 * ka + kb * n1) * width, target.mat_bytes),
    ):
        if needed > capacity:
            yield f"the cube tile needs {needed} bytes of {memory} for {factor.dtype}; the limit is {capacity}"


class PortabilityError(CompileError):
    """Its message has a place for each item, and its location is that of the first error."""

    def __str__(self) -> str:
        return self.message
