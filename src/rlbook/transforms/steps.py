"""Counting steps, and ending episodes by the count."""

import warnings

import torch
from gymnasium.spaces import Box, Dict, Space
from tensordict import TensorDict

from rlbook.core.checks import as_count, check_choice
from rlbook.core.spaces import flatten
from rlbook.transforms.base import Transform


class StepCounter(Transform):
    """Count each episode's steps in ``step_count``, and optionally limit them.

    It only ever raises a flag: an episode that the env ends stays ended.

    Args:
        max_steps: The step on which to end the episode.
        truncated_key: The flag to raise. ``"truncated"`` means that we stop watching
            a task that goes on. ``"terminated"`` makes the limit part of the task.
        observe_time: Make the observation a Dict of ``observation`` and ``time_left``,
            which falls from 1 to 0. Without it, a task with a deadline is not Markov.
    """

    may_read_done = False

    def __init__(
        self,
        max_steps: int | None = None,
        *,
        truncated_key: str = "truncated",
        observe_time: bool = False,
    ) -> None:
        super().__init__()
        check_choice("truncated_key", truncated_key, ["truncated", "terminated"])
        if max_steps is None and (observe_time or truncated_key == "terminated"):
            raise ValueError("A deadline needs a length. Pass max_steps too.")
        self.max_steps = None if max_steps is None else as_count("max_steps", max_steps)
        self.truncated_key = truncated_key
        self.observe_time = observe_time

    def observation_space(self, inner: Space) -> Space:
        if self.observe_time:
            return Dict(observation=inner, time_left=Box(0, 1, shape=(1,)))
        return inner

    def on_reset(self, data: TensorDict) -> None:
        device = next(iter(flatten(data["observation"]).values())).device
        zero = torch.zeros(data.shape, dtype=torch.int64, device=device)
        data.setdefault("step_count", zero)  # Several counters share one count.
        self._show_time(data)

    def on_step(self, data: TensorDict, outcome: TensorDict) -> None:
        count = outcome["step_count"] = data["step_count"] + 1
        if self.max_steps is not None:
            flag = self.truncated_key
            outcome[flag] = outcome[flag] | (count >= self.max_steps)
        self._show_time(outcome)

    def _show_time(self, data: TensorDict) -> None:
        if self.observe_time:
            left = 1 - data["step_count"][:, None] / self.max_steps
            data["observation"] = {
                "observation": data["observation"],
                "time_left": left,
            }

    def time_limit(self, inner: int | None, how_to_lift: str) -> int | None:
        if inner and self.max_steps and inner < self.max_steps:
            fault = (
                f"StepCounter(max_steps={self.max_steps}) will never be reached: the "
                f"env beneath has a limit of {inner} steps. To lift that limit, "
                f"{how_to_lift}."
            )
            if self.truncated_key == "terminated" or self.observe_time:
                raise ValueError(fault)  # The task would not be the one asked for.
            warnings.warn(fault, stacklevel=3)
        return min(filter(None, [inner, self.max_steps]), default=None)

    def extra_repr(self) -> str:
        return (
            f"{self.max_steps}, truncated_key={self.truncated_key!r}, "
            f"observe_time={self.observe_time}"
        )
