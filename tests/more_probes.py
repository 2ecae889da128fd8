"""Probes that the library's own learners must pass, beyond those of ``diagnose``."""

import torch
from gymnasium.spaces import Box
from torch.nn.functional import one_hot

from rlbook.probes.envs import Finding, Probe, Value

EARLY = 16  # Steps of each env.


class Exploring(Probe):
    """Four steps, at each of which the wrong action costs 1."""

    observation_space = Box(0, 1, (4,))

    def observe(self, state):
        return one_hot(state["step"].clamp(max=3).long(), 4).float()

    def pay(self, state, action):
        said = (
            (action[:, 0] + 0.5).clamp(0, 1) if action.is_floating_point() else action
        )
        return -(said - state["step"] % 2).abs(), state["step"] == 3

    def judge(self, data):
        if "value" in data:
            start = data["value"][data["is_init"]].mean().item()
            fault = (
                "The value is that of whoever explored, and not of the policy. An "
                "n-step target from replay must stop at, or correct for, their actions."
            )
            yield Finding(f"value {start:z.2f}, for 0", fault if start < -0.3 else None)


class Scale(Value):
    """As ``Value``, but the first steps, which look different, pay a thousandth."""

    observation_space, taken = Box(0, 1, (2,)), 0

    def observe(self, state):
        is_early = torch.full_like(state["coin"], self.taken < EARLY)
        return torch.stack([state["coin"], is_early], dim=-1)

    def pay(self, state, action):
        size, self.taken = 0.001 if self.taken < EARLY else 1, self.taken + 1
        reward, terminated = super().pay(state, action)
        return size * reward, terminated

    def fault(self, zero, one):
        return "The first rewards fixed the scale of values. Let it follow the run."
