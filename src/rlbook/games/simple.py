"""Games written in plain Python, one position at a time."""

import random
from abc import abstractmethod
from array import array
from collections.abc import Iterable, Sequence
from operator import length_hint
from typing import Any

import numpy as np

from rlbook.games.base import NO_MOVE, NUMBERING, Game, State


class SimpleGame(Game):
    """The base for a game of your own. A position is any object that you like.

    Write the three rules, and :meth:`mover` if there are two players. Set ``win = 1``
    if the game is won or lost, then run :func:`check_game`. The methods of
    :class:`Game` that take a ``state``, such as ``observe``, still get a whole batch.

    Attributes:
        playout_length: A random playout stops after this many moves.

    Example:
        Take one stone or two, and win by taking the last:

        >>> from rlbook.search import search
        >>> class Stones(SimpleGame):
        ...     win = 1
        ...
        ...     def first_position(self):
        ...         return 5, 0  # Stones left, and who is to move.
        ...
        ...     def mover(self, position):
        ...         return position[1]
        ...
        ...     def moves(self, position):
        ...         return [take for take in (1, 2) if take <= position[0]]
        ...
        ...     def play(self, position, move):
        ...         stones, player = position
        ...         return (stones - move, 1 - player), float(stones == move)
        >>> game = Stones()
        >>> search(game, game.start(), simulations=100).action.tolist()
        [2]
    """

    playout_length: int = 200

    @abstractmethod
    def first_position(self) -> Any:
        """Return the starting position."""

    @abstractmethod
    def moves(self, position: Any) -> Sequence[int]:
        """Return the legal moves, as integers from 0: none if the game is over."""

    @abstractmethod
    def play(self, position: Any, move: int) -> tuple[Any, float]:
        """Return a new position and the mover's reward. Do not change the old one."""

    def mover(self, position: Any) -> int:
        """Return who is to move: 0 or 1. By default there is only player 0."""
        return 0

    def playout(self, position: Any, dice: random.Random) -> float:
        """Play on at random, and return what the player to move earns."""
        me, total, weight = self.mover(position), 0.0, 1.0
        for _ in range(self.playout_length):
            if not len(moves := self.moves(position)):
                break
            sign = 1 if self.mover(position) == me else -1
            position, reward = self.play(position, dice.choice(moves))
            total, weight = total + sign * weight * reward, weight * self.discount
        return total

    def from_positions(self, positions: Iterable[Any]) -> State:
        """Return a batch of these positions."""
        return State(self, np.fromiter(positions, object))

    def first_row(self) -> np.ndarray:
        return self.from_positions([self.first_position()]).rows

    def legal_moves(self, state: State) -> np.ndarray:
        lists = [self.moves(position) for position in state.rows]
        width = max([1, *map(length_hint, lists)])
        padded: list[int] = []
        for legal in lists:
            try:  # A sequence of unsigned integers, or else -1 would pass for padding.
                padded += array("I", legal[:])
            except (LookupError, OverflowError, TypeError):
                raise ValueError(f"Got moves {legal!r:.200}. {NUMBERING}") from None
            padded += [NO_MOVE] * (width - len(legal))
        return np.array(padded, np.int64).reshape(-1, width)

    def player(self, state: State) -> np.ndarray:
        return np.fromiter(map(self.mover, state.rows), np.int64)

    def transition(self, state: State, action: np.ndarray) -> tuple[State, np.ndarray]:
        played = list(map(self.play, state.rows, action.tolist()))
        after = self.from_positions(position for position, _ in played)
        return after, np.array([reward for _, reward in played], float)

    def evaluate(
        self, state: State, moves: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray | None, np.ndarray]:
        dice = random.Random(rng.random())
        return None, np.array([self.playout(row, dice) for row in state.rows], float)
