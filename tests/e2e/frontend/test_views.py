"""Indexing, windows, reshapes, writes and the valid shapes that they pass on."""

import numpy as np
import pytest
from jit_support import (
    F16,
    F32,
    I32,
    ROWS,
    blank,
    check,
    check_writes,
    close,
    count,
    ints,
    observe,
    padded,
    randn,
)

import pypto

X, CUBE = count(8, 12), count(3, 4, 8)
S = np.s_


@pytest.mark.parametrize(
    "key", [S[1:3, 1:, :5], S[1], S[-1, 1:-1], S[..., 2], S[:, -2, ...], S[0, ..., -3:], S[:, :, :]], ids=str
)
def test_reads_match_numpy(key):
    check(lambda x: (x[key], (x + 0.0)[key]), [CUBE], (CUBE[key], CUBE[key]))


@pytest.mark.parametrize("key", [S[1:3, 1:, :5], S[1], S[-1, 1:-1], S[..., 2], S[:2]], ids=str)
def test_writes_match_numpy(key):
    def kernel(value, out):
        out[key] = value

    expected = blank(3, 4, 8)
    expected[key] = CUBE[key]
    check_writes(kernel, [CUBE[key].copy()], expected)


def test_slices_are_not_clamped_and_their_size_folds():
    def shapes(x):
        assert x[:] is x
        for i in pypto.loop(4):
            moving = x[i * 2 : (i + 1) * 2, x.shape[1] - 4 :].shape
        return x[0:100].shape, x[0:100].valid_shape, moving

    assert observe(shapes, X) == ([100, 12], [8, 12], [2, 4])


def test_a_write_ignores_its_stops_and_is_clipped():
    def kernel(x, out):
        out[1:2, 0:1] = x[0:2, 0:3]
        out[3:, ...] = x[4:8, 0:4]
        out[0:1, 2:] = 5.0

    expected = blank(5, 4)
    expected[1:3, :3], expected[3:], expected[0, 2:] = X[:2, :3], X[4:6, :4], 5
    check_writes(kernel, [X], expected)


def test_scalars_are_loaded_and_stored_in_program_order():
    def kernel(table, out):
        out[0, 0] = table[1, table[0, 1]]
        out[0, 1] = out[0, 0] + (table * 2)[1, -1]
        out[0, 0] = 1
        out[1:, :] = pypto.full([1, 2], out[0, 0] + table[1][0], I32)

    check_writes(kernel, [ints([5, 2, 0], [7, 8, 9])], ints([1, 27], [8, 8]))


def test_a_slice_with_a_tensor_gathers_and_scatters():
    index = ints([2, 0], [1, 3])

    def scattered(x, index):
        copy = pypto.clone(x)
        copy[1:index] = 0.5
        return x[1:index], copy

    expected = X[:2].copy()
    np.put_along_axis(expected, index, 0.5, 1)
    check(scattered, [X[:2], index], (np.take_along_axis(X[:2], index, 1), expected))


def test_a_window_may_overhang_or_miss_its_source():
    @pypto.jit
    def kernel(x, at, out):
        pypto.assemble(pypto.view(input=x, shape=[4, 8], offsets=[at[0], at[1]]) + 1.0, [0, 0], out)

    for row, column in ((0, 0), (6, 9), (8, 0), (50, 50)):
        check_writes(kernel, [X, ints(row, column)], padded(X[row : row + 4, column : column + 8] + 1, 4, 8))
    with pytest.raises(pypto.OutOfBoundsError, match="axis 0 of 'x'"):
        kernel(X, ints(-1, 0), blank(4, 8))


def test_an_index_from_data_is_checked_against_its_own_axis():
    @pypto.jit
    def kernel(x, at, out):
        out[:] = x[0, at[0]]

    check_writes(kernel, [CUBE, ints(3)], CUBE[0, 3])
    with pytest.raises(pypto.OutOfBoundsError, match="axis 1 of 'x'"):
        kernel(CUBE, ints(4), blank(8))


