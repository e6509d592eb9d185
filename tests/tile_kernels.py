"""Writes small `pto` kernels as text, a line at a time, and simulates them."""

import functools
import os
import re
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pytest
from engines import NUMPY, TIERS, assert_fast_engine_agrees, copied

from pypto.dialects.elements import element_of
from pypto.driver.parsing import parse_module
from pypto.interpreter import Simulator, simulate
from pypto.target import Target

LAYOUTS = {
    "nd": "",
    "dn": ", blayout=col_major",
    "nz": ", blayout=col_major, slayout=row_major",
    "zn": ", slayout=col_major",
    "zz": ", slayout=row_major",
    "acc": ", blayout=col_major, slayout=row_major, fractal=1024",
}
_USUAL_LAYOUT = {"mat": "nz", "left": "zz", "right": "zn", "acc": "acc"}

IDEAL = Target(
    issue_cycles=0,
    cross_core_cycles=0,
    gm_latency_cycles=0,
    gm_rate=None,
    l2_rate=None,
    l2_write_rate=None,
    **dict.fromkeys(["gm_to_vec_rate", "gm_to_mat_rate", "miss_rate", "row_miss_rate"], 128),
    **dict.fromkeys(["vec_to_gm_rate", "acc_to_gm_rate"], 64),
)
"""A chip whose loads and stores take only their bytes over a round rate, if they are aligned."""

SIMULATED = set()
"""The ops of every kernel that has run to its end."""


class Value(NamedTuple):
    name: str
    type: str
    shape: tuple = ()
    """A tile's valid region."""
    dtype: object = None

    def __str__(self):
        return self.name


def element(dtype):
    return element_of(np.dtype(dtype))


def tile_type(shape, dtype="f", space="vec", valid=None, layout=None, pad=0):
    extents = "x".join(map(str, valid or shape))
    layout = LAYOUTS[layout or _USUAL_LAYOUT.get(space, "nd")]
    return f"!pto.tile_buf<{space}, {shape[0]}x{shape[1]}x{element(dtype)}, valid={extents}{layout}, pad={pad}>"


