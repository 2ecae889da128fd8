"""The compiled loops of a simulation: down to a leaf, and back up with its value."""

from typing import NamedTuple

import numpy as np

from rlbook.core.jit import jit
from rlbook.games.base import NO_MOVE, NUMBERING
from rlbook.search import gumbel
from rlbook.search.arrays import NONE, start_node

BAD_NUMBER = (
    "Search met a NaN or infinite reward, value or prior, or a negative prior. "
    "An evaluator gives probabilities, not logits."
)


class Rules(NamedTuple):
    """What stays fixed during a search."""

    discount: float
    win: float  # Infinite if the game names none.
    prove: bool
    simulations: int
    # How to select. The defaults serve until the roots show whether there are priors.
    is_puct: bool = False
    is_gumbel: bool = False
    c: float = 0.0


@jit(inline="always", error_model="numpy")
def _choose(
    nodes: np.ndarray, edges: np.ndarray, spans: np.ndarray, index: int, rules: Rules
) -> int:
    """Return the edge with the highest score, where Q is scaled to [-1, 1].

    ::

        UCB1:  Q + c √(ln N / n)        and an untried move comes first
        PUCT:  Q + c P √N / (1 + n)     and an untried move's Q is its node's

    A pending simulation counts as a visit that lost. This *virtual loss* steers the
    next one elsewhere.
    """
    node = nodes[index]
    low, high = spans[node.root, 0], spans[node.root, 1]
    middle, scale = ((low + high) / 2, 2 / (high - low)) if high > low else (0.0, 0.0)
    total = node.visits + node.pending
    bonus = rules.c * np.sqrt(total if rules.is_puct else np.log(total))
    best, best_score = NONE, -np.inf
    for at in range(node.first, node.first + node.count):
        edge = edges[at]
        tries = edge.visits + edge.pending
        if rules.prove and edge.exact <= -rules.win:
            continue
        if not np.isnan(edge.exact):
            value = (edge.exact - middle) * scale
        elif tries:
            value = ((edge.total - edge.visits * middle) * scale - edge.pending) / tries
        elif rules.is_puct:
            value = (node.total / node.visits - middle) * scale
        else:
            return at
        if rules.is_puct:
            score = value + bonus * edge.prior / (1 + tries)
        else:
            score = value + bonus / np.sqrt(tries)
        if score > best_score or best == NONE:
            best, best_score = at, score
    return best


@jit(inline="always")
def _for_parent(nodes: np.ndarray, index: int, value: float, rules: Rules) -> float:
    """Turn a node's value into that of the move to it. The sign follows the player."""
    node = nodes[index]
    sign = 1.0 if node.player == nodes[node.parent].player else -1.0
    return node.reward + rules.discount * sign * value


@jit(error_model="numpy")
def _back_up(
    nodes: np.ndarray,
    edges: np.ndarray,
    spans: np.ndarray,
    index: int,
    at: int,
    value: float,
    rules: Rules,
) -> None:
    """Add a simulation to edge ``at`` of node ``index``, and to all above them."""
    while True:
        node, edge = nodes[index], edges[at]
        node.visits, node.pending = node.visits + 1, node.pending - 1
        edge.visits, edge.pending = edge.visits + 1, edge.pending - 1
        node.total, edge.total = node.total + value, edge.total + value
        if rules.win == np.inf:
            mean = edge.total / edge.visits
            spans[node.root, 0] = min(spans[node.root, 0], mean)
            spans[node.root, 1] = max(spans[node.root, 1], mean)
        if node.parent == NONE:
            return
        value = _for_parent(nodes, index, value, rules)
        index, at = node.parent, node.edge


@jit()
def _prove(nodes: np.ndarray, edges: np.ndarray, index: int, rules: Rules) -> None:
    """Hand a proven node's value to its edge, and on up while that proves more."""
    while nodes[index].parent != NONE:
        child = nodes[index]
        edges[child.edge].exact = _for_parent(nodes, index, child.exact, rules)
        edges[child.edge].plies = child.plies + 1
        index, node = child.parent, nodes[child.parent]
        best, plies, is_open = -np.inf, 0, False
        for edge in edges[node.first : node.first + node.count]:
            is_open |= np.isnan(edge.exact)
            # Of equal results, prefer a quick win and a slow loss.
            is_better = edge.plies < plies if best > 0 else edge.plies > plies
            if edge.exact > best or (edge.exact == best and is_better):
                best, plies = edge.exact, edge.plies
        if not rules.prove or (is_open and best < rules.win):
            return
        node.exact, node.plies = best, plies


