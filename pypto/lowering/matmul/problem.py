"""A matmul reduced to the numbers that its schedule depends on."""

from __future__ import annotations

import math
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.ir import BlockArgument, Operation, SSAValue

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import INDEPENDENT
from pypto.dialects.elements import MX_BLOCK, size_of
from pypto.lowering.analysis.accesses import root_of
from pypto.lowering.analysis.functions import block_index
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import Expr, product
from pypto.lowering.analysis.nesting import enclosing_device, loops_around
from pypto.lowering.analysis.window import Window, read_window, write_window

_GUESSES = (128, 4096)
"""A schedule for an extent with no bound has to suit both."""
_LARGEST = 1 << 30


class Sizes(NamedTuple):
    batch: int
    m: int
    n: int
    k: int


class Matrix(NamedTuple):
    """How a factor or the result lies in GM."""

    element_bytes: int
    by_rows: bool = True
    stride: int | None = None
    """Elements from one contiguous line to the next, if that is known."""
    is_shared: bool = False
    """Whether the whole batch has the same one."""
    is_cached: bool = False
    """Whether it was computed lately, and so is in L2."""

    @property
    def is_misaligned(self) -> bool:
        """Whether its lines are long enough to start where loads are fastest, and do not."""
        size = (self.stride or 0) * self.element_bytes
        return size > pto.LINE_BYTES // 4 and size % pto.LINE_BYTES != 0 and size.bit_count() > 1

    def copied(self, by_rows: bool, length: int) -> Matrix:
        """A fresh copy whose lines of `length` have room after them, so that each is aligned."""
        line = min(pto.LINE_BYTES // self.element_bytes, 1 << (length - 1).bit_length())
        return self._replace(by_rows=by_rows, stride=count(length, line) * line, is_cached=True)


class Problem(NamedTuple):
    cases: tuple[Sizes, ...]
    """The sizes; or if some have no bound, guesses at them, the largest last."""
    unbounded: str
    """Those of the letters m, n and k that were guessed."""
    lhs: Matrix
    rhs: Matrix
    out: Matrix
    has_block_scales: bool = False
    has_bias: bool = False
    has_channel_scales: bool = False
    neighbours: int = 0
    """How many matmuls take turns on the core in a loop, counting this one, and at most 2. 0 outside loops."""
    is_in_shared_loop: bool = False
    """Whether other cores run it at the same time, in other trips."""

    @property
    def sizes(self) -> Sizes:
        return self.cases[-1]

    @property
    def unit(self) -> int:
        """What each size of a tile is a multiple of."""
        return 2 * MX_BLOCK if self.has_block_scales else max(16, pto.BLOCK_BYTES // self.lhs.element_bytes)

    def copies(self) -> list[list[Matrix]]:
        """For each factor, the layouts that it may load faster from."""
        found: list[list[Matrix]] = []
        # The side of a tile of bytes is too short a line. With both factors lying so, one is better turned along K.
        turns = self.lhs.element_bytes == 1 and not self.lhs.by_rows and self.rhs.by_rows
        for matrix, axes in ((self.lhs, "mk"), (self.rhs, "kn")):
            orders = [matrix.by_rows] * matrix.is_misaligned + [not matrix.by_rows] * turns
            lines = [(by_rows, axes[by_rows]) for by_rows in orders if axes[by_rows] not in self.unbounded]
            found.append([matrix.copied(by_rows, getattr(self.sizes, axis)) for by_rows, axis in lines])
        return found


def problem_of(op: pypto.MatmulOp, indices: IndexAnalysis, cores: int) -> Problem:
    """It works before fusion too, taking computed factors and results to be dense."""
    *batch, m, n = indices.extents(op.result)
    bounds = [extent.upper_bound() for extent in (product(batch), m, n, indices.extents(op.lhs)[-1])]
    cases = (Sizes(*(int(max(1, b)) if b < _LARGEST else guess for b in bounds)) for guess in _GUESSES)
    return Problem(
        tuple(dict.fromkeys(cases)),
        "".join(name for name, bound in zip("mnk", bounds[1:], strict=True) if bound >= _LARGEST),
        _matrix(op.lhs, read_window(op.lhs, indices), indices),
        _matrix(op.rhs, read_window(op.rhs, indices), indices),
        _matrix(op.result, _destination(op, indices), indices)._replace(by_rows=True),
        bool(op.scales),
        op.bias is not None,
        op.channel_scales is not None,
        min(_neighbours(op), 2) if cores == 1 else 0,
        cores == 1 and bool(shared_loops(op) or block_index(enclosing_device(op))),
    )


def _matrix(value: SSAValue, window: Window | None, indices: IndexAnalysis) -> Matrix:
    if window is None or not (window.is_contiguous_along(-1) or window.is_contiguous_along(-2)):
        window = Window.dense(value, indices.extents(value))
    by_rows = window.is_contiguous_along(-1)
    is_shared = len(window.strides) > 2 and all(map(_repeats, window.strides[:-2], window.extents))
    is_cached = not isinstance(root_of(window.buffer), BlockArgument)
    stride = window.strides[-1 - by_rows].constant
    return Matrix(size_of(pypto.element_type(value)), by_rows, stride, is_shared, is_cached)


def _repeats(stride: Expr, extent: Expr) -> bool:
    return stride == 0 or extent == 1


def _destination(op: pypto.MatmulOp, indices: IndexAnalysis) -> Window | None:
    user = op.result.get_user_of_unique_use()
    return write_window(user, indices)[0] if isinstance(user, pypto.AssembleOp) else None


def _neighbours(op: pypto.MatmulOp) -> int:
    loops = _loops_on_the_core(op)
    return sum(isinstance(other, pypto.MatmulOp) for other in loops[-1].walk()) if loops else 0


def shared_loops(op: Operation) -> list[scf.ForOp]:
    """The loops around `op` whose trips may go to different cores."""
    return [loop for loop in _loops_on_the_core(op) if INDEPENDENT in loop.attributes]


def _loops_on_the_core(op: Operation) -> list[scf.ForOp]:
    device = enclosing_device(op)
    return [loop for loop in loops_around(op) if device is None or device.is_ancestor(loop)]


def count(extent: int, size: int) -> int:
    """How many pieces of `size` cover `extent`."""
    return math.ceil(extent / size)
