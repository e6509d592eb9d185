"""Kernels in the shapes that make tile compilers go wrong without a message.

The simulator reports races and unwritten data itself, so a run that ends with the right values was also well ordered.
Outputs start as UNTOUCHED, which shows stray and missing writes, and cells that must not be read hold NaN.
"""

import dataclasses
import inspect

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal
from xdsl.context import Context

import pypto
from pypto import DT_BF16, DT_FP16, DT_FP32, DT_INT8, DT_INT32, DYNAMIC, CastMode, Tensor
from pypto.driver.parsing import parse_module
from pypto.interpreter import simulate
from pypto.lowering.pipeline import PyptoPipelinePass

UNTOUCHED = -77
ROWS = Tensor[[DYNAMIC, ...], DT_FP32]
ONE_CORE = pypto.Target(cube_cores=1, vector_cores=2)
"""So that small loops repeat on a core instead of being spread."""


def data(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape).astype(dtype)


def blank(*shape, dtype=np.float32):
    return np.full(shape, UNTOUCHED, dtype)


def ints(*values):
    return np.array(values, np.int32)


def close(actual, expected, tolerance=1e-5):
    assert actual.shape == np.shape(expected)
    assert_allclose(actual.astype(np.float64), expected, rtol=tolerance, atol=tolerance, equal_nan=False)


def run(kernel, *arguments, target=ONE_CORE):
    compiled = pypto.compile(kernel, *arguments, target=target)
    compiled(*arguments)
    return compiled


def lowered(kernel, *arguments, check=None, **options):
    """The kernel after the pipeline, with some passes' options changed. `check` sees it after every pass."""
    module = kernel.trace(*arguments, target=ONE_CORE)
    for step in PyptoPipelinePass().passes(module):
        changes = {name: value for name, value in options.items() if hasattr(step, name)}
        options = {name: value for name, value in options.items() if name not in changes}
        dataclasses.replace(step, **changes).apply(Context(), module)
        module = check(module) if check else module
    assert not options, "no pass has these options"
    return module


def place_of(text, kernel):
    """The `file:line` of the one line of a kernel that holds this text."""
    lines, first = inspect.getsourcelines(kernel)
    (offset,) = [offset for offset, line in enumerate(lines) if text in line]
    return f"test_fault_kinds.py:{first + offset}"


