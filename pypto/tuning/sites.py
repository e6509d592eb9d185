"""Finds the matmuls and vector stages of a kernel, and the schedules and tiles that are worth trying for each."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from pypto.dialects import pypto
from pypto.dialects.annotations import location_attr, location_of, target_of
from pypto.dialects.elements import size_of
from pypto.driver.parsing import new_context
from pypto.errors import SourceLocation
from pypto.interpreter import entry_of
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.fuse import FusePass
from pypto.lowering.matmul import candidate_schedules
from pypto.lowering.pipeline import PyptoPipelinePass
from pypto.target import Target
from pypto.tuning.knobs import Kind, Knob, apply_value, tunable_ops

_MATMUL_CANDIDATES = 64
_UNKNOWN_EXTENT = 1 << 16
_SHORTEST_ROW_BYTES = 128


class Site(NamedTuple):
    knob: Knob
    values: Sequence[Any]
    """The most promising first."""
    lines: frozenset[tuple[str, int]]
    is_requested: bool
    """Whether the kernel sets a tile shape or a schedule here."""


def sites_of(source: ModuleOp, arguments: Sequence[Any]) -> list[Site]:
    """Copies of a matmul or a stage, which unrolling leaves at one line with one shape, make one site."""
    module, target = source.clone(), target_of(source)
    _fix_dynamic_axes(module, arguments)
    ops, indices = tunable_ops(module), IndexAnalysis()
    groups: dict[tuple[Kind, object, tuple[int, ...]], list[int]] = {}
    for position, op in enumerate(ops):
        if isinstance(op, pypto.MatmulOp):
            shape = (*_bounds(indices, op.lhs), _bounds(indices, op.rhs)[-1])
            groups.setdefault(("matmul", (op.location, op.lhs.type), shape), []).append(position)
    for stage in _vector_stages(source):
        # A request counts axes from the left, so it means one thing only to ops of one rank.
        shapes = {position: _bounds(indices, _spanned(ops[position])) for position in stage}
        shape = max(shapes.values(), key=lambda sizes: (math.prod(sizes), len(sizes)))
        group = groups.setdefault(("vector", frozenset(ops[position].location for position in stage), shape), [])
        group += (position for position in stage if len(shapes[position]) == len(shape))

    sites, numbers = [], {"matmul": itertools.count(), "vector": itertools.count()}
    for (kind, _, shape), positions in sorted(groups.items(), key=lambda group: group[1]):
        members = [ops[position] for position in positions]
        if isinstance(first := members[0], pypto.MatmulOp):
            is_requested = pypto.CUBE_TILE in first.attributes or first.schedule != pypto.MatmulSchedule()
            apply_value(first, None)
            values: list[Any] = _matmul_schedules(first, indices, target)
        else:
            element_bytes = max(size_of(pypto.element_type(_spanned(op))) for op in members)
            values = list(dict.fromkeys(_vector_tiles(shape, element_bytes, target)))
            is_requested = any(pypto.VEC_TILE in op.attributes for op in members)
        lines = frozenset((at.file, at.line) for op in members if (at := location_of(op)))
        about = "x".join(map(str, shape)) + _describe(lines)
        knob = Knob(f"{kind}{next(numbers[kind])}", kind, tuple(positions), about)
        sites.append(Site(knob, [None] * is_requested + values, lines, is_requested))
    return sites


def _matmul_schedules(op: pypto.MatmulOp, indices: IndexAnalysis, target: Target) -> list[pypto.MatmulSchedule]:
    """In a loop, the cores may share out either the product or the iterations."""
    counts = [target.cube_cores] if isinstance(op.parent_op(), func.FuncOp) else [1, target.cube_cores]
    lists = (candidate_schedules(op, indices, target, n, _MATMUL_CANDIDATES) for n in counts)
    return list(dict.fromkeys(filter(None, itertools.chain(*itertools.zip_longest(*lists)))))


def _describe(lines: frozenset[tuple[str, int]]) -> str:
    if not lines:
        return ""
    file, first = min(lines)
    last = max(line for other, line in lines if other == file)
    return f" at {os.path.basename(file)}:{first}" + (f"-{last}" if last > first else "")


def _fix_dynamic_axes(module: ModuleOp, arguments: Sequence[Any]) -> None:
    """Candidates are to suit the example arguments, although the kernel will take others."""
    for parameter, value in zip(entry_of(module).args, arguments, strict=True):
        if isinstance(parameter.type, MemRefType):
            Rewriter.replace_value_with_new_type(parameter, MemRefType(parameter.type.element_type, value.shape))


def _spanned(op: Operation) -> SSAValue:
    """The tensor whose axes a tile request on `op` speaks of."""
    return op.source if isinstance(op, pypto.WriteOp | pypto.ReduceOp | pypto.TopKOp) else op.results[0]


def _bounds(indices: IndexAnalysis, tensor: SSAValue) -> tuple[int, ...]:
    bounds = (extent.upper_bound() for extent in indices.extents(tensor))
    return tuple(_UNKNOWN_EXTENT if bound == math.inf else max(1, int(bound)) for bound in bounds)


def _vector_stages(source: ModuleOp) -> Iterator[list[int]]:
    """The ops that fusion puts together, by position. Each op goes through the passes with that as its location."""
    module, context = source.clone(), new_context()
    originals = tunable_ops(source)
    for position, op in enumerate(tunable_ops(module)):
        op.location = location_attr(SourceLocation("", position))
    for step in PyptoPipelinePass().passes(module):
        step.apply(context, module)
        if isinstance(step, FusePass):
            break
    free = {position for position, op in enumerate(originals) if not isinstance(op, pypto.MatmulOp | pypto.ViewOp)}
    for stage in module.walk():
        if isinstance(stage, pypto.StageOp) and not any(isinstance(op, pypto.MatmulOp) for op in stage.walk()):
            members = free & {at.line for op in stage.body.ops if (at := location_of(op)) and not at.file}
            free -= members
            if members:
                yield sorted(members)


def _vector_tiles(shape: Sequence[int], element_bytes: int, target: Target) -> Iterator[tuple[int, ...]]:
    """Tiles from a quarter of the vec memory down, with whole rows first. Each cuts its axes evenly."""
    *leading, length = shape
    rows, unit = math.prod(leading), 32 // element_bytes
    most = target.vec_bytes // (4 * element_bytes)
    fewest_cuts = -(-length // most)
    ranked = []
    for narrowing in range(6):
        cuts = fewest_cuts << narrowing
        width = length if cuts == 1 else -(-length // (cuts * unit)) * unit
        if narrowing and width * element_bytes < _SHORTEST_ROW_BYTES:
            break
        tallest = min(rows, max(1, most // width))
        for shrinking in range(12):
            height = max(1, int(tallest * 2 ** (-shrinking / 2)))
            # Every core gets the same number of tiles, as nearly as can be.
            rounds = -(-rows * cuts // (height * target.vector_cores))
            balanced = -(-rows // max(1, rounds * target.vector_cores // cuts))
            for detour, chosen in enumerate((min(balanced, height), height)):
                ranked.append((3 * narrowing + shrinking + 2 * detour, (*_spread(chosen, leading), width)))
    return (tile for _, tile in sorted(ranked))


def _spread(rows: int, leading: Sequence[int]) -> list[int]:
    sizes = []
    for extent in reversed(leading):
        sizes.append(min(rows, extent))
        rows = max(1, rows // extent)
    return sizes[::-1]
