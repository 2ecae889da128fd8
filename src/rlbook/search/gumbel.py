"""How Gumbel search chooses (Danihelka et al., 2022), with the constants of mctx.

A move's score is ``log P + σ(Q)``. Q is *completed*: an untried move takes a blend of
the node's own value and those of the tried moves. σ stretches a node's Qs from 0 to
``0.1 (50 + most visits)``. The softmax of the scores is the improved policy.
"""

import numpy as np

from rlbook.core.jit import jit
from rlbook.search.arrays import NONE

CONSIDERED = 16  # The most moves that are tried at a root.
TINY = 1e-37  # Stands in for a prior of 0.


@jit(error_model="numpy")
def _turn(count: int, done: int, simulations: int) -> int:
    """Return how many visits the move has had that gets the next simulation.

    This is sequential halving: visit ``count`` moves equally, drop half, and repeat.
    """
    left, visits, halvings = count, 0, max(1, int(np.ceil(np.log2(count))))
    while True:
        laps = max(1, simulations // (halvings * left))
        if done < laps * left:
            return visits + done // left
        left, visits, done = max(2, left // 2), visits + laps, done - laps * left


@jit(error_model="numpy")
def improve(nodes: np.ndarray, edges: np.ndarray, index: int) -> tuple[np.ndarray, ...]:
    """Return the completed Q and the score of each of a node's moves."""
    node = nodes[index]
    own = edges[node.first : node.first + node.count]
    q = np.full(node.count, np.nan)
    estimate, mass, weighted, most = node.total, 0.0, 0.0, 0
    for i, edge in enumerate(own):
        if edge.visits:
            q[i] = edge.total / edge.visits if np.isnan(edge.exact) else edge.exact
            prior = max(np.float64(edge.prior), TINY)
            mass, weighted = mass + prior, weighted + prior * q[i]
            estimate, most = estimate - edge.total, max(most, edge.visits)
    blend = (estimate + (node.visits - 1) * weighted / max(mass, TINY)) / node.visits
    low, high = np.inf, -np.inf
    for i in range(len(q)):
        q[i] = q[i] if own[i].visits else blend
        low, high = min(low, q[i]), max(high, q[i])
    scores, stretch = np.empty_like(q), 0.1 * (50 + most) / max(high - low, 1e-8)
    for i, edge in enumerate(own):
        scores[i] = np.log(max(np.float64(edge.prior), TINY)) + stretch * (q[i] - low)
    return q, scores


@jit(error_model="numpy")
def choose(
    nodes: np.ndarray, edges: np.ndarray, index: int, gumbels: np.ndarray, budget: int
) -> int:
    """Return the edge whose turn it is at a root, or else the most under-visited."""
    node, scores = nodes[index], improve(nodes, edges, index)[1]
    own, done = edges[node.first : node.first + node.count], node.visits - 1
    if node.parent == NONE:
        turn = _turn(min(node.count, CONSIDERED), done, budget)
        for i, edge in enumerate(own):
            scores[i] += gumbels[index, i] if edge.visits == turn else -np.inf
    else:
        top, mass = scores.max(), 0.0
        for i in range(len(own)):
            scores[i] = np.exp(scores[i] - top)
            mass += scores[i]
        for i, edge in enumerate(own):
            scores[i] = scores[i] / mass - edge.visits / (1 + done)
    return node.first + scores.argmax()


def conclude(
    nodes: np.ndarray,
    edges: np.ndarray,
    roots: np.ndarray,
    visits: np.ndarray,
    gumbels: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each root's choice among its most visited moves, its policy and value.

    ``visits`` is ``[roots, moves]``, and ``NONE`` for a move that must not be played.
    """
    _improve_roots(nodes, edges, roots, found := np.zeros((2, *visits.shape)))
    q, scores = found[0], np.where(visits == NONE, -np.inf, found[1])
    is_finalist = visits == visits.max(axis=1, keepdims=True)
    choice = np.where(is_finalist, scores + gumbels, -np.inf).argmax(axis=1)
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    policy = odds / odds.sum(axis=1, keepdims=True)
    return choice, policy, (policy * q).sum(axis=1)


@jit()
def _improve_roots(
    nodes: np.ndarray, edges: np.ndarray, roots: np.ndarray, found: np.ndarray
) -> None:
    for row, root in enumerate(roots):
        q, scores = improve(nodes, edges, root)
        for i in range(len(q)):
            found[0, row, i], found[1, row, i] = q[i], scores[i]
