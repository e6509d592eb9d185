"""The published matrix products G1, G2 and G3. They share a pipeline, and differ in tile order and refinements.

K is loaded in panels, into two slots of L1. Each panel is multiplied in steps, through two slots of L0A and L0B, into
one accumulator. Every slot has a flag that says it is filled and one that says it is free, and A and B have flags of
their own, so that neither waits for the other. Slots keep alternating from one output tile to the next.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from . import tile_orders
from .expert import Array, Expert, size_of
from .writer import Flag, Number, Slot, Value, Writer

Layout = Literal["kn", "nk", "nz"]
"""How B lies in GM: as [K, N], as [N, K], or in the boxes that L1 uses. `laid_out` puts it so."""
_BOX_ROWS, _BOX_ROW_BYTES = 16, 32


class Tiling(NamedTuple):
    m: int
    n: int
    panel: int
    """The part of K that a slot of L1 holds."""
    step: int
    """The part of K that a slot of L0 holds."""


DEFAULT_TILINGS = {
    "f16": Tiling(128, 256, 256, 64),
    "bf16": Tiling(128, 256, 256, 64),
    "i8": Tiling(128, 256, 512, 128),
    "f32": Tiling(128, 128, 256, 64),
}


def g1(m: int, n: int, k: int, element: str = "f16", out: str | None = None, b: Layout = "nk") -> Expert:
    """pto-isa's `gemm_performance`: each of 24 cores owns one block of a 4 x 6 split."""
    gemm = _Gemm(m, n, k, element, out or _sum_type(element), b, DEFAULT_TILINGS[element])
    return _GemmWriter(gemm).program("g1", tile_orders.blocks(4, 6), 24)


def g2(m: int, n: int, k: int, element: str = "f16", out: str = "f16", b: Layout = "nk", cores: int = 24) -> Expert:
    """The product of pto-isa's `gemm_ar`: each core takes a contiguous run of tiles."""
    gemm = _Gemm(m, n, k, element, out, b, DEFAULT_TILINGS[element])
    return _GemmWriter(gemm).program("g2", tile_orders.snake(cores), cores)


