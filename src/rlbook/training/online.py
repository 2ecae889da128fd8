"""The round of a learner that plays: collect, store, learn."""

import math
from dataclasses import KW_ONLY
from functools import partial
from typing import Any, ClassVar

import torch
from tensordict import TensorDict
from torch import Tensor

from rlbook.actors import Actor
from rlbook.collect import Collector
from rlbook.core.random import draw_seed
from rlbook.core.spaces import entries, leaves
from rlbook.envs.base import Env, check_is_env
from rlbook.envs.random import RandomPolicy
from rlbook.replay import ReplayBuffer
from rlbook.replay.datasets import Logs, joined
from rlbook.runs.settings import Count, NonNegative, auto
from rlbook.training.targets import ValueLearner

ROUND_STEPS = 128  # Over all envs, between one group of updates and the next.
ROUND_BYTES = 2**24  # Of observations in a round of the warm-up.
# The steps of the warm-up that earn updates. Thousands of updates on random play alone
# leave a policy that stands or hovers, and more envs then make that harder to leave.
PAID_WARMUP = 1024


def _bytes(trainer: "Online") -> int:
    """Return the size of one observation."""
    parts: Any = leaves(trainer.actor.observation_space).values()
    return max(1, sum(entries(x) * (1 if x.dtype == "uint8" else 4) for x in parts))


