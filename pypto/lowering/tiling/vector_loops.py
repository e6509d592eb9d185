"""The loops of a vector stage, for one choice of tile shape."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Mapping

from pypto.dialects import pypto
from pypto.lowering.index_expr import ZERO, Expr, at_least
from pypto.lowering.tiling.graph import Node, StageGraph
from pypto.lowering.tiling.tiles import Cut, Extent, TileBuilder
from pypto.lowering.tiling.vector_ops import Axes, Operand, Value, VectorOps

Values = ChainMap[Node, Operand]


class VectorLoops:
    """One loop runs over the tiles of all axes but the inner one.

    When the inner axis is one tile long, each tile is loaded once and everything is computed from it. When it
    is longer, each level of reductions makes a pass along it, and a last pass stores the values that span it.
    """

    def __init__(self, builder: TileBuilder, graph: StageGraph, tile_axes: Axes, sizes: Mapping[int, int]):
        self._builder, self._graph = builder, graph
        self._sizes = {axis: sizes.get(axis, 1) for axis in graph.extents}
        self._ops = VectorOps(builder, graph.extents, tile_axes, {})
        self._order = {node: position for position, node in enumerate(graph.nodes)}
        self._whole = {axis for axis, extent in graph.extents.items() if extent.surely_at_most(self._sizes[axis])}

    def emit(self) -> None:
        graph, builder = self._graph, self._builder
        for axis in self._whole:
            self._ops.cuts[axis] = Cut(ZERO, Extent(self._sizes[axis], graph.extents[axis]))
        # The tile axes go last, so that consecutive tiles are neighbours in GM.
        outer = sorted((a for a in graph.extents if a != graph.inner), key=lambda a: (a in self._ops.tile_axes, a))
        extents = [graph.extents[axis] for axis in outer]
        needs_inner = graph.inner is not None and all(graph.inner in store.axes for store in graph.stores)
        required = list(graph.extents.values()) if needs_inner else extents
        ordered = any(isinstance(store.op, pypto.PutOp) for store in graph.stores)
        values: Values = ChainMap()
        with builder.unless_empty(required):
            may_be_empty = graph.inner is not None and not needs_inner and not self._inner_extent.surely_at_least(1)
            if not self._whole.issuperset(outer):
                self._evaluate(self._invariants(may_be_empty), values)
            with builder.grid(extents, [self._sizes[axis] for axis in outer], independent=not ordered) as cuts:
                self._ops.cuts.update(zip(outer, cuts, strict=True))
                if graph.inner is not None and graph.inner not in self._whole:
                    self._in_passes(values.new_child())
                elif may_be_empty:
                    self._unless_inner_is_empty(values)
                else:
                    self._store(graph.stores, values.new_child())

    @property
    def _inner_extent(self) -> Expr:
        assert self._graph.inner is not None
        return self._graph.extents[self._graph.inner]

    def _invariants(self, inner_may_be_empty: bool) -> list[Node]:
        """The values that every tile shares."""
        fixed = self._whole - {self._graph.inner} if inner_may_be_empty else self._whole
        reduces_at_once = self._graph.inner in fixed
        return [n for n in self._graph.nodes if not n.is_store and n.axes <= fixed and (reduces_at_once or not n.level)]

    def _unless_inner_is_empty(self, values: Values) -> None:
        identities: dict[Node, Operand] = {n: self._ops.identity(n) for n in self._graph.nodes if n.is_reduction}
        self._builder.either(
            at_least(self._inner_extent, 1),
            lambda: self._store(self._graph.stores, values.new_child()),
            lambda: self._store(self._stores(spanning_inner=False), values.new_child(identities)),
        )

    def _in_passes(self, values: Values) -> None:
        inner, ops = self._graph.inner, self._ops
        assert inner is not None
        reductions = [node for node in self._graph.nodes if node.is_reduction]
        for level in sorted({node.level for node in reductions}):
            current = [node for node in reductions if node.level == level]
            self._evaluate_outside_pass(current, values)
            running: dict[Node, Value] = {}
            for node in current:
                self._builder.stand_for(node.op)
                running[node] = ops.spread(ops.identity(node), node.element, ops.layout(node.axes))
            with self._builder.steps(self._inner_extent, self._sizes[inner]) as ops.cuts[inner]:
                in_pass = values.new_child()
                for node in current:
                    (part,) = self._evaluate([node], in_pass)
                    assert isinstance(part, Value)
                    ops.accumulate(node, running[node], part)
            values.update(running)
        spanning, others = self._stores(spanning_inner=True), self._stores(spanning_inner=False)
        if spanning:
            self._evaluate_outside_pass(spanning, values)
            self._evaluate([node for store in others for node in store.inputs], values)
            with self._builder.steps(self._inner_extent, self._sizes[inner], independent=True) as ops.cuts[inner]:
                self._store(spanning, values.new_child())
        self._store(others, values)

    def _stores(self, *, spanning_inner: bool) -> list[Node]:
        return [store for store in self._graph.stores if (self._graph.inner in store.axes) == spanning_inner]

    def _evaluate_outside_pass(self, goals: list[Node], values: Values) -> None:
        needed = self._missing((node for goal in goals for node in goal.inputs), values)
        self._evaluate([node for node in needed if self._graph.inner not in node.axes], values)

    def _store(self, stores: list[Node], values: Values) -> None:
        # All loads come first, since a store may overwrite what one of them reads.
        self._evaluate([node for store in stores for node in store.inputs], values)
        for store in stores:
            self._builder.stand_for(store.op)
            self._ops.store(store, [values[node] for node in store.inputs])

    def _evaluate(self, goals: list[Node], values: Values) -> list[Operand]:
        for node in self._missing(goals, values):
            self._builder.stand_for(node.op)
            operands = [values[x] if isinstance(x, Node) else x for x in node.operands]
            if node.is_reduction:
                assert self._graph.inner is not None
                values[node] = self._ops.reduce(node, operands[0], self._graph.inner)
            else:
                values[node] = self._ops.compute(node, operands)
        return [values[node] for node in goals]

    def _missing(self, goals: Iterable[Node], values: Values) -> list[Node]:
        """What `goals` need that is not computed yet, themselves included, in program order."""
        found: set[Node] = set()
        pending = list(goals)
        while pending:
            if (node := pending.pop()) not in found and node not in values:
                found.add(node)
                pending += node.inputs
        return sorted(found, key=self._order.__getitem__)
