"""The default networks: an encoder of observations, and each kind of last layer."""

import math
from typing import Any

import torch
from gymnasium.spaces import Box, Space
from torch import Tensor, nn

from rlbook.actors.heads import is_bounded
from rlbook.actors.normalize import Reading, channels_last, image_shape
from rlbook.core.device import CPU
from rlbook.core.spaces import Key, Leaf, Nested, bounds, counts, flatten, leaves

GRID = 12  # An image with at most this many pixels each way is a grid of cells.
LARGE = 64  # An image with at least this many pixels each way is large.
EMBEDDING = 16  # The length of a token's vector.

Shape = tuple[int, int, int]  # Channels, height and width.


def linear(inputs: int, outputs: int, gain: float = 1.0) -> nn.Linear:
    """Return a layer that starts with orthogonal weights of size ``gain``."""
    layer = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


def check_trains_in_eval_mode(**networks: object) -> None:
    """Refuse layers that would do nothing, since we never leave ``eval()`` mode."""
    for owner, network in networks.items():
        for name, layer in (
            network.named_modules() if isinstance(network, nn.Module) else ()
        ):
            if fault := _needs_train_mode(layer):
                raise ValueError(
                    f"{owner}.{name} has {fault}, which works only in train() mode, "
                    "and would there change a stored action's probability or value. "
                    "Use nn.LayerNorm or nn.GroupNorm. Frozen, trained layers are fine."
                )


def _needs_train_mode(layer: nn.Module) -> str:
    if isinstance(layer, nn.modules.batchnorm._BatchNorm):  # noqa: SLF001
        mean, variance = layer.running_mean, layer.running_var
        if (
            mean is None
            or variance is None
            or not (mean.any() or (variance != 1).any())
        ):
            return "batch normalisation with no statistics"
    # PyTorch offers it both as a parametrisation and as a hook.
    kinds = [type(x).__name__ for x in layer.children()]
    is_spectral = "_SpectralNorm" in kinds or hasattr(layer, "weight_u")
    if is_spectral and any(x.requires_grad for x in layer.parameters()):
        return "spectral normalisation"
    return ""


class Encoder(nn.Module):
    """Convolves each image, joins all parts end to end, and applies dense layers."""

    def __init__(
        self,
        space: Space,
        width: int,
        depth: int,
        reading: Reading,
        layer_norm: bool = False,
    ) -> None:
        super().__init__()
        self.width, self.depth = width, depth
        built = [_part(leaf, width, reading) for leaf in leaves(space).values()]
        self.parts = nn.ModuleList(part for part, _ in built)
        self.dense = nn.Sequential()
        for inputs in [sum(size for _, size in built), *[width] * depth][:depth]:
            self.dense.extend([linear(inputs, width), activation(width, layer_norm)])

    def forward(self, observation: Nested) -> Tensor:
        pairs = zip(self.parts, flatten(observation).values(), strict=True)
        vectors = [part(value) for part, value in pairs]
        hidden = torch.cat(vectors, -1) if len(vectors) > 1 else vectors[0]
        return self.dense(hidden) if self.depth else hidden


class NormReLU(nn.LayerNorm):
    """Layer normalisation (Ba et al., 2016), and then a ReLU."""

    def forward(self, hidden: Tensor) -> Tensor:
        return super().forward(hidden).relu_()


def activation(width: int, layer_norm: bool) -> nn.Module:
    """Return what follows a dense layer."""
    return NormReLU(width) if layer_norm else nn.ReLU()


class Flatten(nn.Module):
    """Like ``nn.Flatten``, and a scalar becomes a vector of one."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def forward(self, value: Tensor) -> Tensor:
        return value if value.ndim == 2 else value.reshape(-1, self.size)


class ImageEncoder(nn.Module):
    """Shrinks an image with strided convolutions until it is small, then flattens it.

    In a ``"grid"`` each cell matters, so that gets one convolution with no stride. A
    ``"large"`` one starts with the two of the first DQN (Mnih et al., 2013).
    """

    def __init__(self, shape: Shape, is_last: bool, kind: str, outputs: int) -> None:
        super().__init__()
        self.shape, self.channels_last, self.kind = shape, is_last, kind
        self.layers = nn.Sequential()
        if kind == "grid":
            shape = self._convolve(shape, 16, kernel=3, stride=1)
        if kind == "large":
            shape = self._convolve(shape, 16, kernel=8, stride=4)
            shape = self._convolve(shape, 32, kernel=4, stride=2)
        while max(shape[1:]) > (6 if kind == "small" else GRID):
            filters = min(32, 8 * 2 ** (len(self.layers) // 2))
            shape = self._convolve(shape, filters, kernel=3, stride=2, padding=1)
        # Thousands of ReLUs that move together would swamp the layers that follow.
        dense = linear(math.prod(shape), outputs)
        self.layers.extend([nn.Flatten(), dense, nn.LayerNorm(outputs)])

    def _convolve(
        self, shape: Shape, filters: int, kernel: int, stride: int, padding: int = 0
    ) -> Shape:
        """Add a convolution of images of this shape, and return that of its output."""
        layer = nn.Conv2d(shape[0], filters, kernel, stride, padding)
        self.layers.extend([layer, nn.ReLU(inplace=True)])
        height, width = ((x + 2 * padding - kernel) // stride + 1 for x in shape[1:])
        return filters, height, width

    def forward(self, image: Tensor) -> Tensor:
        if self.channels_last:
            image = image.movedim(-1, -3)
        # Convolutions are faster where a pixel's channels lie side by side in memory.
        pixels = image.reshape(-1, *self.shape).movedim(1, -1).contiguous()
        return self.layers(pixels.movedim(-1, 1))


def image_plan(leaf: Leaf, reading: Reading) -> tuple[Shape, bool, str] | None:
    """Return an image's shape, whether its channels are last, and its kind."""
    if not isinstance(leaf, Box) or not (shape := image_shape(leaf, reading.channels)):
        return None
    kind = "small"
    if reading.whole_grids and max(shape[1:]) <= GRID:
        kind = "grid"
    if reading.wide_strides and min(shape[1:]) >= LARGE:
        kind = "large"
    return shape, channels_last(leaf, reading.channels), kind


