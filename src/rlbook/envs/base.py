"""The interface that every env has."""

import uuid
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from tensordict import TensorDict
from torch import Tensor

from rlbook.core.checks import as_count
from rlbook.core.device import Device, get_device
from rlbook.core.digest import digest
from rlbook.core.spaces import Nested, check_resolution, leaves, to_tensors

# Attributes that say nothing of which task an env is.
PASSING: tuple[str, ...] = ("state", "reset_count", "canvas_size", "made_with")
PASSING += ("_age", "_identity", "_step_count", "_watched")
OUTCOME_DTYPES = {
    "reward": torch.float32,
    "terminated": torch.bool,
    "truncated": torch.bool,
}
WATCHED_STEPS = 256  # The first, in which float32 must show how a large entry changes.


class Env(ABC):
    """A batch of ``num_envs`` parallel envs, one in each row, that step together.

    An env never resets behind your back, so the observation that :meth:`step` returns
    is always the true successor::

        data = env.reset()
        while True:
            data["action"] = ...
            outcome = env.step(data)
            data = env.reset_done(outcome)

    To write an env, subclass :class:`TensorEnv`.

    Attributes:
        num_envs: How many parallel envs there are: 2²⁸ at most.
        observation_space: What one env shows. Dicts and Tuples nest up to 100 deep.
        action_space: What one env takes.
        max_steps: The step on which the env cuts an episode off, if any.
        device: Where its tensors live.
        generator: The source of a tensor env's randomness, and of the seeds for the
            actions that a rollout samples.
    """

    observation_space: Space
    action_space: Space
    max_steps: int | None = None

    _step_count = 0
    info_keys: tuple[str, ...] = ()
    made_with: dict[str, Any] = {}  # The options that a card needs.
    how_to_lift_limit = "make the env with max_steps=None"
    mask_is_observed = False  # Whether the mask is observation["action_mask"].

    def __init__(self, num_envs: int, seed: int | None, device: Device) -> None:
        self.num_envs = as_count("num_envs", num_envs, most=2**28)
        self.device = get_device(device)
        self.generator = torch.Generator(self.device)
        self.reseed(self.generator.seed() if seed is None else seed)
        self.reset_count, self._identity = 0, uuid.uuid4().hex
        self._watched: dict[str, list[np.ndarray]] = {}

    @property
    def unwrapped(self) -> "Env":
        """The env beneath all transforms."""
        return self

    @property
    def essential_transforms(self) -> list[str]:
        """Those that an actor which is trained here cannot do without.

        :meta private:
        """
        return []

    def check_scores(self) -> None:  # noqa: B027
        """Refuse to be scored, if the rewards so far were not the task's own.

        :meta private:
        """

    def check_info_keys(self) -> None:  # noqa: B027
        """Refuse any of ``info_keys`` that no step has reported.

        :meta private:
        """

    def choose_episodes(self, episodes: list[dict[str, Any]]) -> int:
        """Have the first rows play these episodes, and return how many of them can.

        Each has the ``seed`` and perhaps the ``options`` of Gymnasium's ``reset``. They
        hold until a call with none. The caller reseeds by the first, which is all that
        an env with one generator for its whole batch can follow.

        :meta private:
        """
        if any("options" in episode for episode in episodes):
            raise TypeError(
                f"{self} takes no options, so list its episodes by seed. Options are "
                "for a GymEnv that was given an id or a function."
            )
        return 1

    @cached_property
    def fingerprint(self) -> str:
        """A hash of how the env was made, which tells one layout from another.

        :meta private:
        """
        made = {name: x for name, x in vars(self).items() if name not in PASSING}
        return digest([made, self.unwrapped is self or self.unwrapped.fingerprint])

    def reset(self, *, seed: int | None = None) -> TensorDict:
        """Start a new episode in every env, and return what an actor needs."""
        if seed is not None:
            self.reseed(seed)
        self.unwrapped.reset_count += 1
        data = self._reset(None)
        data["is_init"] = torch.ones(
            self.num_envs, dtype=torch.bool, device=self.device
        )
        return data

    def step(self, data: TensorDict) -> TensorDict:
        """Take ``data["action"]``, and return what a rollout stores under ``next``.

        That is ``observation``, ``reward``, ``terminated``, ``truncated`` and ``done``.
        """
        if not (torch.compiler.is_compiling() or self.unwrapped.reset_count):
            raise RuntimeError("Call env.reset() before the first env.step().")
        if not isinstance(data, TensorDict):
            raise TypeError('Set data["action"] in what reset gave, and pass data.')
        outcome = self.raw_step(data)
        done = outcome["terminated"] | outcome["truncated"]
        if done.dtype != torch.bool or outcome["reward"].dtype != torch.float32:
            for key, dtype in OUTCOME_DTYPES.items():  # A transform has changed one.
                outcome[key] = outcome[key].to(dtype)
        return outcome.set("done", done.bool())

    def reset_done(self, outcome: TensorDict) -> TensorDict:
        """Return the next step's input, restarting only the envs that are done."""
        done = outcome["done"]
        data = outcome.exclude("reward", "terminated", "truncated", "done")
        if self.unwrapped.info_keys:
            del data["info"]
        if len(rows := self.unwrapped.rows_to_reset(done)):
            for key, fresh in self._reset(rows).items():
                data[key] = put_rows(rows, _take_rows(rows, fresh), outcome[key])
        data["is_init"] = done
        return data

    def rows_to_reset(self, done: Tensor) -> Tensor:
        """Return the indices of the rows that are done, or else the flags themselves.

        :meta private:
        """
        return done.nonzero().squeeze(1)

    def render(self) -> np.ndarray:
        """Return a picture of the first env: uint8, ``[height, width, 3]``."""
        raise NotImplementedError(f"{self} cannot draw itself.")

    def close(self) -> None:  # noqa: B027
        """Release any processes and windows."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}(num_envs={self.num_envs})"

    @abstractmethod
    def _reset(self, rows: Tensor | None) -> TensorDict:
        """Restart the envs of :meth:`rows_to_reset`, or all, and return a whole batch.

        Only their rows of it count.
        """

    @abstractmethod
    def _step(self, data: TensorDict) -> TensorDict:
        """Do the work of :meth:`step`, but for ``done``."""

    def raw_reset(self, rows: Tensor | None) -> TensorDict:
        """Restart these envs, or all, for an env that wraps this one.

        :meta private:
        """
        return self._reset(rows)

    def raw_step(self, data: TensorDict) -> TensorDict:
        """Step without the checks and without ``done``, for an env that wraps this one.

        :meta private:
        """
        self._step_count += 1
        return self._step(data)

    def reseed(self, seed: int) -> None:
        """Seed what is still to come, and leave the running episodes as they are.

        :meta private:
        """
        self.generator.manual_seed(int(seed))

    def snapshot_episodes(self) -> dict[str, Any]:
        """Return what :meth:`restore_episodes` needs to carry on from here.

        A simulator's state is out of reach, so by default this only marks the moment.

        :meta private:
        """
        return {"moment": [self._identity, self.reset_count, self._step_count]}

    def restore_episodes(self, snapshot: dict[str, Any]) -> bool:
        """Go back to a snapshot if that can be done, and say whether it was.

        :meta private:
        """
        return snapshot.get("moment") == self.snapshot_episodes()["moment"]

    def _batch(self, entries: dict[str, Nested]) -> TensorDict:
        return TensorDict(entries, batch_size=[self.num_envs])

    def _tensors(self, space: Space, batch: Any, name: str = "observation") -> Nested:
        """Return one step's arrays as tensors, or refuse what would be lost."""
        return to_tensors(space, batch, self.device, name, self._watch)

    def _watch(self, batch: np.ndarray, name: str) -> None:
        """Follow a float64 entry in the first env, where a timestamp would show."""
        if len(steps := self._watched.setdefault(name, [])) < WATCHED_STEPS:
            steps.append(batch[0].copy())
            if len(steps).bit_count() == 1:  # Each time that the count has doubled.
                check_resolution(np.stack(steps), name)


