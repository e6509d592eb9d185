"""Runs on-chip instructions: their checks, poison and values.

All that follows from an op and its tiles is worked out when they first meet, and kept.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations
from operator import gt
from typing import Any

import numpy as np
from xdsl.interpreter import Interpreter, register_impls
from xdsl.ir import SSAValue

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import location_of
from pypto.errors import CompileError
from pypto.interpreter.base import Runner, prepares
from pypto.interpreter.buffer import as_element, check_indices
from pypto.interpreter.chip import Chip, ChipFunctions, NeedsValues
from pypto.interpreter.core import Demand
from pypto.interpreter.on_chip import OnChipMemory
from pypto.interpreter.ordering import PIPES
from pypto.interpreter.overlap import check_overlap
from pypto.interpreter.poison import Poison, PoisonIds, refuse_as_address
from pypto.interpreter.semantics import Scalar, semantics_of
from pypto.interpreter.semantics.effect import Effect, ValidRegionError
from pypto.interpreter.tiles import Tile, TileHandle
from pypto.target import Target

_PLACING_FIELDS = ("row", "col", "block_len")
"""Scalar operands that decide which cells are touched."""
_ACROSS_CORES = ((pto.Space.ACC, pto.Space.VEC), (pto.Space.VEC, pto.Space.MAT))


def demand_of(op: pto.Instruction, target: Target, reads: Sequence[Tile], writes: Sequence[Tile]) -> Demand:
    read, written = ([tile.footprint for tile in tiles if tile.pattern] for tiles in (reads, writes))
    return Demand(op, PIPES.index(op.pipe(target.arch)), read, written, op.unit_flag)


def placing_operands(op: pto.Instruction) -> list[int]:
    fields = [getattr(op, field, None) for field in _PLACING_FIELDS]
    return [position for position, operand in enumerate(op.operands) if operand in fields]


def scratch_operands(op: pto.Instruction) -> list[int]:
    return [len(op.ins) - 1 - op.ins[::-1].index(tmp) for tmp in op.scratch()]


def effect_of(
    op: pto.Instruction, args: Sequence[Any], placing: Sequence[int], tolerate: Callable[[CompileError], None] | None
) -> Effect | None:
    """What `op` does to these tiles, if anything.

    A kernel from elsewhere comes with `tolerate`. Where its valid regions disagree, this uses the bytes there, as the
    chip does.
    """
    scratch_at = scratch_operands(op)
    operands = [
        arg.tile if isinstance(arg, TileHandle) else arg if position in placing else Scalar(position)
        for position, arg in enumerate(args)
        if position not in scratch_at
    ]
    tiles = [operand for operand in operands if isinstance(operand, Tile)]
    if tolerate is None:
        return semantics_of(type(op))(op, *operands)
    # Other compilers idle a core by emptying all of its tiles.
    if not any(tile.pattern for tile in tiles):
        return None
    # Each try mends one tile, unless it serves as two operands that need different regions.
    for _ in tiles:
        try:
            return semantics_of(type(op))(op, *operands)
        except ValidRegionError as error:
            tile, used = error.tile, error.used
            if tile not in operands or any(map(gt, used, tile.static_shape)):
                raise
            if all(used) and any(map(gt, used, tile.shape)):
                tolerate(CompileError(error.message, location_of(op)))
            operands[operands.index(tile)] = tile.with_valid(*used)
    return semantics_of(type(op))(op, *operands)


class _Binding:
    """An instruction on particular tiles."""

    def __init__(self, op: pto.Instruction, args: Sequence[Any], placing: Sequence[int], chip: Chip):
        target = chip.target
        handles: dict[SSAValue, TileHandle] = dict(zip(op.operands, args, strict=True))
        operands = list(op.operands)
        effect = effect_of(op, args, placing, None if chip.has_host else partial(chip.object_to, op))
        self.idle = effect is None
        if effect is None:
            return
        self.effect = effect
        self.sources = [tile for tile in effect.inputs if isinstance(tile, Tile)]
        self.scratch = [args[position].tile.whole for position in scratch_operands(op)]
        source_values = op.reads() + op.writes() * effect.merges
        self.source_positions = [operands.index(value) for value in source_values]
        self.demand = demand_of(op, target, self.sources, [*effect.outputs, *self.scratch])
        # A tile in vec is always the same array, and a ufunc can put its result straight there.
        grids = {number: tile.values for number, tile in enumerate(effect.inputs) if isinstance(tile, Tile)}
        self.values: list[Any] = [grids[n].array if n in grids else None for n in range(len(effect.inputs))]
        self.held = [(number, grid) for number, grid in grids.items() if grid.array is None]
        self.scalars = [(n, *scalar) for n, scalar in enumerate(effect.inputs) if isinstance(scalar, Scalar)]
        self.out = effect.outputs[0].values.array if isinstance(effect.compute, np.ufunc) else None
        self.idle = not any(tile.pattern for tile in effect.outputs)

        written = list(zip([*effect.outputs, *self.scratch], [*op.writes(), *op.scratch()], strict=True))
        in_place = [*op.in_place_sources(target.arch), *op.streamed_sources()]
        in_place += op.writes() if op.READS_DST or effect.merges else ()
        for source, value in zip(self.sources, source_values, strict=True):
            for number, (tile, other) in enumerate(written):
                check_overlap(source, handles[value], tile, handles[other], number == 0 and value in in_place)
        for (a, a_value), (b, b_value) in combinations(written, 2):
            check_overlap(a, handles[a_value], b, handles[b_value])

    def execute(self, memory: OnChipMemory, args: Sequence[Any]) -> None:
        effect, run = self.effect, memory.run
        values, suspect = self.values, effect.leaves_gaps
        if self.held:
            values = values.copy()
            for number, grid in self.held:
                values[number] = grid.read()
        for number, position, dtype in self.scalars:
            if type(value := args[position]) is Poison:
                suspect, value = True, 0
            values[number] = value if dtype is None else as_element(value, dtype)
        for footprint in self.demand.reads:
            if footprint.clean_in != run:
                suspect = True
        poison = self._poison(memory, args, values) if suspect else None
        if poison is None and len(effect.outputs) == 1:
            (output,) = effect.outputs
            if self.out is None:
                output.values.write(effect.compute(*values))
            else:
                effect.compute(*values, out=self.out)
            if output.footprint.clean_in != output.memory.run:
                output.memory.mark_clean(output)
        else:
            results = effect.compute(*values)
            for number, output in enumerate(effect.outputs):
                output.values.write(results[number] if len(effect.outputs) > 1 else results)
                output.memory.mark(output, None if poison is None else poison[number])
        for tile in self.scratch:
            memory.mark_scratch(tile)

    def spread_poison(self, memory: OnChipMemory, args: Sequence[Any]) -> None:
        """`execute`, without the values."""
        effect, run = self.effect, memory.run
        suspect = effect.leaves_gaps
        for _, position, _ in self.scalars:
            suspect |= type(args[position]) is Poison
        for footprint in self.demand.reads:
            suspect |= footprint.clean_in != run
        poison = self._poison(memory, args, None) if suspect else None
        for number, output in enumerate(effect.outputs):
            output.memory.mark(output, None if poison is None else poison[number])
        for tile in self.scratch:
            memory.mark_scratch(tile)

    def _poison(
        self, memory: OnChipMemory, args: Sequence[Any], values: Sequence[Any] | None
    ) -> Sequence[PoisonIds] | None:
        """The poison of each output, or None if the inputs have none after all."""
        positions, found = iter(self.source_positions), list[PoisonIds | None]()
        for operand in self.effect.inputs:
            if isinstance(operand, Tile):
                found.append(memory.poison(operand, args[next(positions)], self.demand.op))
            else:
                found.append(memory.origins.ids_of_scalar(args[operand.position]))
        if all(ids is None for ids in found) and not self.effect.leaves_gaps:
            return None
        if values is None and self.effect.is_steered:
            raise NeedsValues(self.demand.op)
        shapes = (operand.shape if isinstance(operand, Tile) else () for operand in self.effect.inputs)
        filled = [np.zeros(shape, np.uint8) if ids is None else ids for ids, shape in zip(found, shapes, strict=True)]
        poison = self.effect.spread(values or (), filled)
        return poison if len(self.effect.outputs) > 1 else [poison]


def crosses_cores(op: pto.Instruction) -> bool:
    return isinstance(op, pto.OnChipMove) and op.route in _ACROSS_CORES


def deliveries(op: pto.Instruction, src: Tile, dst: Tile) -> list[tuple[int, Tile]]:
    """The members of a group that a move between its cores writes to, each with the source of what it gets."""
    if dst.layout.space == pto.Space.MAT:
        return [(0, src)]
    rows, cols = dst.static_shape
    halves = {(2 * rows, cols): (rows, 0), (rows, 2 * cols): (0, cols)}
    if isinstance(op, pto.WholeMove) and src.static_shape in halves:
        return [(1, src), (2, src.part(*halves[src.static_shape], dst.static_shape))]
    return [(1, src)]


@register_impls
class InstructionFunctions(ChipFunctions):
    @prepares(pto.Instruction)
    def prepare_instruction(self, interpreter: Interpreter, op: pto.Instruction) -> Runner:
        chip, identity = self.chip, object()
        placing, execute = placing_operands(op), _Binding.execute if chip.computes(op) else _Binding.spread_poison
        tiles = [position for position, operand in enumerate(op.operands) if isinstance(operand.type, pto.TileBufType)]

        def run(*args: Any) -> None:
            core = chip.core
            key = [identity]
            for position in tiles:
                key.append(args[position].tile)
            for position in placing:
                key.append(args[position])
            memory = core.memory
            if (binding := memory.cache.get(tuple(key))) is None:
                memory.thin_out()
                binding = memory.cache[tuple(key)] = _Binding(op, args, placing, chip)
            if not binding.idle:
                core.issue(binding.demand, args)
                execute(binding, memory, args)

        def run_across_cores(src: TileHandle, *args: Any) -> None:
            core, (*rest, dst) = chip.core, args
            if core.group.size == 1:
                return run(src, *args)
            for member, part in deliveries(op, src.tile, dst.tile)[: core.group.size - 1]:
                owner = chip.launch.members_of(core.group)[member]
                there = owner.memory.tile(dst.tile.layout, dst.tile.address, dst.tile.shape)
                operands = TileHandle(part, src.declaration), *rest, TileHandle(there, dst.declaration)
                if not (binding := _Binding(op, operands, placing, chip)).idle:
                    core.issue(binding.demand._replace(writes=()), operands)
                    owner.admit(core, binding.demand, operands)
                    execute(binding, core.memory, operands)

        return run_across_cores if crosses_cores(op) else run

    @prepares(pypto.CheckIndicesOp)
    def prepare_check_indices(self, interpreter: Interpreter, op: pypto.CheckIndicesOp) -> Runner:
        def run(handle: TileHandle, extent: int) -> None:
            refuse_as_address(self.chip.core.memory.poison(handle.tile, handle, op), self.chip.origins)
            if self.chip.computes(op):
                check_indices(handle.tile.values.read(), extent, op.subject.data)

        return run
