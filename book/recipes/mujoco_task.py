"""
Train in a MuJoCo task
======================

A MuJoCo task is a Gymnasium env like any other. This one takes seconds. For a robot
that walks, write ``"Hopper-v5"`` or ``"HalfCheetah-v5"``, drop the time limit, and give
PPO a million steps. It needs no other settings. ``viz.animate(env, actor)`` films any
of them, with no display. The recipe needs ``pip install "gymnasium[mujoco]"``.
For the background, see :doc:`/notebooks/22-robot`.
"""

import torch
from matplotlib import pyplot

from rlbook import viz
from rlbook.actors import make_actor
from rlbook.collect import evaluate
from rlbook.envs import GymEnv
from rlbook.training import train_ppo

torch.set_num_threads(1)

env = GymEnv("InvertedPendulum-v5", num_envs=32, max_episode_steps=200)
actor = make_actor(env, seed=0)
run = train_ppo(env, actor, 24_000, seed=0, progress=False)

score = evaluate(env, actor, episodes=32).mean()
print(f"The greedy policy scores {score:.0f} of 200.")
viz.plot_curves(run, "length").set(ylabel="steps until the pole falls")
assert score > 100
pyplot.show()
