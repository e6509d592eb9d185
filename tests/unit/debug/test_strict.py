"""Strict mode reports each thing that is not portable at its line, and nothing else."""

import inspect
import re
import warnings

import numpy as np
import pytest
from jit_support import ANY, F32, I64, ROWS, blank, close, randn

import pypto

X = randn(64, 32)


def reports(function, *args):
    """What strict mode says about each line."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            pypto.compile(function, *args, strict=True)
        except pypto.CompileError as error:
            return [(int(line), text) for line, text in re.findall(r"\.py:(\d+): (.*)", str(error))]
    return [(each.lineno, f"warning: {each.message}") for each in caught]


def assert_reports_what_is_marked(function, *args):
    lines, first = inspect.getsourcelines(function)
    marks = [
        (n, *found.groups()) for n, line in enumerate(lines, first) if (found := re.search(r"# (\w+): (.*)", line))
    ]
    found = sorted(reports(function, *args))
    assert [line for line, _ in found] == [line for line, _, _ in marks]
    for (_, text), (_, kind, words) in zip(found, marks, strict=True):
        assert text.startswith(kind) and words in text


def test_operations():
    def kernel(x: ANY, out: ANY):
        y = x * 2.0  # error: no tile shape
        pypto.set_vec_tile_shapes(32, 32)
        y = 1.0 - y  # error: first operand
        y = 2.0 / y  # error: tensor on its left
        y = pypto.add(1.0, y)  # error: first operand
        y = -y  # error: `-x`
        y = pypto.where(y > 0.0, y, x)  # error: pypto.where
        y = pypto.clamp(y, 0.0, 1.0)  # error: pypto.clamp
        y = y + pypto.mean(y, -1, True)  # error: pypto.mean
        one = pypto.sum(y, [0, 1], True)  # error: one axis
        y = y + pypto.amax(y, keepdim=True)  # error: one axis
        y = y + pypto.expand_clone(one, [64, 32])  # error: one axis at a time
        pypto.cast(y, I64)  # error: DT_INT64
        pypto.tensor([4, 4], I64)  # error: DT_INT64
        pypto.view(y, [128, 32], [0, 0])  # error: larger than its source
        for i in pypto.loop(1, 4):
            pypto.view(y, [i, 32], [0, 0])  # error: must be constant
        out[:] = y

    assert_reports_what_is_marked(kernel, X, X.copy())


def test_vector_tiles():
    def kernel(x: ANY, out: ANY):
        pypto.set_vec_tile_shapes(256, 128)  # error: 32768 elements; the limit is 16384
        y = x + 1.0
        pypto.set_vec_tile_shapes(1, 8)
        y = y + 1.0  # error: 4096 tiles; the limit is 2048
        pypto.set_vec_tile_shapes(128)
        y = y + 1.0  # error: 2 axes
        pypto.set_vec_tile_shapes(64, 128, 1)  # warning: more sizes
        y = y + 1.0
        pypto.set_vec_tile_shapes(100, 128)
        out[:] = y + 1.0  # warning: does not divide

    assert_reports_what_is_marked(kernel, randn(256, 128), blank(256, 128))


def test_products():
    def kernel(a: ANY, b: ANY, long: ANY, out: ANY):
        pypto.matmul(b, b, F32)  # error: no cube tile
        pypto.set_cube_tile_shapes([128, 128], [32, 128], [256, 256], True, False)
        pypto.matmul(a, b, F32)  # error: does not broadcast
        pypto.matmul(long, long, F32, b_trans=True)  # error: at most 65535
        out[:] = pypto.matmul(out, b[0], F32)  # warning: 256 rows
        pypto.set_cube_tile_shapes([64, 96], [32, 32], [32, 32])  # error: no multiple of its L0 size
        pypto.matmul(b, b, F32)
        pypto.set_cube_tile_shapes([256, 256], [128, 128], [32, 32])  # error: 131072 bytes of L0A
        pypto.matmul(b, b, F32)

    assert_reports_what_is_marked(kernel, randn(2, 16, 16), randn(1, 16, 16), blank(2, 65536), blank(256, 16))


def test_risky_patterns_only_warn():
    def kernel(x: ROWS, column: ANY, out: ANY):
        pypto.set_vec_tile_shapes(16, 32)
        total = pypto.tensor([16, 32], F32)
        for i in pypto.loop(0, x.shape[0], 16, unroll_list=[4, 1]):  # warning: unroll_list=[1]
            for _ in pypto.loop(2):  # warning: submit_before_loop
                part = pypto.view(x, [16, 32], [i, 0])  # warning: valid_shape
                pypto.reshape(part, [32, 16], inplace=True)  # warning: inplace=False
                total[:] = total + part  # warning: 'total' is read before it is written
        out[:] = total * column  # warning: last axis of 1

    assert_reports_what_is_marked(kernel, X, randn(16, 1), blank(16, 32))


def portable(x: ROWS, w: ANY, out: ROWS):
    pypto.set_vec_tile_shapes(16, 32)
    pypto.set_cube_tile_shapes([128, 128], [32, 128], [256, 256], True, False)
    for i in pypto.loop(0, x.shape[0], 16, unroll_list=[1]):
        rows = pypto.view(x, [16, 32], [i, 0], valid_shape=[(x.shape[0] - i).min(16), 32])
        total = pypto.tensor([16, 32], F32)
        for j in pypto.loop(2, submit_before_loop=True):
            if pypto.is_loop_begin(j):
                total[:] = 1.0 + 2.0 * pypto.neg(rows)
            else:
                total[:] = total + pypto.softmax(pypto.matmul(rows, w, F32), -1)
        scale = pypto.expand_clone(pypto.amax(pypto.abs(total), -1, True), [16, 32])
        pypto.assemble(pypto.rms_norm(pypto.clip(total, -9.0, 9.0) / scale), [i, 0], out)


def test_a_portable_kernel_gets_no_report():
    assert reports(portable, X, randn(32, 32), X.copy()) == []


def test_the_environment_turns_it_on_for_a_kernel_that_is_already_compiled(monkeypatch):
    def flipped(x: ANY) -> ANY:
        return 1.0 - x

    kernel = pypto.jit(flipped)
    close(kernel(X), 1 - X)
    monkeypatch.setenv("PYPTO_STRICT", "1")
    with pytest.raises(pypto.CompileError, match="2 errors") as raised:
        kernel(X)
    assert raised.value.location.source_line() == "return 1.0 - x"
    close(pypto.compile(kernel, X, strict=False)(X), 1 - X)
    close(pypto.ops.softmax(X), np.exp(X) / np.exp(X).sum(-1, keepdims=True))


def test_ir_cannot_be_checked():
    with pytest.raises(pypto.ArgumentValueError, match="cannot check IR"):
        pypto.compile(pypto.compile(lambda x: x.fill_(0), X).ir("pypto"), strict=True)
