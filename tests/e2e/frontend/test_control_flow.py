"""Loops, branches and the Python variables that pass through them mean what sequential Python would mean."""

import dataclasses
import functools
import importlib
import linecache

import numpy as np
import pytest
from jit_support import ANY, F32, I32, ROWS, blank, check_writes, close, count, ints, observe, padded, randn

import pypto

X = randn(6, 8)


def sequential(function, *arrays):
    """Run the source of a kernel on integer arrays as plain Python."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pypto, "loop", lambda *bounds, **hints: range(*bounds))
        function(*arrays)


def counters(n, data, out):
    total, previous, last_odd = 0, -1, -1
    for i in pypto.loop(n[0]):
        total, previous = total + data[i], total
        if data[i] % 2 == 1:
            last_odd = i
    out[0], out[1], out[2] = total, previous, last_odd


def jumps(n, data, out):
    taken = 0
    for i in pypto.loop(n[0]):
        if data[i] == 4:
            continue
        if data[i] > 8:
            out[1] = i
            break
        taken += data[i]
    else:
        out[2] = 1
    out[0] = taken


def first_above(data, stop, limit):
    for i in pypto.loop(stop):
        if data[i] > limit:
            return i
    return -1


def classify(value):
    if value < 2:
        return 10
    elif 2 <= value < 5 or value in (7, 9):
        return 20
    return 30 if not value % 2 else 40


def returns(n, data, out):
    out[0] = first_above(data, n[0], 4)
    for i in pypto.loop(n[0]):
        out[i + 1] = classify(data[i])


def guards(n, data, out):
    for i in pypto.loop(n[0] + 1):
        out[i] = 1 if i < 6 and data[i] > 3 else (12 // data[i] if i < 6 and data[i] != 0 else min(i, 2, n[0]))


def unrolled_with_break(n, data, out):
    for i in range(4):
        if data[i] > n[0]:
            break
    out[0] = i
    out[1] = max([data[0], data[1], 2]) + any(data[k] == n[0] for k in range(3)) + all([n[0] > 1, True])


@dataclasses.dataclass
class Totals:
    even: int = 0


def containers(n, data, out):
    totals, slots, named = Totals(), [0, 0], {"last": 0}
    pair = (1, 2)

    def bump():
        nonlocal pair
        pair = pair[1], pair[0] + pair[1]

    for i in pypto.loop(n[0]):
        if i % 2 == 0:
            totals.even += data[i]
        else:
            slots[1] = slots[1] + i
        named["last"] = data[i]
        bump()
    out[0], out[1], out[2], out[3] = totals.even, slots[1], named["last"], pair[0]


def set_in_first_iteration(n, data, out):
    for i in pypto.loop(n[0]):
        if i == 0:  # noqa: SIM108
            running = data[0]
        else:
            running = running * 2 + data[i]
        if i % 3 == 0:
            mark = i
        out[i] = running + mark


def nested(n, data, out):
    visits = 0
    for i in pypto.loop(n[0]):
        for j in pypto.loop(i, -1, -2):
            visits += j + 1
        out[i] = visits


@pytest.mark.parametrize(
    "function", [counters, jumps, returns, guards, unrolled_with_break, containers, set_in_first_iteration, nested]
)
def test_scalar_programs_match_python(function):
    kernel, data = pypto.jit(function), ints(3, 0, 4, 7, 9, 6)
    for trips in (0, 1, 4, 6):
        actual, expected = blank(8, dtype=np.int32), blank(8, dtype=np.int32)
        kernel(ints(trips), data, actual)
        sequential(function, ints(trips), data, expected)
        close(actual, expected)


@pytest.mark.parametrize("bounds", [(5,), (2, 7), (1, 8, 3), (3, 3), (4, 5), (6, 1, -2), (range(1, 6, 2),)], ids=str)
def test_loop_bounds_and_its_first_and_last_iteration(bounds):
    indices = bounds[0] if isinstance(bounds[0], range) else range(*bounds)

    def kernel(out):
        out[8] = 0
        for i in pypto.loop(*bounds, name="L", idx_name="i", unroll_list=[4, 1], submit_before_loop=True, new_hint=1):
            out[i] = pypto.is_loop_begin(i) + 2 * pypto.is_loop_end(i)

    expected = blank(9, dtype=np.int32)
    expected[8] = 0
    for i in indices:
        expected[i] = (i == indices[0]) + 2 * (i == indices[-1])
    check_writes(kernel, [], expected)


@pytest.mark.parametrize("step", [1, 2])
def test_loop_unroll_takes_whole_chunks_largest_first(step):
    @pypto.jit
    def kernel(stop, out):
        for i, n in pypto.loop_unroll(0, stop[0] * step, step, unroll_list={2, 4}):
            assert type(n) is int
            out[i // step] = n + 100 * pypto.is_loop_begin(i) + 1000 * pypto.is_loop_end(i)

    for stop, chunks in ((11, {0: 4, 4: 4, 8: 2, 10: 1}), (2, {0: 2}), (0, {})):
        expected = blank(11, dtype=np.int32)
        for i, n in chunks.items():
            expected[i] = n * step + 100 * (i == 0) + 1000 * (i + n == stop)
        check_writes(kernel, [ints(stop)], expected)


def test_is_loop_begin_uses_the_loop_of_its_index():
    def kernel(out):
        for i in pypto.loop(1, 3):
            for j in pypto.loop(2):
                out[i - 1, j] = pypto.is_loop_begin(i) * 10 + pypto.is_loop_end(j + 0)

    check_writes(kernel, [], ints([10, 11], [0, 1]))


def test_tensors_are_carried_as_one_parallel_copy():
    @pypto.jit
    def kernel(x, n, out):
        a, b, delayed = x[0:1], x[1:2], pypto.zeros(1, 8)
        for _ in pypto.loop(n[0]):
            delayed = a
            a, b = b, a + b
        out[0:1], out[1:2], out[2:3] = a, b, delayed

    for trips in (0, 1, 4):
        a, b, delayed = X[0], X[1], np.zeros(8)
        for _ in range(trips):
            delayed, a, b = a, b, a + b
        check_writes(kernel, [X, ints(trips)], np.stack([a, b, delayed]).astype(np.float32))


def test_tensors_merge_after_a_branch_and_outlive_a_loop():
    def kernel(x, out):
        for i in pypto.loop(6):
            if pypto.cond(i < 2):
                row = x[i] + 1.0
            elif i == 2:
                row = pypto.zeros(8)
            else:
                row = -x[i]
            out[i] = row
        for _ in pypto.loop(1):
            doubled = row * 2.0
        out[6] = doubled

    check_writes(kernel, [X], np.vstack([X[:2] + 1, np.zeros(8), -X[3:], -2 * X[5]]))


def test_a_tensor_set_in_the_first_iteration_is_kept():
    def kernel(x, out):
        for i in pypto.loop(6):
            if pypto.is_loop_begin(i):
                first = x[i] * 1.0
                total = x[i]
            else:
                total = total + x[i] * first
        out[:] = total

    check_writes(kernel, [X], X[0] + X[1:].sum(0) * X[0])


def test_accumulators_in_a_list():
    def kernel(x, out):
        sums = [pypto.zeros(8) for _ in range(2)]
        for i in pypto.loop(3):
            for k in range(2):
                sums[k] += x[2 * i + k]
        out[:] = pypto.concat(sums)

    check_writes(kernel, [X], np.concatenate([X[0::2].sum(0), X[1::2].sum(0)]))


def test_both_arms_append_to_a_list():
    def kernel(x, out):
        for i in pypto.loop(2):
            parts = [x[0]]
            if i == 0:
                parts += [x[1], x[2]]
            else:
                parts.extend([x[3], -x[4]])
            out[i] = pypto.concat(parts)

    check_writes(kernel, [X], np.stack([X[:3].ravel(), np.concatenate([X[0], X[3], -X[4]])]))


def test_values_from_before_an_overwrite_keep_the_old_contents_and_aliases_do_not():
    def kernel(x, out):
        total = x[0:1] + 0.0
        old, alias = pypto.clone(total), pypto.reshape(total, [2, 4], inplace=True)
        for i in pypto.loop(1, 4):
            out[i] = pypto.reshape(alias, [8]) - old[0]
            total[:] = total + x[i : i + 1]
        out[0:1] = total

    check_writes(kernel, [X], np.stack([X[:4].sum(0), np.zeros(8), X[1], X[1] + X[2]]))


@pytest.mark.parametrize("by_name", [False, True])
def test_a_valid_shape_is_carried_with_its_tensor(by_name):
    @pypto.jit
    def kernel(x, lengths, n, out):
        state = pypto.ones(8)
        for i in pypto.loop(n[0]):
            out[i, 0:] = state
            part = pypto.view(x, [1, 8], [i, 0], valid_shape=[1, lengths[i]])[0]
            if by_name:
                state = part
            elif i != 1:
                state[:] = part
        out[3, 0:] = state

    lengths = ints(3, 8, 5)
    rows = [np.ones(8), X[0, :3], X[1] if by_name else X[0, :3], X[2, :5]]
    check_writes(kernel, [X, lengths, ints(3)], np.stack([padded(row, 8) for row in rows]))
    check_writes(kernel, [X, lengths, ints(0)], np.vstack([blank(3, 8), np.ones(8)]))


def test_a_flag_that_names_itself():
    @pypto.jit
    def kernel(data, out):
        flag = pypto.symbolic_scalar(False)
        flag.as_variable()
        for i in pypto.loop(3):
            if data[i] > 5:
                flag = pypto.SymbolicScalar("flag") + 1
        out[0] = 1 if flag > 0 else 0

    check_writes(kernel, [ints(1, 9, 2)], ints(1))
    check_writes(kernel, [ints(1, 2, 3)], ints(0))


def test_a_name_that_is_only_reassigned_costs_nothing():
    @pypto.jit
    def kernel(x: ROWS, out: ROWS):
        row, offset = x[0:1], 0
        for i in pypto.loop(x.shape[0], parallel=True):
            offset = i
            row = x[offset : offset + 1]
            if i % 2:
                row = spare = row + 1.0
                out[i:, :] = spare

    text = str(kernel.trace(X, blank(6, 8)))
    assert "pypto.independent" in text
    assert "iter_args" not in text and "pypto.alloc" not in text


def test_parallel_is_only_a_hint_where_iterations_share_state():
    def kernel(x, out):
        total = pypto.zeros(8)
        for i in pypto.loop(6, parallel=True):
            total[:] = total + x[i]
        out[:] = total

    check_writes(kernel, [X], X.sum(0))


def test_python_control_flow_runs_at_compile_time(capsys):
    @dataclasses.dataclass
    class Block:
        start: int
        size: int

    def kernel(x, out, mode="twice", missing=None):
        blocks = {name: Block(*span) for name, span in (("a", (0, 2)), ("b", (2, 4)))}
        repeats = 0
        while True:
            repeats += 1
            if repeats == 2 or mode != "twice":
                break
        for block in blocks.values():
            part = pypto.view(x, [block.size, *x.shape[1:]], [block.start] + [0] * (len(x.shape) - 1))
            out[block.start :, ...] = pypto.maximum(part * float(repeats), float("-inf") if missing is None else 0.0)
        print(f"{x} {pypto.SymbolicScalar(3):02d}")
        del blocks

    check_writes(kernel, [X], 2 * X)
    assert "Tensor([6, 8], DT_FP32, 'x') 03" in capsys.readouterr().out


def test_raise_and_assert_reach_the_caller_and_tracing_recovers():
    @pypto.jit
    def kernel(x: ANY, out: ANY, width):
        for _ in pypto.loop(2):
            pypto.set_vec_tile_shapes(2, 8)
            if width < 0:
                raise ValueError("negative width")
            assert width == x.shape[1]
            out[:] = x

    for width, error in ((-1, ValueError), (3, AssertionError)):
        with pytest.raises(error):
            kernel(X, blank(6, 8), width)
    assert pypto.get_vec_tile_shapes() == []
    out = blank(6, 8)
    kernel(X, out, 8)
    close(out, X)


def test_a_symbolic_assert_is_checked_at_run_time():
    @pypto.jit
    def kernel(x: ROWS, out: ROWS):
        assert x.shape[0] % 2 == 0
        out[:] = x

    check_writes(kernel, [X], X)
    with pytest.raises(pypto.OutOfBoundsError, match="assert"):
        kernel(X[:3], blank(3, 8))


HELPERS = """
import pypto