def check_is_env(env: object) -> None:
    """Refuse anything else, most often a bare Gymnasium env, and unusable spaces."""
    if not isinstance(env, Env):
        raise TypeError(
            f"Expected an rlbook env; got {type(env).__name__}. Check the order of the "
            "arguments. If it is Gymnasium's, wrap it: GymEnv(lambda: MyEnv())."
        )
    for name in ("observation", "action"):
        if (space := getattr(env, f"{name}_space", None)) is not None:
            leaves(space, (name,))


def _take_rows(rows: Tensor, value: Nested) -> Nested:
    if rows.dtype == torch.bool:
        return value
    return value.index_select(0, rows) if isinstance(value, Tensor) else value[rows]


def put_rows(rows: Tensor, new: Nested, old: Nested) -> Nested:
    """Return a copy of ``old``, with the rows of ``new`` at these indices.

    Given a flag for each row instead, ``new`` has every row too.
    """
    if not isinstance(new, Tensor):
        return {key: put_rows(rows, part, old[key]) for key, part in new.items()}
    if len(new) != len(rows):
        raise ValueError("initial_state must return `count` rows, not self.num_envs.")
    if rows.dtype == torch.bool:
        return where_rows(rows, new.to(old.dtype), old)
    return old.clone().index_copy_(0, rows, new.to(old.dtype))


def where_rows(rows: Tensor, new: Nested, old: Nested) -> Nested:
    """Take ``new`` in the rows that are marked, and ``old`` in the others."""
    if new is old:
        return new
    if not isinstance(new, Tensor):
        return {key: where_rows(rows, part, old[key]) for key, part in new.items()}
    return torch.where(rows.view(-1, *[1] * (new.ndim - 1)), new, old)
