"""`pypto.matmul` with no tile shape set, against the expert schedules in the same cycle model.

Every time is an estimate of the model, with the cost of launching. An argument such as `skinny` picks sections.
"""

import statistics
import sys
import time
from typing import NamedTuple

import experts
import numpy as np
from experts.expert import DTYPES
from measuring import verdict

import pypto
from pypto import DT_BF16, DT_FP16, DT_FP32, DT_INT32

RESULTS = {"f16": DT_FP16, "bf16": DT_BF16, "f32": DT_FP32, "i32": DT_INT32}
TARGET = pypto.Target.get("a2a3")


class Gemm(NamedTuple):
    m: int
    n: int
    k: int
    element: str = "f16"
    out: str = "f16"
    b: str = "kn"
    a: str = "mk"

    def __str__(self):
        return f"{self.m}x{self.n}x{self.k} {self.element}>{self.out} {self.a},{self.b}"

    def arguments(self):
        shapes = [[getattr(self, axis) for axis in axes] for axes in (self.a, self.b, "mn")]
        return [np.zeros(s, DTYPES[e]) for s, e in zip(shapes, (self.element, self.element, self.out), strict=True)]

    def kernel(self, schedule=None):
        @pypto.jit
        def gemm(a, b, c):
            c[:] = pypto.matmul(a, b, RESULTS[self.out], self.a == "km", self.b == "nk", schedule=schedule)

        return gemm

    def experts(self):
        """Those that serve this shape. G3 comes with each tile and swizzle that was published for such a shape."""
        problem = self[:6]
        if experts.g1_serves(self.m, self.n, self.element):
            yield "G1", experts.g1(*problem)
        yield "G2", experts.g2(*problem)
        yield "G3", experts.g3(*problem)
        if self.m <= 256:
            yield "G3", experts.g3(*problem, swizzle=(4, 1))
        if self.m <= 32 and self.element == "f16":
            yield "G3", experts.g3(*problem, tile=(32, 320, 128))


SUITE = {
    "G1": [Gemm(side, side, side, out="f32", b="nk") for side in (1536, 3072, 4608, 6144, 7680)],
    "square": [Gemm(512, 512, 512), Gemm(1024, 1024, 1024), Gemm(2048, 2048, 2048), Gemm(5504, 1536, 6144, b="nk")],
    "layers": [
        Gemm(2048, 14336, 4096, "bf16", "bf16", "nk"),
        Gemm(4096, 4096, 512),
        Gemm(8192, 1024, 256, out="f32"),
        Gemm(1024, 4096, 1024, "i8", "i32"),
        Gemm(2048, 2048, 2048, "f32", "f32"),
    ],
    "skinny": [
        Gemm(1, 4096, 4096, b="nk"),
        Gemm(20, 6144, 16384),
        Gemm(64, 14336, 4096),
        Gemm(160, 6144, 2048),
        Gemm(16384, 64, 1024),
        Gemm(128, 16384, 2048, "i8", "i32"),
    ],
    "ragged": [Gemm(567, 488, 399), Gemm(2058, 2038, 256), Gemm(1000, 3000, 2000, b="nk"), Gemm(4097, 4097, 4097)],
    "long-K": [Gemm(128, 128, 65536), Gemm(256, 512, 32768, b="nk"), Gemm(16, 256, 7168), Gemm(1024, 1024, 16384)],
}
LARGE = [
    *(
        Gemm(4096, 4096, 4096, element, out, b, a)
        for element, out in (("f16", "f16"), ("bf16", "f32"), ("i8", "i32"))
        for a in ("mk", "km")
        for b in ("kn", "nk")
    ),
    Gemm(8192, 8192, 8192),
    Gemm(8192, 8192, 8192, "i8", "i32", "nk"),
    Gemm(12288, 12288, 12288, "bf16", "bf16"),
]


def profile(gemm):
    """And the CPU time of compiling."""
    arguments, start = gemm.arguments(), time.process_time()
    compiled = pypto.compile(gemm.kernel(), *arguments, target=TARGET)
    seconds = time.process_time() - start
    return compiled.profile(*arguments), seconds


def report(what, value, met, target):
    print(f"{what:<58}{value:>8}   target {target:<16}{verdict(met)}")
    return met


def against_experts(section, compile_times):
    print(f"{section:<42}{'ours, us':>10}{'expert, us':>15}{'ratio':>8}")
    for gemm in SUITE[section]:
        ours, seconds = profile(gemm)
        best, name = min((expert.profile(TARGET).time_us, name) for name, expert in gemm.experts())
        print(f"  {gemm!s:<40}{ours.time_us:>10.1f}{best:>12.1f} {name}{ours.time_us / best:>8.3f}")
        compile_times.append(seconds)
        yield ours.time_us / best


def shares_of_peak():
    print(f"{'peak':<42}{'ours, us':>10}{'of the peak':>15}")
    for gemm in LARGE:
        ours, _ = profile(gemm)
        peak = TARGET.peak_macs(np.dtype(DTYPES[gemm.element]).itemsize) * TARGET.clock_mhz
        share = gemm.m * gemm.n * gemm.k / peak / ours.time_us
        print(f"  {gemm!s:<40}{ours.time_us:>10.1f}{share:>15.1%}")
        yield share


def main(sections):
    if unknown := set(sections) - {*SUITE, "peak"}:
        sys.exit(f"there is no section {unknown.pop()!r}; choose from {', '.join(SUITE)}, peak")
    compile_times, met = [], []
    ratios = {name: list(against_experts(name, compile_times)) for name in SUITE if name in sections}
    shares = list(shares_of_peak()) if "peak" in sections else []
    for name, section in ratios.items():
        print(f"{name:<10}geometric mean {statistics.geometric_mean(section):.2f}, worst {max(section):.3f}")
    if "G1" in ratios:
        worst = max(ratios["G1"])
        met.append(report("worst ratio on G1's shapes", f"{worst:.3f}", worst <= 1, "at most 1"))
    if everything := [ratio for section in ratios.values() for ratio in section]:
        mean = statistics.geometric_mean(everything)
        met.append(report(f"geometric mean of {len(everything)} ratios", f"{mean:.3f}", mean < 1, "below 1"))
        print(f"CPU time to compile: median {statistics.median(compile_times):.2f} s, most {max(compile_times):.2f} s")
    if shares:
        met.append(report("least share of the cube's peak", f"{min(shares):.1%}", min(shares) >= 0.75, "at least 75%"))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or [*SUITE, "peak"]))
