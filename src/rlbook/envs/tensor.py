"""Envs written as tensor functions of an explicit state."""

from abc import abstractmethod
from typing import Any, Literal

import numpy as np
import torch
from gymnasium import Space
from tensordict import TensorDict
from torch import Tensor

from rlbook.core.checks import as_count
from rlbook.core.device import CPU, Device
from rlbook.core.masks import as_mask
from rlbook.core.spaces import Leaf, Nested, dtype_of, leaves, map_nested, parts
from rlbook.envs.base import Env, put_rows
from rlbook.envs.canvas import Canvas


class TensorEnv(Env):
    """The base for an env of your own. It does the counting and the resets.

    Set ``observation_space``, ``action_space`` and, for a time limit, ``max_steps``.
    Write :meth:`initial_state` and :meth:`transition`, then run :func:`check_env`. A
    state is a tensor, or a dict of tensors, with one row for each env.

    Args:
        num_envs: How many parallel envs to step together: 2²⁸ at most.
        seed: Makes the env, and rollouts in it, repeatable.
        device: Passed to :func:`rlbook.core.get_device`.
        max_steps: Replaces the class's time limit. ``None`` lifts it.

    Example:
        >>> from gymnasium.spaces import Box, Discrete
        >>> from rlbook.envs import check_env
        >>> class Line(TensorEnv):
        ...     observation_space = Box(-2, 2, shape=(1,))
        ...     action_space = Discrete(2)
        ...     max_steps = 50
        ...
        ...     def initial_state(self, count):
        ...         return self.uniform(-0.5, 0.5, (count, 1))
        ...
        ...     def transition(self, state, action):
        ...         state = state + 0.1 * (2 * action[:, None] - 1)
        ...         return state, (state[:, 0] > 1).float(), state[:, 0].abs() > 1
        >>> check_env(Line(num_envs=8))
    """

    state: Nested
    """The current state, with a row for each env."""
    canvas_size: tuple[int, int, float] = (240, 240, 100)
    """The picture's width and height in pixels, and the pixels in one of its units."""
    action_names: tuple[str, ...] = ()
    """What a live figure calls each Discrete action, or each number of a Box. The
    arrow keys take ``"left"``, ``"right"``, ``"up"`` and ``"down"``, or else the first
    two numbers."""

    def __init__(
        self,
        num_envs: int = 1,
        *,
        seed: int | None = None,
        device: Device = None,
        max_steps: int | None | Literal["default"] = "default",
    ) -> None:
        super().__init__(num_envs, seed, device)
        if max_steps is None:
            self.max_steps = None
        elif max_steps != "default":
            self.max_steps = as_count("max_steps", max_steps)

    @abstractmethod
    def initial_state(self, count: int) -> Nested:
        """Return ``count`` starting states on ``self.device``.

        On a CPU, it is asked for only as many as there are envs to restart. To count
        those would stall a GPU, so there each step draws a state for every env.
        """

    @abstractmethod
    def transition(
        self, state: Nested, action: Nested
    ) -> tuple[Nested, Tensor, Tensor]:
        """Return ``(next_state, reward, terminated)``, one row for each env.

        The reward becomes float32 and the flag bool, whatever their dtypes here.
        """

    def observe(self, state: Nested) -> Nested:
        """Return what the agent sees: by default, the state."""
        return state

    def action_mask(self, state: Nested) -> Nested | None:
        """Return which discrete actions are legal. By default there is no mask."""
        return None

    def sketch(self, state: Nested, canvas: Canvas) -> None:
        """Describe the picture of one state, which has no batch axis.

        Call ``canvas.line(start, end, width, colour)`` and
        ``canvas.disc(centre, radius, colour)``, the same ones for every state. A point
        is ``(x, y)``, with 0 in the middle and y upwards. Keep a number that depends on
        the state as a tensor, so that :func:`rlbook.viz.play` can export it.
        ``canvas.force(point)`` or ``canvas.torque(centre)`` marks the action's arrow.
        """
        raise NotImplementedError(
            f"To draw {self}, give it a sketch(state, canvas) method, or a draw(state) "
            "method that returns a uint8 array of shape [height, width, 3]."
        )

    def disturb(self, state: Nested, push: Tensor) -> Nested:
        """Return the state after a shove in a live figure. By default it is the same.

        ``push`` is ``[rows, 2]``: a direction as ``(x, y)``, of length 1 at most.
        """
        return state

    def drag(self, state: Nested, point: Tensor) -> Nested:
        """Return the state in which the reader of a live figure holds it still.

        ``point`` is ``[rows, 2]``: where the hand is, in the units of :meth:`sketch`.
        It takes hold of any shape that moves. By default, nothing can be held.
        """
        return state

    def draw(self, state: Nested) -> np.ndarray:
        """Return a picture of the first row of ``state``: by default, its sketch."""
        return self.sketched(state).array()

    def sketched(self, state: Nested) -> Canvas:
        """Return a canvas with the sketch of the first row of ``state``.

        :meta private:
        """
        canvas = Canvas(*self.canvas_size)
        self.sketch(map_nested(lambda x: x[0], state), canvas)
        return canvas

    def uniform(self, low: float, high: float, shape: tuple[int, ...]) -> Tensor:
        """Draw uniform numbers on the env's device, from the env's generator."""
        numbers = torch.empty(shape, device=self.device)
        return numbers.uniform_(low, high, generator=self.generator)

    def render(self) -> np.ndarray:
        return self.draw(self.state)

    def rows_to_reset(self, done: Tensor) -> Tensor:
        return super().rows_to_reset(done) if self.device == CPU else done

    def raw_step(self, data: TensorDict) -> TensorDict:
        return self._step(data)  # With no count, each value of which would recompile.

    def _reset(self, rows: Tensor | None) -> TensorDict:
        if rows is None:
            self.check_spaces()
            self.state = self.initial_state(self.num_envs)
            self._age = torch.zeros(self.num_envs, dtype=torch.long, device=self.device)
        else:
            self.state = put_rows(rows, self.initial_state(len(rows)), self.state)
            self._age = put_rows(rows, self._age.new_zeros(len(rows)), self._age)
        return self._batch(self._show())

    def _step(self, data: TensorDict) -> TensorDict:
        # A copy, so that a transition that works in place cannot rewrite stored steps.
        state = _copy(self.state)
        self.state, reward, terminated = self.transition(state, data["action"])
        self._age = self._age + 1
        truncated = self._age >= (self.max_steps or torch.inf)
        ending = {"terminated": terminated.bool(), "truncated": truncated}
        return self._batch(self._show() | {"reward": reward.float()} | ending)

    def _show(self) -> dict[str, Nested]:
        observation = self.observe(self.state)
        shown = {"observation": self._cast(self.observation_space, observation)}
        if (mask := self.action_mask(self.state)) is not None:
            shown["action_mask"] = as_mask(self.action_space, mask)
        return shown

    def _cast(self, space: Space, value: Nested, name: str = "observation") -> Nested:
        """Give an observation the dtypes that its space has as tensors."""
        if not isinstance(space, Leaf):
            children = parts(space).items()
            return {k: self._cast(x, value[k], f"{name}.{k}") for k, x in children}
        if value.dtype == dtype_of(space):
            return value
        if space.dtype == np.float32:
            return value.float()
        return self._tensors(space, value.numpy(force=True), name)

    def check_spaces(self) -> None:
        """Refuse spaces that are missing, or that do not count from 0.

        :meta private:
        """
        for name in ("observation", "action"):
            space = getattr(self, f"{name}_space", None)
            if space is None:
                raise TypeError(f"Set {name}_space on {self} to a Gymnasium space.")
            for leaf in leaves(space, (name,)).values():
                if np.any(getattr(leaf, "start", 0)):
                    raise ValueError(
                        f"A tensor env counts from 0, but its {name}_space has {leaf}. "
                        "Drop start=, and add the offset inside the env."
                    )

    def snapshot_episodes(self) -> dict[str, Any]:
        return {"state": _copy(self.state), "age": self._age}

    def restore_episodes(self, snapshot: dict[str, Any]) -> bool:
        self.state = _copy(snapshot["state"], self.device)
        self._age = snapshot["age"].to(self.device)
        self.reset_count += 1
        return True


def _copy(state: Nested, device: Device = None) -> Nested:
    return map_nested(lambda x: x.to(device, copy=True), state)
