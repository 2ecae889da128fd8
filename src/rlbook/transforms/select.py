"""Showing the agent only some of the observation."""

from typing import Any

from gymnasium.spaces import Box, Dict, Space

from rlbook.core.checks import check_choice
from rlbook.core.spaces import Nested, parts
from rlbook.transforms.base import Transform


class SelectObservation(Transform):
    """Keep only some parts of a Dict or Tuple, or some entries of a Box's last axis.

    The parts of a Tuple keep their numbers, so the result is a Dict.

    Example:
        >>> from rlbook.envs import CartPole
        >>> from rlbook.transforms import TransformedEnv
        >>> TransformedEnv(CartPole(), SelectObservation(0, 2)).observation_space.shape
        (2,)
    """

    def __init__(self, *names: str | int) -> None:
        super().__init__()
        self.names = names

    def observation_space(self, inner: Space) -> Space:
        named: list[Any]
        if children := parts(inner):
            available: list[Any] = list(children)
            named = [str(name) for name in self.names]
        elif isinstance(inner, Box) and inner.shape:
            available = list(range(inner.shape[-1]))
            from_end = dict(enumerate(available, start=-len(available)))
            named = [
                from_end.get(n, n) if isinstance(n, int) else n for n in self.names
            ]
        else:
            raise TypeError(f"{self} needs a Box, Dict or Tuple; got {inner}.")
        for name in named:
            check_choice("part of the observation", name, available)
        self.kept = self._keep(named, available)
        if not self.kept:
            raise ValueError(f"{self} would leave nothing to observe.")
        if isinstance(inner, Box):
            low, high = inner.low[..., self.kept], inner.high[..., self.kept]
            return Box(low, high, dtype=inner.dtype.type)
        return Dict({name: children[name] for name in self.kept})

    def observe(self, observation: Nested) -> Nested:
        if isinstance(self.kept[0], str):
            return {name: observation[name] for name in self.kept}
        return observation[..., self.kept]

    def _keep(self, named: list[Any], available: list[Any]) -> list[Any]:
        return named

    def extra_repr(self) -> str:
        return ", ".join(map(repr, self.names))


class HideObservation(SelectObservation):
    """Drop the parts or entries that are named, and keep the rest.

    ``HideObservation(1, 3)`` takes the two velocities out of CartPole.
    """

    def _keep(self, named: list[Any], available: list[Any]) -> list[Any]:
        return [name for name in available if name not in named]
