"""A policy that knows nothing but the action space."""

import math

import torch
from gymnasium.spaces import Box
from tensordict import TensorDict
from torch import Tensor

from rlbook.core.masks import check_some_legal, options
from rlbook.core.spaces import Key, bounds, leaves
from rlbook.envs.base import Env


class RandomPolicy:
    """Writes a legal action: uniform where it has bounds, and Normal where not.

    With ``hold`` above 1, each action is still uniform, but it follows Normal noise
    whose correlation from one step to the next is ``1 - 1 / hold``. That is red noise,
    or an Ornstein-Uhlenbeck process, and it explores further than independent draws.
    """

    def __init__(self, env: Env, hold: int = 1) -> None:
        self.count, self.device = env.num_envs, env.device
        self.correlation = 1 - 1 / hold
        self.limits = {
            key: bounds(x, env.device) if isinstance(x, Box) else options(x, env.device)
            for key, x in leaves(env.action_space, ("action",)).items()
        }
        self.noise: dict[Key, Tensor] = {}

    def __call__(self, data: TensorDict) -> TensorDict:
        for key, limits in self.limits.items():
            if isinstance(limits, tuple):
                data.set(key, self._continuous(key, *limits))
            else:
                mask = data.get(("action_mask", *key[1:]), None)
                data.set(key, self._discrete(key, limits, mask))
        return data

    def _continuous(self, key: Key, low: Tensor, high: Tensor) -> Tensor:
        uniform = torch.lerp(low, high, self._uniform(key, low.shape))
        normal = torch.zeros_like(low).clamp(low, high) + torch.randn_like(uniform)
        return torch.where((high - low).isfinite(), uniform, normal).clamp(low, high)

    def _discrete(self, key: Key, exists: Tensor, mask: Tensor | None) -> Tensor:
        if mask is None and exists.ndim == 1 and not self.correlation:
            return torch.randint(len(exists), (self.count,), device=self.device)
        legal = exists if mask is None else exists & mask
        check_some_legal(legal, key)
        return self._uniform(key, exists.shape).masked_fill(~legal, -1).argmax(-1)

    def _uniform(self, key: Key, shape: torch.Size) -> Tensor:
        if not (kept := self.correlation):
            return torch.rand(self.count, *shape, device=self.device)
        noise = torch.randn(self.count, *shape, device=self.device)
        if key in self.noise:
            noise = kept * self.noise[key] + math.sqrt(1 - kept**2) * noise
        self.noise[key] = noise
        return torch.special.ndtr(noise)
