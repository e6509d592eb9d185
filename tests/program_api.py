"""Shorthand for tests of the tile `Program` API."""

import numpy as np

from pypto import DmaOp, Program, Runtime


def random(*shape, dtype=np.float32, seed=0):
    """Small multiples of a quarter, or small integers, so that sums and products are exact."""
    values = np.random.default_rng([seed, *shape]).integers(-8, 9, shape)
    kind = np.dtype(dtype).kind
    return (abs(values) if kind == "u" else values if kind == "i" else values / 4).astype(dtype)


def run(kernel, inputs, outputs):
    runtime = Runtime()
    runtime.load_kernel(kernel.compile_to_kernel() if isinstance(kernel, Program) else kernel)
    for name, array in inputs.items():
        runtime.set_input(name, array)
    for name, array in outputs.items():
        runtime.set_output(name, array)
    runtime.run()


def add(program, *ops):
    for op in ops:
        program.add_op(op)
    return program


def apply(make, like, *arrays, buffers=(), target=None):
    """What the op or ops of `make(dst, *sources)` give for these arrays.

    The program goes by way of its assembly, which must then need no more sync.
    """
    program = Program(target)
    places = [*buffers, *["ub"] * (len(arrays) + 1 - len(buffers))]
    dst, *sources = (
        program.new_tile(array.shape, array.dtype, buffer_type=place)
        for array, place in zip((like, *arrays), places, strict=True)
    )
    inputs = {f"in{number}": array for number, array in enumerate(arrays)}
    add(program, *(DmaOp.load(tile, name) for tile, name in zip(sources, inputs, strict=True)))
    made = make(dst, *sources)
    add(program, *(made if isinstance(made, list) else [made]), DmaOp.store("out", dst))
    out = np.full_like(like, 99)
    run(Program.from_asm(program.compile()).compile_to_kernel(auto_sync=False), inputs, {"out": out})
    return out


def check(make, expected, *arrays, tolerance=0, **options):
    actual = apply(make, np.atleast_1d(expected), *arrays, **options)
    np.testing.assert_allclose(actual.astype(np.float64), np.atleast_1d(expected).astype(np.float64), rtol=tolerance)
