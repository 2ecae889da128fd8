"""UCT for chess on a tree of Python objects: the peer that anyone would write."""

import math

import chess

from rlbook.games.chess import _material


class Node:
    def __init__(self, board):
        self.board, self.children, self.visits, self.total = board, [], 0, 0.0
        self.untried = list(board.legal_moves)
        self.is_mate = not self.untried and board.is_check()
        is_drawn = board.is_insufficient_material() or board.halfmove_clock >= 100
        if is_drawn or board.is_repetition(3):
            self.untried = []

    def simulate(self):
        """Return a simulation's result for the player who moved here."""
        if self.visits and self.untried:
            board = self.board.copy()
            board.push(self.untried.pop(0))
            self.children.append(Node(board))
            value = -self.children[-1].simulate()
        elif self.children:
            doubt = 2 * math.log(self.visits)

            def score(child):
                return child.total / child.visits + math.sqrt(doubt / child.visits)

            value = -max(self.children, key=score).simulate()
        else:
            value = -_material(self.board) if self.untried else float(self.is_mate)
        self.visits, self.total = self.visits + 1, self.total + value
        return value


def think(fen, simulations):
    root = Node(chess.Board(fen))
    for _ in range(simulations + 1):
        root.simulate()
    return root
