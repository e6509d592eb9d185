"""Corners in which a kernel still means what the same Python would."""

from collections import deque
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from jit_support import ANY, F16, F32, ROWS, blank, check, close, ints, observe, padded, randn

import pypto
from pypto.interpreter.tensor import evaluate

X, W = randn(5, 8), randn(8, dtype=np.float16)


@pytest.mark.parametrize("annotation", [ANY, ROWS])
@pytest.mark.parametrize("rows", [0, 1, 5])
def test_the_first_iteration_may_change_a_shape_and_a_dtype(annotation, rows):
    @pypto.jit
    def kernel(x: annotation, w: ANY, out: ANY):
        for i in pypto.loop(x.shape[0]):
            w = pypto.cast(w, F32).reshape([1, 8]) + x[i]
            if pypto.is_loop_begin(i):
                w = w * 2.0
            if i == 3:
                break
            out[i:, :] = w

    out = blank(5, 8)
    kernel(X[:rows], W, out)
    close(out, padded((2 * W.astype(np.float32) + X[0] + X.cumsum(0))[: min(rows, 3)], 5, 8))


def test_a_shape_that_changes_in_every_iteration_is_refused():
    def grow(x):
        for _ in pypto.loop(4):
            x = pypto.concat([x, x])

    with pytest.raises(pypto.CompileError, match="one shape and dtype on every path"):
        observe(grow, X)


def test_an_accumulator_may_start_in_another_dtype():
    @pypto.jit
    def kernel(x: ANY) -> ANY:
        total = pypto.zeros([1], F16)
        for i in pypto.loop(5):
            for j in pypto.loop(2):
                total = pypto.cast(total, F32) + x[i, j * 4 : j * 4 + 4]
        return total

    close(kernel(X), X.reshape(10, 4).sum(0))


def test_masks_and_shifts_of_symbolic_scalars():
    def bits(n):
        masks = [n & 1, 7 & n, n & 22, n & -4, n | 1, 12 | n, n | -3, n ^ 1, -6 ^ n, (n & 7) ^ (n * 3), n ^ (n > 0)]
        return [*masks, n >> 2, n << 3, (n > 0) & True, (n > 0) | False, (n > 0) ^ (n < 6), (n > 0) ^ True]

    @pypto.jit
    def kernel(values: ANY, out: ANY):
        for i in pypto.loop(values.shape[0]):
            for column, value in enumerate(bits(values[i])):
                out[i, column] = value

    values, out = ints(-9, -4, -1, 0, 2, 6, 13), blank(7, 17, dtype=np.int32)
    kernel(values, out)
    close(out, [bits(int(value)) for value in values])


@pytest.mark.parametrize(
    "mistake,message", [(lambda n: n[0] & 2**62, "bit 62"), (lambda n: n[0] ^ n[0] + 1, "0 to 255")]
)
def test_other_bit_operations_are_refused(mistake, message):
    with pytest.raises(pypto.CompileError, match=message):
        observe(mistake, ints(1))


def test_an_optional_tensor_and_a_tuple_of_one_result():
    @pypto.jit
    def kernel(n: ANY, mask: None | ANY) -> (ANY,):  # noqa: RUF036
        return ((1 << n) + (64 >> n) if mask is None else n | mask,)

    n = ints(0, 3, 5)
    compiled = pypto.compile(kernel, n, None)
    for (result,) in (kernel(n, None), compiled(n, None), compiled.run(n, None)[0]):
        close(result, (1 << n) + (64 >> n))
    close(kernel(n, ints(6))[0], n | 6)


def check_against_python(body):
    """`body` takes a kind of loop, some integers and an output."""
    values, expected, out = [2, 4, 0, 3], [0] * 4, np.zeros(4, np.int32)
    body(range, values, expected)
    kernel = pypto.jit(lambda n, out: body(pypto.loop, n, out))
    evaluate(kernel.trace(ints(*values), out), [ints(*values), out])
    assert out.tolist() == expected


@pytest.mark.parametrize(
    "function",
    [
        lambda n: all([n, n - 3]),
        lambda n: any([n, False]),
        lambda n: n in {2: "a", 3: "b"},
        lambda n: n not in {"a": 2}.values(),
        lambda n: n in np.array([0, 4]),
        lambda n: n in range(1, 4),
        lambda n: 4 in {n, 2 * n},
        lambda n: (n, 1) in {(2, 1), (3, 0)},
        lambda n: {2: 7, 3: n}.get(n, -1),
        lambda n: 5 if n and X.std() else 6,
        lambda n: 5 if pypto.cond(n > 2 and X.std()) else 6,
        lambda n: (n > 2) is True,
        lambda n: (n > 2) is not False,
    ],
)
def test_membership_and_quantifiers_go_by_run_time_values(function):
    def body(loop, n, out):
        for i in loop(4):
            out[i] = function(n[i]) + 0

    check_against_python(body)


@pytest.mark.parametrize(
    "mistake,message",
    [
        (lambda n: n * (n[0] or 2.5), "2.5 on another"),
        (lambda n: n + ((n[0] and n) or 0), "on one path"),
        (lambda n: {2: 7}[n[0]], "the key .* is known only at run time"),
    ],
)
def test_a_choice_that_cannot_be_made_at_run_time_is_refused(mistake, message):
    with pytest.raises(pypto.CompileError, match=message):
        observe(mistake, ints(1))


