"""
Change the env as training goes
===============================

``env.call(name, ...)`` calls a method of every copy inside a ``GymEnv``, in worker
processes too, or reads an attribute, and lists the results. Beneath transforms, it is
``env.unwrapped.call``. Here random throws would hardly ever hit the target, so a
curriculum keeps it at the size that half of them hit. Checkpoints omit such calls.
For the background, see :doc:`/notebooks/05-environments`.
"""

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from matplotlib import pyplot

from rlbook import actors, envs, training, viz

torch.set_num_threads(1)


class Darts(gymnasium.Env):
    """One throw in eight dimensions, which pays 1 for a hit."""

    observation_space, action_space = Discrete(1), Box(-1, 1, (8,))
    centre, radius = np.linspace(-0.6, 0.6, 8), 0.25

    def set_radius(self, radius):
        self.radius = max(radius, Darts.radius)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, throw):
        self.distance = np.linalg.norm(throw - self.centre)
        is_hit = self.distance < self.radius
        return 0, float(is_hit), True, False, {"distance": self.distance}


settings = {"batch_size": 256, "learning_rate": 0.01, "progress": False}
curves, distances = {}, {}
for name in ("with a curriculum", "without"):
    env = envs.GymEnv(Darts, num_envs=32, seed=0, info_keys="distance")
    actor = actors.make_actor(env, seed=0)
    for run in training.PPO(env, actor, 10_000, seed=0, **settings):
        curves[name] = run
        if name == "with a curriculum":
            env.call("set_radius", np.median(env.call("distance")))
    distances[name] = np.median(env.call("distance"))

viz.plot_curves(curves, "distance").set(ylabel="distance from the centre")
assert distances["with a curriculum"] < 1.35 < distances["without"]
pyplot.show()
