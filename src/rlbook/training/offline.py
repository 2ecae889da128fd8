"""Learning from a fixed dataset: behaviour cloning, CQL and IQL."""

from dataclasses import dataclass
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rlbook.actors import Actor, Critic, QCritic
from rlbook.core.checks import as_count
from rlbook.core.spaces import map_leaves
from rlbook.losses import awr_loss, bc_loss, cql_loss, expectile_loss, q_loss
from rlbook.replay import ReplayBuffer
from rlbook.returns import td0
from rlbook.training import continuous, dqn
from rlbook.training.offpolicy import (
    UNIT_STEPS,
    Extras,
    Loss,
    UpdateSettings,
    learn,
    set_unit,
)
from rlbook.training.progress import Progress
from rlbook.training.run import Run
from rlbook.training.start import check_actor, start

ROUND = 50  # Updates for each point of the curves.
SURVEY = 10_000  # Transitions that set the input statistics and the scale of values.
PROPOSALS = 4  # Of each kind, where continuous CQL looks for overrated actions.


@dataclass(frozen=True)
class CQLSettings(UpdateSettings):
    """The settings of :func:`.train_cql`, which takes each as a keyword argument."""

    conservatism: float = 0.1
    """The weight of the penalty. At 0, this is plain DQN or SAC on fixed data."""
    critics: int = 2
    """This, ``actor_every``, ``target_noise`` and ``temperature`` are for a Box."""
    actor_every: int = 1
    target_noise: float = 0.0
    temperature: float = 0.01


@dataclass(frozen=True)
class IQLSettings(UpdateSettings):
    """The settings of :func:`.train_iql`, which takes each as a keyword argument."""

    expectile: float = 0.9
    """How far the value leans from the data's mean action, 0.5, to its best, 1."""
    sharpness: float = 30.0
    """How strongly cloning favours advantage, counted in tens of typical rewards."""


def cloning(run: Run, batch: TensorDict) -> tuple[Tensor, Tensor, Tensor]:
    """Make the data's actions likely. There is no critic to report on."""
    log_prob = run.actor.log_prob(batch)
    nothing = torch.full_like(log_prob, torch.nan)
    return bc_loss(log_prob), nothing, nothing


def conservative(run: Run, batch: TensorDict) -> tuple[Tensor, Tensor, Tensor]:
    """Return DQN's or SAC's loss, plus a penalty on actions that the data lacks."""
    # Counted in typical rewards, a gap between two actions is about 1.
    typical = run.extras.unit / UNIT_STEPS
    if run.actor.head == "q":
        every_q = run.actor._body(run.actor.inputs(batch))["logits"]
        total, q, target = dqn.loss(run, batch, every_q)
        every_q = every_q / typical
        if "action_mask" in batch:
            every_q = every_q.masked_fill(~batch["action_mask"], -torch.inf)
    else:
        total, q, target = continuous.loss(run, batch)
        every_q = _sampled_q(run, batch, typical)
    penalty = cql_loss(every_q, q / typical) / UNIT_STEPS**2
    return total + run.settings.conservatism * penalty, q, target


def _sampled_q(run: Run, batch: TensorDict, typical: Tensor) -> Tensor:
    """Return Q less the log-density, at uniform actions and at the actor's own."""
    (head,), radius = run.actor.heads, run.critic.radius
    seen = map_leaves(
        lambda _, x: torch.cat([x] * PROPOSALS),
        run.actor.observation_space,
        run.actor.inputs(batch),
    )
    with torch.no_grad():
        own, log_prob = continuous.propose(run, run.actor._body, seen)
        uniform = torch.lerp(head.low, head.high, torch.rand_like(own))
    proposals = [(own, log_prob), (uniform, -(2 * radius).log().sum())]
    q = [run.critic(seen, action) / typical - density for action, density in proposals]
    return torch.cat(q, dim=1).unflatten(1, (-1, len(batch))).mT