class Kernel:
    """Unless `synced` is off, a barrier over all pipes follows each instruction."""

    def __init__(self, target="a2a3", synced=True):
        self.target, self.synced = Target.get(target), synced
        self.lines, self.parameters, self.arguments = [], [], []
        self._free = {}

    def add(self, *lines):
        self.lines += lines

    def define(self, expression, type, name=None):
        name = f"%{name or f'v{len(self.lines)}'}"
        self.add(f"{name} = {expression}")
        return Value(name, type)

    def constant(self, number, type="index"):
        return number if isinstance(number, Value) else self.define(f"arith.constant {number} : {type}", str(type))

    def argument(self, value, name=None):
        """An array becomes a pointer, and an int an index that the verifier cannot see through."""
        is_array = isinstance(value, np.ndarray)
        type = f"!pto.ptr<{element(value.dtype)}>" if is_array else "index"
        parameter = Value(f"%{name or f'p{len(self.parameters)}'}", type, dtype=value.dtype if is_array else None)
        self.parameters.append(f"{parameter}: {type}")
        self.arguments.append(value)
        return parameter

    def tile(self, shape, dtype="f", space="vec", *, valid=None, at=None, name=None, dynamic=False, **layout):
        valid = valid or shape
        if at is None:
            at = self._free.get(space, 0)
            self._free[space] = at + -(-shape[0] * shape[1] * np.dtype(dtype).itemsize // 512) * 512
        extents = " valid_row = {} valid_col = {}".format(*map(self.argument, valid)) if dynamic else ""
        type = tile_type(shape, dtype, space, "??" if dynamic else valid, **layout)
        tile = self.define(f"pto.alloc_tile addr = {self.constant(at, 'i64')}{extents} : {type}", type, name)
        return tile._replace(shape=valid, dtype=dtype)

    def window(self, pointer, sizes, strides=None, offsets=None):
        def listed(numbers):
            return ", ".join(self.constant(number).name for number in numbers)

        shape, dims = listed(sizes), "?x" * len(sizes) + str(element(pointer.dtype))
        strides, offsets = listed(strides or (sizes[1], 1)), listed(offsets or [0] * len(sizes))
        whole, part = f"!pto.tensor_view<{dims}>", f"!pto.partition_tensor_view<{dims}>"
        view = self.define(f"pto.make_tensor_view {pointer}, shape = [{shape}], strides = [{strides}] : {whole}", whole)
        return self.define(
            f"pto.partition_view {view}, offsets = [{offsets}], sizes = [{shape}] : {whole} -> {part}", part
        )

    def op(self, mnemonic, ins, outs=(), attributes=""):
        def group(values):
            return f"({', '.join(v.name for v in values)} : {', '.join(v.type for v in values)})"

        outs = [outs] if isinstance(outs, Value) else outs
        self.add(f"pto.{mnemonic} ins{group(ins)} {f'outs{group(outs)}' if outs else ''} {{{attributes}}}")
        if self.synced:
            self.add("pto.barrier <PIPE_ALL>")
        return outs[0] if outs else None

    @contextmanager
    def section(self, kind):
        self.add(f"pto.section.{kind} {{")
        yield
        self.add("}")

    def block_times(self, factor, query="get_block_idx"):
        index = self.define(f"arith.index_cast {self.define(f'pto.{query}', 'i64')} : i64 to index", "index")
        return self.define(f"arith.muli {index}, {self.constant(factor)} : index", "index")

    def subset(self, tile, row, col, shape, valid=None):
        type = tile_type(shape, tile.dtype, valid=valid)
        corner = f"{self.constant(row)}, {self.constant(col)}"
        part = self.define(f"pto.subview {tile}[{corner}] sizes {list(shape)} : {tile.type} -> {type}", type)
        return part._replace(shape=valid or shape, dtype=tile.dtype)

    def get(self, tile, offset):
        type = str(element(tile.dtype))
        return self.define(f"pto.tgetval ins({tile}, {self.constant(offset)} : {tile.type}, index) outs : {type}", type)

    def flag(self, source, destination, event=0):
        self.add(
            *(f"pto.{end}_flag[<PIPE_{source}>, <PIPE_{destination}>, <EVENT_ID{event}>]" for end in ("set", "wait"))
        )

    def load(self, array, shape=None, space="vec", **options):
        """A tile whose valid region holds `array`."""
        tile = self.tile(shape or array.shape, array.dtype, space, valid=array.shape, **options)
        by_columns = options.get("layout") in ("dn", "zn")
        pointer = self.argument(np.ascontiguousarray(array.T if by_columns else array))
        return self.op("tload", [self.window(pointer, array.shape, (1, len(array)) if by_columns else None)], tile)

    def store(self, tile, dtype=None, *, name=None, scales=(), mnemonic="tstore", attributes="", fill=0):
        """The array that will receive the valid region."""
        array = np.full(tile.shape, fill, dtype or tile.dtype)
        self.op(mnemonic, [tile, *scales], self.window(self.argument(array, name), tile.shape), attributes)
        return array

    def factors(self, a, b, shapes=None):
        """Matrices staged through L1 into L0A and L0B."""
        return [
            self.op("tmov", [self.load(x, shape, "mat")], self.tile(shape, x.dtype, space, valid=x.shape))
            for x, shape, space in zip((a, b), shapes or (a.shape, b.shape), ("left", "right"), strict=True)
        ]

    def module(self):
        text = "\n".join([f"func.func @kernel({', '.join(self.parameters)}) {{", *self.lines, "return", "}"])
        return parse_module(text, "kernel.pto", target=self.target)

    def profile(self, block_dim=1):
        return Simulator(self.module()).profile(self.arguments, block_dim=block_dim)

    def run(self, block_dim=1, natively=False):
        module = self.module()
        before = copied(self.arguments)
        profile = simulate(module, self.arguments, block_dim=block_dim)[1]
        names = {op.name for op in module.walk()}
        # Native code takes longer to make than these tests to run, so by default it is tried on each op's first kernel.
        is_new = not names <= SIMULATED or os.environ.get("PYPTO_ENGINE") == "fast"
        assert_fast_engine_agrees(module, before, self.arguments, block_dim, TIERS if natively or is_new else [NUMPY])
        SIMULATED.update(names)
        return profile


def numbers(shape, dtype="f", low=-9, high=9, seed=0):
    """Small whole numbers other than 0, on which arithmetic is exact."""
    values = np.random.default_rng([seed, *shape]).integers(low, high, shape)
    return np.where(values == 0, high, values).astype(dtype)


def faulty(error, *patterns):
    """Run a test twice: with `fault` it must raise `error`, with every pattern in its message, and without it pass."""

    def decorate(test):
        @functools.wraps(test)
        def run(fault, **parameters):
            if not fault:
                return test(fault, **parameters)
            with pytest.raises(error) as caught:
                test(fault, **parameters)
            for pattern in (r"^kernel.pto:\d+", *patterns):
                assert re.search(pattern, str(caught.value)), f"{pattern!r} is not in:\n{caught.value}"

        return pytest.mark.parametrize("fault", [False, True], ids=["sound", "faulty"])(run)

    return decorate
