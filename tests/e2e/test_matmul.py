"""Matrix products under every kind of schedule. The factors have few bits, so each sum is exact."""

import random
import re

import ml_dtypes
import numpy as np
import pytest
from cpp_support import compile_cpp, needs_compiler, run_cpp
from jit_support import BF16, F16, F32, I8, I32, blank, kernel_of
from numpy.testing import assert_array_equal

import pypto
from pypto import MatmulSchedule
from pypto.interpreter.tensor import evaluate
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.fold_matmul import FoldMatmulPass
from pypto.lowering.matmul import candidate_schedules

KIB = 1024
FEW_CORES = pypto.Target.get("a2a3").replace(cube_cores=3, vector_cores=6)
TINY = FEW_CORES.replace(mat_bytes=16 * KIB, left_bytes=2 * KIB, right_bytes=2 * KIB, acc_bytes=4 * KIB, bias_bytes=128)
TYPES = [(np.float16, F32), (np.float16, F16), (ml_dtypes.bfloat16, BF16), (np.float32, F32), (np.int8, I32)]
NUMPY = {F32: np.float32, F16: np.float16, BF16: ml_dtypes.bfloat16, I32: np.int32, I8: np.int8}
OPTIONS = [
    "tile_search",
    "l1_panels",
    "swizzle",
    "resident",
    "unit_flag",
    "rotate_k",
    "split_k",
    "fold_epilogues",
    "merge_batches",
]
RELU = pypto.ReLuType.RELU


def small(*shape, dtype=np.float16, seed=0):
    return np.random.default_rng([seed, *shape]).integers(-3, 4, shape).astype(dtype)


def exact(a, b):
    return a.astype(float) @ b.astype(float)


def run(function, inputs, expected, annotation=pypto.Tensor(), **settings):  # noqa: B008
    """Compiles `function` of the inputs, checks its result, and gives the kernel and its arguments."""

    @pypto.jit
    def kernel(out: annotation, *tensors: annotation):
        out[:] = function(*tensors)

    arguments = [blank(*expected.shape, dtype=expected.dtype), *inputs]
    compiled = pypto.compile(kernel, *arguments, **settings)
    compiled(*arguments)
    assert_array_equal(arguments[0], expected)
    return compiled, arguments


def uses_vector_cores(compiled):
    return "loc=vec" in compiled.ir("pto")


def random_schedule(rng, unit):
    step = unit * rng.choice([1, 2])
    choices = {
        "block": (unit * rng.randint(1, 3), unit * rng.randint(1, 3), step * rng.randint(1, 4)),
        "step": step,
        "swizzle": (rng.randint(1, 4), rng.randint(0, 1)),
        "split_k": rng.choice([1, 1, 2, 5]),
        "resident": (rng.randint(1, 3), rng.randint(1, 3)),
        "rotate_k": rng.random() < 0.5,
        "unit_flag": rng.random() < 0.5,
    }
    return MatmulSchedule(**{name: value for name, value in choices.items() if rng.random() < 0.7})


def check_random_product(seed):
    rng = random.Random(seed)
    (dtype, result), target = rng.choice(TYPES), rng.choice(["a2a3", "a5", FEW_CORES, TINY])
    m, n, k = (rng.choice([1, 16, 64, rng.randint(2, 150), rng.randint(2, 150)]) for _ in range(3))
    batches = rng.choice([((), ()), ((), ()), ((3,), (3,)), ((3,), ()), ((2, 1), (1, 2)), ((2, 2), (2, 1))])
    a, b = small(*batches[0], m, k, dtype=dtype), small(*batches[1], k, n, dtype=dtype, seed=1)
    a = a if dtype is np.int8 else (a / 8).astype(dtype)
    flips, bias, relu = [rng.random() < 0.5 for _ in "ab"], rng.random() < 0.4, rng.random() < 0.4
    row = small(1, n, dtype=np.int32 if result == I32 else rng.choice([np.float16, np.float32]))
    schedule = None if target is TINY else random_schedule(rng, 32 if dtype is np.int8 else 16)
    options = {name: rng.random() < 0.7 for name in OPTIONS}
    dynamic = rng.random() < 0.3 and not any(batches) and not (schedule and schedule.resident)

    def product(a, b, row):
        extras = {"bias_tensor": row[:1] if bias else None, "relu_type": RELU if relu else None}
        return pypto.matmul(a, b, result, *flips, extend_params=extras, schedule=schedule)

    sums = exact(a, b) + bias * row
    inputs = [np.ascontiguousarray(x.swapaxes(-1, -2)) if flip else x for x, flip in zip((a, b), flips, strict=True)]
    annotation = pypto.Tensor([pypto.DYNAMIC] * 2) if dynamic else pypto.Tensor()
    expected = (np.maximum(sums, 0) if relu else sums).astype(NUMPY[result])
    compiled, _ = run(product, [*inputs, row], expected, annotation, target=target, options=options)
    return compiled


