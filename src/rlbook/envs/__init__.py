"""Environments to act in, stepped a batch at a time."""

from rlbook.envs.base import Env
from rlbook.envs.cartpole import CartPole
from rlbook.envs.check import check_env
from rlbook.envs.gridworld import GridWorld
from rlbook.envs.gym import GymEnv
from rlbook.envs.offline import Spaces
from rlbook.envs.pendulum import Pendulum
from rlbook.envs.robots import draw_robot
from rlbook.envs.tensor import TensorEnv

__all__ = [
    "CartPole",
    "Env",
    "GridWorld",
    "GymEnv",
    "Pendulum",
    "Spaces",
    "TensorEnv",
    "check_env",
    "draw_robot",
]
