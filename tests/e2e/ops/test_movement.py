"""Ops that make and rearrange tensors, and those that index them."""

import numpy as np
import pytest
from op_cases import Case, check_cases, dtypes_and_layouts, sample
from tensor_ops import DTYPES, FLOATS, INTEGERS

import pypto
from pypto.errors import OutOfBoundsError


def spread_first(axis):
    def kernel(a, b):
        line = pypto.view(a, [1 if dim == axis else size for dim, size in enumerate(a.shape)], [0] * a.dim)
        return pypto.where(a == b, a, line)

    return Case(kernel, lambda a, b: np.where(a == b, a, a.take([0], axis)))


@dtypes_and_layouts(DTYPES)
def test_layout(dtype, layout):
    rank = len(layout.shape)
    cases = {
        "transpose": Case(lambda a, b: pypto.transpose(a, 0, -1), lambda a, b: a.swapaxes(0, -1)),
        "unsqueeze": Case(lambda a, b: pypto.unsqueeze(a, -1), lambda a, b: a[..., None]),
        "full": Case(lambda a, b: pypto.full([3, 70], 1, a.dtype), lambda a, b: np.ones((3, 70), a.dtype)),
        "arange": Case(lambda a, b: pypto.cast(pypto.arange(70), a.dtype), lambda a, b: np.arange(70).astype(a.dtype)),
    }
    cases |= {f"broadcast {axis}": spread_first(axis) for axis in range(rank)}
    if layout.valid is None:
        cases["reshape"] = Case(
            lambda a, b: pypto.reshape(pypto.transpose(a, 0, -1), [-1]), lambda a, b: a.swapaxes(0, -1).ravel()
        )
        for axis in {0, rank - 1}:
            cases[f"concat {axis}"] = Case(
                lambda a, b, axis=axis: pypto.concat([a, b, a], axis),
                lambda a, b, axis=axis: np.concatenate([a, b, a], axis),
            )
    check_cases(cases, layout, sample(dtype, layout.shape, 1), sample(dtype, layout.shape, 2))


def scattered(x, index, source, axis, combine):
    result = x.copy()
    for cell in np.ndindex(index.shape):
        target = (*cell[:axis], index[cell], *cell[axis + 1 :])
        result[target] = combine(result[target], source[cell])
    return result


UPDATES = {None: lambda old, new: new, "add": np.add, "multiply": np.multiply}


def indexing(axis, updates):
    def listed(index):
        """The first line of the index along its last axis."""
        return index[(0,) * (len(index.shape) - 1)] if len(index.shape) > 1 else index

    cases = {
        "gather": Case(lambda a, b, i: pypto.gather(a, axis, i), lambda a, b, i: np.take_along_axis(a, i, axis)),
        "index_select": Case(
            lambda a, b, i: pypto.index_select(a, axis, listed(i)), lambda a, b, i: a.take(listed(i), axis)
        ),
    }
    for update in updates:
        cases[f"scatter {update}"] = Case(
            lambda a, b, i, update=update: pypto.scatter(a, axis, i, b, reduce=update),
            lambda a, b, i, update=update: scattered(a, i, b, axis, UPDATES[update]),
        )
    return {f"{name} on axis {axis}": case for name, case in cases.items()}


@dtypes_and_layouts(DTYPES)
def test_indexing(dtype, layout):
    rng, valid = np.random.default_rng(0), layout.valid or layout.shape
    # Sums and products of these are exact, even in bf16.
    a, b = (rng.choice([1, 2], layout.shape).astype(dtype) for _ in range(2))
    if dtype.kind == "b":
        a, b = (sample(dtype, layout.shape, seed) for seed in (1, 2))
    for axis, index_type in {0: np.int64, len(valid) - 1: np.int32}.items():
        index = rng.integers(0, valid[axis], layout.shape).astype(index_type)
        check_cases(indexing(axis, UPDATES if axis == 0 else [None, "add"]), layout, a, b, index)


@pytest.mark.parametrize("width", [3, 40])
@pytest.mark.parametrize("dtype", [FLOATS[2], INTEGERS[3], INTEGERS[4]], ids=str)
def test_rows_are_put_and_added_in_order(dtype, width):
    @pypto.jit
    def kernel(put: pypto.Tensor(), added: pypto.Tensor(), rows: pypto.Tensor(), index: pypto.Tensor()):
        pypto.index_put_(put, (index,), rows)
        pypto.index_add_(added, 0, index, rows)

    rng = np.random.default_rng(0)
    table, rows = (rng.integers(0, 9, (count, width)).astype(dtype) for count in (9, 60))
    index, put, added = rng.integers(0, 8, 60), table.copy(), table.copy()
    kernel(put, added, rows, index)
    expected_put, expected_sum = table.copy(), table.copy()
    for position, row in zip(index, rows, strict=True):
        expected_put[position] = row
        expected_sum[position] += row
    assert np.array_equal(put, expected_put)
    assert np.array_equal(added, expected_sum)


@pytest.mark.parametrize("width", [3, 40])
def test_a_bad_index_is_reported_with_its_tensor_at_its_line(width):
    @pypto.jit
    def kernel(table: pypto.Tensor(), ids: pypto.Tensor(), out: pypto.Tensor()):
        out[:] = pypto.index_select(table, 0, ids)

    with pytest.raises(OutOfBoundsError, match=r"index 9 is outside axis 0 of .*'table', whose size is 9") as raised:
        kernel(np.ones((9, width), np.float32), np.array([1, 9]), np.zeros((2, width), np.float32))
    assert "pypto.index_select(table, 0, ids)" in str(raised.value)
