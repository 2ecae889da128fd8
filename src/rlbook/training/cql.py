"""Conservative Q-learning (Kumar et al., 2020).

It is DQN for a Discrete action and SAC for a Box, on a fixed dataset, with a penalty
on the critic that pushes down the actions that the data lacks::

    conservatism · (log Σ_b exp Q(s, b) - Q(s, a))

For a Box, the sum is estimated by importance sampling.
"""

from dataclasses import KW_ONLY
from typing import Any

import torch
from gymnasium.spaces import Box
from tensordict import TensorDict
from torch import Tensor

from rlbook.losses import cql_loss
from rlbook.runs.settings import Count, NonNegative
from rlbook.training.dqn import QLearning
from rlbook.training.functions import as_function
from rlbook.training.offline import OfflineValueLearner
from rlbook.training.sac import SoftActorCritic
from rlbook.training.targets import UNIT, Loss

PROPOSALS = 4  # Uniform actions, and as many of the actor's, in the estimated sum.


class CQL(OfflineValueLearner, SoftActorCritic, QLearning):
    """Train by conservative Q-learning.

    The actor is ``make_actor(env, head="q")`` for a Discrete action, whose targets have
    one step, and ``make_actor(env)`` for a bounded Box. It takes the arguments of
    :class:`Offline`, :class:`ValueLearner`, :class:`OffPolicy` and :class:`Trainer`,
    and for a Box those of :class:`SoftActorCritic` and its bases.

    Keyword Args:
        conservatism: The weight of the penalty. At 0, this is plain DQN or SAC.
    """

    _: KW_ONLY
    conservatism: NonNegative = 0.1
    actor_every: Count = 1

    algorithm = "CQL"
    heads = ("probabilistic", "q")

    def check(self) -> None:
        super().check()
        space = self.actor.action_space
        if self.actor.head != "q" and not isinstance(space, Box):
            raise ValueError(
                "CQL needs one bounded Box, or one Discrete with head='q'; got "
                f"{space}. IQL takes any action."
            )

    def loss(self, batch: TensorDict) -> Loss:
        """Return DQN's loss or that of SAC's critics, plus the penalty."""
        loss, q, target = self._plain.loss(self, batch)
        typical = self.unit / UNIT  # In this, a gap between two actions is about 1.
        if self._plain is QLearning:
            every_q = self.actor.action_values(batch) / typical
            if "action_mask" in batch:
                every_q = every_q.masked_fill(~batch["action_mask"], -torch.inf)
        else:
            every_q = self._sampled_q(batch, typical)
        penalty = cql_loss(every_q, q / typical) / UNIT**2
        return loss + self.conservatism * penalty, q, target

    def _sampled_q(self, steps: TensorDict, typical: Tensor) -> Tensor:
        """Return Q less the log-density, at the actor's actions and at uniform ones."""
        with torch.no_grad():
            policy = self.actor.distribution(steps)["action"]
            raw = policy.base.sample([PROPOSALS])
            own = policy.raw_log_prob(raw).reshape(PROPOSALS, len(steps), -1).sum(-1)
            uniform = torch.lerp(policy.low, policy.high, torch.rand_like(raw))
            volume = (2 * policy.radius).log().where(policy.high > policy.low, 0).sum()
        actions = torch.cat([policy.squash(raw), uniform])
        q = self.critic(self.actor.critic_inputs(steps), actions, each=2 * PROPOSALS)
        density = torch.cat([own, -volume.expand_as(own)])
        return (q.unflatten(1, density.shape) / typical - density).mT

    @property
    def _plain(self) -> Any:
        """The learner without the penalty, which does all the rest."""
        return QLearning if self.actor.head == "q" else SoftActorCritic

    def make_networks(self) -> None:
        self._plain.make_networks(self)

    def value_networks(self) -> list[Any]:
        return self._plain.value_networks(self)

    def regret(self, steps: TensorDict) -> Tensor:
        return self._plain.regret(self, steps)

    def next_value(self, after: TensorDict) -> Tensor:
        return self._plain.next_value(self, after)

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        return self._plain.update(self, batch)

    def learn(self, count: int) -> dict[str, Tensor]:
        return self._plain.learn(self, count)


train_cql = as_function(CQL)
