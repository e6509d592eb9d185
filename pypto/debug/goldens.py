"""Matches a user's golden values with a kernel's outputs, and with what its variables hold as it runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations, permutations
from typing import Any

import numpy as np

from pypto.debug.comparison import array_of, compare
from pypto.debug.findings import MISMATCH, ROUNDING, Finding, finding
from pypto.debug.history import Binding
from pypto.debug.shadow import widened
from pypto.debug.subject import Outputs, Subject
from pypto.debug.tolerance import allowance, error_of, noise_of
from pypto.dialects import pypto
from pypto.dialects.annotations import NAME
from pypto.dialects.pypto.probe import ProbeOp, Probing
from pypto.driver.arguments import Array
from pypto.errors import ArgumentTypeError, ArgumentValueError
from pypto.interpreter.tensor.elementwise import rounded
from pypto.lowering.analysis.accesses import name_of


class Goldens:
    def __init__(self, subject: Subject, outputs: Outputs, golden: Mapping[str, Any] | None):
        if not isinstance(golden, Mapping | None):
            if len(outputs) != 1:
                raise ArgumentTypeError(f"golden must be a dict by name, since the outputs are {', '.join(outputs)}")
            golden = dict.fromkeys(outputs, golden)
        golden = golden or {}
        self.outputs = {name: _like(outputs[name], golden[name], name) for name in golden if name in outputs}
        self.variables = {name: value for name, value in golden.items() if name not in outputs}
        known = dict.fromkeys([*variables_of(subject), *outputs])
        for name in self.variables:
            if name not in known:
                raise ArgumentValueError(f"{subject.name} has no tensor named {name!r}; it has {', '.join(known)}")

    def first_wrong_variable(
        self, bindings: Sequence[Binding], exact: Callable[[], Sequence[Binding]], noise: float
    ) -> Finding | None:
        """`exact` gives the same bindings from the shadow."""
        wanted: dict[int, Array] = {}
        for name, golden in self.variables.items():
            own = [number for number, binding in enumerate(bindings) if binding.name == name]
            wanted.update((own[n], part) for n, part in _parts(name, [bindings[n] for n in own], golden, noise))
        wrong = {
            number: cells for number in wanted if (cells := _differing(bindings[number], wanted[number], noise)).any()
        }
        if not wrong:
            return None
        blamed = {number: bindings[number].first_writer(cells) for number, cells in wrong.items()}
        number = min(blamed, key=lambda number: blamed[number][0])
        binding, golden, (_, at) = bindings[number], wanted[number], blamed[number]
        shadow = exact()
        actual = rounded(binding.values, binding.element)
        report = f"{binding.name}: {compare(actual, golden, equal_nonfinite=True)}"
        if len(shadow) == len(bindings) and not _differing(shadow[number], golden, noise).any():
            cause, detail = ROUNDING, f"{binding.name!r} is the first to differ. In float64 it would be right."
            remedy = "compute it in a wider dtype; bisect without golden values names the op that loses the precision."
        else:
            cause, detail = MISMATCH, f"{binding.name!r} is the first to differ, and does so in float64 too."
            remedy = "check this line, and any since the last variable that matched, against the golden."
        op = pypto.producer(at.op.operands[0]) if isinstance(at.op, ProbeOp) else at.op
        return finding(at, cause, f"{detail}\n{report}", remedy, binding.name, op)


def variables_of(subject: Subject) -> Iterator[str]:
    for op in subject.module.walk():
        if isinstance(op, ProbeOp) and op.probing is Probing.NAME:
            yield op.text[0]
        elif isinstance(op, pypto.AllocOp) and NAME in op.attributes:
            yield name_of(op.result)


def _like(actual: Array, golden: Any, name: str) -> Array:
    """The golden values in the shape of `actual`, from which theirs may differ by axes of size 1."""
    array = array_of(golden, name).array
    if array.squeeze().shape != actual.squeeze().shape:
        raise ArgumentValueError(f"{name!r} has the shape {list(actual.shape)}, but its golden has {list(array.shape)}")
    return array.reshape(actual.shape)


def _differing(binding: Binding, golden: Array, noise: float) -> Array:
    golden = widened(golden)
    if binding.values.shape != golden.shape:
        return np.ones(1, bool)
    allowed = allowance(golden, binding.element, max(noise, noise_of(binding.element)))
    return (error_of(binding.values, golden) > allowed) & binding.written


def _parts(name: str, bindings: Sequence[Binding], golden: Any, noise: float) -> Iterator[tuple[int, Array]]:
    """The golden values for those of a variable's bindings that have any."""
    if not bindings:
        return
    # A name that several lines assign means what the last of them gives it.
    last = [number for number, binding in enumerate(bindings) if binding.at.op is bindings[-1].at.op]
    if callable(golden):
        yield from ((n, _like(bindings[n].values, golden(*bindings[n].at.iteration), name)) for n in last)
        return
    if isinstance(golden, list | tuple) and golden and np.ndim(golden[0]) and len(golden) in (len(bindings), len(last)):
        numbers = range(len(bindings)) if len(golden) == len(bindings) else last
        yield from ((n, _like(bindings[n].values, item, name)) for n, item in zip(numbers, golden, strict=True))
        return
    whole = array_of(golden, name).array
    if whole.squeeze().shape == bindings[-1].values.squeeze().shape:
        yield last[-1], _like(bindings[-1].values, whole, name)
        return
    for numbers in (last, range(len(bindings))):
        tilings = _tilings(whole, [bindings[n].values.shape for n in numbers])
        if pairings := [list(zip(numbers, blocks, strict=True)) for blocks in tilings]:
            # Shapes alone do not tell in which order the loops go.
            yield from min(pairings, key=lambda pairs: sum(_differing(bindings[n], b, noise).sum() for n, b in pairs))
            return
    raise ArgumentValueError(
        f"{name!r} is assigned {len(last)} times with the shape {list(bindings[last[0]].values.shape)}, and that does "
        f"not make up its golden's {list(whole.shape)}; give a list with an item for each, or a function of the indices"
    )


