"""Checks the operands of a compute op, and brings them into UB in the shapes that its instruction takes."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from xdsl.ir import Attribute, SSAValue

from pypto.assembly.model import Op
from pypto.assembly.opcodes import Instruction
from pypto.assembly.tiles import Tile
from pypto.assembly.translation.emitter import Region, valid_shape
from pypto.assembly.translation.moves import copy, reshaped, vec_type
from pypto.assembly.translation.storage import Storage
from pypto.dialects import pto
from pypto.dialects.elements import float_info, is_float, numpy_dtype

Form = tuple[int, int]
"""The rows and columns that an instruction sees."""


def require_dtype(op: Op, role: str, allowed: Collection[Attribute], hint: str = "") -> None:
    if op[role].element not in allowed:
        names = ", ".join(sorted(numpy_dtype(element).name for element in allowed))
        raise op.error(f"takes {names} as {role}, not {op[role]}{hint}")


def require_same_dtype(op: Op, *roles: str) -> None:
    first, *others = (op[role] for role in roles)
    for other in others:
        if other.dtype != first.dtype:
            raise op.error(f"needs one dtype, but has {first} and {other}; cast one of them")


def squeezed(shape: Sequence[int]) -> list[int]:
    return [extent for extent in shape if extent != 1]


def require_shape(op: Op, role: str, shape: Sequence[int]) -> None:
    """Axes of one element do not count."""
    if squeezed(op[role].shape) != squeezed(shape):
        others = " and ".join(str(tile) for name, tile in op.tiles.items() if name != role)
        raise op.error(f"needs the shape {tuple(shape) or (1,)} as {role} to go with {others}, not {op[role]}")


class Operands:
    def __init__(self, op: Op, storage: Storage):
        self.op, self.storage, self.emitter = op, storage, storage.emitter
        self.arch = self.emitter.target.arch

    def require_support(self, role: str, instruction: Instruction | None = None) -> Instruction:
        """The instruction, by default the op's own, once it is known to take the dtype of this operand."""
        instruction = instruction or self.op.opcode.instruction
        assert instruction is not None
        hint = ", or use the target a5" * (self.op[role].element in instruction.dtypes("a5"))
        require_dtype(self.op, role, instruction.dtypes(self.arch), f"; cast it{hint}")
        return instruction

    def natural_form(self, role: str) -> Form:
        """How the operand lies already, which suits an op that treats all elements alike."""
        place = self.storage[self.op[role]]
        if isinstance(place, Region) or self.op[role].space is not pto.Space.VEC:
            return 1, self.op[role].size
        return valid_shape(place)

    def scratch(self, type: pto.TileBufType) -> SSAValue:
        return self.emitter.declare(type, "scratch")

    def read(self, role: str, form: Form) -> SSAValue:
        tile: Tile = self.op[role]
        value = reshaped(self.emitter, self.storage[tile], *form)
        if value is None:
            value = self.emitter.declare(vec_type(tile.element, *form))
            copy(self.emitter, self.storage[tile], value, tile.element, tile.size)
        return value

    def as_column(self, row: SSAValue) -> SSAValue:
        """One value for each row, as the instructions that work along rows take it."""
        type = pto.tile_type(row)
        return self.emitter.reshape(row, pto.TileBufType.column(type.element_type, type.cols, (type.valid[1], 1)))

    @contextmanager
    def result(self, form: Form, *, in_place: bool = False, updates: bool = False) -> Iterator[SSAValue]:
        """The tile to write, which is a stand-in if dst lies otherwise, or is a source that must stay intact."""
        tile: Tile = self.op["dst"]
        place, is_source = self.storage[tile], list(self.op.tiles.values()).count(tile) > 1
        if (in_place or not is_source) and (value := reshaped(self.emitter, place, *form)) is not None:
            yield value
            return
        value = self.emitter.declare(vec_type(tile.element, *form))
        if updates:
            copy(self.emitter, place, value, tile.element, tile.size)
        yield value
        copy(self.emitter, value, place, tile.element, tile.size)

    def number(self, name: str, role: str) -> SSAValue:
        """A scalar parameter, which has to be a value of this operand's dtype, or near one."""
        number, tile = self.op.get(name, 0), self.op[role]
        dtype = numpy_dtype(tile.element)
        if is_float(tile.element):
            with np.errstate(over="ignore"):
                fits = not math.isfinite(number) or np.isfinite(np.float64(number).astype(dtype))
            limit = f"numbers up to {float(float_info(dtype).max):g}"
        else:
            info = np.iinfo(dtype)
            fits, limit = info.min <= number <= info.max and number == int(number), f"integers {info.min} to {info.max}"
        if not fits:
            raise self.op.error(f"has the {name} {number}, but {tile} holds {limit}")
        return self.emitter.scalar(number, tile.element)
