"""
See what the critic believes
============================

A run keeps its critic. Call it, or the actor, on any observations that you like: here,
on every cell of the grid world, whose true values we can compute.
For the background, see :doc:`/notebooks/11-returns`.
"""

import torch
from matplotlib import pyplot
from tensordict import TensorDict

from rlbook import viz
from rlbook.actors import make_actor
from rlbook.envs import GridWorld
from rlbook.training import train_ppo

torch.set_num_threads(1)

env = GridWorld(num_envs=64, start_anywhere=True)
actor = make_actor(env, seed=0)
run = train_ppo(env, actor, 40_000, seed=0, gamma=0.95, progress=False)

cells = TensorDict({"observation": torch.arange(24, device=env.device)}, [24])
with torch.no_grad():
    believed = run.critic(cells)
    probs = actor.distribution(cells)["action"].probs
exact = env.values(probs, gamma=0.95)

left, right = viz.panels(2, columns=2, height=2.0)
viz.plot_values(env, believed, actions=probs.argmax(-1), title="The critic", ax=left)
viz.plot_values(env, exact, title="The truth", ax=right)
assert (believed - exact)[env.floor].abs().mean() < 0.1
pyplot.show()
