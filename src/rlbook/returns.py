"""Value targets and advantages, as pure functions.

Every argument has one shape, with time as its last axis. ``next_value`` is the value
of the true successor, also on an episode's last step. The two flags have one job each:

- ``terminated``: there is no future, so ``next_value`` does not count.
- ``done``: the next column is another episode, so nothing flows back from it.

The last column is treated like a truncation. The results carry no gradient.
"""

import torch
from torch import Tensor

from rlbook.core.checks import as_count, check_fraction, check_same_shape

__all__ = ["gae", "n_step", "td0", "td1", "td_lambda"]


@torch.no_grad()
def td0(
    reward: Tensor, next_value: Tensor, terminated: Tensor, gamma: float = 0.99
) -> Tensor:
    """Return the one-step target: a reward, and the estimated value of the rest.

    ::

        G[t] = reward[t] + γ (1 - terminated[t]) next_value[t]
    """
    check_same_shape(reward=reward, next_value=next_value, terminated=terminated)
    check_fraction(gamma=gamma)
    return reward + gamma * next_value.masked_fill(terminated.bool(), 0)


@torch.no_grad()
def n_step(
    reward: Tensor,
    next_value: Tensor,
    terminated: Tensor,
    done: Tensor,
    gamma: float = 0.99,
    n: int = 5,
) -> Tensor:
    """Return the n-step target, which adds up ``n`` rewards before it bootstraps.

    ::

        G[t] = reward[t] + γ reward[t+1] + … + γⁿ next_value[t+n-1]

    It stops early where a step is ``terminated`` or ``done``, as :func:`td0` does.

    Example:
        >>> reward, ends = torch.tensor([1.0, 2.0, 4.0]), torch.tensor([0, 0, 1])
        >>> n_step(reward, torch.full((3,), 8.0), ends, ends, gamma=0.5, n=2)
        tensor([4., 4., 4.])
    """
    check_same_shape(terminated=terminated, done=done)
    stops = terminated.logical_or(done)
    stops[..., -1:] = True
    target = one_step = td0(reward, next_value, terminated, gamma)
    for _ in range(min(as_count("n", n), reward.shape[-1]) - 1):
        target = one_step.where(stops, reward.add(target.roll(-1, -1), alpha=gamma))
    return target


@torch.no_grad()
def gae(
    reward: Tensor,
    value: Tensor,
    next_value: Tensor,
    terminated: Tensor,
    done: Tensor,
    gamma: float = 0.99,
    lmbda: float = 0.95,
) -> Tensor:
    """Return the generalised advantage estimate (Schulman et al., 2015).

    ::

        δ[t] = td0[t] - value[t]
        A[t] = δ[t] + γ λ (1 - done[t]) A[t+1]

    Example:
        Three steps, of which the second is truncated:

        >>> reward = torch.tensor([1.0, 2.0, 3.0])
        >>> value = torch.tensor([2.0, 4.0, 6.0])
        >>> next_value = torch.tensor([4.0, 10.0, 8.0])
        >>> terminated = torch.tensor([False, False, False])
        >>> done = torch.tensor([False, True, False])
        >>> gae(reward, value, next_value, terminated, done, gamma=0.5, lmbda=0.5)
        tensor([1.7500, 3.0000, 1.0000])
    """
    check_same_shape(reward=reward, value=value)
    error = td0(reward, next_value, terminated, gamma) - value
    return _sum_backwards(error, gamma * _trace(terminated, done, lmbda, error.dtype))


@torch.no_grad()
def td_lambda(
    reward: Tensor,
    next_value: Tensor,
    terminated: Tensor,
    done: Tensor,
    gamma: float = 0.99,
    lmbda: float = 0.95,
) -> Tensor:
    """Return the λ-return, which blends estimated values with the real rewards.

    ::

        G[t] = reward[t] + γ ((1 - λ) next_value[t] + λ G[t+1])

    Where ``done``, it is :func:`td0`. It equals :func:`gae` plus the value.
    """
    check_same_shape(next_value=next_value, done=done)
    trace = _trace(terminated, done, lmbda, torch.result_type(next_value, 1.0))
    own_part = td0(reward, (1 - trace) * next_value, terminated, gamma)
    return _sum_backwards(own_part, gamma * trace)


def td1(
    reward: Tensor,
    next_value: Tensor,
    terminated: Tensor,
    done: Tensor,
    gamma: float = 0.99,
) -> Tensor:
    """Return the Monte Carlo target, which asks the critic only where the data stops.

    ::

        G[t] = reward[t] + γ G[t+1]

    Where ``done``, it is :func:`td0`.
    """
    return td_lambda(reward, next_value, terminated, done, gamma, lmbda=1.0)


def _trace(
    terminated: Tensor, done: Tensor, lmbda: float, dtype: torch.dtype
) -> Tensor:
    """Return λ where the next column continues the episode, and 0 elsewhere."""
    check_same_shape(terminated=terminated, done=done)
    check_fraction(lmbda=lmbda)
    if done.shape[-1:] == (1,) and done.shape[1:].numel() > 1:
        raise ValueError(
            f"Time is the last axis, so shape {list(done.shape)} would be rollouts of "
            "one step. Squeeze the trailing 1, or if they are, reshape to [batch, 1]."
        )
    goes_on = done.logical_not()
    if terminated.logical_and(goes_on).count_nonzero():
        raise ValueError(
            "A step is terminated but not done. Pass terminated, then done, where "
            "done = terminated | truncated."
        )
    goes_on[..., -1:] = False
    return lmbda * goes_on.to(dtype)


def _sum_backwards(term: Tensor, weight: Tensor) -> Tensor:
    """Solve ``x[t] = term[t] + weight[t] x[t+1]``, overwriting ``term``.

    A loop over time costs a Python round trip for each step. Instead, each pass here
    doubles how far ahead every entry has summed, so 512 steps take 9 passes.
    """
    weight, span = weight[..., :-1], 1
    while span < term.shape[-1]:
        term[..., :-span].add_(weight * term[..., span:])
        weight = weight[..., :-span] * weight[..., span:]
        span *= 2
    return term
