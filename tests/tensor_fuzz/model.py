"""The part of the tensor API that the generator uses, in NumPy. It shares no code with the compiler.

All numbers are doubles, since the generator keeps every value exact in its dtype.
"""

import builtins
import functools
import math
import operator
from types import SimpleNamespace

import numpy as np

DT_FP32 = DT_FP16 = DT_BF16 = DT_INT8 = DT_INT16 = DT_INT32 = DT_INT64 = None
ReLuType = SimpleNamespace(RELU=True)


class NearTie(Exception):
    """The right result depends on the last bits of a function, so the program proves nothing."""


class Tensor:
    """`data` is the valid box of `shape`."""

    def __init__(self, data, shape=None):
        self.data = np.asarray(data, np.float64)
        self.shape = list(self.data.shape if shape is None else shape)

    def __getitem__(self, key):
        if isinstance(key, int) and len(self.shape) == 1:
            return int(self.data[key])
        key = key if isinstance(key, tuple) else (key,)
        starts, sizes = zip(*map(_start_and_size, key), strict=True)
        return _dropped(view(self, sizes, starts), [axis for axis, item in enumerate(key) if isinstance(item, int)])

    def __setitem__(self, key, value):
        key = key if isinstance(key, tuple) else (key,) * len(self.shape)
        assemble(value, [item.start or 0 for item in key], self)

    def __neg__(self):
        return self * -1


def _start_and_size(item):
    return (item, 1) if isinstance(item, int) else (item.start, item.stop - item.start)


def _box(extents, starts=None):
    return tuple(slice(start, start + size) for start, size in zip(starts or [0] * len(extents), extents, strict=True))


def _dropped(x, axes):
    shape, valid = (
        [size for axis, size in enumerate(sizes) if axis not in axes] or [1] for sizes in (x.shape, x.data.shape)
    )
    valid[0] *= math.prod(x.data.shape[axis] for axis in axes)
    return Tensor(x.data.reshape(valid), shape)


def _aligned(tensors):
    """The shape that they broadcast to, and their data over the box in which all are valid."""
    shape = np.broadcast_shapes(*(x.shape for x in tensors))
    valid = list(shape)
    for x in tensors:
        for axis in range(-len(x.shape), 0):
            valid[axis] = min(valid[axis], x.data.shape[axis] * (shape[axis] if x.shape[axis] == 1 else 1))
    if 0 in valid:
        return shape, [np.zeros(valid)] * len(tensors)
    return shape, [np.broadcast_to(x.data[_box(valid[-len(x.shape) :])], valid) for x in tensors]


def _elementwise(function):
    def apply(*operands):
        shape, arrays = _aligned([x for x in operands if isinstance(x, Tensor)])
        return Tensor(function(*(arrays.pop(0) if isinstance(x, Tensor) else x for x in operands)), shape)

    return apply


def _swapped(function):
    return lambda a, b: function(b, a)


def _on_integers(function):
    return _elementwise(lambda *arrays: function(*(np.asarray(x).astype(np.int64) for x in arrays)))


