"""Rotary position embedding."""

from __future__ import annotations

import pypto
from pypto import Tensor
from pypto.ops.contract import FLOATS, Operand, Plan, operator, require


@operator
def rope(src: Operand, cos: Operand, sin: Operand, dim: int = -1, *, interleaved: bool = False) -> Plan:
    """Turns each pair `(x, y)` along `dim` to `(x cos - y sin, y cos + x sin)`, computed in FP32.

    `cos` and `sin` have one entry for each of n pairs along `dim`, and are broadcast on the other axes. Pair i is the
    elements i and n + i, or 2i and 2i + 1 if `interleaved`. Elements from 2n on are copied.
    """
    src.expect(dtype=FLOATS)
    cos.expect(dtype=FLOATS)
    sin.expect(cos.shape, cos.dtype)
    axis = src.axis(dim)
    angles = [*[1] * (src.rank - cos.rank), *cos.shape]
    before, size, after = src.shape[:axis], src.shape[axis], src.shape[axis + 1 :]
    pairs = angles[axis]
    require(
        cos.rank <= src.rank
        and 0 < 2 * pairs <= size
        and all(n in (1, src.shape[other]) for other, n in enumerate(angles) if other != axis),
        f"'cos' and 'sin' must have 1 to {size // 2} entries along axis {axis} of 'src', one for each pair, and "
        f"broadcast to its other axes, but 'src' has the shape {list(src.shape)} and they have {list(cos.shape)}",
    )

    def corner(start: int) -> list[int]:
        return [*[0] * axis, start, *[0] * len(after)]

    def band(x: Tensor, start: int, length: int) -> Tensor:
        return pypto.view(x, [*before, length, *after], corner(start))

    def rope(out: Tensor, src: Tensor, cos: Tensor, sin: Tensor) -> None:
        cos, sin = (pypto.cast(pypto.reshape(table, angles), pypto.DT_FP32) for table in (cos, sin))
        if interleaved:
            paired = pypto.reshape(band(src, 0, 2 * pairs), [*before, pairs, 2, *after])
            halves = [paired[(*[slice(None)] * (axis + 1), member)] for member in (0, 1)]
        else:
            halves = [band(src, 0, pairs), band(src, pairs, pairs)]
        x, y = (pypto.cast(half, pypto.DT_FP32) for half in halves)
        turned = [pypto.cast(half, out.dtype) for half in (x * cos - y * sin, y * cos + x * sin)]
        if interleaved:
            paired = pypto.concat([pypto.unsqueeze(half, axis + 1) for half in turned], axis + 1)
            pypto.assemble(pypto.reshape(paired, [*before, 2 * pairs, *after]), corner(0), out)
        else:
            pypto.assemble(pypto.concat(turned, axis), corner(0), out)
        if 2 * pairs < size:
            pypto.assemble(band(src, 2 * pairs, size - 2 * pairs), corner(2 * pairs), out)

    return Plan(rope, src)
