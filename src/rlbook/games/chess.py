"""Chess, on the rules of the ``chess`` package."""

import math
import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from rlbook.games.base import NO_MOVE, State, within_limit
from rlbook.games.simple import SimpleGame

try:
    import chess
    import chess.svg

    from rlbook.games.pgn import read_pgn
except ImportError as error:
    raise ImportError("Chess needs rlbook's extra: pip install '.[chess]'.") from error

CHECK, CAPTURE = 7, 2  # What each adds to a prior that is 1 for a quiet move.


def encode(move: chess.Move) -> int:
    """Return a move's action: ``from + 64 to + 4096 promotion``."""
    return move.from_square | move.to_square << 6 | (move.promotion or 0) << 12


def decode(action: int) -> chess.Move:
    """Undo :func:`encode`."""
    return chess.Move(action & 63, action >> 6 & 63, action >> 12 or None)


def _identity(board: chess.Board) -> tuple[Any, ...]:
    """Return all that must be the same for a position to count as repeated."""
    pieces = board.pawns, board.knights, board.bishops, board.rooks, board.queens
    en_passant = board.ep_square if board.has_legal_en_passant() else None
    rights = board.turn, board.clean_castling_rights(), en_passant
    return *pieces, board.occupied, board.occupied_co[chess.WHITE], *rights


def _queen_sight(square: int, occupied: int) -> int:
    """Return the squares that a queen would attack from ``square``."""
    rank = chess.BB_RANK_ATTACKS[square][chess.BB_RANK_MASKS[square] & occupied]
    file = chess.BB_FILE_ATTACKS[square][chess.BB_FILE_MASKS[square] & occupied]
    slant = chess.BB_DIAG_ATTACKS[square][chess.BB_DIAG_MASKS[square] & occupied]
    return rank | file | slant


class Position:
    """A board, and the earlier positions that it could repeat.

    Copying a board with its list of moves takes longer with every move. Only those
    since the last capture or pawn move matter, and a tuple of them is cheap to extend.
    """

    def __init__(self, board: chess.Board, earlier: tuple[Any, ...] = ()) -> None:
        self.board, now = board, _identity(board)
        self.history = (*earlier, now) if board.halfmove_clock else (now,)
        # Integers, because a tree of Move objects keeps the garbage collector busy.
        self.actions = list(map(encode, board.generate_legal_moves()))
        self.is_mate = not self.actions and board.is_check()
        if (
            self.history.count(now) >= 3
            or board.halfmove_clock >= 100
            or board.is_insufficient_material()
        ):
            self.actions = []

    def after(self, move: chess.Move) -> "Position":
        board = self.board.copy(stack=False)
        board.push(move)
        return Position(board, self.history)

    @cached_property
    def checks(self) -> dict[int, bool]:
        """The actions that give check, and whether each is mate."""
        board, found = self.board, {}
        king = board.king(not board.turn)
        assert king is not None
        lines, jumps = _queen_sight(king, board.occupied), chess.BB_KNIGHT_ATTACKS[king]
        for action in self.actions:
            # Trying a move is slow. A check must land in the king's sight or clear a
            # line to it, unless it moves two pieces.
            start, end = 1 << (action & 63), 1 << (action >> 6 & 63)
            if (
                start & (lines | board.kings)
                or end & (jumps if start & board.knights or action >> 12 else 0)
                or end & lines
                or action >> 6 == board.ep_square
            ):
                board.push(decode(action))
                if board.is_check():
                    found[action] = not any(board.generate_legal_moves())
                board.pop()
        return found


