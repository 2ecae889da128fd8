"""One copy of a Gymnasium env: making it, and putting what it returns in shape."""

import inspect
import reprlib
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import load_env_creator
from gymnasium.spaces import Dict, Space

from rlbook.core.masks import has_observed_mask
from rlbook.core.spaces import Leaf, cast, leaves, split
from rlbook.envs.robots import Drawn

OLD_API = (
    "follows the old Gym API. Subclass gymnasium.Env, make reset(seed, options) return "
    "(observation, info), and make step return five values, not four: (observation, "
    "reward, terminated, truncated, info). The shimmy package can convert it for you."
)
NUMBERS = {float, int, bool, np.float64, np.float32, np.int64, np.bool_}


def from_id(name: str, options: dict[str, Any]) -> tuple[Callable[..., Any], ...]:
    """Return two functions that make a registered env in any process.

    The first one's env can be drawn. The other's need not be, which can be faster.
    """
    # Copy, below, checks every step, and Gymnasium's checker only the first.
    make = partial(gymnasium.make, disable_env_checker=True)
    with Copy(partial(make, name, **options)) as probe:
        can_draw = "rgb_array" in probe.metadata.get("render_modes", ())
    # A spawned worker has neither this process's registry nor a notebook's classes.
    spec: Any = gymnasium.spec(probe.unwrapped.spec.id)  # type: ignore[union-attr]
    spec = replace(spec, order_enforce=False)  # GymEnv sees to that.
    if str(spec.entry_point).startswith("__main__:"):
        spec = replace(spec, entry_point=load_env_creator(spec.entry_point))
    plain = partial(make, name if ":" in name else spec)
    kinds = [kind.__name__ for kind in type(probe.unwrapped).__mro__]
    if "MujocoEnv" in kinds and "render_mode" not in options:
        return partial(Drawn, plain), plain
    return partial(plain, render_mode="rgb_array") if can_draw else plain, plain


class Copy(gymnasium.Wrapper):
    """Puts right what is plainly meant, and names any other fault in a reset or a step.

    A vector env would fail to stack it, or would cast it to something else in silence.
    Of the info, only the action mask and the entries in ``keys`` are kept.
    """

    def __init__(self, make: Callable[[], Any], keys: Sequence[str] = ()) -> None:
        if isinstance(env := make(), type):
            raise TypeError(f"The function gave a class. Call it: {env.__name__}().")
        is_gymnasium = isinstance(env, gymnasium.Env)
        if not is_gymnasium or not inspect.signature(env.unwrapped.reset).parameters:
            raise TypeError(f"{type(env).__name__} {OLD_API}")
        super().__init__(env)
        leaves(space := env.observation_space, ("observation",))
        leaves(env.action_space, ("action",))
        self._space, self._shape, self._dtype = space, space.shape, space.dtype
        self._keys, self._mask_method = keys, None
        self.info_seen: set[str] = set()
        self.chosen_episode: dict[str, Any] = {}  # What each reset is to be given.
        if env.has_wrapper_attr("action_masks") and not has_observed_mask(space):
            self._mask_method = partial(self.call_env, "action_masks", (), {})

    def reset(self, **options: Any) -> Any:
        match result := self.env.reset(**options | deepcopy(self.chosen_episode)):
            case (observation, Mapping() | None as info):
                return conform(self._space, observation), self._trim(info or {}, ())
        return conform(self._space, result), self._trim({}, ())

    def step(self, action: Any) -> Any:
        result: Any = self.env.step(action)
        try:
            observation, reward, terminated, truncated, info = result
        except (TypeError, ValueError):
            got = f"Its step returned {reprlib.repr(result)}."
            raise TypeError(f"{self.unwrapped} {OLD_API} {got}") from None
        if type(reward) not in NUMBERS:
            reward = _one(float, "reward", reward)
        if type(terminated) not in NUMBERS or type(truncated) not in NUMBERS:
            terminated = _one(bool, "terminated", terminated)
            truncated = _one(bool, "truncated", truncated)
        if (
            type(observation) is not np.ndarray
            or observation.dtype is not self._dtype
            or observation.shape != self._shape
        ):
            observation = conform(self._space, observation)
        info = self._trim(info or {}, self._keys) if info or self._mask_method else {}
        return observation, reward, terminated, truncated, info

    def _trim(self, info: Any, keys: Sequence[str]) -> dict[str, Any]:
        kept: dict[str, Any] = {}
        if keys:
            self.info_seen.update(info)
        for key in keys:
            if info.get(key) is not None:
                kept[key] = _one(float, f"info[{key!r}]", info[key])
        if (mask := info.get("action_mask")) is None and self._mask_method:
            mask = self._mask_method()
        if mask is not None:
            kept["action_mask"] = (mask,)  # A vector env passes a tuple on as it is.
        return kept

    def call_env(self, name: str, args: Any, kwargs: Any) -> Any:
        """Return what the env's method returns, or the value of its attribute."""
        found = self.env.get_wrapper_attr(name)
        if not callable(found) and (args or kwargs):
            raise TypeError(
                f"{name} is not a method of {self.unwrapped}. To change it, use "
                f'env.call("set_wrapper_attr", {name!r}, value).'
            )
        return found(*args, **kwargs) if callable(found) else found


def conform(space: Space, value: Any, name: str = "observation") -> Any:
    """Bring one env's value into the shapes and dtypes of ``space``."""
    if not isinstance(space, Leaf):
        children = split(space, value, name)
        found = {key: conform(part, x, f"{name}.{key}") for key, part, x in children}
        return found if isinstance(space, Dict) else tuple(found.values())
    array, shape = cast(value, space.dtype, name), space.shape or ()
    if array.shape == shape:
        return array
    if array.squeeze().shape != tuple(size for size in shape if size != 1):
        raise ValueError(
            f"Expected {name} to have shape {list(shape)}, not {list(array.shape)}; "
            f"got {reprlib.repr(value)}."
        )
    return array.reshape(shape)


def _one(kind: type, name: str, value: Any) -> Any:
    try:
        return kind(value.item() if hasattr(value, "item") else np.array(value).item())
    except (TypeError, ValueError, RuntimeError):
        raise ValueError(
            f"Expected {name} to be one number or flag; got {reprlib.repr(value)}. "
            "Make one of it in the env, or in a Gymnasium wrapper."
        ) from None
