"""The vector instructions for each family of compute ops."""

from __future__ import annotations

import math
from collections.abc import Callable

from xdsl.dialects.builtin import f32, i8, i32
from xdsl.ir import SSAValue

from pypto.assembly.model import Op
from pypto.assembly.opcodes import Family, Instruction
from pypto.assembly.tiles import as_matrix
from pypto.assembly.translation.emitter import valid_shape
from pypto.assembly.translation.moves import copy, vec_type
from pypto.assembly.translation.operands import (
    Form,
    Operands,
    require_dtype,
    require_same_dtype,
    require_shape,
    squeezed,
)
from pypto.assembly.translation.storage import Storage
from pypto.dialects import pto
from pypto.dialects.elements import is_float, ui8, ui32

_INDICES = (i32, ui32)
_ROWS_PER_BLOCK = 16
"""The results of this many rows fill whole blocks, in any dtype that reductions take."""


def compute(op: Op, storage: Storage) -> None:
    _TRANSLATIONS[op.opcode.family](op, Operands(op, storage))


def _sources(op: Op) -> list[str]:
    return [role for role in op.tiles if role.startswith("src")]


def _require_alike(op: Op, first: str, *others: str) -> None:
    require_same_dtype(op, first, *others)
    for role in others:
        require_shape(op, role, op[first].shape)


def _emit_in_place(operands: Operands, instruction: Instruction, ins: list[SSAValue], form: Form) -> None:
    """Run an instruction straight into dst, unless it may not overwrite a source that dst is."""
    emitter = operands.emitter
    with operands.result(form, in_place=True, updates=instruction.READS_DST) as dst:
        op = instruction(*ins, dst)
        if dst not in ins or dst in op.in_place_sources(operands.arch):
            emitter.run(op)
            return
        op.operands = [*ins, spare := operands.scratch(pto.tile_type(dst))]
        emitter.run(op)
        copy(emitter, spare, dst, pto.element_type(dst), math.prod(form))


def _elementwise(op: Op, operands: Operands) -> None:
    require_same_dtype(op, *op.tiles)
    instruction, dst = operands.require_support("dst"), op["dst"]
    spreads = "src2" in op.tiles and squeezed(op["src2"].shape) != squeezed(dst.shape)
    for role in _sources(op)[: 1 if spreads else None]:
        require_shape(op, role, dst.shape)
    form, by_row = _spread_form(op, "src2") if spreads else (operands.natural_form("dst"), False)
    fused = op.opcode.by_row if by_row else op.opcode.by_column
    if not spreads:
        ins = _inputs(op, operands, form)
    elif fused is not None and dst.element in fused.dtypes(operands.arch):
        instruction, ins = fused, [operands.read("src1", form), _line(operands, "src2", by_row)]
    else:
        ins = [operands.read("src1", form), operands.scratch(vec_type(dst.element, *form))]
        _spread(operands, "src2", by_row, ins[1])
    if issubclass(instruction, pto.BinaryWithScratch | pto.WithScalarAndScratch):
        ins.append(operands.scratch(instruction.scratch_type(pto.tile_type(ins[0]))))
    _emit_in_place(operands, instruction, ins, form)


def _ternary(op: Op, operands: Operands) -> None:
    _require_alike(op, *op.tiles)
    instruction, form = operands.require_support("dst"), operands.natural_form("dst")
    _emit_in_place(operands, instruction, _inputs(op, operands, form), form)


def _inputs(op: Op, operands: Operands, form: Form) -> list[SSAValue]:
    return [operands.read(r, form) if r in op.tiles else operands.number(r, "dst") for r in op.params if r != "dst"]


def _exp_difference(op: Op, operands: Operands) -> None:
    require_same_dtype(op, *op.tiles)
    require_shape(op, "src1", op["dst"].shape)
    form, by_row = _spread_form(op, "src2")
    instruction = operands.require_support("dst", op.opcode.by_row if by_row else op.opcode.by_column)
    _emit_in_place(operands, instruction, [operands.read("src1", form), _line(operands, "src2", by_row)], form)


def _corner_form(op: Op, role: str) -> Form:
    """The form of an operand that stands for the top left part of dst."""
    part, whole = op[role].shape, op["dst"].shape
    fits = len(part) == len(whole) and part[1:-1] == whole[1:-1] and part[0] <= whole[0] and part[-1] <= whole[-1]
    if not fits:
        raise op.error(f"needs the shape of {op['dst']} as {role}, with its first or last axis shorter, not {op[role]}")
    return as_matrix(part)


def _partial(op: Op, operands: Operands) -> None:
    require_same_dtype(op, *op.tiles)
    instruction, whole = operands.require_support("dst"), as_matrix(op["dst"].shape)
    forms = {role: _corner_form(op, role) for role in _sources(op)}
    if whole not in forms.values():
        require_shape(op, "src1", op["dst"].shape)
    _emit_in_place(operands, instruction, [operands.read(role, form) for role, form in forms.items()], whole)


