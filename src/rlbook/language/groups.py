"""Learning from a group of completions of each prompt, with no critic."""

import torch
from torch import Tensor

from rlbook.core.checks import check_choice, check_same_shape

METHODS = ("GRPO", "RLOO")


def advantages(rewards: Tensor, method: str = "GRPO") -> Tensor:
    """Return how much better each completion did than its group.

    ::

        GRPO:  A = (R - mean(R)) / std(R)
        RLOO:  A = R - the mean of the others' rewards

    ``rewards`` and the result are ``[prompts, group]``. Equal rewards give exactly 0.

    Example:
        >>> advantages(torch.tensor([[1.0, 0, 0, 0]]))
        tensor([[ 1.5000, -0.5000, -0.5000, -0.5000]])
    """
    check_choice("method", method, METHODS)
    if rewards.ndim != 2 or (group := rewards.shape[1]) < 2:
        raise ValueError(
            "rewards must be [prompts, group], with 2 or more in a group; got "
            f"{list(rewards.shape)}."
        )
    rewards = rewards if rewards.is_floating_point() else rewards.float()
    rewards = rewards - rewards[:, :1]  # The mean of equal numbers may be rounded.
    centred = rewards - rewards.mean(1, keepdim=True)
    if method == "RLOO":
        return centred * group / (group - 1)
    return centred / (rewards.std(1, keepdim=True) + 1e-6)


def grpo_loss(
    now: Tensor,
    old: Tensor,
    reference: Tensor,
    advantage: Tensor,
    mask: Tensor,
    beta: float = 0.0,
    by_length: bool = True,
    *,
    clip: float = 0.2,
    clip_high: float | None = None,
) -> Tensor:
    """Return GRPO's loss (Shao et al., 2024).

    ::

        ρ = exp(now - old),  d = reference - now
        g = min(ρ A, clamp(ρ, 1 - clip, 1 + clip_high) A)
        L = mean over completions of sum(beta · (exp(d) - 1 - d) - g) / length

    Args:
        now: Each token's log-probability, as ``[completions, tokens]``.
        old: The same, under the model that wrote it.
        reference: The same, under the model that training started from.
        advantage: One for each completion.
        mask: Which tokens count. A completion with none counts for nothing.
        beta: The price of the KL divergence from the reference.
        by_length: Whether ``length`` is each completion's own. If not, it is the width
            of ``mask``, as in Dr. GRPO (Liu et al., 2025).
        clip: How far below 1 the ratio can go and still be pulled.
        clip_high: The same above 1, if it differs, as in DAPO (Yu et al., 2025).
    """
    check_same_shape(now=now, old=old, reference=reference, mask=mask)
    check_same_shape(advantage=advantage, completions=mask[..., 0])
    mask, advantage = mask.bool(), advantage.detach()[..., None]
    # A masked entry may be -inf, and multiplying that by 0 would give NaN.
    log_ratio = (now - old.detach()).where(mask, 0)
    # The caps keep both finite: one overflow would make every gradient NaN.
    ratio = log_ratio.clamp(max=20).exp()
    drift = (reference.detach() - now).where(mask, 0).clamp(max=20)
    kl = drift.exp() - 1 - drift
    clipped = ratio.clamp(1 - clip, 1 + (clip if clip_high is None else clip_high))
    gain = torch.minimum(ratio * advantage, clipped * advantage)
    totals = ((beta * kl - gain) * mask).sum(-1)
    lengths = mask.sum(-1).clamp(min=1) if by_length else mask.shape[-1]
    return (totals / lengths).sum() / mask.any(-1).sum().clamp(min=1)
