"""The part of the tensor API that the generator uses, in NumPy. It shares no code with the compiler.

All numbers are doubles, since the generator keeps every value exact in its dtype.
"""

import builtins
import functools
import math
import operator
from types import SimpleNamespace

import numpy as np

DT_FP32 = DT_FP16 = DT_BF16 = DT_FP8E4M3 = DT_FP8E5M2 = None
DT_INT8 = DT_INT16 = DT_INT32 = DT_INT64 = DT_UINT8 = DT_UINT16 = DT_UINT32 = None
DT_BOOL = bool
ReLuType = SimpleNamespace(RELU=True)
CastMode = SimpleNamespace(
    CAST_NONE=np.trunc,
    CAST_RINT=np.rint,
    CAST_ROUND=lambda x: np.trunc(x + np.copysign(0.5, x)),
    CAST_FLOOR=np.floor,
    CAST_CEIL=np.ceil,
    CAST_TRUNC=np.trunc,
)


class NearTie(Exception):
    """The right result depends on the last bits of a function, so the program proves nothing."""


class Tensor:
    """`data` is the valid box of `shape`."""

    def __init__(self, data, shape=None):
        self.data = np.asarray(data, np.float64)
        self.shape = list(self.data.shape if shape is None else shape)

    def __getitem__(self, key):
        key = key if isinstance(key, tuple) else (key,)
        if all(isinstance(item, int) for item in key):
            return int(self.data[key])
        starts, sizes = zip(*map(_start_and_size, key), strict=True)
        return _dropped(view(self, sizes, starts), [axis for axis, item in enumerate(key) if isinstance(item, int)])

    def __setitem__(self, key, value):
        key = key if isinstance(key, tuple) else (key,) * len(self.shape)
        if isinstance(value, Tensor):
            assemble(value, [item.start or 0 for item in key], self)
        else:
            self.data[key] = value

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
_AS_IN_NUMPY = """abs sign maximum minimum fmod remainder copysign where logical_and logical_not ceil trunc round
exp exp2 expm1 log log2 log10 log1p pow sqrt cbrt reciprocal hypot
sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh"""
for _name in _AS_IN_NUMPY.split():
    globals()[_name] = _elementwise(getattr(np, _name))
for _name in ("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not", "bitwise_left_shift", "bitwise_right_shift"):
    globals()[_name] = _on_integers(getattr(np, _name.replace("bitwise_", "") if "shift" in _name else _name))