def test_a_window_with_nothing_valid_may_be_anywhere():
    def kernel(x, at, out):
        out[:] = pypto.view(x, [4, 12], [at[0], 0], valid_shape=[at[1], 12])

    check_writes(kernel, [X, ints(-4, 0)], blank(4, 12))


def test_a_view_of_a_buffer_can_be_narrowed_and_widened_again():
    def kernel(x, out):
        narrow = pypto.view(x, [4, 12], valid_shape=[1, 2])
        out[:] = pypto.view(narrow, [4, 12], [0, 0], valid_shape=[3, 12])

    check_writes(kernel, [X], padded(X[:3], 4, 12))


def test_widening_a_computed_tensor_exposes_poison():
    @pypto.jit
    def kernel(x, rows, out):
        doubled = pypto.view(x, [4, 12], [0, 0], valid_shape=[2, 12]) * 2.0
        out[:] = pypto.view(doubled, [4, 12], [0, 0], valid_shape=[rows[0], 12])

    check_writes(kernel, [X, ints(1)], padded(X[:1] * 2, 4, 12))
    with pytest.raises(pypto.UninitializedError, match="doubled"):
        kernel(X, ints(3), blank(4, 12))


def test_bytes_are_reinterpreted():
    halves = randn(4, 8, dtype=np.float16)
    check(
        lambda x, h: (pypto.view(x, dtype=I32), pypto.view(x[2:4], dtype=pypto.DT_INT8), (h + 0.0).view(dtype=F32)),
        [X, halves],
        (X.view(np.int32), X[2:4].view(np.int8), halves.view(np.float32)),
    )


def test_assemble_forms_keep_program_order():
    def kernel(x, out):
        assert pypto.assemble(x[0:2], [0, 0], out, parallel=False) is None
        pypto.assemble([(x[2:4], [1, 0]), (x[4:5], [2, 0])], out)
        out.assemble(x[7:8], [3, 0])
        pypto.atomic_add(x[0:2], [2, 0], out)

    check_writes(kernel, [X], np.stack([X[0], X[2], X[4] + X[0], X[7] + X[1]]))


def test_a_local_tensor_is_read_and_written_in_program_order():
    def shifted(x):
        local = pypto.tensor([8, 12], F32, "local")
        local[:] = x
        before = local[0:4]
        local[2:, :] = local[0:6]
        return local, before

    check(shifted, [X], (np.vstack([X[:2], X[:6]]), X[:4]))


def test_every_spelling_of_a_whole_write():
    def kernel(x, out):
        a, b, c = pypto.tensor([8, 12], F32), pypto.Tensor(), pypto.tensor([1], F16)
        for _ in pypto.loop(2):
            a[:, :] = x
            b.move(a + 1.0)
            c[...] = b
        out[:] = c

    check_writes(kernel, [X], X + 1)


def test_a_partly_valid_value_overwrites_only_its_box():
    def filled(x):
        local = pypto.zeros(4, 12)
        local[:] = pypto.view(x, [4, 12], [6, 0])
        assert local.valid_shape == [2, 12]
        return pypto.view(local, [4, 12], [0, 0], valid_shape=[4, 12])

    check(filled, [X], np.vstack([X[6:], np.zeros((2, 12))]))


@pytest.mark.parametrize(
    "shape,valid,new,expected",
    [
        ([8, 12], [3, 12], [8, 3, 4], [3, 3, 4]),
        ([8, 12], [3, 12], [-1], [36]),
        ([8, 12], [4, 12], [4, 2, 12], [2, 2, 12]),
        ([8, 12], [8, 4], [2, 4, 3, 4], [2, 4, 1, 4]),
        ([1, 12], [1, 5], [12, 1], [5, 1]),
        ([8, 12], [1, 5], [96], [5]),
        ([8, 12], [3, 5], [96], [96]),
    ],
)
def test_reshape_keeps_a_valid_box_and_otherwise_resets_it(shape, valid, new, expected):
    def reshaped(x):
        return pypto.reshape(pypto.view(x, shape, [0, 0], valid_shape=valid) + 0.0, new)

    def kernel(x, out):
        out[:] = reshaped(x)

    assert observe(lambda x: reshaped(x).valid_shape, X) == expected
    whole = X[: shape[0]].reshape(new)
    if np.prod(expected) == np.prod(valid):
        check_writes(kernel, [X], padded(whole[tuple(map(slice, expected))], *whole.shape))