@jit()
def select(
    nodes: np.ndarray,
    edges: np.ndarray,
    spans: np.ndarray,
    size: int,
    budget: np.ndarray,
    leaves: int,
    gumbels: np.ndarray,
    rules: Rules,
) -> tuple[np.ndarray, np.ndarray]:
    """Walk down each tree up to ``leaves`` times, adding new nodes from ``size`` on.

    Returns the parent of each new node, and the action that leads to it.
    """
    parents = np.empty(len(budget) * leaves, np.int64)
    actions, found = np.empty_like(parents), 0
    for root in range(len(budget)):
        walks, before = 0, found
        while budget[root] and np.isnan(nodes[root].exact):
            if walks >= leaves and found > before:
                break
            walks, index, at = walks + 1, root, NONE
            while nodes[index].count != NONE:
                if rules.is_gumbel:
                    at = gumbel.choose(nodes, edges, index, gumbels, rules.simulations)
                else:
                    at = _choose(nodes, edges, spans, index, rules)
                nodes[index].pending += 1
                edges[at].pending += 1
                if edges[at].child == NONE or not np.isnan(edges[at].exact):
                    break
                index = edges[at].child
            if nodes[index].count == NONE:
                # This leaf is in the batch already. Take the walk back, and stop.
                while index != root:
                    edges[nodes[index].edge].pending -= 1
                    index = nodes[index].parent
                    nodes[index].pending -= 1
                break
            budget[root] -= 1
            if np.isnan(edges[at].exact):
                edges[at].child = size + found
                start_node(nodes, size + found, root, index, at)
                parents[found], actions[found] = index, edges[at].action
                found += 1
            else:
                _back_up(nodes, edges, spans, index, at, edges[at].exact, rules)
    return parents[:found], actions[:found]


@jit(error_model="numpy")
def expand(
    nodes: np.ndarray,
    edges: np.ndarray,
    spans: np.ndarray,
    size: int,
    start: int,
    reward: np.ndarray,
    player: np.ndarray,
    moves: np.ndarray,
    prior: np.ndarray,
    value: np.ndarray,
    winner: np.ndarray,
    rules: Rules,
) -> int:
    """Give the new nodes from ``start`` on their edges, and back up their values.

    There are ``size`` edges before. Returns how many there are after.
    """
    for row in range(len(moves)):
        index, node = start + row, nodes[start + row]
        if node.count != NONE:  # A root that was kept from an earlier search.
            continue
        node.reward, node.player, node.first = reward[row], player[row], size
        mass = 0.0
        for column in range(moves.shape[1]):
            if moves[row, column] != NO_MOVE:
                edge = edges[size]
                edge.action = move = moves[row, column]
                edge.prior = prior[row, column]
                if move < 0 or edge.action != move or moves[row, 0] == NO_MOVE:
                    raise ValueError(NUMBERING)
                edge.child, edge.visits, edge.pending, edge.plies = NONE, 0, 0, 1
                edge.total, edge.exact = 0.0, np.nan
                if move == winner[row]:
                    edge.exact, node.exact, node.plies = rules.win, rules.win, 1
                mass += edge.prior if edge.prior >= 0 else np.nan
                size += 1
        if not np.isfinite(mass + value[row] + reward[row]):
            raise ValueError(BAD_NUMBER)
        node.count = size - node.first
        for edge in edges[node.first : size]:
            edge.prior = edge.prior / mass if mass else 1 / node.count
        if not node.count:
            node.exact = 0.0
        node.visits, node.total = 1, value[row] if np.isnan(node.exact) else node.exact
        if node.parent != NONE:
            worth = _for_parent(nodes, index, node.total, rules)
            _back_up(nodes, edges, spans, node.parent, node.edge, worth, rules)
            if not np.isnan(node.exact):
                _prove(nodes, edges, index, rules)
    return size
