"""More slots, their rotation and their placement each save cycles in the model, and change no value."""

import numpy as np
import pytest

import pypto

ONE_CORE = pypto.Target(vector_cores=1, cube_cores=1)


def integers(*shape, dtype=np.float16):
    return np.random.default_rng(shape).integers(-2, 3, shape).astype(dtype)


def cycles(kernel, inputs, expected, target=ONE_CORE, **options):
    arguments = [*inputs, out := np.zeros(expected.shape, np.float32)]
    compiled = pypto.compile(kernel, *arguments, target=target, options=options)
    compiled(*arguments)
    np.testing.assert_array_equal(out, expected)
    return compiled.profile(*arguments).cycles


def test_small_tiles_get_more_than_two_slots():
    @pypto.jit
    def kernel(x, out):
        pypto.set_vec_tile_shapes(4, 256)
        out[:] = x * x

    x = integers(122, 256, dtype=np.float32)
    assert cycles(kernel, [x], x * x) < 0.7 * cycles(kernel, [x], x * x, depth=2)


@pytest.mark.parametrize("k, is_dynamic", [(384, False), (640, False), (384, True), (128, True)])
def test_the_next_output_tile_is_preloaded_after_an_odd_count_of_panels(k, is_dynamic):
    depth = pypto.DYNAMIC if is_dynamic else k
    schedule = pypto.MatmulSchedule(block=(64, 64, 128), step=64, resident=(1, 1), split_k=1)

    @pypto.jit
    def kernel(
        a: pypto.Tensor([192, depth], pypto.DT_FP16), b: pypto.Tensor([depth, 128], pypto.DT_FP16), out: pypto.Tensor()
    ):
        out[:] = pypto.matmul(a, b, pypto.DT_FP32, schedule=schedule)

    # With room for two panels and one accumulator, the loop over the output tiles is not unrolled.
    a, b, target = integers(192, k), integers(k, 128), ONE_CORE.replace(mat_bytes=64 * 1024, acc_bytes=16 * 1024)
    case = kernel, [a, b], a.astype(np.float32) @ b, target
    assert cycles(*case) < 0.97 * cycles(*case, rotate_slots=False)


def test_a_stage_does_not_load_into_the_bytes_that_the_last_one_still_uses():
    @pypto.jit
    def kernel(x, y, out):
        for i in pypto.loop(0, 128, 16):
            out[i : i + 16] = x[i : i + 16] * 2.0
            out[i + 128 : i + 144] = y[i : i + 16] * 3.0

    x, y = integers(128, 512, dtype=np.float32), integers(129, 512, dtype=np.float32)
    case = kernel, [x, y], np.concatenate([2 * x, 3 * y[:128]])
    assert cycles(*case) < 0.8 * cycles(*case, avoid_stalls=False)
