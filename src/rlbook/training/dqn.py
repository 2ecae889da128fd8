"""Deep Q-learning (Mnih et al., 2015), with double Q-learning and masks."""

from dataclasses import dataclass
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rlbook.actors import Actor
from rlbook.envs.base import Env, check_is_env
from rlbook.losses import double_q_value, q_loss
from rlbook.returns import td0
from rlbook.training import offpolicy
from rlbook.training.offpolicy import Extras, ReplaySettings
from rlbook.training.run import Run
from rlbook.training.start import check_actor, start


@dataclass(frozen=True)
class DQNSettings(ReplaySettings):
    """The settings of :func:`.train_dqn`, which takes each as a keyword argument."""

    batch_size: int = 256
    """Transitions in one gradient step."""
    tau: float = 0.2
    """The share of the way that the target network moves at each update."""
    steps_per_update: float = 64
    """Steps over all worlds for each gradient step."""
    explore_share: float = 0.2
    """The share of training over which ε falls from 1."""
    final_epsilon: float = 0.2
    """The chance of a random action from then on."""


def train_dqn(env: Env, actor: Actor, total_steps: int, **given: Any) -> Run:
    """Train an actor from ``make_actor(env, head="q")`` in place.

    It takes the :class:`.Options` of every trainer, and the
    fields of :class:`.DQNSettings`. A checkpoint includes the replay buffer.

    Example:
        >>> from rlbook.actors import make_actor
        >>> from rlbook.collect import evaluate
        >>> from rlbook.envs import GridWorld
        >>> env = GridWorld(num_envs=32, start_anywhere=True)
        >>> actor = make_actor(env, head="q", seed=0)
        >>> run = train_dqn(env, actor, 40_000, seed=0, gamma=0.9, progress=False)
        >>> round(evaluate(GridWorld(), actor, episodes=1).item(), 2)
        0.65
    """
    check_is_env(env)
    check_actor("DQN", actor, ["q"])
    run, options = start("DQN", actor, build, DQNSettings, given, env.generator)
    return offpolicy.train(run, options, env, total_steps, loss, explore)


def build(actor: Actor, settings: Any, seed: int) -> tuple[nn.Module, Extras]:
    """The actor is its own critic, so only its target network is new."""
    return nn.Identity(), Extras(network=actor._body)


def explore(run: Run, done: float) -> None:
    """Lower ε as training goes on."""
    left = max(0, 1 - done / max(run.settings.explore_share, 1e-9))
    final = run.settings.final_epsilon
    run.actor._output().epsilon.fill_(final + (1 - final) * left)


def loss(
    run: Run, batch: TensorDict, every_q: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Pull each action's value towards its reward plus the best value that follows."""
    body, after = run.actor._body, batch["next"]
    with torch.no_grad():
        seen = run.actor.inputs(after)
        choices, judge = body(seen)["logits"], run.extras.network(seen)["logits"]
        best = double_q_value(choices, judge, after.get("action_mask", None))
        target = td0(after["reward"], best, after["terminated"], run.settings.gamma)
    if every_q is None:
        every_q = body(run.actor.inputs(batch))["logits"]
    q = every_q.gather(1, batch["action"][:, None]).squeeze(1)
    return q_loss(q, target, batch.get("weight", None)) / run.extras.unit**2, q, target
