"""Gymnasium's envs behind the batched interface."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Dict
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array
from tensordict import TensorDict
from torch import Tensor

from rlbook.core.checks import as_count
from rlbook.core.device import Device
from rlbook.core.masks import as_mask
from rlbook.core.spaces import Nested, leaves, to_gym, to_tensors
from rlbook.envs.base import Env, where_rows
from rlbook.envs.gym_copy import Conformed, makers
from rlbook.envs.gym_masks import MaskReader
from rlbook.envs.gym_vector import Infos, check_separate, reset_rows, swapped
from rlbook.envs.gym_workers import Workers, start_workers


class GymEnv(Env):
    """Any Gymnasium env, as a batch of tensors.

    An action mask is found under ``action_mask`` in a Dict observation or in the info,
    or from an ``action_masks()`` method, in that order. An env that gives one must do
    so on every reset and step but an episode's last, where no mask allows every action.
    The rest of the info is ignored, unless ``info_keys`` names it.

    Args:
        env: An id, a function that makes a ``gymnasium.Env``, or a ``VectorEnv`` in
            any autoreset mode.
        num_envs: How many copies to make: one by default, and 2²⁰ at most, or 1,024
            if asynchronous. A vector env keeps its size.
        seed: Copy ``i`` is first reset with ``seed + i``, as in Gymnasium.
        device: Passed to :func:`rlbook.core.get_device`.
        asynchronous: Step each copy in its own process, which pays for slow simulators.
            The workers ignore Ctrl-C. If one raises or dies, or a KeyboardInterrupt
            cuts a step short, they are all stopped, and the env has to be made again.
        info_keys: Entries of each step's info to keep, as ``data["next", "info", key]``
            in float32. Each must be a number or a flag, and is NaN where it is absent.
            A trainer's curves show its mean over the last steps of episodes.
        **options: Passed to ``gymnasium.make``, or to your function.

    Example:
        >>> env = GymEnv("FrozenLake-v1", num_envs=3, is_slippery=False)
        >>> env.reset()["observation"].tolist()
        [0, 0, 0]
    """

    how_to_lift_limit = "pass max_episode_steps=-1 to GymEnv or to gymnasium.make"

    def __init__(
        self,
        env: str | Callable[..., gymnasium.Env] | VectorEnv,
        num_envs: int | None = None,
        *,
        seed: int | None = None,
        device: Device = None,
        asynchronous: bool = False,
        info_keys: str | Sequence[str] = (),
        **options: Any,
    ) -> None:
        self._name = env.strip() if isinstance(env, str) else None
        self.info_keys = (info_keys,) if isinstance(info_keys, str) else (*info_keys,)
        self._guard: Callable[[], Any] = nullcontext  # Around each call to the copies.
        if not isinstance(env, VectorEnv):
            most = 1024 if asynchronous else 2**20
            count = as_count("num_envs", 1 if num_envs is None else num_envs, most)
            drawn, plain = makers(env, options, self.info_keys)
            mode = AutoresetMode.DISABLED
            if asynchronous:
                env = start_workers([drawn] * count)  # They draw all or none.
            else:
                functions = [drawn, *[plain] * (count - 1)]
                env = SyncVectorEnv(functions, copy=False, autoreset_mode=mode)
        elif num_envs not in (None, env.num_envs) or asynchronous or options:
            raise ValueError(
                f"This vector env is already made, with {env.num_envs} envs, so it "
                "takes no other num_envs and no options. Pass its id instead."
            )
        elif isinstance(core := env.unwrapped, SyncVectorEnv):
            copies = [Conformed(copy, keys=None) for copy in core.envs]
            self._guard = partial(swapped, core, copies)
        super().__init__(env.num_envs, seed, device)
        if seed is None:
            self._next_seed: int | None = None
        self._vector = env
        self.observation_space = env.single_observation_space
        self.action_space = env.single_action_space
        leaves(self.observation_space, ("observation",))
        leaves(self.action_space, ("action",))
        self._masks = MaskReader(self.action_space, self.device, repr(self))
        self._inspect(env.unwrapped)

    def _inspect(self, core: Any) -> None:
        """Learn how the vector env resets, and where its limit and its masks are."""
        # The attribute comes first: vector envs of one class can share their metadata.
        declared = core.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        mode = AutoresetMode(getattr(core, "autoreset_mode", declared))
        self._resets_itself = mode == AutoresetMode.SAME_STEP
        has_copies = self._has_copies = isinstance(core, SyncVectorEnv | AsyncVectorEnv)

        # Without shared memory, an async worker forgets that it was reset by hand.
        forgets = mode == AutoresetMode.NEXT_STEP and not getattr(
            core, "shared_memory", 1
        )
        if forgets or not (has_copies or self._resets_itself or self.num_envs == 1):
            raise ValueError(
                f"{core} cannot reset single rows, so its data would run across "
                'episodes. Pass the id instead, as in GymEnv("CartPole-v1", 8).'
            )
        if isinstance(core, SyncVectorEnv):
            check_separate(core)
        self._workers = Workers(core) if isinstance(core, AsyncVectorEnv) else None
        if self._workers:
            self._guard = self._workers.exchange
        self._infos = Infos(self.num_envs, self.info_keys)
        if has_copies:
            self._infos.lend_to(core)

        def copies_have(name: str) -> bool:
            return has_copies and all(self._ask("has_wrapper_attr", name))

        self.max_steps = getattr(core, "max_episode_steps", None)
        if copies_have("_max_episode_steps"):
            self.max_steps = self._ask("_max_episode_steps")[0]
        space = self.observation_space
        self.mask_is_observed = (
            isinstance(space, Dict) and "action_mask" in space.spaces
        )
        self._has_mask_method = copies_have("action_masks")

    def _ask(self, name: str, *arguments: Any) -> list[Any]:
        """Return each copy's attribute, or what its method returns."""
        core: Any = self._vector.unwrapped
        with self._guard():
            return list(core.call(name, *arguments))

    def reseed(self, seed: int) -> None:
        super().reseed(seed)
        self._next_seed = int(seed)

    def _reset(self, rows: Tensor | None) -> TensorDict:
        if rows is None:
            seed, self._next_seed = self._next_seed, None
            self._restarted = np.zeros(self.num_envs, bool)  # By same-step mode.
            with self._guard():
                result = self._vector.reset(seed=seed)
            self._shown = self._read(*result, self._restarted, "the reset after step")
            return self._batch(self._shown)

        ended = np.bincount(rows.numpy(force=True), minlength=self.num_envs) > 0
        if np.count_nonzero(due := ended & ~self._restarted):
            if not (self._has_copies or ended.all()):
                raise ValueError(
                    f"A transform ended an episode, but {self._vector} cannot reset "
                    "single rows. Give GymEnv the id or a function instead."
                )
            with self._guard():
                if self._has_copies and self.num_envs > 1:
                    result = reset_rows(self._vector, due)
                else:
                    result, due = self._vector.reset(), ended
            fresh = self._read(*result, ~due, "the reset after step")
            self._shown = self._merge(due, fresh) if self._resets_itself else fresh
        return self._batch(self._shown)

    def _step(self, data: TensorDict) -> TensorDict:
        action = to_gym(self.action_space, data["action"])
        with self._guard():
            observation, reward, terminated, truncated, info = self._vector.step(action)
        if isinstance(info, list):
            info = self._infos.batch(info)
        arrays = {
            "reward": np.array(reward, np.float32).ravel(),
            "terminated": np.array(terminated, bool).ravel(),
            "truncated": np.array(truncated, bool).ravel(),
        }
        done = idle = arrays["terminated"] | arrays["truncated"]
        if self._resets_itself:
            self._restarted, idle = done, np.zeros_like(done)
        shown = self._shown = self._read(observation, info, idle, "step")
        if self._resets_itself and done.any():
            shown = self._read_final(info, done)
        paid: Any = {
            key: torch.from_numpy(x).to(self.device) for key, x in arrays.items()
        }
        if self.info_keys:
            numbers = self._infos.numbers(info, done & self._resets_itself)
            paid["info"] = {k: torch.from_numpy(x).to(self.device) for k, x in numbers}
        return self._batch(shown | paid)

    def _read(
        self, observation: Any, info: Any, idle: np.ndarray, when: str
    ) -> dict[Any, Nested]:
        """Return what the copies show. The ``idle`` ones are not about to act."""
        seen = to_tensors(
            self.observation_space, observation, self.device, "observation"
        )
        if self.mask_is_observed:
            mask = as_mask(self.action_space, seen["action_mask"])
            return {"observation": seen, "action_mask": mask}
        if isinstance(info, list):
            info = self._infos.batch(info)
        if self._has_mask_method and "action_mask" not in info:
            if self._resets_itself:
                raise ValueError(
                    "In same-step mode, action_masks() cannot be asked about the last "
                    "observation of an episode. Pass the id or a function instead."
                )
            info = {"action_mask": self._ask("action_masks")}
        masks = self._masks.read(info, idle, f"{when} {self._step_count}")
        return {"observation": seen} | masks

    def _read_final(self, info: dict[str, Any], done: np.ndarray) -> dict[Any, Nested]:
        """Put back the true successors, which same-step mode moves into the info."""
        space, finals = self.observation_space, info["final_obs"]
        filler = finals[done.argmax()]
        rows = [finals[row] if ended else filler for row, ended in enumerate(done)]
        empty: Any = create_empty_array(space, self.num_envs)
        last = concatenate(space, rows, empty), info.get("final_info", {})
        return self._merge(done, self._read(*last, np.ones_like(done), "step"))

    def _merge(self, rows: np.ndarray, new: dict[Any, Nested]) -> dict[Any, Nested]:
        return where_rows(torch.tensor(rows, device=self.device), new, self._shown)

    def render(self) -> np.ndarray:
        core: Any = self._vector.unwrapped
        if core.render_mode != "rgb_array":
            raise ValueError(f'To draw {self}, make it with render_mode="rgb_array".')
        if not self.reset_count and self._name:
            raise ResetNeeded("Call env.reset() before the first env.render().")
        if isinstance(core, SyncVectorEnv):
            return np.array(core.envs[0].render())
        with self._guard():
            return np.array(core.render()[0])

    def close(self) -> None:
        """Close every copy. A worker that takes over ten seconds to do so is killed."""
        if self._workers:
            self._workers.stop(patience=10)
        self._vector.close()

    def __repr__(self) -> str:
        name = f"{self._name!r}, " if self._name else ""
        return f"GymEnv({name}num_envs={self.num_envs})"
