"""Gymnasium's envs behind the batched interface."""

import reprlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import cycle, islice
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.error import ResetNeeded
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array
from tensordict import TensorDict
from torch import Tensor

from rlbook.core.checks import as_count
from rlbook.core.device import Device
from rlbook.core.masks import as_mask, has_observed_mask
from rlbook.core.spaces import Nested, to_gym
from rlbook.envs.base import Env, check_is_env, where_rows
from rlbook.envs.gym_copy import Copy, conform, from_id
from rlbook.envs.gym_masks import Columns, mask_columns, mask_tensors
from rlbook.envs.gym_pools import Pool, is_pool
from rlbook.envs.gym_workers import Workers

Maker = Callable[..., gymnasium.Env]


class GymEnv(Env):
    """Any Gymnasium env, as a batch of tensors.

    An action mask is found under ``action_mask`` in a Dict observation or in the info,
    or from an ``action_masks()`` method, in that order. An env that gives one must do
    so on every reset and step but an episode's last, where no mask allows every action.
    The rest of the info is ignored, unless ``info_keys`` names it.

    A Box becomes float32 unless it is uint8. An entry that this would spoil is refused:
    an integer that it would round, or a float64, such as a timestamp or a coordinate,
    whose changes it hides in the first copy's first 256 observations.

    Args:
        env: An id, a function that makes a ``gymnasium.Env``, or a list with such a
            function for each copy. Or a vector env: EnvPool's, ``ale_py``'s, or a bare
            ``SyncVectorEnv``, whose copies are taken over. Any other native one must be
            in same-step mode, unless it has only one row. For an ``AsyncVectorEnv``,
            pass its ``env_fns``.
        num_envs: How many copies to make: one by default, and 2²⁰ at most, or 1,024
            if asynchronous. A list or a vector env keeps its size.
        seed: Copy ``i`` is first reset with ``seed + i``, as in Gymnasium.
        device: Passed to :func:`rlbook.core.get_device`.
        asynchronous: Step each copy in its own process, which pays for slow simulators.
            The workers ignore Ctrl-C. If one raises or dies, or a KeyboardInterrupt
            cuts a step short, they are all stopped, and the env has to be made again.
        info_keys: Entries of each step's info to keep, as ``data["next", "info", key]``
            in float32. Each must be a number or a flag, and is NaN where it is absent.
            In a trainer's curves and in ``compare``, its name stands for an episode's
            total, and ``final_`` and its name for its value at the last step.
        **options: Passed to ``gymnasium.make``, or to your function.

    Example:
        >>> env = GymEnv("FrozenLake-v1", num_envs=3, is_slippery=False)
        >>> env.reset()["observation"].tolist()
        [0, 0, 0]
    """

    how_to_lift_limit = "pass max_episode_steps=-1 to GymEnv or to gymnasium.make"

    def __init__(
        self,
        env: str | Maker | Sequence[Maker] | VectorEnv,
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
        self.made_with = options if self._name else {}
        self._vector: Any = env
        self._info_seen: set[str] = set()
        if not isinstance(env, VectorEnv):
            makers = _makers(env, num_envs, asynchronous, options)
            copies: Any = [partial(Copy, make, self.info_keys) for make in makers]
            self._vector = Workers(copies) if asynchronous else _in_process(copies)
        elif num_envs not in (None, env.num_envs) or asynchronous or options:
            raise ValueError(
                f"This vector env is already made, with {env.num_envs} envs, so it "
                "takes no other num_envs and no options. Pass its id instead."
            )
        elif type(env) is SyncVectorEnv:
            take = iter(env.envs).__next__
            copies = [partial(Copy, take, self.info_keys)] * env.num_envs
            self._vector = _in_process(copies, env.observation_mode)
        elif is_pool(env):
            self._vector = Pool(env)
        super().__init__(self._vector.num_envs, seed, device)
        if seed is None:
            self._next_seed: int | None = None
        self._is_native = self._vector is env or is_pool(env)
        self._resets_itself = self._is_native and _is_same_step(self._vector)
        self.observation_space = self._vector.single_observation_space
        self.action_space = self._vector.single_action_space
        check_is_env(self)
        self.mask_is_observed = has_observed_mask(self.observation_space)
        self._first_masks: Columns | None = None
        self.max_steps = getattr(self._vector.unwrapped, "max_episode_steps", None)
        if not self._is_native and self._all_have("_max_episode_steps"):
            self.max_steps = self.call("_max_episode_steps")[0]

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        """Call a method of every copy, and return a list of their results.

        An attribute that is no method is read. The running episodes go on, and a
        checkpoint does not record the call. Beneath transforms, use
        ``env.unwrapped.call``. A native vector env needs a ``call`` method of its own.

        Example:
            >>> env = GymEnv("CartPole-v1", num_envs=2)
            >>> _ = env.call("set_wrapper_attr", "gravity", 1.6)
            >>> env.call("gravity")
            [1.6, 1.6]
        """
        if name in ("reset", "step", "close"):
            raise ValueError(f"GymEnv must know of each {name}. Use env.{name} itself.")
        if self._is_native:
            if not hasattr(core := self._vector.unwrapped, "call"):
                raise TypeError(f"{core} has no copies to call. Call its own {name}.")
            return list(core.call(name, *args, **kwargs))
        if not self._all_have(name):
            raise AttributeError(f"Not every copy in {self} has {name!r}.")
        return list(self._vector.call("call_env", name, args, kwargs))

    def _all_have(self, name: str) -> bool:
        return all(self._vector.call("has_wrapper_attr", name))

    def check_scores(self) -> None:
        if isinstance(self._vector, Pool):
            self._vector.check_scores()

    def check_info_keys(self) -> None:
        copies = [] if self._is_native else self._vector.call("info_seen")
        seen = self._info_seen.union(*copies)
        if missing := [key for key in self.info_keys if key not in seen]:
            raise ValueError(
                f"No step of {self} has reported {missing}, of info_keys. Its info has "
                f"had {sorted(map(str, seen))}. Report a rare one as 0 otherwise."
            )

    def choose_episodes(self, episodes: list[dict[str, Any]]) -> int:
        if self._is_native:
            return super().choose_episodes(episodes)
        rows = list(islice(cycle(episodes or [{}]), self.num_envs))
        if not self._vector.closed:  # As it is after a worker's error.
            self._vector.set_attr("chosen_episode", rows)
        return self.num_envs

    def reseed(self, seed: int) -> None:
        super().reseed(seed)
        self._next_seed = int(seed)

    def _reset(self, rows: Tensor | None) -> TensorDict:
        if rows is None:
            seed, self._next_seed = self._next_seed, None
            self._restarted = np.zeros(self.num_envs, bool)  # By same-step mode.
            ended = ~self._restarted
        else:
            seed = None
            ended = np.bincount(rows.numpy(force=True), minlength=self.num_envs) > 0
        if np.count_nonzero(ended & ~self._restarted):
            if self._is_native and not (ended.all() or type(self._vector) is Pool):
                raise ValueError(
                    f"A transform ended an episode, but {self._vector} cannot reset "
                    "single rows. Give GymEnv the id or a function instead."
                )
            is_whole = rows is None or (ended.all() and type(self._vector) is not Pool)
            options = None if is_whole else {"reset_mask": ended}
            observation, info = self._vector.reset(seed=seed, options=options)
            self._current = self._read(
                observation, info, ~ended, "the reset after step"
            )
        return self._batch(self._current)

    def _step(self, data: TensorDict) -> TensorDict:
        action = to_gym(self.action_space, data["action"])
        observation, reward, terminated, truncated, info = self._vector.step(action)
        arrays: dict[Any, np.ndarray] = {
            "reward": np.array(reward, np.float32).ravel(),
            "terminated": np.array(terminated, bool).ravel(),
            "truncated": np.array(truncated, bool).ravel(),
        }
        done = idle = arrays["terminated"] | arrays["truncated"]
        if self._resets_itself:
            self._restarted, idle = done, np.zeros_like(done)
        outcome = self._current = self._read(observation, info, idle, "step")
        for key in self.info_keys:
            arrays["info", key] = self._numbers(info, key)
        if self._resets_itself and done.any():
            outcome = self._read_final(info, done)
            for key in self.info_keys:
                last = self._numbers(info.get("final_info", {}), key)
                arrays["info", key][done] = last[done]
        tensors = {k: torch.from_numpy(x).to(self.device) for k, x in arrays.items()}
        return self._batch(outcome | tensors)

    def _read(
        self, observation: Any, info: Any, idle: np.ndarray, when: str
    ) -> dict[Any, Nested]:
        """Return the observations and masks. The ``idle`` rows are not about to act."""
        if not isinstance(info, Mapping):
            raise TypeError(
                f"Expected one dict of info from {self._vector}; got "
                f"{reprlib.repr(info)}. If DictInfoToList wraps it, remove that."
            )
        found = {"observation": self._tensors(self.observation_space, observation)}
        if self.mask_is_observed:
            mask = found["observation"]["action_mask"]
        elif columns := self._read_masks(info, idle, when):
            mask = mask_tensors(columns, self.device)
        else:
            return found
        return found | {"action_mask": as_mask(self.action_space, mask)}

    def _read_masks(self, info: Any, idle: np.ndarray, when: str) -> Columns:
        """Return a column for each part that had a mask on the first reset."""
        if "action_mask" not in info and self._first_masks == {}:
            return {}
        masks = info.get("action_mask", ())
        if not self._is_native:
            masks = [row and row[0] for row in masks]  # Each Copy put it in a tuple.
        columns = mask_columns(masks, info.get("_action_mask"))
        if self._first_masks is None:
            self._first_masks = columns
        if columns.keys() - self._first_masks.keys():
            raise ValueError(
                f"{self} gave an action_mask on {when} {self._step_count} that its "
                "first reset did not. Give it from reset too."
            )
        for key, (first, _) in self._first_masks.items():
            _, given = columns.setdefault(key, (first, np.zeros(self.num_envs, bool)))
            if not (excused := given | idle).all():
                raise ValueError(
                    f"Copy {excused.argmin()} of {self} gave no "
                    f"{'.'.join(['action_mask', *key])} on {when} {self._step_count}. "
                    "Only an episode's last step can do without."
                )
        return {key: columns[key] for key in self._first_masks}

    def _read_final(self, info: Any, done: np.ndarray) -> dict[Any, Nested]:
        """Put back the true successors, which same-step mode moves into the info."""
        space, finals = self.observation_space, info["final_obs"]
        ended = {int(row): conform(space, finals[row]) for row in done.nonzero()[0]}
        filler = ended[int(done.argmax())]
        rows = [ended.get(row, filler) for row in range(self.num_envs)]
        empty: Any = create_empty_array(space, self.num_envs)
        last = concatenate(space, rows, empty), info.get("final_info", {})
        final = self._read(*last, np.ones_like(done), "step")
        return where_rows(torch.tensor(done, device=self.device), final, self._current)

    def _numbers(self, info: Any, key: str) -> np.ndarray:
        """Return an entry of the info as float32, with NaN where it is absent."""
        self._info_seen.update(info)
        column = np.ravel(info.get(key, np.full(self.num_envs, np.nan)))
        if len(column) != self.num_envs or column.dtype.kind not in "biuf":
            raise ValueError(
                f"info_keys keeps single numbers and flags, but info[{key!r}] holds "
                f"{reprlib.repr(column)}. Make a number of it in a Gymnasium wrapper."
            )
        return np.where(info.get(f"_{key}", True), column, np.nan).astype(np.float32)

    def render(self) -> np.ndarray:
        if self._vector.render_mode != "rgb_array":
            raise ValueError(f'To draw {self}, make it with render_mode="rgb_array".')
        if not self.reset_count and self._name:
            raise ResetNeeded("Call env.reset() before the first env.render().")
        if isinstance(self._vector, SyncVectorEnv):
            return np.array(self._vector.envs[0].render())
        return np.array(self._vector.unwrapped.render()[0])

    def close(self) -> None:
        """Close every copy. A worker that takes over ten seconds to do so is killed."""
        self._vector.close()

    def __repr__(self) -> str:
        name = f"{self._name!r}, " if self._name else ""
        return f"GymEnv({name}num_envs={self.num_envs})"


def _makers(
    env: Any, num_envs: int | None, asynchronous: bool, options: dict[str, Any]
) -> list[Maker]:
    """Return a function for each copy, from an id, a function or a list of them."""
    listed = env if isinstance(env, list | tuple) else [env]
    most = 1024 if asynchronous else 2**20
    count = as_count("num_envs", len(listed) if num_envs is None else num_envs, most)
    if isinstance(env, str):
        drawn, plain = from_id(env.strip(), options)
        listed = [drawn] + [drawn if asynchronous else plain] * (count - 1)
    elif listed is not env:
        listed *= count
    if not all(map(callable, listed)):
        raise TypeError(
            f"GymEnv needs an id, a function that makes an env, or a VectorEnv; got "
            f"{env}. Pass a function, as in GymEnv(lambda: MyEnv())."
        )
    if len(listed) != count:
        raise ValueError(f"Expected a function for each of {count} envs; got {env}.")
    return [partial(make, **options) for make in listed]


def _in_process(copies: list[Maker], observation_mode: Any = "same") -> SyncVectorEnv:
    """Make a vector env, and refuse copies that are one env, stepped several times."""
    vector = SyncVectorEnv(copies, False, observation_mode, AutoresetMode.DISABLED)
    if len({id(copy.unwrapped) for copy in vector.envs}) < len(copies):
        raise ValueError(
            f"Expected {len(copies)} separate envs, but the copies share one object. "
            "Make a new env on each call: GymEnv(lambda: MyEnv()), not lambda: my_env."
        )
    return vector


def _is_same_step(vector: VectorEnv) -> bool:
    """Say whether a vector env resets its own rows. Refuse one that gives bad data."""
    if isinstance(core := vector.unwrapped, SyncVectorEnv | AsyncVectorEnv):
        option = ", asynchronous=True" if isinstance(core, AsyncVectorEnv) else ""
        raise ValueError(
            f"GymEnv cannot check what the copies inside {vector} return, so its data "
            f"could be wrong. Pass their functions: GymEnv(vector.unwrapped.env_fns"
            f"{option}). In place of a vector wrapper, wrap each copy."
        )
    # The attribute comes first: vector envs of one class can share their metadata.
    declared = core.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    mode = AutoresetMode(getattr(core, "autoreset_mode", declared))
    if (
        mode != AutoresetMode.SAME_STEP
        and vector.num_envs > 1
        and type(core) is not Pool
    ):
        raise ValueError(
            f"{core} cannot reset single rows, so its data would run across "
            'episodes. Pass the id instead, as in GymEnv("CartPole-v1", 8). '
            "Give an env of EnvPool or ale_py with no wrapper around it."
        )
    return mode == AutoresetMode.SAME_STEP
