"""Writes the lines that compute a tensor of a given shape and dtype.

Values stay small whole numbers, so that every order of summation and every dtype gives the same result.
"""

import math
from typing import NamedTuple

LIMITS = {"FP32": 2**20, "FP16": 2048, "BF16": 256, "INT32": 2**20, "INT16": 30_000, "INT8": 127, "INT64": 2**20}
"""Each dtype holds the whole numbers up to this size."""
FLOATS = ("FP32", "FP16", "BF16")
STORED = 9
"""The bound on what buffers and carried variables hold."""
CELLS = 2500
_FUNCTIONS = (
    "exp(X)",
    "tanh(X)",
    "sigmoid(X)",
    "sin(X)",
    "cos(X)",
    "erf(X)",
    "sqrt(X * X)",
    "log(X * X + 1)",
    "rsqrt(X * X + 1)",
)
_RARE_FUNCTIONS = (
    *(f"{name}(X)" for name in ("exp2", "expm1", "atan", "tan", "sinh", "cosh", "asinh", "cbrt", "erfc", "rms_norm")),
    *(f"{name}(X * X + 1)" for name in ("log2", "log10", "log1p", "acosh", "reciprocal")),
    *(f"{name}(X * 0.25)" for name in ("asin", "acos", "atanh")),
    *(f"{name}(X * X + 1, X * 0.25)" for name in ("pow", "hypot", "atan2")),
)