relu = _elementwise(lambda x: np.maximum(x, 0))
lrelu = _elementwise(lambda x, slope: np.where(x < 0, x * slope, x))
gcd = _on_integers(np.gcd)
floor_div = _elementwise(np.floor_divide)
ceil_div = _elementwise(lambda a, b: -(-a // b))
sigmoid = _elementwise(lambda x: 1 / (1 + np.exp(-x)))
rsqrt = _elementwise(lambda x: x**-0.5)
erf = _elementwise(np.vectorize(math.erf, otypes=[float]))
erfc = _elementwise(np.vectorize(math.erfc, otypes=[float]))


def sub(a, b, alpha):
    return a - b * alpha


def clip(x, min=-np.inf, max=np.inf):
    return _elementwise(np.clip)(x, min, max)


def floor(x):
    if (np.abs(x.data - np.rint(x.data)) < 2e-4).any():
        raise NearTie
    return Tensor(np.floor(x.data), x.shape)


def clone(x, dtype=None):
    return Tensor(x.data.copy(), x.shape)


pack = unpack = clone


def cast(x, dtype, rounding=np.copy):
    return Tensor(x.data != 0 if dtype is DT_BOOL else rounding(x.data), x.shape)


def quantize(x, scale, dtype, axis):
    return clip(cast(x * scale, dtype, np.rint), -128, 127)


def dequantize(x, scale, dtype, axis):
    return x * scale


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


def triu(x, diagonal):
    return Tensor(np.triu(x.data, diagonal), x.shape)


def interleave(a, b):
    return [*map(Tensor, np.split(np.stack([a.data, b.data], -1).reshape(*a.shape[:-1], -1), 2, -1))]


def deinterleave(a, b):
    return [gathermask(concat([a, b], -1), mode) for mode in (1, 2)]


def gathermask(x, mode):
    return Tensor((x.data[..., mode - 1 :: 2] if mode < 3 else x.data[..., mode - 3 :: 4]).copy())


def one_hot(x, count):
    return Tensor(x.data[..., None] == np.arange(count))


def _reduction(function):
    def reduce(x, axis, keepdim=False):
        axes, axis = (axis, tuple(axis)) if isinstance(axis, list) else ([axis], axis)
        shape = [1 if position in axes else size for position, size in enumerate(x.shape)]
        kept = Tensor(function(x.data, axis, keepdims=True), shape)
        return kept if keepdim else _dropped(kept, axes)

    return reduce


sum, prod, mean, argmax, argmin = map(_reduction, (np.sum, np.prod, np.mean, np.argmax, np.argmin))
amax = _reduction(functools.partial(np.max, initial=-np.inf))
amin = _reduction(functools.partial(np.min, initial=np.inf))


def var(x, axes, correction):
    return Tensor(x.data.var(tuple(axes), ddof=correction))


def rms_norm(x):
    return Tensor(x.data / np.sqrt(np.square(x.data).sum(-1, keepdims=True) / x.data.shape[-1] + 1e-6), x.shape)


def cumprod(x, axis):
    return Tensor(x.data.cumprod(axis), x.shape)


def cumsum(x, axis):
    return Tensor(x.data.cumsum(axis), x.shape)


def softmax(x, axis):
    weights = np.exp(x.data - x.data.max(axis, keepdims=True, initial=-np.inf))
    return Tensor(weights / weights.sum(axis, keepdims=True), x.shape)


def topk(x, k, largest):
    order = np.argsort(-x.data if largest else x.data, kind="stable")[..., :k]
    return Tensor(np.take_along_axis(x.data, order, -1)), Tensor(order)


def argsort(x, axis, descending):
    return Tensor(np.argsort(-x.data if descending else x.data, axis, kind="stable"))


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


def quant_mx(x):
    return x, None


def scaled_mm(a, b, dtype, scale_a, scale_b, b_trans, scale_b_trans):
    return matmul(a, b, dtype, b_trans=b_trans)


def conv(x, weight, dtype, stride, padding):
    axes = tuple(range(2, len(x.shape)))
    padded = np.pad(x.data, [(0, 0), (0, 0), *[(padding, padding)] * len(axes)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, weight.shape[2:], axes)
    windows = windows[:, :, *[slice(None, None, stride)] * len(axes)]
    taps = [axis + len(axes) for axis in axes]
    return Tensor(np.moveaxis(np.tensordot(windows, weight.data, ([1, *taps], [1, *axes])), -1, 1))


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


def scatter_(buffer, axis, index, source):
    buffer.data[...] = scatter(buffer, axis, index, source).data


def scatter_update(buffer, axis, index, rows):
    for position, row in zip(index.data.flat, rows.data, strict=True):
        buffer.data[int(position)] = row


def index_put_(buffer, indices, rows):
    scatter_update(buffer, 0, indices[0], rows)


def index_add_(buffer, axis, index, source):
    np.add.at(buffer.data, (*[slice(None)] * axis, index.data.astype(int)), source.data)


class _Index(int):
    pass


def loop(*bounds, **hints):
    for position, value in enumerate(values := range(*bounds)):
        index = _Index(value)
        index.is_first, index.is_last = position == 0, position == len(values) - 1
        yield index


def loop_unroll(stop, unroll_list):
    start = 0
    for factor in unroll_list:
        while start + factor <= stop:
            yield start, factor
            start += factor


is_loop_begin, is_loop_end = operator.attrgetter("is_first"), operator.attrgetter("is_last")


def set_vec_tile_shapes(*sizes):
    pass


set_cube_tile_shapes = set_vec_tile_shapes
