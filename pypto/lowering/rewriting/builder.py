"""Builds IR from index expressions, giving each op the location and tile request of the one it stands for."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import TypeVar

import numpy as np
from xdsl.builder import Builder
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import UNKNOWN_LOC, AnyFloat, FloatAttr, IntegerAttr, IntegerType, LocationAttr, UnitAttr, i1
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint

from pypto.dialects import pypto
from pypto.dialects.elements import numpy_dtype
from pypto.lowering.analysis.index_analysis import Dimension, IndexAnalysis
from pypto.lowering.analysis.index_expr import Application, Atom, Expr, Index, Kind, Variable, product

OpT = TypeVar("OpT", bound=Operation)

_OPERATIONS = {Kind.MIN: arith.MinSIOp, Kind.MAX: arith.MaxSIOp, Kind.DIV: arith.DivSIOp, Kind.REM: arith.RemSIOp}
_PREDICATES = {Kind.NON_NEGATIVE: ("sge", "slt"), Kind.ZERO: ("eq", "ne")}


@dataclass
class CarryingLoop:
    index: Expr
    values: Sequence[Expr]
    next: Sequence[Index]
    """For its builder to set."""
    results: Sequence[Expr]


class IRBuilder:
    """Inserts through an xDSL builder, such as a pattern's rewriter, and reuses the scalars it has made."""

    def __init__(self, builder: Builder, indices: IndexAnalysis, like: Operation | None = None):
        self.indices = indices
        self.location: LocationAttr = UNKNOWN_LOC
        self.vec_tile: Attribute | None = None
        self._builder = builder
        self._point = builder.insertion_point
        self._scalars: ChainMap[object, SSAValue] = ChainMap()
        if like is not None:
            self.stand_for(like)

    @staticmethod
    def before(op: Operation, indices: IndexAnalysis) -> IRBuilder:
        return IRBuilder(Builder(InsertPoint.before(op)), indices, op)

    def stand_for(self, op: Operation) -> None:
        self.location, self.vec_tile = op.location, op.attributes.get(pypto.VEC_TILE)

    def emit(self, op: OpT) -> OpT:
        op.location = self.location
        if self.vec_tile is not None and isinstance(op, pypto.TensorOp | pypto.TopKOp | pypto.WriteOp):
            op.attributes[pypto.VEC_TILE] = self.vec_tile
        return self._builder.insert(op, self._point)

    def value(self, op: Operation) -> SSAValue:
        """Emit an op and give its one result."""
        return self.emit(op).results[0]

    def clone(self, op: OpT, copies: dict[SSAValue, SSAValue] | None = None) -> OpT:
        """Emit a copy of `op` that keeps its own location, using and extending a map of values to their `copies`."""
        return self._builder.insert(op.clone(copies), self._point)

    def move(self, op: Operation) -> None:
        op.detach()
        self._builder.insert(op, self._point)

    # Regions

    @contextmanager
    def at(self, point: InsertPoint, *, nested: bool = False) -> Iterator[None]:
        """Build elsewhere for a while. Scalars made so far are reused only if the place is `nested` in this one."""
        saved = self._point, self._scalars
        self._point, self._scalars = point, self._scalars.new_child() if nested else ChainMap()
        try:
            yield
        finally:
            self._point, self._scalars = saved

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        """Build at the end of a block of an op that was just emitted, before its `scf.yield` if it has one."""
        last = block.last_op
        with self.at(
            InsertPoint.before(last) if isinstance(last, scf.YieldOp) else InsertPoint.at_end(block), nested=True
        ):
            yield

    @contextmanager
    def loop(self, start: Index, stop: Index, step: Index = 1, *, marks: Sequence[str] = ()) -> Iterator[Expr]:
        """Build the body of an `scf.for`, given its index."""
        body = Block([self._yield()], arg_types=[pypto.INDEX])
        loop = self.emit(scf.ForOp(self.index(start), self.index(stop), self.index(step), [], body))
        loop.attributes.update(dict.fromkeys(marks, UnitAttr()))
        with self.inside(body):
            yield self.indices.expr(body.args[0])

    @contextmanager
    def carrying(
        self, start: Index, stop: Index, step: Index, initial: Sequence[Index], *, marks: Sequence[str] = ()
    ) -> Iterator[CarryingLoop]:
        """Build the body of an `scf.for` that carries some indices."""
        body = Block([end := self._yield()], arg_types=[pypto.INDEX] * (1 + len(initial)))
        op = self.emit(scf.ForOp(self.index(start), self.index(stop), self.index(step), self.index_list(initial), body))
        op.attributes.update(dict.fromkeys(marks, UnitAttr()))
        index, *values = self.indices.exprs(body.args)
        with self.inside(body):
            yield (loop := CarryingLoop(index, values, values, self.indices.exprs(op.results)))
            end.operands = self.index_list(loop.next)

    def zero_unless(self, condition: Expr, compute: Callable[[], Expr]) -> Expr:
        """An index that is computed only when `condition` is not 0."""
        if condition.constant is not None:
            return compute() if condition.constant else condition
        ends = self._yield(), self._yield()
        arms = [Region(Block([end])) for end in ends]
        branch = self.emit(scf.IfOp(self.condition(condition), [pypto.INDEX], arms[0], arms[1]))
        for end, arm in zip(ends, arms, strict=True):
            with self.inside(arm.block):
                end.operands = [self.index(compute() if end is ends[0] else 0)]
        return self.indices.expr(branch.results[0])

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        """Build ops that run when `condition` is not 0, with no `scf.if` when it surely is not."""
        if condition.constant:
            yield
            return
        body = Block([self._yield()])
        self.emit(scf.IfOp(self.condition(condition), [], Region(body)))
        with self.inside(body):
            yield

    def branch(self, condition: Expr) -> tuple[Block, Block]:
        """The two arms of a new `scf.if`, to be filled by way of `inside`."""
        arms = Block([self._yield()]), Block([self._yield()])
        self.emit(scf.IfOp(self.condition(condition), [], Region(arms[0]), Region(arms[1])))
        return arms

    def either(self, condition: Expr, then: Callable[[], object], otherwise: Callable[[], object]) -> None:
        """Build both arms of a branch, or just the one that is sure to run."""
        if condition.constant is not None:
            (then if condition.constant else otherwise)()
            return
        for arm, build in zip(self.branch(condition), (then, otherwise), strict=True):
            with self.inside(arm):
                build()

    def _yield(self) -> scf.YieldOp:
        op = scf.YieldOp()
        op.location = self.location
        return op

    # Scalars

    def index(self, expr: Index) -> SSAValue:
        expr = Expr.of(expr)
        if (value := self._scalars.get(expr)) is None:
            value = self._scalars[expr] = self._materialize(expr)
            self.indices.record(value, expr)
        return value

    def index_list(self, exprs: Sequence[Index]) -> list[SSAValue]:
        return [self.index(expr) for expr in exprs]

    def sizes(self, extents: Sequence[Index]) -> list[pypto.Size]:
        constants = (Expr.of(extent).constant for extent in extents)
        return [self.index(e) if constant is None else constant for e, constant in zip(extents, constants, strict=True)]

    def condition(self, expr: Expr) -> SSAValue:
        """An i1 that is true when `expr` is not 0."""
        for negated, atom in enumerate((expr.atom, (1 - expr).atom)):
            if isinstance(atom, Application) and atom.kind in _PREDICATES:
                gap = atom.operands[0]
                left = Expr({monomial: factor for monomial, factor in gap.terms.items() if factor > 0})
                return self.value(
                    arith.CmpiOp(self.index(left), self.index(left - gap), _PREDICATES[atom.kind][negated])
                )
        return self.value(arith.CmpiOp(self.index(expr), self.index(0), "ne"))

    def scalar(self, number: float | Expr, element: Attribute) -> SSAValue:
        """A scalar to go with tensors of `element`, rounded or wrapped to it."""
        scalar_type = pypto.scalar_type(element)
        if isinstance(number, Expr):
            if number.constant is None:
                return self._convert_index(number, scalar_type)
            number = number.constant
        attribute: Attribute
        if isinstance(scalar_type, IntegerType):
            attribute = IntegerAttr(int(bool(number) if element == i1 else number), scalar_type, truncate_bits=True)
        else:
            assert isinstance(scalar_type, AnyFloat)
            with np.errstate(over="ignore"):
                attribute = FloatAttr(float(np.float64(number).astype(numpy_dtype(element))), scalar_type)
        key = (scalar_type, repr(attribute.value.data))
        if key not in self._scalars:
            self._scalars[key] = self.value(arith.ConstantOp(attribute))
        return self._scalars[key]

    def _convert_index(self, expr: Expr, scalar_type: Attribute) -> SSAValue:
        if scalar_type == i1:
            return self.condition(expr)
        if isinstance(scalar_type, IntegerType):
            return self.value(arith.IndexCastOp(self.index(expr), scalar_type))
        assert isinstance(scalar_type, AnyFloat)
        return self.value(arith.SIToFPOp(self._convert_index(expr, IntegerType(64)), scalar_type))

    def _materialize(self, expr: Expr) -> SSAValue:
        if (constant := expr.constant) is not None:
            value = self.value(arith.ConstantOp(IntegerAttr(constant, pypto.INDEX)))
            value.name_hint = f"c{constant}" if constant >= 0 else None
            return value
        if (atom := expr.atom) is not None:
            return self._materialize_atom(atom)
        terms = expr.sorted_terms()
        if len(terms) == 1:
            ((monomial, factor),) = terms
            outer = product(map(Expr.of, monomial[:-1])) * factor
            return self.value(arith.MuliOp(self.index(Expr.of(monomial[-1])), self.index(outer)))
        # The innermost term goes last, so that the sum of the others can leave the loop.
        last = Expr(dict(terms[-1:]))
        if terms[-1][1] < 0:
            return self.value(arith.SubiOp(self.index(expr - last), self.index(-last)))
        return self.value(arith.AddiOp(self.index(last), self.index(expr - last)))

    def _materialize_atom(self, atom: Atom) -> SSAValue:
        if isinstance(atom, Application):
            if atom.kind in _PREDICATES:
                return self.value(arith.SelectOp(self.condition(Expr.of(atom)), self.index(1), self.index(0)))
            operation = _OPERATIONS[atom.kind]
            return reduce(lambda a, b: self.value(operation(a, b)), self.index_list(atom.operands))
        assert isinstance(atom, Variable)
        if isinstance(source := atom.source, Dimension):
            return self.value(pypto.DimOp(*source))
        assert isinstance(source, SSAValue)
        if source.type == i1:
            return self.value(arith.SelectOp(source, self.index(1), self.index(0)))
        return source if source.type == pypto.INDEX else self.value(arith.IndexCastOp(source, pypto.INDEX))

    # Tensors and buffers

    def extents(self, value: SSAValue) -> tuple[Expr, ...]:
        return self.indices.extents(value)

    def alloc(self, extents: Sequence[Index], element: Attribute, name: str = "") -> SSAValue:
        return self.value(pypto.AllocOp(self.sizes(extents), element, name))

    def view(
        self, buffer: SSAValue, offsets: Sequence[Index] | None = None, extents: Sequence[Index] | None = None
    ) -> SSAValue:
        """A box of a buffer, by default all of it."""
        sizes = self.sizes(self.extents(buffer) if extents is None else extents)
        return self.value(pypto.ViewOp(buffer, self.index_list(offsets or [0] * len(sizes)), sizes))

    def assemble(
        self, source: SSAValue, buffer: SSAValue, offsets: Sequence[Index] | None = None, *, accumulate: bool = False
    ) -> pypto.AssembleOp:
        starts = self.index_list(offsets or [0] * pypto.rank_of(buffer))
        return self.emit(pypto.AssembleOp(source, buffer, starts, accumulate))

    def full(self, number: float | Expr, extents: Sequence[Index], element: Attribute) -> SSAValue:
        return self.value(pypto.FullOp(self.scalar(number, element), self.sizes(extents), element))

    def iota(self, extents: Sequence[Index], axis: int) -> SSAValue:
        return self.value(pypto.IotaOp(self.sizes(extents), axis))

    def slice(self, source: SSAValue, offsets: Sequence[Index], extents: Sequence[Index]) -> SSAValue:
        if tuple(extents) == self.extents(source) and all(offset == 0 for offset in offsets):
            return source
        return self.value(pypto.SliceOp(source, self.index_list(offsets), self.sizes(extents)))

    def reshape(self, source: SSAValue, extents: Sequence[Index]) -> SSAValue:
        if tuple(extents) == self.extents(source):
            return source
        return self.value(pypto.ReshapeOp(source, self.sizes(extents)))

    def transpose(self, source: SSAValue, permutation: Sequence[int]) -> SSAValue:
        if list(permutation) == sorted(permutation):
            return source
        return self.value(pypto.TransposeOp(source, permutation))

    def broadcast(self, source: SSAValue, extents: Sequence[Index]) -> SSAValue:
        """Repeat `source` along each axis on which its extent is not already the one given."""
        axes = [axis for axis, extent in enumerate(self.extents(source)) if extent != extents[axis]]
        return self.value(pypto.BroadcastOp(source, self.sizes(extents), axes)) if axes else source
