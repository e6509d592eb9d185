"""Every op of the assembly: its mnemonic, its parameters and the instruction that carries it out.

Saved files name these, so a mnemonic or a parameter is never renamed or given another meaning.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from enum import Enum, auto
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from pypto.assembly.tiles import MAX_BYTES, Tile, is_integer, is_name
from pypto.dialects import pto
from pypto.dialects.elements import EXTENDED


class Kind(NamedTuple):
    """What a parameter takes."""

    description: str
    convert: Callable[[Any], Any]
    """Gives the value in its plain form, or None if it is of another kind."""


def _integers(description: str, low: int, high: int = MAX_BYTES) -> Kind:
    return Kind(description, lambda value: int(value) if is_integer(value) and low <= value < high else None)


def _one_of(*words: str) -> Kind:
    description = f"one of {', '.join(words)}"
    return Kind(description, lambda value: value.lower() if isinstance(value, str) and value.lower() in words else None)


def _number(value: Any) -> float | None:
    if is_integer(value):
        return int(value) if int(value).bit_length() <= 64 else None
    is_real: bool = isinstance(value, Real) or (isinstance(value, np.generic) and value.dtype.name in EXTENDED)
    return float(value) if is_real and not isinstance(value, bool) else None


TILE = Kind("a tile", lambda value: value if isinstance(value, Tile) else None)
NAME = Kind("the name of a buffer in global memory", lambda value: str(value) if is_name(value) else None)
ADDRESS = _integers("an address, from 0 up", 0, 2**64)
NUMBER = Kind("a number that fits in 64 bits", _number)
FLAG = Kind("true or false", lambda value: bool(value) if isinstance(value, bool | np.bool_) else None)

_KINDS = {
    "src_addr": ADDRESS,
    "dst_addr": ADDRESS,
    "offset": _integers("a whole number of bytes, from 0 up", 0),
    "size": _integers("a whole number of bytes, above 0", 1),
    "scalar": NUMBER,
    "start": NUMBER,
    "axis": _integers("the number of an axis", -MAX_BYTES),
    "diagonal": _integers("an integer", -(2**31), 2**31),
    "block_len": _integers("a positive integer", 1, 2**31),
    "event_id": _integers("an integer from 0 up", 0),
    "stream_id": _integers("an integer from 0 up", 0),
    "mode": _one_of(*pto.CmpMode),
    "pattern": _one_of(*(pattern.lower() for pattern in pto.MaskPattern)),
    "value": _one_of("zero", "max", "min"),
    "rounding": _one_of("rint", "round", "floor", "ceil", "trunc", "odd"),
    **dict.fromkeys(("accumulate", "saturate", "descending", "upper"), FLAG),
}
"""Any other parameter is a tile."""


class Family(Enum):
    """Ops that are checked and translated alike."""

    LOAD = auto()
    STORE = auto()
    COPY = auto()
    SYNC = auto()
    MATMUL = auto()
    ELEMENTWISE = auto()
    BROADCAST = auto()
    CAST = auto()
    COMPARE = auto()
    SELECT = auto()
    REDUCE = auto()
    TRANSPOSE = auto()
    CONCAT = auto()
    GATHER = auto()
    SCATTER = auto()
    IOTA = auto()
    TRIANGLE = auto()
    SORT = auto()
    MERGE = auto()
    QUANTIZE = auto()
    TERNARY = auto()
    EXP_DIFFERENCE = auto()
    PARTIAL = auto()
    PAD = auto()
    GATHER_COLUMNS = auto()
    GATHER_BLOCKS = auto()


Instruction = type[pto.Instruction]


class Opcode(NamedTuple):
    family: Family
    parameters: Mapping[str, Kind]
    required: tuple[str, ...]
    instruction: Instruction | None = None
    by_row: Instruction | None = None
    """The form that takes or gives one value for each row."""
    by_column: Instruction | None = None


def _opcode(family: Family, signature: str, *instructions: Instruction | None, **kinds: Kind) -> Opcode:
    """In `signature`, a question mark follows each optional parameter."""
    names = [word.rstrip("?") for word in signature.split()]
    parameters = {name: kinds.get(name) or _KINDS.get(name, TILE) for name in names}
    return Opcode(family, parameters, tuple(name for name in signature.split() if name in names), *instructions)


def _unary(instruction: Instruction) -> Opcode:
    return _opcode(Family.ELEMENTWISE, "dst src", instruction)


def _binary(*instructions: Instruction | None) -> Opcode:
    return _opcode(Family.ELEMENTWISE, "dst src1 src2", *instructions)


def _with_scalar(instruction: Instruction) -> Opcode:
    return _opcode(Family.ELEMENTWISE, "dst src scalar", instruction)


def _reduction(by_row: Instruction, by_column: Instruction) -> Opcode:
    return _opcode(Family.REDUCE, "dst src axis?", None, by_row, by_column)


OPCODES = {
    "DMA_LOAD": _opcode(Family.LOAD, "dst src? src_addr? offset? size?", src=NAME),
    "DMA_STORE": _opcode(Family.STORE, "dst? dst_addr? src offset? size?", dst=NAME),
    "DMA_COPY": _opcode(Family.COPY, "dst src size?"),
    "BARRIER": _opcode(Family.SYNC, ""),
    "SET_EVENT": _opcode(Family.SYNC, "event_id"),
    "WAIT_EVENT": _opcode(Family.SYNC, "event_id"),
    "STREAM_SYNC": _opcode(Family.SYNC, "stream_id?"),
    "MATMUL": _opcode(Family.MATMUL, "dst src1 src2 accumulate?", pto.TMatmulOp),
    "VADD": _binary(pto.TAddOp, pto.TRowExpandAddOp, pto.TColExpandAddOp),
    "VSUB": _binary(pto.TSubOp, pto.TRowExpandSubOp, pto.TColExpandSubOp),
    "VMUL": _binary(pto.TMulOp, pto.TRowExpandMulOp, pto.TColExpandMulOp),
    "VDIV": _binary(pto.TDivOp, pto.TRowExpandDivOp, pto.TColExpandDivOp),
    "VMAX": _binary(pto.TMaxOp, pto.TRowExpandMaxOp, pto.TColExpandMaxOp),
    "VMIN": _binary(pto.TMinOp, pto.TRowExpandMinOp, pto.TColExpandMinOp),
    "VREM": _binary(pto.TRemOp),
    "VFMOD": _binary(pto.TFmodOp),
    "VPRELU": _binary(pto.TPReluOp),
    "VAND": _binary(pto.TAndOp),
    "VOR": _binary(pto.TOrOp),
    "VXOR": _binary(pto.TXorOp),
    "VSHL": _binary(pto.TShlOp),
    "VSHR": _binary(pto.TShrOp),
    "VADDS": _with_scalar(pto.TAddSOp),
    "VSUBS": _with_scalar(pto.TSubSOp),
    "VMULS": _with_scalar(pto.TMulSOp),
    "VDIVS": _with_scalar(pto.TDivSOp),
    "VRDIVS": _opcode(Family.ELEMENTWISE, "dst scalar src", pto.TDivSOp),
    "VMAXS": _with_scalar(pto.TMaxSOp),
    "VMINS": _with_scalar(pto.TMinSOp),
    "VREMS": _with_scalar(pto.TRemSOp),
    "VFMODS": _with_scalar(pto.TFmodSOp),
    "VLRELU": _with_scalar(pto.TLReluOp),
    "VAXPY": _with_scalar(pto.TAxpyOp),
    "VANDS": _with_scalar(pto.TAndSOp),
    "VORS": _with_scalar(pto.TOrSOp),
    "VXORS": _with_scalar(pto.TXorSOp),
    "VSHLS": _with_scalar(pto.TShlSOp),
    "VSHRS": _with_scalar(pto.TShrSOp),
    "VRELU": _unary(pto.TReluOp),
    "VEXP": _unary(pto.TExpOp),
    "VLOG": _unary(pto.TLogOp),
    "VSQRT": _unary(pto.TSqrtOp),
    "VRSQRT": _unary(pto.TRsqrtOp),
    "VRECIP": _unary(pto.TRecipOp),
    "VABS": _unary(pto.TAbsOp),
    "VNEG": _unary(pto.TNegOp),
    "VNOT": _unary(pto.TNotOp),
    "VFILL": _opcode(Family.ELEMENTWISE, "dst scalar", pto.TExpandSOp),
    "VBROADCAST": _opcode(Family.BROADCAST, "dst src", pto.TRowExpandOp),
    "VCAST": _opcode(Family.CAST, "dst src rounding? saturate?", pto.TCvtOp),
    "VCMP": _opcode(Family.COMPARE, "dst src1 src2 mode", pto.TCmpOp),
    "VCMPS": _opcode(Family.COMPARE, "dst src scalar mode", pto.TCmpSOp),
    "VSEL": _opcode(Family.SELECT, "dst mask src1 src2", pto.TSelOp),
    "VSELS": _opcode(Family.SELECT, "dst mask src scalar", pto.TSelSOp),
    "VREDUCE_SUM": _reduction(pto.TRowSumOp, pto.TColSumOp),
    "VREDUCE_PROD": _reduction(pto.TRowProdOp, pto.TColProdOp),
    "VREDUCE_MAX": _reduction(pto.TRowMaxOp, pto.TColMaxOp),
    "VREDUCE_MIN": _reduction(pto.TRowMinOp, pto.TColMinOp),
    "VARGMAX": _reduction(pto.TRowArgMaxOp, pto.TColArgMaxOp),
    "VARGMIN": _reduction(pto.TRowArgMinOp, pto.TColArgMinOp),
    "VTRANSPOSE": _opcode(Family.TRANSPOSE, "dst src", pto.TTransOp),
    "VCONCAT": _opcode(Family.CONCAT, "dst src1 src2", pto.TConcatOp),
    "VGATHER": _opcode(Family.GATHER, "dst src indices", pto.TGatherOp),
    "VSCATTER": _opcode(Family.SCATTER, "dst src indices", pto.TScatterOp),
    "VIOTA": _opcode(Family.IOTA, "dst start? descending?", pto.TCiOp),
    "VTRI": _opcode(Family.TRIANGLE, "dst diagonal? upper?", pto.TTriOp),
    "VSORT32": _opcode(Family.SORT, "dst src indices", pto.TSort32Op),
    "VMERGE": _opcode(Family.MERGE, "dst src block_len", pto.TMrgSortOp),
    "VQUANT": _opcode(Family.QUANTIZE, "dst src scale zero_point?", pto.TQuantOp),
    "VDEQUANT": _opcode(Family.QUANTIZE, "dst src scale zero_point", pto.TDequantOp),
    "VADDC": _opcode(Family.TERNARY, "dst src1 src2 src3", pto.TAddCOp),
    "VSUBC": _opcode(Family.TERNARY, "dst src1 src2 src3", pto.TSubCOp),
    "VADDSC": _opcode(Family.TERNARY, "dst src scalar src3", pto.TAddSCOp),
    "VSUBSC": _opcode(Family.TERNARY, "dst src scalar src3", pto.TSubSCOp),
    "VEXPDIF": _opcode(Family.EXP_DIFFERENCE, "dst src1 src2", None, pto.TRowExpandExpDifOp, pto.TColExpandExpDifOp),
    "VPART_ADD": _opcode(Family.PARTIAL, "dst src1 src2", pto.TPartAddOp),
    "VPART_MUL": _opcode(Family.PARTIAL, "dst src1 src2", pto.TPartMulOp),
    "VPART_MAX": _opcode(Family.PARTIAL, "dst src1 src2", pto.TPartMaxOp),
    "VPART_MIN": _opcode(Family.PARTIAL, "dst src1 src2", pto.TPartMinOp),
    "VPAD": _opcode(Family.PAD, "dst src value?", pto.TFillPadExpandOp),
    "VGATHER_COLUMNS": _opcode(Family.GATHER_COLUMNS, "dst src pattern", pto.TGatherOp),
    "VGATHER_BLOCKS": _opcode(Family.GATHER_BLOCKS, "dst src offsets", pto.TGatherBOp),
}
