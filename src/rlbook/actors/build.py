"""An actor built from an env's spaces."""

import torch
from gymnasium.spaces import Box, Discrete, Space
from torch import Tensor, nn
from torch.distributions import Normal

from rlbook.actors.actor import Actor
from rlbook.actors.distributions import Categorical, EpsilonGreedy, TanhNormal
from rlbook.actors.heads import Family, is_bounded
from rlbook.actors.memory import Memory
from rlbook.actors.networks import (
    Encoder,
    LocAndScale,
    Logits,
    OneAction,
    Outputs,
    QValues,
)
from rlbook.actors.normalize import Normalizer, Reading, image_shape
from rlbook.core.checks import as_count, check_choice
from rlbook.core.device import CPU
from rlbook.core.random import seeded
from rlbook.core.spaces import Leaf, leaves, zeros
from rlbook.core.threads import LARGE, ROWS, one_thread
from rlbook.envs.base import Env, check_is_env


def make_actor(
    env: Env,
    *,
    head: str = "probabilistic",
    memory: str | None = None,
    seed: int | None = None,
    encoder: nn.Module | None = None,
    width: int = 64,
    depth: int | None = None,
    layer_norm: bool | None = None,
    state_scale: bool = False,
    normalize: bool = True,
    channels: str | None = None,
    one_hot: bool = True,
) -> Actor:
    """Build an untrained actor that fits the spaces of ``env``, on its device.

    Each discrete part of the action gets a :class:`Categorical`, each Box with finite
    bounds a :class:`TanhNormal`, and any other Box a Normal that is clipped to what
    bounds it has.

    Args:
        env: The env to fit, or its :class:`~rlbook.envs.Spaces`. The actor then works
            in any env with the same spaces.
        head: ``"probabilistic"`` is as above. ``"deterministic"`` gives one action in a
            bounded Box, and explores by adding Normal noise. ``"q"`` gives the value of
            each Discrete action, and explores by sometimes taking a random one.
        memory: ``"lstm"`` or ``"gru"``, for a state that one observation does not show.
        seed: Makes the starting weights repeatable.
        encoder: Your own module from a batch of observations to ``[batch, features]``.
            It gets them normalised, and as a dict if the space is a Dict or Tuple. The
            default is dense ReLU layers, after a small convolutional network for each
            image. One of up to 12 by 12 pixels counts as a grid, and is not shrunk.
            One of 64 by 64 or more gets the convolutions of the first DQN.
        width: The size of the default layers and of the memory.
        depth: How many dense layers the default encoder has: two, or one with memory.
        layer_norm: Whether layer normalisation follows each of those. By default only
            a ``"q"`` head has it, to steady its learning.
        state_scale: Whether a Box's standard deviation depends on the state,
            as in the SAC paper, instead of being one learned number for each entry.
        normalize: Whether to standardise Box observations by running statistics. For
            your own encoder, a Box of shape ``[items, features]`` counts as a set, and
            an item is the same input in any slot. Items of all zeros are padding.
        channels: ``"first"`` or ``"last"``: which of an image's last three axes holds
            its channels. A last axis of 4 or less always does. Otherwise, the default
            is the one that leaves a square image, or else the shorter. If the first and
            the last are equally long, you must say.
        one_hot: If false, discrete observations reach the encoder as indices, for an
            ``nn.Embedding``. The default encoder then has one. Use it for many tokens.

    Example:
        >>> from rlbook.envs import Pendulum
        >>> env = Pendulum(num_envs=3, seed=0)
        >>> actor = make_actor(env, seed=0)
        >>> actor(env.reset())["action"].shape
        torch.Size([3, 1])
    """
    check_is_env(env)
    _check_head(head := str(head).lower(), env.action_space)
    if encoder is not None and (depth is not None or layer_norm is not None):
        raise ValueError(
            "depth and layer_norm shape the default encoder. Build them into your own."
        )
    width = as_count("width", width)
    depth = as_count("depth", (1 if memory else 2) if depth is None else depth, 1000)
    layer_norm = head == "q" if layer_norm is None else layer_norm
    space, reading = env.observation_space, Reading(channels, one_hot)
    for leaf in leaves(space).values():
        shape = leaf.shape or ()
        is_unclear = len(shape) > 2 and shape[-3] == shape[-1] > 4
        if is_unclear and image_shape(leaf) and not channels and encoder is None:
            raise ValueError(
                f"The channels of an image of shape {shape} could be at either "
                'end. Pass channels="first" or channels="last" to say which.'
            )
    actions = {
        key or ("action",): leaf for key, leaf in leaves(env.action_space).items()
    }
    # Weights are drawn on the CPU, so that a seed gives the same actor on any device.
    with seeded(seed, CPU), CPU, one_thread(ROWS * width**2 < LARGE):
        if encoder is None:
            encoder = Encoder(space, width, depth, reading, layer_norm)
        size = count_features(encoder, space, reading)
        recurrent = Memory(memory, size, width) if memory else None
        size = width if memory else size
        made = {
            name: _output(head, leaf, size, state_scale)
            for name, leaf in actions.items()
        }
    network = Outputs({name: layer for name, (layer, _) in made.items()})
    families = {name: family for name, (_, family) in made.items()}
    actor = Actor(
        env,
        network,
        families,
        encoder=encoder,
        memory=recurrent,
        normalize=normalize,
        channels=channels,
        one_hot=one_hot,
    )
    actor.head = head
    return actor


def _output(
    head: str, leaf: Leaf, inputs: int, state_scale: bool
) -> tuple[nn.Module, Family]:
    """Return the last layer for one part of the action, and its distribution."""
    if head == "q":
        return QValues(inputs, leaf), EpsilonGreedy
    if not isinstance(leaf, Box):
        return Logits(inputs, leaf), Categorical
    if head == "deterministic":
        return OneAction(inputs, leaf), Normal
    family = TanhNormal if is_bounded(leaf) else Normal
    return LocAndScale(inputs, leaf, state_scale), family


def _check_head(head: str, space: Space) -> None:
    check_choice("head", head, ["probabilistic", "deterministic", "q"])
    if head == "q" and not isinstance(space, Discrete):
        raise ValueError(f"A 'q' head needs one Discrete action; got {space}.")
    if head == "deterministic" and not (isinstance(space, Box) and is_bounded(space)):
        raise ValueError(f"A 'deterministic' head needs one bounded Box; got {space}.")


@torch.no_grad()
def count_features(encoder: nn.Module, space: Space, reading: Reading) -> int:
    normalizer = Normalizer(space, False, reading)
    features = encoder.to(CPU).eval()(normalizer(zeros(space, 3, CPU)))
    if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != 3:
        got = list(features.shape) if isinstance(features, Tensor) else type(features)
        raise ValueError(
            f"The encoder must return [batch, features]; a batch of 3 gave {got}."
        )
    return features.shape[1]