@pytest.mark.parametrize("seed", range(14))
def test_random_products(seed):
    check_random_product(seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(14, 150))
def test_more_random_products_and_their_emitted_code(seed):
    compiled = check_random_product(seed)
    assert "TMATMUL" in compiled.emit("cpp") and "pto.tmatmul" in compiled.emit("pto")


# Folding

A, B, ROW = small(70, 90), small(90, 50, seed=1), small(1, 50, seed=2)
QA, QB, QROW = A.astype(np.int8), B.astype(np.int8), ROW.astype(np.int32)
SUMS = exact(A, B)
FACTORS = (np.arange(50, dtype=np.float32)[None] - 9) / 8
PACKED = FACTORS.view(np.uint32).astype(np.int64)


def quantised(values):
    return np.clip(np.rint(values), -128, 127).astype(np.int8)


def extended(result, **extras):
    return lambda a, b, *rows: pypto.matmul(
        a, b, result, extend_params={key: rows[v] if key.endswith("tensor") else v for key, v in extras.items()}
    )


def wide(a, b):
    return pypto.matmul(a, b, F32)


FOLDED = {
    "bias, ReLU and cast": (
        lambda a, b, row: pypto.cast(pypto.relu(pypto.cast(row, F32) + wide(a, b)), BF16),
        [A, B, ROW],
        np.maximum(SUMS + ROW, 0).astype(ml_dtypes.bfloat16),
    ),
    "bias of one axis": (lambda a, b, row: wide(a, b) + row, [A, B, ROW[0].astype("f")], (SUMS + ROW).astype("f")),
    "ReLU of fractions": (lambda a, b: pypto.relu(wide(a, b)), [A / 8, B], np.maximum(SUMS / 8, 0).astype("f")),
    "maximum after rounding": (lambda a, b: pypto.maximum(a @ b, 0.0), [A, B], np.maximum(SUMS, 0).astype("e")),
    "dequantise": (extended(F16, scale=-0.375, bias_tensor=0), [QA, QB, QROW], ((SUMS + ROW) * -0.375).astype("e")),
    "requantise": (extended(I8, scale=2.5, relu_type=RELU), [QA, QB], quantised(np.maximum(SUMS, 0) * 2.5)),
    "quantise": (extended(I8, scale=1.5), [A, B], quantised(SUMS * 1.5)),
    "scale for each column": (extended(F16, scale_tensor=0), [QA, QB, PACKED], (SUMS * FACTORS).astype("e")),
}
KEPT = {
    "bias after rounding": (lambda a, b, row: a @ b + row, [A * 37, B, ROW], (SUMS * 37).astype("e") + ROW),
    "bias for each row": (lambda a, b, c: wide(a, b) + c, [A, B, A[:, :1].astype("f")], (SUMS + A[:, :1]).astype("f")),
    "bias after ReLU": (
        lambda a, b, row: pypto.relu(wide(a, b)) + row,
        [A, B, ROW.astype("f")],
        (np.maximum(SUMS, 0) + ROW).astype("f"),
    ),
    "two roundings": (
        lambda a, b: pypto.cast(pypto.matmul(a, b, BF16), F16),
        [A * 37, B],
        (SUMS * 37).astype(ml_dtypes.bfloat16).astype("e"),
    ),
    "cast that truncates": (lambda a, b: pypto.cast(wide(a, b) * 0.25, I8), [A, B], (SUMS / 4).astype(np.int8)),
    "ReLU before a negative scale": (
        extended(F16, scale=-2.0, relu_type=RELU),
        [QA, QB],
        (np.maximum(SUMS, 0) * -2).astype("e"),
    ),
    "ReLU before scales of any sign": (
        extended(F16, scale_tensor=0, relu_type=RELU),
        [QA, QB, PACKED],
        (np.maximum(SUMS, 0) * FACTORS).astype("e"),
    ),
    "scale with a long mantissa": (
        lambda a, b: pypto.cast(pypto.cast(pypto.matmul(a, b, I32), F32) * 0.1, F16),
        [QA, QB],
        (SUMS.astype("f") * np.float32(0.1)).astype("e"),
    ),
}


@pytest.mark.parametrize("case", FOLDED)
def test_the_cube_core_does_the_epilogue(case):
    compiled, _ = run(*FOLDED[case])
    assert not uses_vector_cores(compiled)