@dataclass(slots=True)
class Slotted:
    count: int = 0

    def step(self):
        self.count += 1
        return self.count


def counter_in_closure():
    count = 0

    def step():
        nonlocal count
        count += 1
        return count

    return step


def counter_in_deque():
    latest = deque([0, 0], maxlen=2)
    return lambda: latest.append(latest[0] + latest[1] + 1) or latest[1]


def counter_deep_down():
    nest = {"a": [[{"b": (Slotted(),)}]]}
    return lambda: nest["a"][0][0]["b"][0].step()


@pytest.mark.parametrize(
    "make",
    [
        lambda: Slotted().step,
        lambda: partial(Slotted.step, Slotted()),
        counter_in_closure,
        counter_in_deque,
        counter_deep_down,
    ],
)
def test_state_is_carried_wherever_it_is_kept(make):
    def body(loop, n, out):
        count = make()
        for i in loop(4):
            if n[i]:
                out[i] = count()
        out[2] = count()

    check_against_python(body)


def test_a_loop_inside_a_try_can_be_left():
    def body(loop, n, out):
        try:
            for i in loop(4):
                if n[i] == 0:
                    break
                out[i] = 1
        finally:
            out[3] = 2

    check_against_python(body)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.uint32])
def test_a_bound_outside_the_dtype_does_not_wrap(dtype):
    def bounded(x, n):
        return (
            pypto.clip(x, -200, 2**32),
            pypto.minimum(n[0], pypto.maximum(x, n[1])),
            (x < n[0]) & (x > n[1]),
            pypto.round(x, -10) + np.array(1),
        )

    x = ints(0, 7, 100, dtype=dtype)
    check(bounded, [x, ints(300, -200)], (x, x, np.ones(3, bool), np.ones(3, dtype)))


def test_no_unsigned_integer_is_below_zero():
    check(lambda x: x > -1, [ints(2**63 + 5, 1, dtype=np.uint64)], np.ones(2, bool))


def test_a_call_in_a_conditional_expression_changes_state_only_when_it_runs():
    def body(loop, n, out):
        count = counter_in_closure()
        for i in loop(4):
            out[i] = count() if n[i] > 2 else -1
            _ = n[i] and count()
            _ = n[i] > 3 or count()
        out[0] = count()

    check_against_python(body)


def test_an_item_that_cannot_be_carried_is_not_compared_with_none():
    def first(n):
        state = {"seen": None}
        for i in pypto.loop(2):
            if state["seen"] is None:
                n[i] = 1
            state["seen"] = "yes"

    with pytest.raises(pypto.CompileError, match="None on one path"):
        observe(first, ints(0, 0))


def test_a_change_outside_the_kernel_that_depends_on_the_path_gets_a_warning():
    state = {"scale": 1}

    def in_a_branch(n):
        if n[0]:
            state["scale"] = 2
        n[:] = n * state["scale"]

    def of_a_tensor(n):
        state["total"] = n[:1]
        for i in pypto.loop(2):
            state["total"] = n[i:] = state["total"] + 1

    for function, message in ((in_a_branch, "scale.*this branch changes"), (of_a_tensor, "total.*this loop changes")):
        with pytest.warns(pypto.PyptoWarning, match=message):
            pypto.jit(function)(ints(0, 0))


@pytest.mark.parametrize("bounds", [(7, 0, -2), (0, 7, 2), (0, 3, -1), (3, 0, 1)])
def test_an_unrolled_loop_finds_its_direction_at_run_time(bounds):
    @pypto.jit
    def kernel(n: ANY, out: ANY):
        for i, _ in pypto.loop_unroll(n[0], n[1], n[2]):
            out[i] = 1 + pypto.is_loop_end(i)

    out, expected = np.zeros(8, np.int32), np.zeros(8, np.int32)
    kernel(ints(*bounds), out)
    expected[list(range(*bounds))], expected[list(range(*bounds))[-1:]] = 1, 2
    close(out, expected)


def test_ceildiv_rounds_up_whatever_the_signs():
    @pypto.jit
    def kernel(a: ANY, b: ANY, out: ANY):
        for i in pypto.loop(a.shape[0]):
            out[i, 0], out[i, 1] = pypto.ceildiv(a[i], b[i]), pypto.ceildiv(a[i], 4)

    a, b, out = ints(5, 0, -4, -6, 5, 4, -5, 0), ints(2, 3, 2, 4, -2, -2, -2, -3), blank(8, 2, dtype=np.int32)
    kernel(a, b, out)
    close(out, np.stack([-(-a // b), -(-a // 4)], 1))


def test_a_scalar_over_a_tensor_is_one_division():
    x = np.float16([1e-6, 3, 7, 11, 13])
    np.testing.assert_array_equal(pypto.jit(over)(x), np.float16(0.01) / x)


def over(x: ANY) -> ANY:
    return 0.01 / x


@pytest.mark.parametrize("mistake", [lambda x: pypto.arange(10**400), lambda x: pypto.add(x, 2.0, alpha=10**400)])
def test_a_number_beyond_every_dtype_is_refused(mistake):
    with pytest.raises(pypto.CompileError, match="1329 bits"):
        observe(mistake, X)
