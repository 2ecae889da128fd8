"""Defaults that follow a task's spaces and budget, and never its name."""

import math
from typing import Any

from gymnasium import Space

from rlbook.actors.qcritic import width_of
from rlbook.core.spaces import leaves
from rlbook.runs.settings import Auto

SMALL = 6  # Numbers in an observation, as in the classic control tasks.


def by_size(small: float, large: float) -> Any:
    """Return a default with one value for a small task, and one for any other."""
    shown = f"by_size({small}, {large})"
    return Auto(lambda trainer: small if is_small(trainer) else large, shown)


def is_small(trainer: Any) -> bool:
    """Say whether a trainer's task is small, and so needs little computation."""
    return entries(trainer.actor.observation_space) <= SMALL


def entries(space: Space) -> int:
    """Return how many numbers a member of a space has."""
    return sum(math.prod(leaf.shape or ()) for leaf in leaves(space).values())


def by_action(trainer: Any, few: int, some: int, many: int) -> int:
    """Choose by whether the action has up to two entries, up to four, or more."""
    count = entries(trainer.actor.action_space)
    return few if count <= 2 else some if count <= 4 else many


def critic_width(trainer: Any) -> int:
    """Return a width that follows the actor's."""
    return max(width_of(trainer.actor), 64 if is_small(trainer) else 128)


def warmup_steps(trainer: Any) -> int:
    """Return a tenth of the budget, within reason."""
    return min(max(1024, trainer.total_steps // 10), 10_000)


def capacity(trainer: Any) -> int:
    """Return the capacity of a buffer that holds a whole run, within reason."""
    parts: Any = leaves(trainer.actor.observation_space).values()
    size = sum(entries(part) * (1 if part.dtype == "uint8" else 4) for part in parts)
    return max(100_000, min(trainer.total_steps, 1_000_000, 2**28 // max(1, size)))
