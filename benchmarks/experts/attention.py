"""F1, pto-isa's flash attention: one head, no mask, 128 query rows for each cube core and its two vector cores.

Each tile of 256 keys goes through four stages: QK and PV on the cube core, softmax and update on the vector cores.
Scores, probabilities and partial outputs pass through queues of eight slots in GM. QK and softmax run four tiles ahead
of PV and update, so that neither kind of core waits for the other.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from .expert import Array, Expert
from .writer import Flag, Number, Slot, Value, Writer

ROWS, KEYS = 128, 256
"""The query rows of one group of cores, and the keys of one tile."""
CUBE_KEYS = 128
"""How many keys one product takes."""
VECTOR_ROWS, SLICE_ROWS = 64, 32
"""The rows of one vector core, and how many of them the softmax takes at a time."""
AHEAD, QUEUE_SLOTS = 4, 8
KIB = 1024


def f1(s0: int, s1: int, d: int = 128) -> Expert:
    """`out = softmax(q @ k.T / sqrt(d)) @ v` in f16, for `s0` queries and `s1` keys. The queues come after `out`."""
    if s0 % ROWS or s1 % KEYS or d % 16 or not 0 < d <= 128:
        raise ValueError(f"F1 takes whole tiles of {ROWS} queries and {KEYS} keys, and d in steps of 16 up to 128")
    queued = s0 * QUEUE_SLOTS
    arrays = (
        *(Array(name, (rows, d), "f16") for name, rows in (("q", s0), ("k", s1), ("v", s1), ("out", s0))),
        Array("scores", (queued, KEYS), "f32"),
        Array("probabilities", (queued, KEYS), "f16"),
        Array("partials", (queued, d), "f32"),
    )
    return Expert(_CubeWriter(arrays).text() + _VectorWriter(arrays).text(), arrays, s0 // ROWS)


class _Queue(NamedTuple):
    """Slots in GM. One semaphore counts the filled ones, and the next the ones that are free again."""

    w: Writer
    view: Value
    semaphore: int
    tiles: int

    def window(self, tile: Number, corner: tuple[Number, Number], shape: tuple[int, int]) -> Value:
        slot = self.w.core() * QUEUE_SLOTS + tile % QUEUE_SLOTS
        return self.w.window(self.view, (slot * ROWS + corner[0], corner[1]), shape)

    @contextmanager
    def filling(self, tile: Number, pipe: str) -> Iterator[None]:
        for _ in self.w.if_less(QUEUE_SLOTS - 1, tile):
            self.w.await_signal(pipe, self.semaphore + 1)
        yield
        self.w.signal(pipe, self.semaphore)

    @contextmanager
    def emptying(self, tile: Number) -> Iterator[None]:
        self.w.await_signal("MTE2", self.semaphore)
        yield
        for _ in self.w.if_less(tile, self.tiles - QUEUE_SLOTS):
            self.w.signal("MTE2", self.semaphore + 1)


class _CoreWriter:
    def __init__(self, arrays: Sequence[Array]):
        self.w = w = Writer()
        self.arrays, (self.s1, self.d) = arrays, arrays[1].shape
        self.tiles = self.s1 // KEYS
        self.q, _, self.v, self.out, *queues = (w.view(x.pointer, x.shape, (x.shape[1], 1)) for x in arrays)
        self.scores, self.probabilities, self.partials = (
            _Queue(w, view, 2 * number, self.tiles) for number, view in enumerate(queues)
        )
        self.first_row = w.core() * ROWS

    def pipeline(self, early: Callable[[Number], None], late: Callable[[Number], None], period: int) -> None:
        """Run `early` `AHEAD` tiles ahead of `late`. After `period` tiles of both, every slot is back in its turn."""
        overlapped = max(self.tiles - AHEAD, 0)
        for tile in range(min(AHEAD, self.tiles)):
            early(tile)
        for tile in itertools.chain(range(min(overlapped, 1)), self.w.unrolled("tile", 1, max(overlapped, 1), period)):
            early(tile + AHEAD)
            late(tile)
        for tile in range(overlapped, self.tiles):
            late(tile)

    def load(self, slot: Slot, tile: Value, window: Value) -> None:
        self.w.wait(slot.free)
        self.w.op("tload", tile, window)
        self.w.set(slot.filled)

    def store(self, slot: Slot, tile: Value, window: Value) -> None:
        self.w.wait(slot.filled)
        self.w.op("tstore", window, tile)
        self.w.set(slot.free)


class _CubeWriter(_CoreWriter):
    def __init__(self, arrays: Sequence[Array]):
        super().__init__(arrays)
        self.k_transposed = self.w.view(arrays[1].pointer, (self.d, self.s1), (1, self.d), "dn")
        l1 = Slot.ring("MTE2", "MTE1", 0, 32 * KIB, 7)
        l0, acc = Slot.ring("MTE1", "M", 0, 32 * KIB, 2), Slot.ring("M", "FIX", 0, 64 * KIB, 2)
        self.q_slot, self.free = l1.pop(), [slot.free for slot in l1 + l0 + acc]
        self.k_slots, self.p_slots, self.v_slots = (itertools.cycle(l1[first : first + 2]) for first in (0, 2, 4))
        self.l0_slots, self.acc_slots = itertools.cycle(l0), itertools.cycle(acc)
        self.queries = self.w.tile("mat", self.q_slot.address, "f16", (ROWS, self.d))

    def text(self) -> str:
        w = self.w
        w.set(*self.free)
        w.op("tload", self.queries, w.window(self.q, (self.first_row, 0), (ROWS, self.d)))
        w.set(self.q_slot.filled)
        w.wait(self.q_slot.filled)
        self.pipeline(self.qk, self.pv, period=2)
        w.wait(*self.free)
        return w.function("f1_cube", [array.pointer for array in self.arrays], "cube")

    def qk(self, tile: Number) -> None:
        w, shape = self.w, (self.d, CUBE_KEYS)
        with self.scores.filling(tile, "FIX"):
            for start in range(0, KEYS, CUBE_KEYS):
                slot, acc = next(self.k_slots), next(self.acc_slots)
                keys = w.tile("transposed mat", slot.address, "f16", shape)
                self.load(slot, keys, w.window(self.k_transposed, (0, tile * KEYS + start), shape))
                sums = self.multiply((None, self.queries), (slot, keys), acc, (ROWS, self.d, CUBE_KEYS), first=True)
                w.set(acc.filled)
                self.store(acc, sums, self.scores.window(tile, (0, start), (ROWS, CUBE_KEYS)))

    def pv(self, tile: Number) -> None:
        w, acc = self.w, next(self.acc_slots)
        with self.probabilities.emptying(tile):
            for start in range(0, KEYS, CUBE_KEYS):
                p_slot, v_slot = next(self.p_slots), next(self.v_slots)
                p = w.tile("mat", p_slot.address, "f16", (ROWS, CUBE_KEYS))
                v = w.tile("mat", v_slot.address, "f16", (CUBE_KEYS, self.d))
                self.load(p_slot, p, self.probabilities.window(tile, (0, start), (ROWS, CUBE_KEYS)))
                self.load(v_slot, v, w.window(self.v, (tile * KEYS + start, 0), (CUBE_KEYS, self.d)))
                sums = self.multiply((p_slot, p), (v_slot, v), acc, (ROWS, CUBE_KEYS, self.d), first=start == 0)
        w.set(acc.filled)
        with self.partials.filling(tile, "FIX"):
            self.store(acc, sums, self.partials.window(tile, (0, 0), (ROWS, self.d)))

    def multiply(
        self, a: tuple[Slot | None, Value], b: tuple[Slot, Value], acc: Slot, shape: tuple[int, int, int], first: bool
    ) -> Value:
        """Each factor is a tile in L1, with its slot unless it stays there."""
        w, l0, (m, k, n) = self.w, next(self.l0_slots), shape
        factors = w.tile("left", l0.address, "f16", (m, k)), w.tile("right", l0.address, "f16", (k, n))
        sums = w.tile("acc", acc.address, "f32", (m, n))
        w.wait(l0.free)
        for (slot, source), factor in zip((a, b), factors, strict=True):
            w.wait(*[slot.filled] if slot else [])
            w.op("textract", factor, source, 0, 0)
            w.set(*[slot.free] if slot else [])
        w.set(l0.filled)
        w.wait(l0.filled)
        if first:
            w.wait(acc.free)
            w.op("tmatmul", sums, *factors)
        else:
            w.barrier("M")
            w.op("tmatmul.acc", sums, sums, *factors)
        w.set(l0.free)
        return sums


class _VectorWriter(_CoreWriter):
    OUTPUT, SCRATCH, STATISTICS = 128 * KIB, 160 * KIB, 168 * KIB
    MAXIMUM, NEW_MAXIMUM, TOTAL, SUM, RESCALE = range(5)
    """The statistics, which hold a value for each row. From `RESCALE` on there is one for each slot of the queues."""

    def __init__(self, arrays: Sequence[Array]):
        super().__init__(arrays)
        inputs, outputs = Slot.ring("MTE2", "V", 0, 32 * KIB, 3), Slot.ring("V", "MTE3", 96 * KIB, 16 * KIB, 2)
        self.free = [slot.free for slot in inputs + outputs]
        self.inputs, self.outputs = itertools.cycle(inputs), itertools.cycle(outputs)
        self.top = self.w.core("get_subblock_idx") * VECTOR_ROWS
        self.output = self.w.tile("vec", self.OUTPUT, "f32", (VECTOR_ROWS, self.d))
        self.scratch = self.w.tile("vec", self.SCRATCH, "f32", (SLICE_ROWS, 64))

    def text(self) -> str:
        self.w.set(*self.free)
        self.pipeline(self.softmax, self.update, period=1)
        self.finish()
        self.w.wait(*self.free)
        return self.w.function("f1_vector", [array.pointer for array in self.arrays], "vector")

    def statistic(self, which: Number, role: str, top: int = 0, rows: int = VECTOR_ROWS) -> Value:
        """Reductions and broadcasts see it as a "column", and elementwise instructions as a row of "vec"."""
        address = which * (4 * VECTOR_ROWS) + (self.STATISTICS + 4 * top)
        return self.w.tile(role, address, "f32", (rows, 1) if role == "column" else (1, rows))

    def softmax(self, tile: Number) -> None:
        w, shape = self.w, (SLICE_ROWS, KEYS)
        with self.scores.emptying(tile), self.probabilities.filling(tile, "MTE3"):
            for top in range(0, VECTOR_ROWS, SLICE_ROWS):
                source, result = next(self.inputs), next(self.outputs)
                x, p = w.tile("vec", source.address, "f32", shape), w.tile("vec", result.address, "f16", shape)
                self.load(source, x, self.scores.window(tile, (self.top + top, 0), shape))
                self.softmax_slice(tile, top, (source, x), (result, p))
                self.store(result, p, self.probabilities.window(tile, (self.top + top, 0), shape))

    def softmax_slice(self, tile: Number, top: int, scores: tuple[Slot, Value], out: tuple[Slot, Value]) -> None:
        """Work on the statistics stands beside the large instructions, so that it needs few barriers of its own."""
        w, first, (source, x), (result, p) = self.w, tile == 0, scores, out
        names = self.MAXIMUM, self.NEW_MAXIMUM, self.TOTAL, self.SUM, self.RESCALE + tile % QUEUE_SLOTS
        old, new, total, added, rescale = (self.statistic(name, "vec", top, SLICE_ROWS) for name in names)
        # The first tile starts the statistics, and has nothing to rescale.
        maxima = self.statistic(self.MAXIMUM if first else self.NEW_MAXIMUM, "column", top, SLICE_ROWS)
        sums = self.statistic(self.TOTAL if first else self.SUM, "column", top, SLICE_ROWS)
        w.wait(source.filled)
        w.op("tmuls", x, x, w.constant(self.d**-0.5, "f32"))
        w.barrier("V")
        w.op("trowmax", maxima, x, self.scratch)
        w.barrier("V")
        if not first:
            w.op("tmax", new, new, old)
            w.barrier("V")
            w.op("tsub", rescale, old, new)
        w.op("trowexpandsub", x, x, maxima)
        w.barrier("V")
        if not first:
            w.op("texp", rescale, rescale)
            w.op("tmov", old, new)
        w.op("texp", x, x)
        w.barrier("V")
        if not first:
            w.op("tmul", total, total, rescale)
        w.wait(result.free)
        w.op("tcvt", p, x)
        w.set(result.filled)
        w.op("trowsum", sums, x, self.scratch)
        w.set(source.free)
        if not first:
            w.barrier("V")
            w.op("tadd", total, total, added)

    def update(self, tile: Number) -> None:
        w, shape = self.w, (VECTOR_ROWS, self.d)
        window = self.partials.window(tile, (self.top, 0), shape)
        if tile == 0:
            with self.partials.emptying(tile):
                w.op("tload", self.output, window)
            w.set(loaded := Flag("MTE2", "V", 3))
            w.wait(loaded)
            return
        slot = next(self.inputs)
        partial = w.tile("vec", slot.address, "f32", shape)
        with self.partials.emptying(tile):
            self.load(slot, partial, window)
        if isinstance(tile, int) and tile >= self.tiles - AHEAD:
            # No softmax, with its barriers, has come since the last update.
            w.barrier("V")
        w.op("trowexpandmul", self.output, self.output, self.statistic(self.RESCALE + tile % QUEUE_SLOTS, "column"))
        w.barrier("V")
        w.wait(slot.filled)
        w.op("tadd", self.output, self.output, partial)
        w.set(slot.free)

    def finish(self) -> None:
        w, slot, shape = self.w, next(self.outputs), (VECTOR_ROWS, self.d)
        result = w.tile("vec", slot.address, "f16", shape)
        w.barrier("V")
        w.op("trowexpanddiv", self.output, self.output, self.statistic(self.TOTAL, "column"))
        w.barrier("V")
        w.wait(slot.free)
        w.op("tcvt", result, self.output)
        w.set(slot.filled)
        self.store(slot, result, w.window(self.out, (self.first_row + self.top, 0), shape))