class TestSynchronisation:
    def test_buffers_refilled_by_nested_loops_of_any_trip_count(self):
        @pypto.jit
        def kernel(x: ROWS, trips: Tensor, out: ROWS):
            pypto.set_vec_tile_shapes(8, 32)
            ahead = x[0:8] + 0.5
            for i in pypto.loop(trips[0]):
                for j in pypto.loop(trips[1]):
                    out[(i * 4 + j) * 8 :] = ahead * 2.0
                    ahead = x[(i * 4 + j + 1) * 8 : (i * 4 + j + 2) * 8] + 0.5

        x = data(17 * 8, 32)
        for outer, inner in np.ndindex(5, 5):
            out, expected, ahead = blank(128, 32), blank(16, 8, 32), 0
            run(kernel, x, ints(outer, inner), out)
            for i, j in np.ndindex(outer, inner):
                expected[i * 4 + j], ahead = (x.reshape(17, 8, 32)[ahead] + 0.5) * 2, i * 4 + j + 1
            close(out, expected.reshape(128, 32))

    def test_data_first_used_on_a_path_that_may_be_skipped(self):
        @pypto.jit
        def kernel(x: Tensor, w: Tensor, flags: Tensor, early: Tensor, late: Tensor):
            product, shift = x @ w, x * 3.0
            if flags[0] > 0:
                for i in pypto.loop(flags[1]):
                    early[i * 16 :] = product + shift
            late[:] = product - shift

        for seed, (taken, trips) in enumerate([(0, 2), (1, 0), (1, 2)]):
            x, w, early, late = data(16, 32, seed=seed), data(32, 32), blank(32, 32), blank(16, 32)
            run(kernel, x, w, ints(taken, trips), early, late)
            close(early, np.tile(x @ w + x * 3, (2, 1)) if taken and trips else blank(32, 32))
            close(late, x @ w - x * 3)

    @pytest.mark.parametrize("event_ids", [8, 2])
    def test_more_transfers_pending_than_there_are_event_ids(self, event_ids):
        @pypto.jit
        def kernel(x: Tensor, out: Tensor):
            pypto.set_vec_tile_shapes(4, 32)
            parts = [x[n] for n in range(11)]
            for n in range(11):
                out[n] = parts[n] - parts[n - 1]

        x, out = data(11, 40, 32), blank(11, 40, 32)
        run(kernel, x, out, target=ONE_CORE.replace(event_ids=event_ids))
        close(out, x - np.roll(x, 1, 0))

    def test_tile_that_dies_at_its_store_is_followed_by_new_tiles(self):
        @pypto.jit
        def kernel(x: Tensor, first: Tensor, second: Tensor):
            pypto.set_vec_tile_shapes(16, 64)
            for row in pypto.loop(0, 96, 16):
                grown = pypto.exp(x[row : row + 16])
                first[row * 2 :] = pypto.reshape(grown, [32, 32])
                second[row:] = pypto.full([16, 64], 2.0, DT_FP32) / (x[row : row + 16] + 3.0)

        x, first, second = data(96, 64), blank(192, 32), blank(96, 64)
        run(kernel, x, first, second)
        close(first, np.exp(x).reshape(192, 32))
        close(second, 2 / (x + 3))

    @pytest.mark.parametrize("target", ["a2a3", "a5"])
    def test_ops_on_the_scalar_pipe_and_with_scratch_between_vector_ops(self, target):
        @pypto.jit
        def kernel(x: Tensor, out: Tensor):
            ramp = pypto.cast(pypto.arange(48), DT_FP32)
            total = pypto.sum(x * ramp, -1, keepdim=True)
            out[:] = pypto.transpose(pypto.where(x > 0.0, total + ramp, x), 0, 1)

        x, out, ramp = data(24, 48), blank(48, 24), np.arange(48)
        run(kernel, x, out, target=target)
        close(out, np.where(x > 0, (x * ramp).sum(-1, keepdims=True) + ramp, x).T, 1e-4)

    def test_memory_stored_then_reloaded_then_refilled(self):
        @pypto.jit
        def kernel(x: Tensor, w: Tensor, out: Tensor):
            workspace = pypto.tensor([16, 32], DT_FP32)
            out[0:16] = x[0:16]
            for row in pypto.loop(16, 80, 16):
                workspace[:] = out[row - 16 : row] + x[row : row + 16]
                out[row:] = workspace @ w

        x, w, out = data(80, 32), data(32, 32) / 4, blank(80, 32)
        run(kernel, x, w, out, target="a2a3")
        expected = x.copy()
        for row in range(16, 80, 16):
            expected[row : row + 16] = (expected[row - 16 : row] + x[row : row + 16]) @ w
        close(out, expected)

    def test_scalar_stores_of_different_iterations_share_a_cache_line(self):
        @pypto.jit
        def kernel(x: Tensor, lengths: Tensor, doubled: Tensor, out: Tensor):
            for i in pypto.loop(12, parallel=True):
                doubled[i] = lengths[i] * 2
                out[i] = x[i] + 1.0

        x, lengths, doubled, out = data(12, 64), ints(*range(12)), blank(12, dtype=np.int32), blank(12, 64)
        run(kernel, x, lengths, doubled, out, target="a2a3")
        assert_array_equal(doubled, lengths * 2)
        close(out, x + 1)


