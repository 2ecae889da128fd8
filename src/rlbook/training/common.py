"""Small pieces that the library's own algorithms share."""

import inspect
from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import Any, ParamSpec

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from rlbook.actors import Actor
from rlbook.actors.actor import check_is_actor
from rlbook.runs.run import Run
from rlbook.training.trainer import Trainer

P = ParamSpec("P")


def as_function(kind: Callable[P, Trainer]) -> Callable[P, Run]:
    """Return the function that makes such a trainer and plays all of its rounds."""

    def train(*arguments: P.args, **keywords: P.kwargs) -> Run:
        return kind(*arguments, **keywords).train()

    train.__name__ = train.__qualname__ = f"train_{kind.__name__.lower()}"
    train.__module__ = kind.__module__
    train.__doc__ = f"Return ``{kind.__name__}(...).train()``, a :class:`Run`. "
    train.__doc__ += f"The arguments are those of :class:`{kind.__name__}`."
    signature = inspect.signature(kind).replace(return_annotation=Run)
    vars(train)["__signature__"] = signature
    return train


def check_head(algorithm: str, actor: Actor, *heads: str) -> None:
    """Refuse an actor of a kind that the algorithm cannot train."""
    check_is_actor(actor)
    if actor.head not in heads:
        raise ValueError(
            f"{algorithm} cannot train a {actor.head!r} head. Make the actor with "
            f"make_actor(env, head={heads[0]!r})."
        )


def adam(weights: Iterable[Tensor], learning_rate: float) -> Optimizer:
    """Return the optimiser that all of them use."""
    return torch.optim.Adam(weights, learning_rate, eps=1e-5, fused=True)


def learnable(network: nn.Module) -> list[Tensor]:
    """Return the weights that are not frozen."""
    return [weight for weight in network.parameters() if weight.requires_grad]


def target_network(network: nn.Module) -> Any:
    """Return a frozen copy of the weights, which shares the original's statistics."""
    shared = {id(buffer): buffer for buffer in network.buffers()}
    return deepcopy(network, shared).requires_grad_(False)


def late_decay(share_done: float) -> float:
    """Stay at 1 for the first half of training, then fall in a line to 0."""
    return min(1, 2 * (1 - share_done))


def lower_of_two(q: Tensor) -> Tensor:
    """Return the lower of two critics in ``[critics, batch]``: any two, if more."""
    if len(q) > 2:
        q = q[torch.randperm(len(q), device=q.device)[:2]]
    return q.amin(0)


def smoothed(policy: Any, action: Tensor, size: float) -> Tensor:
    """Add TD3's noise to a target's action, since a sharp peak is not to be trusted."""
    if not size:
        return action
    low, high = policy["action"].low, policy["action"].high
    noise = size * torch.randn_like(action).clamp(-2.5, 2.5)
    return (action + noise * (high - low) / 2).clamp(low, high)