def test_a_reshape_that_is_no_box_keeps_each_cell_in_its_place():
    def there_and_back(x):
        flat = pypto.reshape(pypto.view(x, [8, 12], [0, 0], valid_shape=[3, 5]) + 0.0, [96])
        return pypto.reshape(flat, [8, 12])[0:3, 0:5]

    check(there_and_back, [X], X[:3, :5])
    with pytest.raises(pypto.UninitializedError):
        check(lambda x: pypto.reshape(pypto.view(x, [8, 12], valid_shape=[8, 5]), [96]), [X], X.ravel())


@pytest.mark.parametrize(
    "reshaped",
    [
        lambda x: pypto.reshape(x, [2, 6]),
        lambda x: pypto.reshape(x, [2, 6], inplace=True),
        lambda x: pypto.reshape(x * 1.0, [-1, 6]),
    ],
)
def test_a_reshape_of_a_run_time_shape_keeps_the_number_of_cells(reshaped):
    @pypto.jit
    def kernel(x: pypto.Tensor([pypto.DYNAMIC, 3], F32), out: pypto.Tensor([2, 6], F32)):
        out[:] = reshaped(x)

    x, out = randn(5, 3), blank(2, 6)
    kernel(x[:4], out)
    close(out, x[:4].reshape(2, 6))
    for rows in (3, 5):
        with pytest.raises(pypto.OutOfBoundsError, match="is reshaped to"):
            kernel(x[:rows], out)


def test_a_slice_of_symbolic_size_goes_with_a_clipped_window():
    def kernel(x, out):
        for i in pypto.loop(0, 8, 3):
            out[i:, :] = x[i : min(i + 3, 8)] + pypto.view(x, [3, 12], [i, 0])

    check_writes(kernel, [X], 2 * X)


def test_dynamic_parameters_are_flattened_and_written_through():
    four_axes = pypto.Tensor([pypto.DYNAMIC, pypto.DYNAMIC, ...])

    @pypto.jit
    def kernel(x: four_axes, out: four_axes):
        rows = x.shape[0] * x.shape[1]
        source, target = (pypto.reshape(t, [rows, 8], inplace=True) for t in (x, out))
        for i in pypto.loop(0, rows, 5):
            target[i:, :] = pypto.view(source, [5, 8], [i, 0]) * 2.0
        out.move(target)

    for batch in (1, 3):
        check_writes(kernel, [count(batch, 4, 2, 4)], 2 * count(batch, 4, 2, 4))


@pytest.mark.parametrize("separate", [False, True])
def test_a_flat_alias_is_moved_into_its_four_axis_output(separate):
    @pypto.jit
    def kernel(cache: ROWS, slots: ROWS, rows: ROWS, cache_out: ROWS):
        flat = pypto.reshape(cache, [cache.shape[0] * 4, 8], inplace=True)
        for i in pypto.loop(0, slots.shape[0], 2):
            cache_out.move(pypto.scatter_update(flat, -2, slots[i : i + 2], rows[i : i + 2]))

    cache, rows, expected = CUBE.reshape(3, 4, 1, 8).copy(), randn(3, 8), CUBE.reshape(12, 8).copy()
    out = blank(3, 4, 1, 8) if separate else cache
    kernel(cache, ints([11], [0], [5]), rows, out)
    expected[[11, 0, 5]] = rows
    close(out.reshape(12, 8), expected)
    close(cache, out)


