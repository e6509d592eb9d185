"""How many times data has changed cores on its way to each piece of a loop's body."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def depths(on_cube: Mapping[Node, bool], edges: Iterable[tuple[Node, Node]]) -> dict[Node, int]:
    """The least depths that never fall along an edge, even on the vector cores and odd on the cube.

    The nodes of a cycle share one depth. A cycle through both kinds of core counts as vector work.
    """
    successors: dict[Node, list[Node]] = {node: [] for node in on_cube}
    predecessors: dict[Node, list[Node]] = {node: [] for node in on_cube}
    for source, sink in edges:
        successors[source].append(sink)
        predecessors[sink].append(source)
    depth: dict[Node, int] = {}
    # Kosaraju's algorithm, which finds each cycle after all that lead to it.
    for root in reversed(_postorder(on_cube, successors, ())):
        if cycle := _postorder([root], predecessors, depth):
            least = max((depth.get(source, 0) for node in cycle for source in predecessors[node]), default=0)
            depth |= dict.fromkeys(cycle, least + (least % 2 != all(on_cube[node] for node in cycle)))
    return depth


def _postorder(roots: Iterable[Node], neighbours: Mapping[Node, list[Node]], closed: Iterable[Node]) -> list[Node]:
    order: list[Node] = []
    seen: set[Node] = set()
    stack: list[tuple[Node, bool]] = [(root, False) for root in roots]
    while stack:
        node, finished = stack.pop()
        if finished:
            order.append(node)
        elif node not in seen and node not in closed:
            seen.add(node)
            stack += [(node, True), *((neighbour, False) for neighbour in neighbours[node])]
    return order