def g3(
    m: int,
    n: int,
    k: int,
    element: str = "f16",
    out: str | None = None,
    b: Layout = "kn",
    cores: int = 24,
    tile: tuple[int, int, int] | None = None,
    swizzle: tuple[int, int] | None = None,
) -> Expert:
    """CATLASS's optimised matmul: swizzle, preloading, K rotation and the unit flag. `tile` is m, n and k in L1."""
    tiling = Tiling(*tile, tile[2] // 4) if tile else DEFAULT_TILINGS[element]
    gemm = _Gemm(m, n, k, element, out or ("i32" if element == "i8" else element), b, tiling, refined=True)
    cores = min(cores, gemm.grid[0] * gemm.grid[1])
    return _GemmWriter(gemm).program("g3", tile_orders.swizzle(cores, *(swizzle or (3, int(m <= n)))), cores)


def g1_serves(m: int, n: int, element: str = "f16") -> bool:
    """Whether the 4 x 6 split gives every core the same whole tiles. Where it does not, an expert would use G3."""
    tiling = DEFAULT_TILINGS[element]
    return m % (4 * tiling.m) == 0 and n % (6 * tiling.n) == 0


def laid_out(b: Any, layout: Layout) -> Any:
    """A matrix of K by N as the programs take it. Boxes at the edges are filled up with zeros."""
    if layout != "nz":
        return np.ascontiguousarray(b.T if layout == "nk" else b)
    across, down, high, wide = _boxes(*b.shape, b.itemsize)
    padded = np.pad(b, ((0, down * high - b.shape[0]), (0, across * wide - b.shape[1])))
    return np.ascontiguousarray(padded.reshape(down, high, across, wide).transpose(2, 0, 1, 3))


def _boxes(rows: int, cols: int, width: int) -> tuple[int, int, int, int]:
    """The shape of a matrix in NZ order."""
    wide = _BOX_ROW_BYTES // width
    return -(-cols // wide), -(-rows // _BOX_ROWS), _BOX_ROWS, wide


def _sum_type(element: str) -> str:
    return "i32" if element == "i8" else "f32"


@dataclass(frozen=True)
class _Gemm:
    m: int
    n: int
    k: int
    element: str
    out: str
    b: Layout
    tiling: Tiling
    refined: bool = False
    """Whether it has G3's preloading, K rotation and unit flag."""

    @property
    def grid(self) -> tuple[int, int]:
        return -(-self.m // self.tiling.m), -(-self.n // self.tiling.n)

    @property
    def panels(self) -> int:
        return -(-self.k // self.tiling.panel)

    @property
    def steps(self) -> int:
        return -(-self.k // self.tiling.step)

    def depth(self, panel: Number) -> int:
        """Only the last panel may be short, and its number is always static."""
        return self.k - panel * self.tiling.panel if panel == self.panels - 1 else self.tiling.panel


class _Output(NamedTuple):
    """One tile of C."""

    row: Number
    col: Number
    rows: Number
    cols: Number


def _ping_pong(producer: str, consumer: str, a_bytes: int, b_bytes: int, b_address: int) -> list[tuple[Slot, Slot]]:
    """Two pairs of slots, each for A and B."""
    a, b = Slot.ring(producer, consumer, 0, a_bytes, 2), Slot.ring(producer, consumer, b_address, b_bytes, 2, 2)
    return list(zip(a, b, strict=True))


_SUMMED, _STORED = Flag("M", "FIX"), Flag("FIX", "M")


class _GemmWriter:
    def __init__(self, gemm: _Gemm):
        self.gemm, self.w = gemm, Writer()
        m, n, k, tiling, width = gemm.m, gemm.n, gemm.k, gemm.tiling, size_of(gemm.element)
        self.arrays = a, b, c = (
            Array("a", (m, k), gemm.element),
            Array("b", {"kn": (k, n), "nk": (n, k), "nz": _boxes(k, n, width)}[gemm.b], gemm.element),
            Array("c", (m, n), gemm.out),
        )
        self.a, self.c = self.w.view(a.pointer, (m, k), (k, 1)), self.w.view(c.pointer, (m, n), (n, 1))
        if gemm.b == "nz":
            _, down, high, wide = b.shape
            self.b = self.w.view(b.pointer, b.shape, (down * high * wide, high * wide, wide, 1), "nz")
        else:
            self.b = self.w.view(b.pointer, (k, n), *(((1, k), "dn") if gemm.b == "nk" else ((n, 1), "nd")))
        a_panel, b_panel = tiling.m * tiling.panel * width, tiling.n * tiling.panel * width
        l1 = _ping_pong("MTE2", "MTE1", a_panel, b_panel, b_address=2 * a_panel)
        l0 = _ping_pong("MTE1", "M", tiling.m * tiling.step * width, tiling.n * tiling.step * width, b_address=0)
        self.free = [slot.free for pair in l1 + l0 for slot in pair] + [_STORED] * (not gemm.refined)
        self.to_load, self.to_multiply, self.l0 = itertools.cycle(l1), itertools.cycle(l1), itertools.cycle(l0)
        self.core = self.w.core()

    def program(self, name: str, order: tile_orders.Order, cores: int) -> Expert:
        w, gemm = self.w, self.gemm
        share = order(w, self.core, *gemm.grid)
        w.set(*self.free)
        if gemm.refined:
            self.load(self.output(*share.tile(0)), 0)
        # After two tiles, every slot is back in its turn.
        for number in w.unrolled("tile", 0, share.count, 2 if gemm.panels % 2 or gemm.steps % 2 else 1):
            output = self.output(*share.tile(number))
            for panel in self.panels():
                if not gemm.refined:
                    self.load(output, panel)
                elif panel != gemm.panels - 1:
                    self.load(output, panel + 1)
                else:
                    for _ in w.if_less(number + 1, share.count):
                        self.load(self.output(*share.tile(number + 1)), 0)
                self.multiply(output, panel)
            self.store(output)
        w.wait(*self.free)
        pointers = [array.pointer for array in self.arrays]
        return Expert(w.function(name, pointers, "cube"), self.arrays, cores)

    def panels(self) -> Iterator[Number]:
        """The first panel starts the sums and the last may be short, so those, and what preloads them, are peeled."""
        count = self.gemm.panels
        middle_end = max(count - 1 - self.gemm.refined, 1)
        yield 0
        yield from self.w.unrolled("panel", 1, middle_end, 2)
        yield from range(middle_end, count)

    def output(self, row: Number, col: Number) -> _Output:
        gemm, (m, n, _, _) = self.gemm, self.gemm.tiling

        def extent(start: Number, size: int, total: int) -> Number:
            return min(size, total) if total % size == 0 or total < size else self.w.min(total - start, size)

        return _Output(row * m, col * n, extent(row * m, m, gemm.m), extent(col * n, n, gemm.n))

    def in_l1(self, slots: tuple[Slot, Slot], output: _Output, depth: int) -> tuple[Value, Value]:
        gemm, (m, n, panel, _) = self.gemm, self.gemm.tiling
        b_role = "transposed mat" if gemm.b == "nk" else "mat"
        b_valid: tuple[Number, Number] = depth, output.cols
        if gemm.b == "nz":
            across, down, high, wide = self.b_boxes(output, depth)
            b_valid = down * high, across * wide
        return (
            self.w.tile("mat", slots[0].address, gemm.element, (m, panel), (output.rows, depth)),
            self.w.tile(b_role, slots[1].address, gemm.element, (panel, n), b_valid),
        )

    def b_boxes(self, output: _Output, depth: int) -> tuple[Number, int, int, int]:
        """The shape of a panel of B in NZ order."""
        *_, high, wide = self.arrays[1].shape
        return (output.cols + (wide - 1)) // wide, -(-depth // high), high, wide

    def b_window(self, output: _Output, start: Number, depth: int) -> Value:
        if self.gemm.b != "nz":
            return self.w.window(self.b, (start, output.col), (depth, output.cols))
        *_, high, wide = sizes = self.b_boxes(output, depth)
        return self.w.window(self.b, (output.col // wide, start // high, 0, 0), sizes)

    def sums(self, output: _Output) -> Value:
        return self.w.tile("acc", 0, _sum_type(self.gemm.element), self.gemm.tiling[:2], (output.rows, output.cols))

    def load(self, output: _Output, panel: Number) -> None:
        w, gemm, slots, depth = self.w, self.gemm, next(self.to_load), self.gemm.depth(panel)
        if gemm.refined and depth == gemm.tiling.panel:
            # Each core starts at another of the whole panels, so that the cores do not read one address together.
            panel = (self.core + panel) % (gemm.k // depth)
        start = panel * gemm.tiling.panel
        windows = w.window(self.a, (output.row, start), (output.rows, depth)), self.b_window(output, start, depth)
        for slot, tile, window in zip(slots, self.in_l1(slots, output, depth), windows, strict=True):
            w.wait(slot.free)
            w.op("tload", tile, window)
            w.set(slot.filled)

    def multiply(self, output: _Output, panel: Number) -> None:
        w, gemm, (m, n, _, step) = self.w, self.gemm, self.gemm.tiling
        slots, depth, sums = next(self.to_multiply), gemm.depth(panel), self.sums(output)
        for start in range(0, depth, step):
            l0, size = next(self.l0), min(step, depth - start)
            factors = (
                w.tile("left", l0[0].address, gemm.element, (m, step), (output.rows, size)),
                w.tile("right", l0[1].address, gemm.element, (step, n), (size, output.cols)),
            )
            sources, corners = self.in_l1(slots, output, depth), ((0, start), (start, 0))
            for outer, inner, factor, source, corner in zip(slots, l0, factors, sources, corners, strict=True):
                w.wait(*[outer.filled] * (start == 0), inner.free)
                w.op("textract", factor, source, *corner)
                w.set(*[outer.free] * (start + size == depth))
            w.set(l0[1].filled)
            w.wait(l0[1].filled)
            first, last = panel == 0 and start == 0, panel == gemm.panels - 1 and start + size == depth
            if first and not gemm.refined:
                w.wait(_STORED)
            else:
                w.barrier("M")
            phase = f"accPhase = #pto<acc_phase {'final' if last else 'partial'}>" * gemm.refined
            w.op("tmatmul" if first else "tmatmul.acc", sums, *[sums] * (not first), *factors, attributes=phase)
            w.set(l0[0].free, l0[1].free)

    def store(self, output: _Output) -> None:
        w, window = self.w, self.w.window(self.c, (output.row, output.col), (output.rows, output.cols))
        if self.gemm.refined:
            w.op("tstore", window, self.sums(output), attributes="stPhase = #pto<st_phase final>")
            return
        w.set(_SUMMED)
        w.wait(_SUMMED)
        w.op("tstore", window, self.sums(output))
        w.set(_STORED)
