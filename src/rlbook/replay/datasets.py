"""A buffer of logged steps, checked against an actor's spaces and made ready for it."""

import copy
from typing import Any

import torch
from gymnasium.spaces import Box
from tensordict import TensorDict
from torch import Tensor

from rlbook.core.random import draw_seed
from rlbook.core.spaces import dtype_of, leaves
from rlbook.core.team import Team
from rlbook.replay.arrays import check_entry
from rlbook.replay.buffer import ReplayBuffer

SURVEY = 10_000  # Transitions that set an actor's input statistics.
BURN_IN = 1000  # The most steps before a window that an actor's memory is shown.


class Logs:
    """Draws an actor's windows from a dataset, which is left as it is.

    Attributes:
        mean_square_reward: Over the whole team's data.
    """

    def __init__(self, buffer: Any, actor: Any) -> None:
        """Refuse a dataset that lacks an entry, or has actions outside the space."""
        if not isinstance(buffer, ReplayBuffer):
            raise TypeError(
                f"Expected the data in a ReplayBuffer; got {type(buffer).__name__}. "
                "ReplayBuffer.from_arrays makes one."
            )
        if buffer.prioritized:
            raise ValueError(
                "A dataset is sampled uniformly, so drop prioritized=True."
            )
        self.source, self.view, self.actor = buffer, copy.copy(buffer), actor
        first = buffer[:1] if len(buffer) else buffer.sample(1)
        for key, leaf in leaves(actor.observation_space, ("observation",)).items():
            # Envs often step outside their Box, but a wrong index reads as no option.
            is_box = isinstance(leaf, Box)
            values = first.get(key, None) if is_box else buffer.column(*key)
            check_entry(".".join(key), values, leaf, bounded=not is_box)
        for key, leaf in leaves(actor.action_space, ("action",)).items():
            check_entry(".".join(key), buffer.column(*key), leaf)
        self.mean_square_reward = 0.0

    def measure_rewards(self, team: Team) -> Tensor:
        """Set ``mean_square_reward``, and return the rewards, or refuse their lack."""
        for name in ("observation", "reward", "terminated"):
            if self.source[:1].get(("next", name), None) is None:
                raise ValueError(
                    f"The data has no next.{name}. Only BC can do without."
                )
        rewards: Any = self.source.column("next", "reward")
        square = rewards.cpu().double().square().mean().item()
        self.mean_square_reward = team.total(square)[0] / team.size
        return rewards.float()

    def begin_round(self, team: Team, is_first: bool) -> None:
        """Look at the data as it is now, since it may have grown, as in DAgger."""
        self.view, actor = copy.copy(self.source), self.actor
        self.view.reseed(draw_seed(torch.default_generator))
        if is_first:
            data = self.view.sample(SURVEY).to(actor.device)
            actor.normalizer.update(data["observation"], team, gently=actor.is_trained)
            actor.needs_mask = actor.needs_mask or "action_mask" in data

    def sample(self, count: int, length: int) -> TensorDict:
        """Return windows on the actor's device, and in the layout's dtypes."""
        actor, remembers = self.actor, self.actor.memory is not None
        starts = self.view.window_starts(count, length, balance=remembers)
        windows = self.view.windows(starts, length).to(actor.device)
        windows = windows.exclude("memory", ("next", "memory"), "log_prob")  # Not ours.
        found = leaves(actor.action_space, ("action",))
        dtypes = {key: dtype_of(leaf) for key, leaf in found.items()}
        dtypes |= {("next", "reward"): torch.float32, ("is_init",): torch.bool}
        dtypes |= {("next", flag): torch.bool for flag in ("terminated", "truncated")}
        dtypes |= {(*root, "action_mask"): torch.bool for root in [(), ("next",)]}
        for key, dtype in dtypes.items():
            if (value := windows.get(key, None)) is not None and value.dtype != dtype:
                windows[key] = value.to(dtype)
        if remembers:
            memory = self._memory_at(starts, length).expand(-1, length, -1)
            windows["memory"] = windows["next", "memory"] = memory
        return windows

    @torch.no_grad()
    def _memory_at(self, starts: Any, piece: int) -> Tensor:
        """Return what the actor remembers at these rows, as ``[rows, 1, size]``."""
        steps = None
        for past in self.view.histories(starts, BURN_IN, piece):
            past = past.select("observation", "is_init").to(self.actor.device)
            if steps is not None:
                past["memory"] = steps["next", "memory"][:, -1:].expand(*past.shape, -1)
            steps = self.actor.unroll(past)
        assert steps is not None
        return steps["memory"][:, -1:] * ~steps["is_init"][:, -1:, None]


def joined(logged: TensorDict, played: TensorDict) -> TensorDict:
    """Return logged and played windows as one batch, with their common entries."""
    if "action_mask" in played and "action_mask" not in logged:
        raise ValueError("The env has action masks, so the dataset needs them too.")
    logged["log_prob"] = torch.full_like(logged["next", "reward"], torch.nan)
    keys = set(logged.keys(True, True)) & set(played.keys(True, True))
    return played.select(*keys).apply(
        lambda ours, theirs: torch.cat([theirs.to(ours.dtype), ours]),
        logged.select(*keys),
        batch_size=[len(logged) + len(played), played.shape[1]],
    )
