"""Times that others measured on devices, each with the program and the chip that it belongs to.

| Rows | Measured by |
|---|---|
| G1 | hw-native-sys/pto-isa @3186c38, `kernels/manual/a2a3/gemm_performance` |
| G2 | the same, `kernels/manual/a2a3/gemm_ar`, compute only |
| G3 | hicann/catlass @0dfcf9d, `docs/en/1_Practice/11_matmul_optimization.md` |
| F1 | hw-native-sys/pto-isa @3186c38, `demos/torch_jit/flash_atten`; the mean of 50 runs |
"""

from __future__ import annotations

import statistics
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from .attention import f1
from .expert import Expert
from .gemm import Layout, g1, g2, g3


class Row(NamedTuple):
    family: str
    case: str
    program: Callable[[], Expert]
    chip: str
    """As its source names it. G3's source names none; it has 20 cube cores, as the 910B3 does."""
    times_us: tuple[float, ...]
    """One for each host that it was measured from."""
    busy: tuple[float, float, float, float] | None = None
    """The percentage of the time that the pipes M, MTE1, MTE2 and FIX were busy."""

    @property
    def time_us(self) -> float:
        return statistics.mean(self.times_us)


def _g1(side: int, time_us: float, busy: tuple[float, float, float, float]) -> Row:
    return Row("G1", f"{side}x{side}x{side}", partial(g1, side, side, side), "A3", (time_us,), busy)


def _g3(
    shape: tuple[int, int, int], b: Layout, tile: tuple[int, int, int], swizzle: tuple[int, int], time_us: float
) -> Row:
    case = f"{'x'.join(map(str, shape))}, B {b}, tile {'x'.join(map(str, tile))}, swizzle {swizzle[0]},{swizzle[1]}"
    return Row("G3", case, partial(g3, *shape, b=b, cores=20, tile=tile, swizzle=swizzle), "910B3", (time_us,))


def _f1(s0: int, s1: int, on_arm_us: float, on_x86_us: float) -> Row:
    return Row("F1", f"{s0}x{s1}", partial(f1, s0, s1), "910B2", (on_arm_us, on_x86_us))


ROWS = (
    _g1(1536, 38.8, (54.5, 42.2, 72.2, 7.7)),
    _g1(6144, 1506.0, (86.7, 68.1, 95.2, 3.1)),
    _g1(7680, 3168.0, (80.6, 63.0, 98.4, 2.4)),
    Row("G2", "5504x1536x6144", partial(g2, 5504, 1536, 6144), "910B", (368.1,)),
    _g3((20, 6144, 16384), "nz", (128, 256, 256), (3, 1), 181.4),
    _g3((20, 6144, 16384), "kn", (128, 256, 256), (3, 1), 238.8),
    _g3((20, 6144, 16384), "nz", (32, 320, 128), (3, 1), 139.6),
    _g3((20, 6144, 16384), "kn", (32, 320, 128), (3, 1), 252.4),
    _g3((160, 6144, 2048), "nz", (128, 256, 256), (3, 1), 40.6),
    _g3((160, 6144, 2048), "nz", (128, 256, 256), (4, 1), 35.3),
    _f1(128, 1024, 19.20, 16.54),
    _f1(128, 4096, 38.32, 40.94),
    _f1(128, 8192, 68.78, 72.14),
    _f1(256, 1024, 18.60, 16.77),
    _f1(256, 2048, 23.94, 22.96),
    _f1(256, 8192, 71.21, 72.39),
    _f1(512, 2048, 24.79, 25.02),
    _f1(512, 4096, 41.48, 41.21),
    _f1(1024, 1024, 19.44, 18.70),
    _f1(1024, 4096, 43.13, 44.20),
    _f1(1024, 8192, 76.86, 77.65),
    _f1(2048, 2048, 36.06, 35.15),
    _f1(2048, 8192, 107.78, 100.93),
)