class Chess(SimpleGame):
    """Chess. A third repetition, the fifty-move rule and dead material draw at once.

    An action is ``from_square + 64 * to_square + 4096 * promotion``, in the numbers of
    the ``chess`` package. Search's default evaluator counts material and favours checks
    and captures, and every new position is tested for a mate in one.

    ``from_moves`` takes a game in PGN as one string, with any headers, ``{comments}``,
    annotations, variations and result, and plays its main line.

    Example:
        >>> from rlbook.search import search
        >>> game = Chess()
        >>> state = game.from_fen(["2R3qk/5p1p/7K/8/8/8/5r2/2R5 w - - 0 1"])
        >>> game.move_names(state, search(game, state, simulations=600, seed=0).action)
        ['Rxg8+']
    """

    win = 1.0

    def from_fen(self, lines: Iterable[str] | str) -> State:
        """Return the positions of FEN or EPD lines, skipping blank ones.

        Clocks may be left out. Of an EPD's operations, only the clocks are read. One
        call reads at most ten million characters.

        Raises:
            ValueError: If a line is not a legal position, with the reason.
        """
        positions = []
        if isinstance(lines, str):
            lines = within_limit([lines])[0].splitlines()
        for number, line in enumerate(within_limit(lines), start=1):
            try:
                if text := line.replace("\ufeff", "").strip():
                    positions.append(self._position(_read_board(text)))
            except ValueError as error:
                where = f"Line {number}, {text!r:.100}"
                raise ValueError(f"{where}: {error!s:.200}") from None
        return self.from_positions(positions)

    def from_boards(self, boards: Iterable[chess.Board] | chess.Board) -> State:
        """Return the positions of ``chess.Board`` objects, with their histories."""
        boards = [boards] if isinstance(boards, chess.Board) else boards
        return self.from_positions(map(self._position, boards))

    def to_boards(self, state: State) -> list[chess.Board]:
        """Return copies of the boards, without their histories."""
        return [position.board.copy(stack=False) for position in state.rows]

    def _position(self, board: chess.Board) -> Position:
        if not isinstance(board, chess.Board) or board.uci_variant != "chess":
            raise TypeError(f"Expected a chess.Board; got {type(board).__name__}.")
        if status := board.status():
            reasons = str(status.name).lower().replace("_", " ").replace("|", ", ")
            reasons = reasons.replace("opposite check", "the side not to move in check")
            raise ValueError(f"This is not a legal position: {reasons}.")
        past, earlier = board.copy(stack=board.halfmove_clock), []
        while past.move_stack:
            past.pop()
            earlier.append(_identity(past))
        return Position(board.copy(stack=False), tuple(earlier))

    def first_position(self) -> Position:
        return Position(chess.Board())

    def mover(self, position: Position) -> int:
        return int(position.board.turn == chess.BLACK)

    def moves(self, position: Position) -> list[int]:
        return position.actions

    def play(self, position: Position, move: int) -> tuple[Position, float]:
        after = position.after(decode(move))
        return after, float(after.is_mate)

    def winning_move(self, state: State) -> np.ndarray:
        mates = [[a for a, mate in row.checks.items() if mate] for row in state.rows]
        return np.array([found[0] if found else NO_MOVE for found in mates], np.int64)

    def evaluate(
        self, state: State, moves: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        prior = np.zeros(moves.shape)
        for row, position in zip(prior, state.rows, strict=True):
            checks, taken = position.checks, position.board.occupied
            row[: len(position.actions)] = [
                1 + CHECK * (a in checks) + CAPTURE * (taken >> (a >> 6 & 63) & 1)
                for a in position.actions
            ]
        return prior, np.array([_material(row.board) for row in state.rows])

    def name(self, position: Position, move: int) -> str:
        return position.board.san(decode(move))

    def describe(self, position: Position) -> str:
        return position.board.fen()

    def draw(self, position: Position) -> str:
        board = position.board
        return chess.svg.board(board, orientation=board.turn, size=220)

    def _read_game(self, text: str) -> tuple[State, Iterable[str]]:
        board, moves = read_pgn(text)
        return self.from_boards(board), moves

    def _read(self, state: State, text: str) -> int:
        try:
            return encode(state.rows[0].board.parse_san(text.strip().rstrip("!?")))
        except chess.AmbiguousMoveError:
            raise
        except ValueError:
            raise self._refusal(state, repr(text)) from None


def _material(board: chess.Board) -> float:
    """Return the mover's lead in material, squashed to stay well short of a win."""
    mine, theirs = board.occupied_co[board.turn], board.occupied_co[not board.turn]
    minor = board.knights | board.bishops
    worth = (board.pawns, 1), (minor, 3), (board.rooks, 5), (board.queens, 9)
    lead = sum(
        n * ((x & mine).bit_count() - (x & theirs).bit_count()) for x, n in worth
    )
    return 0.5 * math.tanh(lead / 8)


def _read_board(line: str) -> chess.Board:
    """Read a FEN or EPD. The package's EPD reader rejects operations like ``bm #2``."""
    fields = line.split(";")[0].split()
    if len(fields) < 4:
        raise ValueError("Expected pieces, turn, castling and en passant, as in FEN.")
    clocks = ["0", "1"]
    for index, operation in enumerate(["hmvc", "fmvn"]):
        if named := re.search(rf"\b{operation}\s+(\d+)", line):
            clocks[index] = named[1]
    numbers = re.match(r"(?:-?\d+\b\s*){0,2}", " ".join(fields[4:]))
    given = numbers[0].split() if numbers else []
    return chess.Board(" ".join(fields[:4] + given + clocks[len(given) :]))