class TestAllocation:
    @pytest.mark.parametrize("reuse", [True, False])
    def test_values_live_across_back_edges_and_merges(self, reuse):
        @pypto.jit
        def kernel(x: Tensor, out: Tensor):
            pypto.set_vec_tile_shapes(8, 32)
            gain = pypto.exp(x[0:8])
            total, peak = pypto.zeros(8, 32), pypto.full([8, 32], -9.0, DT_FP32)
            for i in pypto.loop(5):
                block = x[i * 8 : i * 8 + 8]
                chosen = block * gain if i % 2 == 0 else block - gain
                noise = pypto.abs(block) * 3.0 + block * block
                total, peak = total + chosen, pypto.maximum(peak, noise)
            out[:] = (gain * gain + 1.0) * total - peak

        x, out = data(40, 32), blank(8, 32)
        simulate(lowered(kernel, x, out, reuse=reuse), [x, out])
        blocks, gain = x.reshape(5, 8, 32), np.exp(x[:8])
        total = (blocks[0::2] * gain).sum(0) + (blocks[1::2] - gain).sum(0)
        close(out, (gain * gain + 1) * total - (np.abs(blocks) * 3 + blocks * blocks).max(0))

    def test_carried_values_rotate_at_once(self):
        def step(a, b, c, block, i):
            if i % 3 == 0:
                a, b, c = b, c, a
            elif i % 3 == 1:
                a, b, c = a + block, a, b
            return a, b, c

        @pypto.jit
        def kernel(x: Tensor, trips: Tensor, out: Tensor):
            a, b, c = x[0], x[1], x[2]
            for i in pypto.loop(trips[0]):
                a, b, c = step(a, b, c, x[i], i)
            out[0], out[1], out[2] = a, b, c

        x = data(6, 8, 16)
        for trips in range(7):
            out, state = blank(3, 8, 16), x[:3]
            run(kernel, x, ints(trips), out)
            for i in range(trips):
                state = step(*state, x[i], i)
            close(out, np.stack(state))

    @pytest.mark.parametrize(
        ("op", "reference"),
        [
            pytest.param(lambda t: pypto.transpose(t, 0, 1), np.transpose, id="transpose"),
            pytest.param(lambda t: pypto.concat([t, t], 1), lambda t: np.hstack([t, t]), id="concat"),
            pytest.param(pypto.reciprocal, np.reciprocal, id="reciprocal"),
            pytest.param(lambda t: t % (t - 0.75), lambda t: t % (t - 0.75), id="remainder"),
            pytest.param(lambda t: pypto.sum(t, 0, True), lambda t: t.sum(0, keepdims=True), id="sum"),
            pytest.param(lambda t: pypto.where(t > 2.0, -t, t), lambda t: np.where(t > 2, -t, t), id="select"),
        ],
    )
    def test_input_dies_at_an_op_that_cannot_run_in_place(self, op, reference):
        @pypto.jit
        def kernel(x: Tensor, out: Tensor):
            pypto.set_vec_tile_shapes(32, 64)
            out[:] = op(x + 2.0) * 0.5

        x = data(32, 32)
        expected = reference(x + 2) * 0.5
        out = blank(*expected.shape)
        run(kernel, x, out)
        close(out, expected)

    @pytest.mark.parametrize("rows", [23, 24, 200])
    def test_tiles_near_or_past_capacity_stay_below_the_reserved_top(self, rows):
        @pypto.jit
        def kernel(x: Tensor, y: Tensor, out: Tensor):
            pypto.set_vec_tile_shapes(rows, 1024)
            out[:] = pypto.sum(x * y, -1, keepdim=True)

        x, y, out = data(201, 1024), data(201, 1024, seed=1), blank(201, 1)
        compiled = run(kernel, x, y, out)
        close(out, (x * y).sum(-1, keepdims=True), 1e-4)
        assert compiled.profile(x, y, out).peak_bytes["vec"] <= 184 * 1024
        assert rows == 23 or compiled.remarks, "a tile shape that is not honoured gets a remark"

    def test_tile_shape_left_over_from_before_a_matmul_is_not_the_request(self):
        @pypto.jit
        def kernel(a: Tensor, b: Tensor, out: Tensor):
            pypto.set_vec_tile_shapes(64, 1024)
            product = a @ b
            pypto.set_vec_tile_shapes(4, 1024)
            out[:] = pypto.exp(product)

        compiled = pypto.compile(kernel, data(64, 16), data(16, 1024), blank(64, 1024))
        assert not compiled.remarks
        assert "rows=4, cols=1024" in compiled.ir()


