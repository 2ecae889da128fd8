"""Checking a file against the actor and the transforms that it was made from."""

import math
from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from rlbook.actors import Actor
from rlbook.collect import rollout
from rlbook.core.device import CPU
from rlbook.core.random import seeded
from rlbook.core.spaces import Nested, dotted, flatten
from rlbook.envs import Env
from rlbook.export.forms import Arrays, Runner
from rlbook.export.step import state_name, to_raw
from rlbook.transforms import Transform, TransformedEnv

STEPS = 200
BATCH_SIZES = (1, 7)
END_RATE = 0.05  # The probability that an episode ends at each step.
INDEX = "playback_index"
TIE = 1e-5  # Between logits this close, rounding may choose either way.
PERTURBATION = 16 * torch.finfo(torch.float32).eps  # A long sum is rounded many times.


class Playback(Env):
    """Shows an env's real observations in any order, and keeps the actions it is sent.

    Unlike the env, it comes in any batch size, and its episodes are sure to end.
    """

    def __init__(self, env: Env, pool: TensorDict, num_envs: int) -> None:
        super().__init__(num_envs, seed=num_envs, device="cpu")
        self.observation_space = env.observation_space
        self.action_space = env.action_space
        self.pool = pool
        self.actions: list[Nested] = []

    def _reset(self, rows: Tensor | None) -> TensorDict:
        index = torch.randint(len(self.pool), [self.num_envs], generator=self.generator)
        return self.pool[index].set(INDEX, index)

    def _step(self, data: TensorDict) -> TensorDict:
        self.actions.append(data["action"])
        outcome = self._reset(None)
        reward, *ends = torch.rand(3, self.num_envs, generator=self.generator)
        outcome["terminated"], outcome["truncated"] = (x < END_RATE / 2 for x in ends)
        return outcome.set("reward", reward - 0.5)


class Record(NamedTuple):
    """What the real transforms and the greedy actor did in a :class:`Playback`."""

    env: Playback
    transforms: Sequence[Transform]
    inputs: dict[str, Tensor]  # What a file would be given, as [batch, time, ...].
    data: TensorDict


def record(env: Env, transforms: Sequence[Transform], actor: Actor) -> list[Record]:
    """Play ``env`` at random to see its observations, then record each batch size."""
    data = rollout(env, steps=math.ceil(STEPS / env.num_envs))
    pool = data.select("observation", "action_mask", strict=False).reshape(-1).cpu()
    raw = to_raw(env.observation_space, pool["observation"], "observation")
    if "action_mask" in pool and not env.mask_is_observed:
        raw |= dotted(pool["action_mask"], "action_mask")
    records = []
    for count in BATCH_SIZES:
        playback = Playback(env, pool, count)
        data = rollout(TransformedEnv(playback, *transforms), actor, STEPS, greedy=True)
        inputs = {name: x[data[INDEX]] for name, x in raw.items()}
        records.append(Record(playback, transforms, inputs, data.exclude(INDEX)))
    return records