class Value(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: str
    bound: int
    is_whole: bool = True
    """Whether it is sure to be valid throughout."""

    def __str__(self):
        return self.name


def replaced(shape, axis, *sizes):
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


class Expressions:
    """The half of a `Program` that computes. The other half has its lines, buffers and scalars."""

    def let(self, code, shape, dtype, bound, *sources):
        self.serial += 1
        self.line(f"t{self.serial} = {code}")
        value = Value(f"t{self.serial}", tuple(shape), dtype, bound, all(source.is_whole for source in sources))
        self.replaceable[value.name] = value
        return value

    def bounded(self, x, limit):
        if x.bound <= limit:
            return x
        # A remainder hides no error, but takes many instructions.
        bound = min(limit, STORED)
        forms = {f"pypto.clip({x}, -{bound}, {bound})": 8, f"{x} % {bound}": 1, f"pypto.fmod({x}, {bound})": 1}
        return self.let(self.choices.weighted(forms), x.shape, x.dtype, bound, x)

    def whole(self, x):
        return x if x.is_whole else self.let(f"pypto.fillpad({x}, value=1)", x.shape, x.dtype, max(x.bound, 1))

    def cast(self, x, dtype):
        x = self.bounded(x, LIMITS[dtype])
        return x if x.dtype == dtype else self.let(f"pypto.cast({x}, pypto.DT_{dtype})", x.shape, dtype, x.bound, x)

    def dtype(self):
        weights = {"FP32": 12, "FP16": 3, "BF16": 1, "INT32": 2, "INT16": 0.5, "INT8": 0.5, "INT64": 0.2}
        return self.choices.weighted(weights)

    def tensor(self, shape, dtype, depth, limit=math.inf):
        shape = tuple(shape)
        known = [value for value in self.values if value[1:3] == (shape, dtype)]
        makers = {
            None: 0 if depth > 0 else 1000,
            self.arithmetic: 9,
            self.unary: 1.5,
            self.function: 1.5,
            self.converted: 2,
            self.selected: 1.5,
            self.reduced: 3,
            self.normalised: 3,
            self.multiplied: 4,
            self.sliced: 2,
            self.transposed: 2,
            self.reshaped: 2,
            self.broadcast: 1,
            self.joined: 1,
            self.padded: 0.6,
            self.along_lines: 0.7,
            self.indexed: 1,
            self.rare: 3,
        }
        maker = self.choices.weighted(makers)
        depth = min(depth, 1) if self.is_long() else depth
        if self.choices.chance(0.4 if known else 0) and known:
            return self.bounded(self.choices.pick(known), limit)
        value = (maker and depth > 0 and maker(shape, dtype, depth - 1)) or self.leaf(shape, dtype)
        self.values.append(value)
        return self.bounded(value, limit)

    def narrower(self, shape):
        """A shape that broadcasts to this one."""
        sizes = (
            [1 if self.choices.chance(0.4) else size for size in shape] if self.choices.chance(0.35) else list(shape)
        )
        return sizes[1:] if len(sizes) > 1 and sizes[0] == 1 and self.choices.chance(0.3) else sizes

    def arithmetic(self, shape, dtype, depth):
        forms = ["{} + {}", "{} - {}", "{} * {}", "pypto.maximum({}, {})", "pypto.minimum({}, {})"]
        forms += [] if dtype in FLOATS else [f"pypto.bitwise_{name}({{}}, {{}})" for name in ("and", "or", "xor")]
        form = self.choices.pick(forms)
        limit = math.isqrt(LIMITS[dtype]) if "*" in form else LIMITS[dtype] // 4
        a = self.tensor(shape, dtype, depth, limit)
        b = self.tensor(self.narrower(shape), dtype, depth - 1, limit) if self.choices.chance(0.7) else self.scalar()
        bound = a.bound * b.bound if "*" in form else 2 * max(a.bound, b.bound) if "bit" in form else a.bound + b.bound
        return self.let(form.format(*self.choices.shuffled([a, b])), shape, dtype, bound, a, b)

    def unary(self, shape, dtype, depth):
        forms = ["-{}", "pypto.abs({})", "pypto.relu({})", "pypto.sign({})", "pypto.floor_div({}, -3)"]
        shifts = ["pypto.bitwise_left_shift({}, 1)", "pypto.bitwise_right_shift({}, 1)", "pypto.bitwise_not({})"]
        forms += ["{} / 0.5", "pypto.lrelu({}, 2.0)"] if dtype in FLOATS else shifts
        x = self.tensor(shape, dtype, depth, LIMITS[dtype] // 2)
        return self.let(self.choices.pick(forms).format(x), shape, dtype, max(2 * x.bound, 1), x)

    def function(self, shape, dtype, depth):
        x = self.tensor(shape, "FP32", depth, 3)
        form = self.choices.pick([*_FUNCTIONS, *[f"softmax(X, {self.choices.below(len(shape))})"] * 4])
        form = self.choices.pick(_RARE_FUNCTIONS) if self.choices.chance(0.25) else form
        code = f"pypto.floor(pypto.{form.replace('X', x.name)} * 5 + 0.37)"
        return self.cast(self.let(code, shape, "FP32", 6 * shape[-1] if "norm" in form else 101, x), dtype)

    def converted(self, shape, dtype, depth):
        return self.cast(self.tensor(shape, self.dtype(), depth), dtype)

    def selected(self, shape, dtype, depth):
        if len(shape) > 1 and self.choices.chance(0.2):
            x = self.tensor(shape, dtype, depth)
            code = f"pypto.{self.choices.pick(['tril', 'triu'])}({x}, {self.scalar()} - 1)"
            return self.let(code, shape, dtype, x.bound, x)
        x, tested = self.tensor(shape, dtype, depth), self.tensor(self.narrower(shape), self.dtype(), depth - 1)
        mask = f"{tested} {self.choices.pick(['>', '<', '>=', '<=', '==', '!='])} 1"
        mask = self.choices.pick([mask, mask, f"pypto.logical_not({mask})", f"pypto.logical_and({mask}, {x} != 2)"])
        other = self.tensor(shape, dtype, depth - 1) if self.choices.chance(0.5) else self.scalar()
        code = "pypto.where({}, {}, {})".format(mask, *self.choices.shuffled([x, other]))
        return self.let(code, shape, dtype, max(x.bound, other.bound), x, tested, other)

    def reduce(self, x, axis, keepdim):
        shape = replaced(x.shape, axis, *[1] * keepdim) or (1,)
        name = self.choices.pick(["sum", "amax", "sum", "amin"])
        if name != "sum":
            code = f"pypto.{name}({x}, {axis}, {keepdim})"
            # An empty line gives the largest or the least value of its dtype.
            return self.let(
                code if x.is_whole else f"pypto.clip({code}, -{x.bound}, {x.bound})", shape, x.dtype, x.bound, x
            )
        wide = x if 3 * x.shape[axis] <= LIMITS[x.dtype] else self.cast(x, "FP32")
        wide = self.bounded(wide, LIMITS[wide.dtype] // x.shape[axis])
        total = self.let(f"pypto.sum({wide}, {axis}, {keepdim})", shape, wide.dtype, wide.bound * x.shape[axis], x)
        return self.cast(total, x.dtype)

    def reduced(self, shape, dtype, depth):
        keeps = 1 in shape and self.choices.chance(0.7)
        if keeps or len(shape) < 4:
            axis = shape.index(1) if keeps else len(shape) - self.choices.below(len(shape) + 1)
            source = (*shape[:axis], self.extent(CELLS // math.prod(shape)), *shape[axis + keeps :])
            return self.reduce(self.tensor(source, dtype, depth), axis, keeps)

    def normalised(self, shape, dtype, depth):
        x = self.tensor(shape, dtype, depth, LIMITS[dtype] // 2)
        level = self.bounded(self.reduce(x, len(shape) - 1 - self.choices.below(len(shape)), True), LIMITS[dtype] // 2)
        return self.let(f"{x} - {level}", shape, dtype, x.bound + level.bound, x)

    def multiplied(self, shape, dtype, depth, left=None):
        if len(shape) < 2 or max(shape) > 200:
            return None
        *batch, m, n = shape
        factor = self.choices.weighted({"FP32": 3, "FP16": 4, "BF16": 1, "INT8": 1})
        k = left.shape[-1] if left else self.extent(max(1, 2 * CELLS // (math.prod(batch) * max(m, n))), 2)
        a_trans, b_trans = self.choices.chance(0.2) and not left, self.choices.chance(0.3)
        if left:
            a = self.cast(self.bounded(left, 20), factor)
        else:
            a = self.tensor((*batch, *((k, m) if a_trans else (m, k))), factor, depth, 20)
        shared = [1 if self.choices.chance(0.3) else size for size in batch]
        b = self.tensor((*shared, *((n, k) if b_trans else (k, n))), factor, depth - 1, 20)
        bound, result = a.bound * b.bound * k + STORED, "INT32" if factor == "INT8" else "FP32"
        result = factor if factor == dtype != "INT8" and bound <= LIMITS[factor] else result
        extras, sources = [", a_trans=True" * a_trans, ", b_trans=True" * b_trans], [a, b]
        if self.choices.chance(0.15):
            sources.append(self.leaf((1, n), "INT32" if factor == "INT8" else "FP32"))
            relu = ", 'relu_type': pypto.ReLuType.RELU" * self.choices.chance(0.5)
            extras.append(f", extend_params={{'bias_tensor': {self.bounded(sources[-1], STORED)}{relu}}}")
        product = self.let(
            f"pypto.matmul({a}, {b}, pypto.DT_{result}{''.join(extras)})", shape, result, bound, *sources
        )
        return self.cast(product, dtype)

    def sliced(self, shape, dtype, depth):
        margins = [self.choices.pick([0, 0, 1, 3, size]) for size in shape]
        if math.prod(map(int.__add__, shape, margins)) <= 2 * CELLS:
            x = self.tensor(map(int.__add__, shape, margins), dtype, depth)
            starts = [self.choices.below(margin + 1) for margin in margins]
            if self.choices.chance(0.25):
                x, axis = self.whole(x), self.choices.below(len(shape))
                valid = replaced(shape, axis, self.length())
                code = f"pypto.view({x}, {list(shape)}, {starts}, valid_shape=[{', '.join(map(str, valid))}])"
                return self.let(code, shape, dtype, x.bound)._replace(is_whole=False)
            return self.let(f"pypto.view({x}, {list(shape)}, {starts})", shape, dtype, x.bound, x)

    def transposed(self, shape, dtype, depth):
        order = self.choices.shuffled(reversed(range(len(shape))))
        x = self.tensor([shape[order.index(axis)] for axis in range(len(shape))], dtype, depth)
        return self.let(f"pypto.permute({x}, {order})", shape, dtype, x.bound, x)

    def regrouped(self, shape):
        cut = self.choices.below(len(shape) + 1)
        return self.choices.shuffled([math.prod(shape[:cut]), math.prod(shape[cut:])])

    def reshaped(self, shape, dtype, depth):
        if len(shape) > 1 and 1 in shape and self.choices.chance(0.6):
            x = self.tensor(replaced(shape, shape.index(1)), dtype, depth)
            return self.let(f"pypto.unsqueeze({x}, {shape.index(1)})", shape, dtype, x.bound, x)
        x = self.whole(self.tensor(self.regrouped(shape), dtype, depth))
        return self.let(f"pypto.reshape({x}, {list(shape)})", shape, dtype, x.bound)

    def broadcast(self, shape, dtype, depth):
        x = self.tensor([self.choices.pick([1, size]) for size in shape], dtype, depth)
        return self.let(f"pypto.expand_clone({x}, {list(shape)})", shape, dtype, x.bound, x)

    def joined(self, shape, dtype, depth):
        if shape[axis := self.choices.below(len(shape))] > 1:
            first = 1 + self.choices.below(shape[axis] - 1)
            a, b = (
                self.whole(self.tensor(replaced(shape, axis, n), dtype, depth)) for n in (first, shape[axis] - first)
            )
            return self.let(f"pypto.concat([{a}, {b}], {axis})", shape, dtype, max(a.bound, b.bound))

    def padded(self, shape, dtype, depth):
        pairs = [[self.choices.below(min(3, (size + 1) // 2)) for _ in range(2)] for size in shape]
        x = self.whole(self.tensor([size - sum(pair) for size, pair in zip(shape, pairs, strict=True)], dtype, depth))
        amounts = [amount for pair in reversed(pairs) for amount in pair]
        return self.let(f"pypto.pad({x}, {amounts}, value=2)", shape, dtype, max(x.bound, 2))

    def along_lines(self, shape, dtype, depth):
        kind, room = self.choices.pick(["cumsum", "argmax", "argmin", "topk"]), CELLS // math.prod(shape)
        if kind == "cumsum":
            x, axis = self.tensor(shape, "FP32", depth, 100), self.choices.below(len(shape))
            return self.cast(self.let(f"pypto.cumsum({x}, {axis})", shape, "FP32", x.bound * shape[axis], x), dtype)
        if kind == "topk" and shape[-1] <= 100:
            x = self.whole(
                self.tensor((*shape[:-1], shape[-1] + self.extent(room) - 1), self.choices.pick(FLOATS), depth)
            )
            part = self.choices.below(2)
            code = f"pypto.topk({x}, {shape[-1]}, largest={self.choices.chance(0.6)})[{part}]"
            return self.cast(self.let(code, shape, *((x.dtype, x.bound), ("INT32", x.shape[-1]))[part]), dtype)
        if kind != "topk" and len(shape) < 4:
            axis = self.choices.below(len(shape) + 1)
            x = self.whole(self.tensor((*shape[:axis], self.extent(room), *shape[axis:]), self.dtype(), depth))
            return self.cast(self.let(f"pypto.{kind}({x}, {axis})", shape, "INT32", x.shape[axis]), dtype)

    def positions(self, shape, count):
        indices = self.let(f"{self.whole(self.tensor(shape, 'INT32', 0))} % {count}", shape, "INT32", count)
        return self.replaceable.pop(indices.name)

    def indexed(self, shape, dtype, depth):
        if math.prod(shape) > CELLS // 5:
            return None
        kind, axis = self.choices.pick(["index_select", "gather", "scatter"]), self.choices.below(len(shape))
        other = replaced(shape, axis, self.extent(9))
        if kind != "scatter":
            x = self.whole(self.tensor(other, dtype, depth))
            index = self.positions(shape if kind == "gather" else [shape[axis]], other[axis])
            return self.let(f"pypto.{kind}({x}, {axis}, {index})", shape, dtype, x.bound)
        x, source = (self.whole(self.tensor(sizes, dtype, depth, STORED)) for sizes in (shape, other))
        reduce = ", reduce='add'" * self.choices.chance(0.5)
        code = f"pypto.scatter({x}, {axis}, {self.positions(other, shape[axis])}, {source}{reduce})"
        return self.let(code, shape, dtype, STORED * (other[axis] + 1))
