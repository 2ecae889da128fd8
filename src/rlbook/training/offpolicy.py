"""What all learners from stored steps share: drawing batches, and stepping on them.

A learner has two halves. One is where its steps come from: ``Online`` or ``Offline``.
The other is its gradient step, ``update``, which is in the algorithm's own file.
"""

import math
from collections.abc import Iterator
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import torch
from tensordict import TensorDict
from torch import Tensor

from rlbook.actors.actor import check_head
from rlbook.core.optim import Adam, late_decay, weights_of
from rlbook.core.spaces import entries, map_nested
from rlbook.runs.settings import Count, NonNegative, auto
from rlbook.training.learner import Learner

MOST_DRAWS = 16  # Batches that are drawn at once, which shares out the cost of drawing.
MOST_NUMBERS = 2**21  # In their observations together.


class OffPolicy(Learner):
    """Learns from windows of stored steps.

    Each gradient step moves every optimiser that ``setup`` has assigned to ``self``.

    Keyword Args:
        batch_size: Windows in one gradient step: 128, 256 for SAC, or 16 with memory.
        learning_rate: Adam's step size, which :meth:`schedule` scales.
        window: The steps in each window, and never fewer than a target needs. With
            memory it is 64: all are trained on, and gradients reach that far back.
            Otherwise only the first is trained on, and ``sample`` can look at the rest.
    """

    _: KW_ONLY
    batch_size: Count = auto(lambda self: 128 if self.actor.memory is None else 16)
    learning_rate: NonNegative = 2e-3
    window: Count = auto(lambda self: 1 if self.actor.memory is None else 64)

    heads: ClassVar[tuple[str, ...]] = ("probabilistic",)  # The actors that it trains.

    def check(self) -> None:
        check_head(type(self).__name__, self.actor, *self.heads)

    def setup(self) -> None:
        self.optimizer = Adam(self.actor.parameters(), self.learning_rate)
        self._draws = 1  # How many batches sample is to draw.

    def schedule(self, share_done: float) -> float:
        """Return the factor on each learning rate. From halfway it falls to 0."""
        return late_decay(share_done)

    def sample(self) -> TensorDict:
        """Draw the windows of the next few gradient steps, as ``[windows, time]``.

        They are dealt out to those steps in turn, like cards, and are all that the
        steps see. So this is the place to relabel goals or rewards.
        """
        raise NotImplementedError

    def fold(self, windows: TensorDict) -> TensorDict:
        """Return a row for each step that is trained on, as :meth:`loss` takes them."""
        return rows_at(windows, self._trained(windows))

    def loss(self, batch: TensorDict) -> Any:
        """Return the loss of a batch of rows."""
        raise NotImplementedError

    def learn(self, count: int) -> dict[str, Tensor]:
        """Take ``count`` gradient steps, and report on the last."""
        weights = weights_of(self._optimizers)
        if len(set(weights)) < len(weights):
            raise ValueError(
                "Two of the trainer's optimisers share a weight, which each step would "
                "move twice. Give each weight one, or assign yours to self.optimizer."
            )
        return self.take_steps(self._batches(count))

    def _batches(self, count: int) -> Iterator[TensorDict]:
        """Yield the rows of ``count`` gradient steps."""
        while count > 0:
            self._draws = min(count, self._most_draws)
            windows, self._draws = self.sample(), 1
            parts = min(count, max(1, len(windows) // self._share))
            windows = windows[: len(windows) // parts * parts]
            if self.actor.memory is None:
                yield from self.fold(windows).reshape(-1, parts).unbind(1)
            else:  # The memory depends on the weights, so each step unrolls its own.
                for hand in windows.reshape(-1, parts, windows.shape[1]).unbind(1):
                    yield self.fold(self.actor.unroll(hand))
            count -= parts

    def _trained(self, windows: TensorDict) -> Tensor:
        """Return the places, among all of the windows' steps, of those to train on."""
        valid = windows["valid"].flatten()
        places = torch.arange(len(valid), device=valid.device)
        if self.actor.memory is None:
            return places[:: windows.shape[1]]
        # Real steps stand in for the padding, so that every batch has one shape.
        return places.where(valid, valid.float().multinomial(len(valid), True))

    @property
    def _share(self) -> int:
        """This process's windows in one gradient step."""
        return math.ceil(self.batch_size / self.team.size)

    @property
    def _length(self) -> int:
        return self.window

    @property
    def _most_draws(self) -> int:
        numbers = self._share * self._length * entries(self.actor.observation_space)
        return min(MOST_DRAWS, math.ceil(MOST_NUMBERS / max(1, numbers)))


def rows_at(windows: TensorDict, places: Tensor) -> TensorDict:
    """Return the steps at these places, counted through one window after another."""
    rows = map_nested(lambda x: x.flatten(0, 1).index_select(0, places), windows)
    return TensorDict(rows, [len(places)])
