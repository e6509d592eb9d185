"""Whatever its layout, an argument gives the right result or a clear error."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import pypto
from pypto.driver import compile_module

F32, ROWS = pypto.DT_FP32, (pypto.DYNAMIC, 24)


@pypto.jit
def shift(x: pypto.Tensor(ROWS, F32), out: pypto.Tensor(ROWS, F32)):
    """Reads x again after writing out, so sharing their memory changes the result."""
    out[:] = x + 1.0
    out[:] = out * x


@pypto.jit
def flatten(x: pypto.Tensor((pypto.DYNAMIC, 24), F32), out: pypto.Tensor((pypto.DYNAMIC,), F32)):
    out[0:24] = pypto.reshape(x[1:2, :], [24]) * 2.0
    out[24:48] = pypto.reshape(x[0:1, :], [24]) + 1.0


@pytest.fixture(scope="module")
def kernel():
    return compile_module(shift.trace(rows(), rows()))


def rows(count=6):
    return np.arange(count * 24, dtype=np.float32).reshape(count, 24)


def misaligned(array):
    moved = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


LAYOUTS = {
    "strided": lambda a: np.repeat(a, 2, axis=1)[:, ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "column_major": np.asfortranarray,
    "byte_swapped": lambda a: a.astype(">f4"),
    "misaligned": misaligned,
}


@pytest.mark.parametrize("lay_out", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_is_read_and_written(kernel, lay_out):
    x, out = lay_out(rows()), lay_out(rows() * 0)
    kernel(x, out)
    np.testing.assert_array_equal(out, (rows() + 1) * rows())
    kernel(x, x)
    np.testing.assert_array_equal(x, (rows() + 1) ** 2)


def test_read_only_and_broadcast_arrays_serve_only_as_inputs(kernel):
    x, out = np.broadcast_to(rows(1), (6, 24)), rows()
    kernel(x, out)
    np.testing.assert_array_equal(out, (x + 1) * x)
    with pytest.raises(ValueError, match="'out' is read-only"):
        kernel(out, x)
    with pytest.raises(ValueError, match="'out', whose elements share memory"):
        kernel(out, np.lib.stride_tricks.as_strided(rows(), (6, 24), (0, 4)))


def test_empty_arrays(kernel):
    assert kernel(rows(0), rows(0)) is None


@pytest.mark.parametrize(
    "arguments,error,message",
    [
        (lambda out: (out,), TypeError, r"takes 2 arguments \(x, out\), but got 1"),
        (lambda out: ([1.0], out), TypeError, "'x' must be a NumPy array or a torch tensor, not list"),
        (lambda out: (rows().astype(np.float64), out), TypeError, "'x' must be an array of float32"),
        (lambda out: (rows().astype(object), out), TypeError, "'x' holds object"),
        (lambda out: (rows().T, out), ValueError, r"'x' must have the shape \[\?, 24\]"),
        (lambda out: (out[1:], out[:-1]), ValueError, "'x' and 'out' overlap in memory"),
    ],
)
def test_a_wrong_argument_is_named_before_anything_is_written(kernel, arguments, error, message):
    out = rows()
    with pytest.raises(error, match=message) as caught:
        kernel(*arguments(out))
    assert isinstance(caught.value, pypto.PyptoError)
    np.testing.assert_array_equal(out, rows())


def test_interleaved_arrays_do_not_overlap(kernel):
    both = rows(12)
    kernel(both[::2], both[1::2])
    np.testing.assert_array_equal(both[1::2], (rows(12)[::2] + 1) * rows(12)[::2])


def test_the_same_memory_under_another_shape():
    x = rows(2)
    flatten(x, x.reshape(-1))
    np.testing.assert_array_equal(x, [rows(2)[1] * 2, rows(2)[1] * 2 + 1])


def test_a_lowered_program_cannot_be_given_one_buffer_twice(kernel):
    x = rows()
    with pytest.raises(ValueError, match="'x' and 'out' are the same memory"):
        compile_module(kernel.ir("pto"))(x, x)


def test_profile_leaves_its_arguments_alone(kernel):
    x, out = rows(), rows()
    assert kernel.profile(x, out).gm_bytes >= 2 * x.nbytes
    kernel.profile(x, x)
    np.testing.assert_array_equal([x, out], [rows(), rows()])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "bool"])
def test_torch_tensors_come_back_as_torch_tensors(dtype):
    torch = pytest.importorskip("torch")

    @pypto.jit
    def copy(x: pypto.Tensor(), out: pypto.Tensor()) -> pypto.Tensor():
        out[:] = x
        return pypto.concat([x, x], 0)

    x = torch.arange(12).reshape(4, 3).to(getattr(torch, dtype)).requires_grad_(dtype != "bool").T
    out = torch.zeros_like(x)
    result = copy(x, out)
    assert torch.equal(out, x) and torch.equal(result, torch.cat([x, x])) and result.dtype == x.dtype


def test_a_0d_array_has_the_shape_1():
    @pypto.jit
    def double(x: pypto.Tensor((1,), pypto.DT_BF16)):
        x[:] = x * 2.0

    x = np.array(1.5, ml_dtypes.bfloat16)
    double(x)
    assert x == 3


def test_slow_imports_wait_for_a_use():
    code = "import sys, pypto, pypto.tools.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"torch", "llvmlite", "ml_dtypes", "rich", "pypto.ops", "pypto.backend.fast"}.intersection(loaded) == set()
