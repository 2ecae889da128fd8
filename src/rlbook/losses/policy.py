"""Policy gradients, and the critic that goes with them."""

import torch
from torch import Tensor

from rlbook.core.checks import check_same_shape


def reinforce_loss(log_prob: Tensor, weight: Tensor) -> Tensor:
    """Return the loss whose gradient is the policy gradient (Williams, 1992).

    ::

        L = -mean(weight · log π(a|s))

    ``weight`` is the return that followed each action, or its advantage.
    """
    check_same_shape(log_prob=log_prob, weight=weight)
    return -(weight.detach() * log_prob).mean()


def value_loss(value: Tensor, target: Tensor) -> Tensor:
    """Return the critic's mean squared error.

    ::

        L = mean((value - target)²)
    """
    check_same_shape(value=value, target=target)
    return torch.nn.functional.mse_loss(value, target.detach())


def a2c_loss(
    log_prob: Tensor, value: Tensor, target: Tensor, *, value_weight: float = 0.5
) -> Tensor:
    """Return the advantage actor-critic loss (Mnih et al., 2016).

    ::

        L = -mean((target - value) · log π(a|s)) + value_weight · value_loss
    """
    critic_loss = value_loss(value, target)
    return reinforce_loss(log_prob, target - value) + value_weight * critic_loss


def ppo_loss(
    log_prob: Tensor, old_log_prob: Tensor, advantage: Tensor, *, clip: float = 0.2
) -> Tensor:
    """Return PPO's clipped loss for the actor (Schulman et al., 2017).

    ::

        ρ = π(a|s) / π_old(a|s)
        L = -mean(min(ρ A, clamp(ρ, 1 - clip, 1 + clip) A))

    Example:
        Making a good action 1.5 times as likely earns no more than 1.2 times would:

        >>> ppo_loss(torch.tensor([1.5]).log(), torch.zeros(1), torch.ones(1))
        tensor(-1.2000)
    """
    check_same_shape(log_prob=log_prob, old_log_prob=old_log_prob, advantage=advantage)
    advantage = advantage.detach()
    # The cap keeps the ratio finite: one overflow would make every gradient NaN.
    ratio = (log_prob - old_log_prob.detach()).clamp(max=20).exp()
    clipped = ratio.clamp(1 - clip, 1 + clip)
    return -torch.minimum(ratio * advantage, clipped * advantage).mean()


def standardize(advantage: Tensor) -> Tensor:
    """Shift and scale to mean 0 and deviation 1. Equal advantages all become 0."""
    deviation, mean = torch.std_mean(advantage, correction=0)
    return (advantage - mean) / (deviation + 1e-8)
