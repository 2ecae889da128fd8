"""A match between two players."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rlbook.core.arrays import to_array
from rlbook.core.checks import as_count
from rlbook.games import NO_MOVE, Game, State

Player = Callable[[State], Any]

Z = 1.96  # Standard errors on each side of a 95% interval.


class Score(NamedTuple):
    """A mean score, with 1 for a win and a half for a draw, and its 95% interval."""

    mean: float
    """The mean score."""
    low: float
    """The interval's lower end."""
    high: float
    """Its upper end."""

    def __str__(self) -> str:
        return f"{self.mean:.2f} ({self.low:.2f} to {self.high:.2f})"


def arena(
    game: Game,
    player: Player,
    opponent: Player,
    games: int = 200,
    *,
    opening: int = 2,
    max_plies: int = 1000,
    seed: int | np.random.Generator | None = None,
) -> Score:
    """Play a match, all games at once, and return the first player's score.

    Each opening is played twice, once from each side, and whoever earns more wins. The
    interval is Wilson's, which takes the games to be independent wins and losses. Draws
    and paired openings make it cautious. It says nothing of another training run.

    Args:
        game: The rules, for two players.
        player: Maps a batch of positions to a move in each, or to search's result.
        opponent: The other player, in the same form.
        games: How many to play, rounded up to an even number.
        opening: How many plies are random, so that the games differ.
        max_plies: A game that lasts this long is judged by the rewards so far.
        seed: Makes the openings repeatable.

    Example:
        >>> from rlbook.games import TicTacToe
        >>> game = TicTacToe()
        >>> def first_free(state):
        ...     return game.legal_moves(state)[:, 0]
        >>> print(arena(game, first_free, first_free, games=100))
        0.50 (0.40 to 0.60)
    """
    pairs, rng = (as_count("games", games) + 1) // 2, np.random.default_rng(seed)
    state, seat = game.start(2 * pairs), np.arange(2 * pairs) // pairs
    lead, numbers = np.zeros(2 * pairs), np.arange(2 * pairs)
    for ply in range(as_count("max_plies", max_plies)):
        is_live = ~game.finished(state)
        state, numbers = state[is_live], numbers[is_live]
        if not len(state):
            break
        is_mine = game.player(state) == seat[numbers]
        if ply < opening:  # The two halves are still the same games.
            action = np.tile(random_moves(game, state[: len(state) // 2], rng), 2)
        else:
            action = np.empty(len(state), np.int64)
            for choose, rows in [(player, is_mine), (opponent, ~is_mine)]:
                chosen = choose(state[rows]) if rows.any() else []
                action[rows] = to_array(getattr(chosen, "action", chosen))
        state, reward = game.step(state, action)
        lead[numbers] += np.where(is_mine, reward, -reward)

    mean, weight = float(np.sign(lead).mean() + 1) / 2, Z**2 / len(lead)
    reach = (weight * mean * (1 - mean) + weight**2 / 4) ** 0.5
    low, high = ((mean + weight / 2 + side * reach) / (1 + weight) for side in (-1, 1))
    return Score(mean, max(low, 0.0), min(high, 1.0))


def random_moves(game: Game, state: State, rng: np.random.Generator) -> np.ndarray:
    """Return a random legal move in each position."""
    moves = game.legal_moves(state)
    draws = np.where(moves == NO_MOVE, -1, rng.random(moves.shape))
    return moves[np.arange(len(moves)), draws.argmax(axis=1)]
