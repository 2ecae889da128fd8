"""
Train DQN with prioritized replay
=================================

``head="q"`` makes an actor of action values, and ``prioritized=True`` replays most
often what it predicts worst. Here we compare what it learns with the exact values.
For the background, see :doc:`/notebooks/10-distributions`.
"""

import torch
from matplotlib import pyplot
from tensordict import TensorDict

from rlbook import viz
from rlbook.actors import make_actor
from rlbook.envs import GridWorld
from rlbook.training import train_dqn

torch.set_num_threads(1)

env = GridWorld(num_envs=64, start_anywhere=True)
actor = make_actor(env, head="q", seed=0)
settings = {"gamma": 0.9, "steps_per_update": 16, "seed": 0, "progress": False}
train_dqn(env, actor, 30_000, prioritized=True, **settings)

cells = TensorDict({"observation": torch.arange(24, device=env.device)}, [24])
learned = actor.distribution(cells)["action"].values.detach().amax(dim=-1)
exact = env.values(gamma=0.9)

left, right = viz.panels(2, columns=2, height=2.0)
viz.plot_values(env, learned, title="Learned", ax=left)
viz.plot_values(env, exact, title="Exact", ax=right)
assert (learned - exact)[env.floor].abs().mean() < 0.08
pyplot.show()
