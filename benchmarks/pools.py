"""Simulators in C++.

PPO with default settings for 8,192 steps in 16 envs, as the median of five rounds in
which the two take turns. Our column has EnvPool's version of the task, and the peer is
the same code on Gymnasium's. EnvPool is held to one thread here. In DoorKey, both see
only the image.
"""

import envpool

from benchmarks import tasks
from benchmarks.timing import side_by_side, versus
from rlbook.actors import make_actor
from rlbook.envs import GymEnv
from rlbook.training import PPO
from rlbook.transforms import SelectObservation, TransformedEnv

PACKAGES = ["envpool", "gymnasium", "mujoco", "minigrid"]
IDS = {name: name for name in ("CartPole-v1", "LunarLander-v3", "Hopper-v5")}
IDS["MiniGrid DoorKey-5x5"] = "MiniGrid-DoorKey-5x5-v0"


def training(env):
    return lambda: PPO(
        env, make_actor(env, seed=0), 8192, seed=0, progress=False
    ).train()


def row(name):
    pool = GymEnv(envpool.make_gymnasium(IDS[name], num_envs=tasks.ENVS, num_threads=1))
    if "MiniGrid" in name:
        pool = TransformedEnv(pool, SelectObservation("image"))
    original = GymEnv(tasks.make, tasks.ENVS, name=name)
    ours, theirs = side_by_side(training(pool), training(original), rounds=5)
    found = versus(name, ours, "Gymnasium", theirs, None)
    return {column: text for column, text in found.items() if text}


def run():
    return [row(name) for name in IDS]
