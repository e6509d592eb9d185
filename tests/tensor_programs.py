"""Seeded random tensor-level programs that stress fusion, tiling and offloading.

Values stay small whole numbers, so every order of summation gives the same bits.
"""

import math
import random

import numpy as np
from xdsl.builder import Builder
from xdsl.dialects import func
from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, MemRefType, ModuleOp, UnitAttr, f16, f32, i32, i64
from xdsl.ir import Block, Region
from xdsl.rewriter import InsertPoint

from pypto.dialects import pypto
from pypto.dialects.annotations import HOST
from pypto.dialects.elements import element_of
from pypto.lowering.builder import IRBuilder
from pypto.lowering.index_analysis import IndexAnalysis
from pypto.lowering.index_expr import Expr, clamp, equal, product, remainder
from pypto.target import Target

TARGETS = [
    Target(),
    Target(vec_bytes=24 * 1024, vector_cores=4, cube_cores=2, launch_us=0.0),
    Target(vec_bytes=48 * 1024, vector_cores=6, cube_cores=3, acc_bytes=4096, left_bytes=4096, right_bytes=4096),
    Target.get("a5").replace(vector_cores=4, cube_cores=2),
]
LARGEST = 6000


class ProgramGenerator:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.data = np.random.default_rng(seed)
        self.body = Block()
        self.b = IRBuilder(Builder(InsertPoint.at_end(self.body)), IndexAnalysis())
        self.arguments, self.buffers, self.values, self.indices = [], [], [], []
        self.target = self.rng.choice(TARGETS)
        self.lengths = self.argument(np.array([self.rng.choice([0, 1, 3, 9, 50]) for _ in range(4)], np.int32))
        self.statements(self.rng.randint(1, 4), depth=2)
        self.b.emit(func.ReturnOp())
        function = func.FuncOp("random", (self.body.arg_types, ()), Region(self.body))
        function.attributes[HOST] = UnitAttr()
        self.module = ModuleOp([function])

    def argument(self, array, dynamic=False):
        shape = [DYNAMIC_INDEX if dynamic and self.rng.random() < 0.5 else size for size in array.shape]
        self.arguments.append(array)
        return self.body.insert_arg(MemRefType(element_of(array.dtype), shape), len(self.body.args))

    def length(self):
        return self.b.indices.expr(self.b.value(pypto.LoadOp(self.lengths, [self.b.index(self.rng.randrange(4))])))

    def extent(self, most=70):
        size = min(most, self.rng.choice([1, 1, 2, 3, 8, 8, 16, 17, 33, 70]))
        return clamp(self.length(), 0, size) if self.rng.random() < 0.12 else Expr.of(size)

    def room(self, extents):
        return max(1, LARGEST // math.prod(max(1, int(e.upper_bound())) for e in extents))

    def shape(self):
        extents = []
        for _ in range(self.rng.choice([1, 2, 2, 2, 3, 4])):
            extents.append(self.extent(self.room(extents)))
        return extents

    def box(self, extents):
        """A buffer, often one that is in use already, and a place in it for `extents`."""
        bounds = [int(e.upper_bound()) for e in extents]
        fitting = [(b, s) for b, s in self.buffers if len(s) == len(bounds) and all(map(int.__ge__, s, bounds))]
        if fitting and self.rng.random() < 0.7:
            buffer, shape = self.rng.choice(fitting)
        else:
            shape = [bound + self.rng.choice([0, 0, 0, 1, 5]) for bound in bounds]
            shape[0] *= self.rng.choice([1, 6]) if self.indices else 1
            buffer = self.argument(self.data.integers(-3, 4, shape).astype(np.float32), self.rng.random() < 0.2)
            self.buffers.append((buffer, shape))
        return buffer, [self.offset(size - bound, bound) for size, bound in zip(shape, bounds, strict=True)]

    def offset(self, slack, size):
        for index in self.rng.sample(self.indices, len(self.indices)):
            if size * index.upper_bound() <= slack and self.rng.random() < 0.8:
                return index * size
        return Expr.of(self.rng.choice([0, 0, self.rng.randint(0, slack)]))

    # Statements

    def statements(self, count, depth):
        outer = len(self.values), list(self.buffers)
        for _ in range(count):
            kind = self.rng.random()
            if depth and kind < 0.25:
                trips = self.rng.choice([Expr.of(1), Expr.of(3), Expr.of(6), clamp(self.length(), 0, 5)])
                with self.b.loop(0, trips) as index:
                    self.indices.append(index)
                    self.statements(self.rng.randint(1, 3), depth - 1)
                    self.indices.pop()
            elif depth and kind < 0.33:
                with self.b.when(equal(remainder(self.rng.choice([*self.indices, self.length()]), 2))):
                    self.statements(self.rng.randint(1, 2), depth - 1)
            elif kind < 0.45:
                extents = [Expr.of(int(e.upper_bound())) for e in self.shape()]
                local = self.b.alloc(extents, f32)
                self.b.assemble(self.tensor(extents, 2), local)
                self.buffers.append((local, [e.constant for e in extents]))
            else:
                self.write()
        del self.values[outer[0] :]
        self.buffers = [entry for entry in self.buffers if entry in outer[1] or entry[0].owner is self.body]

    def write(self):
        self.b.vec_tile = None
        extents = (
            list(self.b.extents(self.rng.choice(self.values)))
            if self.values and self.rng.random() < 0.5
            else self.shape()
        )
        if self.rng.random() < 0.4:
            self.b.vec_tile = DenseArrayBase.from_list(i64, [self.rng.choice([2, 5, 16, 64]) for _ in extents])
        value = self.tensor(extents, self.rng.randint(0, 4))
        self.b.assemble(value, *self.box(extents), accumulate=self.rng.random() < 0.08)

    # Expressions

    def tensor(self, extents, depth):
        known = [value for value in self.values if list(self.b.extents(value)) == extents]
        if known and self.rng.random() < 0.45:
            return self.rng.choice(known)
        makers = [self.arithmetic] * 3 + [self.reduced, self.normalised, self.sliced, self.transposed]
        makers += [self.reshaped, self.broadcast, self.multiplied, self.selected, self.through_integers]
        value = self.rng.choice(makers)(extents, depth - 1) if depth else None
        if value is None:
            value = self.leaf(extents)
        self.values.append(value)
        return value

    def leaf(self, extents):
        kind = self.rng.random()
        if kind < 0.05:
            return self.b.full(self.rng.choice([2, *self.indices]), extents, f32)
        if kind < 0.1:
            return self.b.value(pypto.CastOp(self.b.iota(extents, self.rng.randrange(len(extents))), f32))
        return self.b.view(*self.box(extents), extents)

    def small(self, value):
        return self.b.value(pypto.FmodOp(value, self.b.scalar(7, f32)))

    def arithmetic(self, extents, depth):
        kind = self.rng.choice([pypto.AddOp, pypto.SubOp, pypto.MulOp, pypto.MaximumOp])
        other = self.tensor(extents, depth) if self.rng.random() < 0.8 else self.b.scalar(2, f32)
        value = self.b.value(kind(*self.rng.sample([self.tensor(extents, depth), other], 2)))
        return self.small(value) if kind is pypto.MulOp else value

    def reduce(self, source, axis):
        combiner = self.rng.choice([pypto.Combiner.SUM, pypto.Combiner.MAX])
        reduced = self.b.value(pypto.ReduceOp(combiner, source, axis))
        return self.small(self.b.value(pypto.MaximumOp(reduced, self.b.scalar(-99, f32))))

    def reduced(self, extents, depth):
        axis = self.rng.randint(0, len(extents))
        if len(extents) < 4:
            source = self.tensor([*extents[:axis], self.extent(self.room(extents)), *extents[axis:]], depth)
            return self.b.reshape(self.reduce(source, axis), extents)

    def normalised(self, extents, depth):
        source = self.tensor(extents, depth)
        spread = self.b.broadcast(self.reduce(source, self.rng.randrange(len(extents))), extents)
        return self.b.value(pypto.SubOp(source, spread))

    def sliced(self, extents, depth):
        margins = [self.rng.choice([0, 0, 1, 3]) for _ in extents]
        source = self.tensor([e + margin for e, margin in zip(extents, margins, strict=True)], depth)
        return self.b.slice(source, [self.rng.randint(0, margin) for margin in margins], extents)

    def transposed(self, extents, depth):
        order = self.rng.sample(range(len(extents)), len(extents))
        return self.b.transpose(self.tensor([extents[order.index(a)] for a in range(len(order))], depth), order)

    def reshaped(self, extents, depth):
        cut = self.rng.randint(0, len(extents))
        halves = [product(extents[:cut]), product(extents[cut:])]
        return self.b.reshape(self.tensor(self.rng.sample(halves, 2), depth), extents)

    def broadcast(self, extents, depth):
        return self.b.broadcast(self.tensor([self.rng.choice([e, Expr.of(1)]) for e in extents], depth), extents)

    def multiplied(self, extents, depth):
        if len(extents) > 1 and max(e.upper_bound() for e in extents) < 100:
            *batch, m, n = extents
            k = self.extent(min(self.room([*batch, m]), self.room([*batch, n])))
            sides = [self.tensor([*batch, *shape], depth) for shape in ((m, k), (k, n))]
            if self.rng.random() < 0.3:
                sides = [self.b.value(pypto.CastOp(self.small(side), f16)) for side in sides]
            return self.small(self.b.value(pypto.MatmulOp(*sides, f32)))

    def selected(self, extents, depth):
        predicate = self.rng.choice(list(pypto.Predicate))
        narrow = [self.rng.choice([e, e, Expr.of(1)]) for e in extents]
        mask = self.b.value(pypto.CompareOp(predicate, self.tensor(narrow, depth), self.b.scalar(1, f32)))
        sides = self.rng.sample([self.tensor(extents, depth), self.b.scalar(3, f32)], 2)
        return self.b.value(pypto.WhereOp(self.b.broadcast(mask, extents), *sides))

    def through_integers(self, extents, depth):
        whole = self.b.value(pypto.CastOp(self.tensor(extents, depth), i32))
        return self.b.value(pypto.CastOp(self.b.value(pypto.AddOp(whole, self.b.scalar(1, i32))), f32))
