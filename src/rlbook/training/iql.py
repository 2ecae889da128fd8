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

from rlbook.actors import Actor, Critic
from rlbook.core.optim import Adam, learnable
from rlbook.losses import awr_loss, expectile_loss, q_loss
from rlbook.replay import ReplayBuffer
from rlbook.runs.settings import Count, Fraction, NonNegative
from rlbook.training.functions import as_function
from rlbook.training.offpolicy import PLAYING, Loss, OffPolicy


class IQL(OffPolicy, without=PLAYING):
    """Train ``make_actor(env)`` by implicit Q-learning.

    It takes any action, masks and memory. The arguments are as for :class:`BC`.

    Keyword Args:
        n_step: How many rewards a target adds up before it bootstraps. Above 1, it
            counts the later actions of whoever made the data.
        expectile: How far the value leans from the data's mean action, at 0.5, towards
            its best, at 1.
        sharpness: The inverse temperature β on advantages, which are counted in tens of
            typical rewards.
    """

    buffer: ReplayBuffer
    actor: Actor
    updates: int
    _: KW_ONLY
    batch_size: Count = 128
    learning_rate: NonNegative = 3e-3
    n_step: Count = 1
    tau: Fraction = 0.05
    expectile: Fraction = 0.9
    sharpness: NonNegative = 30.0

    algorithm = "IQL"

    def setup(self) -> None:
        super().setup()
        self.setup_critics(2)
        self.value = Critic(self.actor, seed=self.run.seed + 1)
        self.value_optimizer = Adam(learnable(self.value), self.learning_rate)

    def next_value(self, after: TensorDict) -> Tensor:
        """Return V(s')."""
        return self.unit * self.value(after)

    def loss(self, batch: TensorDict) -> Loss:
        """Return the sum of the three losses, each of which has its own weights."""
        steps, target, unit = self.trained_steps(batch), self.target(batch), self.unit
        (policy, inputs), action = self.actor.read(steps), steps["action"]
        with torch.no_grad():
            lagging_q = self.target_critic(inputs, action).amin(0)
        value, q = unit * self.value(steps, inputs=inputs), self.critic(inputs, action)
        errors = expectile_loss(value, lagging_q, self.expectile) + q_loss(q, target)
        log_prob = policy.cloning_log_prob(steps)
        cloning = awr_loss(log_prob, (lagging_q - value) / unit, self.sharpness)
        return errors / unit**2 + cloning, q, target


train_iql = as_function(IQL)