@pytest.mark.parametrize("case", KEPT)
def test_what_would_change_the_result_is_not_folded(case):
    assert uses_vector_cores(run(*KEPT[case])[0])


@pytest.mark.parametrize("case", ["bias, ReLU and cast", "dequantise", "requantise", "scale for each column"])
def test_an_epilogue_means_the_same_when_evaluated_and_after_a_split(case):
    function, inputs, expected = FOLDED[case]

    def split(*tensors):
        pypto.set_cube_tile_shapes([64, 64], [32, 32], [64, 64], enable_split_k=True)
        return function(*tensors)

    assert uses_vector_cores(run(split, inputs, expected)[0])
    module = kernel_of(function, 1).trace(*inputs)
    FoldMatmulPass().apply(None, module)
    assert_array_equal(evaluate(module, inputs)[0], expected)


def test_a_bias_or_scales_may_be_a_column_of_a_matrix():
    def biased(a, b, columns):
        return wide(a, b) + pypto.cast(pypto.transpose(columns[:, :1], 0, 1), F32)

    def scaled(a, b, columns):
        return pypto.matmul(a, b, F16, extend_params={"scale_tensor": pypto.transpose(columns[:, :1], 0, 1)})

    run(biased, [A, B, np.hstack([ROW.T, -ROW.T])], (SUMS + ROW).astype("f"))
    run(scaled, [QA, QB, np.hstack([PACKED.T, 0 * PACKED.T])], (SUMS * FACTORS).astype("e"))


def test_a_bias_is_folded_in_a_loop_with_a_short_last_trip():
    @pypto.jit
    def kernel(a, b, row, c):
        for i in pypto.loop(0, 70, 32):
            c[i : i + 32] = pypto.abs(wide(a[i : i + 32], b) + pypto.cast(row, F32))

    c = blank(70, 50)
    compiled = pypto.compile(kernel, A, B, ROW, c)
    compiled(A, B, ROW, c)
    assert_array_equal(c, abs(SUMS + ROW))
    assert "pto.tmatmul.bias" in compiled.ir("pto")


def test_each_of_many_tiles_gets_its_own_part_of_the_bias():
    a, b, row = small(173, 2, dtype="f"), small(2, 125, dtype="f"), small(1, 125, dtype="f")
    run(extended(F32, bias_tensor=0), [a, b, row], a @ b + row, target=TINY.replace(bias_bytes=192))


def test_a_product_is_added_to_its_destination_by_the_store():
    @pypto.jit
    def kernel(a, b, c):
        c[:] = c + wide(a, b)

    c = blank(70, 50)
    compiled = pypto.compile(kernel, A, B, c)
    compiled(A, B, c)
    assert_array_equal(c, blank(70, 50) + SUMS)
    assert not uses_vector_cores(compiled)


def summed_in_a_loop(start, stop, step, width, dtype=F32, restarts_at=None):
    def product(a, bt):
        total = pypto.zeros(70, 50, dtype=dtype)
        for k in pypto.loop(start, stop, step):
            part = pypto.matmul(a[:, k : k + width], bt[:, k : k + width], dtype, b_trans=True)
            if restarts_at is not None and k == restarts_at:
                total[:] = part
            else:
                total[:] = total + part
        return pypto.cast(total, F16)

    return product


@pytest.mark.parametrize(
    "loop, depths, merges",
    [
        ((0, 90, 32, 32), range(90), True),
        ((10, 60, 16, 16, F32, 10), range(10, 74), True),
        ((0, 90, 32, 16), [*range(16), *range(32, 48), *range(64, 80)], False),
        ((0, 32, 16, 32), [*range(32), *range(16, 48)], False),
        ((0, 90, 30, 30, F32, 30), range(30, 90), False),
        ((0, 90, 32, 32, F16), range(90), False),
    ],
)
def test_a_loop_over_neighbouring_slices_of_k_is_one_product(loop, depths, merges):
    expected = exact(A[:, list(depths)], B[list(depths)]).astype("e")
    compiled, _ = run(summed_in_a_loop(*loop), [A, B.T.copy()], expected)
    assert uses_vector_cores(compiled) != merges


def test_a_batch_that_shares_its_weights_loads_them_once():
    x, w = small(6, 8, 1, 64), small(64, 48)
    compiled, arguments = run(wide, [x, w], exact(x, w).astype("f"), target=FEW_CORES.replace(cube_cores=1))
    assert compiled.profile(*arguments).gm_bytes == sum(array.nbytes for array in arguments)