def _pad(op: Op, operands: Operands) -> None:
    require_same_dtype(op, "dst", "src")
    emitter, instruction = operands.emitter, operands.require_support("dst")
    source, form = operands.read("src", _corner_form(op, "src")), as_matrix(op["dst"].shape)
    # The instruction fills all of a tile, whose type says with what, and which must be as large as the source's.
    rows, cols = map(max, pto.tile_type(source).shape, vec_type(op["dst"].element, *form).shape)
    pad = pto.Pad[op.get("value", "zero").upper()]
    padded = operands.scratch(pto.TileBufType.vec(op["dst"].element, rows, cols, form, pad))
    emitter.run(instruction(source, padded))
    with operands.result(form, in_place=True) as dst:
        emitter.run(pto.TMovOp(padded, dst))


def _spread_form(op: Op, role: str) -> tuple[Form, bool]:
    """The form of dst in which the operand, lined up as in NumPy, has one value for each row (True) or column."""
    whole, part = op["dst"].shape, op[role].shape
    part = (1,) * (len(whole) - len(part)) + part
    for split in range(len(whole)):
        form = math.prod(whole[:split]), math.prod(whole[split:])
        if part == whole[:split] + (1,) * (len(whole) - split):
            return form, True
        if part == (1,) * split + whole[split:]:
            return form, False
    raise op.error(
        f"needs the shape of {op['dst']} as {role}, or that shape with its first or last axes cut to 1, not {op[role]}"
    )


def _line(operands: Operands, role: str, by_row: bool) -> SSAValue:
    line = operands.read(role, (1, operands.op[role].size))
    return operands.as_column(line) if by_row else line


def _spread(operands: Operands, role: str, by_row: bool, dst: SSAValue) -> None:
    instruction = operands.require_support(role, pto.TRowExpandOp if by_row else pto.TColExpandOp)
    operands.emitter.run(instruction(_line(operands, role, by_row), dst))


def _broadcast(op: Op, operands: Operands) -> None:
    require_same_dtype(op, "dst", "src")
    form, by_row = _spread_form(op, "src")
    with operands.result(form) as dst:
        _spread(operands, "src", by_row, dst)


def _cast(op: Op, operands: Operands) -> None:
    src, dst, form = op["src"], op["dst"], operands.natural_form("dst")
    require_shape(op, "src", dst.shape)
    if src.dtype == dst.dtype and not (src.element == f32 and op.get("rounding")):
        copy(operands.emitter, operands.storage[src], operands.storage[dst], src.element, src.size)
        return
    operands.require_support("src")
    require_dtype(op, "dst", pto.CONVERSIONS[src.element].on(operands.arch), f", from {src}; cast in two steps")
    truncates = is_float(src.element) and not is_float(dst.element)
    rounding = pto.RoundMode(op.get("rounding", "trunc" if truncates else "rint").upper())
    saturation = pto.SaturationMode.ON if op.get("saturate") else None
    source = operands.read("src", form)
    with operands.result(form, in_place=True) as result:
        operands.emitter.run(pto.TCvtOp(source, result, rmode=rounding, sat_mode=saturation))


