"""DDPG, TD3, SAC and REDQ: one learner, and the few settings that tell them apart."""

from dataclasses import dataclass
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rlbook.actors import Actor, QCritic
from rlbook.envs.base import Env, check_is_env
from rlbook.losses import q_loss, sac_loss, temperature_loss
from rlbook.returns import td0
from rlbook.training import offpolicy
from rlbook.training.offpolicy import Extras, ReplaySettings
from rlbook.training.run import Run
from rlbook.training.start import check_actor, start

ALGORITHMS: dict[str, tuple[str, dict[str, float]]] = {
    "DDPG": ("deterministic", {"critics": 1}),
    "TD3": ("deterministic", {"critics": 2, "target_noise": 0.2, "actor_every": 2}),
    "SAC": ("probabilistic", {"critics": 2}),
    "REDQ": ("probabilistic", {"critics": 10, "steps_per_update": 8, "actor_every": 2}),
}


@dataclass(frozen=True)
class ContinuousSettings(ReplaySettings):
    """The settings of DDPG, TD3, SAC and REDQ, each of which changes a few defaults."""

    learning_rate: float = 5e-3
    """Adam's step size. Over the second half of training, it falls to 0."""
    gamma: float = 0.98
    """The discount."""
    critics: int = 2
    """How many critics to train. A target takes the lower of two of them."""
    actor_every: int = 1
    """The actor learns at every so many of the critics' updates."""
    noise: float = 0.2
    """A deterministic actor's noise, as a share of half the action's range."""
    target_noise: float = 0.0
    """The noise on its action in a target, likewise, cut off at 2.5 times this."""
    temperature: float = 0.01
    """SAC's first pay for a nat of entropy, in tens of typical rewards."""


def propose(run: Run, body: Any, seen: Any) -> tuple[Tensor, Tensor]:
    """Return an action that gradients flow through, and its log-probability."""
    (head,) = run.actor.heads
    parameters = body(seen)
    if run.actor.head == "deterministic":
        return parameters["loc"], parameters["loc"].new_zeros(len(parameters["loc"]))
    policy = head(parameters, None)
    raw = policy.base.rsample()
    return policy.squash(raw), policy.raw_log_prob(raw).reshape(len(raw), -1).sum(1)


@torch.no_grad()
def next_value(run: Run, after: TensorDict) -> Tensor:
    """Return what the target critics think of the actor's next action."""
    extras, seen = run.extras, run.actor.inputs(after)
    is_soft = run.actor.head == "probabilistic"
    actor = run.actor._body if is_soft else extras.actor  # DDPG and TD3 let it lag.
    action, log_prob = propose(run, actor, seen)
    if size := run.settings.target_noise:  # TD3: a sharp peak is not to be trusted.
        (head,) = run.actor.heads
        noise = size * torch.randn_like(action).clamp(-2.5, 2.5)
        action = action + noise * (head.high - head.low) / 2
        action = action.clamp(head.low, head.high)
    q = extras.critic(seen, action)  # [critics, batch]
    if len(q) > 2:  # REDQ: any two of many.
        q = q[torch.randperm(len(q), device=q.device)[:2]]
    value = q.amin(0)  # TD3, SAC and REDQ: the lower opinion.
    return value - temperature(run) * log_prob if is_soft else value  # SAC and REDQ.


def actor_loss(run: Run, seen: Any) -> Tensor:
    """Move the actor's actions uphill on the critics."""
    action, log_prob = propose(run, run.actor._body, seen)
    q, unit = run.critic(seen, action, frozen=True), run.extras.unit
    if run.actor.head == "deterministic":  # DDPG and TD3.
        return -q[0].mean() / unit
    q = q.mean(0) if len(q) > 2 else q.amin(0)  # REDQ, or SAC.
    # The usual -1 for each entry, once its range is stretched to run from -1 to 1.
    wanted = (run.critic.radius.log() - 1).sum()
    tuning = temperature_loss(run.extras.log_temperature, log_prob, wanted)
    return sac_loss(q, log_prob, temperature(run)) / unit + tuning


