"""The loops of a vector stage, for one choice of tile shape."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from pypto.lowering.analysis.index_expr import ZERO, Expr, at_least
from pypto.lowering.tiling.early_sums import early_sum, implied_sums
from pypto.lowering.tiling.graph import StageGraph
from pypto.lowering.tiling.node import Lanes, Node
from pypto.lowering.tiling.tiles import Cut, Extent, Tile, TileBuilder
from pypto.lowering.tiling.vector_ops import Axes, Operand, Value, VectorOps
from pypto.lowering.tiling.vector_reductions import VectorReductions
from pypto.lowering.tiling.vector_transfers import VectorTransfers
from pypto.target import Target

Values = ChainMap[Node, Operand]

_LONG_PASS = 8
"""From this many tiles on, columns are best accumulated cell by cell and reduced once at the end."""


@dataclass(frozen=True)
class VectorOptions:
    shape_search: bool = True
    """Without it, a vector stage takes the first tile shape that fits."""
    fold_columns: bool = True
    """Without it, columns are reduced row by row."""
    early_sums: bool = True
    """Without it, a softmax or a variance whose rows do not fit on chip makes a separate pass for its second sum."""


class VectorLoops:
    """One loop runs over the tiles of all axes but the inner one.

    When the inner axis is one tile long, each tile is loaded once and everything is computed from it. When it
    is longer, each level of reductions makes a pass along it, and a last pass stores the values that span it.
    The second reduction of a softmax or a variance shares the pass of the first.
    """

    def __init__(
        self,
        builder: TileBuilder,
        graph: StageGraph,
        tile_axes: Axes,
        sizes: Mapping[int, int],
        target: Target,
        options: VectorOptions,
    ):
        self._builder, self._graph = builder, graph
        self._sizes = {axis: sizes.get(axis, 1) for axis in graph.extents}
        self._ops = VectorOps(builder, graph.extents, tile_axes, {})
        self._transfers = VectorTransfers(self._ops)
        self._reductions = VectorReductions(self._ops, graph.inner, target, options.fold_columns)
        self._options = options
        self._lane_orders: dict[Lanes, Tile] = {}
        self._order = {node: position for position, node in enumerate(_in_runs(graph.nodes, tile_axes))}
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
        values: Values = ChainMap()
        with builder.unless_empty(required):
            self._order_lanes()
            may_be_empty = graph.inner is not None and not needs_inner and not self._inner_extent.surely_at_least(1)
            if not self._whole.issuperset(outer):
                self._evaluate(self._invariants(may_be_empty), values)
            with builder.grid(extents, [self._sizes[axis] for axis in outer], independent=not graph.scatters) as cuts:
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

    def _order_lanes(self) -> None:
        for store in self._graph.stores:
            if (lanes := self._transfers.lanes_of(store)) and store is lanes.members[0]:
                self._builder.stand_for(store.op)
                sizes = [self._sizes[axis] for axis in self._ops.layout(store.axes)]
                self._lane_orders[lanes] = self._transfers.lane_order(store, len(lanes.members), sizes)

    def _invariants(self, inner_may_be_empty: bool) -> list[Node]:
        """The values that every tile shares."""
        fixed = self._whole - {self._graph.inner} if inner_may_be_empty else self._whole
        reduces_at_once = self._graph.inner in fixed
        return [n for n in self._graph.nodes if not n.is_store and n.axes <= fixed and (reduces_at_once or not n.level)]

    def _unless_inner_is_empty(self, values: Values) -> None:
        identities: dict[Node, Operand] = {n: self._reductions.identity(n) for n in self._graph.nodes if n.is_reduction}
        self._builder.either(
            at_least(self._inner_extent, 1),
            lambda: self._store(self._graph.stores, values.new_child()),
            lambda: self._store(self._stores(spanning_inner=False), values.new_child(identities)),
        )

    def _in_passes(self, values: Values) -> None:
        inner, ops = self._graph.inner, self._ops
        assert inner is not None
        reductions = [node for node in self._graph.nodes if node.is_reduction]
        while pending := [node for node in reductions if node not in values]:
            current = [node for node in pending if node.level == min(other.level for other in pending)]
            self._evaluate_outside_pass(current, values)
            self._pass(current, [node for node in pending if node not in current], values)
        spanning, others = self._stores(spanning_inner=True), self._stores(spanning_inner=False)
        if spanning:
            self._evaluate_outside_pass(spanning, values)
            self._evaluate([node for store in others for node in store.inputs], values)
            size, independent = self._sizes[inner], not self._graph.scatters
            with self._builder.steps(self._inner_extent, size, independent=independent) as ops.cuts[inner]:
                self._store(spanning, values.new_child())
        self._store(others, values)

    def _pass(self, plain: list[Node], later: list[Node], values: Values) -> None:
        """Compute the `plain` reductions, and those of the `later` ones that need not wait for them."""
        builder, ops, reductions, inner = self._builder, self._ops, self._reductions, self._graph.inner
        assert inner is not None
        early = [found for node in later if self._options.early_sums and (found := early_sum(node, plain, reductions))]
        self._evaluate_outside_pass([one.x for one in early], values)
        implied = implied_sums(plain, early)
        plain = [node for node in plain if node not in implied]
        size, is_long = self._sizes[inner], self._inner_extent.upper_bound() >= _LONG_PASS * self._sizes[inner]
        by_cell = [node for node in plain if is_long and reductions.can_wait(node) and not early]
        ops.cuts[inner] = every_row = Cut(ZERO, Extent.full(size))
        running: dict[Node, Value] = {}
        for node in plain:
            builder.stand_for(node.op)
            running[node] = reductions.start(node, by_cell=node in by_cell)
        with builder.steps(self._inner_extent, size) as ops.cuts[inner]:
            in_pass = values.new_child()
            for node in plain:
                (part,) = self._evaluate(node.inputs if node in by_cell else [node], in_pass)
                builder.stand_for(node.op)
                reductions.accumulate(node, running[node], part)
            for one in early:
                (x,) = self._evaluate([one.x], in_pass)
                builder.stand_for(one.node.op)
                one.add(x, ops.cuts[inner], running)
        ops.cuts[inner] = every_row
        for node in plain:
            builder.stand_for(node.op)
            values[node] = reductions.reduce(node, running[node]) if node in by_cell else running[node]
        values.update({node: squares.sum_of_x(self._inner_extent) for node, squares in implied.items()})
        for one in early:
            (centre,) = self._evaluate([one.centre], values)
            builder.stand_for(one.node.op)
            with builder.unless_empty([self._inner_extent]):
                one.correct(centre, self._inner_extent)
            values[one.node] = one.total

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
            if (lanes := self._transfers.lanes_of(store)) is None:
                self._transfers.store(store, [values[node] for node in store.inputs])
            elif store is lanes.members[0]:
                operands = [values[member.inputs[0]] for member in lanes.members if member is not None]
                self._transfers.store_lanes(store, lanes, operands, self._lane_orders[lanes])

    def _evaluate(self, goals: list[Node], values: Values) -> list[Operand]:
        for node in self._missing(goals, values):
            self._builder.stand_for(node.op)
            operands = [values[x] if isinstance(x, Node) else x for x in node.operands]
            if node.is_reduction:
                values[node] = self._reductions.reduce(node, operands[0])
            elif node.buffer is None or node.position is None:
                values[node] = self._ops.compute(node, operands)
            elif (lanes := self._transfers.lanes_of(node)) is None:
                values[node] = self._transfers.load(node)
            elif node not in values:
                values.update(self._transfers.load_lanes(node, lanes))
        return [values[node] for node in goals]

    def _missing(self, goals: Iterable[Node], values: Values) -> list[Node]:
        """What `goals` need that is not computed yet, themselves included, in the order to compute it."""
        found: set[Node] = set()
        pending = list(goals)
        while pending:
            if (node := pending.pop()) not in found and node not in values:
                found.add(node)
                pending += node.inputs
        return sorted(found, key=self._order.__getitem__)


def _in_runs(nodes: Sequence[Node], tile_axes: Axes) -> list[Node]:
    """Program order, but with the work on rows' statistics moved up beside instructions that it does not depend on.

    Such a run needs no barrier, and pays the pipe's latency once.
    """
    run: dict[Node, int] = {}
    current = 0
    for node in nodes:
        run[node] = max((run[source] + (source.buffer is None) for source in node.inputs), default=0)
        if node.is_store or any(other.axes.issuperset(tile_axes) for other in (node, *node.inputs)):
            current = run[node] = max(run[node], current)
    return sorted(nodes, key=run.__getitem__)
