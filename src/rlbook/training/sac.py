"""Soft actor-critic (Haarnoja et al., 2018), and REDQ (Chen et al., 2021).

Each round plays a little and stores it. Then each gradient step draws a batch
(s, a, r, s') from the buffer, and descends three losses::

    critics       (Q(s, a) - y)²,  y = r + γ (min Q⁻(s', a') - α log π(a'|s'))
    actor         α log π(ã|s) - min Q(s, ã)
    temperature   log α · (-log π(ã|s) - target entropy)

The actor draws a' and ã afresh. After each step, the target critics Q⁻ move towards Q.
With ``n_step`` above 1, r sums that many steps, and s' is as far ahead: see targets.py.
No gradient flows through a discrete draw, so there the actor's loss is a sum over the
options (Christodoulou, 2019), or over a sample of them if there are more than 32.
"""

from dataclasses import KW_ONLY

import torch
from gymnasium.spaces import Box
from tensordict import TensorDict
from torch import Tensor

from rlbook.actors import TanhNormal
from rlbook.actors.heads import NEARLY
from rlbook.core.optim import Adam, polyak
from rlbook.losses import sac_loss, temperature_loss
from rlbook.losses.q import lower_of_two
from rlbook.runs.settings import Count, Fraction, NonNegative, auto
from rlbook.training.critics import DelayedActor, OnlineActorCritic
from rlbook.training.functions import as_function
from rlbook.training.targets import errors

FIRST_ALPHA = 0.01  # In units of value, for a nat.


class SoftActorCritic(DelayedActor):
    """SAC's gradient step, wherever its batches come from.

    Keyword Args:
        alpha: Hold the temperature α at this value, in reward for a nat of entropy,
            instead of learning it.
        target_entropy: The entropy that α is tuned to keep, in nats, with each Box
            scaled to lie from -1 to 1. The default is -0.5 for each entry of a Box
            (the paper has -1), and for a discrete choice, a quarter of the most that
            its legal options allow.
    """

    _: KW_ONLY
    alpha: NonNegative | None = None
    target_entropy: float | None = None

    def check(self) -> None:
        super().check()
        space, heads = self.actor.action_space, self.actor.heads
        if any(isinstance(x.leaf, Box) and x.family is not TanhNormal for x in heads):
            raise ValueError(
                f"For {type(self).__name__}, each Box must be bounded and have a "
                f"TanhNormal; got {space}. PPO and IQL take any action."
            )
        most = NEARLY * sum(head.most_entropy for head in heads)
        if self.target_entropy is not None and not self.target_entropy <= most:
            raise ValueError(
                f"target_entropy={self.target_entropy} asks for all but random play in "
                f"{space}, so α would grow without end. Keep it below {most:.2f} nats."
            )

    def make_networks(self) -> None:
        super().make_networks()
        self._is_continuous = all(isinstance(x.leaf, Box) for x in self.actor.heads)
        first = torch.tensor(FIRST_ALPHA, device=self.device)
        self.log_alpha = first.log().requires_grad_()
        self.alpha_optimizer = Adam([self.log_alpha], self.learning_rate)

    def current_alpha(self) -> Tensor:
        """Return α: what a nat of entropy is worth, in the reward's units."""
        if self.alpha is not None:
            return torch.full_like(self.unit, self.alpha)
        return self.unit * self.log_alpha.detach().exp()

    def next_value(self, after: TensorDict) -> Tensor:
        """Return the target critics' value of a next action, plus the entropy bonus."""
        policy, inputs = self.actor.read(after)
        action, entropy = policy.rsample_with_entropy()
        q = self.target_critic(inputs, action)
        return lower_of_two(q) + self.current_alpha() * entropy

    def actor_loss(self, steps: TensorDict) -> Tensor:
        """Move the actor uphill on the critics, and α towards the target entropy."""
        policy, inputs = self.actor.read(steps)

        def value(action: Tensor, each: int = 1) -> Tensor:
            q = self.critic(inputs, action, frozen=True, each=each)
            return q.mean(0) if len(q) > 2 else q.amin(0)  # REDQ's many, or SAC's two.

        action, entropy = policy.rsample_with_entropy()
        q = value(action)
        if not self._is_continuous:  # This adds 0, with the gradient of Σ π(a) Q(a).
            others, probs = policy.alternatives(action, self.actor.heads)
            with torch.no_grad():
                gains = value(others, len(probs)).view_as(probs) - q
            q = q + ((probs - probs.detach()) * gains).sum(0)
        loss = sac_loss(q, -entropy, self.current_alpha()) / self.unit
        if self.alpha is not None:
            return loss
        wanted = policy.target_entropy(self.target_entropy)
        return loss + temperature_loss(self.log_alpha, -entropy, wanted)

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        """Take one gradient step. Each of the three losses has its own weights."""
        loss, q, target = self.loss(batch)  # The critics' squared error.
        if self._is_actors_turn:
            loss = loss + self.actor_loss(batch)
        self.improve(loss)
        polyak(self.target_critic, self.critic, self.tau)
        return errors(q, target)

    def learn(self, count: int) -> dict[str, Tensor]:
        """Take ``count`` gradient steps, and report α too."""
        return super().learn(count) | {"temperature": self.current_alpha()}


class SAC(SoftActorCritic, OnlineActorCritic):
    """Train ``make_actor(env)`` in place by soft actor-critic.

    It takes any mix of memory, masks, discrete actions and bounded Boxes. Its arguments
    are those of :class:`SoftActorCritic`, :class:`DelayedActor`, :class:`ActorCritic`,
    :class:`Online`, :class:`ValueLearner`, :class:`OffPolicy` and :class:`Trainer`.

    Example:
        >>> from rlbook.actors import make_actor
        >>> from rlbook.envs import Pendulum
        >>> env = Pendulum(num_envs=4, seed=0)
        >>> SAC(env, make_actor(env), 1024, seed=0, progress=False).train().buffer
        ReplayBuffer(1,024 of 100,000)
    """

    _: KW_ONLY
    batch_size: Count = auto(lambda self: 256 if self.actor.memory is None else 16)
    n_step: Count = 1
    tau: Fraction = 0.1
    warmup_steps: Count = auto(lambda x: min(max(1024, x.total_steps // 10), 5000))

    algorithm = "SAC"

    def schedule(self, share_done: float) -> float:
        """Return the factor on each learning rate. It falls in a line to 0."""
        return 1 - share_done


class REDQ(SAC):
    """:class:`SAC` with many critics, which make it safe to update more often.

    The paper makes 20 updates for each step, which is ``steps_per_update=0.05``.
    """

    _: KW_ONLY
    critics: Count = 10
    steps_per_update: NonNegative = 1.0

    algorithm = "REDQ"


train_sac, train_redq = as_function(SAC), as_function(REDQ)