class TestShapesAndLayouts:
    @pytest.mark.parametrize("axis", [0, 1])
    def test_padding_stays_out_of_reductions(self, axis):
        @pypto.jit
        def kernel(x: Tensor, live: Tensor, peak: Tensor, mass: Tensor):
            pypto.set_vec_tile_shapes(16, 32)
            block = pypto.view(x, [40, 72], [0, 0], valid_shape=[live[0], live[1]])
            peak[0:] = pypto.amax(block, axis)
            mass[0:] = pypto.sum(pypto.exp(block), axis)

        for rows, cols in [(1, 1), (17, 33), (39, 71)]:
            x, real = np.full((40, 72), np.nan, np.float32), data(rows, cols) - 2
            x[:rows, :cols] = real
            peak, mass, count = blank(72), blank(72), real.shape[1 - axis]
            run(kernel, x, ints(rows, cols), peak, mass)
            close(peak, [*real.max(axis), *blank(72 - count)])
            close(mass, [*np.exp(real).sum(axis), *blank(72 - count)])

    def test_valid_shape_survives_cast_broadcast_compare_reshape_and_transpose(self):
        @pypto.jit
        def kernel(x: Tensor, limit: Tensor, live: Tensor, out: Tensor):
            block = pypto.cast(pypto.view(x, [16, 24], [0, 0], valid_shape=[live[0], 24]), DT_FP32)
            clipped = pypto.where(block > limit, block - pypto.amax(block, 1, True), block)
            out[:] = pypto.transpose(pypto.reshape(clipped, [16, 3, 8]), 0, 2)

        for live in (0, 5, 16):
            x, limit, out, expected = data(16, 24, dtype=np.float16), data(1, 24), blank(8, 3, 16), blank(8, 3, 16)
            x[live:], block = np.nan, x[:live].astype(np.float32)
            run(kernel, x, limit, ints(live), out)
            expected[..., :live] = np.where(block > limit, block - block.max(1)[:, None], block).reshape(-1, 3, 8).T
            close(out, expected)

    def test_reshape_whose_valid_cells_are_no_box_does_not_pass_padding_off_as_data(self):
        @pypto.jit
        def kernel(x: Tensor, out: Tensor):
            out[:] = pypto.reshape(pypto.view(x, [4, 16], [0, 0], valid_shape=[4, 10]), [64])

        with pytest.raises(pypto.UninitializedError, match=place_of("reshape", kernel)):
            run(kernel, data(4, 16), blank(64))

    def test_views_overhang_and_whole_tiles_are_empty(self):
        @pypto.jit
        def kernel(x: ROWS, out: ROWS):
            pypto.set_vec_tile_shapes(8, 64)
            for row in pypto.loop(0, 96, 32):
                pypto.assemble(pypto.view(x, [32, 256], [row, 0]) + 1.0, [row, 0], out)

        for rows in (0, 1, 9, 33):
            x, guarded = data(rows, 20), blank(rows + 100, 20)
            run(kernel, x, guarded[:rows])
            close(guarded, np.vstack([x + 1, blank(100, 20)]))

    def test_offset_from_data_outside_the_tensor_is_reported(self):
        @pypto.jit
        def kernel(table: Tensor, where: Tensor, out: Tensor):
            out[:] = pypto.index_select(table, 1, where)

        with pytest.raises(pypto.OutOfBoundsError, match=place_of("index_select", kernel)):
            run(kernel, data(4, 8), ints(1, 8), blank(4, 2))

    @pytest.mark.parametrize(("dtype", "result"), [(np.float16, np.float32), (np.int8, np.int32)])
    @pytest.mark.parametrize("b_trans", [False, True])
    def test_matmul_with_ragged_k_narrow_n_and_run_time_rows(self, dtype, result, b_trans):
        @pypto.jit
        def kernel(a: Tensor[[DYNAMIC, ...]], b: Tensor, out: Tensor[[DYNAMIC, ...]]):
            pypto.set_cube_tile_shapes([32, 32], [32, 64], [32, 32])
            out[0:, 3:] = pypto.matmul(a, b, out.dtype, b_trans=b_trans)

        b = (data(141, 5) * 100).round().astype(dtype)
        for rows in (1, 15, 49):
            a, out = (data(rows, 141) * 100).round().astype(dtype), blank(rows, 11, dtype=result)
            run(kernel, a, b.T.copy() if b_trans else b, out)
            assert_array_equal(out, np.hstack([blank(rows, 3), a.astype(int) @ b.astype(int), blank(rows, 3)]))

    def test_views_of_views_keep_their_strides_and_offsets(self):
        @pypto.jit
        def kernel(x: Tensor, of_transpose: Tensor, of_slice: Tensor, of_both: Tensor):
            of_transpose[:] = pypto.transpose(x, 0, 1)[5:21, 3:12]
            of_slice[:] = pypto.reshape(x[2:14, 7:13], [8, 9])[1:, 2:]
            of_both[:] = pypto.reshape(pypto.transpose(x[4:10, 1:9], 0, 1), [4, 12], inplace=True)[:, 5:]

        x, outs = np.arange(20 * 30, dtype=np.float32).reshape(20, 30), (blank(16, 9), blank(7, 7), blank(4, 7))
        run(kernel, x, *outs)
        expected = x.T[5:21, 3:12], x[2:14, 7:13].reshape(8, 9)[1:, 2:], x[4:10, 1:9].T.reshape(4, 12)[:, 5:]
        for out, values in zip(outs, expected, strict=True):
            assert_array_equal(out, values)

    @pytest.mark.parametrize("shape", [(13, 1), (1, 13), (1, 1)])
    def test_size_one_axes_at_unaligned_offsets(self, shape):
        @pypto.jit
        def kernel(x: Tensor, spread: Tensor, summed: Tensor):
            thin = pypto.maximum(pypto.view(x, list(shape), [2, 3]), -0.25) * 2.0
            spread[:] = thin - x[1:14, 5:18]
            summed[1:, 1:] = pypto.sum(thin, 0, True) + pypto.amax(thin, 1, True)

        x, spread, summed, expected = data(15, 19), blank(13, 13), blank(15, 15), blank(15, 15)
        run(kernel, x, spread, summed)
        thin = np.maximum(x[2:, 3:][: shape[0], : shape[1]], -0.25) * 2
        expected[1:, 1:][: shape[0], : shape[1]] = thin.sum(0, keepdims=True) + thin.max(1, keepdims=True)
        close(spread, thin - x[1:14, 5:18])
        close(summed, expected)


