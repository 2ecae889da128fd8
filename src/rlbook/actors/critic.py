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
from rlbook.core.spaces import Nested

WIDTH = 64


class Critic(nn.Module):
    """A value function for the policy of ``actor``, in the units of the reward.

    It reads observations through the actor's normaliser. For an actor with memory, it
    is a head on the actor's features, so there is one memory. Otherwise it has its own
    copy of the encoder. ``parameters()`` lists only what the critic does not share.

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

    def __init__(self, actor: Actor, *, seed: int | None = None) -> None:
        super().__init__()
        # A bound method, so that the actor does not become a part of this module.
        self._read = actor.critic_inputs
        space = actor.observation_space
        with seeded(seed, CPU), CPU:
            if actor.memory is not None:
                body: nn.Module = nn.Sequential(
                    linear(actor.memory.size, WIDTH), nn.ReLU()
                )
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
        inputs = self._read(data) if inputs is None else inputs
        output = with_batch(self.network(inputs).squeeze(-1), data)
        return torch.addcmul(self.scale.mean, self.scale.std, output)

    def next_value(self, data: TensorDict) -> Tensor:
        """Return the value of each step's true successor.

        Each is judged with the memory of the episode that it belongs to, even when
        that episode ends there.
        """
        return self(data["next"].reshape(-1)).reshape(data.shape)
