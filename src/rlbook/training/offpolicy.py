"""The loop that every learner from replay shares: collect, store, sample, update."""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rlbook.collect import Collector
from rlbook.core.checks import as_count
from rlbook.envs import Env
from rlbook.envs.random import RandomPolicy
from rlbook.replay import ReplayBuffer
from rlbook.training.options import Options
from rlbook.training.progress import Progress
from rlbook.training.run import Run
from rlbook.training.settings import Settings

ROUND = 128  # Steps over all worlds between one group of updates and the next.
UNIT_STEPS = 10  # A network's output of 1 stands for this many typical rewards.
STORED = ("observation", "action", "action_mask", "is_init", "next")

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
    options: Options,
    env: Env,
    total_steps: int,
    loss: Loss,
    explore: Callable[[Run, float], None],
) -> Run:
    """Alternate between playing a little and learning from the buffer."""
    total_steps, settings = as_count("total_steps", total_steps), run.settings
    if not settings.steps_per_update:
        raise ValueError("steps_per_update must be above 0.")
    collector, loss = Collector(env, run.actor), options.compiled(loss)
    policies = RandomPolicy(env), collector.policy
    if run.buffer is None:
        kind = {"device": env.device, "prioritized": settings.prioritized}
        run.buffer = ReplayBuffer(settings.capacity, seed=run.seed % 2**64, **kind)

    with Progress(run, collector, total_steps, options) as log:
        while run.steps < log.stop:
            done = run.steps / total_steps
            steps = min(
                ROUND if run.steps else settings.warmup_steps, total_steps - run.steps
            )
            collector.policy = policies[run.steps > 0]
            explore(run, done)
            with log.batch():
                data = collector.collect(math.ceil(steps / env.num_envs))
                run.buffer.extend(data.select(*STORED, strict=False))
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
    value = target = torch.full((1,), torch.nan, device=device)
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
        if copies:
            with torch.no_grad():
                torch._foreach_lerp_(copies, originals, settings.tau)
        if buffer.prioritized:
            priority = _td_error(value, target) / run.extras.unit
            buffer.update_priorities(batch["index"], priority)
    error = _td_error(value, target)
    return {"q": value.mean().item(), "td_error": error.mean().item()}


def _td_error(value: Tensor, target: Tensor) -> Tensor:
    """Return the size of each transition's error, averaged over the critics."""
    return (value.detach() - target).abs().reshape(-1, len(target)).mean(0)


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
        self._followed = followed  # A dict, so that they do not become parts of this.
        for name, network in followed.items():
            self.add_module(name, deepcopy(network).requires_grad_(False))

    def pairs(self) -> tuple[list[Tensor], list[Tensor]]:
        """Return the weights of the copies, and those that they follow."""
        names = self._followed
        copies = [w for name in names for w in getattr(self, name).parameters()]
        return copies, [w for network in names.values() for w in network.parameters()]
