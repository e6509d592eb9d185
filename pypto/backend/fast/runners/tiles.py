"""Tiles and on-chip instructions in NumPy, by the simulator's own semantics."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from pypto.backend.fast.cores import Core
from pypto.backend.fast.runners.registry import Runners, runs
from pypto.backend.fast.source import Action, Unsupported
from pypto.dialects import pto, pypto
from pypto.errors import OutOfBoundsError
from pypto.interpreter.buffer import as_element, check_indices
from pypto.interpreter.declarations import (
    alias_runner,
    checked_index,
    cut,
    declare,
    reinterpret,
    set_valid_shape,
)
from pypto.interpreter.instructions import crosses_cores, deliveries, effect_of, placing_operands
from pypto.interpreter.scalars import fitter
from pypto.interpreter.semantics import Effect, Scalar
from pypto.interpreter.tiles import TileHandle


@runs(pto.AllocTileOp)
def _declare(op: pto.AllocTileOp, runners: Runners) -> Action:
    if op.addr is None:
        raise Unsupported("a tile has no address")
    return Action(lambda core, *numbers: declare(core.memory, runners.target, op, numbers), takes_core=True)


@runs(pto.SetValidShapeOp)
def _set_valid_shape(op: pto.SetValidShapeOp, runners: Runners) -> Action:
    return Action(partial(set_valid_shape, pto.tile_type(op.tile)))


@runs(pto.Reinterpretation)
def _reinterpret(op: pto.Reinterpretation, runners: Runners) -> Action:
    return Action(alias_runner(partial(reinterpret, op)))


@runs(pto.SubTile)
def _cut(op: pto.SubTile, runners: Runners) -> Action:
    return Action(alias_runner(partial(cut, op)))


def _apply(effect: Effect, args: Sequence[Any]) -> None:
    values = [
        operand.values.read()
        if not isinstance(operand, Scalar)
        else args[operand.position]
        if operand.dtype is None
        else as_element(args[operand.position], operand.dtype)
        for operand in effect.inputs
    ]
    if len(effect.outputs) > 1:
        for output, result in zip(effect.outputs, effect.compute(*values), strict=True):
            output.values.write(result)
    elif isinstance(effect.compute, np.ufunc) and (out := effect.outputs[0].values.array) is not None:
        effect.compute(*values, out=out)
    else:
        effect.outputs[0].values.write(effect.compute(*values))


@runs(pto.Instruction)
def _instruction(op: pto.Instruction, runners: Runners) -> Action:
    placing = placing_operands(op)
    tiles = [position for position, operand in enumerate(op.operands) if isinstance(operand.type, pto.TileBufType)]

    def bind(args: Sequence[Any]) -> Effect | None:
        effect = effect_of(op, args, placing, (lambda error: None) if runners.is_bare else None)
        return effect if effect and any(tile.pattern for tile in effect.outputs) else None

    def run(core: Core, *args: Any) -> None:
        cache = core.memory.cache
        key = (run, *[args[position].tile for position in tiles], *[args[position] for position in placing])
        if key not in cache:
            core.memory.thin_out()
            effect = cache[key] = bind(args)
        else:
            effect = cache[key]
        if effect is not None:
            _apply(effect, args)

    def run_across_cores(core: Core, src: TileHandle, *args: Any) -> None:
        (*rest, dst), cores = args, core.group.cores
        if len(cores) == 1:
            return run(core, src, *args)
        for member, part in deliveries(op, src.tile, dst.tile)[: len(cores) - 1]:
            there = cores[member].memory.tile(dst.tile.layout, dst.tile.address, dst.tile.shape)
            run(core, TileHandle(part, src.declaration), *rest, TileHandle(there, dst.declaration))

    return Action(run_across_cores if crosses_cores(op) else run, takes_core=True)


@runs(pypto.CheckIndicesOp)
def _check_indices(op: pypto.CheckIndicesOp, runners: Runners) -> Action:
    return Action(lambda handle, extent: check_indices(handle.tile.values.read(), extent, op.subject.data))


def _elements_for(handle: TileHandle, offset: int) -> Any:
    values = handle.tile.flat.values.read()[0]
    if not 0 <= offset < values.size:
        raise OutOfBoundsError(f"offset {offset} is outside {handle}, which has {values.size} elements")
    return values


@runs(pto.TGetValOp)
def _get_element(op: pto.TGetValOp, runners: Runners) -> Action:
    fit = fitter(op.result.type)
    return Action(lambda handle, offset: fit(_elements_for(handle, offset).item(offset)))


@runs(pto.TSetValOp)
def _set_element(op: pto.TSetValOp, runners: Runners) -> Action:
    fit = fitter(pto.element_type(op.dst))
    return Action(lambda offset, value, handle: _elements_for(handle, offset).__setitem__(offset, fit(value)))


@runs(pto.DeclareArray)
def _declare_array(op: pto.DeclareArray, runners: Runners) -> Action:
    return Action(lambda: defaultdict(int))


@runs(pto.ArrayGet)
def _get_from_array(op: pto.ArrayGet, runners: Runners) -> Action:
    return Action(lambda array, *indices: array[checked_index(op, indices)])


@runs(pto.ArraySet)
def _set_in_array(op: pto.ArraySet, runners: Runners) -> Action:
    return Action(lambda array, *args: array.__setitem__(checked_index(op, args[:-1]), args[-1]))
