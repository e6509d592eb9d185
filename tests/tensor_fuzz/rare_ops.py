"""The families of ops that most kernels do without. Each maker gives None where its op cannot have the shape asked."""

import math

from tensor_fuzz.expressions import CELLS, FLOATS, STORED, Expressions, replaced

_CAST_MODES = ("NONE", "RINT", "ROUND", "FLOOR", "CEIL", "TRUNC")


class RareOps(Expressions):
    def rare(self, shape, dtype, depth):
        makers = [self.rounded, self.divided, self.recoded, self.quantised, self.summarised, self.ordered]
        makers += [self.signs_multiplied, self.strided, self.one_hot, self.convolved, self.block_scaled]
        return next(filter(None, (maker(shape, dtype, depth) for maker in self.choices.shuffled(makers))))

    def rounded(self, shape, dtype, depth):
        x = self.tensor(shape, self.choices.pick(FLOATS), depth, 50)
        if self.choices.chance(0.5):
            code = f"pypto.{self.choices.pick(['ceil', 'trunc', 'round'])}({x} * 0.25)"
            return self.cast(self.let(code, shape, x.dtype, x.bound, x), dtype)
        whole = self.choices.pick(["INT32", "INT16", "INT8", "INT64"])
        code = f"pypto.cast({x} * 0.25, pypto.DT_{whole}, pypto.CastMode.CAST_{self.choices.pick(_CAST_MODES)})"
        return self.cast(self.let(code, shape, whole, x.bound, x), dtype)

    def divided(self, shape, dtype, depth):
        a, b = self.tensor(shape, dtype, depth, 30), self.tensor(self.narrower(shape), dtype, depth - 1, 30)
        forms = [f"pypto.{name}({a}, pypto.abs({b}) + 1)" for name in ("remainder", "fmod", "floor_div", "ceil_div")]
        forms += [f"pypto.sub({a}, {b}, alpha=2)", f"pypto.clip({a}, max={b})"]
        forms += [f"pypto.copysign({a}, {b} + 0.5)" if dtype in FLOATS else f"pypto.gcd({a}, {b})"]
        return self.let(self.choices.pick(forms), shape, dtype, a.bound + 2 * b.bound, a, b)

    def recoded(self, shape, dtype, depth):
        """By way of a dtype that no argument has."""
        x = self.tensor(shape, dtype, depth, 8)
        kinds = ["BOOL", "UINT8", "UINT16", "UINT32", "bytes", *["FP8E4M3", "FP8E5M2"] * (self.target.arch == "a5")]
        if (kind := self.choices.pick(kinds)) == "bytes":
            code = f"pypto.unpack(pypto.pack({self.whole(x)}), pypto.DT_{dtype})"
            return self.let(f"pypto.reshape({code}, {list(shape)})", shape, dtype, x.bound)
        code = f"pypto.cast({x}, pypto.DT_{kind})"
        code = f"pypto.cast(pypto.abs({x}), pypto.DT_{kind}) * 3 + 1" if kind.startswith("U") else code
        return self.let(f"pypto.cast({code}, pypto.DT_{dtype})", shape, dtype, 3 * x.bound + 1, x)

    def quantised(self, shape, dtype, depth):
        axis, is_inverse = self.choices.below(len(shape)), self.choices.chance(0.5)
        x = self.tensor(shape, "INT8" if is_inverse else "FP32", depth, 100)
        scale = self.tensor(replaced(shape, axis, 1), "FP32", 0, STORED)
        if is_inverse:
            code, result, bound = f"dequantize({x}, {scale}, pypto.DT_FP32, {axis})", "FP32", x.bound * scale.bound
        else:
            code, result, bound = f"quantize({x}, {scale} * 2.5, pypto.DT_INT8, {axis})", "INT8", 128
        return self.cast(self.let(f"pypto.{code}", shape, result, bound, x, scale), dtype)

    def summarised(self, shape, dtype, depth):
        """Over one or two new axes."""
        source, axes = list(shape), []
        for _ in range(min(4 - len(shape), 1 + self.choices.below(2))):
            first = axes[-1] + 1 if axes else 0
            axes.append(first + self.choices.below(len(source) + 1 - first))
            source.insert(axes[-1], self.extent(CELLS // math.prod(source)))
        if axes:
            x = self.whole(self.tensor(source, "FP32", depth, 3))
            forms = [f"pypto.floor(pypto.{call} * 5 + 0.37)" for call in (f"mean({x}, {axes})", f"var({x}, {axes}, 0)")]
            code = self.choices.pick([*forms, f"pypto.sum({x}, {axes})", f"pypto.amin({x}, {axes})"])
            return self.cast(self.let(code, shape, "FP32", 46 + 3 * math.prod(source)), dtype)

    def ordered(self, shape, dtype, depth):
        axis, descending = self.choices.below(len(shape)), self.choices.chance(0.5)
        x = self.whole(self.tensor(shape, self.dtype(), depth))
        return self.cast(self.let(f"pypto.argsort({x}, {axis}, {descending})", shape, "INT32", shape[axis]), dtype)

    def signs_multiplied(self, shape, dtype, depth):
        axis, x = self.choices.below(len(shape)), self.tensor(shape, "FP32", depth)
        signs = f"pypto.sign({x} + 0.5)"
        forms = [f"pypto.cumprod({signs}, {axis})", f"{x} * pypto.prod({signs}, {axis}, True)"]
        return self.cast(self.let(self.choices.pick(forms), shape, "FP32", max(x.bound, 1), x), dtype)

    def strided(self, shape, dtype, depth):
        if self.choices.chance(0.4):
            a, b = (self.whole(self.tensor(shape, dtype, depth)) for _ in range(2))
            code = f"pypto.{self.choices.pick(['interleave', 'deinterleave'])}({a}, {b})[{self.choices.below(2)}]"
            return self.let(code, shape, dtype, max(a.bound, b.bound))
        if math.prod(shape) <= CELLS // 2:
            mode = 1 + self.choices.below(6)
            x = self.whole(self.tensor((*shape[:-1], shape[-1] * (2 if mode < 3 else 4)), dtype, depth))
            return self.let(f"pypto.gathermask({x}, {mode})", shape, dtype, x.bound)

    def one_hot(self, shape, dtype, depth):
        if len(shape) > 1:
            code = f"pypto.one_hot({self.positions(shape[:-1], shape[-1])}, {shape[-1]})"
            return self.cast(self.let(code, shape, "INT64", 1), dtype)

    def convolved(self, shape, dtype, depth):
        if len(shape) < 3 or math.prod(shape) > CELLS // 4:
            return None
        batch, filters, *outputs = shape
        channels, taps, stride = (1 + self.choices.below(most) for most in (3, 3, 2))
        padding = self.choices.below(2) * (taps > 2)
        sizes = [(size - 1) * stride + taps - 2 * padding for size in outputs]
        x = self.whole(self.tensor((batch, channels, *sizes), "FP16", depth, STORED))
        weight = self.whole(self.tensor((filters, channels, *[taps] * len(sizes)), "FP16", 0, STORED))
        code = f"pypto.conv({x}, {weight}, pypto.DT_FP32, {stride}, {padding})"
        return self.cast(self.let(code, shape, "FP32", x.bound * weight.bound * math.prod(weight.shape[1:])), dtype)

    def block_scaled(self, shape, dtype, depth):
        """E4M3 holds the whole numbers up to 7 at any scale that a block of them may get."""
        if self.target.arch != "a5" or len(shape) != 2 or max(shape) > 70:
            return None
        k = self.choices.pick([64, 32, 100])
        a, b = (self.whole(self.tensor((rows, k), "FP32", depth, 7)) for rows in shape)
        left, right = (self.let(f"pypto.quant_mx({x})", x.shape, "FP32", 7) for x in (a, b))
        del self.replaceable[left.name], self.replaceable[right.name]
        factors = f"{left}[0], {right}[0], pypto.DT_FP32, {left}[1], {right}[1]"
        code = f"pypto.scaled_mm({factors}, b_trans=True, scale_b_trans=True)"
        return self.cast(self.let(code, shape, "FP32", 49 * k), dtype)
