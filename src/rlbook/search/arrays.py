"""The two arrays that hold a batch of trees, and how to cut a subtree out of them.

A node is a position that search has reached. Tree ``i`` has its root at node ``i``. An
edge is one legal move, and a node's edges lie side by side, so choosing among them
reads one short stretch of memory. Every value is for the player to move at the node.
"""

import numpy as np

from rlbook.core.jit import jit

NONE = -1  # No such node or edge; as a count, "not evaluated yet".

NODE = np.dtype(
    [
        ("root", "i4"),  # The tree that it belongs to.
        ("parent", "i4"),
        ("edge", "i4"),  # The parent's edge that leads here.
        ("first", "i4"),  # Its first edge.
        ("count", "i4"),  # How many edges it has: 0 if the game is over.
        ("player", "i4"),
        ("visits", "i4"),  # Its own evaluation, and every simulation through it.
        ("pending", "i4"),  # Simulations through it that await their value.
        ("plies", "i4"),  # If it is proven, the length of the proof's main line.
        ("reward", "f8"),  # What the move that leads here paid to its mover.
        ("total", "f8"),  # The sum of the values of its visits.
        ("exact", "f8"),  # Its proven value, or NaN.
    ],
    align=True,
)
EDGE = np.dtype(
    [
        ("action", "i4"),
        ("child", "i4"),
        ("prior", "f4"),
        ("visits", "i4"),
        ("pending", "i4"),
        ("plies", "i4"),
        ("total", "f8"),
        ("exact", "f8"),
    ],
    align=True,
)


@jit(inline="always")
def start_node(
    nodes: np.ndarray, index: int, root: int, parent: int, edge: int
) -> None:
    """Write a node of which nothing is known yet."""
    node = nodes[index]
    node.root, node.parent, node.edge = root, parent, edge
    node.first, node.count, node.player = 0, NONE, 0
    node.visits, node.pending, node.plies = 0, 0, 0
    node.reward, node.total, node.exact = 0.0, 0.0, np.nan


@jit()
def subtrees(
    nodes: np.ndarray, edges: np.ndarray, roots: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Copy the trees under ``roots`` breadth first. A root of ``NONE`` starts afresh.

    Returns the new nodes, the new edges, and the old index of each new node.
    """
    new_nodes = np.empty(len(nodes) + len(roots), nodes.dtype)
    new_edges, old = np.empty_like(edges), np.empty(len(new_nodes), np.int64)
    for index in range(len(roots)):
        old[index] = roots[index]
        start_node(new_nodes, index, index, NONE, NONE)
    index, node_count, edge_count = 0, len(roots), 0
    while index < node_count:
        if old[index] != NONE and nodes[old[index]].count != NONE:
            node, source = new_nodes[index], nodes[old[index]]
            links = node.root, node.parent, node.edge
            new_nodes[index] = source
            node.root, node.parent, node.edge = links
            node.first = edge_count
            for edge in edges[source.first : source.first + source.count]:
                new_edges[edge_count] = edge
                if edge.child != NONE:
                    old[node_count] = edge.child
                    new_edges[edge_count].child = node_count
                    start_node(new_nodes, node_count, node.root, index, edge_count)
                    node_count += 1
                edge_count += 1
        index += 1
    return new_nodes[:node_count], new_edges[:edge_count], old[:node_count]
