"""Processes that train one agent together. A lone process is a team of one."""

import atexit
import os
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import timedelta
from functools import cache, partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from rlbook.core.device import CPU

TIMEOUT = timedelta(minutes=5)  # For a machine gone silent. A crash shows at once.
PATIENCE = timedelta(days=7)  # Between rounds, where one process may be evaluating.


@dataclass(frozen=True)
class Team:
    """This process's place among ``size``. All must call the same methods in turn."""

    rank: int = 0
    size: int = 1
    device: torch.device = CPU

    @classmethod
    def join(cls, device: torch.device, wanted: bool | None = True) -> "Team":
        """Meet the other processes that ``torchrun`` started, if that is ``wanted``.

        :meta private:
        """
        if wanted is None and int(os.environ.get("WORLD_SIZE", 1)) > 1:
            warnings.warn(
                "This is one of several processes, and each will train alone. Pass "
                "distributed=True to train together, or False if you mean it.",
                stacklevel=3,
            )
        if not wanted:
            return ALONE
        if not dist.is_initialized():
            if not dist.is_torchelastic_launched():
                raise RuntimeError(
                    "distributed=True needs processes to share the work with. Start "
                    "the script with: torchrun --standalone --nproc-per-node 2 train.py"
                )
            if device.type == "cuda":
                torch.cuda.set_device(device)
            backend = dist.get_default_backend_for_device(device)
            dist.init_process_group(backend, timeout=TIMEOUT)
            atexit.register(_leave)
        return cls(dist.get_rank(), dist.get_world_size(), device)

    def mean(self, tensor: Tensor) -> Tensor:
        """Return the mean of everyone's ``tensor``."""
        if self.size == 1:
            return tensor
        self._talk(dist.all_reduce, share := tensor / self.size)
        return share

    def total(self, *numbers: float) -> list[float]:
        """Return the sum of everyone's ``numbers``, place by place."""
        if self.size == 1:
            return list(numbers)
        sums = torch.tensor(numbers, dtype=torch.float64, device=self.device)
        self._talk(dist.all_reduce, sums)
        return sums.tolist()

    def any(self, flag: bool) -> bool:
        """Say whether anyone's ``flag`` is true, however long the others take.

        :meta private:
        """
        if self.size == 1:
            return flag
        count = torch.tensor(int(flag), device=CPU)
        self._talk(partial(dist.all_reduce, group=_patient(dist.group.WORLD)), count)
        return bool(count)

    def stack(self, tensor: Tensor) -> Tensor:
        """Return everyone's ``tensor`` along a new first axis, in order of rank."""
        if self.size == 1:
            return tensor[None]
        places = tensor.new_zeros(self.size, *tensor.shape)
        places[self.rank] = tensor
        self._talk(dist.all_reduce, places)
        return places

    def average_gradients(self, weights: Iterable[Tensor]) -> None:
        """Replace each gradient by the team's mean, in one message."""
        if self.size > 1:
            grads = [weight.grad for weight in weights if weight.grad is not None]
            mean = self.mean(torch.cat([grad.flatten() for grad in grads]))
            parts = mean.split([grad.numel() for grad in grads])
            for grad, part in zip(grads, parts, strict=True):
                grad.copy_(part.view_as(grad))

    def from_first(self, value: Any) -> Any:
        """Return rank 0's ``value``. Its tensors must be on the CPU."""
        self._talk(dist.broadcast_object_list, box := [value])
        return box[0]

    def check_same(self, **values: Any) -> None:
        """Refuse, on every rank, values that differ: we would fall out of step."""
        self._talk(dist.all_gather_object, everyones := [values] * self.size, values)
        if any(theirs != values for theirs in everyones):
            raise ValueError(
                f"All processes must agree, but the ranks have {everyones}."
            )

    def _talk(self, collective: Callable[..., Any], *message: Any) -> None:
        try:
            if self.size > 1:
                collective(*message)
        except RuntimeError as error:
            raise ConnectionError(
                f"Rank {self.rank} of {self.size} lost contact with another process. "
                "Look in that one's log, then start them all again with resume=."
            ) from error


ALONE = Team()


@cache
def _patient(world: Any) -> Any:
    return dist.new_group(backend="gloo", timeout=PATIENCE)


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()
