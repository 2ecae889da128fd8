"""An env's spaces, for when there are logs and no env."""

from typing import Any, NoReturn

from gymnasium import Space

from rlbook.core.device import Device
from rlbook.envs.base import Env


class Spaces(Env):
    """Stands in for an env where only its spaces matter. It cannot be played.

    Example:
        >>> from gymnasium.spaces import Box, Discrete
        >>> from rlbook.actors import make_actor
        >>> make_actor(Spaces(Box(0, 1, (3,)), Discrete(2))).action_space
        Discrete(2)
    """

    def __init__(
        self, observation_space: Space, action_space: Space, *, device: Device = None
    ) -> None:
        super().__init__(1, 0, device)
        self.observation_space, self.action_space = observation_space, action_space

    def _reset(self, rows: Any) -> NoReturn:
        raise TypeError("Spaces cannot be played. Give a real env with these spaces.")

    _step = _reset  # type: ignore[assignment]