def _mask_form(op: Op, mask: str, data: str) -> Form:
    *leading, cols = op[data].shape
    require_dtype(op, mask, (ui8, i8), ", since a mask holds one bit for each element")
    require_shape(op, mask, shape := (*leading, -(-cols // 8)))
    return as_matrix(shape)


def _compare(op: Op, operands: Operands) -> None:
    sources = _sources(op)
    _require_alike(op, *sources)
    instruction, form = operands.require_support(sources[0]), as_matrix(op[sources[0]].shape)
    ins = [operands.read(role, form) for role in sources]
    ins += [operands.number("scalar", "src")] if "scalar" in op.params else []
    with operands.result(_mask_form(op, "dst", sources[0])) as mask:
        operands.emitter.run(instruction(*ins, mask, cmp_mode=pto.CmpMode(op["mode"])))


def _select(op: Op, operands: Operands) -> None:
    _require_alike(op, "dst", *_sources(op))
    instruction, form = operands.require_support("dst"), as_matrix(op["dst"].shape)
    ins = [operands.read("mask", _mask_form(op, "mask", "dst")), *(operands.read(role, form) for role in _sources(op))]
    ins.append(operands.scratch(instruction.scratch_type(pto.tile_type(ins[1]))))
    ins += [operands.number("scalar", "dst")] if "scalar" in op.params else []
    _emit_in_place(operands, instruction, ins, form)


def _reduce(op: Op, operands: Operands) -> None:
    emitter, src, axis = operands.emitter, op["src"], op.get("axis")
    if axis is not None and not -len(src.shape) <= axis < len(src.shape):
        raise op.error(f"has the axis {axis}, but {src} has the axes 0 to {len(src.shape) - 1}")
    shape, axis = ((src.size,), 0) if axis is None else (src.shape, axis % len(src.shape))
    require_shape(op, "dst", shape[:axis] + shape[axis + 1 :])
    outer, length, inner = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    instruction = operands.require_support("src", op.opcode.by_row if inner == 1 else op.opcode.by_column)
    assert issubclass(instruction, pto.Reduction)
    if instruction.GIVES_INDEX:
        require_dtype(op, "dst", _INDICES)
    else:
        require_same_dtype(op, "dst", "src")

    if inner == 1:
        _reduce_rows(operands, instruction, operands.read("src", (outer, length)))
        return
    source = operands.read("src", (outer * length, inner))
    with operands.result((outer, inner)) as dst:
        for plane in range(outer):
            part = emitter.rows(source, plane * length, length)
            tmp = operands.scratch(instruction.scratch_type(pto.tile_type(part))) if instruction.GIVES_INDEX else None
            emitter.run(instruction(part, tmp, emitter.rows(dst, plane, 1)))


def _reduce_rows(operands: Operands, instruction: Instruction, source: SSAValue) -> None:
    """Scratch is like the source if there is room. Otherwise it has one repeat a row, for some rows at a time."""
    emitter, rows = operands.emitter, valid_shape(source)[0]
    room, tmp = operands.storage.free_bytes(pto.Space.VEC) // 2, instruction.scratch_type(pto.tile_type(source))
    if tmp.size_bytes > room:
        cols = min(tmp.cols, pto.REPEAT_BYTES // tmp.element_bytes)
        step = max(room // (cols * tmp.element_bytes) // _ROWS_PER_BLOCK, 1) * _ROWS_PER_BLOCK
        tmp = vec_type(tmp.element_type, min(step, rows), cols)
    scratch = operands.scratch(tmp)
    with operands.result((1, rows)) as dst:
        for first in range(0, rows, tmp.rows):
            count = min(tmp.rows, rows - first)
            results = emitter.part(dst, 0, first, vec_type(pto.element_type(dst), 1, count))
            emitter.run(instruction(emitter.rows(source, first, count), scratch, operands.as_column(results)))


def _transpose(op: Op, operands: Operands) -> None:
    emitter, instruction = operands.emitter, operands.require_support("src")
    require_same_dtype(op, "dst", "src")
    if len(op["src"].shape) < 2:
        raise op.error(f"swaps the last two axes, but {op['src']} has only one")
    *batch, rows, cols = op["src"].shape
    require_shape(op, "dst", (*batch, cols, rows))
    planes = math.prod(batch)
    source = operands.read("src", (planes * rows, cols))
    with operands.result((planes * cols, rows)) as dst:
        for plane in range(planes):
            part = emitter.rows(source, plane * rows, rows)
            scratch = operands.scratch(instruction.scratch_type(pto.tile_type(part)))
            emitter.run(instruction(part, scratch, emitter.rows(dst, plane * cols, cols)))


def _concat(op: Op, operands: Operands) -> None:
    require_same_dtype(op, *op.tiles)
    instruction, (*leading, left), right = operands.require_support("dst"), op["src1"].shape, op["src2"].shape[-1]
    require_shape(op, "src2", (*leading, right))
    require_shape(op, "dst", (*leading, left + right))
    rows = math.prod(leading)
    ins = operands.read("src1", (rows, left)), operands.read("src2", (rows, right))
    with operands.result((rows, left + right)) as dst:
        operands.emitter.run(instruction(*ins, dst))


def _indexed(op: Op, operands: Operands) -> None:
    """A gather or a scatter. Indices count the elements of a dense tile."""
    gathers = op.opcode.family is Family.GATHER
    instruction, (listed, indexed) = operands.require_support("src"), ("dst", "src") if gathers else ("src", "dst")
    require_same_dtype(op, "dst", "src")
    require_dtype(op, "indices", _INDICES)
    require_shape(op, "indices", op[listed].shape)
    ins = [operands.read(role, (1, op[role].size)) for role in ("src", "indices")]
    # The instruction itself would let an index reach the tile's padding.
    operands.emitter.check_indices(ins[1], op[indexed].size, str(op[indexed]))
    ins += [operands.scratch(pto.tile_type(ins[1]))] if gathers else []
    with operands.result((1, op["dst"].size), updates=not gathers) as dst:
        operands.emitter.run(instruction(*ins, dst))


def _gather_columns(op: Op, operands: Operands) -> None:
    require_same_dtype(op, "dst", "src")
    instruction, pattern = operands.require_support("src"), pto.MaskPattern(op["pattern"].upper())
    *leading, cols = op["src"].shape
    require_shape(op, "dst", shape := (*leading, len(range(cols)[pattern.columns])))
    source = operands.read("src", as_matrix(op["src"].shape))
    with operands.result(as_matrix(shape)) as dst:
        operands.emitter.run(instruction(source, dst, mask_pattern=pattern))


def _gather_blocks(op: Op, operands: Operands) -> None:
    require_same_dtype(op, "dst", "src")
    require_dtype(op, "offsets", _INDICES)
    instruction, blocks = operands.require_support("src"), -(-op["dst"].size_bytes // pto.BLOCK_BYTES)
    if op["offsets"].size != blocks:
        raise op.error(f"needs {blocks} offsets, one for each 32 bytes of {op['dst']}, not {op['offsets']}")
    ins = [operands.read(role, (1, op[role].size)) for role in ("src", "offsets")]
    with operands.result((1, op["dst"].size)) as dst:
        operands.emitter.run(instruction(*ins, dst))


def _iota(op: Op, operands: Operands) -> None:
    instruction = operands.require_support("dst")
    with operands.result((1, op["dst"].size)) as dst:
        operands.emitter.run(instruction(operands.number("start", "dst"), dst, descending=op.get("descending")))


def _triangle(op: Op, operands: Operands) -> None:
    instruction, diagonal = operands.require_support("dst"), operands.emitter.scalar(op.get("diagonal", 0), i32)
    if len(op["dst"].shape) != 2:
        raise op.error(f"fills a tile with two axes, not {op['dst']}")
    with operands.result(op["dst"].shape) as dst:
        operands.emitter.run(instruction(diagonal, dst, upper=int(op.get("upper", False))))


def _sort(op: Op, operands: Operands) -> None:
    instruction, (*leading, cols) = operands.require_support("src"), op["src"].shape
    require_same_dtype(op, "dst", "src")
    require_dtype(op, "indices", _INDICES)
    require_shape(op, "indices", op["src"].shape)
    require_shape(op, "dst", pairs := (*leading, cols * pto.PAIR_BYTES // op["src"].itemsize))
    ins = [operands.read(role, as_matrix(op["src"].shape)) for role in ("src", "indices")]
    ins += [operands.scratch(instruction.scratch_type(pto.tile_type(ins[0])))] if cols % 32 else []
    with operands.result(as_matrix(pairs)) as dst:
        operands.emitter.run(instruction(*ins, dst))


def _merge(op: Op, operands: Operands) -> None:
    _require_alike(op, "dst", "src")
    instruction, source = operands.require_support("src"), operands.read("src", (1, op["src"].size))
    with operands.result(valid_shape(source)) as dst:
        operands.emitter.run(instruction(source, operands.emitter.scalar(op["block_len"], i32), dst))


def _quantize(op: Op, operands: Operands) -> None:
    instruction, shape = operands.require_support("src"), op["src"].shape
    parameters = [role for role in ("scale", "zero_point") if role in op.tiles]
    require_shape(op, "dst", shape)
    for role in parameters:
        require_dtype(op, role, [f32])
        require_shape(op, role, shape[:-1])
    element, mode = (ui8, pto.QuantType.INT8_ASYM) if "zero_point" in op.tiles else (i8, pto.QuantType.INT8_SYM)
    quantizes = instruction is pto.TQuantOp
    require_dtype(op, "dst", [element if quantizes else f32])
    ins = [operands.read("src", as_matrix(shape)), *(_line(operands, role, by_row=True) for role in parameters)]
    with operands.result(as_matrix(shape)) as dst:
        operands.emitter.run(instruction(*ins, dst, quant_type=mode if quantizes else None))


_TRANSLATIONS: dict[Family, Callable[[Op, Operands], None]] = {
    Family.ELEMENTWISE: _elementwise,
    Family.BROADCAST: _broadcast,
    Family.CAST: _cast,
    Family.COMPARE: _compare,
    Family.SELECT: _select,
    Family.REDUCE: _reduce,
    Family.TRANSPOSE: _transpose,
    Family.CONCAT: _concat,
    Family.GATHER: _indexed,
    Family.SCATTER: _indexed,
    Family.IOTA: _iota,
    Family.TRIANGLE: _triangle,
    Family.SORT: _sort,
    Family.MERGE: _merge,
    Family.QUANTIZE: _quantize,
    Family.TERNARY: _ternary,
    Family.EXP_DIFFERENCE: _exp_difference,
    Family.PARTIAL: _partial,
    Family.PAD: _pad,
    Family.GATHER_COLUMNS: _gather_columns,
    Family.GATHER_BLOCKS: _gather_blocks,
}
