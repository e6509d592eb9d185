"""The unit flag, and operands that lie in GM in NZ order."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tile_kernels import Kernel, faulty, numbers

from pypto.errors import CompileError, HazardError


def two_sums(products=("partial", "final"), store="final"):
    """Two sums of two products each through one accumulator, with no flags between the cube and the store pipe."""
    k, a, b = Kernel(), numbers((20, 32), np.float16), numbers((32, 32), np.float16)
    factors, acc = k.factors(a, b, [(32, 32)] * 2), k.tile((32, 32), np.float32, "acc", valid=(20, 32))
    k.synced, results = False, []
    for _ in range(2):
        for mnemonic, ins, phase in zip(("tmatmul", "tmatmul.acc"), ([], [acc]), products, strict=True):
            k.op(mnemonic, [*ins, *factors], acc, f"accPhase = #pto<acc_phase {phase}>")
            k.add("pto.barrier <PIPE_M>")
        results.append(k.store(acc, attributes=f"stPhase = #pto<st_phase {store}>"))
    k.run()
    assert_array_equal(results, [2 * a.astype(float) @ b] * 2)


@faulty(HazardError, "race on bytes .* of acc", "PIPE_FIX")
def test_the_store_needs_a_phase(fault):
    two_sums(store="unspecified" if fault else "final")


@faulty(HazardError, "race on bytes .* of acc")
def test_the_first_product_needs_a_phase(fault):
    two_sums(("unspecified" if fault else "partial", "final"))


@faulty(HazardError, "pto.tstore waits forever", "accPhase final")
def test_a_sum_must_end(fault):
    two_sums(("partial", "partial" if fault else "final"))


@faulty(HazardError, "pto.tmatmul waits forever", "stPhase final")
def test_a_store_must_free_the_accumulator(fault):
    two_sums(store="partial" if fault else "final")


@faulty(HazardError, "race on bytes .* of argument", "PIPE_MTE2")
def test_a_store_follows_what_its_product_waited_for(fault):
    """So it may overwrite a factor in GM, but not what was loaded later."""
    k, a = Kernel(synced=False), numbers((32, 32), np.float32)
    window = k.window(k.argument(a), a.shape)
    panel = k.op("tload", [window], k.tile(a.shape, a.dtype, "mat"))
    k.flag("MTE2", "MTE1")
    factors = [k.op("tmov", [panel], k.tile(a.shape, a.dtype, side)) for side in ("left", "right")]
    k.flag("MTE1", "M")
    sums = k.op("tmatmul", factors, k.tile(a.shape, a.dtype, "acc"), "accPhase = #pto<acc_phase final>")
    if fault:
        k.op("tload", [window], k.tile(a.shape, a.dtype, "mat"))
    k.op("tstore", [sums], window, "stPhase = #pto<st_phase final>")
    square = a @ a
    k.run()
    assert_array_equal(a, square)


def load_boxes(k, matrix, first, count, valid):
    (rows, cols), wide = matrix.shape, 32 // matrix.itemsize
    pointer = k.argument(matrix.reshape(rows // 16, 16, cols // wide, wide).transpose(2, 0, 1, 3).copy())
    window = k.window(pointer, (*count, 16, wide), (rows * wide, 16 * wide, wide, 1), (*first, 0, 0))
    k.lines = [
        line.replace("] :", "] {layout = #pto.layout<nz>} :") if "make_tensor_view" in line else line
        for line in k.lines
    ]
    return k.op("tload", [window], k.tile((32, 64), matrix.dtype, "mat", valid=valid))


@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.float32])
def test_a_window_in_nz_order(dtype):
    k, matrix, wide = Kernel(), numbers((64, 128), dtype), 32 // np.dtype(dtype).itemsize
    part = k.store(load_boxes(k, matrix, (1, 2), (64 // wide, 2), (32, 64)))
    k.run()
    assert_array_equal(part, matrix[32:, wide : wide + 64])


@faulty(CompileError, "NZ order")
def test_a_window_in_nz_order_must_fill_the_valid_region(fault):
    k = Kernel()
    load_boxes(k, numbers((64, 128), np.float16), (0, 0), (4, 2), (16 if fault else 32, 64))
    k.run()
