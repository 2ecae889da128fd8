"""Behaviour cloning: supervised learning of a dataset's actions, by -log π(a|s)."""

from dataclasses import KW_ONLY

from tensordict import TensorDict
from torch import Tensor

from rlbook.actors import Actor
from rlbook.losses import bc_loss
from rlbook.replay import ReplayBuffer
from rlbook.runs.settings import Count, NonNegative
from rlbook.training.functions import as_function
from rlbook.training.offpolicy import CRITICS, PLAYING, OffPolicy


class BC(OffPolicy, without="gamma n_step tau" + PLAYING + CRITICS):
    """Train ``make_actor(env)`` in place to copy the actions in a buffer.

    It takes any action, masks and memory. The keywords of :class:`Trainer` apply too.

    Args:
        buffer: The data, which stays unchanged, and which a checkpoint leaves out.
        actor: What to train.
        updates: How many gradient steps to take. ``run.steps`` counts those too.

    Keyword Args:
        batch_size: Transitions in one gradient step.
        window: The steps in each sampled window. With memory it is 64, and gradients
            reach that far back in time. Otherwise only the first step is trained on.
    """

    buffer: ReplayBuffer
    actor: Actor
    updates: int
    _: KW_ONLY
    batch_size: Count = 128
    learning_rate: NonNegative = 3e-3

    algorithm = "Cloning"

    def loss(self, batch: TensorDict) -> Tensor:
        """Make the data's actions likely."""
        steps = self.trained_steps(batch)
        return bc_loss(self.actor.distribution(steps).cloning_log_prob(steps))

    def learn(self, count: int) -> dict[str, Tensor]:
        """Take ``count`` gradient steps."""
        for _ in range(count):
            self.descend(self.loss(self.actor.unroll(self.sample())), self.optimizer)
        return {}


train_bc = as_function(BC)
