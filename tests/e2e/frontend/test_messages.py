"""Each mistake is reported at its line, with what is involved and what to do."""

import inspect
import traceback
import warnings

import numpy as np
import pytest
from jit_support import ANY, F16, F32, I32, ROWS, blank, ints, observe, randn

import pypto

X, N = randn(4, 6), ints(2, 3)


@pytest.mark.parametrize(
    "mistake,message",
    [
        (lambda x, n: x + x[:, 0:5], r"add cannot broadcast \[4, 6\] and \[4, 5\]"),
        (lambda x, n: x * pypto.cast(x, F16), r"\[4, 6\] DT_FP32 and \[4, 6\] DT_FP16(.|\n)*pypto.cast"),
        (lambda x, n: n + 0.5, "float 0.5 does not go with DT_INT32"),
        (lambda x, n: x + X, "not a numpy.ndarray; pass arrays to the kernel"),
        (lambda x, n: x + None, "a number or a pypto tensor, not None"),
        (lambda x, n: pypto.exp(2.0), "must be a pypto tensor, not 2.0"),
        (lambda x, n: x & x, "takes integers or booleans"),
        (lambda x, n: pypto.where(x, x, x), "BOOL condition"),
        (lambda x, n: pypto.sum(x, 2), "dim 2 is out of range"),
        (lambda x, n: pypto.sum(x, axes=0), r"sum\(input, dim=None, keepdim=False\).*'axes'"),
        (lambda x, n: pypto.set_cube_tile_shapes([16, 16], [16, 16]), "missing 1 required positional argument: 'n'"),
        (lambda x, n: x + 10**400, "1329 bits does not fit DT_FP32"),
        (lambda x, n: pypto.full([2], 2**70, pypto.DT_INT64), "71 bits does not fit DT_INT64"),
        (lambda x, n: pypto.sofmax(x), "did you mean softmax"),
        (lambda x, n: x.tranpose(0, 1), "did you mean transpose"),
        (lambda x, n: pypto.matmul(x, x, F32), r"\[4, 6\] by \[4, 6\]: K is 6 and 4"),
        (lambda x, n: pypto.matmul(x, x, I32, b_trans=True), "cannot give DT_INT32"),
        (lambda x, n: pypto.matmul(x, x, F32, extend_params={"bias": x}), "no key 'bias'.*bias_tensor"),
        (lambda x, n: pypto.view(x, [24], [0]), "use pypto.reshape"),
        (lambda x, n: pypto.view(x, [4, 6], [0]), r"offsets \[0\] must have 2 entries"),
        (lambda x, n: pypto.view(x[:, 0:3], dtype=pypto.DT_INT64), "12 bytes"),
        (lambda x, n: pypto.reshape(x, [5, -1]), r"24 cells, to \[5, -1\]"),
        (lambda x, n: pypto.concat([x, x[0:3]], 1), r"\[4, 6\] and \[3, 6\]"),
        (lambda x, n: pypto.expand_clone(x, [8, 6]), "Only axes of size 1"),
        (lambda x, n: pypto.gather(x, 0, n), "must have the rank of"),
        (lambda x, n: pypto.topk(x, 7), "k is from 0 to 6"),
        (lambda x, n: pypto.assemble(n, [0], x), "one dtype"),
        (lambda x, n: pypto.assemble(x[0], [0, 0], x), "ranks differ"),
        (lambda x, n: x.move(x[0:2]), r"cannot overwrite \[4, 6\] DT_FP32 with \[2, 6\]"),
        (lambda x, n: x[4], "index 4 is out of range for axis 0 of 'inputs"),
        (lambda x, n: x[::2], "step of a slice must be 1"),
        (lambda x, n: x[0, 0, 0], "at most 2 indices"),
        (lambda x, n: np.exp(x), "Only the operators and functions of pypto"),
        (lambda x, n: np.asarray(x), "no values while its kernel compiles"),
        (lambda x, n: list(x), "cannot be iterated"),
        (lambda x, n: 1 if x > 0 else 0, "no truth value"),
        (lambda x, n: range(n[0]), "pypto.loop"),
        (lambda x, n: n[0] * 0.5, "cannot be combined with the float"),
        (lambda x, n: x if n[0] else 0.5, "Only tensors and integers"),
        (lambda x, n: pypto.loop(0, 4, 0), "step cannot be 0"),
        (lambda x, n: [x[i] for i in pypto.loop(4)][-1] + x, "does not outlive"),
        (lambda x, n: pypto.is_loop_begin(n[0]), "not the index of a pypto.loop"),
        (lambda x, n: pypto.set_vec_tile_shapes(0, 8), "must be positive"),
        (lambda x, n: pypto.zeros([-2]), "no negative size"),
        (lambda x, n: pypto.cast(x, np.float16), "expected a dtype such as pypto.DT_FP32"),
        (lambda x, n: pypto.cast(x, I32, "floor"), "CAST_FLOOR"),
        (lambda x, n: pypto.cast(x, pypto.DT_INT4), "DT_INT4 is not supported"),
        (lambda x, n: pypto.zeros(4, dtype=pypto.DT_HF8), "DT_HF8 is not supported"),
        (lambda x, n: pypto.quant_mx(x), "the target a5 has it"),
        (lambda x, n: pypto.shmem_put(x), "not supported"),
    ],
)
def test_a_wrong_operation(mistake, message):
    with pytest.raises(pypto.CompileError, match=message) as caught:
        observe(mistake, X, N)
    assert caught.value.location[:2] == (__file__, mistake.__code__.co_firstlineno)