def implicit(run: Run, batch: TensorDict) -> tuple[Tensor, Tensor, Tensor]:
    """Return IQL's three losses. None asks about an action that the data lacks."""
    extras, settings, after = run.extras, run.settings, batch["next"]
    seen, unit = run.actor.inputs(batch), run.extras.unit
    with torch.no_grad():
        judged = extras.critic(seen, batch["action"]).amin(0)
        later = unit * extras.value(after)
        target = td0(after["reward"], later, after["terminated"], settings.gamma)
    value, q = unit * extras.value(batch), run.critic(seen, batch["action"])
    errors = expectile_loss(value, judged, settings.expectile)
    errors = errors + q_loss(q, target)
    advantage = (judged - value) / unit
    copying = awr_loss(run.actor.log_prob(batch), advantage, settings.sharpness)
    return errors / unit**2 + copying, q, target


def _build_iql(actor: Actor, settings: Any, seed: int) -> tuple[nn.Module, Extras]:
    extras = Extras(critic=(critic := QCritic(actor, 2, seed=seed)))
    extras.value = Critic(actor, seed=seed + 1)
    return critic, extras


def _train(
    algorithm: str,
    parts: tuple[Any, Any, Loss],
    buffer: ReplayBuffer,
    actor: Actor,
    updates: int,
    **given: Any,
) -> Run:
    if not isinstance(buffer, ReplayBuffer):
        raise TypeError(f"{algorithm} learns from a ReplayBuffer; got {buffer!r}.")
    if buffer.prioritized:
        raise ValueError(f"{algorithm} samples uniformly, so drop prioritized=True.")
    build, kind, loss = parts
    updates, device = as_count("updates", updates), next(actor.buffers()).device
    run, options = start(algorithm, actor, build, kind, given)
    loss = options.compiled(loss)
    with Progress(run, None, updates, options) as log:
        while run.steps < log.stop:
            count = min(ROUND, updates - run.steps)
            with log.batch():
                data = buffer._reseeded(int(torch.randint(2**31, (), device="cpu")))
                if not run.steps:
                    survey = data.sample(SURVEY).to(device)
                    _check_data(actor, survey)
                    actor.normalizer.update(survey["observation"])
                    set_unit(
                        run,
                        survey.get(("next", "reward"), torch.zeros(1, device=device)),
                    )
                measures = learn(run, data, loss, count, run.steps / updates)
            log.record(count, measures)
    return run


def _check_data(actor: Actor, data: TensorDict) -> None:
    actor.inputs(data)
    for head in actor.heads:
        if (shape := data[head.key].shape[1:]) != head.leaf.shape:
            raise ValueError(
                f"The data's {head.name} has shape {list(shape)}, and the actor was "
                f"made for {head.leaf}."
            )


def train_bc(buffer: ReplayBuffer, actor: Actor, updates: int, **given: Any) -> Run:
    """Train ``make_actor(env)`` in place to copy the actions in ``buffer``.

    ``updates`` counts gradient steps, and so does ``run.steps``. It takes the
    :class:`.Options` of every trainer, ``batch_size`` and
    ``learning_rate``. A checkpoint leaves the data out, and the buffer is not changed.
    """
    check_actor("Cloning", actor, ["probabilistic"])
    parts = (lambda *_: (nn.Identity(), Extras())), UpdateSettings, cloning
    return _train("Cloning", parts, buffer, actor, updates, **given)


def train_cql(buffer: ReplayBuffer, actor: Actor, updates: int, **given: Any) -> Run:
    """Train by conservative Q-learning (Kumar et al., 2020).

    The actor is ``make_actor(env, head="q")`` for a Discrete action, and
    ``make_actor(env)`` for a bounded Box. It takes what :func:`train_bc` does, and
    the fields of :class:`.CQLSettings`.
    """
    is_discrete = getattr(actor, "head", None) == "q"
    check_actor(
        "CQL", actor, ["probabilistic", "q"], needs="" if is_discrete else "Box"
    )
    parts = (dqn if is_discrete else continuous).build, CQLSettings, conservative
    return _train("CQL", parts, buffer, actor, updates, **given)


def train_iql(buffer: ReplayBuffer, actor: Actor, updates: int, **given: Any) -> Run:
    """Train ``make_actor(env)`` by implicit Q-learning (Kostrikov et al., 2022).

    The action is one Discrete or one bounded Box. It takes what :func:`train_bc` does,
    and the fields of :class:`.IQLSettings`.
    """
    check_actor("IQL", actor, ["probabilistic"], needs="Box or Discrete")
    return _train(
        "IQL", (_build_iql, IQLSettings, implicit), buffer, actor, updates, **given
    )
