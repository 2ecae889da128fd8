"""An actor built from an env's spaces."""

import math
from typing import Any

import torch
from gymnasium.spaces import Box, Space
from torch import Tensor, nn
from torch.distributions import Normal

from rlbook.actors.actor import Actor
from rlbook.actors.distributions import Categorical, TanhNormal
from rlbook.actors.encoders import Encoder, linear
from rlbook.actors.heads import Family, is_bounded
from rlbook.actors.memory import Memory
from rlbook.actors.normalize import Normalizer
from rlbook.core.checks import as_count
from rlbook.core.random import seeded
from rlbook.core.spaces import Key, Leaf, bounds, counts, leaves, zeros
from rlbook.envs import Env

CPU = torch.device("cpu")


def make_actor(
    env: Env,
    *,
    memory: str | None = None,
    seed: int | None = None,
    encoder: nn.Module | None = None,
    width: int = 64,
    normalize: bool = True,
) -> Actor:
    """Build an untrained actor that fits the spaces of ``env``, on its device.

    Each discrete part of the action gets a :class:`Categorical`, each Box with finite
    bounds a :class:`TanhNormal`, and any other Box a Normal that is clipped to what
    bounds it has.

    Args:
        env: The env to fit. The actor then works in any env with the same spaces.
        memory: ``"lstm"`` or ``"gru"``, for a world that one observation does not show.
        seed: Makes the starting weights repeatable.
        encoder: Your own module from a batch of observations to ``[batch, features]``.
            It gets them normalised, with discrete ones one-hot, and as a dict if the
            space is a Dict or Tuple. The default is two ReLU layers (one, with
            memory), after a small convolutional network for each image.
        width: The size of the default layers and of the memory.
        normalize: Whether to standardise Box observations by running statistics.

    Example:
        >>> from rlbook.envs import Pendulum
        >>> env = Pendulum(num_envs=3, seed=0)
        >>> actor = make_actor(env, seed=0)
        >>> actor(env.reset())["action"].shape
        torch.Size([3, 1])
    """
    if not isinstance(env, Env):
        raise TypeError(f"Expected an rlbook env; got {env!r}. Wrap it in GymEnv.")
    width = as_count("width", width)
    actions = {
        key or ("action",): leaf for key, leaf in leaves(env.action_space).items()
    }
    # Weights are drawn on the CPU, so that a seed gives the same actor on any device.
    with seeded(seed, CPU), CPU:
        if encoder is None:
            encoder = Encoder(env.observation_space, width, depth=1 if memory else 2)
        size = count_features(encoder, env.observation_space)
        recurrent = Memory(memory, size, width) if memory else None
        network = Outputs(actions, width if memory else size)
    families = {name: _family(leaf) for name, leaf in actions.items()}
    return Actor(
        env, network, families, encoder=encoder, memory=recurrent, normalize=normalize
    )


class Outputs(nn.Module):
    """One linear layer for each part of the action."""

    def __init__(self, actions: dict[Key, Leaf], inputs: int) -> None:
        super().__init__()
        self.names = list(actions)
        self.parts = nn.ModuleList(
            LocAndScale(inputs, leaf) if isinstance(leaf, Box) else Logits(inputs, leaf)
            for leaf in actions.values()
        )

    def forward(self, features: Tensor) -> dict[Key, dict[str, Tensor]]:
        return {
            n: part(features) for n, part in zip(self.names, self.parts, strict=True)
        }


class Logits(nn.Module):
    """The parameters of a Categorical. Small weights make it start near uniform."""

    def __init__(self, inputs: int, leaf: Any) -> None:
        super().__init__()
        self.shape = (*leaf.shape, int(counts(leaf).max()))
        self.layer = linear(inputs, math.prod(self.shape), gain=0.01)

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        return {"logits": self.layer(features).view(-1, *self.shape)}


class LocAndScale(nn.Module):
    """The parameters of a Normal, whose learned scale is the same in every state."""

    def __init__(self, inputs: int, box: Box) -> None:
        super().__init__()
        self.layer = linear(inputs, math.prod(box.shape), gain=0.01)
        self.log_scale = nn.Parameter(torch.zeros(box.shape))
        if not is_bounded(box):
            # Start inside the bounds, or every draw would be clipped to one action.
            start = torch.zeros(box.shape).clamp(*bounds(box, CPU))
            self.layer.bias.data.copy_(start.flatten())

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        loc = self.layer(features).view(-1, *self.log_scale.shape)
        return {"loc": loc, "scale": self.log_scale.exp().expand_as(loc)}


def _family(leaf: Leaf) -> Family:
    if not isinstance(leaf, Box):
        return Categorical
    return TanhNormal if is_bounded(leaf) else Normal


@torch.no_grad()
def count_features(encoder: nn.Module, space: Space) -> int:
    features = encoder.to(CPU).eval()(Normalizer(space)(zeros(space, 3, CPU)))
    if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != 3:
        got = list(features.shape) if isinstance(features, Tensor) else type(features)
        raise ValueError(
            f"The encoder must return [batch, features]; a batch of 3 gave {got}."
        )
    return features.shape[1]
