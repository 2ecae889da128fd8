"""The critic: an estimate of the return that will follow an observation."""

from copy import deepcopy

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rlbook.actors.actor import Actor, with_batch
from rlbook.actors.build import count_features
from rlbook.actors.networks import Encoder, linear
from rlbook.actors.normalize import Moments
from rlbook.core.device import CPU
from rlbook.core.random import seeded
from rlbook.core.spaces import Nested, zeros

WIDTH = 64


class Critic(nn.Module):
    """A value function for the policy of ``actor``, in the units of the reward.

    It reads observations through the actor's normaliser. For an actor with memory, it
    is a head on the actor's features, so there is one memory. Otherwise it has its own
    copy of the encoder. ``parameters()`` lists only what the critic does not share.

    Args:
        actor: Gives the spaces, the device and the shape of the encoder.
        share_encoder: Be a head on the actor's features even without memory, which
            halves the work where the encoder is most of it.
        seed: Makes the starting weights repeatable.

    Attributes:
        scale: The running mean and deviation of the targets, by which the network's
            output is multiplied out. ``critic.scale.update(target)`` moves them, which
            lets one learning rate serve rewards of any size.

    Example:
        >>> from rlbook.actors import make_actor
        >>> from rlbook.envs import CartPole
        >>> env = CartPole(num_envs=3)
        >>> Critic(make_actor(env))(env.reset()).shape
        torch.Size([3])
    """

    def __init__(
        self, actor: Actor, *, share_encoder: bool = False, seed: int | None = None
    ) -> None:
        super().__init__()
        # Bound methods, so that the actor does not become a part of this module.
        self._read, self._features = actor.critic_inputs, actor.features
        has_memory = actor.memory is not None
        self._shares = share_encoder and actor.encoder is not None and not has_memory
        space = actor.observation_space
        with seeded(seed, CPU), CPU:
            if self._shares or has_memory:
                blank = TensorDict({"observation": zeros(space, 1, actor.device)}, [1])
                size = actor.features(blank).shape[1]
                body: nn.Module = nn.Sequential(linear(size, WIDTH), nn.ReLU())
                size = WIDTH
            else:
                own = actor.encoder
                body = (
                    deepcopy(own)
                    if own is not None
                    else Encoder(space, WIDTH, 2, actor.reading)
                )
                size = count_features(body.requires_grad_(), space, actor.reading)
            self.network = nn.Sequential(body, linear(size, 1, gain=0.1))
            self.scale = Moments((), floor=1e-15)
        self.to(actor.device).eval()

    def forward(self, data: TensorDict, *, inputs: Nested = None) -> Tensor:
        """Return the value of each observation, in the batch shape of ``data``.

        To save work, pass the ``inputs`` that ``actor.read`` gave.
        """
        if self._shares:
            inputs = self._features(data, inputs)
        return self.head(self._read(data) if inputs is None else inputs, data)

    def shares_encoder_of(self, actor: Actor) -> bool:
        """Say whether :meth:`head` takes that actor's features, by ``share_encoder``.

        :meta private:
        """
        return self._shares and self._features == actor.features

    def head(self, inputs: Nested, data: TensorDict) -> Tensor:
        """Apply only the layers that are its own.

        :meta private:
        """
        output = with_batch(self.network(inputs).squeeze(-1), data)
        return torch.addcmul(self.scale.mean, self.scale.std, output)

    def next_value(self, data: TensorDict) -> Tensor:
        """Return the value of each step's true successor.

        Each is judged with the memory of the episode that it belongs to, even when
        that episode ends there.
        """
        return self(data["next"].reshape(-1)).reshape(data.shape)