class TestNumbers:
    @pytest.mark.parametrize(
        ("dtype", "options", "values", "expected"),
        [
            (DT_INT32, {}, [-1.5, 2.5, 3.75], ints(-1, 2, 3)),
            (DT_INT32, {"mode": CastMode.CAST_RINT}, [-1.5, 2.5, 0.49999997], ints(-2, 2, 0)),
            (DT_INT32, {"mode": CastMode.CAST_ROUND}, [-1.5, 2.5, 0.49999997], ints(-2, 3, 0)),
            (DT_INT8, {}, [130, -129, 127.9], np.int8([-126, 127, 127])),
            (DT_INT8, {"satmode": pypto.SaturationMode.ON}, [130, -129, 1e9], np.int8([127, -128, 127])),
            (DT_FP16, {}, [2049, 2051, 2049.001], np.float16([2048, 2052, 2050])),
            (DT_FP16, {"mode": CastMode.CAST_ODD}, [2048, 2049, 2051], np.float16([2048, 2050, 2050])),
            (DT_BF16, {}, [257, 259, -257], np.array([256, 260, -256], bfloat16)),
            (DT_BF16, {"mode": CastMode.CAST_FLOOR}, [257, 259, -257], np.array([256, 258, -258], bfloat16)),
        ],
    )
    def test_casts_of_ties_and_of_values_out_of_range(self, dtype, options, values, expected):
        @pypto.jit
        def kernel(x: Tensor, out: Tensor):
            out[:] = pypto.cast(x, dtype, **options)

        out = np.zeros_like(expected)
        run(kernel, np.float32(values), out)
        assert out.tolist() == expected.tolist()

    def test_large_integers_are_not_routed_through_float(self):
        @pypto.jit
        def kernel(x: Tensor, out: Tensor, peak: Tensor):
            out[:] = pypto.floor_div(pypto.abs(x), 3) + x % 7
            peak[:] = pypto.amax(x, 0)

        x, out, peak = ints(2**24 + 1, -(2**30) - 5, 2**31 - 3), ints(0, 0, 0), ints(0)
        run(kernel, x, out, peak)
        assert_array_equal(out, np.abs(x) // 3 + x % 7)
        assert peak[0] == 2**31 - 3


class TestFrontEnd:
    def test_read_of_a_part_that_was_never_written_names_the_declaration(self):
        @pypto.jit
        def kernel(x: Tensor, rows: Tensor, out: Tensor):
            staged = pypto.tensor([16, 32], DT_FP32, "staged")
            for row in pypto.loop(rows[0]):
                staged[row] = x[row]
            out[:] = staged * 0.0 + x

        x, out = data(16, 32), blank(16, 32)
        run(kernel, x, ints(16), out)
        close(out, x)
        with pytest.raises(pypto.UninitializedError, match=place_of("pypto.tensor", kernel)):
            run(kernel, x, ints(15), out)

    def test_rebinding_an_output_warns_at_its_line(self):
        @pypto.jit
        def kernel(x: Tensor, out: Tensor):
            out = x + 1.0  # noqa: F841

        with pytest.warns(pypto.PyptoWarning) as caught:
            kernel(data(4, 8), blank(4, 8))
        places = [f"{warning.filename}:{warning.lineno} {warning.message}" for warning in caught]
        assert any(place_of("out = x", kernel) in place and "out[:]" in place for place in places)

    def test_counter_bumped_in_a_loop_counts_iterations(self):
        @pypto.jit
        def kernel(x: Tensor, keep: Tensor, out: Tensor):
            kept = 0
            for row in pypto.loop(6):
                if keep[row] != 0:
                    out[kept] = x[row]
                    kept += 1

        x, out = data(6, 16), blank(6, 16)
        run(kernel, x, ints(0, 1, 1, 0, 0, 1), out, target="a2a3")
        close(out, np.vstack([x[[1, 2, 5]], blank(3, 16)]))

    def test_list_grown_in_a_run_time_loop_is_refused(self):
        @pypto.jit
        def kernel(x: ROWS, out: Tensor):
            seen = []
            for row in pypto.loop(x.shape[0]):
                seen.append(row)
            out[:] = x[0] * float(len(seen))

        with pytest.raises(pypto.CompileError, match=r"test_fault_kinds.py:\d+(?s:.*)seen"):
            kernel(data(3, 8), blank(8))

    def test_parts_of_one_tensor_are_read_and_written_in_program_order(self):
        @pypto.jit
        def kernel(x: Tensor):
            pypto.set_vec_tile_shapes(4, 16)
            head = x[0:8]
            x[3:] = x[0:29] + 1.0
            x[24:] = head * x[8:16]

        x = data(32, 32)
        expected = np.vstack([x[:3], x[:29] + 1])
        expected[24:] = x[:8] * expected[8:16]
        run(kernel, x, target="a2a3")
        close(x, expected)


@pypto.jit
def running_mix(x: ROWS, w: Tensor, out: ROWS, unroll_list, tile):
    pypto.set_vec_tile_shapes(*tile)
    state = pypto.zeros(1, 48)
    for first, count in pypto.loop_unroll(x.shape[0], unroll_list=unroll_list):
        block = x[first : first + count] @ w
        for column in pypto.loop(0, 48, 16, unroll_list=unroll_list):
            out[first:, column:] = pypto.exp(block[:, column : column + 16])
        state = state + pypto.sum(block, 0, True)
    out[0:1] = state


class TestOptimisation:
    x, w = data(11, 48), data(48, 48) / 4
    expected = np.vstack([(x @ w).sum(0), np.exp(x @ w)[1:]])

    @pytest.mark.parametrize(
        ("unroll_list", "tile", "depth"), [([1], (1, 48), 1), ([4, 2], (3, 8), 2), ([16, 3], (64, 64), 3)]
    )
    def test_result_holds_across_unroll_factors_tile_shapes_and_buffer_depths(self, unroll_list, tile, depth):
        out = blank(11, 48)
        simulate(lowered(running_mix, self.x, self.w, out, unroll_list, tile, depth=depth), [self.x, self.w, out])
        close(out, self.expected)

    def test_result_holds_when_the_ir_goes_through_text_after_every_pass(self):
        out = blank(11, 48)
        module = lowered(running_mix, self.x, self.w, out, [4], (4, 16), check=lambda module: parse_module(str(module)))
        simulate(module, [self.x, self.w, out])
        close(out, self.expected)
