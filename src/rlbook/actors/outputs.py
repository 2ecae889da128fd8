"""The last layer of each kind of actor, which gives its distribution's parameters."""

import math
from typing import Any

import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from rlbook.actors.encoders import linear
from rlbook.actors.heads import is_bounded
from rlbook.core.device import CPU
from rlbook.core.spaces import Key, bounds, counts


class Outputs(nn.Module):
    """One layer for each part of the action."""

    def __init__(self, parts: dict[Key, nn.Module]) -> None:
        super().__init__()
        self.names, self.parts = list(parts), nn.ModuleList(parts.values())

    def forward(self, features: Tensor) -> dict[Key, dict[str, Tensor]]:
        pairs = zip(self.names, self.parts, strict=True)
        return {name: part(features) for name, part in pairs}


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
        self.register_buffer("radius", (high - low) / 2, persistent=False)
        self.register_buffer("noise", torch.tensor(0.1))  # As a share of the radius.

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        push = self.layer(features).view(-1, *self.radius.shape).tanh()
        loc = torch.addcmul(self.middle, self.radius, push)
        return {"loc": loc, "scale": (self.noise * self.radius).expand_as(loc)}
