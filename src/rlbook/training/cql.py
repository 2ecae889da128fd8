"""Conservative Q-learning (Kumar et al., 2020).

It is DQN for a Discrete action and SAC for a Box, on a fixed dataset, with a penalty
on the critic that pushes down the actions that the data lacks::

    conservatism · (log Σ_b exp Q(s, b) - Q(s, a))

For a Box, the sum is estimated by importance sampling.
"""

from dataclasses import KW_ONLY

import torch
from gymnasium.spaces import Box
from tensordict import TensorDict
from torch import Tensor

from rlbook.actors import Actor, TanhNormal
from rlbook.actors.heads import smoothed
from rlbook.core.optim import Adam, target_network
from rlbook.losses import cql_loss, double_q_value, q_loss, sac_loss, temperature_loss
from rlbook.losses.q import lower_of_two
from rlbook.replay import ReplayBuffer
from rlbook.runs.settings import Count, Fraction, NonNegative
from rlbook.training.functions import as_function
from rlbook.training.offpolicy import PLAYING, UNIT, Loss, OffPolicy

PROPOSALS = 4  # Uniform actions, and as many of the actor's, in the estimated sum.


class CQL(OffPolicy, without=PLAYING):
    """Train by conservative Q-learning. The arguments are as for :class:`BC`.

    The actor is ``make_actor(env, head="q")`` for a Discrete action, and
    ``make_actor(env)`` for a bounded Box. Only that has critics and a temperature.

    Keyword Args:
        n_step: How many rewards a target adds up before it bootstraps. Above 1, it
            counts the later actions of whoever made the data.
        conservatism: The weight of the penalty. At 0, this is plain DQN or SAC.
        critics: How many critics a Box gets. Fixed on resuming.
        actor_every: For a Box, the actor learns at every so many updates.
        target_noise: For a Box, TD3's noise on the action in a target.
        temperature: For a Box, the first value of SAC's α. Fixed on resuming.
        target_entropy: For a Box, the entropy that α is tuned to keep, as in SAC.
    """

    buffer: ReplayBuffer
    actor: Actor
    updates: int
    _: KW_ONLY
    batch_size: Count = 128
    learning_rate: NonNegative = 3e-3
    n_step: Count = 1
    tau: Fraction = 0.05
    conservatism: NonNegative = 0.1
    critics: Count = 2
    actor_every: Count = 1
    target_noise: NonNegative = 0.0
    temperature: NonNegative = 0.01
    target_entropy: float | None = None

    algorithm = "CQL"
    heads = ("probabilistic", "q")

    def check(self) -> None:
        super().check()
        space, family = self.actor.action_space, self.actor.heads[0].family
        if self.actor.head != "q" and not (
            isinstance(space, Box) and family is TanhNormal
        ):
            raise ValueError(
                "CQL needs one bounded Box, or one Discrete with head='q'; got "
                f"{space}. IQL takes any action."
            )

    def setup(self) -> None:
        super().setup()
        if self.actor.head == "q":
            self.target_actor = target_network(self.actor)
            return
        self.setup_critics(self.critics)
        first = torch.tensor(max(self.temperature, 1e-12), device=self.device)
        self.log_alpha = first.log().requires_grad_()
        self.alpha_optimizer = Adam([self.log_alpha], self.learning_rate)

    def next_value(self, after: TensorDict) -> Tensor:
        """Return DQN's or SAC's value of some next observations."""
        if self.actor.head == "q":
            q = self.actor.action_values(after, inputs := self.actor.inputs(after))
            lagging = self.target_actor.action_values(after, inputs)
            return double_q_value(q, lagging, after.get("action_mask", None))
        policy, inputs = self.actor.read(after)
        action, entropy = policy.rsample_with_entropy()
        action = smoothed(policy, action, self.target_noise)
        q = self.target_critic(inputs, action)
        return lower_of_two(q) + self.unit * self.log_alpha.exp() * entropy

    def actor_loss(self, steps: TensorDict) -> Tensor:
        """Return SAC's losses for the actor and the temperature."""
        policy, inputs = self.actor.read(steps)
        action, entropy = policy.rsample_with_entropy()
        q = self.critic(inputs, action, frozen=True)
        q = q.mean(0) if len(q) > 2 else q.amin(0)
        wanted = policy.target_entropy(self.target_entropy)
        tuning = temperature_loss(self.log_alpha, -entropy, wanted)
        return sac_loss(q / self.unit, -entropy, self.log_alpha.exp()) + tuning

    def loss(self, batch: TensorDict) -> Loss:
        """Return DQN's or SAC's loss, plus the penalty."""
        steps, target = self.trained_steps(batch), self.target(batch)
        # Counted in typical rewards, a gap between two actions is about 1.
        typical, total = self.unit / UNIT, torch.zeros_like(self.unit)
        if self.actor.head == "q":
            every_q = self.actor.action_values(steps)
            q = every_q.gather(1, steps["action"][:, None]).squeeze(1)
            every_q = every_q / typical
            if "action_mask" in steps:
                every_q = every_q.masked_fill(~steps["action_mask"], -torch.inf)
        else:
            q = self.critic(self.actor.critic_inputs(steps), steps["action"])
            if self.run.updates % self.actor_every == 0:
                total = self.actor_loss(steps)
            every_q = self._sampled_q(steps, typical)
        penalty = self.conservatism * cql_loss(every_q, q / typical) / UNIT**2
        return total + q_loss(q, target) / self.unit**2 + penalty, q, target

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


train_cql = as_function(CQL)
