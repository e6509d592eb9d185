import gc
import inspect
import pickle
import pydoc
import weakref

import ml_dtypes
import numpy as np
import pytest

import pypto
from pypto import ops
from pypto.ops import Operand, Plan


def randn(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


@ops.operator
def extremes(x: Operand, rows: Operand | None = None, *, with_least: bool = False) -> Plan:
    """The greatest of each row, and perhaps the least."""
    count = (rows or x).shape[0]

    def extremes(greatest, x, rows, least=None):
        chosen = x if rows is None else pypto.index_select(x, 0, rows)
        greatest[:] = pypto.amax(chosen, 1)
        if least is not None:
            least[:] = pypto.amin(chosen, 1)

    def check(rows):
        ops.require(rows is None or rows.max() < x.shape[0], "a row is missing")

    names = ["greatest", "least"][: 1 + with_least]
    return Plan(extremes, dict.fromkeys(names, Operand((count,), x.dtype)), check)


def test_the_three_entry_points_have_signatures_and_docstrings():
    shared = "dim: int = -1, backend: str | None = None, *, target: Target | str | None = None)"
    assert str(inspect.signature(ops.softmax)) == f"(src: Array, {shared}"
    assert str(inspect.signature(ops.prepare_softmax)) == f"(out: Array, src: Array, {shared}"
    for name in ops.OPERATORS:
        for entry in (name, f"{name}_", f"prepare_{name}"):
            assert entry in ops.__all__ and getattr(ops, entry).__name__ == entry
            assert getattr(ops, name).__doc__ in getattr(ops, entry).__doc__


def test_the_entry_points_can_be_pickled_and_asked_for_help():
    entries = [ops.rope, ops.rope_, ops.prepare_rope]
    assert pickle.loads(pickle.dumps(entries)) == entries
    # Newer versions of Python give each parameter a line.
    assert "rope(src:Array,cos:Array" in "".join(pydoc.plaintext.document(ops.rope).split())


def test_a_misspelt_name_or_argument_is_named():
    with pytest.raises(AttributeError, match="softmax"):
        ops.sofmax  # noqa: B018
    with pytest.raises(pypto.ArgumentTypeError, match=r"softmax_\(out, src, dim, .*'axis'"):
        ops.softmax_(randn(2), randn(2), axis=0)


def test_a_prepared_operator_reads_its_tensors_at_each_run():
    x, y, out = randn(5, 9), randn(5, 9, seed=1), np.zeros((5, 9), np.float32)
    with ops.prepare_vector_add(out, x, y) as prepared:
        assert prepared.profile().gm_bytes == 3 * x.nbytes and not out.any()
        x += 1
        np.testing.assert_array_equal(prepared.run(), x + y)
        assert prepared.run_inputs(y, y) is out
        np.testing.assert_array_equal(out, y + y)
        np.testing.assert_array_equal(prepared.run(), x + y)
        assert "pto.tadd" in prepared.emit("pto") and isinstance(prepared.kernel, pypto.CompiledKernel)


@pytest.mark.parametrize(
    "inputs, error, message",
    [
        ([randn(4)], TypeError, r"2 input tensors \(a, b\), but run_inputs got 1"),
        ([randn(4), randn(5)], ValueError, r"'b' must have the shape \[4\]"),
        ([randn(4).astype(np.float16), randn(4)], TypeError, "'a' must be DT_FP32"),
        ([randn(8)[::2], randn(4)], ValueError, "'a' must be contiguous"),
    ],
)
def test_other_inputs_are_checked_before_anything_is_written(inputs, error, message):
    out = np.zeros(4, np.float32)
    with ops.prepare_vector_add(out, randn(4), randn(4)) as prepared, pytest.raises(error, match=message):
        prepared.run_inputs(*inputs)
    assert not out.any()


@pytest.mark.parametrize(
    "out, error, message",
    [
        (np.zeros((3, 4), np.float32), ValueError, r"'out' must have the shape \[4, 3\]"),
        (np.zeros((4, 3), np.float16), TypeError, "'out' must be DT_FP32"),
        (np.zeros((3, 4), np.float32).T, ValueError, "'out' must be contiguous"),
        (np.frombuffer(bytes(48), np.float32).reshape(4, 3), ValueError, "'out' is read-only"),
    ],
)
def test_a_wrong_output_is_refused(out, error, message):
    with pytest.raises(error, match=message):
        ops.prepare_copy(out, randn(4, 3))
    assert not out.any()


def test_a_destroyed_operator_says_so_and_lets_go_of_its_tensors():
    x = randn(4)
    prepared, alive = ops.prepare_copy(randn(4), x), weakref.ref(x)
    prepared.run()
    prepared.destroy()
    prepared.destroy()
    uses = (prepared.run, prepared.run_inputs, prepared.profile, prepared.__enter__, lambda: prepared.emit("h"))
    for use in (*uses, lambda: prepared.workspace_bytes, lambda: prepared.kernel):
        with pytest.raises(pypto.PyptoError, match=r"was destroyed.*prepare_copy again"):
            use()
    del x
    gc.collect()
    assert alive() is None


def test_an_output_may_overlap_an_input():
    memory = randn(40)
    expected = memory[:32] + memory[8:]
    np.testing.assert_array_equal(ops.vector_add_(memory[4:36], memory[:32], memory[8:]), expected)


def test_optional_inputs_and_several_outputs():
    x, rows = randn(5, 9), np.int32([4, 0])
    np.testing.assert_array_equal(extremes(x), x.max(1))
    np.testing.assert_array_equal(extremes(x, rows, with_least=True), [x[rows].max(1), x[rows].min(1)])
    out = np.zeros(5, np.float32)
    with pytest.raises(TypeError, match=r"`out` is a tuple \(greatest, least\)"):
        extremes.into(out, x, with_least=True)
    with pytest.raises(ValueError, match="'greatest' and 'least' overlap"):
        extremes.into((out, out), x, with_least=True)


def test_values_are_checked_before_every_run():
    out, rows = np.zeros(2, np.float32), np.int32([4, 0])
    with extremes.prepare(out, randn(5, 9), rows) as prepared:
        rows[1] = 5
        with pytest.raises(ValueError, match="a row is missing"):
            prepared.run()
    assert not out.any()


def test_a_compilation_is_reused_for_the_same_shapes_and_constants():
    def compiled(x, **options):
        return ops.prepare_rms_norm(np.empty_like(x), x, **options).kernel._lowered

    first = compiled(randn(3, 7))
    assert compiled(randn(3, 7, seed=1), dim=1) is first
    assert compiled(randn(3, 7), eps=0.5) is not first
    assert compiled(randn(3, 7), target="a5") is not first


def test_a_backend_that_cannot_run_is_not_implemented():
    with pytest.raises(NotImplementedError, match="'nvidia' cannot run here") as raised:
        ops.copy(randn(4), "nvidia")
    assert isinstance(raised.value, pypto.PyptoError)


def test_torch_tensors_give_torch_tensors():
    torch = pytest.importorskip("torch")
    x = torch.randn(6, 40, generator=torch.Generator().manual_seed(0)).bfloat16()
    torch.testing.assert_close(ops.softmax(x), x.softmax(1))
    torch.testing.assert_close(ops.reduce_sum(x[0]), x[0].sum())
    assert ops.copy_(np.empty((6, 40), ml_dtypes.bfloat16), x).tolist() == x.tolist()
    with pytest.raises(ValueError, match="'src' is on meta"):
        ops.copy(x.to("meta"))


@pytest.mark.parametrize("dtype", [np.float16, np.dtype("float32"), ml_dtypes.bfloat16])
def test_a_dtype_may_be_numpys(dtype):
    a = np.ones((2, 2), np.float16)
    assert ops.matmul(a, a, out_dtype=dtype, backend="interpreter").dtype == dtype
    with pytest.raises(TypeError, match="'out_dtype' must be"):
        ops.matmul(a, a, out_dtype=np.complex64)


@pytest.mark.parametrize(
    "options",
    [
        {"epilogue": lambda x: None},
        {"epilogue": lambda x, y: x},
        {"epilogue": np.exp},
        {"schedule": pypto.MatmulSchedule(block=(17, 16, 16))},
        {"target": pypto.Target(acc_bytes=32)},
    ],
    ids=["no result", "two parameters", "NumPy", "schedule", "target"],
)
def test_a_fault_inside_a_library_kernel_is_put_at_the_call(options):
    a = randn(16, 16)
    with pytest.raises(pypto.PyptoError) as raised:
        ops.matmul(a, a, **options)
    assert raised.value.location.source_line() == "ops.matmul(a, a, **options)"


def test_a_fault_inside_an_epilogue_stays_at_its_line():
    def epilogue(x):
        return x + pypto.zeros(3, 5)

    with pytest.raises(pypto.CompileError) as raised:
        ops.matmul(randn(16, 16), randn(16, 16), epilogue=epilogue)
    assert raised.value.location.source_line() == "return x + pypto.zeros(3, 5)"


@pytest.mark.parametrize("name,value", [("scale", 10**400), ("scale", -1e39), ("window", -(10**5000))], ids=range(3))
def test_a_constant_that_is_too_large_is_named(name, value):
    q = np.zeros((1, 1, 2, 16), np.float16)
    with pytest.raises(pypto.errors.ArgumentValueError, match=f"{name}.* (too large|finite in FP32)"):
        ops.flash_attention(q, q, q, **{name: value})
