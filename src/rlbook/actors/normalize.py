"""Running statistics, and observations made ready for a network."""

import numpy as np
import torch
from gymnasium.spaces import Box, Space
from torch import Tensor, nn

from rlbook.core.spaces import Leaf, Nested, counts, leaves, map_leaves
from rlbook.core.team import ALONE, Team

CLIP = 10.0  # deviations


def image_shape(leaf: Space) -> tuple[int, int, int] | None:
    """Return (channels, height, width) if a leaf looks like an image.

    An image is a Box at least 8 pixels each way. Its channels come first, or last if
    there are at most 4; stacked frames count as channels. With no axis for channels,
    it must be uint8.
    """
    if not isinstance(leaf, Box) or len(leaf.shape) < (
        2 if leaf.dtype == np.uint8 else 3
    ):
        return None
    height, width = leaf.shape[-3:-1] if channels_last(leaf) else leaf.shape[-2:]
    if min(height, width) < 8:
        return None
    return leaf.low.size // (height * width), height, width


def channels_last(box: Box) -> bool:
    """Say whether an image's last axis is its colours."""
    return len(box.shape) >= 3 and box.shape[-1] <= 4


class Moments(nn.Module):
    """The mean and deviation of everything passed to :meth:`update`."""

    count: Tensor
    mean: Tensor
    std: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("std", torch.ones(shape))

    @torch.no_grad()
    def update(self, values: Tensor, team: Team = ALONE) -> None:
        """Merge in a batch, by the parallel formula of Chan, Golub and LeVeque.

        In a ``team``, each process brings an equal share of the batch.
        """
        values = values.reshape(-1, *self.mean.shape).float()
        count, mean = team.size * len(values), team.mean(values.mean(0))
        variance = team.mean((values - mean).square_().mean(0))
        share = count / (self.count + count)
        gap = mean - self.mean
        variance = (
            torch.lerp(self.std**2, variance, share) + share * (1 - share) * gap**2
        )
        self.count += count
        self.mean += share * gap
        # The floor keeps a constant's rounding errors from being blown up into signal.
        self.std.copy_(variance.sqrt().maximum(1e-8 + 1e-5 * self.mean.abs()))

    def forward(self, values: Tensor) -> Tensor:
        return ((values.float() - self.mean) / self.std).clamp(-CLIP, CLIP)


class OneHot(nn.Module):
    """Indices as rows of zeros with a single one."""

    options: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("options", torch.arange(size), persistent=False)

    def forward(self, index: Tensor) -> Tensor:
        return (index.unsqueeze(-1) == self.options).float()


class Normalizer(nn.Module):
    """Turns observations into floats of about unit size, nested as they came.

    A Box is standardised entry by entry, and an image by one mean and deviation for
    all its pixels. A discrete observation becomes one-hot along a new last axis. Only
    :meth:`update` moves the statistics.
    """

    def __init__(self, space: Space, enabled: bool = True) -> None:
        super().__init__()
        self.space = space
        self.parts = nn.ModuleList(
            _part(leaf, enabled) for leaf in leaves(space).values()
        )

    @property
    def needs_data(self) -> bool:
        """Whether there are statistics that have yet to see an observation."""
        return any(isinstance(part, Moments) and not part.count for part in self.parts)

    def update(self, observation: Nested, team: Team = ALONE) -> None:
        """Add a batch of observations to the running statistics."""
        for key, part in zip(leaves(self.space), self.parts, strict=True):
            if isinstance(part, Moments):
                part.update(observation[key] if key else observation, team)

    def forward(self, observation: Nested) -> Nested:
        parts = iter(self.parts)
        return map_leaves(lambda _, x: next(parts)(x), self.space, observation)


class AsFloat(nn.Module):
    """Stands in for :class:`Moments` when normalising is switched off."""

    def forward(self, values: Tensor) -> Tensor:
        return values.float()


def _part(leaf: Leaf, enabled: bool) -> nn.Module:
    if not isinstance(leaf, Box):
        return OneHot(int(counts(leaf).max()))
    return Moments(() if image_shape(leaf) else leaf.shape) if enabled else AsFloat()
