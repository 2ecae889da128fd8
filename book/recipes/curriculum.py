"""
Change the env as training goes
===============================

``env.call(name, ...)`` calls a method of every copy inside a ``GymEnv``, in worker
processes too, and lists the results. Beneath transforms, it is ``env.unwrapped.call``.
Here a curriculum starts episodes further and further from the end of a combination
lock, which random play opens once in a million tries. The level follows the step count,
so a resumed run finds it again.
For the background, see :doc:`/notebooks/05-environments`.
"""

import gymnasium
import torch
from gymnasium.spaces import Discrete
from matplotlib import pyplot

from rlbook import actors, collect, envs, training, viz

torch.set_num_threads(1)
CODE = [int(digit) for digit in "2031130212"]


class Lock(gymnasium.Env):
    observation_space, action_space = Discrete(len(CODE) + 1), Discrete(4)
    level = len(CODE)  # How many digits are left to enter when an episode starts.

    def set_level(self, level):
        self.level = min(level, len(CODE))

    def reset(self, *, seed=None, options=None):
        self.place, self.is_right = len(CODE) - self.level, True
        return self.place, {}

    def step(self, digit):
        self.is_right &= digit == CODE[self.place]
        self.place += 1
        is_last = self.place == len(CODE)
        return self.place, float(is_last and self.is_right), is_last, False, {}


settings = {"batch_size": 512, "minibatch_size": 128, "progress": False}
curves, scores = {}, {}
for name in ("with a curriculum", "without"):
    env = envs.GymEnv(Lock, num_envs=32, seed=0)
    actor = actors.make_actor(env, seed=0)
    for run in training.PPO(env, actor, 20_000, seed=0, **settings):
        if name == "with a curriculum":
            env.call("set_level", 1 + run.steps // 1536)
    curves[name] = run
    scores[name] = collect.evaluate(envs.GymEnv(Lock), actor, episodes=1).item()

viz.plot_curves(curves).set(ylabel="share of locks opened")
assert scores == {"with a curriculum": 1, "without": 0}
pyplot.show()
