"""
Train in MiniGrid
=================

A `MiniGrid <https://minigrid.farama.org>`_ observation has the mission as a sentence,
which is no tensor. Where the mission never changes, ``ImgObsWrapper`` keeps only the 7
by 7 cells that the agent sees. ``"MiniGrid-DoorKey-5x5-v0"`` works in the same way, in
100,000 steps. It needs ``pip install minigrid``.
For the background, see :doc:`/notebooks/21-real-project`.
"""

import gymnasium
import torch
from matplotlib import pyplot
from minigrid.wrappers import ImgObsWrapper

from rlbook import viz
from rlbook.actors import make_actor
from rlbook.collect import evaluate
from rlbook.envs import GymEnv
from rlbook.training import train_ppo

torch.set_num_threads(1)


def make():
    name = "MiniGrid-Empty-Random-5x5-v0"
    return ImgObsWrapper(gymnasium.make(name, render_mode="rgb_array"))


env = GymEnv(make, num_envs=16)
actor = make_actor(env, seed=0)
run = train_ppo(env, actor, 8192, seed=0, batch_size=512, progress=False)

top, bottom = viz.panels(2)
top.imshow(env.render())
top.axis("off")
viz.plot_curves(run, "length", ax=bottom).set(ylabel="steps to the goal")
assert evaluate(env, actor, episodes=32, greedy=False).mean() > 0.85
pyplot.show()
