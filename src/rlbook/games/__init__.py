"""Rules that search can plan in: one player, or two who win what the other loses."""

from typing import TYPE_CHECKING, Any

from rlbook.games.base import NO_MOVE, Game, State
from rlbook.games.check import check_game
from rlbook.games.grid import GridGame
from rlbook.games.in_a_row import ConnectFour, TicTacToe
from rlbook.games.simple import SimpleGame

if TYPE_CHECKING:
    from rlbook.games.chess import Chess

__all__ = [
    "NO_MOVE",
    "Chess",
    "ConnectFour",
    "Game",
    "GridGame",
    "SimpleGame",
    "State",
    "TicTacToe",
    "check_game",
]


def __getattr__(name: str) -> Any:
    """Import the optional ``chess`` package only for those who ask for ``Chess``."""
    if name != "Chess":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from rlbook.games.chess import Chess

    return Chess