def float_is_carried(x, n, out):
    scale = 1.0
    for i in pypto.loop(n[0]):
        out[i] = x[i] * scale  # 'scale' is 1.0 on one path.*0.5 on another
        scale /= 2


def none_is_carried(x, n, out):
    total = None
    for i in pypto.loop(n[0]):
        total = x[i] if total is None else total + x[i]  # 'total' is None on one path
    out[0] = total


def shapes_differ(x, n, out):
    part = x
    if n[0] > 1:
        part = x[0:2]
    out[0:, :] = part  # one shape and dtype on every path


def list_grows(x, n, out):
    rows = []
    for i in pypto.loop(n[0]):  # the length of 'rows' depends
        rows.append(x[i : i + 1])
    out[:] = pypto.concat(rows)


def while_is_symbolic(x, n, out):
    while n[0] > 0:  # `while` cannot
        out[:] = x


def loop_is_enumerated(x, n, out):
    for k, i in enumerate(pypto.loop(4)):  # cannot go through enumerate
        out[k] = x[i]


def destination_is_chosen(x, n, out):
    destination = out if n[0] else x
    destination[:] = x + 1.0  # by its own name


def source_changes_after_merge(x, n, out):
    first = x + 1.0
    chosen = first if n[0] else x * 2.0
    first[0] = x[1]
    out[:] = chosen  # may be the one that was written


def exception_leaves_a_loop(x, n, out):
    try:
        for _ in pypto.loop(n[0]):  # control left the run-time loop
            raise KeyError
    except KeyError:
        out[:] = x


@pytest.mark.parametrize(
    "function",
    [
        float_is_carried,
        none_is_carried,
        shapes_differ,
        list_grows,
        while_is_symbolic,
        loop_is_enumerated,
        destination_is_chosen,
        source_changes_after_merge,
        exception_leaves_a_loop,
    ],
)
def test_what_cannot_behave_as_sequential_python_is_refused(function):
    lines, first = inspect.getsourcelines(function)
    ((number, line),) = [(number, line) for number, line in enumerate(lines, first) if "#" in line]
    with pytest.raises(pypto.CompileError, match=line.partition("# ")[2].strip()) as caught:
        pypto.jit(function)(X, N, blank(4, 6))
    assert caught.value.location.line == number


def test_the_traceback_holds_the_users_frames():
    def helper(x):
        return x + x[0:3]

    @pypto.jit
    def kernel(x: ANY) -> ANY:
        return helper(x)

    with pytest.raises(pypto.CompileError, match=r"return x \+ x\[0:3\]") as caught:
        kernel(X)
    assert [frame.name for frame in traceback.extract_tb(caught.tb)][1:] == ["__call__", "kernel", "helper"]


def test_tensors_belong_to_their_kernel():
    stale = observe(lambda x: x + 1.0, X)
    with pytest.raises(pypto.CompileError, match="only inside a kernel"):
        pypto.exp(stale)
    with pytest.raises(pypto.CompileError, match="another kernel"):
        observe(lambda x: x + stale, X)


@pytest.mark.parametrize(
    "annotation,message",
    [
        (pypto.Tensor([4, 5], F32), r"returns \[4, 6\] DT_FP32, but is annotated with \[4, 5\]"),
        (pypto.Tensor([4, 6], F16), "annotated with DT_FP16"),
        ((ANY, ANY), "2 tensors, but returns 1"),
    ],
)
def test_a_result_must_match_its_annotation(annotation, message):
    @pypto.jit
    def kernel(x: ANY) -> annotation:
        return x + 1.0

    with pytest.raises(pypto.CompileError, match=message):
        kernel(X)


def rebinds(x, out):
    out = x + 1.0  # noqa: F841


def augments(x, out):
    x[0] = x[1]
    out += x


def writes_nothing(x, out):
    return x + 1.0


def converts(x, out):
    out[:] = pypto.cast(x, F16)


CALLS = 0


def counts_in_a_global(x, out):
    global CALLS
    for _ in pypto.loop(4):
        CALLS += 1
        out[CALLS % 4] = x[0]


@pytest.mark.parametrize(
    "function,line,message",
    [
        (rebinds, 1, r"use `out\[:\] = \.\.\.`"),
        (augments, 2, "rebinds the name 'out'"),
        (writes_nothing, 0, "writes none of its arguments"),
        (converts, 1, "values are converted"),
        (counts_in_a_global, 2, "'CALLS' lives outside the kernel"),
    ],
)
def test_silent_mistakes_get_a_warning(function, line, message):
    with pytest.warns(pypto.PyptoWarning, match=message) as caught:
        pypto.jit(function)(X.copy(), blank(4, 6))
    places = [(warning.filename, warning.lineno) for warning in caught if warning.category is pypto.PyptoWarning]
    assert places == [(__file__, function.__code__.co_firstlineno + line)]


def test_rebinding_an_input_is_no_mistake():
    @pypto.jit
    def kernel(x: ROWS, out: ROWS):
        x = x * 2.0
        out = pypto.reshape(out, [-1], inplace=True)
        out[:] = pypto.reshape(x, [-1])

    with warnings.catch_warnings(action="error", category=pypto.PyptoWarning):
        kernel(X, blank(4, 6))
