"""Proximal policy optimisation (Schulman et al., 2017)."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rlbook.actors import Actor, Critic
from rlbook.collect import Collector
from rlbook.core.checks import as_count
from rlbook.core.team import ALONE, Team
from rlbook.envs.base import Env, check_is_env
from rlbook.losses import ppo_loss, standardize, value_loss
from rlbook.returns import gae
from rlbook.training.progress import Progress
from rlbook.training.run import Run
from rlbook.training.settings import Settings
from rlbook.training.start import check_actor, start

MIN_STEPS = 8  # In each world and batch: fewer would leave GAE nothing to sum.

Loss = Callable[[Run, TensorDict], Tensor]


@dataclass(frozen=True)
class PPOSettings(Settings):
    """The settings of :func:`.train_ppo`, which takes each as a keyword argument."""

    batch_size: int = 2048
    """Steps collected between updates, over all worlds, and at least 8 in each."""
    minibatch_size: int = 512
    """Steps in one gradient step. With memory, these are whole rows of the batch."""
    epochs: int = 4
    """Passes over each batch."""
    learning_rate: float = 3e-3
    """Adam's step size at the start. It falls in a line to 0 at ``total_steps``."""
    gamma: float = 0.99
    """The discount."""
    lmbda: float = 0.95
    """GAE's λ. 0 trusts the critic, and 1 trusts the rewards that followed."""
    clip: float = 0.2
    """How far an action's probability ratio may leave 1 and still earn a gradient."""
    entropy_weight: float = 0.01
    """The bonus for staying random."""
    value_weight: float = 0.5
    """The weight of the critic's loss, which is in units of the targets' variance."""
    max_grad_norm: float = 1.0
    """Longer gradients are scaled down to this length."""


