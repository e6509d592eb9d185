"""The instructions that touch GM."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.interpreter import Interpreter, register_impls

from pypto.dialects import pto
from pypto.dialects.annotations import location_of
from pypto.dialects.elements import numpy_dtype
from pypto.errors import CompileError, HazardError
from pypto.interpreter.base import Runner, prepares
from pypto.interpreter.buffer import Allocation, Array, Pointer, as_elements
from pypto.interpreter.chip import ChipFunctions, NeedsValues
from pypto.interpreter.conversion import widen
from pypto.interpreter.core import Demand
from pypto.interpreter.extents import Offsets, Scattered, Strided, strided
from pypto.interpreter.instructions import demand_of
from pypto.interpreter.ordering import SCALAR
from pypto.interpreter.overlap import check_overlap
from pypto.interpreter.poison import Poison, PoisonIds, combine, refuse_as_address
from pypto.interpreter.scalars import fitter
from pypto.interpreter.semantics.effect import corner, require_same_valid
from pypto.interpreter.semantics.movement import drain
from pypto.interpreter.tiles import TileHandle
from pypto.interpreter.traffic import ADD, LOWER, RAISE, READ, WRITE
from pypto.interpreter.windows import COMBINERS, View, corner_for, disagreement, loaded_pattern, locate, window_pattern

_ATOMIC_ACTIONS = {pto.ScatterAtomic.ADD: ADD, pto.ScatterAtomic.MAX: RAISE, pto.ScatterAtomic.MIN: LOWER}


def _self_overlap(window: View) -> str:
    return (
        "some cells of this window share bytes, so what a store leaves there is undefined\n"
        f"its shape is {list(window.shape)} and its strides are {list(window.strides)}"
    )


@register_impls
class TransferFunctions(ChipFunctions):
    @prepares(pto.TLoadOp)
    def prepare_load(self, interpreter: Interpreter, op: pto.TLoadOp) -> Runner:
        chip, identity, computes = self.chip, object(), self.chip.computes(op)

        def run(window: View, handle: TileHandle) -> None:
            core, tile, (allocation, offset, shape, strides) = chip.core, handle.tile, window
            memory, key, itemsize = core.memory, (identity, tile, shape, strides), tile.dtype.itemsize
            if (known := memory.cache.get(key)) is None:
                memory.thin_out()
                pattern = loaded_pattern(op, window, tile)
                known = memory.cache[key] = pattern, demand_of(op, chip.target, (), [tile])
            (pattern, demand), address = known, offset * itemsize
            allocation.check_bounds(address + pattern.low, address + pattern.high, itemsize, "reads")
            core.issue(demand, (handle,))
            chip.launch.traffic.record(allocation, (address, pattern), READ, core, demand.pipe, op)
            if computes:
                values = pattern.view(allocation.bytes, address, tile.dtype)
                tile.values.write(values if len(shape) == 2 else values.reshape(tile.shape))
            poison = allocation.poison(address, pattern, op)
            memory.mark(tile, None if poison is None else poison.reshape(tile.shape))

        return run

    @prepares(pto.TPrefetchOp)
    def prepare_prefetch(self, interpreter: Interpreter, op: pto.TPrefetchOp) -> Runner:
        def run(window: View, handle: TileHandle) -> None:
            if (tile := handle.tile).pattern:
                self.chip.core.issue(demand_of(op, self.chip.target, (), [tile]), (handle,))
                self.chip.core.memory.mark_scratch(tile)

        return run

    @prepares(pto.Store)
    def prepare_store(self, interpreter: Interpreter, op: pto.Store) -> Runner:
        chip, identity, computes = self.chip, object(), self.chip.computes(op)
        source, dtype = (numpy_dtype(pto.element_type(op.operands[end])) for end in (0, -1))
        convert, itemsize = drain(op, source, dtype), dtype.itemsize
        action = ADD if op.atomic.data is pto.AtomicType.ADD else WRITE

        def bind(args: Sequence[Any]) -> tuple[Strided, Demand]:
            tile, *scales = (arg.tile for arg in args if isinstance(arg, TileHandle))
            tile.memory.thin_out()
            reads = [tile, *(corner(scale, 1, tile.shape[1]) for scale in scales)]
            if (window := corner_for(args[-1], tile)).shape != args[-1].shape and tile.pattern:
                chip.object_to(op, CompileError(disagreement(args[-1], tile), location_of(op)))
            pattern = window_pattern(window, tile, itemsize)
            if pattern.size < tile.shape[0] * tile.shape[1] * itemsize:
                chip.object_to(op, HazardError(_self_overlap(window), location_of(op)))
            return pattern, demand_of(op, chip.target, reads, ())

        def read_scale(scale: Any, cols: int) -> tuple[Any, PoisonIds | None]:
            if isinstance(scale, TileHandle):
                row = corner(scale.tile, 1, cols)
                return row.values.read(), chip.core.memory.poison(row, scale, op)
            return 0 if isinstance(scale, Poison) else scale, chip.origins.ids_of_scalar(scale)

        def run(*args: Any) -> None:
            core, tile, (allocation, offset, shape, strides) = chip.core, args[0].tile, args[-1]
            memory, scale = core.memory, args[1] if len(args) == 3 else None
            key = identity, tile, shape, strides, scale.tile if type(scale) is TileHandle else None
            pattern, demand = memory.cache.get(key) or memory.cache.setdefault(key, bind(args))
            address = offset * itemsize
            allocation.check_bounds(address + pattern.low, address + pattern.high, itemsize, "writes")
            allocation.check_writable()
            core.issue(demand, args[:-1])
            chip.launch.traffic.record(allocation, (address, pattern), action, core, demand.pipe, op)
            poison = memory.poison(tile, args[0], op)
            if scale is not None:
                scale, scale_poison = read_scale(scale, tile.shape[1])
                poison = combine(poison, scale_poison)
            if computes:
                values = convert(tile.values.read(), scale).reshape(pattern.shape)
                destination = pattern.view(allocation.bytes, address, dtype)
                destination[...] = widen(destination) + widen(values) if action is ADD else values
            if poison is not None:
                poison = np.broadcast_to(poison, tile.shape).reshape(pattern.shape)
            if action is ADD:
                poison = combine(poison, allocation.poison(address, pattern, op))
            allocation.mark(address, pattern, poison)

        return run

    def _begin_indexed(
        self, op: pto.MGatherOp | pto.MScatterOp, args: Sequence[Any], action: str
    ) -> tuple[Offsets, Array | slice]:
        chip, core = self.chip, self.chip.core
        (window, handle), index_handle = (args[0], args[2]) if action is READ else (args[2], args[0]), args[1]
        tile, indices = handle.tile, index_handle.tile
        if (demand := core.memory.cache.get((op, tile, indices))) is None:
            require_same_valid(tile, indices)
            if action is READ:
                check_overlap(indices, index_handle, tile, handle)
            touched = ([indices], [tile]) if action is READ else ([tile, indices], [])
            demand = core.memory.cache[op, tile, indices] = demand_of(op, chip.target, *touched)
        core.issue(demand, (handle, index_handle))
        refuse_as_address(core.memory.poison(indices, index_handle, op), chip.origins)
        itemsize = tile.dtype.itemsize
        if not (chip.computes(op) or chip.computes(op.indices)):
            # Any element will do of a table that has no poison and that nothing writes meanwhile.
            if (
                action is not READ
                or not window.allocation.is_clean()
                or chip.launch.traffic.may_write(window.allocation)
            ):
                raise NeedsValues(op)
            return np.zeros(0, np.int64), slice(0)
        elements, cells = locate(op, window, indices.values.read(), itemsize)
        if elements.size:
            extent = 0, Scattered(elements, itemsize)
            chip.launch.traffic.record(window.allocation, extent, action, core, demand.pipe, op)
        return elements, cells

    @prepares(pto.MGatherOp)
    def prepare_gather(self, interpreter: Interpreter, op: pto.MGatherOp) -> Runner:
        def run(window: View, indices: TileHandle, handle: TileHandle) -> None:
            elements, cells = self._begin_indexed(op, (window, indices, handle), READ)
            tile, allocation = handle.tile, window.allocation

            def place(found: Array) -> Array:
                result = np.zeros(tile.shape, found.dtype)
                result.reshape(-1)[cells] = found
                return result

            if tile.pattern:
                tile.values.write(place(as_elements(allocation.bytes, tile.dtype)[elements]))
                poison = allocation.poison_at(elements, tile.dtype.itemsize, op)
                self.chip.core.memory.mark(tile, None if poison is None else place(poison))

        return run

    @prepares(pto.MScatterOp)
    def prepare_scatter(self, interpreter: Interpreter, op: pto.MScatterOp) -> Runner:
        combiner, action = COMBINERS.get(op.atomic.data), _ATOMIC_ACTIONS.get(op.atomic.data, WRITE)

        def run(handle: TileHandle, indices: TileHandle, window: View) -> None:
            tile, allocation = handle.tile, window.allocation
            allocation.check_writable()
            elements, cells = self._begin_indexed(op, (handle, indices, window), action)
            destination, values = as_elements(allocation.bytes, tile.dtype), tile.values.read().ravel()[cells]
            poison: PoisonIds | None = self.chip.core.memory.poison(tile, handle, op)
            poison = None if poison is None else poison.ravel()[cells]
            if combiner is None:
                if self.chip.computes(op):
                    destination[elements] = values
                allocation.mark_at(elements, tile.dtype.itemsize, poison)
                return
            if self.chip.computes(op):
                combiner.at(destination, elements, values)
            if poison is not None:
                allocation.mark_at(elements[poison != 0], tile.dtype.itemsize, poison[poison != 0])

        return run

    @prepares(pto.LoadScalarOp)
    def prepare_load_scalar(self, interpreter: Interpreter, op: pto.LoadScalarOp) -> Runner:
        access, dtype, fit = (
            self._scalar_access(op, READ),
            numpy_dtype(pto.element_type(op.ptr)),
            fitter(op.result.type),
        )

        def run(pointer: Pointer, offset: int) -> Any:
            value = pointer.allocation.load(pointer.offset + offset, dtype, op)
            access(pointer.allocation, pointer.offset + offset)
            return value if isinstance(value, Poison) else fit(value)

        return run

    @prepares(pto.StoreScalarOp)
    def prepare_store_scalar(self, interpreter: Interpreter, op: pto.StoreScalarOp) -> Runner:
        access, dtype = self._scalar_access(op, WRITE), numpy_dtype(pto.element_type(op.ptr))

        def run(pointer: Pointer, offset: int, value: Any) -> None:
            pointer.allocation.store(pointer.offset + offset, dtype, value, self.chip.computes(op))
            access(pointer.allocation, pointer.offset + offset)

        return run

    def _scalar_access(self, op: pto.LoadScalarOp | pto.StoreScalarOp, action: str) -> Runner:
        chip, itemsize = self.chip, numpy_dtype(pto.element_type(op.ptr)).itemsize
        pattern = strided((), (), itemsize)

        def access(allocation: Allocation, element: int) -> None:
            chip.launch.traffic.record(allocation, (element * itemsize, pattern), action, chip.core, SCALAR, op)
            if action is WRITE:
                chip.launch.traffic.record_cached_store(allocation, element * itemsize, chip.core, op)

        return access
