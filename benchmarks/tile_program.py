"""How the time to build, compile and run a tile Program grows with its ops. Linear growth is 10x; the target is 12x."""

from __future__ import annotations

import gc
import statistics
import sys
import time
from collections.abc import Callable

import numpy as np
from measuring import verdict

from pypto import ComputeOp, DmaOp, Program, Runtime, SyncOp

SIDE = 16
TILE_BYTES = SIDE * SIDE * 4
SMALL, LARGE, TARGET = 1_000, 10_000, 12
REPEATS = 3


def ping_pong(program: Program, steps: int) -> None:
    """Two sets of tiles take turns, and the compiler adds all the sync."""
    sets = [[program.new_tile((SIDE, SIDE)) for _ in range(3)] for _ in range(2)]
    for step in range(steps):
        a, b, c = sets[step % 2]
        program.add_op(DmaOp.load(dst=a, src="x", offset=step * TILE_BYTES))
        program.add_op(DmaOp.load(dst=b, src="y", offset=step * TILE_BYTES))
        program.add_op(ComputeOp.mul(dst=c, src1=a, src2=b))
        program.add_op(ComputeOp.relu(dst=c, src=c))
        program.add_op(DmaOp.store(dst="z", src=c, offset=step * TILE_BYTES))


def fresh_tiles(program: Program, steps: int) -> None:
    """Each step declares its own tiles and releases them."""
    for step in range(steps):
        a, b = program.new_tile((SIDE, SIDE)), program.new_tile((SIDE, SIDE))
        program.add_op(DmaOp.load(dst=a, src="x", offset=step * TILE_BYTES))
        program.add_op(DmaOp.load(dst=b, src="y", offset=step * TILE_BYTES))
        program.add_op(SyncOp.barrier())
        program.add_op(ComputeOp.mul(dst=a, src1=a, src2=b))
        program.add_op(DmaOp.store(dst="z", src=a, offset=step * TILE_BYTES))
        program.release_tile(a)
        program.release_tile(b)


def staged_products(program: Program, steps: int) -> None:
    """Products of UB tiles, which travel between the vector core and the cube core."""
    a, b, c = (program.new_tile((SIDE, SIDE)) for _ in range(3))
    for step in range(steps):
        program.add_op(DmaOp.load(dst=a, src="x", offset=step * TILE_BYTES))
        program.add_op(DmaOp.load(dst=b, src="y", offset=step * TILE_BYTES))
        program.add_op(ComputeOp.matmul(dst=c, src1=a, src2=b))
        program.add_op(ComputeOp.relu(dst=c, src=c))
        program.add_op(DmaOp.store(dst="z", src=c, offset=step * TILE_BYTES))


CASES = {
    ping_pong: lambda x, y: np.maximum(x * y, 0),
    fresh_tiles: lambda x, y: x * y,
    staged_products: lambda x, y: np.maximum(x @ y, 0),
}


def seconds(build: Callable[[Program, int], None], ops: int) -> float:
    """Processor time, from the first op to the result."""
    steps = ops // 5
    x, y, z = np.random.default_rng(0).standard_normal((3, steps, SIDE, SIDE), np.float32)
    gc.collect()
    start = time.process_time()
    program, runtime = Program(), Runtime()
    build(program, steps)
    runtime.load_kernel(program.compile_to_kernel())
    runtime.set_input("x", x)
    runtime.set_input("y", y)
    runtime.set_output("z", z)
    runtime.run()
    elapsed = time.process_time() - start
    assert len(program.get_ops()) == ops
    np.testing.assert_allclose(z, CASES[build](x, y), rtol=1e-4, atol=1e-4)
    return elapsed


def median_of_small(build: Callable[[Program, int], None]) -> float:
    return statistics.median(seconds(build, SMALL) for _ in range(REPEATS))


def main() -> int:
    all_met = True
    print(f"{'program':<18}{f'{SMALL} ops':>12}{f'{LARGE} ops':>12}{'ratio':>8}  target")
    for build in CASES:
        before, large, after = median_of_small(build), seconds(build, LARGE), median_of_small(build)
        small = (before + after) / 2
        met = large <= TARGET * small
        all_met &= met
        print(f"{build.__name__:<18}{small:>10.2f} s{large:>10.2f} s{large / small:>7.1f}x  {TARGET}x: {verdict(met)}")
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
