"""Chooses the instructions for one operation of a vector stage on the current tile.

A value that changes along both tile axes is a matrix. One that changes along just one, be it the rows' axis,
is a single row, and one that changes along neither is a single cell. Values are spread over an axis only when
an instruction needs that.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeGuard

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, f16, i1, i8, i32
from xdsl.ir import Attribute, Operation, SSAValue

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import location_of
from pypto.dialects.elements import float_info, is_float, numpy_dtype, size_of, stored_as, ui8
from pypto.errors import CompileError
from pypto.lowering.analysis.index_expr import Expr, ceil_divide, total
from pypto.lowering.analysis.instruction_table import ELEMENTWISE, Forms, Strategy, has_scalar_loop, strategy
from pypto.lowering.tiling import scalar_loop, words
from pypto.lowering.tiling.node import Node
from pypto.lowering.tiling.tiles import UNIT, Cut, Extent, Tile, TileBuilder

Axes = tuple[int, ...]
"""The stage's axes that a tile lies along: its rows' and its columns', or its columns' alone, or none."""

_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


@dataclass(frozen=True)
class Value:
    tile: Tile
    axes: Axes
    is_mask: bool = False
    """Booleans come as bits from a comparison, and as bytes from anything else."""


Operand = Value | SSAValue
"""A tile, or a scalar that stands for every cell."""


@dataclass
class VectorOps:
    builder: TileBuilder
    extents: Mapping[int, Expr]
    tile_axes: Axes
    cuts: dict[int, Cut]
    """Where the current tile lies on each axis that is being looped over, or that is one tile long."""

    def compute(self, node: Node, operands: Sequence[Operand]) -> Operand:
        op = node.op
        if isinstance(op, pypto.FullOp):
            return operands[0]
        if isinstance(op, pypto.IotaOp):
            return self._iota(node)
        if isinstance(op, pypto.ElementwiseOp):
            return self.elementwise(op, operands)
        source = self.spread(operands[0], node.inputs[0].element, self.layout(node.inputs[0].axes))
        if isinstance(op, pypto.CheckedOp):
            self.builder.emit(pypto.CheckIndicesOp(source.tile.value, op.extent, op.subject.data))
            return source
        assert isinstance(op, pypto.TakeOp)
        return self.apply(pto.MGatherOp, node.element, source.axes, self.builder.whole(op.buffer), source.tile)

    # Layouts

    def layout(self, axes: Iterable[int | None]) -> Axes:
        present = set(axes)
        return tuple(axis for axis in self.tile_axes if axis in present)

    def new(self, element: Attribute, axes: Axes) -> Value:
        return Value(self.builder.tile(element, *self.shape(axes)), axes)

    def shape(self, axes: Axes) -> list[Extent]:
        return [UNIT, UNIT, *(self.cuts[axis].extent for axis in axes)][-2:]

    def apply(
        self,
        instruction: type[pto.Instruction],
        element: Attribute,
        axes: Axes,
        *ins: Tile | SSAValue,
        **attributes: object,
    ) -> Value:
        result = self.new(element, axes)
        self.builder.run(instruction, *ins, result.tile, **attributes)
        return result

    def spread(self, operand: Operand, element: Attribute, axes: Axes) -> Value:
        """`operand` as a tile of plain elements along `axes`, which include its own."""
        builder = self.builder
        vectorised = stored_as(element) in pto.TExpandSOp.dtypes(builder.arch)
        if isinstance(operand, SSAValue):
            if element == i1:
                operand = builder.value(arith.ExtUIOp(operand, i8))
            if vectorised:
                return self.apply(pto.TExpandSOp, element, axes, operand)
            result = self.new(element, axes)
            words.fill(builder, operand, result.tile)
            return result
        source = self._as_bytes(operand)
        if source.axes == axes:
            return source
        if len(axes) == 2 and not source.axes:
            source = self.spread(source, element, axes[1:])
        per_row = source.axes == axes[:-1]
        if not vectorised:
            result = self.new(element, axes)
            words.spread(builder, source.tile, result.tile, per_row=per_row)
            return result
        if per_row:
            return self.apply(pto.TRowExpandOp, element, axes, builder.as_column(source.tile))
        return self.apply(pto.TColExpandOp, element, axes, source.tile)

    # Positions

    def position(self, node: Node, skipping: Axes = ()) -> Expr:
        assert node.position is not None
        offset, strides = node.position
        return offset + total(
            self.cuts[axis].start * stride for axis, stride in strides.items() if axis not in skipping
        )

    def _iota(self, node: Node) -> Operand:
        first = self.builder.scalar(self.position(node), i32)
        axes = self.layout(node.axes)
        return self.apply(pto.TCiOp, i32, axes, first) if axes else first

    # Booleans

    def _as_bytes(self, value: Value) -> Value:
        if not value.is_mask:
            return value
        one, zero = (self.spread(self.builder.scalar(number, f16), f16, value.axes) for number in (1, 0))
        halves = self.apply(pto.TSelOp, f16, value.axes, value.tile, one.tile, zero.tile)
        return self.apply(pto.TCvtOp, i1, value.axes, halves.tile, rmode=pto.RoundMode.RINT)

    def _as_mask(self, operand: Operand, axes: Axes) -> Value:
        if isinstance(operand, Value) and operand.is_mask and operand.axes == axes:
            return operand
        halves = self.apply(pto.TCvtOp, f16, axes, self.spread(operand, i1, axes).tile, rmode=pto.RoundMode.NONE)
        return self._compare("ne", halves, self.builder.scalar(0, f16))

    def _compare(self, mode: str, lhs: Value, rhs: Operand) -> Value:
        rows, cols = lhs.tile.rows, lhs.tile.cols
        mask = self.builder.tile(ui8, rows, Extent(-(-cols.size // 8), ceil_divide(cols.valid, 8)))
        instruction, other = (pto.TCmpOp, rhs.tile) if isinstance(rhs, Value) else (pto.TCmpSOp, rhs)
        self.builder.run(instruction, lhs.tile, other, mask, cmp_mode=pto.CmpMode[mode.upper()])
        return Value(mask, lhs.axes, is_mask=True)

    # Arithmetic

    def elementwise(self, op: pypto.ElementwiseOp, operands: Sequence[Operand]) -> Value:
        element, result = op.operand_element, pypto.element_type(op.result)
        axes = self.layout(axis for operand in operands if isinstance(operand, Value) for axis in operand.axes)
        how = strategy(op, self.builder.arch)
        if how == Strategy.ON_WORDS:
            data = operands[:1] if isinstance(op, pypto.ShiftRightOp) else operands
            tiles = [self.spread(side, element, axes).tile for side in data]
            value = self.new(result, axes)
            words.elementwise(self.builder, op, tiles, value.tile)
            return value
        if how == Strategy.SCALAR_LOOP or (how == Strategy.COMPOSITE and has_scalar_loop(op)):
            elements = [i1] * isinstance(op, pypto.WhereOp) + [element] * len(op.data)
            inputs = [
                self.spread(x, e, axes).tile if isinstance(x, Value) else x
                for x, e in zip(operands, elements, strict=True)
            ]
            value = self.new(result, axes)
            scalar_loop.elementwise(self.builder, op, inputs, value.tile)
            return value
        if how != Strategy.DIRECT:
            raise CompileError(
                f"no instruction does {op.name} on {element}; run pypto-decompose first", location_of(op)
            )
        if isinstance(op, pypto.WhereOp):
            sides = [self.spread(side, element, axes).tile for side in operands[1:]]
            return self.apply(pto.TSelOp, element, axes, self._as_mask(operands[0], axes).tile, *sides)
        if isinstance(op, pypto.CompareOp):
            (lhs, rhs), mode = operands, op.predicate.data.value
            if isinstance(lhs, SSAValue):
                lhs, rhs, mode = rhs, lhs, _MIRRORED.get(mode, mode)
            return self._compare(
                mode,
                self.spread(lhs, element, axes),
                self.spread(rhs, element, axes) if isinstance(rhs, Value) else rhs,
            )
        if len(operands) == 2:
            return self.binary(type(op), element, *operands)
        source = self.spread(operands[0], element, axes).tile
        if isinstance(op, pypto.BitcastOp):
            alias = self.builder.value(pto.BitcastOp(source.value, source.type.replace(element_type=stored_as(result))))
            return Value(replace(source, value=alias, element=result), axes)
        if isinstance(op, pypto.CastOp):
            saturation = pto.SaturationMode.ON if op.saturate else None
            return self.apply(pto.TCvtOp, result, axes, source, rmode=_round_mode(op), sat_mode=saturation)
        return self.apply(ELEMENTWISE[type(op)].tile, result, axes, source)

    def binary(self, kind: type[Operation], element: Attribute, lhs: Operand, rhs: Operand) -> Value:
        forms = ELEMENTWISE[kind]
        axes = self.layout(axis for side in (lhs, rhs) if isinstance(side, Value) for axis in side.axes)
        if forms.commutes and not (isinstance(lhs, Value) and lhs.axes == axes):
            lhs, rhs = rhs, lhs
        if kind is pypto.DivOp and isinstance(lhs, SSAValue) and isinstance(rhs, Value):
            return self.apply(pto.TDivSOp, element, axes, lhs, rhs.tile)
        if kind is pypto.DivOp and isinstance(rhs, SSAValue) and (factor := _exact_reciprocal(rhs, element)):
            return self.binary(pypto.MulOp, element, lhs, self.builder.scalar(factor, element))
        if kind is pypto.MulOp and isinstance(rhs, SSAValue) and _float_constant(rhs) == 1:
            return self.spread(lhs, element, axes)
        left = self.spread(lhs, element, axes).tile
        instruction, right = self._right_operand(forms, element, rhs, axes)
        return self.apply(instruction, element, axes, left, right)

    def _right_operand(
        self, forms: Forms, element: Attribute, rhs: Operand, axes: Axes
    ) -> tuple[type[pto.Instruction], Tile | SSAValue]:
        """The form of an instruction that takes `rhs` most nearly as it is."""

        def usable(form: type[pto.Instruction] | None) -> TypeGuard[type[pto.Instruction]]:
            return form is not None and element in form.dtypes(self.builder.arch)

        if isinstance(rhs, SSAValue):
            if usable(forms.scalar):
                return forms.scalar, rhs
        elif axes and rhs.axes == axes[:-1] and usable(forms.per_row):
            return forms.per_row, self.builder.as_column(rhs.tile)
        elif len(axes) == 2 and rhs.axes in ((), axes[1:]) and usable(forms.per_column):
            return forms.per_column, self.spread(rhs, element, axes[1:]).tile
        return forms.tile, self.spread(rhs, element, axes).tile


def _float_constant(scalar: SSAValue) -> float | None:
    op = scalar.owner
    return op.value.value.data if isinstance(op, arith.ConstantOp) and isinstance(op.value, FloatAttr) else None


def _exact_reciprocal(divisor: SSAValue, element: Attribute) -> float | None:
    """That of a power of two, by which a product rounds just as the slower quotient does."""
    number, smallest = _float_constant(divisor) or 0.0, float(float_info(numpy_dtype(element)).smallest_normal)
    return 1 / number if abs(math.frexp(number)[0]) == 0.5 and smallest <= abs(number) <= 1 / smallest else None


def _round_mode(op: pypto.CastOp) -> pto.RoundMode:
    """The instruction is told how to round whenever it has to."""
    source, result = op.operand_element, pypto.element_type(op.result)
    if op.rounding.data != pypto.Rounding.NONE:
        return pto.RoundMode[op.rounding.data.name]
    if is_float(source) and not is_float(result):
        return pto.RoundMode.TRUNC
    return (
        pto.RoundMode.RINT
        if is_float(result) and size_of(result) <= size_of(source) and source != result
        else pto.RoundMode.NONE
    )
