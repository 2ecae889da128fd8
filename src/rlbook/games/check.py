"""The contract that a game must keep."""

from copy import deepcopy
from numbers import Real
from typing import Any

import cloudpickle
import numpy as np

from rlbook.games.base import NO_MOVE, NUMBERING, Game, State
from rlbook.games.simple import SimpleGame


def check_game(game: Game, *, games: int = 8, plies: int = 100) -> None:
    """Play some games at random, and raise a ValueError that names the first fault.

    It looks for malformed moves, players, rewards and observations, rules that change
    the position that they are given or that are random, rows that affect each other,
    and returns beyond ``game.win``.

    Example:
        >>> from rlbook.games import TicTacToe
        >>> check_game(TicTacToe())
    """
    rng, state = np.random.default_rng(0), game.start(games)
    earned = np.zeros(len(state))  # By player 0.
    for ply in range(plies):
        live = ~game.finished(state)
        if not live.any():
            _require(ply > 0, "The starting position has no legal moves.")
            return
        state, earned, before = state[live], earned[live], _bytes(state[live])
        moves, player = game.legal_moves(state), game.player(state)
        _check_moves(game, state, moves)
        _check_observe(game, state)
        _require(np.isin(player, [0, 1]).all(), f"Players are 0 and 1; got {player}.")
        action = np.array([rng.choice(row[row != NO_MOVE]) for row in moves])

        after, reward = game.step(state, action)
        _require(
            _bytes(state) == before,
            "A move changed the position that it was given. Change a copy of it.",
        )
        _require(np.isfinite(reward).all(), f"Rewards must be finite; got {reward}.")
        alone, paid = game.step(state[-1], action[-1])
        _require(
            _bytes(alone) == _bytes(after[-1]) and paid == reward[-1],
            "The same move from the same position gave two results. Search needs "
            "rules with no randomness, no state in the game, and independent rows.",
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


def _check_moves(game: Game, state: State, moves: np.ndarray) -> None:
    for position, row in zip(state.rows, moves, strict=True):
        legal = row[row != NO_MOVE].tolist()
        is_numbered = row[0] >= 0 and 0 <= min(legal) <= max(legal) < 2**31
        _require(is_numbered, f"Got moves {legal}. {NUMBERING}")
        _require(len(set(legal)) == len(legal), f"A move is listed twice: {legal}.")
        if isinstance(game, SimpleGame):
            played: Any = game.play(deepcopy(position), legal[0])
            is_pair = isinstance(played, tuple) and len(played) == 2
            _require(
                is_pair and isinstance(played[1], Real),
                f"play must return (position, reward); got {played!r}.",
            )


def _check_observe(game: Game, state: State) -> None:
    convention = (
        "observe is given a batch, and must return an array of numbers with a row for "
        "each position, as in np.stack([encode(position) for position in state.rows])."
    )
    try:
        if (observed := game.observe(state + state[0])) is None:
            return
        batch, alone = np.asarray(observed), np.asarray(game.observe(state[0]))
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{convention} It raised {error!r:.200}.") from error
    is_batch = batch.dtype.kind in "biuf" and batch.shape[:1] == (len(state) + 1,)
    _require(
        is_batch and alone.shape == batch[-1:].shape and np.allclose(alone, batch[-1]),
        f"{convention} For {len(state) + 1} positions it gave {batch.dtype} of shape "
        f"{list(batch.shape)}, whose last row must equal what that one gives alone.",
    )


def _bytes(state: State) -> list[bytes]:
    """Return what the positions hold, whether or not they can be compared."""
    return [cloudpickle.dumps(row) for row in state.rows]


def _require(holds: Any, message: str) -> None:
    if not holds:
        raise ValueError(message)
