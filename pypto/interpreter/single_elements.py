"""The scalar pipe's reads and writes of single elements of a tile.

They come in long runs with no other instruction between them, so a tile is examined once for the whole run.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from xdsl.interpreter import Interpreter, register_impls

from pypto.dialects import pto
from pypto.errors import OutOfBoundsError
from pypto.interpreter.base import Runner, prepares
from pypto.interpreter.chip import ChipFunctions
from pypto.interpreter.core import Core
from pypto.interpreter.ordering import SCALAR, tick
from pypto.interpreter.poison import Poison, ids_from_shadow, shadow_from_ids
from pypto.interpreter.scalars import fitter
from pypto.interpreter.tiles import Tile, TileHandle


class _Cursor:
    """One op's hold on one tile."""

    __slots__ = ("count", "epoch", "flat", "shadow", "values")

    def __init__(self, tile: Tile):
        self.flat = flat = tile.flat
        self.count, self.values, self.shadow = flat.shape[1], flat.values.read()[0], flat.shadow.read()[0].data
        self.epoch = 0
        """While this is the memory's epoch, no element is in a race and the shadow is up to date."""

    def examine(self, core: Core, op: pto.Instruction, handle: TileHandle, offset: int, verb: str) -> None:
        if not 0 <= offset < self.count:
            raise OutOfBoundsError(f"offset {offset} is outside {handle}, which has {self.count} elements")
        core.memory.shadow(self.flat.layout.space)
        if core.check_element(op, handle, offset, verb):
            self.epoch = core.memory.epoch


@register_impls
class SingleElementFunctions(ChipFunctions):
    @prepares(pto.TGetValOp)
    def prepare_get(self, interpreter: Interpreter, op: pto.TGetValOp) -> Runner:
        chip = self.chip
        fit = None if op.result.type == pto.element_type(op.src) else fitter(op.result.type)
        identity = object()

        def run(handle: TileHandle, offset: int) -> Any:
            core, key = chip.core, (identity, handle.tile)
            memory = core.memory
            cursor = memory.cache.get(key) or memory.cache.setdefault(key, _Cursor(handle.tile))
            if cursor.epoch != memory.epoch or not 0 <= offset < cursor.count:
                cursor.examine(core, op, handle, offset, "reads")
            if core.element_reads is not None:
                core.element_reads.note(cursor.flat, offset, (tick(), SCALAR, op, (handle,)))
            if cursor.shadow[offset]:
                ids = ids_from_shadow(np.asarray(cursor.shadow[offset : offset + 1]))
                assert ids is not None
                return Poison(chip.origins.describe(memory.blame(ids, handle, op)[0]))
            return cursor.values.item(offset) if fit is None else fit(cursor.values.item(offset))

        return run

    @prepares(pto.TSetValOp)
    def prepare_set(self, interpreter: Interpreter, op: pto.TSetValOp) -> Runner:
        chip = self.chip
        fit = None if op.scalar.type == pto.element_type(op.dst) else fitter(pto.element_type(op.dst))
        identity = object()

        def run(offset: int, value: Any, handle: TileHandle) -> None:
            core, key = chip.core, (identity, handle.tile)
            memory = core.memory
            cursor = memory.cache.get(key) or memory.cache.setdefault(key, _Cursor(handle.tile))
            if cursor.epoch != memory.epoch or not 0 <= offset < cursor.count:
                cursor.examine(core, op, handle, offset, "writes")
            core.element_writes.note(cursor.flat, offset, (tick(), SCALAR, op, (handle,)))
            if type(value) is Poison:
                memory.forget_clean(cursor.flat)
                cursor.shadow[offset] = int(shadow_from_ids(chip.origins.id_of(value.origin), cursor.shadow.itemsize))
            else:
                cursor.values[offset] = value if fit is None else fit(value)
                cursor.shadow[offset] = 0

        return run
