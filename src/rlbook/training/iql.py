"""Implicit Q-learning (Kostrikov et al., 2021).

Each gradient step draws a batch (s, a, r, s') from the dataset, and descends three
losses. None asks about an action that the data lacks::

    value     |expectile - [u < 0]| · u²,  u = min Q⁻(s, a) - V(s)
    critics   (Q(s, a) - y)²,  y = r + γ V(s')
    actor     -exp(β u) · log π(a|s)
"""

from dataclasses import KW_ONLY

import torch
from tensordict import TensorDict
from torch import Tensor

from rlbook.actors import Critic
from rlbook.core.optim import Adam, learnable, polyak
from rlbook.losses import awr_loss, expectile_loss, q_loss
from rlbook.runs.settings import Fraction, NonNegative
from rlbook.training.critics import ActorCritic
from rlbook.training.functions import as_function
from rlbook.training.offline import OfflineValueLearner
from rlbook.training.targets import Loss, errors


class IQL(OfflineValueLearner, ActorCritic):
    """Train ``make_actor(env)`` by implicit Q-learning.

    It takes any action, masks and memory, and the arguments of :class:`Offline`,
    :class:`ActorCritic`, :class:`ValueLearner`, :class:`OffPolicy` and
    :class:`Trainer`.

    Keyword Args:
        expectile: How far the value leans from the data's mean action, at 0.5, towards
            its best, at 1.
        sharpness: The inverse temperature β on advantages, which are counted in tens of
            typical rewards.
    """

    _: KW_ONLY
    expectile: Fraction = 0.9
    sharpness: NonNegative = 30.0

    algorithm = "IQL"

    def make_networks(self) -> None:
        super().make_networks()
        self.value = Critic(self.actor, seed=self.run.seed + 1)
        self.value_optimizer = Adam(learnable(self.value), self.learning_rate)

    def next_value(self, after: TensorDict) -> Tensor:
        """Return V(s')."""
        return self.unit * self.value(after)

    def loss(self, batch: TensorDict) -> Loss:
        """Return the sum of the three losses, each of which has its own weights."""
        policy, inputs = self.actor.read(batch)
        action, unit = batch["action"], self.unit
        with torch.no_grad():
            lagging_q = self.target_critic(inputs, action).amin(0)
        value = unit * self.value(batch, inputs=inputs)
        value_error = expectile_loss(value, lagging_q, self.expectile)

        q, target = self.critic(inputs, action), self.target(batch)
        q_error = q_loss(q, target)

        advantage = (lagging_q - value) / unit
        cloning = awr_loss(policy.cloning_log_prob(batch), advantage, self.sharpness)
        return (value_error + q_error) / unit**2 + cloning, q, target

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        """Take one gradient step, and move the target critics after it."""
        loss, q, target = self.loss(batch)
        self.improve(loss)
        polyak(self.target_critic, self.critic, self.tau)
        return errors(q, target)


train_iql = as_function(IQL)
