"""Writes a kernel's source, with its arguments, its target and the options to compile it with."""

import math
import re
from contextlib import contextmanager
from dataclasses import fields
from typing import NamedTuple

import numpy as np
from ml_dtypes import bfloat16

from pypto.lowering.pipeline import OPTIONS
from pypto.target import Target
from tensor_fuzz.choices import Choices
from tensor_fuzz.expressions import CELLS, STORED, Value, replaced
from tensor_fuzz.rare_ops import RareOps

TARGETS = [
    Target(vector_cores=4, cube_cores=2),
    Target(vec_bytes=24 * 1024, vector_cores=4, cube_cores=2, launch_us=0.0),
    Target(vec_bytes=48 * 1024, vector_cores=6, cube_cores=3, acc_bytes=4096, left_bytes=4096, right_bytes=4096),
    Target(vec_bytes=16 * 1024, vector_cores=2, cube_cores=1, mat_bytes=32 * 1024, acc_bytes=16 * 1024),
    Target.get("a5").replace(vector_cores=4, cube_cores=2),
    Target(),
]
DTYPES = {"FP32": "f4", "FP16": "f2", "BF16": bfloat16, "INT32": "i4", "INT16": "i2", "INT8": "i1", "INT64": "i8"}
LINES = (3, 6, 12)
"""Past one of these, a program only finishes what it has begun: compiling is what takes the time."""
_NUMBERS = {"depth": (1, 3), "trips_ahead": (0, 1, 3)}


def alternatives():
    """For each option of the pipeline, the values other than its default."""
    found = {}
    for name, step in OPTIONS.items():
        field = next(field for field in fields(step) if field.name == name)
        values = (
            (False, True)
            if isinstance(field.default, bool)
            else _NUMBERS.get(name) or field.metadata.get("choices", ())
        )
        if others := [value for value in values if value != field.default]:
            found[name] = others
    return found


