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
LEVER = POLE_MASS * HALF_LENGTH / TOTAL_MASS
FORCE = 10.0
TICK = 0.02  # seconds
TRACK_END = 2.4
MAX_ANGLE = math.radians(12)
SHOVE = 1.0  # radians a second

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
    canvas_size = (480, 160, 90)
    action_names = ("left", "right")

    def initial_state(self, count: int) -> Tensor:
        return self.uniform(-0.05, 0.05, (count, 4))

    def transition(
        self, state: Tensor, action: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        position, speed, angle, spin = state.unbind(-1)
        sin, cos = angle.sin(), angle.cos()

        # Each call has a fixed cost, so some do two things: x.add(y, alpha=c) is
        # x + c y, rsub is y - c x, and x.addcmul(y, z, value=c) is x + c y z.
        force = (action - 0.5) * (2 * FORCE / TOTAL_MASS)
        push = force.addcmul(spin * spin, sin, value=LEVER)
        inertia = torch.rsub(cos * cos, 4 / 3 * HALF_LENGTH, alpha=LEVER)
        spin_rate = (GRAVITY * sin).addcmul(cos, push, value=-1) / inertia
        speed_rate = push.addcmul(spin_rate, cos, value=-LEVER)
        position, angle = position.add(speed, alpha=TICK), angle.add(spin, alpha=TICK)
        speed, spin = speed.add(speed_rate, alpha=TICK), spin.add(spin_rate, alpha=TICK)

        terminated = (position.abs() > TRACK_END) | (angle.abs() > MAX_ANGLE)
        # Stacked this way, each quantity lies in one run of memory, which is faster.
        state = torch.stack([position, speed, angle, spin]).T
        return state, torch.ones_like(position), terminated

    def disturb(self, state: Tensor, push: Tensor) -> Tensor:
        return torch.cat([state[:, :3], state[:, 3:] + SHOVE * push[:, :1]], dim=-1)

    def drag(self, state: Tensor, point: Tensor) -> Tensor:
        # The pole leans towards the hand as far as is safe. Then the cart follows.
        hand, most = point[:, :1].clamp(-2, 2), 0.6 * MAX_ANGLE
        angle = (hand - state[:, :1]).clamp(-most, most)
        return torch.cat(
            [hand - angle, 0 * hand, angle, 0 * hand, state[:, 4:]], dim=-1
        )

    def sketch(self, state: Tensor, canvas: Canvas) -> None:
        x, angle, y = state[0], state[2], -0.5
        canvas.line((-TRACK_END, y - 0.13), (TRACK_END, y - 0.13), 0.02, GREY)
        canvas.line((x - 0.25, y), (x + 0.25, y), 0.24, BLUE)
        canvas.line((x, y), (x + angle.sin(), y + angle.cos()), 0.07, ORANGE)
        canvas.disc((x, y), 0.05, "white")
        canvas.disc((x + angle.sin(), y + angle.cos()), 0.035, ORANGE)
        canvas.force((x, y - 0.26))