def test_valid_shapes_pass_through_operations():
    def valid_shapes(x):
        part = pypto.view(x, [8, 12], [0, 0], valid_shape=[3, 5])
        results = [
            part + x[0:1],
            x[:, 0:1] * part,
            pypto.sum(part, 0, keepdim=True),
            pypto.transpose(part, 0, 1),
            pypto.matmul(part, x, F32, b_trans=True),
            pypto.full([4, 4], 1.0, F32, valid_shape=[2, 9]),
            pypto.expand_clone(part[0:1], [6, 12], valid_shape=[4, 5]),
            pypto.concat([x, part], 0),
            pypto.unsqueeze(part, 1),
            pypto.topk(part, 8)[1],
            x + pypto.view(x, [1, 12], [8, 0]),
        ]
        return [result.valid_shape for result in results]

    expected = [[3, 5], [3, 5], [1, 5], [5, 3], [3, 8], [2, 4], [4, 5], [11, 5], [3, 1, 5], [3, 5], [0, 12]]
    assert observe(valid_shapes, X) == expected


def test_reductions_and_matmul_cover_only_valid_cells():
    def masked(x, n):
        part = pypto.view(x * 0.1, [8, 12], [0, 0], valid_shape=[8, n[0]])
        return pypto.amin(-part, -1), pypto.mean(part, -1), pypto.matmul(part, x, F32, b_trans=True)

    part = X[:, :5] * 0.1
    check(masked, [X, ints(5)], (-part.max(-1), part.mean(-1), part @ X[:, :5].T))


def test_a_unit_axis_that_may_be_empty():
    @pypto.jit
    def kernel(x: ROWS, at: ROWS, out: ROWS):
        page = pypto.reshape(pypto.view(x, [1, 4, 8], [at[0], 0, 0]), [4, 8])
        pairs = pypto.reshape(page - pypto.amax(page, 0, keepdim=True), [2, 16])
        out[0:, :] = pypto.concat([pairs, pairs + pypto.ones(1, 16)], 0)

    pairs = (CUBE[2] - CUBE[2].max(0)).reshape(2, 16)
    check_writes(kernel, [CUBE, ints(2)], np.vstack([pairs, pairs + 1]))
    check_writes(kernel, [CUBE, ints(3)], blank(4, 16))


def test_flattened_windows_of_different_lengths_are_combined_and_split_again():
    @pypto.jit
    def kernel(x, rows, out):
        a, b = (pypto.reshape(pypto.view(x, [8, 12], valid_shape=[rows[k], 12]), [24, 4]) for k in range(2))
        out[:] = pypto.amax(pypto.reshape(a + b, [8, 12]), -1)

    for rows in (ints(5, 3), ints(0, 8)):
        check_writes(kernel, [X, rows], padded(2 * X[: rows.min()].max(-1), 8))


def test_concat_keeps_each_part_at_its_nominal_place():
    def joined(x, n):
        return pypto.concat([pypto.view(x, [4, 12], valid_shape=[n[0], 12]), x[6:8]])

    check(lambda x, n: (joined(x, n)[0:3], joined(x, n)[4:6]), [X, ints(3)], (X[:3], X[6:]))
    with pytest.raises(pypto.UninitializedError):
        check(joined, [X, ints(3)], X[:6])


def test_whole_tensor_operations_on_dynamic_axes():
    def whole(x, y):
        return pypto.softmax(x + y, 0)[1:], pypto.mean(x, 0), pypto.reshape(x, [-1, 4]), pypto.concat([x, y])

    x, y = randn(5, 12), randn(5, 12, seed=1)
    weights = np.exp(x + y) / np.exp(x + y).sum(0)
    check(whole, [x, y], (weights[1:], x.mean(0), x.reshape(-1, 4), np.vstack([x, y])), annotation=ROWS)


def test_dynamic_axes_that_must_match_are_checked():
    @pypto.jit
    def kernel(x: ROWS, y: ROWS, out: ROWS):
        out[:] = x + y

    for rows in ((3, 4, 4), (4, 3, 4), (4, 4, 3)):
        with pytest.raises(pypto.OutOfBoundsError):
            kernel(*(blank(n, 8) for n in rows))