class Buffer(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: str
    is_static: bool


class Index(NamedTuple):
    name: str
    trips: int
    """At most. Its values are below that."""
    counter: str | None
    """The loop's own variable, if `is_loop_begin` takes it."""


class Program(RareOps):
    def __init__(self, seed):
        self.choices = choices = Choices(seed)
        self.serial = 0
        self.replaceable = {}
        """The values for which any small numbers would do."""
        self.target = choices.pick(TARGETS)
        self._data = np.random.default_rng(choices.below(4))
        self.all_arguments = {"n": np.array([choices.pick([1, 0, 2, 3, 9, 50]) for _ in range(3)], np.int32)}
        self.annotations = {"n": "pypto.Tensor()"}
        self.lines, self._indent = [], 1
        self.values, self._buffers, self._indices, self._carried = [], [], [], []
        self._parameters, self._lengths, self._most_lines = [], [], choices.pick(LINES)
        self.statements(depth=2)

    @property
    def arguments(self):
        used = set(re.findall(r"\w+", "\n".join(self.lines)))
        return {name: array for name, array in self.all_arguments.items() if name in used}

    @property
    def source(self):
        header = ", ".join(f"{name}: {self.annotations[name]}" for name in self.arguments)
        return "\n".join([f"def kernel({header}):", *self.lines, ""])

    def line(self, text):
        self.lines.append("    " * self._indent + text)

    def is_long(self):
        return len(self.lines) > self._most_lines

    def name(self, stem):
        self.serial += 1
        return f"{stem}{self.serial}"

    @contextmanager
    def block(self, header):
        """Nothing that is made inside is used afterwards."""
        self.line(header)
        scoped = (self.values, self._buffers, self._indices, self._carried, self._lengths)
        saved = [(items, len(items)) for items in scoped]
        self._indent += 1
        yield
        self._indent -= 1
        for items, length in saved:
            del items[length:]

    # Shapes and scalars

    def extent(self, most, bias=1):
        sizes = {1: 3 / bias, 2: 1, 3: 1, 8: 2, 16: 2 * bias, 17: 1, 32: bias, 33: 1, 70: 0.7, 300: 0.3, 1100: 0.1}
        return max(1, min(most, self.choices.weighted(sizes)))

    def shape(self):
        sizes = []
        for _ in range(self.choices.weighted({1: 2, 2: 6, 3: 2, 4: 1})):
            sizes.insert(0, self.extent(CELLS // math.prod(sizes)))
        return tuple(sizes)

    def length(self):
        """A run-time number from 0 up."""
        indices = [index.name for index in self._indices]
        return self.choices.pick([f"n[{self.choices.below(3)}]", *indices, *self._lengths * 3])

    def scalar(self):
        if self.choices.chance(0.2):
            return Value(f"min({self.length()}, 3)", (), "", 3)
        return Value(self.choices.pick(["1", "2", "-3", "0"]), (), "", 3)

    # Buffers

    def argument(self, name, shape, dtype):
        self.all_arguments[name] = self._data.integers(-3, 4, shape).astype(DTYPES[dtype])
        self.annotations[name] = "pypto.Tensor()"
        return name

    def parameter(self, shape, dtype, is_dynamic=False):
        name = self.name("a")
        twins = [other.name for other in self._parameters if other[1:3] == (shape, dtype)]
        self.argument(name, shape, dtype)
        if self.choices.chance(0.1) and twins:
            self.all_arguments[name] = self.all_arguments[self.choices.pick(twins)]
        axes = ["pypto.DYNAMIC" if is_dynamic and self.choices.chance(0.6) else str(size) for size in shape]
        self.annotations[name] = f"pypto.Tensor([{', '.join(axes)}])"
        return Buffer(name, shape, dtype, "pypto.DYNAMIC" not in axes)

    def output(self, shape, dtype):
        """An argument that nothing else reads or writes."""
        return self.argument(self.name("a"), shape, dtype)

    def place(self, shape, dtype, reuse=0.6):
        """A buffer, offsets in it, and whether the box there is sure to lie inside it."""
        fitting = [
            buffer
            for buffer in (*self._parameters, *self._buffers)
            if buffer.dtype == dtype and len(buffer.shape) == len(shape) and all(map(int.__ge__, buffer.shape, shape))
        ]
        followed = {self.choices.below(len(shape)): index for index in self._indices if self.choices.chance(0.75)}
        if self.choices.chance(reuse) and fitting:
            buffer = self.choices.pick(fitting)
        else:
            sizes = [size * (followed[axis].trips if axis in followed else 1) for axis, size in enumerate(shape)]
            sizes = [max(1, size + self.choices.weighted({0: 12, 1: 1, 5: 1, -1: 1, -5: 0.5})) for size in sizes]
            self._parameters.append(buffer := self.parameter(tuple(sizes), dtype, self.choices.chance(0.15)))
        offsets, is_inside = [], buffer.is_static
        for axis, (size, whole) in enumerate(zip(shape, buffer.shape, strict=True)):
            start = self.choices.below(max(whole - size, 0) + 2) if self.choices.chance(0.15) else 0
            if axis in followed and whole > size:
                step = self.choices.weighted({size: 9, 1: 1})
                offsets.append(f"{followed[axis].name} * {step}" + f" + {start}" * bool(start))
                start += step * (followed[axis].trips - 1)
            elif self.choices.chance(0.3 if self._lengths else 0.02):
                offsets.append(f"min({self.length()}, {(start := start + 2)})")
            else:
                offsets.append(str(start))
            is_inside &= start + size <= whole
        return buffer, offsets, is_inside

    def leaf(self, shape, dtype):
        kind = self.choices.weighted({"view": 10, "slice": 4, "valid": 2, "full": 0.7, "arange": 0.7})
        sizes = list(shape)
        extents = replaced(shape, self.choices.below(len(shape)), self.length()) if kind in ("valid", "full") else ()
        valid = f", valid_shape=[{', '.join(map(str, extents))}]"
        if kind == "full":
            is_whole = not self.choices.chance(0.3)
            code = f"pypto.full({sizes}, {self.scalar()}, pypto.DT_{dtype}{valid * (not is_whole)})"
            return self.let(code, shape, dtype, 3)._replace(is_whole=is_whole)
        if kind == "arange":
            return self.cast(
                self.let(f"pypto.expand_clone(pypto.arange({shape[-1]}), {sizes})", shape, "INT32", shape[-1]), dtype
            )
        buffer, offsets, is_inside = self.place(shape, dtype)
        if kind == "slice":
            keys = [f"{start} : {start} + {size}" for start, size in zip(offsets, shape, strict=True)]
            code = f"{buffer.name}[{', '.join(keys)}]"
        else:
            code = f"pypto.view({buffer.name}, {sizes}, [{', '.join(offsets)}]{valid * (kind == 'valid')})"
        return self.let(code, shape, dtype, STORED)._replace(is_whole=is_inside and kind != "valid")

    # Statements

    def statements(self, depth):
        kinds = {self.write: 10, self.local: 1.5, self.alias: 0.4, self.accumulate: 0.7, self.tiles: 1.5}
        kinds |= {self.update: 6 * bool(self._carried), self.read_scalar: 0.8, self.write_in_place: 0.8}
        kinds[self.jump] = 0.8 * bool(self._indices and self._indices[-1].counter)
        if depth and not self.is_long():
            kinds |= {self.loop: 4.5, self.branch: 1.5 + bool(self._indices), self.mixed_loop: 2}
            kinds[self.parallel_loop] = 0.5
        for odds in (1, 0.45, 0.3, 0.15, 0):
            if not self.choices.chance(odds if odds == 1 or not self.is_long() else 0):
                break
            self.choices.weighted(kinds)(depth)

    def store(self, value, reuse=0.45):
        value = self.bounded(value, STORED)
        buffer, offsets, _ = self.place(value.shape, value.dtype, reuse)
        if self.choices.chance(0.3) and offsets != ["0"] * len(offsets):
            self.line(f"{buffer.name}[{', '.join(f'{start}:' for start in offsets)},] = {value}")
        else:
            self.line(f"pypto.assemble({value}, [{', '.join(offsets)}], {buffer.name})")

    def any_tensor(self, most_depth=3):
        like = self.choices.pick(self.values) if self.values and self.choices.chance(0.5) else None
        shape, dtype = like[1:3] if like else (self.shape(), self.dtype())
        return self.tensor(shape, dtype, self.choices.below(most_depth) + self.choices.chance(0.8))

    def write(self, depth):
        self.store(self.any_tensor())

    def tiles(self, depth):
        if self.choices.chance(0.3):
            inner = [self.choices.pick([16, 32, 64, 128]) for _ in range(3)]
            pairs = [[size, size * self.choices.pick([1, 2])] for size in inner]
            self.line(f"pypto.set_cube_tile_shapes(*{pairs}, {self.choices.chance(0.3)})")
        else:
            sizes = [self.choices.pick([16, 2, 5, 64, 1024]) for _ in range(self.choices.pick([2, 1, 4]))]
            self.line(f"pypto.set_vec_tile_shapes(*{sizes})")
        self.write(depth)

    def local(self, depth):
        value = self.whole(self.bounded(self.any_tensor(2), STORED))
        buffer = Buffer(self.name("b"), value.shape, value.dtype, True)
        self.line(f"{buffer.name} = pypto.tensor({list(value.shape)}, pypto.DT_{value.dtype})")
        self.line(f"{buffer.name}[:] = {value}")
        self._buffers.append(buffer)
        self.statements(max(depth - 1, 0)) if self.choices.chance(0.4) else self.write(depth)
        self.store(self.let(f"pypto.clone({buffer.name})", value.shape, value.dtype, STORED), reuse=0)

    def alias(self, depth):
        if static := [buffer for buffer in (*self._parameters, *self._buffers) if buffer.is_static]:
            source = self.choices.pick(static)
            alias = source._replace(name=self.name("b"), shape=tuple(self.regrouped(source.shape)))
            self.line(f"{alias.name} = pypto.reshape({source.name}, {list(alias.shape)}, inplace=True)")
            self._buffers.append(alias)
            shape = [min(size, self.extent(50)) for size in alias.shape]
            self.store(self.tensor(shape, alias.dtype, 1), reuse=1)
        self.write(depth)

    def accumulate(self, depth):
        """Into an argument that nothing reads, since its values grow."""
        value = self.bounded(self.cast(self.any_tensor(2), self.choices.pick(["FP32", "INT32"])), 100)
        name = self.output(value.shape, value.dtype)
        if math.prod(value.shape) <= CELLS // 5 and self.choices.chance(0.3):
            value, axis = self.whole(value), self.choices.below(len(value.shape))
            self.line(
                f"pypto.index_add_({name}, {axis}, {self.positions([value.shape[axis]], value.shape[axis])}, {value})"
            )
        else:
            self.line(f"pypto.atomic_add({value}, {[0] * len(value.shape)}, {name})")

    def read_scalar(self, depth):
        """A number that comes from computed data, for offsets, extents, trips and branches."""
        x = self.whole(self.bounded(self.cast(self.any_tensor(2), "INT32"), STORED))
        cell = ", ".join(str(self.choices.below(size)) for size in x.shape)
        self.line(f"{(name := self.name('k'))} = pypto.abs({x})[{cell}]")
        self._lengths.append(name)
        self.statements(max(depth - 1, 0))

    def write_in_place(self, depth):
        buffers = (*self._parameters, *self._buffers)
        if not (small := [buffer for buffer in buffers if buffer.is_static and math.prod(buffer.shape) <= CELLS // 5]):
            return self.write(depth)
        name, shape, dtype, _ = self.choices.pick(small)
        kind, count = self.choices.pick(["cell", "scatter_", "index_put_", "scatter_update"]), self.extent(3)
        if kind == "cell":
            return self.line(f"{name}[{', '.join(f'{self.length()} % {size}' for size in shape)}] = {self.scalar()}")
        rows = self.whole(self.tensor(replaced(shape, 0, count), dtype, 1, STORED))
        if kind == "scatter_":
            self.line(f"pypto.scatter_({name}, 0, {self.positions(rows.shape, shape[0])}, {rows})")
        elif kind == "scatter_update" and len(shape) == 2:
            self.line(f"pypto.scatter_update({name}, -2, {self.positions([1, count], shape[0])}, {rows})")
        else:
            self.line(f"pypto.index_put_({name}, [{self.positions([count], shape[0])}], {rows})")

    def carry(self, value):
        """State, in a variable that is rebound or in a tensor that is overwritten."""
        value, is_rebound = self.bounded(value, STORED), self.choices.chance(0.5)
        value = value if is_rebound and self.choices.chance(0.5) else self.whole(value)
        state = value._replace(name=self.name("s"), bound=STORED)
        self.line(f"{state} = pypto.clone({value})")
        self._carried.append((state, is_rebound))
        return state

    def update(self, depth, entry=None, term=None):
        if not self._carried:
            return self.write(depth)
        state, is_rebound = entry or self.choices.pick(self._carried)
        term = self.bounded(term or self.tensor(state.shape, state.dtype, self.choices.below(3)), 100)
        term = self.whole(term) if state.is_whole else term
        form = self.choices.pick(["{0} + {1}", "pypto.maximum({0}, {1})", "{1} - {0}", "pypto.clone({1})"])
        new = self.bounded(
            self.let(form.format(state, term), state.shape, state.dtype, STORED + term.bound, state), STORED
        )
        self.line(f"{state} = pypto.clone({new})" if is_rebound else f"{state}[:] = {new}")
        self.values.append(new)

    @contextmanager
    def looping(self):
        trips = self.choices.pick([2, 3, 5, 1, 4, 7, 3, 2, 0] if not self._indices else [2, 3, 4, 1])
        stop = f"min({self.length()}, {trips})" if self.choices.chance(0.25) else trips
        name = self.name("i")
        headers = {
            (name, f"loop({stop})", name): 14,
            (name, f"loop({stop} - 1, -1, -1)", name): 1,
            (f"{name}_", f"loop(2, 2 + 3 * {stop}, 3)", f"{name}_"): 2,
            (name, f"loop({stop}, unroll_list=[2, 1])", name): 0.5,
            (f"{name}, _", f"loop_unroll({stop}, unroll_list=[2, 1])", None): 0.5,
        }
        variables, call, counter = self.choices.weighted(headers)
        with self.block(f"for {variables} in pypto.{call}:"):
            if counter not in (name, None):
                self.line(f"{name} = {counter} // 3")
            self._indices.append(Index(name, max(trips, 1), counter))
            yield

    def loop(self, depth):
        states = [self.carry(self.any_tensor(1)) for _ in range(self.choices.weighted({0: 5, 1: 3, 2: 1}))]
        with self.looping():
            for entry in self._carried[len(self._carried) - len(states) :]:
                self.update(depth, entry)
            if not states or self.choices.chance(0.5):
                self.statements(depth - 1)
        for state in states:
            self.store(state, reuse=0.2)

    def parallel_loop(self, depth):
        index = Index(self.name("i"), self.choices.pick([2, 5, 9]), None)
        with self.block(f"for {index.name} in pypto.loop({index.trips}, parallel=True):"):
            self._indices.append(index)
            value = self.any_tensor()
            rows, *others = value.shape
            out = self.output((rows * index.trips, *others), value.dtype)
            self.line(f"pypto.assemble({value}, [{index.name} * {rows}{', 0' * len(others)}], {out})")

    def condition(self):
        tests = [f"{self.length()} % 2 == 0", f"{self.length()} > 1"]
        for index in self._indices[-1:]:
            tests += [f"pypto.is_loop_{end}({index.counter})" for end in ("begin", "end") if index.counter]
        if self.choices.chance(0.15):
            return self.choices.pick([" and ", " or not "]).join(self.choices.shuffled(tests)[:2])
        return self.choices.pick(tests)

    def branch(self, depth):
        for header in [f"if {self.condition()}:", "else:"][: 1 + self.choices.chance(0.5)]:
            with self.block(header):
                self.statements(depth - 1)

    def jump(self, depth):
        with self.block(f"if {self.condition()}:"):
            self.line(self.choices.pick(["break", "continue"]))
        self.write(depth)

    def mixed_loop(self, depth):
        """Matmuls and vector work in turn, as in attention: the loops that become pipelines between cores."""
        if depth > 1 and self.choices.chance(0.5):
            with self.looping():
                return self.mixed_loop(depth - 1)
        rows, *widths = (self.choices.pick([16, 32, 8, 17, 48, 1]) for _ in range(3))
        shapes = [(rows, widths[0]), (rows, 1), (rows, widths[1])]
        entries = {}
        for position, shape in enumerate(shapes):
            if self.choices.chance((0.2, 0.4, 0.6)[position]):
                self.carry(self.let(f"pypto.full({list(shape)}, 0, pypto.DT_FP32)", shape, "FP32", 0))
                entries[position] = self._carried[-1]
        shared = self.tensor((rows, self.extent(48, 2)), "FP16", 1) if self.choices.chance(0.5) else None
        with self.looping():
            self.values.append(value := self.multiplied(shapes[0], "FP32", 0, shared))
            if 0 in entries:
                self.update(0, entries[0], value)
            if 1 in entries:
                self.update(0, entries[1], self.reduce(value, 1, True))
                value = self.let(
                    f"{value} - {self.values[-1]}", shapes[0], "FP32", value.bound + STORED, value, self.values[-1]
                )
            if self.choices.chance(0.5):
                other = self.tensor(self.narrower(shapes[0]), "FP32", 1)
                value = self.let(
                    f"pypto.maximum({value}, {other})", shapes[0], "FP32", max(value.bound, other.bound), value, other
                )
            if 2 in entries or self.choices.chance(0.4):
                value = self.multiplied(shapes[2], "FP32", 0, value)
            self.update(0, entries[2], value) if 2 in entries else self.store(value, reuse=0.2)
            if self.choices.chance(0.2):
                self.statements(0)
        for state, _ in entries.values():
            self.store(state, reuse=0.2)
