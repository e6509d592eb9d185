"""Axes of two or four cells, as in the pairs of a rotary embedding: too short for a tile to lie along.

Such an axis is unrolled. What was contiguous along it becomes accesses that take turns, which move as one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace

from xdsl.ir import SSAValue

from pypto.dialects import pypto
from pypto.dialects.elements import size_of
from pypto.lowering.analysis.accesses import root_of
from pypto.lowering.analysis.index_expr import Expr
from pypto.lowering.analysis.iteration_space import LANES, Strided
from pypto.lowering.tiling.node import Lanes, Node


def is_interleaved(axis: int, extent: Expr, transfers: Sequence[Node]) -> bool:
    """Whether the axis is the contiguous one of some transfers, whose cells the others take apart or put together."""
    moving = [node for node in transfers if axis in node.axes and len(node.axes) > 1]
    packed = [node for node in moving if node.stride(axis) == 1]
    return (
        extent.constant in LANES
        and 0 < len(packed) < len(moving)
        and all(_can_gather(node) and extent in map(node.stride, node.axes) for node in packed)
    )


def unrolled(nodes: Sequence[Node], axis: int, count: int) -> list[Node]:
    """A copy for each position on `axis` of the nodes that change along it. A concat along it picks an operand."""
    copies: dict[Node, list[Node]] = {}
    result: list[Node] = []
    for node in nodes:
        if node.stacks_along == axis:
            copies[node] = [copies[part][lane] for lane, part in enumerate(node.inputs)]
            continue
        varies = axis in node.axes
        made = [_at(node, axis, lane, copies) for lane in range(count if varies else 1)]
        copies[node] = made if varies else made * count
        result += made
    return result


def _at(node: Node, axis: int, lane: int, copies: dict[Node, list[Node]]) -> Node:
    copy = replace(node, operands=[copies[x][lane] if isinstance(x, Node) else x for x in node.operands])
    if node.position is not None:
        strides = {other: stride for other, stride in node.position.strides.items() if other != axis}
        copy.position = Strided(node.position.offset + node.stride(axis) * lane, strides)
    copy.axes -= {axis}
    if copy.position is None and not copy.is_store:
        copy.axes &= frozenset({copy.stacks_along}).union(*(operand.axes for operand in copy.inputs))
    copy.level = max((operand.level for operand in copy.inputs), default=0) + copy.is_reduction
    return copy


def join_lanes(transfers: Iterable[Node], written: Collection[SSAValue], cells: dict[SSAValue, Expr]) -> None:
    """Find the transfers that take turns. `written` holds the buffers that may change meanwhile."""
    alike: dict[Hashable, list[Node]] = defaultdict(list)
    for node in transfers:
        assert node.position is not None
        if _can_gather(node) and 1 not in node.position.strides.values():
            adds = isinstance(node.op, pypto.AssembleOp) and bool(node.op.accumulate)
            alike[node.buffer, node.is_store, adds, frozenset(node.position.strides.items())].append(node)
    for group in alike.values():
        first = group[0]
        assert first.buffer is not None
        if steps := sorted((n, axis) for axis in first.axes if (n := first.stride(axis).constant or 0) in LANES):
            count, axis = steps[0]
            # Cells that the program does not read may be loaded too, if they are there and nothing writes them.
            sizes = [cells[first.buffer], *map(first.stride, first.axes)]
            may_skip = root_of(first.buffer) not in written and all(n.exact_quotient(count) for n in sizes)
            _join(group, axis, count, may_skip)


def _join(group: Sequence[Node], axis: int, count: int, may_skip: bool) -> None:
    by_offset = {node.offset: node for node in group}
    if len(by_offset) < len(group):
        return
    for node in group:
        for phase in range(count):
            start = node.offset - phase
            members = [by_offset.get(start + lane) for lane in range(count)]
            present = [member for member in members if member is not None]
            is_whole = len(present) == count
            if (is_whole or (may_skip and start.exact_quotient(count) is not None)) and not any(
                member.lanes for member in present
            ):
                lanes = Lanes(axis, members)
                for member in present:
                    member.lanes = lanes


def _can_gather(node: Node) -> bool:
    return size_of(node.element) in (2, 4)
