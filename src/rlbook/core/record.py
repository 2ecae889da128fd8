"""Steps, written into storage that is made once."""

import torch
from tensordict import TensorDict

from rlbook.core.spaces import flatten

BLOCK = 2**23  # Bytes of steps to write at once. One at a time would be slower.


class Record:
    """Takes ``steps`` batches of one layout, and holds them as ``[envs, steps]``."""

    whole: TensorDict

    def __init__(self, steps: int) -> None:
        self.steps = steps
        self._waiting: list[TensorDict] = []
        self._written = self._block = 0

    def add(self, step: TensorDict) -> None:
        """Take the next step. It is not copied at once, so leave it unchanged."""
        if not self._block:
            size = sum(getattr(x, "nbytes", 0) for x in flatten(step).values())
            self._block = max(2, BLOCK // max(1, size))
        self._waiting.append(step)
        start, end = self._written, self._written + len(self._waiting)
        if end < self.steps and len(self._waiting) < self._block:
            return
        if not start and end == self.steps:
            self.whole = torch.stack(self._waiting, dim=1)
        else:
            if not start:
                self.whole = step.unsqueeze(1).new_empty(len(step), self.steps)
            torch.stack(self._waiting, dim=1, out=self.whole[:, start:end])
        self._waiting, self._written = [], end
