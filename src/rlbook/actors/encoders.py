"""The default networks from a normalised observation to a vector of features."""

import math

import torch
from gymnasium.spaces import Box, Space
from torch import Tensor, nn

from rlbook.actors.normalize import channels_last, image_shape
from rlbook.core.spaces import Leaf, Nested, counts, flatten, leaves


def linear(inputs: int, outputs: int, gain: float = 1.0) -> nn.Linear:
    """Return a layer that starts with orthogonal weights of size ``gain``."""
    layer = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


class Encoder(nn.Module):
    """Convolves each image, joins all parts end to end, and applies dense layers."""

    def __init__(self, space: Space, width: int, depth: int = 2) -> None:
        super().__init__()
        built = [_part(leaf, width) for leaf in leaves(space).values()]
        self.parts = nn.ModuleList(part for part, _ in built)
        self.dense = nn.Sequential()
        for inputs in [sum(size for _, size in built), *[width] * depth][:depth]:
            self.dense.extend([linear(inputs, width), nn.ReLU()])

    def forward(self, observation: Nested) -> Tensor:
        pairs = zip(self.parts, flatten(observation).values(), strict=True)
        vectors = [part(value) for part, value in pairs]
        return self.dense(torch.cat(vectors, -1) if len(vectors) > 1 else vectors[0])


class Flatten(nn.Module):
    """Like ``nn.Flatten``, and a scalar becomes a vector of one."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def forward(self, value: Tensor) -> Tensor:
        return value.reshape(-1, self.size)


class ImageEncoder(nn.Module):
    """Halves an image with strided convolutions until it is small, then flattens it."""

    def __init__(self, box: Box, shape: tuple[int, int, int], outputs: int) -> None:
        super().__init__()
        self.shape, self.channels_last = shape, channels_last(box)
        channels, height, width = shape
        self.layers = nn.Sequential()
        while max(height, width) > 6:
            filters = min(32, 8 * 2 ** (len(self.layers) // 2))
            self.layers.extend([nn.Conv2d(channels, filters, 3, 2, 1), nn.ReLU()])
            channels, height, width = filters, (height + 1) // 2, (width + 1) // 2
        size = channels * height * width
        # Thousands of ReLUs that move together would swamp the layers that follow.
        self.layers.extend([nn.Flatten(), linear(size, outputs), nn.LayerNorm(outputs)])

    def forward(self, image: Tensor) -> Tensor:
        if self.channels_last:
            image = image.movedim(-1, -3)
        return self.layers(image.reshape(-1, *self.shape))


def _part(leaf: Leaf, width: int) -> tuple[nn.Module, int]:
    """Return the module for one leaf, and the length of the vector that it gives."""
    if not isinstance(leaf, Box):
        size = counts(leaf).size * int(counts(leaf).max())
    elif shape := image_shape(leaf):
        return ImageEncoder(leaf, shape, width), width
    else:
        size = math.prod(leaf.shape)
    return Flatten(size), size
