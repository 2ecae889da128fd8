"""
Learn from pixels
=================

When the observation is an image, ``make_actor`` puts a small convolutional network in
front. Leave the image as ``uint8``: the actor scales it.
For the background, see :doc:`/notebooks/06-transforms`.
"""

import torch
from matplotlib import pyplot

from rlbook import viz
from rlbook.actors import make_actor
from rlbook.collect import evaluate
from rlbook.envs import GridWorld
from rlbook.training import train_ppo

torch.set_num_threads(1)

env = GridWorld(num_envs=32, pixels=True, start_anywhere=True)
actor = make_actor(env, seed=0, width=32)
run = train_ppo(
    env, actor, 12_000, seed=0, batch_size=512, minibatch_size=256, progress=False
)

# %%
# From the usual start, the shortest way to the goal earns 0.65. Training starts
# anywhere, so it averages more.
test_env = GridWorld(pixels=True)
assert evaluate(test_env, actor, episodes=1).item() > 0.6

top, bottom = viz.panels(2)
top.imshow(test_env.reset()["observation"][0].cpu())
top.set(title="What the agent sees", xlabel="pixels", ylabel="pixels", yticks=[0, 15])
viz.plot_curves(run, ax=bottom).set(title="What it earns")
pyplot.show()