def _part(leaf: Leaf, width: int, reading: Reading) -> tuple[nn.Module, int]:
    """Return the module for one leaf, and the length of the vector that it gives."""
    if plan := image_plan(leaf, reading):
        return ImageEncoder(*plan, width), width
    if isinstance(leaf, Box):
        return Flatten(size := math.prod(leaf.shape)), size
    tokens, options = counts(leaf).size, int(counts(leaf).max())
    if reading.one_hot:
        return Flatten(tokens * options), tokens * options
    size = tokens * EMBEDDING
    return nn.Sequential(nn.Embedding(options, EMBEDDING), Flatten(size)), size


class Outputs(nn.Module):
    """One layer for each part of the action."""

    def __init__(self, parts: dict[Key, nn.Module]) -> None:
        super().__init__()
        self.names, self.parts = list(parts), nn.ModuleList(parts.values())

    def forward(self, features: Tensor) -> dict[Key, dict[str, Tensor]]:
        pairs = zip(self.names, self.parts, strict=True)
        return {name: part(features) for name, part in pairs}


def _shaped(rows: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Give each row this shape. Even a view that changes nothing takes time."""
    return rows if len(shape) == 1 else rows.view(-1, *shape)


class Logits(nn.Module):
    """The parameters of a Categorical. Small weights make it start near uniform."""

    def __init__(self, inputs: int, leaf: Any) -> None:
        super().__init__()
        self.shape = (*leaf.shape, int(counts(leaf).max()))
        self.layer = linear(inputs, math.prod(self.shape), gain=0.01)

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        return {"logits": _shaped(self.layer(features), self.shape)}


class LocAndScale(nn.Module):
    """The parameters of a Normal. Its learned scale may depend on the state."""

    def __init__(self, inputs: int, box: Box, state_scale: bool) -> None:
        super().__init__()
        size = math.prod(box.shape)
        self.layer = linear(inputs, size, gain=0.01)
        self.log_scale = nn.Parameter(torch.zeros(box.shape))
        self.spread = linear(inputs, size, gain=0.01) if state_scale else None
        if not is_bounded(box):
            # Start inside the bounds, or every draw would be clipped to one action.
            start = torch.zeros(box.shape).clamp(*bounds(box, CPU))
            self.layer.bias.data.copy_(start.flatten())

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        loc = _shaped(self.layer(features), self.log_scale.shape)
        if self.spread is None:
            return {"loc": loc, "scale": self.log_scale.exp().expand_as(loc)}
        log_scale = self.log_scale + self.spread(features).view_as(loc)
        return {"loc": loc, "scale": log_scale.clamp(-10, 2).exp()}


class QValues(nn.Module):
    """The parameters of an EpsilonGreedy: each action's value, in reward units."""

    epsilon: Tensor
    unit: Tensor

    def __init__(self, inputs: int, leaf: Any) -> None:
        super().__init__()
        self.layer = linear(inputs, int(leaf.n), gain=0.1)
        self.register_buffer("epsilon", torch.tensor(0.1))
        self.register_buffer("unit", torch.tensor(1.0))  # Training sets both.

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        values = self.unit * self.layer(features)
        return {"logits": values, "epsilon": self.epsilon.expand_as(values)}

    def scale_outputs(self, factor: float) -> None:
        """Multiply every value by ``factor``, by way of the weights."""
        for weight in self.parameters():
            weight.detach().mul_(factor)


class OneAction(nn.Module):
    """One action within the bounds, as the centre of a Normal of exploring noise."""

    middle: Tensor
    radius: Tensor
    noise: Tensor

    def __init__(self, inputs: int, box: Box) -> None:
        super().__init__()
        self.layer = linear(inputs, math.prod(box.shape), gain=0.01)
        low, high = bounds(box, CPU)
        self.register_buffer("middle", (low + high) / 2, persistent=False)
        # A constant entry's noise is clipped away, but a Normal needs some.
        radius = torch.where(high > low, (high - low) / 2, 1e-12)
        self.register_buffer("radius", radius, persistent=False)
        self.register_buffer("noise", torch.tensor(0.1))  # As a share of the radius.

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        push = _shaped(self.layer(features), self.radius.shape).tanh()
        loc = torch.addcmul(self.middle, self.radius, push)
        return {"loc": loc, "scale": (self.noise * self.radius).expand_as(loc)}
