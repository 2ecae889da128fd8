"""Live figures of one kind each: a bandit, a grid to edit, a tree and an opponent."""

import base64
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import nn

from rlbook.core.arrays import to_array
from rlbook.core.checks import as_count
from rlbook.core.device import CPU
from rlbook.envs import GridWorld
from rlbook.envs.gridworld import ENDINGS
from rlbook.export import forms
from rlbook.games.in_a_row import InARow
from rlbook.search import Node, draw_tree
from rlbook.search.display import summary
from rlbook.search.mcts import EXPLORATION
from rlbook.viz.charts import plot_bars
from rlbook.viz.data import plot_values
from rlbook.viz.live import Live, svg_url
from rlbook.viz.sliders import image_url

MAX_ARMS, MAX_CELLS, MAX_NODES = 20, 150, 500


def play_bandit(values: Any, *, pulls: int = 60, c: float = 0.5) -> Live:
    """Return a bandit to play by hand, beside UCB with the constant ``c``.

    Args:
        values: The probability of reward 1 for each of 2 to 20 arms, which it shuffles.
        pulls: The length of a game.
        c: The weight of UCB's bonus.
    """
    means = to_array(values).astype(float)
    is_valid = means.ndim == 1 and ((means >= 0) & (means <= 1)).all()
    if not (is_valid and 2 <= len(means) <= MAX_ARMS):
        raise ValueError(
            f"Give 2 to {MAX_ARMS} probabilities from 0 to 1; got {means}."
        )
    config = {
        "values": means.tolist(),
        "pulls": as_count("pulls", pulls),
        "c": float(c),
    }
    arms = {f"arm {i + 1}": x for i, x in enumerate(means)}
    still = image_url(plot_bars(arms, xlabel="probability of paying 1"))
    alt = f"A bandit with {len(means)} arms, to play by hand against UCB."
    return Live(alt, "bandit", config, still)


def edit_grid(grid: GridWorld, *, gamma: float) -> Live:
    """Return a grid world of up to 150 cells to edit, whose best values follow."""
    cells = "".join(grid.layout)
    if len(cells) > MAX_CELLS:
        raise ValueError(
            f"A grid to edit has {MAX_CELLS} cells at most; got {len(cells)}."
        )
    values, actions = grid.action_values(gamma=gamma).max(dim=1)
    config = {
        "width": len(grid.layout[0]),
        "cells": [ENDINGS.get(kind, kind) for kind in cells],
        "gamma": float(gamma),
        "stepReward": round(grid.ordinary_pay, 7),
    }
    still = image_url(plot_values(grid, values, actions=actions))
    alt = "A grid world with the best value and action in each cell, to edit."
    return Live(alt, "grid", config, still)


def unfold(root: Node, *, depth: int = 3, width: int = 3) -> Live:
    """Return a searched tree to unfold, with the game's picture of each position.

    Args:
        root: Where to start, such as ``result.tree[0]``.
        depth: How many moves to follow.
        width: How many of each node's children to show. In all, 500 nodes at most.
    """
    if not isinstance(root, Node):
        raise TypeError(f"Give one root, such as result.tree[0]; got {root!r:.60}.")
    nodes: list[dict[str, Any]] = []
    waiting = [(root, -1, 0)]
    for node, parent, level in waiting:
        if len(waiting) > MAX_NODES:
            raise ValueError(f"That is over {MAX_NODES} nodes. Lower depth or width.")
        game, position = node.state.game, node.state.rows[0]
        children = node.children[:width] if level < depth else []
        waiting += [(child, len(nodes), level + 1) for child in children]
        shown = {"text": game.describe(position), "drawing": game.draw(position)}
        nodes.append(shown | {"label": summary(node), "parent": parent})
    still = draw_tree(root, min(depth, 2), width)
    return Live(still.alt, "unfold", {"nodes": nodes}, svg_url(still.svg))


def play_search(game: InARow, network: nn.Module) -> Live:
    """Return Connect Four or tic-tac-toe, to play against search with a network.

    The page's search is that of :func:`~rlbook.search.search` with its defaults.

    Args:
        game: The rules.
        network: As for :class:`~rlbook.search.NetworkEvaluator`. It is exported to
            ONNX, which needs the ``export`` extra.
    """
    if not isinstance(game, InARow):
        raise TypeError(f"A page knows ConnectFour and TicTacToe; got {game}.")
    start = game.start()
    planes = torch.tensor(game.observe(start), device=CPU)
    with forms.quiet(), torch.no_grad(), CPU:
        program = torch.export.export(deepcopy(network).cpu().eval(), (planes,))
        model = forms.to_onnx(program, ["planes"], ["logits", "value"])
    config = game.shape | {
        "order": np.ravel(game.legal_moves(start)).tolist(),
        "exploration": EXPLORATION["puct"],
        "models": {"network": base64.b64encode(model.SerializeToString()).decode()},
    }
    alt = "A board on which to play against search with a trained network."
    return Live(alt, "versus", config, svg_url(game.draw(start.rows[0])))
