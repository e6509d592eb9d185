"""Kernels with both matmuls and vector work: their values, their launches, and how far the cores overlap."""

from functools import cache
from itertools import pairwise

import attention
import experts
import numpy as np
import pytest
from jit_support import ANY, F16, F32, ints, randn
from lowering_cases import Catalogue, softmax_of

import pypto

TWO_GROUPS = pypto.Target(cube_cores=2, vector_cores=4)
case = Catalogue(tolerance=2e-3)


def halves(*shape, seed=0):
    return (randn(*shape, seed=seed) / 4).astype(np.float16)


def attention_of(q, k, v):
    return softmax_of(q @ k.T, -1) @ v


@case(attention_of, halves(70, 32), halves(300, 32), halves(300, 32, seed=1))
def online_softmax(q, k, v, out):
    for row in pypto.loop(0, 70, 32):
        peak, mass, total = pypto.full([32, 1], -1e30, F32), pypto.zeros([32, 1], F32), pypto.zeros([32, 32], F32)
        for key in pypto.loop(0, 300, 64):
            scores = pypto.matmul(q[row : row + 32], k[key : key + 64], F32, b_trans=True)
            higher = pypto.maximum(peak, pypto.amax(scores, -1, True))
            weights, kept = pypto.exp(scores - higher), pypto.exp(peak - higher)
            mass = mass * kept + pypto.sum(weights, -1, True)
            total = total * kept + pypto.matmul(pypto.cast(weights, F16), v[key : key + 64], F32)
            peak = higher
        out[row : row + 32] = total / mass


@case(attention_of, halves(40, 32), halves(200, 32), halves(200, 32, seed=1))
def online_softmax_with_branches(q, k, v, out):
    for block in pypto.loop(2):
        peak, mass, total = (pypto.tensor([32, width], F32) for width in (1, 1, 32))
        for step in pypto.loop(4):
            keys, values = (pypto.view(x, [64, 32], [step * 64, 0]) for x in (k, v))
            scores = pypto.matmul(pypto.view(q, [32, 32], [block * 32, 0]), keys, F32, b_trans=True)
            top = pypto.amax(scores, -1, True)
            if pypto.is_loop_begin(step):
                weights = pypto.exp(scores - top)
                total[:] = pypto.matmul(pypto.cast(weights, F16), values, F32)
                mass[:], peak[:] = pypto.sum(weights, -1, True), top
            else:
                higher = pypto.maximum(peak, top)
                weights, kept = pypto.exp(scores - higher), pypto.exp(peak - higher)
                mass[:], peak[:] = mass * kept + pypto.sum(weights, -1, True), higher
                grown = total * kept + pypto.matmul(pypto.cast(weights, F16), values, F32)
                if pypto.is_loop_end(step):
                    pypto.assemble(grown / mass, [block * 32, 0], out)
                else:
                    total[:] = grown


def again_for_odd_tiles(x, w):
    product = np.exp(x) @ w
    return np.where(np.arange(7)[:, None, None] % 2, product @ w, 0) + np.exp(product)


@case(again_for_odd_tiles, randn(7, 16, 32) / 4, randn(32, 32, seed=1) / 16)
def product_of_a_product_in_an_else_arm(x, w, out):
    for tile in pypto.loop(7):
        product = pypto.matmul(pypto.exp(x[tile]), w, F32)
        again = pypto.zeros([16, 32], F32) if tile % 2 == 0 else pypto.matmul(product, w, F32)
        out[tile] = again + pypto.exp(product)


def centred_columns(x, w):
    peak = (x @ w).max(1, keepdims=True)
    return np.concatenate([x @ w - peak, peak], 1)


@case(centred_columns, randn(4, 32, 16), randn(16, 64))
def halves_that_would_be_square(x, w, out):
    for task in pypto.loop(4):
        product = pypto.matmul(x[task], w, F32)
        peak = pypto.amax(product, 0, True)
        out[task, :32] = product - peak
        out[task, 32:] = peak


