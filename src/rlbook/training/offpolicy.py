"""The loop that every learner from replay shares: collect, store, sample, update."""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rlbook.collect import Collector
from rlbook.core.checks import as_count
from rlbook.core.files import PathLike
from rlbook.envs import Env
from rlbook.envs.random import RandomPolicy
from rlbook.replay import ReplayBuffer
from rlbook.training.run import Progress, Run
from rlbook.training.settings import Settings

ROUND = 128  # Steps over all worlds between one group of updates and the next.
UNIT_STEPS = 10  # A network's output of 1 stands for this many typical rewards.

# Returns the loss of a batch, and the critics' values and targets for its actions.
Loss = Callable[[Run, TensorDict], tuple[Tensor, Tensor, Tensor]]


@dataclass(frozen=True)
class UpdateSettings(Settings):
    """The settings of a gradient step on replayed transitions."""

    batch_size: int = 128
    """Transitions in one gradient step."""
    learning_rate: float = 3e-3
    """Adam's step size. Over the second half of training, it falls to 0."""
    gamma: float = 0.99
    """The discount."""
    tau: float = 0.05
    """The share of the way that target networks move at each update. 1 means no lag."""


@dataclass(frozen=True)
class ReplaySettings(UpdateSettings):
    """The settings of a learner that also gathers its own experience."""

    capacity: int = 100_000
    """The size of the replay buffer."""
    warmup_steps: int = 1024
    """Steps of random play before the first update."""
    steps_per_update: float = 16
    """Steps over all worlds for each gradient step."""
    prioritized: bool = False
    """Whether to replay more often what the critic gets most wrong."""


def train(
    run: Run,
    env: Env,
    loss: Loss,
    explore: Callable[[Run, float], None],
    total_steps: int,
    *,
    progress: bool,
    checkpoint: PathLike | None,
    pause_at: int | None,
) -> Run:
    """Alternate between playing a little and learning from the buffer."""
    total_steps, settings = as_count("total_steps", total_steps), run.settings
    stop = min(total_steps, total_steps if pause_at is None else pause_at)
    if not settings.steps_per_update:
        raise ValueError("steps_per_update must be above 0.")
    collector = Collector(env, run.actor)
    policies = RandomPolicy(env), collector.policy
    if run.buffer is None:
        options = {"device": env.device, "prioritized": settings.prioritized}
        run.buffer = ReplayBuffer(settings.capacity, seed=run.seed % 2**64, **options)

    with Progress(run, collector, total_steps, checkpoint, progress) as log:
        while run.steps < stop:
            done = run.steps / total_steps
            steps = min(
                ROUND if run.steps else settings.warmup_steps, total_steps - run.steps
            )
            collector.policy = policies[run.steps > 0]
            explore(run, done)
            with log.batch():
                data = collector.collect(math.ceil(steps / env.num_envs))
                run.buffer.extend(
                    data.select(
                        "observation",
                        "action",
                        "action_mask",
                        "is_init",
                        "next",
                        strict=False,
                    )
                )
                run.actor.normalizer.update(data["observation"])
                if not run.steps:
                    set_unit(run, data["next", "reward"])
                due = (run.steps + data.numel()) // settings.steps_per_update
                measures = learn(run, run.buffer, loss, int(due) - run.updates, done)
            log.record(data.numel(), measures)
    return run


def learn(
    run: Run, buffer: ReplayBuffer, loss: Loss, count: int, done: float
) -> dict[str, float]:
    """Take ``count`` gradient steps, when a share ``done`` of training has passed."""
    settings, group = run.settings, run.optimizer.param_groups[0]
    group["lr"] = settings.learning_rate * min(1, 2 * (1 - done))
    device, (copies, originals) = next(run.actor.buffers()).device, run.extras.pairs()
    value = error = torch.tensor(np.nan, device=device)
    for _ in range(count):
        batch = buffer.sample(settings.batch_size, beta=0.4 + 0.6 * done)
        total, value, target = loss(
            run, batch if buffer.device == device else batch.to(device)
        )
        if not total.isfinite():
            raise FloatingPointError(
                f"The loss is {total.item()} at update {run.updates}. Look for NaN in "
                "the data, or lower learning_rate."
            )
        run.optimizer.zero_grad()
        total.backward()
        run.optimizer.step()
        run.updates += 1
        with torch.no_grad():
            if copies:
                torch._foreach_lerp_(copies, originals, settings.tau)
            error = (value - target).abs().reshape(-1, len(target)).mean(0)
        if buffer.prioritized:
            buffer.update_priorities(batch["index"], error / run.extras.unit)
    return {"q": value.mean().item(), "td_error": error.mean().item()}


def set_unit(run: Run, reward: Tensor) -> None:
    """Fix the scale of all values from some rewards, so that any size will do."""
    typical = reward.square().mean().sqrt().item() or 1 / UNIT_STEPS
    for module in (run.actor, run.critic, run.extras):
        for name, tensor in module.named_buffers():
            if name.rpartition(".")[2] == "unit":
                tensor.fill_(UNIT_STEPS * typical)


class Extras(nn.Module):
    """All that a learner keeps besides its actor and critic.

    Each keyword names a network, and becomes an attribute that holds its lagging copy.
    """

    unit: Tensor

    def __init__(self, **followed: nn.Module) -> None:
        super().__init__()
        self.register_buffer("unit", torch.tensor(1.0, device="cpu"))
        self._followed = (
            followed  # In a dict, so that they do not become parts of this.
        )
        for name, network in followed.items():
            self.add_module(name, deepcopy(network).requires_grad_(False))

    def pairs(self) -> tuple[list[Tensor], list[Tensor]]:
        """Return the weights of the copies, and those that they follow."""
        names = self._followed
        copies = [w for name in names for w in getattr(self, name).parameters()]
        return copies, [w for network in names.values() for w in network.parameters()]
