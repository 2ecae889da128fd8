"""Gumbel search, reused trees, and matches. benchmarks/gumbel.py compares with mctx."""

import pickle

import numpy as np
import pytest

from rlbook.games import ConnectFour, SimpleGame, TicTacToe
from rlbook.search import arena, search


class Levers(SimpleGame):
    """One move, which pays what is listed, and ends the game."""

    def __init__(self, *pay):
        self.pay = pay

    def first_position(self):
        return "start"

    def moves(self, position):
        return range(len(self.pay)) if position == "start" else []

    def play(self, position, move):
        return "end", self.pay[move]


def gumbel(pay, prior, simulations, count=1, **options):
    def evaluator(state, moves):
        return np.tile(prior, (len(state), 1)), np.full(len(state), 0.2)

    game, options = Levers(*pay), options | {"rule": "gumbel", "prove": False}
    return search(game, game.start(count), simulations, evaluator=evaluator, **options)


def test_the_improved_policy_by_hand():
    result = gumbel([0.0, 1.0, 9.0], [0.5, 0.3, 0.2], simulations=2)
    # The third is untried, and is given (0.2 + 2 × 0.3 / 0.8) / 3.
    q = np.array([0, 1, 0.95 / 3])
    odds = np.array([0.5, 0.3, 0.2]) * np.exp(0.1 * 51 * q)
    np.testing.assert_allclose(result.policy[0], odds / odds.sum(), rtol=1e-5)
    np.testing.assert_allclose(result.value[0], odds @ q / odds.sum(), rtol=1e-5)
    assert result.action[0] == 1


def test_each_halving_gets_a_third_of_the_simulations():
    result = gumbel(np.arange(8.0), np.ones(8), simulations=48)
    visits = {child.action: child.visits for child in result.tree[0].children}
    assert [visits[move] for move in range(8)] == [2, 2, 2, 2, 6, 6, 14, 14]


def test_one_simulation_draws_from_the_prior_and_two_improve_on_it():
    pay, prior = np.array([0.0, 1.0, 0.3]), np.array([0.6, 0.1, 0.3])
    one, two = (gumbel(pay, prior, n, 5000, temperature=1, seed=0) for n in (1, 2))
    np.testing.assert_allclose(np.bincount(one.action) / 5000, prior, atol=0.02)
    assert pay[two.action].mean() > prior @ pay + 0.1


def test_it_keeps_proofs_and_gives_finished_games_no_move():
    game = TicTacToe()
    state = game.from_moves([[0, 3, 1, 4], [0, 4, 1], [0, 3, 1, 4, 2]])
    result = search(game, state, 30, rule="gumbel", seed=0)
    assert result.action.tolist() == [2, 2, -1] and result.policy[1].max() == 1


@pytest.mark.parametrize("option", [{"leaves": 2}, {"noise": 0.1}, {"exploration": 1}])
def test_it_refuses_what_it_would_ignore(option):
    with pytest.raises(ValueError, match="Gumbel search plans"):
        gumbel([0.0, 1.0], [1, 1], 4, **option)


@pytest.mark.parametrize("has_priors", [True, False])
def test_a_kept_tree_is_searched_by_its_evaluators_rule(has_priors):
    game = ConnectFour()

    def evaluator(state, moves):
        return np.ones(moves.shape) if has_priors else None, np.zeros(len(state))

    tree = search(game, game.start(2), 4, evaluator=evaluator).tree
    kept = tree.after([3, 6])  # Only the first of these was tried.
    found = search(game, kept, 3, evaluator=evaluator)
    assert [root.visits for root in found.tree] == [kept[0].visits + 3, 4]
    rule = "puct" if has_priors else "ucb1"
    wanted = search(game, kept, 3, evaluator=evaluator, rule=rule)
    assert found.tree.to_string() == wanted.tree.to_string()


def test_a_new_evaluator_on_a_kept_tree_decides_the_rule():
    game = ConnectFour()
    tree = search(
        game, game.start(), 9, evaluator=lambda s, m: (None, m[:, 0] * 0)
    ).tree
    result = search(
        game, tree, 50, evaluator=lambda s, m: (m == 6, m[:, 0] * 0), noise=0.1
    )
    assert result.simulations[0] == 50  # UCB1 would have refused the noise.


def test_evaluators_made_by_one_function_are_told_apart():
    def make(has_priors):
        return lambda s, m: (m == 6 if has_priors else None, m[:, 0] * 0)

    game = ConnectFour()
    tree = search(game, game.start(), 9, evaluator=make(False)).tree
    for kept in (tree, pickle.loads(pickle.dumps(tree))):
        result = search(game, kept, 50, evaluator=make(True), noise=0.1)
        assert result.simulations[0] == 50


class Grab(SimpleGame):
    """Player 0 moves twice, and then player 1 does. A move pays its number."""

    def first_position(self):
        return 0

    def mover(self, turn):
        return turn // 2 % 2

    def moves(self, turn):
        return [0, 1] if turn < 4 else []

    def play(self, turn, move):
        return turn + 1, float(move)


def always(move):
    return lambda state: np.full(len(state), move)


@pytest.mark.parametrize(
    ("moves", "wanted"),
    [
        ((1, 0), (1, 0.7225, 1)),
        ((0, 1), (0, 0, 0.2775)),
        ((1, 1), (0.5, 0.2366, 0.7634)),
    ],
)
def test_a_match_follows_the_mover_and_has_wilsons_interval(moves, wanted):
    found = arena(Grab(), *map(always, moves), games=10, opening=0)
    assert found == pytest.approx(wanted, abs=1e-4)


def test_each_opening_is_played_from_both_sides():
    game = TicTacToe()

    def first_free(state):
        return game.legal_moves(state)[:, 0]

    for opening in range(10):
        assert arena(game, first_free, first_free, 31, opening=opening).mean == 0.5