@case(lambda x, w: np.concatenate([x @ w * 2, x @ w + 1], -1), randn(4, 1, 16), randn(16, 64))
def stack_along_the_first_axis(x, w, out):
    for task in pypto.loop(4):
        row = pypto.reshape(pypto.matmul(x[task], w, F32), [1, 1, 64])
        out[task] = pypto.reshape(pypto.concat([row * 2.0, row + 1.0], 1), [1, 128])


def paired(a, b):
    return pypto.concat([pypto.unsqueeze(a, -1), pypto.unsqueeze(b, -1)], -1)


@case(lambda x, w: np.stack([centred_columns(x, w)[:, :32], x @ w], -1), randn(4, 32, 16), randn(16, 64))
def reduction_under_a_stack(x, w, out):
    for task in pypto.loop(4):
        product = pypto.matmul(x[task], w, F32)
        out[task] = paired(product - pypto.amax(product, 0, True), product)


def mirrored_pairs(x, w):
    state = np.exp(x @ w).sum(1)
    return np.stack([state.swapaxes(1, 2), state], -1) * state[..., None]


@case(mirrored_pairs, randn(4, 3, 32, 16), randn(16, 32) / 16)
def state_read_across_the_halves_under_a_stack(x, w, out):
    for task in pypto.loop(4):
        state = pypto.zeros([32, 32], F32)
        for step in pypto.loop(3):
            state[:] = state + pypto.exp(pypto.matmul(x[task, step], w, F32))
        whole = state[:]
        out[task] = paired(pypto.transpose(whole, 0, 1), whole) * pypto.unsqueeze(whole, -1)


def with_both_maxima(x, w):
    state = x[:, :1] @ w + x[:, 1:2]
    return state + x.max(2, keepdims=True) + x.max(3, keepdims=True)


@case(with_both_maxima, randn(2, 7, 16, 32), randn(32, 32, seed=1) / 4)
def loop_that_one_vector_core_runs(x, w, out):
    for task in pypto.loop(2):
        state = pypto.zeros([16, 32], F32)
        for step in pypto.loop(2):
            state[:] = x[task, step] + pypto.matmul(state, w, F32)
        for step in pypto.loop(7):
            out[task, step] = state + pypto.amax(x[task, step], 0, True) + pypto.amax(x[task, step], 1, True)


@case(lambda a, b, c: np.tanh(a @ b + c), halves(300, 40), halves(40, 530), randn(530))
def epilogue(a, b, c, out):
    out[:] = pypto.tanh(pypto.matmul(a, b, F32) + c)


@case(lambda a, b: np.exp(a @ b) + 1, halves(270, 32), halves(32, 300))
def epilogue_in_place(a, b, out):
    out[:] = pypto.ones([270, 300], F32)
    for _ in pypto.loop(1):
        out[:] = pypto.exp(pypto.matmul(a, b, F32)) + out


@case(lambda a, b: (x := a @ b)[:, :300] * np.exp(x[:, 300:]), halves(200, 16), halves(16, 600))
def gated_epilogue(a, b, out):
    both = pypto.matmul(a, b, F32)
    out[:] = both[:, :300] * pypto.exp(both[:, 300:])


@case(lambda a, b: np.exp(a @ b).reshape(2, 150, 5, 64).swapaxes(1, 2), halves(300, 16), halves(16, 320))
def epilogue_into_heads(a, b, out):
    out[:] = pypto.transpose(pypto.reshape(pypto.exp(pypto.matmul(a, b, F32)), [2, 150, 5, 64]), 1, 2)


@case(attention_of, halves(600, 16), halves(100, 16), halves(100, 16, seed=1))
def two_matmuls_around_a_softmax(q, k, v, out):
    out[:] = pypto.matmul(pypto.cast(pypto.softmax(pypto.matmul(q, k, F32, b_trans=True), -1), F16), v, F32)


@case(lambda a, b: (x := (a - a.mean(0)) @ b) - x.max(0), randn(200, 24), randn(24, 40))
def reductions_across_all_rows(a, b, out):
    product = pypto.matmul(a - pypto.mean(a, 0, True), b, F32)
    out[:] = product - pypto.amax(product, 0, True)


