"""
Profile a slow search
=====================

A search does the same little work at every new position, so one careless habit there
can cost a hundredfold. Time each part before you cut any. Here a mask over every
conceivable move, as a network would want, costs far more than the rules of chess. Work
should grow with the *legal* moves, and notation can wait until somebody reads it.
For the background, see :doc:`/notebooks/25-chess`.
"""

from itertools import product

import chess
from matplotlib import pyplot

from rlbook import viz
from rlbook.notebook import stopwatch

EVERY_MOVE = [chess.Move(*squares) for squares in product(range(64), repeat=2)]


class Position:
    def __init__(self, board):
        self.board = board
        self.moves = self.list_moves()
        self.mask = self.make_mask()
        self.names = self.make_names()

    def list_moves(self):
        return list(self.board.legal_moves)

    def make_mask(self):
        legal = set(self.moves)
        return [move in legal for move in EVERY_MOVE]

    def make_names(self):
        return [self.board.san(move) for move in self.moves]


with stopwatch(Position, "list_moves", "make_names", "make_mask") as spent:
    root = Position(chess.Board())
    for move in root.moves:
        board = chess.Board()
        board.push(move)
        child = Position(board)

assert sum(child.mask) == len(child.moves) == 20
positions = 1 + len(root.moves)
microseconds = {name: 1e6 * seconds / positions for name, seconds in spent.items()}
viz.plot_bars(microseconds, xlabel="microseconds for each position")
pyplot.show()