def _tilings(whole: Array, shapes: Sequence[tuple[int, ...]]) -> Iterator[list[Array]]:
    """The ways in which a nest of loops can cut `whole` into blocks of these shapes. Row-major order comes first."""
    if len({len(shape) for shape in shapes}) > 1:
        return
    # Axes of size 1 come and go with `keepdim` and with integer indices.
    long = [axis for axis in range(len(shapes[0])) if any(shape[axis] != 1 for shape in shapes)]
    for axes in reversed(list(combinations(range(whole.ndim), len(long)))):
        sizes = np.ones((len(shapes), whole.ndim), int)
        sizes[:, list(axes)] = [[shape[axis] for axis in long] for shape in shapes]
        cut = [axis for axis in range(whole.ndim) if (sizes[:, axis] != whole.shape[axis]).any()]
        for order in permutations(cut):
            if order and (blocks := _blocks(whole, sizes.tolist(), order)) is not None:
                yield [block.reshape(shape) for block, shape in zip(blocks, shapes, strict=True)]


def _blocks(whole: Array, shapes: Sequence[list[int]], order: Sequence[int]) -> list[Array] | None:
    """The blocks that tile `whole`, if they do, when the loops walk the axes in `order`, outermost first."""
    corner, blocks = [0] * whole.ndim, []
    for sizes in shapes:
        block = whole[tuple(slice(start, start + size) for start, size in zip(corner, sizes, strict=True))]
        if list(block.shape) != sizes:
            return None
        blocks.append(block)
        for axis in reversed(order):
            corner[axis] += sizes[axis]
            if corner[axis] < whole.shape[axis] or axis == order[0]:
                break
            corner[axis] = 0
    return blocks if corner[order[0]] == whole.shape[order[0]] else None
