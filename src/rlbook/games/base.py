"""What search knows of a game."""

import html
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import length_hint
from typing import Any

import numpy as np

from rlbook.core.arrays import to_array
from rlbook.core.checks import as_count
from rlbook.core.picture import Html, Picture

NO_MOVE = -1
"""Pads a list of moves, and is the action in a game that has finished."""

NUMBERING = (
    "Moves must be a list of integers from 0 to 2**31 - 1, with any padding last. "
    "Number your moves, and give their real names in name()."
)
MAX_SHOWN = 12
MAX_INPUT = 10_000_000  # Positions, moves or characters, in one call.


@dataclass(frozen=True, eq=False, repr=False)
class State:
    """A batch of positions, which draws itself in a notebook.

    Indexing it always gives a batch, and ``+`` joins two.

    Attributes:
        game: Whose positions they are.
        rows: One for each position, in a form that only the game need understand.
    """

    game: "Game"
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> "State":
        index = index if isinstance(index, slice) else np.atleast_1d(to_array(index))
        return State(self.game, self.rows[index])

    def __iter__(self) -> Iterator["State"]:
        return (self[row] for row in range(len(self)))

    def __add__(self, other: "State") -> "State":
        check_state(self.game, other)
        return State(self.game, np.concatenate([self.rows, other.rows]))

    def __repr__(self) -> str:
        return "\n\n".join(
            [*map(self.game.describe, self.rows[:MAX_SHOWN]), *self._rest()]
        )

    def captioned(self, captions: Iterable[str]) -> Html:
        """Return the picture of these positions, with a line of text above each."""
        boards = []
        for row, caption in zip(self.rows[:MAX_SHOWN], captions, strict=False):
            text, drawing = self.game.describe(row), self.game.draw(row)
            plain = f"<pre>{html.escape(text)}</pre>"
            board = Picture(drawing, text)._repr_html_() if drawing else plain
            boards.append(f"<div>{html.escape(caption)}</div>" * bool(caption) + board)
        cells = "".join(f"<div>{board}</div>" for board in boards + self._rest())
        return Html(f'<div style="display:flex;flex-wrap:wrap;gap:12px">{cells}</div>')

    def _repr_html_(self) -> str:
        return str(self.captioned([""] * MAX_SHOWN))

    def _rest(self) -> list[str]:
        return [f"and {len(self) - MAX_SHOWN} more"] if len(self) > MAX_SHOWN else []


