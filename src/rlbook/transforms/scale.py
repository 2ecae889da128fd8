"""Fixed changes of units."""

import math

import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Space, Tuple
from numpy.typing import ArrayLike
from tensordict import TensorDict
from torch import Tensor

from rlbook.core.checks import check_choice
from rlbook.core.spaces import Nested, bounds, parts
from rlbook.transforms.base import Transform


class ScaleObservation(Transform):
    """Show ``(observation - shift) * scale``.

    Args:
        scale: A number, or one for each entry.
        shift: What to subtract first: a number, or one for each entry.
        key: Which part to scale, when the observation is a Dict or Tuple.
    """

    scale: Tensor
    shift: Tensor

    def __init__(
        self, scale: ArrayLike, shift: ArrayLike = 0.0, *, key: str | int | None = None
    ) -> None:
        super().__init__()
        self.key = None if key is None else str(key)
        for name, given in {"scale": scale, "shift": shift}.items():
            value = torch.as_tensor(given, dtype=torch.float32, device="cpu")
            self.register_buffer(name, value)
        if not (self.scale.all() and (self.scale * self.shift).isfinite().all()):
            raise ValueError(
                f"Expected a finite shift and a finite scale that is not 0; got "
                f"scale={scale!r} and shift={shift!r}."
            )

    def observation_space(self, inner: Space) -> Space:
        if self.key is None:
            return self._scaled(inner)
        children = parts(inner)
        check_choice("part of the observation", self.key, children)
        children[self.key] = self._scaled(children[self.key])
        return Dict(children) if isinstance(inner, Dict) else Tuple(children.values())

    def observe(self, observation: Nested) -> Nested:
        if self.key is None:
            return self._apply_to(observation)
        return {**observation, self.key: self._apply_to(observation[self.key])}

    def _apply_to(self, value: Tensor) -> Tensor:
        return (value - self.shift) * self.scale

    def _scaled(self, box: Space) -> Box:
        if not isinstance(box, Box):
            raise TypeError(
                f"Only a Box can be scaled; got {box}. In a Dict or Tuple, name one "
                "with key=."
            )
        for given in (self.scale, self.shift):
            pairs = zip(given.shape[::-1], box.shape[::-1], strict=False)
            if given.ndim > len(box.shape) or any(n not in (1, m) for n, m in pairs):
                raise ValueError(
                    f"A scale or shift of shape {list(given.shape)} does not fit "
                    f"observations of shape {list(box.shape)}."
                )
        ends = [
            self._apply_to(end).numpy(force=True)
            for end in bounds(box, self.scale.device)
        ]
        return Box(np.asarray(np.minimum(*ends)), np.asarray(np.maximum(*ends)))


class ScaleReward(Transform):
    """Pay ``reward * scale``. Returns measured in this env are scaled too."""

    def __init__(self, scale: float) -> None:
        super().__init__()
        if not math.isfinite(scale):
            raise ValueError(f"scale must be finite; got {scale}.")
        self.scale = scale

    def on_step(self, data: TensorDict, outcome: TensorDict) -> None:
        outcome["reward"] = outcome["reward"] * self.scale

    def extra_repr(self) -> str:
        return str(self.scale)
