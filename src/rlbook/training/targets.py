"""Learning values by temporal differences: n-step targets, and the unit of values.

A stored window holds the actions of whoever played it, and not those of the policy that
is being judged. So each later step's reward is corrected by the regret of its action
(Harutyunyan et al., 2016)::

    y = r₀ + γ (r₁ + regret₁) + … + γⁿ V(sₙ),   regret = V(s) - Q⁻(s, a)

Where the values are right, y is on average the one-step target, whoever played and
whatever n is. SAC's V includes the entropy bonus, so every step is paid that too.
"""

import math
from dataclasses import KW_ONLY
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor

from rlbook.collect import largest_reward
from rlbook.core.spaces import map_nested
from rlbook.returns import n_step
from rlbook.runs.settings import Count, Fraction
from rlbook.training.offpolicy import OffPolicy, rows_at

UNIT = 10  # A network's output of 1 stands for this many typical rewards.

# The loss of a batch, then the values of its actions, then their targets.
Loss = tuple[Tensor, Tensor, Tensor]


class ValueLearner(OffPolicy):
    """Pulls the values of stored actions towards targets.

    Keyword Args:
        gamma: The discount factor.
        n_step: How many rewards a target adds up before it bootstraps. More carries a
            reward back sooner, and costs more. It does not change what is learned.
        tau: The Polyak averaging rate: the fraction of the way that target networks
            move at each update. 1 means no lag.
    """

    _: KW_ONLY
    gamma: Fraction = 0.99
    n_step: Count = 3
    tau: Fraction = 0.05

    def setup(self) -> None:
        super().setup()
        self.largest_reward = 0.0
        self.make_networks()

    def make_networks(self) -> None:
        """Make the critics, the target networks and their optimisers."""
        raise NotImplementedError

    def value_networks(self) -> list[Any]:
        """Return the modules that multiply their outputs by :attr:`unit`."""
        raise NotImplementedError

    @property
    def unit(self) -> Tensor:
        """Ten times the root mean square of the replayed rewards. Losses divide by it.

        It follows them through the run, so one learning rate suits rewards of any size.
        """
        return self.value_networks()[0].unit

    def next_value(self, after: TensorDict) -> Tensor:
        """Return V, the value with which to bootstrap, for rows of observations."""
        raise NotImplementedError

    def regret(self, steps: TensorDict) -> Tensor:
        """Return how much less each stored action is worth than the policy's own.

        The steps and the result are ``[windows, time]``. NaN says that this is
        unknown, so that a target must bootstrap before the step.
        """
        raise NotImplementedError

    def fold(self, windows: TensorDict) -> TensorDict:
        """Fold windows into rows, each of which leaps over up to ``n_step`` steps.

        A row's ``next`` is where it lands, ``next.reward`` is all that it earns on the
        way, and ``discount`` is γⁿ, or 0 if the episode has terminated.
        """
        after, length = windows["next"], windows.shape[1]
        reward, ended = after["reward"], after["terminated"]

        ahead = torch.full_like(reward, torch.nan)  # The regret of the following step.
        reach = min(length, self.n_step) if self.actor.memory is None else length
        if self.n_step > 1 and reach > 1:
            with torch.no_grad():
                ahead[:, : reach - 1] = self.regret(windows[:, 1:reach])
        stops = ended | after["done"] | ahead.isnan()
        ahead = ahead.masked_fill(stops, 0)

        # A target's last step takes back the regret ahead of it, and bootstraps.
        paid, zero = reward + self.gamma * ahead, torch.zeros_like(reward)
        earned = n_step(paid, -ahead, ended, stops, self.gamma, self.n_step)
        leap = n_step(zero + 1, zero, ended, stops, 1.0, self.n_step)

        at = self._trained(windows)
        earned, leap = earned.flatten()[at], leap.flatten()[at]
        landing = rows_at(after, at + leap.long() - 1).set("reward", earned)
        if "action_mask" in landing:  # An episode may end with no legal action left.
            landing["action_mask"] = map_nested(_some_legal, landing["action_mask"])
        discount = self.gamma**leap * ~landing["terminated"]
        rows = rows_at(windows.exclude("next"), at)
        return rows.set("next", landing).set("discount", discount)

    @torch.no_grad()
    def target(self, batch: TensorDict) -> Tensor:
        """Return y for each row."""
        if "discount" not in batch:
            raise ValueError("Expected rows, from trainer.fold(trainer.sample()).")
        after = batch["next"]
        return after["reward"] + batch["discount"] * self.next_value(after)

    def learn(self, count: int) -> dict[str, Tensor]:
        unknown = torch.full_like(self.unit, torch.nan)
        return {"q": unknown, "td_error": unknown} | super().learn(count)

    def _note_rewards(self, rewards: Tensor, square: float, share: float) -> None:
        """Move the unit, given a mean square that holds for this share of draws."""
        old = self.unit.item()
        known = (old / UNIT) ** 2 if self.largest_reward else 0.0
        self.largest_reward = largest_reward(
            rewards, self.largest_reward, self.run.steps
        )
        if new := UNIT * math.sqrt(known + share * (square - known)):
            self.unit.fill_(new)
            # Values stay as they were. Before the first unit, they were only noise.
            for network in self.value_networks() if old != 1 else ():
                network.scale_outputs(old / new)

    @property
    def _length(self) -> int:
        return max(self.window, self.n_step)


def errors(q: Tensor, target: Tensor) -> dict[str, Tensor]:
    """Return each row's value and absolute TD error, averaged over any critics."""
    q = q.detach().reshape(-1, len(target))
    return {"q": q.mean(0), "td_error": (q - target).abs().mean(0)}


def _some_legal(mask: Tensor) -> Tensor:
    return mask | ~mask.any(-1, keepdim=True)