def train_ppo(
    env: Env, actor: Actor, total_steps: int, *, distributed: bool = False, **given: Any
) -> Run:
    """Train ``actor`` in place, with any mix of memory, masks and composite actions.

    If you interrupt it, the actor keeps what it has learned.

    Args:
        env: Where to learn. It is reseeded and reset.
        actor: What to train.
        total_steps: Steps over all worlds, counting those before a ``resume``.
        distributed: Share the work among the processes that ``torchrun`` started, each
            with as many worlds. Steps and batch sizes count over all of them. They
            take rank 0's weights, seed, settings and checkpoint, and only rank 0
            saves. Any number of processes can resume the run, with new episodes.
        **given: The :class:`.Options` of every trainer: ``seed``, ``progress``,
            ``checkpoint`` (a file to save to), ``resume`` (a run or file to go on
            from), ``pause_at`` and ``compile``. Also the :class:`.PPOSettings`:
            ``batch_size=2048``, ``minibatch_size=512``, ``epochs=4``,
            ``learning_rate=3e-3``, ``gamma=0.99``, ``lmbda=0.95``, ``clip=0.2``,
            ``entropy_weight=0.01``, ``value_weight=0.5`` and ``max_grad_norm=1``.

    Example:
        >>> from rlbook.actors import make_actor
        >>> from rlbook.collect import evaluate
        >>> from rlbook.envs import GridWorld
        >>> env = GridWorld(num_envs=64)
        >>> actor = make_actor(env, seed=0)
        >>> run = train_ppo(env, actor, total_steps=30_000, seed=0, progress=False)
        >>> round(evaluate(env, actor, episodes=1).item(), 2)  # The shortest way.
        0.65
    """
    check_is_env(env)
    check_actor("PPO", actor, ["probabilistic"], memory=True)
    total_steps = as_count("total_steps", total_steps)
    collector = Collector(env, actor)
    team = Team.join(env.device) if distributed else ALONE
    team.check_same(num_envs=env.num_envs, total_steps=total_steps)
    run, options = start("PPO", actor, _build, PPOSettings, given, env.generator, team)
    objective, worlds = options.compiled(loss), team.size * env.num_envs
    length = max(MIN_STEPS, run.settings.batch_size // worlds)

    with Progress(run, collector, total_steps, options) as log:
        while run.steps < log.stop:
            left = total_steps - run.steps
            for group in run.optimizer.param_groups:
                group["lr"] = run.settings.learning_rate * left / total_steps
            with log.batch():
                data = collector.collect(min(length, math.ceil(left / worlds)))
                measures = learn(run, data, objective)
            log.record(team.size * data.numel(), measures)
    return run


def learn(run: Run, data: TensorDict, loss: Loss) -> dict[str, float]:
    """Improve the actor and the critic from one batch, and report how it went."""
    normalizer = run.actor.normalizer
    if normalizer.needs_data:
        # The first batch was played on unscaled inputs. Scale them, and judge the
        # actions as the actor now would, so that the ratio still starts at 1.
        normalizer.update(data["observation"], run._team)
        with torch.no_grad():
            data["log_prob"] = run.actor.log_prob(data)
    batch = estimate(run, data)
    for minibatch in minibatches(run, batch):
        descend(run, loss(run, minibatch))
    measures = measure(run, batch)
    # Only now, because new statistics change the policy that the ratio compares with.
    normalizer.update(data["observation"], run._team)
    return measures


@torch.no_grad()
def estimate(run: Run, data: TensorDict) -> TensorDict:
    """Return the batch with an ``advantage`` and a ``target`` for every step."""
    value, next_value = run.critic(data), run.critic.next_value(data)
    reward, terminated, done = (
        data["next", k] for k in ("reward", "terminated", "done")
    )
    gamma, lmbda = run.settings.gamma, run.settings.lmbda
    advantage = gae(reward, value, next_value, terminated, done, gamma, lmbda)
    target, team = value + advantage, run._team
    run.critic.scale.update(target, team)
    advantage = standardize(team.stack(advantage))[team.rank]
    estimates = {"value": value, "target": target, "advantage": advantage}
    return data.exclude("next").update(estimates)


def minibatches(run: Run, batch: TensorDict) -> Iterator[TensorDict]:
    """Shuffle and split the batch, ``epochs`` times. Memory needs its rows whole."""
    count = math.ceil(run._team.size * batch.numel() / run.settings.minibatch_size)
    if run.actor.memory is None:
        batch = batch.reshape(-1)
    for _ in range(run.settings.epochs):
        order = torch.randperm(len(batch), device=batch["target"].device)
        for rows in order.tensor_split(min(count, len(batch))):
            yield batch.apply(
                lambda x, rows=rows: x.index_select(0, rows),
                batch_size=[len(rows), *batch.shape[1:]],
            )


def loss(run: Run, batch: TensorDict) -> Tensor:
    """Return the actor's loss plus the critic's."""
    actor, critic, settings = run.actor, run.critic, run.settings
    features = actor.features(batch)
    policy = actor.distribution(batch, features)
    log_prob, value = policy.log_prob(batch), critic(batch, features)

    old, advantage = batch["log_prob"], batch["advantage"]
    total = ppo_loss(log_prob, old, advantage, clip=settings.clip)
    error = value_loss(value, batch["target"]) / critic.scale.std**2
    total = total + settings.value_weight * error
    if settings.entropy_weight:
        total = total - settings.entropy_weight * policy.entropy().mean()
    return total


def descend(run: Run, total: Tensor) -> None:
    """Take one gradient step on a loss."""
    run.optimizer.zero_grad()
    total.backward()
    weights = run.optimizer.param_groups[0]["params"]
    run._team.average_gradients(weights)
    torch.nn.utils.clip_grad_norm_(
        weights, run.settings.max_grad_norm, error_if_nonfinite=True, foreach=True
    )
    run.optimizer.step()
    run.updates += 1


@torch.no_grad()
def measure(run: Run, batch: TensorDict) -> dict[str, float]:
    """Return how random the policy is, how far it moved, and the critic's skill."""
    policy = run.actor.distribution(batch)
    log_ratio = policy.log_prob(batch) - batch["log_prob"]
    missed = (batch["target"] - batch["value"]).var(correction=0)
    measures = {
        "entropy": policy.entropy().mean(),
        "kl": (log_ratio.expm1() - log_ratio).mean(),
        "explained_variance": 1 - missed / batch["target"].var(correction=0),
    }
    return {name: float(run._team.mean(x)) for name, x in measures.items()}


def _build(actor: Actor, settings: PPOSettings, seed: int) -> tuple[Critic, nn.Module]:
    return Critic(actor, seed=seed), nn.Module()
