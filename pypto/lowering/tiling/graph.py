"""A vector stage as a graph of operations on its axes, with every layout op folded into the accesses."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import permutations

from xdsl.ir import Operation, SSAValue

from pypto.dialects import pypto
from pypto.dialects.annotations import location_of
from pypto.errors import CompileError
from pypto.lowering.analysis.accesses import root_of
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import ONE, product
from pypto.lowering.analysis.iteration_space import LANES, IterationSpace, Placement, Strided
from pypto.lowering.analysis.nesting import enclosing_device
from pypto.lowering.analysis.window import LayoutOp, Window, read_window, write_window
from pypto.lowering.tiling.node import Node
from pypto.lowering.tiling.short_axes import is_interleaved, join_lanes, unrolled

_UNBOUNDED = 1 << 30


class StageGraph:
    """`nodes` are in program order, and `extents` has an entry for each axis."""

    def __init__(self, stage: pypto.StageOp, indices: IndexAnalysis):
        self._space = IterationSpace(indices)
        self._indices = indices
        self.nodes: list[Node] = []
        self.request: dict[int, int] = {}
        """The tile size that the user asked for on each axis."""
        self.requested_cells = 0
        """In that tile, before the tensor's extents clip it."""
        self._build(stage)
        self.extents = dict(enumerate(self._space.extents))
        self.inner, self.stacked = self._space.inner, self._space.stacked
        for axis in sorted(self.stacked):
            self._unroll(axis)
        if not self.scatters:
            self._merge_axes()
            self._unroll_interleaved_axes()
        self._share_equal_nodes()
        if any(node.stride(axis).constant in LANES for node in self.transfers for axis in node.axes):
            scope = enclosing_device(stage) or stage
            written = {root_of(op.buffer) for op in scope.walk() if isinstance(op, pypto.WriteOp | pypto.PointerOp)}
            cells = {node.buffer: product(indices.extents(node.buffer)) for node in self.transfers if node.buffer}
            join_lanes(self.transfers, written, cells)

    @property
    def stores(self) -> list[Node]:
        return [node for node in self.nodes if node.is_store]

    @property
    def transfers(self) -> list[Node]:
        return [node for node in self.nodes if node.buffer is not None and node.position is not None]

    @property
    def scatters(self) -> bool:
        """Indices may repeat, so the tiles of such a stage have to be written in order."""
        return any(isinstance(node.op, pypto.PutOp) for node in self.nodes)

    def bounds(self) -> dict[int, int]:
        """The most that each extent can be."""
        return {axis: int(max(1, min(extent.upper_bound(), _UNBOUNDED))) for axis, extent in self.extents.items()}

    def would_reread(self) -> bool:
        """Whether cutting the inner axis would take more than one pass along it."""
        levels = max(node.level for node in self.nodes)
        return levels + any(self.inner in store.axes for store in self.stores) > 1

    def _build(self, stage: pypto.StageOp) -> None:
        wanted: dict[SSAValue, dict[Placement, None]] = defaultdict(dict)
        steps: list[tuple[Operation, Placement, list[tuple[SSAValue, Placement]], Window | None]] = []
        for op in reversed(stage.body.block.ops):
            for placement, operands, window in self._place(op, wanted):
                steps.append((op, placement, operands, window))
                for value, at in operands:
                    wanted[value][at] = None
        computed: dict[tuple[SSAValue, Placement], Node] = {}
        for op, placement, operands, window in reversed(steps):
            if any(operand not in computed for operand in operands):
                raise CompileError(f"{op.name} uses a tensor from outside its stage", location_of(op))
            node = self._node(op, placement, [computed[operand] for operand in operands], window)
            computed.update({(result, placement): node for result in op.results})

    def _place(
        self, op: Operation, wanted: dict[SSAValue, dict[Placement, None]]
    ) -> Iterator[tuple[Placement, list[tuple[SSAValue, Placement]], Window | None]]:
        """Each placement of `op`, with those of its operands and its window of GM if it has one."""
        space = self._space
        if isinstance(op, pypto.AssembleOp | pypto.PutOp):
            if isinstance(op, pypto.AssembleOp):
                window, value, _ = write_window(op, self._indices)
                values = [value]
            else:
                window, values = None, [op.source, op.positions]
            if (placement := space.place_write(self._indices.extents(values[0]))) is None:
                raise CompileError("the writes of a stage must have the same shape", location_of(op))
            self._note_request(op, placement if values[0] is op.source else ())
            yield placement, [(value, placement) for value in values], window
            return
        for placement in wanted[op.results[0]] if op.results else ():
            if not isinstance(op, pypto.ViewOp) and space.admits(op, placement):
                operands = space.place_operands(op, placement)
                self._note_request(op, operands[0][1] if isinstance(op, pypto.ReduceOp) else placement)
                yield placement, operands, None
            elif isinstance(op, pypto.ViewOp | LayoutOp) and (window := read_window(op.result, self._indices)):
                yield placement, [], window
            else:
                raise CompileError(f"{op.name} cannot be tiled with the rest of its stage", location_of(op))

    def _note_request(self, op: Operation, placement: Placement) -> None:
        """Of the ops that span the most axes, the first in the program decides. A read has no say in it."""
        if (sizes := pypto.requested_vec_tile(op)) and not isinstance(op, LayoutOp):
            request = {axis: size for (axis, _), size in zip(placement, sizes, strict=False) if axis is not None}
            if request and len(request) >= len(self.request):
                self.request, self.requested_cells = request, math.prod(sizes[: len(placement)])

    def _node(self, op: Operation, placement: Placement, inputs: list[Node], window: Window | None) -> Node:
        if window is None and isinstance(op, LayoutOp | pypto.ReduceOp) and self._moves_nothing(op):
            return inputs[0]
        node = Node(op, pypto.element_type(op.source if isinstance(op, pypto.WriteOp) else op.results[0]), [*inputs])
        if window is not None:
            node.buffer, node.position = window.buffer, Strided.of(window, placement)
        elif isinstance(op, pypto.TakeOp | pypto.PutOp):
            node.buffer = op.buffer
        elif isinstance(op, pypto.IotaOp):
            axis, offset = placement[op.axis.value.data]
            node.position = Strided(offset, {} if axis is None else {axis: ONE})
        elif isinstance(op, pypto.ConcatOp):
            node.stacks_along = placement[op.axis.value.data].axis
        elif isinstance(op, pypto.ElementwiseOp | pypto.FullOp):
            tensors = iter(inputs)
            operands = [op.value] if isinstance(op, pypto.FullOp) else op.operands
            node.operands = [next(tensors) if pypto.is_tensor(value) else value for value in operands]
        if node.is_store:
            node.axes = frozenset(axis for axis, _ in placement if axis is not None)
        else:
            node.axes = frozenset(node.position.strides if node.position else ()).union(*(n.axes for n in inputs))
        node.axes |= set() if node.stacks_along is None else {node.stacks_along}
        node.axes -= {self._space.inner} if node.is_reduction else set()
        node.level = max((n.level for n in inputs), default=0) + node.is_reduction
        self.nodes.append(node)
        return node

    def _moves_nothing(self, op: LayoutOp | pypto.ReduceOp) -> bool:
        return isinstance(op, LayoutOp) or self._indices.extents(op.source)[op.axis.value.data] == 1

    def _unroll(self, axis: int) -> None:
        self.nodes = unrolled(self.nodes, axis, self.extents.pop(axis).constant or 0)
        self.request.pop(axis, None)

    def _unroll_interleaved_axes(self) -> None:
        for axis, extent in self.extents.items():
            if axis != self.inner and is_interleaved(axis, extent, self.transfers):
                self._unroll(axis)
                self._merge_axes()
                return

    def _share_equal_nodes(self) -> None:
        """Slices and unrolling can reach the same cells by different ops."""
        known: dict[Hashable, Node] = {}
        kept: dict[Node, Node] = {}
        for node in self.nodes:
            node.operands = [kept[x] if isinstance(x, Node) else x for x in node.operands]
            key: Hashable = node
            if isinstance(node.op, pypto.ElementwiseOp):
                key = type(node.op), node.element, *node.op.properties.items(), *node.operands
            elif node.position is not None and not node.is_store:
                key = node.buffer, node.element, node.offset, frozenset(node.position.strides.items())
            kept[node] = known.setdefault(key, node)
        self.nodes = list(known.values())

    def _merge_axes(self) -> None:
        """Make one axis of two whenever every access steps from the end of one to the start of the other."""
        positioned = [node for node in self.nodes if node.position is not None]
        while pair := next((p for p in permutations(self.extents, 2) if self._can_merge(*p, positioned)), None):
            outer, inner = pair
            if outer in self.request or inner in self.request:
                sizes = (min(self.request.pop(axis, 1), self.extents[axis].upper_bound()) for axis in pair)
                self.request[inner] = int(math.prod(sizes))
            self.extents[inner] *= self.extents.pop(outer)
            for node in self.nodes:
                node.axes -= {outer}
                if node.position is not None:
                    node.position.strides.pop(outer, None)

    def _can_merge(self, outer: int, inner: int, positioned: list[Node]) -> bool:
        if self.inner in (outer, inner):
            return False
        # A requested row length is kept.
        if inner in self.request and any(node.stride(inner) == 1 for node in positioned):
            return False
        return all(node.stride(outer) == node.stride(inner) * self.extents[inner] for node in positioned)
