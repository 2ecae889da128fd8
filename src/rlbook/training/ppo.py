"""Proximal policy optimisation (Schulman et al., 2017)."""

import math
from collections.abc import Iterator
from dataclasses import KW_ONLY

import torch
from tensordict import TensorDict
from torch import Tensor

from rlbook.actors import Actor, Critic, JointDistribution
from rlbook.actors.actor import check_head
from rlbook.collect import Collector, largest_reward
from rlbook.core.optim import Adam, learnable
from rlbook.envs import Env
from rlbook.envs.base import check_is_env
from rlbook.losses import ppo_loss, standardize, value_loss
from rlbook.returns import gae
from rlbook.runs.settings import Count, Fraction, NonNegative
from rlbook.training.functions import as_function
from rlbook.training.learner import Learner

MIN_STEPS = 8  # In each env and batch: fewer would leave GAE nothing to sum.


class PPO(Learner):
    """Train an actor in place, with any mix of memory, masks and composite actions.

    A round is :meth:`collect`, :meth:`estimate` and :meth:`learn`. It also takes the
    keywords of every :class:`Trainer`, such as ``seed``, ``checkpoint`` and ``resume``.

    Args:
        env: Where to learn. It is reseeded and reset.
        actor: What to train.
        total_steps: Steps over all envs, counting those before a ``resume``.

    Keyword Args:
        batch_size: Steps collected between updates, over all envs, and at least 8 in
            each.
        minibatch_size: Steps in one gradient step. With memory, these are whole rows.
        epochs: Passes over each batch.
        learning_rate: Adam's step size, which :meth:`schedule` scales.
        gamma: The discount factor.
        lmbda: GAE's λ. 0 trusts the critic, and 1 trusts the rewards that followed.
        clip: How far an action's probability ratio may leave 1 and still earn a
            gradient.
        entropy_weight: The weight of the entropy bonus.
        value_weight: The weight of the critic's loss, which is in units of the targets'
            variance.
        max_grad_norm: Gradient clipping caps the gradient's norm at this.
        target_kl: Skip a batch's remaining epochs once the policy has moved this far
            from the one that played it, by KL divergence in nats. 0.02 is usual.

    Example:
        >>> from rlbook.actors import make_actor
        >>> from rlbook.collect import evaluate
        >>> from rlbook.envs import GridWorld
        >>> env, test_env = GridWorld(num_envs=64), GridWorld()
        >>> actor = make_actor(env, seed=0)
        >>> for run in PPO(env, actor, 50_000, seed=0, progress=False):
        ...     score = evaluate(test_env, run.actor, episodes=1).item()
        ...     if score > 0.6:
        ...         break
        >>> round(score, 2), run.steps < 50_000  # The shortest way, and early.
        (0.65, True)
    """

    env: Env
    actor: Actor
    total_steps: int
    _: KW_ONLY
    batch_size: Count = 2048
    minibatch_size: Count = 512
    epochs: Count = 4
    learning_rate: NonNegative = 3e-3
    gamma: Fraction = 0.995
    lmbda: Fraction = 0.95
    clip: NonNegative = 0.2
    entropy_weight: NonNegative = 0.01
    value_weight: NonNegative = 0.5
    max_grad_norm: NonNegative = 1.0
    target_kl: NonNegative | None = None

    algorithm = "PPO"

    def check(self) -> None:
        check_is_env(self.env)
        check_head("PPO", self.actor, "probabilistic")

    def setup(self) -> None:
        self.collector = Collector(self.env, self.actor, compile=bool(self.compile))
        share = self.actor.has_large_image
        self.critic = Critic(self.actor, share_encoder=share, seed=self.seed)
        weights = [*self.actor.parameters(), *learnable(self.critic)]
        self.optimizer = Adam(weights, self.learning_rate)
        self.largest_reward = 0.0

    def round(self) -> tuple[int, dict[str, Tensor]]:
        self.scale_rates(self.schedule(self.share_done), self.optimizer)
        data = self.collect()
        batch = self.estimate(data)
        return data.numel(), self.learn(batch)

    def schedule(self, share_done: float) -> float:
        """Return the factor on each learning rate. It falls in a line to 0."""
        return 1 - share_done

    @torch.no_grad()
    def collect(self) -> TensorDict:
        """Play one batch, and return it as ``[num_envs, steps]``."""
        envs = self.team.size * self.env.num_envs
        left = self.total_steps - self.run.steps
        length = max(MIN_STEPS, self.batch_size // envs)
        data = self.collector.collect(min(length, math.ceil(left / envs)))
        if self.actor.normalizer.needs_data:
            # The first batch was played on unscaled inputs. Scale them, and judge the
            # actions as the actor now would, so that the ratio still starts at 1.
            self.actor.normalizer.update(data["observation"], self.team)
            data["log_prob"] = self.actor.log_prob(data)
        return data

    @torch.no_grad()
    def estimate(self, data: TensorDict) -> TensorDict:
        """Return the batch with each step's ``value``, ``target`` and ``advantage``."""
        critic, team, after = self.critic, self.team, data["next"]
        reward, terminated, done = after["reward"], after["terminated"], after["done"]
        rewards, before = team.stack(reward).flatten(0, 1), self.largest_reward
        self.largest_reward = largest_reward(rewards, before, self.run.steps)
        if self.largest_reward and not before:  # The first rewards tell their unit.
            critic.scale.restart(rewards.square().mean().sqrt())

        value, next_value = critic(data), critic.next_value(data)
        advantage = gae(
            reward, value, next_value, terminated, done, self.gamma, self.lmbda
        )
        target = value + advantage
        critic.scale.update(target, team)
        advantage = standardize(team.stack(advantage / critic.scale.std))[team.rank]
        estimates = {"value": value, "target": target, "advantage": advantage}
        return data.exclude("next").update(estimates)

    def learn(self, batch: TensorDict) -> dict[str, Tensor]:
        """Improve the actor and the critic from one batch, and report how it went."""
        self.take_steps(self._minibatches(batch))
        measures = self._measure(batch)
        # Only now: new statistics change the policy that the ratio compares with.
        self.actor.normalizer.update(batch["observation"], self.team)
        return measures

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        """Take one gradient step on a minibatch."""
        self.improve(self.loss(batch), [self.optimizer], self.max_grad_norm)
        return {}

    def policy_loss(self, log_prob: Tensor, batch: TensorDict) -> Tensor:
        """Return the clipped loss, given the current log π of the batch's actions."""
        return ppo_loss(log_prob, batch["log_prob"], batch["advantage"], clip=self.clip)

    def loss(self, batch: TensorDict) -> Tensor:
        """Return :meth:`policy_loss`, plus the critic's loss and the entropy bonus."""
        policy, value = self._policy_and_value(batch)
        log_prob = policy.log_prob(batch)

        error = value_loss(value, batch["target"]) / self.critic.scale.std**2
        total = self.policy_loss(log_prob, batch) + self.value_weight * error
        if self.entropy_weight:
            total = total - self.entropy_weight * policy.entropy().mean()
        return total

    def _policy_and_value(self, batch: TensorDict) -> tuple[JointDistribution, Tensor]:
        """Compute only once what the actor and the critic share."""
        actor, critic = self.actor, self.critic
        if isinstance(critic, Critic) and critic.shares_encoder_of(actor):
            features = actor.features(batch)
            return actor.distribution(batch, features), critic.head(features, batch)
        policy, inputs = actor.read(batch)
        return policy, critic(batch, inputs=inputs)

    def _minibatches(self, batch: TensorDict) -> Iterator[TensorDict]:
        """Shuffle and split the batch for each epoch. Memory needs whole rows."""
        count = math.ceil(self.team.size * batch.numel() / self.minibatch_size)
        rows = batch.reshape(-1) if self.actor.memory is None else batch
        for epoch in range(self.epochs):
            if epoch and self._has_moved_enough(batch):
                return
            order = torch.randperm(len(rows), device=self.device)
            for chosen in order.tensor_split(min(count, len(rows))):
                yield rows.apply(
                    lambda x, chosen=chosen: x.index_select(0, chosen),
                    batch_size=[len(chosen), *rows.shape[1:]],
                )

    def _has_moved_enough(self, batch: TensorDict) -> bool:
        if self.target_kl is None:
            return False
        return bool(self.team.mean(self._measure(batch)["kl"]) > self.target_kl)

    @torch.no_grad()
    def _measure(self, batch: TensorDict) -> dict[str, Tensor]:
        """Return how random the policy is, how far it moved, and the critic's skill."""
        policy = self.actor.distribution(batch)
        log_prob = policy.log_prob(batch)
        log_ratio = log_prob - batch["log_prob"]
        missed = (batch["target"] - batch["value"]).var(correction=0)
        return {
            "entropy": policy.entropy().mean(),
            "kl": (log_ratio.expm1() - log_ratio).mean(),
            "policy_loss": self.policy_loss(log_prob, batch),
            "value_loss": value_loss(batch["value"], batch["target"]),
            "explained_variance": 1 - missed / batch["target"].var(correction=0),
        }


train_ppo = as_function(PPO)
