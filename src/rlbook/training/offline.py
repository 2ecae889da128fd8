"""The round of a learner from a fixed dataset, which only updates."""

from dataclasses import KW_ONLY

from tensordict import TensorDict
from torch import Tensor

from rlbook.actors import Actor
from rlbook.core.checks import as_count
from rlbook.replay import ReplayBuffer
from rlbook.replay.datasets import Logs
from rlbook.runs.settings import Count, NonNegative
from rlbook.training.offpolicy import OffPolicy
from rlbook.training.targets import ValueLearner

ROUND_UPDATES = 50  # For each point of the curves.


class Offline(OffPolicy):
    """Learns from logged steps, with no env.

    With memory, a window from the middle of an episode starts from what the actor
    remembers of the steps before it, up to a thousand of them.

    Args:
        buffer: The data, which stays unchanged, and which a checkpoint leaves out.
        actor: What to train.
        updates: How many gradient steps to take. ``run.steps`` counts those too.
    """

    buffer: ReplayBuffer
    actor: Actor
    updates: int
    _: KW_ONLY
    learning_rate: NonNegative = 3e-3

    def check(self) -> None:
        self.total_steps = as_count("updates", self.updates)
        super().check()
        self._logs = Logs(self.buffer, self.actor)

    def round(self) -> tuple[int, dict[str, Tensor]]:
        self.scale_rates(self.schedule(self.share_done), *self._optimizers)
        self._logs.begin_round(self.team, is_first=not self.run.steps)
        count = min(ROUND_UPDATES, self.total_steps - self.run.steps)
        steps = 0 if self.team.rank else count  # A team shares each update.
        return steps, self.learn(count)

    def sample(self) -> TensorDict:
        """Draw windows from the data."""
        return self._logs.sample(self._draws * self._share, self._length)


class OfflineValueLearner(Offline, ValueLearner):
    """Learns values from logged steps, with one-step targets by default."""

    _: KW_ONLY
    n_step: Count = 1

    def check(self) -> None:
        super().check()
        self._rewards = self._logs.measure_rewards(self.team)[None]

    def round(self) -> tuple[int, dict[str, Tensor]]:
        if not self.run.steps:
            self._note_rewards(self._rewards, self._logs.mean_square_reward, share=1.0)
        return super().round()