def _capacity(trainer: "Online") -> int:
    return max(100_000, min(trainer.total_steps, 1_000_000, 2**28 // _bytes(trainer)))


class Online(ValueLearner):
    """Plays in an env, and replays it. A checkpoint has the buffer that it fills.

    An actor that ``is_trained`` is fine-tuned. It plays the warm-up itself, and keeps
    its input statistics, except where an entry has left their range.

    Args:
        env: Where to learn. It is reseeded and reset.
        actor: What to train.
        total_steps: Steps over all envs, counting those before a ``resume``.

    Keyword Args:
        steps_per_update: Steps over all envs for each gradient step.
        capacity: The size of the replay buffer: the budget, up to a million steps or
            256 MiB of observations, and at least 100,000. Fixed on resuming.
        warmup_steps: Steps before the first update: a tenth of the budget, from 1,024
            to 10,000, or to 5,000 for SAC. They are random, unless the actor is
            trained. Only the last 1,024 of them count towards the number of updates.
            Fixed on resuming.
        warmup_hold: How slowly those random actions change. They follow noise whose
            correlation from step to step is ``1 - 1 / warmup_hold``, so 1 draws each
            afresh. It is 16 for an action of one entry, and else 1: with several motors
            held, a machine only crashes, and learns to fear moving. Fixed on resuming.
        recency: How strongly replay favours new steps: see ``sample_windows`` in
            ``ReplayBuffer``. 0 draws uniformly.
        prioritized: Whether to replay more often what has a large TD error. Fixed on
            resuming.
        dataset: Logged steps, from which half of each batch is drawn (Ball et al.,
            2023). They are left unchanged. Give them again to resume.
    """

    env: Env
    actor: Actor
    total_steps: int
    _: KW_ONLY
    steps_per_update: NonNegative = 2.0
    capacity: Count = auto(_capacity)
    warmup_steps: Count = auto(lambda x: min(max(1024, x.total_steps // 10), 10_000))
    warmup_hold: Count = auto(lambda x: 16 if entries(x.actor.action_space) == 1 else 1)
    recency: NonNegative = 2.0
    prioritized: bool = False
    dataset: ReplayBuffer | None = None

    fixed_settings: ClassVar[tuple[str, ...]] = (
        "capacity",
        "warmup_steps",
        "warmup_hold",
        "prioritized",
    )

    def check(self) -> None:
        check_is_env(self.env)
        super().check()
        if self.steps_per_update == 0:
            raise ValueError("steps_per_update must be above 0.")
        if self.dataset is not None and self.prioritized:
            raise ValueError("A dataset is drawn uniformly, so drop prioritized=True.")
        self._logs = None if self.dataset is None else Logs(self.dataset, self.actor)
        if self._logs:
            self._logs.measure_rewards(self.team)

    def setup(self) -> None:
        super().setup()
        self.buffer = ReplayBuffer(
            self.capacity,
            device=self.device,
            prioritized=self.prioritized,
            seed=self.run.seed % 2**64,
        )
        self.collector = Collector(self.env, self.actor, compile=bool(self.compile))
        self.is_fine_tuning = self.actor.is_trained
        self.stored_keys: tuple[str, ...] | None = None  # By default, all of them.

    def round(self) -> tuple[int, dict[str, Tensor]]:
        self.scale_rates(self.schedule(self.share_done), *self._optimizers)
        if self._logs:
            self._logs.begin_round(self.team, is_first=not self.run.steps)
        self.explore(self.share_done)
        self.store(data := self.collect())
        before, after = self.run.steps, self.run.steps + self.team.size * data.numel()
        due = self._updates_by(after) - self._updates_by(before)
        return data.numel(), self.learn(due)

    def _updates_by(self, steps: int) -> int:
        """Return how many gradient steps are due once so many steps are played."""
        warmup = min(self.warmup_steps, self.total_steps)
        unpaid = max(0, warmup - PAID_WARMUP)
        return 0 if steps < warmup else int((steps - unpaid) // self.steps_per_update)

    def explore(self, share_done: float) -> None:
        """Set how randomly the actor plays the coming round."""

    def collect(self) -> TensorDict:
        """Play one round, and return it as ``[num_envs, steps]``."""
        run, collector = self.run, self.collector
        policy, envs = collector.policy, self.team.size * collector.env.num_envs
        wanted, to_warm = ROUND_STEPS, self.warmup_steps - run.steps
        if to_warm > 0:
            wanted = min(to_warm, max(ROUND_STEPS, ROUND_BYTES // _bytes(self)))
        if to_warm > 0 and not self.is_fine_tuning:
            random = RandomPolicy(collector.env, self.warmup_hold)
            collector.policy = partial(_overrule, policy, random)
        steps = min(wanted, self.total_steps - run.steps)
        data = collector.collect(math.ceil(steps / envs))
        collector.policy = policy
        return data

    def store(self, data: TensorDict) -> None:
        """Add a round, with all of its entries, to the buffer and to the statistics."""
        rewards = self.team.stack(data["next", "reward"]).flatten(0, 1)
        square = rewards.cpu().double().square().mean().item()
        if self._logs:
            square = (square + self._logs.mean_square_reward) / 2
        held = min(self.run.steps, self.capacity)
        older = (held / (held + rewards.numel())) ** (1 + self.recency)  # Of all draws.
        self._note_rewards(rewards, square, share=1 - older)

        normalizer = self.actor.normalizer
        normalizer.update(data["observation"], self.team, gently=self.is_fine_tuning)
        if self.stored_keys:
            data = data.select(*self.stored_keys, strict=False)
        self.buffer.extend(data)
        if self.team.size > 1:  # They start from copies of one buffer.
            self.buffer.reseed(draw_seed(torch.default_generator))

    def sample(self) -> TensorDict:
        """Draw windows from the buffer, and half from any dataset."""
        logged = self._draws * (self._share // 2) if self._logs else 0
        played = self.buffer.sample_windows(
            self._draws * self._share - logged,
            self._length,
            beta=0.4 + 0.6 * self.share_done,
            balance=self.actor.memory is not None,
            recency=self.recency,
        )
        if self._logs and logged:
            return joined(self._logs.sample(logged, self._length), played)
        return played

    def _judge(self, batch: TensorDict, measures: dict[str, Tensor]) -> None:
        if self.prioritized:  # Should it be NaN, learn says so.
            priority = (measures["td_error"] / self.unit).nan_to_num(0, 0)
            self.buffer.update_priorities(batch["index"], priority)

    @property
    def _most_draws(self) -> int:
        return 1 if self.prioritized else super()._most_draws


def _overrule(actor: Any, random: RandomPolicy, data: TensorDict) -> TensorDict:
    """Act at random. The actor still sees the step, for its memory and its keys."""
    with torch.random.fork_rng([]):
        actor(data)
    unknown = data.select("log_prob", "raw_action", strict=False)
    return random(data.update(unknown.apply(lambda x: x * torch.nan)))