@torch.no_grad()
def find_difference(
    run: Runner,
    blank: Arrays,
    actor: Actor,
    played: Record,
    tolerance: float,
) -> str | None:
    """Replay a record through a file, and describe the first way in which it differs.

    Args:
        run: Runs the file for one step.
        blank: Zeros for each of its inputs.
        actor: What it should equal.
        played: What the actor did.
        tolerance: The error allowed beyond rounding, as for ``export_policy``.
    """
    env, inputs, outputs = played.env, dict(blank), []
    given = played.inputs | {"is_init": played.data["is_init"]}
    for t, now in enumerate(played.data.unbind(1)):
        inputs |= {name: x[:, t].numpy() for name, x in given.items() if name in blank}
        outputs.append(run(inputs))
        # The file goes on from the actor's action and memory, so no error piles up.
        taken = flatten(now["action"], ("action",))
        taken |= flatten(now["next"].select("memory", strict=False))
        after = outputs[-1] | {
            f"next.{state_name(k)}": x.numpy() for k, x in taken.items()
        }
        inputs = {name: after.get(f"next.{name}", x) for name, x in inputs.items()}
    found = {
        n: torch.tensor(np.concatenate([o[n] for o in outputs])) for n in outputs[0]
    }

    data: TensorDict = torch.cat(played.data.unbind(1))
    policy = actor.distribution(data)
    root = "greedy.action" if "log_prob" in found else "action"
    sent = [to_raw(env.action_space, x, root) | _floats(x, root) for x in env.actions]
    wanted = {name: torch.cat([step[name] for step in sent]) for name in sent[0]}
    if "memory" in data:
        wanted["next.memory"] = data["next", "memory"]
    plain, margin = _act(actor, played, data, root, 0)
    perturbed, margin_after = _act(actor, played, data, root, PERTURBATION)
    is_clear = (margin > TIE + (margin - margin_after).abs().max()).all(-1)
    for name, value in wanted.items():
        # A transform can turn a choice into a float, which a tie then moves too.
        is_smooth = value.is_floating_point() and env.action_space == actor.action_space
        rows = is_clear | is_smooth | (name == "next.memory")
        error = (found[name].double() - value.double()).abs()[rows]
        allowed = 0.0
        if value.is_floating_point() and rows.any():
            allowed = tolerance * max(value.abs().max().item(), 1)
            allowed += (perturbed[name] - plain[name])[rows].abs().max().item()
            allowed += 0 if found[name].is_floating_point() else 0.5
        if not (error <= allowed).all():
            return f"{name} is off by up to {error.max():.2g}"
    if "log_prob" in found:
        # Two samplers of one distribution have the same mean log-probability.
        gap = found["log_prob"] - policy.log_prob(policy.sample())
        if not (
            gap.sum().abs() <= 6 * gap.norm() + 1e-4 * len(gap) and gap.min() > -1e8
        ):
            return "its samples do not follow the actor's distribution"
    return None


def _act(
    actor: Actor, played: Record, data: TensorDict, root: str, perturbation: float
) -> tuple[dict[str, Tensor], Tensor]:
    """Act again, with each weight and observation off by a relative ``perturbation``.

    Rounding is as if the numbers had been slightly different, so how far this moves an
    output is how far two right programs may differ. Returns the outputs that are
    floats, and how far each discrete choice leads the next best.
    """
    (actor, transforms), data = deepcopy((actor, played.transforms)), data.clone()
    observed = flatten(data["observation"]).values()
    with seeded(0, CPU):
        for weight in filter(torch.is_floating_point, actor.parameters()):
            weight *= 1 + perturbation * torch.randn_like(weight)
        for x in filter(torch.is_floating_point, observed):
            # Whole numbers are exact, and a normaliser magnifies a constant's noise.
            is_inexact = (x % 1 != 0) & (x != x[0]).any(0)
            x *= 1 + perturbation * torch.randn_like(x) * is_inexact
        heads = actor.distribution(data).dists.values()
        action = actor(data, greedy=True)["action"]
        for transform in reversed(transforms):
            action = transform.act(action)
    margins = [torch.ones(len(data), 1)]
    for head in heads:
        scores = getattr(head, "values", getattr(head, "logits", margins[0]))
        if scores.shape[-1] > 1:
            best, second = scores.topk(2).values.reshape(len(data), -1, 2).unbind(-1)
            margins.append(((best - second) / best.abs().clamp(min=1)).clamp(max=1))
    return _floats(action, root) | _floats(data["next"], "next"), torch.cat(margins, -1)


def _floats(value: Nested, root: str) -> dict[str, Tensor]:
    """Return the leaves that are floats, as they are before an integer Box rounds."""
    return {n: x for n, x in dotted(value, root).items() if x.is_floating_point()}