def temperature(run: Run) -> Tensor:
    """Return what a nat of entropy is worth, in the reward's units."""
    return run.extras.unit * run.extras.log_temperature.detach().exp()


def loss(run: Run, batch: TensorDict) -> tuple[Tensor, Tensor, Tensor]:
    """Return the critics' loss, plus the actor's when its turn has come."""
    after, seen = batch["next"], run.actor.inputs(batch)
    later = next_value(run, after)
    target = td0(after["reward"], later, after["terminated"], run.settings.gamma)
    q = run.critic(seen, batch["action"])
    total = q_loss(q, target, batch.get("weight", None)) / run.extras.unit**2
    if run.updates % run.settings.actor_every == 0:  # TD3 and REDQ: critics first.
        total = total + actor_loss(run, seen)
    return total, q, target


def build(actor: Actor, settings: Any, seed: int) -> tuple[nn.Module, Extras]:
    """Make the critics, their targets, and a target actor or a temperature."""
    critic = QCritic(actor, settings.critics, seed=seed)
    if actor.head == "deterministic":
        return critic, Extras(critic=critic, actor=actor._body)
    extras, first = Extras(critic=critic), max(settings.temperature, 1e-12)
    extras.log_temperature = nn.Parameter(torch.tensor(first, device="cpu").log())
    return critic, extras


def _explore(run: Run, done: float) -> None:
    if run.actor.head == "deterministic":
        run.actor._output().noise.fill_(max(run.settings.noise, 1e-6))


def _train(name: str, env: Env, actor: Actor, total_steps: int, **given: Any) -> Run:
    head, defaults = ALGORITHMS[name]
    check_is_env(env)
    check_actor(name, actor, [head], needs="Box")
    kind, dice = ContinuousSettings, env.generator
    run, options = start(name, actor, build, kind, given, dice, defaults=defaults)
    return offpolicy.train(run, options, env, total_steps, loss, _explore)


def train_ddpg(env: Env, actor: Actor, total_steps: int, **given: Any) -> Run:
    """Train ``make_actor(env, head="deterministic")`` by DDPG (Lillicrap et al., 2016).

    It has one critic. The arguments are as for :func:`train_sac`.
    """
    return _train("DDPG", env, actor, total_steps, **given)


def train_td3(env: Env, actor: Actor, total_steps: int, **given: Any) -> Run:
    """Train ``make_actor(env, head="deterministic")`` by TD3 (Fujimoto et al., 2018).

    It is DDPG with ``critics=2``, ``target_noise=0.2`` and ``actor_every=2``.
    """
    return _train("TD3", env, actor, total_steps, **given)


def train_sac(env: Env, actor: Actor, total_steps: int, **given: Any) -> Run:
    """Train ``make_actor(env)`` in place by soft actor-critic (Haarnoja et al., 2018).

    The action space must be one bounded Box, and the actor must have no memory. It
    takes the :class:`.Options` of every trainer, and the fields
    of :class:`.ContinuousSettings`. A checkpoint includes the replay buffer.

    Example:
        >>> from rlbook.actors import make_actor
        >>> from rlbook.envs import Pendulum
        >>> env = Pendulum(num_envs=16, seed=0)
        >>> train_sac(env, make_actor(env), 2048, seed=0, progress=False).buffer
        ReplayBuffer(2,048 of 100,000)
    """
    return _train("SAC", env, actor, total_steps, **given)


def train_redq(env: Env, actor: Actor, total_steps: int, **given: Any) -> Run:
    """Train ``make_actor(env)`` by REDQ (Chen et al., 2021).

    It is SAC with ``critics=10``, ``steps_per_update=8`` and ``actor_every=2``. The
    paper makes 20 updates for each step, which is ``steps_per_update=0.05``.
    """
    return _train("REDQ", env, actor, total_steps, **given)
