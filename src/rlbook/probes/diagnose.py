"""Running a training function through the probes."""

import inspect
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor

from rlbook.actors import Actor, Critic, QCritic
from rlbook.collect import Policy, rollout
from rlbook.core.checks import check_choice
from rlbook.core.random import seeded
from rlbook.probes.envs import GAMMA, PROBES, Finding, Probe
from rlbook.training import Run

NUM_ENVS = 64
TEST_STEPS = 12


@dataclass(frozen=True, repr=False)
class Report:
    """What :func:`diagnose` found. Print it to read it.

    Attributes:
        seen: What each probe measured, by its name, or why it could not.
        faults: What is likely broken, for each probe that failed. Mend the first one
            first, since each probe relies on those before it.
        passed: The probes that measured something, and found it right.
        errors: What was raised in each probe that crashed. Raise it to see where.
    """

    seen: dict[str, str]
    faults: dict[str, str]
    passed: list[str]
    errors: dict[str, Exception]

    def __repr__(self) -> str:
        verdicts = dict.fromkeys(self.passed, "ok")
        verdicts |= dict.fromkeys(self.faults, "FAILED")
        lines = [
            f"{name:12}{verdicts.get(name, 'not run'):9}{result}"
            for name, result in self.seen.items()
        ]
        first = next(iter(self.faults.values()), None)
        advice = f"Look here first: {first}" if first else "No probe found a fault."
        return "\n".join([*lines, "", textwrap.fill(advice, 88)])


def diagnose(
    train: Callable[[Any, float], Any],
    *,
    continuous: bool = False,
    skip: Iterable[str] | str = (),
    seed: int = 0,
) -> Report:
    """Train an agent in each probe, and say what is likely broken.

    ==============  ==================================================================
    ``value``       One step pays -1 or 1. The critic must learn which, and no more.
    ``discount``    The second of two steps pays 1. The first must be worth ``gamma``.
    ``choice``      One step shows one of 16 cards, and pays for the right answer.
    ``truncation``  A time limit cuts an endless reward short. Its value must not drop.
    ``mask``        The best action is sometimes illegal. It must not be used then.
    ``composite``   A Dict of a Discrete and a Box. Each part must learn.
    ``memory``      The third step pays for naming a coin that only the first shows.
    ==============  ==================================================================

    These episodes are short, so an n-step target seldom bootstraps in them. Give a
    learner from replay ``n_step=1`` to test that part of it.

    Args:
        train: Called as ``train(env, gamma)``. The :class:`~rlbook.envs.Env` has 64
            envs, a flat Box of observations whose length varies, and a Discrete
            action except in ``composite``. The function makes a new agent, with a
            memory if ``env.needs_memory``, and trains it: 20,000 steps of PPO are
            enough. It returns a ``Run``, a pair ``(policy, critic)``, or a policy
            alone. Both are given a TensorDict of steps, so wrap a plain network as
            ``lambda data: network(data["observation"])``. A policy gives actions, and a
            critic gives values.
        continuous: Make the action a Box from -1 to 1, in place of a Discrete. That
            leaves out ``mask`` and ``composite``.
        skip: Probes for what the method does not claim to do.
        seed: Seeds the envs, and PyTorch's generator during each call.

    Example:
        >>> from rlbook.actors import make_actor
        >>> from rlbook.training import train_dqn
        >>> def train(env, gamma):
        ...     actor = make_actor(env, head="q")
        ...     options = {"gamma": gamma, "n_step": 1, "progress": False}
        ...     return train_dqn(env, actor, 8000, **options)
        >>> diagnose(train, skip=["composite", "memory"]).passed
        ['value', 'discount', 'choice', 'truncation', 'mask']

        In plain PyTorch, a critic that learns only the next reward:

        >>> import torch
        >>> from rlbook.collect import rollout
        >>> def short_sighted(env, gamma):
        ...     data = rollout(env, steps=20).reshape(-1)
        ...     critic = torch.nn.Linear(env.observation_space.shape[0], 1)
        ...     optimizer = torch.optim.SGD(critic.parameters(), lr=0.3)
        ...     for _ in range(100):
        ...         value = critic(data["observation"])[:, 0]
        ...         (value - data["next", "reward"]).square().mean().backward()
        ...         optimizer.step()
        ...         optimizer.zero_grad()
        ...     policy = lambda data: torch.zeros(len(data), dtype=torch.long)
        ...     return policy, lambda data: critic(data["observation"])
        >>> report = diagnose(short_sighted)
        >>> report.passed, next(iter(report.faults))
        (['value'], 'discount')
    """
    skip = [
        name.strip().lower() for name in ([skip] if isinstance(skip, str) else skip)
    ]
    for name in skip:
        check_choice("probe", name, PROBES)
    try:
        inspect.signature(train).bind("env", "gamma")
    except TypeError as error:
        raise TypeError(
            f"diagnose calls train(env, gamma), which does not fit: {error}. Wrap your "
            "trainer in a function that makes the actor, trains it and returns it."
        ) from None

    report = Report({}, {}, [], {})
    for name, kind in PROBES.items():
        if name in skip or (continuous and not kind.has_continuous_form):
            continue
        env = kind(NUM_ENVS, continuous=continuous, seed=seed)
        try:
            with seeded(seed, env.device):
                findings = _examine(env, train(env, GAMMA))
        except Exception as error:  # A crash in one probe is a finding like any other.
            report.errors[name] = error
            fault = f"{error!r}. For the traceback, raise report.errors[{name!r}]."
            findings = [Finding(f"raised {type(error).__name__}", fault)]
        report.seen[name] = (
            "; ".join(f.result for f in findings) or "there is no critic"
        )
        if faults := [finding.fault for finding in findings if finding.fault]:
            report.faults[name] = faults[0]
        elif findings:
            report.passed.append(name)
    return report


@torch.no_grad()
def _examine(env: Probe, trained: Any) -> list[Finding]:
    policy, critic = _parts(trained)
    data = rollout(env, policy, TEST_STEPS, greedy=True).reshape(-1)
    if critic is not None:
        # A reader's critic often ends in an axis of 1.
        data["value"] = critic(data).reshape(data.shape)
    return list(env.judge(data))


def _parts(trained: Any) -> tuple[Policy, Callable[[TensorDict], Tensor] | None]:
    """Return the policy and the critic, from any of the things that ``train`` gives."""
    if isinstance(trained, Run) and isinstance(actor := trained.actor, Actor):
        judges = actor.head == "q" or isinstance(trained.critic, Critic | QCritic)
        return actor, partial(_value, actor, trained.critic) if judges else None
    policy, critic = trained if isinstance(trained, tuple) else (trained, None)
    if not callable(policy):
        raise TypeError(
            f"train must return a Run with an Actor, (policy, critic) or a policy; got "
            f"{trained!r}."
        )
    return policy, critic


def _value(actor: Actor, critic: object, data: TensorDict) -> Tensor:
    """Return what a run's critic expects, if the greedy actions in ``data`` follow."""
    if isinstance(critic, Critic):
        return critic(data)
    if isinstance(critic, QCritic):
        return critic(actor.critic_inputs(data), data["action"]).mean(0)
    return actor.distribution(data)["action"].values.amax(-1)
