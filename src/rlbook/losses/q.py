"""Learning the values of actions from any policy's experience, and acting on them."""

import torch
from torch import Tensor

from rlbook.core.checks import check_same_shape


@torch.no_grad()
def double_q_value(q: Tensor, target_q: Tensor, mask: Tensor | None = None) -> Tensor:
    """Return the value of the best legal action (van Hasselt et al., 2015).

    ::

        V = target_q[argmax q]

    One network chooses and another judges, so a lucky error is not counted as value.
    The arguments are ``[*batch, actions]``. Pass the result to ``td0``.
    """
    check_same_shape(q=q, target_q=target_q, mask=q if mask is None else mask)
    q = q if mask is None else q.masked_fill(~mask.bool(), -torch.inf)
    return target_q.gather(-1, q.argmax(-1, keepdim=True)).squeeze(-1)


def q_loss(q: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
    """Return the weighted squared error of one critic, or of ``[critics, *batch]``.

    ::

        L = mean(weight · (q - target)²)
    """
    one = q[0] if q.ndim > target.ndim else q
    check_same_shape(q=one, target=target, weight=target if weight is None else weight)
    error = q - target.detach()
    return (error * (error if weight is None else weight.detach() * error)).mean()


def sac_loss(q: Tensor, log_prob: Tensor, temperature: Tensor | float) -> Tensor:
    """Return the soft actor's loss (Haarnoja et al., 2018).

    ::

        L = mean(temperature · log π(a|s) - Q(s, a))

    The action is drawn so that gradients flow through it. At a temperature of 0, this
    is DDPG's loss.
    """
    check_same_shape(q=q, log_prob=log_prob)
    fixed = temperature.detach() if isinstance(temperature, Tensor) else temperature
    return (fixed * log_prob - q).mean()


def temperature_loss(
    log_temperature: Tensor, log_prob: Tensor, target_entropy: Tensor | float
) -> Tensor:
    """Return a loss that raises the temperature while the entropy is below its target.

    ::

        L = log(temperature) · (mean(-log π(a|s)) - target_entropy)
    """
    return log_temperature * (-log_prob.detach().mean() - target_entropy)


def lower_of_two(q: Tensor) -> Tensor:
    """Return the lower of two critics in ``[critics, batch]``: any two, if more."""
    if len(q) > 2:
        q = q[torch.randperm(len(q), device=q.device)[:2]]
    return q.amin(0)
