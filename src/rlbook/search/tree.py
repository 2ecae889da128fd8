"""A batch of search trees, and the view of them as nodes."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict

from rlbook.core.arrays import to_array
from rlbook.games import NO_MOVE, Game, State
from rlbook.games.base import check_state
from rlbook.search.arrays import EDGE, NODE, NONE, subtrees
from rlbook.search.node import Node, Trees

MAX_NODES = 10_000_000  # In one search, over all of its trees.


class Tree(Trees):
    """The trees of one search, one for each position. ``tree[i]`` is a root node.

    Attributes:
        game: Its rules.
        size: How many positions it holds, over all trees.
    """

    def __init__(
        self, state: State, nodes: np.ndarray, edges: np.ndarray, count: int
    ) -> None:
        self.game, self.rows, self._count = state.game, state.rows, count
        self.nodes, self.edges = nodes, edges
        self.size, self.edge_count = len(nodes), len(edges)
        self.win, self.proves = float(self.game.win or np.inf), True
        # The least and the greatest value in each tree, which scale the others.
        span = [-self.win, self.win] if self.game.win else [np.inf, -np.inf]
        self.spans = np.tile(span, (count, 1))

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Node:
        return _Searched(self, range(len(self))[index], None, None)

    @property
    def state(self) -> State:
        """The positions at the roots."""
        return State(self.game, self.rows[: len(self)].copy())

    def after(self, action: Any) -> "Tree":
        """Return the subtrees under one move in each game, to pass to ``search``."""
        state, _ = self.game.step(self.state, action)
        edges = self._edges_of(np.arange(len(self)))
        is_taken = edges["action"] == to_array(action).reshape(-1, 1)
        roots = edges["child"][np.arange(len(self)), is_taken.argmax(axis=1)]
        return _subtrees(self, state, roots.astype(np.int64))

    def reserve(self, nodes: int = 0, edges: int = 0) -> None:
        """Make room for this many more.

        :meta private:
        """
        if self.size + nodes > len(self.nodes):
            self.nodes = _grown(self.nodes, self.size, nodes)
            self.rows = _grown(self.rows, self.size, nodes)
        if self.edge_count + edges > len(self.edges):
            self.edges = _grown(self.edges, self.edge_count, edges)

    def _places(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return where the nodes' edges are, ``[nodes, most]``, and which exist."""
        nodes = self.nodes[indices]
        columns = np.arange(max(1, nodes["count"].max()))
        return nodes["first"][:, None] + columns, columns < nodes["count"][:, None]

    def add_noise(self, share: float, rng: np.random.Generator) -> None:
        """Replace a share of each root's prior by a flat Dirichlet draw.

        :meta private:
        """
        places, is_real = self._places(np.arange(len(self)))
        draw = rng.exponential(size=places.shape) * is_real
        draw /= draw.sum(axis=1, keepdims=True).clip(1e-300)
        prior, at = self.edges["prior"], places[is_real]
        prior[at] = (1 - share) * prior[at] + share * draw[is_real]

    def _edges_of(self, indices: np.ndarray) -> np.ndarray:
        """Return a copy of each of these nodes' edges, padded with ``NO_MOVE``."""
        places, is_real = self._places(indices)
        edges = np.zeros(places.shape, EDGE)
        edges["action"], edges["child"] = NO_MOVE, NONE
        edges[is_real] = self.edges[places[is_real]]
        return edges

    def may_play(self, edges: np.ndarray) -> np.ndarray:
        """Say which of these edges are moves that are not proven to lose.

        :meta private:
        """
        loses = (edges["exact"] <= -self.win) & self.proves
        return (edges["action"] != NO_MOVE) & ~loses

    def ranked(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return these nodes' edges, their shares of the policy, and the best first.

        :meta private:
        """
        edges, nodes = self._edges_of(indices), self.nodes[indices, None]
        is_real, exact = edges["action"] != NO_MOVE, edges["exact"]
        may_play, is_as_long = self.may_play(edges), edges["plies"] == nodes["plies"]
        is_best = is_real & (exact == nodes["exact"]) & is_as_long
        weight = np.where(np.isnan(nodes["exact"]), edges["visits"] * may_play, is_best)
        unexplored = (edges["prior"] + 1e-9) * may_play
        weight = np.where(weight.any(axis=1, keepdims=True), weight, unexplored)
        policy = weight / weight.sum(axis=1, keepdims=True).clip(1e-300)
        mean = edges["total"] / edges["visits"].clip(1)
        order = np.lexsort((-mean, -edges["visits"], -policy, ~is_real), axis=1)
        return edges, policy, order


def plant(game: Game, start: State | Tree, simulations: int, prove: bool) -> Tree:
    """Return the trees for a search to grow: bare roots, or a copy of ``start``."""
    state = start.state if isinstance(start, Tree) else start
    check_state(game, state)
    state, roots = State(game, state.rows), np.arange(len(state))
    if not isinstance(start, Tree):
        start = Tree(state, np.empty(0, NODE), np.empty(0, EDGE), len(state))
        roots[:] = NONE
    if max(start.size, len(state)) + len(state) * simulations > MAX_NODES:
        raise ValueError(
            f"{len(state):,} trees of {simulations:,} simulations could pass the limit "
            f"of {MAX_NODES:,} nodes. Use fewer, or search the positions in parts."
        )
    if game.finished(state).all():
        raise ValueError(f"There is no move to search for: the game is over.\n{state}")
    tree = _subtrees(start, state, roots)
    tree.proves = prove
    return tree


def _subtrees(tree: Tree, state: State, roots: np.ndarray) -> Tree:
    """Copy the trees under the nodes ``roots``, whose positions are ``state``."""
    used = tree.nodes[: tree.size], tree.edges[: tree.edge_count]
    nodes, edges, old = subtrees(*used, roots)
    rows = np.concatenate([state.rows, tree.rows[old[len(roots) :]]])
    kept = Tree(State(state.game, rows), nodes, edges, len(roots))
    kept.spans, kept.proves = tree.spans.copy(), tree.proves
    return kept


def _grown(array: np.ndarray, used: int, more: int) -> np.ndarray:
    """Doubling keeps the cost of all the copying linear."""
    grown = np.empty((2 * (used + more), *array.shape[1:]), array.dtype)
    grown[:used] = array[:used]
    return grown


class _Searched(Node):
    """A node that reads the arrays. Names and states are made only when asked for."""

    def __init__(self, tree: Tree, index: int, parent: Any, edge: Any) -> None:
        self._tree, self._index, self.parent = tree, index, parent
        own = tree.nodes[index] if edge is None else edge
        self.action = None if edge is None else int(edge["action"])
        self.prior = None if edge is None else float(edge["prior"])
        self.visits, self.proven = int(own["visits"]), not np.isnan(own["exact"])
        mean = own["total"] / self.visits if self.visits else np.nan
        self.value = float(own["exact"] if self.proven else mean)

    @cached_property
    def children(self) -> list[Node]:  # type: ignore[override]
        if self._index == NONE:
            return []
        edges, _, order = self._tree.ranked(np.array([self._index]))
        ranked = [e for e in edges[0, order[0]] if e["action"] != NO_MOVE]
        tried = [e for e in ranked if e["visits"] or not np.isnan(e["exact"])]
        return [_Searched(self._tree, e["child"], self, e) for e in tried]

    @property
    def name(self) -> str:  # type: ignore[override]
        game, parent = self._tree.game, self.parent
        return game.name(parent.state.rows[0], self.action) if parent else "root"

    @property
    def state(self) -> State:
        if self.parent and self._index == NONE:  # A win that needed no visit.
            return self._tree.game.step(self.parent.state, self.action)[0]
        return State(self._tree.game, self._tree.rows[[self._index]])

    def _step(self) -> TensorDict:
        assert self.parent is not None
        game, before = self._tree.game, self.parent.state
        after, reward = game.step(before, self.action)
        arrays: dict[Any, Any] = {
            "observation": game.observe(before),
            "action": [self.action],
            "player": game.player(before),
            "is_init": [self.parent.parent is None],
            ("next", "observation"): game.observe(after),
            ("next", "reward"): reward.astype(np.float32),
            ("next", "terminated"): game.finished(after),
            ("next", "truncated"): [False],
            ("next", "done"): game.finished(after),
        }
        known = {key: x[0] for key, x in arrays.items() if x is not None}
        return TensorDict({k: torch.tensor(x, device="cpu") for k, x in known.items()})