def recurrence_of(x, w):
    states = [np.zeros((16, 32))]
    for rows in x.reshape(-1, 16, 32):
        states.append(np.tanh(states[-1] @ w + np.exp(rows) @ w))
    return np.concatenate(states[1:])


@case(recurrence_of, randn(112, 32) / 4, randn(32, 32) / 8)
def a_recurrence_through_both_cores(x, w, out):
    state = pypto.zeros([16, 32], F32)
    for row in pypto.loop(0, 112, 16):
        state = pypto.tanh(pypto.matmul(state, w, F32) + pypto.matmul(pypto.exp(x[row : row + 16]), w, F32))
        out[row : row + 16] = state


def powers_of(x, w):
    for _ in range(9):
        x = np.abs(x @ w)
    return x


@case(powers_of, randn(160, 16), randn(16, 16) / 5)
def more_phases_than_a_semaphore_counts(x, w, out):
    for row in pypto.loop(0, 160, 16):
        rows = x[row : row + 16]
        for _ in range(9):
            rows = pypto.abs(pypto.matmul(rows, w, F32))
        out[row : row + 16] = rows


@case(lambda x, w: np.exp(x @ w), randn(800, 16), randn(16, 16) / 8)
def signals_that_go_one_way(x, w, out):
    for row in pypto.loop(0, 800, 16):
        out[row : row + 16] = pypto.matmul(x[row : row + 16], w, F32)
        out[row : row + 16] = pypto.exp(pypto.view(out, [16, 16], [row + row // 800, 0]))


@case(lambda x, w: np.exp(x @ w).sum(0, keepdims=True), randn(96, 16), randn(16, 24) / 8)
def a_sum_over_the_rows_of_both_vector_cores(x, w, out):
    total = pypto.zeros([1, 24], F32)
    for row in pypto.loop(0, 96, 16):
        total = total + pypto.sum(pypto.exp(pypto.matmul(x[row : row + 16], w, F32)), 0, True)
    out[:] = total


def grouped(x, w, starts):
    return np.concatenate([np.exp(x[a:b] @ w[g]) for g, (a, b) in enumerate(pairwise(starts))])


@case(grouped, randn(200, 16), randn(4, 16, 16) / 8, ints(0, 10, 10, 190, 200))
def groups_of_uneven_sizes(x, w, starts, out):
    for group in pypto.loop(4, parallel=True):
        stop = starts[group + 1]
        for row in pypto.loop(starts[group], stop, 16, parallel=True):
            rows = pypto.view(x, [16, 16], [row, 0], valid_shape=[min(16, stop - row), 16])
            pypto.assemble(pypto.exp(pypto.matmul(rows, w[group], F32)), [row, 0], out)


@case(lambda x, w: np.exp(x @ w), randn(3, 80, 16), randn(16, 16) / 8)
def a_nest_of_loops(x, w, out):
    for batch in pypto.loop(3):
        for row in pypto.loop(0, 80, 16):
            out[batch, row : row + 16] = pypto.exp(pypto.matmul(x[batch, row : row + 16], w, F32))


def sequences_of(q, k, ends):
    """Each block of 16 queries sees the keys up to its end. One that sees none keeps the value 7."""
    blocks = [
        attention_of(q[16 * at :][:16] / 2, k[:end], k[:end]) if end else np.full((16, 16), 7)
        for at, end in enumerate(ends)
    ]
    return np.concatenate(blocks)


@case(sequences_of, randn(144, 16), randn(100, 16), ints(100, 1, 0, 33, 64, 0, 0, 20, 70))
def tasks_of_a_few_trips_each(q, k, ends, out):
    out[:] = pypto.full([144, 16], 7.0, F32)
    for task in pypto.loop(9):
        if ends[task] > 0:
            queries = q[task * 16 : task * 16 + 16] * 0.5
            mass, total = pypto.zeros([16, 1], F32), pypto.zeros([16, 16], F32)
            for key in pypto.loop(0, ends[task], 32):
                keys = pypto.view(k, [32, 16], [key, 0], valid_shape=[min(32, ends[task] - key), 16])
                weights = pypto.exp(pypto.matmul(queries, keys, F32, b_trans=True))
                mass, total = mass + pypto.sum(weights, -1, True), total + pypto.matmul(weights, keys, F32)
            out[task * 16 : task * 16 + 16] = total / mass


def recurrences_of(x, w, lengths):
    states = np.ones((len(lengths), 16, 16))
    for state, rows, length in zip(states, x, lengths, strict=True):
        for _ in range(length):
            state[:] = np.tanh(state @ w + np.exp(rows @ w))
    return states @ w


@case(recurrences_of, randn(7, 16, 16), randn(16, 16) / 8, ints(2, 0, 1, 3, 0, 0, 4))
def tasks_whose_state_crosses_the_cores(x, w, lengths, out):
    for task in pypto.loop(7):
        state = pypto.ones([16, 16], F32)
        for _ in pypto.loop(lengths[task]):
            state = pypto.tanh(pypto.matmul(state, w, F32) + pypto.exp(pypto.matmul(x[task], w, F32)))
        out[task] = pypto.matmul(state, w, F32)


@cache
def compiled(name, target=TWO_GROUPS, **options):
    return pypto.compile(case[name].kernel, *case[name].arguments(), target=target, options=options)


@pytest.mark.parametrize("name", case)
def test_values_in_one_launch(name):
    case[name].check(compiled(name))
    assert compiled(name).ir("pto").count("pypto.launch") == 1


@pytest.mark.parametrize("target", ["a2a3", "a5"])
@pytest.mark.parametrize("name", ["online_softmax", "epilogue", "reductions_across_all_rows", "groups_of_uneven_sizes"])
def test_values_on_whole_chips(name, target):
    case[name].check(compiled(name, target))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("online_softmax", {"order_phases": False}),
        ("online_softmax", {"both_vector_cores": False}),
        ("online_softmax", {"trips_ahead": 0}),
        ("online_softmax", {"keep_on_chip": False}),
        ("online_softmax_with_branches", {"order_phases": False}),
        ("tasks_of_a_few_trips_each", {"across_tasks": False}),
        ("tasks_whose_state_crosses_the_cores", {"across_tasks": False}),
        ("epilogue", {"chain_tiles": False}),
        ("a_nest_of_loops", {"collapse_loops": False}),
    ],
    ids=str,
)
def test_no_optimisation_changes_a_value(name, options):
    case[name].check(compiled(name, **options))
    assert compiled(name).ir("pto") != compiled(name, **options).ir("pto")


@cache
def attention_cycles(**options):
    arguments = attention.arrays(1024, 1024)
    return pypto.compile(attention.textbook, *arguments, target=TWO_GROUPS, options=options).profile(*arguments).cycles


@pytest.mark.parametrize("option", ["order_phases", "both_vector_cores", "keep_on_chip", "across_tasks", "trips_ahead"])
def test_each_optimisation_speeds_attention_up(option):
    assert attention_cycles() < 0.95 * attention_cycles(**{option: 0 if option == "trips_ahead" else False})


def test_attention_keeps_up_with_the_expert():
    arguments = attention.arrays(256, 4096)
    ours = pypto.compile(attention.textbook, *arguments).profile(*arguments)
    assert ours.time_us <= attention.LIMIT * experts.f1(256, 4096).profile().time_us


def test_an_epilogue_hides_behind_its_matmul():
    arguments = [
        np.zeros(shape, dtype) for shape, dtype in (((2048, 2048), "e"),) * 2 + ((2048, "f"), ((2048, 2048), "f"))
    ]
    kernel = case["epilogue"].kernel
    chained, apart = (pypto.compile(kernel, *arguments, options={"chain_tiles": on}) for on in (True, False))
    assert chained.profile(*arguments).cycles < 0.9 * apart.profile(*arguments).cycles


@pytest.mark.parametrize("ahead", [1, 5, 40])
def test_a_core_may_run_any_distance_ahead(ahead):
    case["online_softmax"].check(compiled("online_softmax", trips_ahead=ahead))


def test_launches_that_are_not_joined_give_the_same():
    apart = compiled("reductions_across_all_rows", join_launches=False)
    case["reductions_across_all_rows"].check(apart)
    assert apart.ir("pto").count("pypto.launch") > 1


def test_the_assembler_gets_no_barrier_of_all_cores():
    joined = compiled("reductions_across_all_rows")
    assert "SYNCALL" in joined.emit("cpp")
    assert joined.emit("pto") == compiled("reductions_across_all_rows", join_launches=False).emit("pto")


def test_uneven_groups_keep_both_groups_of_cores_busy():
    kernel, starts = case["groups_of_uneven_sizes"].kernel, ints(0, 10, 10, 3990, 4000)
    arguments = [randn(4000, 16), randn(4, 16, 16), starts, randn(4000, 16)]
    targets = TWO_GROUPS, pypto.Target(cube_cores=1, vector_cores=2)
    two, one = (pypto.compile(kernel, *arguments, target=target).profile(*arguments).cycles for target in targets)
    assert two < 0.6 * one


@pytest.mark.parametrize("rows", [0, 1, 33, 300])
def test_run_time_sizes(rows):
    def kernel(a: pypto.Tensor([pypto.DYNAMIC, 32], F16), b: ANY, out: pypto.Tensor([pypto.DYNAMIC, 300], F32)):
        out[:] = pypto.exp(pypto.matmul(a, b, F32))

    a, b, out = halves(rows, 32), halves(32, 300), np.zeros((rows, 300), np.float32)
    pypto.jit(kernel)(a, b, out)
    np.testing.assert_allclose(out, np.exp(a.astype(float) @ b), rtol=1e-4)


def test_state_that_is_read_before_it_is_set_is_reported():
    @pypto.jit
    def kernel(x, w, out):
        total = pypto.tensor([16, 16], F32, "total")
        for row in pypto.loop(0, 64, 16):
            scaled = pypto.exp(x[row : row + 16])
            total[:] = total + pypto.exp(pypto.matmul(scaled, w, F32))
        out[:] = total

    with pytest.raises(pypto.UninitializedError, match="total"):
        kernel(randn(64, 16), randn(16, 16), randn(16, 16))


def test_a_launch_whose_products_are_all_empty_joins_its_neighbour():
    def kernel(a, x, product, unused, out):
        product[:] = pypto.matmul(a, a, F32)
        for i in pypto.loop(0, 512, 128):
            unused[i:] = pypto.matmul(pypto.view(a, [64, 256], [256, 0]), a, F32)
            out[i : i + 128] = pypto.exp(x[i : i + 128])

    arguments = [halves(256, 256), randn(512, 256), randn(256, 256), randn(512, 256), randn(512, 256, seed=1)]
    joined = pypto.compile(kernel, *arguments, target=TWO_GROUPS)
    joined(*arguments)
    np.testing.assert_allclose(arguments[-1], np.exp(arguments[1]), rtol=1e-5)
    assert joined.ir("pto").count("pypto.launch") == 1


def test_state_is_found_by_a_vector_core_whose_half_has_fewer_tiles():
    def kernel(a, w, x, out):
        for task in pypto.loop(2):
            state = pypto.zeros([33, 64], F32)
            for step in pypto.loop(3):
                state[:] = state + pypto.exp(pypto.matmul(a[step], w, F32))
            pypto.set_vec_tile_shapes(16, 1, 64)
            out[task] = x[task] * pypto.reshape(state, [33, 1, 64])

    a, w, x, out = halves(3, 33, 32), halves(32, 64), randn(2, 33, 5, 64), randn(2, 33, 5, 64, seed=1)
    pypto.compile(kernel, a, w, x, out, target=TWO_GROUPS)(a, w, x, out)
    np.testing.assert_allclose(out, x * np.exp(a.astype(float) @ w).sum(0)[:, None], rtol=1e-4)
