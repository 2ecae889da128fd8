"""Behaviour cloning: supervised learning of a dataset's actions, by -log π(a|s)."""

from tensordict import TensorDict
from torch import Tensor

from rlbook.losses import bc_loss
from rlbook.training.functions import as_function
from rlbook.training.offline import Offline


class BC(Offline):
    """Train ``make_actor(env)`` in place to copy the actions in a buffer.

    It takes any action, masks and memory. Its arguments are those of :class:`Offline`,
    :class:`OffPolicy` and :class:`Trainer`.
    """

    algorithm = "Cloning"

    def loss(self, batch: TensorDict) -> Tensor:
        """Make the data's actions likely."""
        return bc_loss(self.actor.distribution(batch).cloning_log_prob(batch))

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        """Take one gradient step."""
        self.improve(self.loss(batch))
        return {}


train_bc = as_function(BC)
