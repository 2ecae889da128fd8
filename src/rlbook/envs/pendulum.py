"""Pendulum in tensors."""

import math

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor

from rlbook.core.picture import BLUE, ORANGE
from rlbook.envs.canvas import Canvas
from rlbook.envs.tensor import TensorEnv

GRAVITY = 10.0
MAX_SPIN = 8.0
MAX_TORQUE = 2.0
SHOVE = 3.0  # radians a second
TICK = 0.05  # seconds

_HIGH = np.array([1, 1, MAX_SPIN], dtype=np.float32)


class Pendulum(TensorEnv):
    """Swing a rod upright with a motor too weak to lift it, as in Pendulum-v1.

    The observation is the cosine and sine of the angle from upright, and the spin. The
    action is a torque in [-2, 2]. Each step costs angle² + 0.1 spin² + 0.001 torque².
    Episodes never terminate, and are truncated at step 200. Arguments: see
    :class:`TensorEnv`.
    """

    observation_space = Box(-_HIGH, _HIGH)
    action_space = Box(-MAX_TORQUE, MAX_TORQUE, shape=(1,))
    max_steps = 200
    canvas_size = (200, 200, 80)
    action_names = ("torque",)

    def initial_state(self, count: int) -> Tensor:
        angle = self.uniform(-math.pi, math.pi, (count,))
        return torch.stack([angle, self.uniform(-1, 1, (count,))], dim=-1)

    def transition(
        self, state: Tensor, action: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        angle, spin = state.unbind(-1)
        torque = action[:, 0].clamp(-MAX_TORQUE, MAX_TORQUE)
        from_upright = (angle + math.pi) % (2 * math.pi) - math.pi
        cost = from_upright**2 + 0.1 * spin**2 + 0.001 * torque**2

        # The rod has unit mass and length, so its inertia about one end is 1/3.
        spin = spin + 3 * TICK * (GRAVITY / 2 * angle.sin() + torque)
        spin = spin.clamp(-MAX_SPIN, MAX_SPIN)
        state = torch.stack([angle + TICK * spin, spin]).T  # As in CartPole.
        return state, -cost, torch.zeros_like(cost, dtype=torch.bool)

    def observe(self, state: Tensor) -> Tensor:
        angle, spin = state.unbind(-1)
        return torch.stack([angle.cos(), angle.sin(), spin], dim=-1)

    def disturb(self, state: Tensor, push: Tensor) -> Tensor:
        angle, spin = state.unbind(-1)
        spin = spin - SHOVE * (push[:, 0] * angle.cos() + push[:, 1] * angle.sin())
        return torch.stack([angle, spin.clamp(-MAX_SPIN, MAX_SPIN)], dim=-1)

    def drag(self, state: Tensor, point: Tensor) -> Tensor:
        angle = torch.atan2(1e-6 - point[:, :1], point[:, 1:])  # ONNX's fails at 0.
        return torch.cat([angle, 0 * angle, state[:, 2:]], dim=-1)

    def sketch(self, state: Tensor, canvas: Canvas) -> None:
        tip = (-state[0].sin(), state[0].cos())
        canvas.line((0, 0), tip, 0.16, ORANGE)
        canvas.disc(tip, 0.08, ORANGE)
        canvas.disc((0, 0), 0.12, BLUE)
        canvas.torque((0, 0))
