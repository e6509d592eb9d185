"""Transfers in NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np

from pypto.backend.fast.runners.registry import Runners, runs
from pypto.backend.fast.source import Action
from pypto.dialects import pto
from pypto.dialects.elements import numpy_dtype
from pypto.interpreter.buffer import Array, as_elements
from pypto.interpreter.conversion import widen
from pypto.interpreter.extents import Strided
from pypto.interpreter.scalars import fitter
from pypto.interpreter.semantics.effect import corner, require_same_valid
from pypto.interpreter.semantics.movement import drain
from pypto.interpreter.tiles import Tile, TileHandle
from pypto.interpreter.windows import COMBINERS, View, corner_for, loaded_pattern, locate, window_pattern


def _pattern(op: pto.Move, window: View, tile: Tile, itemsize: int) -> Strided:
    tile.memory.thin_out()
    if isinstance(op, pto.TLoadOp):
        return loaded_pattern(op, window, tile)
    return window_pattern(corner_for(window, tile), tile, itemsize)


def _elements(op: pto.Move, window: View, tile: Tile, dtype: np.dtype[Any], verb: str) -> Array:
    """The part of GM that a load or a store touches."""
    cache, key = tile.memory.cache, (op, tile, window.shape, window.strides)
    pattern = cache.get(key) or cache.setdefault(key, _pattern(op, window, tile, dtype.itemsize))
    address = window.offset * dtype.itemsize
    window.allocation.check_bounds(address + pattern.low, address + pattern.high, dtype.itemsize, verb)
    return pattern.view(window.allocation.bytes, address, dtype)


@runs(pto.TLoadOp)
def _load(op: pto.TLoadOp, runners: Runners) -> Action:
    def run(window: View, handle: TileHandle) -> None:
        tile = handle.tile
        tile.values.write(_elements(op, window, tile, tile.dtype, "reads").reshape(tile.shape))

    return Action(run)


@runs(pto.Store)
def _store(op: pto.Store, runners: Runners) -> Action:
    source, dtype = (numpy_dtype(pto.element_type(op.operands[end])) for end in (0, -1))
    convert, adds = drain(op, source, dtype), op.atomic.data is pto.AtomicType.ADD

    def run(handle: TileHandle, *args: Any) -> None:
        tile, window, scale = handle.tile, args[-1], args[0] if len(args) > 1 else None
        destination = _elements(op, window, tile, dtype, "writes")
        window.allocation.check_writable()
        if isinstance(scale, TileHandle):
            scale = corner(scale.tile, 1, tile.shape[1]).values.read()
        values = convert(tile.values.read(), scale).reshape(destination.shape)
        destination[...] = widen(destination) + widen(values) if adds else values

    return Action(run)


@runs(pto.MGatherOp)
def _gather(op: pto.MGatherOp, runners: Runners) -> Action:
    def run(window: View, indices: TileHandle, handle: TileHandle) -> None:
        require_same_valid(tile := handle.tile, indices.tile)
        elements, cells = locate(op, window, indices.tile.values.read(), tile.dtype.itemsize)
        result = np.zeros(tile.shape, tile.dtype)
        result.reshape(-1)[cells] = as_elements(window.allocation.bytes, tile.dtype)[elements]
        tile.values.write(result)

    return Action(run)


@runs(pto.MScatterOp)
def _scatter(op: pto.MScatterOp, runners: Runners) -> Action:
    combiner = COMBINERS.get(op.atomic.data)

    def run(handle: TileHandle, indices: TileHandle, window: View) -> None:
        window.allocation.check_writable()
        require_same_valid(tile := handle.tile, indices.tile)
        elements, cells = locate(op, window, indices.tile.values.read(), tile.dtype.itemsize)
        destination, values = as_elements(window.allocation.bytes, tile.dtype), tile.values.read().ravel()[cells]
        if combiner is None:
            destination[elements] = values
        else:
            combiner.at(destination, elements, values)

    return Action(run)


@runs(pto.LoadScalarOp)
def _load_scalar(op: pto.LoadScalarOp, runners: Runners) -> Action:
    dtype, fit = numpy_dtype(pto.element_type(op.ptr)), fitter(op.result.type)
    return Action(lambda pointer, offset: fit(pointer.allocation.load(pointer.offset + offset, dtype, op)))


@runs(pto.StoreScalarOp)
def _store_scalar(op: pto.StoreScalarOp, runners: Runners) -> Action:
    dtype = numpy_dtype(pto.element_type(op.ptr))
    return Action(lambda pointer, offset, value: pointer.allocation.store(pointer.offset + offset, dtype, value))
