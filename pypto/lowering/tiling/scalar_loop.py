"""Integer ops that the vector unit lacks, carried out cell by cell on the scalar unit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import i1, i8
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from pypto.dialects import pypto
from pypto.dialects.elements import is_unsigned, size_of
from pypto.lowering.analysis.instruction_table import REDUCTIONS
from pypto.lowering.tiling.tiles import Tile, TileBuilder

_Binary = Callable[[SSAValue, SSAValue], Operation]

_INSTRUCTIONS: dict[type[Operation], tuple[_Binary, _Binary]] = {
    pypto.AddOp: (arith.AddiOp, arith.AddiOp),
    pypto.SubOp: (arith.SubiOp, arith.SubiOp),
    pypto.MulOp: (arith.MuliOp, arith.MuliOp),
    pypto.AndOp: (arith.AndIOp, arith.AndIOp),
    pypto.MaximumOp: (arith.MaxSIOp, arith.MaxUIOp),
    pypto.MinimumOp: (arith.MinSIOp, arith.MinUIOp),
    pypto.ShiftLeftOp: (arith.ShLIOp, arith.ShLIOp),
    pypto.ShiftRightOp: (arith.ShRSIOp, arith.ShRUIOp),
    pypto.FloorDivOp: (arith.FloorDivSIOp, arith.DivUIOp),
    pypto.FmodOp: (arith.RemSIOp, arith.RemUIOp),
}
"""For signed and for unsigned operands."""


def elementwise(builder: TileBuilder, op: pypto.ElementwiseOp, inputs: Sequence[Tile | SSAValue], result: Tile) -> None:
    scalars = _Scalars(builder, op.operand_element)
    with builder.cells(result) as cell:
        operands = [builder.get(side, *cell) if isinstance(side, Tile) else side for side in inputs]
        if isinstance(op, pypto.CompareOp):
            value = builder.value(arith.ExtUIOp(scalars.compare(op.predicate.data.value, *operands), i8))
        elif isinstance(op, pypto.WhereOp):
            flag = operands[0]
            condition = flag if flag.type == i1 else _Scalars(builder, i8).compare("ne", flag, 0)
            value = scalars.select(condition, operands[1], operands[2])
        else:
            value = scalars.apply(type(op), *operands)
        builder.set(result, *cell, value)


def reduce(builder: TileBuilder, combiner: pypto.Combiner, source: Tile, result: Tile, *, each_row: bool) -> None:
    """Cell `j` of `result` becomes the reduction of row `j` of `source`, or of its column `j`."""
    scalars = _Scalars(builder, source.element)
    with builder.cells(result) as (_, line):
        builder.set(result, 0, line, builder.get(source, *((line, 0) if each_row else (0, line))))
        with builder.loop(1, (source.cols if each_row else source.rows).valid) as step:
            cell = builder.get(source, *((line, step) if each_row else (step, line)))
            builder.set(
                result, 0, line, scalars.apply(REDUCTIONS[combiner].combine, builder.get(result, 0, line), cell)
            )


def combine(builder: TileBuilder, combiner: pypto.Combiner, running: Tile, part: Tile) -> None:
    scalars = _Scalars(builder, running.element)
    with builder.cells(running) as cell:
        total = scalars.apply(REDUCTIONS[combiner].combine, builder.get(running, *cell), builder.get(part, *cell))
        builder.set(running, *cell, total)


@dataclass
class _Scalars:
    """The tensor ops on single integers, with NumPy's results where those of `arith` are undefined."""

    builder: TileBuilder
    element: Attribute

    def apply(self, kind: type[Operation], a: SSAValue, b: SSAValue) -> SSAValue:
        if kind in (pypto.FloorDivOp, pypto.FmodOp, pypto.RemainderOp):
            return self._divide(kind, a, b)
        if kind in (pypto.ShiftLeftOp, pypto.ShiftRightOp):
            return self._shift(kind, a, b)
        if kind is pypto.GcdOp:
            return self._gcd(a, b)
        return self._power(a, b) if kind is pypto.PowOp else self._emit(kind, a, b)

    def compare(self, predicate: str, a: SSAValue, b: SSAValue | int) -> SSAValue:
        prefix = "" if predicate in ("eq", "ne") else "u" if is_unsigned(self.element) else "s"
        return self.builder.value(arith.CmpiOp(a, self._value(b), prefix + predicate))

    def select(self, condition: SSAValue, a: SSAValue | int, b: SSAValue | int) -> SSAValue:
        return self.builder.value(arith.SelectOp(condition, self._value(a), self._value(b)))

    def _value(self, operand: SSAValue | int) -> SSAValue:
        return self.builder.scalar(operand, self.element) if isinstance(operand, int) else operand

    def _emit(self, kind: type[Operation], a: SSAValue | int, b: SSAValue | int) -> SSAValue:
        return self.builder.value(_INSTRUCTIONS[kind][is_unsigned(self.element)](self._value(a), self._value(b)))

    def _divide(self, kind: type[Operation], a: SSAValue, b: SSAValue) -> SSAValue:
        """Dividing by zero gives 0, and so leaves 0."""
        by_zero = self.compare("eq", b, 0)
        a, b = self.select(by_zero, 0, a), self.select(by_zero, 1, b)
        if kind is not pypto.RemainderOp:
            return self._emit(kind, a, b)
        return self._emit(pypto.SubOp, a, self._emit(pypto.MulOp, self._emit(pypto.FloorDivOp, a, b), b))

    def _shift(self, kind: type[Operation], a: SSAValue, count: SSAValue) -> SSAValue:
        """A count that is negative, or the width or more, shifts every bit out."""
        last = self._value(8 * size_of(self.element) - 1)
        capped = self.builder.value(arith.MinUIOp(count, last))
        shifted = self._emit(kind, a, capped)
        return self.select(self.compare("eq", capped, count), shifted, self._emit(kind, shifted, 1))

    def _gcd(self, a: SSAValue, b: SSAValue) -> SSAValue:
        divisor, _ = self._until_zero([a, b], lambda x, y: [y, self._emit(pypto.FmodOp, x, y)])
        return (
            divisor
            if is_unsigned(self.element)
            else self._emit(pypto.MaximumOp, divisor, self._emit(pypto.SubOp, 0, divisor))
        )

    def _power(self, base: SSAValue, exponent: SSAValue) -> SSAValue:
        def step(product: SSAValue, square: SSAValue, bits: SSAValue) -> list[SSAValue]:
            factor = self.select(self.compare("ne", self._emit(pypto.AndOp, bits, 1), 0), square, 1)
            rest = self.builder.value(arith.ShRUIOp(bits, self._value(1)))
            return [self._emit(pypto.MulOp, product, factor), self._emit(pypto.MulOp, square, square), rest]

        # A negative power is truncated, which leaves 0 unless the base is 1 or -1.
        negative = self.compare("lt", exponent, 0)
        unit = self.builder.value(arith.OrIOp(self.compare("eq", base, 1), self.compare("eq", base, -1)))
        first = self.select(negative, self.select(unit, 1, 0), 1)
        return self._until_zero(
            [first, base, self.select(negative, self._emit(pypto.AndOp, exponent, 1), exponent)], step
        )[0]

    def _until_zero(self, state: list[SSAValue], step: Callable[..., list[SSAValue]]) -> Sequence[SSAValue]:
        """Apply `step` to `state` until the last of its values is 0."""
        builder, types = self.builder, [value.type for value in state]
        test, body = Block(arg_types=types), Block(arg_types=types)
        loop = builder.emit(scf.WhileOp(state, types, Region(test), Region(body)))
        with builder.inside(test):
            builder.emit(scf.ConditionOp(self.compare("ne", test.args[-1], 0), *test.args))
        with builder.inside(body):
            builder.emit(scf.YieldOp(*step(*body.args)))
        return loop.results
