"""The search loop: select leaves, play and evaluate them as one batch, back up."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from rlbook.core.arrays import to_array
from rlbook.core.checks import as_count, check_choice, check_fraction
from rlbook.games import NO_MOVE, Game, State
from rlbook.search import gumbel, walk
from rlbook.search.arrays import NONE
from rlbook.search.tree import Tree, plant

EXPLORATION = {"ucb1": 2**0.5, "puct": 1.5, "gumbel": 0.0}

Evaluator = Callable[[State, np.ndarray], tuple[Any, Any]]


@dataclass(frozen=True, eq=False)
class Result:
    """What a search found, as NumPy arrays with one row for each position.

    Attributes:
        action: The move chosen, or ``NO_MOVE`` where the game was already over.
        value: The position's worth to the player to move: the mean over simulations,
            or the exact value where it is proven. In Gumbel search, the mean is over
            the moves' values, weighted by ``policy``.
        proven: Whether the value is exact.
        simulations: How many were run. A proof ends a tree's search early.
        moves: The legal moves, padded with ``NO_MOVE``.
        policy: Each of those moves' share of the visits. Proven losses get none, and
            in a proven position the best moves get all. Gumbel search gives its
            improved policy in place of the shares.
        tree: The trees, to look into or to search on from.
    """

    action: np.ndarray
    value: np.ndarray
    proven: np.ndarray
    simulations: np.ndarray
    moves: np.ndarray = field(repr=False)
    policy: np.ndarray = field(repr=False)
    tree: Tree = field(repr=False)


def search(
    game: Game,
    state: State | Tree,
    simulations: int = 200,
    *,
    seed: int | np.random.Generator | None = None,
    evaluator: Evaluator | None = None,
    rule: str | None = None,
    exploration: float | None = None,
    leaves: int = 1,
    prove: bool = True,
    noise: float = 0.0,
    temperature: float = 0.0,
) -> Result:
    """Choose a move in each position, by Monte Carlo tree search.

    Args:
        game: The rules.
        state: The positions, or ``result.tree.after(action)`` to keep the work of an
            earlier search. Neither is changed.
        simulations: How many to add to each tree. All trees together may hold ten
            million positions.
        seed: Makes the playouts, the noise and the choice repeatable.
        evaluator: Maps ``(state, moves)`` to ``(prior, value)``, as arrays or tensors
            on any device. ``prior`` is shaped like ``moves`` and need not sum to 1, or
            is ``None``. ``value`` is for the player to move. The default is the game's.
        rule: ``"ucb1"``, ``"puct"`` or ``"gumbel"``. The default is PUCT if there are
            priors. Gumbel search (Danihelka et al., 2022) improves on the prior even
            with two simulations. It tries only a root's 16 likeliest moves, and takes
            no ``exploration``, ``leaves``, ``noise`` or earlier tree.
        exploration: The rule's constant: √2 for UCB1 and 1.5 for PUCT, for values that
            run from -1 to 1.
        leaves: How many leaves each tree may add to a batch, by virtual loss. More is
            faster when there are few trees, and makes each simulation less informed.
        prove: Whether to back up proven wins, losses and draws.
        noise: The share of each root's prior that is replaced by a flat Dirichlet draw.
        temperature: At 0 the best move is chosen. Otherwise it is drawn in proportion
            to ``policy ** (1 / temperature)``. In Gumbel search, it scales the noise.

    Raises:
        ValueError: If every game is already over, or the request is too large.

    Example:
        >>> from rlbook.games import TicTacToe
        >>> game = TicTacToe()
        >>> result = search(game, game.from_moves([[0, 3, 1, 4]]), seed=0)
        >>> result.action.tolist(), result.value.tolist()
        ([2], [1.0])
    """
    simulations = as_count("simulations", simulations)
    leaves = min(as_count("leaves", leaves), simulations)
    check_choice("rule", rule := rule and rule.lower(), [None, *EXPLORATION])
    check_fraction(noise=noise)
    if not (temperature >= 0 and (exploration is None or exploration >= 0)):
        raise ValueError("temperature and exploration must be 0 or more.")
    is_plain = exploration is None and leaves == 1 and not noise
    if rule == "gumbel" and (isinstance(state, Tree) or not is_plain):
        raise ValueError(
            "Gumbel search plans all of its simulations in advance, so it takes no "
            "earlier tree, leaves, exploration or noise. To explore, set temperature=1."
        )

    tree, rng = plant(game, state, simulations, prove), np.random.default_rng(seed)
    evaluator = evaluator or partial(game.evaluate, rng=rng)
    rules = walk.Rules(float(game.discount), tree.win, bool(prove), simulations)
    has_priors = _expand(tree, 0, tree.state, np.zeros(len(tree)), evaluator, rules)
    rule = rule or ("puct" if has_priors else "ucb1")
    c = EXPLORATION[rule] if exploration is None else float(exploration)
    rules = rules._replace(is_puct=rule == "puct", is_gumbel=rule == "gumbel", c=c)
    if noise and rule == "ucb1":
        raise ValueError('Noise changes priors, which UCB1 ignores. Pass rule="puct".')
    if noise:
        tree.add_noise(noise, rng)
    width = tree.nodes["count"][: len(tree)].max() if rules.is_gumbel else 0
    gumbels = temperature * rng.gumbel(size=(len(tree), width))

    budget = np.full(len(tree), simulations)
    while True:
        tree.reserve(nodes=len(tree) * leaves)
        arrays, start = (tree.nodes, tree.edges, tree.spans), tree.size
        parents, actions = walk.select(*arrays, start, budget, leaves, gumbels, rules)
        if not len(parents):
            return _conclude(tree, simulations - budget, gumbels, temperature, rng)
        reached, reward = game.transition(State(game, tree.rows[parents]), actions)
        tree.size += len(parents)
        tree.rows[start : tree.size] = reached.rows
        _expand(tree, start, reached, reward, evaluator, rules)


def _expand(
    tree: Tree,
    start: int,
    state: State,
    reward: np.ndarray,
    evaluator: Evaluator,
    rules: walk.Rules,
) -> bool:
    """Evaluate the nodes from ``start`` on, and back up. Say if there were priors."""
    game, moves = tree.game, tree.game.legal_moves(state)
    prior, value, given = np.ones(moves.shape), np.zeros(len(state)), None
    is_live = moves[:, 0] != NO_MOVE
    if count := int(np.count_nonzero(is_live)):
        live = slice(None) if count == len(state) else is_live
        given, estimate = evaluator(State(game, state.rows[live]), moves[live])
        value[live] = _shaped("value", estimate, (count,))
        if given is not None:
            prior[live] = _shaped("prior", given, (count, moves.shape[1]))
    winner = game.winning_move(state) if rules.prove else None
    winner = np.full(len(state), NO_MOVE) if winner is None else winner
    found = reward, game.player(state), moves, prior, value, winner
    tree.reserve(edges=moves.size)
    arrays = tree.nodes, tree.edges, tree.spans
    tree.edge_count = walk.expand(*arrays, tree.edge_count, start, *found, rules)
    return given is not None


def _shaped(name: str, given: Any, shape: tuple[int, ...]) -> np.ndarray:
    if (array := to_array(given)).shape != shape:
        raise ValueError(
            f"The evaluator's {name} must have shape {list(shape)}; got "
            f"{list(array.shape)}. Give one value for each position, and one prior for "
            "each entry of `moves`."
        )
    return array


def _conclude(
    tree: Tree,
    simulations: np.ndarray,
    gumbels: np.ndarray,
    temperature: float,
    rng: np.random.Generator,
) -> Result:
    roots = tree.nodes[: len(tree)]
    edges, policy, order = tree.ranked(np.arange(len(tree)))
    choice, proven = order[:, 0], ~np.isnan(roots["exact"])
    value = np.where(proven, roots["exact"], roots["total"] / roots["visits"])
    if temperature:
        with np.errstate(divide="ignore"):  # The log of 0 is never drawn, as it should.
            noisy = np.log(policy) + temperature * rng.gumbel(size=policy.shape)
        choice = noisy.argmax(axis=1)
    if gumbels.size:  # Gumbel search has its own answer, wherever there is no proof.
        rows = np.flatnonzero(~proven)
        visits = np.where(tree.may_play(edges), edges["visits"], NONE)[rows]
        found = gumbel.conclude(tree.nodes, tree.edges, rows, visits, gumbels[rows])
        choice[rows], policy[rows], value[rows] = found
    moves = edges["action"].astype(np.int64)
    action = moves[np.arange(len(tree)), choice]
    return Result(action, value, proven, simulations, moves, policy, tree)
