"""TD3 (Fujimoto et al., 2018), and DDPG (Lillicrap et al., 2015), which it steadies.

Each round plays the deterministic policy μ with added noise, and stores it. Then each
gradient step draws a batch (s, a, r, s') from the buffer, and descends two losses::

    critics   (Q(s, a) - y)²,  y = r + γ min Q⁻(s', μ⁻(s') + clipped noise)
    actor     -Q₁(s, μ(s)), at every second step

After each step, the target networks Q⁻ and μ⁻ move towards Q and μ.
"""

from dataclasses import KW_ONLY

import torch
from tensordict import TensorDict
from torch import Tensor

from rlbook.core.optim import polyak, target_network
from rlbook.losses.q import lower_of_two
from rlbook.runs.settings import Count, NonNegative
from rlbook.training.critics import OnlineActorCritic
from rlbook.training.functions import as_function
from rlbook.training.targets import errors


class TD3(OnlineActorCritic):
    """Train ``make_actor(env, head="deterministic")`` in place, to climb its critic.

    The target networks are ``target_actor`` and ``target_critic``. Its critics are
    plain and its replay uniform: with SAC's, an actor that is paid for no entropy fails
    to swing up a pendulum on about half of its seeds. It also takes the arguments of
    :class:`DelayedActor`, :class:`ActorCritic`, :class:`Online`, :class:`ValueLearner`,
    :class:`OffPolicy` and :class:`Trainer`.

    Keyword Args:
        noise: The standard deviation of the exploring noise, as a fraction of half the
            action's range.
        target_noise: That of the noise on the action in a target, which is clipped at
            2.5 standard deviations.
    """

    _: KW_ONLY
    recency: NonNegative = 0.0
    layer_norm: bool = False
    noise: NonNegative = 0.2
    target_noise: NonNegative = 0.2

    algorithm = "TD3"
    heads = ("deterministic",)

    def make_networks(self) -> None:
        super().make_networks()
        self.target_actor = target_network(self.actor)

    def explore(self, share_done: float) -> None:
        """Keep the noise at its setting."""
        self.actor.last_layer.noise.fill_(max(self.noise, 1e-6))

    def next_value(self, after: TensorDict) -> Tensor:
        """Return the target critics' value of the target actor's action."""
        policy = self.target_actor.distribution(after)["action"]
        action, radius = policy.mode, (policy.high - policy.low) / 2
        noise = self.target_noise * radius * torch.randn_like(action).clamp(-2.5, 2.5)
        action = (action + noise).clamp(policy.low, policy.high)
        return lower_of_two(self.target_critic(self.actor.critic_inputs(after), action))

    def actor_loss(self, steps: TensorDict) -> Tensor:
        """Move the actor's actions uphill on the first critic."""
        policy, inputs = self.actor.read(steps)
        q = self.critic(inputs, policy["action"].mode, frozen=True)
        return -q[0].mean() / self.unit

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        """Take one gradient step. Each of the two losses has its own weights."""
        loss, q, target = self.loss(batch)  # The critics' squared error.
        if self._is_actors_turn:
            loss = loss + self.actor_loss(batch)
        self.improve(loss)
        polyak(self.target_critic, self.critic, self.tau)
        polyak(self.target_actor, self.actor, self.tau)
        return errors(q, target)


class DDPG(TD3):
    """:class:`TD3` with one critic, no noise in the target, and no delay."""

    _: KW_ONLY
    critics: Count = 1
    target_noise: NonNegative = 0.0
    actor_every: Count = 1

    algorithm = "DDPG"


train_td3, train_ddpg = as_function(TD3), as_function(DDPG)
