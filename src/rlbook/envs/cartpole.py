"""CartPole in tensors. The task is Barto, Sutton and Anderson's (1983)."""

import math

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor

from rlbook.core.picture import BLUE, GREY, ORANGE
from rlbook.envs.canvas import Canvas
from rlbook.envs.tensor import TensorEnv

GRAVITY = 9.8
POLE_MASS = 0.1
TOTAL_MASS = 1.1
HALF_LENGTH = 0.5
FORCE = 10.0
TICK = 0.02  # seconds
TRACK_END = 2.4
MAX_ANGLE = math.radians(12)

_HIGH = np.array([2 * TRACK_END, np.inf, 2 * MAX_ANGLE, np.inf], dtype=np.float32)


class CartPole(TensorEnv):
    """Balance a pole by pushing its cart left (0) or right (1), as in CartPole-v1.

    The observation is the cart's position and speed, then the pole's angle and spin.
    Every step pays 1. An episode terminates when the pole leans past 12° or the cart
    leaves the track, and is truncated at step 500. Arguments: see :class:`TensorEnv`.

    Example:
        >>> CartPole(num_envs=1024, seed=0).reset()["observation"].shape
        torch.Size([1024, 4])
    """

    observation_space = Box(-_HIGH, _HIGH)
    action_space = Discrete(2)
    max_steps = 500

    def initial_state(self, count: int) -> Tensor:
        return self.uniform(-0.05, 0.05, (count, 4))

    def transition(
        self, state: Tensor, action: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        _, speed, angle, spin = state.unbind(-1)
        sin, cos = angle.sin(), angle.cos()
        lever = POLE_MASS * HALF_LENGTH / TOTAL_MASS

        push = (action - 0.5) * (2 * FORCE / TOTAL_MASS) + lever * spin * spin * sin
        inertia = 4 / 3 * HALF_LENGTH - lever * cos * cos
        spin_rate = (GRAVITY * sin - cos * push) / inertia
        speed_rate = push - lever * spin_rate * cos
        state = state + TICK * torch.stack([speed, speed_rate, spin, spin_rate], -1)

        position, _, angle, _ = state.abs().unbind(-1)
        terminated = (position > TRACK_END) | (angle > MAX_ANGLE)
        return state, torch.ones_like(position), terminated

    def draw(self, state: Tensor) -> np.ndarray:
        x, _, angle, _ = state[0].tolist()
        y = -0.5
        canvas = Canvas(480, 160, pixels_per_unit=90)
        canvas.line((-TRACK_END, y - 0.13), (TRACK_END, y - 0.13), 0.02, GREY)
        canvas.line((x - 0.25, y), (x + 0.25, y), 0.24, BLUE)
        canvas.line((x, y), (x + math.sin(angle), y + math.cos(angle)), 0.07, ORANGE)
        canvas.disc((x, y), 0.05, "white")
        return canvas.array()
