"""A network as search's evaluator."""

import numpy as np
import torch
from torch import Tensor, nn

from rlbook.core.threads import are_small, one_thread
from rlbook.games import NO_MOVE, State
from rlbook.search.network import observe


class NetworkEvaluator:
    """Runs a network on ``game.observe(state)``, on the network's own device.

    It runs in evaluation mode, so that dropout and batch statistics do not change a
    position's value. Each of its modules then gets its own mode back.

    Args:
        network: Maps a batch of observations to ``(logits, value)``. The logits are
            ``[batch, actions]``, and only those of legal moves are used. The value is
            ``[batch]``, for the player to move.
    """

    def __init__(self, network: nn.Module) -> None:
        self.network = network

    @torch.no_grad()
    def __call__(self, state: State, moves: np.ndarray) -> tuple[Tensor, Tensor]:
        observation = observe(self.network, state)
        device = next(self.network.parameters()).device
        training = [module for module in self.network.modules() if module.training]
        try:
            for module in training:
                module.training = False
            with one_thread(are_small([self.network], len(state))):
                logits, value = self.network(
                    torch.as_tensor(observation, device=device)
                )
        finally:
            for module in training:
                module.training = True
        if (highest := moves.max()) >= logits.shape[1]:
            raise ValueError(
                f"Move {highest} is legal, and there are {logits.shape[1]} logits. "
                "Give one for every move, as with make_network(game, moves=...)."
            )
        index = torch.as_tensor(moves, device=device)
        return legal_logits(logits, index).softmax(-1), value


def legal_logits(logits: Tensor, moves: Tensor) -> Tensor:
    """Return the logit of each listed move, and a hugely negative one for padding."""
    listed = logits.gather(1, moves.clamp(min=0))
    return listed.masked_fill(moves == NO_MOVE, torch.finfo(logits.dtype).min / 2)
