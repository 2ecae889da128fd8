"""The contract that a game must keep."""

from numbers import Integral, Real
from typing import Any

import cloudpickle
import numpy as np

from rlbook.games.base import NO_MOVE, Game, State
from rlbook.games.simple import SimpleGame

MUTATES = "A move changed the position that it was given. Copy it, and change the copy."


def check_game(game: Game, *, games: int = 8, plies: int = 100) -> None:
    """Play some games at random, and raise a ValueError that names the first fault.

    It looks for malformed moves, players and rewards, rules that change the position
    that they are given or that depend on chance, rows that affect each other, and
    returns beyond ``game.win``.

    Example:
        >>> from rlbook.games import TicTacToe
        >>> check_game(TicTacToe())
    """
    rng, state = np.random.default_rng(0), game.start(games)
    earned = np.zeros(len(state))  # By player 0.
    for ply in range(plies):
        if isinstance(game, SimpleGame):
            for position in state.rows:
                _check_position(game, position)
        live = ~game.finished(state)
        if not live.any():
            _require(ply > 0, "The starting position has no legal moves.")
            return
        state, earned = state[live], earned[live]
        before, moves, player = (
            _bytes(state),
            game.legal_moves(state),
            game.player(state),
        )
        _require(np.isin(player, [0, 1]).all(), f"Players are 0 and 1; got {player}.")
        action = np.array([rng.choice(row[row != NO_MOVE]) for row in moves])

        after, reward = game.step(state, action)
        _require(_bytes(state) == before, MUTATES)
        _require(np.isfinite(reward).all(), f"Rewards must be finite; got {reward}.")
        alone, paid = game.step(state[-1], action[-1])
        _require(
            _bytes(alone) == _bytes(after[-1]) and paid == reward[-1],
            "The same move from the same position gave two results. Search needs "
            "rules with no chance, no state in the game object, and independent rows.",
        )
        _, value = game.evaluate(state, moves, rng)
        _require(
            np.shape(value) == (len(state),) and np.isfinite(value).all(),
            f"evaluate must give one finite value for each position; got {value}.",
        )
        earned += (1 - 2 * player) * reward * game.discount**ply
        _require(
            game.win is None or (abs(earned) <= game.win + 1e-9).all(),
            f"A game paid {abs(earned).max():g}, but win = {game.win} promises no "
            "more than that. Raise it, or set it to None.",
        )
        state = after


def _check_position(game: SimpleGame, position: Any) -> None:
    moves = game.moves(position)
    _require(
        isinstance(moves, list | tuple | range | np.ndarray)
        and all(isinstance(m, Integral) and 0 <= int(m) < 2**31 for m in moves),
        f"moves must return a list of integers from 0; got {moves!r}. Number your "
        "moves, and give their real names in name().",
    )
    _require(len(set(moves)) == len(moves), f"moves lists a move twice: {moves}.")
    if len(moves):
        before = cloudpickle.dumps(position)
        played: Any = game.play(position, moves[0])
        _require(cloudpickle.dumps(position) == before, MUTATES)
        _require(
            isinstance(played, tuple)
            and len(played) == 2
            and isinstance(played[1], Real),
            f"play must return (position, reward); got {played!r}.",
        )


def _bytes(state: State) -> list[bytes]:
    """Return what the positions hold, whether or not they can be compared."""
    return [cloudpickle.dumps(row) for row in state.rows]


def _require(holds: Any, message: str) -> None:
    if not holds:
        raise ValueError(message)