def signed_rows(x, out):
    total = pypto.zeros(8)
    for i in pypto.loop(x.shape[0]):
        if i > 0 and not i == 3:
            total = total + x[min(i, 4)]
    out[:] = total
"""


def test_helpers_from_another_module(tmp_path, monkeypatch):
    (tmp_path / "row_helpers.py").write_text(HELPERS)
    monkeypatch.syspath_prepend(tmp_path)
    helpers = importlib.import_module("row_helpers")
    check_writes(lambda x, out: helpers.signed_rows(x, out), [X], X[[1, 2, 4, 4]].sum(0))


def test_a_kernel_from_a_notebook_cell(monkeypatch):
    name, namespace = "<ipython-input-3-0123>", {}
    monkeypatch.setitem(linecache.cache, name, (len(HELPERS), None, HELPERS.splitlines(True), name))
    exec(compile(HELPERS, name, "exec"), namespace)
    check_writes(namespace["signed_rows"], [X], X[[1, 2, 4, 4]].sum(0))


def test_every_kind_of_callable_is_captured():
    def logged(function):
        @functools.wraps(function)
        def wrapper(*args):
            return function(*args)

        return wrapper

    class Base:
        __unit = 1

        def pick(self, i):
            return self.__unit if i > 0 else 0

    class Picker(Base):
        def pick(self, i):
            return super().pick(i) + (i > 1 and 10)

        __call__ = pick

    @pypto.frontend.function
    @pypto.options(pass_options={"any": 1})
    @logged
    def marked(i, scale=100):
        return scale if i == 2 else 0

    def tiles(count, size):
        for i in pypto.loop(count):
            yield i * size

    def kernel(out):
        steps = 0
        for i in tiles(3, 1):
            steps += 1000
            out[i] = Picker().pick(i) + Picker()(i) + functools.partial(marked, i)() + steps

    check_writes(kernel, [], ints(1000, 2002, 3122))


def test_plain_tracing_serves_without_source():
    namespace = {"pypto": pypto}
    source = "def kernel(x, out):\n t = pypto.zeros(8)\n for i in pypto.loop(6):\n  {}\n out[:] = t"
    exec(source.format("t[:] = t + x[i]"), namespace)
    check_writes(namespace["kernel"], [X], X.sum(0))
    for line in ("t = t + x[i]", "t[:] = x[i] if i > 2 else t"):
        exec(source.format(line), namespace)
        with pytest.raises(pypto.CompileError, match="source is available"):
            pypto.jit(namespace["kernel"])(X, blank(8))


def test_settings_end_with_the_body_that_made_them():
    def narrow():
        pypto.set_vec_tile_shapes(2, 8)

    def body(x):
        narrow()
        seen = [pypto.get_vec_tile_shapes()]
        for trips in (1, 3):
            for i in pypto.loop(trips):
                inherited = tuple(pypto.get_vec_tile_shapes())
                pypto.set_vec_tile_shapes(1, 4)
                if x[0] > i:
                    pypto.set_vec_tile_shapes(9, 9)
                after_branch = tuple(pypto.get_vec_tile_shapes())
            seen += [inherited, after_branch, pypto.get_vec_tile_shapes()]
        return seen

    assert observe(body, ints(1)) == [[2, 8], *[(2, 8), (1, 4), [2, 8]] * 2]


def test_recording_without_the_decorator():
    x, out = pypto.Tensor([6, 8], F32, "x"), pypto.Tensor([6, 8], I32, "out")
    with pypto.function("main", x, out) as recording:
        for i in pypto.loop(6):
            out[i] = pypto.cast(x[i], I32)
        with pytest.raises(pypto.CompileError, match="cannot be used inside"), pypto.function("inner", x):
            pass
    result = blank(6, 8, dtype=np.int32)
    pypto.compile(recording.module)(count(6, 8), result)
    close(result, count(6, 8))


def test_a_constructor_may_branch_at_run_time():
    class Span:
        def __init__(self, start, stop):
            self.length = max(0, stop - start)

    class Rows(Span):
        def __init__(self, x, start, stop):
            super().__init__(start, stop)
            self.total = pypto.sum(pypto.view(x, [6, 8], [start, 0], [self.length, 8]), 0)
            if self.length > 1:
                self.total = self.total / self.length

    def mean_of_rows(x: ANY, bounds: ANY, out: ANY):
        out[:] = Rows(x, bounds[0], bounds[1]).total

    check_writes(mean_of_rows, [X, ints(1, 4)], X[1:4].mean(0))
