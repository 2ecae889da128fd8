"""From a network's outputs to a distribution that respects bounds and masks."""

import inspect
from collections.abc import Callable, Mapping

import torch
from gymnasium.spaces import Box
from torch import Tensor, nn
from torch.distributions import Distribution

from rlbook.actors.distributions import ILLEGAL, Bounded, TanhNormal
from rlbook.core.device import CPU
from rlbook.core.masks import check_some_legal, options
from rlbook.core.spaces import Key, Leaf, bounds

Family = Callable[..., Distribution]  # A distribution's class, or a function like one.


def is_bounded(box: Box) -> bool:
    """Say whether every entry has two distinct, finite bounds."""
    low, high = bounds(box, CPU)
    return bool(((high - low).isfinite() & (high > low)).all())


class Head(nn.Module):
    """Makes the distribution of one leaf of the action space."""

    low: Tensor
    high: Tensor
    exists: Tensor

    def __init__(self, key: Key, leaf: Leaf, family: Family) -> None:
        super().__init__()
        self.key, self.leaf, self.family = key, leaf, family
        self.name = ".".join(key)
        if family is TanhNormal and not (isinstance(leaf, Box) and is_bounded(leaf)):
            raise ValueError(
                f"TanhNormal needs a Box with finite bounds, but {self.name} is {leaf}."
            )
        if isinstance(leaf, Box):
            for name, bound in zip(("low", "high"), bounds(leaf, CPU), strict=True):
                self.register_buffer(name, bound, persistent=False)
        else:
            self.register_buffer("exists", options(leaf, CPU), persistent=False)
            self.is_padded = not self.exists.all()
        # PyTorch's own checks are slow, and they cannot be exported.
        can_skip = "validate_args" in inspect.signature(family).parameters
        self.extra = {"validate_args": False} if can_skip else {}

    def forward(
        self, parameters: Mapping[str, Tensor], mask: Tensor | None
    ) -> Distribution:
        if self.family is TanhNormal:
            return TanhNormal(**parameters, low=self.low, high=self.high)
        if isinstance(self.leaf, Box):
            base = self.family(**parameters, **self.extra)
            if isinstance(base, Bounded):
                return base
            return Bounded(base, self.low, self.high)
        if self.is_padded:
            mask = self.exists if mask is None else mask & self.exists
        if mask is not None:
            parameters = {**parameters, "logits": self._masked(parameters, mask)}
        return self.family(**parameters, **self.extra)

    def _masked(self, parameters: Mapping[str, Tensor], mask: Tensor) -> Tensor:
        logits = parameters.get("logits")
        if logits is None or logits.shape[-self.exists.ndim :] != self.exists.shape:
            raise ValueError(
                f"To rule out options of {self.name}, the network must give it logits "
                f"of shape {list(self.exists.shape)} for each env, for a Categorical."
            )
        check_some_legal(mask, self.key)
        return torch.where(mask, logits, ILLEGAL)

    def extra_repr(self) -> str:
        return f"{self.name}: {getattr(self.family, '__name__', self.family)}"
