"""Checking what Gymnasium envs return, before a vector env stacks it and hides why."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Space, Tuple

from rlbook.envs.base import Env
from rlbook.envs.gym import OLD_API, GymEnv


@contextmanager
def watching(env: Env) -> Iterator[None]:
    """Inside the block, check each copy of a Gymnasium env that is in this process."""
    core: Any = env._vector.unwrapped if isinstance(env, GymEnv) else None
    copies = getattr(core, "envs", [])
    copies[:] = map(Watched, copies)
    try:
        yield
    finally:
        copies[:] = [copy.env for copy in copies]


class Watched(gymnasium.Wrapper):
    """Raises a ValueError that names whatever is malformed in a reset or a step."""

    def reset(self, **options: Any) -> Any:
        result = self.env.reset(**options)
        if not isinstance(result, tuple) or not isinstance(result[-1], dict):
            raise ValueError(f"{self.unwrapped} {OLD_API}")
        _check(self.observation_space, result[0], "observation")
        return result

    def step(self, action: Any) -> Any:
        result: Any = self.env.step(action)
        _check(self.observation_space, result[0], "observation")
        for name, value in zip(["reward", "terminated"], result[1:], strict=False):
            if np.ndim(value):
                raise ValueError(f"Expected {name} to be one value; got {value!r}.")
        return result


def _check(space: Space, value: Any, name: str) -> None:
    if isinstance(space, Dict):
        if not isinstance(value, Mapping) or space.keys() - value.keys():
            raise ValueError(f"Expected {name} to have {list(space)}; got {value!r}.")
        for key, part in space.items():
            _check(part, value[key], f"{name}.{key}")
    elif isinstance(space, Tuple):
        if not hasattr(value, "__len__") or len(value) != len(space):
            raise ValueError(
                f"Expected {name} to have {len(space)} parts; got {value}."
            )
        for index, part in enumerate(space):
            _check(part, value[index], f"{name}.{index}")
    elif np.shape(value) != space.shape:
        raise ValueError(
            f"Expected {name} to have shape {list(space.shape or ())}, for {space}; "
            f"got {list(np.shape(value))}."
        )
    elif not isinstance(space, Box) and np.asarray(value).dtype.kind == "f":
        raise ValueError(f"Expected {name} to hold integers, for {space}; got {value}.")
