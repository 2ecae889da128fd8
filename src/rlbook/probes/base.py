"""What the probes share."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from gymnasium.spaces import Box, Discrete
from tensordict import TensorDict
from torch import Tensor

from rlbook.core.spaces import Nested
from rlbook.envs import TensorEnv

GAMMA = 0.6  # Low, so that values settle quickly and each fault lands far away.
TOLERANCE = 0.2  # Of a value.
PASS_MARK = 0.8  # Of a score for which guessing earns 0.5.
CARDS = 16  # Enough that an untrained network is not right by luck.


@dataclass(frozen=True)
class Finding:
    """One measurement, and what is likely broken if it is wrong."""

    seen: str
    fault: str | None


class Probe(TensorEnv):
    """An env that asks one thing of a learner. Its state is a card and a step count.

    There are 16 cards, and the "coin" is whether the card is odd.

    Attributes:
        needs_memory: Whether the observation alone is not enough.
    """

    observation_space = Box(0, 1, (1,))
    action_space: Any = Discrete(2)
    needs_memory = False
    has_continuous_form = True

    def __init__(self, num_envs: int, *, continuous: bool, **options: Any) -> None:
        super().__init__(num_envs, **options)
        if continuous:
            self.action_space = Box(-1, 1, (1,))

    def initial_state(self, count: int) -> Nested:
        card = self.uniform(0, CARDS, (count,)).floor()
        return {"card": card, "coin": card % 2, "step": torch.zeros_like(card)}

    def observe(self, state: Nested) -> Tensor:
        return state["coin"][:, None]

    def transition(
        self, state: Nested, action: Nested
    ) -> tuple[Nested, Tensor, Tensor]:
        return state | {"step": state["step"] + 1}, *self.pay(state, action)

    @abstractmethod
    def pay(self, state: Nested, action: Nested) -> tuple[Tensor, Tensor]:
        """Return the reward, and whether the episode has terminated."""

    @abstractmethod
    def judge(self, data: TensorDict) -> Iterator[Finding]:
        """Mark a flat batch of greedy play, with ``value`` if there is a critic."""


def aim(action: Tensor, coin: Tensor) -> Tensor:
    """Pay 1 for naming the coin, 0 for naming the other side, and 0.5 for neither."""
    if action.is_floating_point():
        return 0.5 + action[:, 0] * (coin - 0.5)
    return (action == coin).float()


def values(data: TensorDict, is_second: Tensor) -> tuple[float, float]:
    """Return the mean value of the steps that are not marked, and of those that are."""
    value = data["value"]
    return value[~is_second].mean().item(), value[is_second].mean().item()


def near(found: tuple[float, ...], *wanted: float) -> bool:
    """Say whether each value is within the tolerance of its own."""
    return all(abs(x - y) < TOLERANCE for x, y in zip(found, wanted, strict=True))