class Game(ABC):
    """Deterministic rules with no secrets, applied to a batch of positions.

    A move, or action, is an integer from 0. Its reward goes to the player who made it,
    and counts against the other. A game has finished when it has no legal moves. To
    write one a position at a time, subclass :class:`SimpleGame`.

    Attributes:
        discount: How much a reward shrinks for each move of delay.
        win: The most that a position can be worth, and minus the least: 1 in a game
            that is won or lost. One move that is worth this proves a position. With
            ``None``, search scales values by the range that it has seen.
    """

    discount: float = 1.0
    win: float | None = None

    @abstractmethod
    def first_row(self) -> np.ndarray:
        """Return the rows of a batch that holds only the starting position."""

    @abstractmethod
    def legal_moves(self, state: State) -> np.ndarray:
        """Return each position's list of moves, padded with ``NO_MOVE``."""

    @abstractmethod
    def player(self, state: State) -> np.ndarray:
        """Return who is to move in each position: 0 or 1."""

    @abstractmethod
    def transition(self, state: State, action: np.ndarray) -> tuple[State, np.ndarray]:
        """Do the work of :meth:`step` for moves that are known to be legal."""

    @abstractmethod
    def evaluate(
        self, state: State, moves: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray | None, np.ndarray]:
        """Estimate priors for ``moves``, or None, and values for the player to move."""

    def winning_move(self, state: State) -> np.ndarray | None:
        """Optionally, return a move that wins at once, or ``NO_MOVE``, for each row.

        It lets search prove a position on sight. Finished games' rows are ignored.
        """
        return None

    def observe(self, state: State) -> np.ndarray | None:
        """Optionally, return a network's input: one row for each of ``state.rows``."""
        return None

    def describe(self, position: Any) -> str:
        """Return one row of a state as text."""
        return str(position)

    def draw(self, position: Any) -> str | None:
        """Optionally, return one row of a state as SVG."""
        return None

    def name(self, position: Any, move: int) -> str:
        """Return what people call a move."""
        return str(move)

    def start(self, count: int = 1) -> State:
        """Return ``count`` starting positions: ten million at most."""
        count = as_count("count", count, most=MAX_INPUT)
        return State(self, self.first_row().repeat(count, axis=0))

    def finished(self, state: State) -> np.ndarray:
        """Say which games are over."""
        return (self.legal_moves(state) == NO_MOVE).all(axis=1)

    def step(self, state: State, action: Any) -> tuple[State, np.ndarray]:
        """Play one move in each game; return the new state and the mover's reward.

        A finished game takes ``NO_MOVE``, and stays as it is.

        Raises:
            ValueError: If a move is not legal.
        """
        action = self._check_moves(state, action)
        rows, reward, live = state.rows.copy(), np.zeros(len(state)), action != NO_MOVE
        after, reward[live] = self.transition(state[live], action[live])
        rows[live] = after.rows
        return State(self, rows), reward

    def move_names(self, state: State, action: Any) -> list[str]:
        """Name one move in each position. The name of ``NO_MOVE`` is empty."""
        pairs = zip(state.rows, self._check_moves(state, action).tolist(), strict=True)
        return ["" if move == NO_MOVE else self.name(row, move) for row, move in pairs]

    def from_moves(self, games: Iterable[Iterable[int | str] | str]) -> State:
        """Return the position after each list of moves from the start.

        A move is an action or its name. A list may be one string, such as ``"3, 3, 4"``
        or ``"1. e4 e5 2. Nf3"``, which is always one game. One call reads at most ten
        million moves, or characters of text.
        """
        rows, games = [], within_limit([games] if isinstance(games, str) else games)
        for number, line in enumerate(games):
            if not isinstance(line, Iterable):
                raise TypeError("Give a list of moves for each game, as in [[3, 4]].")
            state, ply = self.start(), 1
            try:
                if isinstance(line, str):
                    state, line = self._read_game(line.replace("\ufeff", " "))
                for move in line:
                    if isinstance(move, str):
                        move = self._read(state, move.lstrip("\ufeff"))
                    state, ply = self.step(state, move)[0], ply + 1
            except ValueError as error:
                raise ValueError(f"Move {ply} of game {number}: {error}") from None
            rows.append(state.rows)
        return State(self, np.concatenate(rows or [self.first_row()[:0]]))

    def _read_game(self, text: str) -> tuple[State, Iterable[str]]:
        """Return where a game in one string starts, and the names of its moves."""
        return self.start(), re.sub(r"(?<!\S)\d+\.+|,", " ", text).split()

    def _read(self, state: State, text: str) -> int:
        """Return the legal move that has this name."""
        names = self._names(state)
        for move, name in names.items():
            if name.casefold() == text.strip().casefold():
                return move
        raise self._refusal(state, repr(text))

    def _names(self, state: State) -> dict[int, str]:
        moves = self.legal_moves(state)[0].tolist()
        return {m: self.name(state.rows[0], m) for m in moves if m != NO_MOVE}

    def _refusal(self, state: State, move: object) -> ValueError:
        names = ", ".join(self._names(state).values())
        reason = f"the legal moves are {names}" if names else "the game is over"
        return ValueError(f"{move!s:.40} is not a legal move: {reason}, in\n{state}")

    def _check_moves(self, state: State, action: Any) -> np.ndarray:
        check_state(self, state)
        action = np.atleast_1d(to_array(action))
        if action.shape != (len(state),) or action.dtype.kind not in "iu":
            raise ValueError(
                f"Expected one integer move for each of {len(state)} positions; got "
                f"{action.dtype} of shape {list(action.shape)}."
            )
        moves = self.legal_moves(state)
        is_listed = (moves == action[:, None]).any(axis=1)
        is_legal = np.where(
            action == NO_MOVE, (moves == NO_MOVE).all(axis=1), is_listed
        )
        if not is_legal.all():
            raise self._refusal(state[is_legal.argmin()], action[is_legal.argmin()])
        return action.astype(np.int64)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


def check_state(game: Game, state: State) -> None:
    """Refuse anything but positions of this kind of game."""
    if not isinstance(state, State) or type(state.game) is not type(game):
        kind = type(getattr(state, "game", state)).__name__
        raise TypeError(
            f"Expected positions of {type(game).__name__}, from its start or "
            f"from_moves; got {kind}."
        )


def within_limit(lines: Iterable[Any]) -> list[Any]:
    """Return lines of text or of moves as a list, refusing too much before any work."""
    kept, size = [], -1
    for line in lines:
        if (size := size + 1 + length_hint(line)) > MAX_INPUT:
            raise ValueError(
                f"One call reads at most {MAX_INPUT:,} moves or characters; got more. "
                "Read them in parts."
            )
        kept.append(line)
    return kept