# Schedules


def scheduled(**fields):
    return lambda a, b: pypto.matmul(a, b, F32, schedule=MatmulSchedule(**fields))


def requested(m, k, n):
    def product(a, b):
        pypto.set_cube_tile_shapes(m, k, n)
        return wide(a, b)

    return product


@pytest.mark.parametrize(
    "function, lhs_loads, rhs_loads",
    [
        (scheduled(block=(32, 32, 32), resident=(1, 1)), 4, 4),
        (scheduled(block=(32, 32, 32), resident=(1, 4)), 1, 4),
        (scheduled(block=(32, 32, 32), resident=(2, 1)), 4, 2),
        (scheduled(block=(32, 32, 32), resident=(4, 2)), 2, 1),
        (requested([32, 32], [16, 32], [32, 32]), 4, 4),
        (requested([32, 64], [16, 96], [32, 128]), 1, 2),
    ],
)
def test_a_resident_factor_is_loaded_once_for_its_group(function, lhs_loads, rhs_loads):
    a, b = small(128, 96), small(96, 128)
    compiled, arguments = run(function, [a, b], exact(a, b).astype("f"))
    assert compiled.profile(*arguments).gm_bytes == lhs_loads * a.nbytes + rhs_loads * b.nbytes + arguments[0].nbytes
    assert not compiled.remarks


def test_a_factor_too_long_for_l1_can_be_resident_in_slices():
    a, b = small(16, 20000), small(20000, 32)
    with pytest.raises(pypto.CompileError, match="stays in L1 for all of K, and K of 20000 is too long"):
        run(scheduled(block=(16, 16, 512), resident=(1, 2)), [a, b], exact(a, b).astype("f"))
    run(scheduled(block=(16, 16, 512), resident=(1, 2), split_k=4), [a, b], exact(a, b).astype("f"))


@pytest.mark.parametrize("shape", [(1536, 1536, 1536), (64, 256, 7168)])
def test_the_chosen_schedule_is_near_the_best_candidate_in_the_cycle_model(shape):
    (m, n, k), target = shape, pypto.Target.get()
    arguments = [np.zeros((m, k), "e"), np.zeros((k, n), "e")]

    def cycles(**fields):
        return pypto.compile(kernel_of(scheduled(**fields), 1), *arguments).profile(*arguments).cycles

    (op,) = (op for op in kernel_of(wide, 1).trace(*arguments).walk() if op.name == "pypto.matmul")
    others = candidate_schedules(op, IndexAnalysis(), target, target.cube_cores, 4)
    assert cycles() <= 1.08 * min(cycles(**schedule.chosen()) for schedule in others)
    assert cycles() < cycles(block=(128, 256, 256), swizzle=(3, 1), split_k=1, rotate_k=False)


def test_a_request_that_does_not_fit_gets_a_remark():
    a, b = small(100, 80), small(80, 100)
    compiled, _ = run(requested([64, 64], [64, 64], [64, 64]), [a, b], exact(a, b).astype("f"), target=TINY)
    (remark,) = compiled.remarks
    assert re.search(r"test_matmul.py:\d+: the requested cube tile \(m=64, n=64.* using m=32, n=32", remark)


@pytest.mark.parametrize("slices", [1, 3])
def test_k_is_known_only_at_run_time(slices):
    kernel = kernel_of(scheduled(split_k=slices), 1, pypto.Tensor([pypto.DYNAMIC] * 2))
    for k in (0, 5, 700):
        a, b = small(20, k), small(k, 30)
        assert_array_equal(kernel(a, b)[0], exact(a, b))


def launches(m, n, k, **options):
    arguments = [np.zeros((m, k), "e"), np.zeros((k, n), "e")]
    compiled = pypto.compile(kernel_of(wide, 1), *arguments, options={"join_launches": False, **options})
    return compiled.ir("pto").count("pypto.launch")


def test_k_is_split_where_that_repays_the_summing():
    assert launches(64, 64, 1 << 17) == 2
    assert launches(64, 64, 1 << 17, split_k=False) == 1
    assert launches(64, 64, 256) == 1


def test_misaligned_factors_are_copied_where_that_pays():
    target = FEW_CORES.replace(cube_cores=1, vector_cores=2, mat_bytes=32 * KIB, acc_bytes=4 * KIB)
    a, b = small(2, 201, 531), small(2, 199, 531)
    compiled, _ = run(
        lambda a, b: pypto.matmul(a, b, F32, b_trans=True), [a, b], exact(a, b.mT).astype("f"), target=target
    )
    assert compiled.workspace_bytes
    assert launches(4097, 4097, 4097) > launches(4097, 4097, 4097, align_factors=False) == 1
    assert launches(301, 397, 333) == 1


