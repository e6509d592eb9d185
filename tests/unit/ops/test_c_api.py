"""The C life cycle is compiled against the stand-in headers, and driven from Python."""

import ctypes
import subprocess
from ctypes import POINTER, byref, c_int32, c_int64, c_size_t, c_void_p

import numpy as np
import pytest
from cpp_support import compile_cpp, needs_compiler

import pypto
from pypto import ops
from pypto.ops import Operand, Plan

pytestmark = needs_compiler

SUCCESS, INVALID_ARGUMENT, UNSUPPORTED_DTYPE, _, WORKSPACE_TOO_SMALL, NOT_SUPPORTED = range(6)
X = np.random.default_rng(0).standard_normal((400, 240), np.float32)


@ops.operator
def centre(size: Operand, unused: Operand | None = None) -> Plan:
    """Takes two stages, with workspace between them. Its argument has the name of a parameter of `execute`."""

    def centre(size, out):
        rows = size - pypto.mean(size, 0, keepdim=True)
        out[:] = rows - pypto.amax(rows, 1, keepdim=True)

    return Plan(centre, size)


class View(ctypes.Structure):
    _fields_ = (("dtype", c_int32), ("rank", c_int32), ("shape", POINTER(c_int64)), ("strides", POINTER(c_int64)))


def view(shape=X.shape, dtype=pypto.DT_FP32, strides=None):
    return byref(View(dtype.value, len(shape), (c_int64 * len(shape))(*shape), strides and (c_int64 * 2)(*strides)))


@pytest.fixture(scope="module")
def prepared():
    return centre.prepare(np.empty_like(X), X)


@pytest.fixture(scope="module")
def library(prepared, tmp_path_factory):
    path = tmp_path_factory.mktemp("operator") / "centre.so"
    compile_cpp(prepared.emit("cpp"), "-shared", "-fPIC", f"-o{path}")
    return ctypes.CDLL(str(path))


def test_create_workspace_execute_destroy(prepared, library):
    descriptor, size, out = c_void_p(), c_size_t(), np.zeros_like(X)
    assert library.pypto_centre_create(byref(descriptor), view(), view(strides=(240, 1))) == SUCCESS
    assert library.pypto_centre_workspace(descriptor, byref(size)) == SUCCESS
    assert size.value == prepared.workspace_bytes > 0
    workspace = np.zeros(size.value + 512, np.uint8)

    def execute(size, source=X.ctypes):
        return library.pypto_centre_execute(descriptor, workspace.ctypes, c_size_t(size), out.ctypes, source, None)

    assert execute(size.value - 1) == WORKSPACE_TOO_SMALL
    assert execute(size.value, None) == INVALID_ARGUMENT
    assert not out.any()
    for _ in range(2):
        workspace[:] = out[:] = 0
        assert execute(size.value) == SUCCESS
        rows = X - X.mean(0)
        np.testing.assert_allclose(out, rows - rows.max(1, keepdims=True), atol=1e-6)
        assert workspace[: size.value].any() and not workspace[size.value :].any()
    assert library.pypto_centre_destroy(descriptor) == SUCCESS


@pytest.mark.parametrize(
    "source, status",
    [
        (view((240, 400)), INVALID_ARGUMENT),
        (view((96000,)), INVALID_ARGUMENT),
        (None, INVALID_ARGUMENT),
        (view(dtype=pypto.DT_FP16), UNSUPPORTED_DTYPE),
        (view(strides=(1, 400)), NOT_SUPPORTED),
    ],
)
def test_create_refuses_other_tensors(library, source, status):
    descriptor = c_void_p(1)
    assert library.pypto_centre_create(byref(descriptor), view(), source) == status
    assert descriptor.value is None


def test_the_header_is_plain_c(prepared):
    user = "int use(pypto_centre_descriptor* d) { return pypto_centre_destroy(d) == PYPTO_SUCCESS; }\n"
    command = ["gcc", "-std=c99", "-pedantic", "-Wall", "-Werror", "-fsyntax-only", "-xc", "-"]
    run = subprocess.run(command, input=prepared.emit("h") + user, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
