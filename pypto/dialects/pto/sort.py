"""Sorting, in descending order, of (value, index) pairs that take 8 bytes each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import BoolAttr, IndexType, IntegerType, VectorType, i16, i32
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def, opt_prop_def, var_operand_def
from xdsl.utils.exceptions import VerifyException

from pypto.dialects.elements import ui32
from pypto.dialects.pto import checks, dtypes
from pypto.dialects.pto.cost import PerRepeat, Work
from pypto.dialects.pto.instruction import CppNames, FromSource, ValidShapes
from pypto.dialects.pto.types import TileBufType, tile_type

PAIR_BYTES = 8
MERGE_COUNTS = VectorType(i16, [4])
"""The type of the value in which a merge of lists reports how many pairs it took from each."""


@irdl_op_definition
class TSort32Op(FromSource):
    """Sorts each run of 32 values, with their indices, into pairs. tmp serves a shorter last run."""

    name = "pto.tsort32"

    src = operand_def(TileBufType)
    indices = operand_def(TileBufType)
    tmp = opt_operand_def(TileBufType)
    dst = operand_def(TileBufType)

    DTYPES: ClassVar = dtypes.FLOATS
    COST: ClassVar = PerRepeat(32, 20)

    @classmethod
    def scratch_type(cls, source: TileBufType) -> TileBufType:
        return TileBufType.vec(source.element_type, 1, source.cols + -source.cols % 32)

    def verify_operands(self) -> None:
        checks.row_major_vec(src=self.src, indices=self.indices, dst=self.dst)
        checks.same_dtype(src=self.src, dst=self.dst)
        checks.dtype_among((ui32, i32), indices=self.indices)
        checks.scratch_holds(self.tmp)
        src = tile_type(self.src)
        rows, cols = src.valid
        checks.covers((1, cols), indices=self.indices)
        checks.covers((rows, cols and cols * PAIR_BYTES // src.element_bytes), dst=self.dst)
        if cols and cols % 32 and self.tmp is None:
            raise VerifyException(f"{cols} columns are not whole runs of 32, so this needs tmp")


@irdl_op_definition
class TMrgSortOp(FromSource):
    """Merges sorted runs of pairs: each four neighbours of `block_len` elements in one tile, or 2 to 4 whole tiles.

    The forms are `src, block_len -> dst` and `lists..., tmp -> dst, counts`. With `exhausted`, the second stops when
    a list runs out.
    """

    name = "pto.tmrgsort"

    src = operand_def(TileBufType)
    rest = var_operand_def()
    exhausted = opt_prop_def(BoolAttr, BoolAttr.from_bool(False))

    DTYPES: ClassVar = dtypes.FLOATS
    # The published 78 cycles are for one step of four blocks of 64 f32, which is four repeats.
    COST: ClassVar = PerRepeat(78 / 4, 20)
    ATTRIBUTES_IN_INS: ClassVar = True

    def out_count(self) -> int:
        return 2 if self._operands and isinstance(self._operands[-1].type, VectorType) else 1

    @property
    def block_len(self) -> SSAValue | None:
        return None if isinstance(self.ins[-1].type, TileBufType) else self.ins[-1]

    @property
    def lists(self) -> Sequence[SSAValue]:
        return self.ins[:-1]

    @property
    def tmp(self) -> SSAValue | None:
        return self.ins[-1] if self.block_len is None else None

    @property
    def dst(self) -> SSAValue:
        return self.outs[0]

    @property
    def counts(self) -> SSAValue | None:
        return self.outs[1] if self.out_count() == 2 else None

    def work(self, valid: ValidShapes) -> Work:
        return Work(1, sum(valid(tile)[1] for tile in self.lists), tile_type(self.src).element_bytes)

    def verify_operands(self) -> None:
        if len(self.ins) < 2 or not self._has_a_form():
            raise VerifyException(
                f"this takes a tile and a block length, or 2 to 4 tiles and tmp with a {MERGE_COUNTS}"
            )
        tiles = {f"list {number}": tile for number, tile in enumerate(self.lists)} | {"dst": self.dst}
        checks.row_major_vec(**tiles)
        checks.same_dtype(**tiles)
        checks.valid_is((1, None), **tiles)
        size = tile_type(self.src).element_bytes
        checks.scratch_holds(self.tmp, size * sum(tile_type(tile).valid[1] or 0 for tile in self.lists))
        if (length := checks.constant_of(self.block_len)) is not None:
            if length <= 0 or length % 64:
                raise VerifyException(f"the block length is a positive multiple of 64, not {length}")
            if (cols := tile_type(self.src).valid[1]) and cols % (4 * length):
                raise VerifyException(f"{cols} columns are not whole groups of four blocks of {length}")

    def _has_a_form(self) -> bool:
        if not all(isinstance(tile.type, TileBufType) for tile in (*self.lists, self.dst)):
            return False
        if self.block_len is not None:
            return len(self._operands) == 3 and isinstance(self.block_len.type, IntegerType | IndexType)
        return 2 <= len(self.lists) <= 4 and self.counts is not None and self.counts.type == MERGE_COUNTS

    def cpp(self, name_of: CppNames) -> str:
        if self.block_len is not None:
            return super().cpp(name_of)
        template = [self.dst, self.tmp, *self.lists, "true" if self.exhausted.value.data else "false"]
        return self.cpp_call(name_of, self.dst, self.counts, self.tmp, *self.lists, template=template)
