"""What the actor-critics from replay share: their critics, and how those learn."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, field
from typing import Any, ClassVar

from tensordict import TensorDict
from torch import Tensor

from rlbook.actors import QCritic
from rlbook.actors.qcritic import width_of
from rlbook.core.optim import Adam, learnable, target_network
from rlbook.losses import q_loss
from rlbook.losses.q import lower_of_two
from rlbook.runs.settings import Count, auto
from rlbook.training.online import Online
from rlbook.training.targets import Loss, ValueLearner

RAMP = 4000  # Updates over which the learning rate of a trained actor rises from 0.


class ActorCritic(ValueLearner):
    """Keeps a ``critic`` of actions, its ``target_critic`` and ``critic_optimizer``.

    Keyword Args:
        critic: A ``QCritic`` to train, such as an offline run's, or one with networks
            of your own. To resume, give one that is made alike.
        critics: How many critics to make. A target takes the lower of two. Fixed on
            resuming.
        critic_width: The size of their layers: the actor's, and at least 128. Fixed on
            resuming.
        layer_norm: Whether they normalise each layer. Those layers' weights are then
            set back to one size after each round, which changes no value. Left to grow,
            they would lower the learning rate in effect (Lyle et al., 2024). Fixed on
            resuming.
    """

    _: KW_ONLY
    critic: Any = None
    critics: Count = 2
    critic_width: Count = auto(lambda self: max(128, width_of(self.actor)))
    layer_norm: bool = True
    # A checkpoint can hold critics that have no copy of the reader's own encoder.
    copy_encoder: bool = field(default=True, init=False)

    fixed_settings: ClassVar[tuple[str, ...]] = (
        "critics",
        "critic_width",
        "layer_norm",
    )

    def check(self) -> None:
        super().check()
        if not isinstance(self.critic, QCritic | None):
            raise TypeError("critic must be a QCritic, such as an IQL run's critic.")

    def make_networks(self) -> None:
        self.critic = self.critic or QCritic(
            self.actor,
            self.critics,
            width=self.critic_width,
            layer_norm=self.layer_norm,
            copy_encoder=self.copy_encoder,
            seed=self.run.seed,
        )
        self.target_critic = target_network(self.critic)
        self.critic_optimizer = Adam(learnable(self.critic), self.learning_rate)

    def value_networks(self) -> list[Any]:
        return [self.critic, self.target_critic]

    def regret(self, steps: TensorDict) -> Tensor:
        """Return V(s) - Q⁻(s, a)."""
        rows = steps.reshape(-1)
        taken = self.target_critic(self.actor.critic_inputs(rows), rows["action"])
        return (self.next_value(rows) - lower_of_two(taken)).view(steps.shape)

    def loss(self, batch: TensorDict) -> Loss:
        """Return the critics' loss, their values of the actions, and the targets."""
        target = self.target(batch)
        q = self.critic(self.actor.critic_inputs(batch), batch["action"])
        return q_loss(q, target, batch.get("weight", None)) / self.unit**2, q, target

    def learn(self, count: int) -> dict[str, Tensor]:
        measures = super().learn(count)
        self.critic.normalize_weights()
        return measures


class DelayedActor(ActorCritic):
    """An actor that climbs its critics, and so waits for them to learn.

    Keyword Args:
        actor_every: The actor learns at every so many of the critics' updates.
    """

    _: KW_ONLY
    actor_every: Count = 2

    _is_actors_turn = True

    def _batches(self, count: int) -> Iterator[TensorDict]:
        # Decided out here, so that a compiled update sees two cases and no counter.
        for batch in super()._batches(count):
            self._is_actors_turn = self.run.updates % self.actor_every == 0
            yield batch


class OnlineActorCritic(DelayedActor, Online):
    """An actor-critic that plays. A trained actor waits for its critic to catch up."""

    def learn(self, count: int) -> dict[str, Tensor]:
        if self.is_fine_tuning:
            ramp = min(1, self.run.updates / RAMP) ** 2
            self.scale_rates(ramp * self.schedule(self.share_done), self.optimizer)
        return super().learn(count)