@pytest.mark.parametrize("dtype, result, arch", [(np.int8, I32, "a2a3"), (ml_dtypes.float8_e5m2, F32, "a5")])
def test_bytes_that_lie_across_k_in_both_factors_are_turned(dtype, result, arch):
    target = pypto.Target.get(arch).replace(cube_cores=1, vector_cores=2, mat_bytes=64 * KIB, acc_bytes=16 * KIB)
    at, b = small(1024, 256, dtype=dtype), small(1024, 512, dtype=dtype)
    expected = exact(at.T, b).astype(NUMPY[result])
    compiled, _ = run(lambda at, b: pypto.matmul(at, b, result, a_trans=True), [at, b], expected, target=target)
    assert "pto.ttrans" in compiled.ir("pto")


def test_block_scales_follow_their_slices_and_resident_factors():
    a, b = small(100, 200, dtype=ml_dtypes.float8_e4m3fn), small(200, 130, dtype=ml_dtypes.float8_e4m3fn)
    sa, sb = (2.0 ** small(*shape, dtype=float) for shape in ((100, 8), (8, 130)))
    expected = exact(a.astype(float) * sa.repeat(32, 1)[:, :200], b.astype(float) * sb.repeat(32, 0)[:200])
    scales = [sa.reshape(100, 4, 2), sb.reshape(4, 2, 130).swapaxes(1, 2)]
    inputs = [a, b, *(np.ascontiguousarray(scale).astype(ml_dtypes.float8_e8m0fnu) for scale in scales)]

    def product(a, b, sa, sb):
        pypto.set_cube_tile_shapes([64, 128], [64, 256], [64, 128], enable_split_k=True)
        return pypto.scaled_mm(a, b, F32, sa, sb)

    run(product, inputs, expected.astype("f"), target="a5")


@needs_compiler
@pytest.mark.slow
@pytest.mark.parametrize("case", FOLDED)
def test_an_epilogue_is_valid_cpp(case):
    compile_cpp(run(*FOLDED[case], target=TINY)[0].emit("cpp"), "-fsyntax-only")


@pytest.mark.parametrize("route", ["pto", pytest.param("cpp", marks=[needs_compiler, pytest.mark.slow])])
def test_the_emitted_code_of_a_rich_schedule_gives_the_product(route, tmp_path):
    """PTO text has no unit flag, so it needs other sync."""
    product = scheduled(block=(16, 16, 32), step=16, swizzle=(2, 0), resident=(1, 2), unit_flag=True, rotate_k=True)
    compiled, (out, *_) = run(product, [A, B], SUMS.astype("f"), target=FEW_CORES)
    out[:] = 0
    if route == "pto":
        pypto.driver.compile_module(compiled.emit("pto"), auto_sync=False)(A, B, out, block_dim=3)
    else:
        call = "launch_kernel({a[0], {70, 50}}, {a[1], {70, 90}}, {a[2], {90, 50}});"
        run_cpp(tmp_path, compiled.emit("cpp"), call, out, A, B)
    assert_array_equal(out, SUMS)


@pytest.mark.parametrize(
    "fields, error, message",
    [
        ({"block": (100, 128, 64)}, pypto.CompileError, "multiples of 16, so 100 could be 112"),
        ({"block": (64, 64, 96), "step": 64}, pypto.CompileError, "96 is not a whole number of steps of 64"),
        (
            {"block": (256, 256, 64)},
            pypto.CapacityError,
            r"262,144 bytes of L0C.*\n.*\n?.*block=\(128, 256, \d+\).* would fit",
        ),
        ({"block": (128, 256, 256), "step": 256}, pypto.CapacityError, "131,072 bytes of L0B"),
        ({"block": (128, 128, 64), "resident": (1, 2)}, pypto.CapacityError, "bytes of L1"),
        ({"block": (64, 64)}, pypto.PyptoError, r"block is \(m, n, k\)"),
        ({"swizzle": (3, 2)}, pypto.PyptoError, "swizzle axis is from 0 to 1, not 2"),
        ({"split_k": True}, pypto.PyptoError, "split_k is an integer"),
    ],
)
def test_a_bad_schedule_is_named_at_its_line(fields, error, message):
    arguments = [np.zeros((512, 4096), "e"), np.zeros((4096, 512), "e")]
    with pytest.raises(error, match=rf"(?s)test_matmul.py:\d+.*{message}"):
        pypto.compile(kernel_of(scheduled(**fields), 1), *arguments)
