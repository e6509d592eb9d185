import numpy as np
import pytest
from tensor_ops import assert_within, before_and_after, decomposed, program

from pypto.dialects import pypto
from pypto.errors import OutOfBoundsError
from pypto.interpreter.tensor import evaluate
from pypto.lowering.decompose.pattern import stored
from pypto.lowering.decompose.terms import Term

SHAPE = (4, 5, 20)


def numbers(shape, dtype, limit=4):
    return np.random.default_rng(sum(shape)).integers(0, limit, shape).astype(dtype)


def check(body, *arrays, **options):
    for number, (expected, actual) in enumerate(before_and_after(body, *arrays, **options)):
        assert_within(0, actual, expected, label=f"result {number}")


def written(x, make_op):
    """`x` after an op has written to a copy of it."""
    buffer = stored(x.builder, x.value)
    x.builder.emit(make_op(buffer))
    return Term.of(x.builder, x.builder.view(buffer))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("count", [0, 3])
@pytest.mark.parametrize("index_type", [np.int64, np.uint8])
def test_reads(index_type, count, dynamic):
    def body(x, cells, slices):
        kinds = ((pypto.GatherOp, cells), (pypto.IndexSelectOp, slices))
        return [x.emit(op(x.value, indices.value, axis)) for op, indices in kinds for axis in range(3)]

    x = np.arange(np.prod(SHAPE), dtype=np.float32).reshape(SHAPE)
    check(body, x, numbers((3, count, 7), index_type), numbers((2 * count,), index_type), dynamic=dynamic)


@pytest.mark.parametrize("update", list(pypto.Update))
@pytest.mark.parametrize("dtype", [np.float32, np.int64, bool])
@pytest.mark.parametrize("axis", range(3))
def test_writes_with_repeated_indices(axis, dtype, update):
    def body(x, source, cells, slices):
        return [
            written(x, lambda buffer: pypto.ScatterOp(source.value, buffer, cells.value, axis, update)),
            written(x, lambda buffer: pypto.IndexPutOp(source.value, buffer, slices.value, axis, update)),
        ]

    shape = (3, 4, 18)
    arrays = numbers(SHAPE, dtype), numbers(shape, dtype), numbers(shape, np.int32), numbers(shape[axis:][:1], np.int64)
    check(body, *arrays, dynamic=axis == 1)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, bool])
def test_accumulating_types_that_stores_cannot_add(dtype):
    def body(x, part):
        offsets = x.builder.index_list([1, 2, 3])
        return [written(x, lambda buffer: pypto.AssembleOp(part.value, buffer, offsets, accumulate=True))]

    check(body, numbers(SHAPE, dtype, 256 if dtype is np.uint8 else 2), numbers((2, 1, 9), dtype, 200))


def test_concat_with_an_empty_part():
    def body(*parts):
        return [parts[0].emit(pypto.ConcatOp([part.value for part in parts], [2, 8], 1))]

    check(body, *(numbers((2, width), np.int16, 99) for width in (3, 0, 5)))


@pytest.mark.parametrize("index", [-1, 5, 2**32 + 1])
@pytest.mark.parametrize(("op", "shape"), [(pypto.GatherOp, (1, 1, 1)), (pypto.IndexSelectOp, (1,))])
def test_a_bad_index_is_named_with_its_tensor_and_axis(op, shape, index):
    arrays = numbers(SHAPE, np.float32), np.full(shape, index)
    module = decomposed(program(lambda x, indices: [x.emit(op(x.value, indices.value, 1))], *arrays))
    with pytest.raises(OutOfBoundsError, match=f"index {index} is outside axis 1 of 'a', whose size is 5"):
        evaluate(module, arrays)