for _name in ("add", "sub", "mul", "truediv", "mod", "lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Tensor, f"__{_name}__", _elementwise(getattr(operator, _name)))
for _name in ("add", "sub", "mul"):
    setattr(Tensor, f"__r{_name}__", _swapped(getattr(Tensor, f"__{_name}__")))
for _name in "abs sign maximum minimum fmod where clip exp log sqrt tanh sin cos logical_and logical_not".split():  # noqa: SIM905
    globals()[_name] = _elementwise(getattr(np, _name))
for _name in ("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_left_shift", "bitwise_right_shift"):
    globals()[_name] = _on_integers(getattr(np, _name.replace("bitwise_", "") if "shift" in _name else _name))
relu = _elementwise(lambda x: np.maximum(x, 0))
floor_div = _elementwise(np.floor_divide)
sigmoid = _elementwise(lambda x: 1 / (1 + np.exp(-x)))
rsqrt = _elementwise(lambda x: x**-0.5)
erf = _elementwise(np.vectorize(math.erf, otypes=[float]))


def floor(x):
    if (np.abs(x.data - np.rint(x.data)) < 2e-4).any():
        raise NearTie
    return Tensor(np.floor(x.data), x.shape)


def clone(x, dtype=None):
    return Tensor(x.data.copy(), x.shape)


cast = clone


def tensor(shape, dtype):
    return Tensor(np.full(shape, np.nan))


def full(shape, value, dtype, valid_shape=None):
    return Tensor(np.full(np.clip(valid_shape or shape, 0, shape), value), shape)


def arange(count):
    return Tensor(np.arange(count))


def view(x, shape, offsets, valid_shape=None):
    return Tensor(x.data[_box(np.clip(valid_shape or shape, 0, shape), offsets)].copy(), shape)


def assemble(x, offsets, buffer, update=lambda old, new: new):
    place = buffer.data[_box(x.data.shape, offsets)]
    place[...] = update(place, x.data[_box(place.shape)].copy())


atomic_add = functools.partial(assemble, update=operator.add)


def fillpad(x, value):
    assemble(x, None, canvas := full(x.shape, value, None))
    return canvas


def reshape(x, shape, inplace=False):
    return Tensor(x.data.reshape(shape) if inplace else x.data.reshape(shape).copy())


def unsqueeze(x, axis):
    return Tensor(np.expand_dims(x.data, axis).copy(), [*x.shape[:axis], 1, *x.shape[axis:]])


def permute(x, order):
    return Tensor(x.data.transpose(order).copy(), [x.shape[axis] for axis in order])


def expand_clone(x, shape):
    return x + full(shape, 0, None)


def concat(parts, axis):
    return Tensor(np.concatenate([x.data for x in parts], axis))


def pad(x, amounts, value):
    return Tensor(np.pad(x.data, np.reshape(amounts, (-1, 2))[::-1], constant_values=value))


def tril(x, diagonal):
    return Tensor(np.tril(x.data, diagonal), x.shape)


def _reduction(function):
    def reduce(x, axis, keepdim=False):
        kept = Tensor(function(x.data, axis, keepdims=True), [*x.shape[:axis], 1, *x.shape[axis + 1 :]])
        return kept if keepdim else _dropped(kept, [axis])

    return reduce


sum, argmax, argmin = _reduction(np.sum), _reduction(np.argmax), _reduction(np.argmin)
amax = _reduction(functools.partial(np.max, initial=-np.inf))
amin = _reduction(functools.partial(np.min, initial=np.inf))


def cumsum(x, axis):
    return Tensor(x.data.cumsum(axis), x.shape)


def softmax(x, axis):
    weights = np.exp(x.data - x.data.max(axis, keepdims=True, initial=-np.inf))
    return Tensor(weights / weights.sum(axis, keepdims=True), x.shape)


def topk(x, k, largest):
    order = np.argsort(-x.data if largest else x.data, kind="stable")[..., :k]
    return Tensor(np.take_along_axis(x.data, order, -1)), Tensor(order)


def matmul(a, b, dtype, a_trans=False, b_trans=False, extend_params=None):
    def swapped(x):
        return Tensor(x.data.swapaxes(-1, -2), [*x.shape[:-2], x.shape[-1], x.shape[-2]])

    a, b = swapped(a) if a_trans else a, swapped(b) if b_trans else b
    left, right = (Tensor(np.zeros((*x.data.shape[:-2], 1)), [*x.shape[:-2], 1]) for x in (a, b))
    (*batch, _), (live, _) = _aligned([left, right])
    live, depth = live.shape[:-1], builtins.min(a.data.shape[-1], b.data.shape[-2])
    values = np.zeros((*live, a.data.shape[-2], b.data.shape[-1]))
    if values.size:
        values += a.data[_box(live)][..., :depth] @ b.data[_box(live)][..., :depth, :]
    product, extras = Tensor(values, [*batch, a.shape[-2], b.shape[-1]]), extend_params or {}
    product = product + extras["bias_tensor"] if "bias_tensor" in extras else product
    return relu(product) if extras.get("relu_type") else product


def gather(x, axis, index):
    return Tensor(np.take_along_axis(x.data, index.data.astype(int), axis))


def index_select(x, axis, index):
    return Tensor(x.data.take(index.data.astype(int), axis))


def scatter(x, axis, index, source, reduce=None):
    result = x.data.copy()
    for cell in np.ndindex(index.data.shape):
        place = (*cell[:axis], int(index.data[cell]), *cell[axis + 1 :])
        result[place] = source.data[cell] + (result[place] if reduce else 0)
    return Tensor(result)


def index_add_(buffer, axis, index, source):
    np.add.at(buffer.data, (*[slice(None)] * axis, index.data.astype(int)), source.data)


class _Index(int):
    pass


def loop(*bounds, **hints):
    for position, value in enumerate(values := range(*bounds)):
        index = _Index(value)
        index.is_first, index.is_last = position == 0, position == len(values) - 1
        yield index


is_loop_begin, is_loop_end = operator.attrgetter("is_first"), operator.attrgetter("is_last")


def set_vec_tile_shapes(*sizes):
    pass


set_cube_tile_shapes = set_vec_tile_shapes
