"""What a transform is, and the env that applies some."""

from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import Space
from tensordict import TensorDict
from torch import Tensor, nn

from rlbook.core.digest import digest
from rlbook.core.spaces import Nested
from rlbook.envs.base import Env, check_is_env


class Transform(nn.Module):
    """The base for a transform of your own. Override only what you change.

    A transform learns nothing and remembers nothing. What it needs during an episode,
    it writes into the data under a key of its own: :meth:`on_reset` starts that entry
    and :meth:`on_step` carries it on. The env then restarts it for exactly the rows
    that reset. Replace entries with new tensors, and never change a tensor in place.

    Example:
        >>> from rlbook.envs import CartPole
        >>> class Score(Transform):
        ...     def on_reset(self, data):
        ...         data["score"] = data["observation"].new_zeros(data.shape)
        ...
        ...     def on_step(self, data, outcome):
        ...         outcome["score"] = data["score"] + outcome["reward"]
        >>> TransformedEnv(CartPole(2), Score()).reset()["score"].tolist()
        [0.0, 0.0]
    """

    may_read_done = True  # If not, working it out is a twentieth of a step saved.

    @property
    def is_essential(self) -> bool:
        """Whether an actor that was trained under it is refused an env without it.

        So it is if it overrides :meth:`observe` or :meth:`act`. For one that only makes
        training harder, such as noise, write ``is_essential = False`` in the class.
        """
        kind = type(self)
        return kind.observe is not Transform.observe or kind.act is not Transform.act

    def observation_space(self, inner: Space) -> Space:
        """Return the space that the agent sees, given the one beneath."""
        return inner

    def action_space(self, inner: Space) -> Space:
        """Return the space that the agent acts in, given the one beneath."""
        return inner

    def observe(self, observation: Nested) -> Nested:
        """Change an observation. This is all that a transform without state needs."""
        return observation

    def act(self, action: Nested) -> Nested:
        """Turn the agent's action into one for the env beneath."""
        return action

    def on_reset(self, data: TensorDict) -> None:
        """Edit the first step of an episode. By default, apply :meth:`observe`."""
        data["observation"] = self.observe(data["observation"])

    def on_step(self, data: TensorDict, outcome: TensorDict) -> None:
        """Edit the ``outcome`` of acting on ``data``. By default, :meth:`observe`."""
        outcome["observation"] = self.observe(outcome["observation"])

    def time_limit(self, inner: int | None, how_to_lift: str) -> int | None:
        """Return the time limit, given the one beneath.

        :meta private:
        """
        return inner


class TransformedEnv(Env):
    """An env seen through transforms, the first of which is nearest the env.

    Each transform is copied, so one instance can serve several envs.

    Example:
        >>> from rlbook.envs import CartPole
        >>> from rlbook.transforms import FrameStack, StepCounter
        >>> env = TransformedEnv(CartPole(8), StepCounter(max_steps=200), FrameStack(3))
        >>> env.reset()["observation"].shape
        torch.Size([8, 3, 4])
    """

    def __init__(self, env: Env, *transforms: Transform) -> None:
        check_is_env(env)
        self._base = env.unwrapped
        self.num_envs, self.device = env.num_envs, env.device
        self.generator, self.max_steps = env.generator, env.max_steps
        self.observation_space = env.observation_space
        self.action_space = env.action_space
        self.transforms: list[Transform] = list(getattr(env, "transforms", []))
        for given in transforms:
            if not isinstance(given, Transform):
                raise TypeError(
                    f"Expected a transform, such as FrameStack(4); got {given!r}."
                )
            transform = deepcopy(given)
            self.observation_space = transform.observation_space(self.observation_space)
            self.action_space = transform.action_space(self.action_space)
            check_is_env(self)
            is_base_limit = self.max_steps == self._base.max_steps
            hint = self._base.how_to_lift_limit if is_base_limit else "remove it"
            self.max_steps = transform.time_limit(self.max_steps, hint)
            self.transforms.append(transform.to(self.device))

    @property
    def unwrapped(self) -> Env:
        return self._base

    @property
    def essential_transforms(self) -> list[str]:
        needed = [(x, [*x.buffers()]) for x in self.transforms if x.is_essential]
        return [
            f"{x!r} with values {digest(y)[:6]}" if y else repr(x) for x, y in needed
        ]

    def _reset(self, rows: Tensor | None) -> TensorDict:
        data = self._base.raw_reset(rows)
        for transform in self.transforms:
            before = data.exclude("observation", "action_mask")
            transform.on_reset(data)
            for key, state in before.items():
                if data[key] is not state:
                    raise ValueError(
                        f"{transform} keeps its state under {key!r}, and so does an "
                        "earlier transform. Use only one, or give each its own key."
                    )
        return data

    def _step(self, data: TensorDict) -> TensorDict:
        action = data["action"]
        for transform in reversed(self.transforms):
            action = transform.act(action)
        unchanged = action is data["action"]
        outcome = self._base.raw_step(
            data if unchanged else self._batch({"action": action})
        )
        for transform in self.transforms:
            if transform.may_read_done:
                outcome["done"] = outcome["terminated"] | outcome["truncated"]
            transform.on_step(data, outcome)
        return outcome

    def reseed(self, seed: int) -> None:
        self._base.reseed(seed)

    def snapshot_episodes(self) -> dict[str, Any]:
        return self._base.snapshot_episodes()

    def restore_episodes(self, snapshot: dict[str, Any]) -> bool:
        return self._base.restore_episodes(snapshot)

    def render(self) -> np.ndarray:
        return self._base.render()

    def close(self) -> None:
        self._base.close()

    def __repr__(self) -> str:
        return f"TransformedEnv({', '.join(map(repr, [self._base, *self.transforms]))})"
